"""The result of `accuracy_floor`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Bounds
from elbowroom._errors import InputError, option
from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._models.backend import Backend
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.records import private
from elbowroom._results.result import Result, Table, ends_or_all
from elbowroom._spec import Rules, said
from elbowroom._statistics import mean_interval
from elbowroom._style import COLOURS, count, enumerated, percent, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FloorResult(Result):
    """A robust accuracy that can be reached at each budget, and the classifier that reaches it.

    With one budget, the result can be measured as a model itself. `plot` draws the floor against the budget.

    Attributes:
        budget: (budgets,) in the norm.
        budget_names: The budgets as they were spelt.
        floor: (budgets,) the share of the held-out rows that are `proved`.
        set_by: For each budget, the family of its trained classifier, or the name of the model that beat it.
        proved: (rows, budgets) whether what set the floor is right under every allowed change.
        correct: (rows, budgets) whether it is right on the row as it stands.
        classifiers: The best that was trained for each budget, even where a given model beat it.
        families: Their families, which an audit keeps when it is saved without the classifiers.
        model_names: Those of the `models` that were given.
        shares: (budgets, 1 + models) on which the trained classifier and each model is proved, or None.
        rows: The numbers of the held-out rows: in `holdout` if it was given, or else in the data.
        clusters: (rows,) a number that copies share, or None if no held-out row repeats.
        largest_cluster: The most copies of one row on either side of a split that was made here.
        weights: (rows,) what each counts for if the classes are `balanced`, or None.
        n_search: How many other rows the classifiers were trained and chosen on.
        rules: The feature rules that the proofs obey, or None.
        norm, bounds, confidence, effort: The settings of the run.

    >>> from elbowroom import accuracy_floor
    >>> x = np.linspace(1, 3, 20)
    >>> accuracy_floor(np.r_[-x, x], [0] * 20 + [1] * 20, budget=0.5, effort=0.1).proved.shape
    (20, 1)
    """

    _PER_ROW = False

    budget: FloatArray
    budget_names: tuple[str, ...]
    floor: FloatArray = field(default_factory=lambda: np.zeros(0))
    proved: BoolArray
    correct: BoolArray
    classifiers: tuple[FloorClassifier, ...] = private(())
    families: tuple[str, ...] = ()
    model_names: tuple[str, ...] = ()
    shares: FloatArray | None = None
    rows: IntArray
    clusters: IntArray | None = None
    largest_cluster: int = 1
    weights: FloatArray | None = None
    n_search: int
    norm: float
    bounds: Bounds | None
    rules: Rules | None
    confidence: float
    effort: float

    def __post_init__(self) -> None:
        # They follow from the rest, and are fields so that the JSON has them.
        object.__setattr__(self, "floor", np.average(self.proved, axis=0, weights=self.weights))
        if self.classifiers:
            object.__setattr__(self, "families", tuple(each.family for each in self.classifiers))

    @property
    def balanced(self) -> bool:
        """Whether each class weighs the same."""
        return self.weights is not None

    @property
    def set_by(self) -> tuple[str, ...]:
        """For each budget, what reaches the floor."""
        return tuple(
            [family, *self._model_titles][winner]
            for family, winner in zip(self.families, self._winners, strict=True)
        )

    @property
    def _trained(self) -> FloatArray:
        """(budgets,) the share on which the trained classifier is proved, even where a model beat it."""
        return self.floor if self.shares is None else self.shares[:, 0]

    @property
    def _winners(self) -> IntArray:
        """For each budget, 0 for the trained classifier, or the number of a model from 1."""
        return np.zeros(len(self.budget), int) if self.shares is None else self.shares.argmax(axis=1)

    @property
    def _model_titles(self) -> list[str]:
        if len(self.model_names) == 1:
            return list(self.model_names)
        return [f"{name} (model {number})" for number, name in enumerate(self.model_names, 1)]

    def interval(self) -> tuple[FloatArray, FloatArray]:
        """The interval for sampling the held-out rows, around each floor.

        It is Clopper-Pearson's, widened for copies, for class weights and for the choice among given models.

        Returns:
            The lower and the upper limits, each (budgets,).

        >>> from elbowroom import accuracy_floor
        >>> x = np.linspace(1, 3, 20)
        >>> result = accuracy_floor(np.r_[-x, x], [0] * 20 + [1] * 20, budget=0.5, effort=0.1)
        >>> result.interval()[0].round(2).tolist()
        [0.83]
        """
        confidence = 1 - (1 - self.confidence) / (1 + len(self.model_names))  # Bonferroni's correction
        design: dict[str, Any] = {
            "clusters": self.clusters,
            "weights": self.weights,
            "largest": self.largest_cluster,
        }
        lower, upper = np.array([mean_interval(rows, confidence, **design) for rows in self.proved.T]).T
        return lower, upper

    def _as_backend(self) -> Backend:
        """With one budget, the result stands for its classifier wherever a model is taken."""
        if len(self.budget) > 1:
            raise InputError(
                f"This floor has a classifier for each of {len(self.budget)} budgets, but one model is "
                f"needed. Give one of its `classifiers`, or a floor of one {option('budget')}."
            )
        if self._winners[0] > 0:
            raise InputError(f"This floor was set by {self.set_by[0]}, which it does not hold. Give that.")
        if not self.classifiers:
            raise InputError(f"This floor was saved without its classifier. Audit with {option('examples')}.")
        return self.classifiers[0]._as_backend()

    def answer(self) -> str:
        inside = "" if self.bounds is None else f" inside {self.bounds}"
        told = ends_or_all(np.argsort(self.budget))
        figures = enumerated([f"{percent(self.floor[k])} at {self.budget_names[k]}" for k in told])
        provers = [self._model_titles[winner - 1] for winner in np.unique(self._winners) if winner > 0]
        if (self._winners == 0).any():
            each = " for each budget" if len(self.budget) > 1 and not provers else ""
            provers.append(f"a classifier trained on {self.n_search:,} others{each}")
        return (
            f"A {'balanced ' if self.balanced else ''}robust accuracy of {figures} can be reached under the "
            f"worst {Norm(self.norm)} change{inside}. That is proved on "
            f"{count(len(self.rows), 'held-out row')}, for {enumerated(provers)}."
        )

    def _details(self) -> list[str]:
        sentences = [
            "The best classifier does at least as well, and may do much better.",
            "The intervals say how the proved shares would vary on other rows like these.",
        ]
        if self.clusters is not None or self.largest_cluster > 1:
            n_distinct = len(np.unique(self.rows if self.clusters is None else self.clusters))
            sentences.append(f"They count the copies of a row as one draw, which leaves {n_distinct:,}.")
        if self.model_names:
            sentences.append(f"They allow for the choice among {1 + len(self.model_names)} classifiers.")
        if self.balanced:
            sentences.append("Each class weighs the same.")
        blind = [name for name, by in zip(self.budget_names, self.set_by, strict=True) if by == "constant"]
        if blind:
            sentences.append(f"At {enumerated(blind)} nothing that was trained beat the commonest label.")
        return sentences + said(self.rules)

    def _columns(self) -> Sequence[Declared]:
        accuracy = np.average(self.correct, axis=0, weights=self.weights)
        return [
            Figure("budget", self.budget),
            Figure(None, self.budget_names, title=f"{Norm(self.norm)} budget"),
            Figure("floor", self.floor, FigureKind.LOWER_BOUND, percent, "floor"),
            Range.interval(*self.interval(), self.confidence),
            Figure("classifier", self.set_by, title="classifier"),
            Figure("accuracy", accuracy, FigureKind.EXACT, percent, "its clean accuracy"),
        ]

    def tables(self) -> tuple[Table, ...]:
        if self.shares is None:
            return (self.table(),)
        columns: dict[str, Any] = {"proved at": self.budget_names}
        for title, shares in zip(["trained here", *self._model_titles], self.shares.T, strict=True):
            columns[title] = [percent(share) for share in shares]
        return self.table(), Table.of_columns(columns)

    def plot(self, ax: Any = None) -> Any:
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", "Floor under the best robust accuracy")
        order = np.argsort(self.budget)
        errors = np.abs(np.array(self.interval()) - self.floor)
        ax.errorbar(self.budget[order], self.floor[order], errors[:, order], fmt="o:", color=COLOURS[1])
        return ax
