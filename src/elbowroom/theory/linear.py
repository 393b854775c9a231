"""Noise radius r over adversarial distance r* for linear classifiers (Franceschi, Fawzi and Fawzi, 2018).

Throughout, eps is the flip probability and F = d^(1/p) ||w||_q / ||w||_2.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arguments import probability
from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._errors import InputError
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.ball_moments import is_subgaussian
from elbowroom.theory.inputs import Interval, covariance_of, direction, level_below, sd_along
from elbowroom.theory.quantile import ball_quantile, quantile_bounds


def shape_factor(w: Any, norm: NormLike) -> float:
    """F = d^(1/p) ||w||_q / ||w||_2.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        norm: p, from 1 to inf. q is its dual.

    Returns:
        F, which scales every bound on r / r* under uniform noise.

    >>> round(shape_factor([1, 1, 1, 1], "inf"), 6)
    2.0
    """
    ball = Norm.of(norm)
    unit = direction(w)
    return float(unit.size ** (1 / ball.p) * ball.dual.length(unit) / np.linalg.norm(unit))


def uniform_bounds(w: Any, norm: NormLike, flip_probability: float) -> Interval:
    """sqrt(eps) F <= r / r* <= F / sqrt(1/3 - sqrt(4 eps / 3)), for noise uniform in the lp ball.

    Theorem 1, whose unnamed constants are here C = 1, c = 1/3 and c' = 4/3, so that eps < 1/12. They rest
    on a range of the ball's variance that was checked numerically; `sharp_uniform_bounds` does not.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        norm: p, from 1 to inf.
        flip_probability: eps, below 1/12.

    Returns:
        An interval for r / r*, with `lower` and `upper`.

    >>> bounds = uniform_bounds(np.ones(100), 2, 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (1.22, 22.83)
    """
    level = level_below("Theorem 1", flip_probability, 12)
    factor = shape_factor(w, norm)
    return Interval(math.sqrt(level) * factor, factor / math.sqrt(1 / 3 - math.sqrt(4 * level / 3)))


def uniform_tail_bound(w: Any, norm: NormLike, flip_probability: float) -> float:
    """r / r* >= F / sqrt(2 ln(3 / eps)), a lower bound that beats Theorem 1's at small eps.

    Lemma 4 with C' = sqrt(2). It needs p >= 2: the paper claims it for every p, but it is false below.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        norm: p, from 2 to inf.
        flip_probability: eps.

    Returns:
        A lower bound on r / r*.

    >>> round(uniform_tail_bound(np.ones(100), 2, 0.015), 2)
    3.07
    """
    if not is_subgaussian(Norm.of(norm)):
        raise InputError(
            f"Lemma 4 is false for p < 2, and p is {Norm.of(norm).p:g}. Use sharp_uniform_bounds."
        )
    return shape_factor(w, norm) / math.sqrt(
        2 * math.log(3 / probability("flip_probability", flip_probability))
    )


def sharp_uniform_bounds(w: Any, norm: NormLike, flip_probability: float) -> Interval:
    """Rigorous bounds on r / r* from the exact variance of w.v and its log-concavity.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        norm: p, from 1 to inf. The noise v is uniform in the lp ball.
        flip_probability: eps, below 1/2.

    Returns:
        An interval for r / r*, with `lower` and `upper`.

    >>> bounds = sharp_uniform_bounds(np.ones(100), 2, 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (3.48, 10.1)
    """
    ball = Norm.of(norm)
    unit = direction(w)
    t = quantile_bounds(ball, unit, level_below("A finite binary radius", flip_probability, 2))
    dual = float(ball.dual.length(unit))
    return Interval(dual / t.upper, dual / t.lower)


def uniform_ratio(w: Any, norm: NormLike, flip_probability: float) -> float:
    """r / r* = ||w||_q / t, where P(w.v >= t) = eps for v uniform in the lp ball.

    Exact for p = 2 and for a w along one axis. Otherwise it comes from inverting the characteristic
    function of w.v numerically, clamped to `sharp_uniform_bounds`. That is an estimate, within 0.15% on
    every case checked, and needs 100 features and eps >= 1e-4.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        norm: p, from 1 to inf.
        flip_probability: eps.

    Returns:
        r / r*, which is inf from eps = 1/2.

    >>> round(uniform_ratio(np.ones(784), 1, 0.015), 4)
    9.1485
    """
    unit = direction(w)
    t = ball_quantile(unit, norm, flip_probability)
    if t is None:
        raise InputError(
            f"The near-exact quantile needs 100 features and a flip probability of 1e-4 or more, but these "
            f"are {unit.size} and {flip_probability:g}. Use noise_radius or sharp_uniform_bounds."
        )
    return float(Norm.of(norm).dual.length(unit)) / t.value if t.value else math.inf


def gaussian_factor(w: Any, covariance: Any) -> float:
    """||w||_2 / sqrt(w' Sigma w)."""
    unit = direction(w)
    sd = sd_along(covariance_of(covariance, unit.size), unit)
    return float(np.linalg.norm(unit)) / sd if sd else math.inf


def gaussian_bounds(w: Any, flip_probability: float, covariance: Any = None) -> Interval:
    """G / sqrt(2 ln(1 / eps)) <= r / r* <= G / sqrt(1 - sqrt(3 eps)), with G = ||w||_2 / sqrt(w' Sigma w).

    Theorem 2, for noise drawn from N(0, Sigma).

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        flip_probability: eps, below 1/3.
        covariance: Sigma, as a matrix or a vector of variances. The default is I/d.

    Returns:
        An interval for r / r*, with `lower` and `upper`.

    >>> bounds = gaussian_bounds(np.ones(100), 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (3.45, 11.27)
    """
    level = level_below("Theorem 2", flip_probability, 3)
    factor = gaussian_factor(w, covariance)
    return Interval(factor / math.sqrt(-2 * math.log(level)), factor / math.sqrt(1 - math.sqrt(3 * level)))


def gaussian_ratio(w: Any, flip_probability: float, covariance: Any = None) -> float:
    """r / r* = ||w||_2 / (z(eps) sqrt(w' Sigma w)), exactly, where P(N(0, 1) > z(eps)) = eps.

    Args:
        w: The weights of a linear classifier of two classes, one for each feature.
        flip_probability: eps.
        covariance: Sigma, as a matrix or a vector of variances. The default is I/d.

    Returns:
        r / r*, which is inf from eps = 1/2.

    >>> round(gaussian_ratio([3, 4], 0.15, [1, 1]), 4)
    0.9648
    """
    z = -float(special.ndtri(probability("flip_probability", flip_probability)))
    return gaussian_factor(w, covariance) / z if z > 0 else math.inf


def multiclass_bounds(
    weights: Any, intercept: Any, x: Any, norm: NormLike, flip_probability: float, *, sharp: bool = False
) -> Interval:
    """Bounds on r / r* at the row x for scores `weights @ x + intercept` and noise uniform in the lp ball.

    Theorem 5: Theorem 1's lower bound at eps / (L - 1) for the boundary of least F, and its upper bound for
    the nearest one. The division by L - 1 cannot be dropped, though the paper suggests so.

    Args:
        weights: (L, d), for L classes.
        intercept: One number for each class.
        x: One row.
        norm: p, from 1 to inf.
        flip_probability: eps, below 1/12, or 1/2 with `sharp`.
        sharp: Apply `sharp_uniform_bounds` to each boundary at its own distance instead.

    Returns:
        An interval for r / r*, with `lower` and `upper`.

    >>> bounds = multiclass_bounds(np.eye(3), np.zeros(3), [2.0, 1.0, 0.0], 2, 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (0.15, 3.95)
    """
    ball = Norm.of(norm)
    level = level_below("Theorem 5", flip_probability, 2 if sharp else 12)
    normals, distances = boundary_planes(to_numpy(weights), to_numpy(intercept), to_numpy(x), ball)
    if len(normals) == 0 or distances.min() == 0:
        raise InputError("r / r* is undefined: x lies on the boundary, or the model is constant.")
    if sharp:
        farther = distances / distances.min()
        lower = [sharp_uniform_bounds(a, ball, level / len(normals)).lower for a in normals] * farther
        upper = [sharp_uniform_bounds(a, ball, level).upper for a in normals] * farther
        return Interval(float(lower.min()), float(upper.min()))
    least = min(uniform_bounds(a, ball, level / (len(weights) - 1)).lower for a in normals)
    return Interval(least, uniform_bounds(normals[distances.argmin()], ball, level).upper)


def boundary_planes(weights: Any, intercept: Any, x: Any, ball: Norm) -> tuple[FloatArray, FloatArray]:
    """The normal of each boundary of x's class, and x's distance from it (Lemma 1)."""
    if weights.ndim != 2 or weights.shape[1] != x.size:
        raise InputError(f"weights has shape {weights.shape}, but must be (classes, {x.size}).")
    scores = weights @ x.ravel() + intercept
    normals = (weights - weights[scores.argmax()]).astype(np.float64)
    crossable = normals.any(axis=1)
    return normals[crossable], (scores.max() - scores)[crossable] / ball.dual.length(normals[crossable])
