"""Finished rows of a long run, kept in a folder so that the run can resume.

A saved row is found by a key made from its values, the model's fingerprint and the settings, so it can serve
no other question. Beside it is the model's answer for the row itself, which must still hold. A row is saved
only if the model never failed while it was measured, as a failure may be an outage.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._errors import InputError, warn
from elbowroom._files import atomic_write
from elbowroom._parallel.run import Run

Columns: TypeAlias = dict[str, NDArray[Any]]

_failures: ContextVar[list[bool] | None] = ContextVar("failures", default=None)


@contextmanager
def watching_failures(saving: bool) -> Iterator[list[bool]]:
    """Yield a list that stays empty unless the model raises or answers NaN in a block that is `saving`."""
    failures: list[bool] = []
    token = _failures.set(failures if saving else None)
    try:
        yield failures
    finally:
        _failures.reset(token)


def is_saving() -> bool:
    """Whether the work in hand is to be saved, so that the model's failures must be reported."""
    return _failures.get() is not None


def report_failure() -> None:
    failures = _failures.get()
    if failures is not None:
        failures[:] = [True]


def same_answers(before: FloatArray, now: FloatArray, dtype: np.dtype[Any]) -> bool:
    """Whether two sets of a model's `answers` differ by no more than rounding, wherever both have one."""
    both = ~np.isnan(before + now)
    tolerance = 5e-2 if dtype.itemsize < 4 else 1e-3
    return np.allclose(before[both], now[both], rtol=0, atol=tolerance * np.abs(before[both]).max(initial=1))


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
    """One measurement's saved rows. `identity` maps the words for each possible change to what must stay."""

    def __init__(self, run: Run, name: str, identity: dict[str, str]) -> None:
        assert run.checkpoint is not None
        self._warned = False
        self._given = run.checkpoint
        self._folder = Path(run.checkpoint).expanduser() / name
        # Once a row has failed, a later run may rightly put other questions, and is not refused for that.
        self._mark = Path(run.whole_checkpoint or run.checkpoint).expanduser() / "model-failed"
        self._salt = digest([value for change, value in identity.items() if change != "different data"])
        self._read = lru_cache(maxsize=2)(_read)
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._check(identity)
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._folder / "identity.json") as file:
                file.write(json.dumps(identity).encode())
        for path in sorted(self._folder.glob("*.npz")):
            keys = _read(path, only="_key").get("_key", np.empty(0))
            self._places |= {key: (path, place) for place, key in enumerate(keys.tolist())}

    def _check(self, identity: dict[str, str]) -> None:
        try:
            saved = dict(json.loads((self._folder / "identity.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return
        for change, value in identity.items():
            if saved.get(change) != value and not self._mark.exists():
                raise self._refusal(change)

    def _refusal(self, change: str) -> InputError:
        return InputError(
            f"The checkpoint in {self._given} was made with {change}. "
            "Repeat the run that made it, or give another folder."
        )

    def keys(self, x: FloatArray, beside: list[Any]) -> NDArray[np.bytes_]:
        """A key for each row, with its part of what is `beside` the data."""
        found = []
        for place, row in enumerate(x):
            key = hashlib.sha256(self._salt.encode() + row.tobytes())
            for values in beside:
                if not isinstance(values, np.ndarray):
                    key.update(digest(values.take(np.array([place]))).encode())
                elif values.ndim > 1:
                    key.update(values[place].tobytes())
                else:
                    key.update(repr(values[place]).encode())
            found.append(key.hexdigest()[:32])
        return np.array(found, np.bytes_)

    def load(self, keys: NDArray[np.bytes_]) -> list[tuple[NDArray[np.intp], Columns]]:
        """The saved rows among these, in groups: their positions in `keys`, and their columns."""
        wanted: dict[Path, list[tuple[int, int]]] = {}
        for position, key in enumerate(keys.tolist()):
            if key in self._places:
                path, place = self._places[key]
                wanted.setdefault(path, []).append((position, place))
        groups = []
        for path, pairs in wanted.items():
            positions, places = np.array(pairs).T
            if columns := self._read(path):
                groups.append((positions, {name: v[places] for name, v in columns.items() if name != "_key"}))
        return groups

    def confirm(self, before: FloatArray, now: FloatArray, dtype: np.dtype[Any]) -> None:
        """Refuse to go on if the model no longer answers as it did on some saved rows."""
        if not same_answers(before, now, dtype):
            raise self._refusal("a different model, or with one whose answers have changed")

    def save(self, keys: NDArray[np.bytes_], columns: Columns, sound: BoolArray) -> None:
        """Keep the `sound` rows."""
        with self._writing():
            if not sound.all():
                self._mark.touch()
            if not sound.any():
                return
            arrays: dict[str, Any] = {"_key": keys[sound]}
            for name, values in columns.items():
                if values.dtype == object:  # labels that may be None; as JSON, loading never needs pickle
                    arrays[f"{name}.json"] = json.dumps(values[sound].tolist())
                else:
                    arrays[name] = values[sound]
            with atomic_write(self._folder / f"{digest(keys[sound])}.npz") as file:
                np.savez(file, **arrays)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full or lost disk must not cost the result."""
        try:
            yield
        except (OSError, InputError) as error:
            if not self._warned:
                cause = getattr(error.__cause__ or error, "strerror", None) or error
                warn(f"The checkpoint in {self._given} cannot be written ({cause}). The run goes on.")
            self._warned = True


def _read(path: Path, only: str | None = None) -> Columns:
    """A file's columns, or none if it is damaged, which the archive's checksums show."""
    columns: Columns = {}
    # zipfile and NumPy have many exceptions, and computing the rows again mends them all.
    with suppress(Exception), path.open("rb") as file, np.load(file) as saved:
        for name in saved.files if only is None else [only]:
            if name.endswith(".json"):
                columns[name.removesuffix(".json")] = np.array(json.loads(str(saved[name])), object)
            else:
                columns[name] = saved[name]
        return columns
    return {}
