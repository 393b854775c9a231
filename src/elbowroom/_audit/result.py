"""The result of `audit`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, TextArray
from elbowroom._audit.model_figures import ModelFigures
from elbowroom._audit.plot import draw_audit
from elbowroom._audit.scored import Scored
from elbowroom._audit.verdict import Verdict
from elbowroom._audit.wording import added_error, of_concentration, of_limits, points
from elbowroom._ceiling import CeilingResult
from elbowroom._concentration import ConcentrationResult
from elbowroom._dataset import Column
from elbowroom._floor import FloorResult
from elbowroom._noise import NoiseResult
from elbowroom._norm import Norm
from elbowroom._result import Frame, Result, Table, frame_of
from elbowroom._statistics import proportion_interval
from elbowroom._style import count, figure, percent
from elbowroom._threat import Rules, said


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditResult(Result, ModelFigures):
    """Every measurement of a model and its data. What could not be measured is None.

    Attributes:
        budget: (budgets,) in the norm.
        robust_accuracy: (budgets,) the share of the `scored` rows that no attack broke.
        proved_accuracy: (budgets,) the share that is proved. The true robust accuracy lies between the two.
        scored: Those rows, which include the sample, and which of them are broken and proved.
        floor: On as many of the scored rows as leave half of the data to train on.
        limit: (budgets,) "model", "data", "unclear" or "neither".
        verdicts: For each budget, its `limit` and the loss in parts. Audits saved without a floor have none.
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
    proved_accuracy: FloatArray | None = None
    scored: Scored | None = None
    floor: FloorResult | None = None
    limit: TextArray | None = None
    verdicts: tuple[Verdict, ...] = ()
    certify: bool = False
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
        scored = self.scored
        if scored is None and self.distance is not None and self.distance.correct is not None:
            scored = Scored.of(self.rows, self.distance, self.budget)  # saved when only the sample was scored
        if scored is not None:
            object.__setattr__(self, "scored", scored)
            object.__setattr__(self, "robust_accuracy", (~scored.broken).mean(axis=0))
            object.__setattr__(self, "proved_accuracy", scored.proved.mean(axis=0))
        if self.verdicts:
            object.__setattr__(self, "limit", np.array([verdict.limit.value for verdict in self.verdicts]))

    def robust_interval(self) -> tuple[FloatArray, FloatArray]:
        """The interval for sampling the rows, around each robust accuracy."""
        assert self.scored is not None
        return proportion_interval((~self.scored.broken).sum(axis=0), len(self.scored.rows), self.confidence)

    @property
    def telling_position(self) -> int:
        """Which budget leaves the model nearest to half of its accuracy; without a model, the largest."""
        if self.robust_accuracy is None or self.accuracy is None:
            return int(self.budget.argmax())
        return int(np.argmin(np.abs(self.robust_accuracy - self.accuracy / 2)))

    def findings(self) -> dict[str, str]:
        """A few sentences on each topic that was measured."""
        found = {"Accuracy": self._accuracy(), "The limit": of_limits(self)}
        if self.distance is not None:
            found["Worst case"] = replace(self.distance, correct=None).summary()  # accuracy is told above
        if self.noise is not None:
            found |= {"Random noise": NoiseResult.summary(self.noise), "Theory": self.noise.verdict()}
        parts = {
            "Bits": self.quantization,
            "Floor": None if self.verdicts else self.floor,
            "Ceiling": self.ceiling,
        }
        found |= {topic: part.summary() for topic, part in parts.items() if part is not None}
        if self.concentration is not None:
            found["Concentration"] = of_concentration(self, self.telling_position)
        for rules in said(self.rules):  # every part tells them, and once is enough
            found = {"Rules": rules} | {
                topic: words.replace(f" {rules}", "") for topic, words in found.items()
            }
        return {topic: words for topic, words in found.items() if words}

    def _accuracy(self) -> str:
        if self.robust_accuracy is None or self.scored is None or self.accuracy is None:
            return ""
        k, n = self.telling_position, len(self.scored.rows)
        lower, upper = (percent(end[k], 0) for end in self.robust_interval())
        proved = self.scored.proved[:, k].mean()
        at_most = (
            "" if self.scored.exact[k] else f"at least {percent(proved, 0)} and " * bool(proved) + "at most "
        )
        rows = "them" if n == self.n_accuracy else f"a sample of {n:,}"
        return (
            f"{self.model_name} is right on {percent(self.accuracy)} of {count(self.n_accuracy, 'row')}. "
            f"Under the worst change of {Norm(self.norm)} size {figure(self.budget[k])} it stays right on "
            f"{at_most}{percent(self.robust_accuracy[k], 0)} of {rows} "
            f"({percent(self.confidence, 0)} interval for rows like these: {lower} to {upper})."
        )

    def summary(self) -> str:
        return "\n".join(f"{topic}: {words}" for topic, words in self.findings().items())

    def table(self) -> Table:
        columns = {f"{Norm(self.norm)} budget": [figure(budget) for budget in self.budget]}
        if self.robust_accuracy is not None:
            ends = zip(*self.robust_interval(), strict=True)
            columns["robust accuracy"] = [percent(value) for value in self.robust_accuracy]
            columns["interval"] = [f"{percent(low, 0)} to {percent(high, 0)}" for low, high in ends]
            if self.certify and self.proved_accuracy is not None:
                columns["proved"] = [percent(value) for value in self.proved_accuracy]
        if self.floor is not None:
            columns["floor"] = [percent(value) for value in self.floor.floor]
        if self.ceiling is not None:
            columns["ceiling"] = [percent(value) for value in self.ceiling.ceiling]
        elif self.concentration is not None:
            added = (points(added_error(estimate)) for estimate in self.concentration.estimates)
            columns["error that concentration adds"] = [f"at most {size} points" for size in added]
        if self.limit is not None:
            columns["limit"] = self.limit.tolist()
        return Table.of_columns(columns)

    def loss_table(self) -> Table:
        """The model's loss at each budget, in parts."""
        titles = {
            "lost": "lost",
            "forced": "forced by the data",
            "avoidable": "avoidable",
            "unknown": "not known",
        }
        parts = {title: [percent(getattr(v, name)) for v in self.verdicts] for name, title in titles.items()}
        return Table.of_columns({f"{Norm(self.norm)} budget": map(figure, self.budget)} | parts)

    def tables(self) -> tuple[Table, ...]:
        loss = (self.loss_table(),) if self.verdicts else ()
        return (self.table(), *loss, *(() if self.distance is None else self.distance.tables()[1:]))

    def to_frame(self) -> Frame:
        columns: dict[str, Any] = {"budget": self.budget}
        if self.robust_accuracy is not None:
            lower, upper = self.robust_interval()
            columns |= {
                "robust_accuracy": self.robust_accuracy,
                "lower": lower,
                "upper": upper,
                "limit": self.limit,
                "proved_accuracy": self.proved_accuracy,
            }
        for name in ("forced", "avoidable", "unknown") if self.verdicts else ():
            columns[name] = [getattr(verdict, name) for verdict in self.verdicts]
        if self.floor is not None:
            columns["floor"] = self.floor.floor
        if self.ceiling is not None:
            columns["ceiling"] = self.ceiling.ceiling
        if self.concentration is not None:
            for name in ("target_risk", "risk", "adversarial_risk", "upper_bound"):
                columns[f"concentration_{name}"] = [getattr(e, name) for e in self.concentration.estimates]
        return frame_of(columns)

    def plot(self, ax: Any = None) -> Any:
        """Robust accuracy beside the floor and the ceiling; without labels, concentration."""
        if self.ceiling is None and self.concentration is not None:
            return self.concentration.plot(ax)
        return draw_audit(self.to_frame().sort_values("budget"), Norm(self.norm), ax)
