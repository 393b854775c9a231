"""Per-row measurements: in fixed pieces, saved as they finish, surviving rows on which the model fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray
from elbowroom._data import Dataset
from elbowroom._errors import ModelError, warn
from elbowroom._parallel.checkpoint import Checkpoint, digest
from elbowroom._parallel.progress import progress
from elbowroom._parallel.run import Run
from elbowroom._parallel.tasks import Workers
from elbowroom._style import count
from elbowroom._version import VERSION

Columns: TypeAlias = dict[str, NDArray[Any]]
Measure: TypeAlias = Callable[..., Columns]


@dataclass(frozen=True)
class _Job:
    measure: Measure
    failed: Measure
    model: Any
    data: Dataset
    settings: Any
    beside: tuple[NDArray[Any], ...]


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
    pieces = [slice(start, min(start + piece, len(data))) for start in range(0, len(data), piece)]
    store = None
    if run.checkpoint is not None:
        identity = {  # in this order, as a change of one can change the digests after it
            "a different version of elbowroom": VERSION,
            "different data": data.fingerprint(),
            "a different model": model.fingerprint(),
            "different settings": digest((settings, run, piece, beside, behaviour())),
        }
        store = Checkpoint(run.checkpoint, label.lower().replace(" ", "-"), identity)
    done = [kept(rows, saved) if store and (saved := store.load(rows)) else None for rows in pieces]
    missing = [i for i, columns in enumerate(done) if columns is None]
    todo = [pieces[i] for i in missing]
    with progress(label, sum(rows.stop - rows.start for rows in todo)) as advance:
        workers = Workers(_Job(measure, failed, model, data, settings, beside), run.client)
        for position, columns in workers.stream(_run, todo):
            done[missing[position]] = kept(todo[position], columns)
            # A row that failed may work next time, as when a server was down.
            if store and not any(columns["_error"]):
                store.save(todo[position], columns)
            advance(len(columns["_error"]))
    joined = _join([columns for columns in done if columns is not None])
    errors = joined.pop("_error")
    broken = np.flatnonzero(errors != "")
    if len(broken) == 0:
        return joined, ()
    note = f"The model failed on {count(len(broken), 'row')}, first on row {broken[0]}. {errors[broken[0]]}"
    return joined, (warn(note),)


def _run(job: _Job, rows: slice) -> Columns:
    return _measure(job, job.data.read(rows), *(values[rows] for values in job.beside))


def _measure(job: _Job, x: FloatArray, *beside: NDArray[Any]) -> Columns:
    try:
        return job.measure(job.model, x, job.settings, *beside) | {"_error": np.full(len(x), "")}
    except ModelError as error:
        if len(x) == 1:
            return job.failed(job.model, x, job.settings) | {"_error": np.array([str(error)])}
    halves = zip(*(np.array_split(values, 2) for values in (x, *beside)), strict=True)
    return _join([_measure(job, *half) for half in halves])


def _join(parts: list[Columns]) -> Columns:
    joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return {key: np.array(v.tolist()) if v.dtype == object else v for key, v in joined.items()}
