"""The families of 1-Lipschitz scores from which regions are made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances
from elbowroom._records import Record
from elbowroom._style import count


class Score(Record, ABC):
    """A function s with |s(x) - s(y)| <= ||x - y||_p."""

    @abstractmethod
    def __call__(self, x: Array, norm: Norm) -> Array:
        """Scores of (rows, features) float64 values, on their device."""

    @abstractmethod
    def describe(self) -> str:
        """The shape of {s <= t}, in a few words."""

    @abstractmethod
    def pictures(self) -> dict[str, FloatArray]:
        """The parameters that are shaped like a row, by name."""


@dataclass(frozen=True, eq=False)
class HalfSpace(Score):
    """s(x) = w.x, with ||w||_q = 1."""

    weights: FloatArray

    @staticmethod
    def along(direction: FloatArray, norm: Norm) -> "HalfSpace":
        weights = np.asarray(direction, np.float64)
        return HalfSpace(weights / norm.dual.length(weights))

    def __call__(self, x: Array, norm: Norm) -> Array:
        return x @ like(self.weights, x)

    def describe(self) -> str:
        return "half space"

    def pictures(self) -> dict[str, FloatArray]:
        return {"weights": self.weights}


@dataclass(frozen=True, eq=False)
class Balls(Score):
    """s(x) = min_j (||x - c_j||_p - r_j), a union of balls."""

    centres: FloatArray
    radii: FloatArray

    def __call__(self, x: Array, norm: Norm) -> Array:
        # Moving to a centre and to the centres' scale keeps squares from cancelling or overflowing.
        origin, unit = self.centres[0], float(np.abs(self.radii).max()) or 1.0
        lengths = distances(norm, like((self.centres - origin) / unit, x), (x - like(origin, x)) / unit)
        return namespace(x).min(lengths * unit - like(self.radii, x)[:, None], axis=0)

    def describe(self) -> str:
        return count(len(self.radii), "ball")

    def pictures(self) -> dict[str, FloatArray]:
        return {f"centre {j + 1}": centre for j, centre in enumerate(self.centres)}


@dataclass(frozen=True, eq=False)
class Rectangles(Score):
    """s(x) = -min_j max_i max(lower_ji - x_i, x_i - upper_ji): what lies outside several rectangles.

    It is 1-Lipschitz under l-inf, and so under every lp.
    """

    lower: FloatArray
    upper: FloatArray

    def __call__(self, x: Array, norm: Norm) -> Array:
        xp = namespace(x)
        outside = [
            xp.maximum(xp.max(lower - x, axis=1), xp.max(x - upper, axis=1))
            for lower, upper in zip(like(self.lower, x), like(self.upper, x), strict=True)
        ]
        return -xp.min(xp.stack(outside), axis=0)

    def describe(self) -> str:
        return f"outside of {count(len(self.lower), 'rectangle')}"

    def pictures(self) -> dict[str, FloatArray]:
        return {f"widths {j + 1}": widths for j, widths in enumerate(self.upper - self.lower)}
