"""Noise radii and flip probabilities of linear models, from their weights. None means: search by queries."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from elbowroom._arrays import Device, FloatArray, IntArray
from elbowroom._measure.noise.closed_form.rare import RAREST, rare_probability
from elbowroom._measure.noise.closed_form.union import union_probability, union_radius
from elbowroom._measure.noise.distributions import Ball, Distribution, Normal
from elbowroom._measure.noise.sampling.normals import Normals, block_rows
from elbowroom._measure.noise.settings import Answer, Settings
from elbowroom._models import Linear
from elbowroom._norm import Norm
from elbowroom._norm.ball_fourier import fourier_tail
from elbowroom._norm.ball_moments import closed_form_quantile
from elbowroom._results.result import Status
from elbowroom._statistics import quantile_ranks, rank_of, row_generator
from elbowroom.theory.quantile import ball_quantile

# The Fourier inversion has been checked down to this probability, and its quantiles to this relative error.
_FOURIER_RAREST, _FOURIER_ERROR = 1e-4, 0.002
_SHARED_DRAWS, _LEAST_SHARED_FLIPS = 2**15, 300


def linear_radius(
    model: Linear, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer | None:
    """r = |f(x)| / t for two classes, where P(w.v >= t) is the flip probability."""
    if not isinstance(noise, Ball | Normal):
        return None
    level = settings.target
    rivals, normals, margins = _rivals(model, x, own, noise)
    if len(rivals) == 0 or (len(rivals) == 1 and level >= 0.5 and margins[0] > 0):
        return Answer(math.inf, math.inf, math.inf, Status.NOT_FOUND)
    if level >= 0.5:
        return None
    if margins.min() == 0:
        return _exact(0.0)
    if isinstance(noise, Normal):
        directions, depths = _whitened(normals, margins, noise)
        if len(rivals) == 1:
            return _exact(depths[0] / -special.ndtri(level))
        return Answer(*union_radius(directions, depths, settings), Status.COMPUTED)
    norm = settings.noise.norm
    if len(model.weights) > 2 or not (
        t := settings.once("t", lambda: ball_quantile(normals[0], norm, level))
    ):
        return _by_shared_draws(model, own, rivals, margins, noise, settings)
    radius = margins[0] / t.value
    if t.exact:
        return _exact(radius)
    return Answer(radius, radius * (1 - _FOURIER_ERROR), radius * (1 + _FOURIER_ERROR), Status.COMPUTED)


def linear_probability(
    model: Linear, x: FloatArray, own: int, noise: Distribution, settings: Settings
) -> Answer | None:
    """P(w.v >= |f(x)| / radius) for two classes."""
    if not isinstance(noise, Ball | Normal):
        return None
    radius, norm = settings.target, settings.noise.norm
    rivals, normals, margins = _rivals(model, x, own, noise)
    if len(rivals) == 0:
        return _exact(0.0)
    if isinstance(noise, Normal):
        directions, depths = _whitened(normals, margins, noise)
        if len(rivals) == 1:
            return _exact(special.ndtr(-depths[0] / radius))
        return Answer(*union_probability(directions, depths, settings), Status.COMPUTED)
    if (radius * norm.dual.length(normals) <= margins).all():
        return _exact(0.0)  # the whole ball keeps the prediction
    ts = margins / radius
    if len(model.weights) == 2:
        w, t = normals[0], ts[0]
        rare = settings.once("t", lambda: ball_quantile(w, norm, _FOURIER_RAREST))
        if rare is not None and rare.exact:
            return _closed_form_tail(norm, w, t)
        if rare is not None and t <= rare.value:
            tail = settings.once("tail", lambda: fourier_tail(norm, w))
            ends = tail(t * (1 + _FOURIER_ERROR)), tail(t * (1 - _FOURIER_ERROR))
            return Answer(tail(t), *ends, Status.COMPUTED)
    return rare_probability(noise, normals, ts, row_generator(settings.run.seed, x), settings)


def _rivals(
    model: Linear, x: FloatArray, own: int, noise: Ball | Normal
) -> tuple[IntArray, FloatArray, FloatArray]:
    """The classes l whose lead the noise can change, with w_l - w_own and f_own(x) - f_l(x)."""
    scores = model.scores(x[None])[0]
    normals = model.weights - model.weights[own]
    rivals = np.flatnonzero(noise.sd_along(normals) > 0)
    return rivals, normals[rivals], np.maximum(scores[own] - scores[rivals], 0)


def _whitened(normals: FloatArray, margins: FloatArray, noise: Normal) -> tuple[FloatArray, FloatArray]:
    """Each boundary's unit normal and distance among the standard normals behind the noise."""
    whitened = noise.whitened(normals)
    sd = Norm(2).length(whitened)
    return whitened / sd[:, None], margins / sd


def _closed_form_tail(norm: Norm, w: FloatArray, t: float) -> Answer:
    def excess(log_level: float) -> float:
        return (closed_form_quantile(norm, w, math.exp(log_level)) or 0.0) - t

    rarest, commonest = math.log(RAREST), math.log(0.5 - 1e-12)
    if excess(rarest) <= 0:
        return Answer(RAREST, 0.0, RAREST, Status.UPPER_BOUND)
    return _exact(0.5 if excess(commonest) >= 0 else math.exp(optimize.brentq(excess, rarest, commonest)))


def _by_shared_draws(
    model: Linear, own: int, rivals: IntArray, margins: FloatArray, noise: Distribution, settings: Settings
) -> Answer | None:
    """The ray along v flips at 1 / max_l ((w_l - w_own).v / margin_l), so all rows can share the w_l.v."""
    level, n = settings.target, int(settings.run.effort * _SHARED_DRAWS)
    if level * n < _LEAST_SHARED_FLIPS:
        return None
    gains = settings.once("gains", lambda: _score_gains(model.weights, noise, n, settings.run.seed))
    speeds = ((gains[rivals] - gains[own]) / margins[:, None]).max(axis=0)
    ranks = np.array([rank_of(level, n), *quantile_ranks(n, level, settings.confidence)])
    ranked = np.partition(speeds, n - ranks)[n - ranks]
    if ranked.min() <= 0:
        return None
    radius, lower, upper = 1 / ranked
    return Answer(radius, lower, upper, Status.ESTIMATE)


def _score_gains(weights: FloatArray, noise: Distribution, n: int, seed: int) -> NDArray[Any]:
    """(classes, n): what each of n draws adds to each score."""
    normals = Normals(np.random.Generator(np.random.SFC64(seed)), noise.n_normals, Device())
    to_noise, block = noise.maps(Device())[0], block_rows(noise.n_normals)
    centred = (weights - weights.mean(axis=0)).astype(np.float32)
    return np.hstack([centred @ to_noise(normals.draw(min(block, n - i))).T for i in range(0, n, block)])


def _exact(value: float) -> Answer:
    return Answer(value, value, value, Status.EXACT)
