"""A bound on the true distribution's concentration, from held-out scores.

    h(risk, budget) <= P(score <= t + budget)   for any t with P(score <= t) >= risk

Half of the error goes to a level t that lies above the true `risk` quantile, and half to an upper limit on
the share of rows in reach of it. One sample serves both, as the count at t is at least that at the quantile.

The argument assumes that the distinct rows are independent draws, and that copies were made of them
afterwards. Equal rows that are separate draws from a discrete distribution are treated the same way. That
widens the limits, but the split then depends on the rows' values, which the argument does not cover.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, kth_smallest
from elbowroom._statistics import mean_lower, mean_upper, quantile_ranks

_UNCERTAINTY_GRID = 512  # uncertainties are rounded down to such fractions, as each distinct one costs time


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """Scores of rows that had no say in the score. `clusters` and `largest` are as for `mean_upper`."""

    scores: FloatArray
    clusters: IntArray | None = None
    largest: int = 1

    def upper_bound(
        self, risk: float, confidence: float, in_expansion: Callable[[float], BoolArray]
    ) -> float:
        """x such that h <= x at that confidence. `in_expansion(t)` marks the rows in or near {score <= t}.

        >>> scores = np.arange(1000.0)  # the level is the 65th score, and so 65 in 1,000 are in reach
        >>> round(HeldOutScores(scores).upper_bound(0.05, 0.95, lambda level: scores <= level), 4)
        0.0821
        """
        level = self._quantile_interval(risk, confidence)[1]
        if level == math.inf:
            return 1.0
        error = (1 - confidence) / 2
        return mean_upper(in_expansion(level), 1.0, error, clusters=self.clusters, largest=self.largest)

    def shows_uncertainty(
        self, uncertainty: FloatArray, least: float, risk: float, confidence: float
    ) -> bool:
        """Whether the region that truly holds the `risk` is shown to have a mean uncertainty of `least`.

        Half of the error goes to an interval for its threshold. The other half goes to a lower limit on the
        mean, at the threshold in that interval where the mean is the fewest standard errors above `least`.
        This takes nothing from the bound's confidence: a region fails either this test or that bound.
        """
        error = (1 - confidence) / 2
        low, high = self._quantile_interval(risk, 1 - error)
        if not -math.inf < low <= high < math.inf:
            return False
        order = np.argsort(self.scores)
        ranked = self.scores[order]
        values = np.floor(uncertainty[order] * _UNCERTAINTY_GRID) / _UNCERTAINTY_GRID
        sizes = np.unique(np.searchsorted(ranked, ranked[(low <= ranked) & (ranked <= high)], "right"))
        surplus = np.cumsum(values - least)[sizes - 1]
        squares = np.cumsum((values - least) ** 2)[sizes - 1]
        size = sizes[np.argmin((surplus - least) / np.sqrt(squares + least**2))]
        clusters = None if self.clusters is None else self.clusters[order[:size]]
        return mean_lower(values[:size], 0.0, error, clusters=clusters, largest=self.largest) >= least

    def _quantile_interval(self, risk: float, confidence: float) -> tuple[float, float]:
        """Scores that enclose the true `risk` quantile, or infinities where the rows are too few."""
        if self.clusters is None and self.largest == 1:
            levels = np.r_[-math.inf, self.scores, math.inf]
            low, high = (
                kth_smallest(levels, k + 1) for k in quantile_ranks(len(self.scores), risk, confidence)
            )
            return float(low), float(high)
        error = (1 - confidence) / 2

        def may_hold_the_risk(level: float) -> bool:
            inside = self.scores <= level
            return mean_upper(inside, 1.0, error, clusters=self.clusters, largest=self.largest) >= risk

        def holds_the_risk(level: float) -> bool:
            inside = self.scores <= level
            return mean_lower(inside, 0.0, error, clusters=self.clusters, largest=self.largest) >= risk

        levels = np.r_[-math.inf, np.unique(self.scores), math.inf]
        first = bisect_left(levels, True, hi=len(levels) - 1, key=may_hold_the_risk)
        last = bisect_left(levels, True, hi=len(levels) - 1, key=holds_the_risk)
        return float(levels[first]), float(levels[last])
