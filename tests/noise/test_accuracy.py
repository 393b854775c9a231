"""Accuracy under noise, against closed forms and simulation."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import elbowroom as er
from elbowroom._statistics import mean_interval

RNG = np.random.default_rng(0)
W = RNG.standard_normal(12)
X = RNG.standard_normal((300, 12)) * RNG.uniform(0.5, 2, (300, 1))
Y = (X @ W + RNG.standard_normal(300) > 0).astype(int)
MARGIN, SIGNAL = np.where(Y, 1, -1) * (X @ W), np.sqrt(np.mean(X**2, axis=1))
LINE = er.LinearModel(W)
CLOSE = 0.009  # three times the most that the draws' standard error may be


def expected(sd_along_w):
    return special.ndtr(MARGIN / sd_along_w).mean()


@pytest.mark.parametrize(
    ("unit", "levels", "sd"),
    [
        ("snr_db", [0, 20, -10], lambda level: SIGNAL * 10 ** (-level / 20)),
        ("noise_sd", [0.5, 2], lambda level: level),
        ("radius", [1, 8], lambda level: level / math.sqrt(12)),
    ],
)
def test_gaussian_noise_has_its_closed_form(unit, levels, sd):
    found = er.noise_accuracy(lambda x: x @ W > 0, X, Y, **{unit: levels})
    truth = [expected(sd(level) * np.linalg.norm(W)) for level in levels]
    assert found.accuracy == pytest.approx(truth, abs=CLOSE)
    assert found.clean_accuracy == np.mean(MARGIN > 0)
    assert found.noise_sd == pytest.approx([np.median(sd(level)) for level in levels], rel=0.01)
    assert (found.lower < found.accuracy).all() and (found.accuracy < found.upper).all()


def test_uniform_noise_has_its_closed_form():
    x, labels = np.linspace(0.1, 2, 50)[:, None] * [1, 0], np.ones(50, int)
    found = er.noise_accuracy(er.LinearModel([1.0, 0]), x, labels, noise_sd=1, noise=er.UniformBall("inf"))
    assert found.accuracy == pytest.approx(np.minimum(1, 0.5 + x[:, 0] / 2 / 3**0.5).mean(), abs=CLOSE)


def test_shot_noise_leaves_out_the_rows_that_have_none_and_says_so():
    x, model = [[1.0, 3.0], [0.0, 0.0]], er.LinearModel([-1.0, 1.0])
    found = er.noise_accuracy(model, x, [1, 0], radius=2, noise=er.ShotNoise())
    assert found.accuracy == pytest.approx(special.ndtr(1), abs=0.013)
    assert "For 1 of 2 rows the noise is undefined" in found.summary()
    with pytest.raises(er.InputError, match="undefined"):
        er.noise_accuracy(model, x[1:], [0], radius=2, noise=er.ShotNoise())


def test_noise_on_images_is_clipped_unless_the_bounds_are_lifted():
    model, x = er.LinearModel([1.0], -1.5), np.full((10, 1, 1), 255, np.uint8)
    lifted = er.noise_accuracy(model, x, [0] * 10, noise_sd=0.5, bounds=(-np.inf, np.inf))
    assert lifted.accuracy == pytest.approx(0.8413, abs=CLOSE)
    assert er.noise_accuracy(model, x, [0] * 10, noise_sd=0.5).accuracy == 1


def test_rules_freeze_features_and_set_their_units():
    rules = er.Features(frozen=range(6), unit={6: 5.0})
    found = er.noise_accuracy(LINE, X, Y, noise_sd=0.7, features=rules)
    assert found.accuracy == pytest.approx(expected(0.7 * np.linalg.norm([5 * W[6], *W[7:]])), abs=CLOSE)


def test_the_draws_standard_error_is_as_promised_even_for_equal_rows():
    x, labels = np.full((700, 1), 1e-9), np.ones(700, int)
    found = [er.noise_accuracy(er.LinearModel([1.0]), x, labels, radius=1, seed=s) for s in range(12)]
    spread = np.mean([(result.accuracy[0] - 0.5) ** 2 for result in found]) / 0.003**2
    assert spread < stats.chi2.ppf(0.99, 12) / 12


def test_the_interval_covers_over_both_rows_and_draws():
    rng, covered = np.random.default_rng(1), 0
    for seed in range(100):
        x = 1.5 + rng.standard_normal((20, 1))
        found = er.noise_accuracy(lambda x: x[:, 0] > 0, x, [True] * 20, noise_sd=1, effort=0.003, seed=seed)
        covered += found.lower[0] <= special.ndtr(1.5 / 2**0.5) <= found.upper[0]
    assert covered >= 95


@pytest.mark.parametrize("n", [1, 7, 60, 20_000])
def test_the_interval_of_a_mean_of_zeros_and_ones_is_clopper_pearsons(n):
    for k in {0, 1, n // 2, n}:
        exact = stats.binomtest(k, n).proportion_ci(0.95)
        assert mean_interval(1.0 * (np.arange(n) < k), 0.95) == pytest.approx(tuple(exact), abs=1e-6)


def test_the_interval_of_a_mean_is_a_quantile_under_random_weights():
    rng = np.random.default_rng(0)
    values, weights = rng.uniform(-0.3, 0.5, 15), rng.dirichlet(np.ones(16), 200_000)
    ends = [np.quantile(weights @ [*values, end], level) for end, level in [(-1, 0.05), (1, 0.95)]]
    assert mean_interval(values, 0.9, least=-1) == pytest.approx(ends, abs=0.002)


def test_classes_are_named_and_have_their_own_figures():
    data = er.Dataset(X, Y, class_names=("still", "moving"))
    frame = er.noise_accuracy(LINE, data, noise_sd=1).by_class().set_index("class")
    truth = special.ndtr(MARGIN / np.linalg.norm(W))
    for label, name in enumerate(data.class_names):
        assert frame.loc[name, "rows"] == np.sum(label == Y)
        assert frame.loc[name, "accuracy"] == pytest.approx(truth[label == Y].mean(), abs=0.013)


def test_the_level_of_a_fall_is_found_and_enclosed():
    found = er.noise_accuracy(LINE, X, Y, snr_db=range(-10, 30, 2))

    def excess(level):
        return found.clean_accuracy - 0.1 - expected(SIGNAL * 10 ** (-level / 20) * np.linalg.norm(W))

    estimate, less, more = found.level_at(0.1)
    assert estimate == pytest.approx(truth := optimize.brentq(excess, -10, 30), abs=0.5)
    assert math.inf > less > truth > more > -math.inf
    assert math.isnan(found.level_at(0.9)[0]) and found.level_at(0.9)[1:] == (-10, -math.inf)


def test_refused_draws_count_as_wrong_and_failed_rows_too():
    def picky(x):
        if (x > 2).any():
            raise ValueError("out of range")
        return x[:, 0] > -50

    with pytest.warns(er.ElbowroomWarning) as caught:
        found = er.noise_accuracy(picky, [[1.0]] * 39 + [[3.0]], [True] * 40, noise_sd=1, effort=0.2)
    assert found.accuracy == pytest.approx(0.8413 * 39 / 40, abs=0.02)
    assert found.status[-1] == "model failed" and "refused some noisy rows" in str(caught[-1].message)


def test_a_result_is_saved_resumed_and_drawn(tmp_path):
    found, again = (er.noise_accuracy(LINE, X, Y, snr_db=[9, 3], checkpoint=tmp_path) for _ in range(2))
    found.save(tmp_path / "saved.json")
    assert repr(er.load_result(tmp_path / "saved.json")) == repr(again)
    assert found.plot().lines[1].get_ydata().tolist() == found.to_frame()["accuracy"].tolist()[::-1]
    with pytest.raises(er.InputError, match="different settings"):
        er.noise_accuracy(LINE, X, Y, snr_db=[9, 4], checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a level"),
        ({"snr_db": 1, "radius": 1}, "snr_db and radius"),
        ({"noise_sd": -1}, "at least 0"),
        ({"snr_db": -math.inf}, "above -inf"),
        ({"radius": 1, "fall": 5}, "write 0.05"),
        ({"radius": 1, "noise": er.ChannelNoise([1, 2])}, "2 channels"),
        ({"radius": 1, "noise": er.RecordedNoise(np.ones((5, 13)))}, "shape of a row"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(er.InputError, match=message):
        er.noise_accuracy(LINE, X, Y, **arguments)


@pytest.mark.parametrize("shape", [(3, 4), (4, 3)])
def test_each_channel_has_its_own_level(shape):
    sd, x = np.array([0.1, 1, 3]), X.reshape(-1, *shape)
    along = (-1, 1) if shape[0] == 3 else (1, -1)
    found = er.noise_accuracy(LINE, x, Y, radius=1, noise=er.ChannelNoise(sd))
    truth = expected(np.linalg.norm(W.reshape(shape) * sd.reshape(along)))
    assert found.accuracy == pytest.approx(truth, abs=CLOSE)

    x = x * sd.reshape(along)
    model = er.LinearModel((W.reshape(shape) / sd.reshape(along)).ravel())
    own = np.sqrt(np.mean(X.reshape(x.shape) ** 2, axis=1 + shape.index(4), keepdims=True))
    found = er.noise_accuracy(model, x, Y, snr_db=6, noise=er.ChannelNoise())
    truth = expected(10**-0.3 * np.linalg.norm(own * W.reshape(shape), axis=(1, 2)))
    assert found.accuracy == pytest.approx(truth, abs=CLOSE)


def test_channels_that_the_shape_does_not_tell_must_be_given():
    x, model = np.ones((1, 2, 2)), er.LinearModel([0.0, 1, 0, 0])
    with pytest.raises(er.InputError, match="axis 0 or 1"):
        er.noise_radius(model, x, noise=er.ChannelNoise([1, 2]))
    radii = [er.noise_radius(model, x, noise=er.ChannelNoise([1, 2], axis=a)).radius[0] for a in (0, -1)]
    assert radii[0] == pytest.approx(2 * radii[1])


SPIKES = np.random.default_rng(2).standard_t(3, (3, 90)) * [[1], [0.2], [2]]
WINDOWS = np.array([SPIKES[:, start : start + 4].ravel() for start in range(87)])


@pytest.mark.parametrize("samples", [SPIKES, SPIKES.T, SPIKES[None], WINDOWS, WINDOWS.reshape(-1, 3, 4)])
def test_recorded_noise_is_every_window_alike(samples):
    found = er.noise_accuracy(LINE, X.reshape(-1, 3, 4), Y, noise_sd=1.5, noise=er.RecordedNoise(samples))
    shifts = 1.5 * WINDOWS @ W / np.sqrt(np.mean(WINDOWS**2))
    assert found.accuracy == pytest.approx(np.mean(((X @ W)[:, None] + shifts > 0) == Y[:, None]), abs=CLOSE)


def test_recorded_noise_has_a_radius_and_a_flip_probability():
    x, noise = X[:3].reshape(-1, 3, 4), er.RecordedNoise(SPIKES)
    speeds = -(WINDOWS @ W) / (X[:3] @ W)[:, None]
    found = er.compare_noise_radius(LINE, x, noise=noise, flip_probability=0.1)
    assert found.radius == pytest.approx(1 / np.sort(speeds)[:, -9], rel=0.03)
    assert found.method == "plain" and np.isnan(found.estimate).all()
    flips = er.flip_probability(LINE, x, noise=noise, radius=2)
    assert flips.flip_probability == pytest.approx(np.mean(2 * speeds > 1, axis=1), abs=0.02)


def test_a_recording_is_in_the_tables_own_units_and_matched_by_name(tmp_path):
    pd.DataFrame({"a": [100.0, -300], "b": [1.0, 2], "label": [1, 0]}).to_csv(tmp_path / "t.csv", index=False)
    noise = er.RecordedNoise(pd.DataFrame({"b": [500.0, 500], "a": [-150.0, 150]}))
    data = er.load_data(tmp_path / "t.csv", rescale="standard")
    found = er.noise_accuracy(er.LinearModel([1.0, 0]), data, radius=1, noise=noise)
    assert found.right[:, 0] == pytest.approx([0.5, 1], abs=0.013)
    with pytest.raises(er.InputError, match="no column for b"):
        er.noise_accuracy(LINE, data, radius=1, noise=er.RecordedNoise(pd.DataFrame({"a": [1.0]})))


def test_an_offset_in_a_recording_is_a_bias_unless_the_rows_have_it_already():
    x, noise = X.reshape(-1, 3, 4), er.RecordedNoise(SPIKES + 9.8)
    with pytest.warns(er.ElbowroomWarning, match="constant offset"):
        found = er.noise_accuracy(LINE, x, Y, radius=1, noise=noise)
    scores = (X @ W)[:, None] + (WINDOWS + 9.8) @ W
    assert found.accuracy == pytest.approx(np.mean((scores > 0) == Y[:, None]), abs=CLOSE)
    with pytest.raises(er.InputError, match="count twice"):
        er.noise_accuracy(LINE, x + 9.8, Y, radius=1, noise=noise)


def test_a_radius_is_also_given_in_decibels():
    found = er.noise_radius(LINE, X[:20])
    sd = np.abs(MARGIN[:20]) / np.linalg.norm(W) / -special.ndtri(0.015)
    assert found.snr_db == pytest.approx(10 * np.log10(SIGNAL[:20] ** 2 / sd**2))


def test_a_rows_figure_does_not_depend_on_its_position_or_its_neighbours():
    rows = np.r_[np.arange(100), 3, 3, 7]
    order = np.random.default_rng(0).permutation(len(rows))
    found, shuffled = (
        er.noise_accuracy(LINE, X[r], Y[r], noise_sd=1, effort=0.1) for r in (rows, rows[order])
    )
    np.testing.assert_allclose(shuffled.right, found.right[order], rtol=1e-12)
    others = np.r_[200:300, 20, 21, 22]
    among_others = er.noise_accuracy(LINE, X[others], Y[others], noise_sd=1, effort=0.1)
    np.testing.assert_array_equal(among_others.right[100:], found.right[20:23])


def test_repeating_rows_does_not_narrow_the_interval():
    once, often = (
        er.noise_accuracy(LINE, np.tile(X[:30], (k, 1)), np.tile(Y[:30], k), noise_sd=1) for k in (1, 20)
    )
    assert often.upper - often.lower == pytest.approx(once.upper - once.lower, abs=0.01)
    assert "which leaves 30" in often.summary()


def test_balanced_accuracy_is_the_mean_over_the_classes_in_every_group():
    rows = np.r_[np.flatnonzero(Y == 0), np.flatnonzero(Y == 1)[:15]]
    x, labels = X[rows], Y[rows]
    found = er.noise_accuracy(er.LinearModel(W, -4), x, labels, noise_sd=0.5, balanced=True, effort=4)
    truth = special.ndtr(np.where(labels, 1, -1) * (x @ W - 4) / 0.5 / np.linalg.norm(W))
    means = [truth[labels == label].mean() for label in (0, 1)]
    assert abs(np.mean(means) - truth.mean()) > 0.1
    assert found.accuracy == pytest.approx(np.mean(means), abs=CLOSE)
    assert found.by_class()["accuracy"].tolist() == pytest.approx(means, abs=0.015)
    even = np.arange(len(x)) % 2 == 0
    within = np.mean([truth[even & (labels == label)].mean() for label in (0, 1)])
    assert found.by(even).set_index("group").loc[True, "accuracy"] == pytest.approx(within, abs=0.015)
    assert found.answer().count("balanced accuracy") == 1


@pytest.mark.slow
def test_the_balanced_interval_covers_when_a_class_is_rare():
    rng, labels, covered = np.random.default_rng(2), np.arange(60) < 6, 0
    truth = special.ndtr(np.array([0.3, 2]) / 2**0.5).mean()
    for seed in range(60):
        x = np.where(labels, 0.3, -2)[:, None] + rng.standard_normal((60, 1))
        found = er.noise_accuracy(
            lambda x: x[:, 0] > 0, x, labels, noise_sd=1, balanced=True, effort=0.005, seed=seed
        )
        covered += found.lower[0] <= truth <= found.upper[0]
    assert covered >= 57


def test_a_groups_figures_are_those_of_its_rows_alone():
    groups = pd.Series(["north", "south", None] * 100)
    frame = er.noise_accuracy(LINE, X, Y, noise_sd=[1, 2], effort=0.3).by(groups)
    alone = er.noise_accuracy(LINE, X[2::3], Y[2::3], noise_sd=[1, 2], effort=0.1)
    columns = ["noise_sd", "accuracy", "lower", "upper"]
    np.testing.assert_allclose(frame[frame["group"] == "(empty)"][columns], alone.to_frame()[columns])
    with pytest.raises(er.InputError, match="each of the 100 rows"):
        alone.by("region")


def test_draws_that_failed_in_an_outage_are_counted_aloud_and_not_saved(tmp_path):
    down = [True]

    def broken(x):
        spoilt = down[0] & (np.abs(x[:, 0]) > 5)
        return np.where(spoilt[:, None], np.nan, (x @ W)[:, None] * [-1, 1])

    options = {"noise_sd": 2, "effort": 0.05}
    x, labels = X[:40].clip(-3, 3), Y[:40]
    with pytest.warns(er.ElbowroomWarning, match=r"refused some noisy rows, up to \d"):
        during = er.noise_accuracy(broken, x, labels, checkpoint=tmp_path, **options)
    down[0] = False
    after = er.noise_accuracy(broken, x, labels, checkpoint=tmp_path, **options)
    assert after.accuracy == er.noise_accuracy(broken, x, labels, **options).accuracy > during.accuracy
