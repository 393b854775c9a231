"""The errors and warnings that users see."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """An argument, a file or a model cannot be used. The message names the cause and the remedy."""


class ModelError(InputError):
    """The user's model raised, or returned something that is not a prediction."""


class ElbowroomWarning(UserWarning):
    """The run goes on, but its figures may not mean what the caller expects."""


def warn(message: str) -> str:
    """Warn, and return the message so that a result can keep it among its notes."""
    warnings.warn_explicit(message, ElbowroomWarning, Path(__file__).parent.name, 0, module="elbowroom")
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
