"""Regions cut to bounds and additive regions, against brute force and solvers."""

import itertools
import math
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import elbowroom as er
from elbowroom._data import Bounds
from elbowroom._limits.concentration.regions.additive import Additive
from elbowroom._limits.concentration.regions.scores import Balls, Cut, HalfSpace, HalfSpaces
from elbowroom._limits.concentration.searches.units import orthonormal
from elbowroom._norm import Norm

BOX = Bounds(np.zeros(1), np.ones(1))
NORMS = [1, 1.5, 2, 4, math.inf]


def cut(function, p, x, share=0.2):
    level = float(np.quantile(function(x, Norm(p)), share))
    return er.Region(function=Cut(function, level, BOX), threshold=0.0, norm=p, sample_shape=x.shape[1:])


def saturated(n, d, seed=0):
    return np.random.default_rng(seed).normal(0.4, 0.6, (n, d)).clip(0, 1)


def ramps(rng, d):
    features, signs = rng.integers(d, size=7), rng.choice([-1.0, 1], d)
    starts = 0.7 * rng.random(7) - (signs[features] < 0)
    return Additive(features, signs[features], starts, 0.3 * rng.random(7), rng.dirichlet(np.ones(7)), d)


def votes(n, d=40, seed=0):
    """One row in nine is dark, but a tenth of all values are noise. So no one feature tells them apart."""
    rng = np.random.default_rng(seed)
    x = np.where(np.arange(n)[:, None] % 9 == 0, 0, rng.random((n, d)) * (rng.random((n, d)) < 0.6))
    return np.where(rng.random((n, d)) < 0.1, rng.random((n, d)), x)


def families(rng, p, d):
    weights = rng.standard_normal((2, d))
    yield HalfSpace.along(weights[0], Norm(p))
    yield HalfSpaces(weights / Norm(p).dual.length(weights)[:, None], np.zeros(2), False)
    if p == 2:
        line = orthonormal(weights[:1])
        for free, tilts in ((None, None), (line, None), (line, np.array([[-0.8]]))):
            yield Balls(rng.normal(0.5, 1, (1, d)), np.ones(1), np.ones(1), free=free, tilts=tilts)
    if p == math.inf:
        yield from (ramps(rng, d) for _ in range(3))


@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize("seed", range(2))
def test_distances_are_those_to_a_fine_grid_of_the_region(p, seed):
    x, grid = saturated(40, 3, seed), np.array(list(itertools.product(np.linspace(0, 1, 41), repeat=3)))
    for function in families(np.random.default_rng(seed), p, 3):
        region = cut(function, p, grid, 0.15)
        inside = grid[region.contains(grid)]
        nearest = np.array([np.linalg.norm(inside - row, p, axis=1).min() for row in x])
        assert (region.distance(x) <= nearest + 1e-9).all(), function
        assert (region.distance(x) >= nearest - 3 ** (1 / p) / 40 - 1e-9).all(), function
        assert np.array_equal(region.contains(x), region.distance(x) == 0)


@pytest.mark.parametrize(("n_free", "tilt"), [(0, None), (3, None), (3, 0.7)])
def test_the_distance_to_a_cut_ball_tube_or_cone_is_a_solver_s(n_free, tilt):
    rng, x = np.random.default_rng(1), saturated(60, 10)
    free = orthonormal(rng.standard_normal((n_free, 10))) if n_free else None
    tilts = tilt and np.full((1, n_free), tilt)
    ball = Balls(rng.normal(0.3, 1, (1, 10)), np.ones(1), np.ones(1), free=free, tilts=tilts)
    region = cut(ball, 2, x, 0.05)
    inside = {"type": "ineq", "fun": lambda y: region.function.level - ball(y[None], Norm(2))[0]}
    settings = {"bounds": [(0, 1)] * 10, "constraints": inside, "method": "SLSQP", "tol": 1e-12}
    solved = [optimize.minimize(lambda y, row: np.sum((y - row) ** 2), r, r, **settings).fun for r in x[:8]]
    np.testing.assert_allclose(region.distance(x[:8]), np.sqrt(solved), atol=1e-5)
    assert (region.distance(x) - (ball(x, Norm(2)) - region.function.level)).max() > 0.05


def test_a_row_behind_a_cone_s_tip_is_as_far_as_the_tip():
    tip, x = np.array([[0.5, 0.5, 0.5]]), np.array([[0.9, 0.55, 0.45], [1, 0.5, 0.5], [0.8, 0.3, 0.5]])
    cone = Balls(tip, np.zeros(1), np.ones(1), free=np.eye(3)[:1], tilts=np.ones((1, 1)))
    np.testing.assert_allclose(Cut(cone, 0, BOX)(x, Norm(2)), np.linalg.norm(x - tip, axis=1), atol=1e-6)


@pytest.mark.parametrize("p", NORMS)
def test_cut_scores_are_1_lipschitz_and_are_saved_and_drawn(p, tmp_path):
    rng, x = np.random.default_rng(2), saturated(300, 6)
    y = (x + rng.standard_normal(x.shape) * 10.0 ** rng.integers(-2, 1, (300, 1))).clip(0, 1)
    for function in families(rng, p, 6):
        region = cut(function, p, x)
        assert (np.abs(region.score(x) - region.score(y)) <= Norm(p).length(x - y) + 1e-6).all(), function
        region.save(tmp_path / "region.json")
        assert np.array_equal(er.Region.load(tmp_path / "region.json").score(x), region.score(x))
    figure = region.plot(x, examples=1)
    assert [ax.get_title() for ax in figure.axes if ax.has_data()][-1] == "inside"
    plt.close(figure)


