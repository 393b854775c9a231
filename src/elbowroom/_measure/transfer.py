"""Try one model's adversarial points on another, so that neither gains from being harder to search."""

from dataclasses import replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._measure.accuracy_result import AccuracyResult
from elbowroom._measure.changes import Given
from elbowroom._measure.outcome import check_sound, failed, outcome
from elbowroom._models import Classifier
from elbowroom._parallel import Columns, map_rows
from elbowroom._problem import Problem
from elbowroom._spec import Specification

TRANSFER = "transfer"
_PIECE_VALUES = 2**20
_INSIDE = 1 - 1e-4  # of a budget, so that rounding to the model's precision keeps a point within it


def with_transfers(
    found: AccuracyResult, other: AccuracyResult, model: Classifier, data: Dataset, spec: Specification
) -> AccuracyResult:
    """What was `found` for `model`, and the rows that the `other` model's points break as well."""
    doubtful = ~found.broken & ~found.proved
    rows = np.flatnonzero((doubtful & other.broken).any(axis=1) & (other.distance > 0))
    if found.point is None or other.point is None or len(rows) == 0:
        return found
    assert data.labels is not None
    judged = replace(spec, criterion=spec.criterion.for_accuracy(data.labels))
    columns, _ = map_rows(
        _try,
        model,
        data.take(rows),
        judged,
        spec.run,
        failed=failed,
        piece=max(1, _PIECE_VALUES // data.n_features // (1 + len(found.budget))),
        label="Transfer",
        beside=(other.point.reshape(len(data), -1)[rows], rows),
    )
    columns["point"] = columns["point"].reshape(len(rows), *data.sample_shape)
    check_sound(found.proved_distance[rows], columns["distance"])
    nearer, changed = columns["distance"] < found.distance[rows], {}
    for name in ("distance", "point", "status", "found_by"):
        held = getattr(found, name)
        changed[name] = held.astype(np.promote_types(held.dtype, columns[name].dtype))
        changed[name][rows[nearer]] = columns[name][nearer]
    queries = found.queries + np.bincount(rows, columns["queries"], len(data)).astype(np.int64)
    return replace(found, **changed, queries=queries, given=Given.of(data, changed["point"]))


def _try(
    model: Classifier, x: FloatArray, spec: Specification, points: FloatArray, rows: IntArray
) -> Columns:
    """Each point as it is, and stretched to each budget, as it may only just cross its own boundary."""
    problem = Problem.of(model, x, spec.take(rows))
    stretches = _INSIDE * np.array(spec.budgets) / spec.perturbation.length(points - x)[:, None]
    stretched = x[:, None] + stretches[:, :, None] * (points - x)[:, None]
    tries = problem.array(np.concatenate([points[:, None], stretched], axis=1))
    tries = problem.perturbation.project(problem.x[:, None], tries, swaps=True)
    problem.offer(tries, problem.succeeds(tries))
    return outcome(problem, np.full(len(x), TRANSFER), on_boundary=False)
