import html
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import elbowroom as er
from elbowroom._audit import sampling

RNG = np.random.default_rng(0)
LABELS = RNG.integers(2, size=2000)
X = RNG.standard_normal((2000, 2)) * [1, 0.01] + np.outer(2 * LABELS - 1, [3, 0.05])
BEST, FRAGILE = er.LinearModel([1.0, 0.0]), er.LinearModel([0.0, 1.0])


def test_figures_match_two_gaussians():
    found = er.audit(BEST, X, labels=LABELS, budget=[2, 3], sample=2000, risk=0.05)
    exact = stats.norm.cdf([1, 0])
    lower, upper = found.robust_interval()
    assert ((lower < exact) & (exact < upper)).all()
    assert (found.robust_accuracy <= found.ceiling.ceiling).all()
    np.testing.assert_allclose(found.ceiling.ceiling, exact, atol=0.04)
    assert found.limit.tolist() == ["data", "data"]
    assert found.accuracy == np.mean((X[:, 0] > 0) == LABELS)


def test_a_fragile_model_is_named_as_the_limit():
    found = er.audit(FRAGILE, X, labels=LABELS, budget=[0, 0.5], sample=50)
    assert found.limit.tolist() == ["neither", "model"]
    assert "The model is the limit at a budget of 0.5" in found.summary()


def test_concentration_is_estimated_at_the_models_error_rate():
    found = er.audit(er.LinearModel([1.0, 0.0], 2), X, labels=LABELS, budget=1, sample=50)
    assert found.concentration.estimates[0].target_risk == pytest.approx(np.mean((X[:, 0] > -2) != LABELS))


def test_row_numbers_refer_to_the_whole_data():
    found = er.audit(BEST, X, labels=LABELS, sample=30)
    np.testing.assert_allclose(found.distance.distance, np.abs(X[found.rows, 0]))
    np.testing.assert_array_equal(found.examples[0].original, X[found.examples[0].row])
    np.testing.assert_array_equal(found.pair_inputs[0], X[found.ceiling.pair_rows[0]])
    assert any("were chosen" in note for note in found.notes)


@pytest.mark.parametrize(
    ("model", "labels", "topics"),
    [
        (None, None, {"Concentration"}),
        (None, LABELS, {"Floor", "Ceiling", "Concentration"}),
        (BEST, None, {"Worst case", "Random noise", "Theory", "Bits", "Concentration"}),
    ],
)
def test_what_cannot_be_measured_is_left_out(model, labels, topics):
    assert set(er.audit(model, X, labels=labels, sample=5).findings()) == topics


def test_a_few_rows_still_get_the_models_figures():
    found = er.audit(BEST, X[:3], labels=LABELS[:3])
    assert found.concentration is None and len(found.distance.distance) == 3
    assert any("Concentration was not estimated" in note for note in found.notes)


def test_a_constant_model_is_never_given_zero():
    found = er.audit(lambda x: np.zeros(len(x), int), X, labels=LABELS, sample=3)
    assert np.isinf(found.distance.distance).all() and np.isinf(found.noise.radius).all()
    assert found.robust_accuracy == pytest.approx(np.mean(LABELS[found.rows] == 0))
    assert "no change of prediction was found" in found.summary()


def test_a_searched_model_gets_the_figure_of_robust_accuracy():
    def model(x):
        return 1 * (x[:, 0] + 30 * x[:, 1] + np.sin(3 * x[:, 0]) > 0)

    asked = {"budget": [0.05, 0.15], "effort": 0.05}
    found = er.audit(model, X[:12], labels=LABELS[:12], fast=True, **asked)
    assert 0 < found.robust_accuracy[1] < found.robust_accuracy[0]
    assert np.array_equal(found.scored.broken, er.robust_accuracy(model, X[:12], LABELS[:12], **asked).broken)


def test_rows_that_no_part_can_afford_are_never_read(monkeypatch):
    few = {"ceiling_rows": 300, "held_out_rows": 100, "training_values": 0}
    few |= {"concentration_rows": 300, "concentration_values": 0}
    monkeypatch.setattr(sampling, "ALLOWANCES", replace(sampling.ALLOWANCES, **few))
    x = X.copy()
    x[np.random.default_rng(0).permutation(len(X))[400:]] = 1000  # outside the bounds
    found = er.audit(BEST, x, labels=LABELS, bounds=(-10, 10), budget=3, sample=5, effort=0.1)
    assert found.n_rows == len(X) and found.ceiling.n_rows == 300
    np.testing.assert_allclose(found.distance.distance, np.abs(X[found.rows, 0]))
    np.testing.assert_array_equal(found.pair_inputs[0], X[found.ceiling.pair_rows[0]])


def test_labels_that_are_measurements_leave_out_the_floor_and_the_ceiling():
    found = er.audit(None, X[:500], labels=100 + X[:500, 0], budget=0.1, effort=0.1)
    assert found.floor is None and found.ceiling is None and found.concentration is not None
    assert any("so they are left out" in note for note in found.notes)


@pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")
@pytest.mark.parametrize("kind", ["regressor", "tags"])
def test_a_model_without_classes_is_audited_by_its_criterion(kind, tmp_path):
    x = X[:200]
    if kind == "regressor":
        labels = 200 + 2 * x[:, 0] + np.random.default_rng(0).uniform(-1.2, 1.2, len(x))
        model = er.load_model(LinearRegression().fit(x, 200 + 2 * x[:, 0]), tolerance=1)
        spare = (1 - np.abs(labels - 200 - 2 * x[:, 0])) / 2
    else:
        labels = np.stack([x[:, 0] > 0, x[:, 0] > 3], axis=1).astype(int)
        model = er.load_model(lambda x: x[:, :1] - [0, 3], decision="each")
        spare = np.abs(x[:, :1] - [0, 3]).min(axis=1)
    found = er.audit(model, x, labels=labels, budget=0.3, sample=8, effort=0.1)
    assert found.robust_accuracy[0] == np.mean(spare[found.rows] > 0.3)
    assert found.floor is None and found.ceiling is None
    example = found.examples[0]
    assert example.reached != example.predicted != example.noisy_predicted
    er.write_report(found, tmp_path / "report.html")
    assert html.escape(found.answer()) in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_several_models_are_sent_to_compare():
    with pytest.raises(er.InputError, match="use compare"):
        er.audit([BEST, FRAGILE], X, labels=LABELS)


def test_the_frame_tells_a_bracket_from_an_interval():
    kinds = (
        er.audit(BEST, X[:200], labels=LABELS[:200], budget=2, sample=5, effort=0.1).to_frame().attrs["kinds"]
    )
    assert (kinds["robust_accuracy"], kinds["lower"]) == ("exact", "lower confidence limit")
    assert er.adversarial_distance(BEST, X[:2]).to_frame().attrs["kinds"]["lower"] == "lower bound"


def test_a_budget_of_zero_leaves_the_clean_accuracy_even_at_a_tie():
    x, labels = [[-1.0], [0], [1], [2]] * 10, [0, 0, 1, 1] * 10
    found = er.audit(er.LinearModel([1.0]), x, labels=labels, budget=0, effort=0.1)
    assert found.accuracy == found.robust_accuracy[0] == 1
