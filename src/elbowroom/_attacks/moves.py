"""Changes of one feature that are worth trying on a piecewise-constant model."""

from typing import TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.trees import Ensemble, inside, spans, with_gaps_last
from elbowroom._spec import FailureSet, Perturbation

# Features, the values to give them, and what each change is expected to gain.
Proposal: TypeAlias = tuple[IntArray, FloatArray, FloatArray]

_RETREATS = 1 - 0.5 ** np.array([0, 1, 2, 3, 5, 7, 10])
_FEW_NODES = 15_000  # testing all of these at once is quicker than a level at a time
_RANDOM_MOVES, _SPAN = 512, 30.0  # more than a turn can try; their sizes run from the reach over this to it


class Moves:
    """Random changes, for a model whose thresholds are hidden."""

    def advances(
        self,
        point: FloatArray,
        perturbation: Perturbation,
        failure: FailureSet,
        reach: float,
        rng: np.random.Generator,
    ) -> Proposal:
        """`failure` is that of the one row."""
        units = np.broadcast_to(perturbation.geometry.reach, point.shape)
        columns = rng.choice(np.flatnonzero(units) if units.any() else 1, _RANDOM_MOVES)
        sizes = (
            rng.choice([-reach, reach], len(columns)) * _SPAN ** -rng.random(len(columns)) * units[columns]
        )
        return columns, point[columns] + sizes, np.zeros(len(columns))

    def retreats(self, x: FloatArray, point: FloatArray, columns: IntArray) -> FloatArray:
        """(columns, tries) values from x's own up to nearly the point's."""
        return x[columns, None] + _RETREATS * (point - x)[columns, None]


class SplitMoves(Moves):
    """Changes to just across a forest's cuts, since nothing else alters its votes."""

    def __init__(self, trees: Ensemble) -> None:
        self.trees, self.cells, self._depth = trees, trees.cells, len(trees.levels())
        self._nodes = np.arange(len(trees.feature))
        self._onwards = np.where(trees.children < 0, self._nodes[:, None], trees.children)

    def _paths(self, point: FloatArray) -> tuple[IntArray, ...]:
        """The inner nodes that a point passes, their trees and their cuts below it; and its leaves."""
        trees, ends = self.trees, self.trees.roots.copy()
        if len(self._nodes) > _FEW_NODES:
            descent = trees.descend(ends, point[None], np.zeros_like(ends))
            passed = [(ends[inner], inner, below) for inner, below in descent] or [(ends[:0],) * 3]
            return *map(np.concatenate, zip(*passed, strict=True)), ends
        below = trees.cuts_below(self._nodes, point[trees.feature])
        onwards, path = self._onwards.take(2 * self._nodes + (below & 1)), [ends]
        for _ in range(self._depth):
            path.append(onwards[path[-1]])
        steps = np.array(path)
        depths, members = np.nonzero(steps[:-1] != steps[1:])
        return steps[depths, members], members, below[steps[depths, members]], path[-1]

    def advances(
        self,
        point: FloatArray,
        perturbation: Perturbation,
        failure: FailureSet,
        reach: float,
        rng: np.random.Generator,
    ) -> Proposal:
        """Crossings of the cuts on the point's paths, which gain what the other branch votes on average."""
        trees, (nodes, members, below, ends) = self.trees, self._paths(with_gaps_last(point))
        votes = trees.value[ends].sum(axis=0)
        face = failure.cotangent()(votes[None], np.arange(1))[0]
        change = trees.value[trees.children[nodes, 1 - below % 2]] - trees.value[ends[members]]
        which, cuts = spans(trees.first_cut[nodes], trees.first_cut[nodes + 1])
        finite = trees.finite[cuts]
        which, cuts = which[finite], cuts[finite]
        # Of a node's cuts on one side of the point, every second one leads back to the point's own branch.
        rank = cuts - (trees.first_cut[nodes] + below)[which]
        down, columns = rank < 0, trees.feature[nodes[which]]
        gain = (change @ face)[which] * (1 - 2 * ((rank + down) % 2))
        # A move also crosses the nearer cuts on its way, so their gains add up.
        group, cells = 2 * columns + down, self.cells.above[cuts] - down
        order = np.argsort(2 * len(self.cells.low) * group + np.where(down, -cells, cells))
        group, cells, gain = group[order], cells[order], gain[order]
        total, first, last = np.cumsum(gain), np.searchsorted(group, group), np.ones(len(cells), bool)
        last[:-1] = cells[1:] != cells[:-1]
        columns = group[last] // 2
        return columns, self._within(cells[last], point[columns]), (total - (total - gain)[first])[last]

    def retreats(self, x: FloatArray, point: FloatArray, columns: IntArray) -> FloatArray:
        start, stop = (self.cells.of(row[columns], columns)[:, None] for row in (x, point))
        crossed = np.abs(stop - start)
        # The last try keeps every crossing, and the one before it gives up just one.
        kept = np.minimum(_RETREATS * crossed, crossed - 1).astype(np.int64)
        kept[:, -2:] = crossed - [1, 0]
        return self._within(start + np.sign(stop - start) * np.maximum(kept, 0), x[columns, None])

    def _within(self, cells: IntArray, start: FloatArray) -> FloatArray:
        low, high = self.cells.low[cells], self.cells.high[cells]
        return inside(np.clip(start, low, high), start, low, high)
