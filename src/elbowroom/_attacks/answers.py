"""What a search without gradients learns from a query: a lead that is positive exactly on success."""

from collections.abc import Callable

from elbowroom._arrays import Array, like, namespace
from elbowroom._problem import Problem
from elbowroom._spec import Threat

# From a problem, (n, features) points and the threat against each point's row, to (n,) leads.
Answers = Callable[[Problem, Array, Threat], Array]


def by_labels(problem: Problem, points: Array, threat: Threat) -> Array:
    return 2 * like(threat.succeeded(problem.labels(points)[:, None])[:, 0], points) - 1


def by_scores(problem: Problem, points: Array, threat: Threat) -> Array:
    return _lead(problem.scores(points), threat)


def by_votes(problem: Problem, points: Array, threat: Threat) -> Array:
    """A forest adds up probabilities, where a boosted model adds up logits."""
    xp, scores = namespace(points), problem.scores(points)
    votes = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return _lead(votes / xp.sum(votes, axis=1, keepdims=True), threat)


def _lead(scores: Array, threat: Threat) -> Array:
    """A tie has no lead, yet goes to one of the classes. A refused point counts as the worst seen."""
    xp, lead = namespace(scores), threat.lead(scores)
    won = threat.succeeded(xp.argmax(scores, axis=1)[:, None])[:, 0]
    lead, refused = xp.where(won & (lead <= 0), 1e-12, lead), xp.isnan(lead)
    return xp.where(refused, xp.min(xp.where(refused, -1e-12, lead)), lead) if xp.any(refused) else lead
