"""The points that a change can reach from each row, and the most that it adds to a linear score."""

from dataclasses import dataclass, replace
from typing import Any

from elbowroom._arrays import Array
from elbowroom._norm import Norm
from elbowroom._norm.ascent import greatest_gain


@dataclass(frozen=True, eq=False)
class Reach:
    """The points x + radius * s with ||s||_p <= 1 and -down <= s <= up.

    `x`, `down` and `up` are (rows, features), and `radius` is (features,). `down` and `up` lie in [0, 1],
    and are None where nothing but the norm limits a step.
    """

    norm: Norm
    x: Array
    radius: Array
    down: Array = None
    up: Array = None

    def __getitem__(self, rows: Any) -> "Reach":
        down, up = (None, None) if self.up is None else (self.down[rows], self.up[rows])
        return replace(self, x=self.x[rows], down=down, up=up)

    def worst(self, w: Array, rounds: int) -> tuple[Array, Array]:
        """For each row's weights: the step that makes w.step greatest, and an upper bound on that gain."""
        step, gain = greatest_gain(self.norm, w * self.radius, self.down, self.up, rounds)
        return step * self.radius, gain
