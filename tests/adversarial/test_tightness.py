"""The gradient search against the exact distances of a small ReLU network."""

import math

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

import elbowroom as er

torch = pytest.importorskip("torch")

D, H, K = 12, 14, 3
RNG = np.random.default_rng(3)
A, B, C = RNG.standard_normal((H, D)), RNG.standard_normal(H), RNG.standard_normal((K, H))
B -= A.sum(axis=1) / 2  # so that the kinks cross the box
X = RNG.random((8, D))
E = -C @ np.maximum(X @ A.T + B, 0).mean(axis=0)  # so that every class has its share of it


def network():
    layers = torch.nn.Linear(D, H), torch.nn.ReLU(), torch.nn.Linear(H, K)
    for parameter, values in zip(
        [*layers[0].parameters(), *layers[2].parameters()], (A, B, C, E), strict=True
    ):
        parameter.data = torch.tensor(values)
    return torch.nn.Sequential(*layers)


def exact_distance(x, p):
    """A mixed-integer program over the point, its |step|, the largest of that, the units and their signs."""
    own, big = (C @ np.maximum(A @ x + B, 0) + E).argmax(), np.abs(A).sum(axis=1) + np.abs(B)
    point, size, top, unit, active = np.split(np.eye(2 * D + 1 + 2 * H), np.cumsum([D, D, 1, H]))
    rules = [
        LinearConstraint(size - point, -x),
        LinearConstraint(size + point, x),
        LinearConstraint(top - size, 0),
        LinearConstraint(unit - A @ point, B),
        LinearConstraint(unit - A @ point + big[:, None] * active, ub=B + big),
        LinearConstraint(unit - big[:, None] * active, ub=0),
    ]
    cost, most = (size if p == 1 else top).sum(axis=0), 1 + big @ unit
    solved = [
        milp(cost, integrality=active.sum(axis=0), bounds=(0, most), constraints=[*rules, wins])
        for wins in (LinearConstraint((C[k] - C[own]) @ unit, E[own] - E[k]) for k in range(K) if k != own)
    ]
    return min(solution.fun for solution in solved if solution.success)


@pytest.mark.parametrize("p", [1, math.inf])
def test_the_search_comes_within_a_hundredth_of_the_optimum(p):
    found = er.adversarial_distance(network(), X, norm=p, bounds=(0, 1))
    ratio = found.distance / [exact_distance(x, p) for x in X]
    assert ratio.min() > 1 - 1e-3 and ratio.mean() < 1.01, ratio
