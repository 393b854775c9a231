"""Points from outside the search: those of a user's own attack, or of another model in a comparison.

None is taken on trust. Each is moved inside the bounds and the rules, measured, and tried on the model.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, to_numpy
from elbowroom._data import Dataset, as_dataset, recoded, rescaled
from elbowroom._data.convert import is_frame
from elbowroom._data.sources import BLOCK_BYTES
from elbowroom._errors import InputError, option
from elbowroom._measure.accuracy_result import AccuracyResult
from elbowroom._measure.changes import as_stored
from elbowroom._measure.outcome import check_sound, failed, outcome, remarks, settled
from elbowroom._measure.store import by_blocks
from elbowroom._models import Classifier
from elbowroom._parallel import Columns, map_rows
from elbowroom._problem import Problem
from elbowroom._results.result import distinct
from elbowroom._spec import Specification
from elbowroom._style import count

_PIECE_VALUES = 2**20
# Shares of a budget. Rounding to the model's precision must keep a point within it, and on its side.
_INSIDE = (1 - 1e-4, 1 - 5e-6)
_ROUNDING = 1e-4  # a candidate that misses the budget or the rules by this share of its length obeys them


def read_candidates(candidates: Any, data: Dataset, memory: int | None) -> FloatArray:
    """(rows, features) in the units of `data`. A value that is missing stays as it is in the row."""
    if is_frame(candidates) and set(data.feature_names or [None]) <= set(map(str, candidates.columns)):
        by_name = {str(column): column for column in candidates.columns}
        candidates = candidates[[by_name[name] for name in data.feature_names or ()]]
    if is_frame(candidates) or isinstance(candidates, Dataset):
        other = recoded(as_dataset(candidates), data.columns)
        values = as_stored(other, memory).reshape(other.features.shape)
    else:
        values = to_numpy(candidates)
    needed = tuple(data.features.shape)
    if values.ndim == 4 and values.shape != needed and np.moveaxis(values, 1, 3).shape == needed:
        values = np.moveaxis(values, 1, 3)
    shapes = [[size for size in shape if size != 1] for shape in (values.shape, needed)]
    if values.dtype.kind not in "fiub" or (
        shapes[0] != shapes[1] and values.shape != (len(data), data.n_features)
    ):
        raise InputError(
            f"{option('candidates')} has shape {values.shape} and type {values.dtype}, but must be numbers "
            f"shaped like the rows, {needed}: one point for each, in their order."
        )
    if values.shape[:1] != (len(data),):  # an axis of length 1 was added in front, or left out
        values = values.reshape(len(data), -1)

    def in_units(block: slice, divisor: float) -> FloatArray:
        rows = data.read(block)
        points = rescaled(values[block].reshape(rows.shape).astype(np.float64), data.offset, data.spread)
        return np.where(np.isfinite(points), points / divisor, rows)

    def total_change(divisor: float) -> float:
        return sum(np.abs(in_units(block, divisor) - data.read(block)).sum() for block in data.slices())

    # The points of 8-bit images may be levels or shares of white.
    divisor = 1 if data.divisor == 1 else min((1, data.divisor), key=total_change)
    return by_blocks(data, lambda block: in_units(block, divisor), memory)


def with_candidates(
    found: AccuracyResult, points: FloatArray, model: Classifier, data: Dataset, spec: Specification
) -> AccuracyResult:
    """What was `found`, and the rows that a user's points break as well, with a note on how they fared."""
    tried = _with_points(
        found, points, np.flatnonzero(_in_doubt(found).any(axis=1)), "candidate", model, data, spec
    )
    perturbation = spec.perturbation
    n_outside = n_long = 0
    for block in data.slices():
        rows, some = data.read(block), points[block]
        moved = np.abs(perturbation.project(rows, some, swaps=True) - some).max(axis=1)
        n_outside += int(np.sum(moved > _ROUNDING * np.abs(some - rows).max(axis=1)))
        n_long += int(np.sum(perturbation.length(some - rows) > (1 + _ROUNDING) * found.budget.max()))
    n_broken = int((tried.broken & ~found.broken).any(axis=1).sum())
    note = f"The candidates broke {count(n_broken, 'row')} that the search had not."
    if n_outside:
        note += f" Outside the bounds or the rules, and so tried at the nearest allowed point: {n_outside:,}."
    if n_long:
        note += f" Longer than the largest budget, and so tried shortened as well: {n_long:,}."
    return replace(tried, notes=(*tried.notes, note))


