"""Whether a model can take a table's empty cells."""

from dataclasses import replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._data import EMPTY, Column, Dataset
from elbowroom._errors import InputError, ModelError
from elbowroom._models.model import Model
from elbowroom._models.probing.probe import find_runner
from elbowroom._models.probing.runner import Runner


def rows_with_gaps(data: Dataset) -> IntArray:
    """For each column that has empty cells, the first row with one. A probe must include these."""
    if not any(column.gap for column in data.columns or ()):
        return np.empty(0, np.int64)
    empty = data.stored() == EMPTY
    return np.unique(empty.argmax(axis=0)[empty.any(axis=0)])


def check_gaps(model: Model, data: Dataset, sample: Dataset) -> None:
    """Name an empty cell on which the model fails, though it answers once the cell is filled."""
    rows = sample.read()
    if not data.columns or not (empty := rows == EMPTY).any():
        return
    first = np.where(empty.all(axis=0), 0, rows[empty.argmin(axis=0), np.arange(rows.shape[1])])
    filled = np.where(empty, first, rows)
    runner, _ = find_runner(model, replace(sample, features=filled))
    for j in np.flatnonzero(empty.any(axis=0)):
        row, column = filled[[empty[:, j].argmax()]], data.columns[j]
        emptied = np.where(np.arange(row.size) == j, EMPTY, row)
        if (cause := _failure(runner, emptied, column)) and not _failure(runner, row, None):
            raise InputError(
                f"{data.name} has an empty cell (nan) in {column.gap}, which the model cannot take. Fill it "
                f"in, remove the row, or give a pipeline that imputes it. {cause}"
            )


def _failure(runner: Runner, row: FloatArray, gapped: Column | None) -> str:
    try:
        outputs = to_numpy(runner.outputs(row))
    except ModelError as error:
        return str(error)
    if gapped and outputs.dtype.kind != "f" and runner.backend.classes is None and gapped.name is None:
        return "A function that gives labels for an array cannot show that it has dealt with NaN."
    return "The model returned NaN." if outputs.dtype.kind == "f" and np.isnan(outputs).any() else ""
