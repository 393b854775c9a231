"""Whatever holds rows in Python, as a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy
from elbowroom._data.columns import is_id_name, is_label_name, warn_of_units
from elbowroom._data.dataset import Dataset
from elbowroom._data.table import EMPTY, Column, number_column
from elbowroom._errors import InputError, warn


def as_dataset(x: Any, labels: Any = None) -> Dataset:
    """An array, a tensor, a pandas or polars frame, or a torch dataset or loader, as a Dataset.

    `labels`, if given, replace its own. For a frame they may be a column's name.
    """
    if isinstance(x, str | os.PathLike):
        raise InputError(f"Rows were expected, but got the path {str(x)!r}. Read it with load_data first.")
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(x).__mro__}
    if kinds & {("pandas", "DataFrame"), ("polars", "DataFrame")}:
        return _from_frame(x, labels)
    if kinds & {("torch", "Dataset"), ("torch", "DataLoader")}:
        x = _from_torch(x, batched=("torch", "DataLoader") in kinds)
    elif any(library == "scipy" for library, _ in kinds) and hasattr(x, "toarray"):
        raise InputError("The rows are a sparse matrix, but perturbations are dense. Pass x.toarray().")
    if isinstance(x, Dataset):
        return x if labels is None else replace(x, labels=labels, all_labels=None)
    return Dataset(x, labels)


def with_gaps(data: Dataset) -> Dataset:
    """A matrix in memory with its NaNs as empty cells, for a model that may take them."""
    x = data.features
    if data.columns or not isinstance(x, np.ndarray) or x.ndim != 2 or x.dtype.char not in "fd":
        return data
    if not (empty := np.isnan(x)).any():
        return data
    gaps = (f"row {e.argmax()}, column {j} (counting from 0)" * bool(e.any()) for j, e in enumerate(empty.T))
    columns = tuple(number_column(None, x[~empty[:, j], j], str(x.dtype), gap) for j, gap in enumerate(gaps))
    return replace(data, features=np.where(empty, EMPTY, x), columns=columns)


def recoded(data: Dataset, like: Sequence[Column] | None) -> Dataset:
    """A second table with the codes that the first gives its words. Other words get the codes after those."""
    mine, theirs = (
        [(j, c.name) for j, c in enumerate(side or ()) if c.coded] for side in (data.columns, like)
    )
    if mine != theirs:
        raise InputError(
            f"{data.name} has words in the columns {[name for _, name in mine]}, but the rows that it goes "
            f"with have them in {[name for _, name in theirs]}. Give both the same columns, in the same "
            "order."
        )
    if not mine:
        return data
    x, columns = data.read().copy(), list(data.columns or ())
    for j in np.flatnonzero(data.coded).tolist():
        own, known = columns[j], (like or ())[j]
        codes = {level: code for code, level in enumerate(dict.fromkeys(known.levels + own.levels))}
        filled = x[:, j] != EMPTY
        x[filled, j] = np.array([codes[level] for level in own.levels])[x[filled, j].astype(np.int64)]
        columns[j] = replace(own, levels=tuple(codes), cells=None)
    return replace(data, features=x, columns=tuple(columns))


def _from_frame(frame: Any, labels: Any) -> Dataset:
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise InputError("The frame has several columns of one name. Rename or drop them.")
    if isinstance(labels, str):
        if labels not in names:
            raise InputError(f"labels is {labels!r}, but the frame's columns are {names[:20]}.")
        names.remove(labels)
        labels = frame[labels].to_numpy()
    if not names or not len(frame):
        raise InputError(f"The frame has shape {frame.shape}, but needs a row and a feature at least.")
    values, columns = _table([frame[name] for name in names])
    text = tuple(map(str, names))
    notes = warn_of_units(values, text, columns)
    # In Python the caller has chosen the columns, so doubtful ones are named and kept.
    if doubtful := [
        n for n in text if is_id_name(n) or (is_label_name(n) and "x" not in map(str.lower, text))
    ]:
        notes += (warn(f"The columns {doubtful} count as features. Drop them if they are ids or labels."),)
    named = all(isinstance(name, str) for name in names)
    index = getattr(frame, "index", None)
    return Dataset(
        values, labels, feature_names=text if named else None, columns=columns, index=index, notes=notes
    )


def _table(series: list[Any]) -> tuple[Any, tuple[Column, ...]]:
    """A table that is numbers throughout, however they are typed, is read as numbers."""
    from elbowroom._data.frames import as_pandas, encoded  # pandas is slow to import

    typed = [as_pandas(cells) for cells in series]
    numbers = [_numbers(cells) for cells in typed]
    if not any(np.isnan(values).any() for values in numbers):
        columns = zip(series, numbers, typed, strict=True)
        return np.stack(numbers, axis=1), tuple(
            number_column(own.name, values, str(cells.dtype), cells=None if own is cells else own[:0])
            for own, values, cells in columns
        )
    for cells, values in zip(typed, numbers, strict=True):
        if np.isnan(values).all():
            _refuse_typos(cells)
    pairs = [encoded(cells, partial(_place, cells.name)) for cells in series]
    return np.stack([values for values, _ in pairs], axis=1), tuple(column for _, column in pairs)


def _place(name: Any, row: int) -> str:
    return f"row {row}, column {name!r} (counting from 0)"


def _numbers(cells: Any) -> Any:
    """A column as floats, so that 8-bit integers are not taken for pixels; NaN if it is something else."""
    if cells.dtype.kind not in "mM" and cells.dtype != "category":
        with suppress(TypeError, ValueError):
            return (values := cells.to_numpy()).astype(
                values.dtype if values.dtype.kind == "f" else np.float64
            )
    return np.full(len(cells), np.nan)


def _refuse_typos(cells: Any) -> None:
    """Text that is mostly numbers is a column of numbers with a slip in it."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(cells)
    if kind.startswith("mixed") or kind == "string":
        if nested := [c for c in (cells if kind != "string" else ()) if not pd.api.types.is_scalar(c)][:1]:
            raise InputError(
                f"The column {cells.name!r} holds cells of type {type(nested[0]).__name__}, but each must be "
                "one number, word or date. Spread it over several columns, or drop it."
            )
        distinct = cells.dropna().drop_duplicates()
        stray = cells.isin(distinct[pd.to_numeric(distinct, errors="coerce").isna()]).to_numpy()
        if 0 < 2 * stray.sum() <= cells.count():
            raise InputError(
                f"The column {cells.name!r} is mostly numbers, but has {cells.iloc[stray.argmax()]!r} in row "
                f"{stray.argmax()} (counting from 0). Correct it or, if its cells are words, give it a "
                "categorical type."
            )


def _from_torch(source: Any, batched: bool) -> Dataset:
    indexed = not batched and hasattr(source, "__len__") and not hasattr(source, "__iter__")
    rows, labels = [], []
    for item in (source[i] for i in range(len(source))) if indexed else source:
        if isinstance(item, Mapping):
            raise InputError(f"The dataset gives dicts of {list(item)}, but must give x or (x, label).")
        row, *rest = item if isinstance(item, tuple | list) else (item,)
        rows.append(to_numpy(row) if batched else to_numpy(row)[None])
        labels += [to_numpy(label) if batched else to_numpy(label)[None] for label in rest[:1]]
    if len(shapes := {row.shape[1:] for row in rows}) != 1:
        raise InputError(
            f"The dataset's rows have the shapes {sorted(shapes)[:4]}, but exactly one is needed. "
            "Resize them in its transform."
        )
    whole = source.dataset if batched else source
    classes = getattr(whole, "classes", None)
    return Dataset(
        np.concatenate(rows),
        np.concatenate(labels) if labels else None,
        class_names=tuple(map(str, classes)) if labels and isinstance(classes, list | tuple) else None,
        name=type(whole).__name__,
    )
