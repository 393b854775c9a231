"""Reading an ONNX graph, node by node."""

import math
import operator
from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

from elbowroom._models.graph.activations import BY_NAME, ELU, GELU, SiLU
from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.graph.windows import Windows, adaptive_average, batch_norm, resized, total


def read_onnx(model: Any, x: Value) -> Value:
    """The first output for `x`, of a graph that holds only the nodes that it needs."""
    return _Reader(model, x).read(model.graph.output[0].name)


class _Reader:
    """Holds each tensor by its name: an array if it is constant, a `Value` if not, or why it is neither."""

    def __init__(self, model: Any, x: Value) -> None:
        self._model = model
        self._makers = {name: node for node in model.graph.node for name in node.output}
        self._tensors: dict[str, Any] = {
            t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer
        }
        inputs = [v for v in model.graph.input if v.name not in self._tensors]
        self._type = inputs[0].type.tensor_type.elem_type
        columns = [x] if len(inputs) == 1 else map(x.take, np.split(x.places, len(inputs), axis=1))
        self._tensors |= {v.name: column for v, column in zip(inputs, columns, strict=True)}
        self._tensors[""] = None  # an input that is left out
        for node in model.graph.node:
            try:
                results = self._apply(node)
            except Unreadable as reason:  # a later node may still be read as a whole, with this one in it
                results = [reason] * len(node.output)
            except (TypeError, ValueError, LookupError, RuntimeError):  # no rule expects these inputs
                results = [Unreadable.layer(f"{node.op_type} (in this form)")] * len(node.output)
            self._tensors |= zip(node.output, results, strict=False)

    def read(self, name: str) -> Any:
        tensor = self._tensors.get(name, Unreadable("it uses a second output of a layer"))
        if isinstance(tensor, Unreadable):
            raise tensor
        return tensor

    def _apply(self, node: Any) -> list[Any]:
        name = node.op_type
        options = _options(node)
        if name in _RANDOM or any(isinstance(option, onnx.GraphProto) for option in options.values()):
            raise Unreadable.layer(name)
        if name == "Mul":
            for x, gate in permutations(node.input):
                if (product := self._gated(x, gate)) is not None:
                    return [product]
        inputs = [self.read(tensor) for tensor in node.input]
        varying = [isinstance(tensor, Value) for tensor in inputs]

        def evaluate(*first_inputs: Any) -> list[Any]:
            return self._evaluate(node, [*first_inputs, *inputs[len(first_inputs) :]])

        if not any(varying):
            return evaluate()
        if name == "Shape":
            return evaluate(inputs[0].places)
        if name == "Concat":
            return rearranged(evaluate, inputs)
        if any(varying[1:]) and name not in _ARITHMETIC:
            raise Unreadable.layer(f"{name} (with a second input that varies)" if name in _RULES else name)
        if name == "Cast" and options["to"] in (self._type, onnx.TensorProto.DOUBLE):  # any other rounds
            return inputs
        if name in _MOVES or (name == "Pad" and _pads_with_zero(inputs, options)):
            return rearranged(evaluate, inputs[:1])
        if name in ("Resize", "Upsample"):
            return [resized(inputs[0], lambda images: self._resize(node, images, inputs))]
        if name.lower() in BY_NAME:
            return [inputs[0].activated(BY_NAME[name.lower()](**options))]
        if name not in _RULES or (name == "BatchNormalization" and len(node.output) > 1):
            raise Unreadable.layer(name)
        return [_RULES[name](*inputs, **options)]

    def _gated(self, x: str, gate: str) -> Value | None:
        """x times a gate on x itself, which is how exporters write SiLU, and GELU before opset 20."""
        if self._operands(gate, "Sigmoid", 1) == [x] and isinstance(self.read(x), Value):
            return self.read(x).activated(SiLU())
        erf, one = self._operands(gate, "Add", 2)
        (scaled,) = self._operands(erf, "Erf", 1)
        source, divisor = self._operands(scaled, "Div", 2)
        if source != x or not isinstance(self.read(x), Value) or not np.array_equiv(self.read(one), 1):
            return None
        # x (1 + erf(x / c)) = sqrt(2) c GELU(sqrt(2) x / c)
        c = np.asarray(self.read(divisor), np.float64)
        return (self.read(x) * (math.sqrt(2) / c)).activated(GELU()) * (math.sqrt(2) * c)

    def _operands(self, tensor: str, kind: str, n_inputs: int) -> list[str]:
        """The inputs of the node that makes a tensor, if it is of this kind; else empty names."""
        node = self._makers.get(tensor)
        return list(node.input) if node is not None and node.op_type == kind else [""] * n_inputs

    def _evaluate(self, node: Any, arrays: list[Any]) -> list[Any]:
        feed = dict(zip(node.input, arrays, strict=True))
        ends = ([onnx.ValueInfoProto(name=n) for n in names if n] for names in (feed, node.output))
        opsets = {entry.domain: entry.version for entry in self._model.opset_import}
        graph = onnx.helper.make_graph([node], "node", *ends)
        return list(ReferenceEvaluator(graph, opsets=opsets).run(None, feed))

    def _resize(self, node: Any, images: Any, inputs: list[Any]) -> Any:
        """By onnxruntime, since the reference evaluator loops over the pixels."""
        options = _options(node)
        if options.get("coordinate_transformation_mode") == "tf_crop_and_resize" or "axes" in options:
            raise Unreadable.layer(f"{node.op_type} (in this form)")
        arrays = [images.astype(np.float32), *inputs[1:]]
        if len(arrays) == 4 and arrays[3] is not None:  # the sizes of the output
            arrays[3] = np.concatenate([images.shape[:2], arrays[3][2:]])
        graph = onnx.helper.make_graph([node], "node", [], [onnx.ValueInfoProto(name=node.output[0])])
        given = {name: array for name, array in zip(node.input, arrays, strict=True) if name}
        graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in given.items())
        versions = {"opset_imports": self._model.opset_import, "ir_version": max(4, self._model.ir_version)}
        model = onnx.helper.make_model(graph, **versions).SerializeToString()
        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, {})[0]


