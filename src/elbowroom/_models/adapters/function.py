"""Any callable from a batch to scores or labels."""

import copy
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from elbowroom._arrays import Array, to_numpy
from elbowroom._models.adapters.fitted import fitted_digest
from elbowroom._models.adapters.signature import check_one_input, name_of, needed_inputs, picked
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.adapters.torch_state import State
from elbowroom._models.backend import Backend, OutputKey


class FunctionBackend(Backend):
    def __init__(self, function: Callable[..., Any], dtype: Any = np.float64) -> None:
        self._function = function
        self.name, self.dtype = name_of(function), np.dtype(dtype)
        self._key: OutputKey | None = None
        self._state = State(function) if "torch" in sys.modules else None
        check_one_input(self.name, needed_inputs(function))
        if _is_regressor(getattr(function, "__self__", None)):
            self.task = "regression"

    def forward(self, x: Array) -> Array:
        return to_numpy(picked(self._call(x), self._key, len(x)))

    def _call(self, x: Array) -> Any:
        with self._state.kept() if self._state and self._state.may_run_modules else nullcontext():
            return self._function(x)

    def choosing(self, key: OutputKey) -> Backend:
        chosen = copy.copy(self)
        chosen._key = key
        return chosen

    def is_switched_to_evaluation(self) -> bool:
        return self._state is not None and self._state.in_training

    def layer_inputs(self, x: Array) -> list[Array]:
        if self._state is None:
            return []
        from elbowroom._models.adapters.torch_watch import layer_inputs

        return layer_inputs(lambda: self._call(x))

    def digest(self) -> str:
        return fitted_digest(self._function)

    def readings(self) -> list[Backend]:
        # A function that uses a framework has imported it.
        found: list[Backend] = [self, FunctionBackend(self._function, np.float32)]
        if "jax" in sys.modules:
            from elbowroom._models.adapters.jax_function import JaxBackend

            found.insert(0, JaxBackend(self._call))
        if "torch" in sys.modules:
            found += [TorchBackend(self._function, dtype) for dtype in ("float32", "float64")]
        for backend in found:
            backend.name, backend.task = self.name, self.task
            backend.input_shape, backend.channels, backend.white = self.input_shape, self.channels, self.white
        return found


def _is_regressor(estimator: Any) -> bool:
    with suppress(AttributeError):
        return bool(estimator.__sklearn_tags__().estimator_type == "regressor")
    return type(estimator).__name__.endswith("Regressor")
