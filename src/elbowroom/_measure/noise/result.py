"""The results of `noise_radius` and `flip_probability`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.result import Result, Status, Table, caveats, ranked_rows
from elbowroom._spec import ClassChange, Criterion, Rules, said
from elbowroom._statistics import median
from elbowroom._style import COLOURS, axes, count, figure, percent, share_axes

_CAVEATS = {
    Status.RAYS_RETURN: "more noise can restore the prediction, which widens the interval",
    Status.UPPER_BOUND: "the draws give only an upper bound",
    Status.NOT_FOUND: "no scale tried flips the prediction that often; the radius counts as infinite",
    Status.UNDEFINED: "the noise is undefined",
}


def said_of_noise(rules: Rules | None) -> list[str]:
    if rules is None or not (rules.step.any() or rules.choices):
        return said(rules)
    return [*said(rules), "Noise swaps nothing, and is rounded to whole steps only for trees."]


def span(lower: float, upper: float) -> str:
    return "none" if np.isnan(lower) else f"{figure(lower)} to {figure(upper)}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _UnderNoise(Result):
    """One figure for each row, with its interval.

    Attributes:
        lower, upper: Each row's confidence interval. For a computed row, bounds on the computation.
        feature_sd: The radius as the noise's standard deviation in a feature (their root mean square).
        snr_db: The radius as a signal-to-noise ratio, in decibels: the row's mean square over the noise's.
        centre: Whether that mean square leaves out the row's offset.
        status: (n,) words of `Status`.
        predicted: The model's label for each row.
        queries: Inputs given to the model for each row, gradient passes included.
        noise: The noise, in words.
        norm: The p of the adversarial distance that the theory compares this noise with.
        criterion: What counts as a failure.
    """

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
    centre: bool = False
    criterion: Criterion = field(default_factory=ClassChange)

    def _columns_beside(self, main: Figure) -> list[Declared]:
        """The result's own figure, and what both kinds declare after it."""
        return [
            main,
            Range.interval(self.lower, self.upper, self.confidence, format=span),
            Figure("feature_sd", self.feature_sd, main.kind, title="noise sd"),
            Figure("status", self.status, title="status"),
            Figure("predicted", list(self.predicted)),  # a regressor may give several values a row
            Figure("queries", self.queries, format="{:,}".format, title="queries"),
            Figure("snr_db", self.snr_db, main.kind, title="SNR (dB)"),
        ]

    def _table_of(self, *titles: str) -> Table:
        """The declared columns with these titles, after the result's own figure and its interval."""
        main, interval, *others = self._columns()
        by_title = {declared.title: declared for declared in others}
        return Table._of_figures([main, interval, *(by_title[title] for title in titles)])

    def _quartiles(self, values: FloatArray, *titles: str) -> Table:
        table = self._table_of(*titles, "status", "queries")
        lines = tuple((rank, *table.rows[row]) for rank, row in ranked_rows(values).items())
        return Table(("row", *table.header), lines)

    def _in_other_units(self) -> str:
        sentence = "That is" if len(self.status) == 1 else "At the median, that is"
        sentence += f" a standard deviation of {figure(median(self.feature_sd))} per feature"
        if self.snr_db is not None:
            sentence += f" and a signal-to-noise ratio of {figure(-median(-self.snr_db))} dB"
            if self.centre:
                sentence += " against the centred rows"
        if self.bounds is not None:
            sentence += f", before clipping to {self.bounds}"
        return sentence + "."

    def _kind(self, figures: str) -> list[str]:
        words = {
            Status.PREDICTED: f"predicted from {self.queries.max():,} queries a row or fewer",
            Status.ESTIMATE: f"estimates, each with a {percent(self.confidence, 0)} interval",
            Status.COMPUTED: "computed from the weights, numerically",
            Status.EXACT: "exact",
        }
        return [f"The {figures} are {text}." for kind, text in words.items() if kind in self.status][:1]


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

    radius: FloatArray
    flip_probability: float
    checked_rows: IntArray
    checked_radius: FloatArray

    def _columns(self) -> list[Declared]:
        kind = FigureKind.of(self.status, FigureKind.ESTIMATE)
        return self._columns_beside(Figure("radius", self.radius, kind, title="noise radius"))

    @property
    def prediction_error(self) -> float | None:
        """The median relative error of the fast method on the checked rows; None without any."""
        fast = self.radius[self.checked_rows]
        full = self.checked_radius
        with np.errstate(invalid="ignore", divide="ignore"):
            errors = np.where(fast == full, 0.0, np.abs(fast / full - 1))
        return None if np.isnan(errors).all() else float(np.nanmedian(errors))

    def answer(self) -> str:
        n = int(np.sum(~np.isnan(self.radius)))
        middle = median(self.radius)
        words = self.criterion.words
        if n == 0:
            return "No row has a noise radius."
        often = f"in {percent(self.flip_probability)} of draws"
        if middle == np.inf:
            rows = f"the row {words.one}" if n == 1 else f"most of the {n:,} rows {words.many}"
            return f"No level of {self.noise} was found at which {rows} {often}."
        under = f"{often} under {self.noise} of radius {figure(middle)}"
        if n == 1:
            return f"The row {words.one} {under}. {self._in_other_units()}"
        return f"Half of the {n:,} rows {words.many} {under} or less. {self._in_other_units()}"

    def _details(self) -> list[str]:
        sentences = self._kind("radii")
        if (error := self.prediction_error) is not None:
            checked = count(len(self.checked_rows), "row")
            sentences.append(f"On {checked} also measured in full, their median error is {percent(error)}.")
        return sentences + caveats(self.status, _CAVEATS) + said_of_noise(self.rules)

    def table(self) -> Table:
        return self._quartiles(self.radius, "noise sd", "SNR (dB)")

    def plot(self, ax: Any = None) -> Any:
        """The share of rows that survive each radius, inside the band of their intervals."""
        rare = f"rows that flip in under {percent(self.flip_probability)} of draws"
        ax = share_axes(ax, f"radius of {self.noise}", rare)
        known = ~np.isnan(self.radius)
        radius, lower, upper = (np.sort(values[known]) for values in (self.radius, self.lower, self.upper))
        greatest = radius[np.isfinite(radius)].max(initial=0)
        top = 1.1 * greatest if greatest > 0 else 1.0
        scales = np.unique(np.minimum(np.concatenate([[0, top], radius, lower, upper]), top))

        def surviving(radii: FloatArray) -> FloatArray:
            return 1 - np.searchsorted(radii, scales, side="right") / max(1, len(radii))

        ax.step(scales, surviving(radius), where="post", color=COLOURS[0], label="radius")
        if (lower < upper).any():
            ends = surviving(lower), surviving(upper)
            ax.fill_between(scales, *ends, step="post", color=COLOURS[0], alpha=0.2, lw=0, label="interval")
            ax.legend(frameon=False)
        ax.set_xlim(0, top)
        return ax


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

    flip_probability: FloatArray
    radius: float

    def _columns(self) -> list[Declared]:
        kind = FigureKind.of(self.status, FigureKind.ESTIMATE)
        return self._columns_beside(
            Figure("flip_probability", self.flip_probability, kind, title="flip probability")
        )

    def answer(self) -> str:
        known = self.flip_probability[~np.isnan(self.flip_probability)]
        if len(known) == 0:
            return "No row has a flip probability."
        bounded = "at most " if Status.UPPER_BOUND in self.status else ""
        return (
            f"On average over {count(len(known), 'row')}, a row {self.criterion.words.one} with "
            f"probability {bounded}{figure(known.mean())} under {self.noise} of radius "
            f"{figure(self.radius)}. {self._in_other_units()}"
        )

    def _details(self) -> list[str]:
        return self._kind("probabilities") + caveats(self.status, _CAVEATS) + said_of_noise(self.rules)

    def table(self) -> Table:
        return self._quartiles(self.flip_probability)

    def plot(self, ax: Any = None) -> Any:
        """Each row's flip probability and interval, from the safest row to the most fragile."""
        ax = axes(ax)
        values = self.flip_probability
        order = np.argsort(values)[: np.sum(~np.isnan(values))]
        ranks = np.arange(1, len(order) + 1)
        ax.vlines(ranks, self.lower[order], self.upper[order], color=COLOURS[0], alpha=0.3)
        ax.plot(ranks, values[order], ".", color=COLOURS[0])
        if (values > 0).any():
            ax.set_yscale("log")
            ax.set_ylim(max(values[values > 0].min(), 1e-12) / 3, 1.5)
        ax.set_xlabel("rows, from safest to most fragile")
        ax.set_ylabel(f"flip probability at radius {figure(self.radius)}")
        ax.locator_params(axis="x", integer=True)
        return ax
