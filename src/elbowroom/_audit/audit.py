"""`audit`: every measurement of a model and its data, joined."""

import math
import platform
from dataclasses import replace
from importlib import metadata
from sys import modules
from typing import Any

import numpy as np

from elbowroom._adversarial import adversarial_distance
from elbowroom._arguments import Numbers, budgets, probability, whole
from elbowroom._arrays import Device
from elbowroom._audit.budgets import choose_budgets
from elbowroom._audit.examples import class_of_rows, examples_kept, fragile_examples, model_class
from elbowroom._audit.result import AuditResult
from elbowroom._ceiling import accuracy_ceiling
from elbowroom._concentration import concentration
from elbowroom._dataset import Bounds, BoundsLike, Dataset, as_dataset
from elbowroom._errors import InputError, ModelError
from elbowroom._files import PathLike
from elbowroom._models import Classifier, bind
from elbowroom._noise import Gaussian, Noise, noise_radius
from elbowroom._norm import Norm, NormLike
from elbowroom._parallel.run import Run, distinct
from elbowroom._studies.prediction import compare
from elbowroom._studies.quantization import half_step_radius, quantize_rows, quantizer_range
from elbowroom._style import count, percent

_CEILING_ROWS, _CEILING_WORK = 10_000, 3e11  # rows, and rows^2 x features
_CONCENTRATION_VALUES = 2e8
_ACCURACY_ROWS = 50  # for each sampled row: a tenth of what its distance costs
_KEPT_VALUES = 2_000_000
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
    norm: NormLike = 2,
    bounds: BoundsLike = None,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    flip_probability: float = 0.015,
    clip: bool = False,
    fast: bool = False,
    risk: float | None = None,
    sample: int = 100,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    memory: int | str | None = None,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> AuditResult:
    """Robust accuracy, noise radius and bits of a model, beside the ceiling and concentration of its data.

    Args:
        model: A classifier, in any form that `load_model` describes, or None to audit the data alone.
        x: Rows, as an array or a `Dataset`.
        labels: True labels. Without any there is no accuracy and no ceiling.
        budget: One or several. By default four are chosen, and the notes say how.
        bounds: The range of valid inputs. 8-bit images get (0, 1); pass (-inf, inf) to lift that.
        clip: Clip noisy inputs to the bounds. The theory's bounds then do not apply.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        risk: The error rate at which to estimate concentration: by default the model's, or else 0.05.
        sample: How many rows, drawn at random, the model is measured on.

    The other arguments are those of the single measurements.
    """
    data, lp, run = as_dataset(x, labels), Norm.of(norm), Run(effort, seed, device, client, checkpoint)
    chosen = None if budget is None else budgets(budget)
    risk = None if risk is None else probability("risk", risk)
    level, confidence = (
        probability("flip_probability", flip_probability),
        probability("confidence", confidence),
    )
    sample, notes = whole("sample", sample), []
    # Every subset is a prefix of one random order, so that each holds the smaller ones.
    order = np.random.default_rng(seed).permutation(len(data))

    def subset(size: float) -> tuple[Dataset, Any]:
        rows = np.sort(order[: int(size)])
        return (data if len(rows) == len(data) else data.take(rows)), rows

    measured: dict[str, Any] = {}
    if model is not None:
        classifier, (part, rows) = bind(model, data, Device.of(device)), subset(sample)
        if bounds is None and data.features.dtype == np.uint8 and data.divisor == 255:
            bounds = (0, 1)
            notes.append("Adversarial images are kept inside [0, 1]. To lift that, pass --bounds -inf inf.")
        box = Bounds.of(bounds, part)
        box = box if box is not None and np.isfinite([*box.lower, *box.upper]).any() else None
        if clip and box is None:
            raise InputError("Clipping needs bounds. Pass --bounds, such as --bounds 0 1.")
        noisy = {"noise": noise, "flip_probability": level, "confidence": confidence}
        noisy |= {"bounds": box if clip else None, "method": "fast" if fast else "auto"}
        noisy["check_rows"] = min(3, math.ceil(len(part) / 10))  # each costs as much as eight fast rows
        measured = _measure_model(classifier, data, part, rows, lp, box, noisy, run, notes)
        measured |= _accuracy(classifier, subset(_ACCURACY_ROWS * sample)[0], measured["distance"].correct)
    if chosen is None:
        chosen, note = choose_budgets(data, lp, measured.get("distance"))
        notes.append(note)

    shared = {"budget": chosen, "norm": lp, "memory": memory, "device": device, "client": client}
    ceiling = pair_inputs = None
    if data.labels is not None:
        pool, numbers = subset(max(sample, min(_CEILING_ROWS, math.sqrt(_CEILING_WORK / data.n_features))))
        ceiling = accuracy_ceiling(pool, **shared)
        ceiling = replace(ceiling, pair_rows=numbers[ceiling.pair_rows])
        if len(pairs := ceiling.pair_rows[: examples_kept(data)]):
            pair_inputs = data.read(pairs.ravel()).reshape(-1, 2, *data.sample_shape)
    risk = risk or _error_rate(measured, notes)
    try:
        pool = subset(max(2000, _CONCENTRATION_VALUES / data.n_features))[0]
        found = concentration(pool, risk=risk, confidence=confidence, effort=effort, seed=seed, **shared)
    except InputError as error:
        if model is None and ceiling is None:
            raise
        found = None
        notes.append(f"Concentration was not estimated. {error}")

    parts = [ceiling, found, *(measured.get(name) for name in ("distance", "noise", "quantization"))]
    return AuditResult(
        **measured,
        data_name=data.name,
        n_rows=len(data),
        sample_shape=data.sample_shape,
        feature_names=data.feature_names,
        budget=np.array(chosen),
        norm=lp.p,
        ceiling=ceiling,
        concentration=found,
        pair_inputs=pair_inputs,
        offset=data.offset,
        spread=data.spread,
        confidence=confidence,
        effort=run.effort,
        versions=_versions(),
        method="audit",
        seed=seed,
        notes=distinct(data.notes, tuple(notes), *(part.notes for part in parts if part is not None)),
    )


