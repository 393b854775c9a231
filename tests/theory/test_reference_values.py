"""Values computed independently, with 30-digit arithmetic or exact inversion."""

import math

import numpy as np
import pytest

from elbowroom import InputError, theory
from elbowroom._norm import Norm
from elbowroom._norm.ball_fourier import fourier_tail
from elbowroom._norm.ball_moments import closed_form_quantile, coordinate_variance, moments


def close(value, rel=1e-6):
    return pytest.approx(value, rel=rel)


def padded(values, d):
    return np.pad(np.array(values, float), (0, d - len(values)))


@pytest.mark.parametrize(("p", "expected"), [(1, (1.4, 4.2)), (3, (3.4733720, 26.632661))])
def test_moments(p, expected):
    assert moments(Norm(p), np.array([1.0, -2, 3])) == close(expected)


@pytest.mark.parametrize(("p", "d", "expected"), [(3, 784, 0.0091128070), (1000, 150528, 0.32962650)])
def test_coordinate_variance(p, d, expected):
    assert coordinate_variance(Norm(p), d) == close(expected)


@pytest.mark.parametrize(("level", "expected"), [(0.15, 0.96484734), (0.015, 0.46081030), (1e-4, 0.26888829)])
def test_gaussian_ratio(level, expected):
    assert theory.gaussian_ratio([1, 2, 3], level, np.eye(3)) == close(expected)


def test_gaussian_radius_with_a_diagonal_covariance():
    assert 2 * theory.gaussian_ratio([0.6, -0.8], 0.15, [0.8, 0.2]) == close(2.9918646)


@pytest.mark.parametrize(
    ("w", "p", "level", "expected"),
    [
        (np.arange(784), 2, 0.15, 27.033594),
        (np.arange(784), 2, 1e-4, 7.5644961),
        (np.arange(150528), 2, 0.015, 178.78659),
        (padded([2], 784), 1, 0.015, 224.08145),
        (padded([-2], 784), 3, 0.015, 5.1989235),
        (padded([1], 10), 1.5, 0.15, 4.4684648),
        (padded([1], 784), 1000, 0.15, 1.4297850),
        (padded([1], 784), 1e6, 0.15, 1.4285714),
        (padded([1] * 5, 784), math.inf, 0.015, 1.8178711),
    ],
)
def test_uniform_ratio(w, p, level, expected):
    assert theory.uniform_ratio(w, p, level) == close(expected)


@pytest.mark.parametrize(
    ("w", "p", "expected"), [(padded([1, 0.5], 784), 1.5, 31.18796), (np.ones(784), 1, 9.148517)]
)
def test_fourier_ratio(w, p, expected):
    assert theory.uniform_ratio(w, p, 0.015) == close(expected, 2e-6)


@pytest.mark.parametrize("p", [1, 1.001, 1.5, 2, 4, 50, 1e6])
@pytest.mark.parametrize("level", [0.15, 0.015])
def test_fourier_inversion_agrees_with_the_closed_form_on_an_axis(p, level):
    axis = padded([1], 784)
    assert fourier_tail(Norm(p), axis)(closed_form_quantile(Norm(p), axis, level)) == close(level, 2e-3)


@pytest.mark.parametrize(("p", "expected"), [(1.5, 1.1685753), (3, 0.90436920), (math.inf, 0.79788456)])
def test_proposition_1(p, expected):
    assert theory.typical_shape_factor(400, p) / 20 == close(expected)


def test_theorem_2():
    bounds = theory.gaussian_bounds([1], 0.15)
    assert (bounds.lower, bounds.upper) == close((0.51337841, 1.7429444))


def test_theorem_1():
    bounds = theory.uniform_bounds([1], 2, 0.015)
    assert (bounds.lower, bounds.upper) == close((0.12247449, 2.2827006))


def test_gaussian_reach():
    assert theory.gaussian_reach(np.eye(784) / 784, 0.15) == close(1.0590407)


def test_the_papers_quantization_step():
    step = 2 * 0.72 / math.sqrt(math.pi) * math.sqrt(784) * 0.01
    assert theory.estimated_bits(0.01, 784) == close(math.log2(1 / step))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.uniform_bounds([1, 2], 2, 0.15), "Theorem 1 needs"),
        (lambda: theory.uniform_tail_bound([1, 2], 1.5, 0.01), "false for p < 2"),
        (lambda: theory.gaussian_bounds([1, 2], 0.4), "below 1/3"),
        (lambda: theory.flat_gaussian_bounds([1, 2], 0.1, 0.2), "below 1/6"),
        (lambda: theory.flat_uniform_bounds([1, 2], 1.5, 2, 0.01), "not flat"),
        (lambda: theory.uniform_ratio([1, 2], 3, 0.01), "100 features"),
        (lambda: theory.shape_factor([0, 0], 2), "constant model"),
        (lambda: theory.multiclass_bounds(np.eye(2), 0, [1, 1], 2, 0.01), "on the boundary"),
    ],
)
def test_outside_a_theorems_range_there_is_no_number(call, words):
    with pytest.raises(InputError, match=words):
        call()
