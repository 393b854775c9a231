"""Concentration of Gaussians, and the sample size of a search (Prescott, Zhang and Evans, 2021).

`covariance` is a matrix, or a vector of variances for a diagonal one.
"""

import math
from typing import Any

import numpy as np
from scipy import optimize, special

from elbowroom._arguments import budgets, positive, probability, whole
from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError
from elbowroom._norm import Norm, NormLike
from elbowroom.theory.inputs import Interval, covariance_of, spectrum


def isoperimetric_bound(covariance: Any, *, risk: float, budget: float, norm: NormLike) -> float:
    """h >= Phi(Phi^-1(risk) + budget / ||Sigma^(1/2)||_p), for p >= 2: Theorem 3.3 as printed.

    The induced norm is exact for p = 2, p = inf and diagonal Sigma. Otherwise it is NP-hard, and the
    Riesz-Thorin bound stands in, which keeps the result sound. `gaussian_concentration` is never weaker.

    >>> round(isoperimetric_bound(np.ones(784), risk=0.05, budget=1, norm=math.inf), 4)
    0.2595
    """
    sigma, lp = _Covariance(covariance), Norm.of(norm)
    if lp.p < 2:
        raise InputError(f"Theorem 3.3 needs p >= 2, but norm is {lp}. Use gaussian_concentration instead.")
    share = 2 / lp.p
    return _expanded(risk, budget, sigma.top**share * sigma.root_row_sum() ** (1 - share))


def gaussian_concentration(covariance: Any, *, risk: float, budget: float, norm: NormLike) -> Interval:
    """h = Phi(Phi^-1(risk) + budget / K), with K = max_w sqrt(w'Sigma w) / ||w||_q.

    h is the least measure of the expansion of a set of measure `risk`. The two ends agree, up to rounding,
    for p = 2, p = inf and diagonal Sigma. Otherwise the lower comes from bounds on K, and the upper is what
    `gaussian_half_space` attains.

    >>> h = gaussian_concentration([[4, 1.5], [1.5, 1]], risk=0.05, budget=1, norm=2)
    >>> round(h.lower, 6), round(h.upper, 6)
    (0.119064, 0.119064)
    """
    sigma, lp = _Covariance(covariance), Norm.of(norm)
    p, sd = lp.p, sigma.sd
    if p >= 2:
        most = sigma.top ** (2 / p) * sd.max() ** (1 - 2 / p)
    elif sigma.matrix is None:
        most = Norm(2 * p / (2 - p)).length(sd)  # Hoelder's inequality, which is tight here
    else:
        most = len(sd) ** (1 / p - 1 / 2) * sigma.top
    attained = sigma.spread(_widest(sigma, lp))
    most = max(attained, min(most, lp.length(sd)))
    return Interval(_expanded(risk, budget, most), _expanded(risk, budget, attained))


def gaussian_half_space(
    covariance: Any, *, risk: float, norm: NormLike, mean: Any = 0.0
) -> tuple[FloatArray, float]:
    """(w, b) such that {w.x + b <= 0} has measure `risk` under N(mean, Sigma) and expands least.

    As in Remark 3.4, w is the top eigenvector for p = 2, and an axis for spherical Sigma and p > 2. It is
    optimal among all sets, at every budget, wherever `gaussian_concentration` is exact; elsewhere it is a
    local optimum. ||w||_q = 1.

    >>> w, b = gaussian_half_space([1, 4], risk=0.05, norm=math.inf)
    >>> w.tolist(), round(b, 3)
    ([0.0, 1.0], 3.29)
    """
    sigma = _Covariance(covariance)
    w, centre = _widest(sigma, Norm.of(norm)), np.asarray(mean, np.float64).ravel()
    if centre.size not in (1, len(w)) or not np.isfinite(centre).all():
        raise InputError(f"mean has {centre.size} values, but needs one or {len(w)}, all finite.")
    return w, float(-np.sum(w * centre) - special.ndtri(probability("risk", risk)) * sigma.spread(w))


def half_space_sample_size(n_features: int, *, tolerance: float, confidence: float = 0.95) -> int:
    """The least m with 32 (m + 1)^(n + 1) exp(-m tolerance^2 / 32) <= 1 - confidence: Theorem 4.2.

    With m rows, the best half space's empirical concentration is within `tolerance` of the true one, in both
    risk and adversarial risk. The number is far beyond any data set, so `concentration` certifies its result
    on held-out rows instead.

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

    At 1 or more, the theorem says nothing.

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


class _Covariance:
    """A checked covariance. `matrix` is None when it is diagonal, and `top` is sqrt(largest eigenvalue)."""

    def __init__(self, covariance: Any) -> None:
        given = covariance_of(covariance)
        variances = given if given.ndim == 1 else np.diag(given)
        self.matrix = None if np.count_nonzero(given) == np.count_nonzero(variances) else given
        self.top = math.sqrt(spectrum(variances if self.matrix is None else given).max())
        if np.abs(given - given.T).max() > 1e-6 * self.top**2:
            raise InputError("covariance must be symmetric.")
        self.sd = np.sqrt(variances.clip(0))

    def times(self, w: FloatArray) -> FloatArray:
        return self.sd**2 * w if self.matrix is None else self.matrix @ w

    def spread(self, w: FloatArray) -> float:
        return math.sqrt(max(0, w @ self.times(w)))

    def root_row_sum(self) -> float:
        """||Sigma^(1/2)||_inf."""
        if self.matrix is None:
            return self.top
        values, vectors = np.linalg.eigh(self.matrix)
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        return float(np.abs(root).sum(axis=1).max())


def _widest(sigma: _Covariance, norm: Norm) -> FloatArray:
    """The w with ||w||_q = 1 and the largest w'Sigma w that power iteration finds from the known optima."""
    starts = [1.0 * (np.arange(len(sigma.sd)) == sigma.sd.argmax())]
    if norm.p < 2:
        starts.append((sigma.sd / sigma.sd.max()) ** (2 * (norm.p - 1) / (2 - norm.p)))
    if sigma.matrix is not None:
        starts.append(np.linalg.eigh(sigma.matrix)[1][:, -1])
    found = []
    for start in starts:
        w = start / norm.dual.length(start)
        for _ in range(200):
            better = norm.dual.steepest(sigma.times(w))
            if sigma.spread(better) <= sigma.spread(w) * (1 + 1e-13):
                break
            w = better
        found.append(w)
    return max(found, key=sigma.spread)
