"""Finding out, on a few rows, what shape a model takes, what it returns and whether to trust it."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, Device, FloatArray, IntArray, to_numpy
from elbowroom._data import EMPTY, Column, Dataset
from elbowroom._errors import InputError, ModelError, option, warn
from elbowroom._models.backend import Backend
from elbowroom._models.model import Model
from elbowroom._models.probing.choice import with_one_output
from elbowroom._models.probing.layout import layouts, with_units
from elbowroom._models.probing.runner import Runner

# Not 1 or 3, at which a convolution would take a batch of grey images for one image's channels.
_TRIAL_ROWS = 5
# Bisections that place a boundary between two probes: to a millionth, which rounding does not yet move.
_HALVINGS = 20


def find_runner(
    model: Model, data: Dataset, device: Device | None = None, n_classes: int = 0
) -> tuple[Runner, FloatArray]:
    """The first way of calling the model that works, and the rows of `data` on which it does."""
    rows, backend = data.read(), model.backend
    device = device or Device()
    readings = [reading.on(device) for reading in backend.readings()]
    if device.name:  # a function's own tensors cannot be moved for it, so it may work only where it is
        readings += [reading for reading in backend.readings()[1:] if reading.takes_tensors]
    runners = [
        Runner(reading, with_units(layout, data, model.mean, model.std), fixed, random=model.random)
        for fixed in ([backend.batch_size] if backend.batch_size else [None, 1])
        for layout in layouts(backend, data, model.channels)
        for reading in readings
    ]
    first_error = None
    for runner in runners:
        for row in rows[:: max(1, len(rows) // 3)]:  # the model may fail on one row alone
            trial = np.tile(row, (_TRIAL_ROWS, 1))
            try:
                chosen = with_one_output(runner, trial, model.model_output, n_classes)
            except ModelError as error:
                if first_error is None:
                    first_error = error
            else:
                return chosen, usable(chosen, rows)
    raise InputError(
        f"{backend.name} could not be run on rows of shape {data.sample_shape}, nor on their usual "
        f"rearrangements. {first_error} Check that the model and the data belong together."
    ) from first_error


def answered(runner: Runner, rows: FloatArray) -> BoolArray:
    """For which rows the model gives an answer."""
    try:
        outputs = to_numpy(runner.outputs(rows))
    except ModelError:
        if len(rows) <= 1:
            return np.zeros(len(rows), bool)
        return np.concatenate([answered(runner, half) for half in np.array_split(rows, 2)])
    return ~np.isnan(outputs).any(axis=1) if outputs.dtype.kind == "f" else np.ones(len(rows), bool)


def usable(runner: Runner, rows: FloatArray) -> FloatArray:
    """The rows for which the model gives an answer."""
    return rows[answered(runner, rows)]


def far_rows(rows: FloatArray) -> FloatArray:
    """Points around and well outside the data, where a logit leaves [0, 1] and a probability does not."""
    count = max(8, len(rows)) // 2
    typical = np.median(np.abs(rows))
    least = 0.1 * typical if typical > 0 else 0.1  # so that constant features move too
    spread = np.maximum(rows.std(axis=0), 0.1 * np.abs(rows).mean(axis=0)) + least
    directions = np.random.default_rng(0).standard_normal((count, rows.shape[1])) * spread
    steps = directions * np.geomspace(0.3, 300, count)[:, None]
    centres = rows[np.arange(len(steps)) % len(rows)]
    return np.concatenate([centres + steps, centres - steps])


def check_deterministic(runner: Runner, rows: FloatArray, outputs: NDArray[Any]) -> None:
    """Refuse a model that does not give these `outputs` for the rows again."""
    if runner.random:
        return
    steady = agree(outputs, to_numpy(runner.outputs(rows)), runner.backend)
    # Labels, votes and one-hot rows hide a little noise, except near a boundary.
    if steady and _are_coarse(outputs):
        points = rows
        if (outputs == outputs[0]).all():
            points = np.concatenate([rows, usable(runner, far_rows(rows))])
        answers = to_numpy(runner.outputs(points))
        first, second = (boundaries(runner, points, answers, pairs=4) for _ in range(2))
        steady = np.abs(first - second).max(initial=0) < 0.5 ** (_HALVINGS - 2)
    if not steady:
        raise InputError(
            f"{runner.backend.name} is not deterministic: it gave different answers for the same input, so "
            "it has no fixed decision boundary. Turn off dropout and other randomness (export a torch model "
            "after .eval()), or fix its random seed inside the call. If it is meant to answer at "
            f"random, pass {option('random', True)}."
        )


def _are_coarse(outputs: NDArray[Any]) -> bool:
    if outputs.dtype.kind != "f" or (outputs % 1 == 0).all():
        return True
    return 2 * len(np.unique(outputs)) <= outputs.size


def _alike(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Row by row. A forest's threads add its votes in any order, so floats may differ by a rounding."""
    return (np.isclose(a, b) if a.dtype.kind == "f" else a == b).all(axis=1)


