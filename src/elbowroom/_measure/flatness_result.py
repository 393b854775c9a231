"""The result of `flatness`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, TextArray
from elbowroom._errors import InputError
from elbowroom._norm import Norm
from elbowroom._results.figures import Figure, FigureKind
from elbowroom._results.result import Result, Status, caveats
from elbowroom._statistics import median
from elbowroom._style import COLOURS, GREY, axes, figure, percent

_CAVEATS = {
    Status.NOT_FLAT: "the boundary is not flat at all",
    Status.NOT_FOUND: "no boundary with a normal was found",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FlatnessResult(Result):
    """How flat the boundary is around each row.

    Attributes:
        gamma: (n,) from 0 for a plane to 1; NaN where there is no boundary with a normal.
        status: (n,) words of `Status`.
        eta: (n,) the radius probed.
        distance: (n,) the adversarial distance r*.
        section_rows: The rows that have a cross-section.
        sections: For each, a square grid that is True where the prediction changes. Its first axis runs from
            -r* to 3 r* along the adversarial step, its second from -eta to eta along a random direction in
            the tangent plane.

    >>> from elbowroom import LinearModel, flatness
    >>> result = flatness(LinearModel([3.0, 4.0]), [[1.0, 1.0]], eta=10)
    >>> result.distance.round(6).tolist(), result.section_rows.tolist()
    ([1.4], [0])
    """

    gamma: FloatArray
    status: TextArray
    eta: FloatArray
    distance: FloatArray
    section_rows: IntArray
    sections: BoolArray
    norm: float
    effort: float

    def _columns(self) -> list[Figure]:
        return [
            Figure("gamma", self.gamma, FigureKind.ESTIMATE, title="gamma"),
            Figure("status", self.status, title="status"),
            Figure("eta", self.eta, title="eta"),
            Figure("distance", self.distance, FigureKind.UPPER_BOUND, title="distance"),
        ]

    def answer(self) -> str:
        middle = median(self.gamma)
        if np.isnan(middle):
            return "Flatness could not be measured at any row."
        n = int(np.sum(~np.isnan(self.gamma)))
        where = "Around the row" if n == 1 else f"Around the median of {n:,} rows"
        amount = f"{percent(middle)} of its distance" if middle < 1 else "its whole distance or more"
        return (
            f"{where}, the decision boundary strays from a plane by {amount}, within an {Norm(self.norm)} "
            f"radius of {figure(median(self.eta))}."
        )

    def _details(self) -> list[str]:
        return [
            "In the table, gamma is that share and eta is that radius.",
            "Gamma is an estimate from below: sampling cannot certify flatness.",
            *caveats(self.status, _CAVEATS),
        ]

    def plot(self, ax: Any = None, *, row: int | None = None) -> Any:
        """Draw a cross-section of the boundary.

        Args:
            ax: The Matplotlib axes to draw on. New ones are made by default.
            row: One of `section_rows`; the first by default.
        """
        drawn = self.section_rows.tolist()
        if not drawn or row not in (None, *drawn):
            raise InputError(f"Only the rows {drawn} have a cross-section. Ask flatness for more `sections`.")
        row = drawn[0] if row is None else row
        grid = self.sections[drawn.index(row)]
        distance, eta, gamma = self.distance[row], self.eta[row], self.gamma[row]
        across = np.linspace(-eta, eta, len(grid))
        along = np.linspace(-1, 3, len(grid)) * distance
        ax = axes(ax)
        ax.contourf(across, along, grid, [0.5, 1.5], colors=[COLOURS[1]], alpha=0.35)
        ax.fill([], [], color=COLOURS[1], alpha=0.35, label="another prediction")
        ax.axhline(distance, color=GREY, linewidth=1, label="tangent plane")
        limits = [(1 - gamma) * distance, (1 + gamma) * distance]
        ax.hlines(limits, -eta, eta, GREY, ":", linewidth=1, label=f"gamma = {gamma:.2f}")
        ax.plot(0, 0, "o", color=COLOURS[0], label="input")
        ax.set(xlabel="a random direction", ylabel="the adversarial direction")
        ax.legend(loc="lower center", ncols=2, frameon=False, fontsize="small")
        return ax
