"""What `concentration` and `concentration_curve` return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._data import Bounds
from elbowroom._limits.concentration import plot
from elbowroom._limits.concentration.regions.region import Region
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind
from elbowroom._results.records import Record, private
from elbowroom._results.result import Result
from elbowroom._spec import Rules, said
from elbowroom._style import count, figure, percent

_SHORT = 0.9  # a region that holds less than this share of the risk asked for is pointed out
_NOT_HELD_OUT = (
    "Too few distinct rows are left once copies stay on one side, so these rows were searched too. The "
    "figures hold for them alone, and give no bound below 100% for new rows. Give more distinct rows."
)


def _shows_data(region: Region) -> bool:
    return region.columns is not None or region.function.shows_rows()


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
            or more whose expansion measures at most this. With `min_uncertainty` that set has it too, and
            the bound is NaN unless the held-out rows show that.
        uncertainty: The mean label uncertainty of the held-out rows inside, given soft labels.
        region: The region of the first repeat. If it is made of the data's rows or words, it is None in a
            file that was saved without `examples`.
        shape: The region in a few words.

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
    region: Region | None = private(when=_shows_data)
    shape: str = ""

    def __post_init__(self) -> None:
        if self.region is not None:
            object.__setattr__(self, "shape", self.region.function.describe())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConcentrationResult(Result):
    """What `concentration` returns.

    Attributes:
        estimates: One for each risk and budget, in the order given, with budgets varying fastest.
        n_search, n_holdout: How many rows the first split searched, and how many it reported on.
        held_out: False if rows repeat so much that those reported on were searched too.

    >>> from elbowroom import concentration
    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> result = concentration(x, risk=[0.1, 0.2], budget=[0.5, 1], method="half-space")
    >>> [(estimate.target_risk, estimate.budget) for estimate in result.estimates]
    [(0.1, 0.5), (0.1, 1.0), (0.2, 0.5), (0.2, 1.0)]
    """

    _PER_ROW = False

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
    held_out: bool = True

    def answer(self) -> str:
        e = max(self.estimates, key=lambda estimate: estimate.budget)
        mean = f"On average over {self.repeats} splits, a" if self.repeats > 1 else "A"
        rows = "held-out rows" if self.held_out else "rows"
        found = (
            f"{mean} region holds {percent(e.risk, 2)} of the {rows}, and {percent(e.adversarial_risk, 2)} "
            f"are in it or within {figure(e.budget)} of it ({_threat(self)})."
        )
        if not self.held_out:
            return f"{found} {_NOT_HELD_OUT}"
        if math.isnan(e.upper_bound):
            return (
                f"{found} No bound was found: the held-out rows do not show that a region has a label "
                f"uncertainty of {self.min_uncertainty:g} or more."
            )
        return (
            f"{found} So the data leaves room for a classifier that errs on {_share(e.target_risk)} of "
            f"inputs, and on at most {percent(e.upper_bound, 2)} under attack, with "
            f"{100 * self.confidence:.6g}% confidence."
        )

    def _details(self) -> list[str]:
        sentences = []
        if self.held_out:
            sentences.append("Risk and adversarial risk are estimates on the held-out rows.")
        if any(e.risk < _SHORT * e.target_risk for e in self.estimates):
            sentences.append(
                "Where a region holds less than the target risk, its adversarial risk understates that at "
                "the target. The upper bound is for the target."
            )
        if self.min_uncertainty:
            sentences.append(
                "There is a bound only where the held-out rows show that a region of the target risk has the "
                "least label uncertainty."
            )
        sentences.append(
            "This describes the data alone: it is no ceiling on any model's robustness, and does not say "
            "that such a classifier can be learned."
        )
        return sentences + said(self.rules)

    def _columns(self) -> Sequence[Declared]:
        def of_each(name: str) -> FloatArray:
            return np.array([getattr(estimate, name) for estimate in self.estimates], float)

        soft = self.estimates[0].uncertainty is not None
        return [
            Figure("target_risk", of_each("target_risk"), None, _share, "target risk"),
            Figure("budget", of_each("budget"), title=f"{Norm(self.norm)} budget"),
            *_risks(*map(of_each, ("risk", "adversarial_risk", "risk_sd", "adversarial_risk_sd"))),
            _bounds(of_each("upper_bound")),
            Figure("uncertainty", of_each("uncertainty"), FigureKind.ESTIMATE),
            Figure("region", [estimate.shape for estimate in self.estimates], title="region"),
            Figure(None, of_each("uncertainty") if soft else None, title="label uncertainty"),
        ]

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
        held_out: As in a `ConcentrationResult`.

    >>> from elbowroom import concentration_curve
    >>> x = np.random.default_rng(0).standard_normal((2000, 4))
    >>> concentration_curve(x, budget=1, sizes=[100, 1000]).to_frame()["n_search"].tolist()
    [100, 1000]
    """

    _PER_ROW = False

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
    held_out: bool = True

    def answer(self) -> str:
        pair = int(self.budget.argmax())
        risks = self.adversarial_risk[pair]
        found = (
            f"At a budget of {figure(self.budget[pair])} ({_threat(self)}), "
            f"{'held-out ' if self.held_out else ''}adversarial risk goes from {percent(risks[0], 2)} with "
            f"{count(self.sizes[0], 'search row')} to {percent(risks[-1], 2)} with {self.sizes[-1]:,}."
        )
        return found if self.held_out else f"{found} {_NOT_HELD_OUT}"

    def _details(self) -> list[str]:
        return [
            "Where the curve still falls, more rows would lower the estimate.",
            "It is no ceiling on any model's robustness.",
            *said(self.rules),
        ]

    def _columns(self) -> Sequence[Declared]:
        n_sizes = len(self.sizes)
        risks = self.risk, self.adversarial_risk, self.risk_sd, self.adversarial_risk_sd
        return [
            Figure("target_risk", np.repeat(self.target_risk, n_sizes), None, _share, "target risk"),
            Figure("budget", np.repeat(self.budget, n_sizes), title=f"{Norm(self.norm)} budget"),
            Figure("n_search", np.tile(self.sizes, len(self.budget)), None, "{:,}".format, "search rows"),
            *_risks(*(None if values is None else values.ravel() for values in risks)),
            _bounds(self.upper_bound.ravel()),
        ]

    def plot(self, ax: Any = None) -> Any:
        return plot.draw_curve(self.to_frame(), Norm(self.norm), ax)


