"""The searches, by name."""

from collections.abc import Callable, Sequence

from elbowroom._concentration import halfspace
from elbowroom._concentration.problem import Problem
from elbowroom._concentration.scores import Score

# Each returns one score for each goal.
METHODS: dict[str, Callable[[Problem], Sequence[Score]]] = {
    "auto": halfspace.tuned,
    "half-space": halfspace.tuned,
    "exhaustive": halfspace.exhaustive,
    "principal-component": halfspace.principal_component,
}
