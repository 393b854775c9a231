"""How much random noise each input survives."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arguments import probability, whole
from elbowroom._arrays import FloatArray
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError, option, warn
from elbowroom._files import PathLike
from elbowroom._measure.noise.closed_form.linear import linear_radius
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.result import NoiseResult
from elbowroom._measure.noise.rows import measure_rows, shared_fields
from elbowroom._measure.noise.sampling.sampled import (
    LEAST_QUERIES,
    query_budget,
    sampled_radius,
    uses_gradients,
)
from elbowroom._measure.noise.settings import Answer, Settings
from elbowroom._models import Classifier, Linear, bind
from elbowroom._results.result import Status
from elbowroom._spec import FeaturesLike
from elbowroom._specify import specify
from elbowroom._statistics import draws_for_quantile
from elbowroom._style import count, percent

_RAREST = 1e-12
_FRESH_SHARE = 0.7  # of a row's queries, at least, are fresh draws near the radius


def noise_radius(
    model: Any,
    x: Any,
    *,
    noise: Noise = Gaussian(),  # noqa: B008 - frozen
    flip_probability: float = 0.015,
    bounds: BoundsLike = None,
    features: FeaturesLike = None,
    confidence: float = 0.95,
    method: str = "auto",
    effort: float = 1.0,
    check_rows: int = 3,
    seed: int = 0,
    device: Any = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
) -> NoiseResult:
    """r(x) = inf {a >= 0 : P(label(x + a v) != label(x)) >= flip_probability}, for v drawn from `noise`.

    `x` is (n, ...), and the result's arrays are (n,). This is the robustness to noise of Franceschi,
    Fawzi and Fawzi (2018). A row's result depends on the seed and its values, not on the other rows.

    Args:
        model: A classifier, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        noise: The distribution of v.
        flip_probability: How often the noise must change the prediction.
        bounds: (lower, upper). If given, noisy inputs are clipped to them.
        features: A `Features`. Noise then moves only the numbers that are not frozen, each in its unit.
        confidence: Of each row's interval.
        method: "auto" computes the radius from a linear model's weights where it can, and else is
            "importance": draws shifted towards the boundary, which gradients or labels locate. "plain"
            uses unshifted draws, whose interval is distribution-free. "fast" predicts from 500 queries
            at most.
        effort: Multiplies the queries a row: 8,000 without gradients, and with them about 3,000 on
            average, since a row stops once its interval is narrow. It never takes them below the few hundred
            that an interval needs.
        check_rows: With "fast", how many rows are also measured in full, to report its error.
        seed: Fixes the draws.
        device: A torch device on which to draw the noise and run the model.
        client: A Dask client to spread the rows over.
        checkpoint: A folder in which finished rows are kept, so that the same call resumes.

    Returns:
        A `NoiseResult`, with each row's radius, interval and status.

    >>> from elbowroom import LinearModel
    >>> noise = Gaussian([0.8, 0.2])
    >>> noise_radius(LinearModel([0.6, -0.8]), [[2, -1]], noise=noise, flip_probability=0.15).radius.round(4)
    array([2.9919])
    """
    level = probability("flip_probability", flip_probability)
    check_rows = whole("check_rows", check_rows, least=0)
    data, spec = specify(
        [model],
        x,
        bounds=bounds,
        features=features,
        confidence=confidence,
        effort=effort,
        seed=seed,
        device=device,
        client=client,
        checkpoint=checkpoint,
    )
    settings = Settings.of(data, spec, noise, level, method)
    return measure_radius(bind(model, data, spec.run.device), data, settings, check_rows)


def measure_radius(classifier: Classifier, data: Dataset, settings: Settings, check_rows: int) -> NoiseResult:
    method, seed = settings.method, settings.run.seed
    columns, notes = measure_rows(_row, classifier, data, settings, "Noise radius")
    radius, status = columns["value"], columns["status"]

    predicted = np.flatnonzero(status == Status.PREDICTED)
    checked = np.sort(np.random.default_rng(seed).permutation(predicted)[:check_rows])
    checked_radius = np.zeros(0)
    if len(checked):
        full = replace(settings, method="auto", run=replace(settings.run, checkpoint=None))
        checked_radius = measure_rows(_row, classifier, data.take(checked), full, "Noise check")[0]["value"]

    if unresolved := np.sum((status == Status.UPPER_BOUND) & (_plain_draws(settings) > columns["queries"])):
        cause = f"On {count(unresolved, 'row')} the gradients do not lead to the flips."
        notes += (warn(f"{cause} {_too_few(classifier, settings)}"),)
    sampled = (columns["queries"] > 1).any()
    return NoiseResult(
        **shared_fields(columns, settings, radius),
        radius=radius,
        flip_probability=settings.target,
        checked_rows=checked,
        checked_radius=checked_radius,
        method=("importance" if method == "auto" else method) if sampled else "linear",
        notes=(*data.notes, *classifier.notes, *notes),
    )


def _row(model: Classifier, x: FloatArray, own: int, noise: Distribution, settings: Settings) -> Answer:
    closed = settings.bounds is None and settings.method in ("auto", "fast")
    if closed and isinstance(model, Linear) and (answer := linear_radius(model, x, own, noise, settings)):
        return answer
    return sampled_radius(model, x, own, noise, _supported(model, settings))


def _supported(model: Classifier, settings: Settings) -> Settings:
    """A low effort is raised to the least that can give a radius, as long as the default one could."""
    least = LEAST_QUERIES
    if not uses_gradients(model, settings.method) or settings.target > 0.5:
        least = max(least, math.ceil(_plain_draws(settings) / _FRESH_SHARE))
    elif settings.target < _RAREST:
        raise InputError(
            f"{option('flip_probability')} is {settings.target:g}, but sampling reaches only {_RAREST:g}."
        )
    if (effort := least / query_budget(model, settings.method)) <= settings.run.effort * (1 + 1 / least):
        return settings
    if effort > 1:
        raise InputError(_too_few(model, settings))
    return replace(settings, run=replace(settings.run, effort=effort))


def _plain_draws(settings: Settings) -> int:
    return draws_for_quantile(settings.target, settings.confidence)


def _too_few(model: Classifier, settings: Settings) -> str:
    needed = _plain_draws(settings)
    effort = needed / (_FRESH_SHARE * query_budget(model, settings.method))
    return (
        f"Without the help of gradients, a flip probability of {settings.target:g} at "
        f"{percent(settings.confidence, 0)} confidence needs at least {needed:,.12g} draws a row. Pass an "
        f"effort of {math.ceil(10 * effort) / 10:g} or more, or a less extreme flip probability."
    )
