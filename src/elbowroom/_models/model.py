"""`load_model`: a user's model, with the options that say how to feed and read it."""

import os
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arguments import choice, number, numbers
from elbowroom._arrays import FloatArray
from elbowroom._errors import InputError, option
from elbowroom._models.backend import Backend
from elbowroom._models.sources import adapt, file_digest, open_source
from elbowroom._spec import ClassChange, Criterion, TagChange, Tolerance


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier with the options that say how to feed and read it. `load_model` makes one.

    Attributes:
        source: The object, path or name that was loaded.
        backend: The adapter that runs it, for elbowroom's own use.
        name: What messages and reports call it.
        mean, std, threshold, channels, trust, model_output, column, decision, surrogate: As in `load_model`.
        tolerance, random: As in `load_model`.

    >>> from elbowroom import LinearModel, load_model
    >>> model = load_model(LinearModel([1.0, -1.0]), threshold=2)
    >>> model.name, model.threshold
    ('linear model', 2.0)
    """

    source: Any = field(repr=False)
    backend: Backend = field(repr=False)
    name: str
    mean: FloatArray | None
    std: FloatArray | None
    threshold: float | None
    channels: str | None
    trust: bool
    model_output: int | str | None
    column: int | str | None
    decision: str | None
    surrogate: "Model | None"
    tolerance: Any = None
    random: bool = False

    @property
    def criterion(self) -> Criterion:
        """What its options make a failure, for elbowroom's own use."""
        if self.tolerance is not None:
            return Tolerance.of(self.tolerance)
        return TagChange() if self.decision == "each" else ClassChange()

    def __reduce__(self) -> tuple[Any, ...]:
        options = {k: v for k, v in vars(self).items() if k not in ("source", "backend", "name")}
        return _loaded_again, (self.source, options, self.backend.file_digest)


def _loaded_again(source: Any, options: dict[str, Any], digest: str | None) -> Model:
    # The file is checked before it is opened, as trust was given to the one that was loaded.
    if (
        digest
        and isinstance(source, str)
        and not (Path(source).is_file() and file_digest(Path(source)) == digest)
    ):
        raise InputError(
            f"{source} has changed since it was loaded, or is missing or different on a worker. Load it "
            "again, and give every worker the same file at that path."
        )
    return load_model(source, **options)


