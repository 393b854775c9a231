"""Distribution-free intervals, exact ranks and seeding."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray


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
