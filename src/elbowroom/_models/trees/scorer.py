"""An ensemble's scores without a walk down each tree: QuickScorer (Lucchese et al., SIGIR 2015).

Each tree's leaves are the bits of one word, and a table holds the leaves that each cell leaves possible. The
words of a row's cells have one bit in common for each tree, which is the row's leaf.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._models.trees.ensemble import Ensemble, spans

_MOST_LEAVES = 64  # in a tree
_MOST_ENTRIES = 2**23  # that are written to fill the table
_BATCH_WORDS = 2**16  # keeps a batch in the cache


@dataclass(frozen=True, eq=False)
class QuickScorer:
    trees: Ensemble
    table: IntArray  # (cells, trees)
    first_leaf: IntArray  # of each tree

    @staticmethod
    def of(trees: Ensemble) -> "QuickScorer | None":
        """None if the trees are too large for it."""
        first_leaf = np.searchsorted(trees.leaf_nodes, trees.roots)
        sizes = np.diff(first_leaf, append=len(trees.leaf_nodes))
        if sizes.max() > _MOST_LEAVES:
            return None
        node, start, stop = trees.bans()
        if max(np.sum(stop - start), len(trees.cells.feature) * len(trees)) > _MOST_ENTRIES:
            return None
        word = np.min_scalar_type(2 ** int(sizes.max()) - 1)
        below = np.zeros(len(trees.feature), word)
        below[trees.leaf_nodes] = word.type(1) << spans(np.zeros_like(sizes), sizes)[1].astype(word)
        for level in reversed(trees.levels()):
            below[level] = np.bitwise_or.reduce(below[trees.children[level]], axis=1)
        table = np.tile(below[trees.roots], (len(trees.cells.feature), 1))
        ban, cell = spans(start, stop)
        tree = np.searchsorted(trees.roots, node, side="right") - 1
        np.bitwise_and.at(table.reshape(-1), cell * len(trees) + tree[ban], ~below[node][ban])
        return QuickScorer(trees, table, first_leaf)

    def scores(self, inputs: FloatArray) -> FloatArray:
        """(rows, scores) for rows as `Ensemble.inputs` gives them."""
        cells, value = self.trees.cells, self.trees.leaf_values[0]
        first = np.searchsorted(cells.feature, np.arange(inputs.shape[1] + 1))
        varies = (inputs != inputs[0]).any(axis=0) & (np.diff(first) > 1)
        fixed = cells.of(inputs[0], np.arange(inputs.shape[1]))[~varies]
        shared = np.bitwise_and.reduce(self.table[fixed], axis=0)
        places = [
            first[feature]
            + np.searchsorted(cells.high[first[feature] : first[feature + 1]], inputs[:, feature])
            for feature in np.flatnonzero(varies).tolist()
        ]
        scores = np.zeros((len(inputs), value.shape[1]))
        columns = {k: value[:, k].copy() for k in np.flatnonzero(value.any(axis=0)).tolist()}
        size = max(1, _BATCH_WORDS // len(self.trees))
        for start in range(0, len(inputs), size):
            batch = slice(start, start + size)
            words = np.tile(shared, (len(scores[batch]), 1))
            for place in places:
                words &= self.table.take(place[batch], axis=0)
            leaves = self.first_leaf + np.bitwise_count(words - 1)
            for k, column in columns.items():
                scores[batch, k] = column.take(leaves).sum(axis=1)
        return scores
