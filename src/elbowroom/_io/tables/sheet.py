"""A table's columns as a Dataset: which is the label, which are left out, and that the rest are numbers."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import FloatArray
from elbowroom._dataset import Dataset
from elbowroom._dataset.columns import folded, is_id_name, is_label_name
from elbowroom._errors import InputError, option, warn
from elbowroom._io.options import Options
from elbowroom._io.tables.header import Header
from elbowroom._io.tables.numerals import MISSING, to_number

_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|mean|average)\b:?")
_REMARKS = re.compile(r"(?i)(remark|note|comment|description)s?")
_FEW_CLASSES = 20
_STRIP = 256


@dataclass(frozen=True)
class Sheet:
    """Cells under distinct names. The frame's index says where each row is in the file."""

    path: Path
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    decimal: str = "."
    named: bool = True
    place: str = "line {}"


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


def table_dataset(sheet: Sheet, options: Options) -> Dataset:
    frame, notes = sheet.frame, list(sheet.notes)
    if frame.empty:
        raise InputError(f"{sheet.path} has no rows.")
    label = None if options.label is None else _column(sheet, "label", options.label)
    dropped = [_column(sheet, "drop", name) for name in options.drop]
    names = [name for name in frame.columns if name != label and name not in dropped]
    ids = [name for name in names if is_id_name(name) and _identifies(frame[name])]
    remarks = [
        n for n in names if _REMARKS.fullmatch(n) and np.isnan(_numbers(frame[n], sheet.decimal)).all()
    ]
    names = [name for name in names if name not in ids and name not in remarks]
    if label is None and options.labels_file is None:
        label = _find_label(sheet, names)
        names = [name for name in names if name != label]
    if not names:
        raise InputError(f"{sheet.path} has no features beside its label, ids and dropped columns.")
    values = _values(sheet, names)
    if label is not None:
        notes.append(
            f"The label is the column {label!r}"
            + ("." if options.label else f"; {option('label')} picks another.")
        )
    left_out = {"Dropped columns": dropped, "Left out as an index or id": ids, "Left out as remarks": remarks}
    notes += [f"{reason}: {', '.join(columns)}." for reason, columns in left_out.items() if columns]
    notes += _doubts(names, values, unlabelled=label is None and options.labels_file is None)
    return Dataset(
        values,
        None if label is None else _labels(sheet, label),
        feature_names=tuple(names) if sheet.named else None,
        row_names=tuple(f"{ids[-1]} {_text(cell)}".removeprefix("Unnamed: 0 ") for cell in frame[ids[-1]])
        if ids
        else None,
        name=sheet.path.name,
        notes=tuple(notes),
    )


def _labels(sheet: Sheet, name: str) -> Any:
    column = sheet.frame[name]
    numbers = _numbers(column, sheet.decimal)
    known, missing = np.isfinite(numbers), column.isna().to_numpy()
    if known.all():
        truths = all(str(cell).lower() in ("true", "false") for cell in column.unique())
        return numbers.astype(bool) if truths else numbers
    text = np.array([_text(cell) for cell in column])
    # "None" may be a class among other words, but not among numbers.
    blank = missing | np.isin(np.char.lower(text), list(MISSING))
    if missing.any() or (known | blank).all():
        row = (missing if missing.any() else blank).argmax()
        raise InputError(
            f"{sheet.path} has no label in {_where(sheet, row, name)}. Add it or delete the row."
        )
    if (broken := np.char.find(text, "\n") >= 0).any():
        raise InputError(
            f"{sheet.path} has a label of several lines in {_where(sheet, broken.argmax(), name)}. "
            "Look there for a quote that is not closed."
        )
    return text


def _column(sheet: Sheet, option: str, name: str) -> str:
    names = list(sheet.frame.columns)
    alike = [n for n in names if n == name] or [n for n in names if folded(n) == folded(name)]
    if len(alike) == 1:
        return str(alike[0])
    near = difflib.get_close_matches(name, names) or (
        names if len(names) < 13 else [*names[:8], "...", *names[-3:]]
    )
    raise InputError(f"{option} is {name!r}, but {sheet.path} has no such column. It has: {', '.join(near)}.")


