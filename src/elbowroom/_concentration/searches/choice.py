"""Choosing among fitted regions on search rows that they were not fitted to."""

import math
from collections.abc import Sequence

import numpy as np

from elbowroom._arrays import FloatArray, kth_smallest
from elbowroom._concentration.regions.scores import Score
from elbowroom._concentration.searches.task import Found, Goal, Task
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


def choose(task: Task, goal: Goal, fits: Sequence[Score], default: Score | None = None) -> Found:
    """The closest fit that the other rows do not contradict, unless it fails to beat `default` on them."""
    options = [*fits, *([] if default is None else [default])]
    if len(options) == 1:
        return Found(options[0])
    fitted, judged = map(np.sort, task.split())
    seen, unseen = (task.rows.scores(options, task.norm, index) for index in (fitted, judged))
    # Uncertainty must be met on the search rows, and should last on rows that the fit has not seen.
    both = np.hstack([seen, unseen])
    unmet = task.shortfall(both, np.concatenate([fitted, judged]), goal)
    costs = excess(unseen, goal) + len(judged) * (1e4 * unmet + task.shortfall(unseen, judged, goal))
    least = costs[: len(fits)].min()
    noise = 0.7 * math.sqrt(min(least, len(judged)) + 1)
    plausible = np.flatnonzero(costs[: len(fits)] <= least + noise)
    best = int(plausible[excess(seen[plausible], goal).argmin()])
    # A region holds more of the rows that it was fitted to than of new ones, so the others must agree.
    floor = float(kth_smallest(unseen[best], rank_of(goal.target, len(judged))))
    found = Found(fits[best], floor if task.uncertainty is None else -math.inf)
    if default is None:
        return found
    # Ties can make a region much better at its own threshold than at those nearby.
    own = np.sum(unseen[best] <= max(goal.threshold(both[best]), found.floor) + goal.budget)
    other = np.sum(unseen[-1] <= goal.threshold(both[-1]) + goal.budget)
    wins = costs[best] + noise < costs[-1] and (own <= other + noise / 2 or unmet[-1] > 0)
    return found if wins else Found(default)


def choose_at_threshold(task: Task, goal: Goal, fits: Sequence[Found], *, margin: float = 0) -> Found:
    """Like `choose`, for regions that are good at one threshold only, namely the one they will be given.

    The first fit stands unless another beats it by `margin` standard errors.
    """
    index = np.sort(task.order)
    scores = task.rows.scores([fit.function for fit in fits], task.norm, index)
    edges = np.maximum([goal.threshold(row) for row in scores], [fit.floor for fit in fits]) + goal.budget
    costs = np.sum(scores[:, np.searchsorted(index, task.split()[1])] <= edges[:, None], axis=1) * 1.0
    costs[1:] += margin * np.sqrt(costs[1:] + 1)
    return fits[int(np.argmin(costs + len(index) * task.shortfall(scores, index, goal)))]
