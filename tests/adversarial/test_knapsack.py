"""The least step of a linear model with whole steps, against every legal step."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

import elbowroom as er
from elbowroom._data import Bounds
from elbowroom._norm import Norm
from elbowroom._spec import Perturbation, Rules
from elbowroom._verify import knapsack

GRID = np.array(list(itertools.product(range(7), repeat=4)), float)


def problem(p, seed):
    """Four whole features and a continuous one, all from 0 to 6; and the least length of a step."""
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(5) if seed % 2 else rng.choice([-2.0, -1, 1, 2], 5)  # equal rates make ties
    x, unit, gap = rng.integers(0, 7, 5).astype(float), rng.choice([0.5, 1, 3], 5), 12 * rng.random()
    rules = Rules(np.zeros(5, bool), np.array([1.0, 1, 1, 1, 0]), unit)
    last = np.maximum(gap - (GRID - x[:4]) @ w[:4], 0) / w[4]
    lengths = Norm(p).length(np.column_stack([GRID - x[:4], last]) / unit)
    least = lengths[np.abs(x[4] + last - 3) <= 3].min(initial=math.inf)
    return (Perturbation(Norm(p), Bounds(np.zeros(1), np.full(1, 6.0)), rules), x, w, gap), least


@pytest.mark.parametrize("p", [1, 1.05, 2, 7, math.inf])
def test_the_step_is_the_shortest(p):
    for seed in range(20):
        (perturbation, x, w, gap), least = problem(p, seed)
        found = knapsack.cheapest_moves(perturbation, x, w, gap, [], math.inf)
        assert found.lower == found.length == pytest.approx(least)
        if math.isfinite(least):
            assert found.step @ w >= gap - 1e-9 and perturbation.length(found.step) == pytest.approx(least)


def test_a_beam_that_is_too_narrow_still_brackets_it(monkeypatch):
    monkeypatch.setattr(knapsack, "SETTINGS", replace(knapsack.SETTINGS, beams=((1, 1),)))
    n_open = 0
    for seed in range(30):
        asked, least = problem(2, seed)
        found = knapsack.cheapest_moves(*asked, [], math.inf)
        assert found.lower <= least * (1 + 1e-9) and least <= found.length * (1 + 1e-9)
        n_open += found.lower < found.length
    assert n_open > 5


def test_dollars_beside_counts_are_exact():
    """An amount has tens of thousands of steps within reach, of which only the fewest that suffice matter."""
    unit, w = np.array([1.0, 2, 30_000]), np.array([0.7, -0.3, 2e-5])
    x = np.random.default_rng(0).integers(0, [5, 9, 90_000], (10, 3))
    found = er.adversarial_distance(er.LinearModel(w, -1.234567), x, features=er.Features(unit=unit))
    counts = np.array(list(itertools.product(range(-9, 10), repeat=2)))
    for score, distance in zip(x @ w - 1.234567, found.distance, strict=True):
        dollars = np.ceil(np.maximum(np.sign(score) * (score + counts @ w[:2]), 0) / w[2])
        assert distance == pytest.approx(Norm(2).length(np.column_stack([counts, dollars]) / unit).min())
    assert (found.status == "exact").all()
