"""From rows and a perturbation to the prices of an ensemble's cells, and from cells back to points."""

from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import Ensemble, spans, with_gaps_last
from elbowroom._norm import Norm
from elbowroom._spec import Perturbation
from elbowroom._verify.trees.leaves import Leaves

# A point lies a little inside its cell, so that it stays there after a trip through a text file: by a
# rounding of float32, unless that would lengthen its step by more than this share.
_INSIDE = 1e-5


@dataclass(frozen=True)
class _Category:
    """A category that may be swapped, as one axis on which 0, 1, 2... stand for its patterns of values."""

    columns: IntArray
    patterns: FloatArray  # the options, and then what rows have that is none of them
    n_options: int
    price: float
    own: IntArray  # each row's pattern

    @staticmethod
    def of(columns: IntArray, options: FloatArray, price: float, x: FloatArray) -> "_Category":
        seen, place = np.unique(x[:, columns], axis=0, return_inverse=True)
        number = len(options) + np.arange(len(seen))
        for k, pattern in enumerate(seen):
            matches = np.flatnonzero(np.isclose(options, pattern, rtol=1e-6, atol=0).all(axis=1))
            number[k] = matches[0] if len(matches) else number[k]
        return _Category(columns, np.vstack([options, seen]), len(options), price, number[place])


def misses_swaps(trees: Ensemble, perturbation: Perturbation) -> bool:
    """Whether some swap is beyond the cells, as where a test looks at several categories together."""
    return any(np.isin(columns, trees.joint_columns).any() for columns, _, _ in perturbation.geometry.choices)


class Grid:
    """The cells into which the trees' cuts divide each feature, and what each costs each of some rows.

    Attributes:
        norm: Gives a step's length from its cells' prices. Under l0 every change costs 1, and they add up.
        home: (rows, axes) each row's own cells.
        price: (rows, cells) the size of the cheapest move into a cell, and inf if none is allowed.
        unseen: (rows,) the length of the cheapest change that the cells do not describe.
    """

    def __init__(self, trees: Ensemble, x: FloatArray, perturbation: Perturbation) -> None:
        self._x, self._perturbation = x, perturbation
        self.norm = Norm(1) if perturbation.norm.sparse else perturbation.norm
        self._categories = []
        self.unseen = np.full(len(x), np.inf)
        place = trees.inputs(x)
        for columns, options, price in perturbation.geometry.choices:
            if np.isin(columns, trees.joint_columns).any():
                self.unseen = np.minimum(self.unseen, self._sizes(price))
                continue
            category = _Category.of(columns, options, price, x)
            trees = _as_one_axis(trees, category)
            place[:, columns[0]] = category.own
            self._categories.append(category)
        self.trees, self.leaves = trees, Leaves.of(trees)
        self.home = np.array([trees.cells.of(row, np.arange(len(row))) for row in place])
        self._values, self._moves = self._cheapest_moves()
        self.price = self._sizes(self._moves)
        for sizes in (self._moves, self.price):
            np.put_along_axis(sizes, self.home, 0, axis=1)

    def _sizes(self, price: FloatArray | float) -> FloatArray:
        return np.where(np.isfinite(price) & self._perturbation.norm.sparse, 1.0, price)

    def _cheapest_moves(self) -> tuple[FloatArray, FloatArray]:
        """(rows, cells): each cell's nearest allowed value, and the size of the move there."""
        x, cells = self._x, self.trees.cells
        values = np.zeros((len(x), len(cells.feature)))
        price = np.full(values.shape, np.inf)
        numbers = np.flatnonzero(np.isfinite(cells.low) & (cells.feature < x.shape[1]))
        ranges = cells.feature[numbers], cells.low[numbers], cells.high[numbers]
        for i, row in enumerate(x):
            values[i, numbers], price[i, numbers] = self._perturbation.cheapest(row, *ranges)
        # An empty cell stays empty.
        price[:, numbers] += np.where(np.isinf(with_gaps_last(x)), np.inf, 0)[:, cells.feature[numbers]]
        for category in self._categories:
            axis = cells.feature == category.columns[0]
            values[:, axis] = np.ceil(np.maximum(cells.low[axis], 0))
            among_options = np.maximum(values[:, axis], category.own[:, None]) < category.n_options
            price[:, axis] = np.where(among_options, category.price, np.inf)
        return values, price

    @property
    def reachable(self) -> BoolArray:
        """The cells into which some row can move, if only on its way back."""
        allowed = np.isfinite(self.price)
        moves = np.add.reduceat(allowed, self.leaves.first_cell, axis=1, dtype=np.int64) > 1
        return np.asarray((allowed & moves[:, self.leaves.axis]).any(axis=0))

    def priced(self, row: int) -> Leaves:
        return self.leaves.priced(self.price[row], self.home[row], self.norm)

    def cheapest(self, row: int, cells: IntArray) -> tuple[IntArray, float]:
        """The cells of the least changes that lead into the same leaves as these, and their length."""
        cells = self.leaves.cheapest(self.leaves.holding(cells), self._moves[row])
        return cells, float(self.norm.length(self.price[row, cells]))

    def point(self, row: int, cells: IntArray, at_the_edge: bool = False) -> FloatArray:
        """The nearest point that has one of these cells on each axis."""
        cells = cells[cells != self.home[row]]
        features, values = self.trees.cells.feature[cells], self._values[row, cells]
        point = self._x[row].copy()
        point[features] = values if at_the_edge else self._inside(cells, values, point[features])
        for category in self._categories:
            for number in values[features == category.columns[0]]:
                point[category.columns] = category.patterns[int(number)]
        return point

    def _inside(self, cells: IntArray, edge: FloatArray, start: FloatArray) -> FloatArray:
        """The values a little past the cells' edges. A whole step stays as it is."""
        features, low, high = (
            v[cells] for v in (self.trees.cells.feature, self.trees.cells.low, self.trees.cells.high)
        )
        step, size = edge - start, np.abs(edge) + np.abs(start)
        further = np.clip(_INSIDE * np.abs(step), 2.0**-48 * size, 2.0**-23 * size)
        values = edge + np.sign(step) * np.minimum(further, high / 2 - low / 2)
        narrow = np.isin(features, self.trees.narrow_columns)
        values[narrow] = values[narrow].astype(np.float32)
        return np.where((edge == low) | (edge == high), values, edge)


def _as_one_axis(trees: Ensemble, category: _Category) -> Ensemble:
    """The trees with every test of the category's columns made a test of its pattern's number."""
    owners, cuts, feature = [], [], trees.feature.copy()
    for column, values in zip(category.columns, with_gaps_last(category.patterns).T, strict=True):
        own = np.flatnonzero(trees.feature[trees.owners] == column)
        own = own[np.argsort(trees.cuts[own], kind="stable")]
        # From one pattern to the next, a node turns once for each of its cuts between their values.
        below = np.append(0, np.searchsorted(trees.cuts[own], values))
        number, crossed = spans(np.minimum(below[:-1], below[1:]), np.maximum(below[:-1], below[1:]))
        owners.append(trees.owners[own[crossed]])
        cuts.append(np.where(number > 0, number - 0.5, -np.inf))
        feature[trees.feature == column] = category.columns[0]
    others = ~np.isin(trees.feature[trees.owners], category.columns)
    return replace(trees, feature=feature).with_cuts(
        np.concatenate([trees.owners[others], *owners]), np.concatenate([trees.cuts[others], *cuts])
    )
