"""The rules, as measurements without a search see them: some coordinates that move, and the rest fixed."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import EMPTY, Dataset, Source
from elbowroom._spec.rules import Rules


def movable_cells(rules: Rules | None, x: FloatArray) -> BoolArray:
    """Which values of some rows are numbers that may change."""
    return np.ones(x.shape, bool) if rules is None else rules.movable & (x != EMPTY)


def coordinates(rules: Rules | None, data: Dataset) -> Dataset:
    """The movable features in their units, with 0 for an empty cell.

    No allowed change is shorter than the plain lp length that it has here. Without steps or swaps the two
    are equal, for rows of one `cells` number.
    """
    if rules is None or (rules.movable.all() and (rules.unit == 1).all() and rules.empty is None):
        return data
    kept = np.flatnonzero(rules.movable) if rules.movable.any() else np.zeros(1, np.int64)
    return stretched(data, (rules.movable / rules.unit)[kept], kept)


def stretched(data: Dataset, gain: FloatArray, kept: IntArray | None = None) -> Dataset:
    """The `kept` features, or all, times `gain`. What is on disk stays there."""
    source = _Stretched(data, gain, kept)
    return replace(
        Dataset(source if isinstance(data.features, Source) else source[:], data.labels),
        **{name: getattr(data, name) for name in ("class_names", "row_names", "name", "notes")},
    )


class _Stretched(Source):
    def __init__(self, data: Dataset, gain: FloatArray, kept: IntArray | None) -> None:
        self._data, self._gain, self._kept = data, gain, slice(None) if kept is None else kept
        self.shape = (len(data), *(data.sample_shape if kept is None else kept.shape))
        self.dtype = np.dtype(np.float64)

    def span(self, start: int, stop: int) -> NDArray[Any]:
        return self.gather(np.arange(start, stop))

    def gather(self, rows: IntArray) -> NDArray[Any]:
        x = self._data.read(rows)[:, self._kept]
        return (np.where(x == EMPTY, 0, x) * self._gain).reshape(-1, *self.shape[1:])


def cells(rules: Rules | None, data: Dataset) -> IntArray:
    """A number for each row. Rows can only reach one point if theirs are equal.

    They then share every frozen value and every empty cell. An id that only a model needs does not count.
    """
    if rules is None or not (rules.frozen.any() or rules.empty is not None):
        return np.zeros(len(data), np.int64)
    digests = []
    for _, x in data.blocks():
        frozen = x[:, rules.frozen & ~data.fixed] + 0.0  # adding 0 drops a sign
        keys = np.ascontiguousarray(np.hstack([frozen, (x == EMPTY) & ~data.fixed]))
        digests += [hashlib.blake2b(row, digest_size=16).digest() for row in keys]
    return np.unique(digests, return_inverse=True)[1]
