"""Concentration of Gaussians, and the sample size of a search (Prescott, Zhang and Evans, 2021).

`covariance` is a matrix, or a vector of variances for a diagonal one.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, special

from elbowroom._arguments import budgets, positive, probability, whole
from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError
from elbowroom._norm import Norm, NormLike
from elbowroom.theory.inputs import Interval, covariance_of, sd_along, spectrum


def isoperimetric_bound(covariance: Any, *, risk: float, budget: float, norm: NormLike) -> float:
    """h >= Phi(Phi^-1(risk) + budget / ||Sigma^(1/2)||_p), for p >= 2: Theorem 3.3 as printed.

    The induced norm is exact for p = 2, p = inf and diagonal Sigma. Otherwise it is NP-hard, and the
    Riesz-Thorin bound stands in, which keeps the result sound. `gaussian_concentration` is never weaker.

    Args:
        covariance: Sigma, as a matrix or a vector of variances.
        risk: The measure of the set of errors.
        budget: How far the set is expanded, in the norm.
        norm: p, from 2 to inf.

    Returns:
        A lower bound on h, the least adversarial risk at that risk.

    >>> round(isoperimetric_bound(np.ones(784), risk=0.05, budget=1, norm=math.inf), 4)
    0.2595
    """
    sigma, _, top = _parsed(covariance)
    lp = Norm.of(norm)
    if lp.p < 2:
        raise InputError(f"Theorem 3.3 needs p >= 2, but norm is {lp}. Use gaussian_concentration instead.")
    if sigma.ndim == 1:
        return _expanded(risk, budget, top)
    values, vectors = np.linalg.eigh(sigma)
    row_sum = np.abs((vectors * np.sqrt(values.clip(0))) @ vectors.T).sum(axis=1).max()  # the norm at p = inf
    return _expanded(risk, budget, top ** (2 / lp.p) * row_sum ** (1 - 2 / lp.p))


def gaussian_concentration(covariance: Any, *, risk: float, budget: float, norm: NormLike) -> Interval:
    """h = Phi(Phi^-1(risk) + budget / K), with K = max_w sqrt(w'Sigma w) / ||w||_q.

    h is the least measure of the expansion of a set of measure `risk`. The two ends agree, up to rounding,
    for p = 2, p = inf and diagonal Sigma. Otherwise the lower comes from bounds on K, and the upper is what
    `gaussian_half_space` attains.

    Args:
        covariance: Sigma, as a matrix or a vector of variances.
        risk: The measure of the set of errors.
        budget: How far the set is expanded, in the norm.
        norm: p, from 1 to inf.

    Returns:
        An interval that holds h, with `lower` and `upper`.

    >>> h = gaussian_concentration([[4, 1.5], [1.5, 1]], risk=0.05, budget=1, norm=2)
    >>> round(h.lower, 6), round(h.upper, 6)
    (0.119064, 0.119064)
    """
    sigma, sd, top = _parsed(covariance)
    lp = Norm.of(norm)
    p = lp.p
    if p >= 2:
        most = top ** (2 / p) * sd.max() ** (1 - 2 / p)  # Riesz-Thorin, between p = 2 and p = inf
    elif sigma.ndim == 1:
        most = Norm(2 * p / (2 - p)).length(sd)  # Hoelder's inequality, which is tight here
    else:
        most = len(sd) ** (1 / p - 1 / 2) * top
    attained = sd_along(sigma, _widest(sigma, sd, lp))
    most = max(attained, min(most, lp.length(sd)))
    return Interval(_expanded(risk, budget, most), _expanded(risk, budget, attained))


def gaussian_half_space(
    covariance: Any, *, risk: float, norm: NormLike, mean: Any = 0.0
) -> tuple[FloatArray, float]:
    """(w, b) such that {w.x + b <= 0} has measure `risk` under N(mean, Sigma) and expands least.

    As in Remark 3.4, w is the top eigenvector for p = 2, and an axis for spherical Sigma and p > 2. It is
    optimal among all sets, at every budget, wherever `gaussian_concentration` is exact; elsewhere it is a
    local optimum. ||w||_q = 1.

    Args:
        covariance: Sigma, as a matrix or a vector of variances.
        risk: The measure of the half space.
        norm: p, from 1 to inf.
        mean: One number, or one for each feature.

    Returns:
        The weights w and the intercept b.

    >>> w, b = gaussian_half_space([1, 4], risk=0.05, norm=math.inf)
    >>> w.tolist(), round(b, 3)
    ([0.0, 1.0], 3.29)
    """
    sigma, sd, _ = _parsed(covariance)
    w = _widest(sigma, sd, Norm.of(norm))
    centre = np.asarray(mean, np.float64).ravel()
    if centre.size not in (1, len(w)) or not np.isfinite(centre).all():
        raise InputError(f"mean has {centre.size} values, but needs one or {len(w)}, all finite.")
    return w, float(-np.sum(w * centre) - special.ndtri(probability("risk", risk)) * sd_along(sigma, w))


def half_space_sample_size(n_features: int, *, tolerance: float, confidence: float = 0.95) -> int:
    """The least m with 32 (m + 1)^(n + 1) exp(-m tolerance^2 / 32) <= 1 - confidence: Theorem 4.2.

    With m rows, the best half space's empirical concentration is within `tolerance` of the true one, in both
    risk and adversarial risk. The number is far beyond any data set, so `concentration` certifies its result
    on held-out rows instead.

    Args:
        n_features: n.
        tolerance: The error allowed, between 0 and 1.
        confidence: The probability with which the tolerance holds.

    Returns:
        The number of rows m.

    >>> f"{half_space_sample_size(784, tolerance=0.01):.4g}"
    '5.642e+09'
    """
    tolerance = probability("tolerance", tolerance)

    def gap(log_rows: float) -> float:
        return _tolerance(n_features, math.exp(log_rows), confidence) - tolerance

    if gap(700) > 0:
        raise InputError(f"tolerance is {tolerance:g}, which needs more than 1e300 rows. Raise it.")
    return math.ceil(math.exp(optimize.brentq(gap, 0, 700, xtol=1e-14)))


def half_space_tolerance(n_features: int, *, n_rows: int, confidence: float = 0.95) -> float:
    """sqrt(32 ((n + 1) ln(m + 1) + ln(32 / (1 - confidence))) / m): Theorem 4.2's tolerance with m rows.

    Args:
        n_features: n.
        n_rows: m.
        confidence: The probability with which the tolerance holds.

    Returns:
        The tolerance. At 1 or more, the theorem says nothing.

    >>> round(half_space_tolerance(784, n_rows=60_000), 2)
    2.15
    """
    return _tolerance(n_features, positive("n_rows", n_rows), confidence)


def _tolerance(n_features: int, n_rows: float, confidence: float) -> float:
    growth = (whole("n_features", n_features) + 1) * math.log1p(n_rows)
    return math.sqrt(32 * (growth + math.log(32 / (1 - probability("confidence", confidence)))) / n_rows)


def _expanded(risk: float, budget: float, spread: float) -> float:
    (step,) = budgets([budget])
    return float(special.ndtr(special.ndtri(probability("risk", risk)) + step / spread))


def _parsed(covariance: Any) -> tuple[FloatArray, FloatArray, float]:
    """Sigma (a vector if it is diagonal), each feature's sd, and the largest sd in any direction."""
    sigma = covariance_of(covariance)
    variances = sigma if sigma.ndim == 1 else np.diag(sigma)
    if np.count_nonzero(sigma) == np.count_nonzero(variances):
        sigma = variances
    top = spectrum(sigma).max()
    if np.abs(sigma - sigma.T).max() > 1e-6 * top:
        raise InputError("covariance must be symmetric.")
    return sigma, np.sqrt(variances.clip(0)), math.sqrt(top)


def _widest(sigma: FloatArray, sd: FloatArray, norm: Norm) -> FloatArray:
    """argmax w'Sigma w over ||w||_q = 1, as far as the power method for lp norms (Boyd 1974) finds it.

    It starts from the optima of the cases that have one in closed form.
    """
    starts = [np.eye(1, len(sd), int(sd.argmax()))[0]]
    if norm.p < 2:
        starts.append((sd / sd.max()) ** (2 * (norm.p - 1) / (2 - norm.p)))
    if sigma.ndim == 2:
        starts.append(np.linalg.eigh(sigma)[1][:, -1])
    found = []
    for start in starts:
        w = start / norm.dual.length(start)
        for _ in range(200):
            better = norm.dual.steepest(sigma * w if sigma.ndim == 1 else sigma @ w)
            if sd_along(sigma, better) <= sd_along(sigma, w) * (1 + 1e-13):
                break
            w = better
        found.append(w)
    return max(found, key=partial(sd_along, sigma))
