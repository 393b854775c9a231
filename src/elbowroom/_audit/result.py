"""The result of `audit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arguments import budget_names
from elbowroom._arrays import FloatArray, TextArray
from elbowroom._audit.answer import of_audit, of_gate
from elbowroom._audit.model_figures import ModelFigures
from elbowroom._audit.plot import draw_brackets
from elbowroom._audit.scored import Scored
from elbowroom._audit.verdict import Verdict
from elbowroom._audit.wording import added_error, of_accuracy, of_bits, of_concentration, of_limits, of_radii
from elbowroom._data import Column
from elbowroom._limits.ceiling import CeilingResult
from elbowroom._limits.concentration import ConcentrationResult
from elbowroom._limits.floor import FloorResult
from elbowroom._norm import Norm
from elbowroom._results.records import private
from elbowroom._results.result import Frame, Result, Table, frame_of
from elbowroom._spec import Rules, said
from elbowroom._statistics import proportion_interval
from elbowroom._style import bracket, percent, points


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditResult(Result, ModelFigures):
    """Every measurement of a model and its data. What could not be measured is None.

    Attributes:
        budget: (budgets,) in the norm. `budget_names` spells them as they were given.
        robust_accuracy: (budgets,) the share of the `scored` rows that no attack broke.
        proved_accuracy: (budgets,) the share that is proved. The true robust accuracy lies between the two.
        scored: Those rows, which include the sample, and which of them are broken and proved.
        floor: On as many of the scored rows as leave half of the data to train on.
        limit: (budgets,) "model", "data", "unclear" or "neither".
        verdicts: For each budget, its `limit` and the loss in parts. Audits saved without a floor have none.
        accuracy: Clean accuracy on `n_accuracy` rows, which include the sample.
        rows: The numbers in the data of the sampled rows, to which per-row results refer.
        row_classes: The name of each sampled row's label; without labels, of its prediction.
        distance, noise: The sampled rows' adversarial distances and noise radii.
        noise_accuracy: Accuracy under noise, on the rows of `accuracy`.
        ceiling, concentration: What the data alone allows.
        quantization, dithered: The bits needed without and with dithering.
        examples: The most fragile rows.
        pair_inputs: (pairs, 2, ...) the rows of the ceiling's first few closest conflicts.
        offset, spread: The data's, where its features were rescaled.
        rules: The feature rules that every measurement obeyed, or None.
        columns: The data's, where it is a table.
        command: The command line that made the audit, if one did.
        min_robust_accuracy: The share that the command required at every budget, if any; see `passed`.
        versions: (name, version) of Python and the libraries in use.
        model_name, data_name, n_rows, sample_shape, feature_names: What was audited.

    >>> from elbowroom import LinearModel, audit
    >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
    >>> audit(LinearModel([1.0]), x, labels=labels, budget=0.5, effort=0.1).limit.tolist()
    ['neither']
    """

    data_name: str
    n_rows: int
    sample_shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None
    budget: FloatArray
    budget_names: tuple[str, ...] = ()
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
    pair_inputs: FloatArray | None = private()
    offset: FloatArray | None = private()
    spread: FloatArray | None = private()
    rules: Rules | None = None
    columns: tuple[Column, ...] | None = private()
    command: str | None = None
    min_robust_accuracy: float | None = None
    confidence: float
    effort: float
    versions: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "budget_names", self.budget_names or budget_names(self.budget))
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
        """The interval for sampling the rows, around each share that no attack broke.

        Returns:
            The lower and the upper limits, each (budgets,). The lower one is a limit on the true robust
            accuracy only where that share is exact.

        >>> from elbowroom import LinearModel, audit
        >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
        >>> result = audit(LinearModel([1.0]), x, labels=labels, budget=2, effort=0.1)
        >>> np.round(result.robust_interval(), 2).tolist()
        [[0.34], [0.66]]
        """
        assert self.scored is not None
        return proportion_interval((~self.scored.broken).sum(axis=0), len(self.scored.rows), self.confidence)

    def _bracket(self, k: int) -> str:
        """The robust accuracy at the k-th budget, from the proved rows to the unbroken ones."""
        assert self.proved_accuracy is not None and self.robust_accuracy is not None
        return bracket(self.proved_accuracy[k], self.robust_accuracy[k])

    def _interval(self, k: int) -> str:
        """That bracket, widened for sampling the rows. What no proof holds up has no lower limit."""
        assert self.scored is not None
        lower, _ = proportion_interval(self.scored.proved[:, k].sum(), len(self.scored.rows), self.confidence)
        return bracket(lower, self.robust_interval()[1][k])

    @property
    def _gated(self) -> FloatArray | None:
        return self.proved_accuracy if self.certify else self.robust_accuracy

    @property
    def passed(self) -> bool | None:
        """Whether every budget meets `min_robust_accuracy`, by proof if `certify`. None without a gate."""
        if self.min_robust_accuracy is None or self._gated is None:
            return None
        return bool(self._gated.min() >= self.min_robust_accuracy)

    @property
    def telling_position(self) -> int:
        """Which budget leaves the model nearest to half of its accuracy; without a model, the largest."""
        if self.robust_accuracy is None or self.accuracy is None:
            return int(self.budget.argmax())
        return int(np.argmin(np.abs(self.robust_accuracy - self.accuracy / 2)))

    def answer(self) -> str:
        return of_audit(self)

    def findings(self) -> dict[str, str]:
        """A few sentences on each topic that was measured.

        Returns:
            The sentences by their topics, in the order in which they are printed.

        >>> from elbowroom import audit
        >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
        >>> "Ceiling" in audit(None, x, labels=labels, budget=2, effort=0.1).findings()
        True
        """
        found = {"Accuracy": of_accuracy(self), "The limit": of_limits(self)}
        if self.distance is not None:
            found["Worst case"] = self.distance.summary()
        if self.noise_accuracy is not None:
            found["Accuracy under noise"] = self.noise_accuracy.answer()
        if self.noise is not None:
            found |= {"Random noise": of_radii(self), "Theory": self.noise.verdict()}
        found["Bits"] = of_bits(self)
        parts = {"Floor": None if self.verdicts else self.floor, "Ceiling": self.ceiling}
        found |= {topic: part.summary() for topic, part in parts.items() if part is not None}
        if self.concentration is not None:
            found["Concentration"] = of_concentration(self, self.telling_position)
        for rules in said(self.rules):  # every part tells them, and once is enough
            found = {"Rules": rules} | {
                topic: words.replace(f" {rules}", "") for topic, words in found.items()
            }
        return {topic: words for topic, words in found.items() if words}

    def _details(self) -> list[str]:
        """The findings, less the one that the answer and the table have told."""
        return [f"{topic}: {words}" for topic, words in self.findings().items() if topic != "Accuracy"]

    def summary(self) -> str:
        return "\n".join(filter(None, [self.answer(), of_gate(self), *self._details()]))

    def _blocks(self) -> list[str | Table]:
        return [*filter(None, [self.answer(), of_gate(self)]), *self.tables(), *self._details()]

    def table(self) -> Table:
        columns = {f"{Norm(self.norm)} budget": list(self.budget_names)}
        if self.scored is not None:
            places = range(len(self.budget))
            columns["robust accuracy"] = [*map(self._bracket, places)]
            columns[f"{percent(self.confidence, 0)} interval"] = [*map(self._interval, places)]
        if self.floor is not None:
            columns["floor"] = [percent(value) for value in self.floor.floor]
        if self.ceiling is not None:
            columns["ceiling"] = [percent(value) for value in self.ceiling.ceiling]
        elif self.concentration is not None:
            added = (points(added_error(estimate)) for estimate in self.concentration.estimates)
            columns["error that concentration adds"] = [f"at most {size}" for size in added]
        if self.limit is not None:
            columns["limit"] = self.limit.tolist()
        return Table.of_columns(columns)

    def loss_table(self) -> Table:
        """The rows that the model loses at each budget, in parts. It needs `verdicts`.

        Returns:
            A formatted table, like `table()`.

        >>> from elbowroom import LinearModel, audit
        >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
        >>> audit(LinearModel([1.0]), x, labels=labels, budget=2, effort=0.1).loss_table().rows[0][:3]
        ('2', '50.0%', '50.0%')
        """
        titles = {
            "lost": "rows lost" if self.scored and self.scored.exact.all() else "rows lost, at least",
            "forced": "by every classifier",
            "avoidable": "avoidably",
            "unknown": "for an unknown cause",
        }
        parts = {title: [percent(getattr(v, name)) for v in self.verdicts] for name, title in titles.items()}
        return Table.of_columns({f"{Norm(self.norm)} budget": self.budget_names} | parts)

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
        """The model's bracket between the floor and the ceiling; without labels, what there is."""
        if self.ceiling is None and (part := self.distance or self.concentration):
            return part.plot(ax)
        ax = draw_brackets([self], ax)
        ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
        return ax
