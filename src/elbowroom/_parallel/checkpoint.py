"""Finished pieces of a long run, kept in a folder so that the run can resume."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._errors import InputError
from elbowroom._files import PathLike, atomic_write


def digest(value: Any) -> str:
    """A digest of settings that is the same in every process. A function counts by its name alone."""
    import joblib

    return str(joblib.hash(_plain(value)))


def _plain(value: Any) -> Any:
    if callable(value):
        return getattr(value, "__qualname__", type(value).__name__)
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
            saved = dict(json.loads(manifest.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            saved = identity
            for piece in self.folder.glob("[0-9]*-[0-9]*.npz"):  # nothing says what these were made with
                piece.unlink()
        except OSError as error:
            raise InputError(f"Cannot use {folder} as a checkpoint folder: {error}") from error
        if changed := next((key for key, value in identity.items() if saved.get(key) != value), None):
            raise InputError(
                f"The checkpoint in {folder} was made with {changed}. "
                "Repeat the run that made it, or give another folder."
            )
        with atomic_write(manifest) as file:
            file.write(json.dumps(identity).encode())

    def load(self, rows: slice) -> dict[str, NDArray[Any]] | None:
        """A piece, or None if it is missing or damaged. The archive's checksums show any damage."""
        try:
            with self._path(rows).open("rb") as file, np.load(file) as saved:
                columns = {
                    key.removesuffix(".json"): np.array(json.loads(str(v)), object) if ".json" in key else v
                    for key, v in saved.items()
                }
            return columns if len(columns["_error"]) == rows.stop - rows.start else None
        except Exception:  # zipfile and NumPy have many, and computing the piece again mends them all
            return None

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