def test_nearest_points_of_a_cut_half_space_stay_in_the_bounds():
    x = saturated(50, 5)
    region = cut(HalfSpace.along(np.array([1.0, -2, 3, 1, 1]), Norm(2)), 2, x)
    nearest = region.nearest(x)
    assert -1e-12 <= nearest.min() <= nearest.max() <= 1 + 1e-12
    assert region.distance(nearest).max() < 1e-9
    np.testing.assert_allclose(np.linalg.norm(nearest - x, axis=1), region.distance(x), atol=1e-12)


@pytest.mark.parametrize(("p", "budget"), [(1.5, 0.8), (2, 0.5), (3, 0.3), (math.inf, 0.2)])
def test_bounds_lower_the_figures_which_the_region_repeats(p, budget, tmp_path):
    x, held = votes(3000).reshape(2, 1500, -1)
    settings = {"holdout": held, "risk": 0.05, "budget": budget, "norm": p, "effort": 0.15}
    plain = er.concentration(x, method="half-space", **settings).estimates[0]
    er.concentration(x, bounds=(0, 1), **settings).save(tmp_path / "result.json")
    result = er.load_result(tmp_path / "result.json")
    found = result.estimates[0]
    assert "inside [0, 1]" in result.summary()
    assert found.risk == found.region.contains(held).mean() > 0.04
    assert found.adversarial_risk == np.mean(found.region.distance(held) <= budget) < plain.adversarial_risk
    assert found.upper_bound < plain.upper_bound


def test_an_additive_region_counts_what_no_half_space_can():
    x, settings = votes(6000), {"risk": 0.09, "budget": 0.2, "effort": 0.15}
    found = er.concentration(x, bounds=(0, 1), **settings).estimates[0]
    plain = er.concentration(x, **settings).estimates[0]
    assert "additive" in repr(found.region)
    assert found.adversarial_risk - found.risk < 0.5 * (plain.adversarial_risk - plain.risk)
    ramp = found.region.function.function
    assert not set(ramp.features[ramp.signs > 0]) & set(ramp.features[ramp.signs < 0])


def test_the_bound_holds_inside_bounds_where_the_concentration_is_known():
    # Under l-inf, a slab of the uniform square grows by the budget, and a corner square by a bit less.
    rng, exact = np.random.default_rng(0), (math.sqrt(0.2) + 0.1) ** 2
    settings = {"risk": 0.2, "budget": 0.1, "bounds": (0, 1), "effort": 0.03, "confidence": 0.8}
    bounds = [er.concentration(rng.random((800, 2)), **settings).estimates[0].upper_bound for _ in range(10)]
    assert np.sum(np.array(bounds) < exact) <= stats.binom.ppf(0.99, 10, 0.2)
    assert np.median(bounds) < exact + 0.08


@pytest.mark.parametrize("p", [2, math.inf])
def test_units_and_an_offset_change_nothing_under_bounds(p):
    x, unit = votes(3000), 2.0 ** np.arange(-20, 20)
    settings = {"budget": 0.2, "norm": p, "effort": 0.1}
    plain = er.concentration(x, bounds=(0, 1), **settings).estimates[0]
    box, features = (64 * unit, 65 * unit), er.Features(unit=unit)
    ruled = er.concentration((x + 64) * unit, bounds=box, features=features, **settings).estimates[0]
    assert ruled.adversarial_risk == pytest.approx(plain.adversarial_risk, abs=0.015)
    assert ruled.region.contains((x + 64) * unit).mean() == pytest.approx(0.06, abs=0.015)


@pytest.mark.parametrize("p", [2, math.inf])
def test_a_frozen_feature_words_and_gaps_work_under_bounds(p):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(1 + rng.random((2000, 3)), columns=list("abc")).assign(job=list("xy") * 1000)
    table.loc[::400, "b"] = np.nan
    settings = {"risk": 0.2, "budget": 0.3, "norm": p, "effort": 0.1, "holdout": table}
    found = er.concentration(table, bounds=(1, 2), features=er.Features(["a"]), **settings).estimates[0]
    assert 0.2 <= found.risk <= found.adversarial_risk < found.risk + 0.01
    assert found.adversarial_risk == np.mean(found.region.distance(table) <= 0.3)


@pytest.mark.parametrize("p", [2, math.inf])
def test_a_torch_device_agrees_under_bounds(p):
    pytest.importorskip("torch")
    settings = {"budget": 0.2, "norm": p, "effort": 0.05, "bounds": (0, 1)}
    a, b = (er.concentration(votes(2400), device=device, **settings).estimates[0] for device in (None, "cpu"))
    assert a.adversarial_risk == pytest.approx(b.adversarial_risk, abs=0.01)


def test_a_curve_takes_bounds_and_infinite_ones_change_nothing():
    x, settings = saturated(1000, 8), {"budget": 0.5, "norm": 2, "sizes": [100, 500]}
    plain, endless, boxed = (
        er.concentration_curve(x, bounds=bounds, **settings).adversarial_risk
        for bounds in (None, (-np.inf, np.inf), (0, 1))
    )
    assert np.array_equal(plain, endless)
    assert (boxed < plain).all()


@pytest.mark.parametrize("outside", ["x", "holdout"])
def test_rows_outside_the_bounds_are_refused(outside):
    rows = {"x": saturated(200, 3), "holdout": saturated(200, 3)}
    rows[outside][7, 1] = 1.5
    with pytest.raises(er.InputError, match=r"1\.5 in row 7.*outside the bounds"):
        er.concentration(budget=0.1, bounds=(0, 1), **rows)


def test_a_region_at_another_threshold_holds_the_rows_that_its_score_says():
    x = saturated(200, 4)
    region = replace(cut(ramps(np.random.default_rng(0), 4), math.inf, x), threshold=0.1)
    assert np.array_equal(region.contains(x), region.score(x) <= 0.1)
