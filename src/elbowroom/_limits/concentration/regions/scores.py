"""The families of 1-Lipschitz scores from which regions are made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, FloatArray, like, namespace, unit
from elbowroom._data import Bounds
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distances, is_euclidean
from elbowroom._norm.projection import least_step, ratio
from elbowroom._results.records import Record
from elbowroom._style import count

_TANGENTS = 30  # the most that are tried for the distance to a ball inside bounds; most rows need a third
_BLOCK = 32_000  # values at a time: a distance needs a dozen arrays of this size, which stay in the cache


class Score(Record, ABC):
    """A function s with |s(x) - s(y)| <= ||x - y||_p."""

    @abstractmethod
    def __call__(self, x: Array, norm: Norm) -> Array:
        """Scores of (rows, features) float64 values, on their device."""

    def gains_from_bounds(self, norm: Norm) -> bool:
        """Whether `distance` can exceed s - level."""
        return False

    def distance(self, x: Array, norm: Norm, level: float, bounds: Bounds) -> Array:
        """A lower bound on the distance from rows above `level` to {s <= level} inside the bounds."""
        return self(x, norm) - level

    def reaches(self, x: Array, norm: Norm, level: float, bounds: Bounds, budget: float) -> Array:
        """Whether that distance is at most `budget`."""
        return self.distance(x, norm, level, bounds) <= budget

    def shows_rows(self) -> bool:
        """Whether its parameters are rows of the data, or their cells."""
        return False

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

    def gains_from_bounds(self, norm: Norm) -> bool:
        return True

    def distance(self, x: Array, norm: Norm, level: float, bounds: Bounds) -> Array:
        return norm.length(self.step(x, norm, level, bounds))

    def step(self, x: Array, norm: Norm, level: float, bounds: Bounds) -> Array:
        """The shortest move of each row to {s <= level} inside the bounds."""
        down = namespace(x).broadcast_to(-like(self.weights, x), x.shape)
        return least_step(norm, down, self(x, norm) - level, *_room(x, bounds))[0]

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

    def gains_from_bounds(self, norm: Norm) -> bool:
        return True

    def distance(self, x: Array, norm: Norm, level: float, bounds: Bounds) -> Array:
        corners = np.where(self.weights > 0, bounds.lower, np.where(self.weights < 0, bounds.upper, 0))
        levels, least = level + self.offsets, np.vecdot(self.weights, corners)
        # A half space that misses the bounds adds nothing to a union. Rounding must not drop the last one.
        kept = np.flatnonzero(least - 1e-9 * np.abs(least) - levels <= max(0, (least - levels).min()))
        each = [HalfSpace(self.weights[j]).distance(x, norm, float(levels[j]), bounds) for j in kept]
        return _joined(namespace(x).stack(each), self.intersection)

    def describe(self) -> str:
        return _described(len(self.offsets), "half space", self.intersection)

    def pictures(self) -> dict[str, FloatArray]:
        return {f"weights {j + 1}": weights for j, weights in enumerate(self.weights)}


@dataclass(frozen=True, eq=False)
class Balls(Score):
    """s(x) = min_j sign_j (||x - c_j||_p - r_j): a union of balls. With max, their intersection.

    A sign of -1 takes the outside of its ball. Under l2, `free` may hold orthonormal directions that
    distances ignore, which makes each ball a tube around an affine subspace. With these as the rows of F,
    `tilts` make each tube a cone: its distance d becomes (d + t_j.F(x - c_j)) / sqrt(1 + |t_j|^2).
    """

    centres: FloatArray
    radii: FloatArray
    signs: FloatArray
    intersection: bool = False
    free: FloatArray | None = None
    tilts: FloatArray | None = None
    on_rows: bool = False  # whether the centres are rows of the data

    def __call__(self, x: Array, norm: Norm) -> Array:
        # Moving to a centre and to the balls' scale keeps squares from cancelling or overflowing.
        origin = self.centres[0]
        size = float(np.abs(self.radii).max()) if self.radii.any() else 1.0
        centres, x = like((self.centres - origin) / size, x), (x - like(origin, x)) / size
        xp, lengths = namespace(x), distances(norm, self._across(centres), self._across(x))
        if self.tilts is not None:
            axes, scales = (like(values, x) for values in self._leaning())
            lengths = (lengths + axes @ x.T - xp.vecdot(axes, centres)[:, None]) * scales[:, None]
        beyond = lengths * size - like(self.radii, x)[:, None]
        return _joined(like(self.signs, x)[:, None] * beyond, self.intersection)

    def gains_from_bounds(self, norm: Norm) -> bool:
        return is_euclidean(norm) and self.signs.tolist() == [1]

    def reaches(self, x: Array, norm: Norm, level: float, bounds: Bounds, budget: float) -> Array:
        return self.distance(x, norm, level, bounds, budget) <= budget

    def distance(self, x: Array, norm: Norm, level: float, bounds: Bounds, enough: float = np.inf) -> Array:
        """Each tangent half space holds the ball, and so gives a lower bound. Dual ascent finds the best.

        It stops for a row whose bound is above `enough`.
        """
        xp = namespace(x)
        lower, upper = _room(x, bounds)
        axes, scales = self._leaning()
        axis = like(axes[0], x)
        offset = x - like(self.centres[0], x)
        radius = float((self.radii[0] + level) / scales[0]) - offset @ axis
        offset = self._across(offset)
        normal = unit(offset)
        best = xp.zeros_like(x[:, 0])
        rows = xp.arange(x.shape[0], device=x.device)
        for _ in range(_TANGENTS):
            gap = xp.vecdot(normal, offset[rows]) - radius[rows]
            step = least_step(norm, -normal - axis, gap, lower[rows], upper[rows])[0]
            length = norm.length(step)
            moving = (xp.abs(length - best[rows]) > 1e-8 * length) & (length <= enough)
            best[rows] = xp.maximum(best[rows], length)
            if not xp.any(moving):
                break
            # The step's multiplier is its length in the features that are free to move, over theirs.
            pull = xp.max(xp.abs(step) / (xp.abs(normal + axis) + 1e-12), axis=1, keepdims=True)
            normal = offset[rows] + self._across(step) + pull * normal
            # At a cone's tip the normal may be shorter than 1.
            normal = ratio(normal, xp.maximum(norm.length(normal)[:, None], pull))
            normal, rows = normal[moving], rows[moving]
        return best

    def shows_rows(self) -> bool:
        return self.on_rows

    def _leaning(self) -> tuple[FloatArray, FloatArray]:
        """Each tilt as a row, and the factor that keeps its cone 1-Lipschitz."""
        axes = 0 * self.centres if self.free is None or self.tilts is None else self.tilts @ self.free
        return axes, (1 + np.vecdot(axes, axes)) ** -0.5

    def _across(self, x: Array) -> Array:
        return x if self.free is None else x - (x @ like(self.free, x).T) @ like(self.free, x)

    def describe(self) -> str:
        noun = "ball" if self.free is None else "tube" if self.tilts is None else "cone"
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

    def shows_rows(self) -> bool:
        return True

    def describe(self) -> str:
        return f"outside of {count(len(self.lower), 'rectangle')}"

    def pictures(self) -> dict[str, FloatArray]:
        return {f"widths {j + 1}": widths for j, widths in enumerate(self.upper - self.lower)}


@dataclass(frozen=True, eq=False)
class Cut(Score):
    """s(x) = the distance to {function <= level} inside the bounds; within that set, function - level.

    A region that is cut to the bounds holds the same rows, and fewer rows can reach it.
    """

    function: Score
    level: float
    bounds: Bounds

    def __call__(self, x: Array, norm: Norm) -> Array:
        xp, scores = namespace(x), self.function(x, norm) - self.level
        (outside,) = xp.nonzero(scores > 0)
        for rows in _blocks(outside, x):
            found = self.function.distance(x[rows], norm, self.level, self.bounds)
            scores[rows] = xp.maximum(scores[rows], found)
        return scores

    def within(self, norm: Norm, budget: float, x: Array) -> Array:
        """Whether s <= budget, for rows with 0 < function - level <= budget."""
        parts = [self.function.reaches(part, norm, self.level, self.bounds, budget) for part in _blocks(x, x)]
        return namespace(x).concat(parts)

    def shows_rows(self) -> bool:
        return self.function.shows_rows()

    def describe(self) -> str:
        return f"{self.function.describe()} in the bounds"

    def pictures(self) -> dict[str, FloatArray]:
        return self.function.pictures()


def _blocks(items: Array, x: Array) -> list[Array]:
    """Runs of `items`, each as long as the rows of `x` that make a block."""
    step = max(1, _BLOCK // max(x.shape[1], 256))
    return [items[i : i + step] for i in range(0, items.shape[0], step)]


def _room(x: Array, bounds: Bounds) -> tuple[Array, Array]:
    """How far each value may fall and rise. One that is outside the bounds may stay there."""
    xp = namespace(x)
    return xp.clip(like(bounds.lower, x) - x, None, 0), xp.clip(like(bounds.upper, x) - x, 0, None)


def _joined(parts: Array, intersection: bool) -> Array:
    xp = namespace(parts)
    return xp.max(parts, axis=0) if intersection else xp.min(parts, axis=0)


def _described(number: int, noun: str, intersection: bool) -> str:
    return (
        f"a {noun}" if number == 1 else f"{'intersection' if intersection else 'union'} of {number} {noun}s"
    )
