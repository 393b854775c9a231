"""The tail of w.v for v uniform in the unit lp ball, by inverting a characteristic function.

P(w.Y > t) = 1/2 - (1/pi) sum_k phi(u_k) sin(u_k t) / (k + 1/2), on the frequencies u_k = (k + 1/2) step
(Gil-Pelaez 1951, in the discrete form of Davies 1973). The Y_i are independent, so phi is a product, and
Y = S v as in ball_moments.py.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray
from elbowroom._norm.ball_moments import coordinate_cumulants
from elbowroom._norm.norm import Norm


@dataclass(frozen=True)
class FourierSettings:
    """The range in which the inversion has been checked against exact values, and its grids."""

    least_features: int = 100
    least_probability: float = 1e-4
    error: float = 0.002  # of a quantile, relative
    frequencies: int = 2048
    period: float = 40  # in standard deviations: the mass that wraps around from there is negligible
    cell: float = 2.0**-11  # the width of the cells in which one coordinate's mass is tabled
    cells: int = 2**20  # with zeros, which make the table's frequencies dense enough for a spline


FOURIER = FourierSettings()
_HALVES = np.arange(FOURIER.frequencies) + 0.5
_FREQUENCIES = _HALVES * 2 * math.pi / FOURIER.period


def fourier_tail(norm: Norm, w: FloatArray) -> Callable[[float], float]:
    """The function t -> P(w.v > t), accurate within the range that `FOURIER` gives."""
    sd = math.sqrt(coordinate_cumulants(norm)[0] * float(np.sum(w**2)))
    terms = _characteristic(norm, np.sort(np.abs(w)) / sd) / _HALVES / math.pi
    # w.Y = S w.v: five points undo the spread of log S to fourth order.
    shape = 1 + w.size / norm.p
    trigamma = special.polygamma(1, shape)
    scales = np.exp((special.digamma(shape) + np.arange(-2, 3) * math.sqrt(trigamma)) / norm.p)
    skew = special.polygamma(2, shape) / trigamma**1.5
    # The value, and the second, third and fourth central differences.
    differences = np.array([[0, 0, 1, 0, 0], [0, 1, -2, 1, 0], [-0.5, 1, 0, -1, 0.5], [1, -4, 6, -4, 1]])
    stencil = np.array([1, -1 / 2, skew / 6, 1 / 6]) @ differences

    def tail(t: float) -> float:
        return float(stencil @ (0.5 - np.sin(np.outer(scales * t / sd, _FREQUENCIES)) @ terms))

    return tail


def _characteristic(norm: Norm, ascending: FloatArray) -> FloatArray:
    """prod_i phi(w_i u) at each frequency u."""
    c2, c4, c6 = coordinate_cumulants(norm)
    sums = [np.concatenate([[0], np.cumsum(ascending**k)]) for k in (2, 4, 6)]
    result = np.zeros(len(_FREQUENCIES))
    for start in range(0, len(result), 16):
        u = _FREQUENCIES[start : start + 16]
        # Small weights enter by their cumulants, or the table's error would add up over coordinates.
        small = np.searchsorted(ascending, 0.1 / math.sqrt(c2) / u[-1])
        s2, s4, s6 = (total[small] for total in sums)
        values = np.exp(-c2 * s2 * u**2 / 2 + c4 * s4 * u**4 / 24 - c6 * s6 * u**6 / 720)
        if small < len(ascending):
            values *= _coordinate_characteristic(norm)(np.outer(u, ascending[small:])).prod(axis=1)
        result[start : start + 16] = values
        if np.abs(values).max() < 1e-17:
            break
    return result


@lru_cache(maxsize=16)
def _coordinate_characteristic(norm: Norm) -> Callable[[FloatArray], FloatArray]:
    """phi(u) = E cos(u Y), from the exact mass of Y in narrow cells."""
    from scipy.interpolate import CubicSpline

    if norm.p == math.inf:
        return lambda u: np.sinc(u / math.pi)
    edges = np.arange(0, 40, FOURIER.cell)
    with np.errstate(over="ignore"):
        power = edges**norm.p
    # P(|Y| <= y), in a form that survives the underflow of y^p.
    below = edges * np.exp(-power) / math.gamma(1 + 1 / norm.p) + special.gammainc(1 + 1 / norm.p, power)
    u = np.arange(0, 600, 2 * math.pi / (FOURIER.cell * FOURIER.cells))
    transform = np.fft.rfft(np.diff(below), FOURIER.cells)[: len(u)] * np.exp(-0.5j * u * FOURIER.cell)
    return CubicSpline(
        u, transform.real / np.sinc(u * FOURIER.cell / (2 * math.pi)), bc_type=((1, 0.0), "natural")
    )
