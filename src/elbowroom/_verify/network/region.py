"""The steps that a proof must cover, and the least of a linear function over them."""

import math
from dataclasses import dataclass

import torch

from elbowroom._arrays import Array
from elbowroom._norm import Norm

# Any level gives a sound bound, and after this many steps it is all but the best one.
_NEWTON_STEPS, _BISECTIONS = 3, 13
_LEAST = 1e-7  # weights below this share of the greatest may be bounded by the box alone


@dataclass(frozen=True)
class Region:
    """Steps s with ||s||_p <= radius and -below <= s <= above. No limit exceeds the radius."""

    norm: Norm
    radius: float
    below: Array
    above: Array

    def __getitem__(self, features: Array) -> "Region":
        return Region(self.norm, self.radius, self.below[features], self.above[features])

    def least(self, w: Array) -> tuple[Array, Array]:
        """A lower bound on w.s for each row of `w`, and a step that all but attains it.

        For any 0 <= v <= |w|, Hoelder's inequality gives -w.s <= radius ||v||_q + room.(|w| - v), where room
        is the limit on the side that lowers w.s. The best v caps |w| where the step has used up its room.
        """
        sign, size = w.sign(), w.abs()
        room = torch.lerp(self.above, self.below, sign.clamp(min=0))
        if self.norm.p == math.inf:
            return -torch.linalg.vecdot(size, room), -sign * room
        size *= room.sign()
        top = size.amax(dim=1, keepdim=True).clamp_(min=torch.finfo(w.dtype).tiny)
        size /= top
        fill = {1.0: self._fill_in_order, 2.0: self._fill_by_newton}.get(self.norm.p, self._fill_by_bisection)
        v, step = fill(size, room / self.radius)
        dual = torch.linalg.vector_norm(v, dim=1) if self.norm.p == 2 else self.norm.dual.length(v)
        most = self.radius * dual + torch.linalg.vecdot(size - v, room)
        return -most * top[:, 0], step.mul_(sign).mul_(-self.radius)

    def _fill_in_order(self, size: Array, room: Array) -> tuple[Array, Array]:
        """Under l1 the largest weights use up their room one after another."""
        d, n = size.shape[1], 16
        while True:
            weights, order = size.topk(min(n, d), dim=1)
            rooms = room.gather(1, order)
            used = rooms.cumsum(dim=1)
            if n >= d or ((used[:, -1] >= 1) | (weights[:, -1] == 0)).all():
                break
            n *= 4
        level = (weights * (used >= 1)).amax(dim=1, keepdim=True)
        step = torch.minimum(rooms, (1 - used + rooms).clamp_(min=0))
        return torch.minimum(size, level), torch.zeros_like(size).scatter_(1, order, step)

    def _fill_by_newton(self, size: Array, room: Array) -> tuple[Array, Array]:
        """Under l2, s^2 = min(room^2, level w^2). Its sum is concave in the level, so Newton climbs to 1."""
        rate, full = size.square(), room.square()
        level = 1 / rate.sum(dim=1, keepdim=True).clamp_(min=1)
        for _ in range(_NEWTON_STEPS):
            spare = torch.addcmul(full, rate, level, value=-1).clamp_(min=0)
            missing = 1 - (full - spare).sum(dim=1, keepdim=True)
            level += missing.clamp_(min=0) / torch.linalg.vecdot(rate, spare.sign_())[:, None].add_(_LEAST**2)
        return torch.minimum(size, room * level.rsqrt()), torch.minimum(room, size * level.sqrt())

    def _fill_by_bisection(self, size: Array, room: Array) -> tuple[Array, Array]:
        """s = min(room, (w / level)^(q - 1)), on a logarithmic scale, as the powers may underflow."""
        p, q, full, logs = self.norm.p, self.norm.q, room**self.norm.p, size.log()
        level = torch.full_like(size[:, :1], math.log(size.shape[1]))  # too high for the ball to bind

        def powers(level: Array) -> Array:
            return torch.minimum(full, (logs - level).mul_(q).clamp_(-60, 0).exp_())

        span = math.log(size.shape[1] / _LEAST)
        for _ in range(_BISECTIONS):
            span /= 2
            level -= span * (powers(level - span).sum(dim=1, keepdim=True) < 1)
        return torch.minimum(size, level.exp() * room ** (p - 1)), powers(level) ** (1 / p)
