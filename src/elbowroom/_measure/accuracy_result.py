"""The result of `robust_accuracy`."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._files import PathLike, atomic_write
from elbowroom._measure.changes import Changes, Given
from elbowroom._measure.numbering import in_one_numbering
from elbowroom._norm import Norm
from elbowroom._results.records import Record
from elbowroom._results.result import Frame, Result, Status, Table, caveats, ends_or_all, frame_of
from elbowroom._spec import Rules, at_budgets, said
from elbowroom._statistics import proportion_interval
from elbowroom._style import COLOURS, bracket, count, enumerated, percent, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AccuracyResult(Changes, Result):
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
            where none was found. None without a budget, and in a file that was saved without points.
        found_by: (n,) the method that found each point.
        predicted, labels: The model's label and the data's, for each row.
        target: (n,) the class that each row had to reach, or None.
        queries: (n,) inputs given to the model, gradient passes included.
        model_labels, rules, given: As in a `DistanceResult`.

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
    point: FloatArray | None
    found_by: TextArray
    predicted: LabelArray
    labels: LabelArray
    target: LabelArray | None
    queries: IntArray
    norm: float
    bounds: Bounds | None
    certify: bool
    confidence: float
    effort: float
    model_labels: LabelArray | None = None
    rules: Rules | None = None
    given: Given | None = None

    def __post_init__(self) -> None:
        # They follow from the rows, and are fields so that the JSON has them.
        object.__setattr__(self, "accuracy", float(self.correct.mean()))
        object.__setattr__(self, "lower", self.proved.mean(axis=0))
        object.__setattr__(self, "upper", (~self.broken).mean(axis=0))

    @property
    def broken(self) -> BoolArray:
        """(rows, budgets): whether a row is wrong, or a change within the budget succeeds.

        A row on which the model failed counts as broken.
        """
        return (~self.correct | np.isnan(self.distance))[:, None] | at_budgets(self.distance, self.budget)

    @property
    def proved(self) -> BoolArray:
        """(rows, budgets): whether a row is right, and no change within the budget can succeed."""
        return ~self.broken & ~at_budgets(self.proved_distance, self.budget)

    def interval(self, share: Any) -> tuple[Any, Any]:
        """How a share of these rows would vary on others like them: its Clopper-Pearson interval.

        Args:
            share: One share or an array of them, such as `accuracy` or `upper`.

        Returns:
            The lower and the upper limit at the result's `confidence`, each shaped like `share`.

        >>> from elbowroom import LinearModel, robust_accuracy
        >>> result = robust_accuracy(LinearModel([1.0]), [[-3.0], [1.0]], [0, 1], budget=2)
        >>> [round(float(limit), 3) for limit in result.interval(result.accuracy)]
        [0.158, 1.0]
        """
        n = len(self.correct)
        return proportion_interval(np.rint(np.multiply(share, n)), n, self.confidence)

    @property
    def _digits(self) -> int:
        return 1 if len(self.correct) <= 1000 else 2

    def _bracket(self, k: int) -> str:
        lower, upper = self.lower[k], self.upper[k]
        return ("exactly " if lower == upper else "from " if lower else "") + bracket(
            lower, upper, self._digits
        )

    def answer(self) -> str:
        rows = count(len(self.correct), "row")
        clean = f"The model is right on {percent(self.accuracy, self._digits)} of {rows}."
        if not len(self.budget):
            return clean
        told = ends_or_all(np.argsort(self.budget))
        figures = enumerated([f"{self._bracket(k)} at {self.budget_names[k]}" for k in told])
        aim = "" if self.target is None else " towards the target"
        change = f"{Norm(self.norm)} change{aim}" + ("" if self.bounds is None else f" inside {self.bounds}")
        return f"{clean} Under the worst {change}, its robust accuracy is {figures}."

    def _details(self) -> list[str]:
        sentences = []
        if (self.lower < self.upper).any():
            sentences.append(
                "A lower end counts the rows that are proved, and an upper end those that no attack broke."
                if self.lower.any()
                else "No row is proved, so a stronger attack may lower these figures by any amount."
            )
        sentences += caveats(self.status, {})
        sentences += ["Those rows count as broken."] * (Status.MODEL_FAILED in self.status)
        sentences.append("The intervals say how the figures would vary on other rows like these.")
        return sentences + self._ranking_sentences() + said(self.rules if len(self.budget) else None)

    def table(self) -> Table:
        def interval(lower: float, upper: float) -> str:
            return bracket(self.interval(lower)[0], self.interval(upper)[1], self._digits)

        lines = [("clean", percent(self.accuracy, self._digits), interval(self.accuracy, self.accuracy))]
        for k, name in enumerate(self.budget_names):
            lines.append((name, self._bracket(k), interval(self.lower[k], self.upper[k])))
        title = f"{Norm(self.norm)} budget" if len(self.budget) else "input"
        return Table((title, "accuracy", f"{percent(self.confidence, 0)} interval"), tuple(lines))

    def tables(self) -> tuple[Table, ...]:
        return (self.table(), *self._ranking_tables())

    def to_frame(self) -> Frame:
        """A line for each row, with a column for each budget that says "broken", "proved" or "unbroken"."""
        columns = {"label": self.labels, "predicted": self.predicted, "correct": self.correct}
        outcomes = np.select([self.broken, self.proved], ["broken", "proved"], "unbroken")
        columns |= {f"at {name}": column for name, column in zip(self.budget_names, outcomes.T, strict=True)}
        names = ("distance", "proved_distance", "status", "found_by", "queries") if len(self.budget) else ()
        frame = frame_of(columns | {name: getattr(self, name) for name in names} | self._told())
        return in_one_numbering(frame, self.model_labels).rename_axis("row")

    def plot(self, ax: Any = None) -> Any:
        """Both ends of the robust accuracy against the budget, each with its sampling interval."""
        ax, order = share_axes(ax, f"Budget ({Norm(self.norm)})", "Robust accuracy"), np.argsort(self.budget)
        ends = {"exact": self.upper} if (self.lower == self.upper).all() else {"at most": self.upper}
        ends |= {"at least": self.lower} if "at most" in ends and self.lower.any() else {}
        for colour, (label, shares) in zip(COLOURS, ends.items(), strict=False):
            shares = np.append(self.accuracy, shares[order])
            errors = np.abs(np.array(self.interval(shares)) - shares)
            if label != "exact":  # sampling limits a bound on its own side only
                errors[int(label == "at least"), 1:] = 0
            ax.errorbar(np.append(0, self.budget[order]), shares, errors, fmt="o:", color=colour, label=label)
        ax.legend(frameon=False)
        return ax

    def to_json(self, *, points: bool = False) -> str:
        """Strict JSON. The points are as large as the data, so they are written only on request.

        Args:
            points: Include `point`, and the rows that `changed_rows()` needs.
        """
        return Record.to_json(self if points else replace(self, point=None, given=None))

    def save(self, path: PathLike, *, points: bool = False) -> None:
        """Write `to_json(points=points)` to `path`, atomically.

        Args:
            path: The file to write, which `load_result` reads.
            points: Include `point`, and the rows that `changed_rows()` needs.
        """
        with atomic_write(path) as file:
            file.write(self.to_json(points=points).encode())
