"""`robust_accuracy`, on models whose distances are known."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import elbowroom as er
from elbowroom._norm import Norm

RNG = np.random.default_rng(0)
W, X = RNG.standard_normal((4, 30)), RNG.random((60, 30))
B = -W.sum(axis=1) / 2
LABELS = np.where(np.arange(60) % 6, (X @ W.T + B).argmax(axis=1), (X @ W.T + B).argmin(axis=1))
LINEAR = er.LinearModel(W, B)


def network():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(30, 4)
    layer.weight.data, layer.bias.data = torch.tensor(W).float(), torch.tensor(B).float()
    return layer


def truth(p, **options):
    """Budgets midway in the widest gaps near the quartiles, and the rows that are broken at each."""
    distance = er.adversarial_distance(LINEAR, X, norm=p, bounds=(0, 1), **options).distance
    ranked = np.sort(distance[(distance > 0) & np.isfinite(distance)])
    parts = [ranked[k : k + 10] for k in (5, 18, 30)]
    budgets = [np.sqrt(v[1:] * v[:-1])[np.argmax(v[1:] / v[:-1])] for v in parts]
    return budgets, (np.arange(60) % 6 == 0)[:, None] | (distance[:, None] <= budgets)


@pytest.mark.parametrize("p", [1, 1.5, 2, 4, math.inf])
@pytest.mark.parametrize("method", ["linear", "gradients", "scores"])
def test_the_broken_rows_are_those_within_each_budget(method, p):
    model = {"linear": lambda: LINEAR, "gradients": network, "scores": lambda: lambda x: x @ W.T + B}[
        method
    ]()
    budgets, broken = truth(p)
    found = er.robust_accuracy(model, X, LABELS, budget=budgets, norm=p, bounds=(0, 1))
    assert (found.broken == broken).all() and found.accuracy == 50 / 60
    assert (found.proved == (~broken & (method == "linear"))).all()
    assert found.upper.tolist() == (~broken).mean(axis=0).tolist()
    assert (found.queries[~found.correct] == 1).all()
    points = found.point[broken[:, -1]]
    assert ((points @ W.T + B).argmax(axis=1) != LABELS[broken[:, -1]]).all()
    assert points.min() >= 0 and points.max() <= 1
    lengths = Norm(p).length(found.point - X)[:, None]
    assert (lengths <= np.array(budgets) * (1 + 1e-6 * (method == "linear")))[broken].all()


def test_passes_go_where_the_answer_is_in_doubt():
    distance = er.adversarial_distance(LINEAR, X).distance
    budget = 0.999 * np.sort(distance[np.arange(60) % 6 > 0])[25]  # just short of one right row
    found = er.robust_accuracy(network(), X, LABELS, budget=budget)
    easy, near, far = (
        found.queries[found.correct & (low < distance / budget) & (distance / budget < high)].mean()
        for low, high in [(0, 0.5), (1, 1.002), (2.5, 99)]
    )
    assert easy < 12 < far < 140 < near / 2


def test_a_target_breaks_only_the_rows_that_reach_it():
    budgets, broken = truth(2, target=1)
    found = er.robust_accuracy(network(), X, LABELS, budget=budgets, bounds=(0, 1), target=1)
    assert (found.broken == broken & ~(found.correct & (LABELS == 1))[:, None]).all()


@pytest.mark.slow
def test_8_bit_rows_get_bounds_and_whole_levels():
    x = np.rint(255 * X).astype(np.uint8)
    options = {"budget": ["3/255", 0.03], "norm": "inf", "features": er.Features(step=1 / 255)}
    exact, found = (er.robust_accuracy(model, x, LABELS, **options) for model in (LINEAR, network()))
    assert (found.broken == exact.broken).all() and (exact.lower == exact.upper).all()
    assert exact.upper[1] == er.robust_accuracy(LINEAR, x, LABELS, budget="7/255", norm="inf").upper[0]
    assert "inside [0, 1]" in found.summary() and "3/255" in found.table().text()


def test_a_distance_keeps_images_inside_their_range():
    model, image = er.LinearModel([-1.0, 1.0], 0.5), np.array([[[0], [0]]], np.uint8)
    assert er.adversarial_distance(model, image).distance == pytest.approx(0.5)
    assert er.adversarial_distance(model, image, bounds=(-np.inf, np.inf)).distance == pytest.approx(0.5**1.5)


@pytest.mark.parametrize("budget", ["8/255", 8 / 255, "0.5 / 255"])
def test_a_budget_in_levels_needs_its_norm(budget):
    with pytest.raises(er.InputError, match="usually means l-inf"):
        er.robust_accuracy(LINEAR, X, LABELS, budget=budget)
    assert er.robust_accuracy(LINEAR, X, LABELS, budget=budget, norm=2).norm == 2


def test_without_a_budget_a_row_costs_one_pass():
    found = er.robust_accuracy(network(), X, LABELS)
    assert found.accuracy == 50 / 60 and found.queries.max() == 1 and found.broken.shape == (60, 0)
    assert found.point is None and found.given is None
    with pytest.raises(er.InputError, match="no labels"):
        er.robust_accuracy(LINEAR, X)


def test_a_row_on_which_the_model_fails_counts_as_broken():
    def model(x):
        return np.where((x == X[1]).all(axis=1)[:, None], np.nan, x @ W.T + B)

    with pytest.warns(er.ElbowroomWarning, match="failed on 1 row"):
        found = er.robust_accuracy(model, X[:5], LABELS[:5], budget=[0, 1e-6], effort=0.05)
    assert found.broken.T.tolist() == [[True, True, False, False, False]] * 2
    assert found.proved[:, 0].sum() == 3 and "count as broken" in found.summary()


def test_points_are_saved_only_on_request(tmp_path):
    found = er.robust_accuracy(LINEAR, X, LABELS, budget=["1/10", 0.2])
    assert json.loads(found.to_json())["point"] is None
    for points in (False, True):
        found.save(tmp_path / "saved.json", points=points)
        loaded = er.load_result(tmp_path / "saved.json")
        assert repr(loaded) == repr(found) and (loaded.proved == found.proved).all()
    np.testing.assert_array_equal(loaded.point, found.point)
    assert found.to_frame()["at 1/10"].eq("broken").tolist() == found.broken[:, 0].tolist()
    assert found.plot().get_ylabel() == "Robust accuracy"


def test_a_device_and_a_checkpoint_give_the_same_rows(tmp_path):
    budgets, broken = truth(2)
    options = {"budget": budgets, "bounds": (0, 1), "device": "cpu", "checkpoint": tmp_path}
    for _ in range(2):
        assert (er.robust_accuracy(network(), X, LABELS, **options).broken == broken).all()


def test_a_budget_of_0_proves_nothing_beyond_it():
    found = er.robust_accuracy(LINEAR, X, LABELS, budget=0)
    assert found.lower[0] == found.upper[0] == found.accuracy
    assert not found.proved_distance.any() and (found.status[found.correct] == "not found").all()


def test_clean_accuracy_needs_no_feature_that_may_change():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeClassifier

    words, labels = pd.DataFrame({"cap": list("xyxyxy"), "stalk": list("uuvvuv")}), [0, 1, 0, 1, 0, 1]
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(words, labels)
    assert er.robust_accuracy(model, words, labels).accuracy == 1


def test_a_checkpoint_of_proofs_is_tied_to_their_memory(tmp_path):
    options = {"budget": 0.1, "certify": True, "checkpoint": tmp_path}
    er.robust_accuracy(LINEAR, X, LABELS, memory="1MB", **options)
    with pytest.raises(er.InputError, match="different settings"):
        er.robust_accuracy(LINEAR, X, LABELS, memory="1GB", **options)


def test_no_row_ends_on_a_point_that_rounding_puts_outside_the_budget():
    options = {"budget": 0.1, "norm": "inf", "features": er.Features(step={0: 5}), "effort": 0.05}
    found, exact = (er.robust_accuracy(model, X, LABELS, **options) for model in (network(), LINEAR))
    assert found.method == "gradients" and np.array_equal(found.broken, exact.broken)
