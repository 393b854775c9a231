"""What a model's outputs mean: labels, logits, probabilities, tags or values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray, LabelArray, to_numpy
from elbowroom._errors import InputError, option
from elbowroom._models.adapters.saturation import is_squashing
from elbowroom._models.model import Model
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading, Tags, Values, logit
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.thresholds import find_cut, sum_to_one
from elbowroom._spec import Tolerance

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
    """`near` are the model's outputs at the rows, and `labels` the data's distinct ones."""
    backend, width = runner.backend, near.shape[1]
    if near.dtype.kind not in "fiub" and (width > 1 or not model.criterion.on_classes):
        raise InputError(f"The model returned {near.dtype} values, {width} a row, where numbers were needed.")
    if model.tolerance is not None:
        return _of_regressor(model, runner, rows, near)
    _check_task(model, backend.task, width)
    points, seen = rows, near
    cut = model.threshold is not None or model.decision == "each"
    if width == 1 or backend.verdict() is not backend or cut or _are_sigmoids(near):
        outside = probe.usable(runner, probe.far_rows(rows))
        if len(outside):  # a model that takes only some values, as an encoder may, can refuse them all
            points = np.concatenate([rows, outside])
            seen = np.concatenate([near, to_numpy(runner.outputs(outside))])
    # Linear scores may look like probabilities by chance.
    bounded = _are_bounded(seen) and backend.linear() is None and backend.task != "regression"
    meaning = Meaning(Head(runner, None), Head(runner, None), points, backend.classes)
    if model.decision == "each":
        head = _of_tagger(model, runner, bounded)
    elif model.threshold is not None:
        found = find_cut(model, runner, points, seen, bounded)
        head, meaning.own_classes, meaning.notes = found.head, found.classes is not None, [found.note]
        meaning.classes = np.arange(2) if found.classes is None else found.classes
    elif width > 1:
        _check_class_scores(model, seen, bounded, labels)
        head = Head(runner, Reading(bounded and sum_to_one(seen)))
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
    if meaning.classes is None or model.decision == "each":
        meaning.classes = np.arange(meaning.original.scores(rows[:1]).shape[1])
    return meaning


def _of_regressor(model: Model, runner: Runner, rows: FloatArray, near: NDArray[Any]) -> Meaning:
    backend = runner.backend
    if backend.classes is not None:
        raise InputError(
            f"{option('tolerance')} is for a regressor, but {model.name} predicts classes. To measure how "
            "far one of its scores moves, pass a function that returns that score."
        )
    head = Head(runner, Values())
    Tolerance.of(model.tolerance).widths(near)  # refuses a number of tolerances that does not fit
    points = np.concatenate([rows, probe.usable(runner, probe.far_rows(rows))])
    return Meaning(head, head, points, np.arange(near.shape[1]))


def _of_tagger(model: Model, runner: Runner, bounded: bool) -> Head:
    """A tag is set above a probability of one half or a logit of 0, unless `threshold` says otherwise."""
    backend, threshold = runner.backend, model.threshold
    if backend.task == "classification" and backend.classes is not None and len(backend.classes) > 2:
        raise InputError(f"{model.name} predicts one class a row, so leave out {option('decision', 'each')}.")
    if threshold is None:
        return Head(runner, Tags(bounded, 0.5 if bounded else 0.0))
    if 0 < threshold < 1 and (probabilities := backend.probabilities()) is not None:
        return Head(replace(runner, backend=probabilities), Tags(True, threshold))
    return Head(runner, Tags(bounded and 0 < threshold < 1, threshold))


def _are_bounded(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "fiub" and bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def _are_whole(values: NDArray[Any]) -> bool:
    return bool((values % 1 == 0).all() and np.abs(values).max() < 2**20)


def _are_labels(runner: Runner, points: FloatArray, seen: NDArray[Any]) -> bool:
    return _are_whole(seen) and _are_whole(
        np.concatenate([seen, probe.past_boundaries(runner, points, seen)])
    )


def _are_sigmoids(values: NDArray[Any]) -> bool:
    return _are_bounded(values) and bool(values.any()) and not sum_to_one(values)


def _for_tags() -> str:
    return (
        f"To measure a change of any tag, pass {option('decision', 'each')}. For one tag, pass for example "
        f"{option('column', 0)} and {option('threshold', 0.5)}."
    )


def _for_values() -> str:
    return (
        f"For a regressor, pass {option('tolerance')}, which is how far its output may move. For a score, "
        f"say where the class changes with {option('threshold')}."
    )


def _check_task(model: Model, task: str, width: int) -> None:
    """Refuse a model that says itself that it is no classifier, unless its options say how to read it."""
    if task == "multi-label" and model.column is None and model.decision != "each" and width > 1:
        raise InputError(f"{model.name} is a multi-label model, so no one class wins. {_for_tags()}")
    one_value = model.column is not None or width == 1 or model.decision == "each"
    if task == "regression" and not (model.threshold is not None and one_value):
        which = f" and {option('column')}" if width > 1 else ""
        raise InputError(
            f"{model.name} is a regressor, not a classifier. Pass {option('tolerance')}, which is how far "
            f"its output may move; or {option('threshold')}{which}, which is a value that it must not cross."
        )


def _check_class_scores(model: Model, seen: NDArray[Any], bounded: bool, labels: list[Any]) -> None:
    """Sigmoids that do not sum to 1 are tags, unless the model's type or the labels show that one wins."""
    if not (bounded and _are_sigmoids(seen)) or model.decision == "min":
        return
    several_set = _are_whole(seen.astype(np.float64)) and seen.sum(axis=1).max() > 1
    one_wins = model.decision == "max" or model.backend.classes is not None or len(labels) > 1
    if several_set or not one_wins:
        other = "" if several_set else f" If the highest is its class, pass {option('decision', 'max')}."
        raise InputError(
            f"{model.name} gives {seen.shape[1]} values from 0 to 1 that do not sum to 1, as a multi-label "
            f"model does with its independent sigmoids. {_for_tags()}{other}"
        )


def _one_score(meaning: Meaning, near: NDArray[Any], seen: NDArray[Any], labels: list[Any]) -> Reading:
    """A single output with no threshold given is a probability or a logit, if it is a classifier's."""
    backend, bounded = meaning.original.runner.backend, _are_bounded(seen)
    if backend.threshold is not None:
        return Reading(bounded and 0 < backend.threshold < 1, backend.threshold)
    found = f"{backend.name} returns one number, from {near.min():.3g} to {near.max():.3g} on these rows"
    if len(labels) > 2:
        raise InputError(f"{found}, but the data has {len(labels):,} different labels. {_for_values()}")
    if bounded and seen.min() < 0.5 < seen.max():
        return Reading(True, 0.5)
    if bounded or (_are_bounded(near) and len(np.unique(near)) >= _ENOUGH_ROWS):
        raise InputError(
            f"{found}, which may be a logit or a probability. Say where the class changes with "
            f"{option('threshold', 0)} or {option('threshold', 0.5)}. For a regressor, pass "
            f"{option('tolerance')}."
        )
    one_sided = near.min() > 0 or near.max() < 0
    never_crosses = seen.min() > 0 or seen.max() < 0
    unlikely = len(near) >= _ENOUGH_ROWS or np.abs(near).min() > _LARGE_LOGIT
    # Labels of one class or two show that a classifier is meant.
    if never_crosses or (one_sided and unlikely and not labels):
        raise InputError(
            f"{found}. Read as a logit, it would give them all one class. {_for_values()} For a logit, that "
            f"is {option('threshold', 0)}."
        )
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
