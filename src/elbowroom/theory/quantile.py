"""The quantile t of w.v, for v uniform in an lp ball. A binary linear model has radius |f(x)| / t."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.ball_fourier import FOURIER, fourier_tail
from elbowroom._norm.ball_moments import closed_form_quantile, is_subgaussian, moments
from elbowroom.theory.inputs import Interval, direction


@dataclass(frozen=True)
class Quantile:
    """`value` is exact, or an estimate within about 0.15%. `lower` and `upper` are rigorous."""

    value: float
    exact: bool
    lower: float
    upper: float


def ball_quantile(w: Any, norm: NormLike, flip_probability: float) -> Quantile | None:
    """The t with P(w.v >= t) = flip_probability, for v uniform in the unit lp ball.

    Exact for p = 2 and for a w along one axis; otherwise by Fourier inversion. None where only sampling
    will do: under 100 features, or a probability under 1e-4. From a probability of 1/2, t is given as 0,
    which makes the radius infinite.

    >>> round(ball_quantile([2.0, 0.0], "inf", 0.25).value, 6)
    1.0
    """
    from scipy.optimize import brentq

    ball = Norm.of(norm)
    level = probability("flip_probability", flip_probability)
    size = float(np.abs(to_numpy(w)).max())
    if level >= 0.5 or size == 0:
        return Quantile(0.0, True, 0.0, 0.0)
    unit = direction(w)
    t = closed_form_quantile(ball, unit, level)
    if t is not None:
        return Quantile(size * t, True, size * t, size * t)
    if unit.size < FOURIER.least_features or level < FOURIER.least_probability:
        return None
    limits = quantile_bounds(ball, unit, level)
    tail = fourier_tail(ball, unit)
    if tail(limits.lower) <= level:
        t = limits.lower
    elif tail(limits.upper) >= level:
        t = limits.upper
    else:
        t = brentq(lambda t: tail(t) - level, limits.lower, limits.upper, xtol=1e-12 * limits.upper)
    return Quantile(size * t, False, size * limits.lower, size * limits.upper)


def quantile_bounds(ball: Norm, w: FloatArray, level: float) -> Interval:
    """The best of the rigorous bounds on t, for level < 1/2. w.v is symmetric and log-concave.

    From above, in standard deviations: Gauss's inequality for unimodal laws; Markov's on the even moments,
    which are at most a Laplace law's; and Chernoff's where w.v is sub-Gaussian. From below: Paley and
    Zygmund's on (w.v)^2, and Barlow and Marshall's for an increasing hazard rate.
    """
    m2, m4 = moments(ball, w)
    kurtosis = m4 / m2**2
    gauss = math.sqrt(2 / (9 * level)) if level <= 1 / 6 else math.sqrt(3) * (1 - 2 * level)
    laplace = min(
        math.exp((math.lgamma(2 * k + 1) - (k + 1) * math.log(2) - math.log(level)) / (2 * k))
        for k in range(1, 2 - int(math.log(level)))
    )
    chernoff = math.sqrt(-2 * math.log(level)) if is_subgaussian(ball) else math.inf
    paley_zygmund = math.sqrt(max(0.0, 1 - math.sqrt(2 * level * kurtosis)))
    barlow_marshall = min(1.0, -math.log(2 * level) / math.sqrt(2))
    sd = math.sqrt(m2)
    upper = min(sd * min(gauss, laplace, chernoff), float(ball.dual.length(w)))
    return Interval(sd * max(paley_zygmund, barlow_marshall), upper)
