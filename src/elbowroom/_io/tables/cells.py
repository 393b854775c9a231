"""A sheet as a `Dataset`: each column gets its type, and a slip in a feature is refused with its line."""

import difflib
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Dataset
from elbowroom._data.columns import folded, is_id_name
from elbowroom._data.frames import as_text
from elbowroom._data.roles import Cells, copies_of_label, named_label, unnamed_label, unused_columns
from elbowroom._data.table import Role
from elbowroom._data.tabular import refuse_nested, table_dataset, without
from elbowroom._errors import InputError, option
from elbowroom._io.reading import Options
from elbowroom._io.tables.numerals import MISSING, is_number, to_number
from elbowroom._io.tables.sheet import Sheet

# What pandas reads as empty among words, and so what a pipeline has been fitted on.
_NO_WORD = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"}
_NO_NUMBER = (MISSING | {word.lower() for word in _NO_WORD}) - {"inf", "-inf", "+inf"}
_ORNAMENTS = re.compile(r"[$\u00a2-\u00a5\u20a0-\u20bf%()\s]")  # as in $5, 12% and (3.5)


def sheet_dataset(sheet: Sheet, options: Options) -> Dataset:
    if sheet.frame.empty:
        raise InputError(f"{sheet.path} has no rows.")
    text = [_column_named(sheet, "text", name) for name in options.text]
    roles = {_column_named(sheet, "drop", name): Role.DROPPED for name in options.drop}
    chosen = []
    if options.label != ("none",) or "none" in sheet.frame:
        chosen = [_column_named(sheet, "label", name) for name in options.label]
    roles |= dict.fromkeys(chosen, Role.LABEL)
    refuse_nested(without(dict(sheet.frame.items()), roles), sheet.path)
    table, slips = _typed_columns(sheet, text)

    def undecided() -> dict[str, Cells]:
        return without(table, {*roles, *text})

    # A slip must not pass for an id, as a column of prices such as $5 would.
    unused = unused_columns(undecided())
    roles |= {name: role for name, role in unused.items() if name not in slips or is_id_name(name)}
    if not options.label and options.labels_file is None:
        label = named_label(undecided(), sheet.path, "label")
        if label is None:
            label = unnamed_label(without(undecided(), slips), sheet.path)
        if label is not None:
            roles[label] = Role.ASSUMED_LABEL
            chosen = [label]
    labels = None
    if chosen:
        each = [_labels(sheet, name) for name in chosen]
        labels = each[0] if len(each) == 1 else np.stack(each, axis=1)
        roles |= dict.fromkeys(copies_of_label(undecided(), labels), Role.COPY)
    for name, stray in without(slips, roles).items():
        raise _slip(sheet, name, stray)
    has_words = any(name not in roles for name in text)
    data = table_dataset(
        table, roles, labels, sheet.path.name, sheet.where, label_option="label", has_words=has_words
    )
    columns = data.columns or ()
    if not sheet.typed:  # pandas reads integers with gaps as floats, so that is what a model has seen
        columns = tuple(replace(c, dtype="float64") if c.dtype == "Int64" else c for c in columns)
    names = data.feature_names if sheet.named else None
    return replace(data, feature_names=names, columns=columns, notes=(*sheet.notes, *data.notes))


def _column_named(sheet: Sheet, argument: str, name: str) -> str:
    names = list(sheet.frame.columns)
    alike = [name] if name in names else [known for known in names if folded(known) == folded(name)]
    if len(alike) == 1:
        return str(alike[0])
    listed = difflib.get_close_matches(name, names) or names
    if len(listed) > 12:
        listed = [*names[:8], "...", *names[-3:]]
    raise InputError(
        f"{option(argument)} is {name!r}, but {sheet.path} has no such column. It has: {', '.join(listed)}."
    )


def _typed_columns(sheet: Sheet, text: list[str]) -> tuple[dict[str, Cells], dict[str, BoolArray]]:
    """Each column in the type that it would have, had it been saved plainly.

    Also the slips: for each column that is at least half numbers, the cells that are none.
    """
    table = {}
    slips = {}
    for name in sheet.frame.columns:
        cells = sheet.frame[name]
        if name in text:
            table[name] = _words(sheet, name)
        elif _is_typed(cells):
            table[name] = cells
        else:
            table[name], stray = _parsed(sheet, name)
            if stray is not None:
                slips[name] = stray
    return table, slips


