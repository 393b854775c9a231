"""The search by queries, on models whose radius is known but hidden from it."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import elbowroom as er
from elbowroom._models import WIDE

RNG = np.random.default_rng(0)
W, X = RNG.standard_normal((4, 12)), RNG.random((60, 12))
NOISES = [
    er.Gaussian(),
    er.Gaussian(factor=RNG.standard_normal((12, 3))),
    er.ShotNoise(),
    er.SignalGaussian(0.5),
    *map(er.UniformBall, [1, 1.001, 2, 3, 1e6, "inf"]),
]
UNIT = er.Gaussian(1)


def labels_of(weights):
    return lambda x: (x @ weights.T).argmax(axis=1)


def module_of(weights):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(*weights.shape[::-1], bias=False)
    layer.load_state_dict({"weight": torch.tensor(weights)})
    return torch.nn.Sequential(layer, torch.nn.LeakyReLU(0.5))  # keeps the labels, and is not linear


def truth(x, weights=W, **options):
    return er.noise_radius(er.LinearModel(weights), x, effort=8, **options).radius


def covered(result, values):
    return int(np.sum((result.lower <= values) & (values <= result.upper)))


def holds_its_rate(hits, n):
    return stats.binomtest(hits, n, 0.95, alternative="less").pvalue > 0.005


def slab(x):
    return (x[:, 0] > 1) & (x[:, 0] < 1.2)


def slab_probability(scale):
    return special.ndtr(1.2 / scale) - special.ndtr(1 / scale)


hidden = pytest.mark.parametrize("hide", [labels_of, module_of])


@hidden
@pytest.mark.parametrize("noise", NOISES, ids=str)
def test_every_noise_gets_its_radius(hide, noise):
    result = er.noise_radius(hide(W), X[:2], noise=noise)
    np.testing.assert_allclose(result.radius, truth(X[:2], noise=noise), rtol=0.04)
    assert set(result.status) == {"estimate"}
    assert result.queries.max() <= (8000 if hide is labels_of else 3000)


@pytest.mark.slow
def test_with_gradients_easy_rows_stop_early_and_hard_ones_go_on():
    easy = er.noise_radius(module_of(W), X)
    assert easy.queries.mean() < 3000 and np.mean(np.abs(easy.radius / truth(X) - 1) <= 0.03) >= 0.95
    assert holds_its_rate(covered(easy, truth(X)), len(X))
    hard = er.noise_radius(module_of(np.eye(2, 1, -1)), [[-1.0]], flip_probability=0.45)
    assert 5000 < hard.queries[0] <= 5600


@hidden
def test_flips_that_stay_rare_at_any_scale_are_followed_down_from_far_above(hide):
    """A ladder steps over a cone that holds 1 / 32 of the rays, and its first flip is often far out."""

    def lead(x):
        return x.min(1)[0] if hide is module_of else x.min(1)

    model = wide_model(lead) if hide is module_of else lambda x: lead(x) > 0
    x = -np.linspace(1, 2, 8)[:, None] * np.ones(5)
    result = er.noise_radius(model, x, noise=UNIT)
    assert set(result.status) == {"estimate"}
    assert covered(result, x[:, 0] / special.ndtri(0.015**0.2)) >= 7


@pytest.mark.parametrize(
    ("hide", "method", "width"),
    [
        (labels_of, "auto", 0.1),
        (labels_of, "plain", 0.2),
        (module_of, "auto", 0.12),
        (module_of, "fast", 0.4),
    ],
)
@pytest.mark.slow
def test_intervals_cover_at_their_rate_and_are_narrow(hide, method, width):
    result = er.noise_radius(hide(W), X, method=method, effort=1 if method == "fast" else 0.4, check_rows=0)
    assert holds_its_rate(covered(result, truth(X)), len(X))
    assert np.median(result.upper / result.lower) < 1 + width


@pytest.mark.parametrize("level", [1e-6, 1e-9])
@pytest.mark.parametrize("noise", [er.Gaussian(), er.UniformBall(2)], ids=str)
def test_gradients_reach_rare_flips(noise, level):
    weights, x = np.random.default_rng(1).standard_normal((2, 2, 200))
    result = er.noise_radius(module_of(weights), x, noise=noise, flip_probability=level, effort=3)
    np.testing.assert_allclose(result.radius, truth(x, weights, noise=noise, flip_probability=level), 0.02)


@hidden
@pytest.mark.parametrize("level", [0.15, 0.45, 0.6])
def test_common_flips(hide, level):
    weights, x = np.eye(10, 9, -1), -np.ones((1, 9))
    result = er.noise_radius(hide(weights), x, noise=UNIT, flip_probability=level)
    assert result.radius[0] == pytest.approx(1 / special.ndtri((1 - level) ** (1 / 9)), rel=0.04)


@pytest.mark.parametrize("d", [1, 5, 500])
@pytest.mark.parametrize(("smooth", "level"), [(False, 0.015), (True, 0.015), (True, 1e-5)])
def test_a_sphere_which_no_direction_leads_to(d, smooth, level):
    def model(x):
        return (x**2).sum(1) > 4

    if smooth:
        torch = pytest.importorskip("torch")
        model = type("Sphere", (torch.nn.Module,), {"forward": lambda _, x: (x**2).sum(1) - 4})()
    result = er.noise_radius(model, np.zeros((1, d)), noise=UNIT, flip_probability=level)
    assert result.radius[0] == pytest.approx(2 / stats.chi.isf(level, d), rel=0.04)


def test_labels_find_a_smooth_direction_in_an_image():
    """Plain draws would give intervals of about 8%."""
    wave = np.cos(np.linspace(0, 6, 32))
    weights = np.stack([np.zeros(1024), np.outer(wave, wave).ravel()])
    x = np.random.default_rng(2).random((3, 32, 32))
    result = er.noise_radius(lambda x: labels_of(weights)(x.reshape(len(x), -1)), x)
    np.testing.assert_allclose(result.radius, truth(x.reshape(3, -1), weights), rtol=0.02)
    assert (result.upper / result.lower < 1.045).all()


def test_the_slab_never_flips_often_though_many_rays_cross_it():
    result = er.noise_radius(slab, [[0.0]], noise=UNIT, flip_probability=0.15)
    assert result.radius == math.inf and result.status == "not found"


def test_the_slabs_peak():
    peak = optimize.minimize_scalar(lambda scale: -slab_probability(scale), (0.5, 1, 2))
    assert -peak.fun == pytest.approx(0.04399471, rel=1e-6)
    result = er.flip_probability(slab, [[0.0]], noise=UNIT, radius=peak.x, effort=10)
    assert result.lower < 0.04399471 < result.upper < 1.1 * result.lower


@pytest.mark.parametrize("model", [slab, lambda x: slab(x) | (x[:, 0] > 10)], ids=["alone", "before a wall"])
@pytest.mark.parametrize("method", ["auto", "plain"])
def test_rays_that_return_do_not_hide_the_first_crossing(model, method):
    exact = optimize.brentq(lambda scale: slab_probability(scale) - 0.015, 0.1, 1)
    x = np.column_stack([np.zeros(20), np.arange(20) / 20])
    result = er.noise_radius(model, x, noise=UNIT, method=method)
    assert holds_its_rate(covered(result, exact), len(x))
    assert np.median(result.radius) == pytest.approx(exact, rel=0.05)


def test_a_thin_region_on_a_small_feature_is_found_beside_a_large_one():
    exact = optimize.brentq(lambda scale: slab_probability(scale) - 0.015, 0.1, 1)
    x = np.column_stack([np.full(8, 0.5), 1e5 + np.arange(8)])
    result = er.noise_radius(lambda x: slab(x - 0.5), np.repeat(x, [2, 1], axis=1), noise=UNIT)
    np.testing.assert_allclose(result.radius, exact, rtol=0.2)


@hidden
def test_clipping_is_simulated_only_when_asked(hide):
    x = np.round(X[:3])
    clipped, free = (er.noise_radius(hide(W), x, bounds=b, effort=2).radius for b in [(0, 1), None])
    v = np.random.default_rng(3).standard_normal((50_000, 12)) / math.sqrt(12)
    for row, radius in zip(x, clipped, strict=True):
        flipped = labels_of(W)(np.clip(row + radius * v, 0, 1)) != (W @ row).argmax()
        assert flipped.mean() == pytest.approx(0.015, rel=0.2)
    assert np.abs(clipped / free - 1).max() > 0.15


def test_a_boundary_outside_the_bounds_is_never_reached():
    result = er.noise_radius(er.LinearModel([1.0, 1.0], -3), [[0.5, 0.5]], bounds=(0, 1))
    assert result.radius == math.inf and result.status == "not found"


@hidden
def test_a_rows_result_does_not_depend_on_the_others_or_on_batching(hide):
    model = hide(W)

    def small_batches(x):
        if len(x) > 50:
            raise MemoryError
        return model(x)

    together = er.noise_radius(model, X[:6], effort=0.2).radius
    np.testing.assert_array_equal(er.noise_radius(model, X[5::-1], effort=0.2).radius[::-1], together)
    assert er.noise_radius(model, X[[4]], effort=0.2).radius == together[4]
    assert er.noise_radius(model, X[[4]], effort=0.2, seed=1).radius != together[4]
    if hide is labels_of:
        np.testing.assert_array_equal(er.noise_radius(small_batches, X[:6], effort=0.2).radius, together)


@pytest.mark.parametrize("method", ["auto", "plain", "fast"])
def test_queries_are_the_rows_given_to_the_model(method):
    from elbowroom._models import bind

    seen = []
    model = bind(lambda x: seen.append(len(x)) or labels_of(W)(x), er.Dataset(X))
    seen.clear()
    assert er.noise_radius(model, X[:3], method=method, check_rows=0).queries.sum() == sum(seen)


@hidden
@pytest.mark.parametrize("noise", [NOISES[1], er.UniformBall(3)], ids=str)
def test_the_torch_device_agrees_with_numpy(hide, noise):
    pytest.importorskip("torch")
    options = {"noise": noise, "bounds": (-1, 2), "effort": 0.5}
    host, device = (er.noise_radius(hide(W), X[:2], device=name, **options) for name in (None, "cpu"))
    np.testing.assert_allclose(device.radius, host.radius, rtol=0.03)


def test_a_devices_own_normals_are_seeded_and_normal():
    pytest.importorskip("torch")
    from elbowroom._arrays import Device
    from elbowroom._measure.noise.sampling.normals import torch_normals

    first, again = (torch_normals(np.random.default_rng(0), 100, 50, Device("cpu")).numpy() for _ in range(2))
    assert (first == again).all() and stats.kstest(first.ravel(), "norm").pvalue > 1e-3


def test_the_fast_method_reports_its_own_error():
    result = er.noise_radius(module_of(W), X[:12], method="fast", check_rows=12)
    assert result.queries.max() <= 500 and set(result.status) == {"predicted"}
    error = np.median(np.abs(result.radius / truth(X[:12]) - 1))
    assert error < 0.04 and result.prediction_error == pytest.approx(error, abs=0.01)
    assert "On 12 rows also measured in full" in result.summary()


@pytest.mark.parametrize(
    ("hide", "level"), [(labels_of, 0.1), (module_of, 0.2), (module_of, 0.01), (module_of, 1e-6)]
)
def test_the_flip_probability_inverts_the_radius(hide, level):
    radii = truth(X[:12], flip_probability=level)
    x, model = X[:12] / radii[:, None], hide(W)  # without intercepts, each radius is now 1
    result = er.flip_probability(model, x, radius=1)
    assert holds_its_rate(covered(result, level), len(x))
    assert np.median(np.abs(result.flip_probability / level - 1)) < 0.15


def test_flips_too_rare_to_see_get_an_upper_bound():
    result = er.flip_probability(labels_of(W), X[:1], radius=1e-9)
    assert result.status == "upper bound" and result.lower == 0
    assert result.flip_probability == pytest.approx(1 - 0.025 ** (1 / (result.queries[0] - 1)))


def wide_model(lead):
    torch = pytest.importorskip("torch")
    return type(
        "Wide", (torch.nn.Module,), {"forward": lambda _, x: lead(x)[:, None] * torch.tensor([0, 1])}
    )()


@pytest.mark.parametrize("level", [0.015, 0.15])
def test_a_wide_rows_fast_radius_takes_few_queries(level):
    rng = np.random.default_rng(4)
    weights, x = rng.standard_normal((5, WIDE)), rng.standard_normal((10, WIDE))
    result = er.noise_radius(module_of(weights), x, method="fast", flip_probability=level, check_rows=0)
    exact = truth(x, weights, flip_probability=level)
    assert np.median(result.queries) < 170 and np.median(np.abs(result.radius / exact - 1)) < 0.04
    assert holds_its_rate(covered(result, exact), len(x))


def test_a_wide_rows_fast_radius_allows_for_a_curved_boundary():
    """Noise adds its squared length to the lead, which the tangent plane at the row does not show."""
    model = wide_model(lambda x: x[:, 0] + (x[:, 2:] ** 2).sum(1) / WIDE - 4)
    x = np.zeros((8, WIDE))
    x[:, 1] = np.arange(1, 9)
    exact = np.roots([1, special.ndtri(0.985), -4]).max()  # the squared length varies by only 1%
    result = er.noise_radius(model, x, noise=UNIT, method="fast", check_rows=0)
    assert np.median(result.queries) < 170 and np.median(result.radius) == pytest.approx(exact, rel=0.03)
    assert holds_its_rate(covered(result, exact), len(x))


def test_a_wide_row_whose_scores_are_far_from_normal_still_gets_a_true_interval():
    """The score rests on the square of one feature."""
    x = np.zeros((20, WIDE))
    x[:, 1] = np.arange(1, 21)
    model = wide_model(lambda x: x[:, 0] ** 2 - 4)
    result = er.noise_radius(model, x, noise=UNIT, method="fast", check_rows=0)
    assert holds_its_rate(covered(result, 2 / special.ndtri(1 - 0.015 / 2)), len(x))
    assert result.queries.max() <= 500


@pytest.mark.parametrize(
    "bend", [lambda m: m.clamp(min=0) + 0.1 * m, lambda m: 50 * (m > 0) - 1 + 1e-3 * m], ids=["kink", "step"]
)
def test_a_margin_that_bends_at_the_boundary_does_not_bias_the_radius(bend):
    x = np.column_stack([-np.linspace(1, 2, 12), np.zeros(12)])
    result = er.noise_radius(wide_model(lambda x: bend(x[:, 0])), x, noise=UNIT)
    assert holds_its_rate(covered(result, x[:, 0] / special.ndtri(0.015)), len(x))
