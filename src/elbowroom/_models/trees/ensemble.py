"""The `Ensemble`: the nodes of many trees in flat arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import EMPTY

# A missing value counts as +inf, so it alone lies above this cut.
LAST_CUT = float(np.finfo(np.float64).max)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees whose leaves' values add up to a model's scores.

    A row goes right at a node if its value of the node's feature lies above an odd number of the node's
    cuts. So one cut is the usual threshold, a pair encloses a category, `LAST_CUT` turns missing values
    the other way, and -inf exchanges the two sides.
    """

    n_features: int
    roots: IntArray
    children: IntArray  # (nodes, 2): left and right; -1 at a leaf
    feature: IntArray  # (nodes,)
    owners: IntArray  # each cut's node, ascending
    cuts: FloatArray  # ascending within a node
    value: FloatArray  # (nodes, scores); it counts only at leaves
    # The model's own scores differ from the sum of the values by at most `rounding` times that of the sizes.
    size: FloatArray
    rounding: float
    # In a forest, the leaves that cast whole votes, each worth 1 / trees. These add up without rounding.
    whole: BoolArray | None = None
    narrow_columns: tuple[int, ...] = ()  # those that the model gets in float32
    takes_any_number: bool = True  # False where the model refuses numbers that are none of its categories
    # Features past the data's own follow from several columns of categories together.
    joint_columns: tuple[int, ...] = ()
    joint_values: Callable[[FloatArray], FloatArray] | None = None

    def __len__(self) -> int:
        return len(self.roots)

    def with_cuts(self, owners: IntArray, cuts: FloatArray) -> "Ensemble":
        """The same nodes with other cuts, in any order. A cut that a node has twice cancels."""
        owners, cuts, places = distinct(owners, cuts)
        kept = (np.bincount(places) % 2 == 1) & (cuts < np.inf)
        return replace(self, owners=owners[kept], cuts=cuts[kept])

    def with_scores(self, matrix: FloatArray, offset: FloatArray) -> "Ensemble":
        """The trees that add up to scores @ matrix + offset. The first carries the offset."""
        value = self.value @ matrix
        value[self._first_tree] += offset
        return replace(self, value=value, size=self.size @ np.abs(matrix)).blurred(
            self.rounding * np.abs(offset)
        )

    def blurred(self, error: FloatArray | float) -> "Ensemble":
        """The trees of a model whose scores may be off by this much more."""
        size = self.size.copy()
        size[self._first_tree] += error / self.rounding
        return replace(self, size=size)

    @property
    def _first_tree(self) -> slice:
        return slice(self.roots[1] if len(self) > 1 else None)

    @cached_property
    def leaf_nodes(self) -> IntArray:
        """The leaves that a root leads to, tree by tree. Pruning may have left others behind."""
        reached = np.concatenate([self.roots, *(self.children[level].ravel() for level in self.levels())])
        return np.sort(reached[~self._inner[reached]])

    @cached_property
    def leaf_values(self) -> tuple[FloatArray, FloatArray]:
        """Their values and their sizes."""
        return self.value[self.leaf_nodes], self.size[self.leaf_nodes]

    def inputs(self, x: FloatArray) -> FloatArray:
        """Rows of the data as the trees take them."""
        own = with_gaps_last(x)
        return own if self.joint_values is None else np.hstack([own, self.joint_values(x)])

    @cached_property
    def first_cut(self) -> IntArray:
        """(nodes + 1,): where each node's cuts start."""
        return np.searchsorted(self.owners, np.arange(len(self.feature) + 1))

    @cached_property
    def _inner(self) -> BoolArray:
        return self.children[:, 0] >= 0

    @cached_property
    def _plain(self) -> tuple[FloatArray, BoolArray | None]:
        """Each node's first cut, which is quick to compare with, and the nodes that have more, if any do."""
        counts = np.diff(self.first_cut)
        first = np.where(counts > 0, np.append(self.cuts, 0)[self.first_cut[:-1]], np.inf)
        return first, counts > 1 if counts.max() > 1 else None

    def cuts_below(self, nodes: IntArray, values: FloatArray) -> IntArray:
        """For each node, how many of its cuts lie below its value."""
        first, has_more = self._plain
        below = (values > first[nodes]).astype(np.int64)
        if has_more is not None and len(several := has_more[nodes].nonzero()[0]):
            place = np.searchsorted(self._cut_keys, _pairs(nodes[several], values[several]))
            below[several] = place - self.first_cut[nodes[several]]
        return below

    @cached_property
    def _cut_keys(self) -> Any:
        return _pairs(self.owners, self.cuts)

    def descend(self, nodes: IntArray, x: FloatArray, rows: IntArray) -> Iterator[IntArray]:
        """Move each of `nodes`, in place, down to the leaf of its row of x.

        Before each move, it yields the positions that are at inner nodes.
        """
        inner, starts = np.flatnonzero(self._inner[nodes]), rows * x.shape[1]
        while len(inner):
            here = nodes[inner]
            below = self.cuts_below(here, x.take(starts[inner] + self.feature[here]))
            yield inner
            nodes[inner] = here = self.children.take(2 * here + (below & 1))
            inner = inner[self._inner[here]]

    def leaves(self, x: FloatArray) -> IntArray:
        """(rows, trees): the node in which each row of `inputs` ends."""
        x, nodes = np.ascontiguousarray(x), np.tile(self.roots, len(x))
        for _ in self.descend(nodes, x, np.repeat(np.arange(len(x)), len(self))):
            pass
        return nodes.reshape(len(x), -1)

    def levels(self) -> list[IntArray]:
        """The inner nodes at each depth."""
        found, nodes = [], self.roots
        while len(nodes := nodes[self._inner[nodes]]):
            found.append(nodes)
            nodes = self.children[nodes].ravel()
        return found

    @cached_property
    def cells(self) -> "Cells":
        # Every feature's axis starts with a cut at -inf, so each cell lies above one cut.
        axes = np.arange(self.n_features)
        features, cuts, places = distinct(
            np.append(self.feature[self.owners], axes), np.append(self.cuts, np.full(len(axes), -np.inf))
        )
        high = np.where(np.diff(features, append=-1) == 0, np.roll(cuts, -1), np.inf)
        with np.errstate(over="ignore"):
            return Cells(features, np.nextafter(cuts, np.inf), high, places[: len(self.cuts)])

    def bans(self) -> tuple[IntArray, IntArray, IntArray]:
        """Nodes in order, each with the start and the stop of a range of cells that its parent turns away."""
        first_cell = np.searchsorted(self.cells.feature, np.arange(self.n_features + 1))
        above = np.append(self.cells.above, 0)
        inner = np.flatnonzero(self._inner)
        # A parent's k cuts make k + 1 ranges, which go left and right in turn. The cut after each names it.
        which, cut = spans(self.first_cut[inner], self.first_cut[inner + 1] + 1)
        parent = inner[which]
        rank = cut - self.first_cut[parent]
        start = np.where(rank == 0, first_cell[self.feature[parent]], above[cut - 1])
        stop = np.where(cut == self.first_cut[parent + 1], first_cell[self.feature[parent] + 1], above[cut])
        node = self.children[parent, 1 - rank % 2]
        order = np.flatnonzero(start < stop)
        order = order[np.argsort(node[order], kind="stable")]
        return node[order], start[order], stop[order]

    @cached_property
    def most_error(self) -> float:
        """No sum or difference of the model's scores is farther from that of the values, at any row."""
        first_leaf = np.searchsorted(self.leaf_nodes, self.roots)
        return self.rounding * float(np.maximum.reduceat(self.leaf_values[1], first_leaf).sum())

    @cached_property
    def finite(self) -> BoolArray:
        """Which cuts lie between two numbers."""
        return np.abs(self.cuts) < LAST_CUT


