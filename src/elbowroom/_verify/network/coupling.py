"""Tighter chords, from the fact that all the units face the same step.

CROWN lets every unit meet the step that is worst for it. `deviation` and `corners` take back part of that,
for a ball and for a box. Both add much to the first bounds' cost, so they come only once those fail.
"""

import math
from dataclasses import replace

from elbowroom._models.graph.activations import ReLU
from elbowroom._verify.network.corners import saved_at_corner, suits_corners, with_ends
from elbowroom._verify.network.crown import Block, Relaxation, both_ends
from elbowroom._verify.network.secants import Secants
from elbowroom._verify.network.settings import COUPLING
from elbowroom._verify.network.tightening import narrow
from elbowroom._verify.network.work import Work


def may_couple(net: Relaxation, work: Work) -> bool:
    region = net.region
    if not net.blocks or region.n_movable < COUPLING.least_features:
        return False
    if not work.fits(net.width * (net.n_features + net.n_units)):
        return False
    if region.norm.p == math.inf:
        return any(map(suits_corners, net.blocks))
    return isinstance(net.blocks[0].activation, ReLU)


def coupled(net: Relaxation, work: Work) -> Relaxation:
    """The same relaxation with tighter chords, and with the tighter intervals that follow from them."""
    net = replace(net, low=net.low.clone(), high=net.high.clone())
    secants = None if net.region.norm.p == math.inf else Secants(net, work)
    has_gained = False
    for k, block in enumerate(net.blocks):
        if has_gained and not block.product.is_sparse:  # a unit that sees few features would gain little
            _bound_again(net, block, work)
        tighter = None
        if secants is None:
            tighter = with_ends(net, block, work) if suits_corners(block) else None
        elif all(isinstance(earlier.activation, ReLU) for earlier in net.blocks[: k + 1]):
            tighter = _sharing(net, block, secants)
        if tighter is not None:
            net = replace(net, blocks=(*net.blocks[:k], tighter, *net.blocks[k + 1 :]))
            has_gained = True
    return net


def _sharing(net: Relaxation, block: Block, secants: Secants) -> Block | None:
    """The block with its deviation, unless that would save too little."""
    sharing = replace(block, deviation=secants.add(block, net.low[block.units], net.high[block.units]))
    lines = sharing.lines(net.low, net.high)
    pays = lines.expected.intercept.sum() < (1 - COUPLING.least_share) * lines.plain.intercept.sum()
    return sharing if pays else None


def _bound_again(net: Relaxation, block: Block, work: Work) -> None:
    earlier = net.before(block)
    lines = earlier.lines(earlier.low, earlier.high)
    low, high = net.low[block.units], net.high[block.units]
    unstable = (~block.activation.linear_part(low, high)[0]).nonzero()[:, 0]
    for start in range(0, len(unstable), work.batch(earlier.width)):
        units = unstable[start : start + work.batch(earlier.width)]
        bound = earlier.lower_bound(both_ends(block.z[units]), lines, work)
        values = bound.value + saved_at_corner(earlier, bound, lines, work)
        narrow(low[None], high[None], units[None], values[None])
