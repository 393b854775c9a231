"""A model gets its input at the scale that it expects, or is refused with the option that gives it."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import elbowroom as er
from elbowroom._models import Differentiable, Linear, bind

pytestmark = pytest.mark.filterwarnings("error::elbowroom.ElbowroomWarning")

DIGITS = load_digits()
PIXELS, LABELS = np.rint(DIGITS.images[:300] * 255 / 16).astype(np.uint8), DIGITS.target[:300]
FLAT = PIXELS.reshape(300, 64).astype(float)
W = np.random.default_rng(0).standard_normal((64, 3)).astype(np.float32)


def dividing_module():
    torch = pytest.importorskip("torch")

    class Dividing(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1).float() / 255)

    module = Dividing(64, 3, bias=False)
    module.weight.data = torch.tensor(W.T)
    return module


def exported_for_bytes():
    torch = pytest.importorskip("torch")
    return torch.export.export(dividing_module(), (torch.tensor(PIXELS[:4]),))


def function_of_arrays():
    torch, module = pytest.importorskip("torch"), dividing_module()
    return lambda x: module(torch.tensor(np.asarray(x))).detach().numpy()


def jax_function():
    jnp = pytest.importorskip("jax.numpy")
    return lambda x: jnp.dot(jnp.reshape(x, (-1, 64)) * (1 / 255), W)


@pytest.mark.parametrize("build", [dividing_module, exported_for_bytes, function_of_arrays, jax_function])
def test_a_model_that_scales_its_input_gets_the_stored_pixels(build):
    data = er.Dataset(PIXELS[:8])
    classifier = bind(build(), data)
    np.testing.assert_allclose(classifier.scores(data.read()), FLAT[:8] / 255 @ W, atol=1e-4)
    assert isinstance(classifier, Differentiable) == (build is not function_of_arrays)
    assert any("from 0 to 255" in note for note in classifier.notes)


def test_floats_and_given_scales_are_not_scaled_again():
    for model, data in [
        (dividing_module(), er.Dataset(FLAT[:8])),
        (er.load_model(dividing_module(), std=1 / 255), er.Dataset(PIXELS[:8])),
    ]:
        np.testing.assert_allclose(bind(model, data).scores(data.read()), FLAT[:8] / 255 @ W, atol=1e-4)


@pytest.mark.parametrize("divisor", [1, 255])
def test_a_pipeline_shows_its_scale_by_its_scaler_and_distances_stay_in_the_datas_units(divisor):
    pipeline = make_pipeline(StandardScaler(), RidgeClassifier()).fit(FLAT / divisor, LABELS > 4)
    found = er.adversarial_distance(pipeline, PIXELS[:5], bounds=(-np.inf, np.inf))
    slopes = pipeline[-1].coef_ / pipeline[0].scale_ * 255 / divisor
    exact = np.abs(pipeline.decision_function(FLAT[:5] / divisor)) / np.linalg.norm(slopes)
    np.testing.assert_allclose(found.distance, exact)


def nearest_mean(x):
    means = np.array([x[k == LABELS].mean(axis=0) for k in range(10)])
    return er.LinearModel(means, -(means**2).sum(axis=1) / 2)


def test_another_usual_scale_is_named_and_the_advice_works():
    model, data = nearest_mean(FLAT), er.Dataset(PIXELS, LABELS)
    with pytest.raises(er.InputError, match=r"from 0 to 255.*mean=0 and std=0\.00392157"):
        bind(model, data)
    assert er.robust_accuracy(er.load_model(model, mean=0, std=0.00392157), data).accuracy > 0.9
    with pytest.warns(er.ElbowroomWarning, match="near chance"):
        assert er.robust_accuracy(er.load_model(model, mean=0, std=1), data).accuracy < 0.2


def test_a_table_that_was_standardised_for_training():
    x, labels = load_wine(return_X_y=True)
    model = LogisticRegression().fit(StandardScaler().fit_transform(x), labels)
    with pytest.raises(er.InputError, match="standardised by column"):
        bind(model, er.Dataset(x, labels))


def test_another_order_of_classes_or_channels_is_named():
    model = nearest_mean(FLAT / 255)
    with pytest.raises(er.InputError, match=r"another order.*1 is its class 7"):
        bind(model, er.Dataset(PIXELS, 3 * LABELS % 10))
    with pytest.raises(er.InputError, match="decision='min'"):
        bind(er.LinearModel(-model.weights, -model.intercept), er.Dataset(PIXELS, LABELS))
    colour = np.stack([PIXELS, PIXELS[:, ::-1], PIXELS.transpose(0, 2, 1)], axis=-1)
    model = nearest_mean(colour.transpose(0, 3, 1, 2).reshape(300, -1) / 255)
    with pytest.raises(er.InputError, match="channels='first'"):
        bind(model, er.Dataset(colour, LABELS))
    assert er.robust_accuracy(er.load_model(model, channels="first"), colour, LABELS).accuracy > 0.9


def test_attacked_rows_of_two_classes_are_measured_as_the_refusal_advises():
    x = np.random.default_rng(0).standard_normal((80, 2))
    labels = (x.sum(axis=1) > 0).astype(int)
    model = LogisticRegression().fit(x, labels)
    attacked = er.robust_accuracy(model, x, labels, budget=1.5).changed_rows(budget=1.5)
    with pytest.raises(er.InputError, match="an attack has changed, pass decision='max'"):
        er.robust_accuracy(model, attacked, labels)
    with pytest.warns(er.ElbowroomWarning, match="near chance"):
        result = er.robust_accuracy(er.load_model(model, decision="max"), attacked, labels)
    assert result.accuracy == pytest.approx(model.score(attacked, labels))


@pytest.mark.parametrize("seed", range(10))
def test_a_model_that_is_merely_poor_is_measured(seed):
    rng = np.random.default_rng(seed)
    rare = (rng.random(300) < 0.05).astype(int)  # where always naming one class would be a large gain
    with warnings.catch_warnings(action="ignore"):
        assert isinstance(
            bind(er.LinearModel(rng.standard_normal((10, 64))), er.Dataset(PIXELS, LABELS)), Linear
        )
        assert isinstance(bind(er.LinearModel(rng.standard_normal(64)), er.Dataset(PIXELS, rare)), Linear)


def test_a_model_whose_batch_decides_its_answers_is_refused():
    with pytest.raises(er.InputError, match="other rows of its batch"):
        bind(lambda x: (x - x.mean(axis=0)) @ W, er.Dataset(FLAT))


@pytest.mark.parametrize("save", ["export", "trace"])
def test_a_program_that_was_saved_in_training_mode_is_refused(save):
    torch = pytest.importorskip("torch")
    module, example = torch.nn.BatchNorm1d(64), torch.tensor(FLAT[:4]).float()
    with warnings.catch_warnings(action="ignore"):
        saved = (
            torch.export.export(module, (example,)) if save == "export" else torch.jit.trace(module, example)
        )
    with pytest.raises(er.InputError, match=r"training mode.*\.eval\(\)"):
        bind(saved, er.Dataset(FLAT[:1]))
