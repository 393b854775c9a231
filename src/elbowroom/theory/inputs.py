"""The theorems' arguments, checked, and the intervals that they return."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._errors import InputError


@dataclass(frozen=True)
class Interval:
    """A lower and an upper bound.

    Attributes:
        lower, upper: The ends, which belong to the interval.

    >>> 1.5 in Interval(1.0, 2.0)
    True
    """

    lower: float
    upper: float

    def __contains__(self, value: float) -> bool:
        return self.lower <= value <= self.upper


def direction(w: Any) -> FloatArray:
    """`w`, flat and scaled to a largest entry of 1, so that its powers neither overflow nor vanish."""
    flat = to_numpy(w).astype(np.float64).ravel()
    if not np.isfinite(flat).all() or not flat.any():
        raise InputError("w must be finite and not all zero: a constant model has no boundary.")
    return flat / np.abs(flat).max()


def level_below(theorem: str, flip_probability: float, denominator: int) -> float:
    """The flip probability, if it is below 1 / denominator, where `theorem` holds."""
    value = probability("flip_probability", flip_probability)
    if value >= 1 / denominator:
        raise InputError(f"{theorem} needs a flip probability below 1/{denominator}, but it is {value:g}.")
    return value


def covariance_of(covariance: Any, d: int | None = None) -> FloatArray:
    """A diagonal (1-D) or a full covariance; None is I/d."""
    if covariance is None and d is not None:
        return np.full(d, 1 / d)
    sigma = to_numpy(covariance).astype(np.float64)
    if d is None:
        d = len(sigma) if sigma.ndim else 0
    if sigma.shape not in ((d,), (d, d)) or not np.isfinite(sigma).all():
        raise InputError(f"covariance has shape {sigma.shape}, but must be finite and ({d},) or ({d}, {d}).")
    return sigma


def spectrum(sigma: FloatArray) -> FloatArray:
    """The eigenvalues of a covariance, checked."""
    values = sigma if sigma.ndim == 1 else np.linalg.eigvalsh(sigma)
    if values.max() <= 0 or values.min() < -1e-6 * values.max():
        raise InputError("covariance must be positive semidefinite, and not zero.")
    return np.asarray(values, np.float64)


def sd_along(sigma: FloatArray, w: FloatArray) -> float:
    """sqrt(w' Sigma w)."""
    return math.sqrt(max(0.0, float(sigma @ w**2 if sigma.ndim == 1 else w @ sigma @ w)))
