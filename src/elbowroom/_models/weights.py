"""The scores of a linear model, also on a table with categories and empty cells."""

from dataclasses import dataclass, field

import numpy as np

from elbowroom._arrays import FloatArray

# For a feature: values (k,), and what a row that has one adds to its scores (k, scores).
Levels = dict[int, tuple[FloatArray, FloatArray]]


@dataclass(frozen=True, eq=False)
class Weights:
    slopes: FloatArray  # (scores, features)
    intercept: FloatArray
    levels: Levels = field(default_factory=dict)

    def offsets(self, x: FloatArray) -> FloatArray:
        """(rows, scores): what the rows' levels add."""
        total = np.zeros((len(x), len(self.intercept)))
        for feature, (values, offsets) in self.levels.items():
            order = np.argsort(values)
            level = order[np.searchsorted(values[order][:-1], x[:, feature])]
            total += np.where((values[level] == x[:, feature])[:, None], offsets[level], 0)
        return total

    def scores(self, x: FloatArray) -> FloatArray:
        return x @ self.slopes.T + self.intercept + self.offsets(x)

    def with_scores(self, matrix: FloatArray, offset: FloatArray) -> "Weights":
        """The weights that give scores @ matrix + offset."""
        levels = {feature: (values, offsets @ matrix) for feature, (values, offsets) in self.levels.items()}
        return Weights(matrix.T @ self.slopes, self.intercept @ matrix + offset, levels)
