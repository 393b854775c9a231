"""Regions cut to the bounds. They hold the same rows, and fewer rows can reach them."""

from dataclasses import dataclass

from elbowroom._arrays import Array, FloatArray, namespace
from elbowroom._data import Bounds
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._norm import Norm

_BLOCK = 32_000  # values at a time: a distance needs a dozen arrays of this size, which stay in the cache


@dataclass(frozen=True, eq=False)
class Cut(Score):
    """s(x) = the distance to {function <= level} inside the bounds; within that set, function - level."""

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

    def describe(self) -> str:
        return f"{self.function.describe()} in the bounds"

    def pictures(self) -> dict[str, FloatArray]:
        return self.function.pictures()


def _blocks(items: Array, x: Array) -> list[Array]:
    """Runs of `items`, each as long as the rows of `x` that make a block."""
    step = max(1, _BLOCK // max(x.shape[1], 256))
    return [items[i : i + step] for i in range(0, items.shape[0], step)]
