"""The fast radius of a wide row, by a regression on the margins of about a hundred draws.

    margin(a, z) / a = b + c / a + s t + e

Here a is the scale, t is the draw's projection on the mean gradient, and the residual e sums very many small
effects and so is nearly normal. That is exact for a linear model. Every draw's margins tell of the radius,
where a count of flips learns only from the side on which it falls. Draws are shifted in t towards the flips,
so that the fit holds where they happen, and the radius is the scale at which the fitted margins are positive
often enough.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, unit
from elbowroom._measure.noise.sampling.directions import projections
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.spec import Estimate


@dataclass(frozen=True)
class FitSettings:
    """The constants of the fit. Errors are standard errors of the log radius."""

    least_level: float = 1e-3  # a hundred draws say too little of a rarer tail
    batch: int = 12  # draws between two fits
    gradients: int = 8
    spreads: tuple[float, ...] = (0.6, 0.4, 0.3, 0.2)  # of the log scales around the guess; the last repeats
    kept: float = 1.4  # draws within this many spreads are fitted, since margins bend farther out
    least_fitted: int = 44  # fewer draws do not show the residuals' spread
    polytopes: int = 12  # the likeliest, whose joint tail is simulated
    simulated: int = 10_000
    blur: float = 0.5  # a simulated e is a seen one with this much of a normal, which keeps most of its skew
    settled_error: float = 0.02  # to stop early
    usable_error: float = 0.06  # to answer at all
    misfit_error: float = 0.02  # allowed for what the regression leaves out
    refuting_p_value: float = 1e-5  # of the residuals under a normal law


FIT = FitSettings()


class _Fit(NamedTuple):
    step: float  # the log of the radius over the guess
    error: float  # its standard error
    shift: float  # the typical t of a flip
    entered: IntArray  # for some simulated flips, the column of the greatest margin
    residuals: FloatArray  # of the likeliest polytope, for each draw


def radius_from_margins(
    oracle: Oracle, normals: Normals, guess: float, level: float, confidence: float, limit: int
) -> Estimate | None:
    """None if the margins do not fit, or do not place the radius within `limit` queries in all."""
    batches: list[tuple[FloatArray, FloatArray, FloatArray]] = []
    direction = None
    shift = 0.0
    fit = None
    while oracle.queries + FIT.batch <= limit and (fit is None or fit.error > FIT.settled_error):
        spread = FIT.spreads[min(len(batches), len(FIT.spreads) - 1)]
        scales = guess * np.exp(np.linspace(-spread, spread, FIT.batch))
        z = normals.draw(FIT.batch)
        if direction is not None:
            z = z + shift * direction
        margins, polytopes = oracle.margins(oracle.to_noise(z), scales)
        if not np.isfinite(margins).all() or scales[-1] > oracle.greatest_scale:
            return None
        if direction is None:
            first = _fit(guess / scales, np.zeros(FIT.batch), margins, level, normals.rng)
            scale = guess * math.exp(np.clip(first.step, -spread, spread))
            direction = _mean_slope(oracle, normals, scale, polytopes[first.entered])
        batches.append((scales, projections(z, direction)[:, 0], margins))
        scales, along, margins = map(np.concatenate, zip(*batches, strict=True))
        near = np.abs(np.log(scales / guess)) <= FIT.kept * spread
        fit = _fit(guess / scales[near], along[near], margins[near], level, normals.rng)
        guess *= math.exp(np.clip(fit.step, -spread, spread))
        shift = fit.shift
        if abs(fit.step) > spread / 2 or near.sum() < FIT.least_fitted:
            fit = None
    if fit is None or fit.error > FIT.usable_error or _refuted(fit):
        return None
    factor = math.exp(special.ndtri((1 + confidence) / 2) * math.hypot(fit.error, FIT.misfit_error))
    return Estimate(guess, guess / factor, guess * factor)


def _refuted(fit: _Fit) -> bool:
    """Whether the residuals are far from normal. Tiny ones, as of rounding, are free to be."""
    return fit.error > FIT.misfit_error / 10 and stats.shapiro(fit.residuals).pvalue < FIT.refuting_p_value


def _mean_slope(oracle: Oracle, normals: Normals, scale: float, polytopes: IntArray) -> Array:
    """(1, normals). Antithetic draws cancel the gradient's curvature."""
    z = normals.draw(FIT.gradients // 2)
    xp = namespace(z)
    polytopes = np.resize(polytopes[: len(z)], FIT.gradients)
    slopes = oracle.slopes(xp.concat([z, -z]), np.full(FIT.gradients, scale), polytopes)
    return unit(xp.sum(slopes, axis=0, keepdims=True))


def _fit(
    inverse: FloatArray, along: FloatArray, margins: FloatArray, level: float, rng: np.random.Generator
) -> _Fit:
    """From the (draws, polytopes) `margins`, with the guess over each draw's scale, and its t."""
    n = len(margins)
    depth = -special.ndtri(level)
    response = margins * inverse[:, None]
    design = np.column_stack([np.ones(n), inverse - 1, along])
    terms = np.linalg.lstsq(design, response)[0]
    residuals = (response - design @ terms) * math.sqrt(n / (n - len(terms)))
    likeliest = np.argsort(-terms[0] - depth * np.hypot(terms[2], residuals.std(axis=0)))[: FIT.polytopes]
    base, bend, slope = terms[:, likeliest]
    residuals = residuals[:, likeliest]

    simulated = _simulate(base, slope, residuals, rng)
    greatest = simulated.max(axis=1)
    tail = float(np.quantile(greatest, 1 - level))
    entered = simulated[greatest >= tail].argmax(axis=1)
    # In the tail, margin guess / a = tail + rise (1 - guess / a). The radius is the a at which that is 0.
    rise = -bend[entered].mean()
    sd = residuals.std(axis=0)[entered].mean()
    variance = sd**2 + slope[entered].mean() ** 2
    unexplained = sd**2 / variance if variance > 0 else 0.0
    shift = depth * math.sqrt(1 - unexplained)
    step = math.copysign(math.inf, -tail)
    error = math.inf
    if rise > max(0, -tail):  # else the margins do not reach 0 as the scale grows
        at = np.array([1, tail / rise, shift])
        leverage = at @ np.linalg.pinv(design.T @ design) @ at + unexplained * depth**2 / (2 * n)
        step = -math.log1p(tail / rise)
        error = sd * math.sqrt(leverage) / (rise + tail)
    return _Fit(step, error, shift, likeliest[entered], residuals[:, np.bincount(entered).argmax()])


def _simulate(
    base: FloatArray, slope: FloatArray, residuals: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """(simulated, polytopes) margins at the guess, by a smoothed bootstrap of the residuals."""
    n = len(residuals)
    t = rng.permutation(special.ndtri((np.arange(FIT.simulated) + 0.5) / FIT.simulated))
    root = np.linalg.qr(residuals / math.sqrt(n), mode="r")
    blur = rng.standard_normal((FIT.simulated, len(root))) @ root
    seen = residuals[np.arange(FIT.simulated) % n]
    return base + np.outer(t, slope) + FIT.blur * blur + math.sqrt(1 - FIT.blur**2) * seen