def _identifies(column: pd.Series) -> bool:
    """An id is whole numbers or text, and mostly distinct. `store_id` with five values is no such thing."""
    whole = column.dtype.kind != "f" or bool((column.dropna() % 1 == 0).all())
    return whole and (
        str(column.name).lower() in ("id", "unnamed: 0") or column.nunique() > 0.9 * len(column)
    )


def _find_label(sheet: Sheet, names: list[str]) -> str | None:
    coordinates = "x" in map(str.lower, names)
    found = [name for name in names if is_label_name(name) and not (coordinates and name.lower() == "y")]
    if not found:
        kinds = sheet.frame.dtypes
        found = [n for n in names if kinds[n].kind == "O" and _holds_words(sheet.frame[n], sheet.decimal)]
    if len(found) > 1:
        raise InputError(
            f"In {sheet.path}, each of {', '.join(map(repr, found[:8]))} could be the label. "
            f"Name it with {option('label')}, and leave out other columns that are not features with "
            f"{option('drop')}."
        )
    return found[0] if found else None


def _holds_words(column: pd.Series, decimal: str) -> bool:
    """Whether a column is the names of classes, rather than dates, prices, ids or damaged numbers."""
    cells = column.dropna().unique()
    return 0 < len(cells) <= max(_FEW_CLASSES, len(column) // 2) and all(
        isinstance(cell, str) and cell[:1].isalpha() and np.isnan(to_number(cell, decimal)) for cell in cells
    )


def _numbers(column: pd.Series, decimal: str) -> FloatArray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column, np.float64)
    return np.array([to_number(cell, decimal) for cell in column.tolist()], np.float64)


def _values(sheet: Sheet, names: list[str]) -> FloatArray:
    values = np.empty((len(sheet.frame), len(names)))
    for at in range(0, len(names), _STRIP):  # in strips, to avoid a second whole copy
        strip = [_numbers(sheet.frame[name], sheet.decimal) for name in names[at : at + _STRIP]]
        values[:, at : at + _STRIP] = np.transpose(strip)
    if not (finite := np.isfinite(values)).all():
        row, column = divmod(int(finite.argmin()), len(names))
        name = names[column]
        cell = sheet.frame[name].iloc[row]
        found = "an empty cell" if pd.isna(cell) is True else repr(str(cell)[:60])
        remedy = (
            f"Correct it, remove the row, or leave the column out with {option('drop')}."
            if finite[:, column].any()
            else f"Leave the column out with {option('drop')}, or name it with {option('label')}."
        )
        if isinstance(cell, str) and not np.isnan(to_number(cell, "," if sheet.decimal == "." else ".")):
            remedy = (
                f"The decimal mark is taken to be {sheet.decimal!r}. Keep to one, or pass "
                f"{option('decimal')}."
            )
        raise InputError(
            f"{sheet.path} has {found} in {_where(sheet, row, name)}, where a finite number is needed. "
            + remedy
        )
    return values


def _doubts(names: list[str], values: FloatArray, unlabelled: bool) -> list[str]:
    """Warnings of features that look like an index or a label."""
    doubts, n = [], len(values)
    if n > 4 and len(names) > 1 and values[0, 0] % 1 == 0 and (np.diff(values[:, 0]) == 1).all():
        doubts.append(
            f"The column {names[0]!r} counts the rows, yet is a feature. If it is an index, pass "
            f"{option('drop')}."
        )
    doubts += [
        f"The column {name!r} is a feature. If it is an id or a label, pass {option('drop')}."
        for name in names
        if is_id_name(name) or (is_label_name(name) and name.lower() != "y")
    ]
    if unlabelled and len(names) > 1:
        for column in (-1, 0):
            classes = np.unique(values[:, column])
            whole = (classes % 1 == 0).all() and np.ptp(classes) <= max(2, len(classes))
            if whole and 2 <= len(classes) <= min(100, n // 2):
                doubts.append(
                    f"The column {names[column]!r} has only {len(classes)} values, yet is a feature. "
                    f"If it is the label, name it with {option('label')}."
                )
                break
    return [warn(doubt) for doubt in doubts]


def _text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _where(sheet: Sheet, row: Any, name: str) -> str:
    return f"{sheet.place.format(sheet.frame.index[row])}, column {name!r}"
