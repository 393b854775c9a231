"""The true radius, by simulation with a sampler of the tests' own, lies inside every rigorous bound."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from elbowroom import theory
from elbowroom._norm import Norm

DRAWS = 20_000
norms = st.sampled_from([1, 1.2, 1.5, 2, 3, 10, math.inf])
seeds = st.integers(0, 2**31)
levels = st.sampled_from([0.005, 0.015, 0.08])


def ball(rng, p, n, d):
    if p == math.inf:
        return rng.uniform(-1, 1, (n, d))
    y = rng.gamma(1 / p, size=(n, d)) ** (1 / p) * rng.choice([-1, 1], (n, d))
    return y / ((np.abs(y) ** p).sum(axis=1) + rng.exponential(size=n))[:, None] ** (1 / p)


def weights(rng, *shape):
    return rng.standard_normal(shape) ** rng.choice([1, 3, 9])  # from dense to nearly one axis


def radius_range(speeds, level):
    """Where the radius lies, with near certainty, given each draw's 1 / (scale of its first flip)."""
    low, high = stats.binom.ppf([1e-6, 1 - 1e-6], len(speeds), level).astype(int)
    ordered = np.sort(speeds)[::-1]
    return 1 / ordered[low - 1], 1 / ordered[high]


def assert_overlap(bounds, simulated):
    assert bounds.lower <= simulated[1]
    assert simulated[0] <= bounds.upper


@given(seeds, norms, st.integers(1, 24), levels)
def test_binary_uniform_bounds(seed, p, d, level):
    rng = np.random.default_rng(seed)
    w = weights(rng, d)
    simulated = radius_range(ball(rng, p, DRAWS, d) @ w / Norm(p).dual.length(w), level)
    paper, sharp = theory.uniform_bounds(w, p, level), theory.sharp_uniform_bounds(w, p, level)
    assert_overlap(sharp, simulated)
    assert paper.lower <= sharp.lower * (1 + 1e-12) and sharp.upper <= paper.upper
    if p >= 2:
        assert theory.uniform_tail_bound(w, p, level) <= simulated[1]


@given(seeds, norms, st.integers(2, 12), st.integers(2, 12), levels)
def test_theorem_5(seed, p, d, classes, level):
    rng = np.random.default_rng(seed)
    w, b, x = weights(rng, classes, d), rng.standard_normal(classes), rng.standard_normal(d)
    scores = w @ x + b
    others = np.arange(classes) != scores.argmax()
    normals, margins = (w - w[scores.argmax()])[others], (scores.max() - scores)[others]
    distance = (margins / Norm(p).dual.length(normals)).min()
    simulated = radius_range((ball(rng, p, DRAWS, d) @ normals.T / margins).max(axis=1) * distance, level)
    for sharp in (False, True):
        assert_overlap(theory.multiclass_bounds(w, b, x, p, level, sharp=sharp), simulated)


@given(seeds, st.integers(1, 30), st.floats(1e-12, 0.33))
def test_theorem_2(seed, d, level):
    rng = np.random.default_rng(seed)
    w, root = weights(rng, d), rng.standard_normal((d, d))
    exact = np.linalg.norm(w) / np.linalg.norm(w @ root) / stats.norm.isf(level)
    assert exact in theory.gaussian_bounds(w, level, root @ root.T)
    assert theory.gaussian_ratio(w, level, root @ root.T) == pytest.approx(exact)


@pytest.mark.parametrize("p", [1, 1.5, 4, math.inf])
def test_the_near_exact_ratio_matches_simulation(p):
    rng = np.random.default_rng(0)
    w = rng.standard_normal(100) ** 3
    low, high = radius_range(ball(rng, p, 40_000, 100) @ w / Norm(p).dual.length(w), 0.1)
    assert low <= theory.uniform_ratio(w, p, 0.1) <= high


@pytest.mark.parametrize("sharp", [False, True])
def test_theorems_3_and_4_on_a_sphere(sharp):
    """x is 1 inside a sphere of radius `size`, whose boundary leaves its tangent by eta^2 / (2 size)."""
    d, size, gamma, level = 20, 4000.0, 0.1, 0.015
    normal = np.eye(d)[0]
    uniform = theory.flat_uniform_bounds(normal, gamma, 2, level, sharp=sharp)
    gaussian = theory.flat_gaussian_bounds(normal, gamma, level, sharp=sharp)
    assert max(uniform.eta, gaussian.eta) ** 2 / size < gamma

    v = ball(np.random.default_rng(0), 2, DRAWS, d)
    along, square = (size - 1) * v[:, 0], (v**2).sum(axis=1)
    assert_overlap(
        uniform, radius_range(square / (np.sqrt(along**2 + square * (2 * size - 1)) - along), level)
    )
    flips = lambda a: stats.ncx2.sf(size**2 * d / a**2, d, (size - 1) ** 2 * d / a**2) - level  # noqa: E731
    assert optimize.brentq(flips, 1, 10) in gaussian


@pytest.mark.parametrize("decay", [0, 0.5])
def test_proposition_2_holds_at_its_confidence(decay):
    variances = np.arange(1, 501) ** -float(decay)
    w = np.random.default_rng(0).standard_normal((2000, 500))
    factors = np.sqrt((w**2).sum(axis=1) / (w**2 @ variances))
    bounds = theory.typical_gaussian_factor(variances, 0.9)
    assert np.mean((bounds.lower <= factors) & (factors <= bounds.upper)) >= 0.9
    assert bounds.upper < 2 * bounds.lower


@pytest.mark.parametrize("p", [1.5, 3, math.inf])
def test_proposition_1_is_the_limit(p):
    w = np.random.default_rng(0).standard_normal(200_000)
    assert theory.shape_factor(w, p) == pytest.approx(theory.typical_shape_factor(w.size, p), rel=0.01)
