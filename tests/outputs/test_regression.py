"""A regressor's tolerance, against closed forms and brute force."""

import itertools

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import elbowroom as er

RNG = np.random.default_rng(0)
W = np.array([[30.0, -20, 10], [1, 2, 2]])
X = RNG.standard_normal((40, 3))
Y = 200 + X @ W.T
PRICES = Y[:, 0] + RNG.uniform(-8, 8, len(X))
ONE, TWO = LinearRegression().fit(X, Y[:, 0]), LinearRegression().fit(X, Y)


@pytest.mark.parametrize(("p", "q"), [(1, np.inf), (2, 2), (np.inf, 1)])
def test_a_linear_regressor_moves_by_its_tolerance_at_the_dual_norm(p, q):
    found = er.adversarial_distance(er.load_model(ONE, tolerance=5), X, norm=p)
    assert found.distance == pytest.approx(5 / np.linalg.norm(W[0], q))
    assert set(found.status) == {"exact"}
    assert found.predicted == pytest.approx(Y[:, 0])
    assert (np.abs(ONE.predict(found.point) - ONE.predict(X)) > 5).all()


@pytest.mark.parametrize(
    ("tolerance", "widths"),
    [("2%", 0.02 * Y), ([5, "0.1%"], Y * [0, 0.001] + [5, 0]), ([np.inf, 3], [np.inf, 3])],
)
def test_relative_tolerances_and_several_outputs(tolerance, widths):
    found = er.adversarial_distance(er.load_model(TWO, tolerance=tolerance), X)
    assert found.distance == pytest.approx((widths / np.linalg.norm(W, axis=1)).min(axis=-1))


def test_accuracy_is_judged_against_the_label():
    found = er.robust_accuracy(er.load_model(ONE, tolerance=5), X, PRICES, budget=[0.05, 0.1])
    spare = (5 - np.abs(PRICES - Y[:, 0])) / np.linalg.norm(W[0])
    assert found.accuracy == np.mean(spare >= 0) < 1
    assert found.upper.tolist() == found.lower.tolist() == [np.mean(spare > b) for b in (0.05, 0.1)]


def test_a_function_is_searched_to_the_same_distance():
    model = er.load_model(lambda x: 200 + x @ W[0], tolerance=5)
    assert er.adversarial_distance(model, X[:4], effort=0.3).distance == pytest.approx(
        5 / 1400**0.5, rel=0.01
    )


def test_a_network_is_bracketed_around_the_truth():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1)).double()
    x = X[:3, :2]
    found = er.adversarial_distance(er.load_model(network, tolerance=0.05), x, norm="inf", certify=True)
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 201), repeat=2)))
    for row, lower, upper in zip(x, found.lower, found.distance, strict=True):
        steps = 1.05 * upper * grid
        moved = (network(torch.tensor(row + steps)) - network(torch.tensor(row))).detach().numpy()[:, 0]
        truth = np.abs(steps[np.abs(moved) > 0.05]).max(axis=1).min()
        assert 0.97 * truth < lower <= upper <= 1.001 * truth


@pytest.mark.parametrize("kind", [RandomForestRegressor, GradientBoostingRegressor])
def test_an_ensemble_is_exact(kind):
    grid = np.array(list(itertools.product(range(8), repeat=3)), float)
    x = grid[RNG.permutation(len(grid))[:150]]
    model = kind(n_estimators=6, max_depth=4, random_state=0).fit(x, 200 + x @ W[0])
    rules = {"features": er.Features(step=1), "bounds": (0, 7), "certify": True}
    found = er.adversarial_distance(er.load_model(model, tolerance=25), x[:6], **rules)
    moved = np.abs(model.predict(grid) - model.predict(x[:6])[:, None]) > 25
    truth = np.where(moved, np.linalg.norm(grid - x[:6, None], axis=2), np.inf).min(axis=1)
    assert found.distance == pytest.approx(truth)
    assert found.lower == pytest.approx(truth)


def test_a_result_is_saved_with_what_was_asked(tmp_path):
    found = er.robust_accuracy(er.load_model(TWO, tolerance="5%"), X, Y, budget=0.3)
    found.save(tmp_path / "r.json")
    assert "within 5% of the label" in found.answer()
    assert er.load_result(tmp_path / "r.json").answer() == found.answer()
    assert len(found.to_frame()) == len(X)


@pytest.mark.parametrize("model", [ONE, KNeighborsRegressor().fit(X, PRICES), lambda x: 200 + x @ W[0]])
def test_a_regressor_is_refused_without_an_option(model):
    with pytest.raises(er.InputError, match=r"tolerance.*threshold"):
        er.adversarial_distance(model, X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tolerance": 0}, "positive"),
        ({"tolerance": 1, "threshold": 2}, "one of them"),
        ({"tolerance": [1, 2, 3]}, "3 values"),
    ],
)
def test_bad_tolerances_are_refused(options, cause):
    with pytest.raises(er.InputError, match=cause):
        er.adversarial_distance(er.load_model(TWO, **options), X)


def test_a_target_is_refused():
    with pytest.raises(er.InputError, match="names a class"):
        er.adversarial_distance(er.load_model(ONE, tolerance=5), X, target=1)
