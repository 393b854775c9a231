"""The part of an audit that measures the model."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from elbowroom._arrays import BoolArray, IntArray, LabelArray, TextArray
from elbowroom._audit.decisions import Overturned
from elbowroom._audit.examples import Example, fragile_examples
from elbowroom._audit.pictures import answer_name
from elbowroom._audit.sampling import Scored, Subsets
from elbowroom._data import Dataset
from elbowroom._errors import InputError, ModelError
from elbowroom._measure.accuracy import measure_accuracy
from elbowroom._measure.distance import measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import (
    Levels,
    NoiseAccuracyResult,
    NoiseResult,
    NoiseSpec,
    RadiusOptions,
    measure_noise_accuracy,
    measure_radius,
)
from elbowroom._measure.prediction import beside_theory, noise_perturbation
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._measure.quantization import Quantizer, measure_bits, predict_bits
from elbowroom._measure.quantization_result import QuantizationResult
from elbowroom._models import Classifier, low_accuracy
from elbowroom._spec import Specification
from elbowroom._statistics import class_weights

_KEPT_VALUES = 2_000_000  # of the sample's adversarial points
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
    examples: tuple[Example, ...] = ()
    overturned: tuple[Overturned, ...] = ()

    @property
    def _queries(self) -> float:
        """What a distance cost, on average."""
        return 0.0 if self.distance is None else float(self.distance.queries.mean())


class NoisePlan(NamedTuple):
    """An audit's two measurements under noise, which differ in their clipping."""

    for_radius: NoiseSpec
    options: RadiusOptions
    for_accuracy: NoiseSpec
    snr: Levels


def measure_model(
    model: Classifier, subsets: Subsets, spec: Specification, plan: NoisePlan, notes: list[str]
) -> ModelFigures:
    """Everything about the model that needs no budget."""
    sample = subsets.first(subsets.sizes.sample)
    rows = subsets.numbers(subsets.sizes.sample)
    noisy = plan.for_radius
    radius = measure_radius(model, sample, noisy, plan.options)
    distance = measure_distance(model, sample, spec)
    unbounded = _distance_for_theory(model, sample, spec, noisy, distance)
    rounded, dithered = _bits(model, subsets.data, sample, spec, radius)
    classes = _row_classes(model, sample, distance)
    labels = classes.tolist() if distance.correct is not None and model.criterion.on_classes else None
    examples = fragile_examples(
        model, sample, rows.tolist(), labels, distance, spec.perturbation, noisy, radius
    )
    if len(sample) * sample.n_features > _KEPT_VALUES:
        distance = replace(distance, point=None, normal=None, given=None)
        notes.append("Adversarial points are kept for the most fragile rows only; `distance` gives them all.")

    pool = subsets.first(subsets.sizes.accuracy)
    right, labelled = _right(model, pool, sample, distance.correct)
    accuracy = None
    if right is not None:
        accuracy = float(np.average(right, weights=class_weights(labelled) if subsets.balanced else None))
    if not subsets.balanced or len(pool) == subsets.n_rows:  # or rare classes would drag it towards chance
        notes += low_accuracy(model, right)
    under_noise = None
    if right is not None:
        brief = plan.for_accuracy.with_effort(min(1, _NOISE_EFFORT * subsets.sizes.sample))
        try:
            under_noise = measure_noise_accuracy(model, pool, brief, plan.snr, balanced=subsets.balanced)
        except InputError as error:
            notes.append(f"Accuracy under noise was not measured. {error}")
    return ModelFigures(
        model_name=model.name,
        accuracy=accuracy,
        n_accuracy=0 if right is None else len(right),
        rows=rows,
        row_classes=classes,
        distance=distance,
        noise=beside_theory(model, sample, noisy, radius, unbounded, 0.0),
        noise_accuracy=under_noise,
        quantization=rounded,
        dithered=dithered,
        examples=examples,
    )


def score_model(
    model: Classifier, subsets: Subsets, size: int, spec: Specification, notes: list[str]
) -> Scored:
    """What `robust_accuracy` finds on the first rows."""
    rows = subsets.first(size)
    found = measure_accuracy(model, rows, spec.saving_to("scored"), balanced=subsets.balanced)
    notes += found.notes
    return Scored(
        rows=subsets.numbers(size),
        broken=found.broken,
        proved=found.proved,
        clusters=found.clusters,
        correct=found.correct,
        classes=found.classes,
        balanced=found.balanced,
        finished=found.finished,
    )


def _row_classes(model: Classifier, sample: Dataset, distance: DistanceResult) -> TextArray:
    """The name of each row's label; without labels that the model knows, of its prediction."""
    if not model.criterion.on_classes:
        return np.full(len(sample), "all rows")
    if distance.correct is not None:
        return model.classes_of(sample, distance.predicted)
    return np.array([answer_name(model, answer) for answer in distance.predicted.tolist()])


def _distance_for_theory(
    model: Classifier, sample: Dataset, spec: Specification, noisy: NoiseSpec, found: DistanceResult
) -> DistanceResult:
    """The theory takes the distance in the noise's norm, without bounds or steps. That may be `found`."""
    perturbation = spec.perturbation
    if perturbation.bounds is None and perturbation.norm == noisy.noise.norm and not perturbation.discrete:
        return found
    return measure_distance(
        model, sample, spec.saving_to("unbounded").for_distance(noise_perturbation(model, noisy))
    )


def _bits(
    model: Classifier, data: Dataset, sample: Dataset, spec: Specification, radius: NoiseResult
) -> tuple[QuantizationResult, QuantizationResult]:
    """The bits that the sample needs, without dithering and with it."""
    box, rules = spec.perturbation.bounds, spec.perturbation.rules
    quantizer = None if box is None else Quantizer(box, rules, observed=not data.is_image)
    if quantizer is None or not quantizer.is_finite:
        quantizer = Quantizer.of(None, data, rules)
    level = max(0.005, radius.flip_probability)  # dithering is judged by plain draws, which miss rarer flips
    predicted = predict_bits(model, sample, spec, quantizer, level)
    rounded = measure_bits(model, sample, spec, quantizer, level, predicted, dither=False)
    dithered = measure_bits(model, sample, spec, quantizer, level, predicted, dither=True)
    return rounded, dithered


def _right(
    model: Classifier, pool: Dataset, sample: Dataset, sampled: BoolArray | None
) -> tuple[BoolArray | None, LabelArray]:
    """Which rows are right, and their labels. That costs one query a row, so it takes more than the rest."""
    if sampled is None or pool.labels is None:
        return None, np.zeros(0)
    try:
        predicted = np.concatenate([model.decode(model.predict(block)) for _, block in pool.blocks()])
    except ModelError:  # the sample marks its own failures row by row
        return sampled, np.asarray(sample.labels)
    return model.is_right(predicted, pool.labels), pool.labels
