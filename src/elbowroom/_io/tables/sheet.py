"""A table's cells under their names, without what stands around them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._errors import InputError, option
from elbowroom._io.tables.header import Header
from elbowroom._io.tables.numerals import to_number

_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|mean|average)\b:?")


@dataclass(frozen=True)
class Sheet:
    """Cells under distinct names. The frame's index says where each row is in the file."""

    path: Path
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    decimal: str = "."
    named: bool = True
    place: str = "line {}"
    typed: bool = False  # whether the file says what type each column has

    def numbers(self, name: str) -> FloatArray:
        """A column's values, with NaN for whatever is not a number."""
        column = self.frame[name]
        if column.dtype.kind in "biuf":
            return column.to_numpy(np.float64, na_value=np.nan)
        read = cache(partial(to_number, decimal=self.decimal))  # words repeat
        return np.array(
            [read(c) if isinstance(c, str) else to_number(c, self.decimal) for c in column.tolist()],
            np.float64,
        )

    def where(self, name: str, row: Any) -> str:
        return f"{self.place.format(self.frame.index[row])}, column {name!r}"


def laid_out(path: Path, frame: pd.DataFrame, header: Header, decimal: str, notes: list[str]) -> Sheet:
    """Name the columns of a frame of raw cells, and take away empty rows and what stands below the table."""
    for column in frame.columns[frame.dtypes == "object"].union(frame.columns[frame.dtypes == "str"]):
        frame[column] = pd.Series([_stripped(cell) for cell in frame[column].tolist()], frame.index, object)
    filled = frame.notna().to_numpy()
    footer = _footer(frame, filled, header.width, decimal)
    notes = [*notes, *header.notes]
    notes += [f"Line {frame.index[i]} is skipped as a footer." for i in footer]
    keep = filled.any(axis=1)
    keep[footer] = False
    if not keep.all():
        frame = frame[keep]
        filled = filled[keep]
    gapless = frame.columns[(frame.dtypes == "Int64") & filled.all(axis=0)]
    frame = frame.astype(dict.fromkeys(gapless, np.int64))
    beyond = filled[:, header.width :].any(axis=1)
    if beyond.any():
        raise InputError(
            f"Line {frame.index[beyond.argmax()]} of {path} has more fields than the table's {header.width} "
            f"columns. Mend that line, or pass {option('delimiter')} or {option('header')} if the columns "
            "were mistaken."
        )
    names = {}
    for column, name in enumerate(header.names or [""] * header.width):
        if name:
            names[column] = name
        elif filled[:, column : column + 1].any():
            names[column] = f"Unnamed: {column}" if header.names else str(column + 1)
    frame = frame.reindex(columns=list(names))
    frame.columns = distinct(list(names.values()))
    return Sheet(path, frame, tuple(notes), decimal, named=header.names is not None)


def _stripped(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return cell.strip() or None


def _footer(frame: pd.DataFrame, filled: BoolArray, width: int, decimal: str) -> list[int]:
    """The positions of the last rows that are totals or remarks."""
    footer = []
    in_use = np.asarray(filled.any(axis=1))
    for i in reversed(np.flatnonzero(in_use)[1:].tolist()):
        column = int(filled[i].argmax())
        first = frame.iat[i, column]
        if not isinstance(first, str) or not np.isnan(to_number(first, decimal)):
            break
        set_apart = filled[i].sum() == 1 and (" " in first or not in_use[i - 1])
        is_remark = width > 1 and (set_apart or first.startswith(("#", "```", "\x1a")))
        is_total = _TOTAL.fullmatch(first) and (frame.iloc[:, column] == first).sum() == 1
        if not (is_total or is_remark):
            break
        footer.append(i)
    return footer


def distinct(names: list[str]) -> list[str]:
    """Repeated names numbered as pandas does, since that is what a fitted model has seen."""
    seen = Counter[str]()
    result = []
    for name in names:
        while seen[name]:
            seen[name] += 1
            name = f"{name}.{seen[name] - 1}"
        seen[name] += 1
        result.append(name)
    return result
