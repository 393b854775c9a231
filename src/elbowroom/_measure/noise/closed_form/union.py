"""The probability that a Gaussian leaves an intersection of half spaces H_l, as for many classes.

P(flip) = sum_l P(H_l) E[1 / (number of half spaces entered) | H_l] (Owen, Maximov and Chertkov, 2019).
The mean lies in [1/L, 1], so the relative error is small at any probability; one minus a multivariate
normal cdf loses that in the tails. It is integrated with scrambled Sobol points.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.spec import Estimate
from elbowroom._spec import Specification

_REPLICATES = 8  # scramblings, whose spread gives the interval
_WORK = 2**18  # points times half spaces squared, at effort 1
_NEGLIGIBLE = 1e-6  # the share of the probability that the half spaces left out may hold
_ROUNDING = 1e-5  # added to every relative error, for those and for overlaps too rare to be seen


class _Integral:
    """Half space l is normals[l].z >= depths[l] * sharpness, for unit normals and standard normals z.

    The sharpness is 1 / radius. Those that are negligible at the sharpness `least` are so at any greater.
    """

    def __init__(self, normals: FloatArray, depths: FloatArray, least: float, spec: Specification) -> None:
        log_tails = special.log_ndtr(-depths * least)
        kept = log_tails >= log_tails.max() + math.log(_NEGLIGIBLE / len(depths))
        self._depths = depths[kept]
        k = len(self._depths)
        cosines = normals[kept] @ normals[kept].T
        values, vectors = np.linalg.eigh(cosines)
        power = round(math.log2(max(4, spec.run.effort * _WORK / _REPLICATES / max(k, 4) ** 2)))
        self._uniform, z = _sobol(k, power, spec.run.seed)
        self._sums = ((vectors * np.sqrt(values.clip(0)))[:, ::-1] @ z).astype(np.float32)
        self._cosines = cosines.astype(np.float32)

    def replicates(self, sharpness: float, n: int = _REPLICATES) -> FloatArray:
        """`n` independent estimates of P(flip)."""
        points = n * len(self._uniform) // _REPLICATES
        edges = self._depths * sharpness
        total = np.zeros(points)
        slack = self._sums[:, :points] - edges.astype(np.float32)[:, None]
        for space, tail in enumerate(special.ndtr(-edges)):
            # Each point is moved along this normal into the half space, which conditions it on being there.
            beyond = -special.ndtri(np.maximum(self._uniform[:points] * tail, 1e-320))
            move = (self._sums[space, :points] - beyond).astype(np.float32)
            entered = slack >= self._cosines[space, :, None] * move
            entered[space] = True
            total += tail / entered.sum(axis=0, dtype=np.int32)
        return total.reshape(n, -1).mean(axis=1)

    def probability(self, sharpness: float, confidence: float) -> FloatArray:
        """P(flip) and its interval, which lie between the likeliest half space's and the sum of all."""
        found = self.replicates(sharpness)
        tails = special.ndtr(-self._depths * sharpness)
        error = special.stdtrit(_REPLICATES - 1, (1 + confidence) / 2) * found.std(ddof=1) / _REPLICATES**0.5
        values = np.clip(found.mean() + np.array([0, -error, error]), tails.max(), tails.sum())
        return np.minimum(values * (1 + np.array([0, -_ROUNDING, _ROUNDING])), 1)


def union_probability(
    normals: FloatArray, depths: FloatArray, radius: float, spec: Specification
) -> Estimate:
    """P(radius normals[l].z >= depths[l] for some l)."""
    sharpness = 1 / radius
    return Estimate(*_Integral(normals, depths, sharpness, spec).probability(sharpness, spec.confidence))


def union_radius(normals: FloatArray, depths: FloatArray, level: float, spec: Specification) -> Estimate:
    """The root of P(flip) = level < 1/2, for positive depths.

    The normal quantile of P(flip) is nearly linear in the sharpness. So one replicate finds the root and
    the slope there, and all of them then correct it by a Newton step.
    """
    # The root lies between that of the nearest half space alone and that of the union bound.
    blunt, sharp = -special.ndtri([level, level / len(depths)]) / depths.min()
    integral = _Integral(normals, depths, blunt, spec)

    def excess(sharpness: float) -> float:
        return float(special.ndtri(min(integral.replicates(sharpness, 1)[0], 0.999)) - special.ndtri(level))

    root = optimize.newton(excess, blunt, x1=sharp, tol=1e-3 * sharp, maxiter=8, disp=False)
    root = min(max(root, blunt), sharp)
    slope = (excess(root + 0.05 * sharp) - excess(root - 0.05 * sharp)) / (0.1 * sharp)
    steps = (special.ndtri(integral.probability(root, spec.confidence)) - special.ndtri(level)) / slope
    value, least, most = np.clip(root - steps, blunt, sharp)
    return Estimate(1 / value, 1 / most, 1 / least)


@lru_cache(maxsize=16)
def _sobol(k: int, power: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Uniform values (points,) and standard normals (k, points), one replicate after another."""
    from scipy.stats import qmc

    rng = np.random.default_rng(seed)
    replicates = [qmc.Sobol(k + 1, rng=rng).random_base2(power) for _ in range(_REPLICATES)]
    points = np.concatenate(replicates).T + 2.0**-31
    return points[0].copy(), special.ndtri(points[1:])
