"""What a model's outputs mean: labels, logits or probabilities, and where the class changes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from elbowroom._arrays import FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError, option, warn
from elbowroom._models.adapters.saturation import is_squashing
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.choice import position
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, logit
from elbowroom._models.probing.runner import Runner
from elbowroom._style import count

# Fewer logits than this can all fall between 0 and 1, or on one side of 0, by chance.
_ENOUGH_ROWS = 8
# A logit beyond this stands for a doubt of 1e-13, which few classifiers have about every row.
_LARGE_LOGIT = 30


@dataclass
class Meaning:
    """`original` decides as the model does. `scorer` decides the same, from logits where those can be had."""

    original: Head
    scorer: Head
    points: FloatArray  # the probed rows, and for some models points far from them
    classes: LabelArray | None
    own_classes: bool = True  # False where the classes only say whether a value is above the threshold
    notes: list[str] = field(default_factory=list)


def find_meaning(
    model: Model, runner: Runner, rows: FloatArray, near: NDArray[Any], labels: list[Any]
) -> Meaning:
    backend, width = runner.backend, near.shape[1]
    if near.dtype.kind not in "fiub" and width > 1:
        raise InputError(f"The model returned several {near.dtype} values a row, not a label or scores.")
    _check_task(model, backend.task, width)
    points, seen = rows, near
    if width == 1 or backend.verdict() is not backend or model.threshold is not None or _are_sigmoids(near):
        outside = probe.usable(runner, probe.far_rows(rows))
        if len(outside):  # a model that takes only some values, as an encoder may, can refuse them all
            points = np.concatenate([rows, outside])
            seen = np.concatenate([near, to_numpy(runner.outputs(outside))])
    # Linear scores may look like probabilities by chance.
    bounded = _are_bounded(seen) and backend.linear() is None and backend.task != "regression"
    exclusive = bounded and width > 1 and bool(np.allclose(seen.sum(axis=1), 1, atol=1e-2))
    meaning = Meaning(Head(runner, None), Head(runner, None), points, backend.classes)
    if model.threshold is not None:
        head = _cut(model, meaning, seen, bounded, exclusive)
    elif width > 1:
        head = Head(runner, Reading(exclusive))
        if bounded and model.decision == "max" and _are_sigmoids(seen):
            meaning.notes.append(_multi_label(backend.name, seen))
    elif seen.dtype.kind == "f" and (backend.threshold is not None or not _are_whole(seen)):
        head = Head(runner, _one_score(meaning, near, seen, labels))
    elif not _unsaturated(head := Head(runner, Reading(True, 0.5)), rows):  # a sigmoid may give only 0 and 1
        if model.decision == "min":
            raise InputError(
                f"{option('decision', 'min')} needs scores, but {backend.name} gives labels alone."
            )
        probe.check_deterministic(runner, points, seen)
        return meaning
    assert head.reading is not None
    meaning.original = Head(head.runner, replace(head.reading, lowest=model.decision == "min"))
    meaning.scorer = _unsaturated(meaning.original, rows) or meaning.original
    if meaning.classes is None:
        meaning.classes = np.arange(width if head.reading.threshold is None else 2)
    return meaning


def _are_bounded(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "fiub" and bool(((values >= 0) & (values <= 1)).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return bool((values % 1 == 0).all() and np.abs(values).max() < 2**20)


def _are_sigmoids(values: NDArray[Any]) -> bool:
    return _are_bounded(values) and not np.allclose(values.sum(axis=1), 1, atol=1e-2)


def _one_column() -> str:
    return f"To measure one label, pass for example {option('column', 0)} and {option('threshold', 0.5)}."


def _check_task(model: Model, task: str, width: int) -> None:
    if task == "multi-label" and model.column is None and width > 1:
        raise InputError(f"{model.name} is a multi-label model, so no one class wins. {_one_column()}")
    if task == "regression" and (model.threshold is None or (model.column is None and width > 1)):
        which = f" and {option('column')}" if width > 1 else ""
        raise InputError(
            f"{model.name} is a regressor, not a classifier. To measure how far its prediction is from "
            f"crossing a value, pass {option('threshold')}{which}."
        )


def _multi_label(name: str, seen: NDArray[Any]) -> str:
    found = (
        f"{name} gives {seen.shape[1]} values from 0 to 1 that do not sum to 1, as a multi-label model does"
    )
    if _are_whole(seen.astype(np.float64)) and seen.sum(axis=1).max() > 1:
        raise InputError(f"{found}, so no one class wins. {_one_column()}")
    return warn(f"{found} with its independent sigmoids. The highest is taken for its class. {_one_column()}")


def _one_score(meaning: Meaning, near: NDArray[Any], seen: NDArray[Any], labels: list[Any]) -> Reading:
    """A single output with no threshold given is a probability or a logit, if it is a classifier's."""
    backend, bounded = meaning.original.runner.backend, _are_bounded(seen)
    if backend.threshold is not None:
        return Reading(bounded and 0 < backend.threshold < 1, backend.threshold)
    found = f"{backend.name} returns one number, from {near.min():.3g} to {near.max():.3g} on these rows"
    regressor = (
        f"It may be a regressor, not a classifier. Say where the class changes with {option('threshold')}."
    )
    if len(labels) > 2 and any(isinstance(label, float) for label in labels):
        raise InputError(f"{found}, and the labels are not classes. {regressor}")
    if bounded and seen.min() < 0.5 < seen.max():
        return Reading(True, 0.5)
    if bounded or (_are_bounded(near) and len(np.unique(near)) >= _ENOUGH_ROWS):
        raise InputError(
            f"{found}, which may be a logit or a probability. Say where the class changes with "
            f"{option('threshold', 0)} or {option('threshold', 0.5)}."
        )
    unlikely = len(near) >= _ENOUGH_ROWS or np.abs(near).min() > _LARGE_LOGIT
    if len(labels) > 2:
        meaning.notes.append(warn(f"{found}, but the data has {len(labels):,} different labels. {regressor}"))
    elif unlikely and len(labels) != 1 and (near.min() > 0 or near.max() < 0):
        rows = count(len(near), "probed row")
        meaning.notes.append(warn(f"{found}. Read as a logit, it gives one class to {rows}. {regressor}"))
    else:
        meaning.notes.append("The model's one output was read as a logit: the class changes at 0.")
    return Reading(False, 0.0)


