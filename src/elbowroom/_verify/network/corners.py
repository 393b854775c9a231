"""What a chord saves at a corner of a box, as under l-inf.

A chord meets its ReLU only at the two corners where the unit's z is least and greatest. A bound is least at
some other corner s0, where most units are far from both ends. Let L.s + l <= z <= U.s + u, and let
`up` and `down` be the room that this leaves z at s0 inside its interval. With c the chord's slope,

    relu(z) <= chord(z) - gap (1 - rise(s) / up - fall(s) / down),   gap = min((1 - c) up, c down),

where rise(s) sums the positive terms of U.(s - s0), and fall(s) the negative ones of L.(s - s0). Both are
linear on the box. So the bound gains the gaps, and leaving s0 along a feature earns a price. That loses
nothing where the bound's own weight on the feature is the greater. These are the inequalities of Anderson et
al. (2020), carried to later layers through CROWN's bounds.
"""

from dataclasses import replace

import torch

from elbowroom._arrays import Array
from elbowroom._models.graph.activations import ReLU
from elbowroom._models.graph.activations.base import TINY
from elbowroom._verify.network.crown import Affine, Block, BlockLines, Bound, Relaxation, both_ends
from elbowroom._verify.network.settings import COUPLING
from elbowroom._verify.network.work import Work

_ROUNDING = 1e-9  # more than float64 loses in a sum of a million terms, as a share of their sizes


def suits_corners(block: Block) -> bool:
    """A unit that sees every feature gains little, and costs most."""
    return isinstance(block.activation, ReLU) and block.product.is_sparse


def with_ends(net: Relaxation, block: Block, work: Work) -> Block:
    """The block with L and -U: the linear functions of the step that lie below `both_ends` of its z."""
    earlier = net.before(block)
    lines = earlier.lines(earlier.low, earlier.high)
    batch = work.batch(earlier.width)
    matrix = net.low.new_empty(2, len(block.z), net.n_features)
    constant = net.low.new_empty(2, len(block.z))
    sizes = torch.maximum(-net.region.lower, net.region.upper)
    for start in range(0, len(block.z), batch):
        some = slice(start, start + batch)
        bound = earlier.lower_bound(both_ends(block.z[some]), lines, work)
        slack = _ROUNDING * (bound.on_step.abs() @ sizes + bound.constant.abs())
        matrix[:, some] = bound.on_step.unflatten(0, (2, -1))
        constant[:, some] = (bound.constant - slack).unflatten(0, (2, -1))
    constant = constant.flatten()
    return replace(block, ends=Affine(matrix.flatten(0, 1), constant, error=torch.zeros_like(constant)))


def saved_at_corner(net: Relaxation, bound: Bound, lines: list[BlockLines], work: Work) -> Array | float:
    """What may be added to each value of a `bound` that was found with these `lines`."""
    if all(block.ends is None for block in net.blocks):
        return 0.0
    lower, upper = net.region.lower, net.region.upper
    is_at_lower = bound.on_step > 0
    corner = torch.where(is_at_lower, lower, upper)
    saved = torch.zeros_like(bound.value)
    signed, sizes = torch.zeros_like(corner), torch.zeros_like(corner)
    for block, (own, _) in zip(net.blocks, lines, strict=True):
        if block.ends is None:
            continue
        product = block.ends.product
        work.spend(3 * saved.numel() * product.cost, saved.numel() * len(block.ends))
        least, negated_most = (product.forward(corner) + block.ends.constant).chunk(2, dim=-1)
        down, up = least - own.low, own.high + negated_most
        gap = torch.minimum((1 - own.chord) * up, own.chord * down).sub_(TINY).relu_()
        gain = gap.mul_(bound.on_units[..., block.units].neg().relu_()).mul_(COUPLING.corner_share)
        saved += gain.sum(dim=-1)
        prices = torch.cat([gain / down.clamp(min=TINY), gain / up.clamp(min=TINY)], dim=-1)
        product.add_backward(signed, prices)
        product.sizes.add_backward(sizes, prices)
    # Of each term, only the side that leads away from the corner and lowers it is priced.
    price = ((1 + _ROUNDING) * sizes - torch.where(is_at_lower, signed, -signed)) / 2
    lost = (price - bound.on_step.abs()).relu_() @ (upper - lower)
    return (saved - lost).fmax(saved.new_zeros(()))
