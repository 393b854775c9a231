"""The small probability that a point of an lp ball lies in one of several half spaces.

As in union.py, each half space gets draws of its own, and a draw that lies in several is shared among them.
"""

import math

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.distributions import Ball
from elbowroom._measure.noise.settings import Answer, Settings
from elbowroom._norm.ball_moments import is_subgaussian
from elbowroom._norm.ball_tilting import TiltedBall
from elbowroom._results.result import Status

RAREST = 1e-30  # below this, only an upper bound is given
# The usual search is quicker, and good enough, where a boundary lies within so many standard deviations, or
# where the bound on its probability is as high as this.
_COMMON_DEPTH, _COMMON_BOUND = 1.0, 0.1
_ERROR = 0.01  # the relative standard error at which to stop, so that an error of 5% is all but impossible
_FIRST_DRAWS, _MOST_DRAWS = 2**11, 2**20
_NEGLIGIBLE = 1e-5  # of the bound on the likeliest half space, which may be a hundred times its probability


def rare_probability(
    ball: Ball, normals: FloatArray, ts: FloatArray, rng: np.random.Generator, settings: Settings
) -> Answer | None:
    """P(normals[l].v >= ts[l] for some l). None if that is not rare, or if the draws do not settle it."""
    within = ts < ball.norm.dual.length(normals)
    normals, ts = normals[within], ts[within]
    depths, tilts = ts / ball.sd_along(normals), {}
    if depths.min() < _COMMON_DEPTH:
        return None
    # A log-concave variable's tails are at most exponential.
    log_limits = -(depths**2) / 2 if is_subgaussian(ball.norm) else 1 - depths
    if special.logsumexp(log_limits) < math.log(RAREST):
        return Answer(RAREST, 0.0, RAREST, Status.UPPER_BOUND)
    scale = -math.inf
    for rival in np.argsort(depths):
        if log_limits[rival] > scale + math.log(_NEGLIGIBLE):
            tilts[rival] = TiltedBall(ball.norm, normals[rival], ts[rival])
            scale = max(scale, tilts[rival].log_bound)
            if scale > math.log(_COMMON_BOUND):
                return None
    shares, values = special.softmax([tilt.log_bound for tilt in tilts.values()]), np.zeros(0)
    normals, ts = normals[[*tilts]], ts[[*tilts]]

    def weights(k: int, tilt: TiltedBall, n: int) -> FloatArray:
        """Of n draws for the k-th half space, in units of exp(scale)."""
        products = tilt.project(rng, n, np.vstack([normals, tilt.slopes]))
        inside = products[:-1] >= ts[:, None]
        ratios = np.exp(tilt.log_ratios(products[-1, inside[k]]) - scale)
        return np.pad(ratios / inside.sum(axis=0)[inside[k]] / shares[k], (0, n - len(ratios)))

    wanted, more = _ERROR / math.sqrt(settings.run.effort), _FIRST_DRAWS
    while len(values) + more <= _MOST_DRAWS * max(1, settings.run.effort):
        counts = zip(tilts.values(), rng.multinomial(more, shares), strict=True)
        values = np.concatenate([values, *(weights(k, tilt, n) for k, (tilt, n) in enumerate(counts) if n)])
        error = values.std() / values.mean() / math.sqrt(len(values)) if values.any() else 1
        if error <= wanted:
            value = values.mean() * math.exp(scale)
            if value < RAREST / 2:
                return Answer(RAREST, 0.0, RAREST, Status.UPPER_BOUND)
            factor = math.exp(special.ndtri((1 + settings.confidence) / 2) * error)
            return Answer(value, value / factor, value * factor, Status.ESTIMATE)
        more = max(_FIRST_DRAWS, int(len(values) * min(30, (error / wanted) ** 2 - 1)))
    return None
