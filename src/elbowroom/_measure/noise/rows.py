"""Running `noise_radius` or `flip_probability` over the rows of a dataset."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import Dataset
from elbowroom._measure.noise.levels import decibels
from elbowroom._measure.noise.spec import Finding, NoiseSpec, NoisyRow
from elbowroom._models import Classifier, Differentiable, Linear, in_lockstep, rows_in_lockstep
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct

# Rows in a piece: few where each takes thousands of queries, so that workers finish together.
_PIECE_ROWS, _LINEAR_PIECE_ROWS, _PIECE_VALUES = 4, 64, 2**17


class RowJob(NamedTuple):
    """`method(row, *arguments)` finds a row's figure."""

    method: Callable[..., Finding]
    arguments: tuple[Any, ...]
    noisy: NoiseSpec
    together: int = 1  # rows whose calls of the model are joined


def measure_rows(
    job: RowJob, model: Classifier, data: Dataset, label: str
) -> tuple[Columns, tuple[str, ...]]:
    """Each row's `Finding`, its prediction, and the sizes of its signal and its unit noise; and all notes."""
    if not isinstance(model, Differentiable):  # which is asked for its scores instead
        job = job._replace(together=rows_in_lockstep(model, data))
    piece = _LINEAR_PIECE_ROWS if isinstance(model, Linear) else _PIECE_ROWS
    columns, notes = map_rows(
        _measure,
        model,
        data,
        job,
        job.noisy.spec.run,
        failed=_failed,
        piece=max(job.together, min(piece, _PIECE_VALUES // data.n_features)),
        label=label,
        behaviour=partial(job.noisy.behaviour, data),
    )
    return columns, distinct(data.notes, model.notes, job.noisy.notes, notes)


def _measure(model: Classifier, x: FloatArray, job: RowJob) -> Columns:
    def measure(model: Classifier, given: FloatArray) -> tuple[NoisyRow, Any, Finding]:
        row = NoisyRow(model, given, job.noisy)
        row.answer = model.predict(model.device.put(given[None]))  # here, as no cached property may pause
        answer = to_numpy(row.answer)
        if row.noise is None:
            return row, answer, Finding.single(math.nan, Status.UNDEFINED)
        return row, answer, job.method(row, *job.arguments)

    rows, answers, findings = zip(*in_lockstep(measure, model, list(x), job.together), strict=True)
    return _columns(list(findings)) | {
        "predicted": model.decode(np.concatenate(answers)),
        "signal": np.array([job.noisy.signal.rms(row.given, row.free) for row in rows]),
        "feature_sd": np.array([math.nan if row.noise is None else row.noise.feature_sd for row in rows]),
    }


def _failed(model: Classifier, x: FloatArray, job: RowJob) -> Columns:
    unknown = np.full(len(x), np.nan)
    columns = _columns([Finding.single(math.nan, Status.MODEL_FAILED)] * len(x))
    return columns | {"predicted": model.unanswered(len(x)), "signal": unknown, "feature_sd": unknown}


def _columns(findings: list[Finding]) -> Columns:
    value, lower, upper = np.array([(f.value, f.lower, f.upper) for f in findings], np.float64).T
    return {
        "value": value,
        # The ends come from tests of their own, which sampling may leave just short of the estimate.
        "lower": np.minimum(lower, value),
        "upper": np.maximum(upper, value),
        "status": np.array([finding.status.value for finding in findings]),
        "queries": np.array([finding.queries for finding in findings], np.int64),
    }


def shared_fields(columns: Columns, noisy: NoiseSpec, radius: Any) -> dict[str, Any]:
    """The fields that both kinds of result have."""
    spec = noisy.spec
    sd = radius * np.where(radius == math.inf, 1, columns["feature_sd"])
    return {
        **{name: columns[name] for name in ("lower", "upper", "status", "predicted", "queries")},
        "feature_sd": sd,
        "snr_db": decibels(columns["signal"], sd),
        "centre": noisy.signal.centred,
        "noise": str(noisy.noise),
        "norm": noisy.noise.norm.p,
        "bounds": spec.perturbation.bounds,
        "rules": spec.perturbation.rules,
        "criterion": spec.criterion,
        "confidence": spec.confidence,
        **spec.run.arguments("effort", "seed"),
    }
