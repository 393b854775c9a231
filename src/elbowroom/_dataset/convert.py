"""Whatever holds rows in Python, as a `Dataset`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy
from elbowroom._dataset.columns import is_id_name, is_label_name, warn_of_units
from elbowroom._dataset.dataset import Dataset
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
        return x if labels is None else replace(x, labels=labels)
    return Dataset(x, labels)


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
    columns = [_numbers(frame[name].to_numpy(), name) for name in names]
    values = np.stack(columns, axis=1)
    text = tuple(map(str, names))
    notes = warn_of_units(values, text)
    # In Python the caller has chosen the columns, so doubtful ones are named and kept.
    if doubtful := [
        n for n in text if is_id_name(n) or (is_label_name(n) and "x" not in map(str.lower, text))
    ]:
        notes += (warn(f"The columns {doubtful} count as features. Drop them if they are ids or labels."),)
    named = all(isinstance(name, str) for name in names)
    return Dataset(values, labels, feature_names=text if named else None, notes=notes)


def _numbers(column: Any, name: Any) -> Any:
    """A column as floats, so that 8-bit integers are not taken for pixels."""
    if column.dtype.kind == "f":
        return column
    try:
        if column.dtype.kind in "mM":
            raise TypeError("it holds times")
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The column {name!r} is not all numbers ({error}). Fill it in, encode it, drop it, or pass "
            "it as the labels."
        ) from error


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
