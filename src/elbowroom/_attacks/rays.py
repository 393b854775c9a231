"""The l-inf search from labels or scores at image size: flipping the signs of tiles on a corner of the ball.

    minimise r  subject to  x + r * signs fails,  each sign -1 or 1

Under l-inf only the gradient's signs matter, and a query tells one. This is RayS (Chen and Gu 2020), whose
blocks shrink to single features, with the randomly placed squares of the Square attack (Andriushchenko et al.
2020) as an image's blocks. A batch of tiles is tried at once just short of the boundary, each flipped alone.
Those that raise the margin, or with labels those that cross, are flipped together, and r is bisected again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import Array, IntArray, like, to_numpy
from elbowroom._attacks.answers import Answers
from elbowroom._problem import Problem, Stream
from elbowroom._statistics import row_generator


@dataclass(frozen=True)
class RaySettings:
    """The constants of the search on signs.

    Attributes:
        queries: For each row at effort 1.
        batch: The most tiles that are tried between two bisections.
        batches: The fewest batches for one size of tile, as large flips do not add up.
        long_axis: An axis of this size is cut into tiles, and a shorter one holds channels.
        precision: r is bisected to this share of what one of the tiles typically gains.
        stretches: Of a start's length: the radii at which its corner is first tried.
        batch_values: Input values in one call.
    """

    queries: int = 5400
    batch: int = 128
    batches: int = 4
    long_axis: int = 8
    precision: float = 0.1
    stretches: tuple[float, ...] = (1, 1.3, 2, 4, 16)
    batch_values: int = 400_000


SETTINGS = RaySettings()


def search_rays(problem: Problem, answers: Answers) -> None:
    """Start at the corner that is nearest to each row's best point."""
    for row in to_numpy(problem.rows[problem.xp.isfinite(problem.upper)]).tolist():
        with problem.part(problem.rows[row : row + 1]) as one:
            _Corner(one, answers).search()


class _Corner:
    """The search on one row. Its point fails at the radius `_outer`, and not at `_inner`."""

    def __init__(self, problem: Problem, answers: Answers) -> None:
        self._problem, self._answers, self._xp = problem, answers, problem.xp
        signs = 2 * like(problem.point[0] >= problem.x[0], problem.x) - 1
        self._direction = problem.perturbation.from_units(signs)
        self._inner, self._outer = 0.0, math.inf

    def search(self) -> None:
        problem = self._problem
        last = int(problem.queries[0]) + SETTINGS.queries * problem.spec.run.effort
        radii = float(problem.upper[0]) * np.array(SETTINGS.stretches)
        failing = radii[to_numpy(self._margins(problem.array(radii)[:, None] * self._direction)) > 0]
        if len(failing) == 0:
            return
        self._outer = float(failing[0])
        self._bisect(0, SETTINGS.precision / problem.x.shape[1])
        for tile_of, tiles in _batches(problem):
            if int(problem.queries[0]) + len(tiles) > last or not problem.open[0]:
                return
            self._flip(tile_of, tiles)

    def _flip(self, tile_of: IntArray, tiles: IntArray) -> None:
        """Flip those of the `tiles` that gain. `tile_of` gives each feature's."""
        margins = self._margins_after(tile_of, [[], *tiles[:, None].tolist()])
        order = np.argsort(-margins[1:], kind="stable")
        gaining = tiles[order[margins[1:][order] > margins[0]]]
        if len(gaining) == 0:
            return
        # Flips that gain alone may not together, so all of them, the better half and so on are tried.
        groups = [gaining[: len(gaining) >> k].tolist() for k in range(len(gaining).bit_length())]
        margins = self._margins_after(tile_of, groups)
        flipped = self._problem.array(np.isin(tile_of, groups[int(margins.argmax())]))
        self._direction = self._direction * (1 - 2 * flipped)
        if margins.max() > 0:
            self._outer = self._inner
            share_of_tile = 1 / (tile_of.max() + 1)
            self._bisect(4 * len(gaining) * share_of_tile, SETTINGS.precision / len(tile_of))

    def _bisect(self, expected_gain: float, precision: float) -> None:
        """Find the boundary below `_outer`, to a relative `precision`."""
        self._inner = self._outer * (1 - expected_gain) if 0 < expected_gain < 1 else 0.0
        if self._inner and self._fails_at(self._inner):
            self._inner, self._outer = 0.0, self._inner
        for _ in range(40):
            if self._outer - self._inner <= precision * self._outer:
                return
            middle = (self._inner + self._outer) / 2
            if self._fails_at(middle):
                self._outer = middle
            else:
                self._inner = middle

    def _fails_at(self, radius: float) -> bool:
        return bool(self._margins(radius * self._direction[None])[0] > 0)

    def _margins_after(self, tile_of: IntArray, groups: list[list[int]]) -> np.ndarray:
        """The margin just short of the boundary, with each group of tiles flipped."""
        signs = np.ones((len(groups), tile_of.max() + 1), np.int8)
        for row, group in zip(signs, groups, strict=True):
            row[group] = -1
        size = max(1, SETTINGS.batch_values // len(tile_of))
        margins = [
            self._margins(self._inner * self._direction * self._problem.array(signs[i : i + size, tile_of]))
            for i in range(0, len(groups), size)
        ]
        return to_numpy(self._xp.concat(margins))

    def _margins(self, steps: Array) -> Array:
        problem = self._problem
        points = problem.at(steps[None])
        margins = self._answers(problem, points[0], problem.failure)
        problem.queries += len(steps)
        problem.offer(points, margins[None] > 0)
        return margins


def _batches(problem: Problem) -> Iterator[tuple[IntArray, IntArray]]:
    """Without end: each feature's tile, and some tiles. A sweep goes from large tiles to single features."""
    shape = problem.spec.shape
    rng = row_generator(problem.spec.run.seed, np.zeros(0), Stream.TILES)
    is_long = np.array(shape) >= min(SETTINGS.long_axis, max(shape))
    # From one size to the next, a tile is cut in at least four.
    ratio = 2 if is_long.sum() > 1 else 4
    sides = ratio ** np.arange(max(1, int(math.log(max(shape), ratio))))[::-1]
    positions = np.indices(shape).reshape(len(shape), -1)
    while True:
        for side in sides:
            widths = np.where(is_long, side, 1)[:, None]
            cells = (positions + rng.integers(widths)) // widths
            tile_of = np.ravel_multi_index(tuple(cells), tuple(cells.max(axis=1) + 1))
            tiles = rng.permutation(tile_of.max() + 1)
            n_batches = max(SETTINGS.batches, math.ceil(len(tiles) / SETTINGS.batch))
            for batch in np.array_split(tiles, min(n_batches, len(tiles))):
                yield tile_of, batch
