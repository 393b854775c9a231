"""ONNX graphs that are edited before they run, against onnxruntime on the graph as it was saved."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import elbowroom as er
from elbowroom._models import Differentiable, bind

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx2pytorch")

RNG = np.random.default_rng(0)
PIXELS, W = RNG.integers(0, 256, (12, 4, 4), np.uint8), RNG.standard_normal((16, 3)).astype(np.float32)


def graph(signature, body, opset=13, **constants):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {opset}]> g {signature} {{ {body} }}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()
    )
    return model


def run(model, x):
    return runtime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


@pytest.mark.parametrize("opset", [9, 13])
def test_a_graph_that_takes_bytes_is_broken_by_real_images(opset):
    body = "a = Cast<to=1>(x) b = Flatten(a) y = MatMul(b, w)"
    model = graph("(uint8[n,4,4] x) => (float[n,3] y)", body, opset, w=W)
    assert isinstance(bind(model, er.Dataset(PIXELS)), Differentiable)
    found = er.adversarial_distance(model, PIXELS[:4], norm="inf", effort=0.2, certify=True)
    own = run(model, PIXELS[:4]).argmax(axis=1)
    assert (found.predicted == own).all()
    nearest = np.floor(found.point.astype(np.float32) * 255 + 0.5).astype(np.uint8)
    assert (run(model, nearest).argmax(axis=1) != own).all()
    exact = er.adversarial_distance(er.LinearModel(W.T), PIXELS[:4], norm="inf", bounds=(0, 1)).distance
    np.testing.assert_allclose(found.distance, exact, atol=1.5 / 255)
    with pytest.raises(er.InputError, match="takes uint8"):
        bind(model, er.Dataset(PIXELS / 100 - 1))


def test_a_graph_that_scales_its_input_gets_the_stored_pixels():
    body = "a = Div(x, half) b = Sub(a, one) c = Flatten(b) y = MatMul(c, w)"
    model = graph("(float[n,4,4] x) => (float[n,3] y)", body, w=W, half=np.float32(127.5), one=np.float32(1))
    for data in (er.Dataset(PIXELS), er.Dataset(PIXELS, scale=1)):
        scores = bind(model, data).scores(data.read())
        np.testing.assert_allclose(scores, run(model, PIXELS.astype(np.float32)), atol=1e-4)


@pytest.mark.parametrize(
    ("body", "freed"),
    [
        ("a = Reshape(x, row) y = MatMul(a, w)", True),
        ("a = Flatten<axis=0>(x) y = MatMul(a, w)", False),
        ("m = ReduceMean(x) c = Sub(x, m) a = Flatten(c) y = MatMul(a, w)", False),  # each image's own mean
    ],
)
def test_a_batch_of_one_is_freed_only_if_the_outputs_stay(body, freed):
    model = graph("(float[1,4,4] x) => (float[1,3] y)", body, w=W, row=[1, -1])
    x = (PIXELS / 255).astype(np.float32)
    assert (er.load_model(model).backend.batch_size is None) == freed
    expected = np.concatenate([run(model, row[None]) for row in x])
    np.testing.assert_allclose(bind(model, er.Dataset(x)).scores(x.reshape(12, 16)), expected, atol=1e-5)


def test_large_weights_are_kept_outside_the_graph_that_is_serialised():
    weights, x = RNG.standard_normal((16, 5000)).astype(np.float32), PIXELS.reshape(12, 16) / 255
    model = er.load_model(graph("(float[n,16] x) => (float[n,5000] y)", "y = MatMul(x, w)", w=weights))
    assert model.backend._model.ByteSize() < 1000
    classifier = bind(model, er.Dataset(x))
    assert isinstance(classifier, Differentiable)
    np.testing.assert_allclose(classifier.scores(x), x @ weights, atol=1e-5)


def test_a_table_with_words_and_whole_numbers():
    frame = pd.DataFrame({"width (cm)": RNG.standard_normal(80).astype(np.float32)})
    frame["depth"] = RNG.standard_normal(80).astype(np.float32)
    frame["site"] = pd.Series(RNG.choice(["north", "süd"], 80), dtype=object)
    frame["floor"] = RNG.integers(1, 4, 80)
    labels = frame["width (cm)"] + frame["depth"] + (frame["site"] == "north") + frame["floor"] > 2.5
    steps = make_column_transformer(
        (StandardScaler(), [0, 1]), (OneHotEncoder(), [2]), (OneHotEncoder(), [3])
    )
    pipeline = make_pipeline(steps, LogisticRegression()).fit(frame, labels.astype(int))
    model = pytest.importorskip("skl2onnx").to_onnx(pipeline, frame[:1])
    rows = frame[:4]
    found = er.adversarial_distance(
        model, rows.iloc[:, ::-1], features=er.Features(frozen=["floor"]), effort=0.3
    )
    slopes = pipeline[-1].coef_[0, :2] / steps.transformers_[0][1].scale_
    assert (found.predicted == pipeline.predict(rows)).all()
    exact = np.abs(pipeline.decision_function(rows)) / np.linalg.norm(slopes)
    np.testing.assert_allclose(found.distance, exact, rtol=0.02)


def test_token_numbers_and_training_mode_are_refused():
    tokens = graph("(int64[n,2] x) => (float[n,2,3] y)", "y = Gather(w, x)", w=W)
    with pytest.raises(er.InputError, match="takes int64"):
        er.load_model(tokens)
    body = "y, m, v = BatchNormalization<training_mode=1>(x, one, one, one, one)"
    training = graph("(float[n,3] x) => (float[n,3] y)", body, 15, one=np.ones(3, np.float32))
    with pytest.raises(er.InputError, match="training mode"):
        bind(training, er.Dataset(np.eye(3)))
