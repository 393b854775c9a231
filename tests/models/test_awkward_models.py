"""Ordinary models that break other tools, through the public functions."""

import copy
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import elbowroom as er
from elbowroom._models import Linear, Scorer, bind

RNG = np.random.default_rng(0)
X, W = RNG.random((12, 8)), RNG.standard_normal(8)
B = -np.median(X @ W)
EXACT = np.abs(X @ W + B) / np.linalg.norm(W)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def distances(model, x=X, **options):
    return er.adversarial_distance(model, x, **options).distance


def torch_linear(torch, gain=1.0, outputs=1):
    layer = torch.nn.Linear(8, outputs)
    rows = np.array([1.0] if outputs == 1 else [-0.5, 0.5]) * gain
    layer.load_state_dict({"weight": torch.tensor(np.outer(rows, W)), "bias": torch.tensor(rows * B)})
    return layer


@pytest.mark.parametrize("outputs", [1, 2])
def test_saturated_outputs_give_the_logit_models_distances(torch, outputs):
    model = torch.nn.Sequential(
        torch_linear(torch, 1e4, outputs), torch.nn.Sigmoid() if outputs == 1 else torch.nn.Softmax(1)
    )
    np.testing.assert_allclose(distances(model), EXACT, rtol=0.02)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("squash", [lambda f: f, special.expit])
def test_one_logit_or_probability_is_a_binary_classifier(shape, squash):
    np.testing.assert_allclose(distances(lambda x: squash(x @ W + B).reshape(shape)), EXACT, rtol=0.02)


def test_an_ambiguous_threshold_is_asked_for():
    def model(x):
        return 0.5 + 0.05 * (x @ W + B)

    with pytest.raises(er.InputError, match=r"threshold=0\.5"):
        distances(model)
    np.testing.assert_allclose(distances(er.load_model(model, threshold=0.5)), EXACT, rtol=0.02)


def test_a_moved_threshold_is_respected():
    y = X @ W + B > 0
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.55).fit(X, y)
    inner = model.estimator_
    exact = np.abs(inner.decision_function(X) - special.logit(0.55)) / np.linalg.norm(inner.coef_)
    np.testing.assert_allclose(distances(model), exact, rtol=0.05)


def test_training_mode_is_set_aside_and_restored(torch):
    model = torch.nn.Sequential(
        torch.nn.BatchNorm1d(8, eps=1e-12), torch.nn.Dropout(0.5), torch_linear(torch)
    ).train()
    before = copy.deepcopy(model.state_dict())
    np.testing.assert_allclose(distances(model), EXACT, rtol=0.01)
    assert all(part.training for part in model.modules())
    assert all(p.requires_grad and p.grad is None for p in model.parameters())
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


@pytest.mark.parametrize("read", [lambda f: f, lambda f: f > 0])
def test_a_random_model_is_named(read):
    rng = np.random.default_rng(0)
    with pytest.raises(er.InputError, match="not deterministic"):
        distances(lambda x: read(x @ W + B + rng.standard_normal(len(x))))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-3), ("float64", 1e-4)])
def test_other_precisions(torch, dtype, tolerance):
    found = distances(torch_linear(torch, outputs=2).to(getattr(torch, dtype)))
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, EXACT, atol=tolerance)


def test_a_batch_fixed_at_one_and_an_odd_shape():
    def model(x):
        assert x.shape == (1, 8, 1)
        return np.array([0, x.ravel() @ W + B])

    np.testing.assert_allclose(distances(model, X[:2], effort=0.2), EXACT[:2], rtol=0.02)


def test_channels_last_images_are_transposed_and_reported(torch):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, (5, 6)), torch.nn.Flatten())
    images = RNG.random((3, 5, 6, 3))
    last, first = (er.adversarial_distance(model, x) for x in (images, images.transpose(0, 3, 1, 2)))
    np.testing.assert_allclose(last.distance, first.distance, rtol=1e-3)
    assert last.point.shape == images.shape
    assert any("transposed" in note for note in last.notes)


def test_a_wrong_shape_is_named():
    with pytest.raises(er.InputError, match=r"takes rows of shape \(8,\) but the data's are \(7,\)"):
        distances(er.LinearModel(W), X[:, :7])


