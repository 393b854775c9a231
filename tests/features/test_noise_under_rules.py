"""Noise and quantization move only the numbers that the rules leave free, in their units."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm as normal
from sklearn.tree import DecisionTreeClassifier

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

W, X = np.array([3.0, -4.0, 2.0]), np.array([[2.0, -1.0, 0.5]])  # a margin of 11
RULES = er.Features(frozen=[1], unit={2: 5})  # which leaves the weights (3, 10)


def torch_linear():
    torch = pytest.importorskip("torch")
    return lambda x: torch.sinh(x @ torch.tensor(W, dtype=x.dtype) / 50)


@pytest.mark.parametrize(
    ("noise", "sd"),
    [
        (er.Gaussian(), np.hypot(3, 10) / np.sqrt(2)),
        (er.Gaussian([1, 50, 4]), np.hypot(3, 20)),
        (er.Gaussian(factor=[1, 7, 1]), 13),
    ],
)
def test_closed_forms(noise, sd):
    radius = er.compare_noise_radius(er.LinearModel(W), X, noise=noise, flip_probability=0.05, features=RULES)
    assert radius.radius == pytest.approx(11 / sd / normal.isf(0.05))
    assert radius.distance == pytest.approx(11 / np.hypot(3, 10))
    assert radius.sharp_lower == pytest.approx(radius.radius)
    flips = er.flip_probability(er.LinearModel(W), X, noise=noise, radius=1, features=RULES)
    assert flips.flip_probability == pytest.approx(normal.sf(11 / sd)) and "Frozen" in flips.summary()


@pytest.mark.parametrize("make", [lambda: lambda x: (np.asarray(x) @ W > 0).astype(int), torch_linear])
def test_sampled_radius(make):
    found = er.noise_radius(make(), X, flip_probability=0.05, confidence=0.999, features=RULES)
    assert (
        found.lower < 11 * np.sqrt(2) / np.hypot(3, 10) / normal.isf(0.05) < found.upper < 1.2 * found.lower
    )


def test_clipped_noise_stays_inside_the_bounds_in_the_datas_units():
    found = er.flip_probability(
        er.LinearModel(W),
        X,
        noise=er.Gaussian(1),
        radius=1e3,
        bounds=(-3, 3),
        confidence=0.999,
        features=RULES,
    )
    assert found.lower < 0.25 < found.upper  # of the corners, 4 +- 9 +- 6, one is below 0


@pytest.mark.parametrize(
    "measure",
    [
        lambda *a, **k: er.noise_radius(*a, flip_probability=0.2, effort=0.1, **k),
        lambda *a, **k: er.flip_probability(*a, radius=5, noise=er.UniformBall(1), effort=0.1, **k),
        lambda *a, **k: er.quantization(*a, dither=True, flip_probability=0.2, **k),
    ],
)
def test_words_dates_gaps_and_frozen_features_never_move(measure):
    frame = pd.DataFrame(
        {
            "age": [31, 52],
            "debt": [np.nan, 2.5],
            "pay": [1.3, 3.1],
            "job": ["a", "b"],
            "day": pd.to_datetime([0, 1], unit="D"),
        }
    )
    seen = []
    model = er.load_model(lambda rows: seen.append(rows) or np.c_[rows["pay"], rows["debt"].fillna(0)])
    found = measure(model, frame, features=er.Features("age", swap=1))
    asked = pd.concat(seen).assign(debt=lambda rows: rows["debt"].isna())
    asked = asked[len(asked) // 2 :]  # past the probes, which find out what the model is
    assert asked["pay"].nunique() > 20 and "model failed" not in found.status
    fixed = frame.assign(debt=[True, False]).drop(columns="pay")
    assert set(asked.drop(columns="pay").itertuples(False)) <= set(fixed.itertuples(False))


def test_noise_on_a_tree_moves_a_count_by_whole_steps():
    """The tree cuts just above 0, but a count of 0 becomes 1 only once the noise passes a half."""
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"count": [0, 1e-6]}), [0, 1])
    zero = pd.DataFrame({"count": [0, 0, 0]})
    found = er.noise_radius(tree, zero[:1])
    assert found.radius[0] == pytest.approx(0.5 / normal.isf(0.015), rel=0.1)
    assert er.noise_accuracy(tree, zero, [0, 0, 0], noise_sd=0.5).accuracy[0] == pytest.approx(
        normal.cdf(1), abs=0.01
    )
    assert er.quantization(tree, zero[:1], bounds=(0, 7), dither=True).bits[0] == 3
