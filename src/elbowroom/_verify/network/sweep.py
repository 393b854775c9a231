"""A sweep: every unstable unit's interval is bounded again over the whole region, layer by layer.

Each end of an interval gets slopes of its own (alpha-CROWN), and then a small branch and bound of its own,
much as Tjeng et al. (2019) solve a program for each. In a deep network, a little off the early intervals
takes far more off the later ones, whose lines depend on them.
"""

from dataclasses import dataclass, replace

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Constraints, Duals, ascend
from elbowroom._verify.network.crown import Affine, Block, Relaxation, both_ends
from elbowroom._verify.network.frontier import Domains
from elbowroom._verify.network.settings import SWEEP
from elbowroom._verify.network.tightening import narrow
from elbowroom._verify.network.work import Work, work_of


@dataclass
class _Leaves(Domains):
    value: Array  # a lower bound on its end's function in each
    loosest: Array  # the unit at which it would be split


def sweep_work(net: Relaxation) -> float:
    """About what a sweep takes without any branching."""
    is_unstable = ~net.is_linear(net.low, net.high)
    total = 0.0
    for block in net.blocks[1:]:
        earlier = net.before(block)
        n_passes = 2 * int(is_unstable[block.units].sum()) * (2 * SWEEP.first_steps + 2)
        total += work_of(n_passes * earlier.n_weights, n_passes * earlier.width, 0)
    return total


class Sweep:
    """Branching goes on while each doubling of the leaves narrows the intervals by the share `least_gain`."""

    def __init__(self, work: Work, least_gain: float) -> None:
        self._work = work
        self._least_gain = least_gain
        self._branches = True  # until it fails to gain at all, as it then will in the later layers too
        self._deadline = work.used + SWEEP.branching_share * (work.limit - work.used)

    def tightened(self, net: Relaxation) -> Relaxation:
        net = replace(net, low=net.low.clone(), high=net.high.clone())
        for block in net.blocks[1:]:
            self._tighten(net, block)
        return net

    def _tighten(self, net: Relaxation, block: Block) -> None:
        earlier = net.before(block)
        low, high = net.low[block.units], net.high[block.units]
        is_unstable = ~block.activation.linear_part(low, high)[0]
        if not is_unstable.any():
            return
        for units in is_unstable.nonzero()[:, 0].split(max(1, self._work.batch(earlier.width) // 2)):
            bounds = self._lower_bounds(earlier, block, units, float((high - low)[units].sum()))
            narrow(low[None], high[None], units[None], bounds[None])

    def _lower_bounds(self, net: Relaxation, block: Block, units: Array, total_width: float) -> Array:
        """On `both_ends` of some of a block's units. Each end keeps splitting its own worst leaf."""
        ends = both_ends(block.z[units])[:, None]
        every = torch.arange(len(ends), device=units.device)
        whole = Constraints.of(net)
        slopes = net.first_slopes(net.lines(whole.low, whole.high))
        root = Domains(*whole[:4], slopes.float(), torch.zeros_like(slopes).float())
        leaves = self._bounded(net, ends, root[torch.zeros_like(every)], SWEEP.first_steps, rate=1)
        # Where in `leaves` each end's leaves are, shaped (ends, leaves of each).
        places = every[:, None]
        bounds = last_checked = leaves.value
        while self._branches and places.shape[1] < SWEEP.most_leaves and self._work.used < self._deadline:
            worst = leaves.value[places].argmin(dim=1)
            parents = leaves[places[every, worst]]
            cuts = net.cuts(parents.low, parents.high)[every, 0, parents.loosest]
            halves = parents.halves(parents.loosest, cuts)
            found = self._bounded(net, ends[every.repeat_interleave(2)], halves, SWEEP.n_steps, SWEEP.rate)
            found.value = torch.maximum(found.value, halves.value)
            leaves, places = _with_halves(leaves, places, worst, found)
            bounds = leaves.value[places].amin(dim=1)
            n_leaves = places.shape[1]
            if n_leaves >= SWEEP.first_check and n_leaves.bit_count() == 1:
                if (bounds - last_checked).sum() < self._least_gain * total_width:
                    self._branches = n_leaves > SWEEP.first_check
                    break
                last_checked = bounds
        return bounds

    def _bounded(self, net: Relaxation, ends: Affine, domains: Domains, n_steps: int, rate: float) -> _Leaves:
        constraints = domains.constraints()
        start = Duals(domains.slopes, domains.multipliers)
        found = ascend(net, ends, constraints, start, self._work, n_steps=n_steps, rate=rate)
        duals = found.slopes.float(), found.multipliers.float()
        return _Leaves(*constraints[:4], *duals, found.bound.value[:, 0], found.looseness[:, 0].argmax(dim=1))


def _with_halves(leaves: _Leaves, places: Array, worst: Array, halves: _Leaves) -> tuple[_Leaves, Array]:
    """One half of each end's worst leaf takes that leaf's place, and the other a new one."""
    every = torch.arange(len(places), device=places.device)
    new = places.numel() + every
    if len(leaves) == places.numel():  # room for as many again
        leaves = _Leaves.join([leaves, leaves])
    leaves[torch.stack([places[every, worst], new], dim=1).flatten()] = halves
    return leaves, torch.cat([places, new[:, None]], dim=1)
