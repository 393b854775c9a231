"""Users' torch models: modules, exported programs (.pt2), TorchScript and pickles."""

import copy
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._errors import require
from elbowroom._models.adapters.signature import check_one_input
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend


class ModuleBackend(TorchBackend):
    """A module whose images have their channels last in memory, if it then gives the same outputs.

    On a CPU that makes convolutions and pooling up to twice as fast. The module itself is not changed.
    """

    _channels_last = False
    _compared = False

    def readings(self) -> list[Backend]:
        if not self._is_module or not any(weights.ndim == 4 for weights in self._module.parameters()):
            return super().readings()
        faster = copy.copy(self)
        faster._channels_last = True
        return [faster, *super().readings()]

    def _tensor(self, x: Array) -> Any:
        import torch

        tensor = super()._tensor(x)
        if self._channels_last and tensor.ndim == 4 and tensor.is_cpu:
            return tensor.contiguous(memory_format=torch.channels_last)
        return tensor

    def forward(self, x: Array) -> Array:
        outputs = super().forward(x)
        if self._channels_last and not self._compared:
            plain = copy.copy(self)
            plain._channels_last = False
            expected = to_numpy(plain.forward(x))
            if not np.allclose(to_numpy(outputs), expected, rtol=0, atol=1e-4 * np.abs(expected).max()):
                raise ValueError("its outputs depend on how its input lies in memory")
            self._compared = True
        return outputs


class ExportedBackend(TorchBackend):
    def __init__(self, program: Any) -> None:
        names = program.graph_signature.user_inputs
        check_one_input("The exported program", [str(name) for name in names])
        example = next(node.meta["val"] for node in program.graph.nodes if node.name == names[0])
        super().__init__(program.module(), str(example.dtype).removeprefix("torch."))
        self._program = program
        self._hold(self._module, example.device)
        self.input_shape = tuple(size if isinstance(size, int) else None for size in example.shape[1:])
        if isinstance(batch := example.shape[0], int):
            self.batch_size = batch
            return
        allowed = program.range_constraints[batch.node.expr]
        if not batch.node.expr.is_Symbol:  # such as 2 * n, which leaves gaps in the range
            self.batch_size = int(batch.node.hint or allowed.lower)
        # torch records a lower end of 2 for ranges that also take 1.
        least = int(allowed.lower) if allowed.lower > 2 else 1
        self.batch_range = least, int(min(allowed.upper, sys.maxsize))

    def _moved(self, target: Any) -> Any:
        from torch.export.passes import move_to_device_pass

        # The graph names devices too, which .to() would leave behind.
        with warnings.catch_warnings(action="ignore"):
            return move_to_device_pass(copy.deepcopy(self._program), target).module()


def from_object(model: Any) -> Backend:
    if hasattr(model, "graph_signature"):
        return ExportedBackend(model)
    if schema := getattr(getattr(model, "forward", model), "schema", None):
        needed = [a.name for a in schema.arguments if a.name != "self" and not a.has_default_value()]
        check_one_input("The TorchScript model", needed)
    backend = ModuleBackend(model)
    backend.task = task_of(model)
    return backend


def task_of(model: Any) -> str:
    """What a Hugging Face model was trained for. Other modules do not say."""
    tasks = {"multi_label_classification": "multi-label", "regression": "regression"}
    return tasks.get(getattr(getattr(model, "config", None), "problem_type", ""), Backend.task)


def from_file(path: Path) -> Backend:
    """Each of the three formats can run code, so the caller must have the user's trust."""
    torch = require("torch", "torch", f"The model {path.name}")
    if path.suffix.lower() == ".pt2":
        return from_object(torch.export.load(path))
    if _is_torchscript(path):
        with warnings.catch_warnings(action="ignore"):  # the format's deprecation is not the user's fault
            return from_object(torch.jit.load(path, map_location="cpu"))
    module = torch.load(path, map_location="cpu", weights_only=False)
    if not callable(module):
        raise TypeError("it holds weights without their module; export the whole model with torch.export")
    return from_object(module)


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())
