import math

import matplotlib.pyplot as plt
import numpy as np
import pytest

import elbowroom as er
from elbowroom._limits.concentration import METHODS

X = np.random.default_rng(0).standard_normal((600, 5)) * [1, 2, 3, 1, 1]


def figures(x, **settings):
    frame = er.concentration(x, **{"effort": 0.05, **settings}).to_frame()
    return frame[["risk", "adversarial_risk", "upper_bound"]].to_numpy()


@pytest.mark.parametrize("method", ["auto", "half-space", "rectangles"])
def test_8_bit_data_gives_one_answer_in_every_type(method):
    x = np.random.default_rng(0).integers(0, 256, (2000, 6), np.uint8)
    forms = (x, x / 255, x.astype(np.float32) / 255, (x.astype(np.float32) / 255).astype(np.float64))
    first, *others = (figures(form, budget="8/255", method=method) for form in forms)
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("start", range(0, 240, 17))
def test_rows_exactly_8_levels_away_count(dtype, start):
    levels = np.repeat([start, start + 8, start + 9], [200, 100, 700])
    x = levels.astype(dtype) / 255
    assert figures(x, holdout=x, budget=8 / 255, method="half-space")[0, :2].tolist() == [0.2, 0.3]


@pytest.mark.parametrize("method", METHODS)
def test_constant_columns_and_duplicate_rows(method):
    x = np.repeat(np.hstack([X[:150], np.full((150, 3), 7.3)]), 4, axis=0)
    risk, adversarial, _ = figures(x, holdout=x, risk=0.1, budget=0.2, method=method)[0]
    assert 0.1 <= risk <= adversarial < 0.5
    assert round(risk * 600) % 4 == 0


def test_a_region_that_holds_everything_does_not_win_when_every_expansion_does():
    assert figures(np.hstack([np.zeros((600, 2)), X]), budget=1e3, method="half-space")[0, 0] < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_identical_rows(method):
    assert figures(np.full((500, 3), 0.5), risk=0.2, budget=0.1, norm=2, method=method).tolist() == [
        [1, 1, 1]
    ]


@pytest.mark.parametrize("method", ["half-space", "balls", "rectangles", "learned-balls"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1e-60, 0), (1e60, 0), (1, 1e8)])
def test_units_do_not_matter(method, scale, shift):
    settings = {"risk": 0.2, "norm": math.inf if method == "rectangles" else 2, "method": method}
    moved = figures(X * scale + shift, budget=0.5 * scale, **settings)
    np.testing.assert_allclose(moved, figures(X, budget=0.5, **settings), atol=0.03)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(400,), (40, 90)])
def test_one_feature_and_more_features_than_rows(method, shape):
    x = np.random.default_rng(0).standard_normal(shape)
    risk, adversarial, _ = figures(x, risk=0.3, budget=0, norm=1.001, method=method)[0]
    assert risk == adversarial


def test_a_budget_below_the_step_names_the_scale():
    x = np.random.default_rng(0).integers(0, 256, (400, 3))
    with pytest.raises(er.InputError, match="scale=255"):
        er.concentration(x, budget=0.1)
    assert er.concentration(er.Dataset(x, scale=255), budget=0.1).notes == ()


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (X[:1], {}, "1 row.*at least 144 rows"),
        (X, {"risk": 1e-6}, "7,377,756 rows"),
        (X, {"risk": 0.999}, "7,376 rows"),
        (X, {"holdout": X[:9]}, "9 held-out.*72 rows"),
        (X, {"holdout": X[:, :2]}, "holdout has rows of shape"),
        (X, {"risk": 5}, "write 0.05"),
        (X, {"budget": -1}, "at least 0"),
        (X, {"method": "cubes"}, "half-space"),
        (X, {"norm": 0}, "needs p >= 1"),
        (X, {"repeats": 0}, "repeats"),
        (X, {"memory": 100}, "need 1,280"),
        (np.where(np.arange(3000).reshape(600, 5) == 1502, np.nan, X), {}, "row 300, column 2"),
        (X, {"min_uncertainty": 0.2}, "needs soft_labels"),
        (X, {"soft_labels": np.ones((5, 2))}, r"\(600, classes\)"),
        (X, {"soft_labels": -np.ones((600, 2))}, "row 0"),
        (X, {"soft_labels": np.ones((600, 2)), "min_uncertainty": 1.5}, "reached only 1 "),
    ],
)
def test_bad_input_is_explained(x, settings, message):
    with pytest.raises(er.InputError, match=message):
        er.concentration(x, **{"budget": 0.1, **settings})


