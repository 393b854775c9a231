"""The empirical concentration problem: which rows to search, for what, and how candidates are ranked.

A region is {score <= threshold}, and its *expansion* is all that lies within the budget of it. A search
returns a score for each `Goal`. The threshold is set afterwards, as the quantile that holds the risk.
Searches that fit parameters `split` the search rows into *fitted* and *judged* ones. No search sees a
held-out row.
"""

import math
import operator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    kth_smallest,
    like,
    namespace,
    ranked_values,
    to_numpy,
)
from elbowroom._data import Bounds
from elbowroom._limits.concentration.passes import Passes
from elbowroom._limits.concentration.regions.scores import Cut, Score
from elbowroom._norm import Norm
from elbowroom._statistics import rank_of

TAILS = (1, -1)  # a score's low end makes a region, and so does its high end
MOST_FITTED = 200_000  # rows; it caps the time of a fit on large data
_LUCK = 3.0  # standard errors: about the greatest of a few thousand draws


@dataclass(frozen=True)
class Goal:
    """Hold a share `risk` of the rows, with as few as possible within `budget`.

    `risk` is the `target` that was asked for, plus a margin. `reach` is the budget plus the `slack`, which is
    added to thresholds so that rounding neither splits tied rows nor drops those exactly `budget` away.
    """

    target: float
    risk: float
    budget: float
    slack: float

    @staticmethod
    def of(risk: float, budget: float, n_rows: int, magnitude: float) -> "Goal":
        """The goal with Prescott et al.'s margin, which keeps held-out risk from falling short."""
        margin = min(0.5 / math.sqrt(n_rows), (1 - risk) / 2)
        return Goal(risk, risk + margin, budget, min(2**-21 * magnitude, 1e-4 * budget))

    @property
    def reach(self) -> float:
        return self.budget + self.slack

    def threshold(self, scores: FloatArray) -> float:
        """The least threshold that holds enough rows: an order statistic, never interpolated."""
        return float(kth_smallest(scores, rank_of(self.risk, len(scores)))) + self.slack


class Found(NamedTuple):
    """A search's answer for one goal. The region's threshold is to be `least` or more."""

    function: Score
    least: float = -math.inf


