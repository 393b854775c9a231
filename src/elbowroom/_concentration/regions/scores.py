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
        return "a half space"

    def pictures(self) -> dict[str, FloatArray]:
        return {"weights": self.weights}


@dataclass(frozen=True, eq=False)
class HalfSpaces(Score):
    """s(x) = min_j (w_j.x - b_j), ||w_j||_q = 1: a union of half spaces. With max, their intersection."""

    weights: FloatArray
    offsets: FloatArray
    intersection: bool

    def __call__(self, x: Array, norm: Norm) -> Array:
        return _joined(like(self.weights, x) @ x.T - like(self.offsets, x)[:, None], self.intersection)

    def describe(self) -> str:
        return _described(len(self.offsets), "half space", self.intersection)

    def pictures(self) -> dict[str, FloatArray]:
        return {f"weights {j + 1}": weights for j, weights in enumerate(self.weights)}


@dataclass(frozen=True, eq=False)
class Balls(Score):
    """s(x) = min_j sign_j (||x - c_j||_p - r_j): a union of balls. With max, their intersection.

    A sign of -1 takes the outside of its ball. Under l2, `free` may hold orthonormal directions that
    distances ignore, which makes each ball a tube around an affine subspace.
    """

    centres: FloatArray
    radii: FloatArray
    signs: FloatArray
    intersection: bool = False
    free: FloatArray | None = None

    def __call__(self, x: Array, norm: Norm) -> Array:
        # Moving to a centre and to the balls' scale keeps squares from cancelling or overflowing.
        origin, unit = self.centres[0], float(np.abs(self.radii).max()) or 1.0
        centres, x = like((self.centres - origin) / unit, x), (x - like(origin, x)) / unit
        if self.free is not None:
            free = like(self.free, x)
            centres, x = centres - (centres @ free.T) @ free, x - (x @ free.T) @ free
        beyond = distances(norm, centres, x) * unit - like(self.radii, x)[:, None]
        return _joined(like(self.signs, x)[:, None] * beyond, self.intersection)

    def describe(self) -> str:
        noun = "ball" if self.free is None else "tube"
        if (self.signs < 0).all():
            return f"outside of {_described(len(self.radii), noun, not self.intersection)}"
        inverted = f" ({np.count_nonzero(self.signs < 0)} inverted)" if (self.signs < 0).any() else ""
        return _described(len(self.radii), noun, self.intersection) + inverted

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


def _joined(parts: Array, intersection: bool) -> Array:
    xp = namespace(parts)
    return xp.max(parts, axis=0) if intersection else xp.min(parts, axis=0)


def _described(number: int, noun: str, intersection: bool) -> str:
    return (
        f"a {noun}" if number == 1 else f"{'intersection' if intersection else 'union'} of {number} {noun}s"
    )
