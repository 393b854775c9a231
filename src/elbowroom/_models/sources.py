"""Which adapter serves a file, a name or an object."""

import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elbowroom._errors import InputError, option, require
from elbowroom._models.adapters import (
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
        backend = _guarded(path.name, lambda: opener(path, trust))
        backend.name = path.name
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
    return adapt(pkgutil.resolve_name(name))


def _need_trust(path: Path, trust: bool, safer: str) -> None:
    if not trust:
        raise InputError(
            f"{path.name} can run code when loaded. Pass {option('trust', True)} if you trust its "
            f"author, or {safer}."
        )


def _pickled(path: Path, trust: bool) -> Backend:
    import joblib

    _need_trust(path, trust, "save the model with skops or as ONNX")
    return adapt(joblib.load(path))


def _skops(path: Path, trust: bool) -> Backend:
    skops = require("skops.io", "skops", f"Reading {path}")
    types = skops.get_untrusted_types(file=path)
    if foreign := [name for name in types if not _DATA_TYPES.fullmatch(name)]:
        _need_trust(path, trust, f"save it without {', '.join(foreign)}")
    return adapt(skops.load(path, trusted=types))


def _json(path: Path, trust: bool) -> Backend:
    """One of the floor's classifiers, or else a booster."""
    with path.open("rb") as file:
        ours = b'"format_version"' in file.read(32)
    return adapt(pkgutil.resolve_name("elbowroom:load_result")(path)) if ours else estimator.from_file(path)


def _torch(path: Path, trust: bool) -> Backend:
    return torch_programs.from_file(path, lambda: _need_trust(path, trust, "export it with torch.export"))


# What fitted scikit-learn, XGBoost and LightGBM models hold besides the types that skops trusts itself.
_DATA_TYPES = re.compile(
    r"numpy\.dtype|collections\.OrderedDict|(xgboost|lightgbm)\.\w+\.(Booster|\w+Classifier)"
    r"|sklearn\.(tree|ensemble|neighbors|neural_network|metrics\._dist_metrics|_loss|calibration)(\.\w+)*\._?[A-Z]\w+"
)

_OPENERS: dict[str, Callable[[Path, bool], Backend]] = {
    ".onnx": lambda path, trust: onnx_graph.from_file(path),
    ".npz": lambda path, trust: linear.from_file(path),
    ".skops": _skops,
    **dict.fromkeys(boosters.SUFFIXES, lambda path, trust: estimator.from_file(path)),
    ".json": _json,
    ".keras": keras_model.from_file,
    **dict.fromkeys((".pt2", ".pt", ".pth", ".ts", ".torchscript", ".jit"), _torch),
    **dict.fromkeys((".pkl", ".pickle", ".joblib", ".sav"), _pickled),
}
