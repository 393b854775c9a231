"""torch modules and functions, exported programs (.pt2) and TorchScript."""

import copy
import hashlib
import threading
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, to_numpy
from elbowroom._errors import require
from elbowroom._models.adapters.function import name_of, scores_of
from elbowroom._models.backend import Backend, Pullback


class TorchBackend(Backend):
    takes_tensors = True

    def __init__(self, module: Any, dtype: str | None = None) -> None:
        import torch

        self._module, self.name, self._lock = module, name_of(module), threading.Lock()
        self._is_module = isinstance(module, torch.nn.Module)
        tensors = [*module.parameters(), *module.buffers()] if self._is_module else []
        first = next((t for t in tensors if t.is_floating_point()), None)
        self._unknown_dtype = first is None and dtype is None
        self._dtype = getattr(torch, dtype or "float32") if first is None or dtype else first.dtype
        self.dtype = np.dtype({8: np.float64, 4: np.float32, 2: np.float16}[self._dtype.itemsize])
        self._place(torch.device("cpu") if first is None else first.device)
        self._training = (
            [m for m in module.modules() if getattr(m, "training", False)] if self._is_module else []
        )
        self._call: Callable[[Any], Any] = lambda x: scores_of(module(x))

    def _place(self, device: Any) -> None:
        self._device = device
        if device.type == "cuda":
            self.device, self.batch_values = Device(str(device)), 2**23

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Evaluation mode for one call. The flags are set directly, as exported modules refuse .eval()."""
        if not self._training:
            yield
            return
        with self._lock:
            try:
                for part in self._training:
                    part.training = False
                yield
            finally:
                for part in self._training:
                    part.training = True

    def _tensor(self, x: Array) -> Any:
        import torch

        # Always a copy, because a model may write to its input.
        return torch.asarray(x, dtype=self._dtype, device=self._device, copy=True).contiguous()

    def forward(self, x: Array) -> Array:
        import torch

        with torch.no_grad(), self._evaluating():
            return torch.as_tensor(self._call(self._tensor(x))).detach()

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        import torch

        with torch.inference_mode(False), torch.enable_grad(), self._evaluating():
            leaf = self._tensor(x).requires_grad_()
            outputs = self._call(leaf.clone())

        def pull(weights: Array) -> Array:
            weights = torch.asarray(weights, dtype=outputs.dtype, device=outputs.device)
            return torch.autograd.grad(outputs, leaf, weights, materialize_grads=True)[0]

        return outputs.detach(), pull

    def readings(self) -> list[Backend]:
        if not self._unknown_dtype:
            return [self]
        import torch

        double = copy.copy(self)
        double._dtype, double.dtype = torch.float64, np.dtype(np.float64)
        return [self, double]

    def gradients(self) -> Backend:
        return self

    def on(self, device: Device) -> Backend:
        if device.name is None or (target := device.put(np.zeros(1)).device) == self._device:
            return self
        moved = copy.copy(self)
        if self._is_module:
            TorchBackend.__init__(moved, copy.deepcopy(self._module).to(target), str(self._dtype)[6:])
        moved.name = self.name
        moved._place(target)
        return moved

    def logits(self) -> Backend:
        import torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Watch(TorchDispatchMode):
            """Keeps the input of the last softmax or sigmoid. It sees inside TorchScript too."""

            logits: Any = None

            def __torch_dispatch__(
                self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
            ) -> Any:
                if operation.overloadpacket.__name__ in ("softmax", "_softmax", "sigmoid", "exp"):
                    self.logits = args[0]
                return operation(*args, **(kwargs or {}))

        def before_squashing(x: Any) -> Any:
            with torch.jit.optimized_execution(False), Watch() as watch:
                self._call(x)
            return watch.logits

        inner = copy.copy(self)
        inner._call = before_squashing
        return inner

    def digest(self) -> str | None:
        if not self._is_module or self._unknown_dtype:
            return None
        digest = hashlib.sha256(repr(self._module).encode())
        for tensor in [*self._module.parameters(), *self._module.buffers()]:
            digest.update(to_numpy(tensor).tobytes())
        return digest.hexdigest()


def from_object(model: Any) -> Backend:
    if not hasattr(model, "graph_signature"):
        return TorchBackend(model)
    names = model.graph_signature.user_inputs
    example = next(node.meta["val"] for node in model.graph.nodes if node.name == names[0])
    backend = TorchBackend(model.module(), str(example.dtype).removeprefix("torch."))
    batch, *shape = (size if isinstance(size, int) else None for size in example.shape)
    backend.batch_size, backend.input_shape = batch, tuple(shape)
    if batch is None:
        most = model.range_constraints[example.shape[0].node.expr].upper
        backend.batch_size = int(most) if most < 4096 else None
    return backend


def from_file(path: Path, need_trust: Callable[[], None]) -> Backend:
    torch = require("torch", "torch", f"The model {path.name}")
    if path.suffix.lower() == ".pt2":
        return from_object(torch.export.load(path))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            scripted = any(name.endswith("/constants.pkl") for name in archive.namelist())
        if scripted:
            with warnings.catch_warnings(action="ignore"):  # the format's deprecation is not the user's fault
                return TorchBackend(torch.jit.load(path, map_location="cpu"))
    need_trust()
    module = torch.load(path, map_location="cpu", weights_only=False)
    if not callable(module):
        raise TypeError("it holds weights without their module; export the whole model with torch.export")
    return TorchBackend(module)
