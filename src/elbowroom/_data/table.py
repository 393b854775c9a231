"""How a table's cells are held as floats: words and dates as codes, and empty cells as a marker."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from elbowroom._arrays import Array, like, namespace
from elbowroom._results.records import Record

# Finite, so that arithmetic on rows stays finite; too small to add to any length; and exact in float32.
EMPTY = float(np.float32(1.2345679e-30))
_ROUNDINGS = 64  # a step may start many standard deviations away, and brings that value's rounding along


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
        cells: A pandas or polars series in the column's own type: the levels, and then an empty cell if
            it has one. Results are saved without it.
    """

    name: Any
    kind: Kind
    dtype: str
    levels: tuple[Any, ...] = ()
    gap: str = ""
    rounded: bool = False
    cells: Any = field(default=None, compare=False, repr=False, metadata={"saved": False})

    @property
    def coded(self) -> bool:
        return self.kind not in (Kind.NUMBER, Kind.WHOLE)

    @property
    def worded(self) -> bool:
        """Whether it has cells that no float can stand for."""
        return any(isinstance(level, str) for level in self.levels)


def number_column(name: Any, values: Any, dtype: str, gap: str = "", cells: Any = None) -> Column:
    """The column that holds these numbers, and no others."""
    whole = len(values) and (values == np.rint(values)).all()
    return Column(name, Kind.WHOLE if whole else Kind.NUMBER, dtype, gap=gap, cells=cells)


def snapped(x: Array, columns: Sequence[Column] | None, size: Array) -> Array:
    """Whole numbers again in `rounded` columns, where arithmetic at this `size` has just missed them."""
    if not any(rounded := [column.rounded for column in columns or ()]):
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
