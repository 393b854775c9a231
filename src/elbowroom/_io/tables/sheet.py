"""A table's cells under their names, without what stands around them."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import FloatArray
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
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return np.asarray(column, np.float64)
        read = cache(partial(to_number, decimal=self.decimal))  # words repeat
        return np.array(
            [read(c) if isinstance(c, str) else to_number(c, self.decimal) for c in column.tolist()],
            np.float64,
        )

    def dtype(self, name: str, numbers: FloatArray) -> str:
        """The type of a column of numbers, had they all been spelt plainly."""
        dtype = self.frame[name].dtype
        return str(dtype) if self.typed or dtype.kind != "O" else "int64" if _whole(numbers) else "float64"

    def where(self, name: str, row: Any) -> str:
        return f"{self.place.format(self.frame.index[row])}, column {name!r}"


def laid_out(path: Path, frame: pd.DataFrame, header: Header, decimal: str, notes: list[str]) -> Sheet:
    """Name the columns of a frame of raw cells, and take away empty rows and what stands below the table."""
    for column in frame.columns[frame.dtypes == "object"].union(frame.columns[frame.dtypes == "str"]):
        cells = [(cell.strip() or None) if isinstance(cell, str) else cell for cell in frame[column].tolist()]
        frame[column] = pd.Series(cells, frame.index, object)
    filled = frame.notna().to_numpy()
    keep = filled.any(axis=1)
    notes = [*notes, *header.notes]
    for i in np.flatnonzero(keep)[:0:-1]:
        first = frame.iat[i, int(filled[i].argmax())]
        if not isinstance(first, str) or not np.isnan(to_number(first, decimal)):
            break
        remark = first.startswith(("#", "```", "\x1a")) or (
            filled[i].sum() == 1 and (" " in first or not keep[i - 1])
        )
        total = _TOTAL.fullmatch(first) and (frame.iloc[:, int(filled[i].argmax())] == first).sum() == 1
        if not (total or (remark and header.width > 1)):
            break
        keep[i] = False
        notes.append(f"Line {frame.index[i]} is skipped as a footer: {first[:60]!r}.")
    if not keep.all():
        frame, filled = frame[keep], filled[keep]
        floats = frame.select_dtypes(float)  # an empty row turns integers into these
        frame = frame.astype(dict.fromkeys(floats.columns[_whole(floats.to_numpy())], np.int64))
    if (beyond := filled[:, header.width :].any(axis=1)).any():
        raise InputError(
            f"Line {frame.index[beyond.argmax()]} of {path} has more fields than the table's {header.width} "
            f"columns. Mend that line, or pass {option('delimiter')} or {option('header')} if the columns "
            "were mistaken."
        )
    names = header.names or [""] * header.width
    columns = [c for c, name in enumerate(names) if name or filled[:, c : c + 1].any()]
    frame = frame.reindex(columns=columns)
    frame.columns = distinct([names[c] or (f"Unnamed: {c}" if header.names else str(c + 1)) for c in columns])
    return Sheet(path, frame, tuple(notes), decimal, named=header.names is not None)


def _whole(values: FloatArray) -> Any:
    """Which columns are integers throughout."""
    return ((values == np.rint(values)) & (np.abs(values) < 2**53)).all(axis=0)


def distinct(names: list[str]) -> list[str]:
    """Repeated names numbered as pandas does, since that is what a fitted model has seen."""
    seen, result = Counter[str](), []
    for name in names:
        while seen[name]:
            seen[name] += 1
            name = f"{name}.{seen[name] - 1}"
        seen[name] += 1
        result.append(name)
    return result
