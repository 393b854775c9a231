"""How a table's cells are held as floats: words and dates as codes, and empty cells as a marker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import Array, FloatArray, IntArray, like, namespace
from elbowroom._results.records import Record

# Finite, so that arithmetic on rows stays finite; too small to add to any length; and exact in float32.
EMPTY = float(np.float32(1.2345679e-30))
_ROUNDINGS = 64  # a step may start many standard deviations away, and brings that value's rounding along
_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # odd and patternless, so that no two columns share a key


class Kind(StrEnum):
    NUMBER = "number"
    WHOLE = "whole"
    BOOLEAN = "boolean"
    CATEGORY = "category"
    DATE = "date"


@dataclass(frozen=True, eq=False)
class Column(Record):
    """One column of a table.

    Attributes:
        name: As the table has it: text, or a frame's number for it. An array's columns have None.
        kind: What its cells are. In a table of numbers alone, truth values are the whole numbers 0 and 1.
        dtype: Its type, as pandas names it.
        levels: What the codes 0, 1, 2... stand for, if it is `coded`.
        gap: Where its first empty cell is, or "" if it has none.
        rounded: Whether rules keep it whole, so that a model gets integers as such, and not as floats.
        integer: Whether it is declared to hold integers: by its type, or in a text file by being written
            without fractions. Floats that happen to be whole are of the kind `WHOLE`, but are not this.
        fixed: Whether it is an id or the like, which is there only because the model takes it.
        cells: A pandas or polars series in the column's own type: the levels, and then an empty cell if
            it has one. Results are saved without it.
    """

    name: Any
    kind: Kind
    dtype: str
    levels: tuple[Any, ...] = ()
    gap: str = ""
    rounded: bool = False
    integer: bool = False
    fixed: bool = False
    cells: Any = field(default=None, compare=False, repr=False, metadata={"saved": False})

    @property
    def coded(self) -> bool:
        return self.kind not in (Kind.NUMBER, Kind.WHOLE)

    @property
    def worded(self) -> bool:
        """Whether it has cells that no float can stand for."""
        return any(isinstance(level, str) for level in self.levels)


class Role(Enum):
    """Why a column is no feature."""

    LABEL = "the label"
    ASSUMED_LABEL = "taken for the label"
    COPY = "a copy of the label"
    ID = "an index or id"
    REMARKS = "remarks"
    DROPPED = "dropped"


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A column that is no feature.

    Attributes:
        position: Among all the table's columns.
        cells: A pandas or polars series.
        in_frame: Whether the caller passed it in a frame, and so may expect a model to get it.
    """

    name: str
    role: Role
    position: int
    cells: Any
    in_frame: bool = False

    def take(self, rows: IntArray) -> "LeftOut":
        by_position = getattr(self.cells, "iloc", self.cells)  # polars has no other way to index
        return replace(self, cells=by_position[rows])


def number_column(name: Any, values: Any, dtype: str, **more: Any) -> Column:
    """The column that holds these numbers, and no others."""
    whole = len(values) > 0 and (values == np.rint(values)).all()
    return Column(name, Kind.WHOLE if whole else Kind.NUMBER, dtype, **more)


def snapped(x: Array, columns: Sequence[Column] | None, size: Array) -> Array:
    """Whole numbers again in `rounded` columns, where arithmetic at this `size` has just missed them."""
    rounded = [column.rounded for column in columns or ()]
    if not any(rounded):
        return x
    xp = namespace(x)
    near = xp.abs(x - xp.round(x)) <= _ROUNDINGS * xp.finfo(x.dtype).eps * (xp.abs(x) + size)
    return xp.where(near & like(rounded, x, xp.bool), xp.round(x), x)


def spelt_change(column: Any, before: float, after: float) -> tuple[str, str]:
    """Two values of a column (or of None, for plain numbers), with digits enough to tell them apart.

    >>> spelt_change(None, 1234567.0, 143.2081234), spelt_change(None, 120.0, 120.0000001)
    (('1234567', '143.21'), ('120', '120.0000001'))
    """

    def spelt(value: float, digits: int) -> str:
        if value == EMPTY:
            return "empty"
        if column and column.coded:
            return str(column.levels[round(value)])
        whole_digits = len(f"{abs(value):.0f}") if abs(value) < 1e15 else 0
        return f"{value:.{max(digits, whole_digits)}g}"

    pairs = [(spelt(before, digits), spelt(after, digits)) for digits in range(5, 18)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def is_raw(columns: tuple[Column, ...] | None) -> bool:
    """Whether a table has words, dates or empty cells."""
    return any(column.coded or column.gap for column in columns or ())


class Originals:
    """The values that rescaled ones came from. Arithmetic misses them by a rounding, and trees split on that.

    `raw` and `scaled` are the same rows, (n, n_features), before and after rescaling.
    """

    def __init__(self, raw: FloatArray, scaled: FloatArray) -> None:
        self._raw = raw
        self.scaled = scaled

    def restore(self, scaled: NDArray[Any], unscaled: FloatArray) -> FloatArray:
        """`unscaled`, with the original value wherever `scaled` has one of its column's own."""
        keys, values = self._table
        asked = _keys(scaled)
        at = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where(keys[at] == asked, values[at], unscaled)

    @cached_property
    def _table(self) -> tuple[NDArray[np.uint64], FloatArray]:
        # Searches hold rows in float32 where the model does.
        both = [_keys(self.scaled), _keys(self.scaled.astype(np.float32))]
        keys, first = np.unique(both, return_index=True)
        return keys, self._raw.ravel()[first % self._raw.size]


def _keys(scaled: NDArray[Any]) -> NDArray[np.uint64]:
    bits = np.add(scaled, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 makes -0.0 into 0.0
    return bits + np.arange(scaled.shape[1], dtype=np.uint64) * _STRIDE
