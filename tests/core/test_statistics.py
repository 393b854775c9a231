import numpy as np
import pytest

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
