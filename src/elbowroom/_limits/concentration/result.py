"""What `concentration` and `concentration_curve` return."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Bounds
from elbowroom._limits.concentration import plot
from elbowroom._limits.concentration.regions.region import Region
from elbowroom._norm import Norm
from elbowroom._results.records import Record
from elbowroom._results.result import Frame, Result, Table, frame_of
from elbowroom._spec import Rules, said
from elbowroom._style import count, figure, percent


@dataclass(frozen=True, kw_only=True, eq=False)
class ConcentrationEstimate(Record):
    """The figures for one risk and one budget.

    Attributes:
        target_risk, budget: The risk and the budget asked for.
        risk: The share of held-out rows inside the region, averaged over the repeats.
        adversarial_risk: The share in it or within the budget of it, averaged likewise. Where the
            region's `distance` is a lower bound, this may count too many rows.
        risk_sd, adversarial_risk_sd: Their sample standard deviations over the repeats; None for one.
        upper_bound: At the result's confidence, the true distribution has a set of measure `target_risk`
            or more whose expansion measures at most this. It takes no account of label uncertainty.
        uncertainty: The mean label uncertainty of the held-out rows inside, given soft labels.
        region: The region of the first repeat.

    >>> from elbowroom import concentration
    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> estimate = concentration(x, risk=0.1, budget=1, method="half-space").estimates[0]
    >>> estimate.target_risk, estimate.risk < estimate.adversarial_risk
    (0.1, True)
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
    """What `concentration` returns.

    Attributes:
        estimates: One for each risk and budget, in the order given, with budgets varying fastest.
        n_search, n_holdout: How many rows each split searched, and how many it reported on.

    >>> from elbowroom import concentration
    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> result = concentration(x, risk=[0.1, 0.2], budget=[0.5, 1], method="half-space")
    >>> [(estimate.target_risk, estimate.budget) for estimate in result.estimates]
    [(0.1, 0.5), (0.1, 1.0), (0.2, 0.5), (0.2, 1.0)]
    """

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

    def answer(self) -> str:
        e = max(self.estimates, key=lambda estimate: estimate.budget)
        mean = f"On average over {self.repeats} splits, a" if self.repeats > 1 else "A"
        return (
            f"{mean} region holds {percent(e.risk, 2)} of the held-out rows, and "
            f"{percent(e.adversarial_risk, 2)} are in it or within {figure(e.budget)} of it "
            f"({_threat(self)}). So the data leaves room for a classifier that errs on "
            f"{100 * e.target_risk:.3g}% of inputs, and on at most {percent(e.upper_bound, 2)} under attack, "
            f"with {100 * self.confidence:.6g}% confidence."
        )

    def _details(self) -> list[str]:
        return [
            "Risk and adversarial risk are estimates on the held-out rows.",
            "This describes the data alone: it is no ceiling on any model's robustness, and does not say "
            "that such a classifier can be learned.",
            *said(self.rules),
        ]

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
    """What `concentration_curve` returns: estimates against the number of search rows.

    Attributes:
        sizes: The numbers of search rows, ascending.
        target_risk, budget: An entry for each pair of them, with budgets varying fastest.
        risk, adversarial_risk, risk_sd, adversarial_risk_sd, upper_bound: The figures of a
            `ConcentrationEstimate`, shaped (pairs, sizes).
        n_holdout: How many rows every size is judged on.

    >>> from elbowroom import concentration_curve
    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> concentration_curve(x, budget=1, sizes=[100, 1000]).to_frame()["n_search"].tolist()
    [100, 1000]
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

    def answer(self) -> str:
        pair = int(self.budget.argmax())
        return (
            f"At a budget of {figure(self.budget[pair])} ({_threat(self)}), held-out adversarial risk goes "
            f"from {percent(self.adversarial_risk[pair, 0], 2)} with {count(self.sizes[0], 'search row')} to "
            f"{percent(self.adversarial_risk[pair, -1], 2)} with {self.sizes[-1]:,}."
        )

    def _details(self) -> list[str]:
        return [
            "Where the curve still falls, more rows would lower the estimate.",
            "It is no ceiling on any model's robustness.",
            *said(self.rules),
        ]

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
