"""What both kinds of branch and bound share: a stack of the parts still open, and the test of a point."""

from dataclasses import dataclass, fields
from typing import Any, Generic, Self, TypeVar

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Ascent
from elbowroom._verify.network.crown import Relaxation


@dataclass
class Batch:
    """Tensors with one entry along their first axis for each part of the region."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def doubled(self) -> Self:
        """Each part twice in a row, to become its two halves."""
        return type(self)(*(getattr(self, field.name).repeat_interleave(2, dim=0) for field in fields(self)))

    @classmethod
    def join(cls, batches: list[Self]) -> Self:
        return cls(*(torch.cat([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))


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
