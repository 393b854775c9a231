import numpy as np
import pytest

from elbowroom import Dataset
from elbowroom import _statistics as statistics


@pytest.mark.parametrize(
    ("n", "level", "ranks"), [(1000, 0.15, (128, 173)), (1000, 0.015, (8, 24)), (100, 0.015, (0, 5))]
)
def test_reference_ranks(n, level, ranks):
    assert statistics.quantile_ranks(n, level, 0.95) == ranks


def test_reference_clopper_pearson_limits():
    assert statistics.proportion_lower(550, 10_000, 0.025) == pytest.approx(0.050611798, rel=1e-6)
    assert statistics.proportion_upper(620, 10_000, 0.025) == pytest.approx(0.066905508, rel=1e-6)
    assert statistics.proportion_interval(0, 10, 0.95) == pytest.approx((0, 1 - 0.025**0.1))


def test_reference_draw_counts():
    assert [statistics.draws_for_quantile(level, 0.95) for level in (0.15, 0.015, 1e-4)] == [23, 245, 36887]


def test_quantile_interval_covers_at_its_rate():
    draws = np.sort(np.random.default_rng(0).random((4000, 500)))
    low, high = statistics.quantile_ranks(500, 0.1, 0.9)
    assert 0.89 < np.mean((draws[:, low - 1] <= 0.1) & (draws[:, high - 1] >= 0.1)) < 0.94


def test_median_counts_infinite_rows_and_skips_failed_ones():
    assert statistics.median(np.array([1, np.inf, np.inf, np.nan, np.nan])) == np.inf
    assert np.isnan(statistics.median(np.array([np.nan])))


@pytest.mark.parametrize(("k", "n"), [(0, 7), (3, 7), (7, 7), (550, 10_000)])
def test_equal_clusters_give_clopper_pearson_for_the_distinct_rows(k, n):
    hits, exact = np.arange(n) < k, statistics.proportion_interval(k, n, 0.9)
    assert statistics.mean_interval(hits, 0.9) == pytest.approx(exact, abs=1e-12)
    copies = np.tile(np.arange(n), 3)
    assert statistics.mean_interval(hits[copies], 0.9, clusters=copies) == pytest.approx(exact, abs=1e-12)
    nearly_equal = 1 + 1e-9 * (np.arange(n) % 2)  # which takes the general way
    assert statistics.mean_interval(hits, 0.9, weights=nearly_equal) == pytest.approx(exact, abs=2e-5)


@pytest.mark.parametrize("sizes", [[1, 1, 2, 3, 9], [1] * 30 + [400], [1, 2, 3] * 100])
def test_the_limit_is_the_quantile_of_its_formula(sizes):
    rng = np.random.default_rng(0)
    hits, clusters = np.arange(len(sizes)) % 3 == 1, np.repeat(np.arange(len(sizes)), sizes)
    limit = statistics.mean_upper(hits[clusters], 1.0, 0.1, clusters=clusters)
    draws = rng.exponential(size=(10_000, len(sizes) + 1)) * [*sizes, max(sizes)]
    assert np.mean(draws @ [*hits, 1] / draws.sum(axis=1) > limit) == pytest.approx(0.1, abs=0.01)


def test_intervals_cover_with_copies_where_counting_rows_does_not():
    rng, covered = np.random.default_rng(0), []
    for _ in range(120):
        often = rng.random(60) < 0.25  # these rows have 6 copies, and are right less often
        right = rng.random(60) < np.where(often, 0.6, 0.9)
        clusters = np.repeat(np.arange(60), np.where(often, 6, 1))
        intervals = [statistics.mean_interval(right[clusters], 0.9, clusters=c) for c in (clusters, None)]
        covered.append([low <= (1.5 * 0.6 + 0.75 * 0.9) / 2.25 <= high for low, high in intervals])
    clustered, naive = np.mean(covered, axis=0)
    assert clustered >= 0.9 and naive < 0.75


@pytest.mark.parametrize("rates", [(0.95, 0.3, 0.6), (0.9, 0.9, 0.9)])
def test_intervals_cover_a_balanced_share(rates):
    rng, labels = np.random.default_rng(1), np.repeat([0, 1, 2], [300, 10, 40])
    weights, draws = statistics.class_weights(labels), rng.random((100, 350)) < np.array(rates)[labels]
    low, high = np.array([statistics.mean_interval(right, 0.9, weights=weights) for right in draws]).T
    assert np.mean(low > np.mean(rates)) <= 0.05 and np.mean(high < np.mean(rates)) <= 0.05
    assert np.mean(high - low) < 0.35


def test_a_large_cluster_elsewhere_widens_the_interval():
    right = np.ones(100)
    assert (
        statistics.mean_interval(right, 0.9, largest=100)[0] < 0.5 < statistics.mean_interval(right, 0.9)[0]
    )


def test_copies_are_found_across_types_and_stay_on_one_side():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (500, 2, 2)).astype(np.uint8) * 120
    numbers = statistics.number_copies(Dataset(x[:300]), Dataset(np.float32(x[300:] / 255)))
    assert ((numbers[:, None] == numbers) == (x[:, None] == x).all(axis=(2, 3))).all()
    first, rest = statistics.split_clusters(numbers, 30, rng)
    assert sorted([*first, *rest]) == list(range(500))
    assert len(set(numbers[first])) == 30 and not set(numbers[first]) & set(numbers[rest])
    assert statistics.number_copies(Dataset([0.0, -0.0, 1e9, 1e9 + 1])).tolist() == [0, 0, 1, 2]
