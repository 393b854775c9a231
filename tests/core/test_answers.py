"""Each result opens with its answer, and each sentence follows from the figures."""

import numpy as np
import pytest
from scipy import stats

import elbowroom as er

LINE = er.LinearModel([1.0])


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
def test_the_median_distance_says_which_rows_it_counts():
    x, labels = [[4.0], [5.0], [6.0], [0.1], [0.2], [0.3]], [1, 1, 1, 0, 0, 0]
    result = er.adversarial_distance(LINE, x, labels=labels)
    assert result.answer() == (
        "Half of the 3 rows that the model gets right change their prediction within an l2 distance of 5."
    )
    assert dict(result.table().rows)["median l2 distance"] == "5"
    assert "with them the median is 0.3." in result.summary()
    assert "such rows are included" in er.adversarial_distance(LINE, x, labels=[0] * 6).summary()


def test_a_search_that_finds_nothing_has_an_answer():
    found = er.adversarial_distance(LINE, [[1.0], [2.0]], bounds=(0.5, 3))
    assert found.answer() == "No change of prediction was found inside [0.5, 3] for any of the 2 rows."


def test_an_attacks_figure_is_given_no_lower_limit():
    x = np.linspace(0.05, 1.95, 20)[:, None] * [1, 0]
    found = er.robust_accuracy(lambda z: 1 * (z[:, 0] > 0), x, [1] * 20, budget=1.4)
    limit = stats.beta.ppf(0.975, 7, 14)
    assert found.table().rows[1] == ("1.4", "at most 30.0%", f"at most {limit:.1%}")
    (_, low), (_, high) = found.plot().collections[0].get_segments()[1]
    assert (low, high) == pytest.approx((0.3, limit))


def test_a_ceiling_that_may_miss_conflicts_is_not_said_to_be_attained():
    x, labels = [[0.0, 0.0], [9.0, 9.0]], [0, 1]
    assert "attains" in er.accuracy_ceiling(x, labels, budget=1).summary()
    stepped = er.accuracy_ceiling(x, labels, budget=1, features=er.Features(step=1)).summary()
    assert "attains" not in stepped and "upper bound" in stepped
