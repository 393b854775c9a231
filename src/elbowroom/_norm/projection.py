"""The shortest lp step that reaches a half space without leaving a box."""

import math

from elbowroom._arrays import Array, namespace
from elbowroom._norm.norm import Norm


def least_step(
    norm: Norm, w: Array, gap: Array, lower: Array | None = None, upper: Array | None = None
) -> tuple[Array, Array]:
    """argmin ||s||_p subject to w.s >= gap and lower <= s <= upper, and whether any such s exists.

    `w` is (..., d) and `gap` is (...). The limits broadcast against `w`, enclose zero and may be infinite.
    Without them this is Lemma 4.1 of Prescott et al. With them the optimality conditions give
    |s_j| = min(room_j, t |w_j|^(q - 1)) for one level t, where room_j is the limit on w_j's side.
    A half space out of reach gets the corner of the box that comes closest.

    >>> import numpy as np
    >>> step, reached = least_step(Norm(1), np.array([[2.0, -1.0]]), np.array([2.5]), -np.ones(2), np.ones(2))
    >>> step.tolist(), reached.tolist()
    ([[1.0, -0.5]], [True])
    """
    xp = namespace(w)
    gap = xp.clip(gap, 0, None)
    if lower is None or upper is None:
        dual = norm.dual.length(w)
        return norm.steepest(w) * ratio(gap, dual)[..., None], (dual > 0) | (gap == 0)
    sign, size, room = facing(w, lower, upper)
    top = xp.max(size, axis=-1)
    top = xp.where(top > 0, top, 1)
    size, gap = size / top[..., None], gap / top
    capacity = xp.vecdot(size, room)
    fill = _fill_in_order if norm.p == 1 else _fill_by_bisection if norm.p < 1.5 else _fill_by_newton
    size, room = (xp.reshape(v, (-1, w.shape[-1])) for v in (size, room))
    step = fill(norm, size, room, xp.reshape(xp.minimum(gap, capacity), (-1,)))
    return sign * xp.reshape(step, w.shape), capacity >= gap


def facing(w: Array, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The signs of w, its sizes where there is room to move that way, and that room."""
    xp, sign = namespace(w), namespace(w).sign(w)
    far = float(xp.finfo(w.dtype).max) ** 0.75  # finite room keeps 0 * inf out of the sums
    room = xp.maximum(sign * xp.clip(upper, None, far), sign * xp.clip(lower, -far, None))
    return sign, xp.abs(w) * (room > 0), room


def ratio(above: Array, below: Array) -> Array:
    xp = namespace(above)
    tiny = float(xp.finfo(below.dtype).smallest_normal)
    usable = (below > tiny) & (below > above * tiny**0.875)  # so that sums of the ratios stay finite
    return xp.where(usable, above, 0) / xp.where(usable, below, 1)


def _fill_by_newton(norm: Norm, size: Array, room: Array, gap: Array) -> Array:
    """The gain is concave and piecewise linear in the level, so Newton's steps climb to it and stop."""
    xp = namespace(size)
    rate = size if norm.p == 2 else xp.sign(size) if norm.p == math.inf else size ** (1 / (norm.p - 1))
    weight = size * rate
    level = ratio(gap, xp.sum(weight, axis=1))
    tolerance = 64 * xp.finfo(size.dtype).eps * gap
    for _ in range(size.shape[1] + 1):
        wanted = level[:, None] * rate
        step = xp.minimum(wanted, room)
        missing = gap - xp.vecdot(size, step)
        short = missing > tolerance
        if not xp.any(short):
            break
        slope = xp.vecdot(weight, xp.astype(wanted < room, size.dtype))
        if not xp.any(short & (slope > 0)):
            break
        level = level + ratio(missing * short, slope)
    return step


def _fill_in_order(norm: Norm, size: Array, room: Array, gap: Array) -> Array:
    """Under l1 the largest weights use up their room one after another."""
    xp = namespace(size)
    n, d = size.shape
    order = xp.argsort(-size, axis=1, stable=False) + d * xp.arange(n, device=size.device)[:, None]
    size, room = xp.reshape(size, (-1,)), xp.reshape(room, (-1,))
    # Most steps are sparse, so the tail of the order is looked at only when the head falls short.
    for head in (order[:, : 32 + d // 8], order):
        weights, rooms = size[head], room[head]
        gained = xp.cumulative_sum(weights * rooms, axis=1, include_initial=True)
        if xp.all(gained[:, -1] >= gap):
            break
    missing = xp.clip(gap[:, None] - gained[:, :-1], 0, None)
    step = xp.zeros_like(size)
    step[head] = ratio(xp.minimum(missing, weights * rooms), weights)
    return xp.reshape(xp.minimum(step, room), (n, d))


def _fill_by_bisection(norm: Norm, size: Array, room: Array, gap: Array) -> Array:
    """Near p = 1 the powers underflow, so find the full coordinates on a logarithmic scale."""
    xp = namespace(size)
    n, d = size.shape
    tiny, power = xp.finfo(size.dtype).smallest_normal, 1 / (norm.p - 1)
    # Coordinate j is full once the level passes full_at[j].
    full_at = xp.log(xp.clip(room, tiny, None)) - power * xp.log(xp.clip(size, tiny, None))
    levels, rows = xp.sort(full_at, axis=1, stable=False), xp.arange(n, device=size.device)
    gains = size * room
    n_full = xp.zeros_like(rows)
    for bit in reversed(range(d.bit_length())):
        trial = xp.clip(n_full + 2**bit, None, d)
        share = xp.exp(xp.clip(levels[rows, trial - 1][:, None] - full_at, math.log(tiny) / 2, 0))
        n_full = xp.where(xp.vecdot(gains, share) <= gap, trial, n_full)
    full = (full_at <= levels[rows, n_full - 1][:, None]) & (n_full > 0)[:, None] & (size > 0)
    free = size * ~full
    rate = ratio(free, xp.max(free, axis=1, keepdims=True)) ** power
    level = ratio(xp.clip(gap - xp.sum(gains * full, axis=1), 0, None), xp.vecdot(free, rate))
    return xp.where(full, room, xp.minimum(level[:, None] * rate, room))
