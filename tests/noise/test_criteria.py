"""Regressors, tags and random models under noise, against closed forms."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression

import elbowroom as er

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 6))
W = RNG.standard_normal(6)
UNIT = er.Gaussian(1)
KINDS = ["weights", "gradients", "values"]
BASIS = np.linalg.qr(RNG.standard_normal((6, 2)))[0].T * [[1], [3]]  # two outputs with independent noise


def model_of(kind, weights, **options):
    weights = np.atleast_2d(weights)
    if kind == "weights":
        return er.load_model(LinearRegression().fit(X, X @ weights.T + 50), **options)
    if kind == "values":
        return er.load_model(lambda x: x @ weights.T + 50, **options)
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(*weights.shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.full((len(weights),), 50.0)})
    return er.load_model(torch.nn.Sequential(layer, torch.nn.ReLU()), **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("level", [0.015, 0.6])
def test_a_regressor_leaves_its_tolerance_on_either_side(kind, level):
    model = model_of(kind, W, tolerance="5%")
    width = 0.05 * (X[:2] @ W + 50) / np.linalg.norm(W)
    found = er.noise_radius(model, X[:2], noise=UNIT, flip_probability=level)
    assert found.radius == pytest.approx(
        width / -special.ndtri(level / 2), rel=1e-6 if kind == "weights" else 0.05
    )
    assert set(found.status) == {"exact" if kind == "weights" else "estimate"}
    assert "move by more than 5%" in found.answer()
    flips = er.flip_probability(model, X[:2], noise=UNIT, radius=0.7, confidence=0.999)
    truth = 2 * special.ndtr(-width / 0.7)
    assert (flips.lower <= truth * (1 + 1e-9)).all() and (truth <= flips.upper * (1 + 1e-9)).all()


def test_a_linear_regressor_under_uniform_noise_is_exact():
    model, cube = model_of("weights", np.eye(6)[0] * 2, tolerance=1), er.UniformBall("inf")
    # 2 a u leaves [-1, 1] with probability 1 - 1 / (2 a), for u uniform in [-1, 1].
    assert er.noise_radius(model, X[:1], noise=cube, flip_probability=0.2).radius == pytest.approx(
        0.625, rel=0.01
    )
    ball = er.UniformBall(2)
    radius = er.noise_radius(model, X[:1], noise=ball, flip_probability=0.2)
    assert radius.radius == pytest.approx(0.5 / special.betainccinv(0.5, 3.5, 0.2) ** 0.5)
    back = er.flip_probability(model, X[:1], noise=ball, radius=radius.radius[0])
    assert back.flip_probability == pytest.approx(0.2) and back.status == radius.status == "exact"


@pytest.mark.parametrize("kind", KINDS)
def test_any_of_several_outputs_may_fail(kind, tmp_path):
    def kept(scale):
        return np.prod(1 - 2 * special.ndtr(-np.array([1, 3.3]) / [1, 3] / scale))

    found = er.compare_noise_radius(model_of(kind, BASIS, tolerance=[1, 3.3]), X[:2], noise=UNIT)
    truth = optimize.brentq(lambda scale: kept(scale) - 0.985, 0.01, 10)
    assert found.radius == pytest.approx([truth] * 2, rel=1e-3 if kind == "weights" else 0.04)
    assert np.isnan(found.bound_lower).all() and "change of class" in found.summary()
    found.save(tmp_path / "saved.json")
    assert repr(er.load_result(tmp_path / "saved.json")) == repr(found) and len(found.to_frame()) == 2


@pytest.mark.slow
def test_the_interval_covers_when_some_outputs_fail_less_often():
    found = er.noise_radius(model_of("gradients", BASIS, tolerance=[1, 3.3]), X[:100], noise=UNIT)
    truth = er.noise_radius(model_of("weights", BASIS, tolerance=[1, 3.3]), X[:1], noise=UNIT).radius
    assert np.sum((truth < found.lower) | (found.upper < truth)) <= stats.binom.ppf(0.99, 100, 0.05)


@pytest.mark.parametrize("gradients", [False, True])
def test_a_change_of_any_tag_is_a_flip(gradients):
    if gradients:
        torch = pytest.importorskip("torch")
        layer = torch.nn.Linear(6, 2, bias=False)
        layer.load_state_dict({"weight": torch.tensor(BASIS)})
        tagger = er.load_model(torch.nn.Sequential(layer, torch.nn.LeakyReLU(0.5)), decision="each")
    else:
        tagger = er.load_model(lambda x: x @ BASIS.T, decision="each")
    depths = np.abs(X @ BASIS.T) / [1, 3]
    radii = er.noise_radius(tagger, X[:3], noise=UNIT).radius
    assert 1 - special.ndtr(depths[:3] / radii[:, None]).prod(axis=1) == pytest.approx([0.015] * 3, rel=0.25)
    found = er.noise_accuracy(tagger, X, (X @ BASIS.T > 0).astype(int), noise_sd=0.5)
    assert found.accuracy == pytest.approx(special.ndtr(depths / 0.5).prod(axis=1).mean(), abs=0.009)


@pytest.mark.parametrize("kind", KINDS)
def test_a_regressors_accuracy_is_judged_against_its_labels(kind):
    errors = np.random.default_rng(1).standard_normal(len(X))
    model, labels, sd = model_of(kind, W, tolerance=1.5), X @ W + 50 + errors, 0.4 * np.linalg.norm(W)
    found = er.noise_accuracy(model, X, labels, noise_sd=0.4)
    truth = special.ndtr((errors + 1.5) / sd) - special.ndtr((errors - 1.5) / sd)
    assert found.accuracy == pytest.approx(truth.mean(), abs=0.009)
    assert found.clean_accuracy == np.mean(np.abs(errors) <= 1.5) and "within 1.5 of the label" in repr(found)
    with pytest.raises(er.InputError, match="balanced"):
        er.noise_accuracy(model, X, labels, noise_sd=0.4, balanced=True)


def test_the_bits_that_keep_a_regressor_within_its_tolerance():
    x, model = special.ndtr(X[:20]), model_of("weights", W, tolerance=0.05)
    tops = 2.0 ** np.arange(1, 25)[:, None, None] - 1
    failing = np.abs((np.rint(x * tops) / tops - x) @ W) > 0.05
    truth = [max(np.flatnonzero(column), default=-1) + 2 for column in failing.T]
    assert er.quantization(model, x, bounds=(0, 1)).bits.tolist() == truth
    # Dithering one feature moves the output uniformly by up to half a step, which is 1/30 at 4 bits.
    single = model_of("values", np.eye(6)[0], tolerance=0.05)
    assert er.quantization(single, x[:2], bounds=(0, 1), dither=True).bits.tolist() == [4, 4]


def test_a_linear_regressor_is_flat_and_cannot_be_smoothed():
    model = model_of("weights", W, tolerance=1)
    assert er.flatness(model, X[:2], eta=3).gamma == pytest.approx([0, 0], abs=1e-3)
    with pytest.raises(er.InputError, match="most votes"):
        er.smoothed_radius(model, X[:2])


def test_a_random_models_own_noise_adds_to_the_sensors():
    rng = np.random.default_rng(2)
    model = er.load_model(lambda x: x[:, 0] + 0.6 * rng.standard_normal(len(x)) > 0, random=True)
    found = er.noise_accuracy(model, X, X[:, 0] > 0, noise_sd=0.8)
    assert found.clean_accuracy == pytest.approx(special.ndtr(np.abs(X[:, 0]) / 0.6).mean(), abs=0.009)
    assert found.accuracy == pytest.approx(special.ndtr(np.abs(X[:, 0])).mean(), abs=0.009)
    with pytest.raises(er.InputError, match="at random"):
        er.noise_radius(model, X[:1])