def _threat(result: ConcentrationResult | ConcentrationCurve) -> str:
    return str(Norm(result.norm)) + ("" if result.bounds is None else f", inside {result.bounds}")


def _risks(risk: Any, adversarial: Any, risk_sd: Any, adversarial_sd: Any) -> list[Figure]:
    """The frame has the means and their deviations apart, and the table together."""
    return [
        Figure("risk", risk, FigureKind.ESTIMATE),
        Figure("adversarial_risk", adversarial, FigureKind.ESTIMATE),
        Figure("risk_sd", risk_sd),
        Figure("adversarial_risk_sd", adversarial_sd),
        Figure(None, _with_sd(risk, risk_sd), FigureKind.ESTIMATE, title="risk"),
        Figure(None, _with_sd(adversarial, adversarial_sd), FigureKind.ESTIMATE, title="adversarial risk"),
    ]


def _with_sd(means: FloatArray, sds: FloatArray | None) -> list[str]:
    if sds is None or np.isnan(sds).all():
        return [percent(mean, 2) for mean in means]
    return [f"{percent(mean, 2)} (sd {100 * sd:.2f})" for mean, sd in zip(means, sds, strict=True)]


def _bounds(values: FloatArray) -> Figure:
    def cell(bound: float) -> str:
        return "none found" if math.isnan(bound) else percent(bound, 2)

    return Figure("upper_bound", values, FigureKind.UPPER_LIMIT, cell, "upper bound")


def _share(risk: float) -> str:
    return f"{100 * risk:.3g}%"
