"""Searches that each ask a model about one row, run side by side so that their calls are made as one.

A call of a table's pipeline costs milliseconds however few its rows, and a search makes dozens. Each search
runs in a thread of its own, only so that it can be paused: one runs at a time, in a fixed order, and the
model is called from the caller's thread alone. A search must hold no lock while it calls the model, and so
must not call it inside a `cached_property`, which takes one in Python 3.11.
"""

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from elbowroom._arrays import Array, namespace
from elbowroom._data import Dataset
from elbowroom._errors import ModelError
from elbowroom._models.classifier import Classifier, Forest

Item = TypeVar("Item")
Found = TypeVar("Found")

_JOINED_VALUES = 4096  # features, over all the rows that run together; each may ask about thousands of points
_MOST_ROWS = 128


def rows_in_lockstep(model: Classifier, data: Dataset) -> int:
    """How many rows to run together. Only pipelines and trees gain, and wide rows fill a batch alone."""
    if data.feature_names is None and not isinstance(model, Forest):
        return 1
    return max(1, min(_MOST_ROWS, _JOINED_VALUES // data.n_features))


def in_lockstep(
    work: Callable[[Classifier, Item], Found], model: Classifier, items: Sequence[Item], together: int
) -> list[Found]:
    """`[work(model, item) for item in items]`, with the calls of `predict` joined for `together` items."""
    if together == 1:
        return [work(model, item) for item in items]
    groups = (items[start : start + together] for start in range(0, len(items), together))
    return [found for group in groups for found in _run_together(work, model, group)]


def _run_together(
    work: Callable[[Classifier, Item], Found], model: Classifier, items: Sequence[Item]
) -> list[Found]:
    searches = [_Search(work, model, item) for item in items]
    try:
        waiting = searches
        while waiting:
            for search in waiting:
                search.advance()
            waiting = [search for search in waiting if not search.done]
            _answer(model, waiting)
    finally:
        for search in searches:
            search.cancel()
    return [search.found for search in searches]


def _answer(model: Classifier, searches: list["_Search[Any]"]) -> None:
    if not searches:
        return
    try:
        answers = model.predict(namespace(searches[0].points).concat([search.points for search in searches]))
    except ModelError:  # each search deals with its own refusals
        for search in searches:
            try:
                search.reply = model.predict(search.points)
            except ModelError as error:
                search.reply = error
        return
    ends = np.cumsum([len(search.points) for search in searches]).tolist()
    for search, start, end in zip(searches, [0, *ends], ends, strict=False):
        search.reply = answers[start:end]


class _Cancelled(BaseException):
    """Unwinds a search whose result is no longer wanted."""


class _Search(Generic[Found]):
    """`work(model, item)` as a coroutine, which pauses at each call of `predict` until it has a `reply`."""

    found: Found

    def __init__(self, work: Callable[[Classifier, Any], Found], model: Classifier, item: Any) -> None:
        self.points: Array = None
        self.reply: Any = None
        self.done = False
        self._error: BaseException | None = None
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        # Not copy.copy, under which a classifier is loaded and probed again.
        stand_in = object.__new__(type(model))
        vars(stand_in).update(vars(model), predict=self._predict)
        arguments = (self._run, work, stand_in, item)
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)

    def advance(self) -> None:
        """Run until the next call or the end, and raise what the search raised."""
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._resumed.release()
        self._paused.acquire()
        if self._error is not None:
            raise self._error

    def cancel(self) -> None:
        self.reply = _Cancelled()
        self._resumed.release()
        if self._thread.ident is not None:
            self._thread.join()

    def _run(self, work: Callable[[Classifier, Any], Found], model: Classifier, item: Any) -> None:
        try:
            self.found = work(model, item)
        except BaseException as error:  # `advance` raises it in the caller's thread
            self._error = error
        self.done = True
        self._paused.release()

    def _predict(self, points: Array) -> Array:
        self.points = points
        self._paused.release()
        self._resumed.acquire()
        if isinstance(self.reply, BaseException):
            raise self.reply
        return self.reply
