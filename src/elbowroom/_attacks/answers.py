"""What a search without gradients learns from a query: a margin that is positive exactly on success."""

from collections.abc import Callable

from elbowroom._arrays import Array, like, namespace
from elbowroom._problem import Problem
from elbowroom._spec import FailureSet

# From a problem, (n, features) points and the failure set of each point's row, to (n,) margins.
Answers = Callable[[Problem, Array, FailureSet], Array]


def by_labels(problem: Problem, points: Array, failure: FailureSet) -> Array:
    return 2 * like(failure.contains(problem.labels(points)[:, None])[:, 0], points) - 1


def by_scores(problem: Problem, points: Array, failure: FailureSet) -> Array:
    return _margin(problem.scores(points), failure)


def _margin(scores: Array, failure: FailureSet) -> Array:
    """A tie has no margin, yet goes to one of the classes. A refused point counts as the worst seen."""
    xp = namespace(scores)
    margin = failure.margin(xp.clip(scores, -1e36, 1e36))
    refused = xp.isnan(margin)
    won = failure.contains(failure.answers(scores)[:, None])[:, 0]
    margin = xp.where(won & (margin <= 0), 1e-12, margin)
    if not xp.any(refused):
        return margin
    return xp.where(refused, xp.min(xp.where(refused, -1e-12, margin)), margin)
