"""Statuses, robust accuracy, arguments and long runs."""

import math

import numpy as np
import pytest

import elbowroom as er

MODEL = er.LinearModel([1.0, 0.0], -0.5)
X = np.array([[0.0, 0.3], [0.25, 0.1], [0.625, 0.9], [1.0, 0.2]])


def test_a_wrong_row_keeps_its_distance_and_counts_against_robust_accuracy():
    result = er.adversarial_distance(MODEL, X, labels=[0, 0, 1, 0])
    np.testing.assert_allclose(result.distance, [0.5, 0.25, 0.125, 0.5])
    assert list(result.correct) == [True, True, True, False]
    assert list(result.robust_accuracy([0, "1/8", 0.3, 0.5])) == [0.75, 0.5, 0.25, 0]
    assert result.robust_accuracy(0.2) == 0.5
    line = result.plot().lines[0]
    assert list(line.get_ydata()[:4]) == [0.75, 0.5, 0.25, 0]
    assert list(result.to_frame().label) == [0, 0, 1, 0]


def test_robust_accuracy_asks_for_labels():
    with pytest.raises(er.InputError, match="labels="):
        er.adversarial_distance(MODEL, X).robust_accuracy(0.1)


def test_a_boundary_outside_the_bounds_is_not_found_and_stays_in_the_summary():
    result = er.adversarial_distance(MODEL, X[:2], bounds=(0, 0.4), labels=[0, 0])
    assert list(result.distance) == [math.inf] * 2 and list(result.status) == ["not found"] * 2
    assert "2 of 2 rows" in result.summary() and result.robust_accuracy(100) == 1


def test_a_row_on_the_boundary_is_at_distance_zero_with_a_point_that_flips():
    result = er.adversarial_distance(MODEL, [[0.5, 0.5]])
    assert result.distance[0] == 0 and result.status[0] == "exact" and 0.5 < result.point[0, 0] < 0.5 + 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": 0.5}, "p >= 1"),
        ({"effort": 0}, "effort is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"bounds": (0, 0.5)}, "outside the bounds"),
        ({"bounds": (1, 0)}, "lower below upper"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(er.InputError, match=message):
        er.adversarial_distance(MODEL, X, **options)


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path):
    x, seen = np.random.default_rng(0).random((600, 2)), {"rows": 0, "limit": math.inf}

    def model(z):
        seen["rows"] += len(z)
        if seen["rows"] > seen["limit"]:
            raise KeyboardInterrupt
        return z.sum(axis=1) > 1

    whole = er.adversarial_distance(model, x, effort=0.05)
    needed = seen["rows"]
    seen.update(rows=0, limit=0.95 * needed)
    with pytest.raises(KeyboardInterrupt):
        er.adversarial_distance(model, x, effort=0.05, checkpoint=tmp_path)
    seen.update(rows=0, limit=0.6 * needed)
    resumed = er.adversarial_distance(model, x, effort=0.05, checkpoint=tmp_path)
    np.testing.assert_array_equal(resumed.point, whole.point)


def test_rows_in_their_target_class_are_safe_and_stay_out_of_the_median():
    result = er.adversarial_distance(MODEL, X, labels=[0, 0, 1, 1], target=1)
    direct = er.robust_accuracy(MODEL, X, [0, 0, 1, 1], budget=[0, 0.3], target=1)
    assert list(result.robust_accuracy([0, 0.3])) == list(direct.upper) == [1, 0.75]
    assert result.plot().lines[0].get_ydata()[-1] == 0.5
    assert "Half of the other 2 rows reach their target within an l2 distance of 0.25" in result.summary()
    assert (
        "exact"
        not in er.adversarial_distance(
            lambda x: x[:, 0] > 0.5, X, target=1, bounds=(0, 1), features=er.Features(frozen=[0]), effort=0.01
        ).summary()
    )
    assert "target already" in repr(er.adversarial_distance(MODEL, X[2:], target=1))
