"""The largest matching of the conflict graph's bipartite double cover, without holding all its edges.

When conflicts outgrow memory only some are kept. A largest matching of those is the largest overall
exactly when no conflict escapes its Koenig vertex cover, so further passes look for such conflicts alone.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_bipartite_matching

from elbowroom._arrays import IntArray
from elbowroom._ceiling.pairs import Pairs


class Edges:
    """Up to about `limit` conflicts. `whole` is the number of levels of which none has been dropped."""

    def __init__(self, n_rows: int, n_levels: int, limit: int) -> None:
        self.n_rows, self.limit, self.whole = n_rows, limit, n_levels
        self._parts: list[Pairs] = []
        self._size = 0

    def add(self, pairs: Pairs, whole: int) -> None:
        self._parts.append(pairs)
        self._size += len(pairs)
        self.whole = min(self.whole, whole)
        if self._size > self.limit:
            kept, self.whole = thin(self.pairs(), self.n_rows, self.whole, self.limit // 2)
            self._parts, self._size = [kept], len(kept)

    def pairs(self) -> Pairs:
        self._parts = [Pairs.join(self._parts)]
        return self._parts[0]


def thin(pairs: Pairs, n_rows: int, whole: int, size: int) -> tuple[Pairs, int]:
    """At most `size` of the pairs, and how many of the first `whole` levels lost none.

    Rows with few conflicts keep theirs, since a matching has the least choice there. Which pairs are kept
    affects the number of passes, and not the answer.
    """
    if len(pairs) <= size:
        return pairs, whole
    whole = min(whole, int(np.searchsorted(np.cumsum(np.bincount(pairs.level)), size // 2, side="right")))
    priority = np.random.default_rng(len(pairs)).random(len(pairs), np.float32)
    degree = np.zeros(n_rows, np.float32)
    for level in np.flatnonzero(np.bincount(pairs.level)):
        which = np.flatnonzero(pairs.level == level)
        left, right = pairs.left[which], pairs.right[which]
        degree += np.bincount(left, minlength=n_rows) + np.bincount(right, minlength=n_rows)
        priority[which] *= np.minimum(degree[left], degree[right]) if level >= whole else 0
    priority[pairs.level < whole] = -1
    return pairs[np.argpartition(priority, size)[:size]], whole


def matching_size(
    pairs: Pairs, n_rows: int, limit: int, between: Callable[[IntArray, IntArray], Pairs] | None
) -> int:
    """The size of a largest matching. Unless `pairs` are all the conflicts, `between(a, b)` supplies more:
    at least one that joins a row of `a` to a row of `b`, if there is any."""
    while True:
        ends = np.concatenate([pairs.left, pairs.right]), np.concatenate([pairs.right, pairs.left])
        graph = csr_array((np.ones(len(ends[0]), bool), ends), shape=(n_rows, n_rows))
        del ends
        partner = largest_matching(graph)
        size = int(np.sum(partner >= 0))
        if between is None or size == n_rows:
            return size
        left, right, proof = _uncovered(graph, partner)
        del graph
        new = between(left, right)
        if len(new) == 0:
            return size
        if len(pairs) + len(new) > limit:
            # With the proof kept, each pass enlarges the matching or the alternating forest, so passes end.
            pairs = Pairs.join([proof, thin(pairs, n_rows, 0, max(1, limit - len(new)))[0]])
        pairs = Pairs.join([pairs, new])


def largest_matching(graph: csr_array) -> IntArray:
    """For each right vertex, the left one matched to it, or -1."""
    return maximum_bipartite_matching(graph, perm_type="row")


def _uncovered(graph: csr_array, partner: IntArray) -> tuple[IntArray, IntArray, Pairs]:
    """The left and right vertices outside Koenig's cover, and the edges that establish it."""
    n, matched = len(partner), np.flatnonzero(partner >= 0)
    free = np.setdiff1d(np.arange(n), partner[matched])
    # Vertices are left 0..n, right n..2n and a root. Paths go right on any edge and left on matched ones.
    targets = np.concatenate([graph.indices + n, partner[matched], free], dtype=np.int32, casting="unsafe")
    starts = np.concatenate([graph.indptr, graph.nnz + np.cumsum(partner >= 0), [len(targets)]])
    paths = csr_array((np.ones(len(targets)), targets, starts.astype(np.int32)), shape=(2 * n + 1,) * 2)
    parent = breadth_first_order(paths, 2 * n)[1]
    left, right = parent[:n] >= 0, parent[n : 2 * n] >= 0
    forest = Pairs.of(parent[n : 2 * n][right], np.flatnonzero(right))
    return (
        np.flatnonzero(left),
        np.flatnonzero(~right),
        Pairs.join([Pairs.of(partner[matched], matched), forest]),
    )
