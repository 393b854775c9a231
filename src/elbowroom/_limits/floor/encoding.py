"""The features that the floor's classifiers are linear in, and where a change can move them."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._limits.floor.reach import Reach
from elbowroom._norm import Norm
from elbowroom._results.records import Record
from elbowroom._spec.allowance import Allowance

_CATEGORY = 2.0  # a category's feature, so that two of them lie as far apart as unlike standardised numbers


@dataclass(frozen=True, eq=False)
class Encoding(Record):
    """Feature t reads x[column[t]].

    The first len(scale) are (x - value) / scale, or x > value if `thresholded`. The rest, for a table's
    categories and empty cells, are x == value.
    """

    column: IntArray
    value: FloatArray
    scale: FloatArray
    thresholded: bool

    def __len__(self) -> int:
        return len(self.column)

    def apply(self, x: FloatArray) -> FloatArray:
        n, features = len(self.scale), x.take(self.column, axis=1)
        features -= self.value
        features[:, :n] = features[:, :n] > 0 if self.thresholded else features[:, :n] / self.scale
        features[:, n:] = (features[:, n:] == 0) * (1.0 if self.thresholded else _CATEGORY)
        return features

    def slopes(self, x: FloatArray) -> FloatArray:
        """Each feature's derivative. A threshold gets that of a smooth step as wide as its scale."""
        n = len(self.scale)
        slopes = np.zeros((len(x), len(self)))
        slopes[:, :n] = 1 / self.scale
        if self.thresholded:
            slopes[:, :n] /= math.pi * (1 + ((x[:, self.column[:n]] - self.value[:n]) / self.scale) ** 2)
        return slopes

    def reach(self, x: FloatArray, allowance: Allowance, drift: FloatArray | float = 0.0) -> Reach:
        """Where the features of these rows can go. A threshold within `drift` of being reached counts so."""
        features, moving = self.apply(x), self.column[: len(self.scale)]
        if self.thresholded:
            fall, rise = allowance.room(x)
            down, up = features - self.apply(x - fall - drift), self.apply(x + rise + drift) - features
            return Reach(
                Norm(math.inf), features, 1.0 * (np.arange(len(self)) < len(moving)), abs(down), abs(up)
            )
        radius = np.zeros(len(self))
        radius[: len(moving)] = allowance.radius[moving] / self.scale
        if allowance.is_ball:
            return Reach(allowance.perturbation.norm, features, radius)
        unit = np.where(allowance.radius > 0, allowance.radius, np.inf)
        down, up = ((room / unit).take(self.column, axis=1) for room in allowance.room(x))
        return Reach(allowance.perturbation.norm, features, radius, down, up)

    def drift(self, drift: FloatArray) -> FloatArray:
        """The error in each feature from such an error in each column, where `reach` does not cover it."""
        result, n = np.zeros((len(drift), len(self))), len(self.scale)
        if not self.thresholded:
            result[:, :n] = drift[:, self.column[:n]] / self.scale
        return result
