"""The result of `compare_noise_radius`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._measure import prediction_plot as plot
from elbowroom._measure.noise import NoiseResult
from elbowroom._results.result import Table
from elbowroom._statistics import median
from elbowroom._style import count, figure, percent

_BOUNDS = ("bound_lower", "bound_upper", "sharp_lower", "sharp_upper")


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

    _COLUMNS = (*NoiseResult._COLUMNS, "distance", "estimate", *_BOUNDS, "eta")
    distance: FloatArray
    estimate: FloatArray
    bound_lower: FloatArray
    bound_upper: FloatArray
    sharp_lower: FloatArray
    sharp_upper: FloatArray
    eta: FloatArray
    gamma: float
    assumption: str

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
            sentences.append(
                f"The estimate of Franceschi et al., from the adversarial distance alone, misses by "
                f"{percent(error, 0)} at the median."
            )
        sentences.append(self.assumption)
        for name, low, high in [
            ("their bounds", self.bound_lower, self.bound_upper),
            ("the sharper bounds", self.sharp_lower, self.sharp_upper),
        ]:
            if outside := np.sum(np.isfinite(self.eta) & ((self.upper < low) | (self.lower > high))):
                sentences.append(
                    f"The radius lies outside {name} for {outside:,} of {count(len(low), 'row')}, so the "
                    "assumption fails there."
                )
                break
        return " ".join(sentences)

    def table(self) -> Table:
        columns = {
            "radius": self.radius,
            "interval": _ranges(self.lower, self.upper),
            **self._levels(),
            "status": self.status,
            "estimate": self.estimate,
            "bounds": _ranges(self.bound_lower, self.bound_upper),
            "sharper": _ranges(self.sharp_lower, self.sharp_upper),
        }
        return Table.of_rows(columns | ({"if flat to": self.eta} if np.isfinite(self.eta).any() else {}))

    def plot(self, ax: Any = None) -> Any:
        """The paper's estimate and bounds against the measured radius."""
        return plot.draw_comparison(self.radius, self.estimate, self.bound_lower, self.bound_upper, ax)


def _ranges(lower: FloatArray, upper: FloatArray) -> list[str]:
    return [
        "none" if np.isnan(a) else f"{figure(a)} to {figure(b)}" for a, b in zip(lower, upper, strict=True)
    ]
