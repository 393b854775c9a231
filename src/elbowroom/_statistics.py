"""Distribution-free intervals, exact ranks, clusters of repeated rows, and seeding."""

import hashlib
import math
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np
from scipy import special

from elbowroom._arrays import FloatArray, IntArray, LabelArray

# Imhof's integral is smooth in the logarithm of the frequency, where this grid gives five decimals or more.
_LOG_STEP = 0.02
_FREQUENCIES = np.exp(np.arange(-22, 16, _LOG_STEP))
_LOW_FREQUENCY = 0.01
_COARSE = 25  # every so many frequencies, it is checked whether the integrand has died out
_DIED_OUT = 1e-10
_WIDENINGS = 20  # of a root's bracket, fourfold each
_HASHED_BYTES = 2**20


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


def mean_interval(
    values: Any,
    confidence: float,
    least: float = 0.0,
    *,
    clusters: IntArray | None = None,
    weights: FloatArray | None = None,
    largest: int = 1,
) -> tuple[float, float]:
    """A two-sided interval for the mean of values that lie between `least` and 1. See `mean_upper`.

    >>> np.round(mean_interval(np.array([1.0] * 9 + [0.0]), 0.95), 3).tolist()
    [0.555, 0.997]
    >>> np.round(mean_interval(np.repeat([1] * 9 + [0], 5), 0.95, clusters=np.arange(50) // 5), 3).tolist()
    [0.555, 0.997]
    """
    error = (1 - confidence) / 2
    lower = mean_lower(values, least, error, clusters=clusters, weights=weights, largest=largest)
    upper = mean_upper(values, 1.0, error, clusters=clusters, weights=weights, largest=largest)
    return lower, upper


def mean_lower(values: Any, least: float, error: float, **design: Any) -> float:
    """The mirror image of `mean_upper`, for values from `least` up."""
    return 0.0 - mean_upper(-np.asarray(values, float), -least, error, **design)


def mean_upper(
    values: Any,
    top: float,
    error: float,
    repeats: float = 1,
    *,
    clusters: IntArray | None = None,
    weights: FloatArray | None = None,
    largest: int = 1,
) -> float:
    """The 1 - error quantile of sum_g E_g w_g v_g / sum_g E_g w_g, for independent exponential E_g.

    Cluster g has the weight w_g and the mean v_g. One more cluster, as heavy as the heaviest, has the value
    `top`. With equal weights this is Gaffke's (2005) bound, which assumes no distribution, and for zeros and
    ones it is Clopper-Pearson's. Unequal weights enter as in Fay and Feuer (1997).

    Args:
        values: One for each row, none above `top`.
        top: The greatest value that a row can have.
        error: The probability with which the true mean may lie above the limit.
        repeats: Count each cluster so many times, to foresee the limit on a larger sample.
        clusters: Rows with one number are one draw, as `number_copies` gives them. By default all differ.
        weights: What each row counts for in the mean, such as `class_weights`. By default 1.
        largest: The rows in the largest cluster, if the data has one that this part of it lacks.
    """
    means, sizes, seen = _distinct_clusters(np.asarray(values, float), clusters, weights)
    counts = seen * float(repeats)
    heaviest = max(sizes.max(), largest * (1.0 if weights is None else weights.mean()))
    below = means < top
    if not below.any():
        return top
    if (sizes == heaviest).all() and np.count_nonzero(below) == 1:  # two values, so a beta quantile
        bottom = means[below].item()
        share = proportion_upper(counts[~below].sum(), counts.sum(), error)
        return float(bottom + (top - bottom) * share)
    return _ratio_quantile(np.append(means, top), np.append(sizes, heaviest), np.append(counts, 1), error)


