import numpy as np
import pandas as pd
import pytest
from scipy import stats

import elbowroom as er


def test_a_half_space_is_its_own_smoothing_and_radii_fall_just_short_of_its_distances():
    x = np.array([[0.3, 0.0], [0.0, -0.5], [0.2, 0.4]])
    exact = np.abs(x @ [3, 4]) / 5
    result = er.smoothed_radius(er.LinearModel([3.0, 4.0]), x, noise_sd=0.25, labels=[1, 0, 0])
    assert (result.radius <= exact).all() and (result.radius > 0.92 * exact).all()
    assert result.predicted.tolist() == [1, 0, 1]
    assert result.certified_accuracy([0, 0.3, 1]).tolist() == [2 / 3, 1 / 3, 0]


def test_radii_are_too_large_as_rarely_as_promised():
    x = np.column_stack([np.full(400, 0.5), np.arange(400.0)])
    result = er.smoothed_radius(lambda v: v[:, 0] > 0, x, noise_sd=0.5, draws=300, confidence=0.9)
    assert 10 < np.sum(result.radius > 0.5) <= stats.binom.ppf(0.999, 400, 0.1)


def test_it_concerns_the_smoothed_model_and_abstains_without_a_majority(tmp_path):
    def island(v):
        return np.where(np.abs(v[:, 0]) < 0.01, "island", np.where(v[:, 0] < 5, "sea", "land"))

    result = er.smoothed_radius(island, [[0.0], [5.0]], noise_sd=1, draws=2000)
    assert result.predicted.tolist() == ["sea", None]
    assert result.abstained.tolist() == [False, True] and result.radius[1] == 0
    assert "says nothing of the model itself" in result.summary()
    result.save(tmp_path / "smoothed.json")
    assert er.load_result(tmp_path / "smoothed.json").to_frame().equals(result.to_frame())
    assert result.plot().lines[0].get_ydata().tolist() == [0.5, 0]


def test_noise_is_in_the_datas_units_and_may_be_clipped():
    model = er.load_model(er.LinearModel([1.0]), mean=0.5, std=0.01)
    assert er.smoothed_radius(model, [[0.7]], noise_sd=0.2).radius == pytest.approx(0.195, abs=0.005)
    most = 0.2 * stats.norm.ppf(0.001 ** (1 / 500))
    clipped = er.smoothed_radius(model, [[0.7]], noise_sd=0.2, draws=500, bounds=(0.6, 1))
    assert clipped.radius == pytest.approx(most)


@pytest.mark.parametrize("option", [{"noise_sd": 0}, {"draws": 0}, {"confidence": 1}])
def test_bad_options_are_named(option):
    with pytest.raises(er.InputError, match=next(iter(option))):
        er.smoothed_radius(er.LinearModel([1.0]), [[1.0]], **option)


def test_words_cannot_take_noise():
    with pytest.raises(er.InputError, match="Gaussian noise cannot be added"):
        er.smoothed_radius(len, pd.DataFrame({"job": ["a", "b"], "age": [1.0, 2.0]}))


def test_noise_is_added_before_the_row_is_rounded_to_the_models_precision():
    """float32 has steps of 128 here, so the model changes its answer 64 above 2**30."""
    torch = pytest.importorskip("torch")
    model = type(
        "Late", (torch.nn.Module,), {"forward": lambda _, x: (x - 2**30 - 1) * torch.tensor([-1, 1])}
    )()
    x = 2.0**30 + np.array([[54.0], [69.0]])
    found = er.smoothed_radius(model, x, noise_sd=10, draws=4000)
    assert found.predicted.tolist() == [0, 1]
    assert (found.radius <= [10, 5]).all() and (found.radius > [8.5, 3.5]).all()
    radius = er.noise_radius(model, x, noise=er.Gaussian(1)).radius
    assert radius == pytest.approx(np.array([10, 5]) / stats.norm.isf(0.015), rel=0.05)
