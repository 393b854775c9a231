"""Any callable from a batch to scores or labels."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._models.backend import Backend


def scores_of(output: Any) -> Any:
    """The scores in what a model returns, which may wrap them with other things."""
    if isinstance(output, Mapping):
        return output["logits"] if "logits" in output else next(iter(output.values()))
    if isinstance(output, tuple) and hasattr(output[0], "shape") and output[0].ndim:
        return output[0]
    return output


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class FunctionBackend(Backend):
    def __init__(self, function: Callable[..., Any], dtype: Any = np.float64) -> None:
        self._function, self.name, self.dtype = function, name_of(function), np.dtype(dtype)

    def forward(self, x: Array) -> Array:
        return to_numpy(scores_of(self._function(x)))

    def readings(self) -> list[Backend]:
        # A function that uses a framework has imported it.
        found: list[Backend] = [self, FunctionBackend(self._function, np.float32)]
        if "jax" in sys.modules:
            from elbowroom._models.adapters.jax_function import JaxBackend

            found.insert(0, JaxBackend(self._function))
        if "torch" in sys.modules:
            from elbowroom._models.adapters.torch_module import TorchBackend

            found += [TorchBackend(self._function, dtype) for dtype in ("float32", "float64")]
        for backend in found:
            backend.name = self.name
        return found
