"""What `concentration` and `concentration_curve` return."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._concentration import plot
from elbowroom._concentration.regions.region import Region
from elbowroom._dataset import Bounds
from elbowroom._norm import Norm
from elbowroom._records import Record
from elbowroom._result import Frame, Result, Table, frame_of
from elbowroom._style import count, figure, percent
from elbowroom._threat import Rules, said


@dataclass(frozen=True, kw_only=True, eq=False)
class ConcentrationEstimate(Record):
    """The figures for one risk and one budget.

    Attributes:
        target_risk: The risk asked for.
        risk: The share of held-out rows inside the region, averaged over the repeats.
        adversarial_risk: The share with score <= threshold + budget, averaged likewise.
        risk_sd, adversarial_risk_sd: Their sample standard deviations over the repeats; None for one.
        upper_bound: At the result's confidence, the true distribution has a set of measure `target_risk`
            or more whose expansion measures at most this. It takes no account of label uncertainty.
        uncertainty: The mean label uncertainty of the held-out rows inside, given soft labels.
        region: The region of the first repeat.
    """

    target_risk: float
    budget: float
    risk: float
    adversarial_risk: float
    risk_sd: float | None
    adversarial_risk_sd: float | None
    upper_bound: float
    uncertainty: float | None
    region: Region


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConcentrationResult(Result):
    """One estimate for each risk and budget, in the order given, with budgets varying fastest."""

    estimates: tuple[ConcentrationEstimate, ...]
    norm: float
    confidence: float
    repeats: int
    effort: float
    n_search: int
    n_holdout: int
    min_uncertainty: float | None
    bounds: Bounds | None = None
    rules: Rules | None = None

    def summary(self) -> str:
        e = max(self.estimates, key=lambda estimate: estimate.budget)
        finding = (
            f"A region that holds {percent(e.risk, 2)} of the held-out rows has "
            f"{percent(e.adversarial_risk, 2)} of them within {figure(e.budget)} of it ({_threat(self)}). "
            f"So at an error rate of {100 * e.target_risk:.3g}%, concentration of measure forces an "
            f"adversarial risk of no more than {percent(e.upper_bound, 2)}, with "
            f"{100 * self.confidence:.6g}% confidence. This describes the data alone: it is no ceiling on "
            "any model's robustness, and does not say that such a classifier can be learned."
        )
        return " ".join([finding, *said(self.rules)])

    def table(self) -> Table:
        header = (
            "target risk",
            f"{Norm(self.norm)} budget",
            "risk",
            "adversarial risk",
            "upper bound",
            "region",
        )
        soft = self.estimates[0].uncertainty is not None
        rows = tuple(
            (
                f"{100 * e.target_risk:.3g}%",
                figure(e.budget),
                _with_sd(e.risk, e.risk_sd),
                _with_sd(e.adversarial_risk, e.adversarial_risk_sd),
                percent(e.upper_bound, 2),
                e.region.function.describe(),
                *([] if e.uncertainty is None else [figure(e.uncertainty)]),
            )
            for e in self.estimates
        )
        return Table(header + ("label uncertainty",) * soft, rows)

    def to_frame(self) -> Frame:
        names = [f.name for f in fields(ConcentrationEstimate) if f.name != "region"]
        frame = frame_of({name: [getattr(e, name) for e in self.estimates] for name in names}).astype(float)
        return frame.assign(region=[e.region.function.describe() for e in self.estimates])

    def plot(self, ax: Any = None) -> Any:
        return plot.draw_estimates(self.to_frame(), Norm(self.norm), ax)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConcentrationCurve(Result):
    """Estimates against the number of search rows.

    `target_risk` and `budget` have an entry for each pair. The figures are those of a
    `ConcentrationEstimate`, shaped (pairs, sizes).
    """

    sizes: IntArray
    target_risk: FloatArray
    budget: FloatArray
    risk: FloatArray
    adversarial_risk: FloatArray
    risk_sd: FloatArray | None
    adversarial_risk_sd: FloatArray | None
    upper_bound: FloatArray
    norm: float
    confidence: float
    repeats: int
    effort: float
    n_holdout: int
    bounds: Bounds | None = None
    rules: Rules | None = None

    def summary(self) -> str:
        pair = int(self.budget.argmax())
        finding = (
            f"At a budget of {figure(self.budget[pair])} ({_threat(self)}), held-out adversarial risk goes "
            f"from {percent(self.adversarial_risk[pair, 0], 2)} with {count(self.sizes[0], 'search row')} to "
            f"{percent(self.adversarial_risk[pair, -1], 2)} with {self.sizes[-1]:,}. Where the curve still "
            "falls, more rows would lower the estimate. It is no ceiling on any model's robustness."
        )
        return " ".join([finding, *said(self.rules)])

    def table(self) -> Table:
        rows = tuple(
            (
                f"{100 * row.target_risk:.3g}%",
                figure(row.budget),
                f"{row.n_search:,}",
                _with_sd(row.risk, getattr(row, "risk_sd", None)),
                _with_sd(row.adversarial_risk, getattr(row, "adversarial_risk_sd", None)),
                percent(row.upper_bound, 2),
            )
            for row in self.to_frame().itertuples()
        )
        return Table(
            ("Target risk", "Budget", "Search rows", "Risk", "Adversarial risk", "Upper bound"), rows
        )

    def to_frame(self) -> Frame:
        columns = {
            name: np.repeat(getattr(self, name), len(self.sizes)) for name in ("target_risk", "budget")
        }
        columns["n_search"] = np.tile(self.sizes, len(self.budget))
        for name in ("risk", "adversarial_risk", "risk_sd", "adversarial_risk_sd", "upper_bound"):
            if (values := getattr(self, name)) is not None:
                columns[name] = values.ravel()
        return frame_of(columns)

    def plot(self, ax: Any = None) -> Any:
        return plot.draw_curve(self.to_frame(), Norm(self.norm), ax)


def _threat(result: ConcentrationResult | ConcentrationCurve) -> str:
    return str(Norm(result.norm)) + ("" if result.bounds is None else f", inside {result.bounds}")


def _with_sd(mean: float, sd: float | None) -> str:
    return percent(mean, 2) + ("" if sd is None else f" (sd {100 * sd:.2f})")