@dataclass(frozen=True, eq=False)
class Cells:
    """The intervals into which an ensemble's cuts divide the features' axes, numbered in order."""

    feature: IntArray
    low: FloatArray  # the first number in each, and the last
    high: FloatArray
    above: IntArray  # for each of the ensemble's cuts, the cell just above it

    @cached_property
    def _keys(self) -> Any:
        return _pairs(self.feature, self.high)

    def of(self, values: FloatArray, features: IntArray) -> IntArray:
        """The cells that hold these values of these features."""
        return np.searchsorted(self._keys, _pairs(features, with_gaps_last(values)))


def _pairs(numbers: IntArray, values: FloatArray) -> Any:
    """Complex numbers, because they sort as pairs do."""
    return np.column_stack([numbers, values]).astype(np.float64).view(complex)[:, 0]


def with_gaps_last(x: FloatArray) -> FloatArray:
    """Rows as an ensemble takes them."""
    return np.where(x == EMPTY, np.inf, x)


def distinct(features: IntArray, values: FloatArray) -> tuple[IntArray, FloatArray, IntArray]:
    """The distinct pairs in order, and where each given pair is among them."""
    order = np.lexsort((values, features))
    features, values = features[order], values[order]
    fresh, places = np.ones(len(order), bool), np.empty_like(order)
    fresh[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    places[order] = np.cumsum(fresh) - 1
    return features[fresh], values[fresh], places


def spans(starts: IntArray, stops: IntArray) -> tuple[IntArray, IntArray]:
    """Many ranges one after another: for each member, the number of its range, and the member.

    >>> [part.tolist() for part in spans(np.array([5, 2, 0]), np.array([7, 2, 1]))]
    [[0, 0, 2], [5, 6, 0]]
    """
    sizes = stops - starts
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (stops - np.cumsum(sizes))[which]
