"""Feature rules and targets, against brute force and solvers."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import elbowroom as er
from elbowroom._norm import Norm

RNG = np.random.default_rng(1)
# Three whole numbers, a frozen value and a one-hot group of three.
X = np.column_stack([RNG.integers(0, 7, (10, 3)), RNG.random(10), np.eye(3)[RNG.integers(3, size=10)]])
W = RNG.standard_normal((3, 7)) * [1, 0.5, 1, 1, 3, 3, 3]
B = -W @ X.mean(axis=0)
UNIT, PRICE = np.array([1, 3, 0.8]), 1.3
RULES = er.Features(
    frozen=[3], step={0: 1, 1: 1, 2: 1}, unit={1: 3, 2: 0.8}, one_hot=[[4, 5, 6]], swap={4: PRICE}
)


def behind(method, weights, intercept):
    if method == "linear":
        return er.LinearModel(weights, intercept)
    if method != "gradients":
        return lambda x: (
            x @ weights.T + intercept if method == "scores" else (x @ weights.T + intercept).argmax(1)
        )
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(*weights.shape[::-1])
    layer.weight.data, layer.bias.data = torch.tensor(weights).float(), torch.tensor(intercept).float()
    return layer


def length(steps, p):
    return Norm(p).length(np.column_stack([steps[:, :3] / UNIT, PRICE * steps[:, 4:].any(axis=1)]))


def brute_force(x, p, target):
    points = np.array([[*n, x[3], *hot] for n in itertools.product(range(7), repeat=3) for hot in np.eye(3)])
    labels = (points @ W.T + B).argmax(axis=1)
    wanted = labels != (W @ x + B).argmax() if target is None else labels == target
    return length(points[wanted] - x, p).min(initial=math.inf)


@pytest.mark.parametrize("target", [None, 2])
@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize("method", ["linear", "gradients", "scores", "labels"])
def test_a_table_against_every_legal_row(method, p, target):
    options = {"norm": p, "bounds": (0, 6), "features": RULES, "target": target, "effort": 0.2}
    found = er.adversarial_distance(behind(method, W, B), X, **options)
    least, steps = np.array([brute_force(x, p, target) for x in X]), found.point - X
    assert (steps[:, :3] % 1 == 0).all() and (steps[:, 3] == 0).all()
    assert (
        np.sort(found.point[:, 4:]) == [0, 0, 1]
    ).all() and 0 <= found.point.min() <= found.point.max() <= 6
    reached = (found.point @ W.T + B).argmax(axis=1)
    assert (reached != found.predicted).all() if target is None else (reached == target).all()
    np.testing.assert_allclose(found.distance, length(steps, p))
    assert (found.lower <= least + 1e-9).all()
    exact = found.status == "exact"
    np.testing.assert_allclose(found.distance[exact], least[exact])
    assert exact.all() or method != "linear" or target is not None
    assert found.distance.sum() <= least.sum() * 1.1


@pytest.mark.parametrize("p", [1, 1.5, 2, math.inf])
def test_whole_and_continuous_features_mix_exactly(p):
    rng = np.random.default_rng(3)
    w, x = np.array([1.0, -0.7, 0.3, 0.2]), rng.integers(-5, 5, (12, 4)) + np.array([0, 0, 0.3, 0.1])
    found = er.adversarial_distance(
        er.LinearModel(w, 0.05), x, norm=p, features=er.Features(step={0: 1, 1: 2})
    )
    moves = np.array(list(itertools.product(range(-15, 16), range(-16, 17, 2))))
    for row, distance in zip(x, found.distance, strict=True):
        left = np.maximum(np.sign(row @ w + 0.05) * (row @ w + 0.05 + moves @ w[:2]), 0)
        rest = left / Norm(p).dual.length(w[2:])
        assert distance == pytest.approx(Norm(p).length(np.column_stack([moves, rest])).min())
    assert (found.status == "exact").all()


def test_a_tie_is_broken_for_each_rival():
    # The row wins a tie with class 2, one step away, and loses one with class 0, a diagonal away.
    model = er.LinearModel([[0, 1, 1], [0, 0, 0], [1, 0, 0]], [-2, 0, -1])
    found = er.adversarial_distance(model, [[0, 0, 0]], features=er.Features(step=1))
    assert found.point.tolist() == [[0, 1, 1]] and found.status[0] == "exact"
    assert found.distance[0] == pytest.approx(2**0.5)


def test_a_large_value_does_not_make_a_bracket_exact():
    options = {"bounds": (0, 1e9), "target": 2, "effort": 0.05}
    rules = er.Features(frozen=[2], step=1, unit={2: 1e9})
    model = er.LinearModel([[0, 0, 0], [2, 0, 0], [1, 0.6, 0]], [0, -0.5, -0.9])
    found = er.adversarial_distance(model, [[0, 0, 1e8]], features=rules, **options)
    assert found.point[0, :2].tolist() == [0, 2] and found.distance[0] == 2


@pytest.mark.parametrize("method", ["linear", "labels"])
def test_rules_on_a_torch_device_give_the_numpy_result(method):
    pytest.importorskip("torch")
    options = {"bounds": (0, 6), "features": RULES, "target": 2, "effort": 0.1}
    on_host, on_device = (
        er.adversarial_distance(behind(method, W, B), X[:4], **options, device=d) for d in (None, "cpu")
    )
    np.testing.assert_allclose(on_device.distance, on_host.distance)


def test_rules_that_can_find_nothing_are_named():
    with pytest.warns(er.ElbowroomWarning, match="'yse' is no label of the data"):
        er.adversarial_distance(
            lambda x: np.where(x[:, 0] > 3, "yes", "no"), [[1.5]], labels=["no"], target="yse", effort=0.01
        )
    with pytest.raises(er.InputError, match="only one value"):
        er.adversarial_distance(er.LinearModel([1, 1]), [[1.5, 2]], features=er.Features(swap={1: 1}))


@pytest.mark.parametrize("p", [1.5, 2, 4])
def test_a_linear_target_against_a_solver(p):
    rng = np.random.default_rng(3)
    w, x = rng.standard_normal((6, 8)), rng.random((6, 8))
    w -= w.mean(axis=1, keepdims=True)
    found = er.adversarial_distance(er.LinearModel(w), x, norm=p, bounds=(0, 1), target=np.arange(6))
    assert (found.status == "exact").all() and found.reached.tolist() == list(range(6))
    for k, row in enumerate(x):
        wins = {"type": "ineq", "fun": lambda v, k=k: (w[k] - w) @ v}
        cost = lambda v, row=row: Norm(p).length(v - row) ** 2  # noqa: E731
        best = minimize(cost, row, bounds=[(0, 1)] * 8, constraints=wins, tol=1e-14, options={"maxiter": 999})
        assert found.distance[k] == pytest.approx(best.fun**0.5, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("p", [1, 2, math.inf])
@pytest.mark.parametrize(("method", "slack"), [("gradients", 1.01), ("scores", 1.03), ("labels", 1.1)])
def test_searches_follow_units_frozen_features_and_targets(method, slack, p):
    rng = np.random.default_rng(3)
    unit = 10.0 ** rng.uniform(-3, 3, 12)
    w, x = rng.standard_normal((3, 12)) / unit, rng.standard_normal((6, 12)) * unit
    options = {"norm": p, "features": er.Features(frozen=[0, 5], unit=dict(enumerate(unit))), "target": 1}
    exact, found = (
        er.adversarial_distance(behind(m, w, np.zeros(3)), x, **options) for m in ("linear", method)
    )
    assert (found.point[:, [0, 5]] == x[:, [0, 5]]).all() and (found.reached == 1).all()
    assert (found.distance >= exact.distance * (1 - 1e-4)).all()
    assert found.distance.sum() <= slack * exact.distance.sum()


def test_a_target_must_be_a_class_and_may_be_given_as_text():
    with pytest.raises(er.InputError, match=r"7 is not a class of .* 0, 1 and 2"):
        er.adversarial_distance(er.LinearModel(W, B), X, target=7)
    found = er.adversarial_distance(lambda x: np.where(x[:, 0] > 3, "yes", "no"), [[1.5]], target="yes")
    assert found.distance[0] == pytest.approx(1.5, rel=1e-2)


@pytest.mark.parametrize(("norm", "level"), [(2, None), ("inf", 1 / 255)])
def test_8_bit_points_still_flip_and_lose_little(data_folder, reference_folder, norm, level):
    pytest.importorskip("onnx2pytorch")
    model = er.load_model(reference_folder / "models/fashion_cnn.onnx")
    x = er.load_data(data_folder / "fashion-mnist", split="test").features[:12]
    free = er.adversarial_distance(model, x, norm=norm, bounds=(0, 1)).distance
    found = er.adversarial_distance(model, x, norm=norm, bounds=(0, 1), features=er.Features(step=1 / 255))
    saved = np.rint(255 * found.point).astype(np.uint8)
    np.testing.assert_allclose(saved / 255, found.point, atol=1e-12)
    assert not er.robust_accuracy(model, saved, found.predicted).correct.any()
    assert np.mean(found.distance / (free if level is None else np.ceil(free / level) * level)) < 1.05


def test_a_pandas_mask_freezes_by_name():
    rows, mask = pd.DataFrame({"a": [1.5], "b": [2.5]}), pd.Series({"b": True, "a": False})
    found = er.adversarial_distance(er.LinearModel([1.0, 1.0]), rows, features=er.Features(frozen=mask))
    assert found.point[0, 1] == 2.5 and found.distance[0] == pytest.approx(4)


@pytest.mark.parametrize("norm", [2, "inf"])
@pytest.mark.parametrize("kind", ["linear", "tree"])
def test_a_float32_row_reaches_its_bound_in_whole_steps(kind, norm):
    from sklearn.tree import DecisionTreeClassifier

    model = er.LinearModel([1.0], -254.5 / 255)
    if kind == "tree":
        model = DecisionTreeClassifier().fit([[254 / 255], [1]], [0, 1])
    levels = np.arange(200, 255)
    x, rules = np.float32(levels / 255)[:, None], er.Features(step=1 / 255)
    found = er.adversarial_distance(model, x, norm=norm, bounds=(0, 1), features=rules)
    np.testing.assert_allclose([found.lower, found.distance], [1 - levels / 255] * 2, rtol=1e-5)
    assert set(found.status) == {"exact"}


@pytest.mark.parametrize("kind", ["forest", "network"])
def test_a_budget_of_whole_steps_is_proved(kind):
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neural_network import MLPClassifier

    x, labels = np.repeat([[51, 51], [204, 204]], 10, axis=0) / 255, np.repeat([0, 1], 10)
    model = RandomForestClassifier(5, random_state=0)
    if kind == "network":
        pytest.importorskip("torch")
        model = MLPClassifier((6,), solver="lbfgs", random_state=0)
    options = {"norm": "inf", "bounds": (0, 1), "features": er.Features(step=1 / 255), "certify": True}
    found = er.robust_accuracy(model.fit(x, labels), x[9:11], labels[9:11], budget="2/255", **options)
    assert found.lower.tolist() == [1]
