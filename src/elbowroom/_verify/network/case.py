"""The case that one rival wins somewhere in a region, and two ways to rule it out."""

from dataclasses import replace

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Ascent, ascend
from elbowroom._verify.network.pieces import shortest_step
from elbowroom._verify.network.relaxation import Lines, Relaxation, Rows
from elbowroom._verify.network.work import Work

# Many short ascents prove more in a given time than a few long ones, since each starts from the last.
_LEAD_STEPS, _UNIT_STEPS = 6, 4
# A round narrows this many units. Once it gains under this share of the gap, branching pays better.
_NARROWED, _STALLED = 32, 0.05
# A multiplier's start and pace, in units that make its term range as widely as the function that is bounded.
_LEAD_START, _LEAD_PACE, _SPLIT_PACE = 0.8, 1.5, 0.5
# A domain's steps shorten when they overshoot, without which a bound just above 0 is never reached.
_FASTER, _SLOWER, _SLOWEST = 1.2, 0.6, 1e-3
_DESCENDANTS = 4  # a domain that is waiting leads to at least about this many
_PROGRAM = 8  # a linear program's work, in the calls for one layer
_DOMAINS = 256  # in a batch on a CPU: beyond this the calls cost little, and the search only grows broader


class Found(Exception):
    """A step at which the rival wins."""

    def __init__(self, step: Array) -> None:
        self.step = step


