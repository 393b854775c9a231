"""Quick guesses at a point whose scores are all at least 0. A near one keeps the program small."""

from collections.abc import Sequence

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._norm import Norm
from elbowroom._norm.separable import coordinate_cost
from elbowroom._verify.trees.leaves import Leaves, least

_RESTARTS = 4
_MOVES = 200  # a climb seldom needs a tenth of these, but moves that gain nothing could go on for long


def guess(near: Leaves, p: float, hints: Sequence[IntArray]) -> IntArray | None:
    """A cheap point, if one is found. `hints` are points to start near, as cells of the ensemble."""
    home = least(near.price, near.axis, near.first)
    starts = [home]
    for hint in hints:
        after = np.searchsorted(near.cell, hint, "right") - 1
        nearest = np.where(hint > near.cell[home], after, np.searchsorted(near.cell, hint))
        starts.insert(0, np.clip(nearest, near.first, np.append(near.first[1:], len(near.axis)) - 1))
    if p == np.inf:
        return next((point for start in starts if (point := _climb(near, start)) is not None), None)
    cost = coordinate_cost(Norm(p), near.price / (near.price.max() or 1))
    found = [
        _retreat(near, point, cost) for start in starts if (point := _climb(near, start, cost)) is not None
    ]
    if not found:
        return None
    best = min(found, key=lambda point: cost[point].sum())
    # Give up each of the dearest moves in turn, and make up for it elsewhere.
    for axis in np.argsort(-cost[best])[:_RESTARTS]:
        start = np.where(np.arange(len(home)) == axis, home, best)
        if cost[best[axis]] > 0 and (point := _climb(near, start, cost, axis)) is not None:
            best = min(best, _retreat(near, point, cost), key=lambda point: cost[point].sum())
    return best


def _leads(near: Leaves, point: IntArray) -> FloatArray:
    """For each cell, the least score of the point once it is moved there along that one axis."""
    hit, size = near.hit(point), len(near.axis) + 1
    hits = np.bincount(near.leaf[hit], minlength=len(near.tree))
    # A move reaches a leaf that no other axis rules out, unless it ends in one of the leaf's bans.
    blocked_on = np.full(len(near.tree), -1)
    blocked_on[near.leaf[hit]] = near.ban_axis[hit]
    close = np.flatnonzero(hits == 1)
    bans = np.flatnonzero(
        (hits[near.leaf] == 0) | ((hits[near.leaf] == 1) & (blocked_on[near.leaf] == near.ban_axis))
    )
    start, stop, leaf, scores = near.start[bans], near.stop[bans], near.leaf[bans], []
    for value, constant in zip(near.value.T, near.constant, strict=True):
        lost = np.cumsum(np.bincount(start, value[leaf], size) - np.bincount(stop, value[leaf], size))[:-1]
        opened = np.bincount(blocked_on[close], value[close], len(point))[near.axis]
        scores.append(constant + value[hits == 0].sum() + opened - lost)
    return np.min(scores, axis=0)


def _climb(near: Leaves, point: IntArray, cost: FloatArray | None = None, held: int = -1) -> IntArray | None:
    """Make the move that gains most, or most for its cost, until the scores are reached; None if stuck."""
    point = point.copy()
    for _ in range(_MOVES):
        lead = _leads(near, point)
        now = lead[point[0]]
        if now >= 0:
            return point
        worth = np.where(near.axis == held, 0, (lead if cost is None else np.minimum(lead, 0)) - now)
        if worth.max() <= 1e-9 * -now:
            return None
        if cost is not None:
            worth = np.where(worth > 1e-9 * -now, worth / np.maximum(cost - cost[point][near.axis], 1e-9), 0)
        best = worth.argmax()
        point[near.axis[best]] = best
        if lead[best] >= 0:
            return point
    return None


def _retreat(near: Leaves, point: IntArray, cost: FloatArray) -> IntArray:
    """Make the moves that save most cost for the lead that they give up, while the scores stay reached."""
    point = point.copy()
    while True:
        lead, saving = _leads(near, point), cost[point][near.axis] - cost
        worth = np.where(lead >= 0, saving / np.maximum(lead[point[0]] - lead, 1e-9), 0)
        best = worth.argmax()
        if worth[best] <= 0:
            return point
        point[near.axis[best]] = best