def _cut(model: Model, meaning: Meaning, seen: NDArray[Any], bounded: bool, exclusive: bool) -> Head:
    """The head that a threshold gives. It cuts a probability, if it can be one and the model has them."""
    runner, threshold, outputs = meaning.original.runner, model.threshold, seen
    backend = runner.backend
    assert threshold is not None
    if 0 < threshold < 1 and (other := backend.probabilities()) is not None:
        runner, bounded, exclusive = replace(runner, backend=other), True, backend.task == "classification"
        outputs = to_numpy(runner.outputs(meaning.points))
    elif seen.shape[1] == 1 and seen.dtype.kind not in ("fiu" if backend.classes is None else "f"):
        raise InputError(f"{option('threshold')} needs a score, but {model.name} gives labels alone.")
    column, width = _column(model, meaning, outputs.shape[1], exclusive), outputs.shape[1]
    if not (bounded and 0 < threshold < 1):
        if 0 < threshold < 1 and backend.task != "regression":
            meaning.notes.append(
                f"The model gives no probabilities, so {option('threshold')} cuts its raw score."
            )
        return Head(runner, Reading(False, threshold, column))
    if runner.backend is not backend and seen.dtype.kind == "f":
        # Cutting the margin instead keeps weights and trees exact.
        for plain in (
            Reading(False, 0, min(column, seen.shape[1] - 1)),
            Reading(False, 0, column, 1 - column),
        ):
            fits = plain.against is None or seen.shape[1] == width == 2
            if fits and (line := _link(plain.value(seen)[:, 0], outputs[:, column])):
                return Head(
                    meaning.original.runner, replace(plain, threshold=(logit(threshold) - line[1]) / line[0])
                )
    rounded = float(outputs.dtype.type(threshold)) if outputs.dtype.kind == "f" else threshold
    return Head(runner, Reading(True, rounded if 0 < rounded < 1 else threshold, column))


def _column(model: Model, meaning: Meaning, width: int, exclusive: bool) -> int:
    """The output that the threshold cuts. The meaning's classes become those below and above the cut."""
    backend = meaning.original.runner.backend
    binary = backend.task == "classification" and (width == 1 or (width == 2 and exclusive))
    if model.column is None and width > 1 and not binary:
        raise InputError(
            f"{option('threshold')} cuts one score, but {model.name} has {width}. Say which with "
            f"{option('column')}."
        )
    classes = np.arange(max(2, width)) if backend.classes is None else backend.classes
    names = [aliases[0] for aliases in backend.class_names or ()] or classes.tolist()
    names = names if len(names) == width else list(range(width))
    column = width - 1 if model.column is None else position("column", model.column, names, "columns")
    meaning.own_classes = binary
    meaning.classes = np.arange(2) if not binary else classes[::-1] if column < width - 1 else classes
    return column


def _link(margin: NDArray[Any], probability: NDArray[Any]) -> tuple[float, float] | None:
    """(a, b) with a > 0 such that probability = sigmoid(a * margin + b), if there are such."""
    margin, lines = margin.astype(np.float64), [(1.0, 0.0)]
    middle = (probability > 1e-3) & (probability < 1 - 1e-3)
    if len(np.unique(margin[middle])) > 3:
        lines.append(
            tuple(np.polyfit(margin[middle], special.logit(probability[middle].astype(np.float64)), 1))
        )
    close = (
        line for line in lines if np.allclose(special.expit(np.polyval(line, margin)), probability, 0, 1e-6)
    )
    return next((line for line in close if line[0] > 0), None)


def _unsaturated(head: Head, rows: FloatArray) -> Head | None:
    """The same decisions from the model's logits, where its outputs are a softmax or sigmoids of them."""
    runner, reading, rows = head.runner, head.reading, probe.few(rows)
    assert reading is not None
    outputs = to_numpy(runner.outputs(rows))
    if not _are_bounded(outputs) or not (reading.threshold is None or reading.probabilities):
        return None
    try:
        if (backend := runner.backend.logits(runner.batches(rows)[0])) is None:
            return None
        inner = replace(runner, backend=backend)
        logits = to_numpy(inner.outputs(rows))
    except Exception:  # a model that cannot be looked into is still measured by its outputs
        return None
    if not is_squashing(logits, outputs):
        return None
    if reading.threshold is None:
        return Head(inner, replace(reading, probabilities=False))
    cut = replace(reading, probabilities=False, threshold=logit(reading.threshold))
    if logits.shape[1] == 1 or _are_sigmoids(outputs):
        return Head(inner, cut)
    return Head(inner, replace(cut, against=1 - cut.column)) if logits.shape[1] == 2 else None