def boundaries(runner: Runner, points: FloatArray, outputs: NDArray[Any], pairs: int) -> FloatArray:
    """How far from one probe to the next the answer changes, for the first few pairs in which it does."""
    changes = np.flatnonzero(~_alike(outputs[:-1], outputs[1:]))[:pairs]
    start, step = points[changes], points[changes + 1] - points[changes]
    shares = np.zeros(len(changes))
    if len(changes) == 0:
        return shares
    for length in 0.5 ** np.arange(1, _HALVINGS + 1):
        try:
            found = to_numpy(runner.outputs(start + (shares + length)[:, None] * step))
        except ModelError:
            break
        shares[_alike(found, outputs[changes])] += length
    return shares


def past_boundaries(runner: Runner, points: FloatArray, outputs: NDArray[Any]) -> NDArray[Any]:
    """The answers just past a few boundaries. A saturated score is not saturated there."""
    shares = boundaries(runner, points, outputs, pairs=2)[:, None] + 0.5**_HALVINGS
    changes = np.flatnonzero(~_alike(outputs[:-1], outputs[1:]))[: len(shares)]
    found = points[changes] + shares * (points[changes + 1] - points[changes])
    found = usable(runner, found) if len(found) else found
    return to_numpy(runner.outputs(found)) if len(found) else outputs[:0]


def steadied(runner: Runner, rows: FloatArray) -> tuple[NDArray[Any], str]:
    """Make sure that each row has one answer, whatever its batch. Return the outputs, and a note."""
    backend = runner.backend
    if runner.random:
        _check_batch_norm(runner, rows)
        return to_numpy(runner.outputs(rows)), ""
    if backend.is_training(runner.batches(np.repeat(rows[:1], 2, axis=0))[0]):
        raise InputError(
            f"{backend.name} was saved in training mode, so its batch normalisation uses each batch's own "
            "statistics. Call .eval() on the module, and export it again."
        )
    outputs = to_numpy(runner.outputs(rows))
    check_deterministic(runner, rows, outputs)
    if runner.fixed == 1:
        return outputs, ""
    alone = np.concatenate([to_numpy(runner.outputs(row[None])) for row in rows[:3]])
    if agree(outputs[:3], alone, backend, slack=10):
        return outputs, ""
    runner.fixed = runner.fixed or backend.batch_range[0]
    alone = np.concatenate([to_numpy(runner.outputs(row[None])) for row in rows])
    changed = np.sum(_winners(alone) != _winners(outputs))
    if runner.fixed > 1 or changed > max(2, len(rows) / 4):
        raise InputError(
            f"The answer of {backend.name} for a row depends on the other rows of its batch, so it has no "
            "fixed decision boundary. Normalise with the training data's statistics, not with each batch's."
        )
    return alone, warn("The model's answer for a row depends on its batch, so each row is run alone.")


def _check_batch_norm(runner: Runner, rows: FloatArray) -> None:
    """A module that stays in training mode for its dropout must not normalise by its batch."""
    if "torch" not in sys.modules:
        return
    from elbowroom._models.adapters.torch_watch import trains_batch_norm

    if trains_batch_norm(lambda: runner.outputs(np.repeat(rows[:1], 2, axis=0))):
        raise InputError(
            f"{runner.backend.name} has batch normalisation in training mode, so a row's answer depends "
            "on the others. Call .eval() on the module, and then .train() on just its random layers."
        )


def _winners(outputs: NDArray[Any]) -> NDArray[Any]:
    """Roughly the classes, for use before the outputs' meaning is known."""
    if outputs.shape[1] > 1:
        return outputs.argmax(axis=1)
    if outputs.dtype.kind != "f":
        return outputs[:, 0]
    return outputs[:, 0] > (0.5 if ((outputs >= 0) & (outputs <= 1)).all() else 0)


def agree(a: NDArray[Any], b: NDArray[Any], backend: Backend, slack: float = 1) -> bool:
    """Whether two sets of outputs are equal but for rounding."""
    if a.shape != b.shape or a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    a, b = (np.nan_to_num(v.astype(np.float64), posinf=0, neginf=0) for v in (a, b))
    tolerance = slack * (1e-2 if backend.dtype.itemsize < 4 else 1e-4)
    return bool((np.abs(a - b) <= tolerance * np.abs(a).max()).all())


def few(rows: FloatArray) -> FloatArray:
    """Some of the rows, for questions that need no more."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), 16)).astype(np.int64)]


def rows_with_gaps(data: Dataset) -> IntArray:
    """For each column that has empty cells, the first row with one. A probe must include these."""
    if not any(column.gap for column in data.columns or ()):
        return np.empty(0, np.int64)
    empty = data.stored() == EMPTY
    return np.unique(empty.argmax(axis=0)[empty.any(axis=0)])


def check_gaps(model: Model, data: Dataset, sample: Dataset) -> None:
    """Name an empty cell on which the model fails, though it answers once the cell is filled."""
    rows = sample.read()
    empty = rows == EMPTY
    if not data.columns or not empty.any():
        return
    first = np.where(empty.all(axis=0), 0, rows[empty.argmin(axis=0), np.arange(rows.shape[1])])
    filled = np.where(empty, first, rows)
    runner, _ = find_runner(model, replace(sample, features=filled))
    for j in np.flatnonzero(empty.any(axis=0)):
        column = data.columns[j]
        row = filled[[empty[:, j].argmax()]]
        emptied = np.where(np.arange(row.size) == j, EMPTY, row)
        cause = _failure(runner, emptied, column)
        if cause and not _failure(runner, row, None):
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
