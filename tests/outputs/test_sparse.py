"""The number of features changed, against brute force on the model's own answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import elbowroom as er

GRID = np.array(list(itertools.product(range(3), repeat=6)), float)
WHOLE = {"norm": 0, "bounds": (0, 2), "features": er.Features(step=1)}


def rows_of(seed):
    return GRID[np.random.default_rng(seed).permutation(len(GRID))[:8]]


def fewest_changes(predict, rows, target=None):
    answers, own = predict(GRID), predict(rows)[:, None]
    failed = answers != own if target is None else np.broadcast_to(answers == target, (len(rows), len(GRID)))
    return np.where(failed, np.count_nonzero(rows[:, None] != GRID, axis=2), np.inf).min(axis=1)


@pytest.mark.parametrize("target", [None, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_linear_model_is_exact(seed, target):
    w, rows = np.random.default_rng(seed).standard_normal((4, 6)), rows_of(seed)
    found = er.adversarial_distance(er.LinearModel(w, -w.sum(axis=1)), rows, target=target, **WHOLE)
    truth = fewest_changes(lambda x: (x @ w.T - w.sum(axis=1)).argmax(axis=1), rows, target)
    assert np.array_equal(found.distance, truth)
    assert np.array_equal(found.lower, truth)


def test_the_model_breaks_a_tie():
    found = er.adversarial_distance(
        er.LinearModel(np.ones(4), -2), [[0.0] * 4, [1.0] * 4], norm=0, bounds=(0, 1)
    )
    assert found.distance.tolist() == found.lower.tolist() == [3, 2]


def test_without_bounds_one_feature_is_enough():
    found = er.adversarial_distance(er.LinearModel([1.0, -2.0], 50), [[0.5, 0.5]], norm=0)
    assert (found.distance.tolist(), found.status.tolist()) == ([1], ["exact"])


@pytest.mark.parametrize("kind", ["gradients", "scores", "labels"])
def test_searches_find_the_fewest_changes_of_a_small_network(kind):
    torch = pytest.importorskip("torch")
    torch.manual_seed(1)
    layers = torch.nn.Linear(6, 12), torch.nn.Tanh(), torch.nn.Linear(12, 2)
    network = torch.nn.Sequential(*layers).double().requires_grad_(False)
    margins = network(torch.tensor(GRID)).diff(dim=1)
    layers[2].bias[1] -= margins.quantile(0.96)

    def scores(x):
        return network(torch.tensor(np.asarray(x))).numpy()

    model = {"gradients": network, "scores": scores, "labels": lambda x: scores(x).argmax(axis=1)}[kind]
    rows = rows_of(0)
    truth = fewest_changes(lambda x: scores(x).argmax(axis=1), rows)
    assert truth.max() > 2
    assert np.array_equal(er.adversarial_distance(model, rows, effort=0.5, **WHOLE).distance, truth)


def test_gradients_reach_a_linear_optimum_among_many_features():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(200, 3), np.random.default_rng(0).random((4, 200))
    exact = er.LinearModel(layer.weight.detach().numpy(), layer.bias.detach().numpy())
    found, truth = (er.adversarial_distance(m, x, norm=0, bounds=(0, 1)) for m in (layer, exact))
    assert np.array_equal(found.distance, truth.distance)
    assert found.queries.max() <= 500


@pytest.mark.parametrize("searched", [False, True])
def test_a_swap_counts_as_one_feature(searched):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(200), "city": rng.choice(list("xyz"), 200)})
    steps = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(steps, LogisticRegression(C=100)).fit(frame, (frame.city == "z") & (frame.a > 0.5))
    every = pd.DataFrame(itertools.product([0.0, 1.0], "xyz"), columns=frame.columns)
    assert model.predict(every).tolist() == [False] * 5 + [True]
    rows = frame[~model.predict(frame)][:12]
    by_one = model.predict(rows.assign(a=1.0)) | model.predict(rows.assign(city="z"))
    rules = {"features": er.Features(swap=7), "bounds": {"a": (0, 1)}, "norm": 0, "effort": 0.1}
    found = er.adversarial_distance((lambda x: model.predict_proba(x)) if searched else model, rows, **rules)
    assert np.array_equal(found.distance, np.where(by_one, 1, 2))
    assert "city" in found.feature_ranking().index


def test_robust_accuracy_counts_whole_changes():
    w, rows = np.random.default_rng(0).standard_normal(6), rows_of(1)
    labels, truth = rows @ w > w.sum(), fewest_changes(lambda x: x @ w > w.sum() + 1e-9, rows)
    found = er.robust_accuracy(er.LinearModel(w, -w.sum() - 1e-9), rows, labels, budget=[1, 2], **WHOLE)
    assert found.lower.tolist() == found.upper.tolist() == [np.mean(truth > 1), np.mean(truth > 2)]


def test_measurements_that_need_a_norm_say_so():
    with pytest.raises(er.InputError, match="needs p >= 1"):
        er.flatness(er.LinearModel([1.0]), [[1.0]], eta=1, norm=0)