def test_uncertainty_follows_the_given_labels():
    votes = np.tile([6, 3, 1], (600, 1))
    for labels, expected in [(None, 0.7), (np.full(600, 2), 1.5)]:
        result = er.concentration(X, budget=0.1, soft_labels=votes, labels=labels)
        assert result.estimates[0].uncertainty == pytest.approx(expected)


def test_risks_and_budgets_keep_their_order_and_their_own_answers():
    result = er.concentration(X, risk=[0.3, 0.1], budget=[1, "1/4"], method="exhaustive", repeats=3)
    assert [(e.target_risk, e.budget) for e in result.estimates] == [
        (0.3, 1),
        (0.3, 0.25),
        (0.1, 1),
        (0.1, 0.25),
    ]
    (alone,) = er.concentration(X, risk=0.1, budget=1, method="exhaustive", repeats=3).estimates
    assert alone.adversarial_risk == pytest.approx(result.estimates[2].adversarial_risk, abs=0.005)
    assert alone.adversarial_risk_sd > 0


def test_the_callers_array_is_left_alone():
    x = X.astype(np.float32)
    er.concentration(x, holdout=x, risk=0.2, budget=0.5, norm=2, effort=0.05)
    np.testing.assert_array_equal(x, X.astype(np.float32))


@pytest.mark.parametrize("measure", [er.concentration, er.concentration_curve])
@pytest.mark.parametrize("repeats", [1, 2])
def test_results_are_saved_told_and_drawn(measure, repeats, tmp_path):
    result = measure(X, budget=[0.1, 0.5], repeats=repeats)
    result.save(tmp_path / "result.json")
    loaded = type(result).load(tmp_path / "result.json")
    assert loaded.to_json() == result.to_json()
    assert loaded.to_frame().equals(result.to_frame())
    assert "no ceiling" in repr(loaded)
    ax = loaded.plot()
    assert ax.has_data()
    plt.close(ax.figure)


def test_the_curve_falls_to_the_plain_estimate():
    x = np.random.default_rng(0).standard_normal((6000, 30))
    curve = er.concentration_curve(x, budget=1, sizes=[3000, 30], repeats=3)
    (plain,) = er.concentration(x, budget=1, method="half-space", repeats=3).estimates
    assert curve.sizes.tolist() == [30, 3000]
    assert curve.adversarial_risk[0, 0] > curve.adversarial_risk[0, 1] == plain.adversarial_risk
    with pytest.raises(er.InputError, match="3,000"):
        er.concentration_curve(x, budget=1, sizes=[5000])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("risk", "budget", "p"), [(0.002, 0.5, 1.001), (0.998, 0.5, 1e6), (0.1, 1e300, 2)])
def test_risks_budgets_and_norms_near_their_limits(method, risk, budget, p):
    x = np.random.default_rng(0).standard_normal((8000, 3))
    exact = er.theory.gaussian_concentration(np.ones(3), risk=risk, budget=budget, norm=p).lower
    found, adversarial, bound = figures(x, risk=risk, budget=budget, norm=p, method=method)[0]
    assert found == pytest.approx(risk, abs=0.025)
    assert found <= adversarial
    assert exact <= bound <= 1


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_bound_is_raised_until_it_never_falls_with_the_budget(repeats, monkeypatch):
    x = np.random.default_rng(0).standard_normal((400, 5))
    budgets = np.array([0.22, 0.1, 0.3, 0.14, 0.26, 0.18])
    settings = {"risk": [0.2, 0.05], "budget": budgets, "norm": 2, "method": "half-space", "repeats": repeats}

    def bounds():
        """Shaped (risks, ascending budgets, searches)."""
        single = er.concentration(x, **settings).to_frame().upper_bound
        curve = er.concentration_curve(x, sizes=[50, 200], **settings).upper_bound
        return np.column_stack([single, curve]).reshape(2, 6, 3)[:, budgets.argsort()]

    raised = bounds()
    monkeypatch.setattr(
        "elbowroom._limits.concentration.experiment._raised", lambda estimate, found: estimate
    )
    own = bounds()
    assert (np.diff(own, axis=1) < 0).any()
    assert np.array_equal(raised, np.maximum.accumulate(own, axis=1))


@pytest.mark.parametrize("method", ["balls", "rectangles", "half-space"])
def test_a_region_made_of_rows_is_saved_only_if_asked(method, tmp_path):
    for examples in (False, True):
        result = er.concentration(X, budget=0.1, method=method, effort=0.05, examples=examples)
        result.save(tmp_path / "result.json")
        loaded = er.load_result(tmp_path / "result.json")
        assert (loaded.estimates[0].region is not None) == (examples or method == "half-space")
        assert repr(loaded) == repr(result)
