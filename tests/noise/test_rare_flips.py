"""Rare flips of linear models under ball noise, against exact tails."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, special

import elbowroom as er


def sphere_tail(d, t):
    return special.betainc((d + 1) / 2, 0.5, 1 - t**2) / 2


def axis_tail(p, d, t):
    return special.betainc((d - 1) / p + 1, 1 / p, 1 - t**p) / 2


def cube_tail(w, t):
    """The volume that a plane cuts from a cube, by inclusion and exclusion of its corners."""
    w, t, d = [abs(Fraction(a)) for a in w], Fraction(t), len(w)
    corners = itertools.product([1, -1], repeat=d)
    volume = sum(math.prod(s) * max(np.dot(s, w) - t, 0) ** d for s in corners)
    return float(volume / math.factorial(d) / math.prod(w) / 2**d)


def cross_polytope_tail(w, t):
    """A B-spline's tail, whose knots are the weights and their negatives. No two may be of one size."""
    w, t = [abs(Fraction(a)) for a in w], Fraction(t)
    terms = [
        (1 - t / a) ** len(w) * math.prod(a * a / (a * a - b * b) for b in w if b != a) for a in w if a > t
    ]
    return float(sum(terms) / 2)


def depth_of(tail, level, farthest=1.0):
    return optimize.brentq(lambda t: tail(t) - level, 1e-9, farthest, xtol=1e-14)


def flips(rivals, depths, p):
    """Of the origin, whose class gives way where a rival's w.v reaches its depth."""
    d = len(rivals[0])
    model = er.LinearModel(np.vstack([np.zeros(d), rivals]), -np.append(0, depths))
    return er.flip_probability(model, np.zeros((1, d)), noise=er.UniformBall(p), radius=1)


@pytest.mark.parametrize("level", [1e-3, 1e-6, 1e-15])
@pytest.mark.parametrize(
    ("p", "d", "tail"),
    [("inf", 2, cube_tail), ("inf", 7, cube_tail), (1, 3, cross_polytope_tail), (1, 20, cross_polytope_tail)],
)
def test_one_boundary(p, d, tail, level):
    w = np.random.default_rng(d).standard_normal(d)
    t = depth_of(lambda t: tail(w, t), level, np.abs(w).sum())
    result = flips([w], [t], p)
    assert result.flip_probability[0] == pytest.approx(level, rel=0.05, abs=0) and result.queries == 1


def test_many_features_beyond_the_fourier_inversion():
    w = np.random.default_rng(0).permutation(np.arange(1, 121)) * (-1) ** np.arange(120)
    t = depth_of(lambda t: cross_polytope_tail(w.tolist(), t), 1e-6, 120)
    assert flips([w], [t], 1).flip_probability[0] == pytest.approx(1e-6, rel=0.05)


@pytest.mark.parametrize(("p", "d"), [(1, 5), (1.5, 100), (2, 2), (2, 300), (3, 10), (40, 4)])
def test_two_boundaries_that_face_each_other_add_up(p, d):
    near, far = (depth_of(lambda t: axis_tail(p, d, t), level) for level in (7e-7, 3e-7))
    result = flips(np.outer([1, -1], np.eye(d)[0]), [near, far], p)
    assert result.flip_probability[0] == pytest.approx(1e-6, rel=0.05)


def test_boundaries_that_overlap_are_not_counted_twice():
    w = np.random.default_rng(0).standard_normal(30)
    w, t = w / np.linalg.norm(w), depth_of(lambda t: sphere_tail(30, t), 1e-6)
    result = flips([w, 2 * w, 3 * w], [t, 2.02 * t, 3.03 * t], 2)
    assert result.flip_probability[0] == pytest.approx(1e-6, rel=0.05)


def test_the_interval_covers_and_the_estimate_is_unbiased():
    w = np.array([1, -0.5, 0.3, 2])
    x = -np.outer(np.linspace(3.6, 3.7, 60), w) / (w @ w)
    result = er.flip_probability(er.LinearModel(w), x, noise=er.UniformBall("inf"), radius=1)
    exact = np.array([cube_tail(w, t) for t in -x @ w])
    assert np.sum((result.lower <= exact) & (exact <= result.upper)) >= 52  # fewer has a chance of 0.3%
    assert np.mean(result.flip_probability / exact) == pytest.approx(1, abs=0.004)


def test_flips_too_rare_to_matter_get_an_upper_bound():
    result = flips([np.ones(300)], [200], "inf")
    assert result.status == "upper bound" and result.lower == 0 < result.flip_probability <= 1e-30
