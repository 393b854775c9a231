import numpy as np
import pytest

import elbowroom as er


def sphere(x):
    """The second class lies outside a sphere of radius 10."""
    return np.stack([np.zeros(len(x)), np.linalg.norm(x, axis=1) - 10], axis=1)


@pytest.mark.parametrize("eta", [2, 3, 4])
def test_gamma_of_a_sphere(eta):
    # From 9 e_1 the plane is at 10, and the sphere meets the ball of radius eta at x_1 = (181 - eta^2) / 18.
    exact = 10 - (181 - eta**2) / 18
    gamma = er.flatness(sphere, [[9.0, 0, 0]], eta=eta).gamma[0]
    assert gamma == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize("norm", [1, 2, 3, np.inf])
def test_a_plane_is_flat(norm):
    rng = np.random.default_rng(0)
    result = er.flatness(
        er.LinearModel(rng.standard_normal(8)), rng.standard_normal((3, 8)), eta=50, norm=norm
    )
    np.testing.assert_allclose(result.gamma, 0, atol=1e-6)
    assert "cannot certify" in result.summary()


def test_statuses():
    assert er.flatness(sphere, [[9.0, 0]], eta=30).status.tolist() == ["not flat"]
    assert er.flatness(lambda x: np.zeros(len(x), int), [[9.0, 0]], eta=1).status.tolist() == ["not found"]


def test_the_cross_section_shows_the_circle():
    result = er.flatness(sphere, [[9.0, 0]], eta=5)
    (grid,) = result.sections
    along, across = np.meshgrid(np.linspace(-1, 3, len(grid)), np.linspace(-5, 5, len(grid)), indexing="ij")
    assert np.mean(grid == (np.hypot(9 + along, across) > 10)) > 0.98
    with pytest.raises(er.InputError, match="cross-section"):
        result.plot(row=1)
