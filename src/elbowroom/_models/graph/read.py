"""A model's network in the data's units, with the model's scores, checked against the model itself."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._data import EMPTY
from elbowroom._errors import option, require
from elbowroom._models.adapters.estimator import EstimatorBackend
from elbowroom._models.adapters.onnx_graph import OnnxBackend
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend
from elbowroom._models.graph.activations import Identity
from elbowroom._models.graph.activations.smooth import SShaped
from elbowroom._models.graph.from_estimator import read_perceptron
from elbowroom._models.graph.graph import Layer, Network, Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.probing import probe
from elbowroom._models.probing.probed import Head
from elbowroom._models.probing.reading import Reading
from elbowroom._models.probing.runner import Runner

# A weight is held with its index, here and for both directions in a proof, and is copied on the way.
_BYTES_A_WEIGHT = 64
_CASTS = 2  # a point is rounded to the working precision, and then to the model's
# A softmax may round two scores into a tie. Each of them goes through a subtraction, an exponential of up to
# two roundings, and a division.
_TIES = 8
# Scores agree to this share of their size: well above float32's rounding, and below any misread layer.
_AGREEMENT = 3e-4
# This many pairs of points of different classes are bisected, this many times, to reach the boundary.
_PAIRS, _HALVINGS = 8, 20


def read_network(head: Head, predict: Callable[[Array], Array], rows: FloatArray, memory: int) -> Network:
    """Raises `Unreadable` unless it gives `head`'s outputs on `rows` and far from them, and `predict`'s
    classes there and on both sides of the boundary."""
    runner = head.runner
    rows = rows[(rows != EMPTY).all(axis=1)]
    if head.reading is None:
        raise Unreadable("the model gives labels, not scores")
    if runner.backend.dtype.itemsize < 4:
        raise Unreadable("the model runs in half precision")
    if len(rows) == 0:
        raise Unreadable("the rows have empty cells")
    zeros = np.zeros(rows.shape[1])
    source = Layer({}, zeros, zeros, 0, Identity())
    x = replace(Value.of(source, memory / _BYTES_A_WEIGHT), roundings=_CASTS)
    outputs = _outputs(runner, x, rows[0])
    roundoff = float(np.finfo(runner.backend.dtype).eps) / 2

    require("torch", "torch", f"With {option('certify', True)}, a network")
    points = np.concatenate([rows, probe.usable(runner, _with_codes(runner, probe.far_rows(rows), rows))])
    ours = Network.of(source, outputs.layer(Identity()), roundoff)(points)
    _check_outputs(ours, to_numpy(runner.outputs(points)), outputs.softmax)

    network = Network.of(source, _scores(outputs, head.reading, roundoff).layer(Identity()), roundoff)
    if head.reading.gives_classes:
        starts = np.resize(np.roll(rows, 1, axis=0), points.shape)
        _check_classes(network, predict, starts, _with_codes(runner, points, starts))
    return network


def _outputs(runner: Runner, x: Value, row: FloatArray) -> Value:
    """The model's flat outputs for one row, which leads a batch of the size that the model needs."""
    layout = runner.layout
    batch = runner.fixed or runner.backend.batch_range[0]
    if layout.gain is not None:
        x = x * layout.gain + layout.shift
    if layout.order is not None:
        x = x.take(layout.order)
    others = np.full((batch - 1, *layout.shape), np.nan)
    x = rearranged(lambda *rows: np.concatenate(rows), [x.reshape(1, *layout.shape), others])
    outputs = _run(runner.backend, x, layout.to_model(np.tile(row, (batch, 1))))
    if not isinstance(outputs, Value):
        raise Unreadable("its outputs do not depend on its input")
    outputs = outputs.take(outputs.places.reshape(batch, -1)[0])
    if np.isnan(outputs.bias).any():
        raise Unreadable("its answer for a row depends on the other rows of a batch")
    return outputs


def _run(backend: Backend, x: Value, example: FloatArray) -> Value:
    if backend.dtype.kind != "f":
        raise Unreadable("the model takes whole numbers")
    if isinstance(backend, EstimatorBackend):
        return read_perceptron(backend.steps, backend.last, x)
    if isinstance(backend, OnnxBackend):
        from elbowroom._models.graph.from_onnx import read_onnx

        return read_onnx(backend.cut_graph(), x)
    if isinstance(backend, TorchBackend):
        from elbowroom._models.graph.from_torch import read_torch

        return read_torch(backend.forward, example.astype(backend.dtype), x)
    raise Unreadable("the model is not a torch module, an ONNX graph or a perceptron of scikit-learn")


