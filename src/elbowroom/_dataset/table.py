"""How a table's cells are held as floats: words and dates as codes, and empty cells as a marker."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from elbowroom._records import Record

# Finite, so that arithmetic on rows stays finite; too small to add to any length; and exact in float32.
EMPTY = float(np.float32(1.2345679e-30))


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
        rounded: Whether rules keep it whole, so that a model gets it in its own type and not as floats.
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

    def spelt(self, value: float) -> str:
        """A cell in the table's own terms."""
        if value == EMPTY:
            return "empty"
        return str(self.levels[round(value)]) if self.coded else spelt_number(value)


def number_column(name: Any, values: Any, dtype: str, gap: str = "", cells: Any = None) -> Column:
    """The column that holds these numbers, and no others."""
    whole = len(values) and (values == np.rint(values)).all()
    return Column(name, Kind.WHOLE if whole else Kind.NUMBER, dtype, gap=gap, cells=cells)


def spelt_number(value: float) -> str:
    """
    >>> spelt_number(1234567.0), spelt_number(0.1 + 0.2)
    ('1234567', '0.3')
    """
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.9g}"


def is_raw(columns: tuple[Column, ...] | None) -> bool:
    """Whether a table has words, dates or empty cells."""
    return any(column.coded or column.gap for column in columns or ())