def _options(node: Any) -> dict[str, Any]:
    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in options.items()}


def _pads_with_zero(inputs: list[Any], options: dict[str, Any]) -> bool:
    value = inputs[2] if len(inputs) > 2 else options.get("value")
    return value is None or not np.any(value)


def _windows(x: Value, kernel: Any, options: dict[str, Any]) -> Windows:
    n = len(kernel)
    stride = options.get("strides", [1] * n)
    dilation = options.get("dilations", [1] * n)
    before, after = np.split(np.array(options.get("pads", [0] * 2 * n)), 2)
    if options.get("auto_pad", "").startswith("SAME"):
        space = np.array(x.shape[2:])
        reach = (np.array(kernel) - 1) * dilation + 1
        both = np.maximum((space - 1) // stride * stride + reach - space, 0)
        before = (both + 1) // 2 if options["auto_pad"] == "SAME_LOWER" else both // 2
        after = both - before
    return Windows(kernel, stride, before.tolist(), after.tolist(), dilation, bool(options.get("ceil_mode")))


def _conv(x: Value, weights: Any, bias: Any = None, **options: Any) -> Value:
    return _windows(x, weights.shape[2:], options).convolve(x, weights, bias, options.get("group", 1))


def _conv_transpose(x: Value, weights: Any, bias: Any = None, **options: Any) -> Value:
    if "output_shape" in options or options.get("auto_pad", "").startswith("SAME"):
        raise Unreadable.layer("ConvTranspose (with automatic padding)")
    extra = options.get("output_padding", [0] * (weights.ndim - 2))
    windows = _windows(x, weights.shape[2:], options)
    return windows.convolve_transposed(x, weights, bias, options.get("group", 1), extra)


def _gemm(x: Value, weights: Any, bias: Any = None, **options: Any) -> Value:
    if options.get("transA"):
        x = x.take(x.places.T)
    if options.get("transB"):
        weights = weights.T
    z = x @ (options.get("alpha", 1) * weights.astype(np.float64))
    return z if bias is None else z + options.get("beta", 1) * bias.astype(np.float64)


def _dropout(x: Value, ratio: Any = None, training: Any = None, **_: Any) -> Value:
    if training:
        raise Unreadable.layer("Dropout (in training mode)")
    return x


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
    "Identity": lambda x: x,
    "Dropout": _dropout,
    "MatMul": lambda x, weights: x @ weights,
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "BatchNormalization": _batch_norm,
    "Scaler": lambda x, offset=0.0, scale=1.0: (x - np.array(offset)) * np.array(scale),
    "MaxPool": lambda x, **o: _windows(x, o["kernel_shape"], o).maximum(x),
    "AveragePool": lambda x, **o: _windows(x, o["kernel_shape"], o).average(x, o.get("count_include_pad", 0)),
    "GlobalMaxPool": lambda x: _windows(x, x.shape[2:], {}).maximum(x),
    "GlobalAveragePool": lambda x: adaptive_average(x, [1] * len(x.shape[2:])),
    "ReduceMean": _reduction(mean=True),
    "ReduceSum": _reduction(mean=False),
    "Neg": lambda x: x * -1,
    "Abs": lambda x: x.leaky(-1),
    "LeakyRelu": lambda x, alpha=0.01: x.leaky(alpha),
    "PRelu": Value.leaky,
    "Selu": lambda x, alpha=1.6732631921768188, gamma=1.0507010221481323: x.activated(ELU(alpha, gamma)),
    "Clip": lambda x, min=None, max=None: x.clip(min, max),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (x * alpha + beta).clip(0, 1),
    "Softmax": lambda x, axis=-1: x.softmaxed(axis),
    "LogSoftmax": lambda x, axis=-1: x.softmaxed(axis, log=True),
    "Log": lambda x: x.monotone("Log"),
    "Exp": lambda x: x.monotone("Exp"),
}
_MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather", "Expand"}
_MOVES |= {"Tile", "DepthToSpace", "SpaceToDepth", "ArrayFeatureExtractor"}
_RANDOM = {
    "RandomNormal",
    "RandomUniform",
    "RandomNormalLike",
    "RandomUniformLike",
    "Bernoulli",
    "Multinomial",
}