def load_model(
    source: Any,
    *,
    mean: Any = None,
    std: Any = None,
    threshold: float | None = None,
    channels: str | None = None,
    trust: bool = False,
    model_output: int | str | None = None,
    column: int | str | None = None,
    decision: str | None = None,
    surrogate: Any = None,
    tolerance: Any = None,
    random: bool = False,
) -> Model:
    """Open a model, or attach options to one that is already in memory.

    A .keras file is opened on KERAS_BACKEND, or else on torch or JAX. onnxruntime decides an ONNX model's
    labels, so a faulty conversion to torch can loosen a distance but cannot make it wrong. A timm model takes
    an image of its own size as it is, and any other through timm's transform. A hub model's classes go by the
    names in its configuration, and ImageNet's also by their synsets. A booster uses the rounds that its own
    `predict` uses after early stopping, and an XGBoost file predicts as the class that saved it.

    Args:
        source: A file (.onnx, .pt2, TorchScript, .keras, .skops, a booster's, .npz of linear weights, or a
            pickle), "timm:NAME", "hf:NAME", "package.module:name", or a torch module, a scikit-learn
            classifier, a booster, a JAX function or any callable from a batch to scores or labels.
        mean, std: The model gets (x - mean) / std, while distances stay in x's units. One value, one for
            each channel or one for each feature. Without them, a model that takes uint8, or that scales
            8-bit pixels itself, gets those pixels; for uint8 they are rounded to the nearest level.
        threshold: The value above which the model predicts its second class. Between 0 and 1 it is a
            probability, if the model has probabilities; otherwise it cuts the raw score.
        channels: "first" or "last": where the model wants an image's channels, if probing cannot tell.
        trust: Allow a file that can run code or crash the process: a pickle, any torch file, a .keras file
            with a Python function, or a .skops file with a type that skops does not trust, such as a tree.
        model_output: The name or position of the scores, for a model with several outputs. By default it is
            the one called logits, scores or probabilities, or the only one as wide as the data has classes.
        column: The position or class of the one score that `threshold` cuts, as for a multi-label model
            or a regressor with several targets. The classes are then 0 (at most) and 1 (above).
        decision: How scores decide. By default the greatest wins, if they look like class scores, and "max"
            says that they are. "min" is for a model whose lowest score wins, such as one that gives
            distances. With either, the order of the classes is taken as given, however poor the accuracy.
            "each" is for independent tags, of which none may change.
        surrogate: A similar model with gradients, such as a quantized model's float twin. It steers the
            search, and decides nothing. It takes these same options, unless it is loaded already.
        tolerance: For a regressor, how far an output may move, such as 5 or "5%"; or one such for each
            output. Distances and radii take it from the row's own output, and accuracies from its label.
        random: The model answers at random, as with noise on its input or dropout left on. A torch module
            then stays in the mode that it is in.

    Returns:
        A `Model`, which every measurement takes.

    >>> from elbowroom import LinearModel, adversarial_distance
    >>> model = load_model(LinearModel([[1.0, 0.0], [0.0, 2.0]]), column=1, threshold=5)
    >>> adversarial_distance(model, [[9.0, 1.0]]).distance.round(2).tolist()
    [1.5]
    """
    if isinstance(source, Model):
        given = (mean, std, threshold, channels, model_output, column, decision, surrogate, tolerance)
        if random or any(value is not None for value in given):
            raise InputError("This model is loaded already. Give its options in the first load_model call.")
        return source
    centre = None if mean is None else np.array(numbers("mean", np.ravel(mean)))
    width = None if std is None else np.array(numbers("std", np.ravel(std)))
    if width is not None and not (width > 0).all():
        raise InputError(f"{option('std')} is {std}, but must be positive.")
    threshold = None if threshold is None else number("threshold", threshold)
    channels = None if channels is None else choice("channels", channels, ("first", "last"))
    if threshold is not None and not np.isfinite(threshold):
        raise InputError(f"{option('threshold')} is {threshold}, but must be finite.")
    if column is not None and threshold is None:
        raise InputError(
            f"{option('column', column)} needs the value at which that column changes class, such as "
            f"{option('threshold', 0.5)} for a probability or {option('threshold', 0)} for a logit."
        )
    options: dict[str, Any] = {
        "mean": centre,
        "std": width,
        "threshold": threshold,
        "channels": channels,
        "trust": trust,
        "model_output": _key("model_output", model_output),
        "column": _key("column", column),
        "decision": decision,
        "tolerance": tolerance,
        "random": bool(random),
    }
    _check_decision(decision, tolerance, threshold, column)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        source = str(path.resolve()) if path.exists() else os.fspath(source)
        backend = open_source(source, trust)
    else:
        backend = adapt(source)
    if surrogate is not None and not isinstance(surrogate, Model):
        surrogate = load_model(surrogate, **options)
    return Model(source, backend, backend.name, surrogate=surrogate, **options)


def _check_decision(decision: str | None, tolerance: Any, threshold: float | None, column: Any) -> None:
    if decision is not None:
        choice("decision", decision, ("max", "min", "each"))
    if decision == "each" and column is not None:
        raise InputError(f"{option('decision', 'each')} measures every tag, so leave out {option('column')}.")
    if tolerance is None:
        return
    Tolerance.of(tolerance)
    if threshold is not None or decision is not None:
        other = option("decision" if threshold is None else "threshold")
        raise InputError(f"{option('tolerance')} and {other} each say what a failure is. Pass one of them.")


def _key(name: str, value: Any) -> int | str | None:
    if isinstance(value, Integral):
        return int(value)
    if value is not None and not isinstance(value, str):
        raise InputError(f"{option(name)} is {value!r}, but must be a name, or a position counted from 0.")
    return value
