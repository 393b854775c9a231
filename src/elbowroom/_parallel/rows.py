"""Per-row measurements: in fixed pieces, saved as they finish, surviving rows on which the model fails."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._errors import ModelError, warn
from elbowroom._parallel.checkpoint import Checkpoint, Columns, digest, watching_failures
from elbowroom._parallel.run import Run
from elbowroom._parallel.tasks import Workers, progress
from elbowroom._style import count
from elbowroom._version import VERSION

Measure: TypeAlias = Callable[..., Columns]
_Group: TypeAlias = tuple[IntArray, Columns]  # the numbers of some rows, and their columns

# With a checkpoint, a task should take no longer than this, so that little is lost when a run is killed.
_SAVE_SECONDS = 60
# Until a task has been timed, it is taken to cost this many passes of its rows, as a search does.
_PASSES = 1000


@dataclass(frozen=True)
class _Job:
    measure: Measure
    failed: Measure
    model: Any
    data: Dataset
    settings: Any
    beside: tuple[Any, ...]
    saving: bool

    def inputs(self, numbers: IntArray) -> tuple[FloatArray, list[Any]]:
        """Some rows, in ascending order, and their part of what is beside the data."""
        consecutive = numbers[-1] - numbers[0] == len(numbers) - 1
        x = self.data.read(slice(numbers[0], numbers[-1] + 1) if consecutive else numbers)
        return x, _parts(self.beside, numbers)


def _parts(beside: Sequence[Any], numbers: IntArray) -> list[Any]:
    return [values[numbers] if isinstance(values, np.ndarray) else values.take(numbers) for values in beside]


def map_rows(
    measure: Measure,
    model: Any,
    data: Dataset,
    settings: Any,
    run: Run,
    *,
    failed: Measure,
    piece: int,
    label: str,
    beside: tuple[Any, ...] = (),
    behaviour: Callable[[], Any] = tuple,
    kept: Callable[[slice, Columns], Columns] = lambda rows, columns: columns,
) -> tuple[Columns, tuple[str, ...]]:
    """Join `measure(model, x, settings, *beside)` over pieces of the data; return the columns and any notes.

    `x` is (k, n_features) float64, and each column has k entries. Object columns (labels, or None) come back
    with the plainest dtype that holds them. Pieces do not depend on the cluster, so neither do results.

    Args:
        failed: Gives the columns for a row on which the model raises, from the model, `x` and the settings.
        piece: The most rows in one call.
        label: Names the progress bar and the checkpoint's folder.
        beside: Arrays with an entry for each row, or objects that can `take` rows. A call gets its part.
        behaviour: What a checkpoint knows the functions among the settings by.
        kept: What is joined of a finished piece, so that a wide column can go elsewhere.
    """
    job = _Job(measure, failed, model, data, settings, beside, saving=run.checkpoint is not None)
    store = _open_checkpoint(job, run, label, behaviour) if job.saving else None
    pieces = _Pieces(len(data), piece, kept)
    if store is not None:
        for numbers in pieces.missing():
            for group in _saved(job, store, numbers):
                pieces.add(*group)
    todo = pieces.missing()
    pace = _Pace(_guess_seconds(job, todo[0]) if job.saving and todo else 0)
    with progress(label, sum(map(len, todo)), "rows") as advance:
        for _, (numbers, columns, seconds) in Workers(job, run.client).stream(_run, pace.tasks(todo)):
            if store is not None:
                store.save(store.keys(*job.inputs(numbers)), columns, columns["_sound"])
                pace.seconds = seconds / len(numbers)
            pieces.add(numbers, columns)
            advance(len(numbers))
    joined = pieces.joined()
    return joined, _failure_notes(joined.pop("_error"))


class _Pieces:
    """Puts rows together as they arrive, in groups that each lie inside one piece."""

    def __init__(self, n_rows: int, size: int, kept: Callable[[slice, Columns], Columns]) -> None:
        self._size, self._kept = size, kept
        self._slices = [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
        self._groups: dict[int, list[_Group]] = {piece: [] for piece in range(len(self._slices))}
        self._finished: dict[int, Columns] = {}

    def missing(self) -> list[IntArray]:
        """For each unfinished piece, the rows that have not arrived."""
        return [self._missing(piece) for piece in self._groups]

    def _missing(self, piece: int) -> IntArray:
        missing = np.arange(self._slices[piece].start, self._slices[piece].stop)
        for numbers, _ in self._groups[piece]:
            missing = np.setdiff1d(missing, numbers, assume_unique=True)
        return missing

    def add(self, numbers: IntArray, columns: Columns) -> None:
        piece = int(numbers[0]) // self._size
        self._groups[piece].append((numbers, columns))
        if len(self._missing(piece)) == 0:
            self._finished[piece] = self._kept(self._slices[piece], _in_order(self._groups.pop(piece)))

    def joined(self) -> Columns:
        return _join([self._finished[piece] for piece in range(len(self._slices))])


@dataclass
class _Pace:
    """Cuts a slow piece into several tasks, by the latest `seconds` that a row took."""

    seconds: float

    def tasks(self, pieces: list[IntArray]) -> Iterator[IntArray]:
        for numbers in pieces:
            while self.seconds * len(numbers) > _SAVE_SECONDS and len(numbers) > 1:
                size = max(1, int(_SAVE_SECONDS / self.seconds))
                yield numbers[:size]
                numbers = numbers[size:]
            yield numbers


def _guess_seconds(job: _Job, numbers: IntArray) -> float:
    x, times = job.data.read(numbers[:64]), []
    for _ in range(2):  # the first may include compiling
        start = time.perf_counter()
        job.model.answers(x)
        times.append(time.perf_counter() - start)
    return _PASSES * min(times) / len(numbers)


def _open_checkpoint(job: _Job, run: Run, label: str, behaviour: Callable[[], Any]) -> Checkpoint:
    words = [column.levels for column in job.data.columns or () if column.coded]  # what the codes stand for
    identity = {  # in this order, as a change of one can change the digests after it
        "a different version of elbowroom": VERSION,
        "different data": digest((job.data.fingerprint(), job.beside)),
        "a different model": job.model.fingerprint(),
        "different settings": digest((job.settings, run, behaviour(), words)),
    }
    return Checkpoint(run, label.lower().replace(" ", "-"), identity)


def _saved(job: _Job, store: Checkpoint, numbers: IntArray) -> list[_Group]:
    x, beside = job.inputs(numbers)
    groups = store.load(store.keys(x, beside))
    for positions, columns in groups:
        store.confirm(columns["_answers"], job.model.answers(x[positions]), job.model.dtype)
    return [(numbers[positions], columns) for positions, columns in groups]


def _run(job: _Job, numbers: IntArray) -> tuple[IntArray, Columns, float]:
    start = time.perf_counter()
    x, beside = job.inputs(numbers)
    columns = _measure(job, x, beside)
    if job.saving:
        columns["_answers"] = job.model.answers(x)
    return numbers, columns, time.perf_counter() - start


def _measure(job: _Job, x: FloatArray, beside: list[Any]) -> Columns:
    """The rows' columns, with each one's error, and whether it was measured without any failure."""
    try:
        with watching_failures(job.saving) as failures:
            columns = job.measure(job.model, x, job.settings, *beside)
        return columns | {"_error": np.full(len(x), ""), "_sound": np.full(len(x), not failures)}
    except ModelError as error:
        if len(x) == 1:
            columns = job.failed(job.model, x, job.settings)
            return columns | {"_error": np.array([str(error)]), "_sound": np.array([False])}
    halves = np.array_split(np.arange(len(x)), 2)
    return _join([_measure(job, x[half], _parts(beside, half)) for half in halves])


def _in_order(groups: list[_Group]) -> Columns:
    """A whole piece from its groups, without the columns that only the checkpoint needs."""
    columns = groups[0][1]
    if len(groups) > 1:
        order = np.argsort(np.concatenate([numbers for numbers, _ in groups]))
        joined = _join([columns for _, columns in groups])
        columns = {name: values[order] for name, values in joined.items()}
    return {name: values for name, values in columns.items() if name not in ("_sound", "_answers")}


def _join(parts: list[Columns]) -> Columns:
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: np.array(v.tolist()) if v.dtype == object else v for name, v in joined.items()}


def _failure_notes(errors: NDArray[np.str_]) -> tuple[str, ...]:
    broken = np.flatnonzero(errors != "")
    if len(broken) == 0:
        return ()
    note = f"The model failed on {count(len(broken), 'row')}, first on row {broken[0]}. {errors[broken[0]]}"
    return (warn(note),)
