"""What a chord saves when the units must share the length of one step.

A chord lies above a ReLU by most at the kink, and meets it only where the whole length of the step is spent
on that one unit. CROWN charges every unit for that at once. But if |z - z0| <= G.|s|, with z0 the unit's
value at the row, then because the ReLU is convex

    relu(z) <= chord(z) - saving + price G.|s|,

where `saving` is the chord's gap at z0, and `price` lets that gap close by the nearer end of the interval. A
bound that weighs the chords by k thus gains k.saving, and loses the greatest (k price G).|s| in the region.
Under an lp norm with p finite, the loss is far the smaller where the units look at different features, as in
a convolution. Under l1 it can be so in any layer. `secants` finds G.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from elbowroom._arrays import Array
from elbowroom._models.graph.activations.base import TINY, Lines
from elbowroom._verify.network.matrices import Product
from elbowroom._verify.network.settings import COUPLING


class Offer(NamedTuple):
    """For each unit of a block, on some intervals. All are 0 for a unit that keeps its plain chord."""

    saving: Array
    price: Array
    expected: Array  # the saving, less the price of a step that is spread evenly


@dataclass(frozen=True)
class Deviation:
    """A block's z lies within G |s| + slack of `at_row`.

    G is held in float32. It is large enough to allow for the rounding of its own product with the prices.
    """

    at_row: Array
    g: Product
    slack: Array  # for the rounding of z
    typical: Array  # G |s| for a step that is spread evenly

    def offer(self, lines: Lines) -> Offer:
        at_row, slack, typical = (values.to(lines.low) for values in (self.at_row, self.slack, self.typical))
        gap = torch.addcmul(lines.intercept, lines.chord, at_row) - at_row.relu()
        room = torch.minimum(lines.high - at_row, at_row - lines.low)
        price = gap.relu_() / room.clamp(min=TINY)
        price *= room > slack + COUPLING.least_gain * typical + TINY
        saving = price * (room - slack)
        return Offer(saving, price, torch.addcmul(saving, price, typical, value=-1))
