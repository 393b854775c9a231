"""How much random noise each input survives."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from elbowroom._arguments import choice, probability, whole
from elbowroom._data import BoundsLike, Dataset
from elbowroom._errors import InputError, option, warn
from elbowroom._files import PathLike
from elbowroom._measure.noise.closed_form.linear import linear_radius
from elbowroom._measure.noise.kinds import Gaussian, Noise
from elbowroom._measure.noise.result import NoiseResult
from elbowroom._measure.noise.rows import RowJob, measure_rows, shared_fields
from elbowroom._measure.noise.sampling.sampled import QUERIES, query_budget, sampled_radius, uses_gradients
from elbowroom._measure.noise.spec import Finding, NoiseSpec, NoisyRow
from elbowroom._models import Classifier, bind
from elbowroom._results.result import Status
from elbowroom._spec import FeaturesLike
from elbowroom._specify import specify
from elbowroom._statistics import draws_for_quantile
from elbowroom._style import count, percent

_METHODS = ("auto", "importance", "plain", "fast")
_RAREST = 1e-12  # the least flip probability that importance sampling reaches
_FRESH_SHARE = 0.7  # of a row's queries, at least, are fresh draws near the radius


class RadiusOptions(NamedTuple):
    """The arguments of `noise_radius` that are its own."""

    flip_probability: float
    method: str = "auto"
    check_rows: int = 0

    @staticmethod
    def of(flip_probability: float, method: str, check_rows: int) -> "RadiusOptions":
        return RadiusOptions(
            probability("flip_probability", flip_probability),
            choice("method", method, _METHODS),
            whole("check_rows", check_rows, least=0),
        )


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
    """r(x) = inf {a >= 0 : P(the prediction at x + a v differs from that at x) >= flip_probability}.

    v is drawn from `noise`. This is the robustness to noise of Franceschi, Fawzi and Fawzi (2018). For a
    regressor, a prediction differs if it moves by more than the model's tolerance. A row's radius
    depends on the seed and its values, not on the other rows.

    A linear model's rarest flip probabilities are computed to within 5%. If the model refuses a draw within
    a row's radius, the row's status is "model failed".

    Args:
        model: A model, in any form that `load_model` describes.
        x: Rows, as an array or a `Dataset`.
        noise: The distribution of v.
        flip_probability: How often the noise must change the prediction.
        bounds: (lower, upper), to which noisy inputs are clipped. 8-bit images get (0, 1); pass
            (-inf, inf) to lift that.
        features: A `Features`. Noise then moves only the numbers that are not frozen, each in its unit,
            and a covariance is cut to those.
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
    options = RadiusOptions.of(flip_probability, method, check_rows)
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
    noisy = NoiseSpec.of(data, spec, noise)
    return measure_radius(bind(model, data, spec.run.device), data, noisy, options)


def measure_radius(model: Classifier, data: Dataset, noisy: NoiseSpec, options: RadiusOptions) -> NoiseResult:
    level = options.flip_probability
    method = options.method if noisy.noise._smooth else "plain"
    columns, notes = measure_rows(RowJob(_row_radius, (level, method), noisy), model, data, "Noise radius")

    predicted = np.flatnonzero(columns["status"] == Status.PREDICTED)
    checked = np.sort(np.random.default_rng(noisy.spec.run.seed).permutation(predicted)[: options.check_rows])
    checked_radius = np.zeros(0)
    if len(checked):
        unsaved = replace(noisy.spec, run=replace(noisy.spec.run, checkpoint=None))
        job = RowJob(_row_radius, (level, "auto"), replace(noisy, spec=unsaved))
        checked_radius = measure_rows(job, model, data.take(checked), "Noise check")[0]["value"]

    too_few = columns["queries"] < draws_for_quantile(level, noisy.spec.confidence)
    unresolved = np.sum((columns["status"] == Status.UPPER_BOUND) & too_few)
    if unresolved:
        cause = f"On {count(unresolved, 'row')} the gradients do not lead to the flips."
        notes += (warn(f"{cause} {_more_effort(model, level, method, noisy.spec.confidence)}"),)
    if not (columns["queries"] > 1).any():
        method = "linear"
    return NoiseResult(
        **shared_fields(columns, noisy, columns["value"]),
        radius=columns["value"],
        flip_probability=level,
        checked_rows=checked,
        checked_radius=checked_radius,
        method="importance" if method == "auto" else method,
        notes=notes,
    )


def _row_radius(row: NoisyRow, level: float, method: str) -> Finding:
    finding = linear_radius(row, level) if method in ("auto", "fast") else None
    if finding is None:
        return sampled_radius(row, level, method, _effort(row, level, method))
    return finding


def _effort(row: NoisyRow, level: float, method: str) -> float:
    """A low effort is raised to the least that can give a radius, as long as the default one could."""
    least_queries = QUERIES.least
    if not uses_gradients(row.model, method) or level > 0.5:
        draws = draws_for_quantile(level, row.spec.confidence)
        least_queries = max(least_queries, math.ceil(draws / _FRESH_SHARE))
    elif level < _RAREST:
        raise InputError(f"{option('flip_probability')} is {level:g}, but sampling reaches only {_RAREST:g}.")
    needed = least_queries / query_budget(row.model, method)
    if needed <= row.spec.run.effort * (1 + 1 / least_queries):
        return row.spec.run.effort
    if needed > 1:
        raise InputError(_more_effort(row.model, level, method, row.spec.confidence))
    return needed


def _more_effort(model: Classifier, level: float, method: str, confidence: float) -> str:
    draws = draws_for_quantile(level, confidence)
    effort = draws / (_FRESH_SHARE * query_budget(model, method))
    return (
        f"Without the help of gradients, a flip probability of {level:g} at {percent(confidence, 0)} "
        f"confidence needs at least {draws:,.12g} draws a row. Pass an effort of "
        f"{math.ceil(10 * effort) / 10:g} or more, or a less extreme flip probability."
    )
