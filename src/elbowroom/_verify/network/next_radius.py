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
    """For one row. Its `ceiling` is the least radius that was given up."""

    def __init__(self, first: float, ceiling: float) -> None:
        self.ceiling = ceiling
        self._first = first
        self._easy: float | None = None
        self._stride = 0.0
        self._first_cost = 0.0  # of the last radius's first bounds
        self._search_cost = math.inf
        self._last_loss: tuple[float, FloatArray] | None = None  # with its radius

    def choose(self, lower: float, upper: float, work_left: float) -> float:
        if self._easy is None:
            return self._first
        top = min(upper, self.ceiling)
        if lower == 0:
            return min(self._easy * RADII.reach, top / RADII.reach**2)
        affordable = RADII.aim * (work_left - self._first_cost)
        growth = RADII.doubling * math.log2(max(RADII.least_ratio, affordable / self._search_cost))
        if upper == math.inf:
            growth *= RADII.unbounded_growth
        self._stride = lower * (1 + growth)
        # The first bounds may fall off a cliff, so what they promise is taken only part of the way.
        promised = min(self._easy * RADII.reach, lower * RADII.leap, (lower + top) / 2)
        most = (lower + top) / 2 if self.ceiling < upper else top * (1 - RADII.closed)
        return min(max(promised, self._stride), most)

    def is_in_reach(self, radius: float, lower: float) -> bool:
        """Whether its first bounds make a search worth while. The first proof is to be a modest one."""
        assert self._easy is not None
        factor = RADII.too_far if lower > 0 else RADII.reach**2
        return radius <= max(self._easy * factor, self._stride)

    def saw_first_bounds(self, radius: float, at_row: FloatArray, bounds: FloatArray, cost: float) -> None:
        """Both arrays are (polytopes, faces). Every polytope needs one of its faces above 0."""
        loss = np.clip(at_row - bounds, 1e-100, 1e100)
        power: FloatArray | float = RADII.first_power
        if self._last_loss is not None:
            last_radius, last_loss = self._last_loss
            if not math.isclose(radius, last_radius, rel_tol=RADII.doubling):
                power = np.clip(np.log(loss / last_loss) / math.log(radius / last_radius), *RADII.powers)
        factor = (np.clip(at_row / loss, 0, 1e9) ** (1 / power)).max(axis=1).min()
        self._easy = radius * float(np.clip(factor, 1 / RADII.most_factor, RADII.most_factor))
        self._last_loss = radius, loss
        self._first_cost = cost

    def saw_no_bounds(self, radius: float) -> None:
        self._easy = radius / RADII.leap**2

    def saw_proof(self, search_cost: float) -> None:
        self._search_cost = max(search_cost, RADII.least_search * self._first_cost, 1e-9)
