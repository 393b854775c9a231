"""`quantization`: the fewest bits that keep each prediction, measured and predicted."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import FloatArray
from elbowroom._data import Bounds, BoundsLike, Dataset
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._measure.noise import Gaussian, NoiseResult, Settings, UniformBall, measure_radius
from elbowroom._measure.quantization_result import MOST_BITS, QuantizationResult
from elbowroom._models import Classifier, Differentiable, bind
from elbowroom._parallel import Columns, Run, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import FeaturesLike, Rules
from elbowroom._spec.space import movable_cells
from elbowroom._specify import UNBOUNDED, specify
from elbowroom._statistics import draws_for_quantile, proportion_interval, row_generator

_DEPTHS = np.arange(1, MOST_BITS + 1)
_SCREENING_DRAWS, _MOST_DRAWS, _BATCH_VALUES = 2, 1_000_000, 2**21


@dataclass(frozen=True)
class _Settings:
    bounds: Bounds
    draws: int  # 0 without dithering
    flip_probability: float
    confidence: float
    seed: int
    rules: Rules | None
    signed: bool

    def quantize(self, x: FloatArray, bits: Any, offset: Any = 0.0) -> FloatArray:
        return quantize(x, bits, self.bounds, offset, self.rules, self.signed)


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
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> QuantizationResult:
    """bits(x) = the least b such that quantizing x to b bits, and to any more, keeps the prediction.

    b bits are 2**b levels spread evenly over the bounds, ends included. A dithered quantizer of step D adds
    noise uniform in the l-inf ball of radius D / 2, so with r the l-inf noise radius, `predicted_bits` is
    the least b whose step is at most 2 r (Franceschi et al.).

    Args:
        model: A classifier, in any form that `load_model` describes.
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
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    _draws(level, spec.confidence, spec.run.effort, dither)
    rules = spec.perturbation.rules
    box, note = quantizer_range(bounds, data, rules, signed)
    classifier = bind(model, data, spec.run.device)
    radius = half_step_radius(classifier, data, box, rules, level, spec.run)
    return quantize_rows(
        classifier, data, box, rules, radius, dither, spec.confidence, spec.run, note, bool(signed)
    )


def quantizer_range(
    bounds: BoundsLike, data: Dataset, rules: Rules | None, signed: bool = False
) -> tuple[Bounds, str]:
    """The checked range, and a note if it was assumed."""

    def spanned(box: Bounds) -> Bounds:
        reach = np.maximum(np.abs(box.lower), np.abs(box.upper))
        return Bounds(-reach, reach) if signed else box

    if (box := Bounds.of(bounds, data)) is not None:
        if not np.isfinite(widths(box, rules)).all():
            raise InputError(f"The bounds are {box}, but a quantizer needs a finite range.")
        return spanned(box), ""
    numbers = (np.where(movable_cells(rules, block), block, np.nan) for _, block in data.blocks())
    extremes = np.vstack([(np.fmin.reduce(block), np.fmax.reduce(block)) for block in numbers])
    lower, upper = np.nan_to_num([np.fmin.reduce(extremes), np.fmax.reduce(extremes)])
    if lower.min() >= 0 and upper.max() <= 1:
        lower, upper = np.zeros(1), np.ones(1)
    elif len(data.sample_shape) > 1 or len(data) == 1:
        lower, upper = np.nanmin(extremes)[None], np.nanmax(extremes)[None]
    if (lower == upper).all():
        raise InputError(
            f"The rows are all alike, so they show no range to quantize. Pass {option('bounds')}."
        )
    box = spanned(Bounds(lower, upper))
    over = box if lower.size == 1 else f"each column's range in the data{', mirrored about zero' * signed}"
    return box, f"Quantization levels are spread over {over}."


def widths(box: Bounds, rules: Rules | None) -> FloatArray:
    """Each feature's range, and 0 for one that is not quantized."""
    return box.upper - box.lower if rules is None else np.where(rules.movable, box.upper - box.lower, 0)


def half_step_radius(
    model: Classifier, data: Dataset, box: Bounds, rules: Rules | None, level: float, run: Run
) -> NoiseResult:
    """The radius of the quantizer's noise. Unequal ranges make it a box, taken as a Gaussian like it."""
    width = widths(box, rules)
    alike = np.ptp(box.upper - box.lower) == 0 if rules is None else len(set(width[rules.movable])) < 2
    noise = UniformBall(math.inf) if alike else Gaussian((width / width.max()) ** 2 / 3)
    rules = rules and replace(rules, unit=np.ones(data.n_features))  # the ranges are this noise's units
    # Plain draws need more than the fast method's 500 queries to show rare flips.
    needed = 0 if isinstance(model, Differentiable) else draws_for_quantile(level, 0.95) / 250
    run = replace(run.part("radius"), effort=max(run.effort, needed))
    settings = Settings(noise._fitted(data, rules), level, None, 0.95, "fast", run, data.sample_shape, rules)
    return measure_radius(model, data, settings, 0)


