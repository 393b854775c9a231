"""`noise_accuracy`: how often a model is right under random noise of given levels."""

import math
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import Numbers, probability
from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, to_numpy
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError, option, warn
from elbowroom._files import PathLike
from elbowroom._measure.noise.accuracy_result import NoiseAccuracyResult
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.levels import UNITS, Levels, decibels, rms
from elbowroom._measure.noise.local import localized
from elbowroom._measure.noise.rows import noise_on_probes
from elbowroom._measure.noise.settings import Settings
from elbowroom._models import Classifier, answers_or, bind, low_accuracy
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import FeaturesLike
from elbowroom._spec.space import movable_cells
from elbowroom._specify import specify
from elbowroom._statistics import median
from elbowroom._style import enumerated

_DRAWS = 28_000  # for each level, over all rows: 0.5 / sqrt(28,000) keeps their standard error under 0.003
_BATCH_VALUES = 2**20


def noise_accuracy(
    model: Any,
    x: Any,
    labels: Any = None,
    *,
    snr_db: Numbers | None = None,
    noise_sd: Numbers | None = None,
    radius: Numbers | None = None,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    fall: float = 0.05,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> NoiseAccuracyResult:
    """P(model(x + a v) = label), over the rows x and over v drawn from `noise`, at each level a.

    Give the levels in one of three ways. Every level scales the same draws, and so does any other model
    that is measured on the same rows with the same seed.

    Args:
        model: A classifier, in any form that `load_model` describes. Labels are enough.
        x: Rows, as an array or a `Dataset`.
        labels: One for each row. A `Dataset` brings its own.
        snr_db: Signal-to-noise ratios, in decibels: each row's mean square over that of its noise.
        noise_sd: The noise's standard deviation in each feature, or their root mean square if they differ.
        radius: The scale a itself. Radius 1 is a `RecordedNoise` or a `ChannelNoise` as it was given.
        noise: Its kind, which sets its shape but not its level.
        bounds: (lower, upper). Noisy inputs are clipped only if these are given.
        fall: The loss of accuracy whose level the summary gives; see `NoiseAccuracyResult.level_at`.
        confidence: Of the intervals, which allow for the choice of both rows and draws.
        effort: Multiplies the draws, which are 28,000 a level over all rows, and at least one a row.
        features, seed, device, client, checkpoint: As for `noise_radius`.

    Returns:
        A `NoiseAccuracyResult`, whose `accuracy`, `lower` and `upper` have one value for each level.

    >>> from elbowroom import LinearModel
    >>> x, labels = [[-1.0], [1.0]] * 50, [0, 1] * 50
    >>> noise_accuracy(LinearModel([1.0]), x, labels, snr_db=[20, 3]).accuracy.round(2).tolist()
    [1.0, 0.92]
    """
    if (levels := Levels.of(snr_db, noise_sd, radius)) is None:
        raise InputError(f"The noise needs a level. Pass one of {enumerated([*map(option, UNITS)])}.")
    data, spec = specify(
        [model],
        x,
        labels,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but accuracy needs one for each row.")
    settings = Settings.of(data, spec, noise, probability("fall", fall))
    classifier = bind(model, data, spec.run.device)
    return measure_noise_accuracy(classifier, data, settings, levels, settings.target)


def measure_noise_accuracy(
    model: Classifier, data: Dataset, settings: Settings, levels: Levels, fall: float = 0.05
) -> NoiseAccuracyResult:
    assert data.labels is not None
    run = settings.run
    job = _Job(settings, levels, math.ceil(run.effort * _DRAWS / len(data)))
    columns, notes = map_rows(
        _measure,
        model,
        data,
        job,
        run,
        failed=_failed,
        piece=max(1, _BATCH_VALUES // data.n_features // job.draws),
        label="Accuracy under noise",
        beside=(np.arange(len(data)), data.labels),
        behaviour=lambda: noise_on_probes(settings.noise, data),
    )
    if (columns["status"] == Status.UNDEFINED).all():
        raise InputError(f"The noise ({settings.noise}) is undefined, or has nothing to move, in every row.")
    if refusal := next(filter(None, columns["refusal"].tolist()), ""):
        notes += (
            warn(
                f"The model refused some noisy rows, which count as wrong. {refusal.rstrip('.')}. If it "
                "takes only a range of values, clip the noise to that."
            ),
        )
    sd = columns["radius"] * columns["feature_sd"][:, None]
    by_row = {"radius": columns["radius"], "noise_sd": sd, "snr_db": decibels(columns["signal"][:, None], sd)}
    typical: dict[str, Any] = {unit: np.array([*map(median, v.T)]) for unit, v in by_row.items()}
    typical[levels.unit] = levels.values
    return NoiseAccuracyResult(
        **typical,
        unit=levels.unit,
        right=columns["right"],
        correct=columns["correct"],
        classes=model.classes_of(data, columns["predicted"]),
        status=columns["status"],
        draws=job.draws,
        noise=str(settings.noise),
        bounds=settings.bounds,
        rules=settings.rules,
        fall=fall,
        confidence=settings.confidence,
        effort=run.effort,
        method="sampled",
        seed=run.seed,
        notes=distinct(
            data.notes, model.notes, settings.noise._notes, notes, low_accuracy(model, columns["correct"])
        ),
    )


class _Job(NamedTuple):
    settings: Settings
    levels: Levels
    draws: int  # for each row


def _measure(model: Classifier, x: FloatArray, job: _Job, places: IntArray, labels: LabelArray) -> Columns:
    settings, levels, draws = job
    clean, refusals = to_numpy(model.predict(x)), [""]
    correct = _right(model, clean[:, None], labels)[:, 0]
    local = [localized(model, row, settings) for row in x]
    signal = np.array([rms(row.x) for row in local])
    sd = np.array([row.noise.feature_sd if row.noise else np.nan for row in local])
    radius = np.array([*map(levels.radii, signal, sd)])
    radius[np.isnan(sd)] = np.nan
    rows = np.flatnonzero(~np.isnan(radius).any(axis=1))
    # By place and not by value, as equal rows with equal draws would not be independent.
    sources = [(local[i].noise, np.random.default_rng([settings.run.seed, places[i]])) for i in rows]
    free, hits = movable_cells(settings.rules, x[rows]), np.zeros(radius[rows].shape)
    block = max(1, _BATCH_VALUES // x.shape[1])
    for start in range(0, draws if len(rows) else 0, block):
        v = _drawn(sources, free, min(block, draws - start), settings)
        for level, scale in enumerate(radius[rows].T):
            points = x[rows, None] + scale[:, None, None] * v
            if box := settings.bounds:
                np.clip(points, box.lower, box.upper, out=points, where=free[:, None])
            codes, refusal = answers_or(-1, model.predict, points.reshape(-1, x.shape[1]), x[rows[0]])
            hits[:, level] += _right(model, codes.reshape(v.shape[:2]), labels[rows]).sum(axis=1)
            refusals.append(refusal)
    right = np.full(radius.shape, np.nan)
    right[rows] = hits / draws
    return {
        "right": right,
        "correct": correct,
        "predicted": model.decode(clean),
        "status": np.where(np.isnan(right[:, 0]), Status.UNDEFINED, Status.ESTIMATE),
        "radius": radius,
        "feature_sd": sd,
        "signal": signal,
        "refusal": np.full(len(x), next(filter(None, refusals), "")),
    }


def _drawn(
    sources: list[tuple[Distribution | None, np.random.Generator]],
    free: BoolArray,
    n: int,
    settings: Settings,
) -> FloatArray:
    """(rows, n, features): noise of radius 1, in the data's units."""
    v = np.zeros((len(free), n, free.shape[1]))
    for block, (noise, rng), cells in zip(v, sources, free, strict=True):
        assert noise is not None
        block[:, slice(None) if cells.all() else cells] = noise.draw(rng, n)
    return v if settings.rules is None else v * settings.rules.unit


def _right(model: Classifier, codes: IntArray, labels: LabelArray) -> BoolArray:
    """Whether each of (rows, draws) class codes agrees with its row's label."""
    span = codes.max() + 2
    pairs, inverse = np.unique(np.arange(len(codes))[:, None] * span + codes + 1, return_inverse=True)
    right = model.is_right(model.decode(pairs % span - 1), labels[pairs // span])
    if right is None:
        raise InputError(f"The labels are not classes of {model.name}, so it has no accuracy.")
    return right[inverse].reshape(codes.shape) & (codes >= 0)


def _failed(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    blank: dict[str, Any] = {
        "correct": False,
        "predicted": None,
        "status": Status.MODEL_FAILED,
        "refusal": "",
    }
    blank |= {"feature_sd": np.nan, "signal": np.nan}
    wrong = np.zeros((len(x), len(job.levels.values)))
    return {name: np.full(len(x), v) for name, v in blank.items()} | {
        "right": wrong,
        "radius": np.nan * wrong,
    }
