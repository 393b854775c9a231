"""`load_model`: a user's model, with the options that say how to feed and read it."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arguments import choice, number, numbers
from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError
from elbowroom._models.backend import Backend
from elbowroom._models.sources import adapt, open_source


@dataclass(frozen=True, eq=False)
class Model:
    """What `load_model` returns. Pass it to any measurement."""

    source: Any = field(repr=False)
    backend: Backend = field(repr=False)
    name: str
    mean: FloatArray | None
    std: FloatArray | None
    threshold: float | None
    channels: str | None
    trust: bool

    def file_digest(self) -> str | None:
        if not isinstance(self.source, str) or not Path(self.source).is_file():
            return None
        with Path(self.source).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        options = {name: getattr(self, name) for name in ("mean", "std", "threshold", "channels", "trust")}
        return partial(load_model, **options), (self.source,)


def load_model(
    source: Any,
    *,
    mean: Any = None,
    std: Any = None,
    threshold: float | None = None,
    channels: str | None = None,
    trust: bool = False,
) -> Model:
    """Open a model, or attach options to one that is already in memory.

    Args:
        source: A file (.onnx, .pt2, TorchScript, .skops, .npz of linear weights, or a pickle),
            "timm:NAME", "hf:NAME", "package.module:name", or a torch module, a scikit-learn classifier,
            a JAX function or any callable from a batch to scores or labels.
        mean, std: The model gets (x - mean) / std, while distances stay in x's units. One value, one for
            each channel or one for each feature.
        threshold: For a model with one output, the value above which it predicts the second class.
        channels: "first" or "last": where the model wants an image's channels, if probing cannot tell.
        trust: Allow a file that can run code when loaded, such as a pickle.
    """
    if isinstance(source, Model):
        if any(option is not None for option in (mean, std, threshold, channels)):
            raise InputError("This model is loaded already. Give its options in the first load_model call.")
        return source
    centre, width = (
        None if v is None else np.array(numbers(n, np.ravel(v))) for n, v in [("mean", mean), ("std", std)]
    )
    if width is not None and not (width > 0).all():
        raise InputError(f"std is {std}, but must be positive.")
    threshold = None if threshold is None else number("threshold", threshold)
    channels = None if channels is None else choice("channels", channels, ("first", "last"))
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        source = str(path.resolve()) if path.exists() else os.fspath(source)
        backend = open_source(source, trust)
    else:
        backend = adapt(source)
    return Model(source, backend, backend.name, centre, width, threshold, channels, trust)
