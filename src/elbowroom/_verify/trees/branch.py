"""Branch and bound over boxes of cells, with no solver and so with no solver's tolerances.

    bound(box) = constant + sum over trees of max { value(leaf) : the box meets the leaf within the radius }

A box whose bound is negative holds no wanted point. Any other is split so that one half must give up the leaf
that gains most. Under l-inf this is the bound of Veritas (Devos, Meert and Davis, ICML 2021). For another
p, each box also keeps the cost of its cheapest point in each leaf, so that moves which it has already paid
for put other leaves out of reach.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._norm import Norm
from elbowroom._verify.trees.leaves import Leaves, least
from elbowroom._verify.trees.settings import SETTINGS, OutOfWorkError, Work

# Leaves' costs are kept in float32. This share of the radius's cost covers the rounding of each step in that.
_DRIFT = 2.0**-22
_OUT_OF_REACH = np.float32(2)  # twice the cost of the first radius


@dataclass(frozen=True)
class _Boxes:
    """A batch. A cost is a length to the power p, as a share of the first radius's."""

    low: IntArray  # (boxes, axes): the first cell
    high: IntArray  # and the last
    point: IntArray  # and the cheapest
    cost: NDArray[np.float32]  # (boxes, leaves): no cheaper point of the box is in the leaf
    misses: NDArray[np.int16]  # (boxes, leaves): how many of the leaf's bans hold the cheapest point
    fresh: BoolArray  # (boxes,): whether that point differs from its parent's
    drift: FloatArray  # (boxes,): the most by which rounding has raised a cost

    def take(self, which: IntArray | slice) -> "_Boxes":
        return _Boxes(**{name: values[which] for name, values in vars(self).items()})

    def joined(self, other: "_Boxes") -> "_Boxes":
        return _Boxes(**{name: np.concatenate([own, vars(other)[name]]) for name, own in vars(self).items()})


