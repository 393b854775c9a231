"""What the kinds of branch and bound share: parts of a region, a stack of them, and the test of a point."""

from dataclasses import dataclass, fields
from typing import Any, Generic, Self, TypeVar

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Ascent, Constraints
from elbowroom._verify.network.crown import Relaxation


@dataclass
class Batch:
    """Tensors with one entry along their first axis for each part of the region."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def __setitem__(self, which: Any, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[which] = getattr(other, field.name)

    def doubled(self) -> Self:
        """Each part twice in a row, to become its two halves."""
        return type(self)(*(getattr(self, field.name).repeat_interleave(2, dim=0) for field in fields(self)))

    @classmethod
    def join(cls, batches: list[Self]) -> Self:
        return cls(*(torch.cat([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))


@dataclass
class Domains(Batch):
    """Parts in which each unit's z lies in an interval of their own. Arrays are (domains, 1, units)."""

    low: Array
    high: Array
    low_binds: Array  # whether the end was assumed, so that it needs a multiplier
    high_binds: Array
    slopes: Array  # the last that were found for its bound
    multipliers: Array

    def constraints(self, n_faces: int = 0) -> Constraints:
        return Constraints(self.low, self.high, self.low_binds, self.high_binds, n_faces)

    def halves(self, unit: Array, cut: Array) -> Self:
        """Each domain with one unit's z above its cut, and then below it."""
        halves = self.doubled()
        above = torch.arange(0, len(halves), 2, device=unit.device)
        halves.low[above, 0, unit] = cut
        halves.low_binds[above, 0, unit] = True
        halves.high[above + 1, 0, unit] = cut
        halves.high_binds[above + 1, 0, unit] = True
        return halves


Parts = TypeVar("Parts", bound=Batch)


class Stack(Generic[Parts]):
    """Last in, first out, so that the search goes deep and few parts wait."""

    def __init__(self, first: Parts) -> None:
        self._batches = [first]

    def __len__(self) -> int:
        return sum(map(len, self._batches))

    def push(self, batch: Parts) -> None:
        if len(batch):
            self._batches.append(batch)

    def pop(self, most: int) -> Parts:
        batches = [self._batches.pop()]
        while self._batches and sum(map(len, batches)) < most:
            batches.insert(0, self._batches.pop())
        joined = batches[0] if len(batches) == 1 else type(batches[0]).join(batches)
        if len(joined) <= most:
            return joined
        self.push(joined[:-most])
        return joined[-most:]


def failing_steps(net: Relaxation, found: Ascent, parts: Array) -> tuple[Array, Array]:
    """Run the network itself at the step that each of some parts' ascent has found.

    It gives the margins there, and the steps whose margin is within the allowance for rounding, least first.
    """
    steps = found.step[parts, 0]
    margins = net.forward(steps)[:, net.blocks[-1].units].amax(dim=1)
    order = margins.argsort()
    is_failing = margins <= found.bound.allowance[parts, 0]
    return margins, steps[order[is_failing[order]]]