def _measure_model(
    model: Classifier,
    data: Dataset,
    part: Dataset,
    rows: Any,
    norm: Norm,
    box: Bounds | None,
    noisy: dict[str, Any],
    run: Run,
    notes: list[str],
) -> dict[str, Any]:
    noise = noisy["noise"]
    if len(part) < len(data):
        notes.append(
            f"The model was measured on {len(part):,} of {count(len(data), 'row')}, drawn at random."
        )
    finite = box is not None and np.isfinite(box.upper - box.lower).all()
    levels, note = (box, "") if box is not None and finite else quantizer_range(None, data)
    radius = noise_radius(model, part, **noisy, **run.arguments())
    distance = unbounded = adversarial_distance(model, part, norm=norm, bounds=box, **run.arguments())
    if box is not None or norm != noise.norm:
        unbounded = adversarial_distance(model, part, norm=noise.norm, **run.part("unbounded").arguments())
    # Dithering is judged by plain draws, which cannot resolve very rare flips.
    half_step = half_step_radius(model, part, levels, max(0.005, radius.flip_probability), run)
    rounded, dithered = (
        quantize_rows(model, part, levels, half_step, dither, radius.confidence, run, note)
        for dither in (False, True)
    )
    examples = fragile_examples(model, part, rows.tolist(), distance, noise, radius, run.seed)
    comparison = compare(model, part, noise, radius, unbounded, 0.0)
    if distance.point.size > _KEPT_VALUES:
        distance = replace(distance, point=np.zeros((len(part), 0)), normal=np.zeros((len(part), 0)))
        notes.append("Adversarial points are kept for the most fragile rows only; `distance` gives them all.")
    classes = class_of_rows(model, part) or [model_class(model, p) for p in distance.predicted.tolist()]
    return {
        "model_name": model.name,
        "rows": rows,
        "row_classes": np.array(classes),
        "distance": distance,
        "noise": comparison,
        "quantization": rounded,
        "dithered": dithered,
        "examples": examples,
    }


def _accuracy(model: Classifier, pool: Dataset, sampled: Any) -> dict[str, Any]:
    """Clean accuracy costs one query a row, so it is measured on more rows than the rest."""
    if sampled is None or pool.labels is None:
        return {}
    try:
        predicted = np.concatenate([model.decode(model.predict(block)) for _, block in pool.blocks()])
        right: Any = model.is_right(predicted, pool.labels)
    except ModelError:  # the sample marks its own failures row by row
        right = sampled
    return {"accuracy": float(right.mean()), "n_accuracy": len(right)}


def _error_rate(measured: dict[str, Any], notes: list[str]) -> float:
    if "accuracy" not in measured:
        return 0.05
    error = 1 - measured["accuracy"]
    if 0 < error < 0.9:
        return float(error)
    notes.append(f"The model's error rate is {percent(error)}, so concentration is estimated at 5% instead.")
    return 0.05


def _versions() -> tuple[tuple[str, str], ...]:
    used = [(name, metadata.version(name)) for module, name in _LIBRARIES.items() if module in modules]
    return (("Python", platform.python_version()), *used)
