import itertools
import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy import linalg, stats

from elbowroom import InputError
from elbowroom.theory import isoperimetry as theory

SIGMA = [[4, 1.5], [1.5, 1]]


def random_covariance(seed, d):
    root = np.random.default_rng(seed).standard_normal((d, d))
    return root @ root.T


@pytest.mark.parametrize(
    ("covariance", "p", "expected"),
    [
        (np.eye(100), 2, 0.25951102),
        (np.eye(100), 3, 0.25951102),
        (np.ones(100), math.inf, 0.25951102),
        (np.eye(100), 1, 0.061190836),
        (SIGMA, 2, 0.11906416),
        (SIGMA, math.inf, 0.12613490),
    ],
)
def test_exact_values(covariance, p, expected):
    ends = theory.gaussian_concentration(covariance, risk=0.05, budget=1, norm=p)
    assert astuple(ends) == pytest.approx((expected, expected), rel=1e-6)


@pytest.mark.parametrize("p", [1, 1.001, 1.5, 1.999, 2, 3, 1e6, math.inf])
@pytest.mark.parametrize("diagonal", [True, False])
def test_the_ends_enclose_a_scan_of_all_directions(p, diagonal):
    sigma = np.diag([1.0, 1.3]) if diagonal else random_covariance(0, 2)
    angles = np.linspace(0, np.pi, 20_001)
    w = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    w /= np.abs(w).max(axis=1, keepdims=True)
    q = math.inf if p == 1 else 1 if p == math.inf else p / (p - 1)
    widest = (np.sqrt(np.einsum("ij,jk,ik->i", w, sigma, w)) / np.linalg.norm(w, q, axis=1)).max()
    scanned = stats.norm.cdf(stats.norm.ppf(0.1) + 0.7 / widest)
    lower, upper = astuple(theory.gaussian_concentration(sigma, risk=0.1, budget=0.7, norm=p))
    assert lower <= scanned + 1e-9
    assert upper == pytest.approx(scanned, rel=1e-4)
    if diagonal:
        assert lower == pytest.approx(upper)


def test_l1_ends_enclose_the_best_sign_vector():
    sigma, signs = random_covariance(1, 8), np.array(list(itertools.product([-1, 1], repeat=8)))
    widest = np.sqrt(np.einsum("ij,jk,ik->i", signs, sigma, signs).max())
    lower, upper = astuple(theory.gaussian_concentration(sigma, risk=0.5, budget=3, norm=1))
    assert lower <= stats.norm.cdf(3 / widest) <= upper + 1e-12


@pytest.mark.parametrize("p", [2, math.inf])
def test_the_printed_bound_uses_the_induced_norm(p):
    sigma = random_covariance(2, 5)
    expected = stats.norm.cdf(stats.norm.ppf(0.05) + 2 / np.linalg.norm(linalg.sqrtm(sigma), p))
    assert theory.isoperimetric_bound(sigma, risk=0.05, budget=2, norm=p) == pytest.approx(expected)


@pytest.mark.parametrize("p", [2, 2.5, 7, math.inf])
def test_the_printed_bound_is_never_the_sharper(p):
    settings = {"covariance": random_covariance(3, 6), "risk": 0.05, "budget": 2, "norm": p}
    assert theory.isoperimetric_bound(**settings) <= theory.gaussian_concentration(**settings).lower + 1e-12


@pytest.mark.parametrize("p", [1, 2, 4, math.inf])
def test_the_half_space_attains_the_upper_end_in_simulation(p):
    w, b = theory.gaussian_half_space(SIGMA, risk=0.05, norm=p, mean=[3, -7])
    side = np.random.default_rng(0).multivariate_normal([3, -7], SIGMA, 200_000) @ w + b
    assert np.mean(side <= 0) == pytest.approx(0.05, abs=0.002)
    upper = theory.gaussian_concentration(SIGMA, risk=0.05, budget=1, norm=p).upper
    assert np.mean(side <= 1) == pytest.approx(upper, abs=0.003)


def test_sample_size_and_tolerance():
    assert theory.half_space_sample_size(784, tolerance=0.01) == pytest.approx(5.642406e9, rel=1e-6)
    assert theory.half_space_tolerance(3072, n_rows=50_000) == pytest.approx(4.61, abs=0.005)
    m = theory.half_space_sample_size(2, tolerance=0.5)
    assert 32 * (m + 1) ** 3 * math.exp(-m / 128) <= 0.05 < 32 * m**3 * math.exp(-(m - 1) / 128)


def test_the_printed_bound_refuses_p_below_2():
    with pytest.raises(InputError, match="p >= 2"):
        theory.isoperimetric_bound(np.eye(3), risk=0.05, budget=1, norm=1)


@pytest.mark.parametrize(
    "covariance", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [0, 0], np.ones((2, 3)), [np.nan]]
)
def test_bad_covariances(covariance):
    with pytest.raises(InputError, match="covariance"):
        theory.gaussian_concentration(covariance, risk=0.05, budget=1, norm=2)