def _is_typed(cells: Cells) -> bool:
    if cells.dtype.kind == "f":
        return not np.isinf(cells).any()
    return cells.dtype.kind in "biumM" or cells.dtype == "category"


def _parsed(sheet: Sheet, name: str) -> tuple[Cells, BoolArray | None]:
    """A column whose cells are text, or of mixed types; and its slips, if it has any."""
    cells = sheet.frame[name]
    numbers = sheet.numbers(name)
    spelt = cells.astype(object).map(str).str.lower()
    empty = (cells.isna() | spelt.isin(_NO_NUMBER)).to_numpy()
    stray = ~np.isfinite(numbers) & ~empty
    if not stray.any():
        return (cells if sheet.typed else _numeric(sheet, spelt, numbers, empty)), None
    counts = spelt[stray].value_counts()
    numerals = counts[[cell in MISSING or is_number(_ORNAMENTS.sub("", cell)) for cell in counts.index]]
    if 2 * (np.isfinite(numbers).sum() + numerals.sum()) >= (~empty).sum():
        return cells, stray
    if sheet.typed:
        return cells, None
    has_text = cells.map(type).eq(str).any()
    return (_words(sheet, name) if has_text else cells.infer_objects()), None


def _numeric(sheet: Sheet, spelt: Cells, numbers: FloatArray, empty: BoolArray) -> Cells:
    """Truth values, integers or floats, as the cells are written: 1 is an integer, and 1.0 a float."""
    values = pd.Series(np.where(empty, np.nan, numbers), name=spelt.name)
    written = spelt[~empty]
    if written.empty:
        return values
    if written.isin(("true", "false")).all():
        return values.map({0: False, 1: True})
    fractions = written.str.contains(rf"[{sheet.decimal}]|\de").any()
    if fractions or (values.dropna() % 1 != 0).any() or values.abs().max() >= 2**53:
        return values
    return values.astype("Int64" if empty.any() else "int64")


def _words(sheet: Sheet, name: str) -> Cells:
    cells = sheet.frame[name]
    if sheet.typed and pd.api.types.infer_dtype(cells) in ("string", "categorical"):
        return cells
    return pd.Series([np.nan if pd.isna(c) or c in _NO_WORD else as_text(c) for c in cells], name=name)


def _slip(sheet: Sheet, name: str, stray: BoolArray) -> InputError:
    cell = sheet.frame[name].iloc[int(stray.argmax())]
    remedy = (
        f"Correct it, or leave the column out with {option('drop')}. If the model takes the column as "
        f"words, name it with {option('text')}."
    )
    other_mark = "," if sheet.decimal == "." else "."
    if isinstance(cell, str) and not np.isnan(to_number(cell, other_mark)):
        remedy = (
            f"The decimal mark is taken to be {sheet.decimal!r}. Keep to one, or pass {option('decimal')}."
        )
    return InputError(
        f"{sheet.path} has {str(cell)[:60]!r} in {sheet.where(name, stray.argmax())}, where a finite number "
        f"is needed. {remedy}"
    )


def _labels(sheet: Sheet, name: str) -> Any:
    column = sheet.frame[name]
    numbers = sheet.numbers(name)
    known = np.isfinite(numbers)
    if known.all():
        truths = all(str(cell).lower() in ("true", "false") for cell in column.unique())
        return numbers.astype(bool) if truths else numbers
    text = np.array([as_text(cell) for cell in column])
    missing = column.isna().to_numpy()
    blank = np.isin(np.char.lower(text), list(MISSING))
    if (
        not missing.any() and (known | blank).all()
    ):  # "None" may be a class among words, but not among numbers
        missing = blank
    if missing.any():
        raise InputError(
            f"{sheet.path} has no label in {sheet.where(name, missing.argmax())}. Add it or delete the row."
        )
    broken = np.char.find(text, "\n") >= 0
    if broken.any():
        raise InputError(
            f"{sheet.path} has a label of several lines in {sheet.where(name, broken.argmax())}. "
            "Look there for a quote that is not closed."
        )
    return text
