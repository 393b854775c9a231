"""From a network and a region to a `Relaxation`, one layer at a time."""

from dataclasses import dataclass

import torch

from elbowroom._adversarial.proofs.network.region import Region
from elbowroom._adversarial.proofs.network.relaxation import Relaxation, Rows
from elbowroom._adversarial.proofs.network.weights import Stage
from elbowroom._adversarial.proofs.network.work import Work
from elbowroom._arrays import Array


@dataclass(frozen=True)
class _Known:
    """A layer's outputs a = slope z + gain h, where h is that of its open `units`."""

    low: Array
    high: Array
    error: Array  # of z
    slope: Array
    units: Array
    gain: Array | float


def relax(stages: list[Stage], x: Array, unit: Array, region: Region, work: Work) -> tuple[Relaxation, Rows]:
    """The open units and the scores, for the points x + unit s with s in the region. `x` is float64."""
    return _Reduction(stages, x, unit, region, work).run()


class _Reduction:
    def __init__(self, stages: list[Stage], x: Array, unit: Array, region: Region, work: Work) -> None:
        self.stages, self.x, self.unit, self.work = stages, x, unit, work
        none, centre = unit[:0], x.to(unit)
        self.net = Relaxation(region, none, none)
        self.sizes = torch.maximum(region.below, region.above)  # of s and of the h so far
        low, high = centre - unit * region.below, centre + unit * region.above
        self.known = [_Known(low, high, none, none, none, 1)]

    def run(self) -> tuple[Relaxation, Rows]:
        for stage in self.stages[1:-1]:
            self._add(stage)
        last = self.stages[-1]
        return self.net, self._rows(
            last, self._intervals(last)[2], torch.arange(len(last.bias)).to(self.x.device)
        )

    def _add(self, stage: Stage) -> None:
        low, high, error = self._intervals(stage)
        leak, net = stage.leak, self.net

        def is_open(which: Array) -> Array:
            return (
                (high[which] >= low[which]) if leak is None else ((low < 0) & (high > 0) & (leak != 1))[which]
            )

        if not (low.isfinite() & high.isfinite()).all():
            raise OverflowError
        doubtful, found, lines = is_open(slice(None)).nonzero()[:, 0], [], net.lines(net.low, net.high)
        widest = max(net.width, *(len(known.low) for known in self.known))
        for which in doubtful.split(self.work.batch(widest)) if len(doubtful) else ():
            rows = self._rows(stage, error, which)
            if net.blocks:
                both = net.bound(Rows.join(rows, -rows), lines, net.first_slopes(lines)).value
                self.work.spend_on(net, 2 * len(rows))
                low[which] = torch.maximum(low[which], both[: len(rows)])
                high[which] = torch.minimum(high[which], -both[len(rows) :])
            found.append(rows[is_open(which)])
            self.work.hold(net.width * (len(net.low) + sum(map(len, found))))
        units = is_open(slice(None)).nonzero()[:, 0]
        if len(units):
            self.net = net.with_units(Rows.join(*found), low[units], high[units], leak is None)
            self.sizes = torch.cat(
                [self.sizes, torch.ones_like(high[units]) if leak is None else high[units]]
            )
        if leak is None:
            self.known.append(_Known(low.tanh(), high.tanh(), error, torch.zeros_like(low), units, 1))
            return
        ends = torch.stack([low, high, torch.zeros_like(low).clamp(low, high)])
        ends = ends.relu() + leak * ends.clamp(max=0)
        slope = torch.where(low >= 0, 1, leak)
        self.known.append(_Known(ends.amin(dim=0), ends.amax(dim=0), error, slope, units, 1 - leak[units]))

    def _intervals(self, stage: Stage) -> tuple[Array, Array, Array]:
        """Ends of z from those of its sources, and the allowance for its rounding."""
        low, high, size = stage.bias.clone(), stage.bias.clone(), stage.bias_size.clone()
        for source, matrix in stage.weights.items():
            a, b = self.known[source].low, self.known[source].high
            size += matrix.times(torch.maximum(-a, b), sizes=True)
            if source == 0:
                middle, w = matrix.times(self.x.to(a)), matrix.entries * self.unit[matrix.columns]
                down, up = (-self.net.region[matrix.columns].least(side)[0] for side in (w, -w))
            else:
                middle, down = matrix.times((a + b) / 2), matrix.times((b - a) / 2, sizes=True)
                up = down
            low, high = low + middle - down, high + middle + up
            self.work.spend(0, 2 * matrix.entries.numel() if source == 0 else matrix.entries.numel() // 4)
        # The centre and the half width are each a sum, so intervals round twice as often as rows do.
        error = stage.rounding * size
        return low - 2 * error, high + 2 * error, error

    def _rows(self, stage: Stage, error: Array, which: Array) -> Rows:
        """Some of a layer's z, carried back through the linear part of every activation before it."""
        pending = {source: matrix.rows(which) for source, matrix in stage.weights.items()}
        constant, error, columns = stage.bias[which].double(), error[which], []
        for k in range(len(self.known) - 1, 0, -1):
            known, before = self.known[k], self.stages[k]
            if k not in pending:
                columns.append(error.new_zeros(len(which), len(known.units)))
                continue
            weights = pending.pop(k)
            columns.append(weights[:, known.units] * known.gain)
            if before.leak is not None:
                weights = weights * known.slope
                constant += weights.double() @ before.bias.double()
                error = error + weights.abs() @ known.error
                for source, matrix in before.weights.items():
                    pulled = matrix.pull(weights)
                    pending[source] = pulled + pending[source] if source in pending else pulled
                    self.work.spend(len(which) * matrix.cost, weights.numel() // 4)
        weights = pending.get(0, error.new_zeros(len(which), len(self.x)))
        constant = (constant + weights.double() @ self.x).to(error)
        matrix = torch.cat([weights * self.unit, *columns[::-1]], dim=1)
        return Rows(matrix, constant, error, matrix.abs() @ self.sizes + constant.abs())