def _distinct_clusters(
    values: FloatArray, clusters: IntArray | None, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Each distinct pair of a cluster's mean and its weight, and how many clusters have it."""
    sizes = np.ones(len(values)) if weights is None else weights
    if clusters is not None:
        place = np.unique(clusters, return_inverse=True)[1]
        totals = np.bincount(place, sizes * values)
        sizes = np.bincount(place, sizes).astype(float)
        values = totals / sizes
    pairs, counts = np.unique(values + 1j * sizes, return_counts=True)  # far quicker than along an axis
    return pairs.real, pairs.imag, counts


def _ratio_quantile(means: FloatArray, sizes: FloatArray, counts: FloatArray, error: float) -> float:
    from scipy.optimize import brentq  # slow to import

    def excess(limit: float) -> float:
        return _chance_above_zero(sizes * (means - limit), counts) - error

    total = counts @ sizes
    centre = counts @ (sizes * means) / total
    sd = math.sqrt(counts @ (sizes * (means - centre)) ** 2) / total
    # The inversion fails hundreds of deviations from the centre, so the bracket grows from there.
    for width in sd * 4.0 ** np.arange(1, _WIDENINGS):
        low = max(means.min(), centre - width)
        high = min(means.max(), centre + width)
        if excess(high) < 0 < excess(low):
            return float(brentq(excess, low, high, xtol=1e-9))
    return float(means.max())


def _chance_above_zero(gaps: FloatArray, counts: FloatArray) -> float:
    """P(sum_g E_g gap_g > 0) for exponential E_g, with each gap `counts` times (Imhof, 1961)."""
    gaps = gaps / math.sqrt(counts @ gaps**2)

    def decay(frequencies: FloatArray) -> FloatArray:
        return np.asarray(np.exp(-np.log1p(np.outer(frequencies, gaps) ** 2) @ counts / 2))

    # At low frequencies the first term of each series serves, and the highest have died out.
    low = _FREQUENCIES[_FREQUENCIES < _LOW_FREQUENCY]
    high = _FREQUENCIES[len(low) :]
    high = high[: _COARSE * np.count_nonzero(decay(high[::_COARSE]) > _DIED_OUT)]
    waves = np.sin(low * (counts @ gaps)) @ np.exp(-(low**2) / 2)
    waves += np.sin(np.arctan(np.outer(high, gaps)) @ counts) @ decay(high)
    return float(0.5 + waves * _LOG_STEP / math.pi)


def class_weights(labels: LabelArray) -> FloatArray:
    """A weight for each row, under which every class that has rows weighs the same. Their mean is 1.

    >>> class_weights(np.array(["a", "a", "a", "b"])).round(2).tolist()
    [0.67, 0.67, 0.67, 2.0]
    """
    _, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.asarray(len(labels) / (len(counts) * counts[place]))


def number_copies(*parts: Any) -> IntArray:
    """A number for each row of some `Dataset`s in turn, which rows share if their features are equal.

    Labels play no part, nor do ids that only a model needs. The numbers count up as new rows appear, so
    without copies they are 0, 1, 2... It takes one pass. Rows are told apart by 64-bit hashes, and a
    collision would only join two clusters.

    >>> from elbowroom import Dataset
    >>> number_copies(Dataset([[5.0], [2.0], [5.0]]), Dataset([[7.0], [2.0]])).tolist()
    [0, 1, 0, 2, 1]
    """
    stored_alike = len({(part.features.dtype, part.divisor) for part in parts}) == 1
    fixed = parts[0].fixed
    hashes = np.empty(sum(map(len, parts)), np.int64)
    done = 0
    for part in parts:
        for rows in part.slices(_HASHED_BYTES):
            block = part.stored(rows) if stored_alike else part.read(rows).astype(np.float32)
            if fixed.any():
                block = block[:, ~fixed]
            block = np.ascontiguousarray(block + 0)  # adding 0 drops the sign of a zero
            as_bytes = block.view(f"V{block[0].nbytes}").ravel().tolist()
            hashes[done : done + len(block)] = np.fromiter(map(hash, as_bytes), np.int64)
            done += len(block)
    if np.diff(np.sort(hashes)).all():  # the usual case, in a third of the memory
        return np.arange(len(hashes))
    _, first, place = np.unique(hashes, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[place])


def split_clusters(clusters: IntArray, n_first: int, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """The rows of `n_first` random clusters, and all others. Each side has its clusters in random order.

    >>> [side.tolist() for side in split_clusters(np.array([0, 1, 0, 2, 1]), 1, np.random.default_rng(0))]
    [[3], [0, 2, 1, 4]]
    """
    if (clusters[1:] > clusters[:-1]).all():  # no copies: the same split, in less memory
        order = rng.permutation(len(clusters))
        return order[:n_first], order[n_first:]
    distinct, place = np.unique(clusters, return_inverse=True)
    turn = np.argsort(rng.permutation(len(distinct)))[place]
    order = np.argsort(turn, kind="stable")
    cut = np.count_nonzero(turn < n_first)
    return order[:cut], order[cut:]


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
