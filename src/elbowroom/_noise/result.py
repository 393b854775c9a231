"""The results of `noise_radius` and `flip_probability`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray, TextArray
from elbowroom._dataset import Bounds
from elbowroom._result import Result, Status, Table, caveats, ranked_rows
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent
from elbowroom._threat import Rules, said

_CAVEATS = {
    Status.RAYS_RETURN: "more noise can restore the prediction, which widens the interval",
    Status.UPPER_BOUND: "the draws give only an upper bound",
    Status.NOT_FOUND: "no scale tried flips the prediction that often; the radius counts as infinite",
    Status.UNDEFINED: "the noise is undefined",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _UnderNoise(Result):
    """One figure for each row, with its interval."""

    _COLUMNS: ClassVar[tuple[str, ...]] = ("lower", "upper", "feature_sd", "status", "predicted", "queries")
    lower: FloatArray
    upper: FloatArray
    feature_sd: FloatArray
    status: TextArray
    predicted: LabelArray
    queries: IntArray
    noise: str
    norm: float
    bounds: Bounds | None
    confidence: float
    effort: float
    rules: Rules | None = None

    def _rules(self) -> list[str]:
        discrete = self.rules is not None and (self.rules.step.any() or self.rules.choices)
        return said(self.rules) + ["Noise ignores steps, and swaps nothing."] * bool(discrete)

    def _kind(self, figures: str) -> list[str]:
        words = {
            Status.PREDICTED: f"predicted from {self.queries.max():,} queries a row or fewer",
            Status.ESTIMATE: f"estimates, each with a {percent(self.confidence, 0)} interval",
            Status.COMPUTED: "computed from the weights, numerically",
            Status.EXACT: "exact",
        }
        return [f"The {figures} are {text}." for kind, text in words.items() if kind in self.status][:1]

    def _quartiles(self, title: str, values: FloatArray, beside: dict[str, FloatArray]) -> Table:
        ranked = ranked_rows(values)
        rows = list(ranked.values())
        columns: dict[str, Any] = {"row": list(ranked), title: map(figure, values[rows])}
        columns["interval"] = [f"{figure(self.lower[i])} to {figure(self.upper[i])}" for i in rows]
        columns |= {name: map(figure, column[rows]) for name, column in beside.items()}
        columns |= {"status": self.status[rows].tolist(), "queries": [f"{n:,}" for n in self.queries[rows]]}
        return Table.of_columns(columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NoiseResult(_UnderNoise):
    """The least scale of noise that changes each row's prediction with the given probability.

    Attributes:
        radius: (n,) the scale a in x + a v; inf where none was found, NaN where the model failed or the
            noise is undefined.
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation a feature (their root mean square).
        status: (n,) words of `Status`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
        noise: The noise, in words.
        norm: The p of the adversarial distance that the theory compares this noise with.
        checked_rows: With method "fast", the rows that were also measured in full.
        checked_radius: Their fully measured radii.
    """

    _COLUMNS: ClassVar[tuple[str, ...]] = ("radius", *_UnderNoise._COLUMNS)
    radius: FloatArray
    flip_probability: float
    checked_rows: IntArray
    checked_radius: FloatArray

    @property
    def prediction_error(self) -> float | None:
        """The median relative error of the fast method on the checked rows; None without any."""
        fast, full = self.radius[self.checked_rows], self.checked_radius
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = np.where(fast == full, 0.0, np.abs(fast / full - 1))
        return None if np.isnan(errors).all() else float(np.nanmedian(errors))

    def summary(self) -> str:
        n, middle = int(np.sum(~np.isnan(self.radius))), median(self.radius)
        sentences = []
        if np.isfinite(middle):
            rows = "The row changes its" if n == 1 else f"Half of the {n:,} rows change their"
            clipped = "" if self.bounds is None else f", clipped to {self.bounds}"
            sentences.append(
                f"{rows} prediction in {percent(self.flip_probability)} of draws under {self.noise} of "
                f"radius {figure(middle)}{'' if n == 1 else ' or less'}, a standard deviation of "
                f"{figure(median(self.feature_sd))} a feature{clipped}."
            )
        sentences += self._kind("radii")
        if (error := self.prediction_error) is not None:
            checked = count(len(self.checked_rows), "row")
            sentences.append(f"On {checked} also measured in full, their median error is {percent(error)}.")
        return " ".join(sentences + caveats(self.status, _CAVEATS) + self._rules())

    def table(self) -> Table:
        return self._quartiles("noise radius", self.radius, {"sd a feature": self.feature_sd})

    def plot(self, ax: Any = None) -> Any:
        """The share of rows that survive each radius, inside the band of their intervals."""
        from elbowroom._noise.plot import plot_radii

        return plot_radii(self, ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FlipResult(_UnderNoise):
    """The probability that noise of a given radius changes each row's prediction.

    Attributes:
        flip_probability: (n,); NaN where the model failed or the noise is undefined. Where no flip was
            seen it is the interval's upper end, and the status is "upper bound".
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation a feature (their root mean square).
        status: (n,) words of `Status`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
    """

    _COLUMNS = ("flip_probability", *_UnderNoise._COLUMNS)
    flip_probability: FloatArray
    radius: float

    def summary(self) -> str:
        known = self.flip_probability[~np.isnan(self.flip_probability)]
        sentences = []
        if len(known):
            clipped = "" if self.bounds is None else f", clipped to {self.bounds}"
            bounded = "at most " if Status.UPPER_BOUND in self.status else ""
            sentences.append(
                f"Under {self.noise} of radius {figure(self.radius)}, a standard deviation of "
                f"{figure(median(self.feature_sd))} a feature{clipped}, the prediction changes with "
                f"probability {bounded}{figure(known.mean())} on average over {count(len(known), 'row')}."
            )
        sentences += self._kind("probabilities")
        return " ".join(sentences + caveats(self.status, _CAVEATS) + self._rules())

    def table(self) -> Table:
        return self._quartiles("flip probability", self.flip_probability, {})

    def plot(self, ax: Any = None) -> Any:
        """Each row's flip probability and interval, from the safest row to the most fragile."""
        from elbowroom._noise.plot import plot_probabilities

        return plot_probabilities(self, ax)
