"""The rows that the floor trains on, chooses on and reports on. Copies of a row stay on one side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import IntArray
from elbowroom._data import Dataset, as_dataset, with_gaps
from elbowroom._errors import InputError, option
from elbowroom._limits.rows import in_units_of, only_columns
from elbowroom._models.left_out import with_needed_columns
from elbowroom._statistics import number_copies, split_clusters
from elbowroom._style import count

_LEAST_SEARCH = 5  # one to choose on, and two of two classes to train on
_SPLITS = 30  # each leaves two labels to train on with a chance of a half or more, if any can


def labelled(x: Any, labels: Any) -> Dataset:
    data = with_gaps(as_dataset(x, labels))
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but the floor needs one for each row.")
    return data


def split_rows(
    data: Dataset, copies: IntArray, n_apart: int, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """`n_apart` distinct rows with their copies, and the others, which have two labels if that can be."""
    for _ in range(_SPLITS):
        apart, rest = split_clusters(copies, n_apart, rng)
        if len(np.unique(np.asarray(data.labels)[rest])) > 1:
            break
    if not len(apart) and len(np.unique(copies)) == 1:
        raise InputError(f"Every row of {data.name} is a copy of the first, so none can be held out.")
    return np.sort(apart), np.sort(rest)


def check_search(data: Dataset, rows: Any) -> None:
    if len(rows) < _LEAST_SEARCH:
        raise InputError(
            f"{data.name} leaves {count(len(rows), 'row')} to train on, but the floor needs {_LEAST_SEARCH} "
            "beside those that it holds out and their copies. Give more rows."
        )
    if len(np.unique(np.asarray(data.labels)[rows])) < 2:
        raise InputError(f"The rows of {data.name} to train on all have one label, but the floor needs two.")


def new_rows(held: Dataset, seen: Dataset) -> IntArray:
    """The held-out rows that are no copy of a row of `seen`."""
    seen_copies, held_copies = np.split(number_copies(seen, held), [len(seen)])
    new = np.flatnonzero(~np.isin(held_copies, seen_copies))
    if not len(new):
        raise InputError(
            f"Every row of {option('holdout')} is a copy of a row of {seen.name}, but {option('models')} "
            "can only set a floor on rows that are new to them."
        )
    return new


def held_out(holdout: Any, labels: Any, data: Dataset, models: Sequence[Any]) -> Dataset:
    """The `holdout` argument. A frame has its labels in the column that `labels` names."""
    if isinstance(holdout, Dataset):
        rows, held_labels = holdout, None
    elif isinstance(holdout, tuple | list) and len(holdout) == 2:
        rows, held_labels = holdout
    elif isinstance(labels, str):
        rows, held_labels = holdout, labels
    else:
        raise InputError(
            f"holdout is a {type(holdout).__name__}, but must be (rows, labels) or a labelled Dataset."
        )
    names = data.feature_names
    if names and isinstance(held_labels, str):
        names = (*names, held_labels)
    held = labelled(only_columns(rows, names), held_labels)
    held = with_needed_columns(held, models)
    return aligned(data, held)


def aligned(data: Dataset, other: Dataset) -> Dataset:
    """Other labelled rows with the data's class numbers, codes and scaling."""
    return in_units_of(data, _with_classes_of(data, other))


def _with_classes_of(data: Dataset, held: Dataset) -> Dataset:
    if held.class_names and data.class_names:
        names = tuple(dict.fromkeys(data.class_names + held.class_names))
        numbers = np.array([names.index(name) for name in held.class_names])
        held = replace(held, labels=numbers[held.labels], class_names=names, all_labels=None)
    given, needed = (np.unique(np.asarray(part.labels)).tolist() for part in (held, data))
    if not set(given) & set(needed):
        raise InputError(
            f"The labels of {option('holdout')} ({given[:3]}...) are none of the others' ({needed[:3]}...). "
            "Name them alike."
        )
    return held
