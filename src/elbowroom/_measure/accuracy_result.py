"""The result of `robust_accuracy`."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._errors import InputError, option
from elbowroom._measure.changes import Changes
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.groups import RowSet, frame_by
from elbowroom._results.result import Frame, Status, Table, caveats, ends_or_all
from elbowroom._spec import Criterion, at_budgets, said
from elbowroom._statistics import proportion_interval
from elbowroom._style import COLOURS, bracket, count, enumerated, percent, share_axes


def broken_and_proved(
    correct: BoolArray, distance: FloatArray, proved_distance: FloatArray, budget: FloatArray
) -> tuple[BoolArray, BoolArray]:
    """Each row's outcome at each budget, as two (rows, budgets) arrays. All robust accuracy comes from this.

    A row is broken if it is wrong, if the model failed on it, or if a change within the budget succeeds. It
    is proved if it is not broken and no such change can succeed.
    """
    broken = (~correct | np.isnan(distance))[:, None] | at_budgets(distance, budget)
    return broken, ~broken & ~at_budgets(proved_distance, budget)


def check_balanced(balanced: bool, criterion: Criterion) -> None:
    if balanced and not criterion.on_classes:
        raise InputError(
            f"{option('balanced', True)} weighs classes, but this model has none: a failure is a "
            f"{criterion.words.change}. Leave it out."
        )


def effective_rows(n: int, clusters: IntArray | None) -> float:
    """How many independent rows n are worth, where each cluster's rows are copies (Kish, 1965).

    >>> effective_rows(6, np.array([0, 0, 0, 1, 1, 1]))
    2.0
    """
    return n if clusters is None else float(n**2 / np.sum(np.bincount(clusters) ** 2))


def share_interval(share: Any, n_effective: float, confidence: float) -> tuple[Any, Any]:
    """Clopper and Pearson's interval at an effective number of rows (Korn and Graubard, 1998)."""
    return proportion_interval(np.multiply(share, n_effective), n_effective, confidence)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AccuracyResult(Changes):
    """Clean accuracy, and both ends of the robust accuracy at each budget.

    Attributes:
        budget: (budgets,) in the norm. `budget_names` spells them as they were given.
        accuracy: The share of the rows that are `correct`.
        upper: (budgets,) the share that is not `broken`, which the robust accuracy does not exceed.
        lower: (budgets,) the share that is `proved`, which it reaches at least.
        correct: (n,) whether each prediction agrees with its label.
        distance: (n,) the length of the shortest successful change found: inf without one, and 0 for a
            wrong row. A search ends once a row is settled, so a much shorter change may exist.
        proved_distance: (n,) no shorter change succeeds.
        status: (n,) words of `Status`, for `distance`.
        point: The input at that distance, shaped like the data: the row itself if it is wrong, and NaN
            where none was found. None without a budget, and in a file that was saved without examples.
        found_by: (n,) the method that found each point.
        predicted, labels: The model's label and the data's, for each row.
        classes: (n,) what each row's class is called. None in older files.
        balanced: Whether each class weighs the same in `accuracy`, `lower` and `upper`.
        target: (n,) the class that each row had to reach, or None.
        queries: (n,) inputs given to the model, gradient passes included.
        clusters: (n,) rows with one number are copies, which the intervals count as one draw. None in
            older files.
        criterion, finished, protocol, why_open: As in a `DistanceResult`.
        model_labels, rules, given, ranking: Likewise.

    >>> from elbowroom import LinearModel, robust_accuracy
    >>> result = robust_accuracy(LinearModel([1.0]), [[-3.0], [1.0]], [0, 1], budget=2)
    >>> result.upper.tolist(), result.broken.tolist()
    ([0.5], [[False], [True]])
    """

    budget: FloatArray
    budget_names: tuple[str, ...]
    accuracy: float = field(default=np.nan)
    lower: FloatArray = field(default_factory=lambda: np.zeros(0))
    upper: FloatArray = field(default_factory=lambda: np.zeros(0))
    correct: BoolArray
    distance: FloatArray
    proved_distance: FloatArray
    status: TextArray
    found_by: TextArray
    predicted: LabelArray
    queries: IntArray
    bounds: Bounds | None
    certify: bool
    confidence: float
    effort: float
    clusters: IntArray | None = None
    classes: TextArray | None = None
    balanced: bool = False

    def __post_init__(self) -> None:
        # They follow from the rows, and are fields so that the JSON has them.
        object.__setattr__(self, "accuracy", float(self._rows.mean(self._right)))
        object.__setattr__(self, "lower", self._rows.mean(self.proved))
        object.__setattr__(self, "upper", self._rows.mean(self._unbroken))

    @cached_property
    def _rows(self) -> RowSet:
        classes = np.asarray(self.labels).astype(str) if self.classes is None else self.classes
        return RowSet(np.arange(len(self.correct)), classes, self.clusters, self.balanced, self.confidence)

    @property
    def _right(self) -> NDArray[Any]:
        """(rows,) what `accuracy` is the mean of."""
        return self.correct

    @property
    def _unbroken(self) -> NDArray[Any]:
        """(rows, budgets): what `upper` is the mean of."""
        return ~self.broken

    @property
    def _ranked_rows(self) -> BoolArray:
        return np.asarray(self.broken.any(axis=1))

    @property
    def broken(self) -> BoolArray:
        """(rows, budgets): whether a row is wrong, or a change within the budget succeeds.

        A row on which the model failed counts as broken.
        """
        return broken_and_proved(self.correct, self.distance, self.proved_distance, self.budget)[0]

    @property
    def proved(self) -> BoolArray:
        """(rows, budgets): whether a row is right, and no change within the budget can succeed."""
        return broken_and_proved(self.correct, self.distance, self.proved_distance, self.budget)[1]

    def interval(self, share: Any) -> tuple[Any, Any]:
        """How a share of these rows would vary on others like them: its Clopper-Pearson interval.

        Copies of a row keep their weight in the share, but count as one draw in the interval.

        Args:
            share: One share or an array of them, such as `accuracy` or `upper`. A `balanced` share's
                interval depends on the classes behind it, so it must be one of this result's own.

        Returns:
            The lower and the upper limit at the result's `confidence`, each shaped like `share`.

        >>> from elbowroom import LinearModel, robust_accuracy
        >>> result = robust_accuracy(LinearModel([1.0]), [[-3.0], [1.0]], [0, 1], budget=2)
        >>> [round(float(limit), 3) for limit in result.interval(result.accuracy)]
        [0.158, 1.0]
        """
        if not self.balanced:
            return share_interval(share, effective_rows(len(self.correct), self.clusters), self.confidence)
        shares = np.concatenate([[self.accuracy], self.lower, self.upper])
        lower, upper = self._rows.interval(np.column_stack([self._right, self.proved, self._unbroken]))
        same = np.isclose(np.asarray(share)[..., None], shares, rtol=0, atol=1e-12)
        if not same.any(axis=-1).all():
            raise InputError(f"share is {share}, but must be this result's `accuracy`, `lower` or `upper`.")
        return np.where(same, lower, 1).min(axis=-1), np.where(same, upper, 0).max(axis=-1)

    def by_class(self) -> Frame:
        """Each class's clean and robust accuracy.

        Returns:
            A pandas frame with a line for each class and budget: its `rows`, its `clean_accuracy`, the
            `lower` and `upper` ends of its robust accuracy, and `lower_limit` and `upper_limit`, which widen
            those for sampling. Without a budget, there is one line for each class, at a budget of 0.

        >>> from elbowroom import LinearModel, robust_accuracy
        >>> result = robust_accuracy(LinearModel([1.0]), [[-3.0], [1.0], [4.0]], [0, 1, 1], budget=2)
        >>> result.by_class()["upper"].tolist()
        [1.0, 0.5]
        """
        return frame_by("class", self._rows.by_class(), self._group_columns)

    def by(self, groups: Any) -> Frame:
        """Each group's clean and robust accuracy. If the result is `balanced`, so are each group's.

        Args:
            groups: One value for each row, in the rows' order, such as a column of a frame.

        Returns:
            A pandas frame like that of `by_class`, with a `group` in place of the class.

        >>> from elbowroom import LinearModel, robust_accuracy
        >>> result = robust_accuracy(LinearModel([1.0]), [[-3.0], [1.0], [4.0]], [0, 1, 1], budget=2)
        >>> result.by(["north", "north", "south"])[["group", "upper"]].to_numpy().tolist()
        [['north', 0.5], ['south', 1.0]]
        """
        return frame_by("group", self._rows.by(groups), self._group_columns)

    def _group_columns(self, rows: RowSet) -> list[Declared]:
        budget, proved, unbroken = self.budget, self.proved, self._unbroken
        if not len(budget):
            budget, proved, unbroken = np.zeros(1), self._right[:, None], self._right[:, None]
        limits = rows.interval(proved)[0], rows.interval(unbroken)[1]
        clean = np.full(len(budget), rows.mean(self._right))
        return [
            Figure("budget", budget),
            Figure(None, self.budget_names or None, title=f"{Norm(self.norm)} budget"),
            Figure("rows", np.full(len(budget), len(rows)), None, "{:,}".format, "rows"),
            Figure("clean_accuracy", clean, FigureKind.EXACT, percent, "clean"),
            Range.bracket(rows.mean(proved), rows.mean(unbroken), "robust" if len(self.budget) else None),
            Range.interval(*limits, self.confidence, names=("lower_limit", "upper_limit")),
        ]

    @property
    def _interval_from(self) -> FloatArray:
        """(budgets,) the figures that the table's intervals start below."""
        return self.lower

    @property
    def _digits(self) -> int:
        return 1 if len(self.correct) <= 1000 else 2

    def _bracket(self, k: int) -> str:
        ends = bracket(self.lower[k], self.upper[k], self._digits)
        if self.lower[k] == self.upper[k]:
            return f"exactly {ends}"
        return f"from {ends}" if self.lower[k] > 0 else ends

    def answer(self) -> str:
        share = percent(self.accuracy, self._digits)
        clean = f"The model is {self._words.right} on {share} of {count(len(self.correct), 'row')}"
        sentences = [f"{clean}, with each class weighing the same." if self.balanced else f"{clean}."]
        if len(self.budget):
            told = ends_or_all(np.argsort(self.budget))
            figures = enumerated([f"{self._bracket(k)} at {self.budget_names[k]}" for k in told])
            aim = "" if self.target is None else " towards the target"
            inside = "" if self.bounds is None else f" inside {self.bounds}"
            sentences.append(
                f"Under the worst {Norm(self.norm)} change{aim}{inside}, its robust accuracy is {figures}."
            )
        if self._rows.uneven:
            sentences.append(self._worst_class())
        return " ".join(sentences)

    def _worst_class(self) -> str:
        name, rows = self._rows.worst_class(np.column_stack([self._right, self._unbroken]).mean(axis=1))
        figures = f"{percent(rows.mean(self._right))} of its {count(len(rows), 'row')}"
        if len(self.budget):
            k = int(np.argmin(self.budget))
            robust = bracket(rows.mean(self.proved)[k], rows.mean(self._unbroken)[k])
            figures += f", and on {robust} at {self.budget_names[k]}"
        return f"The worst class is {name}: the model is right on {figures}."

    def _details(self) -> list[str]:
        sentences = []
        if (self.lower < self.upper).any():
            sentences.append(
                "A lower end counts the rows that are proved, and an upper end those that no attack broke."
                if self.lower.any()
                else "No row is proved, so a stronger attack may lower these figures by any amount."
            )
        sentences += caveats(self.status, {})
        if Status.MODEL_FAILED in self.status:
            sentences.append("Those rows count as broken.")
        sentences.append("The intervals say how the figures would vary on other rows like these.")
        return sentences + self._on_changes() + said(self.rules if len(self.budget) else None)

    def table(self) -> Table:
        """A line for the clean rows, and one for each budget."""
        lower = np.append(self.accuracy, self._interval_from)
        upper = np.append(self.accuracy, self.upper)
        cells = [percent(self.accuracy, self._digits), *map(self._bracket, range(len(self.budget)))]
        title = f"{Norm(self.norm)} budget" if len(self.budget) else "input"
        return Table._of_figures(
            [
                Figure(None, ["clean", *self.budget_names], title=title),
                Figure(None, cells, title="balanced accuracy" if self.balanced else "accuracy"),
                Range.interval(
                    self.interval(lower)[0],
                    self.interval(upper)[1],
                    self.confidence,
                    format=partial(bracket, digits=self._digits),
                ),
            ]
        )

    def _columns(self) -> list[Figure]:
        """A line for each row, with a column for each budget that says "broken", "proved" or "unbroken"."""
        label, data_label = self._label_columns()
        columns = [label, Figure("predicted", self.predicted), Figure("correct", self.correct)]
        columns += self._outcome_columns()
        return [*columns, Figure("changes", self._in_words()), data_label, self._why_open_column()]

    def _outcome_columns(self) -> list[Figure]:
        if not len(self.budget):
            return []
        outcomes = np.select([self.broken, self.proved], ["broken", "proved"], "unbroken")
        return [
            *(Figure(f"at {name}", outcomes[:, k]) for k, name in enumerate(self.budget_names)),
            Figure("distance", self.distance, FigureKind.of(self.status, FigureKind.UPPER_BOUND)),
            Figure("proved_distance", self.proved_distance, FigureKind.LOWER_BOUND),
            Figure("status", self.status),
            Figure("found_by", self.found_by),
            Figure("queries", self.queries),
        ]

    def plot(self, ax: Any = None) -> Any:
        """Both ends of the robust accuracy against the budget, each with its sampling interval."""
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", "Robust accuracy")
        order = np.argsort(self.budget)
        if (self.lower == self.upper).all():
            ends = {"exact": self.upper}
        elif self.lower.any():
            ends = {"at most": self.upper, "at least": self.lower}
        else:
            ends = {"at most": self.upper}
        for colour, (label, shares) in zip(COLOURS, ends.items(), strict=False):
            shares = np.append(self.accuracy, shares[order])
            below, above = np.abs(np.array(self.interval(shares)) - shares)
            # Sampling limits a bound on its own side only.
            if label == "at most":
                below[1:] = 0
            elif label == "at least":
                above[1:] = 0
            budgets = np.append(0, self.budget[order])
            ax.errorbar(budgets, shares, [below, above], fmt="o:", color=colour, label=label)
        ax.legend(frameon=False)
        return ax
