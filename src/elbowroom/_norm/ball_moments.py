"""The law of w.v for v uniform in the unit lp ball: moments and closed forms.

With Y_i independent, of density proportional to exp(-|y|^p), Y = S v for a scalar S independent of v
(Barthe, Guedon, Mendelson and Naor, 2005). Everything here follows from that.
"""

import math

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray
from elbowroom._norm.norm import Norm


def _coordinate_moment(norm: Norm, k: int) -> float:
    """E Y^k for even k."""
    return math.gamma(1 + (k + 1) / norm.p) / ((k + 1) * math.gamma(1 + 1 / norm.p))


def _scale_moment(norm: Norm, d: int, k: int) -> float:
    """E S^k."""
    return float(special.poch(1 + d / norm.p, k / norm.p))


def coordinate_cumulants(norm: Norm) -> tuple[float, float, float]:
    """The second, fourth and sixth cumulants of one Y_i."""
    y2, y4, y6 = (_coordinate_moment(norm, k) for k in (2, 4, 6))
    return y2, y4 - 3 * y2**2, y6 - 15 * y4 * y2 + 30 * y2**3


def coordinate_variance(norm: Norm, d: int) -> float:
    """E v_i^2 in d dimensions."""
    return _coordinate_moment(norm, 2) / _scale_moment(norm, d, 2)


def moments(norm: Norm, w: FloatArray) -> tuple[float, float]:
    """E (w.v)^2 and E (w.v)^4."""
    c2, c4, _ = coordinate_cumulants(norm)
    k2 = c2 * float(np.sum(w**2))
    k4 = c4 * float(np.sum(w**4))
    return k2 / _scale_moment(norm, w.size, 2), (k4 + 3 * k2**2) / _scale_moment(norm, w.size, 4)


def is_subgaussian(norm: Norm) -> bool:
    """Whether the even moments of w.v stay below those of a Gaussian of its variance."""
    return norm.p >= 2


def closed_form_quantile(norm: Norm, w: FloatArray, tail: float) -> float | None:
    """The t with P(w.v >= t) = tail < 1/2, for the l2 ball or a w along one axis."""
    if norm.p == 2:
        return float(norm.length(w)) * math.sqrt(special.betainccinv(0.5, (w.size + 1) / 2, 2 * tail))
    if np.count_nonzero(w) > 1:
        return None
    a = 1 / norm.p
    b = 1 + (w.size - 1) / norm.p
    t = (1 - 2 * tail) * math.gamma(1 + a) / special.poch(b, a)
    # The inverse beta function underflows at large p, just where this first term becomes exact.
    if norm.p < math.inf and norm.p * math.log(t) + math.log(b) >= -40:
        t = np.fmin(special.betainccinv(a, b, 2 * tail) ** a, 1)  # NaN where it rounds to the ball's edge
    return float(np.abs(w).max() * t)


def typical_dual_length(norm: Norm, d: int) -> float:
    """The limit of d^(1/p) ||w||_q / ||w||_2 for a random direction w."""
    if norm.p == 1:
        return math.sqrt(2 * d * math.log(d)) if d > 1 else 1.0
    return math.sqrt(2 * d) * math.exp((math.lgamma((norm.q + 1) / 2) - math.log(math.pi) / 2) / norm.q)
