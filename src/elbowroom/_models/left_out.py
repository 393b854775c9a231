"""Ids and the like are no features, but a model that was fitted with such a column must still get it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import to_numpy
from elbowroom._data import Dataset
from elbowroom._data.table import LeftOut, Role
from elbowroom._errors import InputError, warn
from elbowroom._models.classifier import Classifier
from elbowroom._models.model import Model, load_model
from elbowroom._models.probing.probe import agree, find_runner
from elbowroom._style import enumerated

_TRIAL_ROWS = 32


def with_needed_columns(data: Dataset, models: Sequence[Any]) -> Dataset:
    """The data, with the left-out columns that any of the models takes back in place, and held fixed."""
    if not data.left_out:
        return data
    from elbowroom._data.tabular import restored  # pandas is slow to import

    needed = set()
    for model in models:
        if not isinstance(model, Classifier):  # one that is bound has its columns already
            needed.update(_needed(load_model(model), data))
    wanted = [column for column in data.left_out if column in needed]
    if not wanted:
        return data
    data = restored(data, wanted)
    notes = [
        f"The model takes the column {column.name!r}, so it is a feature, and the rows have no labels."
        for column in wanted
        if column.role is Role.ASSUMED_LABEL
    ]
    fixed = [f"{c.name!r} ({c.role.value})" for c in wanted if c.role is not Role.ASSUMED_LABEL]
    if fixed:
        notes.append(warn(f"The model takes {enumerated(fixed)}, which it gets unchanged in every trial."))
    return replace(data, notes=(*data.notes, *notes))


def _needed(model: Model, data: Dataset) -> list[LeftOut]:
    """By the model's column names if it has any, and else by which columns it runs on."""
    columns = [column for column in data.left_out if column.role is not Role.DROPPED]
    names = {name.replace(" ", "_") for name in model.backend.feature_names or ()}  # as LightGBM stores them
    if names.intersection(name.replace(" ", "_") for name in data.feature_names or ()):
        return [column for column in columns if column.name.replace(" ", "_") in names]
    unused = [column for column in columns if column.role not in (Role.LABEL, Role.ASSUMED_LABEL)]
    as_passed = [column for column in columns if column.in_frame and column.role is not Role.LABEL]
    if not unused and not as_passed:
        return []
    bare = _outputs(model, data, [])
    if bare is None:
        return next((some for some in (unused, as_passed) if _outputs(model, data, some) is not None), [])
    whole = _outputs(model, data, as_passed) if as_passed else None
    if whole is not None and not agree(bare, whole, model.backend):
        listed = enumerated([f"{column.name!r} ({column.role.value})" for column in as_passed])
        raise InputError(
            f"{model.name} runs both with and without {listed}, and answers differently. Drop from the "
            "frame what the model does not take, or pass the frame's values as an array."
        )
    return []


def _outputs(model: Model, data: Dataset, wanted: list[LeftOut]) -> Any:
    """The model's outputs on a few rows that have these columns too, or None if it cannot take them."""
    from elbowroom._data.tabular import restored

    sample = data.take(np.linspace(0, len(data) - 1, min(len(data), _TRIAL_ROWS)).astype(np.int64))
    names = [column.name for column in wanted]
    try:
        sample = restored(sample, [column for column in sample.left_out if column.name in names])
        with warnings.catch_warnings(action="ignore"):
            runner, rows = find_runner(model, sample)
            return to_numpy(runner.outputs(rows)) if len(rows) else None
    except InputError:
        return None
