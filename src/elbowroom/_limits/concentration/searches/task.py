"""The empirical concentration problem: which rows to search, for what, and how candidates are ranked.

A region is {score <= threshold}, and its *expansion* is all that lies within the budget of it. A search
returns a score for each `Goal`. The threshold is set afterwards, as the quantile that holds the risk.
A *level* is the threshold of a score before it is cut to the bounds.
Searches that fit parameters `split` the search rows into *fitted* and *judged* ones. No search sees a
held-out row.
"""

import math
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
_ROUNDINGS = 2**-21  # a few of float32's, as a share of the largest value
_MOST_SLACK = 1e-4  # as a share of the budget
_STEEP = 1000  # falling short by 0.001 more costs as much as every row, so the least shortfall wins
_LUCK = 3.0  # standard errors: about the greatest of a few thousand draws


@dataclass(frozen=True)
class Goal:
    """Hold a share `search_risk` of the search rows, with as few as possible within `budget`.

    Attributes:
        target_risk: The risk that was asked for.
        search_risk: That plus a margin, which keeps the held-out risk from falling short.
        slack: It is added to thresholds and budgets, so that rounding neither splits tied rows nor drops
            those that are exactly `budget` away.
    """

    target_risk: float
    search_risk: float
    budget: float
    slack: float

    @staticmethod
    def of(risk: float, budget: float, n_rows: int, magnitude: float) -> "Goal":
        """As in Prescott et al., the margin is the greatest standard error of a share of n rows."""
        margin = min(0.5 / math.sqrt(n_rows), (1 - risk) / 2)
        return Goal(risk, risk + margin, budget, min(_ROUNDINGS * magnitude, _MOST_SLACK * budget))

    @property
    def padded_budget(self) -> float:
        return self.budget + self.slack

    def threshold(self, scores: FloatArray) -> float:
        """The least threshold that holds enough rows: an order statistic, never interpolated."""
        return float(kth_smallest(scores, rank_of(self.search_risk, len(scores)))) + self.slack


class Found(NamedTuple):
    """A search's answer for one goal. A fitted score may need a higher threshold than its rows suggest."""

    function: Score
    min_threshold: float = -math.inf


