"""The results of `noise_radius` and `flip_probability`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._results.result import Result, Status, Table, caveats, ranked_rows
from elbowroom._spec import Rules, said
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent

_CAVEATS = {
    Status.RAYS_RETURN: "more noise can restore the prediction, which widens the interval",
    Status.UPPER_BOUND: "the draws give only an upper bound",
    Status.NOT_FOUND: "no scale tried flips the prediction that often; the radius counts as infinite",
    Status.UNDEFINED: "the noise is undefined",
}


def said_of_noise(rules: Rules | None) -> list[str]:
    discrete = rules is not None and (rules.step.any() or rules.choices)
    return said(rules) + ["Noise ignores steps, and swaps nothing."] * bool(discrete)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _UnderNoise(Result):
    """One figure for each row, with its interval.

    Attributes:
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation in a feature (their root mean square).
        snr_db: The radius as a signal-to-noise ratio, in decibels: the row's mean square over the noise's.
        status: (n,) words of `Status`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
        noise: The noise, in words.
        norm: The p of the adversarial distance that the theory compares this noise with.
    """

    _COLUMNS: ClassVar[tuple[str, ...]] = (
        "lower",
        "upper",
        "feature_sd",
        "status",
        "predicted",
        "queries",
        "snr_db",
    )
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
    snr_db: FloatArray | None = None

    def _levels(self) -> dict[str, FloatArray]:
        """The radius in other units, as columns of a table."""
        return {"noise sd": self.feature_sd} | ({} if self.snr_db is None else {"SNR (dB)": self.snr_db})

    def _in_other_units(self) -> str:
        ratio = (
            ""
            if self.snr_db is None
            else f" and a signal-to-noise ratio of {figure(-median(-self.snr_db))} dB"
        )
        clipped = "" if self.bounds is None else f", before clipping to {self.bounds}"
        opening = "That is" if len(self.status) == 1 else "At the median, that is"
        sd = figure(median(self.feature_sd))
        return f"{opening} a standard deviation of {sd} per feature{ratio}{clipped}."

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
        checked_rows: With method "fast", the rows that were also measured in full.
        checked_radius: Their fully measured radii.

    >>> from elbowroom import LinearModel, noise_radius
    >>> noise_radius(LinearModel([1.0]), [[2.0]]).snr_db.round(1)
    array([6.7])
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

    def answer(self) -> str:
        n, middle = int(np.sum(~np.isnan(self.radius))), median(self.radius)
        if n == 0:
            return "No row has a noise radius."
        often = f"in {percent(self.flip_probability)} of draws"
        if middle == np.inf:
            rows = "the row" if n == 1 else f"most of the {n:,} rows"
            return f"No level of {self.noise} was found that changes the prediction of {rows} {often}."
        rows = "The row changes its" if n == 1 else f"Half of the {n:,} rows change their"
        return (
            f"{rows} prediction {often} under {self.noise} of radius {figure(middle)}"
            f"{'' if n == 1 else ' or less'}. {self._in_other_units()}"
        )

    def _details(self) -> list[str]:
        sentences = self._kind("radii")
        if (error := self.prediction_error) is not None:
            checked = count(len(self.checked_rows), "row")
            sentences.append(f"On {checked} also measured in full, their median error is {percent(error)}.")
        return sentences + caveats(self.status, _CAVEATS) + said_of_noise(self.rules)

    def table(self) -> Table:
        return self._quartiles("noise radius", self.radius, self._levels())

    def plot(self, ax: Any = None) -> Any:
        """The share of rows that survive each radius, inside the band of their intervals."""
        from elbowroom._measure.noise.plot import plot_radii

        return plot_radii(self, ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FlipResult(_UnderNoise):
    """The probability that noise of a given radius changes each row's prediction.

    Attributes:
        flip_probability: (n,); NaN where the model failed or the noise is undefined. Where no flip was
            seen it is the interval's upper end, and the status is "upper bound".

    >>> from elbowroom import LinearModel, flip_probability
    >>> flip_probability(LinearModel([1.0]), [[2.0]], radius=1).snr_db.round(1)
    array([6.])
    """

    _COLUMNS = ("flip_probability", *_UnderNoise._COLUMNS)
    flip_probability: FloatArray
    radius: float

    def answer(self) -> str:
        if not len(known := self.flip_probability[~np.isnan(self.flip_probability)]):
            return "No row has a flip probability."
        bounded = "at most " if Status.UPPER_BOUND in self.status else ""
        return (
            f"On average over {count(len(known), 'row')}, the prediction changes with probability {bounded}"
            f"{figure(known.mean())} under {self.noise} of radius {figure(self.radius)}. "
            f"{self._in_other_units()}"
        )

    def _details(self) -> list[str]:
        return self._kind("probabilities") + caveats(self.status, _CAVEATS) + said_of_noise(self.rules)

    def table(self) -> Table:
        return self._quartiles("flip probability", self.flip_probability, {})

    def plot(self, ax: Any = None) -> Any:
        """Each row's flip probability and interval, from the safest row to the most fragile."""
        from elbowroom._measure.noise.plot import plot_probabilities

        return plot_probabilities(self, ax)
