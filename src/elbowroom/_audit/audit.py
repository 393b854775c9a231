"""`audit`: every measurement of a model and its data, joined."""

import math
import platform
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, listed, number, probability, whole
from elbowroom._arrays import FloatArray
from elbowroom._audit.budgets import with_budgets
from elbowroom._audit.decisions import measure_decisions
from elbowroom._audit.examples import examples_kept
from elbowroom._audit.limits import FloorTask, ceiling_of, concentration_of
from elbowroom._audit.model_figures import ModelFigures, NoisePlan, measure_model, score_model
from elbowroom._audit.result import AuditResult
from elbowroom._audit.sampling import ALLOWANCES, Scored, Subsets, affordable_rows
from elbowroom._audit.verdict import verdicts_of
from elbowroom._data import BoundsLike, Dataset, as_dataset, with_gaps
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._limits.ceiling import CeilingResult
from elbowroom._limits.rows import check_classes
from elbowroom._measure.accuracy_result import check_balanced
from elbowroom._measure.noise import Gaussian, Levels, Noise, NoiseSpec, RadiusOptions
from elbowroom._models import Classifier, Model, bind
from elbowroom._norm import NormLike
from elbowroom._results.groups import is_imbalanced
from elbowroom._results.result import Result
from elbowroom._spec import ClassChange, FeaturesLike, Specification, at_budgets, clips_noise
from elbowroom._specify import specify
from elbowroom._style import count, percent

_DEFAULT_RISK = 0.05
_SEARCH = 100  # queries a row, above which distances took a search
_LIBRARIES = {
    **{name: name for name in ("numpy", "scipy", "torch", "onnxruntime", "jax", "timm", "transformers")},
    "sklearn": "scikit-learn",
}


