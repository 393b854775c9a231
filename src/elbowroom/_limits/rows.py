"""What the measurements of data ask of it: labels that are classes, and a holdout like the other rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import LabelArray
from elbowroom._data import Dataset, recoded, rescaled
from elbowroom._errors import InputError, option

_FEW_LABELS = 20  # so many numbers may be grades or ratings, whatever they look like
_ROWS_A_CLASS = 10  # whole numbers that repeat this often are codes
_FIRST_GAPS = 8  # a sample of class numbers starts within a few of its mean gaps from 0
_MOST_CLASSES = 30_000  # ImageNet-21k has fewer


def check_classes(data: Dataset) -> None:
    """Refuse rows without labels, and labels that are measurements, such as prices."""
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but the floor and the ceiling need one for each row.")
    if data.labels.ndim > 1:
        raise InputError(
            f"{data.name} has labels of shape {data.labels.shape}, but the floor and the ceiling need one "
            "class for each row. For one-hot labels, pass labels.argmax(axis=1)."
        )
    distinct = np.unique(data.labels)
    if data.class_names is None and _are_measurements(distinct, len(data)):
        raise InputError(
            f"The labels of {data.name} look like measurements: {len(data):,} rows have {len(distinct):,} "
            f"different numbers, from {distinct[0]:g} to {distinct[-1]:g}. The floor and the ceiling need "
            "classes. Group the values into classes or, if each number names one, give them as text."
        )


def _are_measurements(distinct: LabelArray, n_rows: int) -> bool:
    if distinct.dtype.kind not in "if" or len(distinct) <= _FEW_LABELS:
        return False
    if distinct.dtype.kind == "f":  # a Dataset keeps whole numbers as integers
        return True
    mean_gap = distinct[-1] / len(distinct)
    numbered = 0 <= distinct[0] <= _FIRST_GAPS * mean_gap and distinct[-1] < _MOST_CLASSES
    return not numbered and n_rows < _ROWS_A_CLASS * len(distinct)


def only_columns(x: Any, names: Sequence[str] | None) -> Any:
    """A frame's named columns, if it has them all. In a few rows, ids could not be told from features."""
    if isinstance(x, Dataset) or not hasattr(x, "columns") or not names:
        return x
    return x[list(names)] if set(names) <= set(x.columns) else x


def in_units_of(data: Dataset, held: Dataset) -> Dataset:
    """The held-out rows with the codes and the scaling of the search rows."""
    if held.n_features != data.n_features or len({held.feature_names, data.feature_names} - {None}) > 1:
        given, needed = (part.feature_names or part.sample_shape for part in (held, data))
        raise InputError(
            f"{option('holdout')} has rows of shape or names {given}, but they must match the others', "
            f"which are {needed}."
        )
    held = recoded(held, data.columns)
    if held.spread is None and data.spread is None:
        return held
    x = rescaled(held.unscaled(held.read()), data.offset, data.spread)
    return replace(held, features=x, scale=None, offset=data.offset, spread=data.spread, originals=None)
