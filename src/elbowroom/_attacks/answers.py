"""What a search without gradients learns from a query: a margin that is positive exactly on success."""

from collections.abc import Callable

from elbowroom._arrays import Array, like
from elbowroom._problem import Problem
from elbowroom._spec import FailureSet

# From a problem, (n, features) points and the failure set of each point's row, to (n,) margins.
Answers = Callable[[Problem, Array, FailureSet], Array]

_HAIR = 1e-12


def by_labels(problem: Problem, points: Array, failure: FailureSet) -> Array:
    succeeded = problem.is_failure(problem.labels(points)[:, None], failure)[:, 0]
    return 2 * like(succeeded, points) - 1


def by_scores(problem: Problem, points: Array, failure: FailureSet) -> Array:
    xp, scores = problem.xp, problem.scores(points)
    margin = failure.margin(xp.clip(scores, -1e36, 1e36))
    # A tie has no margin, yet goes to one of the classes.
    succeeded = failure.contains(failure.answers(scores)[:, None])[:, 0]
    margin = xp.where(succeeded & (margin <= 0), _HAIR, margin)
    refused = xp.isnan(margin)
    if not xp.any(refused):
        return margin
    # A refused point has no margin either, and is given the widest that was seen.
    widest = xp.max(xp.where(refused, _HAIR, xp.abs(margin)))
    return xp.where(refused, widest if problem.spec.criterion.includes_refusal else -widest, margin)
