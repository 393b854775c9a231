"""Projected ascent inside an lp ball and a box. The limits enclose zero, and may be left out."""

import math

from elbowroom._arrays import Array, largest_places, namespace
from elbowroom._norm.norm import Norm
from elbowroom._norm.projection import facing, ratio

_REFILLS = 2  # each hands on the length that the box refused; after two, hardly any is left over
_BISECTIONS_A_ROUND = 4
_LEAST_PRICE = 1e-12  # sizes below this share of the greatest may be bounded by their room alone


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
    return sign * fill(norm, size, xp.minimum(room, radius) / radius)[0] * radius


def greatest_gain(
    norm: Norm, w: Array, down: Array | None, up: Array | None, rounds: int
) -> tuple[Array, Array]:
    """max w.s subject to ||s||_p <= 1 and -down <= s <= up: a step that attains it, and an upper bound.

    `down` and `up` lie in [0, 1], or are None. The bound is Lagrange's: ||a||_q + room.(|w| - a) holds for
    any 0 <= a <= |w|, where room is the limit on the side that raises w.s. So it is sound after any number
    of `rounds` of the search for the best a, and exact once they converge.
    """
    xp = namespace(w)
    if down is None or up is None:
        if norm.p != 2:
            return norm.steepest(w), norm.dual.length(w)
        length = xp.sqrt(xp.vecdot(w, w))  # the usual case, in a fifth of the time
        return w / xp.where(length > 0, length, 1)[..., None], length
    sign = xp.sign(w)
    room = xp.maximum(sign * up, sign * -down)
    size = sign * w
    if norm.p == math.inf:
        return sign * room, xp.sum(size * room, axis=-1)
    size = size * xp.sign(room)
    solve = fill if norm.p in (1, 2) else _fill_by_bisection
    step, price = solve(norm, size, room, rounds)
    a = xp.minimum(size, price * room ** (norm.p - 1))
    return sign * step, norm.dual.length(a) + xp.sum(room * (size - a), axis=-1)


def _fill_by_bisection(norm: Norm, size: Array, room: Array, rounds: int) -> tuple[Array, Array]:
    """`fill` for any p. s = min(room, (size / price)^(q - 1)) is found in logarithms, as it may underflow."""
    xp, d = namespace(size), size.shape[-1]
    top = xp.max(size, axis=-1, keepdims=True)
    logs = xp.log(xp.clip(ratio(size, top), 1e-30, None))
    most = room**norm.p * xp.sign(size)

    def powers(log_price: Array) -> Array:
        return xp.minimum(most, xp.exp(xp.clip(norm.q * (logs - log_price), -60, 0)))

    log_price = xp.full_like(top, math.log(d))  # too high for the ball to bind
    span = math.log(d / _LEAST_PRICE)
    for _ in range(_BISECTIONS_A_ROUND * rounds):
        span /= 2
        fits = xp.sum(powers(log_price - span), axis=-1, keepdims=True) < 1
        log_price = xp.where(fits, log_price - span, log_price)
    return powers(log_price) ** (1 / norm.p), top * xp.exp(log_price)


def _l1_price(size: Array, room: Array) -> Array:
    """The largest sizes use up their room one after another. This is the size at which the length ends."""
    xp, d = namespace(size), size.shape[-1]
    n_largest = 16  # mostly enough, and far quicker than a sort
    while True:
        order = largest_places(size, min(n_largest, d))
        largest = xp.take_along_axis(size, order, axis=-1)
        is_spent = xp.cumulative_sum(xp.take_along_axis(room, order, axis=-1), axis=-1) >= 1
        if n_largest >= d or xp.all(is_spent[..., -1] | (largest[..., -1] == 0)):
            return xp.max(xp.where(is_spent, largest, 0), axis=-1, keepdims=True)
        n_largest *= 8


def fill(norm: Norm, size: Array, room: Array, refills: int = _REFILLS) -> tuple[Array, Array]:
    """argmax size.s subject to ||s||_p <= 1 and 0 <= s <= room <= 1, and the price of its length.

    A feature uses all its room where its size exceeds price * room^(p - 1). Sizes without room must be 0.
    """
    xp, p = namespace(size), norm.p
    if p == math.inf:
        return room, xp.zeros_like(size[..., :1])
    if p == 1:
        price = _l1_price(size, room)
        side = xp.sign(size - price)  # as a number, since a selection is far slower
        tied = room * (1 - side * side)
        full = (room - tied + room * side) / 2
        left, shared = 1 - xp.sum(full, axis=-1, keepdims=True), xp.sum(tied, axis=-1, keepdims=True)
        return full + tied * ratio(left, xp.maximum(shared, left)), price
    # s^p = min(room^p, level size^q). Its sum is concave in the level, so Newton's steps climb to 1.
    top = xp.max(size, axis=-1, keepdims=True)
    tiny = float(xp.finfo(size.dtype).smallest_normal) ** 0.5  # keeps the level finite
    rate = (size / xp.where(top > 0, top, 1)) ** (1 / (p - 1))
    weight, most = rate**p, room**p
    level = 1 / xp.clip(xp.sum(weight, axis=-1, keepdims=True), 1, None)
    for _ in range(refills):
        spent = xp.minimum(level * weight, most)
        spare = xp.clip(1 - xp.sum(spent, axis=-1, keepdims=True), 0, None)
        level = level + spare / (xp.sum(weight * xp.sign(most - spent), axis=-1, keepdims=True) + tiny)
    return xp.minimum(level ** (1 / p) * rate, room), top * level ** (1 / p - 1)
