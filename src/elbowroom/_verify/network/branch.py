"""Branch and bound on the activations (Bunel et al. 2020): show that no point of a region is in a polytope.

A domain is the part of the region in which every unit's z lies in an interval of the domain's own. It is
refuted once its margin has a lower bound above 0, or one of its intervals is empty. Until then, either its
intervals are tightened or one of them is split in two, whichever promises to save more work.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Constraints, Duals, ascend_margin, for_searching
from elbowroom._verify.network.crown import Affine, Multipliers, Relaxation
from elbowroom._verify.network.frontier import Domains, Stack, failing_steps
from elbowroom._verify.network.pieces import solve_piece, suits_programs
from elbowroom._verify.network.settings import BRANCHING, FINE_BRANCHING, PIECES, TIGHTENING
from elbowroom._verify.network.tightening import Tightener
from elbowroom._verify.network.work import Work, work_of


@dataclass
class _Nodes(Domains):
    """Domains, with what the search has learnt of each."""

    promise: Array  # for each unit: of tightening it again, from 0 to 1
    rate: Array  # of the ascent
    gain: Array  # what a round of tightening is expected to add to the bound
    before: Array  # the bound before the last round, or -inf if there has been a split since


class UnitSplitting:
    """The search for one polytope, whose faces are the last block of `net`."""

    def __init__(self, net: Relaxation, slopes: Array, multipliers: Array, work: Work) -> None:
        self._net, self._work = net, work
        self._settings = FINE_BRANCHING if suits_programs(net) else BRANCHING
        self._n_faces = len(net.blocks[-1].z)
        self._tightener = Tightener(net, work)
        self._was_linear = net.is_linear(net.low, net.high)
        at_row = net.forward(torch.zeros_like(net.region.unit)[None])
        self._margin_at_row = float(at_row[0, -self._n_faces :].max().abs())
        n_free = work_of(0, 0, len(net.blocks) + 1) / work_of(net.n_weights, net.width, 0)
        self._n_free = min(BRANCHING.free_domains, BRANCHING.free_share * n_free)
        whole = Constraints.of(net, self._n_faces)
        one = net.low.new_ones(1)
        root = _Nodes(
            whole.low,
            whole.high,
            whole.low_binds,
            whole.high_binds,
            slopes.float()[None, None],
            multipliers.float()[None, None],
            promise=torch.ones_like(whole.low, dtype=torch.float32),
            rate=one.float(),
            gain=torch.inf * one,
            before=-torch.inf * one,
        )
        self._stack = Stack(root)

    def __iter__(self) -> Iterator[Array]:
        """After each batch, the steps in it that seem to fail. It ends once every domain is refuted."""
        net, work = self._net, self._work
        size = min(BRANCHING.n_domains * work.batch_scale**2, work.batch(net.width))
        while self._stack:
            work.hold(len(self._stack) * net.n_units)
            domains = self._stack.pop(size)
            constraints = domains.constraints(self._n_faces)
            rate = domains.rate[:, None, None]
            duals = Duals(domains.slopes, domains.multipliers)
            found = ascend_margin(net, constraints, duals, work, n_steps=self._settings.n_steps, rate=rate)
            domains.slopes = found.slopes.float()
            domains.multipliers = found.multipliers.float()
            change = torch.where(found.rose[:, 0], BRANCHING.faster, BRANCHING.slower)
            domains.rate = (domains.rate * change).clamp_(BRANCHING.slowest, 1)
            value = found.bound.value[:, 0]
            # The worst come last, so that they are taken up first.
            left = value.argsort(descending=True)[int((value > 0).sum()) :]
            if len(left):
                yield failing_steps(net, found, left)[1]
                yield from self._refine(domains[left], value[left], found.looseness[left, 0])

    def _refine(self, domains: _Nodes, value: Array, looseness: Array) -> Iterator[Array]:
        """Put back what becomes of domains that were not refuted."""
        is_tight = looseness.amax(dim=1) <= 0
        pays = _tightening_pays(domains, value, looseness, self._settings.round_cost)
        to_tighten = pays & ~is_tight
        to_split = ~pays & ~is_tight
        if is_tight.any():
            yield from self._solve(domains[is_tight])
        if to_split.any():
            self._stack.push(self._split(domains[to_split], looseness[to_split]))
        if to_tighten.any():
            self._stack.push(self._tighten(domains[to_tighten], value[to_tighten], looseness[to_tighten]))

    def _solve(self, domains: _Nodes) -> Iterator[Array]:
        """There is nothing to split, so the multipliers need more steps, or a linear program."""
        net = self._net
        self._stack.push(domains)
        if not suits_programs(net):
            return
        is_linear = net.is_linear(domains.low, domains.high).all(dim=2)[:, 0]
        for k in is_linear.nonzero()[-PIECES.n_programs :, 0].tolist():
            found = solve_piece(net, domains.low[k, 0], domains.high[k, 0], self._work)
            if found is None:
                continue
            if found.length <= net.region.radius:
                yield found.step[None]
            # An empty piece needs no face, but the faces' multipliers must sum to 1.
            on_faces = found.multipliers[-self._n_faces :]
            on_faces += 1e-9 * found.multipliers.abs().max() + 1e-30
            domains.multipliers[k, 0] = found.multipliers / on_faces.sum()

    def _tighten(self, domains: _Nodes, value: Array, looseness: Array) -> _Nodes:
        """One round, at the loosest units that have not had one lately."""
        n_units = min(TIGHTENING.n_units, int((looseness > 0).sum(dim=1).max()))
        units = (looseness * domains.promise[:, 0]).topk(n_units).indices
        domains.promise += TIGHTENING.recovery * (1 - domains.promise)
        domains.promise[:, 0].scatter_(1, units, TIGHTENING.spent)
        scale = TIGHTENING.first_multiplier / (self._margin_at_row - value + 1e-30)
        multipliers = scale[:, None, None] * domains.multipliers
        self._tightener.tighten(domains.constraints(self._n_faces), units, domains.slopes, multipliers)
        # The line of a unit that has become linear no longer keeps its z on its side of the kink.
        has_settled = self._net.is_linear(domains.low, domains.high) & ~self._was_linear
        is_above = domains.low >= self._net.cuts(self._net.low, self._net.high)
        domains.low_binds |= has_settled & is_above
        domains.high_binds |= has_settled & ~is_above
        domains.before = value
        return domains[(domains.low <= domains.high).all(dim=2)[:, 0]]

    def _split(self, domains: _Nodes, looseness: Array) -> _Nodes:
        """Halve each domain at the best of its loosest few units, and at the next best while that is free."""
        loosest, candidates = looseness.topk(min(BRANCHING.n_candidates, looseness.shape[1]))
        cuts = self._net.cuts(domains.low, domains.high)[:, 0].gather(1, candidates)
        scores = self._look_ahead(domains, candidates, cuts).masked_fill(loosest <= 0, -torch.inf)
        order = scores.argsort(dim=1, descending=True, stable=True)
        domains.before.fill_(-torch.inf)
        candidates, cuts = candidates.gather(1, order), cuts.gather(1, order)
        for k in range(int((loosest > 0).sum(dim=1).min())):
            if k > 0 and len(self._stack) + 2 * len(domains) > self._n_free:
                break
            domains = domains.halves(
                candidates[:, k].repeat_interleave(2**k), cuts[:, k].repeat_interleave(2**k)
            )
        return domains

    def _look_ahead(self, domains: _Nodes, units: Array, cuts: Array) -> Array:
        """For (domains, k) splits, the sum of one quick bound on each half.

        This is filtered smart branching (De Palma et al. 2021).
        """
        net = for_searching(self._net)
        k = units.shape[1]
        low = domains.low.to(net.low).repeat(1, 2 * k, 1)
        high = domains.high.to(net.low).repeat(1, 2 * k, 1)
        low[:, :k].scatter_(2, units[..., None], cuts[..., None].to(low))
        high[:, k:].scatter_(2, units[..., None], cuts[..., None].to(low))
        lines = net.lines(low, high)
        slopes = domains.slopes.to(low).clamp(*net.slope_range(lines))
        held = domains.multipliers.any(dim=0)[0].nonzero()[:, 0]
        multipliers = Multipliers(
            held, domains.multipliers[..., held].to(low), low[..., held], high[..., held]
        )
        value = net.lower_bound(Affine.zero(low[..., 0]), lines, self._work, slopes, multipliers).value
        return value[:, :k] + value[:, k:]


def _tightening_pays(domains: _Nodes, value: Array, looseness: Array, round_cost: float) -> Array:
    """Whether a round of tightening saves more nodes than it costs. It updates each domain's expected gain.

    A split gains about a fixed share of what the loosest unit loses. So a domain whose bound is `gap` below 0
    needs nodes = 2^(growth gap / loosest), and a round saves nodes (1 - 2^(-growth gain / loosest)) of them.
    No tree is deeper than the number of loose units.
    """
    loosest = looseness.amax(dim=1)
    was_tightened = domains.before > -torch.inf
    gain = torch.where(was_tightened, value - domains.before, domains.gain * BRANCHING.regain)
    least_gain = BRANCHING.least_gain * loosest
    # A gain that has stalled is kept just below the least, so that a few splits bring it back.
    domains.gain = gain.nan_to_num_(0, torch.inf).clamp_(min=least_gain / BRANCHING.regain**2)
    n_nodes = torch.exp2(torch.minimum(BRANCHING.growth * -value / loosest, (looseness > 0).sum(dim=1)))
    n_saved = n_nodes * (1 - torch.exp2(-BRANCHING.growth * domains.gain / loosest))
    return (n_saved > round_cost) & (domains.gain > least_gain)
