"""Asking a model about points of our own making, some of which it may refuse."""

import time
from collections.abc import Callable
from contextlib import suppress

from elbowroom._arrays import Array, namespace
from elbowroom._errors import ModelError

_PAUSE = 0.05  # seconds between calls to a model that is down


def answers_or(
    blank: float, ask: Callable[[Array], Array], points: Array, row: Array, patience: float = 0
) -> tuple[Array, str]:
    """`ask(points)`, with `blank` for each point that is refused; and the cause of the first refusal.

    A point is refused if the model fails on it again and again while it takes the user's own `row`. A model
    that has not taken that row for `patience` seconds has failed, and its error is raised.
    """
    xp = namespace(points)
    usual, cause = None, ""

    def by_halves(points: Array) -> Array:
        nonlocal usual, cause
        try:
            return ask(points)
        except ModelError as error:
            message = str(error)
        if (half := len(points) // 2) > 0:
            return xp.concat([by_halves(points[:half]), by_halves(points[half:])])
        if usual is None:  # once one refusal has proved to be the model's own, the others are believed
            for _ in range(2):
                answer = _once_up(ask, row[None], patience)
                for _ in range(2):
                    with suppress(ModelError):
                        return ask(points)
            usual = answer
        cause = cause or message
        return xp.full_like(usual, blank)

    return by_halves(points), cause


def _once_up(ask: Callable[[Array], Array], rows: Array, patience: float) -> Array:
    for _ in range(round(patience / _PAUSE)):
        with suppress(ModelError):
            return ask(rows)
        time.sleep(_PAUSE)
    return ask(rows)
