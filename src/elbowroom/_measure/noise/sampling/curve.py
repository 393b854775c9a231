"""The flip probability as a function of the scale, pooled over stages, and the radius read from it."""

import math

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise.sampling.rays import Stage
from elbowroom._measure.noise.spec import Estimate
from elbowroom._statistics import quantile_ranks

_COARSE_KNOTS, _FINE_KNOTS = 9, 49  # at which the earlier windows are read, and the last two
_ROUNDING = 1e-5  # float32 noise resolves no finer share of a scale


class Curve:
    """Weighted shares of rays that have flipped by each scale. A stage speaks only for its own window.

    Stages are pooled in proportion to their proposals' predicted efficiency, which no draw of theirs affects.
    """

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._knots: list[FloatArray] = []  # log scales
        self._sums: list[FloatArray] = []  # up to each knot: the weights' sum, sum of squares and maximum

    def add(self, stage: Stage) -> None:
        knots = np.linspace(math.log(stage.low), math.log(stage.high), stage.cells + 1)
        cell = np.searchsorted(knots[:-1] + 1e-12, np.log(stage.crossing))
        sums = np.zeros((3, len(knots)))
        sums[:2] = np.cumsum([np.bincount(cell, stage.weight**m, len(knots)) for m in (1, 2)], axis=1)
        np.maximum.at(sums[2], cell, stage.weight)
        sums[2] = np.maximum.accumulate(sums[2])
        self.stages.append(stage)
        self._knots.append(knots)
        self._sums.append(sums)

    def counts(self, at: FloatArray, level: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The flips among plain draws that would tell as much as the stages do, at the log scales `at`.

        Returns the flips, the draws, and how many flips the heaviest ray counts for (1 at least).
        """
        flips, draws, variance, heaviest = np.zeros((4, len(at)))
        finest = self._knots[-1]
        in_finest = (at >= finest[0]) & (at <= finest[-1])
        for stage, knots, sums in zip(self.stages, self._knots, self._sums, strict=True):
            covers = (at >= knots[0]) & (at <= knots[-1])
            if knots[1] - knots[0] > finest[-1] - finest[0]:
                covers &= ~in_finest  # too coarse to interpolate across a steep rise
            worth = covers * stage.proposal.efficiency(level)
            total, squares, top = (_interpolated(at, knots, values) for values in sums)
            flips += worth * total
            draws += worth * stage.n
            variance += worth**2 * (squares - total**2 / stage.n)
            heaviest = np.maximum(heaviest, worth * top)
        flips = np.minimum(flips, draws)
        # The variance over that of a binomial count; two flips' worth of trust go to the predicted value, 1.
        design_effect = (np.maximum(variance, 0) + 2) / (flips * (1 - flips / np.maximum(draws, 1e-300)) + 2)
        return flips / design_effect, draws / design_effect, np.maximum(heaviest / design_effect, 1)

    def estimate(self, level: float, confidence: float) -> Estimate:
        """Where the curve reaches `level`, and the scales at which Clopper-Pearson tests tell it apart.

        As in Fay and Feuer's (1997) interval, the test for too few flips allows for one more ray as heavy as
        the heaviest, since rare heavy rays are what importance sampling misses.
        """
        low, high = np.array([(knots[0], knots[-1]) for knots in self._knots]).T
        at = np.union1d(np.linspace(low, high, _COARSE_KNOTS), np.linspace(low[-2:], high[-2:], _FINE_KNOTS))
        flips, draws, heaviest = self.counts(at, level)
        share = optimize.isotonic_regression(flips / draws, weights=draws).x
        past = int(np.searchsorted(share, level))
        around = slice(max(past - 1, 0), past + 1)
        radius = math.exp(np.interp(level, share[around], at[around])) if past < len(at) else math.inf
        error = (1 - confidence) / 2
        misses = np.maximum(draws - flips, 1e-9)
        below = special.betaincc((flips + heaviest)[:past], misses[:past], level) <= error
        above = special.betainc(np.maximum(flips[past:], 1e-9), misses[past:] + 1, level) <= error
        lower = math.exp(at[:past][below][-1] - _ROUNDING) if below.any() else 0.0
        upper = math.exp(at[past:][above][0] + _ROUNDING) if above.any() else math.inf
        return Estimate(radius, lower, upper)


def _interpolated(at: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Rare flips grow by a factor from knot to knot, so a straight line would overstate them between."""
    positive = np.flatnonzero(values > 0)
    if len(positive) == 0:
        return np.zeros(len(at))
    geometric = np.exp(np.interp(at, knots[positive], np.log(values[positive])))
    return np.where(at >= knots[positive[0]], geometric, np.interp(at, knots, values))


def order_statistics(stage: Stage, level: float, confidence: float) -> Estimate:
    """P(T_(l) <= radius <= T_(u)) >= confidence for the crossings T of plain rays, whatever their law.

    Inner brackets give the lower end and outer ones the upper. A ray that has not flipped by the top of
    the window counts as that top for the lower end, and as inf for the upper.
    """

    def ranked(scales: FloatArray, rank: int, censored: float) -> float:
        return float(np.concatenate([[0], np.sort(scales), [censored]])[min(rank, len(scales) + 1)])

    lower, upper = quantile_ranks(stage.n, level, confidence)
    return Estimate(
        ranked(stage.crossing, min(max(1, round(level * stage.n + 0.5)), stage.n), math.inf),
        ranked(stage.inner, lower, stage.high),
        ranked(stage.outer, upper, math.inf),
    )
