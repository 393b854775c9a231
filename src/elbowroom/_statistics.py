"""Distribution-free intervals, exact ranks and seeding."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray

# Imhof's integral is smooth in the logarithm of the frequency, where this grid gives five decimals or more.
_LOG_STEP = 0.02
_FREQUENCIES = np.exp(np.arange(-22, 16, _LOG_STEP))


def rank_of(fraction: float, n: int) -> int:
    """ceil(fraction * n), within 1..n, unmoved by float rounding.

    >>> rank_of(0.07, 100)
    7
    """
    return min(n, max(1, math.ceil(fraction * n * (1 - 1e-12))))


def proportion_lower(k: Any, n: Any, error: float) -> Any:
    """Clopper-Pearson lower limit for k successes in n, too high with probability at most `error`."""
    return np.where(k > 0, special.betaincinv(np.where(k > 0, k, 1), n - k + 1, error), 0.0)[()]


def proportion_upper(k: Any, n: Any, error: float) -> Any:
    """Clopper-Pearson upper limit for k successes in n, too low with probability at most `error`."""
    return np.where(k < n, special.betainccinv(k + 1, np.where(k < n, n - k, 1), error), 1.0)[()]


def proportion_interval(k: Any, n: Any, confidence: float) -> tuple[Any, Any]:
    """The two-sided Clopper-Pearson interval."""
    error = (1 - confidence) / 2
    return proportion_lower(k, n, error), proportion_upper(k, n, error)


def mean_interval(values: FloatArray, confidence: float, least: float = 0.0) -> tuple[float, float]:
    """A two-sided interval for the mean of independent values that lie between `least` and 1.

    Each limit is a quantile of the mean under uniform random weights, with one more value at that end of
    the range (Gaffke's bound). It assumes no distribution, and for zeros and ones it is Clopper-Pearson's.

    >>> np.round(mean_interval(np.array([1.0] * 9 + [0.0]), 0.95), 3).tolist()
    [0.555, 0.997]
    """
    error = (1 - confidence) / 2
    return 0.0 - mean_upper(-values, -least, error), mean_upper(values, 1.0, error)


def mean_upper(values: FloatArray, top: float, error: float, repeats: float = 1) -> float:
    """The upper end of `mean_interval`, for values up to `top`, or for so many `repeats` of them."""
    from scipy.optimize import brentq  # slow to import

    atoms, counts = np.unique(np.append(values, top), return_counts=True)
    if len(atoms) == 1:
        return top
    counts = counts * repeats - (repeats - 1) * (atoms == top)

    def excess(limit: float) -> float:
        """P(sum_i E_i (x_i - limit) > 0) - error, for exponential E_i, by Imhof's inversion."""
        gaps = atoms - limit
        terms = np.outer(_FREQUENCIES, gaps / math.sqrt(counts @ gaps**2))
        waves = np.sin(np.arctan(terms) @ counts) * np.exp(-np.log1p(terms**2) @ counts / 2)
        return float(0.5 + waves.sum() * _LOG_STEP / math.pi - error)

    mean = counts @ atoms / counts.sum()
    sd = math.sqrt(counts @ (atoms - mean) ** 2) / counts.sum()
    # The weighted mean is log-concave, so it passes this with less than the error's probability.
    far = min(top, mean + sd * (1 - math.log(error)))
    return far if excess(far) >= 0 else float(brentq(excess, mean - sd, far, xtol=1e-10))


def quantile_ranks(n: int, level: float, confidence: float) -> tuple[int, int]:
    """Ranks (l, u) with P(T_(l) <= quantile <= T_(u)) >= confidence, each side taking half the error.

    Ranks count from 1; rank 0 stands for the least possible value and rank n + 1 for inf.

    >>> quantile_ranks(1000, 0.15, 0.95)
    (128, 173)
    """

    def cdf(k: int) -> float:
        return float(special.bdtr(k, n, level))

    error, counts = (1 - confidence) / 2, range(n + 1)
    return bisect_right(counts, error, key=cdf), bisect_left(counts, 1 - error, key=cdf) + 1


def draws_for_quantile(level: float, confidence: float) -> int:
    """The least n for which `quantile_ranks` gives both ends from the sample.

    >>> draws_for_quantile(0.015, 0.95)
    245
    """
    return math.ceil(math.log((1 - confidence) / 2) / math.log1p(-min(level, 1 - level)))


def median(values: FloatArray) -> float:
    """The lower median, which stays meaningful when some values are inf. NaN (a failed row) is skipped."""
    known = np.sort(values[~np.isnan(values)])
    return float(known[(len(known) - 1) // 2]) if len(known) else math.nan


def row_generator(seed: int, row: FloatArray, stream: int = 0) -> np.random.Generator:
    """Randomness that depends on the seed and the row's values, not on its position or its batch."""
    digest = hashlib.blake2b((row.astype(np.float32) + np.float32(0)).tobytes(), digest_size=8).digest()
    return np.random.Generator(np.random.SFC64([seed, stream, int.from_bytes(digest, "little")]))
