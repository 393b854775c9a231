"""Choosing among fitted regions on search rows that they were not fitted to."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from elbowroom._arrays import FloatArray, kth_smallest
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._limits.concentration.searches.task import Found, Goal, Task
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._statistics import rank_of

_LEAD = 0.7  # standard errors by which a rival must beat a region to replace it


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
    both, index = np.hstack([seen, unseen]), np.concatenate([fitted, judged])
    least_thresholds = [_least_threshold(task, scores, goal) for scores in unseen[: len(fits)]]
    least_thresholds += [-math.inf] * (default is not None)
    unmet = 1e4 * task.shortfall(both, index, goal, least_thresholds)
    costs = excess(unseen, goal) + len(judged) * (
        unmet + task.shortfall(unseen, judged, goal, least_thresholds)
    )
    least = costs[: len(fits)].min()
    noise = _LEAD * math.sqrt(min(least, len(judged)) + 1)
    plausible = np.flatnonzero(costs[: len(fits)] <= least + noise)
    best = int(plausible[excess(seen[plausible], goal).argmin()])
    found = Found(fits[best], least_thresholds[best])
    if default is None:
        return found
    # Ties can make a region much better at its own threshold than at those nearby.
    own = np.sum(unseen[best] <= max(goal.threshold(both[best]), found.least) + goal.budget)
    other = np.sum(unseen[-1] <= goal.threshold(both[-1]) + goal.budget)
    wins = costs[best] + noise < costs[-1] and (own <= other + noise / 2 or unmet[-1] > 0)
    return found if wins else Found(default)


def choose_again(task: Task, chosen: Sequence[Found], rivals: Sequence[Sequence[Score]]) -> list[Found]:
    """For each goal, the region chosen, unless one of its `rivals` or another goal's choice clearly beats it.

    Each region is counted at the threshold that it would be given, and cut to the bounds.
    """
    pool = list(dict.fromkeys([*(found.function for found in chosen), *chain(*rivals)]))
    if len(pool) == 1:
        return list(chosen)
    index, judged = np.sort(task.order), task.split()[1]
    unseen = np.searchsorted(index, judged)
    # Under finite p the rivals are the same shapes, trained on for the bounds. Any lead will do.
    additive = any(rivals) and has_square_balls(task.norm)
    lead = 0 if any(rivals) and not additive else _LEAD
    # An additive region hardly overfits its risk, but ends at a gap, which a noisy threshold would push it over.
    doubt = 1.5 * additive
    scores = dict(zip(pool, task.rows.scores(pool, task.norm, index), strict=True))

    def cost(goal: Goal, found: Found) -> tuple[float, float]:
        """The rows that the expansion adds, and those wasted on too large a risk, of the judged ones."""
        own = scores[found.function]
        level = max(goal.threshold(own), found.least + goal.slack)
        reached = task.reached(task.rows, judged, found.function, own[unseen], level, goal.budget)
        wasted = np.mean(own <= level) - goal.risk + task.shortfall(own[None, unseen], judged, goal)[0]
        wasted += 1e4 * task.shortfall(own[None], index, goal, found.least)[0]
        return reached - int(np.sum(own[unseen] <= level)), len(judged) * float(wasted)

    def best(goal: Goal, default: Found, own: Sequence[Score]) -> Found:
        others = dict.fromkeys([*own, *(found.function for found in chosen)])
        others.pop(default.function)
        options = [
            default,
            *(Found(each, _least_threshold(task, scores[each][unseen], goal, doubt)) for each in others),
        ]
        added, wasted = np.array([cost(goal, found) for found in options]).T
        leads = np.array([0] + [lead if function in own else _LEAD for function in others])
        return options[int((added + wasted + leads * math.sqrt(added[0] + 1)).argmin())]

    return [best(*each) for each in zip(task.goals, chosen, rivals, strict=True)]


def _least_threshold(task: Task, unseen: FloatArray, goal: Goal, doubt: float = 0) -> float:
    """A region holds more of the rows that it was fitted to than of new ones, so the others must agree.

    They may fall short of the risk by `doubt` standard errors.
    """
    least = goal.target - doubt * math.sqrt(goal.target * (1 - goal.target) / len(unseen))
    if (
        task.uncertainty is not None
    ):  # a threshold that is low by luck makes a region more uncertain, and so wins
        least = goal.risk
    return float(kth_smallest(unseen, max(1, rank_of(least, len(unseen)))))


def choose_at_threshold(task: Task, goal: Goal, fits: Sequence[Found]) -> Found:
    """Like `choose`, for regions that are good at one threshold only, namely the one they will be given.

    The first fit stands unless another beats it by a standard error.
    """
    index = np.sort(task.order)
    scores = task.rows.scores([fit.function for fit in fits], task.norm, index)
    edges = np.maximum([goal.threshold(row) for row in scores], [fit.least for fit in fits]) + goal.budget
    costs = np.sum(scores[:, np.searchsorted(index, task.split()[1])] <= edges[:, None], axis=1) * 1.0
    costs[1:] += np.sqrt(costs[1:] + 1)
    return fits[int(np.argmin(costs + len(index) * task.shortfall(scores, index, goal)))]
