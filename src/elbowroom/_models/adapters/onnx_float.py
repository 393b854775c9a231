"""A quantized ONNX graph's float twin: the same weights and clipping, and no rounding of activations.

Integer tensors keep their names and their units, but hold floats.
"""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "QGemm", "MatMulIntegerToFloat")


def is_quantized(node: Any) -> bool:
    kind = node.op_type
    return kind in _QUANTIZED or kind.startswith(("QLinear", "DynamicQuantize")) or kind.endswith("Integer")


def float_twin(model: Any) -> Any:
    graph = _Graph(model)
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            graph.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif is_quantized(node):
            graph.lower(node)
        else:
            graph.nodes.append(node)
    used = {name for node in graph.nodes for name in node.input}
    twin = copy.deepcopy(model)
    inputs = [value for value in model.graph.input if value.name not in graph.constants]
    weights = [numpy_helper.from_array(v, name) for name, v in graph.constants.items() if name in used]
    twin.graph.CopyFrom(helper.make_graph(graph.nodes, "float twin", inputs, model.graph.output, weights))
    return twin


class _Graph:
    """Values are names of tensors or NumPy constants. Arithmetic on constants is done at once."""

    def __init__(self, model: Any) -> None:
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.nodes: list[Any] = []
        self._opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))

    def lower(self, node: Any) -> None:
        """Replace a quantized node by float ones."""
        kind = node.op_type
        given = [self.constants.get(name, name) if name else None for name in node.input]
        given += [None] * 9  # optional inputs that are left out
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if kind == "DynamicQuantizeLinear":  # its range holds all of x, so it only rounds
            self.constants |= {
                node.output[1]: np.array(1, np.float32),
                node.output[2]: np.array(0, np.float32),
            }
            result = given[0]
        elif kind == "QuantizeLinear":
            unsigned = helper.tensor_dtype_to_np_dtype(settings.get("output_dtype") or onnx.TensorProto.UINT8)
            zero = np.zeros((), unsigned) if given[2] is None else given[2]
            result = self._quantized(given[0], given[1], zero, settings.get("axis", 1))
        elif kind == "DequantizeLinear":
            result = self._real(*given[:3], axis=settings.get("axis", 1), block=settings.get("block_size", 0))
        elif kind in ("MatMulInteger", "ConvInteger"):
            weights = self._real(given[1], None, given[3], axis=0 if kind == "ConvInteger" else -1)
            result = self._op(
                kind.removesuffix("Integer"), self._real(given[0], None, given[2]), weights, **settings
            )
        elif kind in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat"):
            x, weights, bias = given[0], given[1:4], given[4]
            if kind == "MatMulIntegerToFloat":
                x, weights, bias = self._real(given[0], given[2], given[4]), given[1:6:2], given[6]
            result = self._arithmetic("Add", self._op("MatMul", x, self._real(*weights, axis=-1)), bias)
        else:
            result = self._between_quantizers(kind, given[: len(node.input)], settings)
        if isinstance(result, str):
            self.nodes.append(helper.make_node("Identity", [result], node.output[:1]))
        else:
            self.constants[node.output[0]] = result

    def _between_quantizers(self, kind: str, given: list[Any], settings: dict[str, Any]) -> Any:
        """An operator that takes (values, scale, zero point) triples, and its output's scale and zero."""
        kind = kind.removeprefix("Q").removeprefix("Linear")
        given = list(given)
        bias = None
        if settings.pop("channels_last", 0) or kind.startswith("Dynamic") or kind == "Where":
            raise NotImplementedError(f"the quantized operator {kind} has no float twin")
        settings.pop("opset", None)
        if kind == "Concat":
            given = given[2:] + given[:2]
        elif kind == "Gemm":
            given += [None] * (9 - len(given))
            bias = given.pop(6)
        elif kind == "Conv" and len(given) == 9:
            bias = given.pop()
        if len(given) % 3 == 1:  # the output's zero point is left out
            given.append(None)
        axis = 0 if kind == "Conv" or settings.get("transB") else -1
        inputs = [self._real(*given[i : i + 3], axis=axis) for i in range(0, len(given) - 2, 3)]
        if bias is not None:
            inputs.append(self._real(bias, given[1] * given[4] * settings.get("alpha", 1), None, axis=0))
        result = self._op(kind, *inputs, **settings)
        zero = np.zeros((), np.uint8) if given[-1] is None else given[-1]
        return result if given[-2] is None else self._quantized(result, given[-2], zero)

    def _real(self, *triple: Any, axis: int = 1, block: int = 0) -> Any:
        """(q - zero) * scale, for the triple (q, scale, zero)."""
        q, scale, zero = triple
        scale, zero = (_along(v, q, axis, block) for v in (scale, zero))
        return self._arithmetic("Mul", self._arithmetic("Sub", q, zero), scale)

    def _quantized(self, x: Any, scale: Any, zero: Any, axis: int = 1) -> Any:
        """clip(x / scale + zero) to the integer type's range. Only constants are rounded."""
        limits = np.iinfo(zero.dtype)
        q = self._arithmetic("Div", x, _along(scale, x, axis))
        q = self._arithmetic("Add", q if isinstance(q, str) else np.rint(q), _along(zero, x, axis))
        # The clipping stays: a quantizer often stands in for the ReLU before it.
        if not isinstance(q, str):
            return np.clip(q, limits.min, limits.max)
        if self._opset < 11:
            return self._op("Clip", q, min=float(limits.min), max=float(limits.max))
        return self._op("Clip", q, np.array(limits.min), np.array(limits.max))

    def _arithmetic(self, kind: str, a: Any, b: Any) -> Any:
        if b is None:
            return a
        if isinstance(a, str) or isinstance(b, str):
            return self._op(kind, a, b)
        operation = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}[kind]
        return np.asarray(operation(a.astype(np.float32), b.astype(np.float32)))

    def _op(self, kind: str, *inputs: Any, **settings: Any) -> str:
        output = f"float_twin_{len(self.nodes)}"
        names = [v if isinstance(v, str) else f"{output}_{i}" for i, v in enumerate(inputs)]
        self.constants |= {n: v.astype(np.float32) for n, v in zip(names, inputs, strict=True) if n is not v}
        self.nodes.append(helper.make_node(kind, names, [output], **settings))
        return output


def _along(values: Any, tensor: Any, axis: int, block: int = 0) -> Any:
    """A scale or zero point for each channel or block, shaped to multiply the tensor."""
    if values is None or isinstance(values, str):
        return values
    if values.size == 1:
        return values.reshape(())
    if isinstance(tensor, str):
        raise NotImplementedError("activations with a scale for each channel have no float twin")
    if block:
        return np.repeat(values, block, axis).take(range(tensor.shape[axis]), axis)
    return values.reshape([-1 if i == axis % tensor.ndim else 1 for i in range(tensor.ndim)])
