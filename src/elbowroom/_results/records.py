"""Frozen records, and the versioned JSON that they are saved as.

A record's keys are its attribute names, and its annotations say how to read them back. A class's name
is its "type" in the file, so renaming a record or a field is a change of format.

A field that holds cells, ids or pictures from the user's data is declared `private()`. What is written of a
result (its JSON, its CSV and its report) is made from a copy without those fields, unless it was asked for
`examples`.
"""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write

FORMAT_VERSION = 1


def private(default: Any = None, *, when: Callable[[Any], bool] | None = None) -> Any:
    """Declare a field that holds the user's data: cells, ids, pictures, or points made from them.

    Args:
        default: What stands in its place once it is withheld, such as None or an empty array.
        when: Whether a value holds such data, for a field in which only some do.
    """
    return dataclasses.field(default_factory=lambda: default, metadata={"private": when or _always})


def _always(value: Any) -> bool:
    return True


class Record:
    """Base of frozen dataclasses that hold scalars, enums, NumPy arrays, records and tuples of these."""

    _types: ClassVar[dict[str, type["Record"]]] = {}

    _type: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        """A class that was renamed gives the name that files know it by."""
        cls._type = saved_as or cls.__name__
        Record._types[cls._type] = cls

    def _to_share(self) -> Self:
        """What may be written. A region or a classifier is saved in order to be used, so it is whole."""
        return self

    def _without_examples(self) -> Self:
        """A copy in which every `private` field, at any depth, has its default."""
        assert dataclasses.is_dataclass(self)
        changes = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            if "private" in field.metadata and field.metadata["private"](value):
                changes[field.name] = field.default_factory()
            elif isinstance(value, Record):
                changes[field.name] = value._without_examples()
            elif isinstance(value, tuple) and any(isinstance(item, Record) for item in value):
                changes[field.name] = tuple(item._without_examples() for item in value)
        return dataclasses.replace(self, **changes) if changes else self

    def to_json(self) -> str:
        """Strict JSON: inf, -inf and nan are written as those strings.

        A result leaves out the data's cells, ids, pictures and points, unless it was made with
        `examples=True`. One that was loaded is written back whole.

        Returns:
            One line of text, whose keys are the attributes' names.

        >>> import json
        >>> from elbowroom import accuracy_ceiling
        >>> json.loads(accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1, norm="inf").to_json())["norm"]
        'inf'
        """
        return json.dumps({"format_version": FORMAT_VERSION, **encode(self._to_share())}, allow_nan=False)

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
        return {"type": value._type, **fields}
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
        options = [option for option in arguments if option is not type(None)]
        if len(options) == 1:
            return _decode(value, options[0])
        return _decode(value, Record if type(value) is dict else Any)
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
        return _decode_record(value, kind)
    if hint is float or (isinstance(hint, type) and issubclass(hint, Enum)):
        return hint(value)
    return value


def _decode_record(saved: dict[str, Any], kind: Any) -> Any:
    annotations = typing.get_type_hints(kind)
    values = {}
    for field in dataclasses.fields(kind):
        if "once loaded" in field.metadata:
            values[field.name] = field.metadata["once loaded"]
        elif field.name in saved:
            values[field.name] = _decode(saved[field.name], annotations[field.name])
    record = kind(**values)
    # A record works some fields out from the others. What was published stands, even if the formula is newer.
    for name, value in values.items():
        if saved.get(name) not in (None, []):
            object.__setattr__(record, name, value)
    return record
