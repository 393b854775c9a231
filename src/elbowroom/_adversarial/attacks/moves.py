"""Changes of one feature that are worth trying on a piecewise-constant model."""

from typing import TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.trees import Ensemble, inside, spans, with_gaps_last
from elbowroom._threat import Threat

# Features, the values to give them, and what each change is expected to gain.
Proposal: TypeAlias = tuple[IntArray, FloatArray, FloatArray]

_RETREATS = 1 - 0.5 ** np.array([0, 1, 2, 3, 5, 7, 10])
_RANDOM_MOVES, _SPAN = 512, 30.0  # more than a turn can try; their sizes run from the reach over this to it


class Moves:
    """Random changes, for a model whose thresholds are hidden."""

    def advances(self, point: FloatArray, aim: Threat, reach: float, rng: np.random.Generator) -> Proposal:
        """`aim` is the threat against the one row."""
        units = np.broadcast_to(aim.geometry.reach, point.shape)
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
        self.trees, self.cells = trees, trees.cells

    def advances(self, point: FloatArray, aim: Threat, reach: float, rng: np.random.Generator) -> Proposal:
        """Crossings of the cuts on the point's paths, which gain what the other branch votes on average."""
        trees, ends = self.trees, self.trees.roots.copy()
        descent = trees.descend(ends, with_gaps_last(point[None]), np.zeros_like(ends))
        passed = [(ends[inner], inner, below) for inner, below in descent] or [(ends[:0],) * 3]
        nodes, members, below = map(np.concatenate, zip(*passed, strict=True))
        votes = trees.value[ends].sum(axis=0)
        wanted = aim.rivals(len(votes))[0]
        rival, own = (np.where(among, votes, -np.inf).argmax() for among in (wanted, ~wanted))
        change = trees.value[trees.children[nodes, 1 - below % 2]] - trees.value[ends[members]]
        which, cuts = spans(trees.first_cut[nodes], trees.first_cut[nodes + 1])
        which, cuts = which[trees.finite[cuts]], cuts[trees.finite[cuts]]
        # Of a node's cuts on one side of the point, every second one leads back to the point's own branch.
        rank = cuts - (trees.first_cut[nodes] + below)[which]
        down, columns = rank < 0, trees.feature[nodes[which]]
        gain = (change[:, rival] - change[:, own])[which] * (1 - 2 * ((rank + down) % 2))
        # A move also crosses the nearer cuts on its way, so their gains add up.
        group, cells = 2 * columns + down, self.cells.above[cuts] - down
        order = np.lexsort((np.where(down, -cells, cells), group))
        total, first = np.cumsum(gain[order]), np.searchsorted(group[order], group[order])
        last = np.diff(cells[order], append=-1) != 0
        columns, cells = columns[order][last], cells[order][last]
        return columns, self._within(cells, point[columns]), (total - (total - gain[order])[first])[last]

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
