"""Both ball samplers against the exact laws of a point's length and of one coordinate."""

import math

import numpy as np
import pytest
from scipy import special, stats

from elbowroom._arrays import Device, to_numpy
from elbowroom._measure.noise.sampling.normals import Normals
from elbowroom._norm import Norm
from elbowroom._norm.ball_sampling import ball_from_normals, sample_ball

POWERS = [1, 1.001, 1.5, 2, 3, 10, 1000, 1e6, math.inf]


def direct(p, n, d):
    return sample_ball(Norm(p), np.random.default_rng(0), n, d)


def from_normals(p, n, d, device=Device()):  # noqa: B008 - frozen
    z = Normals(np.random.default_rng(0), d + 2, device).draw(n)
    return to_numpy(ball_from_normals(Norm(p), device)(z)).astype(np.float64)


samplers = pytest.mark.parametrize("sample", [direct, from_normals])


@samplers
@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("d", [1, 3, 200])
def test_the_share_within_a_length_is_its_dth_power(sample, p, d):
    lengths = Norm(p).length(sample(p, 2000, d))
    assert lengths.max() <= 1 + 1e-6
    assert stats.kstest(lengths**d, "uniform").pvalue > 1e-4


@samplers
@pytest.mark.parametrize("p", POWERS)
def test_three_dimensions_agree_with_rejection_sampling(sample, p):
    cube = np.random.default_rng(1).uniform(-1, 1, (30_000, 3))
    inside, v = cube[Norm(p).length(cube) <= 1], sample(p, 10_000, 3)
    for w in ([1, 0, 0], [1, -2, 3]):
        assert stats.ks_2samp(v @ w, inside @ w).pvalue > 1e-4


@samplers
@pytest.mark.parametrize("p", POWERS)
def test_a_coordinate_has_its_beta_law_at_image_size(sample, p):
    d = 150_528
    v = sample(p, 2, d).ravel()
    if p <= 10:
        shares = 0.5 + np.sign(v) * special.betainc(1 / p, 1 + (d - 1) / p, np.abs(v) ** p) / 2
        assert stats.kstest(shares[::50], "uniform").pvalue > 1e-4
    variance = math.gamma(1 + 3 / p) / (3 * math.gamma(1 + 1 / p)) / special.poch(1 + d / p, 2 / p)
    assert np.mean(v**2) == pytest.approx(variance, rel=0.02)
    assert np.mean(v == 0) < 1e-4


@pytest.mark.parametrize("p", [1, 2, 3, math.inf])
def test_torch_maps_normals_as_numpy_does(p):
    pytest.importorskip("torch")
    np.testing.assert_allclose(from_normals(p, 50, 9, Device("cpu")), from_normals(p, 50, 9), atol=1e-6)


def test_the_fast_normals_are_normal_and_independent():
    z = Normals(np.random.default_rng(0), 101, Device()).draw(5001).astype(np.float64)
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4
    assert stats.kstest(np.sum(z**2, axis=1), "chi2", args=(101,)).pvalue > 1e-4
    assert stats.binomtest(int(np.sum(z > 3.5)), z.size, special.ndtr(-3.5)).pvalue > 1e-4
