"""Whatever holds rows in Python, as a `Dataset`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy
from elbowroom._data.columns import check_spellings
from elbowroom._data.dataset import Dataset
from elbowroom._data.table import EMPTY, Column, number_column
from elbowroom._errors import InputError


def as_dataset(x: Any, labels: Any = None) -> Dataset:
    """An array, a tensor, a pandas or polars frame, or a torch dataset or loader, as a Dataset.

    `labels`, if given, replace its own. For a frame they may be a column's name.
    """
    if isinstance(x, str | os.PathLike):
        raise InputError(f"Rows were expected, but got the path {str(x)!r}. Read it with load_data first.")
    kinds = _kinds(x)
    if any(library == "scipy" for library, _ in kinds) and hasattr(x, "toarray"):
        raise InputError("The rows are a sparse matrix, but perturbations are dense. Pass x.toarray().")
    if kinds & {("torch", "Dataset"), ("torch", "DataLoader")}:
        x = _from_torch(x, batched=("torch", "DataLoader") in kinds)
    if is_frame(x):
        from elbowroom._data.tabular import frame_dataset  # pandas is slow to import

        data = frame_dataset(x, labels)
    elif not isinstance(x, Dataset):
        data = Dataset(x, labels)
    elif labels is not None:
        data = replace(x, labels=labels, all_labels=None, read_training=None)
    else:
        data = x
    check_spellings(data)
    return data


def is_frame(x: Any) -> bool:
    return bool(_kinds(x) & {("pandas", "DataFrame"), ("polars", "DataFrame")})


def _kinds(x: Any) -> set[tuple[str, str]]:
    """The library and the name of each class that x is, which tells it without importing any."""
    return {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(x).__mro__}


def with_gaps(data: Dataset) -> Dataset:
    """A matrix in memory with its NaNs as empty cells, for a model that may take them."""
    x = data.features
    if data.columns or not isinstance(x, np.ndarray) or x.ndim != 2 or x.dtype.char not in "fd":
        return data
    empty = np.isnan(x)
    if not empty.any():
        return data
    columns = []
    for j, missing in enumerate(empty.T):
        gap = f"row {missing.argmax()}, column {j} (counting from 0)" if missing.any() else ""
        columns.append(number_column(None, x[~missing, j], str(x.dtype), gap=gap))
    return replace(data, features=np.where(empty, EMPTY, x), columns=tuple(columns))


def recoded(data: Dataset, like: Sequence[Column] | None) -> Dataset:
    """A second table with the codes that the first gives its words. Other words get the codes after those."""
    mine = [(j, column.name) for j, column in enumerate(data.columns or ()) if column.coded]
    theirs = [(j, column.name) for j, column in enumerate(like or ()) if column.coded]
    if mine != theirs:
        raise InputError(
            f"{data.name} has words in the columns {[name for _, name in mine]}, but the rows that it goes "
            f"with have them in {[name for _, name in theirs]}. Give both the same columns, in the same "
            "order."
        )
    if not mine:
        return data
    x = data.read().copy()
    columns = list(data.columns or ())
    for j in np.flatnonzero(data.coded).tolist():
        own, known = columns[j], (like or ())[j]
        codes = {level: code for code, level in enumerate(dict.fromkeys(known.levels + own.levels))}
        filled = x[:, j] != EMPTY
        x[filled, j] = np.array([codes[level] for level in own.levels])[x[filled, j].astype(np.int64)]
        columns[j] = replace(own, levels=tuple(codes), cells=None)
    return replace(data, features=x, columns=tuple(columns))


def _from_torch(source: Any, batched: bool) -> Dataset:
    indexed = not batched and hasattr(source, "__len__") and not hasattr(source, "__iter__")
    rows, labels = [], []
    items = (source[i] for i in range(len(source))) if indexed else source
    for item in items:
        if isinstance(item, Mapping):
            raise InputError(f"The dataset gives dicts of {list(item)}, but must give x or (x, label).")
        row, *rest = item if isinstance(item, tuple | list) else (item,)
        rows.append(to_numpy(row) if batched else to_numpy(row)[None])
        if rest:
            labels.append(to_numpy(rest[0]) if batched else to_numpy(rest[0])[None])
    shapes = {row.shape[1:] for row in rows}
    if len(shapes) != 1:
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
