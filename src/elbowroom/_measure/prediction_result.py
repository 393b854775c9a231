"""The result of `compare_noise_radius`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._measure.noise import NoiseResult
from elbowroom._measure.noise.result import span
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.result import Table
from elbowroom._statistics import median
from elbowroom._style import COLOURS, GREY, axes, count, percent


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NoiseComparison(NoiseResult):
    """A `NoiseResult`, with what the theory says of each radius. NaN is where it says nothing.

    Attributes:
        distance: (n,) the adversarial distance r* in the noise's norm, without bounds.
        estimate: (n,) the paper's estimate of the radius from r* and the number of features alone. It has
            no guarantee.
        bound_lower, bound_upper: (n,) the paper's bounds on the radius.
        sharp_lower, sharp_upper: (n,) sharper bounds, on the same assumption.
        eta: (n,) how far from the row the boundary must be flat for the bounds to hold.
        gamma: The flatness assumed.
        assumption: What the bounds rest on, in words.

    >>> from elbowroom import LinearModel, compare_noise_radius
    >>> result = compare_noise_radius(LinearModel([3.0, 4.0]), [[1.0, 1.0]])
    >>> result.distance.round(2).tolist(), result.radius.round(2).tolist()
    ([1.4], [0.91])
    """

    distance: FloatArray
    estimate: FloatArray
    bound_lower: FloatArray
    bound_upper: FloatArray
    sharp_lower: FloatArray
    sharp_upper: FloatArray
    eta: FloatArray
    gamma: float
    assumption: str

    def _columns(self) -> list[Declared]:
        return [
            *super()._columns(),
            Figure("distance", self.distance, FigureKind.UPPER_BOUND),
            Figure("estimate", self.estimate, FigureKind.ESTIMATE, title="estimate"),
            Range.bracket(self.bound_lower, self.bound_upper, "bounds", ("bound_lower", "bound_upper"), span),
            Range.bracket(
                self.sharp_lower, self.sharp_upper, "sharper", ("sharp_lower", "sharp_upper"), span
            ),
            Figure("eta", self.eta, title="if flat to"),
        ]

    def summary(self) -> str:
        return f"{super().summary()} {self.verdict()}"

    def verdict(self) -> str:
        """How well the theory did.

        Returns:
            The sentences of `summary()` on the estimate's error and on the bounds' assumption.

        >>> from elbowroom import LinearModel, compare_noise_radius
        >>> result = compare_noise_radius(LinearModel([3.0, 4.0]), [[1.0, 1.0]])
        >>> result.assumption in result.verdict()
        True
        """
        sentences = []
        both = np.isfinite(self.radius) & (self.radius > 0) & np.isfinite(self.estimate)
        if both.any():
            error = median(np.abs(self.estimate[both] / self.radius[both] - 1))
            miss = percent(error, 0) if error >= 0.01 else "less than 1%"
            sentences.append(
                f"The estimate of Franceschi et al., from the adversarial distance alone, misses by "
                f"{miss} at the median."
            )
        sentences.append(self.assumption)
        for name, low, high in [
            ("their bounds", self.bound_lower, self.bound_upper),
            ("the sharper bounds", self.sharp_lower, self.sharp_upper),
        ]:
            outside = np.sum(np.isfinite(self.eta) & ((self.upper < low) | (self.lower > high)))
            if outside:
                sentences.append(
                    f"The radius lies outside {name} for {outside:,} of {count(len(low), 'row')}, so the "
                    "assumption fails there."
                )
                break
        return " ".join(sentences)

    def table(self) -> Table:
        titles = ["noise sd", "SNR (dB)", "status"]
        if np.isfinite(self.estimate).any():
            titles += ["estimate", "bounds", "sharper"]
        if np.isfinite(self.eta).any():
            titles.append("if flat to")
        table = self._table_of(*titles)
        return Table.of_rows(dict(zip(table.header, zip(*table.rows, strict=True), strict=True)))

    def plot(self, ax: Any = None) -> Any:
        """The paper's estimate and bounds against the measured radius."""
        if not np.isfinite(self.estimate).any():
            return super().plot(ax)
        ax = axes(ax)
        shown = np.isfinite(self.radius) & (self.radius > 0)
        radius = self.radius[shown]
        if np.isfinite(self.bound_lower).any():
            ax.vlines(
                radius,
                self.bound_lower[shown],
                self.bound_upper[shown],
                COLOURS[0],
                alpha=0.35,
                label="bounds",
            )
        ax.plot(
            radius, self.estimate[shown], "o", color=COLOURS[1], markersize=3, label="the paper's estimate"
        )
        ends = [radius.min(), radius.max()] if shown.any() else [1, 1]
        ax.plot(ends, ends, color=GREY, linewidth=1, label="equal to the radius")
        missing = "" if shown.all() else f" ({count(int(np.sum(~shown)), 'row')} without one)"
        ax.set(
            xscale="log",
            yscale="log",
            xlabel=f"noise radius{missing}",
            ylabel="from the adversarial distance",
        )
        ax.legend(frameon=False)
        return ax
