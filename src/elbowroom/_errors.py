"""The errors and warnings that users see."""

import inspect
import json
import traceback
import warnings
from contextvars import ContextVar
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any

on_command_line = ContextVar("on_command_line", default=False)


class InputError(ValueError):
    """An argument, a file or a model cannot be used. The message names the cause and the remedy.

    >>> from elbowroom import UniformBall
    >>> try:
    ...     UniformBall(0.5)
    ... except InputError:
    ...     print("refused")
    refused
    """


class ModelError(InputError):
    """The user's model raised, or returned something that is not a prediction."""


class UnsoundProofError(RuntimeError):
    """A proof was contradicted by a point, so none of its figures can be trusted."""


class ElbowroomWarning(UserWarning):
    """The run goes on, but its figures may not mean what the caller expects.

    A result keeps its warnings among its `notes`. To make them errors instead:

    >>> import warnings
    >>> from elbowroom import LinearModel, adversarial_distance
    >>> with warnings.catch_warnings(action="error", category=ElbowroomWarning):
    ...     result = adversarial_distance(LinearModel([1.0]), [[0.5]])
    """


def option(name: str, value: Any = ...) -> str:
    """An option as its user writes it: an argument in Python, and a flag on the command line.

    >>> option("labels_file"), option("bounds", (0, 1))
    ('labels_file', 'bounds=(0, 1)')
    """
    if not on_command_line.get():
        return name if value is ... else f"{name}={value!r}"
    if value is False:
        return f"--no-{name.replace('_', '-')}"
    words = () if value is ... or value is True else value if isinstance(value, tuple) else (value,)
    return " ".join([f"--{name.replace('_', '-')}", *map(str, words)])


def rule(name: str, value: Any) -> str:
    """A feature rule as its user writes it.

    >>> print(rule("unit", "spread"))
    Features(unit="spread")
    """
    return option(name, value) if on_command_line.get() else f"Features({name}={json.dumps(value)})"


def warn(message: str) -> str:
    """Warn at the caller's own line, and return the message so that a result can keep it among its notes."""
    files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda file: file.is_relative_to(Path(__file__).parent), files)
    warnings.warn(message, ElbowroomWarning, stacklevel=len(list(inside)) + 1)
    return message


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}, which could not be imported ({error}). "
            f'In your elbowroom checkout, run: pip install ".[{extra}]"'
        ) from error
