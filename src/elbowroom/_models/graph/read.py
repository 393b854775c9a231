"""A model's network in the data's units, with a score for each class, checked against the model itself."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._models.adapters.estimator import EstimatorBackend
from elbowroom._models.adapters.onnx_graph import OnnxBackend
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend
from elbowroom._models.graph.from_estimator import read_perceptron
from elbowroom._models.graph.graph import Layer, Network, Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.runner import Runner

# A weight is held with its index, here and for both directions in a proof, and is copied on the way.
_BYTES_A_WEIGHT = 64
# Roundings of a row before the first layer sees it, and of two scores that a softmax may turn into a tie.
_CASTS, _TIES = 2, 8
# Scores agree to this share of their size: well above float32's rounding, and below any misread layer.
_AGREEMENT = 3e-4


def read_network(head: Head, predict: Callable[[Array], Array], rows: FloatArray, memory: int) -> Network:
    """Raises `Unreadable` unless it gives `head`'s outputs and `predict`'s classes, on `rows` and far off."""
    runner, dtype = head.runner, head.runner.backend.dtype
    if head.reading is None:
        raise Unreadable("the model gives labels, not scores")
    if dtype.itemsize < 4:
        raise Unreadable("the model runs in half precision")
    if len(rows := rows[(rows != EMPTY).all(axis=1)]) == 0:
        raise Unreadable("the rows have empty cells")
    zeros = np.zeros(rows.shape[1])
    source = Layer({}, zeros, zeros, 0, zeros + 1)
    x = replace(Value.of(source, memory / _BYTES_A_WEIGHT), roundings=_CASTS)
    outputs = _outputs(runner, x, rows[0])
    roundoff = float(np.finfo(dtype).eps) / 2

    points = _probes(runner, rows)
    ours, theirs = Network.of(source, outputs.layer(1), roundoff)(points), to_numpy(runner.outputs(points))
    forms = [special.softmax(ours, axis=1), special.log_softmax(ours, axis=1)] if outputs.softmax else [ours]
    # Each row is compared on its own scale, or the far ones would excuse any error in the near ones.
    slack = _slack(ours)
    if ours.shape != theirs.shape or not any((np.abs(form - theirs) <= slack).all() for form in forms):
        raise Unreadable("its layers, as they were read, do not give the model's scores")

    matrix, offset = head.reading.affine(outputs.shape[0])
    plain = np.array_equal(matrix, np.eye(len(matrix)))
    if outputs.softmax and not plain:
        raise Unreadable("its class is not the greatest entry of its softmax")
    scores = replace(outputs, softmax=False) if plain else outputs @ matrix + offset
    scores = replace(scores, bias_size=scores.bias_size + outputs.softmax, roundings=scores.roundings + _TIES)
    network = Network.of(source, _unsquashed(scores, roundoff).layer(1), roundoff)
    ours, classes = network(points), to_numpy(predict(points))
    winners = ours >= ours.max(axis=1, keepdims=True) - _slack(ours)
    if classes.max() >= ours.shape[1] or not winners[np.arange(len(ours)), classes].all():
        raise Unreadable("its scores do not decide the model's labels")
    return network


def _probes(runner: Runner, rows: FloatArray) -> FloatArray:
    """The rows, and points far from them, where other units are active. Codes stay as they are."""
    far, layout = probe.far_rows(rows), runner.layout
    kept = np.flatnonzero([column.coded for column in layout.columns or ()])
    kept = kept if layout.order is None else layout.order[kept]
    far[:, kept] = np.resize(rows, far.shape)[:, kept]
    return np.concatenate([rows, probe.usable(runner, far)])


def _slack(values: FloatArray) -> FloatArray:
    sizes = np.abs(values).max(axis=1, keepdims=True)
    return _AGREEMENT * np.maximum(sizes, np.median(sizes))


def _outputs(runner: Runner, x: Value, row: FloatArray) -> Value:
    """The model's flat outputs for one row, which leads a batch of the size that the model needs."""
    layout, batch = runner.layout, runner.fixed or runner.backend.batch_range[0]
    if layout.gain is not None:
        x = x * layout.gain + layout.shift
    x = (x if layout.order is None else x.take(layout.order)).reshape(1, *layout.shape)
    x = rearranged(lambda *rows: np.concatenate(rows), [x, np.full((batch - 1, *layout.shape), np.nan)])
    outputs = _run(runner.backend, x, layout.to_model(np.tile(row, (batch, 1))))
    outputs = outputs.take(outputs.places.reshape(batch, -1)[0])
    if np.isnan(outputs.bias).any():
        raise Unreadable("its answer for a row depends on the other rows of a batch")
    return outputs


def _run(backend: Backend, x: Value, example: FloatArray) -> Value:
    if isinstance(backend, EstimatorBackend):
        return read_perceptron(backend.steps, backend.last, x)
    if isinstance(backend, OnnxBackend):
        from elbowroom._models.graph.from_onnx import read_onnx

        return read_onnx(backend.cut_graph(), x)
    if isinstance(backend, TorchBackend):
        from elbowroom._models.graph.from_torch import read_torch

        return read_torch(backend.forward, example.astype(backend.dtype), x)
    raise Unreadable("the model is not a torch module, an ONNX graph or an MLPClassifier")


def _unsquashed(scores: Value, roundoff: float) -> Value:
    """Two scores that hang on one tanh or sigmoid become 0 and its logit less a cut, for tighter bounds."""
    used = [(layer, unit) for layer, matrix in scores.terms.items() for unit in set(matrix.nonzero()[1])]
    if scores.shape != (2,) or len(used) != 1 or used[0][0].leak is not None:
        return scores
    ((layer, unit),) = used
    gains = scores.terms[layer][:, [unit]].toarray().ravel()
    gain, shift = gains[1] - gains[0], scores.bias[1] - scores.bias[0]
    error = scores.roundings * roundoff * (np.abs(gains) + scores.bias_size).sum()
    if abs(shift) + error >= abs(gain):
        return scores
    low, cut, high = np.arctanh((np.array([-error, 0, error]) - shift) / gain)
    size = layer.bias_size + abs(cut) + abs(high - low) / (layer.roundings * roundoff)
    z = Value(layer.weights, layer.bias - cut, size, layer.roundings)
    return z.take(np.array([unit, unit])) * np.array([0, 2 * np.sign(gain)])