def test_normalisation_keeps_distances_in_pixel_units_and_its_absence_is_noticed():
    x = RNG.random((200, 8))
    labels = (x @ W + B > 0).astype(int)
    normalised = er.LinearModel(W * 0.01, B + 5 * W.sum())
    model = er.load_model(normalised, mean=5, std=0.01)
    np.testing.assert_allclose(distances(model), EXACT)
    with pytest.warns(er.ElbowroomWarning, match="mean and std"):
        distances(normalised, x, labels=labels)


def test_a_model_that_depends_on_its_batch_is_run_a_row_at_a_time():
    with pytest.warns(er.ElbowroomWarning, match="depends on its batch"):
        found = distances(lambda x: x @ W + B + 0.3 * (len(x) > 1), X[:3], effort=0.2)
    np.testing.assert_allclose(found, EXACT[:3], rtol=0.02)


def test_a_batch_that_runs_out_of_memory_is_retried_smaller():
    def model(x):
        if len(x) > 3:
            raise MemoryError
        return x @ W + B

    assert (bind(model, er.Dataset(X)).predict(X) == (X @ W + B > 0)).all()


def test_a_row_on_which_the_model_fails_gets_a_status():
    def model(x):
        if (x[:, 0] == X[0, 0]).any():
            raise RuntimeError("bad row")
        return x @ W + B

    with pytest.warns(er.ElbowroomWarning, match="bad row"):
        result = er.adversarial_distance(model, X[:4])
    assert list(result.status == "model failed") == [True, False, False, False]
    np.testing.assert_allclose(result.distance[1:], EXACT[1:4], rtol=0.02)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = LogisticRegression().fit(frame, X @ W + B > 0)
    straight, turned = (er.adversarial_distance(model, f) for f in (frame, frame.iloc[:, ::-1]))
    np.testing.assert_allclose(turned.point, straight.point[:, ::-1])
    with pytest.raises(er.InputError, match="lacks: 'a'"):
        distances(model, frame.rename(columns={"a": "z"}))


def test_rescaled_features_reach_the_model_in_its_own_units():
    offset, spread = X.mean(axis=0), X.std(axis=0)
    data = er.Dataset((X - offset) / spread, offset=offset, spread=spread)
    np.testing.assert_allclose(
        distances(er.LinearModel(W, B), data), np.abs(X @ W + B) / np.linalg.norm(W * spread)
    )


def test_a_voting_svc_is_not_taken_for_linear():
    from sklearn.svm import SVC

    classifier = bind(SVC(kernel="linear", C=100).fit(X, np.arange(12) % 3), er.Dataset(X))
    assert isinstance(classifier, Scorer) and not isinstance(classifier, Linear)


def test_text_labels_meet_numbered_outputs_in_sorted_order():
    result = er.adversarial_distance(er.LinearModel(W, B), X, labels=np.where(X @ W + B > 0, "yes", "no"))
    assert result.correct.all()
    with pytest.warns(er.ElbowroomWarning, match="not among the model's"):
        assert er.adversarial_distance(er.LinearModel(W, B), X, labels=list("abcabcabcabc")).correct is None


def test_a_missing_framework_gets_its_install_command(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").touch()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(er.InputError, match=r'pip install "\.\[onnx\]"'):
        er.load_model(tmp_path / "m.onnx")


@pytest.mark.parametrize("name", ["m.onnx", "m.pt2", "m.skops", "m.npz", "m.pt", "m.xyz"])
def test_a_broken_or_missing_file_is_named(name, tmp_path):
    with pytest.raises(er.InputError, match=name):
        er.load_model(tmp_path / name)
    (tmp_path / name).write_bytes(b"not a model")
    with pytest.raises(er.InputError, match=name):
        er.load_model(tmp_path / name, trust=True)


@pytest.mark.parametrize("name", ["m.pt2", "m.pt", "m.torchscript", "m.pkl"])
def test_a_file_that_can_run_code_is_not_opened_without_trust(name, tmp_path):
    (tmp_path / name).touch()
    with pytest.raises(er.InputError, match=r"can run code.*trust=True"):
        er.load_model(tmp_path / name)
