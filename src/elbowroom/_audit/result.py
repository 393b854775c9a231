"""The result of `audit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._adversarial import DistanceResult
from elbowroom._arrays import FloatArray, TextArray
from elbowroom._audit.model_figures import ModelFigures
from elbowroom._audit.plot import draw_audit
from elbowroom._audit.verdict import Limit, limit_of
from elbowroom._ceiling import CeilingResult
from elbowroom._concentration import ConcentrationResult
from elbowroom._dataset import Column
from elbowroom._noise import NoiseResult
from elbowroom._norm import Norm
from elbowroom._result import Frame, Result, Status, Table, frame_of
from elbowroom._statistics import proportion_interval
from elbowroom._style import count, figure, percent
from elbowroom._threat import Rules, said

_VERDICTS = {
    Limit.MODEL: "The model is the limit at {}: the rows of different classes lie far enough apart for a "
    "classifier to do much better on them.",
    Limit.DATA: "The data is the limit at {}: rows of different classes lie so close that every classifier "
    "loses half as much or more.",
    Limit.UNCLEAR: "At {} the rows force part of the loss, and the ceiling is too loose to say how much.",
    Limit.NEITHER: "At {} no sampled row is lost.",
}


def telling_position(distance: DistanceResult, budgets: FloatArray) -> int:
    """Which budget leaves the model nearest to half of its accuracy."""
    kept = distance.robust_accuracy([0, *budgets])
    return int(np.argmin(np.abs(kept[1:] - kept[0] / 2)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditResult(Result, ModelFigures):
    """Every measurement of a model and its data. What could not be measured is None.

    Attributes:
        budget: (budgets,) in the norm.
        robust_accuracy: (budgets,) on the sampled rows; too high, if anything, unless distances are exact.
        limit: (budgets,) words of `Limit`.
        accuracy: Clean accuracy on `n_accuracy` rows, which include the sample.
        rows: The numbers in the data of the sampled rows, to which per-row results refer.
        row_classes: The name of each sampled row's label; without labels, of its prediction.
        quantization, dithered: The bits needed without and with dithering.
        examples: The most fragile rows.
        pair_inputs: (pairs, 2, ...) the rows of the ceiling's first few closest conflicts.
        offset, spread: The data's, where its features were rescaled.
        rules: The feature rules that every measurement obeyed, or None.
        columns: The data's, where it is a table.
        command: The command line that made the audit, if one did.
        versions: (name, version) of Python and the libraries in use.
    """

    data_name: str
    n_rows: int
    sample_shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None
    budget: FloatArray
    norm: float
    ceiling: CeilingResult | None
    concentration: ConcentrationResult | None
    robust_accuracy: FloatArray | None = None
    limit: TextArray | None = None
    pair_inputs: FloatArray | None = None
    offset: FloatArray | None
    spread: FloatArray | None
    rules: Rules | None = None
    columns: tuple[Column, ...] | None = None
    command: str | None = None
    confidence: float
    effort: float
    versions: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        if self.distance is not None and self.distance.correct is not None and self.ceiling is not None:
            robust = self.distance.robust_accuracy(self.budget)
            pairs = zip(robust, self.ceiling.ceiling, strict=True)
            object.__setattr__(self, "robust_accuracy", robust)
            object.__setattr__(self, "limit", np.array([limit_of(*p, self.ceiling.n_classes) for p in pairs]))

    def robust_interval(self) -> tuple[FloatArray, FloatArray]:
        """The interval for sampling the rows, around each robust accuracy."""
        assert self.robust_accuracy is not None
        return proportion_interval(
            np.rint(self.robust_accuracy * len(self.rows)), len(self.rows), self.confidence
        )

    def findings(self) -> dict[str, str]:
        """A few sentences on each topic that was measured."""
        found = {"Accuracy": self._accuracy(), "The limit": self._verdicts()}
        if self.distance is not None:
            found["Worst case"] = replace(self.distance, correct=None).summary()  # accuracy is told above
        if self.noise is not None:
            found |= {"Random noise": NoiseResult.summary(self.noise), "Theory": self.noise.verdict()}
        parts = {"Bits": self.quantization, "Ceiling": self.ceiling, "Concentration": self.concentration}
        found |= {topic: part.summary() for topic, part in parts.items() if part is not None}
        for rules in said(self.rules):  # every part tells them, and once is enough
            found = {"Rules": rules} | {
                topic: words.replace(f" {rules}", "") for topic, words in found.items()
            }
        return {topic: words for topic, words in found.items() if words}

    def _accuracy(self) -> str:
        if self.robust_accuracy is None or self.distance is None or self.accuracy is None:
            return ""
        k = telling_position(self.distance, self.budget)
        lower, upper = (percent(end[k], 0) for end in self.robust_interval())
        at_most = "" if (self.distance.status == Status.EXACT).all() else "at most "
        rows = "them" if len(self.rows) == self.n_accuracy else f"a sample of {len(self.rows):,}"
        return (
            f"{self.model_name} is right on {percent(self.accuracy)} of {count(self.n_accuracy, 'row')}. "
            f"Under the worst change of {Norm(self.norm)} size {figure(self.budget[k])} it stays right on "
            f"{at_most}{percent(self.robust_accuracy[k], 0)} of {rows} "
            f"({percent(self.confidence, 0)} interval for rows like these: {lower} to {upper})."
        )

    def _verdicts(self) -> str:
        return " ".join(
            words.format(self._budgets(self.budget[self.limit == limit]))
            for limit, words in _VERDICTS.items()
            if self.limit is not None and limit in self.limit
        )

    def _budgets(self, values: FloatArray) -> str:
        if len(values) == len(self.budget) > 1:
            return "every budget"
        return ("a budget of " if len(values) == 1 else "budgets of ") + ", ".join(map(figure, values))

    def summary(self) -> str:
        return "\n".join(f"{topic}: {words}" for topic, words in self.findings().items())

    def table(self) -> Table:
        columns = {f"{Norm(self.norm)} budget": [figure(budget) for budget in self.budget]}
        if self.robust_accuracy is not None:
            ends = zip(*self.robust_interval(), strict=True)
            columns["robust accuracy"] = [percent(value) for value in self.robust_accuracy]
            columns["interval"] = [f"{percent(low, 0)} to {percent(high, 0)}" for low, high in ends]
        if self.ceiling is not None:
            columns["ceiling"] = [percent(value) for value in self.ceiling.ceiling]
        if self.concentration is not None:
            estimates = self.concentration.estimates
            title = f"risk forced at {percent(estimates[0].target_risk)} error"
            columns[title] = [f"at most {percent(e.upper_bound)}" for e in estimates]
        if self.limit is not None:
            columns["limit"] = self.limit.tolist()
        return Table.of_columns(columns)

    def tables(self) -> tuple[Table, ...]:
        return (self.table(), *(() if self.distance is None else self.distance.tables()[1:]))

    def to_frame(self) -> Frame:
        columns: dict[str, Any] = {"budget": self.budget}
        if self.robust_accuracy is not None:
            lower, upper = self.robust_interval()
            columns |= {
                "robust_accuracy": self.robust_accuracy,
                "lower": lower,
                "upper": upper,
                "limit": self.limit,
            }
        if self.ceiling is not None:
            columns["ceiling"] = self.ceiling.ceiling
        if self.concentration is not None:
            for name in ("target_risk", "risk", "adversarial_risk", "upper_bound"):
                columns[f"concentration_{name}"] = [getattr(e, name) for e in self.concentration.estimates]
        return frame_of(columns)

    def plot(self, ax: Any = None) -> Any:
        """Robust accuracy against the budget, with the ceiling and one minus the concentration estimate."""
        return draw_audit(self.to_frame().sort_values("budget"), Norm(self.norm), ax)
