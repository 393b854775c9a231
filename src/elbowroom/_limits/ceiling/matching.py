"""The largest matching of the conflict graph's bipartite double cover, without holding all its edges.

When conflicts outgrow memory only some are kept. A largest matching of those is the largest overall if no
conflict escapes its Koenig vertex cover, so further passes look for such conflicts alone.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from elbowroom._arrays import BoolArray, IntArray
from elbowroom._limits.ceiling.edges import Edges
from elbowroom._limits.ceiling.pairs import Pairs


def largest_matching(
    edges: Edges, level: int, partner: IntArray, between: Callable[[IntArray, IntArray], Edges]
) -> IntArray:
    """Enlarge a matching until it is the largest among all conflicts up to `level`.

    `partner` holds, for each right vertex, the left one matched to it or -1. `between(a, b)` looks for the
    conflicts that join a row of `a` to a row of `b`.
    """
    pairs, incomplete = edges.pairs(), edges.incomplete(level)
    pairs = pairs[pairs.level <= level]
    # Every conflict between these two sets is among `pairs`.
    seen_left = seen_right = nobody = np.zeros(edges.n_rows, bool)
    while (partner < 0).any():
        ends = np.concatenate([pairs.left, pairs.right]), np.concatenate([pairs.right, pairs.left])
        graph = csr_array((np.ones(len(ends[0]), bool), ends), shape=(edges.n_rows,) * 2)
        del ends
        partner = _augment(graph, partner)
        if not incomplete.any():
            break
        left, right, forest = _uncovered(graph, partner)
        del graph
        left, right = left & incomplete, right & incomplete
        new = between(np.flatnonzero(left & ~seen_left), np.flatnonzero(right))
        new.merge(between(np.flatnonzero(left & seen_left), np.flatnonzero(right & ~seen_right)))
        if len(new.pairs()) == 0:
            break
        # With the forest and an escaping edge kept, each pass enlarges the matching or the forest.
        progress = Pairs.join([forest, new.pairs()[: edges.n_rows]])
        new.add(pairs)
        seen_left, seen_right = (nobody, nobody) if new.incomplete().any() else (left, right)
        incomplete |= new.incomplete()
        pairs = Pairs.join([new.pairs(), progress]) if new.incomplete().any() else new.pairs()
    return partner


def _augment(graph: csr_array, partner: IntArray) -> IntArray:
    """A largest matching of `graph` and the edges matched so far, as a unit flow on what remains.

    SciPy's `maximum_bipartite_matching` cannot start from a matching, and is tens of times slower than its
    flow on large conflict graphs.
    """
    n = len(partner)
    flow = maximum_flow(_residual(graph, partner, np.int32), 2 * n, 2 * n + 1).flow
    used = np.flatnonzero(flow.data[: flow.indptr[n]] > 0)
    partner = partner.copy()
    partner[flow.indices[used] - n] = np.searchsorted(flow.indptr, used, side="right") - 1
    return partner


def _uncovered(graph: csr_array, partner: IntArray) -> tuple[BoolArray, BoolArray, Pairs]:
    """The left and the right vertices outside Koenig's cover, and the forest of paths that defines it."""
    n = len(partner)
    parent = breadth_first_order(_residual(graph, partner, np.float64), 2 * n)[1]
    left, right = parent[:n] >= 0, parent[n : 2 * n] >= 0
    return left, ~right, Pairs.of(parent[n : 2 * n][right], np.flatnonzero(right))


def _residual(graph: csr_array, partner: IntArray, dtype: type) -> csr_array:
    """Alternating paths, on left vertices 0..n, right ones n..2n, a source and a sink.

    They start at unmatched left vertices, go right on any edge and left on matched ones, and end at
    unmatched right vertices.
    """
    n = len(partner)
    onward, free = np.where(partner >= 0, partner, 2 * n + 1), np.setdiff1d(np.arange(n), partner)
    targets = np.concatenate([graph.indices + n, onward, free], dtype=np.int32, casting="unsafe")
    starts = np.concatenate([graph.indptr, graph.nnz + 1 + np.arange(n), [len(targets)] * 2])
    return csr_array((np.ones(len(targets), dtype), targets, starts.astype(np.int32)), shape=(2 * n + 2,) * 2)
