"""Leaves as the cells that they forbid, and those that are left within a distance of one row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._models.trees import Ensemble, spans


@dataclass(frozen=True, eq=False)
class Leaves:
    """A point has a cell on each axis, and is in a leaf unless one of them is in one of the leaf's bans.

    A ban is a range of cells on one axis. Those of a leaf are apart, and in order.
    """

    # For each cell, in order along each axis:
    axis: IntArray
    cell: IntArray  # its number in the ensemble
    price: FloatArray  # the length of the row's cheapest move into it
    # For each leaf, in the order of the trees:
    tree: IntArray
    node: IntArray  # its number in the ensemble
    value: FloatArray  # (leaves, scores)
    distance: FloatArray  # no nearer point is in it
    # For each ban:
    leaf: IntArray
    start: IntArray
    stop: IntArray
    constant: FloatArray  # what the trees that were left out add to the scores

    @staticmethod
    def of(trees: Ensemble) -> "Leaves":
        """All of them, before any row has set the prices."""
        cells, n_nodes = trees.cells, len(trees.feature)
        first = np.searchsorted(cells.feature, np.arange(trees.n_features + 1))
        # A node's cuts divide its axis into ranges, which are banned to its right and left child in turn.
        inner = np.flatnonzero(trees.children[:, 0] >= 0)
        which, cuts = spans(trees.first_cut[inner], trees.first_cut[inner + 1] + 1)
        nodes, above = inner[which], np.append(cells.above, 0)
        rank, is_last = cuts - trees.first_cut[nodes], cuts == trees.first_cut[nodes + 1]
        start = np.where(rank == 0, first[trees.feature[nodes]], above[cuts - 1])
        stop = np.where(is_last, first[trees.feature[nodes] + 1], above[cuts])
        banned = trees.children[nodes, 1 - rank % 2]
        ranges = np.flatnonzero(start < stop)[np.argsort(banned[start < stop], kind="stable")]
        own = np.searchsorted(banned[ranges], np.arange(n_nodes + 1))

        parent, tree, ends = np.full(n_nodes, -1), np.zeros(n_nodes, np.int64), [trees.roots]
        tree[trees.roots] = np.arange(len(trees))
        for level in trees.levels():
            parent[trees.children[level]], tree[trees.children[level]] = level[:, None], tree[level, None]
            ends.append(trees.children[level].ravel())
        node = np.concatenate(ends)
        node = np.sort(node[trees.children[node, 0] < 0])
        numbers, at, met = np.arange(len(node)), node, []
        while len(at):
            which, members = spans(own[at], own[at + 1])
            met.append((numbers[which], ranges[members]))
            numbers, at = numbers[parent[at] >= 0], parent[at][parent[at] >= 0]
        leaf, met_ranges = map(np.concatenate, zip(*met, strict=True))
        leaf, start, stop = _merged(leaf, start[met_ranges], stop[met_ranges], cells.feature)
        size, zero = len(cells.feature), np.zeros(trees.value.shape[1])
        leaves = tree[node], node, trees.value[node], np.zeros(len(node))
        return Leaves(cells.feature, np.arange(size), np.zeros(size), *leaves, leaf, start, stop, zero)

    @cached_property
    def first(self) -> IntArray:
        """Each axis's first cell."""
        return np.flatnonzero(np.diff(self.axis, prepend=-1))

    @cached_property
    def ban_axis(self) -> IntArray:
        return self.axis[self.start]

    def hit(self, point: IntArray) -> BoolArray:
        """The bans that hold one of a point's cells."""
        at = point[self.ban_axis]
        return (self.start <= at) & (at < self.stop)

    def holding(self, point: IntArray) -> BoolArray:
        """The leaves that hold a point."""
        return np.bincount(self.leaf[self.hit(point)], minlength=len(self.tree)) == 0

    def priced(self, price: FloatArray, home: IntArray, p: float) -> "Leaves":
        """For a row whose own cells are `home`. On an axis, a farther cell is never the cheaper."""
        bans, numbers = np.flatnonzero(self.hit(home)), np.arange(len(price))
        open_, padded, axis = np.isfinite(price), np.append(price, np.inf), np.append(self.axis, -1)
        down = np.append(-1, np.maximum.accumulate(np.where(open_, numbers, -1)))[self.start[bans]]
        up = np.minimum.accumulate(np.append(np.where(open_, numbers, len(price)), len(price))[::-1])[::-1]
        exits = (
            np.where(axis[c] == self.ban_axis[bans], padded[c], np.inf) for c in (down, up[self.stop[bans]])
        )
        moves, leaf, distance = np.minimum(*exits), self.leaf[bans], np.zeros(len(self.tree))
        np.maximum.at(distance, leaf, moves)
        if p < np.inf:
            with np.errstate(invalid="ignore"):
                shares = np.nan_to_num(moves / distance[leaf], nan=1.0) ** p
            distance *= np.bincount(leaf, shares, len(distance)) ** (1 / p)
        return replace(self, price=price, distance=distance)

    def cheapest(self, leaves: BoolArray) -> tuple[IntArray, FloatArray]:
        """The cheapest point that these leaves allow, and its prices; inf on an axis where there is none."""
        bans, size = leaves[self.leaf], len(self.axis) + 1
        banned = np.cumsum(
            np.bincount(self.start[bans], minlength=size) - np.bincount(self.stop[bans], minlength=size)
        )
        price = np.where(banned[:-1] > 0, np.inf, self.price)
        point = least(price, self.axis, self.first)
        return point, price[point]

    def within(self, radius: float) -> "Leaves":
        """Only what a point within the radius can change."""
        return self.only(np.ones(len(self.axis), bool), radius)

    def only(self, cells: BoolArray, radius: float) -> "Leaves":
        """The same, for points in these cells. Cells that no ban then tells apart become one."""
        price, leaves = np.where(cells, self.price, np.inf), self.distance <= radius
        # An axis keeps its cheapest cell even beyond the radius, so that it has one.
        cells = price <= np.maximum(radius, np.minimum.reduceat(price, self.first))[self.axis]
        before, near = np.append(0, np.cumsum(cells)), np.flatnonzero(cells)
        bans = np.flatnonzero(leaves[self.leaf])
        start, stop = before[self.start[bans]], before[self.stop[bans]]
        leaves[self.leaf[bans[stop - start == np.bincount(self.axis[near])[self.ban_axis[bans]]]]] = False
        kept = np.flatnonzero(leaves)
        tree, value = self.tree[kept], self.value[kept]
        starts = np.flatnonzero(np.diff(tree, prepend=-1))
        varies = (np.maximum.reduceat(value, starts) > np.minimum.reduceat(value, starts)).any(axis=1)
        constant = self.constant + value[starts[~varies]].sum(axis=0)
        if len(starts) < np.count_nonzero(np.diff(self.tree, prepend=-1)):  # a tree has no leaf left
            constant, varies = constant - np.inf, np.zeros(len(starts), bool)
        kept = kept[np.repeat(varies, np.diff(starts, append=len(kept)))]
        number = np.full(len(self.tree), -1)
        number[kept] = np.arange(len(kept))
        binding = (start < stop) & (number[self.leaf[bans]] >= 0)
        bans, start, stop = bans[binding], start[binding], stop[binding]

        axis, fresh = self.axis[near], np.zeros(len(near) + 1, bool)
        fresh[start], fresh[stop] = True, True
        fresh[:-1] |= np.diff(axis, prepend=-1) != 0
        fresh[-1], group = True, np.cumsum(fresh) - 1
        group[-1] = fresh[:-1].sum()
        near = near[least(self.price[near], group[:-1], np.flatnonzero(fresh[:-1]))]
        rest = self.tree[kept], self.node[kept], self.value[kept], self.distance[kept]
        left = number[self.leaf[bans]], group[start], group[stop]
        return Leaves(self.axis[near], self.cell[near], self.price[near], *rest, *left, constant)


def least(values: FloatArray, group: IntArray, first: IntArray) -> IntArray:
    """Where the least value of each run is, given each value's run and where the runs start."""
    places = np.flatnonzero(values == np.minimum.reduceat(values, first)[group])
    return places[np.searchsorted(places, first)]


def _merged(leaf: IntArray, start: IntArray, stop: IntArray, axis: IntArray) -> tuple[IntArray, ...]:
    """Each leaf's ranges, in order, with those that meet on an axis made one."""
    base = leaf * (len(axis) + 1)
    order = np.argsort(base + start, kind="stable")
    leaf, base, start = leaf[order], base[order], start[order]
    reach = np.maximum.accumulate(base + stop[order])
    fresh = np.ones(len(leaf) + 1, bool)
    fresh[1:-1] = ((base + start)[1:] > reach[:-1]) | (np.diff(axis[start]) != 0)
    return leaf[fresh[:-1]], start[fresh[:-1]], (reach - base)[fresh[1:]]