@dataclass(frozen=True, eq=False)
class Task:
    """What every search is given.

    Attributes:
        order: The search rows, shuffled, so that any run of them is a random sample.
        uncertainty: The label uncertainty of every row of the dataset, if regions are held to a least mean.
        bounds: The box to which regions are cut, in the units of the rows.
    """

    rows: Passes
    order: IntArray
    norm: Norm
    goals: tuple[Goal, ...]
    seed: int
    effort: float = 1.0
    uncertainty: FloatArray | None = None
    min_uncertainty: float = 0.0
    bounds: Bounds | None = None

    @property
    def rarest(self) -> float:
        """The least share of the rows that any goal has inside its region, or outside it."""
        return min(min(goal.risk, 1 - goal.risk) for goal in self.goals)

    @cached_property
    def uncertainty_aim(self) -> float:
        """What fits aim at. The best of many regions is lucky on its own rows, so it is above the least."""
        if self.uncertainty is None:
            return 0.0
        values = self.uncertainty[self.order]
        # Most rows have almost none, so the variance in a region grows with its mean.
        variance = values.var() * max(1, self.min_uncertainty / max(values.mean(), 1e-12))
        return self.min_uncertainty + _LUCK * math.sqrt(variance / (self.rarest * len(values)))

    def reach(self, goal: Goal) -> float:
        """The goal's reach in the search's units, kept within float32's range."""
        return min(goal.reach / self.rows.unit, 1e30)

    def sample(self, size: int) -> IntArray:
        """A random sample in ascending order. Smaller samples lie inside larger ones."""
        return np.sort(self.order[:size])

    def split(self) -> tuple[IntArray, IntArray]:
        """Rows to fit on, as many as memory holds and still shuffled, and others on which to compare fits."""
        judged = min(max(1, len(self.order) // 5), 50_000)
        fitted = min(len(self.order) - judged, self.rows.fitting(4, 1 / 2), MOST_FITTED)
        return self.order[:fitted], np.sort(self.order[-judged:])

    def region(self, function: Score, level: float) -> tuple[Score, float]:
        """The score and threshold of {function <= level}, cut to the bounds if that can shrink its reach."""
        if self.bounds is None or not function.gains_from_bounds(self.norm):
            return function, level
        return Cut(function, level, self.bounds), 0.0

    def in_reach(
        self, rows: Passes, index: IntArray, function: Score, scores: FloatArray, level: float, budget: float
    ) -> BoolArray:
        """Which of these rows, which have these scores, are within `budget` of that region."""
        reached = scores <= level + budget
        near = reached & (scores > level)
        cut = self.region(function, level)[0]
        if isinstance(cut, Cut) and near.any():
            reached[near] = to_numpy(
                rows.map(partial(cut.within, self.norm, budget), index[near], exact=True)
            )
        return reached

    def costs(self, scores: Array, index: IntArray, tails: tuple[int, ...] = TAILS) -> Array:
        """How many rows the expansion of {tail s <= t} holds, for each candidate s and each sign in `tails`.

        `scores` is (candidates, rows) in the search's units, and the result (goals, tails, candidates).
        """
        xp, n = namespace(scores), scores.shape[1]

        def from_lowest(rank: int, sign: int) -> int:
            return rank if sign > 0 else n + 1 - rank

        ranks = [rank_of(goal.risk, n) for goal in self.goals]
        ranked = ranked_values(scores, {from_lowest(k, sign) for sign in tails for k in (*ranks, n)})
        shape = len(self.goals), len(tails), scores.shape[0]
        costs = xp.empty(shape, dtype=xp.float64, device=scores.device)
        for (g, goal), (tail, sign) in product(enumerate(self.goals), enumerate(tails)):
            threshold = ranked[from_lowest(ranks[g], sign)]
            within = operator.le if sign > 0 else operator.ge
            reached = within(scores, (threshold + sign * self.reach(goal))[:, None])
            # Less than one row is added to break ties: the candidate whose other rows stretch furthest from
            # the threshold wins, so a region that holds every row never does.
            stretch = xp.astype(xp.abs(ranked[from_lowest(n, sign)] - threshold), xp.float64)
            costs[g, tail] = _count(reached) + 0.5 / (1 + stretch)
            if self.uncertainty is not None:
                inside = within(scores, (threshold + sign * goal.slack / self.rows.unit)[:, None])
                total = xp.astype(inside, xp.float64) @ like(self.uncertainty[index], stretch)
                costs[g, tail] += n * _penalty(self.uncertainty_aim - total / _count(inside))
        return costs

    def shortfall(
        self, scores: FloatArray, index: IntArray, goal: Goal, least_thresholds: Any = -math.inf
    ) -> FloatArray:
        """The penalty for too little label uncertainty, for host scores shaped (candidates, rows).

        `least_thresholds` are the least thresholds that the candidates may have.
        """
        if self.uncertainty is None:
            return np.zeros(len(scores))
        levels = np.maximum(kth_smallest(scores, rank_of(goal.risk, len(index))), least_thresholds)
        inside = scores <= levels[:, None] + goal.slack
        return np.asarray(
            _penalty(self.min_uncertainty - inside @ self.uncertainty[index] / inside.sum(axis=1))
        )

    def shortfall_of(self, inside: IntArray) -> float:
        """The penalty for a region that was fitted to hold these rows."""
        if self.uncertainty is None:
            return 0.0
        return float(_penalty(self.uncertainty_aim - self.uncertainty[inside].mean()))


def _penalty(short: Array) -> Array:
    """0 where a region is uncertain enough; else above 1, and the more so the further `short` it falls."""
    return namespace(short).where(short > 0, 1 + 1000 * short, 0)


def _count(mask: Array) -> Array:
    if isinstance(mask, np.ndarray):  # several times faster than summing booleans
        return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1)
    return mask.sum(dim=1)
