"""The results of `noise_radius` and `flip_probability`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray, TextArray
from elbowroom._dataset import Bounds
from elbowroom._noise.status import NoiseStatus, caveats
from elbowroom._result import Result, Table
from elbowroom._statistics import median, rank_of
from elbowroom._style import count, figure, percent

if TYPE_CHECKING:
    import pandas as pd

SHARES = {"least": 0, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "greatest": 1}


def ranked_rows(values: FloatArray) -> dict[str, int]:
    """The rows at the ends and quartiles of `values`, NaN aside."""
    order = np.argsort(values, kind="stable")[: np.sum(~np.isnan(values))]
    shares = SHARES if len(order) > 1 else {"only row": 1}
    return {name: int(order[rank_of(share, len(order)) - 1]) for name, share in shares.items() if len(order)}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NoiseResult(Result):
    """The least scale of noise that changes each row's prediction with the given probability.

    Attributes:
        radius: (n,) the scale a in x + a v; inf where none was found, NaN where the model failed or the
            noise is undefined.
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation a feature (their root mean square).
        status: (n,) words of `NoiseStatus`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
        noise: The noise, in words.
        norm: The p of the adversarial distance that the theory compares this noise with.
        checked_rows: With method "fast", the rows that were also measured in full.
        checked_radius: Their fully measured radii.
    """

    radius: FloatArray
    lower: FloatArray
    upper: FloatArray
    feature_sd: FloatArray
    status: TextArray
    predicted: LabelArray
    queries: IntArray
    noise: str
    norm: float
    flip_probability: float
    bounds: Bounds | None
    confidence: float
    effort: float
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
        if NoiseStatus.PREDICTED in self.status:
            sentences.append(f"The radii are predicted from {self.queries.max():,} queries a row or fewer.")
        elif NoiseStatus.ESTIMATE in self.status:
            sentences.append(f"The radii are estimates, each with a {percent(self.confidence, 0)} interval.")
        elif NoiseStatus.COMPUTED in self.status:
            sentences.append("The radii are computed from the weights, numerically.")
        elif NoiseStatus.EXACT in self.status:
            sentences.append("The radii are exact.")
        if (error := self.prediction_error) is not None:
            checked = count(len(self.checked_rows), "row")
            sentences.append(f"On {checked} also measured in full, their median error is {percent(error)}.")
        return " ".join(sentences + caveats(self.status))

    def table(self) -> Table:
        rows = [
            (
                name,
                figure(self.radius[i]),
                f"{figure(self.lower[i])} to {figure(self.upper[i])}",
                figure(self.feature_sd[i]),
                str(self.status[i]),
                f"{self.queries[i]:,}",
            )
            for name, i in ranked_rows(self.radius).items()
        ]
        return Table(("row", "noise radius", "interval", "sd a feature", "status", "queries"), tuple(rows))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = ("radius", "lower", "upper", "feature_sd", "status", "predicted", "queries")
        return pd.DataFrame({name: getattr(self, name) for name in names}).rename_axis("row")

    def plot(self, ax: Any = None) -> Any:
        """The share of rows that survive each radius, inside the band of their intervals."""
        from elbowroom._noise.plot import plot_radii

        return plot_radii(self, ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FlipResult(Result):
    """The probability that noise of a given radius changes each row's prediction.

    Attributes:
        flip_probability: (n,); NaN where the model failed or the noise is undefined. Where no flip was
            seen it is the interval's upper end, and the status is "upper bound".
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation a feature (their root mean square).
        status: (n,) words of `NoiseStatus`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
    """

    flip_probability: FloatArray
    lower: FloatArray
    upper: FloatArray
    feature_sd: FloatArray
    status: TextArray
    predicted: LabelArray
    queries: IntArray
    noise: str
    norm: float
    radius: float
    bounds: Bounds | None
    confidence: float
    effort: float

    def summary(self) -> str:
        known = self.flip_probability[~np.isnan(self.flip_probability)]
        sentences = []
        if len(known):
            clipped = "" if self.bounds is None else f", clipped to {self.bounds}"
            bounded = "at most " if NoiseStatus.UPPER_BOUND in self.status else ""
            sentences.append(
                f"Under {self.noise} of radius {figure(self.radius)}, a standard deviation of "
                f"{figure(median(self.feature_sd))} a feature{clipped}, the prediction changes with "
                f"probability {bounded}{figure(known.mean())} on average over {count(len(known), 'row')}."
            )
        if NoiseStatus.ESTIMATE in self.status:
            sentences.append(f"These are estimates, each with a {percent(self.confidence, 0)} interval.")
        elif NoiseStatus.COMPUTED in self.status:
            sentences.append("The probabilities are computed from the weights, numerically.")
        elif NoiseStatus.EXACT in self.status:
            sentences.append("The probabilities are exact.")
        return " ".join(sentences + caveats(self.status))

    def table(self) -> Table:
        rows = [
            (
                name,
                figure(self.flip_probability[i]),
                f"{figure(self.lower[i])} to {figure(self.upper[i])}",
                str(self.status[i]),
                f"{self.queries[i]:,}",
            )
            for name, i in ranked_rows(self.flip_probability).items()
        ]
        return Table(("row", "flip probability", "interval", "status", "queries"), tuple(rows))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        names = ("flip_probability", "lower", "upper", "feature_sd", "status", "predicted", "queries")
        return pd.DataFrame({name: getattr(self, name) for name in names}).rename_axis("row")

    def plot(self, ax: Any = None) -> Any:
        """Each row's flip probability and interval, from the safest row to the most fragile."""
        from elbowroom._noise.plot import plot_probabilities

        return plot_probabilities(self, ax)
