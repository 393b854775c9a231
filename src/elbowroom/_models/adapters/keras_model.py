"""Keras 3 models, run as a torch module or as a function, according to Keras's backend."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from elbowroom._arrays import Device
from elbowroom._errors import InputError, option, require
from elbowroom._models.adapters.function import FunctionBackend
from elbowroom._models.adapters.signature import check_one_input
from elbowroom._models.adapters.torch_module import TorchBackend
from elbowroom._models.backend import Backend


class _OnTorch(TorchBackend):
    def on(self, device: Device) -> Backend:
        return self  # Keras places every tensor itself


def from_object(model: Any) -> Backend:
    import keras

    inputs = getattr(model, "inputs", None) or []
    check_one_input(f"The Keras model {model.name}", [value.name for value in inputs])
    takes_bytes = bool(inputs) and inputs[0].dtype == "uint8"

    def call(x: Any) -> Any:
        # Keras would truncate.
        return model(keras.ops.round(keras.ops.clip(x, 0, 255)) if takes_bytes else x, training=False)

    backend: Backend
    if keras.backend.backend() == "torch":
        backend = _OnTorch(model, "uint8" if takes_bytes else None)
    else:
        backend = FunctionBackend(call)
        backend.white = 255 if takes_bytes else None
    backend.name = model.name
    if inputs:
        backend.batch_size, backend.input_shape = inputs[0].shape[0], tuple(inputs[0].shape[1:])
    return backend


def from_file(path: Path, trust: bool) -> Backend:
    # Keras asks for TensorFlow unless told otherwise, but only torch and JAX give us gradients.
    if "keras" not in sys.modules and (found := next(filter(find_spec, ("torch", "jax")), None)):
        os.environ.setdefault("KERAS_BACKEND", found)
    keras = require("keras", "keras", f"The model {path.name}")
    try:
        return from_object(keras.saving.load_model(path, compile=False, safe_mode=not trust))
    except ValueError as error:
        if "safe_mode" not in str(error):
            raise
        raise InputError(
            f"{path.name} holds a Python function, which runs when loaded. Pass {option('trust', True)} if "
            "you trust its author."
        ) from error
