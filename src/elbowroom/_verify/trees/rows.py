"""From a row and a perturbation to the prices of an ensemble's cells, and from cells back to a point."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import Cells, Ensemble, inside, with_gaps_last
from elbowroom._spec import Perturbation
from elbowroom._verify.trees.leaves import Leaves


@dataclass(frozen=True)
class _Category:
    """One of the perturbation's choices, as one axis on which 0, 1, 2... stand for its patterns of values."""

    columns: IntArray
    patterns: FloatArray  # the options, and then what rows have that is none of them
    n_options: int
    price: float


@dataclass(frozen=True)
class Row:
    x: FloatArray
    home: IntArray  # its own cell on each axis
    leaves: Leaves
    _cells: Cells
    _values: FloatArray  # the cheapest in each cell
    _categories: list[_Category]

    def point(self, cells: IntArray, at_the_edge: bool = False) -> FloatArray:
        """The nearest point in these cells, which are the row's own on every other axis."""
        cells = cells[cells != self.home[self._cells.feature[cells]]]
        features, values, point = self._cells.feature[cells], self._values[cells], self.x.copy()
        limits = self._cells.low[cells], self._cells.high[cells]
        point[features] = values if at_the_edge else inside(values, self.x[features], *limits)
        for category in self._categories:
            for number in values[features == category.columns[0]]:
                point[category.columns] = category.patterns[int(number)]
        return point


def priced_rows(trees: Ensemble, x: FloatArray, perturbation: Perturbation) -> Iterator[Row]:
    categories = []
    for choice in () if perturbation.rules is None else perturbation.rules.choices:
        present = _matches(x[:, choice.columns], choice.options).any(axis=1)
        patterns = np.vstack([choice.options, np.unique(x[~present][:, choice.columns], axis=0)])
        categories.append(_Category(choice.columns, patterns, len(choice.options), choice.price))
        trees = _as_one_axis(trees, categories[-1])
    cells, leaves = trees.cells, Leaves.of(trees)
    for row in x:
        values, price = perturbation.cheapest(row, cells.feature, cells.low, cells.high)
        price[np.isinf(with_gaps_last(row))[cells.feature] | np.isinf(cells.low)] = np.inf
        place = row.copy()
        for category in categories:
            own = place[category.columns[0]] = _matches(
                row[None, category.columns], category.patterns
            ).argmax()
            axis = cells.feature == category.columns[0]
            values[axis] = np.ceil(np.maximum(cells.low[axis], 0))
            price[axis] = np.where(np.maximum(values[axis], own) < category.n_options, category.price, np.inf)
        home = cells.of(place, np.arange(len(row)))
        price[home] = 0
        yield Row(row, home, leaves.priced(price, home, perturbation.norm.p), cells, values, categories)


def _matches(values: FloatArray, patterns: FloatArray) -> BoolArray:
    return np.asarray(np.isclose(patterns, values[:, None], rtol=1e-6, atol=0).all(axis=2))


def _as_one_axis(trees: Ensemble, category: _Category) -> Ensemble:
    """The trees with every test of the category's columns made a test of its pattern's number."""
    owners, cuts, feature = [trees.owners], [trees.cuts], trees.feature.copy()
    for column, values in zip(category.columns, with_gaps_last(category.patterns).T, strict=True):
        nodes = np.flatnonzero((trees.feature == column) & (trees.children[:, 0] >= 0))
        right = trees.cuts_below(np.repeat(nodes, len(values)), np.tile(values, len(nodes))) % 2
        which, number = np.nonzero(np.diff(right.reshape(-1, len(values)), prepend=0))
        old = trees.feature[trees.owners] == column  # given twice, these cancel
        owners += [trees.owners[old], nodes[which]]
        cuts += [trees.cuts[old], np.where(number > 0, number - 0.5, -np.inf)]
        feature[nodes] = category.columns[0]
    return replace(trees, feature=feature).with_cuts(np.concatenate(owners), np.concatenate(cuts))
