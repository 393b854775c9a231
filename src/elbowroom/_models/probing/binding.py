"""Joining a model to the data that it will be measured on."""

import hashlib
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import Device, FloatArray, to_numpy
from elbowroom._dataset import Dataset
from elbowroom._errors import ElbowroomWarning, InputError, option, warn
from elbowroom._models.classifier import Classifier, Scorer
from elbowroom._models.labels import match_labels
from elbowroom._models.model import Model, load_model
from elbowroom._models.probing import probe
from elbowroom._models.probing.gaps import check_gaps, rows_with_gaps
from elbowroom._models.probing.probed import (
    Head,
    LabelsOnly,
    WithGradients,
    WithScores,
    WithTrees,
    WithWeights,
)
from elbowroom._models.probing.reading import Reading, infer_reading
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.structure import linear_in_data_units, trees_in_data_units
from elbowroom._parallel import digest
from elbowroom._statistics import proportion_upper
from elbowroom._style import count, percent

_PROBE_ROWS, _PROBE_VALUES = 64, 2**19


def bind(model: Any, data: Dataset, device: Device | None = None) -> Classifier:
    """Probe `model` on rows of `data`, and return the richest interface that it supports."""
    if isinstance(model, Classifier):
        return model
    size = min(len(data), _PROBE_ROWS, max(4, _PROBE_VALUES // data.n_features))
    sample = data.take(np.union1d(np.linspace(0, len(data) - 1, size).astype(np.int64), rows_with_gaps(data)))
    sample.stored()  # NaN is reported with its row in the whole data
    sample = replace(sample, features=np.asarray(sample.features))
    labels = [] if data.labels is None else np.unique(data.labels).tolist()
    model = load_model(model)
    check_gaps(model, data, sample)
    return _bind(model, sample, labels, device or Device())


def _rebind(*arguments: Any) -> Classifier:
    with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):
        return _bind(*arguments)


def _bind(model: Model, sample: Dataset, labels: list[Any], device: Device) -> Classifier:
    runner, rows = probe.find_runner(model, model.backend.on(device), sample)
    backend = runner.backend
    if len(rows) == 0:
        raise InputError(f"{backend.name} returned NaN for every row tried. Check its weights and its input.")
    notes = [*backend.notes, runner.layout.note]
    near = to_numpy(runner.outputs(rows))
    probe.check_deterministic(runner, rows, near)
    if not runner.fixed and probe.depends_on_batch(runner, rows, near):
        runner.fixed = 1
        near = to_numpy(runner.outputs(rows))
        notes.append(warn("The model's answer for a row depends on its batch, so each row is run alone."))
    classifier, note = _richest(model, runner, rows, near, device if device.name else backend.device)
    classes = classifier.classes if isinstance(classifier, Scorer) else backend.classes
    classifier.matching = match_labels(labels, sample.class_names, classes, backend.class_names)
    classifier.name, classifier.class_names = model.name, classifier.matching.names
    classifier.recipe = (_rebind, (model, sample, labels, device))
    classifier.digest = partial(_digest, model, runner, rows)
    notes += [note, classifier.matching.note]
    if classifier.matching.to_model is None and labels:
        warn(classifier.matching.note)
    if sample.labels is not None and len(rows) == len(sample):
        notes.append(_accuracy_warning(classifier, sample, len(labels) if classes is None else len(classes)))
    classifier.notes = tuple(filter(None, notes))
    return classifier


def _richest(
    model: Model, runner: Runner, rows: FloatArray, near: Any, device: Device
) -> tuple[LabelsOnly, str]:
    backend = runner.backend
    threshold = backend.threshold if model.threshold is None else model.threshold
    scorer = probe.without_saturation(runner, rows, near, threshold)
    points, far = rows, near[:0]
    if near.shape[1] == 1 or backend.verdict() is not backend:
        outside = probe.usable(runner, probe.far_rows(rows))
        points, far = np.concatenate([rows, outside]), to_numpy(runner.outputs(outside))
    if scorer is not None and near.shape[1] == 1:
        threshold = threshold or 0.5
    original = Head(runner, infer_reading(near, far, threshold))
    if near.shape[1] > 1 and backend.linear() is not None:
        original = Head(runner, Reading(probabilities=False))  # scores may sum to 1 by chance
    if original.reading is None:
        probe.check_deterministic(runner, points, np.concatenate([near, far]))
        return LabelsOnly(original, backend.classes, device), ""
    scorer = scorer or original
    classes = np.arange(max(2, near.shape[1])) if backend.classes is None else backend.classes
    verdict = original
    if backend.verdict() is not backend and model.threshold is None:
        verdict = Head(Runner(backend.verdict(), runner.layout, runner.fixed), None)
        plain, scores = LabelsOnly(verdict, classes, device), scorer.scores(points)
        if scores.shape[1] != len(classes) or np.mean(plain.predict(points) == scores.argmax(axis=1)) < 0.9:
            return plain, "The model's scores do not decide its labels, so only its labels are used."
    if parameters := linear_in_data_units(scorer, points):
        return WithWeights(verdict, classes, device, *parameters), ""
    if model.threshold is None and (trees := trees_in_data_units(scorer, points)):
        return WithTrees(verdict, classes, device, scorer, trees), ""
    slopes, note = probe.find_gradients(scorer, rows)
    if slopes is None:
        return WithScores(verdict, classes, device, scorer), note
    return WithGradients(verdict, classes, device, scorer, slopes), ""


def _accuracy_warning(classifier: Classifier, sample: Dataset, n_classes: int) -> str:
    assert sample.labels is not None
    codes = classifier.predict(sample.read())
    right = classifier.is_right(classifier.decode(codes), sample.labels)
    # One answer for every row is chance too, however common that class is.
    chance = 1 if (codes == codes[0]).all() else 1 / max(2, n_classes)
    if right is None or right.mean() > chance + 0.2 * (1 - chance):
        return ""
    if proportion_upper(right.sum(), len(right), 0.05) > 0.85:  # too few rows to tell
        return ""
    return warn(
        f"The model is right on {percent(right.mean(), 0)} of {count(len(right), 'probed row')}, "
        f"which is near chance. If it expects normalised input, pass {option('mean')} and {option('std')}; "
        f"also check {option('scale')} and {option('channels')}."
    )


def _digest(model: Model, runner: Runner, rows: FloatArray) -> str:
    identity = model.file_digest() or runner.backend.digest()
    if identity is None:  # the parameters are hidden, so the model is known by its answers
        answers = to_numpy(runner.outputs(probe.usable(runner, np.concatenate([rows, probe.far_rows(rows)]))))
        identity = hashlib.sha256(repr(answers.tolist()).encode()).hexdigest() + runner.backend.name
    layout = runner.layout
    return digest((identity, model.threshold, layout.shape, layout.order, layout.gain, layout.shift))
