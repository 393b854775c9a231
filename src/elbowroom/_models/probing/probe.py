"""Finding out, on a few rows, what shape a model takes, what it returns and whether to trust it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._dataset import Dataset
from elbowroom._errors import InputError, ModelError
from elbowroom._models.backend import Backend
from elbowroom._models.model import Model
from elbowroom._models.probing.layout import layouts, with_units
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, logit
from elbowroom._models.probing.runner import Runner

# Not 1 or 3, at which a convolution would take a batch of grey images for one image's channels.
_TRIAL_ROWS = 5


def find_runner(model: Model, backend: Backend, data: Dataset) -> tuple[Runner, FloatArray]:
    """The first way of calling the model that works, and the rows of `data` on which it does."""
    rows = data.read()
    runners = [
        Runner(reading, with_units(layout, data, model.mean, model.std), fixed)
        for fixed in ([backend.batch_size] if backend.batch_size else [None, 1])
        for layout in layouts(backend, data, model.channels)
        for reading in backend.readings()
    ]
    first_error = None
    for runner in runners:
        for row in rows[:: max(1, len(rows) // 3)]:  # the model may fail on one row alone
            try:
                runner.outputs(np.tile(row, (_TRIAL_ROWS, 1)))
            except ModelError as error:
                first_error = first_error or error
            else:
                return runner, usable(runner, rows)
    raise InputError(
        f"{backend.name} could not be run on rows of shape {data.sample_shape}, nor on their usual "
        f"rearrangements. {first_error} Check that the model and the data belong together."
    ) from first_error


def usable(runner: Runner, rows: FloatArray) -> FloatArray:
    """The rows for which the model gives an answer."""
    try:
        outputs = to_numpy(runner.outputs(rows))
    except ModelError:
        if len(rows) == 1:
            return rows[:0]
        return np.concatenate([usable(runner, half) for half in np.array_split(rows, 2)])
    return rows[~np.isnan(outputs).any(axis=1)] if outputs.dtype.kind == "f" else rows


def far_rows(rows: FloatArray) -> FloatArray:
    """Points around and well outside the data, where a logit leaves [0, 1] and a probability does not."""
    count = max(8, len(rows))
    rng = np.random.default_rng(0)
    spread = np.maximum(rows.std(axis=0), 0.1 * np.abs(rows).mean(axis=0)) + 0.1 * (
        np.median(np.abs(rows)) or 1
    )
    steps = (
        rng.standard_normal((count // 2, rows.shape[1]))
        * spread
        * np.geomspace(0.3, 300, count // 2)[:, None]
    )
    centres = rows[np.arange(len(steps)) % len(rows)]
    return np.concatenate([centres + steps, centres - steps])


def check_deterministic(runner: Runner, rows: FloatArray, outputs: NDArray[Any]) -> None:
    if not agree(outputs, to_numpy(runner.outputs(rows)), runner.backend):
        raise InputError(
            f"{runner.backend.name} is not deterministic: it gave different answers for the same input, so "
            "it has no fixed decision boundary. Turn off dropout and other randomness (export a torch model "
            "after .eval()), or fix its random seed inside the call."
        )


def depends_on_batch(runner: Runner, rows: FloatArray, outputs: NDArray[Any]) -> bool:
    alone = np.concatenate([to_numpy(runner.outputs(row[None])) for row in rows[:3]])
    return not agree(outputs[:3], alone, runner.backend, slack=10)


def agree(a: NDArray[Any], b: NDArray[Any], backend: Backend, slack: float = 1) -> bool:
    """Whether two sets of outputs are equal but for rounding."""
    if a.shape != b.shape or a.dtype.kind != "f":
        return bool(np.array_equal(a, b))
    a, b = (np.nan_to_num(v.astype(np.float64), posinf=0, neginf=0) for v in (a, b))
    tolerance = slack * (1e-2 if backend.dtype.itemsize < 4 else 1e-4)
    return bool((np.abs(a - b) <= tolerance * np.abs(a).max()).all())


def without_saturation(
    runner: Runner, rows: FloatArray, outputs: NDArray[Any], threshold: Any
) -> Head | None:
    """The model's logits, where its outputs are a softmax or a sigmoid of them."""
    if outputs.dtype.kind != "f" or outputs.min() < 0 or outputs.max() > 1:
        return None
    backend = runner.backend.logits()
    if backend is None or not (threshold is None or 0 < threshold < 1):
        return None
    inner = Runner(backend, runner.layout, runner.fixed)
    try:
        logits = to_numpy(inner.outputs(rows)).astype(np.float64)
    except ModelError:
        return None
    squashed = [special.expit(logits), *([special.softmax(logits, axis=1)] if logits.shape[1] > 1 else [])]
    if not any(agree(outputs, values, backend, slack=10) for values in squashed):
        return None
    return Head(inner, Reading(False, logit(threshold or 0.5) if logits.shape[1] == 1 else None))


def find_gradients(scorer: Head, rows: FloatArray) -> tuple[Runner | None, str]:
    """A runner whose gradients belong to the same scores, or a note on why there is none."""
    runner, reading = scorer.runner, scorer.reading
    assert reading is not None
    try:
        backend = runner.backend.gradients()
    except InputError as error:
        return None, f"No gradients, so searches are slower and looser. {error}"
    if backend is None:
        return None, ""
    rows, reason = rows[:_TRIAL_ROWS], ""
    expected = to_numpy(runner.outputs(rows))
    rows, expected = (np.resize(a, (_TRIAL_ROWS, a.shape[1])) for a in (rows, expected))
    # A converted graph may take batches that its source does not, or the reverse.
    for fixed in [runner.fixed] if backend is runner.backend else [None, runner.fixed or 1]:
        candidate = Runner(backend, runner.layout, fixed)
        try:
            outputs, _ = candidate.gradient(rows, reading.weights, np.zeros(len(rows), np.int64))
        except ModelError as error:
            reason = str(error)
            continue
        if agree(expected, outputs, backend, slack=10):
            return candidate, ""
        reason = "The converted graph's scores differ from the original's."
    return None, f"No gradients, so searches are slower and looser. {reason}"
