"""The result of `audit`."""

from dataclasses import dataclass
from typing import Any

from elbowroom._audit import wording
from elbowroom._audit.figures import AuditFigures
from elbowroom._audit.overview import decision_figures
from elbowroom._audit.plot import draw_brackets
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.result import Result, Table
from elbowroom._spec import said
from elbowroom._style import count, percent, points

_CONCENTRATION = {
    "target_risk": None,
    "risk": FigureKind.ESTIMATE,
    "adversarial_risk": FigureKind.ESTIMATE,
    "upper_bound": FigureKind.UPPER_LIMIT,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditResult(Result, AuditFigures):
    """Every measurement of a model and its data. What could not be measured is None.

    `pair_inputs`, `offset`, `spread`, `columns`, the floor's classifiers, the points and the examples' values
    are saved and reported only with `examples=True`.

    Attributes:
        budget: (budgets,) in the norm. `budget_names` spells them as they were given.
        robust_accuracy: (budgets,) the share of the `scored` rows that no attack broke.
        proved_accuracy: (budgets,) the share that is proved. The true robust accuracy lies between the two.
        scored: Those rows, which include the sample, and which of them are broken and proved.
        floor: On the scored rows of a test split, where the model may set it. On other data, on as many of
            them as leave half of the rows to train on.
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
        overturned: For a table, each of the model's decisions: the share of them that the least budget
            overturns, and the columns that do it.
        balanced: Whether each class weighs the same in every accuracy, the floor and the ceiling.
        pair_inputs: (pairs, 2, ...) the rows of the ceiling's first few closest conflicts.
        offset, spread: The data's, where its features were rescaled.
        rules, bounds: The feature rules and the range that changes obeyed, or None.
        columns: The data's, where it is a table.
        command: The command line that made the audit, if one did.
        min_robust_accuracy, accept_search: The gate, if one was set; see `passed`.
        versions: (name, version) of Python and the libraries in use.
        model_name, data_name, n_rows, sample_shape, feature_names: What was audited.

    >>> from elbowroom import LinearModel, audit
    >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
    >>> audit(LinearModel([1.0]), x, labels=labels, budget=0.5, effort=0.1).limit.tolist()
    ['neither']
    """

    _PER_ROW = False

    def answer(self) -> str:
        return wording.of_audit(self)

    def findings(self) -> dict[str, str]:
        """A few sentences on each topic that was measured.

        Returns:
            The sentences by their topics, in the order in which they are printed.

        >>> from elbowroom import audit
        >>> x, labels = [[-3.0], [-1.0], [1.0], [3.0]] * 10, [0, 0, 1, 1] * 10
        >>> "Ceiling" in audit(None, x, labels=labels, budget=2, effort=0.1).findings()
        True
        """
        found = {"Accuracy": wording.of_accuracy(self), "The limit": wording.of_limits(self)}
        if self.distance is not None:
            found["Worst case"] = self.distance.summary()
        if self.noise_accuracy is not None:
            found["Accuracy under noise"] = self.noise_accuracy.answer()
        if self.noise is not None:
            found["Random noise"] = wording.of_radii(self)
            if self.noise.criterion.on_classes:
                found["Theory"] = self.noise.verdict()
        found["Bits"] = wording.of_bits(self)
        if self.floor is not None and not self.verdicts:
            found["Floor"] = self.floor.summary()
        if self.ceiling is not None:
            found["Ceiling"] = self.ceiling.summary()
        found["Concentration"] = wording.of_concentration(self)
        for rules in said(self.rules):  # every part tells them, and once is enough
            found = {topic: words.replace(f" {rules}", "") for topic, words in found.items()}
            found = {"Rules": rules} | found
        return {topic: words for topic, words in found.items() if words}

    def _opening(self) -> list[str]:
        return [words for words in (self.answer(), wording.of_gate(self)) if words]

    def _details(self) -> list[str]:
        """The findings, less the one that the answer and the table have told."""
        return [f"{topic}: {words}" for topic, words in self.findings().items() if topic != "Accuracy"]

    def summary(self) -> str:
        return "\n".join([*self._opening(), *self._details()])

    def _blocks(self) -> list[str | Table]:
        return [*self._opening(), *self.tables(), *self._details()]

    def _columns(self) -> list[Declared]:
        return [
            Figure("budget", self.budget),
            Figure(None, self.budget_names, title=f"{Norm(self.norm)} budget"),
            *self._model_columns(),
            *self._data_columns(),
            Figure(None, self.limit, title="limit"),
        ]

    def _model_columns(self) -> list[Declared]:
        if self.scored is None:
            return []
        title = "balanced robust accuracy" if self.balanced else "robust accuracy"
        columns: list[Declared] = [
            Range.bracket(self.proved_accuracy, self.robust_accuracy, title, names=(None, "robust_accuracy")),
            Figure("lower", self.robust_interval()[0], FigureKind.LOWER_LIMIT),  # of `robust_accuracy`
            Range.interval(*self._true_interval(), self.confidence, names=(None, "upper")),
            Figure("limit", self.limit),
            Figure("proved_accuracy", self.proved_accuracy, FigureKind.LOWER_BOUND),
        ]
        if self.verdicts:
            for name in ("forced", "avoidable", "unknown"):
                columns.append(Figure(name, [getattr(v, name) for v in self.verdicts], FigureKind.ESTIMATE))
        return columns

    def _data_columns(self) -> list[Figure]:
        columns = []
        if self.floor is not None:
            sure = f"{percent(self.confidence, 0)} interval"
            least = [f"{sure}: at least {percent(lower)}" for lower in self.floor.interval()[0]]
            columns.append(Figure("floor", self.floor.floor, FigureKind.LOWER_BOUND, percent, "floor", least))
        if self.ceiling is not None:
            bound = FigureKind.UPPER_BOUND if self.ceiling._looseness else FigureKind.EXACT
            conflicts = [count(n, "conflict") for n in self.ceiling.conflicts]
            columns.append(Figure("ceiling", self.ceiling.ceiling, bound, percent, "ceiling", conflicts))
        if self.concentration is None:
            return columns
        estimates = self.concentration.estimates
        if self.ceiling is None:
            added = [f"at most {points(wording.added_error(estimate))}" for estimate in estimates]
            columns.append(Figure(None, added, FigureKind.UPPER_BOUND, title="error that concentration adds"))
        for name, kind in _CONCENTRATION.items():
            columns.append(Figure(f"concentration_{name}", [getattr(e, name) for e in estimates], kind))
        return columns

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
        tables = [self.table()]
        if self.overturned:
            tables.insert(0, Table._of_figures(decision_figures(self)))
        if self.verdicts:
            tables.append(self.loss_table())
        if self.distance is not None:
            tables += self.distance.tables()[1:]
        return tuple(tables)

    def plot(self, ax: Any = None) -> Any:
        """The model's bracket between the floor and the ceiling; without labels, what there is."""
        part = self.distance or self.concentration
        if self.ceiling is None and self.scored is None and part is not None:
            return part.plot(ax)
        ax = draw_brackets(self, ax)
        ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
        return ax
