"""Exponential tilting of the unit lp ball towards a half space, with its likelihood ratios.

A uniform v is Y / R, where the Y_i have the density exp(-|y|^p) and R^p = E + sum |Y_i|^p, for E ~ Exp(1).
R is independent of v. So tilting each Y_i by exp(a_i y) multiplies the density of v by
E[exp(R a.v)] / prod E[exp(a_i Y)], and both of these are integrals in one dimension.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._norm.norm import Norm

_CUBE = 1e9  # this p stands for inf: its ball is the cube to within 1e-8
_STEEPEST = 1e10  # of a y, up to which float64 resolves the density's logarithm
_DEPTH = 25.0  # the integrals end where the density has fallen by so many factors of e
_HALVINGS = 48  # find the density's mode and ends as finely as float64 can
_NODES = 64  # of the integration rule, between two breaks
_QUANTILES = 4096  # in a coordinate's table, from which it is drawn
_RATIO_POINTS = 128  # at which the likelihood ratio is integrated; it is interpolated between them
_BLOCK_VALUES = 2**17
_LEAST_BLOCK = 32
_EXACT_FEATURES = 64  # more features share their tables, by rounded slopes
_BITS = 4  # of a rounded slope


class TiltedBall:
    """Draws that are centred on the plane w.v = t, for 0 < t < ||w||_q.

    Attributes:
        slopes: The a_i, in proportion to w. Their common size solves E[w.v] = t.
        log_bound: The logarithm of about the most that P(w.v >= t) can be.
    """

    def __init__(self, norm: Norm, w: FloatArray, t: float) -> None:
        self._p = min(norm.p, _CUBE)
        self._d = len(w)
        self._signs = np.where(w < 0, -1.0, 1.0)
        sizes = np.abs(w) / np.abs(w).max()
        if len(w) > _EXACT_FEATURES:
            mantissas, exponents = np.frexp(sizes)
            sizes = np.ldexp(np.round(mantissas * 2**_BITS), exponents - _BITS)
        levels, self._group, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        p = self._p
        sums = np.bincount(self._group, np.abs(w))
        most = p * (_STEEPEST / p) ** (1 - 1 / p)

        def excess(odds: float) -> float:
            a = most * special.expit(odds) * levels
            means = _Density(p, a).means  # by parts, E|Y|^p = (1 + a E Y) / p
            return float(sums @ means / (1 + counts @ (1 + a * means) / p) ** (1 / p) - t)

        reach = math.log(_STEEPEST)
        odds = reach if excess(reach) <= 0 else optimize.brentq(excess, -2 * reach, reach, xtol=1e-3)
        a = most * special.expit(odds) * levels
        self._coordinates = _Density(p, a)
        self.slopes = self._signs * a[self._group]
        self._log_scale = counts @ (self._coordinates.log_mass - _Density(p, np.zeros(1)).log_mass)
        # This is Chernoff's bound where no slope was rounded.
        self.log_bound = float(self._log_ratios(np.array([t * (self.slopes @ w) / (w @ w)]))[0])

    def project(self, rng: np.random.Generator, n: int, directions: FloatArray) -> FloatArray:
        """(len(directions), n): the products of n draws with each direction."""
        order = np.argsort(self._group)  # neighbours then read one table, which stays in the cache
        starts = self._group[order, None] * _QUANTILES
        signed = (directions * self._signs)[:, order]
        values, powers = self._tables
        block = max(_LEAST_BLOCK, _BLOCK_VALUES // self._d)
        products = []
        for start in range(0, n, block):
            size = min(block, n - start)
            index = starts + rng.integers(_QUANTILES, size=(self._d, size), dtype=np.uint16)
            radii = (rng.standard_exponential(size) + powers.take(index).sum(axis=0)) ** (1 / self._p)
            products.append(signed @ values.take(index) / radii)
        return np.hstack(products)

    def log_ratios(self, tilts: FloatArray) -> FloatArray:
        """The logarithm of the uniform density over that of the draws, from each point's `slopes`.v."""
        if len(tilts) <= _RATIO_POINTS:
            return self._log_ratios(tilts)
        grid = np.linspace(tilts.min(), tilts.max(), _RATIO_POINTS)
        return np.interp(tilts, grid, self._log_ratios(grid))

    def _log_ratios(self, tilts: FloatArray) -> FloatArray:
        radial = _Density(self._p, np.append(tilts, 0), power=self._d + self._p - 1).log_mass
        return self._log_scale - (radial[:-1] - radial[-1])

    @cached_property
    def _tables(self) -> tuple[FloatArray, FloatArray]:
        values = self._coordinates.quantiles((np.arange(_QUANTILES) + 0.5) / _QUANTILES).ravel()
        return values, np.abs(values) ** self._p


class _Density:
    """y^power exp(a y - |y|^p) for each a, in cells. It is log-concave. With a power, it lies on y > 0."""

    def __init__(self, p: float, a: FloatArray, power: float = 0.0) -> None:
        a = a[:, None]
        far = 2 * (1e3 * _STEEPEST) ** (1 / p)

        def log_density(y: FloatArray) -> FloatArray:
            return a * y - np.abs(y) ** p + (power * np.log(y) if power else 0)

        with np.errstate(over="ignore", divide="ignore"):
            mode = _last(lambda y: a + power / y > p * y ** (p - 1), 0 * a, far)
            top = log_density(mode)
            ends = _last(lambda y: log_density(y) > top - _DEPTH, mode, np.array([0 if power else -far, far]))
            # Cells crowd towards the mode, the kink at 0, and the walls that a large p has at -1 and 1.
            inner = np.hstack([mode, 0 * a + [-1, 0, 1]]).clip(ends[:, :1], ends[:, 1:])
            breaks = np.sort(np.hstack([ends, inner]))[:, :, None]
            steps = np.arange(2 * _NODES) / (2 * _NODES)
            widths = np.diff(breaks, axis=1)
            grid = breaks[:, :-1] + widths * (steps - np.sin(2 * math.pi * steps) / (2 * math.pi))
            weights = widths * (1 - np.cos(2 * math.pi * steps[1::2])) / _NODES
            self._edges = np.hstack([grid[..., ::2].reshape(len(a), -1), ends[:, 1:]])
            self._middles = grid[..., 1::2].reshape(len(a), -1)
            masses = weights.reshape(len(a), -1) * np.exp(log_density(self._middles) - top)
        self.log_mass = top[:, 0] + np.log(masses.sum(axis=1))
        self._shares = masses / masses.sum(axis=1, keepdims=True)

    @property
    def means(self) -> FloatArray:
        return np.vecdot(self._shares, self._middles)

    def quantiles(self, levels: FloatArray) -> FloatArray:
        below = np.pad(self._shares.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.array([np.interp(levels, *pair) for pair in zip(below, self._edges, strict=True)])


def _last(holds: Callable[[FloatArray], BoolArray], start: FloatArray, end: FloatArray | float) -> FloatArray:
    """By bisection, how far from `start` towards `end` something holds."""
    step = end - start
    for _ in range(_HALVINGS):
        step = step / 2
        start = np.where(holds(start + step), start + step, start)
    return start
