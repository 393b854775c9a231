"""Asking a model about points of our own making, some of which it may refuse."""

from collections.abc import Callable

from elbowroom._arrays import Array, namespace
from elbowroom._errors import ModelError


def answers_or(blank: float, ask: Callable[[Array], Array], points: Array, row: Array) -> tuple[Array, str]:
    """`ask(points)`, with `blank` for each point that is refused; and the first refusal.

    A model that no longer takes the user's own `row` has failed, and its error is raised.
    """
    xp, usual, refusals = namespace(points), list[Array](), []

    def halving(points: Array) -> Array:
        try:
            return ask(points)
        except ModelError as error:
            refusals.append(str(error))
        usual[:] = usual or [ask(row[None])]
        if (half := len(points) // 2) == 0:
            return xp.full_like(usual[0], blank)
        return xp.concat([halving(points[:half]), halving(points[half:])])

    return halving(points), next(filter(None, refusals), "")
