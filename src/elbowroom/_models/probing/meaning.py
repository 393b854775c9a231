"""What a model's outputs mean: labels, logits or probabilities, and where the class changes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError, option, warn
from elbowroom._models.adapters.saturation import is_squashing
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, logit
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.thresholds import find_cut, sum_to_one
from elbowroom._style import count

# Fewer logits than this can all fall between 0 and 1, or on one side of 0, by chance.
_ENOUGH_ROWS = 8
# A logit beyond this stands for a doubt of 1e-13, which few classifiers have about every row.
_LARGE_LOGIT = 30
# A probability that was summed in float32, as over a forest's trees, may leave [0, 1] by this much.
_ROUNDING = 1e-5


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
    meaning = Meaning(Head(runner, None), Head(runner, None), points, backend.classes)
    if model.threshold is not None:
        cut = find_cut(model, runner, points, seen, bounded)
        head, meaning.own_classes, meaning.notes = cut.head, cut.classes is not None, [cut.note]
        meaning.classes = np.arange(2) if cut.classes is None else cut.classes
    elif width > 1:
        head = Head(runner, Reading(bounded and sum_to_one(seen)))
        if bounded and model.decision == "max" and _are_sigmoids(seen):
            meaning.notes.append(_multi_label(backend.name, seen))
    elif bounded and seen.dtype.kind == "f" and _unsaturated(Head(runner, Reading(True, 0.5)), rows):
        head = Head(runner, Reading(True, 0.5))  # a sigmoid, though it may give only 0 and 1
    elif seen.dtype.kind == "f" and (backend.threshold is not None or not _are_labels(runner, points, seen)):
        head = Head(runner, _one_score(meaning, near, seen, labels))
    else:
        if model.decision == "min":
            raise InputError(
                f"{option('decision', 'min')} needs scores, but {backend.name} gives labels alone."
            )
        probe.check_deterministic(runner, points, seen)
        return meaning
    assert head.reading is not None
    meaning.original = Head(head.runner, replace(head.reading, lowest=model.decision == "min"))
    meaning.scorer = (_unsaturated(meaning.original, rows) if bounded else None) or meaning.original
    if meaning.classes is None:
        meaning.classes = np.arange(width if head.reading.threshold is None else 2)
    return meaning


def _are_bounded(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "fiub" and bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return bool((values % 1 == 0).all() and np.abs(values).max() < 2**20)


def _are_labels(runner: Runner, points: FloatArray, seen: NDArray[Any]) -> bool:
    return _are_whole(seen) and _are_whole(
        np.concatenate([seen, probe.past_boundaries(runner, points, seen)])
    )


def _are_sigmoids(values: NDArray[Any]) -> bool:
    return _are_bounded(values) and not sum_to_one(values)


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


def _unsaturated(head: Head, rows: FloatArray) -> Head | None:
    """The same decisions from the model's logits, where its outputs are a softmax or sigmoids of them."""
    runner, reading, rows = head.runner, head.reading, probe.few(rows)
    assert reading is not None
    if reading.threshold is not None and not reading.probabilities:
        return None
    try:
        if (backend := runner.backend.logits(runner.batches(rows)[0])) is None:
            return None
        inner = replace(runner, backend=backend)
        logits, outputs = to_numpy(inner.outputs(rows)), to_numpy(runner.outputs(rows))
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