@dataclass(frozen=True, eq=False)
class Task:
    """What every search is given.

    Attributes:
        passes: The data, and the means to run a function over some of its rows.
        search_rows: Their numbers, shuffled, so that any run of them is a random sample.
        uncertainty: The label uncertainty of every row of the dataset, if regions are held to a least mean.
        bounds: The box to which regions are cut, in the units of the rows.
    """

    passes: Passes
    search_rows: IntArray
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
        return min(min(goal.search_risk, 1 - goal.search_risk) for goal in self.goals)

    @cached_property
    def uncertainty_aim(self) -> float:
        """What fits aim at. The best of many regions is lucky on its own rows, so it is above the least."""
        if self.uncertainty is None:
            return 0.0
        values = self.uncertainty[self.search_rows]
        # Most rows have almost none, so the variance in a region grows with its mean.
        variance = values.var() * max(1, self.min_uncertainty / max(values.mean(), 1e-12))
        return self.min_uncertainty + _LUCK * math.sqrt(variance / (self.rarest * len(values)))

    def scaled_budget(self, goal: Goal) -> float:
        """The padded budget in the search's units, kept within float32's range."""
        return min(goal.padded_budget / self.passes.unit, 1e30)

    def sample(self, size: int) -> IntArray:
        """A random sample in ascending order. Smaller samples lie inside larger ones."""
        return np.sort(self.search_rows[:size])

    def split(self) -> tuple[IntArray, IntArray]:
        """Rows to fit on, as many as memory holds and still shuffled, and others on which to compare fits."""
        judged = min(max(1, len(self.search_rows) // 5), 50_000)
        fitted = min(
            len(self.search_rows) - judged, self.passes.rows_within(itemsize=4, share=1 / 2), MOST_FITTED
        )
        return self.search_rows[:fitted], np.sort(self.search_rows[-judged:])

    def region(self, function: Score, level: float) -> tuple[Score, float]:
        """The score and threshold of {function <= level}, cut to the bounds if that can shrink its reach."""
        if self.bounds is None or not function.gains_from_bounds(self.norm):
            return function, level
        return Cut(function, level, self.bounds), 0.0

    def in_expansion(
        self,
        passes: Passes,
        index: IntArray,
        function: Score,
        scores: FloatArray,
        level: float,
        budget: float,
    ) -> BoolArray:
        """Which of these rows, which have these scores, are within `budget` of that region."""
        reached = scores <= level + budget
        near = reached & (scores > level)
        cut = self.region(function, level)[0]
        if isinstance(cut, Cut) and near.any():
            reached[near] = to_numpy(
                passes.map(partial(cut.within, self.norm, budget), index[near], exact=True)
            )
        return reached

    def costs(self, scores: Array, index: IntArray, tails: tuple[int, ...] = TAILS) -> Array:
        """cost = #{s <= t + budget} + 0.5 / (1 + max s - t) + n * penalty, at the quantile t of the risk.

        The first term is the expansion. The second, less than one row, breaks ties in favour of the widest
        spread, so that a region which holds every row never wins. The third is for too little label
        uncertainty. `scores` is (candidates, n rows) in the search's units, and s is a candidate's times a
        sign in `tails`. The result is shaped (goals, tails, candidates).
        """
        xp, n = namespace(scores), scores.shape[1]

        def from_lowest(rank: int, sign: int) -> int:
            return rank if sign > 0 else n + 1 - rank

        ranks = [rank_of(goal.search_risk, n) for goal in self.goals]
        # One partial sort serves every goal and both tails.
        ranked = ranked_values(scores, {from_lowest(k, sign) for sign in tails for k in (*ranks, n)})
        shape = len(self.goals), len(tails), scores.shape[0]
        costs = xp.empty(shape, dtype=xp.float64, device=scores.device)
        for (g, goal), (tail, sign) in product(enumerate(self.goals), enumerate(tails)):
            threshold = ranked[from_lowest(ranks[g], sign)]
            expansion = _count(_up_to(scores, threshold, self.scaled_budget(goal), sign))
            spread = xp.astype(xp.abs(ranked[from_lowest(n, sign)] - threshold), xp.float64)
            costs[g, tail] = expansion + 0.5 / (1 + spread)
            if self.uncertainty is not None:
                inside = _up_to(scores, threshold, goal.slack / self.passes.unit, sign)
                total = xp.astype(inside, xp.float64) @ like(self.uncertainty[index], spread)
                costs[g, tail] += n * _penalty(self.uncertainty_aim - total / _count(inside))
        return costs

    def shortfall(
        self, scores: FloatArray, index: IntArray, goal: Goal, min_thresholds: Any = -math.inf
    ) -> FloatArray:
        """The penalty for too little label uncertainty, for host scores shaped (candidates, rows).

        `min_thresholds` are the least thresholds that the candidates may have.
        """
        if self.uncertainty is None:
            return np.zeros(len(scores))
        levels = np.maximum(kth_smallest(scores, rank_of(goal.search_risk, len(index))), min_thresholds)
        inside = scores <= levels[:, None] + goal.slack
        return np.asarray(
            _penalty(self.min_uncertainty - inside @ self.uncertainty[index] / inside.sum(axis=1))
        )

    def shortfall_of(self, inside: IntArray) -> float:
        """The penalty for a region that was fitted to hold these rows."""
        if self.uncertainty is None:
            return 0.0
        return float(_penalty(self.uncertainty_aim - self.uncertainty[inside].mean()))


def _up_to(scores: Array, threshold: Array, beyond: float, sign: int) -> Array:
    """Which rows lie on the region's side of each candidate's threshold, or at most `beyond` past it."""
    edge = (threshold + sign * beyond)[:, None]
    return scores <= edge if sign > 0 else scores >= edge


def _penalty(short: Array) -> Array:
    """0 where a region is uncertain enough; else above 1, and the more so the further `short` it falls."""
    return namespace(short).where(short > 0, 1 + _STEEP * short, 0)


def _count(mask: Array) -> Array:
    if isinstance(mask, np.ndarray):  # several times faster than summing booleans
        return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1)
    return mask.sum(dim=1)
