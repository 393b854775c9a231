"""Which radius to try next for a row's distance. Nothing here bears on what is true.

A proof at one radius is of no use at a greater one, so the aim is a few attempts, of which the last just fits
in the work that is left. Two estimates guide them:

    easy   = r (at_row / loss)^(1 / k), where the first bounds alone would reach 0. At the last radius r they
             lost `loss` of a face's value at the row, and that grows like r^k.
    stride = lower (1 + doubling log2(affordable / cost)), where `cost` is that of the search that proved
             `lower`, since a search's cost grows about exponentially with the radius.

The next radius is the greater of the two. It stays below the attack's distance, and below any that failed.
"""

import math

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._verify.network.settings import RADII


class RadiusChooser:
    """For one row.

    Attributes:
        ceiling: The least radius that was given up.
        share: How much of the work that is left the next search may take.
    """

    def __init__(self, first: float, ceiling: float) -> None:
        self.ceiling = ceiling
        self.share = RADII.first_share
        self._first = first
        self._easy: float | None = None
        self._stride = 0.0
        self._first_cost = 0.0  # of the last radius's first bounds
        self._search_cost = math.inf
        self._doubling = max(RADII.doubling)
        self._affordable = math.inf  # the cost of the next search
        self._last_loss: tuple[float, FloatArray] | None = None  # with its radius

    def choose(self, lower: float, upper: float, work_left: float) -> float:
        if self._easy is None:
            return self._first
        top = min(upper, self.ceiling)
        if lower == 0:
            return min(self._easy * RADII.reach, top / RADII.reach**2)
        is_last = (1 - RADII.share) * work_left < self._first_cost + self._search_cost
        self.share = 1 if is_last else RADII.share
        self._affordable = (RADII.last_aim if is_last else RADII.aim) * (work_left - self._first_cost)
        growth = self._doubling * math.log2(max(RADII.least_ratio, self._affordable / self._search_cost))
        if upper == math.inf:
            growth *= RADII.unbounded_growth
        self._stride = lower * (1 + growth)
        # The first bounds may fall off a cliff, so what they promise is taken only part of the way.
        leap = RADII.long_leap if self._first_cost < RADII.cheap * work_left else RADII.leap
        promised = min(self._easy * RADII.reach, lower * leap, (lower + top) / 2)
        most = (lower + top) / 2 if self.ceiling < upper else top * (1 - RADII.closed)
        return min(max(promised, self._stride), most)

    def is_in_reach(self, radius: float, lower: float) -> bool:
        """Whether its first bounds make a search worth while. The first proof is to be a modest one."""
        assert self._easy is not None
        if lower == 0:
            return radius <= self._easy * RADII.first_reach
        doublings = math.log2(max(1, self._affordable / self._least_search_cost))
        factor = min(RADII.too_far, RADII.reach + max(RADII.doubling) * doublings)
        return radius <= max(self._easy * factor, self._stride)

    def saw_first_bounds(self, radius: float, at_row: FloatArray, bounds: FloatArray, cost: float) -> None:
        """Both arrays are (polytopes, faces). Every polytope needs one of its faces above 0."""
        loss = np.clip(at_row - bounds, 1e-100, 1e100)
        power: FloatArray | float = RADII.first_power
        if self._last_loss is not None:
            last_radius, last_loss = self._last_loss
            if not math.isclose(radius, last_radius, rel_tol=max(RADII.doubling)):
                power = np.clip(np.log(loss / last_loss) / math.log(radius / last_radius), *RADII.powers)
        factor = (np.clip(at_row / loss, 0, 1e9) ** (1 / power)).max(axis=1).min()
        self._easy = radius * float(np.clip(factor, 1 / RADII.most_factor, RADII.most_factor))
        self._last_loss = radius, loss
        self._first_cost = cost

    def saw_no_bounds(self, radius: float) -> None:
        self._easy = radius / RADII.leap**2

    def saw_proof(self, radius: float, lower: float, search_cost: float) -> None:
        """`lower` is the radius that was proved before."""
        search_cost = max(search_cost, self._least_search_cost)
        if search_cost > 2 * self._search_cost > 2 * self._first_cost:  # a cheap search tells little
            seen = (radius / lower - 1) / math.log2(search_cost / self._search_cost)
            self._doubling = float(np.clip(RADII.caution * seen, *RADII.doubling))
        self._search_cost = search_cost
        self.share = RADII.share

    @property
    def _least_search_cost(self) -> float:
        return max(RADII.least_search * self._first_cost, 1e-9)
