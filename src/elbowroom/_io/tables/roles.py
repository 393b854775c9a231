"""A table's columns as a Dataset: which is the label, which are left out, and which are features."""

import difflib
import re
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import FloatArray
from elbowroom._data import Column, Dataset, Kind
from elbowroom._data.columns import SAVED_INDEX, folded, is_id_name, is_label_name
from elbowroom._errors import InputError, option, warn
from elbowroom._io.options import Options
from elbowroom._io.tables.cells import read_cells
from elbowroom._io.tables.numerals import MISSING, as_text, to_number
from elbowroom._io.tables.sheet import Sheet

_REMARKS = re.compile(r"(?i)(remark|note|comment|description)s?")
_FEW_CLASSES = 20


def table_dataset(sheet: Sheet, options: Options) -> Dataset:
    frame, notes = sheet.frame, list(sheet.notes)
    if frame.empty:
        raise InputError(f"{sheet.path} has no rows.")
    label = None if options.label is None else _column(sheet, "label", options.label)
    dropped = [_column(sheet, "drop", name) for name in options.drop]
    text = [_column(sheet, "text", name) for name in options.text]
    names = [name for name in frame.columns if name != label and name not in dropped]
    unclaimed = [name for name in names if name not in text]
    ids = [name for name in unclaimed if is_id_name(name) and _identifies(frame[name])]
    remarks = [n for n in unclaimed if _REMARKS.fullmatch(n) and np.isnan(sheet.numbers(n)).all()]
    names = [name for name in names if name not in ids and name not in remarks]
    if label is None and options.labels_file is None:
        label = _find_label(sheet, [name for name in names if name not in text])
        names = [name for name in names if name != label]
    if not names:
        raise InputError(f"{sheet.path} has no features beside its label, ids and dropped columns.")
    values, columns = read_cells(sheet, names, text)
    if label is not None:
        notes.append(
            f"The label is the column {label!r}"
            + ("." if options.label else f"; {option('label')} picks another.")
        )
    left_out = {"Dropped columns": dropped, "Left out as an index or id": ids, "Left out as remarks": remarks}
    notes += [f"{reason}: {', '.join(listed)}." for reason, listed in left_out.items() if listed]
    notes += _doubts(columns, values, unlabelled=label is None and options.labels_file is None)
    return Dataset(
        values,
        None if label is None else _labels(sheet, label),
        feature_names=tuple(names) if sheet.named else None,
        columns=columns,
        row_names=tuple(
            f"{re.sub(SAVED_INDEX, '', ids[-1])} {as_text(cell)}".lstrip() for cell in frame[ids[-1]]
        )
        if ids
        else None,
        name=sheet.path.name,
        notes=tuple(notes),
    )


def _labels(sheet: Sheet, name: str) -> Any:
    column = sheet.frame[name]
    numbers = sheet.numbers(name)
    known, missing = np.isfinite(numbers), column.isna().to_numpy()
    if known.all():
        truths = all(str(cell).lower() in ("true", "false") for cell in column.unique())
        return numbers.astype(bool) if truths else numbers
    text = np.array([as_text(cell) for cell in column])
    # "None" may be a class among other words, but not among numbers.
    blank = missing | np.isin(np.char.lower(text), list(MISSING))
    if missing.any() or (known | blank).all():
        row = (missing if missing.any() else blank).argmax()
        raise InputError(f"{sheet.path} has no label in {sheet.where(name, row)}. Add it or delete the row.")
    if (broken := np.char.find(text, "\n") >= 0).any():
        raise InputError(
            f"{sheet.path} has a label of several lines in {sheet.where(name, broken.argmax())}. "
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
    name = str(column.name)
    if name.endswith("__"):  # Parquet's name for an index of any kind
        return True
    return whole and (name.lower() in ("id", "unnamed: 0") or column.nunique() > 0.9 * len(column))


def _find_label(sheet: Sheet, names: list[str]) -> str | None:
    coordinates = "x" in map(str.lower, names)
    found = [name for name in names if is_label_name(name) and not (coordinates and name.lower() == "y")]
    if not found:
        kinds = sheet.frame.dtypes
        found = [n for n in names if kinds[n].kind == "O" and _holds_words(sheet.frame[n], sheet.decimal)]
    if len(found) > 1:
        raise InputError(
            f"In {sheet.path}, each of {', '.join(map(repr, found[:8]))} could be the label. "
            f"Name it with {option('label')}. If the table has none, name its columns of words with "
            f"{option('text')}."
        )
    return found[0] if found else None


def _holds_words(column: pd.Series, decimal: str) -> bool:
    """Whether a column is the names of classes, rather than dates, prices, ids or damaged numbers."""
    cells = column.dropna().unique()
    return 0 < len(cells) <= max(_FEW_CLASSES, len(column) // 2) and all(
        isinstance(cell, str) and cell[:1].isalpha() and np.isnan(to_number(cell, decimal)) for cell in cells
    )


def _doubts(columns: tuple[Column, ...], values: FloatArray, unlabelled: bool) -> list[str]:
    """Warnings of features that look like an index or a label."""
    doubts, n, names = [], len(values), [column.name for column in columns]
    if n > 4 and len(names) > 1 and columns[0].kind is Kind.WHOLE and (np.diff(values[:, 0]) == 1).all():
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
            whole = columns[column].kind is Kind.WHOLE and np.ptp(classes) <= max(2, len(classes))
            if whole and 2 <= len(classes) <= min(100, n // 2):
                doubts.append(
                    f"The column {names[column]!r} has only {len(classes)} values, yet is a feature. "
                    f"If it is the label, name it with {option('label')}."
                )
                break
    return [warn(doubt) for doubt in doubts]
