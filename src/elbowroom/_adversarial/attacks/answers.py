"""What a search without gradients learns from a query: a lead that is positive exactly on success."""

from collections.abc import Callable

from elbowroom._arrays import Array, like, namespace
from elbowroom._models import Classifier, Scorer
from elbowroom._threat import Threat

# From a model, (n, features) points and the threat against each point's row, to (n,) leads.
Answers = Callable[..., Array]


def by_labels(model: Classifier, points: Array, threat: Threat) -> Array:
    return 2 * like(threat.succeeded(model.predict(points)[:, None])[:, 0], points) - 1


def by_scores(model: Scorer, points: Array, threat: Threat) -> Array:
    return _lead(model.scores(points), threat)


def by_votes(model: Scorer, points: Array, threat: Threat) -> Array:
    """A forest adds up probabilities, where a boosted model adds up logits."""
    xp, scores = namespace(points), model.scores(points)
    votes = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return _lead(votes / xp.sum(votes, axis=1, keepdims=True), threat)


def _lead(scores: Array, threat: Threat) -> Array:
    """A tie has no lead, yet goes to one of the classes."""
    xp, lead = namespace(scores), threat.lead(scores)
    won = threat.succeeded(xp.argmax(scores, axis=1)[:, None])[:, 0]
    return xp.where(won & (lead <= 0), 1e-12, lead)
