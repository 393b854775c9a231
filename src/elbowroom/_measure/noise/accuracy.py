"""`noise_accuracy`: how often a model is right under random noise of given levels."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import Numbers, probability
from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, to_numpy
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError, option, warn
from elbowroom._files import PathLike
from elbowroom._measure.accuracy_result import check_balanced
from elbowroom._measure.expected_accuracy import torch_seeded
from elbowroom._measure.noise.accuracy_result import NoiseAccuracyResult
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.levels import UNITS, Levels, decibels
from elbowroom._measure.noise.spec import NoiseSpec, NoisyRow, is_blank
from elbowroom._models import Classifier, answers_or, bind, low_accuracy
from elbowroom._parallel import Columns, map_rows
from elbowroom._results.result import Status, distinct
from elbowroom._spec import FeaturesLike
from elbowroom._specify import answers_at_random, specify
from elbowroom._statistics import median, number_copies, row_generator
from elbowroom._style import enumerated, percent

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
    centre: bool | None = None,
    balanced: bool = False,
    fall: float = 0.05,
    confidence: float = 0.95,
    effort: float = 1.0,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> NoiseAccuracyResult:
    """P(the model is right at x + a v), over the rows x and over v drawn from `noise`, at each level a.

    Give the levels in one of three ways. Every level scales the same draws, and so does any other model
    that is measured on the same rows with the same seed. A row's draws follow from the seed and its values,
    whatever its position. The other rows only set how many it gets.

    Args:
        model: A model, in any form that `load_model` describes. Labels are enough.
        x: Rows, as an array or a `Dataset`.
        labels: One for each row. A `Dataset` brings its own.
        snr_db: Signal-to-noise ratios, in decibels: each row's mean square over that of its noise.
            Rescaling comes first, fixed features are left out, and a row of zeros gets no noise.
        noise_sd: The noise's standard deviation in each feature, or their root mean square if they differ.
        radius: The scale a itself. Radius 1 is a `RecordedNoise` or a `ChannelNoise` as it was given.
        noise: Its kind, which sets its shape but not its level.
        bounds: (lower, upper), to which noisy inputs are clipped. 8-bit images get (0, 1); pass
            (-inf, inf) to lift that.
        centre: Whether the signal's power leaves out its offset: each column's mean in a table, and each
            channel's mean in a trace. By default it does for a table in spreads. Other rows that are nearly
            all offset, and are no images, are refused with `snr_db` until this says which is meant.
        balanced: Let each class weigh the same, rather than each row.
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
    fall = probability("fall", fall)
    levels = Levels.of(snr_db, noise_sd, radius)
    if levels is None:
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
        random=True,
    )
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, but accuracy needs one for each row.")
    check_balanced(balanced, spec.criterion)
    noisy = NoiseSpec.of(data, spec, noise, centre)
    noisy.signal.require_settled(levels)
    classifier = bind(model, data, spec.run.device)
    return measure_noise_accuracy(classifier, data, noisy, levels, fall, balanced, answers_at_random(model))


class _Job(NamedTuple):
    noisy: NoiseSpec
    levels: Levels
    draws: int  # for each row


