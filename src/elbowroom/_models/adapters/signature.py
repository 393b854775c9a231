"""What a callable model takes and returns: one input, and outputs of which one holds the scores."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from elbowroom._errors import InputError
from elbowroom._models.backend import OutputKey, SeveralOutputs


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def needed_inputs(function: Any) -> list[str]:
    """The parameters that have no default, where the function shows them."""
    try:
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def check_one_input(name: str, inputs: Sequence[str]) -> None:
    if len(inputs) > 1:
        raise InputError(
            f"{name} takes {len(inputs)} inputs ({', '.join(inputs)}), but a row is a single input. Wrap the "
            "model in a function of one batch that supplies the other inputs, or splits the row into them."
        )


def picked(output: Any, key: OutputKey | None, n_rows: int) -> Any:
    """The part of a model's answer that `key` names. Without a key, the answer must have no parts."""
    parts: Mapping[Any, Any]
    if isinstance(output, Mapping):
        parts = output
    elif hasattr(output, "_asdict"):
        parts = output._asdict()
    elif dataclasses.is_dataclass(output):
        parts = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    elif isinstance(output, tuple | list) and (key is not None or _holds_batches(output, n_rows)):
        parts = dict(enumerate(output))
    else:
        return output
    if key is None:
        raise SeveralOutputs(list(parts))
    return parts[key]


def _holds_batches(items: Sequence[Any], n_rows: int) -> bool:
    """Whether these are outputs, rather than one answer for each row."""
    shapes = [tuple(getattr(item, "shape", ())) for item in items[:8]]
    if len(items) != n_rows:
        return any(shapes)
    return n_rows > 1 and any(len(shape) > 1 and shape[0] == n_rows for shape in shapes)
