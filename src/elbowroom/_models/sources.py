"""Which adapter serves a file, a name or an object."""

import hashlib
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elbowroom._errors import InputError, option, require
from elbowroom._files import remember_input
from elbowroom._models.adapters import (
    booster_files,
    boosters,
    estimator,
    function,
    hub,
    keras_model,
    linear,
    onnx_graph,
    torch_programs,
)
from elbowroom._models.backend import Backend
from elbowroom._results.records import Record


def adapt(model: Any) -> Backend:
    """The backend for an object in memory."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if isinstance(model, Backend):
        return model
    if isinstance(model, Record) and hasattr(model, "_as_backend"):
        return model._as_backend()
    if isinstance(model, linear.LinearModel):
        return linear.LinearBackend(model)
    if "keras" in libraries and callable(model):
        return keras_model.from_object(model)
    if "torch" in libraries and (callable(model) or hasattr(model, "graph_signature")):
        return torch_programs.from_object(model)
    if libraries & {"onnx", "onnxruntime"} or type(model).__name__ == "ModelProto":
        return onnx_graph.from_object(model)
    if libraries & {"sklearn", *boosters.LIBRARIES} or (
        hasattr(model, "predict") and hasattr(model, "classes_")
    ):
        return estimator.EstimatorBackend(model)
    if callable(model) and not isinstance(model, type):
        return function.FunctionBackend(model)
    hint = " A state dict holds only weights: load it into its module." if isinstance(model, dict) else ""
    raise InputError(
        f"The model is a {type(model).__name__}, but must be a torch module, a scikit-learn classifier, "
        f"a LinearModel or a function from a batch to scores or labels.{hint}"
    )


def open_source(source: str, trust: bool) -> Backend:
    """The backend for a path, a hub name or `package.module:name`."""
    path = Path(source)
    prefix, _, rest = source.partition(":")
    if path.is_file():
        opener = _OPENERS.get(path.suffix.lower())
        if opener is None:
            raise InputError(f"{path.name} is not a known kind of model file ({', '.join(_OPENERS)}).")
        remember_input(path)
        backend = _guarded(path.name, lambda: opener(path, trust))
        backend.name, backend.file_digest = path.name, file_digest(path)
    elif prefix in ("timm", "hf"):
        backend = _guarded(source, lambda: hub.load(prefix, rest))
    elif (path / "config.json").is_file():
        backend = _guarded(source, lambda: hub.load("hf", source))
    elif re.fullmatch(r"[\w.]+:[\w.]+", source):
        backend = _guarded(source, lambda: _imported(source))
        backend.name = source
    else:
        raise InputError(
            f"There is no model file {source}. Give a path, timm:NAME, hf:NAME or package.module:name."
        )
    return backend


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _guarded(name: str, load: Callable[[], Backend]) -> Backend:
    try:
        return load()
    except InputError:
        raise
    except Exception as error:  # every framework has its own exceptions
        cause = (str(error).strip().splitlines() or [""])[0][:300]
        raise InputError(
            f"Cannot load the model {name} ({type(error).__name__}: {cause}). Check that it is complete, "
            "and that the library that saved it is installed."
        ) from error


def _imported(name: str) -> Backend:
    if "" not in sys.path:
        sys.path.append("")  # a console script, unlike `python -m`, does not look in the working folder
    model = pkgutil.resolve_name(name)
    if file := getattr(sys.modules[name.partition(":")[0]], "__file__", None):
        remember_input(Path(file))
    return adapt(model)


def _need_trust(path: Path, trust: bool, danger: str = "can run code when loaded") -> None:
    if not trust:
        raise InputError(
            f"{path.name} {danger}. Pass {option('trust', True)} if you trust its author, or ask for the "
            "model as ONNX."
        )


def _pickled(path: Path, trust: bool) -> Backend:
    import joblib

    _need_trust(path, trust)
    return adapt(joblib.load(path))


def _skops(path: Path, trust: bool) -> Backend:
    skops = require("skops.io", "skops", f"Reading {path}")
    if types := skops.get_untrusted_types(file=path):
        danger = f"holds {', '.join(types)}, which skops does not trust, as a crafted one can do harm"
        _need_trust(path, trust, danger)
    return adapt(skops.load(path, trusted=types))


def _json(path: Path, trust: bool) -> Backend:
    """One of the floor's classifiers, or else a booster."""
    with path.open("rb") as file:
        ours = b'"format_version"' in file.read(32)
    if ours:  # found by name, as the floor is in a higher layer
        return adapt(pkgutil.resolve_name("elbowroom:load_result")(path))
    return _booster(path, trust)


def _booster(path: Path, trust: bool) -> Backend:
    booster_files.check_indices(path)
    return estimator.from_file(path)


def _torch(path: Path, trust: bool) -> Backend:
    # A .pt2 file holds pickles, and TorchScript has operations that write files.
    _need_trust(path, trust)
    return torch_programs.from_file(path)


_OPENERS: dict[str, Callable[[Path, bool], Backend]] = {
    ".onnx": lambda path, trust: onnx_graph.from_file(path),
    ".npz": lambda path, trust: linear.from_file(path),
    ".skops": _skops,
    **dict.fromkeys(boosters.SUFFIXES, _booster),
    ".json": _json,
    ".keras": keras_model.from_file,
    **dict.fromkeys((".pt2", ".pt", ".pth", ".ts", ".torchscript", ".jit"), _torch),
    **dict.fromkeys((".pkl", ".pickle", ".joblib", ".sav"), _pickled),
}
