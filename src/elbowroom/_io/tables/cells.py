"""The features' cells: numbers, words, dates and gaps, but no slips."""

import re
from functools import partial

import numpy as np
import pandas as pd

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import Column
from elbowroom._data.frames import encoded
from elbowroom._data.table import number_column
from elbowroom._errors import InputError, option
from elbowroom._io.tables.numerals import MISSING, as_text, is_number, to_number
from elbowroom._io.tables.sheet import Sheet

_STRIP = 256  # columns converted at once, to avoid a second whole copy
# What pandas reads as empty among words, and so what a pipeline has been fitted on.
_NO_WORD = {"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"}
_NO_NUMBER = (MISSING | {word.lower() for word in _NO_WORD}) - {"inf", "-inf", "+inf"}
_ORNAMENTS = re.compile(r"[$\u00a2-\u00a5\u20a0-\u20bf%()\s]")  # as in $5, 12% and (3.5)


def read_cells(sheet: Sheet, names: list[str], text: list[str]) -> tuple[FloatArray, tuple[Column, ...]]:
    """The named columns as floats. A table that is numbers throughout, however typed, is read as numbers."""
    values = np.empty((len(sheet.frame), len(names)))
    columns = []
    for at in range(0, len(names), _STRIP):
        strip = {name: sheet.numbers(name) for name in names[at : at + _STRIP]}
        values[:, at : at + _STRIP] = np.transpose(list(strip.values()))
        columns += [number_column(name, v, sheet.dtype(name, v)) for name, v in strip.items()]
    finite = np.asarray(np.isfinite(values).all(axis=0))
    if text or not finite.all() or any(column.dtype == "category" for column in columns):
        for j, name in enumerate(names):
            if name in text or not finite[j] or sheet.frame[name].dtype.kind not in "if":
                cells = _words(sheet, name) if name in text else _typed(sheet, name, values[:, j])
                values[:, j], columns[j] = encoded(cells, partial(sheet.where, name))
    return values, tuple(columns)


def _typed(sheet: Sheet, name: str, numbers: FloatArray) -> "pd.Series[object]":
    """A column in the type that pandas would give it, had it been saved plainly."""
    cells = sheet.frame[name]
    if (
        cells.dtype == "category"
        or cells.dtype.kind in "mM"
        or (cells.dtype.kind == "f" and not np.isinf(numbers).any())
    ):
        return cells
    spelt = cells.astype(object).map(str).str.lower()
    empty = (cells.isna() | spelt.isin(_NO_NUMBER)).to_numpy()
    stray = ~np.isfinite(numbers) & ~empty
    if stray.any():
        counts = spelt[stray].value_counts()
        numerals = counts[[cell in MISSING or is_number(_ORNAMENTS.sub("", cell)) for cell in counts.index]]
        if 2 * (np.isfinite(numbers).sum() + numerals.sum()) >= (~empty).sum():
            raise _slip(sheet, name, stray)
    if sheet.typed:
        if nested := [cell for cell in cells[stray] if not pd.api.types.is_scalar(cell)][:1]:
            raise InputError(
                f"The column {name!r} of {sheet.path} holds cells of type {type(nested[0]).__name__}, but "
                f"each must be one number, word or date. Leave it out with {option('drop')}."
            )
        return cells
    if stray.any():
        return _words(sheet, name) if cells.map(type).eq(str).any() else cells.infer_objects()
    truths = not empty.all() and spelt[~empty].isin(("true", "false")).all()
    typed = pd.Series(np.where(empty, np.nan, numbers), name=name)
    return typed.map({0: False, 1: True}) if truths else typed.astype(sheet.dtype(name, typed.to_numpy()))


def _words(sheet: Sheet, name: str) -> "pd.Series[object]":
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
    if isinstance(cell, str) and not np.isnan(to_number(cell, "," if sheet.decimal == "." else ".")):
        remedy = (
            f"The decimal mark is taken to be {sheet.decimal!r}. Keep to one, or pass {option('decimal')}."
        )
    return InputError(
        f"{sheet.path} has {str(cell)[:60]!r} in {sheet.where(name, stray.argmax())}, where a finite number "
        f"is needed. {remedy}"
    )
