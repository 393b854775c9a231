"""`audit`: every measurement of a model and its data, joined."""

import math
import platform
from dataclasses import replace
from importlib import metadata
from sys import modules
from typing import Any

import numpy as np

from elbowroom._arguments import Numbers, budgets, probability, whole
from elbowroom._audit.budgets import choose_budgets
from elbowroom._audit.examples import examples_kept
from elbowroom._audit.model_figures import ModelFigures, measure_model
from elbowroom._audit.result import AuditResult
from elbowroom._audit.subsets import Subsets
from elbowroom._ceiling import accuracy_ceiling
from elbowroom._concentration import concentration
from elbowroom._dataset import BoundsLike, as_dataset, with_gaps
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._models import bind
from elbowroom._noise import Gaussian, Noise, Settings
from elbowroom._norm import Norm, NormLike
from elbowroom._parallel import Run
from elbowroom._result import distinct
from elbowroom._style import percent
from elbowroom._threat import FeaturesLike, Threat, image_bounds, marked, rules_of
from elbowroom._threat.inferred import warn_of_whole_numbers
from elbowroom._threat.space import coordinates

_CEILING_ROWS, _CEILING_WORK = 10_000, 3e11  # rows, and rows^2 x features
_CONCENTRATION_VALUES = 2e8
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
    features: FeaturesLike = None,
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
        features: What may change, for every measurement: a `Features`, "auto" or a TOML file.
        clip: Clip noisy inputs to the bounds. The theory's bounds then do not apply.
        fast: Predict noise radii from 500 queries a row rather than measure them.
        risk: The error rate at which to estimate concentration: by default the model's, or else 0.05.
        sample: How many rows, drawn at random, the model is measured on.

    The other arguments are those of the single measurements.
    """
    data, run = as_dataset(x, labels), Run.of(effort, seed, device, client, checkpoint, memory)
    data = data if model is None else with_gaps(data)
    rules = rules_of(features, data)
    data = marked(data, rules)
    lp, chosen = Norm.of(norm), None if budget is None else budgets(budget)
    notes: list[str] = []
    risk = None if risk is None else probability("risk", risk)
    confidence, sample, subsets = (
        probability("confidence", confidence),
        whole("sample", sample),
        Subsets(data, seed),
    )
    measured = ModelFigures()
    if model is not None:
        part = subsets.first(sample)
        box, assumed = image_bounds(part, bounds)
        notes += assumed
        if clip and box is None:
            raise InputError(f"Clipping needs bounds. Pass them, such as {option('bounds', (0, 1))}.")
        method = "fast" if fast else "auto"
        level = probability("flip_probability", flip_probability)
        noisy = Settings.of(part, noise, level, box if clip else None, confidence, method, run, rules)
        threat = Threat(lp, box, rules, notes=warn_of_whole_numbers(data) if features is None else ())
        measured = measure_model(bind(model, data, run.device), subsets, sample, threat, noisy, notes)
    if chosen is None:
        chosen, note = choose_budgets(coordinates(rules, data), lp, measured.distance)
        notes.append(note)

    place: dict[str, Any] = run.arguments("memory", "device", "client") | {"features": rules}
    ceiling = pair_inputs = None
    if data.labels is not None:
        size = max(sample, min(_CEILING_ROWS, math.sqrt(_CEILING_WORK / data.n_features)))
        ceiling = accuracy_ceiling(subsets.first(size), budget=chosen, norm=lp, **place)
        ceiling = replace(ceiling, pair_rows=subsets.numbers(size)[ceiling.pair_rows])
        if len(pairs := ceiling.pair_rows[: examples_kept(data)]):
            pair_inputs = data.read(pairs.ravel()).reshape(-1, 2, *data.sample_shape)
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

    parts = [ceiling, found, measured.distance, measured.noise, measured.quantization]
    return AuditResult(
        **vars(measured),
        data_name=data.name,
        n_rows=len(data),
        sample_shape=data.sample_shape,
        feature_names=data.feature_names,
        budget=np.array(chosen),
        norm=lp.p,
        ceiling=ceiling,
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