def _scores(outputs: Value, reading: Reading, roundoff: float) -> Value:
    """Values that decide as the model's scores do. Where only their order counts, any scale will do."""
    matrix, offset = reading.affine(outputs.shape[0])
    is_plain = np.array_equal(matrix, np.eye(len(matrix))) and not offset.any()
    if outputs.softmax:
        if not (is_plain and reading.gives_classes):
            raise Unreadable("its answer is not the greatest entry of its softmax")
        outputs = replace(outputs, softmax=False, bias_size=outputs.bias_size + 1)
    scores = outputs if is_plain else outputs @ matrix + offset
    if not reading.gives_classes:
        return scores
    return _as_logits(replace(scores, roundings=scores.roundings + _TIES), roundoff)


def _as_logits(scores: Value, roundoff: float) -> Value:
    """Two scores that hang on one sigmoid or tanh become 0 and its z less a cut, for tighter bounds."""
    used = [(layer, unit) for layer, matrix in scores.terms.items() for unit in set(matrix.nonzero()[1])]
    if scores.shape != (2,) or len(used) != 1:
        return scores
    ((layer, unit),) = used
    if not isinstance(layer.activation, SShaped):
        return scores
    gains = scores.terms[layer][:, [unit]].toarray().ravel()
    gain = gains[1] - gains[0]
    error = scores.roundings * roundoff * (np.abs(gains) + scores.bias_size).sum()
    error += np.abs(gains).sum() * layer.activation.error(0, roundoff)
    with np.errstate(all="ignore"):
        tie = (np.array([-error, 0, error]) + scores.bias[0] - scores.bias[1]) / gain
        low, cut, high = layer.activation.inverse(tie)
    if not np.isfinite(high - low):
        return scores
    size = layer.bias_size + abs(cut) + abs(high - low) / (layer.roundings * roundoff)
    z = Value(layer.weights, layer.bias - cut, size, layer.roundings)
    return z.take(np.array([unit, unit])) * np.array([0, np.sign(gain)])


def _with_codes(runner: Runner, points: FloatArray, rows: FloatArray) -> FloatArray:
    """The points, with the rows' own values in the columns that hold codes of categories."""
    layout = runner.layout
    coded = np.flatnonzero([column.coded for column in layout.columns or ()])
    if layout.order is not None:
        coded = layout.order[coded]
    points = points.copy()
    points[:, coded] = np.resize(rows, points.shape)[:, coded]
    return points


def _check_outputs(ours: FloatArray, theirs: FloatArray, softmax: bool) -> None:
    forms = [special.softmax(ours, axis=1), special.log_softmax(ours, axis=1)] if softmax else [ours]
    slack = _slack(ours)
    if ours.shape != theirs.shape or not any((np.abs(form - theirs) <= slack).all() for form in forms):
        raise Unreadable("its layers, as they were read, do not give the model's scores")


def _check_classes(
    network: Network, predict: Callable[[Array], Array], starts: FloatArray, ends: FloatArray
) -> None:
    """A `predict` with a cut of its own agrees with the scores everywhere but near the boundary."""

    def checked_classes(points: FloatArray, slack: FloatArray) -> FloatArray:
        scores = network(points)
        classes = to_numpy(predict(points))
        may_win = scores >= scores.max(axis=1, keepdims=True) - slack
        if classes.max() >= scores.shape[1] or not may_win[np.arange(len(scores)), classes].all():
            raise Unreadable("its scores do not decide the model's labels")
        return classes

    slack = np.maximum(_slack(network(starts)), _slack(network(ends)))
    own = checked_classes(starts, slack)
    differing = np.flatnonzero(checked_classes(ends, slack) != own)
    pairs = differing[np.argsort(slack[differing, 0], kind="stable")[:_PAIRS]]
    if len(pairs) == 0:
        return
    inside, outside = starts[pairs], ends[pairs]
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        has_crossed = to_numpy(predict(middle)) != own[pairs]
        outside[has_crossed] = middle[has_crossed]
        inside[~has_crossed] = middle[~has_crossed]
    checked_classes(inside, slack[pairs])
    checked_classes(outside, slack[pairs])


def _slack(values: FloatArray) -> FloatArray:
    """Each row is compared on its own scale, or the far ones would excuse any error in the near ones."""
    sizes = np.abs(values).max(axis=1, keepdims=True)
    return _AGREEMENT * np.maximum(sizes, np.median(sizes))
