"""Changes of one feature that are worth trying on a piecewise-constant model."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models import Tree

# Features, the values to give them, and what each change is expected to gain.
Proposal: TypeAlias = tuple[IntArray, FloatArray, FloatArray]

_RETREATS = 1 - 0.5 ** np.array([0, 1, 2, 3, 5, 7, 10])


class Moves:
    """Random changes, for a model whose thresholds are hidden."""

    def advances(self, point: FloatArray, own: int, reach: float, rng: np.random.Generator) -> Proposal:
        columns = rng.integers(len(point), size=512)
        sizes = rng.choice([-reach, reach], len(columns)) * 30.0 ** -rng.random(len(columns))
        return columns, point[columns] + sizes, np.zeros(len(columns))

    def retreats(self, x: FloatArray, point: FloatArray, columns: IntArray) -> FloatArray:
        """(columns, tries) values from x's own up to nearly the point's."""
        return x[columns, None] + _RETREATS * (point - x)[columns, None]


class SplitMoves(Moves):
    """Changes to just across a forest's thresholds, since nothing else alters its votes."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.roots = np.cumsum([0, *(len(tree.left) for tree in trees[:-1])])
        self.leaf = np.concatenate([tree.left < 0 for tree in trees])
        self.children = np.concatenate(
            [np.column_stack([t.left, t.right]) + root for t, root in zip(trees, self.roots, strict=True)]
        )
        self.feature = np.concatenate([tree.feature for tree in trees])
        self.threshold = np.concatenate([tree.threshold for tree in trees])
        self.value = np.concatenate([tree.value for tree in trees])
        splits = np.flatnonzero(~self.leaf & np.isfinite(self.threshold))
        splits = splits[np.argsort(self.feature[splits], kind="stable")]
        features, starts = np.unique(self.feature[splits], return_index=True)
        runs = np.split(self.threshold[splits], starts[1:])
        self.cuts = {feature: np.unique(run) for feature, run in zip(features.tolist(), runs, strict=False)}
        self.typical = np.zeros(max(0, self.feature.max()) + 1)
        self.typical[features] = [np.abs(cuts).mean() for cuts in self.cuts.values()]

    def advances(self, point: FloatArray, own: int, reach: float, rng: np.random.Generator) -> Proposal:
        """Crossings of the splits on the point's paths, which gain what the other branch votes on average."""
        nodes, ends = self.roots, self.roots.copy()
        trees, passed = np.arange(len(nodes)), []
        while True:
            inner = ~self.leaf[nodes]
            nodes, trees = nodes[inner], trees[inner]
            side = (point[self.feature[nodes]] > self.threshold[nodes]).astype(np.int64)
            passed.append((nodes, trees, side))
            if len(nodes) == 0:
                break
            ends[trees] = nodes = self.children[nodes, side]
        nodes, trees, side = map(np.concatenate, zip(*passed, strict=True))
        finite = np.isfinite(self.threshold[nodes])
        nodes, trees, side = nodes[finite], trees[finite], side[finite]
        votes = self.value[ends].sum(axis=0)
        votes[own] = -np.inf
        change = self.value[self.children[nodes, 1 - side]] - self.value[ends[trees]]
        gain, columns, direction = (
            change[:, votes.argmax()] - change[:, own],
            self.feature[nodes],
            1 - 2 * side,
        )
        # A move also crosses the nearer splits on its way, so their gains add up.
        group = 2 * columns + side
        order = np.lexsort((direction * self.threshold[nodes], group))
        total, first = np.cumsum(gain[order]), np.searchsorted(group[order], group[order])
        values = self._across(columns, self.threshold[nodes], direction)[order]
        last = (np.diff(values, append=np.inf) != 0) | (np.diff(group[order], append=-1) != 0)
        return columns[order][last], values[last], (total - (total - gain[order])[first])[last]

    def retreats(self, x: FloatArray, point: FloatArray, columns: IntArray) -> FloatArray:
        values = np.tile(x[columns, None], len(_RETREATS))
        for row, column in zip(values, columns.tolist(), strict=True):
            cuts = self.cuts.get(column, np.empty(0))
            start, stop = np.searchsorted(cuts, (x[column], point[column]))
            crossed = cuts[start:stop] if start <= stop else cuts[stop:start][::-1]
            if len(crossed):
                # The last try keeps every crossing, and the one before it gives up just one.
                kept = np.minimum(_RETREATS[1:] * len(crossed), len(crossed) - 1).astype(int)
                kept[-2:] = len(crossed) - 1, len(crossed)
                moved = self._across(column, crossed[kept - 1], np.sign(stop - start))
                row[1:] = np.where(kept > 0, moved, x[column])
        return values

    def _across(self, columns: IntArray, thresholds: FloatArray, direction: IntArray) -> FloatArray:
        """Far enough past the thresholds to stay so in float32, also after a scaler has shifted them."""
        return thresholds + direction * (2.0**-23 * (np.abs(thresholds) + self.typical[columns]) + 1e-37)
