"""A bound on the true distribution's concentration, from held-out scores."""

from collections.abc import Callable

import numpy as np

from elbowroom._arrays import FloatArray, kth_smallest
from elbowroom._statistics import proportion_upper, quantile_ranks


def upper_bound(
    scores: FloatArray,
    risk: float,
    reach: float,
    confidence: float,
    within: Callable[[float], int] | None = None,
) -> float:
    """x such that h(risk, reach) <= x with probability `confidence`, for a score chosen on other rows.

    Half of the error goes to an order statistic that lies above the true `risk` quantile, and half to
    a Clopper-Pearson limit on the share of scores within `reach` of it. If `within(level)` is given,
    it counts the rows in reach of {score <= level} instead.

    >>> round(upper_bound(np.arange(1000.0), 0.05, 0, 0.95), 4)  # the 65th score, and 65 in 1,000
    0.0821
    """
    n = len(scores)
    rank = quantile_ranks(n, risk, confidence)[1]
    if rank > n:
        return 1.0
    level = float(kth_smallest(scores, rank))
    reached = np.count_nonzero(scores <= level + reach) if within is None else within(level)
    return float(proportion_upper(reached, n, (1 - confidence) / 2))