def audit(
    model: Any,
    x: Any,
    *,
    labels: Any = None,
    budget: Numbers | None = None,
    norm: NormLike = None,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    flip_probability: float = 0.015,
    snr_db: Numbers = (30, 20, 10, 0),
    clip: bool | None = None,
    fast: bool = False,
    risk: float | None = None,
    sample: int | None = None,
    balanced: bool | None = None,
    min_robust_accuracy: float | None = None,
    accept_search: bool = False,
    examples: bool = False,
    certify: bool = False,
    time_limit: float | None = None,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> AuditResult:
    """Robust accuracy, noise radius and bits of a model, beside the floor and the ceiling of its data.

    Args:
        model: In any form that `load_model` describes, or None to audit the data alone. A regressor or a
            tagger gets no floor, ceiling or concentration, which need classes.
        x: Rows, as an array or a `Dataset`.
        labels: True labels. Without any there is no accuracy, floor or ceiling.
        budget: One or several. By default four are chosen, and the notes say how. A table that was given no
            units is then measured in its columns' standard deviations, inside their observed ranges.
        bounds: The range of valid inputs. 8-bit images get (0, 1); pass (-inf, inf) to lift that.
        features: What may change, for every measurement: a `Features`, "auto" or a TOML file.
        snr_db: The signal-to-noise ratios at which accuracy under noise is measured.
        clip: Whether noisy inputs are clipped to the bounds. By default 8-bit images are for accuracy under
            noise, and nothing is for the noise radius, since the theory's bounds need unclipped noise.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        risk: The error rate at which to estimate concentration: by default the model's, or else 0.05.
        sample: How many rows, drawn at random, the model is measured on. By default distances, noise radii
            and bits take 100, and robust accuracy up to 5,000, as far as about the same work goes.
        balanced: Whether each class weighs the same, in the samples and in every share. By default it does
            where the commonest class has over three times the rows of another that has 20 or more.
        min_robust_accuracy: A gate, which needs a `budget`. It is `passed` if the model keeps this share at
            each, counting the rows that are proved or, without `certify`, searched by an adequate attack.
        accept_search: Let the gate also count the rows that only a weak search has left unbroken.
        examples: Let the report and the saved result hold cells, ids and pictures from the data.
        certify: Also prove the sample's distances and its robust accuracy from below.
        norm, time_limit, memory: As for `adversarial_distance`.
        noise, flip_probability: As for `noise_radius`.
        confidence: Of every interval, and of the verdict.
        effort, seed, device, client, checkpoint: As for `adversarial_distance`.

    Returns:
        An `AuditResult`, which `write_report` makes a page of.

    >>> from elbowroom import LinearModel
    >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
    >>> result = audit(LinearModel([1.0]), x, labels=labels, budget=[0.5, 2], effort=0.1)
    >>> result.robust_accuracy.tolist(), result.ceiling.ceiling.tolist()
    ([1.0, 0.5], [1.0, 0.5])
    """
    if isinstance(model, list | tuple):
        raise InputError(
            f"An audit takes one model, but got {len(model)}. To set two side by side, use compare."
        )
    snr = Levels.of(listed(snr_db), None, None)
    assert snr is not None
    risk = None if risk is None else probability("risk", risk)
    n_sampled = ALLOWANCES.sample if sample is None else whole("sample", sample)
    given = as_dataset(x, labels)
    required = _required_share(min_robust_accuracy, model, given, budget)
    notes: list[str] = []
    balanced = _is_balanced(balanced, model, given, notes)
    subsets = Subsets.of(
        given if model is None else with_gaps(given), n_sampled, whole("seed", seed, 0), balanced
    )
    data, spec = specify(
        [] if model is None else [model],
        subsets.data,
        budget=budget,
        norm=norm,
        bounds=bounds,
        features=features,
        certify=certify,
        time_limit=time_limit,
        confidence=confidence,
        memory=memory,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
        own_units=budget is None,
    )
    subsets = replace(subsets, data=data)
    notes = [*data.notes, *spec.notes, *notes]
    if model is None:
        spec = with_budgets(spec, data, None, notes)
        return _with_limits(ModelFigures(), None, subsets, spec, risk, examples, notes)

    level = probability("flip_probability", flip_probability)
    noisy = NoiseSpec.of(subsets.first(subsets.sizes.accuracy), spec, noise)
    plan = NoisePlan(
        for_radius=noisy.clipped(bool(clip)),
        for_accuracy=noisy.clipped(clips_noise(clip, spec.perturbation.bounds, data)),
        # Each checked row costs as much as eight fast ones.
        options=RadiusOptions(
            level, "fast" if fast else "auto", check_rows=min(3, math.ceil(n_sampled / 10))
        ),
        snr=snr,
    )
    classifier = bind(model, data, spec.run.device)
    measured = measure_model(classifier, subsets, replace(spec, budgets=None), plan, notes)
    spec = with_budgets(spec, data, measured.distance, notes)
    n_scored = n_sampled
    if sample is None and not certify:
        n_scored = affordable_rows(n_sampled, classifier, measured._queries, data.n_features)
    scored = None
    if measured.accuracy is not None:
        scored = score_model(classifier, subsets, n_scored, spec, notes)
    elif required is not None:
        raise InputError(f"The labels are not classes of {classifier.name}, so it has no accuracy to gate.")
    if data.feature_names and not data.is_image:
        n_decisions = max(n_sampled, min(n_scored, ALLOWANCES.decisions))
        measured = replace(measured, overturned=measure_decisions(classifier, subsets, n_decisions, spec))
    if n_sampled < subsets.n_rows:
        notes.append(_note_on_samples(measured, scored, subsets))
    found = _with_limits(_ranked_within(measured, spec), scored, subsets, spec, risk, examples, notes)
    return replace(found, min_robust_accuracy=required, accept_search=bool(accept_search))


def _required_share(share: float | None, model: Any, data: Dataset, budget: Numbers | None) -> float | None:
    if share is None:
        return None
    share = number("min_robust_accuracy", share)
    if not 0 <= share <= 1:
        raise InputError(f"{option('min_robust_accuracy')} is {share:g}, but must be 0 to 1.")
    if model is None or budget is None or data.labels is None:
        raise InputError(
            f"{option('min_robust_accuracy')} needs a model, labels and the {option('budget')} to hold at."
        )
    return share


def _is_balanced(asked: bool | None, model: Any, data: Dataset, notes: list[str]) -> bool:
    """Whether each class weighs the same. The notes say so where that was not asked."""
    criterion = model.criterion if isinstance(model, Model | Classifier) else ClassChange()
    if asked is not None:
        check_balanced(asked, criterion)
        if asked:
            check_classes(data)
        return bool(asked)
    if not (criterion.on_classes and _has_classes(data) and is_imbalanced(np.asarray(data.labels))):
        return False
    counts = np.unique(np.asarray(data.labels), return_counts=True)[1]
    notes.append(
        f"The commonest class has {percent(counts.max() / len(data), 0)} of the rows and could hide the "
        f"rest, so each class weighs the same. To weigh each row the same, pass {option('balanced', False)}."
    )
    return True


def _ranked_within(measured: ModelFigures, spec: Specification) -> ModelFigures:
    """Features are ranked by the changes within the largest budget, as no other breaks a row."""
    distance = measured.distance
    if distance is None or distance.given is None or len(spec.shape) > 1:
        return measured
    within = np.asarray(at_budgets(distance.distance, np.array(spec.budgets)).any(axis=1))
    return replace(measured, distance=replace(distance, ranking=distance._moves.ranking(within)))


def _with_limits(
    measured: ModelFigures,
    scored: Scored | None,
    subsets: Subsets,
    spec: Specification,
    risk: float | None,
    examples: bool,
    notes: list[str],
) -> AuditResult:
    """Measure what the data allows, and set it beside what was measured of the model."""
    data = subsets.data
    parts = _labelled_limits(measured, scored, subsets, spec, notes)
    parts["concentration"] = None
    try:
        if spec.criterion.on_classes:
            risk = _error_rate(measured, subsets.balanced, notes) if risk is None else risk
            parts["concentration"] = concentration_of(subsets, spec, risk)
    except InputError as error:
        if measured.distance is None and parts["ceiling"] is None:  # there would be nothing to tell
            raise
        notes.append(f"Concentration was not estimated. {error}")
    parts |= vars(measured)
    for name, part in parts.items():
        if isinstance(part, Result):
            notes += part.notes
            parts[name] = replace(part, with_examples=part.with_examples or bool(examples))
    return AuditResult(
        **parts,
        scored=scored,
        data_name=data.name,
        n_rows=subsets.n_rows,
        sample_shape=data.sample_shape,
        feature_names=data.feature_names,
        columns=data.columns,
        offset=data.offset,
        spread=data.spread,
        budget=np.array(spec.budgets),
        budget_names=spec.budget_names,
        norm=spec.perturbation.norm.p,
        rules=spec.perturbation.rules,
        bounds=spec.perturbation.bounds,
        balanced=subsets.balanced,
        certify=spec.certify,
        confidence=spec.confidence,
        effort=spec.run.effort,
        seed=spec.run.seed,
        versions=_versions(),
        method="audit",
        notes=_each_once(notes),
        with_examples=bool(examples),
    )


def _labelled_limits(
    measured: ModelFigures, scored: Scored | None, subsets: Subsets, spec: Specification, notes: list[str]
) -> dict[str, Any]:
    """The fields of the result that need labels: the ceiling, the floor and the verdicts."""
    if subsets.data.labels is None:
        return {"ceiling": None}
    # A classifier that could be scored vouches for the labels.
    if not spec.criterion.on_classes or (scored is None and not _has_classes(subsets.data)):
        parts = (
            "The floor and the ceiling"
            if spec.criterion.on_classes
            else "The floor, the ceiling and concentration"
        )
        notes.append(f"{parts} need one class for each row, so they are left out.")
        return {"ceiling": None}
    ceiling = ceiling_of(subsets, spec)
    n_held = ALLOWANCES.held_out_rows if scored is None else len(scored.rows)
    task = FloorTask(subsets, spec, n_held, searched=measured._queries > _SEARCH)
    try:
        floor = task.measure(subsets.balanced)
    except InputError as error:
        floor = None
        notes.append(f"There is no floor. {error}")
    verdicts = () if scored is None else verdicts_of(scored, ceiling, floor, task)
    if floor is not None and scored is not None:  # after the verdicts, which are on the trained classifier
        floor = task.with_model(floor, scored, str(measured.model_name))
    return {
        "ceiling": ceiling,
        "pair_inputs": _closest_pairs(subsets, ceiling),
        "floor": floor,
        "verdicts": verdicts,
    }


def _has_classes(data: Dataset) -> bool:
    """The refusal quotes some labels, so its words stay out of the notes."""
    try:
        check_classes(data)
    except InputError:
        return False
    return True


def _closest_pairs(subsets: Subsets, ceiling: CeilingResult) -> FloatArray | None:
    pairs = ceiling.pair_rows[: examples_kept(subsets.data)]
    if len(pairs) == 0:
        return None
    return subsets.take(pairs.ravel()).read().reshape(-1, 2, *subsets.data.sample_shape)


def _error_rate(measured: ModelFigures, balanced: bool, notes: list[str]) -> float:
    """The risk at which concentration is estimated. It weighs rows, so a balanced error rate is none."""
    if measured.accuracy is None or balanced:
        return _DEFAULT_RISK
    error = 1 - measured.accuracy
    if 0 < error < 0.9:
        return error
    instead = percent(_DEFAULT_RISK, 0)
    notes.append(
        f"The model's error rate is {percent(error)}, so concentration is estimated at {instead} instead."
    )
    return _DEFAULT_RISK


def _note_on_samples(measured: ModelFigures, scored: Scored | None, subsets: Subsets) -> str:
    used = []
    if scored is not None:
        used += [f"accuracy on {measured.n_accuracy:,}", f"robust accuracy on {len(scored.rows):,}"]
    used.append(f"distances, noise radii and bits on {len(measured.rows):,}")
    how = "at random, and as evenly from the classes as they allow" if subsets.balanced else "at random"
    return f"From {count(subsets.n_rows, 'row')}, samples were drawn {how}: {'; '.join(used)}."


def _each_once(notes: Iterable[str]) -> tuple[str, ...]:
    """Several parts may say the same of their own rows. The first is kept, which is robust accuracy's."""
    kept: dict[str, str] = {}
    for note in filter(None, notes):
        kept.setdefault(re.sub(r"(\d[\d,]* of )?\d[\d,]* rows?\b", "rows", note), note)
    return tuple(kept.values())


def _versions() -> tuple[tuple[str, str], ...]:
    used = [(name, metadata.version(name)) for module, name in _LIBRARIES.items() if module in sys.modules]
    return (("Python", platform.python_version()), *used)
