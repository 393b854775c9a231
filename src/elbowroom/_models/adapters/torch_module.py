"""torch modules and functions."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, to_numpy
from elbowroom._errors import InputError
from elbowroom._models.adapters.fitted import fitted_digest
from elbowroom._models.adapters.signature import check_one_input, name_of, needed_inputs, picked
from elbowroom._models.adapters.torch_state import State, without_cudnn
from elbowroom._models.backend import Backend, OutputKey, Pullback


class TorchBackend(Backend):
    takes_tensors = True
    _ends_at_logits = False

    def __init__(self, module: Any, dtype: str | None = None) -> None:
        """`dtype` names the type of the input. By default it is that of the parameters."""
        import torch

        self.name = name_of(module)
        self._is_module = isinstance(module, torch.nn.Module)
        check_one_input(self.name, needed_inputs(module.forward if self._is_module else module))
        tensors = [*module.parameters(), *module.buffers()] if self._is_module else []
        first = next((t for t in tensors if t.is_floating_point()), None)
        self._has_floats, self._declared = first is not None, dtype is not None
        if dtype is None:
            dtype = "float32" if first is None else str(first.dtype).removeprefix("torch.")
        self._take(dtype)
        self._hold(module, torch.device("cpu") if first is None else first.device)

    def _take(self, dtype: str) -> None:
        import torch

        if dtype == "uint8":
            self.white, dtype = 255, "float32"
        self._dtype = getattr(torch, dtype)
        if not self._dtype.is_floating_point:
            raise InputError(f"{self.name} takes {dtype}, but small perturbations need float or uint8 input.")
        self.dtype = np.dtype({8: np.float64, 4: np.float32, 2: np.float16}[self._dtype.itemsize])

    def _hold(self, module: Any, device: Any) -> None:
        self._module, self._device = module, device
        self._state = State(module)
        self._call = self._output(None)
        self._traces: dict[Any, Callable[[Any], Any]] = {}  # of each call, as tracing is slow
        on_gpu = device.type == "cuda"
        self.device = Device(str(device) if on_gpu else None)
        self.batch_values = 2**23 if on_gpu else Backend.batch_values

    def _output(self, key: OutputKey | None) -> Callable[[Any], Any]:
        """The function from a batch of floats to one of the model's outputs."""
        module = self._module
        if self.white == 255:
            return lambda x: picked(module(x.clamp(0, 255).round().byte()), key, len(x))
        return lambda x: picked(module(x), key, len(x))

    def _calling(self, call: Callable[[Any], Any]) -> "TorchBackend":
        other = copy.copy(self)
        other._call = call
        return other

    def _tensor(self, x: Array) -> Any:
        import torch

        # Always a copy, because a model may write to its input.
        return torch.asarray(x, dtype=self._dtype, device=self._device, copy=True).contiguous()

    def forward(self, x: Array) -> Array:
        import torch

        with torch.no_grad(), self._state.kept():
            return torch.as_tensor(self._call(self._tensor(x))).detach()

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        import torch

        kernels = without_cudnn() if self._state.recurrent else nullcontext()
        with torch.inference_mode(False), torch.enable_grad(), self._state.kept(), kernels:
            leaf = self._tensor(x).requires_grad_()
            outputs = self._call(leaf.clone())

        def pull(weights: Array) -> Array:
            weights = torch.asarray(weights, dtype=outputs.dtype, device=outputs.device)
            return torch.autograd.grad(outputs, leaf, weights, materialize_grads=True)[0]

        return outputs.detach(), pull

    def readings(self) -> list[Backend]:
        if self._declared:
            return [self]
        found: list[Backend] = [self]
        for dtype in ("uint8",) if self._has_floats else ("float64", "uint8"):
            other = copy.copy(self)
            other._take(dtype)
            other._call = other._output(None)
            found.append(other)
        return found

    def choosing(self, key: OutputKey) -> Backend:
        return self._calling(self._output(key))

    def layer_inputs(self, x: Array) -> list[Array]:
        from elbowroom._models.adapters.torch_watch import layer_inputs

        return layer_inputs(lambda: self.forward(x))

    def is_switched_to_evaluation(self) -> bool:
        return self._state.in_training and not self._state.recorded

    def is_training(self, x: Array) -> bool:
        from elbowroom._models.adapters.torch_watch import trains_batch_norm

        return self._state.recorded and trains_batch_norm(lambda: self.forward(x))

    def gradients(self) -> Backend:
        return self

    def on(self, device: Device) -> Backend:
        if device.name is None or (target := device.put(np.zeros(1)).device) == self._device:
            return self
        moved = copy.copy(self)
        moved._hold(self._moved(target), target)
        return moved

    def _moved(self, target: Any) -> Any:
        """A function stays as it is, and is given its input on the device."""
        return copy.deepcopy(self._module).to(target) if self._is_module else self._module

    def logits(self, x: Array) -> Backend | None:
        from elbowroom._models.adapters.torch_watch import before_squashing, ends_in_squashing

        if not ends_in_squashing(lambda: self.forward(x)):
            return None
        inner = self._calling(before_squashing(self._call))
        inner._ends_at_logits = True
        return inner

    def straight_through(self, x: Array) -> list[Backend]:
        from elbowroom._models.adapters.torch_steps import Smoothing

        everything = Smoothing(self._visible(), signs=True)
        self._calling(everything).pullback(x)
        found: list[Backend] = []
        if "rounding" in everything.met:
            found.append(self._calling(Smoothing(everything.call, signs=False)))
        if "sign" in everything.met:
            found.append(self._calling(everything))
        return found

    def softened(self, batches: Sequence[Array], n_outputs: int) -> Backend | None:
        from elbowroom._models.adapters.torch_steps import Softening

        call = Softening(self._visible(), n_outputs)
        soft = self._calling(call)
        for batch in batches:
            soft.forward(batch)
        return soft if call.settle(self._ends_at_logits) or self.approximate else None

    def smoothed(self, sharpness: float) -> Backend:
        from elbowroom._models.adapters.torch_smoothing import in_few_shapes, smoothed

        call = self._visible()
        return self._calling(smoothed(call if call is self._call else in_few_shapes(call), sharpness))

    def _visible(self) -> Callable[[Any], Any]:
        """The call in a form whose operations can be replaced."""
        from elbowroom._models.adapters.torch_steps import Smoothing, traced

        if not self._state.scripted or isinstance(self._call, Smoothing):
            return self._call
        return self._traces.setdefault(self._call, traced(self._call))

    def digest(self) -> str | None:
        if not self._is_module:
            return fitted_digest(self._module)
        digest = hashlib.sha256(repr(self._module).encode())
        for tensor in [*self._module.parameters(), *self._module.buffers()]:
            values = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
            digest.update(to_numpy(values).tobytes())
        return digest.hexdigest()