class BranchAndBound:
    """For the points of `near` that lie within a radius. The boxes leave out axes with one cell."""

    def __init__(self, near: Leaves, norm: Norm, radius: float, work: Work) -> None:
        self._near, self._work = near, work
        self._is_sum = norm.p < np.inf
        self._power = norm.p if self._is_sum else 1.0
        self._scale = radius or 1.0
        self._home = least(near.price, near.axis, near.first_cell)
        self._is_free = np.bincount(near.axis) > 1
        self._cells = np.flatnonzero(self._is_free[near.axis])
        if len(self._cells) * len(near.tree) > SETTINGS.most_table_values:
            raise OutOfWorkError
        work.spend(SETTINGS.table_work * len(self._cells) * len(near.tree))

        cost = (near.price / self._scale) ** self._power
        self._cost = cost[self._cells]
        self._fixed_cost = self._total(cost[self._home[~self._is_free]])
        self._start, self._stop = np.searchsorted(self._cells, [near.start, near.stop])
        self._ban_keys = near.leaf * len(self._cells) + self._start
        # For each margin, a leaf's rank counts from 1 through the trees, and within each from low to high.
        order = np.array([np.lexsort((value, near.tree)) for value in near.value.T])
        self._rank = (np.argsort(order, axis=1) + 1).astype(_small_integer(len(near.tree)))
        self._leaf_by_rank = np.pad(order, ((0, 0), (1, 0)))
        self._value_by_rank = np.take_along_axis(near.value.T, self._leaf_by_rank, axis=1)
        self._value_by_rank[:, 0] = -np.inf
        self._ban_stop = self._table_of_bans()
        self._needs = self._needs_of_leaves(cost)

    def candidates(self, radius: Callable[[], float]) -> Iterator[IntArray]:
        """Wanted points, as cells of the ensemble, until none is left within `radius()`, which may shrink.

        Every set of leaves that holds a wanted point within the final radius has then been given once.
        """
        batch = max(1, SETTINGS.batch_values // self._near.value.size)
        stack = [self._root()]
        while stack and radius() >= 0:
            boxes = _pop(stack, batch)
            self._work.spend(SETTINGS.batch_work + SETTINGS.box_work * len(boxes.low) * self._near.value.size)
            limit = (radius() / self._scale) ** self._power
            best = self._best_ranks(boxes, limit)
            hopeful = self._point_costs(boxes.point) <= limit
            for ranks, values, constant in zip(best, self._value_by_rank, self._near.constant, strict=True):
                hopeful &= values.take(ranks).sum(axis=1) + constant >= 0
            kept = np.flatnonzero(hopeful)
            if len(kept) == 0:
                continue
            holding = np.flatnonzero(boxes.misses[kept] == 0).reshape(len(kept), -1) % len(self._near.tree)
            held = self._near.value.take(holding, axis=0)
            margins = held.sum(axis=1) + self._near.constant
            wanted = boxes.point[kept[boxes.fresh[kept] & (margins >= 0).all(axis=1)]]
            for point in wanted[np.argsort(self._point_costs(wanted))] if len(wanted) else ():
                yield self._in_ensemble(point)
            kept, leaf = self._leaves_to_split_for(boxes, kept, best, held, margins.argmin(axis=1), limit)
            if len(kept):
                axis, cut = self._cuts(boxes.point[kept], boxes.high[kept], leaf)
                stack.append(self._split(boxes.take(np.concatenate([kept, kept])), axis, cut))

    def _total(self, costs: FloatArray) -> FloatArray:
        """Along the last axis."""
        return costs.sum(axis=-1) if self._is_sum else costs.max(axis=-1, initial=0)

    def _point_costs(self, points: IntArray) -> FloatArray:
        moved = self._total(self._cost[points])
        return moved + self._fixed_cost if self._is_sum else np.maximum(moved, self._fixed_cost)

    def _in_ensemble(self, point: IntArray) -> IntArray:
        whole = self._home.copy()
        whole[self._is_free] = self._cells[point]
        return self._near.cell[whole]

    def _table_of_bans(self) -> IntArray:
        """(cells, leaves): where the leaf's ban that holds the cell stops, and 0 if it has none there."""
        dtype = _small_integer(len(self._cells))
        edges = np.zeros((len(self._cells) + 1, len(self._near.tree)), dtype)
        edges[self._start, self._near.leaf] = self._stop
        edges[self._stop, self._near.leaf] -= self._stop
        return np.cumsum(edges[:-1], axis=0, dtype=dtype)

    def _needs_of_leaves(self, cost: FloatArray) -> FloatArray:
        """(axes, leaves): no cheaper cell of the axis is allowed by the leaf."""
        near = self._near
        bans = np.flatnonzero(near.hit(self._home))
        axis = near.axis[near.start[bans]]
        padded_axis, padded_cost = np.append(near.axis, -1), np.append(cost, np.inf)
        below, above = near.start[bans] - 1, near.stop[bans]
        exits = [np.where(padded_axis[cell] == axis, padded_cost[cell], np.inf) for cell in (below, above)]
        needs = np.repeat(cost[self._home[self._is_free], None], len(near.tree), axis=1)
        needs[np.cumsum(self._is_free)[axis] - 1, near.leaf[bans]] = np.minimum(*exits)
        return np.minimum(needs, _OUT_OF_REACH).astype(np.float32)

    def _root(self) -> _Boxes:
        low, point = np.searchsorted(self._cells, [self._near.first_cell, self._home])[:, self._is_free]
        high = np.append(low[1:], len(self._cells)) - 1
        needs = np.column_stack([self._needs.T, np.full(len(self._near.tree), self._fixed_cost)])
        cost = self._total(needs).astype(np.float32)
        misses = np.count_nonzero(self._ban_stop[point], axis=0).astype(np.int16)
        drift = np.full(1, _DRIFT)
        return _Boxes(low[None], high[None], point[None], cost[None], misses[None], np.ones(1, bool), drift)

    def _best_ranks(self, boxes: _Boxes, limit: float) -> IntArray:
        """(margins, boxes, trees): the rank of each tree's best leaf within reach, or 0 if it has none."""
        within = boxes.cost <= (limit + boxes.drift).astype(np.float32)[:, None]
        return np.maximum.reduceat(within * self._rank[:, None], self._near.first_leaf, axis=2)

    def _leaves_to_split_for(
        self, boxes: _Boxes, kept: IntArray, best: IntArray, held: FloatArray, face: IntArray, limit: float
    ) -> tuple[IntArray, IntArray]:
        """The boxes that meet several sets of leaves, and the leaf that most raises each one's least margin.

        A dear leaf counts for more, as the half that keeps it loses many others.
        """
        rows, ranks = np.arange(len(kept)), best[face, kept]
        leaves = self._leaf_by_rank[face[:, None], ranks]
        gain = self._value_by_rank[face[:, None], ranks] - held[rows, :, face]
        extra = boxes.cost[kept[:, None], leaves] - self._point_costs(boxes.point[kept])[:, None]
        tree = (gain * (extra + SETTINGS.cost_of_any_leaf * limit + _DRIFT)).argmax(axis=1)
        leaf, divisible = leaves[rows, tree], gain[rows, tree] > 0
        # Where nothing gains, the cheapest point was wanted and the model refused it. Any other leaf will do.
        for row in np.flatnonzero(~divisible).tolist():
            box = kept[row]
            others = (boxes.cost[box] <= limit + boxes.drift[box]) & (boxes.misses[box] > 0)
            leaf[row], divisible[row] = others.argmax(), others.any()
        return kept[divisible], leaf[divisible]

    def _cuts(self, point: IntArray, high: IntArray, leaf: IntArray) -> tuple[IntArray, IntArray]:
        """The axis of the dearest ban that keeps each point from its leaf, and the cell above its edge."""
        rows = np.arange(len(leaf))
        missed = self._ban_stop[point, leaf[:, None]] > 0
        axis = np.where(missed, self._needs.T[leaf] - self._cost[point], -np.inf).argmax(axis=1)
        ban = np.searchsorted(self._ban_keys, leaf * len(self._cells) + point[rows, axis], side="right") - 1
        return axis, np.where(self._stop[ban] <= high[rows, axis], self._stop[ban], self._start[ban])

    def _split(self, boxes: _Boxes, axis: IntArray, cut: IntArray) -> _Boxes:
        """Make each box's first copy the half with its cheapest point, and its second the other half."""
        inner = np.arange(len(axis))
        outer = inner + len(axis)
        before = boxes.point[inner, axis]
        upwards = before < cut
        after = np.where(upwards, cut, cut - 1)
        boxes.high[np.where(upwards, inner, outer), axis] = cut - 1
        boxes.low[np.where(upwards, outer, inner), axis] = cut
        boxes.point[outer, axis] = after
        boxes.fresh[inner], boxes.fresh[outer] = False, True

        misses, cost = boxes.misses[len(axis) :], boxes.cost[len(axis) :]
        misses += self._ban_stop[after] > 0
        misses -= self._ban_stop[before] > 0
        was, now = (self._cost[cell, None].astype(np.float32) for cell in (before, after))
        if self._is_sum:  # a leaf that needed a part of this move has paid for that part already
            cost += now - np.minimum(np.maximum(self._needs[axis], was), now)
            boxes.drift[outer] += _DRIFT
        else:
            np.maximum(cost, now, out=cost)
        both = np.arange(2 * len(axis)), np.concatenate([axis, axis])
        last = boxes.high[both].astype(self._ban_stop.dtype)
        boxes.cost[...] += (self._ban_stop[boxes.low[both]] > last[:, None]) * _OUT_OF_REACH
        return boxes


def _small_integer(most: int) -> np.dtype[Any]:
    return np.promote_types(np.int16, np.min_scalar_type(-most - 1))


def _pop(stack: list[_Boxes], size: int) -> _Boxes:
    """The newest boxes, about `size` of them. Going deep first keeps the stack small."""
    boxes = stack.pop()
    if len(boxes.low) > size:
        stack.append(boxes.take(slice(len(boxes.low) // 2)))
        return boxes.take(slice(len(boxes.low) // 2, None))
    if stack and len(boxes.low) < size // 2:
        return stack.pop().joined(boxes)
    return boxes
