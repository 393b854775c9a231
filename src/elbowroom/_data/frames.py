"""From a frame's typed columns to rows of floats, and back."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elbowroom._arrays import FloatArray
from elbowroom._data.table import EMPTY, Column, Kind, number_column

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")


def encoded(series: Any, place: Callable[[int], str]) -> tuple[FloatArray, Column]:
    """A pandas or polars column as floats. `place` says where a row is, given its position."""
    own, series = series, as_pandas(series)
    empty = series.isna().to_numpy()
    gaps = np.flatnonzero(empty)[:1].tolist()
    gap, inferred = "".join(map(place, gaps)), pd.api.types.infer_dtype(series)
    if inferred in _NUMBERS:
        values = np.full(len(series), EMPTY)
        values[~empty] = series[~empty].to_numpy(np.float64)
        return values, number_column(own.name, values[~empty], str(series.dtype), gap, own[:0])
    if inferred == "categorical":
        codes, levels = series.cat.codes.to_numpy(), series.cat.categories
        cells = pd.Series(pd.Categorical.from_codes([*range(len(levels)), -1], dtype=series.dtype))
    else:
        codes, levels = pd.factorize(series, sort=True)
        cells = series.iloc[[*np.unique(codes, return_index=True)[1][len(gaps) :], *gaps]]
    if own is not series:
        cells = type(own)(own.name, [None if pd.isna(cell) else cell for cell in cells.tolist()], own.dtype)
    kind = Kind.BOOLEAN if inferred == "boolean" else Kind.DATE if inferred in _TIMES else Kind.CATEGORY
    plain = tuple(v if isinstance(v, int | float | str) else str(v) for v in levels.tolist())
    if inferred == "string" and all(_ISO_DATE.match(str(level)) for level in plain):
        kind = Kind.DATE
    return np.where(empty, EMPTY, codes), Column(own.name, kind, str(series.dtype), plain, gap, cells=cells)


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
    floats = column.dtype.lower().startswith("float") or column.dtype == "object"
    for dtype in map(
        pd.api.types.pandas_dtype, (column.dtype,) if floats else (column.dtype, "int64") * column.rounded
    ):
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
    cells = pd.Series([*column.levels, *[np.nan] * bool(column.gap)], dtype=object)
    return cells.astype(pd.CategoricalDtype(column.levels) if column.dtype == "category" else column.dtype)
