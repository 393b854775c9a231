"""The ceiling and concentration under rules, against brute force and closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm as normal

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")


def test_neighbouring_whole_numbers_meet_only_once_one_can_move():
    found = er.accuracy_ceiling([[0], [1]], [0, 1], budget=[0, 0.5, 0.99, 1], features=er.Features(step=1))
    assert found.ceiling.tolist() == [1, 1, 1, 0.5]
    off_grid = er.accuracy_ceiling([[0], [0.5]], [0, 1], budget=9, features=er.Features(step=1))
    assert off_grid.conflicts.tolist() == [0]


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_conflicts_are_those_of_brute_force(p):
    rng, n = np.random.default_rng(0), 36
    whole, unit, price = rng.integers(0, 5, (n, 3)), np.array([1, 0.7, 2.5]), 1.3
    frame = pd.DataFrame(whole, columns=list("abc")).assign(
        smooth=np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        job=rng.choice(list("pqr"), n),
        sex=rng.choice(list("fm"), n, p=[0.8, 0.2]),
        age=rng.choice([30.5, 40.5], n, p=[0.8, 0.2]),
    )
    labels, budgets = np.arange(n) % 2, np.array([0.75, 1.2, 1.6, 2.1, 2.9, 3.7])
    rules = er.Features(
        "age", dict.fromkeys("abc", 1), dict(zip("abc", unit, strict=True)), swap={"job": price}
    )
    grid = np.array(list(itertools.product(range(5), range(5), range(5), range(3))))
    start = np.c_[whole, pd.factorize(frame["job"])[0]]
    sizes = np.abs(grid - start[:, None]) / np.append(unit, 1)
    sizes[..., 3] = price * (sizes[..., 3] > 0)
    spent = np.linalg.norm(sizes, p, axis=2)[..., None]  # (rows, points, 1)
    with np.errstate(invalid="ignore"):
        left = np.where(
            spent <= budgets, budgets if p == np.inf else (budgets**p - spent**p) ** (1 / p), -np.inf
        )
    fixed, smooth = (
        frame[["sex", "age"]].assign(gap=frame["smooth"].isna()).to_numpy(),
        frame["smooth"].fillna(0),
    )
    expected = sum(
        (left[i] + left[j] >= abs(smooth[i] - smooth[j])).any(axis=0)
        for i, j in itertools.combinations(range(n), 2)
        if labels[i] != labels[j] and (fixed[i] == fixed[j]).all()
    )
    found = er.accuracy_ceiling(frame, labels, budget=budgets, norm=p, features=rules)
    assert found.conflicts.tolist() == expected.tolist() and 0 < expected[2] < expected[-1]
    assert "which cells are empty" in found.notes[-1] and "Frozen: age." in found.summary()


def test_units_equal_dividing_the_data():
    rng = np.random.default_rng(1)
    x, labels, unit = rng.normal(size=(200, 3)), rng.integers(0, 3, 200), np.array([0.5, 2, 7])
    ruled = er.accuracy_ceiling(x * unit, labels, budget=[0.1, 0.3], features=er.Features(unit=unit))
    plain = er.accuracy_ceiling(x, labels, budget=[0.1, 0.3])
    assert ruled.ceiling.tolist() == plain.ceiling.tolist() and plain.ceiling[0] < 1
    assert ruled.pair_distance == pytest.approx(plain.pair_distance)


def test_concentration_of_a_gaussian_in_units_and_with_a_frozen_feature():
    x = np.random.default_rng(2).normal(size=(8000, 3)) * [1, 10, 100]
    settings = {"risk": 0.5, "budget": 1, "norm": 2, "method": "half-space"}
    in_units = er.concentration(x, features=er.Features(unit=[1, 10, 100]), **settings).estimates[0]
    assert in_units.adversarial_risk == pytest.approx(normal.cdf(1), abs=0.02)
    # Nothing can enter a region that a frozen feature decides.
    frozen = er.concentration(x, features=er.Features([0], unit=[1, 10, 100]), **settings).estimates[0]
    assert frozen.adversarial_risk == pytest.approx(frozen.risk, abs=0.01)
    assert frozen.region.contains(x).mean() == pytest.approx(0.5, abs=0.02)


def test_held_out_words_mean_the_same_as_searched_ones(tmp_path):
    rng = np.random.default_rng(3)
    searched = pd.DataFrame(
        {"a": rng.normal(size=900), "job": rng.choice(list("abc"), 900, p=[0.1, 0.4, 0.5])}
    )
    held = searched.assign(job=pd.Categorical(searched["job"], list("cba")))
    found = er.concentration(searched, holdout=held, risk=0.09, budget=3, method="half-space", examples=True)
    found.save(tmp_path / "c.json")
    estimate = er.load_result(tmp_path / "c.json").estimates[0]
    assert estimate.adversarial_risk == pytest.approx(np.mean(searched["job"] == "a"))
    assert np.array_equal(estimate.region.score(held), estimate.region.score(searched))
    assert "words and dates" in " ".join(found.notes)
