"""Frozen records, and the versioned JSON that they are saved as.

A record's keys are its attribute names, and its annotations say how to read them back. A class's name
is its "type" in the file, so renaming a record or a field is a change of format.
"""

import dataclasses
import json
import math
import types
import typing
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write

FORMAT_VERSION = 1


class Record:
    """Base of frozen dataclasses that hold scalars, enums, NumPy arrays, records and tuples of these."""

    _types: ClassVar[dict[str, type["Record"]]] = {}

    def __init_subclass__(cls) -> None:
        Record._types[cls.__name__] = cls

    def to_json(self) -> str:
        """Strict JSON: inf, -inf and nan are written as those strings.

        Returns:
            One line of text, whose keys are the attributes' names.

        >>> import json
        >>> from elbowroom import accuracy_ceiling
        >>> json.loads(accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1, norm="inf").to_json())["norm"]
        'inf'
        """
        return json.dumps({"format_version": FORMAT_VERSION, **encode(self)}, allow_nan=False)

    def save(self, path: PathLike) -> None:
        """Write `to_json()` to `path`, atomically.

        Args:
            path: The file to write, which `load_result` reads.

        >>> from elbowroom import accuracy_ceiling
        >>> accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1).save("ceiling.json")
        """
        with atomic_write(path) as file:
            file.write(self.to_json().encode())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote, and check that it is of this class.

        Args:
            path: The JSON file.

        Returns:
            The saved record. `load_result` reads one of any class.

        >>> from elbowroom import CeilingResult, accuracy_ceiling
        >>> accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1).save("ceiling.json")
        >>> CeilingResult.load("ceiling.json").ceiling.tolist()
        [0.5]
        """
        try:
            content = json.loads(Path(path).expanduser().read_bytes())
            version = content["format_version"]
            record = _decode(content, cls) if version <= FORMAT_VERSION else None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(
                f"{path} is not a whole {cls.__name__} saved by elbowroom ({type(error).__name__}: {error})."
            ) from error
        if record is None:
            raise InputError(
                f"{path} has format {version}, and this elbowroom reads up to {FORMAT_VERSION}. Upgrade it."
            )
        return record


def encode(value: Any) -> Any:
    """`value` as plain JSON data."""
    if isinstance(value, Record):
        assert dataclasses.is_dataclass(value)
        saved = [f.name for f in dataclasses.fields(value) if f.metadata.get("saved", True)]
        fields = {name: encode(getattr(value, name)) for name in saved}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        plain = value.dtype.kind in "biuU" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if plain else encode(value.tolist())
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _decode(value: Any, hint: Any) -> Any:
    hint_origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint_origin in (types.UnionType, typing.Union):
        if value is None:
            return None
        options = [a for a in arguments if a is not type(None)]
        return _decode(value, options[0] if len(options) == 1 else Record if type(value) is dict else Any)
    if hint_origin is tuple:
        hints = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        return tuple(_decode(item, h) for item, h in zip(value, hints, strict=True))
    if hint_origin is np.ndarray or getattr(hint_origin, "__name__", "") == "NDArray":
        dtype = (typing.get_args(arguments[-1]) or arguments)[0]
        return np.array(value, dtype=None if dtype is Any else dtype)
    if isinstance(hint, type) and issubclass(hint, Record):
        kind = Record._types[value["type"]]
        if not issubclass(kind, hint):
            raise TypeError(f"it holds a {kind.__name__}")
        assert dataclasses.is_dataclass(kind)
        annotations = typing.get_type_hints(kind)
        names = [f.name for f in dataclasses.fields(kind) if f.name in value]
        return kind(**{name: _decode(value[name], annotations[name]) for name in names})
    if hint is float or (isinstance(hint, type) and issubclass(hint, Enum)):
        return hint(value)
    return value
