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

from elbowroom._arguments import Numbers, budget_names, budgets, listed, probability, whole
from elbowroom._arrays import FloatArray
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
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import Gaussian, Levels, Noise, NoiseSpec, RadiusOptions
from elbowroom._models import bind
from elbowroom._norm import Norm, NormLike
from elbowroom._results.result import Result
from elbowroom._spec import FeaturesLike, Specification, clips_noise
from elbowroom._spec.space import coordinates
from elbowroom._specify import specify
from elbowroom._statistics import median
from elbowroom._style import count, percent

_DEFAULT_RISK = 0.05
_SEARCH = 100  # queries a row, above which distances took a search
_PAIR_VALUES = 3e7  # differences formed while looking for neighbours
_NEIGHBOURS = 16  # rows whose nearest neighbours suggest a budget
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
        model: A classifier, in any form that `load_model` describes, or None to audit the data alone.
        x: Rows, as an array or a `Dataset`.
        labels: True labels. Without any there is no accuracy, floor or ceiling.
        budget: One or several. By default four are chosen, and the notes say how.
        bounds: The range of valid inputs. 8-bit images get (0, 1); pass (-inf, inf) to lift that.
        features: What may change, for every measurement: a `Features`, "auto" or a TOML file.
        snr_db: The signal-to-noise ratios at which accuracy under noise is measured.
        clip: Whether noisy inputs are clipped to the bounds. By default 8-bit images are for accuracy under
            noise, and nothing is for the noise radius, since the theory's bounds need unclipped noise.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        risk: The error rate at which to estimate concentration: by default the model's, or else 0.05.
        sample: How many rows, drawn at random, the model is measured on. By default distances, noise radii
            and bits take 100, and robust accuracy up to 5,000, as far as about the same work goes.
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
    subsets = Subsets.of(given if model is None else with_gaps(given), n_sampled, whole("seed", seed, 0))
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
    notes = [*data.notes, *spec.notes]
    if model is None:
        spec = _with_budgets(spec, data, None, notes)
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
    spec = _with_budgets(spec, data, measured.distance, notes)
    scored = None
    if measured.accuracy is not None:
        n_scored = n_sampled
        if sample is None and not certify:
            n_scored = affordable_rows(n_sampled, measured._queries, data.n_features)
        scored = score_model(classifier, subsets, n_scored, spec, notes)
    if n_sampled < subsets.n_rows:
        notes.append(_note_on_samples(measured, scored, subsets.n_rows))
    return _with_limits(measured, scored, subsets, spec, risk, examples, notes)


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
    if risk is None:
        risk = _error_rate(measured, notes)
    try:
        parts["concentration"] = concentration_of(subsets, spec, risk)
    except InputError as error:
        if measured.distance is None and parts["ceiling"] is None:  # there would be nothing to tell
            raise
        parts["concentration"] = None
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
        notes.append("The floor and the ceiling need one class for each row, so they are left out.")
        return {"ceiling": None}
    ceiling = ceiling_of(subsets, spec)
    n_held = ALLOWANCES.held_out_rows if scored is None else len(scored.rows)
    task = FloorTask(subsets, spec, n_held, searched=measured._queries > _SEARCH)
    try:
        floor = task.measure()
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


def _with_budgets(
    spec: Specification, data: Dataset, distance: DistanceResult | None, notes: list[str]
) -> Specification:
    """If no budget was given, choose four round ones at which something happens."""
    if spec.budgets is not None:
        return spec
    norm = spec.perturbation.norm
    data = coordinates(spec.perturbation.rules, data)
    centre = math.nan if distance is None else median(distance.distance[np.isfinite(distance.distance)])
    origin = "around the median adversarial distance"
    if not centre > 0:
        centre = _neighbour_distance(data, norm) / 8
        origin = "from the distance between a row and its nearest neighbour"
        if data.labels is not None:
            origin += " of another class"
    multiples = (0.5, 1, 2, 4)
    typed: list[float | str]
    if data.divisor == 255 and norm.p == math.inf and centre >= 1 / 255:
        levels = 2 ** max(1, round(math.log2(255 * centre)))
        typed = [f"{multiple * levels:.0f}/255" for multiple in multiples]
    else:
        typed = [multiple * float(f"{centre:.1g}") for multiple in multiples]
    names = budget_names(typed)
    notes.append(f"The budgets ({', '.join(names)}) were chosen {origin}. Set them with {option('budget')}.")
    return replace(spec, budgets=tuple(budgets(typed)), budget_names=names)


def _neighbour_distance(data: Dataset, norm: Norm) -> float:
    """The median distance to the nearest row of another label, on a sample."""
    affordable = int(np.clip(_PAIR_VALUES / _NEIGHBOURS / data.n_features, _NEIGHBOURS, 2000))
    size = min(len(data), affordable)
    sample = data.take(np.linspace(0, len(data) - 1, size).astype(np.int64))
    x = sample.read()
    labels = sample.labels if sample.labels is not None and len(set(sample.labels)) > 1 else np.arange(size)
    nearest = []
    for row in range(0, size, max(1, size // _NEIGHBOURS)):
        lengths = norm.length(x[labels != labels[row]] - x[row])
        nearest.append(lengths[lengths > 0].min(initial=math.inf))
    middle = median(np.array(nearest))
    if not math.isfinite(middle):
        raise InputError(f"The rows are too few or too alike to suggest a budget. Pass {option('budget')}.")
    return middle


def _error_rate(measured: ModelFigures, notes: list[str]) -> float:
    """The risk at which concentration is estimated."""
    if measured.accuracy is None:
        return _DEFAULT_RISK
    error = 1 - measured.accuracy
    if 0 < error < 0.9:
        return error
    instead = percent(_DEFAULT_RISK, 0)
    notes.append(
        f"The model's error rate is {percent(error)}, so concentration is estimated at {instead} instead."
    )
    return _DEFAULT_RISK


def _note_on_samples(measured: ModelFigures, scored: Scored | None, n_rows: int) -> str:
    used = []
    if scored is not None:
        used += [f"accuracy on {measured.n_accuracy:,}", f"robust accuracy on {len(scored.rows):,}"]
    used.append(f"distances, noise radii and bits on {len(measured.rows):,}")
    return f"From {count(n_rows, 'row')}, samples were drawn at random: {'; '.join(used)}."


def _each_once(notes: Iterable[str]) -> tuple[str, ...]:
    """Several parts may say the same of their own rows. The first is kept, which is robust accuracy's."""
    kept: dict[str, str] = {}
    for note in filter(None, notes):
        kept.setdefault(re.sub(r"(\d[\d,]* of )?\d[\d,]* rows?\b", "rows", note), note)
    return tuple(kept.values())


def _versions() -> tuple[tuple[str, str], ...]:
    used = [(name, metadata.version(name)) for module, name in _LIBRARIES.items() if module in sys.modules]
    return (("Python", platform.python_version()), *used)
