"""Choosing among fitted regions on search rows that they were not fitted to."""

import math
from collections.abc import Sequence

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._concentration.problem import Goal, Problem
from elbowroom._concentration.scores import Score
from elbowroom._statistics import rank_of


def excess(scores: FloatArray, goal: Goal) -> FloatArray:
    """How many rows the expansion adds, for scores shaped (candidates, rows).

    A count at one threshold is noisy, so this is the mean over it and those just below, and at a budget
    wide enough for some candidate to reach a few dozen rows.
    """
    ordered, n = np.sort(scores, axis=1), scores.shape[1]
    rank = rank_of(goal.risk, n)
    wide = rank + min(int(0.3 * min(rank, n - rank)), 50)
    budget = max(goal.budget, float((ordered[:, wide - 1] - ordered[:, rank - 1]).min()))
    ranks = np.arange(2 * rank - wide, rank + 1)
    reached = [np.searchsorted(row, row[ranks - 1] + budget + goal.slack, "right") for row in ordered]
    return np.asarray(np.mean(np.array(reached) - ranks, axis=1))


def choose(problem: Problem, goal: Goal, fits: Sequence[Score], default: Score | None = None) -> Score:
    """The closest fit that the other rows do not contradict, unless it fails to beat `default` on them."""
    options = [*fits, *([] if default is None else [default])]
    if len(options) == 1:
        return options[0]
    fitted, judged = map(np.sort, problem.split())
    seen, unseen = (problem.rows.scores(options, problem.norm, index) for index in (fitted, judged))
    # Uncertainty must be met on the search rows, and should last on rows that the fit has not seen.
    both = np.hstack([seen, unseen])
    unmet = problem.shortfall(both, np.concatenate([fitted, judged]), goal)
    costs = excess(unseen, goal) + len(judged) * (1e4 * unmet + problem.shortfall(unseen, judged, goal))
    least = costs[: len(fits)].min()
    noise = 0.7 * math.sqrt(min(least, len(judged)) + 1)
    plausible = np.flatnonzero(costs[: len(fits)] <= least + noise)
    best = int(plausible[excess(seen[plausible], goal).argmin()])
    if default is None:
        return fits[best]
    # Ties can make a region much better at its own threshold than at those nearby.
    own, other = (np.sum(unseen[i] <= goal.threshold(both[i]) + goal.budget) for i in (best, -1))
    wins = costs[best] + noise < costs[-1] and (own <= other + noise / 2 or unmet[-1] > 0)
    return fits[best] if wins else default


def choose_at_threshold(problem: Problem, goal: Goal, fits: Sequence[Score], *, margin: float = 0) -> Score:
    """Like `choose`, for regions that are good at one threshold only, namely the one they will be given.

    The first fit stands unless another beats it by `margin` standard errors.
    """
    index = np.sort(problem.order)
    scores = problem.rows.scores(fits, problem.norm, index)
    edges = np.array([goal.threshold(row) + goal.budget for row in scores])
    costs = np.sum(scores[:, np.searchsorted(index, problem.split()[1])] <= edges[:, None], axis=1) * 1.0
    costs[1:] += margin * np.sqrt(costs[1:] + 1)
    return fits[int(np.argmin(costs + len(index) * problem.shortfall(scores, index, goal)))]
