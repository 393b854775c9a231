"""The fast radius of a wide row, from the scores of about a hundred draws.

Every draw's scores tell of the radius, where a count of flips learns only from the side on which it falls.
A rival's lead over the own class at scale a is fitted as a (b + c / a + s t + e). Here t is the draw's
standard normal part along the mean gradient, and e is the rest, which sums very many small effects and so is
nearly normal. That is exact for a linear model. Draws are shifted in t towards the flips, so that the fit
holds where they happen, and the radius is the scale at which the fitted leads flip often enough.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, unit
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._measure.noise.sampling.oracle import Oracle
from elbowroom._measure.noise.sampling.routes import parts_along
from elbowroom._measure.noise.settings import Estimate

LEVELS = (1e-3, 0.5)  # flip probabilities for which a hundred draws say enough about the tail
_BATCH, _GRADIENTS = 12, 8
_SPREADS = (0.6, 0.4, 0.3, 0.2)  # the log of how far scales stray from the guess, by batch; the last repeats
_KEPT = 1.4  # draws within this many spreads of the guess are fitted, since leads bend farther out
_LEAST_FITTED = 44
_RIVALS, _SIMULATED = 12, 10_000  # the likeliest rivals, whose joint tail is simulated
_BLUR = 0.5  # a simulated e is a seen one blurred by this much of a normal, which keeps most of its skew
_SETTLED, _USABLE = 0.02, 0.06  # standard errors of the log radius: to stop early, and to answer at all
_MISFIT = 0.02  # the standard error that is allowed for what the fit leaves out
_DOUBT = 1e-5  # a rest that is less likely than this under a normal law refutes the fit


class _Fit(NamedTuple):
    step: float  # the log of the radius over the guess
    error: float  # its standard error
    shift: float  # the typical t of a flip
    rivals: IntArray  # those of some flips
    rest: FloatArray  # the likeliest rival's e, for each draw


def radius_from_leads(
    oracle: Oracle, normals: Normals, guess: float, level: float, confidence: float, limit: int
) -> Estimate | None:
    """None if the leads do not fit, or do not place the radius within `limit` queries in all."""
    batches: list[tuple[FloatArray, FloatArray, FloatArray]] = []
    direction, shift, fit = None, 0.0, None
    while oracle.queries + _BATCH <= limit and (fit is None or fit.error > _SETTLED):
        spread = _SPREADS[min(len(batches), len(_SPREADS) - 1)]
        z, scales = normals.draw(_BATCH), guess * np.exp(np.linspace(-spread, spread, _BATCH))
        z = z if direction is None else z + shift * direction
        leads = oracle.leads(oracle.to_noise(z), scales)
        if not np.isfinite(leads).all() or scales[-1] > oracle.cap:
            return None
        if direction is None:
            first = _fit(guess / scales, np.zeros(_BATCH), leads, level, normals.rng)
            at = guess * math.exp(np.clip(first.step, -spread, spread))
            direction = _mean_slope(oracle, normals, at, first.rivals)
        batches.append((scales, parts_along(z, direction)[:, 0], leads))
        scales, along, leads = map(np.concatenate, zip(*batches, strict=True))
        near = np.abs(np.log(scales / guess)) <= _KEPT * spread
        fit = _fit(guess / scales[near], along[near], leads[near], level, normals.rng)
        guess, shift = guess * math.exp(np.clip(fit.step, -spread, spread)), fit.shift
        if abs(fit.step) > spread / 2 or near.sum() < _LEAST_FITTED:
            fit = None
    if fit is None or fit.error > _USABLE or _refuted(fit):
        return None
    margin = math.exp(special.ndtri((1 + confidence) / 2) * math.hypot(fit.error, _MISFIT))
    return Estimate(guess, guess / margin, guess * margin)


def _refuted(fit: _Fit) -> bool:
    """Whether the rest is far from normal. One that hardly moves the radius, as of rounding, may be."""
    return fit.error > _MISFIT / 10 and stats.shapiro(fit.rest).pvalue < _DOUBT


def _mean_slope(oracle: Oracle, normals: Normals, scale: float, rivals: IntArray) -> Array:
    """(1, normals). Opposite draws cancel the gradient's curvature."""
    z, rivals = normals.draw(_GRADIENTS // 2), np.resize(rivals[: _GRADIENTS // 2], _GRADIENTS)
    xp = namespace(z)
    slopes = oracle.slopes(xp.concat([z, -z]), np.full(_GRADIENTS, scale), rivals + (rivals >= oracle.own))
    return unit(xp.sum(slopes, axis=0, keepdims=True))


def _fit(
    inverse: FloatArray, along: FloatArray, leads: FloatArray, level: float, rng: np.random.Generator
) -> _Fit:
    """From the (draws, rivals) `leads`, with the guess over each draw's scale, and its t."""
    n, y, depth = len(leads), leads * inverse[:, None], -special.ndtri(level)
    design = np.column_stack([np.ones(n), inverse - 1, along])
    terms = np.linalg.lstsq(design, y)[0]
    rest = (y - design @ terms) * math.sqrt(n / (n - len(terms)))
    rivals = np.argsort(-terms[0] - depth * np.hypot(terms[2], rest.std(axis=0)))[:_RIVALS]
    (base, bend, slope), rest = terms[:, rivals], rest[:, rivals]

    t = rng.permutation(special.ndtri((np.arange(_SIMULATED) + 0.5) / _SIMULATED))
    root = np.linalg.qr(rest / math.sqrt(n), mode="r")
    blur = rng.standard_normal((_SIMULATED, len(root))) @ root
    draws = base + np.outer(t, slope) + _BLUR * blur
    draws += math.sqrt(1 - _BLUR**2) * rest[np.arange(_SIMULATED) % n]
    top = draws.max(axis=1)
    flipped = top >= (tail := float(np.quantile(top, 1 - level)))
    winners = draws[flipped].argmax(axis=1)
    fall, sd = -bend[winners].mean(), rest.std(axis=0)[winners].mean()
    along_sd = slope[winners].mean()
    share = sd**2 / (sd**2 + along_sd**2 or 1)  # of the leads' variance that t leaves unexplained
    found = _Fit(
        math.copysign(math.inf, -tail),
        math.inf,
        depth * math.sqrt(1 - share),
        rivals[winners],
        rest[:, np.bincount(winners).argmax()],
    )
    if not fall > max(0, -tail):  # the leads do not reach 0 as the scale grows
        return found
    at = np.array([1, tail / fall, found.shift])
    variance = at @ np.linalg.pinv(design.T @ design) @ at + share * depth**2 / (2 * n)
    return found._replace(step=-math.log1p(tail / fall), error=sd * math.sqrt(variance) / (fall + tail))
