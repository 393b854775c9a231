"""Radii computed from weights, against 30-digit values, quadrature and simulation."""

import math

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elbowroom as er

RNG = np.random.default_rng(0)
FACTOR = RNG.standard_normal((6, 2))
FULL = np.cov(RNG.standard_normal((6, 9)))
X = RNG.random((2, 6)) + 0.1
# Each noise, with the covariance that it should have at x.
GAUSSIANS = {
    "default": (er.Gaussian(), lambda x: np.eye(6) / 6),
    "spherical": (er.Gaussian(4), lambda x: 4 * np.eye(6)),
    "diagonal": (er.Gaussian(np.arange(6)), lambda x: np.diag(np.arange(6.0))),
    "full": (er.Gaussian(FULL), lambda x: FULL),
    "singular": (er.Gaussian(FACTOR @ FACTOR.T), lambda x: FACTOR @ FACTOR.T),
    "low rank": (er.Gaussian(factor=FACTOR), lambda x: FACTOR @ FACTOR.T),
    "dependent": (er.Gaussian(lambda x: FULL * np.outer(x, x)), lambda x: FULL * np.outer(x, x)),
    "shot": (er.ShotNoise(), lambda x: np.diag(x / x.sum())),
    "signal": (er.SignalGaussian(0.5), lambda x: np.diag(x * (x >= 0.5) / x[x >= 0.5].sum())),
}


def flip_rate(weights, x, radius, v):
    return np.mean(((x + radius * v) @ weights.T).argmax(axis=1) != (weights @ x).argmax())


@pytest.mark.parametrize(
    ("weights", "x", "covariance", "expected"),
    [
        ([0.6, -0.8], [2, -1], [0.8, 0.2], 2.9918646),
        (np.eye(10), np.eye(10)[0], 1, 0.37156020),
        (np.eye(10, 9, -1), -np.ones(9), 1, 0.47635114),
    ],
)
def test_reference_values(weights, x, covariance, expected):
    noise = er.Gaussian(covariance)
    result = er.noise_radius(er.LinearModel(weights), [x], noise=noise, flip_probability=0.15, effort=100)
    assert result.lower[0] * (1 - 1e-7) <= expected <= result.upper[0] * (1 + 1e-7)
    assert result.radius[0] == pytest.approx(expected, rel=1e-6 if result.status == "exact" else 1e-4)


@pytest.mark.parametrize(
    ("w", "p", "level", "ratio"),
    [
        (np.arange(784), 2, 1e-4, 7.5644961),
        (np.eye(784)[0], 1, 0.015, 224.08145),
        (np.eye(10)[0], 1.5, 0.15, 4.4684648),
        (np.eye(784)[0], 1e6, 0.15, 1.4285714),
        (np.eye(784)[0] + np.eye(784)[1] / 2, 1.5, 0.015, 31.18796),
        (np.ones(784), 1, 0.015, 9.148517),
    ],
)
def test_a_binary_model_under_ball_noise_is_not_sampled(w, p, level, ratio):
    model, x, noise = er.LinearModel(w, 1.0), np.zeros((1, len(w))), er.UniformBall(p)
    result = er.noise_radius(model, x, noise=noise, flip_probability=level)
    assert result.radius / er.adversarial_distance(model, x, norm=p).distance == pytest.approx(ratio, 2e-6)
    assert result.lower <= result.radius <= result.upper and result.queries == 1
    back = er.flip_probability(model, x, noise=noise, radius=result.radius[0])
    assert back.flip_probability == pytest.approx(level, rel=1e-5) and back.queries == 1


@pytest.mark.parametrize("classes", [2, 3, 8])
@pytest.mark.parametrize("kind", GAUSSIANS)
def test_gaussian_radii_flip_at_the_asked_rate(kind, classes):
    (noise, covariance), rng = GAUSSIANS[kind], np.random.default_rng(classes)
    weights = rng.standard_normal((classes, 6))
    result = er.noise_radius(er.LinearModel(weights), X, noise=noise, flip_probability=0.15)
    assert result.method == "linear"
    for x, radius in zip(X, result.radius, strict=True):
        v = rng.multivariate_normal(np.zeros(6), covariance(x), 100_000)
        assert flip_rate(weights, x, radius, v) == pytest.approx(0.15, abs=0.005)
        back = er.flip_probability(er.LinearModel(weights), [x], noise=noise, radius=radius)
        assert back.flip_probability == pytest.approx(0.15, rel=5e-3)


@pytest.mark.parametrize(("classes", "d"), [(2, 5), (2, 120), (6, 5), (6, 120)])
@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
def test_ball_radii_flip_at_the_asked_rate(p, classes, d):
    rng = np.random.default_rng(d)
    weights, x, noise = rng.standard_normal((classes, d)), rng.random(d), er.UniformBall(p)
    result = er.noise_radius(er.LinearModel(weights), [x], noise=noise, flip_probability=0.1)
    rate = flip_rate(weights, x, result.radius[0], noise.at(x).draw(rng, 20_000))
    assert rate == pytest.approx(0.1, abs=0.012)


@pytest.mark.parametrize("level", [1e-12, 1e-6, 0.015, 0.49])
def test_independent_rivals_at_any_probability(level):
    model, noise = er.LinearModel(np.eye(10, 9, -1)), er.Gaussian(1)
    result = er.noise_radius(model, -np.ones((1, 9)), noise=noise, flip_probability=level)
    assert result.radius[0] == pytest.approx(-1 / special.ndtri(-math.expm1(math.log1p(-level) / 9)), 2e-3)


def test_a_pipeline_is_measured_in_the_datas_units():
    x = np.random.default_rng(0).standard_normal((40, 3)) * [1, 100, 0.01]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, x[:, 0] + x[:, 1] / 100 > 0)
    sd = np.linalg.norm(model[1].coef_ / model[0].scale_) / math.sqrt(3)
    result = er.noise_radius(model, x)
    np.testing.assert_allclose(result.radius, np.abs(model.decision_function(x)) / sd / -special.ndtri(0.015))
    assert set(result.status) == {"exact"}


@pytest.mark.parametrize("noise", [er.Gaussian(), er.UniformBall(2), er.UniformBall(3)], ids=str)
def test_the_edges_of_the_closed_form(noise):
    model = er.LinearModel([1.0, 2.0])
    assert er.noise_radius(model, [[2, -1]], noise=noise).radius == 0
    assert er.noise_radius(model, [[2, 1]], noise=noise, flip_probability=0.5).radius == math.inf


def test_noise_that_runs_along_the_boundary_never_flips():
    model, noise = er.LinearModel([1.0, 0.0]), er.Gaussian([0, 1])
    assert er.noise_radius(model, [[1, 1]], noise=noise).status == "not found"
    assert er.flip_probability(model, [[1, 1]], noise=noise, radius=1e9).flip_probability == 0


def test_a_ball_inside_the_class_never_flips():
    model, x = er.LinearModel(np.eye(3)), [[1, 0, 0]]
    result = er.flip_probability(model, x, noise=er.UniformBall("inf"), radius=0.49)
    assert result.flip_probability == 0 and result.status == "exact"
