"""The floor's proofs, against optimisers, grids and the attacks."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize
from sklearn.datasets import load_digits, make_moons

import elbowroom as er
from elbowroom._limits.floor.encoding import Reach
from elbowroom._limits.floor.proof import Prover, proved_rows
from elbowroom._limits.floor.search import Search
from elbowroom._norm import Norm
from elbowroom._norm.projection import least_step
from elbowroom._parallel import Run
from elbowroom._spec.allowance import Allowance
from elbowroom._specify import specify

NORMS = [1, 1.3, 2, 4, math.inf]


def perturbation_of(data, p, bounds, features=None):
    return specify([], data, norm=p, bounds=bounds, features=features)[1].perturbation


def candidates(data, perturbation, budget):
    allowance = Allowance.of(perturbation, budget, data.n_features)
    found = Search(data, Run(effort=0.2), 10**8).candidates(allowance)
    return [(classifier, proved_rows(classifier, data, allowance, 10**7)) for classifier in found]


@pytest.mark.parametrize("p", NORMS)
def test_the_greatest_gain_takes_a_step_of_the_whole_radius(p):
    rng = np.random.default_rng(0)
    w, (down, up) = rng.normal(size=(200, 12)), rng.random((2, 200, 12)) * (rng.random((2, 200, 12)) < 0.7)
    w[:50] = np.round(w[:50])  # ties and zeros
    reach = Reach(Norm(p), 0 * w, np.ones(12), down, up)
    step, gain = reach.worst(w, rounds=12)
    assert (
        (Norm(p).length(step) <= 1 + 1e-9).all()
        and (-down <= step + 1e-12).all()
        and (step <= up + 1e-12).all()
    )
    assert gain == pytest.approx(np.vecdot(w, step), rel=1e-9)
    further, reached = least_step(Norm(p), w, gain * (1 + 1e-6), -down, up)
    assert (~reached | (Norm(p).length(further) > 1)).all()
    assert (reach.worst(w, rounds=0)[1] >= gain * (1 - 1e-12)).all()  # an unfinished bound is still a bound


def test_proofs_match_a_linear_program():
    """Under l-inf, a rival piece wins somewhere iff a linear program says so."""
    rng = np.random.default_rng(1)
    weights, intercept, x = rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 5)), rng.normal(size=(120, 3))
    labels = (np.einsum("nd,cjd->ncj", x, weights) + intercept).max(axis=2).argmax(axis=1)

    def safe(row, c):
        def lead(w, b):
            constraints = np.hstack([weights[c] - w, np.ones((5, 1))]), b - intercept[c]
            box = [*zip(row - 0.3, row + 0.3, strict=True), (None, None)]
            return -optimize.linprog([0, 0, 0, -1], *constraints, bounds=box).fun

        return all(lead(w, b) < 0 for w, b in zip(weights[1 - c], intercept[1 - c], strict=True))

    truth = np.array([safe(row, c) for row, c in zip(x, labels, strict=True)])
    proved = Prover(weights, intercept).proved(Reach(Norm(math.inf), x, np.full(3, 0.3)), labels, 0 * x)
    assert 30 < truth.sum() < 100
    assert not (proved & ~truth).any() and (truth & ~proved).sum() <= 1


@pytest.mark.parametrize("bounds", [None, (-0.5, 1.2)])
@pytest.mark.parametrize("p", NORMS)
def test_every_family_agrees_with_a_dense_grid(p, bounds):
    x, labels = make_moons(150, noise=0.15, random_state=0)
    data = er.Dataset(x if bounds is None else x.clip(*bounds), labels + (x[:, 0] > 1.1))
    perturbation = perturbation_of(data, p, bounds, er.Features(unit={0: 1.5}))
    turns = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    rim = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    steps = np.vstack([r * rim / Norm(p).length(rim)[:, None] for r in (0.3, 0.7, 1)]) * 0.15 * [1.5, 1]
    points = (data.read()[:, None] + steps).clip(*bounds or (None, np.inf)).reshape(-1, 2)
    found = candidates(data, perturbation, 0.15)
    assert {"constant", "linear", "prototypes", "thresholded linear"} <= {c.family for c, _ in found}
    for classifier, proved in found:
        safe = (classifier.predict(points).reshape(150, -1) == data.labels[:, None]).all(axis=1)
        assert proved.any() and not (proved & ~safe).any()
        if p == math.inf or not classifier.encoding.thresholded:
            assert (safe & ~proved).sum() <= 3, classifier.family


@pytest.mark.parametrize(("p", "budget"), [(1, 1.5), (2, 0.6), (math.inf, 0.15)])
def test_attacks_break_no_proved_row_and_nearly_all_others(p, budget):
    x, labels = load_digits(return_X_y=True)
    data = er.Dataset(x[:100] / 16, labels[:100])
    for classifier, proved in candidates(data, perturbation_of(data, p, (0, 1)), budget)[1:]:
        rows = slice(8 if classifier.encoding.thresholded else None)  # they need a slow search
        attacked = er.robust_accuracy(classifier, data.take(rows), budget=budget, norm=p, bounds=(0, 1))
        proved = proved[rows]
        assert proved.any() and not (proved & attacked.broken[:, 0]).any()
        if classifier.family == "linear":
            assert attacked.proved[:, 0].tolist() == proved.tolist()
        if not classifier.encoding.thresholded:
            assert attacked.upper[0] - proved.mean() <= 0.08


def test_a_row_at_exactly_the_budget_is_not_proved():
    x = np.array([[0.1 + 0.2], [0.3], [0.3 + 1e-6]])
    weights, intercept = np.array([[[0.0]], [[1.0]]]), np.zeros((2, 1))
    proved = Prover(weights, intercept).proved(Reach(Norm(2), x, np.array([0.3])), np.ones(3, int), 0 * x)
    assert proved.tolist() == [False, False, True]


@pytest.mark.parametrize("budget", [0.9, 1, 2.5])
def test_whole_steps_swaps_and_frozen_columns_by_enumeration(budget):
    rng = np.random.default_rng(2)
    job = np.eye(2)[rng.integers(2, size=300)]
    x = np.hstack([rng.integers(0, 12, size=(300, 3)), job])
    labels = (x[:, 0] + x[:, 1] + x[:, 2] + 9 * job[:, 0] > 21).astype(int)
    rules = er.Features(frozen=[2], step=1, unit={1: 2}, one_hot=[[3, 4]], swap=1.0)
    data = er.Dataset(x, labels)
    moves = np.array(list(itertools.product(range(-3, 4), range(-6, 7), [0], [0, 1])), float)
    moves = moves[np.linalg.norm(moves / [1, 2, 1, 1], axis=1) <= budget]
    points = np.repeat(x[:, None], len(moves), axis=1)
    points[..., :3] += moves[:, :3]
    points[..., 3:] = np.abs(points[..., 3:] - moves[:, 3:])
    for classifier, proved in candidates(data, perturbation_of(data, 2, None, rules), budget)[1:]:
        safe = (classifier.predict(points.reshape(-1, 5)).reshape(300, -1) == labels[:, None]).all(axis=1)
        assert not (proved & ~safe).any()
        assert proved.mean() > (0.75 if budget < 1 else 0.3)
