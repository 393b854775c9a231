"""Franceschi et al.'s Theorems 3 and 4, for classifiers that are locally approximately flat.

A model is (gamma, eta)-flat at x if, within eta of x, its boundary lies between the two planes parallel
to the tangent at the nearest boundary point, at 1 - gamma and 1 + gamma times that point's distance r*.
Flatness is an assumption: sampling can refute it, but cannot certify it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import number
from elbowroom._errors import InputError
from elbowroom._norm import NormLike
from elbowroom.theory import linear
from elbowroom.theory.inputs import Interval, covariance_of, direction, level_below, spectrum


@dataclass(frozen=True)
class FlatBounds(Interval):
    """An `Interval` for r / r*, which holds if the model is flat far enough out.

    Attributes:
        eta: How far from the row the boundary must be flat, in units of r*.

    >>> isinstance(flat_uniform_bounds([1.0, 1.0], 0.1, 2, 0.015), FlatBounds)
    True
    """

    eta: float


def flat_uniform_bounds(
    normal: Any, gamma: float, norm: NormLike, flip_probability: float, *, sharp: bool = False
) -> FlatBounds:
    """(1 - gamma) lower <= r / r* <= (1 + gamma) upper, if eta / r* is at least the right-hand side.

    Theorem 3. lower and upper are Theorem 1's for the tangent plane.

    Args:
        normal: The boundary's normal at the nearest boundary point.
        gamma: How far the boundary strays from a plane, from 0 up to 1. `flatness` estimates it.
        norm: p, from 1 to inf.
        flip_probability: eps, below 1/12, or 1/2 with `sharp`.
        sharp: Use `sharp_uniform_bounds` for the tangent plane.

    Returns:
        An interval for r / r*, with `lower` and `upper`, and the `eta` that it needs as a multiple of r*.

    >>> bounds = flat_uniform_bounds(np.ones(100), 0.1, 2, 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2), round(bounds.eta, 2)
    (1.1, 25.11, 25.11)
    """
    if sharp:
        return _widened(linear.sharp_uniform_bounds(normal, norm, flip_probability), gamma, 1.0)
    level_below("Theorem 3", flip_probability, 12)
    return _widened(linear.uniform_bounds(normal, norm, flip_probability), gamma, 1.0)


def flat_gaussian_bounds(
    normal: Any, gamma: float, flip_probability: float, covariance: Any = None, *, sharp: bool = False
) -> FlatBounds:
    """(1 - gamma) lower(eps / 2) <= r / r* <= (1 + gamma) upper(3 eps / 2), if eta is R times that.

    Theorem 4, with Theorem 2's bounds for the tangent plane. R is `gaussian_reach`, which replaces the
    paper's 1 + psi. Lengths are l2.

    Args:
        normal: The boundary's normal at the nearest boundary point.
        gamma: How far the boundary strays from a plane, from 0 up to 1. `flatness` estimates it.
        flip_probability: eps, below 1/6, or 1/3 with `sharp`.
        covariance: Sigma, as a matrix or a vector of variances. The default is I/d.
        sharp: Use the exact `gaussian_ratio` for the tangent plane.

    Returns:
        An interval for r / r*, with `lower` and `upper`, and the `eta` that it needs as a multiple of r*.

    >>> bounds = flat_gaussian_bounds(np.ones(100), 0.1, 0.015)
    >>> round(bounds.lower, 2), round(bounds.upper, 2), round(bounds.eta, 2)
    (2.88, 12.79, 15.87)
    """
    level = level_below("Theorem 4", flip_probability, 3 if sharp else 6)
    sigma = covariance_of(covariance, direction(normal).size)
    if sharp:
        plane = Interval(*(linear.gaussian_ratio(normal, share * level, sigma) for share in (0.5, 1.5)))
    else:
        low, high = (linear.gaussian_bounds(normal, share * level, sigma) for share in (0.5, 1.5))
        plane = Interval(low.lower, high.upper)
    return _widened(plane, gamma, gaussian_reach(sigma, level))


def gaussian_reach(covariance: Any, flip_probability: float) -> float:
    """R = sqrt(Tr S + 2 sqrt(x Tr S^2) + 2 x lmax) with x = ln(2 / eps), so that P(||v||_2 > R) <= eps / 2.

    By Laurent and Massart's (2000) inequality, for v ~ N(0, S).

    Args:
        covariance: S, as a matrix or a vector of variances.
        flip_probability: eps.

    Returns:
        R, a length that the noise seldom exceeds.

    >>> round(gaussian_reach(np.full(784, 1 / 784), 0.15), 4)
    1.059
    """
    values = spectrum(covariance_of(covariance))
    return reach(float(values.sum()), float(np.sum(values**2)), float(values.max()), flip_probability)


def reach(trace: float, trace_of_square: float, top_eigenvalue: float, flip_probability: float) -> float:
    """`gaussian_reach`, from the three figures of the covariance that it needs."""
    x = math.log(2 / level_below("Theorem 4", flip_probability, 1))
    return math.sqrt(trace + 2 * math.sqrt(trace_of_square * x) + 2 * top_eigenvalue * x)


def _widened(plane: Interval, gamma: float, noise_length: float) -> FlatBounds:
    gamma = number("gamma", gamma)
    if not 0 <= gamma < 1:
        raise InputError(
            f"Theorems 3 and 4 need 0 <= gamma < 1, but gamma is {gamma:g}: the model is not flat."
        )
    upper = (1 + gamma) * plane.upper
    return FlatBounds((1 - gamma) * plane.lower, upper, noise_length * upper)