def with_transfers(
    found: AccuracyResult, other: AccuracyResult, model: Classifier, data: Dataset, spec: Specification
) -> AccuracyResult:
    """What was `found`, and the rows that the `other` model's points break as well.

    So neither model of a comparison gains from being harder to search.
    """
    if other.point is None:
        return found
    rows = np.flatnonzero((_in_doubt(found) & other.broken).any(axis=1) & (other.distance > 0))
    return _with_points(found, other.point.reshape(len(data), -1), rows, "transfer", model, data, spec)


def _in_doubt(found: AccuracyResult) -> Any:
    return ~found.broken & ~found.proved


def _with_points(
    found: AccuracyResult,
    points: FloatArray,
    rows: IntArray,
    name: str,
    model: Classifier,
    data: Dataset,
    spec: Specification,
) -> AccuracyResult:
    """Try the points of some rows, and keep those nearer than what was `found`, under this `name`."""
    if len(rows) == 0:
        return found
    assert data.labels is not None and found.point is not None and found.finished is not None
    judged = replace(spec, criterion=spec.criterion.for_accuracy(data.labels))
    kept = {key: getattr(found, key).astype(object) for key in ("status", "found_by")}
    kept |= {"distance": found.distance.copy()}
    # Points that are too many for memory are changed where they lie.
    kept["point"] = found.point if isinstance(found.point, np.memmap) else found.point.copy()
    queries, notes = found.queries.copy(), found.notes
    for block in np.array_split(rows, 1 + len(rows) * data.n_features * 8 // BLOCK_BYTES):
        columns, _ = map_rows(
            _try,
            model,
            data.take(block),
            judged,
            replace(spec.run, checkpoint=None),  # it takes a few passes a row
            failed=failed,
            piece=max(1, _PIECE_VALUES // data.n_features // (1 + len(_INSIDE) * len(found.budget))),
            label=name.capitalize() + "s",
            beside=(np.array(points[block], np.float64), block),
        )
        check_sound(found.proved_distance[block], columns["distance"])
        columns["point"] = columns["point"].reshape(len(block), *found.point.shape[1:])
        columns["found_by"] = np.full(len(block), name)
        nearer = columns["distance"] < found.distance[block]
        for key, values in kept.items():
            values[block[nearer]] = columns[key][nearer]
        queries[block] += columns["queries"]
        notes = distinct(notes, remarks(columns, model))
    return replace(
        found,
        distance=kept["distance"],
        point=kept["point"],
        status=kept["status"].astype(str),
        found_by=kept["found_by"].astype(str),
        finished=found.finished | settled(found.proved_distance, kept["distance"], spec),
        queries=queries,
        given=found.given and found.given.with_points(data, kept["point"], spec.run.memory),
        notes=notes,
    )


def _try(
    model: Classifier, x: FloatArray, spec: Specification, points: FloatArray, rows: IntArray
) -> Columns:
    """Each point as it is, and scaled to each budget, as it may be too long or only just succeed."""
    problem = Problem.of(model, x, spec.take(rows))
    steps = spec.perturbation.project(x, points, swaps=True) - x
    lengths = spec.perturbation.length(steps)[:, None]
    scales = np.outer(np.array(spec.budgets), _INSIDE).ravel() / np.where(lengths > 0, lengths, 1)
    scales = np.hstack([np.ones_like(lengths), scales])
    tries = problem.array(x[:, None] + scales[:, :, None] * steps[:, None])
    tries = problem.perturbation.project(problem.x[:, None], tries, swaps=True)
    problem.offer(tries, problem.succeeds(tries))
    return outcome(problem, np.full(len(x), ""), on_boundary=False)
