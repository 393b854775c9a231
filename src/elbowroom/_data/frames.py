"""From a frame's typed columns to rows of floats, and back."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import FloatArray
from elbowroom._data.table import EMPTY, Column, Kind, number_column

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")


def encoded_table(
    table: list[Any], place: Callable[[Any, int], str], has_words: bool
) -> tuple[FloatArray, tuple[Column, ...]]:
    """pandas or polars columns as rows of floats, so that 8-bit integers are not taken for pixels.

    A table that is numbers throughout, however they are typed, is read as numbers, unless `has_words` says
    that some are meant as words.
    """
    plain = None if has_words else _as_numbers(table)
    if plain is not None:
        return plain
    pairs = [encoded(series, partial(place, series.name)) for series in table]
    return np.stack([values for values, _ in pairs], axis=1), tuple(column for _, column in pairs)


def _as_numbers(table: list[Any]) -> tuple[FloatArray, tuple[Column, ...]] | None:
    typed = [as_pandas(series) for series in table]
    if any(cells.dtype.kind in "mM" or cells.dtype == "category" or cells.hasnans for cells in typed):
        return None
    floats = [cells.dtype if isinstance(cells.dtype, np.dtype) else np.dtype(object) for cells in typed]
    dtype = np.result_type(*{own if own.kind == "f" else np.dtype(np.float64) for own in floats})
    values = np.empty((len(typed[0]), len(typed)), dtype)
    columns = []
    for j, (own, cells) in enumerate(zip(table, typed, strict=True)):
        try:
            numbers = cells.to_numpy().astype(dtype)
        except (TypeError, ValueError):
            return None
        if np.isnan(numbers).any():
            return None
        values[:, j] = numbers
        in_polars = None if own is cells else own[:0]
        columns.append(
            number_column(own.name, numbers, str(cells.dtype), integer=_is_integer(own), cells=in_polars)
        )
    return values, tuple(columns)


def encoded(own: Any, place: Callable[[int], str]) -> tuple[FloatArray, Column]:
    """A pandas or polars column as floats. `place` says where a cell is, given its row."""
    series = as_pandas(own)
    dtype = str(series.dtype)
    empty = series.isna().to_numpy()
    gap = place(int(empty.argmax())) if empty.any() else ""
    inferred = pd.api.types.infer_dtype(series)
    if inferred in _NUMBERS:
        values = np.full(len(series), EMPTY)
        values[~empty] = series[~empty].to_numpy(np.float64)
        integer = _is_integer(own)
        return values, number_column(own.name, values[~empty], dtype, gap=gap, integer=integer, cells=own[:0])
    codes, levels, cells = _categories(series)
    if own is not series:
        cells = type(own)(own.name, [None if pd.isna(cell) else cell for cell in cells.tolist()], own.dtype)
    column = Column(own.name, _kind(inferred, levels), dtype, levels, gap, cells=cells)
    return np.where(empty, EMPTY, codes), column


def _is_integer(own: Any) -> bool:
    if isinstance(own, pd.Series):
        return pd.api.types.infer_dtype(own) == "integer"
    return bool(own.dtype.is_integer())


def _categories(series: "pd.Series[Any]") -> tuple[Any, tuple[Any, ...], "pd.Series[Any]"]:
    """Each row's code, what the codes stand for, and `Column.cells`."""
    if series.dtype == "category":
        codes = series.cat.codes.to_numpy()
        levels = series.cat.categories
        cells = pd.Series(pd.Categorical.from_codes([*range(len(levels)), -1], dtype=series.dtype))
    else:
        codes, levels = pd.factorize(series, sort=True)
        # An empty cell has the code -1, which this puts last.
        cells = series.iloc[np.unique(codes % (len(levels) + 1), return_index=True)[1]]
    plain = tuple(level if isinstance(level, int | float | str) else str(level) for level in levels.tolist())
    return codes, plain, cells


def _kind(inferred: str, levels: tuple[Any, ...]) -> Kind:
    if inferred == "boolean":
        return Kind.BOOLEAN
    if inferred in _TIMES or (inferred == "string" and all(ISO_DATE.match(level) for level in levels)):
        return Kind.DATE
    return Kind.CATEGORY


