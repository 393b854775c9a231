import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

import elbowroom as er
from elbowroom import theory

RNG = np.random.default_rng(0)
X = RNG.random((4, 120))
NOISES = [
    er.Gaussian(),
    er.Gaussian(RNG.random(120)),
    er.ShotNoise(),
    er.UniformBall(1),
    er.UniformBall("inf"),
]


@pytest.mark.parametrize("noise", NOISES, ids=str)
@pytest.mark.parametrize("n_outputs", [1, 5])
def test_a_linear_models_radius_lies_inside_both_bounds(noise, n_outputs):
    model = er.LinearModel(np.random.default_rng(1).standard_normal((n_outputs, 120)))
    found = er.compare_noise_radius(model, X, noise=noise)
    ends = [found.bound_lower, found.sharp_lower, found.radius, found.sharp_upper, found.bound_upper]
    assert (np.diff(np.log(ends), axis=0) > -0.01).all()
    assert "no assumption" in found.summary()


def test_a_hidden_plane_gets_the_bounds_of_a_flat_boundary():
    weights = np.random.default_rng(1).standard_normal((120, 2))
    found = er.compare_noise_radius(lambda x: x @ weights, X, gamma=0.1)
    assert ((found.sharp_lower < found.radius) & (found.radius < found.sharp_upper)).all()
    assert (found.eta > found.radius).all()
    np.testing.assert_allclose(found.estimate, found.radius, rtol=0.05)
    assert "cannot certify" in found.summary() and "assumption fails" not in found.summary()


def test_a_curved_boundary_is_reported_as_breaking_the_assumption():
    found = er.compare_noise_radius(lambda x: 1 * (np.linalg.norm(x, axis=1) > 1), np.full((1, 120), 0.01))
    assert found.radius[0] < found.bound_lower[0]
    assert "assumption fails" in found.summary()


def test_outside_the_theorems_range_there_is_a_reason_and_no_number():
    model = er.LinearModel(np.ones(120))
    wide = er.compare_noise_radius(model, X, noise=er.UniformBall(2), flip_probability=0.15)
    assert np.isnan(wide.bound_lower).all() and np.isfinite(wide.sharp_lower).all()
    assert any("1/12" in note for note in wide.notes)
    clipped = er.compare_noise_radius(er.LinearModel(np.ones(120), -60), X[:1], bounds=(0, 1))
    assert np.isnan(clipped.bound_lower).all() and "unclipped" in clipped.assumption


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, 5, 10, np.inf])
def test_prediction_is_within_two_percent_of_measurement_on_linear_mnist(data_folder, p):
    data = er.load_data(data_folder / "mnist", split="test")
    model, x = RidgeClassifier(100).fit(data.read(slice(3000)), data.labels[:3000] > 4), data.read(slice(6))
    measured = er.noise_radius(model, x, noise=er.UniformBall(p), method="plain").radius
    ratio = np.mean(measured / er.adversarial_distance(model, x, norm=p).distance)
    assert theory.uniform_ratio(model.coef_.ravel(), p, 0.015) == pytest.approx(ratio, rel=0.02)
