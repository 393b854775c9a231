"""Draws from the unit lp ball that lean towards a half space, with their likelihood ratios.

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
_HALVINGS, _NODES, _QUANTILES, _RATIO_POINTS = 48, 64, 4096, 128
_BLOCK_VALUES, _LEAST_BLOCK = 2**17, 32
_EXACT_FEATURES, _BITS = 64, 4  # more features share their tables, by slopes rounded to so many bits


class TiltedBall:
    """Centred on the plane w.v = t, for 0 < t < ||w||_q."""

    def __init__(self, norm: Norm, w: FloatArray, t: float) -> None:
        self._p, self._d, self._signs = min(norm.p, _CUBE), len(w), np.where(w < 0, -1.0, 1.0)
        sizes = np.abs(w) / np.abs(w).max()
        if len(w) > _EXACT_FEATURES:
            mantissas, exponents = np.frexp(sizes)
            sizes = np.ldexp(np.round(mantissas * 2**_BITS), exponents - _BITS)
        levels, self._group, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        p, sums = self._p, np.bincount(self._group, np.abs(w))
        most = p * (_STEEPEST / p) ** (1 - 1 / p)

        def excess(odds: float) -> float:
            a = most * special.expit(odds) * levels
            means = _Density(p, a).means  # by parts, E|Y|^p = (1 + a E Y) / p
            return float(sums @ means / (1 + counts @ (1 + a * means) / p) ** (1 / p) - t)

        reach = math.log(_STEEPEST)
        odds = reach if excess(reach) <= 0 else optimize.brentq(excess, -2 * reach, reach, xtol=1e-3)
        a = most * special.expit(odds) * levels
        self._coordinates, self.slopes = _Density(p, a), self._signs * a[self._group]
        self._log_scale = counts @ (self._coordinates.log_mass - _Density(p, np.zeros(1)).log_mass)
        # P(w.v >= t) is about this at most, which is Chernoff's bound where no slope was rounded.
        self.log_bound = float(self._log_ratios(np.array([t * (self.slopes @ w) / (w @ w)]))[0])

    def project(self, rng: np.random.Generator, n: int, directions: FloatArray) -> FloatArray:
        """(len(directions), n): the products of n draws with each direction."""
        order = np.argsort(self._group)  # neighbours then read one table, which stays in the cache
        starts, signed = self._group[order, None] * _QUANTILES, (directions * self._signs)[:, order]
        (values, powers), block, products = self._tables, max(_LEAST_BLOCK, _BLOCK_VALUES // self._d), []
        for start in range(0, n, block):
            size = min(block, n - start)
            index = starts + rng.integers(_QUANTILES, size=(self._d, size), dtype=np.uint16)
            radii = (rng.standard_exponential(size) + powers.take(index).sum(axis=0)) ** (1 / self._p)
            products.append(signed @ values.take(index) / radii)
        return np.hstack(products)

    def log_ratios(self, leans: FloatArray) -> FloatArray:
        """The logarithm of the uniform density over that of the draws, from each point's `slopes`.v."""
        if len(leans) <= _RATIO_POINTS:
            return self._log_ratios(leans)
        grid = np.linspace(leans.min(), leans.max(), _RATIO_POINTS)
        return np.interp(leans, grid, self._log_ratios(grid))

    def _log_ratios(self, leans: FloatArray) -> FloatArray:
        radial = _Density(self._p, np.append(leans, 0), power=self._d + self._p - 1).log_mass
        return self._log_scale - (radial[:-1] - radial[-1])

    @cached_property
    def _tables(self) -> tuple[FloatArray, FloatArray]:
        values = self._coordinates.quantiles((np.arange(_QUANTILES) + 0.5) / _QUANTILES).ravel()
        return values, np.abs(values) ** self._p


class _Density:
    """y^power exp(a y - |y|^p) for each a, in cells. It is log-concave. With a power, it lies on y > 0."""

    def __init__(self, p: float, a: FloatArray, power: float = 0.0) -> None:
        a, far = a[:, None], 2 * (1e3 * _STEEPEST) ** (1 / p)

        def log_density(y: FloatArray) -> FloatArray:
            return a * y - np.abs(y) ** p + (power * np.log(y) if power else 0)

        with np.errstate(over="ignore", divide="ignore"):
            mode = _last(lambda y: a + power / y > p * y ** (p - 1), 0 * a, far)
            top = log_density(mode)
            ends = _last(lambda y: log_density(y) > top - _DEPTH, mode, np.array([0 if power else -far, far]))
            # Cells crowd towards the mode, the kink at 0, and the walls that a large p has at -1 and 1.
            inner = np.hstack([mode, 0 * a + [-1, 0, 1]]).clip(ends[:, :1], ends[:, 1:])
            breaks = np.sort(np.hstack([ends, inner]))[:, :, None]
            steps, widths = np.arange(2 * _NODES) / (2 * _NODES), np.diff(breaks, axis=1)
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
