"""The heaviest fractional matching of the conflict graph, found without holding all of its edges.

    maximise sum_ij f_ij  subject to  sum_j f_ij <= c_i,  sum_i f_ij <= c_j,  f >= 0 on conflicts only

Each row is a left and a right vertex of the bipartite double cover, with its weight as its capacity c. So f
is a maximum flow, and with unit weights a largest matching. When conflicts outgrow memory only some are kept.
A maximum flow on those is the maximum overall if no conflict escapes its minimum cut (Koenig's vertex cover),
so further passes look for such conflicts alone.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from elbowroom._arrays import BoolArray, IntArray
from elbowroom._limits.ceiling.pairs import Pairs

MOST_CAPACITY = 2**29  # SciPy's flow works in 32 bits, and adds an edge's capacity to its reverse's
_NONE = np.iinfo(np.int32).max


class Edges:
    """Holds up to `limit` pairs. Which are kept affects the work of matching them, and not its answer."""

    def __init__(self, n_rows: int, limit: int) -> None:
        self.n_rows = n_rows
        self.limit = limit
        self._parts: list[Pairs] = []
        self._size = 0
        self._lost: np.ndarray | None = None  # for each row, the lowest level of a pair that it lost

    def add(self, pairs: Pairs) -> None:
        self._parts.append(pairs)
        self._size += len(pairs)
        if self._size > self.limit:
            self._thin(2 * self.limit // 3)

    def merge(self, other: "Edges") -> None:
        if other._lost is not None:
            self._lost = other._lost if self._lost is None else np.minimum(self._lost, other._lost)
        self.add(other.pairs())

    def pairs(self) -> Pairs:
        if len(self._parts) != 1:
            self._parts = [Pairs.join(self._parts)]
        return self._parts[0]

    def incomplete(self, level: int = _NONE - 1) -> BoolArray:
        """Which rows have lost a pair of this level or below."""
        return np.zeros(self.n_rows, bool) if self._lost is None else self._lost <= level

    def _thin(self, size: int) -> None:
        """Rows with few conflicts keep theirs, since a matching has the least choice there."""
        pairs, n = self.pairs(), self.n_rows
        priority = 1 + np.random.default_rng(len(pairs)).random(len(pairs), np.float32) * 8
        degree = np.zeros(n, np.float32)
        for level in np.flatnonzero(np.bincount(pairs.level)):
            which = np.flatnonzero(pairs.level == level)
            left, right = pairs.left[which], pairs.right[which]
            degree += np.bincount(left, minlength=n) + np.bincount(right, minlength=n)
            priority[which] *= np.minimum(degree[left], degree[right])
        order = np.argpartition(priority, size)
        dropped = pairs[order[size:]]
        self._lost = np.full(n, _NONE, np.int32) if self._lost is None else self._lost
        for ends in (dropped.left, dropped.right):
            np.minimum.at(self._lost, ends, dropped.level)
        self._parts = [pairs[order[:size]]]
        self._size = size


def heaviest_matching(
    edges: Edges,
    level: int,
    capacity: IntArray,
    flow: csr_array,
    between: Callable[[IntArray, IntArray], Edges],
) -> csr_array:
    """Enlarge `flow`, shaped (left, right), until it is the greatest on all conflicts up to `level`.

    `between(a, b)` looks for the conflicts that join a row of `a` to a row of `b`.
    """
    pairs, incomplete = edges.pairs(), edges.incomplete(level)
    pairs = pairs[pairs.level <= level]
    # Every conflict between these two sets is among `pairs`.
    seen_left = seen_right = nobody = np.zeros(edges.n_rows, bool)
    while flow.sum() < capacity.sum():
        graph = _double_cover(pairs, edges.n_rows)
        flow = _augment(graph, capacity, flow)
        if not incomplete.any():
            break
        left, right, forest = _uncovered(graph, capacity, flow)
        del graph
        left &= incomplete
        right &= incomplete
        new = between(np.flatnonzero(left & ~seen_left), np.flatnonzero(right))
        new.merge(between(np.flatnonzero(left & seen_left), np.flatnonzero(right & ~seen_right)))
        if len(new.pairs()) == 0:
            break
        # With the forest and an escaping edge kept, each pass enlarges the flow or the forest.
        progress = Pairs.join([forest, new.pairs()[: edges.n_rows]])
        new.add(pairs)
        if new.incomplete().any():
            incomplete |= new.incomplete()
            seen_left = seen_right = nobody
            pairs = Pairs.join([new.pairs(), progress])
        else:
            seen_left, seen_right = left, right
            pairs = new.pairs()
    return flow


def _double_cover(pairs: Pairs, n_rows: int) -> csr_array:
    ends = np.concatenate([pairs.left, pairs.right]), np.concatenate([pairs.right, pairs.left])
    return csr_array((np.ones(len(ends[0]), bool), ends), shape=(n_rows, n_rows))


def _augment(graph: csr_array, capacity: IntArray, flow: csr_array) -> csr_array:
    """A maximum flow on `graph` and the edges that carry some already.

    SciPy's `maximum_bipartite_matching` cannot start from a matching, and is tens of times slower than its
    flow on large conflict graphs.
    """
    n = len(capacity)
    change = maximum_flow(_residual(graph, capacity, flow), 2 * n, 2 * n + 1).flow
    change.eliminate_zeros()
    return csr_array(flow + change[:n, n : 2 * n])


def _uncovered(graph: csr_array, capacity: IntArray, flow: csr_array) -> tuple[BoolArray, BoolArray, Pairs]:
    """The left and the right vertices outside Koenig's cover, and the forest of paths that defines it."""
    n = len(capacity)
    parent = breadth_first_order(_residual(graph, capacity, flow), 2 * n)[1]
    left, right = parent[:n] >= 0, parent[n : 2 * n] >= 0
    return left, ~right, Pairs.of(parent[n : 2 * n][right], np.flatnonzero(right))


def _residual(graph: csr_array, capacity: IntArray, flow: csr_array) -> csr_array:
    """What each edge can still carry, among left vertices 0..n, right ones n..2n, a source and a sink.

    Paths start at left vertices with spare capacity, go right on any conflict and left against the flow,
    and end at right vertices with spare capacity.
    """
    n = len(capacity)
    size = 2 * n + 2
    unlimited = np.full(graph.nnz, capacity.max(), np.int32)
    from_left = csr_array((unlimited, graph.indices + n, graph.indptr), shape=(n, size))
    to_sink = csr_array((capacity - flow.sum(axis=0))[:, None])
    from_right = sparse.hstack([flow.T, csr_array((n, n + 1)), to_sink], format="csr", dtype=np.int32)
    from_ends = np.zeros((2, size), np.int32)
    from_ends[0, :n] = capacity - flow.sum(axis=1)
    residual = sparse.vstack([from_left, from_right, csr_array(from_ends)], format="csr")
    indices, starts = (values.astype(np.int32, copy=False) for values in (residual.indices, residual.indptr))
    return csr_array((residual.data, indices, starts), shape=(size, size))
