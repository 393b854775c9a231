"""`quantization`: the fewest bits that keep each prediction, measured and predicted."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Bounds, BoundsLike, Dataset
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._measure.noise import Gaussian, NoiseSpec, RadiusOptions, UniformBall, measure_radius
from elbowroom._measure.noise.spec import Estimate, on_steps
from elbowroom._measure.quantization_result import MOST_BITS, QuantizationResult
from elbowroom._models import Classifier, Differentiable, bind, in_lockstep, rows_in_lockstep
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import FailureSet, FeaturesLike, Perturbation, Rules, Specification
from elbowroom._spec.space import movable_cells
from elbowroom._specify import UNBOUNDED, specify
from elbowroom._statistics import draws_for_quantile, proportion_interval, row_generator

_DEPTHS = np.arange(1, MOST_BITS + 1)
_SCREENING_DRAWS = 2  # at every depth, to show where to spend the many
_MOST_DRAWS = 1_000_000  # at one depth
_BATCH_VALUES = 2**21


@dataclass(frozen=True)
class Quantizer:
    """2**bits levels, spread evenly over `bounds`, for the cells that the rules let move."""

    bounds: Bounds
    rules: Rules | None
    signed: bool = False  # a two's-complement grid, which gives up its top level for one at zero
    observed: bool = False  # whether the bounds are the data's own extremes
    note: str = ""

    @staticmethod
    def of(bounds: BoundsLike, data: Dataset, rules: Rules | None, signed: bool = False) -> "Quantizer":
        """Over the given bounds, or else over [0, 1] if that holds the data, or else over its own range."""
        box = Bounds.of(bounds, data)
        found = _covering(data, rules) if box is None else Quantizer(box, rules)
        if not found.is_finite:
            raise InputError(f"The bounds are {box}, but a quantizer needs a finite range.")
        if not signed:
            return found
        reach = np.maximum(np.abs(found.bounds.lower), np.abs(found.bounds.upper))
        note = found.note.replace(".", ", mirrored about zero.")
        return replace(found, bounds=Bounds(-reach, reach), signed=True, note=note)

    @property
    def widths(self) -> FloatArray:
        """Each feature's range, and 0 for one that is not quantized."""
        widths = self.bounds.upper - self.bounds.lower
        return widths if self.rules is None else np.where(self.rules.movable, widths, 0)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.widths).all())

    def quantize(self, x: FloatArray, bits: Any, offset: Any = 0.0) -> FloatArray:
        """The nearest level. `offset`, in steps, is added before rounding and subtracted after."""
        top = 2.0**bits - 1
        step = self.widths / (top + 1 if self.signed else top)
        lower = np.nan_to_num(self.bounds.lower, neginf=0)  # a column of words has none
        code = np.minimum(np.rint((x - lower) / np.where(step > 0, step, 1) + offset), top)
        levels = lower + step * (code - offset)
        return levels if self.rules is None else np.where(movable_cells(self.rules, x), levels, x)

    def bits_for(self, half_step: FloatArray) -> FloatArray:
        """The least depth at which the widest feature's step is at most twice `half_step`."""
        with np.errstate(divide="ignore"):
            steps = self.widths.max() / (2 * half_step)
            return np.maximum(np.ceil(np.log2(steps if self.signed else steps + 1)), 1)


def _covering(data: Dataset, rules: Rules | None) -> Quantizer:
    numbers = (np.where(movable_cells(rules, block), block, np.nan) for _, block in data.blocks())
    extremes = np.vstack([(np.fmin.reduce(block), np.fmax.reduce(block)) for block in numbers])
    lower, upper = np.nan_to_num([np.fmin.reduce(extremes), np.fmax.reduce(extremes)])
    if lower.min() >= 0 and upper.max() <= 1:
        return Quantizer(
            Bounds(np.zeros(1), np.ones(1)), rules, note="Quantization levels are spread over [0, 1]."
        )
    over = "each column's range in the data"
    if len(data.sample_shape) > 1 or len(data) == 1:
        lower, upper = np.nanmin(extremes)[None], np.nanmax(extremes)[None]
        over = "the data's range"
    if (lower == upper).all():
        raise InputError(
            f"The rows are all alike, so they show no range to quantize. Pass {option('bounds')}."
        )
    return Quantizer(
        Bounds(lower, upper), rules, observed=True, note=f"Quantization levels are spread over {over}."
    )


