"""From a network and a region to a `Relaxation`, one layer at a time."""

from dataclasses import dataclass

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.region import Region
from elbowroom._verify.network.relaxation import Relaxation, Rows
from elbowroom._verify.network.weights import Stage
from elbowroom._verify.network.work import Work


@dataclass(frozen=True)
class _Known:
    """A layer's outputs, in [low, high], are slope z + gain h, with an h for each of its open `units`."""

    low: Array
    high: Array
    centre: Array  # what they are where s and every h are 0
    error: Array  # of z
    slope: Array
    units: Array
    gain: Array


def relax(stages: list[Stage], x: Array, unit: Array, region: Region, work: Work) -> tuple[Relaxation, Rows]:
    """The open units and the scores, for the points x + unit s with s in the region."""
    reduction = _Reduction(stages, x, unit, region, work)
    for stage in stages[1:-1]:
        reduction.add(stage)
    _, _, centre, error = reduction.intervals(stages[-1])
    return reduction.net, reduction.rows(
        stages[-1], centre, error, torch.arange(len(centre), device=x.device)
    )


class _Reduction:
    def __init__(self, stages: list[Stage], x: Array, unit: Array, region: Region, work: Work) -> None:
        self._stages, self._unit, self._work, none = stages, unit, work, x[:0]
        self.net = Relaxation(region, none, none)
        self._sizes = torch.maximum(region.below, region.above)  # of s and of the h so far
        self._known = [_Known(x - unit * region.below, x + unit * region.above, x, none, none, none, none)]

    def add(self, stage: Stage) -> None:
        """Intervals settle most units. The rest get linear bounds, and those that are still open are kept."""
        (low, high, centre, error), leak, net = self.intervals(stage), stage.leak, self.net
        if not (low.isfinite() & high.isfinite()).all():
            raise OverflowError

        def is_open() -> Array:
            return high >= low if leak is None else (low < 0) & (high > 0) & (leak != 1)

        doubtful, found, lines = is_open().nonzero()[:, 0], [], net.lines(net.low, net.high)
        widest = max(net.width, *(len(known.low) for known in self._known))
        for which in doubtful.split(self._work.batch(widest)) if len(doubtful) else ():
            rows = self.rows(stage, centre, error, which)
            if set(stage.weights) != {0}:
                both = net.bound(Rows.join(rows, -rows), lines, net.first_slopes(lines)).value
                self._work.spend_on(net, len(both))
                low[which] = torch.maximum(low[which], both[: len(rows)])
                high[which] = torch.minimum(high[which], -both[len(rows) :])
            found.append(rows[is_open()[which]])
            self._work.hold(net.width * (len(net.low) + sum(map(len, found))))
        units = is_open().nonzero()[:, 0]
        if leak is None:
            slope, gain, ends = 0 * low, 1 + 0 * low, torch.stack([low, high]).tanh()
        else:
            slope, gain = torch.where(low >= 0, 1, leak), 1 - leak
            ends = torch.stack([low, high, torch.zeros_like(low).clamp(low, high)])
            ends = ends.relu() + leak * ends.clamp(max=0)
        least, most = ends.aminmax(dim=0)
        self._known.append(_Known(least, most, slope * centre, error, slope, units, gain[units]))
        if len(units):
            self.net = net.with_units(Rows.join(*found), low[units], high[units], leak is None)
            self._sizes = torch.cat([self._sizes, gain[units] if leak is None else high[units]])

    def intervals(self, stage: Stage) -> tuple[Array, Array, Array, Array]:
        """The ends of z from those of its sources, its centre, and the allowance for its rounding."""
        low, high, centre, size = stage.bias, stage.bias, stage.bias, stage.bias_size
        for source, matrix in stage.weights.items():
            a, b, c = self._known[source].low, self._known[source].high, self._known[source].centre
            # The model rounds the outputs, and we round their centre and their distances from it.
            size = size + matrix.sizes @ (c.abs() + torch.maximum(b - c, c - a))
            centre = centre + (middle := matrix.weights @ c)
            if source == 0:
                w, region = matrix.entries * self._unit[matrix.columns], self.net.region[matrix.columns]
                down, up = -region.least(w)[0], -region.least(-w)[0]
            else:
                middle, down = matrix.weights @ ((a + b) / 2), (up := matrix.sizes @ ((b - a) / 2))
            low, high = low + middle - down, high + middle + up
            self._work.spend(4 * matrix.cost, matrix.entries.numel() if source == 0 else 0)
        # The middle and the half width are each a sum, so intervals round twice as often as rows do.
        error = stage.rounding * size
        return low - 2 * error, high + 2 * error, centre, error

    def rows(self, stage: Stage, centre: Array, error: Array, which: Array) -> Rows:
        """Some of a layer's z, carried back through the linear part of every activation before it."""
        pending = {source: matrix.rows_upright(which) for source, matrix in stage.weights.items()}
        constant, error, parts = centre[which], error[which], []
        for k in range(len(self._known) - 1, 0, -1):
            known, before = self._known[k], self._stages[k]
            if k not in pending:
                parts.append(error.new_zeros(len(known.units), len(which)))
                continue
            weights = pending.pop(k)
            parts.append(weights.index_select(0, known.units).mul_(known.gain[:, None]))
            if before.leak is not None:
                weights *= known.slope[:, None]
                for source, matrix in before.weights.items():
                    pulled = matrix.flipped @ weights
                    pending[source] = pulled.add_(pending[source]) if source in pending else pulled
                    self._work.spend(len(which) * matrix.cost, weights.numel() // 8)
                error = error + known.error @ weights.abs_()
        weights = pending[0] if 0 in pending else error.new_zeros(len(self._unit), len(which))
        matrix = torch.cat([weights.mul_(self._unit[:, None]), *parts[::-1]]).T.contiguous()
        return Rows(matrix, constant, error, matrix.abs() @ self._sizes + constant.abs())
