"""`audit`: every measurement of a model and its data, joined."""

import math
import platform
from dataclasses import replace
from importlib import metadata
from sys import modules
from typing import Any

import numpy as np

from elbowroom._arguments import Default, Numbers, budget_names, budgets, listed, probability, whole
from elbowroom._audit.budgets import choose_budgets
from elbowroom._audit.examples import examples_kept
from elbowroom._audit.floor import HELD_OUT, FloorTask
from elbowroom._audit.model_figures import ModelFigures, measure_model
from elbowroom._audit.result import AuditResult
from elbowroom._audit.scored import Scored, score_more
from elbowroom._audit.subsets import Subsets
from elbowroom._audit.verdict import Verdict, leads_of, verdict_of
from elbowroom._data import BoundsLike
from elbowroom._errors import InputError
from elbowroom._files import PathLike
from elbowroom._limits.ceiling import CeilingResult, accuracy_ceiling
from elbowroom._limits.concentration import concentration
from elbowroom._limits.floor import FloorResult
from elbowroom._measure.noise import Gaussian, Levels, Noise, Settings
from elbowroom._models import bind
from elbowroom._norm import NormLike
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, clipping_bounds
from elbowroom._spec.inferred import warn_of_whole_numbers
from elbowroom._spec.space import coordinates
from elbowroom._specify import specify
from elbowroom._style import count, percent

