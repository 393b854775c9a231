"""The small probability that a point of an lp ball lies in one of several half spaces H_l.

P = sum_l E_l[1(v in H_l) (likelihood ratio) / (number of half spaces that hold v)], where E_l draws from a
ball that is exponentially tilted towards H_l. As in union.py, a draw that lies in several is shared.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.distributions import Ball
from elbowroom._measure.noise.spec import Finding
from elbowroom._norm.ball_moments import is_subgaussian
from elbowroom._norm.ball_tilting import TiltedBall
from elbowroom._results.result import Status
from elbowroom._spec import Specification


@dataclass(frozen=True)
class RareSettings:
    """The constants of `rare_probability`.

    Attributes:
        least_probability: Below this, only an upper bound is given.
        common_depth, common_bound: The search by queries is quicker, and good enough, where a boundary lies
            within so many standard deviations, or where the bound on its probability is as high as this.
        error: The relative standard error at which to stop, so that an error of 5% is all but impossible.
        first_draws, most_draws: The first show how many are needed, and the most bound the time.
        negligible: Of the bound on the likeliest half space, which may be a hundred times its probability.
    """

    least_probability: float = 1e-30
    common_depth: float = 1.0
    common_bound: float = 0.1
    error: float = 0.01
    first_draws: int = 2**11
    most_draws: int = 2**20
    negligible: float = 1e-5

    @property
    def too_rare(self) -> Finding:
        return Finding(self.least_probability, 0.0, self.least_probability, Status.UPPER_BOUND)


RARE = RareSettings()


def rare_probability(
    ball: Ball, normals: FloatArray, ts: FloatArray, rng: np.random.Generator, spec: Specification
) -> Finding | None:
    """P(normals[l].v >= ts[l] for some l). None if that is not rare, or if the draws do not settle it."""
    reached = ts < ball.norm.dual.length(normals)
    normals, ts = normals[reached], ts[reached]
    depths = ts / ball.sd_along(normals)
    if depths.min() < RARE.common_depth:
        return None
    # A log-concave variable's tails are at most exponential.
    log_limits = -(depths**2) / 2 if is_subgaussian(ball.norm) else 1 - depths
    if special.logsumexp(log_limits) < math.log(RARE.least_probability):
        return RARE.too_rare
    tilts = {}
    log_greatest = -math.inf
    for space in np.argsort(depths):
        if log_limits[space] > log_greatest + math.log(RARE.negligible):
            tilts[space] = TiltedBall(ball.norm, normals[space], ts[space])
            log_greatest = max(log_greatest, tilts[space].log_bound)
            if log_greatest > math.log(RARE.common_bound):
                return None
    kept = list(tilts)
    return _sample(list(tilts.values()), normals[kept], ts[kept], rng, spec)


def _sample(
    tilts: list[TiltedBall],
    normals: FloatArray,
    ts: FloatArray,
    rng: np.random.Generator,
    spec: Specification,
) -> Finding | None:
    """Draw for each half space in proportion to its bound, until the standard error is small."""
    log_bounds = [tilt.log_bound for tilt in tilts]
    shares = special.softmax(log_bounds)
    log_unit = max(log_bounds)  # the terms are kept in this unit, so that their squares do not underflow

    def terms_of(space: int, n: int) -> FloatArray:
        products = tilts[space].project(rng, n, np.vstack([normals, tilts[space].slopes]))
        inside = products[:-1] >= ts[:, None]
        hits = inside[space]
        ratios = np.exp(tilts[space].log_ratios(products[-1, hits]) - log_unit)
        return np.pad(ratios / inside.sum(axis=0)[hits] / shares[space], (0, n - len(ratios)))

    wanted = RARE.error / math.sqrt(spec.run.effort)
    terms = np.zeros(0)
    more = RARE.first_draws
    while len(terms) + more <= RARE.most_draws * max(1, spec.run.effort):
        counts = rng.multinomial(more, shares)
        terms = np.concatenate([terms, *(terms_of(space, n) for space, n in enumerate(counts) if n)])
        error = terms.std() / terms.mean() / math.sqrt(len(terms)) if terms.any() else 1
        if error <= wanted:
            value = terms.mean() * math.exp(log_unit)
            if value < RARE.least_probability / 2:
                return RARE.too_rare
            factor = math.exp(special.ndtri((1 + spec.confidence) / 2) * error)
            return Finding(value, value / factor, value * factor, Status.ESTIMATE)
        more = max(RARE.first_draws, int(len(terms) * min(30, (error / wanted) ** 2 - 1)))
    return None
