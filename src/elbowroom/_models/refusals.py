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
    xp, waiting, answers = namespace(points), [points], []
    blank_answer, cause = None, ""
    while waiting:  # a batch that fails is asked again by halves
        batch = waiting.pop()
        try:
            answers.append(ask(batch))
            continue
        except ModelError as error:
            message = str(error)
        if (half := len(batch) // 2) > 0:
            waiting += [batch[half:], batch[:half]]
            continue
        if blank_answer is None:  # once one refusal has proved to be the model's own, the others are believed
            answer = _asked_again(ask, batch, row, patience)
            if answer is not None:
                answers.append(answer)
                continue
            blank_answer = xp.full_like(_once_up(ask, row[None], patience), blank)
        cause = cause or message
        answers.append(blank_answer)
    return answers[0] if len(answers) == 1 else xp.concat(answers), cause


def _asked_again(ask: Callable[[Array], Array], point: Array, row: Array, patience: float) -> Array | None:
    """None if the model fails on the point every time, between calls in which it takes the row."""
    for _ in range(2):
        _once_up(ask, row[None], patience)
        for _ in range(2):
            with suppress(ModelError):
                return ask(point)
    return None


def _once_up(ask: Callable[[Array], Array], rows: Array, patience: float) -> Array:
    for _ in range(round(patience / _PAUSE)):
        with suppress(ModelError):
            return ask(rows)
        time.sleep(_PAUSE)
    return ask(rows)
