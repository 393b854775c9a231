"""Reading an ONNX graph, node by node."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.graph.windows import Windows, adaptive_average, batch_norm, total


def read_onnx(model: Any, x: Value) -> Value:
    """The first output for `x`, of a graph that holds only the nodes that it needs."""
    values: dict[str, Any] = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    inputs = [v for v in model.graph.input if v.name not in values]
    columns = [x] if len(inputs) == 1 else map(x.take, np.split(x.places, len(inputs), axis=1))
    values |= {"": None} | {v.name: column for v, column in zip(inputs, columns, strict=True)}
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    # A cast to anything coarser than the input rounds, which no rule allows for.
    fine = (inputs[0].type.tensor_type.elem_type, onnx.TensorProto.DOUBLE)
    for node in model.graph.node:
        options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "Cast" and options["to"] in fine and isinstance(values[node.input[0]], Value):
            values[node.output[0]] = values[node.input[0]]
        else:
            try:
                results = _apply(node, opsets, [values[name] for name in node.input], options)
            except (
                TypeError,
                ValueError,
                LookupError,
                RuntimeError,
            ) as error:  # no rule expects these inputs
                raise Unreadable.layer(f"{node.op_type} (in this form)") from error
            values |= zip(node.output, results, strict=False)
    return values[model.graph.output[0].name]


def _apply(node: Any, opsets: dict[str, int], inputs: list[Any], options: dict[str, Any]) -> list[Any]:
    def evaluate(*arrays: Any) -> list[Any]:
        feed = dict(zip(node.input, [*arrays, *inputs[len(arrays) :]], strict=True))
        graph = onnx.helper.make_graph(
            [node],
            "node",
            *([onnx.ValueInfoProto(name=n) for n in names if n] for names in (feed, node.output)),
        )
        return list(ReferenceEvaluator(graph, opsets=opsets).run(None, feed))

    name, varying = node.op_type, [isinstance(v, Value) for v in inputs]
    if any(isinstance(option, onnx.GraphProto) for option in options.values()):
        raise Unreadable.layer(name)
    if not any(varying):
        return evaluate()
    if name == "Shape":
        return evaluate(inputs[0].places)
    if name == "Concat":
        return rearranged(evaluate, inputs)
    if any(varying[1:]) and name not in _ARITHMETIC:
        raise Unreadable.layer(f"{name} (with a second input that varies)" if name in _RULES else name)
    if name in _MOVES and not (name == "Pad" and np.any([*inputs, None, None][2] or options.get("value"))):
        return rearranged(evaluate, inputs[:1])
    if name not in _RULES or (name == "BatchNormalization" and len(node.output) > 1):
        raise Unreadable.layer(name)
    return [_RULES[name](*inputs, **options)]


def _windows(x: Value, kernel: Any, options: dict[str, Any]) -> Windows:
    n, automatic = len(kernel), options.get("auto_pad", b"")
    stride, dilation = options.get("strides", [1] * n), options.get("dilations", [1] * n)
    pads = np.array(options.get("pads", [0] * 2 * n))
    if automatic.startswith(b"SAME"):
        space, reach = np.array(x.shape[2:]), (np.array(kernel) - 1) * dilation + 1
        both = np.maximum((-(-space // stride) - 1) * stride + reach - space, 0)
        before = (both + (automatic == b"SAME_LOWER")) // 2
        pads = np.concatenate([before, both - before])
    return Windows(
        kernel, stride, pads[:n].tolist(), pads[n:].tolist(), dilation, bool(options.get("ceil_mode"))
    )


def _conv(x: Value, weights: Any, bias: Any = None, **options: Any) -> Value:
    return _windows(x, weights.shape[2:], options).convolve(x, weights, bias, options.get("group", 1))


def _gemm(x: Value, weights: Any, bias: Any = None, **options: Any) -> Value:
    x, weights = x.take(x.places.T) if options.get("transA") else x, weights.astype(np.float64)
    z = x @ (options.get("alpha", 1) * (weights.T if options.get("transB") else weights))
    return z if bias is None else z + options.get("beta", 1) * bias.astype(np.float64)


def _batch_norm(x: Value, gain: Any, shift: Any, mean: Any, variance: Any, **options: Any) -> Value:
    return batch_norm(x, mean, variance.astype(np.float64) + options.get("epsilon", 1e-5), gain, shift)


def _reduction(mean: bool) -> Callable[..., Value]:
    def rule(x: Value, axes: Any = None, keepdims: int = 1, **_: Any) -> Value:
        return total(x, None if axes is None else list(axes), bool(keepdims), mean)

    return rule


# A rule takes a node's inputs in order, and its attributes by name.
_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "Add": operator.add,
    "Sum": lambda a, *rest: sum(rest, a),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
}
_RULES: dict[str, Callable[..., Value]] = {
    **_ARITHMETIC,
    **dict.fromkeys(("Identity", "Dropout"), lambda x, *_, **__: x),
    "MatMul": lambda x, weights: x @ weights,
    "Gemm": _gemm,
    "Conv": _conv,
    "BatchNormalization": _batch_norm,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - np.array(offset)) * np.array(scale),
    "MaxPool": lambda x, **o: _windows(x, o["kernel_shape"], o).maximum(x),
    "AveragePool": lambda x, **o: _windows(x, o["kernel_shape"], o).average(x, o.get("count_include_pad", 0)),
    "GlobalMaxPool": lambda x: _windows(x, x.shape[2:], {}).maximum(x),
    "GlobalAveragePool": lambda x: adaptive_average(x, [1] * len(x.shape[2:])),
    "ReduceMean": _reduction(mean=True),
    "ReduceSum": _reduction(mean=False),
    "Neg": lambda x: x * -1,
    "Abs": lambda x: x.activated(-1),
    "Relu": lambda x: x.activated(0),
    "LeakyRelu": lambda x, alpha=0.01: x.activated(alpha),
    "PRelu": Value.activated,
    "Clip": lambda x, min=None, max=None: x.clip(min, max),
    "Tanh": lambda x: x.activated(None),
    "Sigmoid": Value.sigmoid,
    "Softmax": lambda x, axis=-1: x.softmaxed(axis),
    "LogSoftmax": lambda x, axis=-1: x.softmaxed(axis, log=True),
    "Log": lambda x: x.monotone("Log"),
    "Exp": lambda x: x.monotone("Exp"),
}
_MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Expand"}
_MOVES |= {"Tile", "Pad", "ArrayFeatureExtractor"}
