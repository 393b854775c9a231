"""Branch and bound on the input, for regions with few features (Wang et al. 2018).

Halving a box tightens every unit's interval at once, so all are bounded again in each box. The margin's
linear bound then clips the box to the part in which the polytope may still be reached, and that is halved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from elbowroom._arrays import Array
from elbowroom._models.graph.activations import Lines
from elbowroom._verify.network.ascent import Ascent, Constraints, Duals, ascend_margin
from elbowroom._verify.network.crown import Block, BlockLines, Bound, Relaxation, both_ends
from elbowroom._verify.network.frontier import Batch, Stack, failing_steps
from elbowroom._verify.network.settings import INPUT_SPLITTING
from elbowroom._verify.network.tightening import narrow
from elbowroom._verify.network.work import Work


@dataclass
class Boxes(Batch):
    lower: Array  # (boxes, 1, features)
    upper: Array
    low: Array  # (boxes, 1, units): the intervals that hold in each
    high: Array
    multipliers: Array  # of the faces, which are the only units that have any


def has_few_features(net: Relaxation) -> bool:
    """Whether to split the input, and not the activations."""
    n_features = net.region.n_movable
    n_unstable = int((~net.is_linear(net.low, net.high)).sum())
    is_few = 0 < n_features <= INPUT_SPLITTING.most_features
    return is_few and n_unstable >= INPUT_SPLITTING.units_a_feature * n_features


class InputSplitting:
    """The search for one polytope, whose faces are the last block of `net`."""

    def __init__(self, net: Relaxation, multipliers: Array, work: Work) -> None:
        self._net, self._work = net, work
        self._whole = Constraints.of(net, n_faces=len(net.blocks[-1].z))
        root = (net.region.lower, net.region.upper, net.low, net.high, multipliers)
        self._stack = Stack(Boxes(*(values[None, None].clone() for values in root)))

    def __iter__(self) -> Iterator[Array]:
        """After each batch, the steps in it that seem to fail. It ends once every box is refuted."""
        work = self._work
        size = min(INPUT_SPLITTING.n_boxes * work.batch_scale**2, work.batch(self._net.width))
        while self._stack:
            work.hold(len(self._stack) * self._net.n_units)
            boxes = self._stack.pop(size)
            net = replace(self._net, region=self._net.region.within(boxes.lower, boxes.upper))
            lines, variation = self._bound_units(net, boxes)
            constraints = self._whole._replace(low=boxes.low, high=boxes.high)
            start = Duals(net.first_slopes(lines), boxes.multipliers)
            found = ascend_margin(net, constraints, start, work, n_steps=INPUT_SPLITTING.n_steps)
            boxes.multipliers = found.multipliers.double()
            is_left = (found.bound.value <= 0) & (boxes.low <= boxes.high).all(dim=2)
            left = is_left.nonzero()[:, 0]
            if len(left):
                margins, steps = failing_steps(net, found, left)
                yield steps
                _clip(boxes, found.bound)
                features = _costliest_features(boxes, found, variation)
                left = left[margins.argsort(descending=True)]  # those nearest to failing are taken up first
                self._stack.push(self._halves(boxes[left], features[left]))

    def _bound_units(self, net: Relaxation, boxes: Boxes) -> tuple[list[BlockLines], Array]:
        """Bound the unstable units again, block by block and in place.

        It gives the new lines, and (boxes, units, features) how fast each unstable unit's z varies.
        """
        variation = boxes.low.new_zeros(len(boxes), net.n_units, net.n_features)
        lines: list[BlockLines] = []
        for block in net.blocks:
            low, high = boxes.low[..., block.units], boxes.high[..., block.units]
            is_unstable = ~block.activation.linear_part(low, high)[0][:, 0]
            # Boxes with about as many unstable units go together, since each costs as much as the worst.
            counts, order = is_unstable.sum(dim=1).sort(descending=True)
            start = 0
            while start < len(boxes) and counts[start] > 0:
                n_unstable = int(counts[start])
                stop = start + max(1, self._work.batch(net.before(block).width) // (2 * n_unstable))
                which = order[start:stop]
                units = is_unstable[which].to(low).topk(n_unstable, sorted=False).indices
                self._bound_some(net, block, lines, boxes, which, units, variation)
                start = stop
            lines.append(BlockLines(block.activation.lines(low, high)))
        return lines, variation

    def _bound_some(
        self,
        net: Relaxation,
        block: Block,
        lines: list[BlockLines],
        boxes: Boxes,
        which: Array,
        units: Array,
        variation: Array,
    ) -> None:
        """For `which` boxes, these (boxes, k) units of a block."""
        earlier = replace(net.before(block), region=net.region.within(boxes.lower[which], boxes.upper[which]))
        own_lines = [BlockLines(Lines(*(values[which] for values in own.plain))) for own in lines]
        bound = earlier.lower_bound(both_ends(block.z[units]), own_lines, self._work)
        low, high = boxes.low[which, 0, block.units], boxes.high[which, 0, block.units]
        narrow(low, high, units, bound.value)
        boxes.low[which, 0, block.units] = low
        boxes.high[which, 0, block.units] = high
        from_below, from_above = bound.on_step.abs().chunk(2, dim=1)
        variation[which[:, None], block.units.start + units] = from_below + from_above

    def _halves(self, boxes: Boxes, features: Array) -> Boxes:
        halves = boxes.doubled()
        upper = torch.arange(0, len(halves), 2, device=features.device)
        middle = (halves.lower + halves.upper)[upper, 0, features] / 2
        halves.lower[upper, 0, features] = middle
        halves.upper[upper + 1, 0, features] = middle
        return halves[~self._net.region.within(halves.lower, halves.upper).is_empty[:, 0]]


def _clip(boxes: Boxes, bound: Bound) -> None:
    """Shrink each box, in place, around its part in which the margin's linear bound is at most 0."""
    w = bound.on_step
    at_corner = bound.constant + torch.minimum(w * boxes.lower, w * boxes.upper).sum(dim=-1)
    reach = (-at_corner[..., None] / w.abs()).nan_to_num_(torch.inf, torch.inf, 0).clamp_(min=0)
    reach = reach.where(bound.value.isfinite()[..., None], torch.inf)
    upper = torch.where(w > 0, torch.minimum(boxes.upper, boxes.lower + reach), boxes.upper)
    boxes.lower = torch.where(w < 0, torch.maximum(boxes.lower, boxes.upper - reach), boxes.lower)
    boxes.upper = upper


def _costliest_features(boxes: Boxes, found: Ascent, variation: Array) -> Array:
    """What a unit's line loses is shared among the features, by their parts in the width of its interval."""
    width = boxes.upper - boxes.lower
    parts = variation * width
    parts /= parts.sum(dim=2, keepdim=True).clamp_(min=1e-300)
    direct = INPUT_SPLITTING.direct_weight * found.bound.on_step.abs() + 1e-30
    return (found.looseness @ parts + direct * width)[:, 0].argmax(dim=1)
