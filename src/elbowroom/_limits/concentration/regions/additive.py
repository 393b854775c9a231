"""Additive scores, whose l-inf expansion is exact one feature at a time."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace
from elbowroom._data import Bounds
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._norm import Norm
from elbowroom._norm.projection import ratio
from elbowroom._style import count


@dataclass(frozen=True, eq=False)
class Additive(Score):
    """s(x) = sum_j weight_j clip(sign_j x[feature_j] - start_j, 0, width_j), with weights that sum to 1.

    Each term is a ramp. The ramps of a feature share a sign, so together they are monotone in it.
    """

    features: IntArray
    signs: FloatArray
    starts: FloatArray
    widths: FloatArray
    weights: FloatArray
    n_features: int

    def __call__(self, x: Array, norm: Norm) -> Array:
        return self._total(self._heights(x))

    def gains_from_bounds(self, norm: Norm) -> bool:
        return True

    def distance(self, x: Array, norm: Norm, level: float, bounds: Bounds) -> Array:
        """The least r such that moving every feature down its ramps by r reaches the level.

        Ramps start inside the bounds, so the bounds never stand in the way.
        """
        xp, heights = namespace(x), self._heights(x)
        # As r grows the score falls piecewise linearly, and bends where a ramp is entered or left.
        bends = xp.clip(
            xp.concat([0 * heights[:, :1], heights - like(self.widths, x), heights], axis=1), 0, None
        )
        order = xp.argsort(bends, axis=1, stable=False)
        bends = xp.take_along_axis(bends, order, axis=1)
        slopes = xp.cumulative_sum(like(np.r_[0, self.weights, -self.weights], x)[order], axis=1)[:, :-1]
        falls = slopes * (bends[:, 1:] - bends[:, :-1])
        missing = (self._total(heights) - level)[:, None] - xp.cumulative_sum(falls, axis=1) + falls
        last = xp.clip(xp.sum(missing > 0, axis=1, keepdims=True) - 1, 0, None)
        start, end, left, slope = (
            xp.take_along_axis(each, last, axis=1)[:, 0] for each in (bends, bends[:, 1:], missing, slopes)
        )
        return xp.minimum(start + ratio(xp.clip(left, 0, None), slope), end)

    def reaches(self, x: Array, norm: Norm, level: float, bounds: Bounds, budget: float) -> Array:
        return self._total(self._heights(x) - budget) <= level

    def describe(self) -> str:
        return f"an additive region on {count(len(np.unique(self.features)), 'feature')}"

    def pictures(self) -> dict[str, FloatArray]:
        return {
            "rises": np.bincount(
                self.features, self.signs * self.weights * self.widths, self.n_features
            ).astype(np.float64)
        }

    def _heights(self, x: Array) -> Array:
        return x[:, like(self.features, x, namespace(x).int64)] * like(self.signs, x) - like(self.starts, x)

    def _total(self, heights: Array) -> Array:
        xp = namespace(heights)
        return xp.minimum(xp.clip(heights, 0, None), like(self.widths, heights)) @ like(self.weights, heights)
