"""Rare classes and groups, against closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

import elbowroom as er
from elbowroom._results.groups import RowSet

MODEL = er.LinearModel([1.0], -1.2)


def rare_class(n=1000, seed=0):
    """One row in ten is of class 1. Also each row's signed distance to the model's boundary."""
    labels = (np.arange(n) % 10 == 0).astype(int)
    x = np.random.default_rng(seed).standard_normal(n) + 2 * labels
    return x[:, None], labels, (2 * labels - 1) * (x - 1.2)


def test_balanced_shares_are_the_means_of_the_classes(tmp_path):
    x, labels, margin = rare_class()
    found = er.robust_accuracy(MODEL, x, labels, budget=[0.3, 1], balanced=True)
    assert found.accuracy == pytest.approx(balanced_accuracy_score(labels, x[:, 0] > 1.2))
    by_class = np.array([[np.mean(margin[labels == k] > size) for size in (0.3, 1)] for k in (0, 1)])
    assert found.upper == pytest.approx(by_class.mean(axis=0)) == found.lower
    frame = found.by_class()
    assert frame["upper"].tolist() == pytest.approx(by_class.ravel())
    exact = binomtest(round(100 * by_class[1, 0]), 100).proportion_ci()
    assert frame.loc[2, ["lower_limit", "upper_limit"]].tolist() == pytest.approx(list(exact))
    found.save(tmp_path / "saved.json")
    assert repr(er.load_result(tmp_path / "saved.json")) == repr(found)


@pytest.mark.parametrize(
    ("counts", "shares"),
    [((270, 30), (0.99, 0.5)), ((500, 40), (1.0, 0.08)), ((200, 25, 25, 3), (0.9, 0.1, 0.97, 0.5))],
)
def test_a_balanced_interval_covers_and_is_narrow(counts, shares):
    classes = np.repeat(np.arange(len(counts)), counts)
    rng = np.random.default_rng(0)
    rows = RowSet(np.arange(len(classes)), classes.astype(str), None, True, 0.9)
    # Every likely count of right rows in the second class, each with its chance and a draw of the others.
    second = binom(counts[1], shares[1])
    hits = rng.binomial(counts, shares, (int(second.ppf(0.999)) + 1, len(counts)))
    hits[:, 1] = np.arange(len(hits))
    chances = second.pmf(hits[:, 1])
    places = np.concatenate([np.arange(n) for n in counts])
    lower, upper = rows.interval(places[:, None] < hits.T[classes])
    truth = np.mean(shares)
    assert chances @ (lower > truth) <= 0.05 and chances @ (upper < truth) <= 0.05
    if len(counts) == 2:  # about half as wide as the rare class's own interval
        own = binomtest(round(counts[1] * shares[1]), counts[1]).proportion_ci(0.9)
        assert chances @ (upper - lower) < 0.8 * (own.high - own.low)


def test_a_balanced_result_gives_intervals_for_its_own_shares_only():
    found = er.robust_accuracy(MODEL, *rare_class(300)[:2], balanced=True)
    assert np.diff(found.interval(found.accuracy)) > 0.1  # 30 rows make half of it
    with pytest.raises(er.InputError, match="must be this result's"):
        found.interval(0.123)


def test_groups_have_their_own_shares():
    x, labels, margin = rare_class()
    region = pd.Series(np.resize(["north", "south", None], 1000))
    frame = er.robust_accuracy(MODEL, x, labels, budget=0.5).by(region).set_index("group")
    assert frame["upper"].to_dict() == pytest.approx(
        pd.Series(margin > 0.5).groupby(region.fillna("(empty)")).mean().to_dict()
    )
    assert er.robust_accuracy(MODEL, x, labels).by(region)["upper"].iloc[1] == np.mean(margin[::3] > 0)


def test_an_answer_names_the_worst_class_only_where_one_could_hide():
    x, labels, margin = rare_class()
    answer = er.robust_accuracy(MODEL, x, labels, budget=0.5).answer()
    assert f"The worst class is 1: the model is right on {np.mean(margin[::10] > 0):.1%} of its 100" in answer
    assert "worst class" not in er.robust_accuracy(MODEL, x[:100], labels[:100], budget=0.5).answer()


def test_a_regressor_has_no_classes_to_balance():
    model = er.load_model(lambda x: x[:, 0], tolerance=1)
    with pytest.raises(er.InputError, match="weighs classes"):
        er.robust_accuracy(model, [[0.5], [1.5]], [0.4, 1.2], balanced=True)


def test_features_are_ranked_only_from_changes_within_the_budget():
    frame = pd.DataFrame({"near": [0.1, 5.5, 5.5, -1.5], "far": [5.5, 2.5, -2.5, 5.5]})
    labels = np.array([1, 1, 0, 0])
    corners = pd.DataFrame({"near": [1.0, 1, -1, -1], "far": [1.0, -1, 1, -1]})
    model = DecisionTreeClassifier().fit(corners, [1, 0, 0, 0])
    assert er.robust_accuracy(model, frame, labels, budget=0.5).feature_ranking().index.tolist() == ["near"]
    assert er.robust_accuracy(model, frame, labels, budget=0.01).feature_ranking().empty
