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
from elbowroom._files import remember_input
from elbowroom._models.adapters.signature import check_one_input
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend, OutputKey, SeveralOutputs

_RESHAPING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_LAYERS = ("Conv", "Gemm", "MatMul", "QuantizeLinear", "DynamicQuantizeLinear", "LinearClassifier")


class OnnxBackend(Backend):
    """A graph, and once it is chosen, one of its outputs."""

    name = "ONNX model"

    def __init__(self, model: Any) -> None:
        require("onnx", "onnx", "An ONNX model")
        from elbowroom._models.adapters import onnx_edits

        self._model, self._weights = onnx_edits.without_weights(model)
        self._target = Device()
        self._read_inputs()
        self._read_outputs()
        self._batched = self._model  # the graph that is run, which may take larger batches
        if any(node.op_type.startswith("DynamicQuantize") for node in model.graph.node):
            self.batch_size = self.batch_size or 1
            self.notes = ("The model quantizes to the range of each batch, so each row is run alone.",)
        elif self.batch_size == 1 and (freed := self._for_any_batch()) is not None:
            self._batched, self.batch_size = freed, None
        self._session = self._open(self._batched, [self._output])

    def _read_inputs(self) -> None:
        from elbowroom._models.adapters import onnx_edits

        inputs = onnx_edits.inputs_of(self._model)
        kinds = [onnx_edits.dtype_of(value) for value in inputs]
        shapes = [onnx_edits.shape_of(value) for value in inputs]
        if any(shape[1:] != [1] for shape in shapes):  # skl2onnx gives each column of a frame its own input
            check_one_input("The ONNX model", [value.name for value in inputs])
        if shapes[0]:
            self.batch_size, self.input_shape = shapes[0][0], tuple(shapes[0][1:])
        if len(inputs) > 1:
            self.feature_names, self.input_shape = tuple(value.name for value in inputs), (len(inputs),)
        self._whole = [False] * len(inputs)  # the inputs that take only whole numbers
        if kinds == [np.uint8]:
            self._model, self.white = onnx_edits.taking_bytes_as_floats(self._model), 255
        else:
            for place, (value, kind) in enumerate(zip(inputs, kinds, strict=True)):
                if kind.kind in "iub":
                    self._whole[place] = not onnx_edits.is_cast_to_floats(self._model, value.name)
                    self._model = onnx_edits.taking_integers_as_floats(self._model, value)
        self._inputs = {value.name: onnx_edits.dtype_of(value) for value in onnx_edits.inputs_of(self._model)}
        floats = [kind for kind in self._inputs.values() if kind.kind == "f"]
        if not floats or self._whole == [True]:
            taken = "text" if kinds[0].kind == "O" else kinds[0].name
            raise InputError(
                f"The ONNX model takes {taken}, but small perturbations need float or uint8 input."
            )
        self.dtype = min(floats, key=lambda kind: kind.itemsize)

    def _read_outputs(self) -> None:
        from elbowroom._models.adapters import onnx_edits

        graph = self._model.graph
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels"):
                    self.classes = np.array(list(attribute.ints) or [s.decode() for s in attribute.strings])
                    self.batch_values = 2**22
        # A ZipMap turns scores into one dictionary a row, slowly: take its input.
        zipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
        self._tensors = {v.name: zipped.get(v.name, v.name) for v in graph.output}
        not_labels = (0, *onnx_edits.FLOATS)  # 0 is the type of what is not a tensor
        labels = [v.name for v in graph.output if v.type.tensor_type.elem_type not in not_labels]
        scores = [name for name in self._tensors if name not in labels]
        # Until one is chosen, the graph is cut at its first scores.
        self._output, self._chosen = self._tensors[(scores or labels)[0]], False
        self._label = labels[0] if len(labels) == 1 and scores else None
        if self._model.producer_name in ("skl2onnx", "OnnxMLTools") and scores == ["variable"]:
            self.task = "regression"  # what both converters call a regressor's output

    def _for_any_batch(self) -> Any:
        """The graph of one row edited to take many, if that gives the outputs of one row at a time."""
        from elbowroom._models.adapters import onnx_edits

        outputs = list(dict.fromkeys(self._tensors.values()))
        with contextlib.suppress(Exception):  # whatever the edit has broken, the graph still serves as it is
            freed = onnx_edits.with_free_batch(self._model)
            rows = np.random.default_rng(0).random((5, *(size or 32 for size in self.input_shape or ())))
            rows *= self.white or 1
            together = self._open(freed, outputs).run(None, self._feed(rows))
            session = self._open(self._model, outputs)
            alone = zip(*(session.run(None, self._feed(row[None])) for row in rows), strict=True)
            if all(_same(found, np.concatenate(parts)) for found, parts in zip(together, alone, strict=True)):
                return freed
        return None

    def cut_graph(self) -> Any:
        """The graph with `_output` as its only output, and with its weights."""
        from elbowroom._models.adapters import onnx_edits

        return onnx_edits.with_weights(onnx_edits.cut_at(self._model, [self._output]), self._weights)

    def _open(self, model: Any, outputs: list[str]) -> Any:
        from elbowroom._models.adapters import onnx_edits

        runtime = require("onnxruntime", "onnx", "An ONNX model")
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        threads = re.match(r"\s*\d+", os.environ.get("OMP_NUM_THREADS", ""))  # a list is for nested levels
        options.intra_op_num_threads = int(threads[0]) if threads else 0
        # Spinning threads would take the cores from the work between calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        model = onnx_edits.cut_at(model, outputs)
        names = [tensor.name for tensor in model.graph.initializer if tensor.name in self._weights]
        values = [runtime.OrtValue.ortvalue_from_numpy(self._weights[name]) for name in names]
        options.add_external_initializers(names, values)
        return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def _with_output(self, output: str) -> "OnnxBackend":
        other = copy.copy(self)
        other._output, other._chosen = output, True
        if output != self._output:
            other._session = self._open(self._batched, [output])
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
        return self._session.run(None, self._feed(x))[0]

    def _feed(self, x: Any) -> dict[str, Array]:
        """The graph's inputs for a batch, which for a table may be a frame."""
        if len(self._inputs) == 1:
            parts = [x]
        elif isinstance(x, np.ndarray):
            parts = np.split(x, len(self._inputs), axis=1)
        else:
            parts = [x[name].to_numpy()[:, None] for name in self.feature_names or ()]
        feed = {}
        for (name, kind), whole, values in zip(self._inputs.items(), self._whole, parts, strict=True):
            if kind.kind == "O":
                feed[name] = _words(name, values)
            else:
                values = np.ascontiguousarray(values, kind)
                feed[name] = np.rint(values) if whole else values
        return feed

    def layer_inputs(self, x: Array) -> list[Array]:
        layers = [node for node in self._model.graph.node if node.op_type in _LAYERS]
        return [self._with_output(layers[0].input[0]).forward(x)] if layers else []

    def is_training(self, x: Array) -> bool:
        norms = [node for node in self._model.graph.node if node.op_type == "BatchNormalization"]
        return any(a.name == "training_mode" and a.i for node in norms for a in node.attribute)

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
        from elbowroom._models.adapters import onnx_edits
        from elbowroom._models.adapters.onnx_float import float_twin, is_quantized

        model = onnx_edits.cut_at(self._batched, [self._output])
        if len(self._inputs) > 1 or any(node.domain == "ai.onnx.ml" for node in model.graph.node):
            return None
        converter = require("onnx2pytorch", "onnx-gradients", "Differentiating an ONNX model")
        quantized = any(map(is_quantized, model.graph.node))
        try:
            model = onnx_edits.with_weights(model, self._weights)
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
        digest = hashlib.sha256(self._output.encode() + self._model.SerializeToString(deterministic=True))
        for weights in self._weights.values():
            digest.update(weights.data)
        return digest.hexdigest()


def _words(name: str, values: Array) -> Array:
    import pandas as pd

    if pd.isna(values).any():
        raise ValueError(f"its input {name} takes words, and ONNX has none for an empty cell")
    return values.astype(str).astype(object)


def _same(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape or found.dtype.kind != "f":
        return np.array_equal(found, expected)
    return np.allclose(found, expected, rtol=0, atol=100 * np.finfo(found.dtype).eps * np.abs(expected).max())


def from_file(path: Path) -> Backend:
    onnx = require("onnx", "onnx", f"The model {path.name}")
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location" and (path.parent / entry.value).is_file():
                remember_input(path.parent / entry.value)
    onnx.load_external_data_for_model(model, str(path.parent))
    return OnnxBackend(model)


def from_object(model: Any) -> Backend:
    if not hasattr(model, "graph"):
        raise InputError("An onnxruntime session hides its graph. Pass load_model(path) for the .onnx file.")
    return OnnxBackend(model)
