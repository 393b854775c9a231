"""Extreme and bad inputs: each gets a right answer, a status or a clear message."""

import math

import numpy as np
import pytest
from scipy import special, stats

import elbowroom as er

Z = -special.ndtri(0.015)
ROW = [[0.5, 0.5]]


def step(x):
    return x[:, 0] > 1


def torch_model(forward):
    """One number a row is the second class's score, beside a first of 0."""
    torch = pytest.importorskip("torch")

    def scores(_, x):
        outputs = forward(x)
        return outputs if outputs.ndim == 2 else torch.stack([0 * outputs, outputs], dim=1)

    return type("Model", (torch.nn.Module,), {"forward": scores})()


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("start", [0, 0.9])
@pytest.mark.parametrize("smooth", [False, True])
def test_the_radius_scales_with_the_units(unit, start, smooth):
    model = torch_model(lambda x: 3 * (x[:, 0] / unit - 1).tanh()) if smooth else lambda x: step(x / unit)
    result = er.noise_radius(model, [[start * unit]])
    assert result.radius[0] == pytest.approx((1 - start) * unit / Z, rel=0.04)
    assert result.feature_sd == result.radius


def test_one_feature_under_uniform_noise():
    result = er.noise_radius(step, [[0.0]], noise=er.UniformBall(1))
    assert result.radius[0] == pytest.approx(1 / 0.97, rel=0.01)


def test_very_wide_rows():
    model = torch_model(lambda x: 3 * (x.mean(1) - 1).tanh())
    result = er.noise_radius(model, np.zeros((1, 150_528), np.float32), method="fast", check_rows=0)
    assert result.radius[0] == pytest.approx(150_528 / Z, rel=0.08)


@pytest.mark.parametrize("method", ["auto", "plain", "fast"])
def test_a_row_on_the_boundary_has_next_to_no_radius(method):
    assert er.noise_radius(step, [[1.0]], method=method, check_rows=0).radius[0] < 1e-7


@pytest.mark.parametrize("method", ["auto", "plain", "fast"])
@pytest.mark.parametrize("kind", ["labels", "weights", "gradients"])
def test_a_constant_model_has_an_infinite_radius(kind, method):
    model = {
        "labels": lambda: lambda x: np.zeros(len(x), int),
        "weights": lambda: er.LinearModel([0.0, 0.0], 1),
        "gradients": lambda: torch_model(lambda x: 0 * x + x.new_tensor([3, -1])),
    }[kind]()
    result = er.noise_radius(model, ROW, method=method)
    assert result.radius == result.feature_sd == math.inf and result.status == "not found"
    assert "counts as infinite" in result.summary()


def test_zero_gradients_fall_back_on_labels():
    result = er.noise_radius(torch_model(lambda x: 3 * x[:, 0].floor() - 1.5), ROW, noise=er.Gaussian(1))
    assert result.radius[0] == pytest.approx(0.5 / Z, rel=0.04)


def test_a_probability_that_no_scale_reaches():
    assert er.noise_radius(step, ROW, flip_probability=0.7).status == "not found"


def test_the_least_effort_still_brackets_the_radius():
    model = torch_model(lambda x: 3 * (x[:, 0] - 1).tanh())
    result = er.noise_radius(model, ROW, noise=er.Gaussian(1), effort=0.025)
    assert result.lower < 0.5 / Z < result.upper


def test_undefined_noise_and_a_failing_model_get_statuses():
    def model(x):
        if (x[:, 1] < -5).any():
            raise RuntimeError("out of range")
        return step(x)

    noise = er.Gaussian(lambda x: None if x[1] == 0 else [1, 0])
    with pytest.warns(er.ElbowroomWarning, match="out of range"):
        result = er.noise_radius(model, [[0.5, 1], [0.5, 0], [0.5, -9], [2, 1]], noise=noise)
    assert list(result.status) == ["estimate", "noise undefined", "model failed", "estimate"]
    np.testing.assert_allclose(result.radius, [0.5 / Z, np.nan, np.nan, 1 / Z], rtol=0.04)
    assert "For 1 of 4 rows the noise is undefined." in result.summary()


@pytest.mark.parametrize(("noise", "x"), [(er.SignalGaussian(0.6), ROW), (er.ShotNoise(), [[1, -1]])])
def test_signal_noise_needs_a_signal(noise, x):
    assert er.noise_radius(er.LinearModel([1.0, 2.0]), x, noise=noise).status == "noise undefined"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"flip_probability": 1e-4}, r"at least 36,887 draws a row\. Pass an effort of 6\.6"),
        ({"flip_probability": 0.9999}, "at least 36,887 draws"),
        ({"flip_probability": 1.5}, "write 0.015"),
        ({"noise": "gaussian"}, r"must be a Noise, such as Gaussian\(\)"),
        ({"noise": er.Gaussian([1, 2, 3])}, "is for 3 features, but the rows have 2"),
        ({"method": "quick"}, "must be one of"),
        ({"bounds": (0, 0.4)}, "outside the bounds"),
    ],
)
def test_bad_arguments_are_explained(options, words):
    with pytest.raises(er.InputError, match=words):
        er.noise_radius(step, ROW, **options)


