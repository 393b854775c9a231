"""Tightening the units' intervals, by bounding their z again with slopes of their own (alpha-CROWN).

In the search for one polytope, an interval need hold only where the outputs lie in that polytope, so each
bound also gets a multiplier on every face (Kotha et al. 2023). Tighter intervals give tighter lines, which
leave fewer such points, and so on. That often ends with none, and then no split is needed.
"""

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.ascent import Constraints, Duals, ascend
from elbowroom._verify.network.crown import Relaxation, both_ends
from elbowroom._verify.network.settings import TIGHTENING
from elbowroom._verify.network.work import Work


class Tightener:
    """Remembers the slopes and multipliers that last served each end of each interval, in any domain."""

    def __init__(self, net: Relaxation, work: Work) -> None:
        self._net, self._work = net, work
        n = net.n_units
        work.hold(n * n // 2)
        self._slopes = net.low.new_empty(2 * n, n, dtype=torch.float32)
        self._multipliers = torch.empty_like(self._slopes)
        self._is_known = net.low.new_zeros(2 * n, dtype=torch.bool)

    def tighten(self, constraints: Constraints, units: Array, slopes: Array, multipliers: Array) -> None:
        """Tighten `constraints` in place at (domains, k) units, the earliest first.

        An end that is new starts from these (domains, 1, units) slopes, and from these multipliers times the
        width of its interval.
        """
        batch = self._work.batch(self._net.width)
        n_units = min(units.shape[1], max(1, batch // 2))
        n_domains = max(1, batch // (2 * n_units))
        for start in range(0, len(units), n_domains):
            part = slice(start, start + n_domains)
            for some in units[part].sort().values.split(n_units, dim=1):
                self._tighten(constraints.of_domains(part), some, slopes[part], multipliers[part])

    def _tighten(self, constraints: Constraints, units: Array, slopes: Array, multipliers: Array) -> None:
        net = self._net
        low, high = constraints.low[:, 0], constraints.high[:, 0]
        width = (high - low).gather(1, units).repeat(1, 2)[..., None]
        ends = torch.cat([units, units + net.n_units], dim=1)
        is_known = self._is_known[ends][..., None]
        slopes = self._slopes[ends].where(is_known, slopes.float())
        multipliers = self._multipliers[ends].where(is_known, multipliers.float() * width.float())
        objective = both_ends(net.z[units])
        start = Duals(slopes, multipliers)
        found = ascend(
            net, objective, constraints, start, self._work, n_steps=TIGHTENING.n_steps, rate=TIGHTENING.rate
        )
        self._slopes[ends] = found.slopes.float()
        self._multipliers[ends] = found.multipliers.float()
        self._is_known[ends] = True
        narrow(low, high, units, found.bound.value)


def narrow(low: Array, high: Array, units: Array, bounds: Array) -> None:
    """Intersect (domains, units) intervals, in place, with bounds on `both_ends` of (domains, k) units."""
    new_low, negated_high = bounds.chunk(2, dim=1)
    low.scatter_reduce_(1, units, new_low, "amax")
    high.scatter_reduce_(1, units, -negated_high, "amin")
