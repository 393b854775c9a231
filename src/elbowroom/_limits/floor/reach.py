"""The points that a change can reach from each row, and the most that it adds to a linear score."""

import math
from dataclasses import dataclass, replace
from typing import Any

from elbowroom._arrays import Array, namespace
from elbowroom._norm import Norm
from elbowroom._norm.ascent import fill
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
        size = size * (room > 0)
        step, price = fill(self.norm, size, room, rounds)
        a = xp.minimum(size, price * room ** (self.norm.p - 1))
        return sign * step * self.radius, self.norm.dual.length(a) + xp.vecdot(room, size - a)
