"""The searches, on models that hide a boundary whose distance is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

import elbowroom as er
from elbowroom._attacks import gradient
from elbowroom._models import WIDE
from elbowroom._norm import Norm

RNG = np.random.default_rng(0)
W, B, X = RNG.standard_normal((4, 20)), RNG.standard_normal(4), RNG.random((6, 20))
METHODS = ["gradients", "scores", "labels"]


def opaque(method, scores):
    """`scores(x, to)` behind one interface; `to` turns a constant into the kind of array that x is."""
    if method == "scores":
        return lambda x: scores(x, np.asarray)
    if method == "labels":
        return lambda x: scores(x, np.asarray).argmax(axis=1)
    torch = pytest.importorskip("torch")

    class Network(torch.nn.Module):
        def forward(self, x):
            return scores(x, lambda v: torch.tensor(v, dtype=x.dtype))

    return Network()


def linear(x, to):
    return x @ to(W.T) + to(B)


@pytest.mark.parametrize("bounds", [None, (0, 1)])
@pytest.mark.parametrize("p", [1, 1.001, 1.5, 2, 4, 1e6, math.inf])
@pytest.mark.parametrize(("method", "slack"), [("gradients", 1.001), ("scores", 1.02), ("labels", 1.1)])
def test_an_opaque_linear_model(method, slack, p, bounds):
    result = er.adversarial_distance(opaque(method, linear), X, norm=p, bounds=bounds)
    ratio = result.distance / er.adversarial_distance(er.LinearModel(W, B), X, norm=p, bounds=bounds).distance
    assert result.method == method and (result.status == "upper bound").all()
    assert ratio.min() > 1 - 1e-5 and ratio.mean() < slack
    assert result.queries.max() <= (500 if method == "gradients" else 6400)
    np.testing.assert_allclose(Norm(p).length(result.point - X), result.distance)
    assert list(linear(result.point, np.asarray).argmax(axis=1)) == list(result.reached)
    assert (result.reached != result.predicted).all()
    assert bounds is None or (result.point.min() >= 0 and result.point.max() <= 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("radius", [1.0, 4.0])
def test_a_sphere_from_outside_and_inside(method, radius):
    result = er.adversarial_distance(
        opaque(method, lambda x, to: ((x**2).sum(1)[:, None] - radius**2) * to([-1.0, 1.0])), X
    )
    length = np.linalg.norm(X, axis=1, keepdims=True)
    np.testing.assert_allclose(result.distance, np.abs(length[:, 0] - radius), rtol=0.02)
    assert (np.vecdot(result.normal, np.sign(radius - length) * X / length) > 0.95).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_scale_of_the_values_does_not_matter(method, scale):
    result = er.adversarial_distance(opaque(method, lambda x, to: linear(x / scale, to)), X * scale)
    exact = er.adversarial_distance(er.LinearModel(W, B), X).distance
    np.testing.assert_allclose(result.distance / scale, exact, rtol=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_one_row_of_one_feature(method):
    result = er.adversarial_distance(opaque(method, lambda x, to: (x - 7) * to([-1.0, 1.0])), [[2.0]])
    np.testing.assert_allclose(result.distance, [5], rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_model_is_never_at_distance_zero(method):
    result = er.adversarial_distance(
        opaque(method, lambda x, to: 0 * linear(x, to) + to(B)), X[:2], effort=0.2
    )
    assert list(result.distance) == [math.inf] * 2 and list(result.status) == ["not found"] * 2
    assert np.isnan(result.point).all() and list(result.reached) == [None] * 2


def test_zero_gradients_lead_to_a_search_without_them():
    result = er.adversarial_distance(
        opaque("gradients", lambda x, to: (x[:, :1].round() - 0.5) * to([-1.0, 1.0])), X
    )
    np.testing.assert_allclose(result.distance, np.abs(X[:, 0] - 0.5), rtol=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_depends_on_the_seed_and_not_on_its_position(method):
    model = opaque(method, linear)
    straight, turned = (er.adversarial_distance(model, x, effort=0.3, seed=5) for x in (X, X[::-1]))
    np.testing.assert_allclose(straight.distance, turned.distance[::-1], rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("p", [1, 1.2, 2, math.inf])
def test_a_torch_device_gives_the_numpy_result(method, p):
    pytest.importorskip("torch")
    options = {"model": opaque(method, linear), "x": X[:3], "norm": p, "bounds": (0, 1), "effort": 0.3}
    on_host, on_device = er.adversarial_distance(**options), er.adversarial_distance(**options, device="cpu")
    np.testing.assert_allclose(on_device.distance, on_host.distance, rtol=1e-3)


@pytest.mark.parametrize("effort", [1e-6, 0.01, 0.1])
@pytest.mark.parametrize("method", METHODS)
def test_little_effort_still_finds_a_point(method, effort):
    result = er.adversarial_distance(opaque(method, linear), X, effort=effort)
    assert (result.status == "upper bound").all()
    assert result.queries.max() < (120 if method == "gradients" else 800)


@pytest.mark.parametrize(("norm", "target"), [("l1", 1.03), ("l2", 1.01), ("linf", 1.01)])
def test_a_network_against_the_best_known_attacks(data_folder, reference_folder, norm, target):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx2pytorch")
    path = reference_folder / "models/fashion_cnn.onnx"
    x = er.load_data(data_folder / "fashion-mnist", split="test").features[:10]
    result = er.adversarial_distance(er.load_model(path), x, norm=norm, bounds=(0, 1))
    best = np.load(reference_folder / "models/fashion_reference.npz")[f"cnn_best_{norm}"][:10]
    assert np.mean(result.distance / best) <= target
    session = runtime.InferenceSession(path)
    for point, reached in zip(result.point.astype(np.float32), result.reached, strict=True):
        assert (
            session.run(None, {session.get_inputs()[0].name: point.reshape(1, 1, 28, 28)})[0].argmax()
            == reached
        )
    assert (result.reached != result.predicted).all()


@pytest.mark.parametrize("p", [2, math.inf])
def test_wide_rows_stop_once_they_have_converged(p):
    rng = np.random.default_rng(1)
    w, x = rng.standard_normal((4, WIDE)), rng.standard_normal((3, WIDE))
    result = er.adversarial_distance(opaque("gradients", lambda x, to: x @ to(w.T)), x, norm=p)
    exact = er.adversarial_distance(er.LinearModel(w), x, norm=p).distance
    np.testing.assert_allclose(result.distance, exact, rtol=0.002)
    assert result.queries.max() < 130


@pytest.mark.parametrize("width", [50, WIDE])
def test_the_nearest_of_many_classes_may_score_lowest(width):
    w = np.random.default_rng(2).standard_normal((60, width)) / math.sqrt(width)
    w[1:] += w[1]
    w[-1] *= 10
    b, x = -np.linspace(0, 1, 60) - (np.arange(60) > 0), np.zeros((1, width))
    exact = er.adversarial_distance(er.LinearModel(w, b), x)
    model = opaque("gradients", lambda x, to: x @ to(w.T) + to(b))
    result = er.adversarial_distance(model, x)
    assert er.robust_accuracy(model, x, [0], budget=1.05 * exact.distance[0], norm=2).broken.all()
    assert exact.reached[0] == result.reached[0] == 59
    np.testing.assert_allclose(result.distance, exact.distance, rtol=0.002)


def test_wide_rows_that_have_not_converged_go_on(monkeypatch):
    monkeypatch.setattr(gradient, "SETTINGS", replace(gradient.SETTINGS, converged=-1))
    x = np.random.default_rng(1).standard_normal((2, WIDE)) / math.sqrt(WIDE)
    sphere = opaque("gradients", lambda x, to: ((x**2).sum(1)[:, None] - 4) * to([-1.0, 1.0]))
    result = er.adversarial_distance(sphere, x)
    np.testing.assert_allclose(result.distance, 2 - np.linalg.norm(x, axis=1), rtol=0.002)
    assert result.queries.min() > 300 and result.queries.max() <= 500


@pytest.mark.parametrize(
    ("method", "shape"), [("scores", (2000,)), ("labels", (2000,)), ("labels", (3, 24, 24))]
)
def test_l_inf_at_image_size_without_gradients(method, shape):
    rng = np.random.default_rng(4)
    w, x = rng.standard_normal(math.prod(shape)), rng.standard_normal((2, *shape))
    x += np.multiply.outer([0.07, -0.07] - x.reshape(2, -1) @ w / np.abs(w).sum(), np.sign(w).reshape(shape))
    model = opaque(method, lambda x, to: (x.reshape(len(x), -1) @ w)[:, None] * [-1, 1])
    found = er.robust_accuracy(model, x, [1, 0], budget=[0.0699, 0.072], norm="inf", effort=0.6)
    assert found.upper.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("method", "width", "effort", "finished"),
    [
        ("gradients", 600, 1, True),
        ("gradients", 20, 0.5, False),
        ("scores", 600, 1, True),
        ("labels", 20, 1, True),
        ("labels", 600, 1, False),
    ],
)
def test_a_row_is_finished_once_settled_or_adequately_searched(method, width, effort, finished):
    x = np.outer([0.01, -5], np.ones(width)) / math.sqrt(width)
    model = opaque(method, lambda x, to: x.sum(1)[:, None] * to([-1.0, 1.0]))
    found = er.robust_accuracy(model, x, [1, 0], budget=1, effort=effort)
    assert found.broken[:, 0].tolist() == [True, False] and found.finished.tolist() == [True, finished]


@pytest.mark.parametrize("degrees", [2, 10])
def test_scores_lead_to_the_tip_of_a_thin_wedge(degrees):
    rotation = np.linalg.qr(np.random.default_rng(degrees).standard_normal((2, 2)))[0]

    def scores(x):
        along, across = (x @ rotation).T
        margin = math.tan(math.radians(degrees / 2)) * (along - 1) - np.abs(across)
        return np.stack([0 * margin, margin], axis=1)

    rows = np.array([[0, 0.5], [0.3, -0.8], [-1, 0.2]])
    found = er.adversarial_distance(scores, rows @ rotation.T)
    assert found.distance == pytest.approx(np.linalg.norm(rows - [1, 0], axis=1), rel=0.05)
