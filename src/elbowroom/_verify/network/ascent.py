"""Raising bounds by gradient ascent on the slopes of their lines and the multipliers of their splits."""

from dataclasses import dataclass

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.relaxation import Lines, Relaxation, Rows
from elbowroom._verify.network.work import Work

# Adam's steps, as shares of a slope's range. An ascent has only a few, so they start long and forget fast.
_FIRST_STEP, _LAST_STEP, _NEW_IN_MEAN, _NEW_IN_SQUARE = 0.45, 0.045, 0.5, 0.1
# The least points are corners, and their running mean tends to the relaxation's own least point.
_NEW_IN_POINT = 0.3


@dataclass(frozen=True)
class Ascent:
    value: Array  # the best bound met
    rose: Array  # whether the last bound is above the first
    slopes: Array
    multipliers: Array
    weight: Array  # of each h, at the end
    step: Array  # near where the relaxation is least


def ascend(
    net: Relaxation,
    rows: Rows,
    lines: Lines,
    start: tuple[Array, Array],
    pace: Array,
    n_steps: int,
    work: Work,
    goal: float = torch.inf,
    rate: Array | float = 1.0,
) -> Ascent:
    """Improve the slopes and multipliers of `start`, until every bound is above `goal`. All are sound.

    Only limits of `lines` that are tighter than the network's get multipliers, which move at `pace`. The
    gradients come from one pass forward through the lines, from the step at which a bound is least.
    """

    def pair(first: Array, second: Array) -> Array:
        return torch.stack(torch.broadcast_tensors(first.expand(len(rows), len(net.low)), second))

    zero = torch.zeros_like(lines.low)
    floor = pair(lines.least, zero.masked_fill(lines.low > net.low, -torch.inf))
    ceiling = pair(lines.most, zero.masked_fill(lines.high < net.high, torch.inf))
    both, paces = pair(*start).clamp_(floor, ceiling), pair(lines.most - lines.least, pace) * rate
    gradient, mean, square = (torch.zeros_like(both) for _ in range(3))
    bound = net.bound(rows, lines, *both)
    first, best, step = bound.value, bound.value, bound.step
    for k in range(n_steps if net.blocks else 0):
        work.spend_on(net, 2 * len(rows))
        if (best > goal).all():
            break
        z = net.forward(bound.step, bound)[1]
        torch.mul(bound.weight.clamp(min=0), z, out=gradient[0])
        for block, (_, _, touch) in zip(net.blocks, bound.parts, strict=True):
            if block.curved:
                gradient[0][:, block.units] = bound.weight[:, block.units] * (z[:, block.units] - touch)
        side = both[1].sign()
        limit = torch.lerp(lines.low, lines.high, side.clamp(min=0))
        torch.sub(z, torch.lerp(z.clamp(lines.low, lines.high), limit, side.abs_()), out=gradient[1])
        mean.lerp_(gradient, max(1 / (k + 1), _NEW_IN_MEAN))
        square.lerp_(gradient.square_(), max(1 / (k + 1), _NEW_IN_SQUARE))
        size = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** (k / n_steps)
        both.addcmul_(mean * paces, square.add(1e-30).rsqrt_(), value=size).clamp_(floor, ceiling)
        bound = net.bound(rows, lines, *both)
        best, step = torch.maximum(best, bound.value), step.lerp(bound.step, max(1 / (k + 2), _NEW_IN_POINT))
    return Ascent(best, bound.value > first, both[0], both[1], bound.weight, step)
