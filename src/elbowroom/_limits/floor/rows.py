"""Checking the rows that the floor trains on, and those that it reports on."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._data import Dataset, as_dataset, recoded, rescaled, with_gaps
from elbowroom._errors import InputError, option
from elbowroom._style import count

_LEAST_SEARCH = 5  # one to choose on, and two of two classes to train on


def labelled(x: Any, labels: Any) -> Dataset:
    data = with_gaps(as_dataset(x, labels))
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but the floor needs one for each row.")
    for rows in data.slices():
        data.stored(rows)  # NaN is reported before any training
    return data


def check_search(data: Dataset, rows: Any) -> None:
    if len(rows) < _LEAST_SEARCH:
        raise InputError(
            f"{data.name} leaves {count(len(rows), 'row')} to train on, but the floor needs {_LEAST_SEARCH} "
            "beside those that it holds out. Give more rows."
        )
    if len(np.unique(np.asarray(data.labels)[rows])) < 2:
        raise InputError(f"The rows of {data.name} to train on all have one label, but the floor needs two.")


def held_out(holdout: Any, labels: Any, data: Dataset) -> Dataset:
    """The `holdout` argument. A frame has its labels in the column that `labels` names."""
    if isinstance(holdout, tuple | list) and len(holdout) == 2:
        return _alike(labelled(*holdout), data)
    if isinstance(holdout, Dataset) or isinstance(labels, str):
        return _alike(labelled(holdout, None if isinstance(holdout, Dataset) else labels), data)
    raise InputError(
        f"holdout is a {type(holdout).__name__}, but must be (rows, labels) or a labelled Dataset."
    )


def _alike(held: Dataset, data: Dataset) -> Dataset:
    """The held-out rows with the codes, the scaling and the class numbers of the search rows."""
    name = option("holdout")
    if held.n_features != data.n_features or len({held.feature_names, data.feature_names} - {None}) > 1:
        given, needed = (d.feature_names or d.sample_shape for d in (held, data))
        raise InputError(f"The rows of {name} are {given}, but must match the others, which are {needed}.")
    labels = np.asarray(held.labels)
    if held.class_names and data.class_names:
        numbers = {called: number for number, called in enumerate(data.class_names)}
        labels = np.array([numbers.get(called, -1) for called in held.class_names])[labels]
    if not set(labels.tolist()) & set(np.asarray(data.labels).tolist()):
        given, needed = (np.unique(np.asarray(d.labels))[:3].tolist() for d in (held, data))
        raise InputError(
            f"The labels of {name} ({given}...) are none of the others' ({needed}...). Name them alike."
        )
    held = replace(recoded(held, data.columns), labels=labels)
    if held.spread is None and data.spread is None:
        return held
    x = rescaled(held.unscaled(held.read()), data.offset, data.spread)
    return replace(held, features=x, scale=None, offset=data.offset, spread=data.spread, originals=None)
