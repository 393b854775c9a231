"""Per-row measurements: in fixed pieces, saved as they finish, surviving rows on which the model fails."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._errors import ModelError, warn
from elbowroom._parallel.checkpoint import Checkpoint, Columns, digest, watching_failures
from elbowroom._parallel.progress import progress
from elbowroom._parallel.run import Run
from elbowroom._parallel.tasks import Workers
from elbowroom._style import count
from elbowroom._version import VERSION

Measure: TypeAlias = Callable[..., Columns]
_Group: TypeAlias = tuple[IntArray, Columns]  # the numbers of some rows, and their columns


@dataclass(frozen=True)
class _Job:
    measure: Measure
    failed: Measure
    model: Any
    data: Dataset
    settings: Any
    beside: tuple[NDArray[Any], ...]
    saving: bool

    def inputs(self, numbers: IntArray) -> tuple[FloatArray, list[NDArray[Any]]]:
        """Some rows, in ascending order, and their entries in the arrays beside the data."""
        consecutive = numbers[-1] - numbers[0] == len(numbers) - 1
        rows = slice(numbers[0], numbers[-1] + 1) if consecutive else numbers  # a slice is read at once
        return self.data.read(rows), [values[rows] for values in self.beside]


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
    beside: tuple[NDArray[Any], ...] = (),
    behaviour: Callable[[], Any] = tuple,
    kept: Callable[[slice, Columns], Columns] = lambda rows, columns: columns,
) -> tuple[Columns, tuple[str, ...]]:
    """Join `measure(model, x, settings)` over pieces of `piece` rows; return the columns and any notes.

    `x` is (k, n_features) float64, and each column has k entries. The piece's part of each array `beside`
    the data follows the settings. A row on which the model raises gets `failed(model, x, settings)` instead.
    Pieces do not depend on the cluster or on resuming, so neither do results. A checkpoint knows functions
    among the settings by their `behaviour`. Object columns (labels, or None) come back with the plainest
    dtype that holds them. Only what is `kept` of a piece is joined, so that a wide column can go elsewhere.
    """
    job = _Job(measure, failed, model, data, settings, beside, saving=run.checkpoint is not None)
    pieces = [slice(start, min(start + piece, len(data))) for start in range(0, len(data), piece)]
    store = _open_checkpoint(job, run, label, behaviour) if job.saving else None
    done: dict[int, Columns] = {}
    found: dict[int, list[_Group]] = {}  # for each unfinished piece, the rows that have been measured
    tasks: list[IntArray] = []

    def collect(number: int, groups: list[_Group]) -> None:
        rows = pieces[number]
        found.setdefault(number, []).extend(groups)
        if sum(len(numbers) for numbers, _ in found[number]) == rows.stop - rows.start:
            done[number] = kept(rows, _in_order(found.pop(number)))

    for number, rows in enumerate(pieces):
        missing = np.arange(rows.start, rows.stop)
        if store is not None and (saved := _saved(job, store, missing)):
            collect(number, saved)
            missing = np.setdiff1d(missing, np.concatenate([numbers for numbers, _ in saved]))
        if len(missing):
            tasks.append(missing)
    with progress(label, sum(map(len, tasks)), "rows") as advance:
        for position, columns in Workers(job, run.client).stream(_run, tasks):
            numbers = tasks[position]
            if store is not None:
                store.save(store.keys(*job.inputs(numbers)), columns, columns["_sound"])
            collect(numbers[0] // piece, [(numbers, columns)])
            advance(len(numbers))
    joined = _join([done[number] for number in range(len(pieces))])
    return joined, _failure_notes(joined.pop("_error"))


def _open_checkpoint(job: _Job, run: Run, label: str, behaviour: Callable[[], Any]) -> Checkpoint:
    identity = {  # in this order, as a change of one can change the digests after it
        "a different version of elbowroom": VERSION,
        "different data": digest((job.data.fingerprint(), job.beside)),
        "a different model": job.model.fingerprint(),
        "different settings": digest(
            (job.settings, run, behaviour(), [c.levels for c in job.data.columns or ()])
        ),
    }
    return Checkpoint(run, label.lower().replace(" ", "-"), identity)


def _saved(job: _Job, store: Checkpoint, numbers: IntArray) -> list[_Group]:
    x, beside = job.inputs(numbers)
    groups = store.load(store.keys(x, beside))
    for positions, columns in groups:
        store.confirm(columns["_answers"], job.model.answers(x[positions]), job.model.dtype)
    return [(numbers[positions], columns) for positions, columns in groups]


def _run(job: _Job, numbers: IntArray) -> Columns:
    x, beside = job.inputs(numbers)
    columns = _measure(job, x, beside)
    return columns | {"_answers": job.model.answers(x)} if job.saving else columns


def _measure(job: _Job, x: FloatArray, beside: list[NDArray[Any]]) -> Columns:
    """The rows' columns, with each one's error, and whether it was measured without any failure."""
    try:
        with watching_failures() if job.saving else nullcontext([]) as failures:
            columns = job.measure(job.model, x, job.settings, *beside)
        return columns | {"_error": np.full(len(x), ""), "_sound": np.full(len(x), not failures)}
    except ModelError as error:
        if len(x) == 1:
            columns = job.failed(job.model, x, job.settings)
            return columns | {"_error": np.array([str(error)]), "_sound": np.array([False])}
    halves = np.array_split(np.arange(len(x)), 2)
    return _join([_measure(job, x[half], [values[half] for values in beside]) for half in halves])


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
