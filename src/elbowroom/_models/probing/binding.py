"""Joining a model to the data that it will be measured on."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from elbowroom._arrays import Device, FloatArray
from elbowroom._data import Dataset
from elbowroom._errors import ElbowroomWarning, InputError, option, warn
from elbowroom._models.classifier import Classifier
from elbowroom._models.graph.read import read_network
from elbowroom._models.labels import Matching, label_key, match_labels
from elbowroom._models.model import Model, load_model
from elbowroom._models.probing import probe
from elbowroom._models.probing.accuracy import check_accuracy
from elbowroom._models.probing.fingerprint import Identity, answers, fingerprint
from elbowroom._models.probing.gradients import find_gradients
from elbowroom._models.probing.meaning import Meaning, find_meaning
from elbowroom._models.probing.probed import (
    Head,
    LabelsOnly,
    WithGradients,
    WithScores,
    WithTrees,
    WithWeights,
)
from elbowroom._models.probing.reading import Tags
from elbowroom._models.probing.runner import Runner
from elbowroom._models.probing.scale import at_own_scale
from elbowroom._models.probing.structure import find_structure
from elbowroom._models.probing.surrogate import surrogates_from
from elbowroom._models.weights import Weights

_PROBE_ROWS, _PROBE_VALUES = 64, 2**19


def bind(model: Any, data: Dataset, device: Device | None = None) -> Classifier:
    """Probe `model` on rows of `data`, and return the richest interface that it supports."""
    if isinstance(model, Classifier):
        return model
    size = min(len(data), _PROBE_ROWS, max(4, _PROBE_VALUES // data.n_features))
    evenly_spaced = np.linspace(0, len(data) - 1, size).astype(np.int64)
    sample = data.take(np.union1d(evenly_spaced, probe.rows_with_gaps(data)))
    sample.stored()  # NaN is reported with its row in the whole data
    sample = replace(sample, features=np.asarray(sample.features))
    model = load_model(model)
    labels = data.classes.tolist() if model.criterion.on_classes else []
    probe.check_gaps(model, data, sample)
    device = device or Device()
    classifier, head = _bind(model, sample, labels, device)
    accuracy = check_accuracy(model, classifier, head, data, sample, labels) if labels else ()
    matching, classifier.class_names = classifier.matching, classifier.matching.names
    notes = [*classifier.notes, matching.note, warn(matching.warning) if matching.warning else "", *accuracy]
    classifier.notes = tuple(filter(None, notes))
    classifier.recipe = _on_worker, (model, sample, labels, device, matching, Identity(classifier, sample))
    return classifier


def _on_worker(
    model: Model, sample: Dataset, labels: list[Any], device: Device, matching: Matching, identity: Identity
) -> Classifier:
    """Bind the model again in another process, and check that it is the one that was sent."""
    classifier = _quietly_bound(model, sample, labels, device)
    classifier.matching, classifier.class_names = matching, matching.names
    identity.check(classifier)
    return classifier


def _quietly_bound(model: Model, sample: Dataset, labels: list[Any], device: Device) -> LabelsOnly:
    with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):
        return _bind(model, sample, labels, device)[0]


def _bind(model: Model, sample: Dataset, labels: list[Any], device: Device) -> tuple[LabelsOnly, Head]:
    """The classifier, and the way of running the model that gives its own outputs."""
    runner, rows = probe.find_runner(model, sample, device, len(labels))
    backend = runner.backend
    if len(rows) == 0:
        raise InputError(f"{backend.name} returned NaN for every row tried. Check its weights and its input.")
    runner, scale_note = at_own_scale(model, runner, sample, rows)
    near, batch_note = probe.steadied(runner, rows)
    notes = [*backend.notes, runner.layout.note, scale_note, batch_note]
    if backend.is_switched_to_evaluation() and not runner.random:
        notes.append(
            f"{model.name} is in training mode. It was measured in evaluation mode, and left as it was."
        )
    meaning = find_meaning(model, runner, rows, near, labels)
    classifier, note = _richest(model, meaning, rows, device if device.name else backend.device)
    classifier.name = model.name
    for member in (classifier, *classifier.surrogates):
        member.criterion = model.criterion
    classifier.n_classes = max(2, len(labels)) if meaning.classes is None else len(meaning.classes)
    classifier.matching = _matching(meaning, sample, labels)
    classifier.class_names = classifier.matching.names
    classifier.digest = partial(fingerprint, model, classifier, meaning.original, rows)
    classifier.answers = partial(answers, meaning.original)
    classifier.network = cache(partial(read_network, meaning.original, _winner(classifier, meaning), rows))
    notes += [*meaning.notes, note]
    if model.surrogate is not None:
        surrogates, note = surrogates_from(_bind_surrogate(model.surrogate, sample, device), classifier, rows)
        classifier.surrogates += surrogates
        notes.append(note)
    classifier.notes = tuple(filter(None, notes))
    return classifier, meaning.original


def _bind_surrogate(surrogate: Model, sample: Dataset, device: Device) -> Classifier:
    try:
        return _quietly_bound(surrogate, replace(sample, labels=None), [], device)
    except InputError as error:
        raise InputError(f"The {option('surrogate')} cannot be used. {error}") from error


def _richest(model: Model, meaning: Meaning, rows: FloatArray, device: Device) -> tuple[LabelsOnly, str]:
    """The model behind the best interface that it bears out, and a note if a better one had to be refused."""
    verdict, scorer = meaning.original, meaning.scorer
    points, classes = meaning.points, meaning.classes
    runner = verdict.runner
    if verdict.reading is None or classes is None:
        return LabelsOnly(verdict, classes, device), ""
    own = replace(runner, backend=runner.backend.verdict())  # the model's own `predict`, if it has one
    if own.backend is not runner.backend and model.threshold is None and model.decision == "each":
        verdict = Head(own, Tags(True, 0.5))
    elif own.backend is not runner.backend and model.threshold is None and model.decision != "min":
        verdict = Head(own, None)
        plain, scores = LabelsOnly(verdict, classes, device), scorer.scores(points)
        if scores.shape[1] != len(classes) or np.mean(plain.predict(points) == scores.argmax(axis=1)) < 0.9:
            return plain, "The model's scores do not decide its labels, so only its labels are used."
    structure, unused = find_structure(scorer, points, LabelsOnly(verdict, classes, device).predict)
    if isinstance(structure, Weights):
        return WithWeights(verdict, classes, device, structure), ""
    if structure is not None:
        return WithTrees(verdict, classes, device, scorer, structure), ""
    found = find_gradients(scorer, rows)

    def surrogate(role: str, scorer: Head, slopes: Runner) -> WithGradients:
        built = WithGradients(scorer, classes, device, scorer, slopes)
        built.role = role
        return built

    classifier = WithScores(verdict, classes, device, scorer)
    if found.own is not None:
        classifier = WithGradients(verdict, classes, device, scorer, found.own)
    classifier.surrogates = tuple(surrogate("other gradients", scorer, slopes) for slopes in found.others)
    if found.softened is not None:
        classifier.surrogates += (
            surrogate("softened", Head(found.softened, scorer.reading), found.softened),
        )
    return classifier, unused or found.note


def _winner(classifier: Classifier, meaning: Meaning) -> Callable[[FloatArray], Any]:
    """What a graph must agree with: the model's class, or else its greatest output."""
    reading = meaning.original.reading
    if reading is None or reading.gives_classes:
        return classifier.predict
    return lambda rows: meaning.scorer.scores(rows).argmax(axis=1)


def _matching(meaning: Meaning, sample: Dataset, labels: list[Any]) -> Matching:
    """How the data's labels correspond to the classifier's classes."""
    classes, backend = meaning.classes, meaning.original.runner.backend
    if backend.task == "anomaly" and not set(map(label_key, labels)) <= {"-1", "1"}:
        raise InputError(
            f"{backend.name} answers -1 for an anomaly and 1 for an ordinary row, but the labels are "
            f"{labels[:5]}, which could mean either. Give them as it does."
        )
    if meaning.own_classes:
        names = backend.class_names
        if names and classes is not None and classes.tolist() == [1, 0]:
            names = names[::-1]
        return match_labels(labels, sample.class_names, classes, names)
    if set(map(label_key, labels)) <= {"0", "1"}:
        return match_labels(labels, None, classes, None)
    warning = (
        "The model's classes are 1 beyond the threshold and 0 short of it, but the data has other "
        "labels, so accuracy is not measured. Give labels of 0 and 1."
    )
    return Matching(None, {}, warning=warning)
