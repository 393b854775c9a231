"""Projected ascent inside an lp ball and a box. The limits enclose zero, and may be left out."""

import math

from elbowroom._arrays import Array, namespace
from elbowroom._norm.norm import Norm
from elbowroom._norm.projection import facing, ratio

_REFILLS = 2  # each hands on the length that the box refused; after two, hardly any is left over


def ascent_step(norm: Norm, step: Array, w: Array, radius: Array, size: float, *limits: Array) -> Array:
    """The allowed step after a move up the slope w, by `size` diameters of the ball."""
    xp, radius = namespace(w), radius[..., None]
    if norm.p == math.inf:
        step = xp.minimum(xp.maximum(step + 2 * size * radius * xp.sign(w), -radius), radius)
    else:
        step = step + 2 * size * steepest_step(norm, w, radius[..., 0], *limits)
        length = norm.length(step)[..., None]
        step = step * (radius / xp.where(length > 0, length, 1))
    return xp.minimum(xp.maximum(step, limits[0]), limits[1]) if limits else step


def jittered(norm: Norm, step: Array, noise: Array, radius: Array, inside: bool) -> Array:
    """The step plus noise that is relative to the ball's l2 size; if `inside`, clipped to its cube."""
    xp, radius = namespace(step), radius[..., None]
    size = radius * step.shape[-1] ** max(0, 0.5 - 1 / norm.p)
    if norm.p < 2:  # such steps are sparse, and their l2 length depends on how sparse
        length = Norm(2).length(step)[..., None]
        size = xp.where(length > 0, length, radius * step.shape[-1] ** (0.5 - 1 / norm.p))
    step = step + size * noise
    return xp.minimum(xp.maximum(step, -radius), radius) if inside else step


def steepest_step(
    norm: Norm, w: Array, radius: Array, lower: Array | None = None, upper: Array | None = None
) -> Array:
    """argmax w.s subject to ||s||_p <= radius and lower <= s <= upper, with shapes as in `least_step`.

    The step is always allowed. It is the best for p = 1, and for any other finite p very nearly so.

    >>> import numpy as np
    >>> steepest_step(Norm(1), np.array([[2.0, -1.0]]), np.array([1.5]), -np.ones(2), np.ones(2)).tolist()
    [[1.0, -0.5]]
    """
    xp, radius = namespace(w), radius[..., None]
    if lower is None or upper is None:
        return norm.steepest(w) * radius
    sign, size, room = facing(w, lower, upper)
    if norm.p == 1:
        order = xp.argsort(-size, axis=-1, stable=False)
        rooms = xp.take_along_axis(xp.minimum(room, radius), order, axis=-1)
        used = xp.clip(radius - xp.cumulative_sum(rooms, axis=-1) + rooms, 0, None)
        return sign * xp.take_along_axis(xp.minimum(used, rooms), xp.argsort(order, axis=-1), axis=-1)
    rate = ratio(size, xp.max(size, axis=-1, keepdims=True)) ** (1 / (norm.p - 1))
    room, weight = xp.minimum(room, radius) / radius, rate**norm.p
    most = room**norm.p
    level = ratio(xp.ones_like(radius), xp.sum(weight, axis=-1, keepdims=True))  # the level's p-th power
    for _ in range(_REFILLS):
        wanted = level * weight
        free = wanted < most
        spare = xp.clip(1 - xp.sum(xp.minimum(wanted, most), axis=-1, keepdims=True), 0, None)
        level = level + ratio(spare, xp.vecdot(weight, xp.astype(free, w.dtype))[..., None])
    return sign * xp.minimum(level ** (1 / norm.p) * rate, room) * radius