def measure_noise_accuracy(
    model: Classifier,
    data: Dataset,
    noisy: NoiseSpec,
    levels: Levels,
    fall: float = 0.05,
    balanced: bool = False,
    is_random: bool = False,
) -> NoiseAccuracyResult:
    assert data.labels is not None
    spec = noisy.spec
    job = _Job(noisy, levels, math.ceil(spec.run.effort * _DRAWS / len(data)))
    clusters = number_copies(data)
    twins, streams = _twins(clusters, data.labels)
    columns, notes = map_rows(
        _measure_random if is_random else _measure,
        model,
        data,
        job,
        spec.run,
        failed=_failed,
        piece=max(1, _BATCH_VALUES // data.n_features // job.draws),
        label="Accuracy under noise",
        beside=(streams, data.labels),
        behaviour=partial(noisy.behaviour, data),
    )
    if (columns["status"] == Status.UNDEFINED).all():
        raise InputError(f"The noise ({noisy.noise}) is undefined, or has nothing to move, in every row.")
    notes += _refusal_notes(columns) + low_accuracy(model, columns["correct"])
    pooled = [np.bincount(twins, shares) / np.bincount(twins) for shares in columns["right"].T]
    return NoiseAccuracyResult(
        **_in_every_unit(levels, columns),
        unit=levels.unit,
        right=np.transpose(pooled)[twins],
        correct=columns["correct"],
        clean_right=columns["clean_right"] if is_random else None,
        classes=model.classes_of(data, columns["predicted"]),
        status=columns["status"],
        clusters=clusters,
        draws=job.draws,
        noise=str(noisy.noise),
        bounds=spec.perturbation.bounds,
        rules=spec.perturbation.rules,
        criterion=spec.criterion,
        centre=noisy.signal.centred,
        balanced=bool(balanced),
        fall=fall,
        confidence=spec.confidence,
        effort=spec.run.effort,
        method="sampled",
        seed=spec.run.seed,
        notes=distinct(data.notes, model.notes, noisy.notes, notes),
    )


def _twins(clusters: IntArray, labels: LabelArray) -> tuple[IntArray, IntArray]:
    """A number that rows share if their values and labels are equal, and how many such rows precede each.

    Twins draw from streams of their own and then pool their draws. So repeating rows adds no error, and
    their order does not matter.
    """
    label_numbers = np.unique(labels, return_inverse=True)[1].reshape(len(labels), -1)
    twins = np.unique(np.column_stack([clusters, label_numbers]), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(twins, kind="stable")
    earlier = np.empty_like(twins)
    earlier[order] = np.arange(len(twins)) - np.searchsorted(twins[order], twins[order])
    return twins, earlier


def _in_every_unit(levels: Levels, columns: Columns) -> dict[str, Any]:
    """The levels as they were given, and their medians over the rows in the other units."""
    sd = columns["radius"] * columns["feature_sd"][:, None]
    by_row = {"radius": columns["radius"], "noise_sd": sd, "snr_db": decibels(columns["signal"][:, None], sd)}
    medians = {unit: np.array([median(level) for level in values.T]) for unit, values in by_row.items()}
    return medians | {levels.unit: levels.values}


def _refusal_notes(columns: Columns) -> tuple[str, ...]:
    causes = columns["refusal"][columns["refusal"] != ""]
    if len(causes) == 0:
        return ()
    message = (
        f"The model refused some noisy rows, up to {percent(columns['refused'].mean(axis=0).max())} of a "
        f"level's, which count as wrong. {causes[0].rstrip('.')}. If it takes only a range of values, "
        "clip the noise to that. If it was out of service, run this again: no checkpoint keeps those rows."
    )
    return (warn(message),)


def _measure(model: Classifier, x: FloatArray, job: _Job, streams: IntArray, labels: LabelArray) -> Columns:
    clean = to_numpy(model.predict(x))
    correct = _is_right(model, clean, labels)
    rows = [NoisyRow(model, given, job.noisy) for given in x]
    signal = np.array([job.noisy.signal.rms(row.given, row.free) for row in rows])
    feature_sd = np.array([np.nan if row.noise is None else row.noise.feature_sd for row in rows])
    radius = np.array([job.levels.radii(*sizes) for sizes in zip(signal, feature_sd, strict=True)])
    radius[np.isnan(feature_sd)] = np.nan
    undefined = np.isnan(radius).any(axis=1)
    kept = np.flatnonzero(~undefined)

    in_units = x / job.noisy.signal.unit  # so that dollars and thousands of dollars get the same draws
    generators = [row_generator(job.noisy.spec.run.seed, in_units[i], int(streams[i])) for i in kept]
    right, refused = np.zeros((2, *radius.shape))
    refusals = []
    block = max(1, _BATCH_VALUES // x.shape[1])
    for start in range(0, job.draws if len(kept) else 0, block):
        size = min(block, job.draws - start)
        draws = [rows[i].draw(rng, size) for i, rng in zip(kept, generators, strict=True)]
        owner = np.repeat(kept, size)
        for level, scales in enumerate(radius.T):
            points = np.concatenate(
                [rows[i].with_noise(scales[i] * v) for i, v in zip(kept, draws, strict=True)]
            )
            answers, refusal = answers_or(model.blank, model.predict, points, x[kept[0]])
            # Judging an answer is slow, and most are the row's own.
            changed = (answers != clean[owner]).reshape(len(owner), -1).any(axis=1)
            hits = correct[owner]
            if changed.any():
                hits[changed] = _is_right(model, answers[changed], labels[owner[changed]])
            right[:, level] += np.bincount(owner, hits, len(x))
            refused[:, level] += np.bincount(owner, is_blank(model, answers), len(x))
            if refusal:
                refusals.append(refusal)
    right[undefined] = np.nan
    return {
        "right": right / job.draws,
        "refused": refused / job.draws,
        "refusal": np.full(len(x), refusals[0] if refusals else ""),
        "correct": correct,
        "clean_right": correct.astype(np.float64),
        "predicted": model.decode(clean),
        "status": np.where(undefined, Status.UNDEFINED, Status.ESTIMATE),
        "radius": radius,
        "feature_sd": feature_sd,
        "signal": signal,
    }


def _measure_random(
    model: Classifier, x: FloatArray, job: _Job, streams: IntArray, labels: LabelArray
) -> Columns:
    """For a model that answers at random, accuracy without noise is sampled too, as a level of radius 0."""
    silent = job._replace(levels=Levels("radius", np.zeros(1)))
    with torch_seeded(row_generator(job.noisy.spec.run.seed, x[0], int(streams[0]))):
        columns = _measure(model, x, job, streams, labels)
        clean_right = _measure(model, x, silent, streams, labels)["right"][:, 0]
    return columns | {"clean_right": clean_right, "correct": clean_right > 0.5}


def _is_right(model: Classifier, answers: Any, labels: LabelArray) -> BoolArray:
    right = model.is_right(model.decode(answers), labels)
    if right is None:
        raise InputError(f"The labels are not classes of {model.name}, so it has no accuracy.")
    return right & ~is_blank(model, answers)


def _failed(model: Classifier, x: FloatArray, job: _Job) -> Columns:
    shape = (len(x), len(job.levels.values))
    return {
        "right": np.zeros(shape),
        "refused": np.zeros(shape),
        "refusal": np.full(len(x), ""),
        "correct": np.zeros(len(x), bool),
        "clean_right": np.zeros(len(x)),
        "predicted": model.unanswered(len(x)),
        "status": np.full(len(x), Status.MODEL_FAILED),
        "radius": np.full(shape, np.nan),
        "feature_sd": np.full(len(x), np.nan),
        "signal": np.full(len(x), np.nan),
    }
