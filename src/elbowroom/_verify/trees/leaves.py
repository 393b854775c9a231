"""Leaves as the cells that they forbid, and those that are left within a distance of one row."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import Ensemble, spans
from elbowroom._norm import Norm

_ROUNDING = 1e-11  # a leaf's distance is lowered by this share, so that no rounding drops it from a ball


@dataclass(frozen=True, eq=False)
class Leaves:
    """A point has a cell on each axis. It is in a leaf unless one of them is in one of the leaf's bans.

    A ban is a range of cells on one axis. Those of a leaf are apart, and in order. A point's margins are
    the sum of its leaves' values and the constant, and it is wanted if none is below 0.
    """

    # For each cell, in order along each axis:
    axis: IntArray
    cell: IntArray  # its number in the ensemble
    price: FloatArray  # the size of the row's cheapest move into it; a farther cell is never the cheaper
    # For each leaf, in the order of the trees:
    tree: IntArray
    value: FloatArray  # (leaves, margins)
    distance: FloatArray  # no nearer point is in it
    # For each ban:
    leaf: IntArray
    start: IntArray
    stop: IntArray
    constant: FloatArray  # (margins,), with what the trees that were left out add

    @staticmethod
    def of(trees: Ensemble) -> "Leaves":
        """Those of `trees.leaf_nodes` with the model's scores as values, before a row has set the prices."""
        nodes, axis = trees.leaf_nodes, trees.cells.feature
        leaf, start, stop = _merged(*_bans_on_paths(trees), axis)
        return Leaves(
            axis=axis,
            cell=np.arange(len(axis)),
            price=np.zeros(len(axis)),
            tree=np.searchsorted(trees.roots, nodes, side="right") - 1,
            value=trees.value[nodes],
            distance=np.zeros(len(nodes)),
            leaf=leaf,
            start=start,
            stop=stop,
            constant=np.zeros(trees.value.shape[1]),
        )

    @cached_property
    def first_cell(self) -> IntArray:
        """Of each axis."""
        return run_starts(self.axis)

    @cached_property
    def first_leaf(self) -> IntArray:
        """Of each tree."""
        return run_starts(self.tree)

    def hit(self, point: IntArray) -> BoolArray:
        """The bans that hold one of a point's cells."""
        cell = point[self.axis][self.start]
        return (self.start <= cell) & (cell < self.stop)

    def holding(self, point: IntArray) -> BoolArray:
        """The leaves that hold a point."""
        held = np.ones(len(self.tree), bool)
        held[self.leaf[self.hit(point)]] = False
        return held

    def is_wanted(self, point: IntArray) -> bool:
        return bool((self.value[self.holding(point)].sum(axis=0) + self.constant >= 0).all())

    def priced(self, price: FloatArray, home: IntArray, norm: Norm) -> "Leaves":
        """For a row whose own cells are `home`. To reach a leaf it must leave each ban that it is in."""
        bans = np.flatnonzero(self.hit(home))
        downwards, upwards = self._exit_prices(price)
        exits = np.minimum(downwards[self.start[bans]], upwards[self.stop[bans] - 1])
        leaf = self.leaf[bans]
        distance = np.zeros(len(self.tree))
        np.maximum.at(distance, leaf, exits)
        if norm.p < np.inf:
            dearest = distance[leaf]
            shares = np.divide(exits, dearest, out=np.ones(len(bans)), where=exits < dearest)
            distance *= np.bincount(leaf, shares**norm.p, len(distance)) ** (1 / norm.p)
        return replace(self, price=price, distance=distance * (1 - _ROUNDING))

    def _exit_prices(self, price: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For each cell, the price of the next allowed one below it on its axis, and above it."""
        allowed = np.flatnonzero(np.isfinite(price))
        below = allowed[np.maximum(np.searchsorted(allowed, self.cell) - 1, 0)]
        above = allowed[np.minimum(np.searchsorted(allowed, self.cell, side="right"), len(allowed) - 1)]
        return (
            np.where((below < self.cell) & (self.axis[below] == self.axis), price[below], np.inf),
            np.where((above > self.cell) & (self.axis[above] == self.axis), price[above], np.inf),
        )

    def cheapest(self, leaves: BoolArray, price: FloatArray) -> IntArray:
        """The cheapest point at these prices that the leaves allow, if they allow one."""
        bans, size = np.flatnonzero(leaves[self.leaf]), len(self.axis) + 1
        edges = np.bincount(self.start[bans], minlength=size) - np.bincount(self.stop[bans], minlength=size)
        return least(np.where(np.cumsum(edges[:-1]) > 0, np.inf, price), self.axis, self.first_cell)

    def may_reach(self, radius: float) -> bool:
        """Whether a point within the radius would be wanted, if each tree could choose its leaf alone.

        This is the first level of the bound of Chen, Zhang, Si, Li, Boning and Hsieh (NeurIPS 2019).
        """
        return bool((self._best_values(radius).sum(axis=0) + self.constant >= 0).all())

    def _best_values(self, radius: float) -> FloatArray:
        """(trees, margins)"""
        value = np.where((self.distance <= radius)[:, None], self.value, -np.inf)
        return np.maximum.reduceat(value, self.first_leaf)

    def trees_to_rule_out(self, radius: float, home: IntArray) -> int:
        """How many trees must be shown to gain nothing over `home`, at the least, for that bound to fail."""
        best = self._best_values(radius)
        gains = -np.sort(self.value[self.holding(home)] - best, axis=0)
        return int((np.cumsum(gains, axis=0) <= best.sum(axis=0) + self.constant).sum(axis=0).min())

    def least_radius(self) -> float:
        """The first radius that `may_reach`."""
        radii = np.unique(np.append(self.distance, np.inf))
        return float(radii[bisect_left(radii, True, hi=len(radii) - 1, key=self.may_reach)])

    def within(self, radius: float) -> "Leaves":
        """Only what a point within the radius can change."""
        return self.only(np.ones(len(self.axis), bool), radius)

    def only(self, cells: BoolArray, radius: float) -> "Leaves":
        """The same, for points in these cells, of which each axis has one at least."""
        price = np.where(cells, self.price, np.inf)
        # An axis keeps its cheapest cell even beyond the radius, so that it has one.
        limit = np.maximum(radius, np.minimum.reduceat(price, self.first_cell))
        near = self._with_leaves(self.distance <= radius)._with_cells(price <= limit[self.axis])
        if len(near.first_leaf) < len(self.first_leaf):  # a tree has no leaf left, so there is no point
            nothing = near._with_leaves(np.zeros(len(near.tree), bool))
            return replace(nothing, constant=self.constant - np.inf)
        return near._without_constant_trees()._with_like_cells_joined()

    def _with_leaves(self, kept: BoolArray) -> "Leaves":
        bans, number = np.flatnonzero(kept[self.leaf]), np.cumsum(kept) - 1
        return replace(
            self,
            tree=self.tree[kept],
            value=self.value[kept],
            distance=self.distance[kept],
            leaf=number[self.leaf[bans]],
            start=self.start[bans],
            stop=self.stop[bans],
        )

    def _with_cells(self, kept: BoolArray) -> "Leaves":
        """A ban that holds none of them goes, and so does a leaf with a ban that holds a whole axis."""
        before = np.append(0, np.cumsum(kept))
        bans = np.flatnonzero(before[self.start] < before[self.stop])
        leaf, start, stop = self.leaf[bans], before[self.start[bans]], before[self.stop[bans]]
        axis = self.axis[kept]
        possible = np.ones(len(self.tree), bool)
        possible[leaf[stop - start == np.bincount(axis)[axis[start]]]] = False
        fewer = replace(
            self, axis=axis, cell=self.cell[kept], price=self.price[kept], leaf=leaf, start=start, stop=stop
        )
        return fewer._with_leaves(possible)

    def _without_constant_trees(self) -> "Leaves":
        highest = np.maximum.reduceat(self.value, self.first_leaf)
        varies = (highest > np.minimum.reduceat(self.value, self.first_leaf)).any(axis=1)
        fewer = self._with_leaves(np.repeat(varies, np.diff(self.first_leaf, append=len(self.tree))))
        return replace(fewer, constant=self.constant + highest[~varies].sum(axis=0))

    def _with_like_cells_joined(self) -> "Leaves":
        """The cheapest cell stands for each run of cells that no ban tells apart."""
        begins_run = np.zeros(len(self.axis) + 1, bool)
        begins_run[np.concatenate([self.start, self.stop, self.first_cell, [len(self.axis)]])] = True
        run = np.cumsum(begins_run) - 1
        kept = least(self.price, run[:-1], np.flatnonzero(begins_run[:-1]))
        return replace(
            self,
            axis=self.axis[kept],
            cell=self.cell[kept],
            price=self.price[kept],
            start=run[self.start],
            stop=run[self.stop],
        )


def run_starts(numbers: IntArray) -> IntArray:
    """Where each run of equal numbers begins."""
    begins = np.ones(len(numbers), bool)
    begins[1:] = numbers[1:] != numbers[:-1]
    return np.flatnonzero(begins)


def least(values: FloatArray, run: IntArray, starts: IntArray) -> IntArray:
    """Where the least value of each run is, given each value's run and where the runs start."""
    places = np.flatnonzero(values == np.minimum.reduceat(values, starts)[run])
    return places[np.searchsorted(places, starts)]


def _bans_on_paths(trees: Ensemble) -> tuple[IntArray, IntArray, IntArray]:
    """The bans of all nodes from each leaf up to its root, each beside the leaf's number."""
    node, start, stop = trees.bans()
    first_ban = np.searchsorted(node, np.arange(len(trees.feature) + 1))
    inner = np.flatnonzero(trees.children[:, 0] >= 0)
    parent = np.full(len(trees.feature), -1)
    parent[trees.children[inner]] = inner[:, None]
    here = trees.leaf_nodes
    leaves = np.arange(len(here))
    owners, met = [], []
    while len(here):
        which, bans = spans(first_ban[here], first_ban[here + 1])
        owners.append(leaves[which])
        met.append(bans)
        leaves = leaves[parent[here] >= 0]
        here = parent[here][parent[here] >= 0]
    bans = np.concatenate(met)
    return np.concatenate(owners), start[bans], stop[bans]


def _merged(leaf: IntArray, start: IntArray, stop: IntArray, axis: IntArray) -> tuple[IntArray, ...]:
    """Each leaf's ranges, in order, with those that meet on an axis made one."""
    base = leaf * (len(axis) + 1)  # keeps the leaves' ranges apart on one line
    order = np.argsort(base + start, kind="stable")
    leaf, base, start = leaf[order], base[order], start[order]
    reach = np.maximum.accumulate(base + stop[order])
    begins = np.ones(len(leaf) + 1, bool)
    begins[1:-1] = ((base + start)[1:] > reach[:-1]) | (np.diff(axis[start]) != 0)
    return leaf[begins[:-1]], start[begins[:-1]], (reach - base)[begins[1:]]