def as_text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_pandas(series: Any) -> "pd.Series[Any]":
    """Polars' own conversion needs pyarrow."""
    if isinstance(series, pd.Series):
        return series
    kind = type(series.dtype).__name__
    if kind in ("Categorical", "Enum"):
        levels = series.dtype.categories.to_list() if kind == "Enum" else None
        return pd.Series(pd.Categorical(series.to_list(), levels), name=series.name)
    if series.dtype.is_integer() or series.dtype.is_float() or (kind == "Boolean" and not series.has_nulls()):
        return pd.Series(series.to_numpy(), name=series.name)
    return pd.Series(series.to_list(), name=series.name, dtype=None if kind == "Datetime" else object)


def library_of(columns: Sequence[Column]) -> str:
    return "polars" if type(columns[0].cells).__module__.startswith("polars") else "pandas"


def with_dates(columns: Sequence[Column]) -> tuple[Column, ...] | None:
    """The columns with text such as 2024-01-31 as dates, if there is any: a text file cannot say which."""
    result = list(columns)
    for j, column in enumerate(columns):
        if (
            column.kind is Kind.DATE
            and isinstance(column.cells, pd.Series)
            and column.cells.dtype.kind == "O"
        ):
            with suppress(ValueError, TypeError):
                result[j] = replace(column, cells=pd.to_datetime(column.cells, format="ISO8601"))
    return None if result == list(columns) else tuple(result)


def frame_from(columns: Sequence[Column], values: FloatArray, library: str) -> Any:
    """Rows in the table's own units as a "pandas" or a "polars" frame. NaN is an empty cell too."""
    values = np.where(values == EMPTY, np.nan, values)
    if library == "polars":
        import polars as pl

        return pl.DataFrame([_in_polars(column, values[:, j]) for j, column in enumerate(columns)])
    return pd.DataFrame({c.name: _in_pandas(c, values[:, j]) for j, c in enumerate(columns)}, copy=False)


def _in_pandas(column: Column, values: FloatArray) -> Any:
    """An array where one will do: a search builds thousands of frames, and a series costs far more."""
    if column.coded:
        cells = _saved_cells(column) if column.cells is None else as_pandas(column.cells)
        codes = _codes(column, values)
        if codes.max(initial=0) >= len(cells):
            cells = cells.reset_index(drop=True).reindex(range(len(cells) + 1))
        taken = cells.array.take(codes)
        return pd.Series(taken, dtype=object) if cells.dtype == object else taken
    # A value that the column's own type cannot hold must not be rounded, or wrap around.
    if column.dtype.lower().startswith("float") or column.dtype == "object":
        candidates = [column.dtype]
    elif column.rounded:
        candidates = [column.dtype, "int64"]
    else:
        candidates = []
    for dtype in map(pd.api.types.pandas_dtype, candidates):
        with suppress(ValueError, TypeError), np.errstate(invalid="ignore", over="ignore"):
            typed = values.astype(dtype) if isinstance(dtype, np.dtype) else pd.Series(values).astype(dtype)
            if dtype == np.float64 or np.array_equal(typed.astype(np.float64), values, equal_nan=True):
                return typed
    return values


def _in_polars(column: Column, values: FloatArray) -> Any:
    import polars as pl

    if column.coded:
        return column.cells.extend_constant(None, 1).gather(_codes(column, values)).alias(column.name)
    series = pl.Series(column.name, values, nan_to_null=True)
    if column.rounded or column.cells.dtype.is_float():
        typed = series.cast(column.cells.dtype, strict=False)
        return typed if typed.cast(pl.Float64).equals(series) else series
    return series


def _codes(column: Column, values: FloatArray) -> Any:
    """Each value's place among the column's cells. Probes stray from the codes, and get the nearest."""
    nearest = np.clip(np.rint(values), 0, max(0, len(column.levels) - 1))
    return np.where(np.isnan(values), len(column.levels), nearest).astype(np.int64)


def _saved_cells(column: Column) -> "pd.Series[Any]":
    empty_cell = [np.nan] if column.gap else []
    cells = pd.Series([*column.levels, *empty_cell], dtype=object)
    return cells.astype(pd.CategoricalDtype(column.levels) if column.dtype == "category" else column.dtype)
