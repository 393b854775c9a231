"""Finished pieces of a long run, kept in a folder so that the run can resume."""

import dataclasses
import inspect
import json
from numbers import Number
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write


def digest(value: Any) -> str:
    """A digest of settings that is the same in every process. A function counts by its code and numbers."""
    import joblib

    return str(joblib.hash(_plain(value)))


def _plain(value: Any) -> Any:
    if isinstance(value, FunctionType):
        code, (enclosed, named, *_) = value.__code__, inspect.getclosurevars(value)
        used = [*code.co_consts, *(value.__defaults__ or ()), *enclosed.values(), *named.values()]
        return value.__qualname__, code.co_code, [v for v in used if isinstance(v, Number | np.ndarray)]
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = [f.name for f in dataclasses.fields(value) if f.compare]
        return type(value).__name__, [_plain(getattr(value, name)) for name in fields]
    return value


class Checkpoint:
    """One measurement's pieces. `identity` maps the words for each possible change to what must stay."""

    def __init__(self, folder: PathLike, name: str, identity: dict[str, str]) -> None:
        self.folder = Path(folder).expanduser() / name
        manifest = self.folder / "identity.json"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            saved = json.loads(manifest.read_bytes()) if manifest.exists() else identity
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use {folder} as a checkpoint folder: {error}") from error
        if changed := next((key for key, value in identity.items() if saved.get(key) != value), None):
            raise InputError(
                f"The checkpoint in {folder} was made with {changed}. "
                "Repeat the run that made it, or give another folder."
            )
        with atomic_write(manifest) as file:
            file.write(json.dumps(identity).encode())

    def load(self, rows: slice) -> dict[str, NDArray[Any]] | None:
        if not self._path(rows).exists():
            return None
        with np.load(self._path(rows)) as saved:
            return {
                key.removesuffix(".json"): np.array(json.loads(str(value)), object)
                if ".json" in key
                else value
                for key, value in saved.items()
            }

    def save(self, rows: slice, columns: dict[str, NDArray[Any]]) -> None:
        # Labels that may be None go in as JSON text, so that loading never needs pickle.
        plain: dict[str, Any] = {key: value for key, value in columns.items() if value.dtype != object}
        plain |= {
            f"{key}.json": json.dumps(value.tolist()) for key, value in columns.items() if key not in plain
        }
        with atomic_write(self._path(rows)) as file:
            np.savez(file, **plain)

    def _path(self, rows: slice) -> Path:
        return self.folder / f"{rows.start}-{rows.stop}.npz"
