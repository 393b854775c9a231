"""The probability that a Gaussian leaves an intersection of half spaces: a linear model with many classes.

P(flip) = sum_l P(H_l) E[1 / (number of half spaces entered) | H_l] (Owen, Maximov and Chertkov, 2019).
The mean lies in [1/L, 1], so the relative error is small at any probability; one minus a multivariate
normal cdf loses that in the tails. It is integrated with scrambled Sobol points.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import FloatArray
from elbowroom._noise.curve import Estimate

_REPLICATES, _WORK = 8, 2**18
_NEGLIGIBLE = 1e-7  # of the likeliest rival's probability


class Union:
    """The rivals l that win where normals[l].z >= depths[l] / a, for standard normals z and unit normals."""

    def __init__(self, normals: FloatArray, depths: FloatArray, seed: int, effort: float) -> None:
        order = np.argsort(depths)
        self.depths, self.seed, self.effort = depths[order], seed, effort
        self._normals = normals[order]
        self._prepared = 0

    def _prepare(self, k: int) -> None:
        normals = self._normals[:k]
        self._cosines = np.clip(normals @ normals.T, -1, 1)
        values, vectors = np.linalg.eigh(self._cosines)
        points = _sobol(
            k + 1, round(math.log2(max(1.0, self.effort * _WORK / _REPLICATES / k**2))), self.seed
        )
        self._uniform = points[:, 0]
        self._sums = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1] @ special.ndtri(points[:, 1:]).T
        self._prepared = k

    def shares(self, sharpness: float) -> FloatArray:
        """Independent estimates of P(flip) at a = 1 / sharpness."""
        k = self._prepared
        edges = self.depths[:k] * sharpness
        tails, total = special.ndtr(-edges), np.zeros(len(self._uniform))
        for rival in np.flatnonzero(tails > _NEGLIGIBLE * tails[0]):
            beyond = -special.ndtri(np.maximum(self._uniform * tails[rival], 1e-320))
            sums = self._sums + np.outer(self._cosines[rival], beyond - self._sums[rival])
            sums[rival] = np.inf
            total += tails[rival] / np.count_nonzero(sums >= edges[:, None], axis=0)
        return total.reshape(_REPLICATES, -1).mean(axis=1)

    def probability(self, radius: float, confidence: float) -> tuple[float, float, float]:
        """P(flip) and its interval, which lies between the likeliest rival's and the sum over rivals."""
        tails = special.ndtr(-self.depths / radius)
        self._prepare(max(1, int(np.sum(tails > _NEGLIGIBLE * tails[0]))))
        shares = self.shares(1 / radius)
        error = special.stdtrit(_REPLICATES - 1, (1 + confidence) / 2) * shares.std(ddof=1) / _REPLICATES**0.5
        value, lower, upper = np.clip(
            shares.mean() + np.array([0, -error, error]), tails[0], min(1, tails.sum())
        )
        return value, lower, upper

    def radius(self, level: float, confidence: float) -> Estimate:
        """The root of P(flip) = level, between that of the union bound and the nearest rival's radius."""
        depths = self.depths
        if special.ndtr(-depths * 0).sum() <= level:
            return Estimate(math.inf, math.inf, math.inf)
        if depths[0] == 0 and level <= 0.5:
            return Estimate(0.0, 0.0, 0.0)
        nearest = depths[depths > 0].min(initial=math.inf)
        sharp = 40 / nearest
        blunt = max(0.0, -special.ndtri(level) / nearest)
        tails = special.ndtr(-depths * blunt)
        self._prepare(int(np.sum(tails > _NEGLIGIBLE * tails[0])))

        def excess(sharpness: float) -> float:
            return math.log(self.shares(sharpness).mean() / level)

        def bound(sharpness: float) -> float:
            return float(special.ndtr(-depths * sharpness).sum() - level)

        if bound(sharp) < 0:
            sharp = optimize.brentq(bound, 0, sharp, xtol=1e-12 * sharp)
        if excess(sharp) >= 0:
            root = sharp if bound(40 / nearest) < 0 else math.inf
        elif excess(blunt) <= 0:
            root = blunt
        else:
            root = optimize.brentq(excess, blunt, sharp, xtol=1e-6 * sharp)
        if root in (0, math.inf):
            return Estimate(*[math.inf if root == 0 else 0.0] * 3)
        shares = self.shares(root)
        error = special.stdtrit(_REPLICATES - 1, (1 + confidence) / 2) * shares.std(ddof=1) / _REPLICATES**0.5
        fall = level - self.shares(1.05 * root).mean()
        step = 0.05 * root * error / fall if fall > 0 else math.inf
        least = max(root - step, blunt)
        return Estimate(1 / root, 1 / min(root + step, sharp), 1 / least if least else math.inf)


@lru_cache(maxsize=16)
def _sobol(dimensions: int, power: int, seed: int) -> FloatArray:
    from scipy.stats import qmc

    rng = np.random.default_rng(seed)
    points = [qmc.Sobol(dimensions, rng=rng).random_base2(power) for _ in range(_REPLICATES)]
    return np.concatenate(points) + 2.0**-31
