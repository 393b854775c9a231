"""ONNX graphs. onnxruntime decides labels and scores; a torch conversion supplies gradients."""

import contextlib
import copy
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device
from elbowroom._errors import InputError, require
from elbowroom._models.backend import Backend


class OnnxBackend(Backend):
    """One output of a graph: its scores by default."""

    name = "ONNX model"

    def __init__(self, model: Any) -> None:
        onnx = require("onnx", "onnx", "An ONNX model")
        self._model, self._target = model, Device()
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        self._inputs = {
            v.name: onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type) for v in inputs
        }
        dims = [
            size.dim_value if size.dim_value > 0 else None for size in inputs[0].type.tensor_type.shape.dim
        ]
        self.dtype = np.dtype(next(iter(self._inputs.values())))
        if any(np.dtype(kind).kind != "f" for kind in self._inputs.values()):
            kinds = ", ".join(sorted({np.dtype(kind).name for kind in self._inputs.values()}))
            raise InputError(f"The ONNX model takes {kinds}, but small perturbations need float input.")
        if dims:
            self.batch_size, self.input_shape = dims[0], tuple(dims[1:])
        if len(inputs) > 1:  # skl2onnx gives each column of a frame its own input
            self.feature_names, self.input_shape = tuple(self._inputs), (len(inputs),)
        self._label, self._output = self._find_outputs()
        self._session = self._open()

    def _find_outputs(self) -> tuple[str | None, str]:
        """The output that holds labels, if any, and the tensor that holds the scores."""
        graph = self._model.graph
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels"):
                    self.classes = np.array(list(attribute.ints) or [s.decode() for s in attribute.strings])
                    self.batch_values = 2**22
        floats = (1, 10, 11)  # TensorProto's FLOAT, FLOAT16 and DOUBLE
        labels = [v.name for v in graph.output if v.type.tensor_type.elem_type not in (0, *floats)]
        # A ZipMap turns scores into one dictionary a row, slowly: take its input.
        scores = [node.input[0] for node in graph.node if node.op_type == "ZipMap"]
        scores += [v.name for v in graph.output if v.type.tensor_type.elem_type in floats]
        return (labels[0] if labels and scores else None), (scores or labels)[0]

    def _cut(self) -> Any:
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
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        # Spinning threads would take the cores from the work between calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return runtime.InferenceSession(self._cut().SerializeToString(), options, ["CPUExecutionProvider"])

    def _with_output(self, output: str) -> "OnnxBackend":
        other = copy.copy(self)
        other._output, other._label = output, None
        other._session = other._open()
        return other

    def forward(self, x: Array) -> Array:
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
        return self if self._label is None else self._with_output(self._label)

    def logits(self) -> Backend | None:
        last = [node for node in self._cut().graph.node if node.op_type in ("Softmax", "Sigmoid")]
        return self._with_output(last[-1].input[0]) if last else None

    def gradients(self) -> Backend | None:
        model = self._cut()
        if len(self._inputs) > 1 or any(node.domain == "ai.onnx.ml" for node in model.graph.node):
            return None
        converter = require("onnx2pytorch", "onnx-gradients", "Differentiating an ONNX model")
        from elbowroom._models.adapters.torch_module import TorchBackend

        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(sys.stderr):
                module = converter.ConvertModel(model, experimental=True).eval().requires_grad_(False)
        except Exception as error:  # whatever the converter meets, onnxruntime's scores still serve
            raise InputError(
                f"The graph does not convert to torch ({type(error).__name__}: {error})."
            ) from error
        return TorchBackend(module, self.dtype.name).on(self._target)


def from_file(path: Path) -> Backend:
    return OnnxBackend(require("onnx", "onnx", f"The model {path.name}").load(path))


def from_object(model: Any) -> Backend:
    if not hasattr(model, "graph"):
        raise InputError("An onnxruntime session hides its graph. Pass load_model(path) for the .onnx file.")
    return OnnxBackend(model)
