"""From rows and a perturbation to the prices of an ensemble's cells, and from cells back to points."""

from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import EMPTY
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
    """The cells into which the trees' cuts divide each feature, under a perturbation of some rows.

    Attributes:
        norm: Gives a step's length from its cells' prices. Under l0 every change costs 1, and they add up.
        unseen: The length of the cheapest change that the cells do not describe.
        reachable: The cells that a move may lead to.
    """

    def __init__(self, trees: Ensemble, x: FloatArray, perturbation: Perturbation) -> None:
        self._x, self._perturbation = x, perturbation
        self.norm = Norm(1) if perturbation.norm.sparse else perturbation.norm
        self.unseen = np.inf
        self.categories: list[_Category] = []
        self._places = trees.inputs(x)
        movable = np.zeros(trees.n_features, bool)
        movable[: x.shape[1]] = perturbation.geometry.reach != 0
        for columns, options, price in perturbation.geometry.choices:
            if np.isin(columns, trees.joint_columns).any():
                self.unseen = min(self.unseen, 1.0 if perturbation.norm.sparse else price)
                continue
            self.categories.append(_Category.of(columns, options, price, x))
            trees = _as_one_axis(trees, self.categories[-1])
            self._places[:, columns[0]] = self.categories[-1].own
            movable[columns[0]] = True
        self.trees, self.leaves = trees, Leaves.of(trees)
        self.reachable = movable[trees.cells.feature] & np.isfinite(trees.cells.low)

    def priced(self, row: int) -> "PricedRow":
        x, cells = self._x[row], self.trees.cells
        values, moves = np.zeros(len(cells.feature)), np.full(len(cells.feature), np.inf)
        open_cells = np.flatnonzero(self.reachable)
        open_cells = open_cells[x[cells.feature[open_cells]] != EMPTY]  # an empty cell stays empty
        ranges = cells.feature[open_cells], cells.low[open_cells], cells.high[open_cells]
        values[open_cells], moves[open_cells] = self._perturbation.cheapest(x, *ranges)
        for category in self.categories:
            axis = cells.feature == category.columns[0]
            values[axis] = np.ceil(np.maximum(cells.low[axis], 0))
            among_options = np.maximum(values[axis], category.own[row]) < category.n_options
            moves[axis] = np.where(among_options, category.price, np.inf)
        price = np.where(np.isfinite(moves), 1.0, moves) if self._perturbation.norm.sparse else moves
        home = cells.of(self._places[row], np.arange(self.trees.n_features))
        moves[home] = price[home] = 0
        return PricedRow(self, row, x, home, self.leaves.priced(price, home, self.norm), values, moves)


@dataclass(frozen=True, eq=False)
class PricedRow:
    """One row, and what it pays for each cell and each leaf."""

    grid: Grid
    number: int
    x: FloatArray
    home: IntArray  # its own cell on each axis
    leaves: Leaves
    _values: FloatArray  # the nearest allowed value in each cell
    _moves: FloatArray  # the size of the move there, which is the price under any norm but l0

    def cheapest(self, cells: IntArray) -> tuple[IntArray, float]:
        """The cells of the least changes that lead into the same leaves as these, and their length."""
        cells = self.leaves.cheapest(self.leaves.holding(cells), self._moves)
        return cells, float(self.grid.norm.length(self.leaves.price[cells]))

    def point(self, cells: IntArray, at_the_edge: bool = False) -> FloatArray:
        """The nearest point that has one of these cells on each axis."""
        cells = cells[cells != self.home]
        features, values = self.leaves.axis[cells], self._values[cells]
        point = self.x.copy()
        point[features] = values if at_the_edge else self._inside(cells)
        for category in self.grid.categories:
            for number in values[features == category.columns[0]]:
                point[category.columns] = category.patterns[int(number)]
        return point

    def _inside(self, cells: IntArray) -> FloatArray:
        """The values a little past the cells' edges. One that whole steps have put inside stays as it is."""
        trees, edge = self.grid.trees, self._values[cells]
        features, low, high = trees.cells.feature[cells], trees.cells.low[cells], trees.cells.high[cells]
        step, size = edge - self.x[features], np.abs(edge) + np.abs(self.x[features])
        further = np.clip(_INSIDE * np.abs(step), 2.0**-48 * size, 2.0**-23 * size)
        values = edge + np.sign(step) * np.minimum(further, high / 2 - low / 2)
        if trees.narrow_columns:  # the model sees these rounded, and so may its user
            narrow = np.isin(features, trees.narrow_columns)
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
