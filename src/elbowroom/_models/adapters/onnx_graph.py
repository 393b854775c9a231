"""ONNX graphs. onnxruntime decides labels and scores; a torch conversion supplies gradients."""

import contextlib
import copy
import hashlib
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device
from elbowroom._errors import InputError, require
from elbowroom._models.adapters.signature import check_one_input
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend, OutputKey, SeveralOutputs

_FLOATS = (1, 10, 11)  # TensorProto's FLOAT, FLOAT16 and DOUBLE
_RESHAPING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


class OnnxBackend(Backend):
    """A graph, and once it is chosen, one of its outputs."""

    name = "ONNX model"

    def __init__(self, model: Any) -> None:
        onnx = require("onnx", "onnx", "An ONNX model")
        self._model, self._target = model, Device()
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        self._inputs = {
            v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in inputs
        }
        shapes = [
            [size.dim_value if size.dim_value > 0 else None for size in v.type.tensor_type.shape.dim]
            for v in inputs
        ]
        dims = shapes[0]
        if any(shape[1:] != [1] for shape in shapes):  # skl2onnx gives each column of a frame its own input
            check_one_input("The ONNX model", list(self._inputs))
        self.dtype = np.dtype(next(iter(self._inputs.values())))
        if any(np.dtype(kind).kind != "f" for kind in self._inputs.values()):
            kinds = ", ".join(sorted({np.dtype(kind).name for kind in self._inputs.values()}))
            raise InputError(f"The ONNX model takes {kinds}, but small perturbations need float input.")
        if dims:
            self.batch_size, self.input_shape = dims[0], tuple(dims[1:])
        if any(node.op_type.startswith("DynamicQuantize") for node in model.graph.node):
            self.batch_size = self.batch_size or 1
            self.notes = ("The model quantizes to the range of each batch, so each row is run alone.",)
        if len(inputs) > 1:
            self.feature_names, self.input_shape = tuple(self._inputs), (len(inputs),)
        self._read_outputs()
        self._session = self._open()

    def _read_outputs(self) -> None:
        graph = self._model.graph
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels"):
                    self.classes = np.array(list(attribute.ints) or [s.decode() for s in attribute.strings])
                    self.batch_values = 2**22
        # A ZipMap turns scores into one dictionary a row, slowly: take its input.
        zipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
        self._tensors = {v.name: zipped.get(v.name, v.name) for v in graph.output}
        self._labels = [v.name for v in graph.output if v.type.tensor_type.elem_type not in (0, *_FLOATS)]
        scores = [name for name in self._tensors if name not in self._labels]
        # Until one is chosen, the graph is cut at its first scores.
        self._output, self._chosen = self._tensors[(scores or self._labels)[0]], False
        self._label = self._labels[0] if len(self._labels) == 1 and scores else None
        if self._model.producer_name in ("skl2onnx", "OnnxMLTools") and scores == ["variable"]:
            self.task = "regression"  # what both converters call a regressor's output

    def cut_graph(self) -> Any:
        """The graph with `_output` as its only output."""
        model = copy.deepcopy(self._model)
        needed = {self._output}
        nodes: list[Any] = []
        for node in reversed(model.graph.node):
            if needed & set(node.output) or any(a.HasField("g") for n in nodes for a in n.attribute):
                nodes.append(node)
                needed |= set(node.input)
        kept = [copy.deepcopy(node) for node in reversed(nodes)]
        del model.graph.node[:], model.graph.output[:]
        model.graph.node.extend(kept)
        model.graph.output.add().name = self._output
        return model

    def _open(self) -> Any:
        runtime = require("onnxruntime", "onnx", "An ONNX model")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        threads = re.match(r"\s*\d+", os.environ.get("OMP_NUM_THREADS", ""))  # a list is for nested levels
        options.intra_op_num_threads = int(threads[0]) if threads else 0
        # Spinning threads would take the cores from the work between calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return runtime.InferenceSession(
            self.cut_graph().SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def _with_output(self, output: str) -> "OnnxBackend":
        other = copy.copy(self)
        other._output, other._chosen = output, True
        other._session = self._session if output == self._output else other._open()
        return other

    def choosing(self, key: OutputKey) -> Backend:
        chosen = self._with_output(self._tensors[str(key)])
        # With several sets of scores, the labels may belong to another.
        if key == self._label or len(self._tensors) > 2:
            chosen._label = None
        return chosen

    def forward(self, x: Array) -> Array:
        if not self._chosen:
            scores = [name for name in self._tensors if name != self._label]
            raise SeveralOutputs(list(self._tensors), scores[0] if len(scores) == 1 else None)
        columns = [x] if len(self._inputs) == 1 else np.split(x, len(self._inputs), axis=1)
        feed = {
            name: np.ascontiguousarray(c, kind)
            for (name, kind), c in zip(self._inputs.items(), columns, strict=True)
        }
        return self._session.run(None, feed)[0]

    def on(self, device: Device) -> Backend:
        moved = copy.copy(self)
        moved._target = device
        return moved

    def verdict(self) -> Backend:
        return self if self._label is None or self._label == self._output else self._with_output(self._label)

    def logits(self, x: Array) -> Backend | None:
        makers = {name: node for node in self._model.graph.node for name in node.output}
        node = makers.get(self._output)
        while node is not None and node.op_type in _RESHAPING:
            node = makers.get(node.input[0])
        if node is not None and node.op_type == "Exp":
            node = makers.get(node.input[0])
            return self._with_output(node.input[0]) if node and node.op_type == "LogSoftmax" else None
        return self._with_output(node.input[0]) if node and node.op_type in ("Softmax", "Sigmoid") else None

    def gradients(self) -> Backend | None:
        from elbowroom._models.adapters.onnx_float import float_twin, is_quantized

        model = self.cut_graph()
        if len(self._inputs) > 1 or any(node.domain == "ai.onnx.ml" for node in model.graph.node):
            return None
        converter = require("onnx2pytorch", "onnx-gradients", "Differentiating an ONNX model")
        quantized = any(map(is_quantized, model.graph.node))
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
                module = converter.ConvertModel(float_twin(model) if quantized else model, experimental=True)
        except Exception as error:  # whatever the converter meets, onnxruntime's scores still serve
            raise InputError(
                f"The graph does not convert to torch ({type(error).__name__}: {error})."
            ) from error
        converted = TorchBackend(module.eval().requires_grad_(False), self.dtype.name)
        converted.approximate = quantized
        return converted.on(self._target)

    def digest(self) -> str:
        return hashlib.sha256(self.cut_graph().SerializeToString(deterministic=True)).hexdigest()


def from_file(path: Path) -> Backend:
    return OnnxBackend(require("onnx", "onnx", f"The model {path.name}").load(path))


def from_object(model: Any) -> Backend:
    if not hasattr(model, "graph"):
        raise InputError("An onnxruntime session hides its graph. Pass load_model(path) for the .onnx file.")
    return OnnxBackend(model)
