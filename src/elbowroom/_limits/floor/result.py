"""The result of `accuracy_floor`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Bounds
from elbowroom._errors import InputError, option
from elbowroom._limits.floor.classifier import FloorClassifier
from elbowroom._models.backend import Backend
from elbowroom._norm import Norm
from elbowroom._results.result import Frame, Result, Table, ends_or_all, frame_of
from elbowroom._spec import Rules, said
from elbowroom._statistics import proportion_interval
from elbowroom._style import COLOURS, count, enumerated, percent, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FloorResult(Result):
    """A robust accuracy that can be reached at each budget, and the classifier that reaches it.

    With one budget, the result can be measured as a model itself. `plot` draws the floor against the budget.

    Attributes:
        budget: (budgets,) in the norm.
        budget_names: The budgets as they were spelt.
        floor: (budgets,) the share of the held-out rows that are `proved`.
        proved: (rows, budgets) whether that budget's classifier is right under every allowed change.
        correct: (rows, budgets) whether it is right on the row as it stands.
        classifiers: One for each budget. They `predict`, and every measurement takes them as models.
        rows: The numbers of the held-out rows: in `holdout` if it was given, or else in the data.
        n_search: How many other rows the classifiers were trained and chosen on.
        rules: The feature rules that the proofs obey, or None.
        norm, bounds, confidence, effort: The settings of the run.

    >>> from elbowroom import accuracy_floor
    >>> x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, ["low", "low", "high", "high"] * 10
    >>> accuracy_floor(x, labels, budget=0.5, effort=0.1).proved.shape
    (20, 1)
    """

    budget: FloatArray
    budget_names: tuple[str, ...]
    floor: FloatArray = field(default_factory=lambda: np.zeros(0))
    proved: BoolArray
    correct: BoolArray
    classifiers: tuple[FloorClassifier, ...]
    rows: IntArray
    n_search: int
    norm: float
    bounds: Bounds | None
    rules: Rules | None
    confidence: float
    effort: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "floor", self.proved.mean(axis=0))  # a field, so that the JSON has it

    def interval(self) -> tuple[FloatArray, FloatArray]:
        """The Clopper-Pearson interval for sampling the held-out rows, around each floor.

        Returns:
            The lower and the upper limits, each (budgets,).

        >>> from elbowroom import accuracy_floor
        >>> x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, ["low", "low", "high", "high"] * 10
        >>> accuracy_floor(x, labels, budget=0.5, effort=0.1).interval()[0].round(2).tolist()
        [0.83]
        """
        return proportion_interval(self.proved.sum(axis=0), len(self.rows), self.confidence)

    def _as_backend(self) -> Backend:
        """With one budget, the result stands for its classifier wherever a model is taken."""
        if len(self.budget) > 1:
            raise InputError(
                f"This floor has a classifier for each of {len(self.budget)} budgets, but one model is "
                f"needed. Give one of its `classifiers`, or a floor of one {option('budget')}."
            )
        return self.classifiers[0]._as_backend()

    def answer(self) -> str:
        inside = "" if self.bounds is None else f" inside {self.bounds}"
        told = ends_or_all(np.argsort(self.budget))
        figures = enumerated([f"{percent(self.floor[k])} at {self.budget_names[k]}" for k in told])
        return (
            f"A robust accuracy of {figures} can be reached under the worst {Norm(self.norm)} "
            f"change{inside}. That is proved on {count(len(self.rows), 'held-out row')}, for a classifier "
            f"trained on {self.n_search:,} others{' for each budget' * (len(self.budget) > 1)}."
        )

    def _details(self) -> list[str]:
        sentences = [
            "The best classifier does at least as well, and may do much better.",
            "The intervals say how the proved shares would vary on other rows like these.",
        ]
        if blind := [
            n for n, c in zip(self.budget_names, self.classifiers, strict=True) if c.family == "constant"
        ]:
            sentences.append(f"At {enumerated(blind)} nothing that was trained beat the commonest label.")
        return sentences + said(self.rules)

    def table(self) -> Table:
        return Table.of_columns(
            {
                f"{Norm(self.norm)} budget": self.budget_names,
                "floor": map(percent, self.floor),
                f"{percent(self.confidence, 0)} interval": [
                    f"{percent(low)} to {percent(high)}" for low, high in zip(*self.interval(), strict=True)
                ],
                "classifier": [classifier.family for classifier in self.classifiers],
                "its clean accuracy": map(percent, self.correct.mean(axis=0)),
            }
        )

    def to_frame(self) -> Frame:
        lower, upper = self.interval()
        families = [classifier.family for classifier in self.classifiers]
        columns = {"budget": self.budget, "floor": self.floor, "lower": lower, "upper": upper}
        return frame_of(columns | {"classifier": families, "accuracy": self.correct.mean(axis=0)})

    def plot(self, ax: Any = None) -> Any:
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", "Floor under the best robust accuracy")
        order, errors = np.argsort(self.budget), np.abs(np.array(self.interval()) - self.floor)
        ax.errorbar(self.budget[order], self.floor[order], errors[:, order], fmt="o:", color=COLOURS[1])
        return ax
