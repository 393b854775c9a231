"""A floor's classifier as an ONNX graph, which computes in float64 as the original does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import EMPTY, Column, Kind, is_raw
from elbowroom._errors import require
from elbowroom._limits.floor.encoding import Encoding

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8
_FLOAT32_SCALES = 1000  # a value so many of its scales from 0 loses 1e-4 of a scale in float32


class Exporter:
    """Builds the graph in three stages: `inputs`, then `features`, then `model`."""

    def __init__(self, encoding: Encoding, columns: Sequence[Column] | None) -> None:
        """`encoding` is in the units of the raw rows."""
        self._onnx = require("onnx", "onnx", "to_onnx")
        self._encoding = encoding
        self._columns = columns or ()
        far = np.abs(encoding.value[: len(encoding.scale)]) > _FLOAT32_SCALES * encoding.scale
        self._number = np.dtype(np.float64 if far.any() else np.float32)  # the type of the inputs
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []

    def inputs(self, sample_shape: tuple[int, ...]) -> str:
        """Rows as (n, features) float64, with NaN for an empty cell and codes for words."""
        number, text = self._onnx.helper.np_dtype_to_tensor_dtype(self._number), self._onnx.TensorProto.STRING
        if not any(_has_words(column) for column in self._columns):
            return self._add("Flatten", self._doubles(self._input("x", number, sample_shape)))
        parts = []
        for column in self._columns:
            part = self._input(str(column.name), text if _has_words(column) else number, (1,))
            if _has_words(column):
                codes = _codes(column)
                part = self._add(
                    "LabelEncoder",
                    part,
                    domain="ai.onnx.ml",
                    keys_strings=list(codes),
                    values_floats=list(codes.values()),
                    default_float=-1.0,
                )
            parts.append(self._doubles(part))
        return self._add("Concat", *parts, axis=1)

    def features(self, rows: str) -> str:
        """`Encoding.apply`."""
        encoding, n = self._encoding, len(self._encoding.scale)
        if is_raw(tuple(self._columns)):
            rows = self._add("Where", self._add("Equal", rows, rows), rows, np.array(EMPTY))
        parts = []
        if n > 0:
            numbers = self._add("Gather", rows, encoding.column[:n], axis=1)
            if encoding.thresholded:
                parts.append(self._doubles(self._add("Greater", numbers, encoding.value[:n])))
            else:
                parts.append(self._add("Div", self._add("Sub", numbers, encoding.value[:n]), encoding.scale))
        if n < len(encoding):
            cells = self._add("Gather", rows, encoding.column[n:], axis=1)
            matches = self._doubles(self._add("Equal", cells, self._categories()))
            parts.append(self._add("Mul", matches, np.array(encoding.match)))
        return self._add("Concat", *parts, axis=1)

    def model(self, features: str, weights: IntArray, intercept: FloatArray, classes: str) -> bytes:
        """The file, whose one output is each class's greatest piece. `classes` goes into its metadata."""
        helper = self._onnx.helper
        products = self._add("MatMul", features, weights.reshape(intercept.size, -1).T.astype(float))
        pieces = self._add("Reshape", products, np.array([-1, *intercept.shape], np.int64))
        scores = self._add("ReduceMax", self._add("Add", pieces, intercept), axes=[2], keepdims=0)
        self._nodes.append(helper.make_node("Identity", [scores], ["class scores"]))
        shape = ["n", len(intercept)]
        output = helper.make_tensor_value_info("class scores", self._onnx.TensorProto.DOUBLE, shape)
        graph = helper.make_graph(self._nodes, "floor", self._inputs, [output], self._constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, {"classes": classes})
        return bytes(model.SerializeToString())

    def _categories(self) -> FloatArray:
        """What each category's feature looks for. A category that is a number arrives as that number."""
        n = len(self._encoding.scale)
        values = self._encoding.value[n:].copy()
        for k, j in enumerate(self._encoding.column[n:]):
            if values[k] != EMPTY and not _has_words(self._columns[j]):
                values[k] = self._number.type(self._columns[j].levels[int(values[k])])
        return values

    def _input(self, name: str, element: int, shape: tuple[int, ...]) -> str:
        self._inputs.append(self._onnx.helper.make_tensor_value_info(name, element, ["n", *shape]))
        return name

    def _doubles(self, values: str) -> str:
        return self._add("Cast", values, to=self._onnx.TensorProto.DOUBLE)

    def _add(self, operation: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, whose operands are names or constant arrays, and return the name of its output."""
        names = []
        for operand in operands:
            if isinstance(operand, str):
                names.append(operand)
            else:
                names.append(f"floor/constant{len(self._constants)}")
                self._constants.append(self._onnx.numpy_helper.from_array(operand, names[-1]))
        output = f"floor/{operation}{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operation, names, [output], **attributes))
        return output


def _codes(column: Column) -> dict[str, float]:
    """The code of each text that the column may be given. A time has several usual spellings."""
    codes = {"": np.nan}
    for code, level in enumerate(column.levels):
        text = str(level)
        codes[text] = float(code)
        if column.kind is Kind.DATE:
            by_numpy = [text.replace(" ", "T") + fraction for fraction in ("", ".000000", ".000000000")]
            for spelling in (text.removesuffix(" 00:00:00"), *by_numpy):
                codes.setdefault(spelling, float(code))
    return codes


def _has_words(column: Column) -> bool:
    """A coded column of which no level is read has kept none to tell by, and takes text too."""
    return column.worded or (column.kind in (Kind.CATEGORY, Kind.DATE) and not column.levels)
