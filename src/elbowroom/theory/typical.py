"""What to expect of a boundary in a random direction: Franceschi et al.'s propositions and estimates."""

import math
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arguments import positive, probability, whole
from elbowroom._norm import Norm, NormLike
from elbowroom._norm.ball_moments import typical_dual_length
from elbowroom.theory.inputs import Interval, covariance_of, level_below, spectrum

PAPER_ZETA0 = 0.72
PAPER_FLIP_PROBABILITY = 0.015


def typical_shape_factor(n_features: int, norm: NormLike) -> float:
    """F -> sqrt(2 d) (Gamma((q + 1) / 2) / sqrt(pi))^(1/q) for a random w, and sqrt(2 d ln d) at p = 1.

    Proposition 1. It is a limit in d, reached slowly near p = 1: where w is known, use `shape_factor`.

    Args:
        n_features: d.
        norm: p, from 1 to inf. q is its dual.

    Returns:
        The limit of F.

    >>> round(typical_shape_factor(100, 2), 6)
    10.0
    """
    return typical_dual_length(Norm.of(norm), whole("n_features", n_features))


def typical_gaussian_factor(covariance: Any, confidence: float = 0.95) -> Interval:
    """An interval that holds G = ||w||_2 / sqrt(w' Sigma w) for a random w, with at least that confidence.

    Proposition 2, corrected: as printed it is false in far tails. For trace 1,
    (d - 2 sqrt(d x)) / (1 + 2 sqrt(T x) + 2 lmax x) <= G^2 <= (d + 2 sqrt(d x) + 2 x) / (1 - 2 sqrt(T x)),
    with T = Tr Sigma^2 and x = ln(4 / (1 - confidence)). Where T x >= 1/4, `upper` is inf.

    Args:
        covariance: Sigma, as a matrix or a vector of variances.
        confidence: The least probability that G lies in the interval.

    Returns:
        An interval for G, with `lower` and `upper`.

    >>> bounds = typical_gaussian_factor(np.full(784, 1 / 784))
    >>> round(bounds.lower, 2), round(bounds.upper, 2)
    (23.97, 32.71)
    """
    values = spectrum(covariance_of(covariance))
    d = len(values)
    trace = float(values.sum())
    x = math.log(4 / (1 - probability("confidence", confidence)))
    spread = 2 * math.sqrt(float(np.sum((values / trace) ** 2)) * x)
    top = float(values.max()) / trace
    lower = max(0.0, d - 2 * math.sqrt(d * x)) / (1 + spread + 2 * top * x)
    upper = (d + 2 * math.sqrt(d * x) + 2 * x) / (1 - spread) if spread < 1 else math.inf
    return Interval(math.sqrt(lower / trace), math.sqrt(upper / trace))


def estimated_ratio(
    n_features: int,
    norm: NormLike,
    flip_probability: float = PAPER_FLIP_PROBABILITY,
    *,
    zeta0: float = PAPER_ZETA0,
) -> float:
    """r / r* ~ zeta0 sqrt(d) (Gamma((q + 1) / 2) / sqrt(pi))^(1/q): the paper's estimate, with no guarantee.

    The paper fitted zeta0 at a flip probability of 0.015; other probabilities scale it by the ratio of
    normal quantiles. At p = 1, where the formula is infinite, Proposition 1's sqrt(d ln d) stands in.

    Args:
        n_features: d.
        norm: p, from 1 to inf. q is its dual.
        flip_probability: eps, below 1/2.
        zeta0: The fitted constant. The default is the paper's.

    Returns:
        The estimate of r / r*.

    >>> round(estimated_ratio(784, 2), 2)
    14.26
    """
    level = level_below("The paper's estimate", flip_probability, 2)
    rescale = float(special.ndtri(PAPER_FLIP_PROBABILITY) / special.ndtri(level))
    return positive("zeta0", zeta0) * rescale * typical_shape_factor(n_features, norm) / math.sqrt(2)


def estimated_bits(distance: Any, n_features: int, value_range: float = 1.0) -> Any:
    """log2(range / D) bits, where D = (2 zeta0 / sqrt(pi)) sqrt(d) r* is the paper's largest safe step.

    Args:
        distance: The l-inf adversarial distance r*, as one value or an array.
        n_features: d.
        value_range: The width of the quantizer's range.

    Returns:
        The estimated bits for each distance, not rounded.

    >>> estimated_bits([0.001, 0.004], 784).round(1).tolist()
    [5.5, 3.5]
    """
    step = 2 * estimated_ratio(n_features, math.inf) * np.asarray(distance, np.float64)
    with np.errstate(divide="ignore"):
        return np.log2(positive("value_range", value_range) / step)
