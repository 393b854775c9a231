"""The part of an audit that measures the model."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from elbowroom._arrays import BoolArray, IntArray, TextArray
from elbowroom._audit.examples import Example, fragile_examples, model_class
from elbowroom._audit.scored import MOST_SCORED
from elbowroom._audit.subsets import Subsets
from elbowroom._data import Dataset
from elbowroom._errors import InputError, ModelError
from elbowroom._measure.distance import measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import (
    Levels,
    NoiseAccuracyResult,
    Settings,
    measure_noise_accuracy,
    measure_radius,
)
from elbowroom._measure.prediction import beside_theory, noise_perturbation
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._measure.quantization import half_step_radius, quantize_rows, quantizer_range, widths
from elbowroom._measure.quantization_result import QuantizationResult
from elbowroom._models import Classifier, low_accuracy
from elbowroom._results.records import private
from elbowroom._spec import Specification

_KEPT_VALUES = 2_000_000
_NOISE_EFFORT = 1 / 600  # for each sampled row: about a draw a level for each row of the clean accuracy


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelFigures:
    """The fields of `AuditResult` that need a model. The defaults are those of an audit without one."""

    model_name: str | None = None
    accuracy: float | None = None
    n_accuracy: int = 0
    rows: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    row_classes: TextArray = field(default_factory=lambda: np.zeros(0, str))
    distance: DistanceResult | None = None
    noise: NoiseComparison | None = None
    noise_accuracy: NoiseAccuracyResult | None = None
    quantization: QuantizationResult | None = None
    dithered: QuantizationResult | None = None
    examples: tuple[Example, ...] = private(())


def measure_model(
    model: Classifier,
    subsets: Subsets,
    sample: int,
    spec: Specification,
    noisy: Settings,
    snr: Levels,
    notes: list[str],
) -> ModelFigures:
    data, part, rows = subsets.data, subsets.first(sample), subsets.numbers(sample)
    perturbation = spec.perturbation
    noise, run, box, rules = noisy.noise, noisy.run, perturbation.bounds, perturbation.rules
    finite = box is not None and np.isfinite(widths(box, rules)).all()
    levels, note = (box, "") if box is not None and finite else quantizer_range(None, data, rules)
    # Each checked row costs as much as eight fast ones.
    radius = measure_radius(model, part, noisy, check_rows=min(3, math.ceil(len(part) / 10)))
    distance = unbounded = measure_distance(model, part, spec)
    if box is not None or perturbation.norm != noise.norm or perturbation.discrete:
        unbounded = measure_distance(
            model, part, spec.saving_to("unbounded").for_distance(noise_perturbation(noisy))
        )
    # Dithering is judged by plain draws, which cannot resolve very rare flips.
    half_step = half_step_radius(model, part, levels, rules, max(0.005, radius.flip_probability), run)
    rounded, dithered = (
        quantize_rows(model, part, levels, rules, half_step, dither, radius.confidence, run, note)
        for dither in (False, True)
    )
    labels = None if part.labels is None else model.classes_of(part, distance.predicted).tolist()
    examples = fragile_examples(model, part, rows.tolist(), labels, distance, perturbation, noisy, radius)
    if distance.point.size > _KEPT_VALUES:
        distance = replace(
            distance, point=np.zeros((len(part), 0)), normal=np.zeros((len(part), 0)), given=None
        )
        notes.append("Adversarial points are kept for the most fragile rows only; `distance` gives them all.")
    classes = labels or [model_class(model, p) for p in distance.predicted.tolist()]
    pool, under_noise = subsets.first(MOST_SCORED * sample), None
    notes += low_accuracy(model, right := _right(model, pool, distance.correct))
    if right is not None:
        brief = replace(run, effort=run.effort * min(1, _NOISE_EFFORT * sample))
        try:
            under_noise = measure_noise_accuracy(model, pool, replace(noisy, run=brief), snr)
        except InputError as error:
            notes.append(f"Accuracy under noise was not measured. {error}")
    return ModelFigures(
        model_name=model.name,
        accuracy=None if right is None else float(right.mean()),
        n_accuracy=0 if right is None else len(right),
        rows=rows,
        row_classes=np.array(classes),
        distance=distance,
        noise=beside_theory(model, part, noisy, radius, unbounded, 0.0),
        noise_accuracy=under_noise,
        quantization=rounded,
        dithered=dithered,
        examples=examples,
    )


def _right(model: Classifier, pool: Dataset, sampled: BoolArray | None) -> BoolArray | None:
    """Clean accuracy costs one query a row, so it is measured on more rows than the rest."""
    if sampled is None or pool.labels is None:
        return None
    try:
        predicted = np.concatenate([model.decode(model.predict(block)) for _, block in pool.blocks()])
    except ModelError:  # the sample marks its own failures row by row
        return sampled
    return model.is_right(predicted, pool.labels)
