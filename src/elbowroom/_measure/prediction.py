"""`compare_noise_radius`: the measured noise radius beside what the boundary's geometry predicts."""

import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
from scipy import special

from elbowroom import theory
from elbowroom._arguments import number
from elbowroom._arrays import FloatArray
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError
from elbowroom._files import PathLike
from elbowroom._measure.distance import measure_distance
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._measure.noise import (
    Distribution,
    Gaussian,
    Noise,
    NoiseResult,
    NoiseSpec,
    NoisyRow,
    Normal,
    RadiusOptions,
    measure_radius,
)
from elbowroom._measure.noise.spec import keeps_steps
from elbowroom._measure.prediction_result import NoiseComparison
from elbowroom._models import Classifier, Linear, bind
from elbowroom._norm import Norm
from elbowroom._results.result import distinct
from elbowroom._spec import FeaturesLike, Perturbation
from elbowroom._specify import UNBOUNDED, specify
from elbowroom.theory.flat import reach
from elbowroom.theory.linear import boundary_planes


def compare_noise_radius(
    model: Any,
    x: Any,
    *,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    flip_probability: float = 0.015,
    gamma: float = 0.0,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    confidence: float = 0.95,
    method: str = "auto",
    effort: float = 1.0,
    check_rows: int = 3,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> NoiseComparison:
    """r(x) by `noise_radius`, beside Franceschi et al.'s estimate and bounds from the distance r*(x).

    For a linear model the bounds are Theorems 1, 2 and 5, and need no assumption. For any other they are
    Theorems 3 and 4, and assume that the boundary is (gamma, eta)-flat; `flatness` estimates gamma. The
    theory is about unbounded noise and a change of class. So images have no bounds by default, r* is measured
    without any, and clipped noise, a regressor or tags get the measured radius alone.

    Args:
        model, x, noise, flip_probability, bounds, features, confidence: As for `noise_radius`.
        gamma: How far the boundary is assumed to stray from a plane, from 0 up to 1.
        method, effort, check_rows, seed, device, client, checkpoint: As for `noise_radius`.

    Returns:
        A `NoiseComparison`, which is a `NoiseResult` with the theory's figures added.

    >>> from elbowroom import LinearModel
    >>> result = compare_noise_radius(LinearModel([3.0, 4.0]), [[1.0, 1.0]])
    >>> bool(result.bound_lower[0] < result.radius[0] < result.bound_upper[0])
    True
    """
    gamma = number("gamma", gamma)
    if not 0 <= gamma < 1:
        raise InputError(f"gamma is {gamma:g}, but the theorems need 0 <= gamma < 1.")
    options = RadiusOptions.of(flip_probability, method, check_rows)
    data, spec = specify(
        [model],
        x,
        bounds=UNBOUNDED if bounds is None else bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    noisy = NoiseSpec.of(data, spec, noise)
    classifier = bind(model, data, spec.run.device)
    measured = measure_radius(classifier, data, noisy, options)
    nearest = measure_distance(classifier, data, spec.for_distance(noise_perturbation(classifier, noisy)))
    return beside_theory(classifier, data, noisy, measured, nearest, gamma)


def noise_perturbation(model: Classifier, noisy: NoiseSpec) -> Perturbation:
    """The theory's distance is over the changes that noise makes: unbounded, and without swaps."""
    rules = noisy.spec.perturbation.rules
    return Perturbation(noisy.noise.norm, rules=rules).simplified(steps=keeps_steps(model, rules))


def beside_theory(
    model: Classifier,
    data: Dataset,
    noisy: NoiseSpec,
    measured: NoiseResult,
    nearest: DistanceResult,
    gamma: float,
) -> NoiseComparison:
    """Join a radius to unbounded distances in the noise's norm."""
    assert nearest.normal is not None
    level = measured.flip_probability
    norm = noisy.noise.norm
    estimate = np.full(len(data), np.nan)
    paper, sharper = np.full((2, len(data), 3), np.nan)  # each row's lower bound, upper bound and eta
    notes: list[str] = []

    def attempt(theorem: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return theorem(*arguments)
        except InputError as error:  # outside its range a theorem gives no number
            notes.append(str(error))
            return math.nan

    covered = noisy.noise._smooth and noisy.spec.criterion.on_classes
    for i in np.flatnonzero(covered & np.isfinite(nearest.distance) & (nearest.distance > 0)):
        row = NoisyRow(model, data.read([i])[0], noisy)
        if row.noise is None:
            continue
        distance = nearest.distance[i]
        normal = row.slopes(nearest.normal[i].ravel())
        estimate[i] = distance * attempt(_estimated_ratio, row.noise, norm, level)
        if measured.bounds is not None or not np.isfinite(normal).all():
            continue
        for limits, sharp in ((paper, False), (sharper, True)):
            if isinstance(model, Linear):
                limits[i] = distance * attempt(_linear_bounds, model, row, norm, level, sharp)
            else:
                limits[i] = distance * attempt(_flat_bounds, normal, gamma, row.noise, norm, level, sharp)
    if data.is_image and measured.bounds is None:
        notes.append(
            "The noise radius is that of unclipped noise, as in the theory, so its noisy images leave [0, 1]."
        )
    shared = {field.name: getattr(measured, field.name) for field in fields(measured)}
    shared["notes"] = distinct(measured.notes, nearest.notes, tuple(notes))
    return NoiseComparison(
        **shared,
        distance=nearest.distance,
        estimate=estimate,
        bound_lower=paper[:, 0],
        bound_upper=paper[:, 1],
        sharp_lower=sharper[:, 0],
        sharp_upper=sharper[:, 1],
        eta=np.fmax(paper[:, 2], sharper[:, 2]),
        gamma=gamma,
        assumption=_assumption(model, noisy, gamma, np.isfinite([paper, sharper]).any()),
    )


def _assumption(model: Classifier, noisy: NoiseSpec, gamma: float, applied: Any) -> str:
    if not noisy.spec.criterion.on_classes:
        return "The theorems are about a change of class, so they give no bounds here."
    if not noisy.noise._smooth:
        return "The theorems are about Gaussian and uniform noise, so they give no bounds here."
    if noisy.spec.perturbation.bounds is not None:
        return "The theorems are about unclipped noise, so they give no bounds here."
    if not applied:
        return "The theorems give no bounds here: they need a boundary with a normal, and a rare flip."
    if isinstance(model, Linear):
        return "The model is linear, so the bounds need no assumption."
    within = f", to within {gamma:g} of its distance" if gamma else ""
    return (
        "The bounds assume that the nearest boundary was found, and that it is flat as far as the noise "
        f"reaches{within}, which sampling cannot certify."
    )


def _estimated_ratio(v: Distribution, norm: Norm, level: float) -> float:
    if not isinstance(v, Normal):
        return theory.estimated_ratio(v.n_features, norm, level)
    # Proposition 2's typical factor, sqrt(d / trace), with the exact normal quantile.
    return 1 / (v.feature_sd * -float(special.ndtri(level))) if level < 0.5 and v.trace else math.nan


def _gaussian_factor(v: Normal, normals: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return Norm(2).length(normals) / v.sd_along(normals)


def _linear_bounds(model: Linear, row: NoisyRow, norm: Norm, level: float, sharp: bool) -> FloatArray:
    """Theorem 5's bounds on r / r*, from Theorem 1 or 2 for each boundary. They need no eta."""
    v = row.noise
    weights = row.slopes(model.weights)
    intercept = model.scores(row.given[None])[0] - weights @ row.x
    if not isinstance(v, Normal):
        found = theory.multiclass_bounds(weights, intercept, row.x, norm, level, sharp=sharp)
        return np.array([found.lower, found.upper, np.nan])
    normals, distances = boundary_planes(weights, intercept, row.x, norm)
    factor = float((_gaussian_factor(v, normals) * distances).min() / distances.min())
    each = level / len(normals)
    if sharp:
        ends = [theory.gaussian_ratio([1], share) for share in (each, level)]
    else:
        ends = [theory.gaussian_bounds([1], each).lower, theory.gaussian_bounds([1], level).upper]
    return factor * np.array([*ends, np.nan])


def _flat_bounds(
    normal: FloatArray, gamma: float, v: Distribution, norm: Norm, level: float, sharp: bool
) -> FloatArray:
    """The bounds of Theorem 3 or 4 on r / r*, and the eta that they need."""
    if not isinstance(v, Normal):
        found = theory.flat_uniform_bounds(normal, gamma, norm, level, sharp=sharp)
        return np.array([found.lower, found.upper, found.eta])
    found = theory.flat_gaussian_bounds([1], gamma, level, sharp=sharp)
    eta = found.upper * reach(v.trace, v.trace_of_square, v.top_eigenvalue, level)
    return _gaussian_factor(v, normal) * np.array([found.lower, found.upper, eta])
