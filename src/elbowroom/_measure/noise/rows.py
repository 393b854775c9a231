"""Running a noise measurement over the rows of a dataset."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data import Dataset
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.kinds import Noise
from elbowroom._measure.noise.levels import decibels, rms
from elbowroom._measure.noise.local import localized
from elbowroom._measure.noise.settings import Answer, Settings
from elbowroom._models import Classifier, Linear
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status

RowMethod = Callable[[Classifier, FloatArray, int, Distribution, Settings], Answer]

_PIECE_ROWS = 4
_LINEAR_PIECE_ROWS = 64
_PROBE_ROWS = 16


def measure_rows(
    method: RowMethod, model: Classifier, data: Dataset, settings: Settings, label: str
) -> tuple[Columns, tuple[str, ...]]:
    """The fields of `Answer`, the prediction, and the sizes of the row and its unit noise; and notes."""
    piece = _LINEAR_PIECE_ROWS if isinstance(model, Linear) else _PIECE_ROWS
    columns, notes = map_rows(
        _measure,
        model,
        data,
        (method, settings),
        settings.run,
        failed=_failed,
        piece=max(1, min(piece, 2**17 // data.n_features)),
        label=label,
        behaviour=partial(noise_on_probes, settings.noise, data),
    )
    return columns, settings.noise._notes + notes


def noise_on_probes(noise: Noise, data: Dataset) -> list[Any]:
    """What the noise draws at some rows, which tells a covariance function by what it does."""
    rows = data.read(np.linspace(0, len(data) - 1, min(len(data), _PROBE_ROWS)).astype(np.int64))
    return [v and v.draw(np.random.default_rng(0), 1).astype(np.float32) for v in map(noise.at, rows)]


def _measure(model: Classifier, x: FloatArray, job: tuple[RowMethod, Settings]) -> Columns:
    method, settings = job
    answers, codes, sds = [], [], []
    for row in x:
        # One row at a time, since a batch may round a tied prediction the other way.
        own = int(to_numpy(model.predict(model.device.put(row[None])))[0])
        local = localized(model, row, settings)
        noise = local.noise
        answers.append(
            _blank(Status.UNDEFINED)
            if noise is None
            else method(local.model, local.x, own, noise, local.settings)
        )
        codes.append(own)
        sds.append((rms(local.x), math.nan if noise is None else noise.feature_sd))
    return _columns(model, answers, codes, sds)


def _failed(model: Classifier, x: FloatArray, job: tuple[RowMethod, Settings]) -> Columns:
    return _columns(
        model, [_blank(Status.MODEL_FAILED)] * len(x), [-1] * len(x), [(math.nan, math.nan)] * len(x)
    )


def _blank(status: Status) -> Answer:
    return Answer(math.nan, math.nan, math.nan, status)


def _columns(
    model: Classifier, answers: list[Answer], codes: list[int], sds: list[tuple[float, float]]
) -> Columns:
    figures = {
        name: np.array([getattr(a, name) for a in answers], np.float64)
        for name in ("value", "lower", "upper")
    }
    # The ends come from tests of their own, which sampling may leave just short of the estimate.
    figures["lower"] = np.minimum(figures["lower"], figures["value"])
    figures["upper"] = np.maximum(figures["upper"], figures["value"])
    return figures | {
        "status": np.array([answer.status.value for answer in answers]),
        "queries": np.array([answer.queries for answer in answers], np.int64),
        "predicted": model.decode(np.array(codes)),
        "signal": np.array(sds)[:, 0],
        "feature_sd": np.array(sds)[:, 1],
    }


def shared_fields(columns: Columns, settings: Settings, radius: Any) -> dict[str, Any]:
    """What both kinds of result take straight from the columns and the settings."""
    fields: dict[str, Any] = {
        name: columns[name] for name in ("lower", "upper", "status", "predicted", "queries")
    }
    sd = radius * np.where(radius == math.inf, 1, columns["feature_sd"])
    fields |= {"feature_sd": sd, "snr_db": decibels(columns["signal"], sd)}
    fields |= {"noise": str(settings.noise), "norm": settings.noise.norm.p, "bounds": settings.bounds}
    return (
        fields
        | {"confidence": settings.confidence, "rules": settings.rules}
        | settings.run.arguments("effort", "seed")
    )
