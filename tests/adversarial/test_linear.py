"""Exact linear distances, against independent solvers."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog, minimize_scalar
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elbowroom as er
from elbowroom._norm import Norm
from elbowroom._norm.projection import least_step

POWERS = [1, 1.001, 1.2, 1.5, 2, 3, 10, 1e6, math.inf]


def solved(p, w, gap, lower, upper):
    """min ||s||_p with w.s >= gap in a box: a linear program, or else the maximum of the Lagrangian dual."""
    d, room = len(w), np.where(w > 0, upper, -lower)
    w = np.abs(w)
    if w @ room < gap:
        return math.inf
    limits = [(0, r) for r in room]
    if p < 1.01:
        return linprog(np.ones(d), -w[None], [-gap], bounds=limits).fun
    if p > 1e3:
        rules = np.block([[-w, 0], [np.eye(d), -np.ones((d, 1))]])
        return linprog(np.eye(d + 1)[d], rules, [-gap, *np.zeros(d)], bounds=[*limits, (0, None)]).fun

    def dual(log_price):
        s = np.minimum((math.exp(log_price) * w / p) ** (1 / (p - 1)), room)
        return np.sum(s**p) + math.exp(log_price) * (gap - w @ s)

    start = max(np.arange(-90.0, 30), key=dual)
    best = minimize_scalar(lambda t: -dual(t), bounds=(start - 1, start + 1), options={"xatol": 1e-10})
    return (-best.fun) ** (1 / p)


def tolerance(p):
    """The solver takes l1 for p = 1.001, and l-inf for p = 1e6."""
    return 4e-3 if p == 1.001 else 1e-5


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_least_step_in_a_box_is_the_solvers(p, dtype):
    rng = np.random.default_rng(0)
    w = rng.standard_normal((16, 12)).round(1)  # with ties and zeros
    lower, upper = -rng.random(w.shape) * (rng.random(w.shape) < 0.8), rng.random(w.shape)
    gap = np.linspace(0.01, 1.1, len(w)) * np.vecdot(w, np.where(w > 0, upper, lower))
    steps, reached = least_step(Norm(p), *(v.astype(dtype) for v in (w, gap, lower, upper)))
    expected = np.array([solved(p, *row) for row in zip(w, gap, lower, upper, strict=True)])
    assert list(reached) == list(np.isfinite(expected))
    np.testing.assert_allclose(Norm(p).length(steps)[reached], expected[reached], rtol=3 * tolerance(p))
    np.testing.assert_allclose(np.vecdot(w, steps)[reached], gap[reached], rtol=1e-4)
    assert (steps >= lower.astype(dtype)).all() and (steps <= upper.astype(dtype)).all()


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("bounded", [False, True])
def test_linear_distances_and_points(p, bounded):
    rng = np.random.default_rng(1)
    weights, intercept, x = rng.standard_normal((4, 7)), rng.standard_normal(4), rng.random((6, 7))
    lower, upper = (np.zeros(7), np.linspace(1, 2, 7)) if bounded else (np.full(7, -1e3), np.full(7, 1e3))
    model = er.LinearModel(weights, intercept)
    result = er.adversarial_distance(model, x, norm=p, bounds=(lower, upper) if bounded else None)
    scores = x @ weights.T + intercept
    expected = [
        min(
            solved(p, weights[rival] - weights[own], f[own] - f[rival], lower - row, upper - row)
            for rival in set(range(4)) - {own}
        )
        for row, f, own in zip(x, scores, scores.argmax(axis=1), strict=True)
    ]
    np.testing.assert_allclose(result.distance, expected, rtol=tolerance(p))
    np.testing.assert_allclose(Norm(p).length(result.point - x), result.distance, rtol=1e-8)
    assert (result.status == "exact").all()
    assert (result.point >= lower).all() and (result.point <= upper).all()
    assert list((result.point @ weights.T + intercept).argmax(axis=1)) == list(result.reached)
    assert (result.reached != result.predicted).all()
    normal = weights[result.reached] - weights[result.predicted]
    np.testing.assert_allclose(result.normal, normal / np.linalg.norm(normal, axis=1, keepdims=True))


@pytest.mark.parametrize("norm", ["l1", "l2", "linf"])
@pytest.mark.parametrize(("kind", "bounds"), [("bounded", (0, 1)), ("unbounded", (-np.inf, np.inf))])
def test_linear_distances_on_fashion_mnist(data_folder, reference_folder, norm, kind, bounds):
    x = er.load_data(data_folder / "fashion-mnist", split="test").features[:100]
    result = er.adversarial_distance(
        er.load_model(reference_folder / "models/fashion_linear.npz"), x, norm=norm, bounds=bounds
    )
    expected = np.load(reference_folder / "models/fashion_reference.npz")[f"linear_{kind}_{norm}"]
    np.testing.assert_allclose(result.distance, expected, rtol=1e-4)


def test_a_scaled_linear_pipeline_is_exact_in_the_datas_units():
    x, y = load_wine(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, np.where(y == 0, "first", "other"))
    result = er.adversarial_distance(model, x, norm=1)
    expected = np.abs(model.decision_function(x)) / np.abs(model[1].coef_ / model[0].scale_).max()
    np.testing.assert_allclose(result.distance, expected)
    assert (result.status == "exact").all() and (model.predict(result.point) != model.predict(x)).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_class_that_can_never_win_is_infinitely_far(seed):
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(3)
    found = er.adversarial_distance(er.LinearModel([w, 0 * w, -w], [0, -1, 0]), rng.random((3, 3)), target=1)
    assert np.isinf(found.lower).all() and np.isinf(found.distance).all()


def test_a_proved_end_is_checked_on_the_models_own_predict():
    x = np.random.default_rng(0).standard_normal((400, 2))
    plain = LogisticRegression().fit(x, x[:, 0] > 0)

    class Overridden(LogisticRegression):
        """A rule that fires only in a speck, just short of one row's boundary."""

        def predict(self, rows):
            return super().predict(rows) ^ (np.linalg.norm(rows - speck, axis=1) < 0.002 * exact.distance[1])

    exact = er.adversarial_distance(plain, x)
    speck = x[1] + 0.998 * (exact.point[1] - x[1])
    with pytest.raises(er.InputError, match="its own prediction changes at"):
        er.adversarial_distance(Overridden().fit(x, x[:, 0] > 0), x)