class Case:
    """`leads` are the other classes' scores less the rival's, the likeliest first. All are 0 or less here.

    A lower bound above 0 on the first lead rules the case out. Both methods may raise `Found`.
    """

    def __init__(self, net: Relaxation, leads: Rows, slopes: Array, work: Work) -> None:
        self._work, self._lead, self._n = work, leads[:1], len(net.low)
        # The leads become units that feed nothing, so that the assumption is one more split.
        far = leads.size + leads.error + 1
        self._net = net.with_units(leads, -far, far, curved=False)
        self._low, self._high = self._net.low.clone(), torch.cat([net.high, 0 * far])
        self._start = torch.cat([slopes, 0 * far])[None], torch.zeros_like(self._low)[None]
        self._pace = torch.zeros_like(self._low)
        self._pace[self._n + 1 :] = 1

    def narrow(self) -> bool:
        """Narrow the most harmful units' intervals to the points where the rival may win. That tightens their
        lines, which leaves fewer such points, and so on. Whether it ends with none."""
        n, before = self._n, -torch.inf
        at_row = float(self._net.forward(torch.zeros_like(self._net.region.below)[None])[1][0, n])
        while True:
            net, lines = self._net, self._net.lines(self._low, self._high)
            root = self._ascend(lines, self._start, self._pace)
            self._start, self._weight = (root.slopes, root.multipliers), root.weight[0]
            value, harm = float(root.value), self._harm(root, lines)[0]
            if value > 0 or value <= (1 - _STALLED) * before or not harm.any():
                return value > 0
            before, units = value, harm.topk(min(_NARROWED, int((harm > 0).sum()))).indices.sort().values
            scale = ((net.high - net.low)[units] / (2 * (abs(at_row) - value))).repeat(2)[:, None]
            start, pace = scale.new_zeros(2, len(scale), len(net.low))
            start[:, n:], pace[:, n:] = _LEAD_START * scale * root.multipliers[:, n:], _LEAD_PACE * scale
            start[:, n] = _LEAD_START * scale[:, 0]
            rows = Rows.join(net.rows(units), -net.rows(units))
            ends = ascend(net, rows, lines, (root.slopes, start), pace, _UNIT_STEPS, self._work).value
            self._low[units] = torch.maximum(self._low[units], ends[: len(units)])
            self._high[units] = torch.minimum(self._high[units], -ends[len(units) :])
            if (self._low > self._high).any():
                return True
            # A ReLU that stays open needs no multiplier. Other lines hold only inside the new limits.
            kinked = (self._low < 0) & (self._high > 0) & ~net.curved
            self._net = replace(
                net, low=self._low.where(kinked, net.low), high=self._high.where(kinked, net.high)
            )

    def branch(self) -> bool:
        """After `narrow`: split each domain at its most harmful unit, worst domain first, until none is left.

        False if the domains outgrow memory, or the work that is left.
        """
        net, work, lines = self._net, self._work, self._net.lines(self._low, self._high)
        width, size = (self._high - self._low).clamp(min=1e-30), self._weight.abs()
        pace = _SPLIT_PACE * (size + (size * width)[lines.most > lines.least].mean().nan_to_num() / width)
        pace[self._n :] = _SPLIT_PACE * self._pace[self._n :]
        # A domain is its units' low ends, high ends, slopes, multipliers and rates of ascent.
        pending = [
            torch.stack(
                [self._low[None], self._high[None], *self._start, torch.ones_like(width)[None]], dim=1
            )
        ]
        batch = min(_DOMAINS * work.batch_scale**2, work.batch(net.width))
        began, done = work.used, 0
        while pending:
            domains = pending.pop()
            while pending and len(domains) < batch:
                domains = torch.cat([pending.pop(), domains])
            pending += [domains[:-batch].clone()] if len(domains) > batch else []
            low, high, *start, rate = (part.contiguous() for part in domains[-batch:].unbind(dim=1))
            lines = net.lines(low, high)
            found = self._ascend(lines, (start[0], start[1]), pace, rate)
            rate = (rate * torch.where(found.rose, _FASTER, _SLOWER)[:, None]).clamp_(_SLOWEST, 1)
            left = found.value.argsort(descending=True)[int((found.value > 0).sum()) :]
            harm, unit = self._harm(found, lines)[left].max(dim=1)
            kept = torch.stack([low, high, found.slopes, found.multipliers, rate], dim=1)[left]
            # Where the network is linear there is nothing to split, and the multipliers need more steps.
            parts = kept[harm <= 0], self._halves(kept[harm > 0], unit[harm > 0])
            if len(parts[0]):
                self._search(parts[0][-1, 0] >= 0)
            pending += [part for part in parts if len(part)]
            held, done = sum(map(len, pending)), done + len(low)
            hopeless = (
                done > batch and _DESCENDANTS * held * (work.used - began) / done > work.limit - work.used
            )
            if hopeless or not work.fits(held * domains[0].numel()):
                return False
        return True

    def _halves(self, domains: Array, unit: Array) -> Array:
        """A ReLU is split at its kink, and a tanh in the middle."""
        each, halves = torch.arange(len(unit), device=unit.device), domains[:, None].repeat(1, 2, 1, 1)
        cut = self._net.curved[unit] * (domains[each, 0, unit] + domains[each, 1, unit]) / 2
        halves[each, 0, 0, unit], halves[each, 1, 1, unit] = cut, cut
        return halves.flatten(0, 1)

    def _ascend(
        self, lines: Lines, start: tuple[Array, Array], pace: Array, rate: Array | float = 1.0
    ) -> Ascent:
        rows = self._lead[[0] * len(start[0])]
        found = ascend(self._net, rows, lines, start, pace, _LEAD_STEPS, self._work, 0, rate)
        z = self._net.forward(found.step)[1]
        lead, best = z[:, self._n :].amax(dim=1).min(dim=0)
        if lead < 0:
            self._search(z[best] > 0)
            raise Found(found.step[best])
        return found

    def _search(self, active: Array) -> None:
        self._work.spend(0, 0, _PROGRAM)
        if (step := shortest_step(self._net, active, len(active) - self._n)) is not None:
            raise Found(step)

    def _harm(self, found: Ascent, lines: Lines) -> Array:
        """About how far each unit's line can lie from its activation, times its weight in the bound."""
        size, bend = found.weight.abs(), (lines.most - lines.least) * (lines.high - lines.low) / 4
        # A ReLU's lower line costs nothing at its best slope, so it counts only when no chord is left.
        return torch.where(
            self._net.curved, size * bend, (size * 1e-3 - found.weight.clamp(max=0)) * lines.intercept
        )
