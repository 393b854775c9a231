"""Noise radii and flip probabilities of linear models, from their weights."""

import math

import numpy as np
from scipy import optimize, special

from elbowroom._arrays import FloatArray
from elbowroom._models import Linear
from elbowroom._noise.distributions import Ball, Distribution, Normal
from elbowroom._noise.result import NoiseStatus
from elbowroom._noise.settings import Answer, Settings
from elbowroom._noise.union import Union
from elbowroom._norm import Norm
from elbowroom.theory.quantile import Quantile, ball_quantile


def linear_radius(
    model: Linear, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer | None:
    """r = |f(x)| / t for two classes, where P(w.v >= t) is the flip probability. None where it is sampled."""
    level = settings.target
    normals, margins = _rivals(model, x, own, noise)
    if len(margins) == 0 or (len(margins) == 1 and level >= 0.5 and margins[0] > 0):
        return _exact(math.inf)
    if margins.min() == 0 and level <= 0.5:
        return _exact(0.0)
    if isinstance(noise, Normal):
        if len(margins) == 1:
            return _exact(
                margins[0] / noise.sd_along(normals[0]) / -special.ndtri(level) if level < 0.5 else math.inf
            )
        found = _union(normals, margins, noise, settings).radius(level, settings.confidence)
        status = NoiseStatus.COMPUTED if found.radius < math.inf else NoiseStatus.NOT_FOUND
        return Answer(found.radius, found.lower, found.upper, status)
    if len(model.weights) > 2 or level >= 0.5 or (t := _ball_quantile(model, noise, settings)) is None:
        return None
    if t.exact:
        return _exact(margins[0] / t.value)
    upper = margins[0] / t.lower if t.lower > 0 else math.inf
    return Answer(margins[0] / t.value, margins[0] / t.upper, upper, NoiseStatus.COMPUTED)


def linear_probability(
    model: Linear, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer | None:
    """P(w.v >= |f(x)| / radius) for two classes. None where it is sampled."""
    radius = settings.target
    normals, margins = _rivals(model, x, own, noise)
    if len(margins) == 0:
        return _exact(0.0)
    if isinstance(noise, Normal):
        if len(margins) == 1:
            return _exact(special.ndtr(-margins[0] / noise.sd_along(normals[0]) / radius))
        found = _union(normals, margins, noise, settings).probability(radius, settings.confidence)
        return Answer(*found, NoiseStatus.COMPUTED)
    assert isinstance(noise, Ball)
    if (radius * noise.norm.dual.length(normals) <= margins).all():
        return _exact(0.0)  # the whole ball keeps the prediction
    if len(model.weights) > 2 or (t := _ball_quantile(model, noise, settings, 0.1)) is None or not t.exact:
        return None

    def excess(log_level: float) -> float:
        t = ball_quantile(normals[0], noise.norm, math.exp(log_level))
        assert t is not None
        return float(radius * t.value - margins[0])

    rarest, commonest = math.log(1e-300), math.log(0.5 - 1e-12)
    if excess(rarest) <= 0 or excess(commonest) >= 0:
        return _exact(0.0 if excess(rarest) <= 0 else 0.5)
    return _exact(math.exp(optimize.brentq(excess, rarest, commonest)))


def _rivals(model: Linear, x: FloatArray, own: int, noise: Distribution) -> tuple[FloatArray, FloatArray]:
    """w_l - w_own and f_own(x) - f_l(x), for the classes l whose lead the noise can change."""
    scores = model.weights @ x + model.intercept
    normals = model.weights - model.weights[own]
    moved = noise.sd_along(normals) > 0
    return normals[moved], np.maximum(scores[own] - scores[moved], 0)


def _union(normals: FloatArray, margins: FloatArray, noise: Normal, settings: Settings) -> Union:
    whitened = noise.whitened(normals)
    sd = Norm(2).length(whitened)
    return Union(whitened / sd[:, None], margins / sd, settings.seed, settings.effort)


def _ball_quantile(
    model: Linear, noise: Distribution, settings: Settings, level: float | None = None
) -> Quantile | None:
    assert isinstance(noise, Ball)
    if "quantile" not in settings.memo:  # the same for every row, and up to 50 ms
        w = model.weights[1] - model.weights[0]
        settings.memo["quantile"] = ball_quantile(w, noise.norm, level or settings.target)
    return settings.memo["quantile"]


def _exact(value: float) -> Answer:
    return Answer(value, value, value, NoiseStatus.EXACT if value < math.inf else NoiseStatus.NOT_FOUND)