def quantization(
    model: Any,
    x: Any,
    *,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    signed: bool = False,
    dither: bool = False,
    flip_probability: float = 0.015,
    confidence: float = 0.95,
    examples: bool = False,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> QuantizationResult:
    """bits(x) = the least b such that quantizing x to b bits, and to any more, keeps the prediction.

    b bits are 2**b levels spread evenly over the bounds, ends included. A dithered quantizer of step D adds
    noise uniform in the l-inf ball of radius D / 2, so with r the l-inf noise radius, `predicted_bits` is
    the least b whose step is at most 2 r (Franceschi, Fawzi and Fawzi 2018).

    Args:
        model: A model, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        bounds: The quantizer's range. By default (0, 1) if that holds the data, else the data's own range,
            for each column of a table.
        features: A `Features`. What it freezes is not quantized, and nor are words, dates and empty cells.
        signed: Use a two's-complement converter's grid, which has a level at zero. With R the largest
            magnitude in the bounds, its step is 2 R / 2**b, and it runs from -R to one step short of R.
        dither: Add a uniform offset before rounding and subtract it afterwards. A depth then keeps the
            prediction if it changes it less often than `flip_probability`.
        flip_probability: See `dither`. It is also that of the noise radius.
        confidence: Of `lower` and `upper` under dithering.
        examples: Let what is saved hold the data's own range, where that is the quantizer's.
        effort, seed, device, client, checkpoint: As for `noise_radius`.

    Returns:
        A `QuantizationResult`, with the bits that each row needs.

    >>> from elbowroom import LinearModel
    >>> quantization(LinearModel([1.0], -0.3), [[0.4], [0.9]], bounds=(0, 1)).bits.tolist()
    [2.0, 1.0]
    """
    level = probability("flip_probability", flip_probability)
    data, spec = specify(
        [model],
        x,
        bounds=UNBOUNDED,
        features=features,
        in_units=False,
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    if dither:
        _dither_draws(level, spec)  # so that too many are refused before any work
    quantizer = Quantizer.of(bounds, data, spec.perturbation.rules, bool(signed))
    classifier = bind(model, data, spec.run.device)
    predicted = predict_bits(classifier, data, spec, quantizer, level)
    found = measure_bits(classifier, data, spec, quantizer, level, predicted, dither=bool(dither))
    return replace(found, with_examples=bool(examples))


def predict_bits(
    model: Classifier, data: Dataset, spec: Specification, quantizer: Quantizer, level: float
) -> FloatArray:
    """From the radius of the dither's noise. Unequal ranges make that a box, taken as a Gaussian like it."""
    rules = quantizer.rules
    widths = quantizer.widths
    alike = len(np.unique(widths if rules is None else widths[rules.movable])) < 2
    noise = UniformBall(math.inf) if alike else Gaussian((widths / widths.max()) ** 2 / 3)
    if rules is not None:
        rules = replace(rules, unit=np.ones(data.n_features))  # the ranges are this noise's units
    run = spec.run.part("radius")
    if not isinstance(model, Differentiable):  # plain draws may need more than 500 queries to show rare flips
        run = replace(run, effort=max(run.effort, draws_for_quantile(level, 0.95) / 250))
    unbounded = replace(spec, perturbation=Perturbation(noise.norm, rules=rules), run=run, confidence=0.95)
    noisy = NoiseSpec.of(data, unbounded, noise, centre=False)
    return quantizer.bits_for(measure_radius(model, data, noisy, RadiusOptions(level, "fast")).radius)


def _dither_draws(level: float, spec: Specification) -> int:
    draws = math.ceil(draws_for_quantile(level, spec.confidence) * max(1, 2 * spec.run.effort))
    if draws > _MOST_DRAWS:
        raise InputError(
            f"Dithering at a flip probability of {level:g} needs {draws:,} draws for each depth, and the "
            f"limit is {_MOST_DRAWS:,}. Ask for a larger one, or use noise_radius with UniformBall(inf)."
        )
    return draws


class _Job(NamedTuple):
    spec: Specification
    quantizer: Quantizer
    draws: int  # at each depth, and 0 without dithering
    flip_probability: float
    confidence: float  # the specification's, which a checkpoint would otherwise not compare
    together: int  # rows whose calls of the model are joined


def measure_bits(
    model: Classifier,
    data: Dataset,
    spec: Specification,
    quantizer: Quantizer,
    level: float,
    predicted: FloatArray,
    *,
    dither: bool,
) -> QuantizationResult:
    """The depths that the rows need, beside those that `predict_bits` gave."""
    together = rows_in_lockstep(model, data)
    columns, notes = map_rows(
        _measure,
        model,
        data,
        _Job(spec, quantizer, _dither_draws(level, spec) if dither else 0, level, spec.confidence, together),
        spec.run,
        failed=_failed,
        piece=max(together, min(64, _BATCH_VALUES // MOST_BITS // data.n_features)),
        label="Dithered quantization" if dither else "Quantization",
    )
    bits = columns["bits"]
    found = Status.ESTIMATE if dither else Status.EXACT
    return QuantizationResult(
        bits=bits,
        lower=columns["lower"],
        upper=columns["upper"],
        predicted_bits=predicted,
        status=np.select([np.isfinite(bits), np.isinf(bits)], [found, Status.NOT_FOUND], Status.MODEL_FAILED),
        overall_bits=float(np.fmax.reduce(bits)),
        bounds=quantizer.bounds,
        observed=quantizer.observed,
        rules=quantizer.rules,
        criterion=spec.criterion,
        dither=dither,
        signed=quantizer.signed,
        flip_probability=level,
        confidence=spec.confidence,
        effort=spec.run.effort,
        method="dithered" if dither else "rounded",
        seed=spec.run.seed,
        notes=distinct(data.notes, model.notes, (quantizer.note,), notes),
    )


def _measure(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    failure = job.spec.criterion.failure_set(model, model.predict(model.device.put(x))).on_host()
    if job.draws:

        def dithered(model: Classifier, i: int) -> FloatArray:
            return _dithered(model, x[i], failure[[i]], job)

        bits, lower, upper = np.array(in_lockstep(dithered, model, range(len(x)), job.together)).T
        return {"bits": bits, "lower": lower, "upper": upper}
    answers = np.stack(
        [model.predict(_quantized(model, job.quantizer, x, depth)) for depth in _DEPTHS], axis=1
    )
    bits = _next_depth(np.where(failure.contains(answers), _DEPTHS, 0).max(axis=1))
    return {"bits": bits, "lower": bits, "upper": bits}


def _quantized(model: Classifier, quantizer: Quantizer, x: FloatArray, bits: Any, offset: Any = 0.0) -> Any:
    return on_steps(model, quantizer.rules, x, quantizer.quantize(x, bits, offset))


def _next_depth(failing: Any) -> FloatArray:
    return np.where(failing < MOST_BITS, failing + 1.0, np.inf)


def _dithered(model: Classifier, row: FloatArray, failure: FailureSet, job: _Job) -> FloatArray:
    """Bits, and the ends of their interval. Depths are sampled outwards until they surely fail or hold."""
    rng = row_generator(job.spec.run.seed, row)
    batch = max(1, _BATCH_VALUES // row.size)
    level = job.flip_probability
    rates: dict[int, Estimate] = {}

    def flips(depths: IntArray) -> BoolArray:
        answers = []
        for part in np.split(depths, range(batch, len(depths), batch)):
            offset = rng.random((len(part), row.size)) - 0.5
            points = _quantized(model, job.quantizer, row, part[:, None], offset)
            answers.append(model.answers_against(points, failure))
        return failure.contains(np.concatenate(answers)[None])[0]

    def rate(depth: int) -> Estimate:
        if depth not in rates:
            k = flips(np.full(job.draws, depth)).sum()
            rates[depth] = Estimate(k / job.draws, *proportion_interval(k, job.draws, job.confidence))
        return rates[depth]

    screened = np.repeat(_DEPTHS, _SCREENING_DRAWS)
    finest = coarsest = min(MOST_BITS, int(screened[flips(screened)].max(initial=0)) + 1)
    while finest < MOST_BITS and rate(finest).upper >= level:
        finest += 1
    while coarsest > 1 and rate(coarsest).lower < level:
        coarsest -= 1
    depths = np.arange(coarsest, finest + 1)
    too_often = np.array([rate(depth) for depth in depths.tolist()]) >= level  # by the estimate and each end
    return _next_depth(np.where(too_often, depths[:, None], 0).max(axis=0))


def _failed(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    return {name: np.full(len(x), np.nan) for name in ("bits", "lower", "upper")}