_CEILING_ROWS, _CEILING_WORK = 10_000, 3e11  # rows, and rows^2 x features
_CONCENTRATION_VALUES = 2e8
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
    clip: bool = False,
    fast: bool = False,
    risk: float | None = None,
    sample: int = Default(100),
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
        model: A classifier, in any form that `load_model` describes, or None to audit the data alone.
        x: Rows, as an array or a `Dataset`.
        labels: True labels. Without any there is no accuracy, floor or ceiling.
        budget: One or several. By default four are chosen, and the notes say how.
        bounds: The range of valid inputs. 8-bit images get (0, 1); pass (-inf, inf) to lift that.
        features: What may change, for every measurement: a `Features`, "auto" or a TOML file.
        snr_db: The signal-to-noise ratios at which accuracy under noise is measured.
        clip: Clip noisy inputs to the bounds. The theory's bounds then do not apply.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        risk: The error rate at which to estimate concentration: by default the model's, or else 0.05.
        sample: How many rows, drawn at random, the model is measured on. If it is left out, robust accuracy
            is measured on up to 5,000, as far as about the same work goes.
        certify: Also prove the sample's distances from below, as `adversarial_distance` does.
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
    snr = Levels.of(listed(snr_db), None, None)
    assert snr is not None
    risk = None if risk is None else probability("risk", risk)
    more, sample = isinstance(sample, Default) and not certify, whole("sample", sample)
    data, spec = specify(
        [] if model is None else [model],
        x,
        labels,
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
    )
    perturbation, run, confidence = spec.perturbation, spec.run, spec.confidence
    lp, rules = perturbation.norm, perturbation.rules
    subsets = Subsets(data, seed)
    part, measured, scored = subsets.first(sample), ModelFigures(), None
    notes = list(spec.notes)
    if model is not None:
        notes += warn_of_whole_numbers(data) if features is None else ()
        level = probability("flip_probability", flip_probability)
        noisy = Settings.of(part, spec, noise, level, "fast" if fast else "auto")
        noisy = replace(noisy, bounds=clipping_bounds(perturbation.bounds, clip))
        model = bind(model, data, spec.run.device)
        measured = measure_model(model, subsets, sample, replace(spec, budgets=None), noisy, snr, notes)
    chosen, names = list(spec.budgets or ()), spec.budget_names
    if budget is None:
        typed, note = choose_budgets(coordinates(rules, data), lp, measured.distance)
        chosen, names = budgets(typed), budget_names(typed)
        notes.append(note)
    sizes, cost = np.array(chosen), 0.0 if measured.distance is None else measured.distance.queries.mean()
    if measured.distance is not None and measured.distance.correct is not None:
        scored = Scored.of(measured.rows, measured.distance, sizes)
        if more:
            scored, told = score_more(model, subsets, scored, cost, replace(spec, budgets=tuple(chosen)))
            notes += told
    if model is not None and len(part) < len(data):
        used = [f"distances, noise radii and bits on {len(part):,}"]
        if scored:
            used[:0] = [f"accuracy on {measured.n_accuracy:,}", f"robust accuracy on {len(scored.rows):,}"]
        notes.append(f"From {count(len(data), 'row')}, samples were drawn at random: {'; '.join(used)}.")

    place: dict[str, Any] = run.arguments("memory", "device", "client") | {"features": rules}
    ceiling = pair_inputs = floor = None
    verdicts: tuple[Verdict, ...] = ()
    if data.labels is not None:
        size = max(sample, min(_CEILING_ROWS, math.sqrt(_CEILING_WORK / data.n_features)))
        ceiling = accuracy_ceiling(subsets.first(size), budget=chosen, norm=lp, **place)
        ceiling = replace(ceiling, pair_rows=subsets.numbers(size)[ceiling.pair_rows])
        if len(pairs := ceiling.pair_rows[: examples_kept(data)]):
            pair_inputs = data.read(pairs.ravel()).reshape(-1, 2, *data.sample_shape)
        task = FloorTask(
            subsets, len(scored.rows) if scored else HELD_OUT, cost > _SEARCH, perturbation, confidence, run
        )
        try:
            floor = task.measure(sizes)
        except InputError as error:
            notes.append(f"There is no floor. {error}")
        verdicts = _verdicts(scored, ceiling, floor, task) if scored else ()
    risk = risk or _error_rate(measured.accuracy, notes)
    try:
        pool = subsets.first(max(2000, _CONCENTRATION_VALUES / data.n_features))
        found = concentration(
            pool, risk=risk, budget=chosen, norm=lp, confidence=confidence, effort=effort, seed=seed, **place
        )
    except InputError as error:
        if model is None and ceiling is None:
            raise
        found = None
        notes.append(f"Concentration was not estimated. {error}")

    parts = [
        ceiling,
        floor,
        found,
        measured.distance,
        measured.noise,
        measured.noise_accuracy,
        measured.quantization,
    ]
    return AuditResult(
        **vars(measured),
        data_name=data.name,
        n_rows=len(data),
        sample_shape=data.sample_shape,
        feature_names=data.feature_names,
        budget=sizes,
        budget_names=names,
        norm=lp.p,
        scored=scored,
        floor=floor,
        ceiling=ceiling,
        verdicts=verdicts,
        certify=spec.certify,
        concentration=found,
        pair_inputs=pair_inputs,
        rules=rules,
        columns=data.columns,
        offset=data.offset,
        spread=data.spread,
        confidence=confidence,
        effort=run.effort,
        versions=_versions(),
        method="audit",
        seed=seed,
        notes=distinct(data.notes, tuple(notes), *(part.notes for part in parts if part is not None)),
    )


def _verdicts(
    scored: Scored, ceiling: CeilingResult, floor: FloorResult | None, task: FloorTask
) -> tuple[Verdict, ...]:
    leads = [None] * len(ceiling.budget) if floor is None else leads_of(floor, scored)
    learnable = floor is not None and any(lead and lead.shown for lead in leads) and task.learnable(floor)
    return tuple(
        verdict_of(scored, ceiling, k, lead, learnable, task.confidence) for k, lead in enumerate(leads)
    )


def _error_rate(accuracy: float | None, notes: list[str]) -> float:
    if accuracy is None:
        return 0.05
    if 0 < (error := 1 - accuracy) < 0.9:
        return error
    notes.append(f"The model's error rate is {percent(error)}, so concentration is estimated at 5% instead.")
    return 0.05


def _versions() -> tuple[tuple[str, str], ...]:
    used = [(name, metadata.version(name)) for module, name in _LIBRARIES.items() if module in modules]
    return (("Python", platform.python_version()), *used)
