"""The points that a change can reach from each row, and the most that it adds to a linear score."""

import math
from dataclasses import dataclass, replace
from typing import Any

from elbowroom._arrays import Array, namespace
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import is_euclidean


@dataclass(frozen=True, eq=False)
class Reach:
    """The points x + radius * s with ||s||_p <= 1 and -down <= s <= up.

    `x`, `down` and `up` are (rows, features), and `radius` is (features,). `down` and `up` lie in [0, 1],
    and are None where nothing but the norm limits a step.
    """

    norm: Norm
    x: Array
    radius: Array
    down: Array = None
    up: Array = None

    def __getitem__(self, rows: Any) -> "Reach":
        down, up = (None, None) if self.up is None else (self.down[rows], self.up[rows])
        return replace(self, x=self.x[rows], down=down, up=up)

    def worst(self, w: Array, rounds: int) -> tuple[Array, Array]:
        """For each row's weights: the step that makes w.step greatest, and an upper bound on that gain.

        The bound is Lagrange's: ||a||_q + room.(|w| - a) holds for any 0 <= a <= |w|, and the best a attains
        it. So it is sound after any number of `rounds` of Newton's method, and exact once they converge.
        """
        xp, scaled = namespace(w), w * self.radius
        if self.up is None and is_euclidean(self.norm):  # the usual case, in a fifth of the time
            length = xp.sqrt(xp.vecdot(scaled, scaled))
            return scaled * self.radius / xp.where(length > 0, length, 1)[..., None], length
        if self.up is None:
            return self.norm.steepest(scaled) * self.radius, self.norm.dual.length(scaled)
        sign = xp.sign(scaled)
        size, room = sign * scaled, xp.maximum(sign * self.up, sign * -self.down)
        if self.norm.p == math.inf:
            return sign * room * self.radius, xp.vecdot(size, room)
        step, a = _in_order(size, room) if self.norm.p == 1 else _by_level(self.norm.p, size, room, rounds)
        return sign * step * self.radius, self.norm.dual.length(a) + xp.vecdot(room, size - a)


def _in_order(size: Array, room: Array) -> tuple[Array, Array]:
    """Under l1 the largest weights use up their room one after another."""
    xp = namespace(size)
    order = xp.argsort(-size, axis=-1, stable=False)
    spent = xp.cumulative_sum(xp.take_along_axis(room, order, axis=-1), axis=-1)
    last = xp.max(xp.take_along_axis(size, order, axis=-1) * (spent >= 1), axis=-1, keepdims=True)
    full, tied = room * (size > last), room * (size == last)
    left, shared = 1 - xp.sum(full, axis=-1, keepdims=True), xp.sum(tied, axis=-1, keepdims=True)
    return full + tied * left / xp.clip(xp.maximum(shared, left), 1e-30, None), xp.minimum(size, last)


def _by_level(p: float, size: Array, room: Array, rounds: int) -> tuple[Array, Array]:
    """step^p = min(room^p, level * size^q), whose sum is concave in the level: Newton's steps climb to 1."""
    xp = namespace(size)
    tiny = float(xp.finfo(size.dtype).smallest_normal) ** 0.5
    size = size * (room > 0)
    top = xp.max(size, axis=-1, keepdims=True) + tiny
    rate, most = (size / top) ** (p / (p - 1)), room**p
    level = 1 / (xp.sum(rate, axis=-1, keepdims=True) + tiny)
    for _ in range(rounds):
        wanted = level * rate
        missing = 1 - xp.sum(xp.minimum(wanted, most), axis=-1, keepdims=True)
        slope = xp.vecdot(rate, xp.astype(wanted < most, rate.dtype))[..., None]
        level = level + xp.clip(missing, 0, None) / (slope + tiny)
    return xp.minimum(level * rate, most) ** (1 / p), xp.minimum(size, top * (most / level) ** (1 - 1 / p))