def _draws(level: float, confidence: float, effort: float, dither: bool) -> int:
    draws = math.ceil(draws_for_quantile(level, confidence) * max(1, 2 * effort)) if dither else 0
    if draws > _MOST_DRAWS:
        raise InputError(
            f"Dithering at a flip probability of {level:g} needs {draws:,} draws for each depth, and the "
            f"limit is {_MOST_DRAWS:,}. Ask for a larger one, or use noise_radius with UniformBall(inf)."
        )
    return draws


def quantize_rows(
    model: Classifier,
    data: Dataset,
    box: Bounds,
    rules: Rules | None,
    radius: NoiseResult,
    dither: bool,
    confidence: float,
    run: Run,
    note: str,
    signed: bool = False,
) -> QuantizationResult:
    level = radius.flip_probability
    draws = _draws(level, confidence, run.effort, dither)
    columns, notes = map_rows(
        _measure,
        model,
        data,
        _Settings(box, draws, level, confidence, run.seed, rules, signed),
        run,
        failed=_failed,
        piece=max(1, min(64, _BATCH_VALUES // MOST_BITS // data.n_features)),
        label="Dithered quantization" if dither else "Quantization",
    )
    bits = columns["bits"]
    with np.errstate(divide="ignore"):
        predicted = np.ceil(np.log2(widths(box, rules).max() / (2 * radius.radius) + (not signed)))
    found = Status.ESTIMATE if dither else Status.EXACT
    missing = np.where(np.isnan(bits), Status.MODEL_FAILED, Status.NOT_FOUND)
    return QuantizationResult(
        bits=bits,
        lower=columns["lower"],
        upper=columns["upper"],
        predicted_bits=np.maximum(predicted, 1),
        status=np.where(np.isfinite(bits), found, missing),
        overall_bits=float(np.fmax.reduce(bits)),
        bounds=box,
        rules=rules,
        dither=bool(dither),
        signed=signed,
        flip_probability=level,
        confidence=confidence,
        effort=run.effort,
        method="dithered" if dither else "rounded",
        seed=run.seed,
        notes=distinct(data.notes, model.notes, (note,), notes),
    )


def quantize(
    x: FloatArray, bits: Any, box: Bounds, offset: Any = 0.0, rules: Rules | None = None, signed: bool = False
) -> FloatArray:
    """The nearest of 2**bits levels. `offset`, in steps, is added before rounding and subtracted after."""
    top = 2.0**bits - 1
    step = widths(box, rules) / (top + signed)  # a signed grid gives up its top level for one at zero
    lower = np.nan_to_num(box.lower, neginf=0)  # a column of words has none
    code = np.minimum(np.rint((x - lower) / np.where(step > 0, step, 1) + offset), top)
    levels = lower + step * (code - offset)
    return levels if rules is None else np.where(movable_cells(rules, x), levels, x)


def _measure(model: Classifier, x: FloatArray, settings: _Settings) -> Columns:
    own = model.predict(x)
    if settings.draws:
        found = np.array([_dithered(model, row, code, settings) for row, code in zip(x, own, strict=True)])
        return dict(zip(("bits", "lower", "upper"), found.T, strict=True))
    changed = np.stack([model.predict(settings.quantize(x, depth)) != own for depth in _DEPTHS], 1)
    bits = _above((changed * _DEPTHS).max(axis=1))
    return {"bits": bits, "lower": bits, "upper": bits}


def _above(failing: Any) -> FloatArray:
    return np.where(failing < MOST_BITS, failing + 1.0, np.inf)


def _dithered(model: Classifier, row: FloatArray, own: int, settings: _Settings) -> FloatArray:
    """Bits and their interval. A few draws at every depth show where to spend the many."""
    rng = row_generator(settings.seed, row)
    batch = max(1, _BATCH_VALUES // row.size)

    def flips(depths: Any) -> Any:
        changed = []
        for part in np.split(depths, range(batch, len(depths), batch)):
            offset = rng.random((len(part), row.size)) - 0.5
            changed.append(model.predict(settings.quantize(row, part[:, None], offset)) != own)
        return np.concatenate(changed)

    screened = np.repeat(_DEPTHS, _SCREENING_DRAWS)
    start = min(MOST_BITS, int((flips(screened) * screened).max()) + 1)
    level, rates = settings.flip_probability, {}

    def rate(depth: int) -> tuple[float, ...]:
        if depth not in rates:
            k = flips(np.full(settings.draws, depth)).sum()
            rates[depth] = (k / settings.draws, *proportion_interval(k, settings.draws, settings.confidence))
        return rates[depth]

    finest = coarsest = start
    while finest < MOST_BITS and rate(finest)[2] >= level:
        finest += 1
    while coarsest > 1 and rate(coarsest)[1] < level:
        coarsest -= 1
    table = {depth: rate(depth) for depth in range(coarsest, finest + 1)}
    failing = [max((depth for depth in table if table[depth][i] >= level), default=0) for i in range(3)]
    return _above(np.array(failing))


def _failed(model: Classifier, x: FloatArray, settings: _Settings) -> Columns:
    return {name: np.full(len(x), np.nan) for name in ("bits", "lower", "upper")}
