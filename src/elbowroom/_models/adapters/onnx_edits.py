"""Edits that make an ONNX graph ready to measure. Each returns a new graph, and leaves its argument alone."""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = dict[str, NDArray[Any]]

FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
# Smaller tensors stay in the graph, where shape inference can read them.
_LARGE_VALUES = 2**16


def inputs_of(model: Any) -> list[Any]:
    """The graph's inputs, less the weights that older exporters list among them."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def dtype_of(value: Any) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def shape_of(value: Any) -> list[int | None]:
    return [size.dim_value if size.dim_value > 0 else None for size in value.type.tensor_type.shape.dim]


def _with(model: Any, **fields: Any) -> Any:
    """A copy of the model with some of its graph's fields replaced. The replaced ones are never copied."""
    graph = onnx.GraphProto(**{field.name: value for field, value in model.graph.ListFields()} | fields)
    return onnx.ModelProto(**{field.name: value for field, value in model.ListFields()} | {"graph": graph})


def without_weights(model: Any) -> tuple[Any, Weights]:
    """The graph with references in place of its large weights, and those. Protobuf stops at 2 GB."""
    tensors, weights = [], {}
    for tensor in model.graph.initializer:
        plain = tensor.data_type in (*FLOATS, TensorProto.INT8, TensorProto.UINT8)
        if plain and np.prod(tensor.dims) >= _LARGE_VALUES:
            weights[tensor.name] = numpy_helper.to_array(tensor)
            tensor = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="memory")
        tensors.append(tensor)
    return _with(model, initializer=tensors), weights


def with_weights(model: Any, weights: Weights) -> Any:
    whole = _with(model)
    for tensor in whole.graph.initializer:
        if tensor.name in weights:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            tensor.raw_data = weights[tensor.name].tobytes()
    return whole


def cut_at(model: Any, outputs: Collection[str]) -> Any:
    """The graph with these tensors as its outputs, and only the nodes and weights that they need."""
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed & set(node.output):
            nodes.append(node)
            needed |= _read_by(node)
    unused = {tensor.name for tensor in model.graph.initializer} - needed
    return _with(
        model,
        node=nodes[::-1],
        input=[value for value in model.graph.input if value.name not in unused],
        output=[onnx.ValueInfoProto(name=name) for name in outputs],
        initializer=[tensor for tensor in model.graph.initializer if tensor.name in needed],
    )


def _read_by(node: Any) -> set[str]:
    """The tensors that a node reads, also from inside its branches and loops."""
    names = set(node.input)
    for attribute in node.attribute:
        names |= {value.name for value in attribute.g.output}
        for inner in attribute.g.node:
            names |= _read_by(inner)
    return names - {""}


def taking_bytes_as_floats(model: Any) -> Any:
    """A graph of one uint8 input, behind steps that take a float to the nearest of 0 to 255."""
    (value,) = inputs_of(model)
    name, floats = value.name, f"{value.name}_as_float"
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))

    def constant(number: float) -> Any:
        tensor = numpy_helper.from_array(np.array(number, np.float32))
        return helper.make_node("Constant", [], [f"{name}_{number}"], value=tensor)

    ends: dict[str, Any] = {"min": 0.0, "max": 255.0} if opset < 11 else {}
    steps = [
        *map(constant, (0.5,) if ends else (0, 255, 0.5)),
        helper.make_node(
            "Clip", [floats] if ends else [floats, f"{name}_0", f"{name}_255"], [f"{name}_clipped"], **ends
        ),
        helper.make_node("Add", [f"{name}_clipped", f"{name}_0.5"], [f"{name}_shifted"]),
        helper.make_node("Floor", [f"{name}_shifted"], [f"{name}_rounded"]),
        helper.make_node("Cast", [f"{name}_rounded"], [name], to=TensorProto.UINT8),
    ]
    return _fed_by(model, name, floats, TensorProto.FLOAT, steps)


def is_cast_to_floats(model: Any, name: str) -> bool:
    """Whether all that the graph does with an input is to make it a float, so that it can take fractions."""
    readers = [node for node in model.graph.node if name in _read_by(node)]
    return all(
        node.op_type == "Cast" and helper.get_node_attr_value(node, "to") in FLOATS for node in readers
    )


def taking_integers_as_floats(model: Any, value: Any) -> Any:
    """The graph with a float64 input in place of an integer one."""
    if is_cast_to_floats(model, value.name):
        return _fed_by(model, value.name, value.name, TensorProto.DOUBLE, [])
    floats = f"{value.name}_as_float"
    cast = helper.make_node("Cast", [floats], [value.name], to=value.type.tensor_type.elem_type)
    return _fed_by(model, value.name, floats, TensorProto.DOUBLE, [cast])


def _fed_by(model: Any, old: str, new: str, kind: int, steps: list[Any]) -> Any:
    edited = _with(model, node=[*steps, *model.graph.node])
    value = next(value for value in edited.graph.input if value.name == old)
    value.name, value.type.tensor_type.elem_type = new, kind
    return edited


def with_free_batch(model: Any) -> Any:
    """A graph that was exported for one row, edited to take many. The caller must check its outputs."""
    edited = _with(model, value_info=[])
    graph = edited.graph
    for value in inputs_of(edited):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    varying, shapes = {value.name for value in inputs_of(edited)}, []
    for node in graph.node:
        if node.op_type != "Shape" and varying & set(node.input):
            varying |= set(node.output)
        if node.op_type == "Reshape" and node.input[0] in varying and node.input[-1] in constants:
            shape = _sizes(constants[node.input[-1]])
            if shape[:1] == [1]:
                # A 0 keeps the size that the axis has.
                node.input[-1] = f"{node.output[0]}_shape"
                tensor = numpy_helper.from_array(np.array([0, *shape[1:]], np.int64))
                shapes.append(helper.make_node("Constant", [], node.input[-1:], value=tensor))
                del node.attribute[:]
    return _with(edited, node=[*shapes, *graph.node])


def _sizes(tensor: Any) -> list[int]:
    return numpy_helper.to_array(tensor).tolist() if tensor.data_type == TensorProto.INT64 else []