def test_the_effort_that_the_message_asks_for_is_enough():
    result = er.noise_radius(step, ROW, noise=er.Gaussian(1), flip_probability=1e-4, effort=6.6)
    assert 0 < result.lower < 0.5 / -special.ndtri(1e-4) < result.upper < math.inf


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: er.Gaussian([[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: er.Gaussian([[1, 2], [0, 1]]), "not a symmetric matrix"),
        (lambda: er.Gaussian(np.ones((3, 2))), "factor=F"),
        (lambda: er.Gaussian([1, -1]), "none may be negative"),
        (lambda: er.Gaussian([1, np.nan]), "NaN"),
        (lambda: er.Gaussian(1, factor=[1]), "Give one of them"),
        (lambda: er.UniformBall(0.5), "0.5"),
        (lambda: er.SignalGaussian(-1), "at least 0"),
    ],
)
def test_bad_noises_are_explained(make, words):
    with pytest.raises(er.InputError, match=words):
        make()


@pytest.mark.parametrize("measure", [er.noise_radius, lambda *a: er.flip_probability(*a, radius=0.5)])
def test_results_are_shown_and_saved(measure, tmp_path):
    result = measure(step, [[0.5, 0], [0.8, 0], [3, 0]])
    result.save(tmp_path / "result.json")
    assert er.load_result(tmp_path / "result.json").to_frame().equals(result.to_frame())
    assert "95% interval" in repr(result) and result.plot().lines


def test_a_checkpoint_resumes_and_refuses_other_noise(tmp_path):
    first = er.noise_radius(step, ROW, checkpoint=tmp_path)
    assert er.noise_radius(step, ROW, checkpoint=tmp_path).radius == first.radius
    with pytest.raises(er.InputError, match="settings"):
        er.noise_radius(step, ROW, noise=er.Gaussian(2), checkpoint=tmp_path)


@pytest.mark.parametrize("method", ["auto", "plain", "fast"])
def test_a_low_effort_is_raised_to_what_an_interval_needs(method):
    result = er.noise_radius(step, ROW, noise=er.Gaussian(1), method=method, effort=0.001, check_rows=0)
    assert 245 <= result.queries[0] < 1500 and 0 < result.radius[0] < math.inf


@pytest.mark.parametrize(("d", "gradients"), [(1, False), (2, False), (5, False), (2, True)])
@pytest.mark.slow
def test_the_fast_interval_covers_in_few_dimensions(d, gradients):
    x, model = np.random.default_rng(d).standard_normal((120, d)), lambda z: 1 * (z.sum(axis=1) > 0)
    if gradients:
        model = pytest.importorskip("torch").nn.Linear(d, 1, bias=False)
        model.weight.data[...] = 1
    found, true = (
        er.noise_radius(model, x, method="fast", check_rows=0),
        np.abs(x.sum(axis=1)) / stats.norm.isf(0.015),
    )
    assert np.sum((true < found.lower) | (found.upper < true)) <= stats.binom.ppf(0.99, 120, 0.05)


def test_a_very_rare_flip_lies_inside_its_interval():
    x = np.outer([0.5, 0.55, 0.6], np.ones(60))
    model, cube = er.LinearModel(np.ones(60)), er.UniformBall("inf")
    found = er.flip_probability(model, x, noise=cube, radius=1, confidence=0.999)
    true = stats.irwinhall(60).cdf((60 - x.sum(axis=1)) / 2)
    assert ((found.lower <= true) & (true <= found.upper)).all()
    np.testing.assert_allclose([found.lower, found.flip_probability, found.upper], [true] * 3, rtol=0.06)


def test_refused_draws_matter_only_within_the_radius():
    def model(x):
        if (x < 0).any():
            raise ValueError("Only amounts are taken")
        return 1 * (x[:, 0] > x[:, 1])

    with pytest.warns(er.ElbowroomWarning, match="failed on 1 row.*amounts.*bounds"):
        found = er.noise_radius(model, [[3, 2.0], [3, 0.1]], noise=er.Gaussian(1), effort=0.3)
    assert found.radius[0] == pytest.approx(0.5**0.5 / stats.norm.isf(0.015), rel=0.1)
    assert found.status.tolist() == ["estimate", "model failed"]
