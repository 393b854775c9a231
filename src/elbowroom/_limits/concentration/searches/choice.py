"""Choosing among fitted regions on search rows that they were not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from elbowroom._arrays import FloatArray, kth_smallest
from elbowroom._limits.concentration.regions.scores import HalfSpace, Score
from elbowroom._limits.concentration.searches.task import Found, Goal, Task
from elbowroom._norm.pairwise import has_square_balls
from elbowroom._statistics import rank_of


@dataclass(frozen=True)
class Settings:
    lead: float = 0.7  # standard errors by which a rival must beat a region to replace it
    # Standard errors by which an additive region may miss its risk on the judged rows. It hardly overfits
    # that, but it ends at a gap in the scores, over which a noisy threshold would push it.
    additive_doubt: float = 1.5
    unmet: float = (
        1e4  # the weight of missing the least uncertainty on the search rows, which rules a fit out
    )


SETTINGS = Settings()


def excess(scores: FloatArray, goal: Goal) -> FloatArray:
    """How many rows the expansion adds, for scores shaped (candidates, rows).

    A count at one threshold is noisy, so this is the mean over it and those just below, and at a budget
    wide enough for some candidate to reach a few dozen rows.
    """
    ordered, n = np.sort(scores, axis=1), scores.shape[1]
    rank = rank_of(goal.search_risk, n)
    wide = rank + min(int(0.3 * min(rank, n - rank)), 50)
    budget = max(goal.budget, float((ordered[:, wide - 1] - ordered[:, rank - 1]).min()))
    ranks = np.arange(2 * rank - wide, rank + 1)
    reached = [np.searchsorted(row, row[ranks - 1] + budget + goal.slack, "right") for row in ordered]
    return np.asarray(np.mean(np.array(reached) - ranks, axis=1))


def choose(task: Task, goal: Goal, fits: Sequence[Score], default: Score | None = None) -> Found:
    """The closest fit that the judged rows do not contradict, unless it fails to beat `default` on them."""
    options = list(fits) if default is None else [*fits, default]
    if len(options) == 1:
        return Found(options[0])
    fitted, judged = map(np.sort, task.split())
    seen, unseen = (task.passes.scores(options, task.norm, index) for index in (fitted, judged))
    both = np.hstack([seen, unseen])
    levels = np.full(len(options), -math.inf)
    levels[: len(fits)] = [_min_threshold(task, scores, goal) for scores in unseen[: len(fits)]]
    # Uncertainty must be met on the search rows, and should last on rows that the fit has not seen.
    unmet = SETTINGS.unmet * task.shortfall(both, np.concatenate([fitted, judged]), goal, levels)
    costs = excess(unseen, goal) + len(judged) * (unmet + task.shortfall(unseen, judged, goal, levels))
    least = costs[: len(fits)].min()
    noise = SETTINGS.lead * math.sqrt(min(least, len(judged)) + 1)
    plausible = np.flatnonzero(costs[: len(fits)] <= least + noise)
    best = int(plausible[excess(seen[plausible], goal).argmin()])
    found = Found(fits[best], float(levels[best]))
    if default is None:
        return found
    # Ties can make a region much better at its own threshold than at those nearby.
    own = np.sum(unseen[best] <= max(goal.threshold(both[best]), found.min_threshold) + goal.budget)
    other = np.sum(unseen[-1] <= goal.threshold(both[-1]) + goal.budget)
    wins = costs[best] + noise < costs[-1] and (own <= other + noise / 2 or unmet[-1] > 0)
    return found if wins else Found(default)


def choose_again(task: Task, chosen: Sequence[Found], rivals: Sequence[Sequence[Score]]) -> list[Found]:
    """For each goal, the region chosen, unless one of its `rivals` or another goal's choice clearly beats it.

    The rivals were fitted to the bounds. Each region is counted at the threshold that it would be given, and
    cut to the bounds.
    """
    pool = list(dict.fromkeys([*(found.function for found in chosen), *chain(*rivals)]))
    if len(pool) == 1:
        return list(chosen)
    index, judged = np.sort(task.search_rows), task.split()[1]
    unseen = np.searchsorted(index, judged)
    scores = dict(zip(pool, task.passes.scores(pool, task.norm, index), strict=True))
    additive = any(rivals) and has_square_balls(task.norm)
    doubt = SETTINGS.additive_doubt if additive else 0.0

    def cost(goal: Goal, found: Found) -> tuple[float, float]:
        """The rows that the expansion adds, and those wasted on too large a risk, of the judged ones."""
        own = scores[found.function]
        level = max(goal.threshold(own), found.min_threshold + goal.slack)
        # Algorithm 1 chose its half space on every search row alike, so all can count. On the judged ones
        # alone it would often look poor by chance, and lose to a worse region.
        from_all_rows = isinstance(found.function, HalfSpace) and found.min_threshold == -math.inf
        counted = np.arange(len(index)) if from_all_rows else unseen
        reached = task.in_expansion(
            task.passes, index[counted], found.function, own[counted], level, goal.budget
        )
        added = np.count_nonzero(reached & (own[counted] > level)) * len(judged) / len(counted)
        wasted = np.mean(own <= level) - goal.search_risk + task.shortfall(own[None, unseen], judged, goal)[0]
        wasted += SETTINGS.unmet * task.shortfall(own[None], index, goal, found.min_threshold)[0]
        return added, len(judged) * float(wasted)

    def best(goal: Goal, default: Found, own_rivals: Sequence[Score]) -> Found:
        options, leads = [default], [0.0]
        for function in dict.fromkeys([*own_rivals, *(found.function for found in chosen)]):
            if function is not default.function:
                options.append(Found(function, _min_threshold(task, scores[function][unseen], goal, doubt)))
                # Under finite p a rival is the same kind of region, trained further. Any lead will do.
                leads.append(0 if function in own_rivals and not additive else SETTINGS.lead)
        added, wasted = np.array([cost(goal, found) for found in options]).T
        return options[int(np.argmin(added + wasted + np.array(leads) * math.sqrt(added[0] + 1)))]

    return [best(*each) for each in zip(task.goals, chosen, rivals, strict=True)]


def _min_threshold(task: Task, unseen: FloatArray, goal: Goal, doubt: float = 0) -> float:
    """A region holds more of the rows that it was fitted to than of new ones, so the others must agree.

    They may fall short of the risk by `doubt` standard errors.
    """
    least = goal.target_risk - doubt * math.sqrt(goal.target_risk * (1 - goal.target_risk) / len(unseen))
    if (
        task.uncertainty is not None
    ):  # a threshold that is low by luck makes a region more uncertain, and so wins
        least = goal.search_risk
    return float(kth_smallest(unseen, max(1, rank_of(least, len(unseen)))))


def choose_at_threshold(task: Task, goal: Goal, fits: Sequence[Found]) -> Found:
    """Like `choose`, for regions that are good at one threshold only, namely the one they will be given.

    The first fit stands unless another beats it by a standard error.
    """
    index = np.sort(task.search_rows)
    scores = task.passes.scores([fit.function for fit in fits], task.norm, index)
    edges = (
        np.maximum([goal.threshold(row) for row in scores], [fit.min_threshold for fit in fits]) + goal.budget
    )
    costs = np.sum(scores[:, np.searchsorted(index, task.split()[1])] <= edges[:, None], axis=1) * 1.0
    costs[1:] += np.sqrt(costs[1:] + 1)
    return fits[int(np.argmin(costs + len(index) * task.shortfall(scores, index, goal)))]
