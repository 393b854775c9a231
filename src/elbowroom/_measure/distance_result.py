"""The result of `adversarial_distance`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arguments import budgets
from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._errors import InputError
from elbowroom._measure.changes import Changes, Given
from elbowroom._measure.numbering import in_one_numbering
from elbowroom._norm import Norm
from elbowroom._results.result import Frame, Result, Status, Table, caveats, ranked_rows
from elbowroom._spec import Rules, said, within
from elbowroom._statistics import median
from elbowroom._style import COLOURS, count, figure, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DistanceResult(Changes, Result):
    """Each row's distance to a change of the model's prediction.

    Attributes:
        distance: (n,) in the norm; inf where none was found, NaN where the model failed.
        lower: (n,) no shorter step succeeds. It is 0 where nothing is proved, and the distance where that
            is exact.
        found_by: (n,) the method that found each point; empty where there is none.
        target: (n,) the class that each row had to reach, or None.
        point: The input with another prediction, shaped like the data, in scaled units; NaN where none.
            Each is checked alone on the original model, in the model's own precision.
        status: (n,) words of `Status`.
        predicted: The model's label for each row.
        reached: Its label for each point; None where there is no point.
        normal: The boundary's normal at each point, of unit l2 length, pointing away from the row's own
            class; estimated where the model has no gradients, and NaN where there is none, as at a corner
            of a tree's cell.
        correct: Whether each prediction agrees with its label; None without labels.
        labels: The data's labels, or None.
        model_labels: Those labels as the model numbers or names them; None if it does so as the data does.
        queries: Inputs given to the model for each row, gradient passes included.
        rules: The feature rules that the points obey, or None.
        given: The rows themselves, for `changed_rows()` and `feature_ranking()`.

    >>> from elbowroom import LinearModel, adversarial_distance
    >>> result = adversarial_distance(LinearModel([1.0]), [[-3.0], [1.0]], labels=[0, 1])
    >>> result.distance.round(6).tolist(), result.reached.tolist()
    ([3.0, 1.0], [1, 0])
    """

    _COLUMNS = (
        "distance",
        "status",
        "predicted",
        "reached",
        "labels",
        "correct",
        "queries",
        "lower",
        "found_by",
        "target",
    )
    distance: FloatArray
    point: FloatArray
    status: TextArray
    predicted: LabelArray
    reached: LabelArray
    normal: FloatArray
    correct: BoolArray | None
    labels: LabelArray | None
    queries: IntArray
    norm: float
    bounds: Bounds | None
    effort: float
    lower: FloatArray = field(default_factory=lambda: np.zeros(0))
    found_by: TextArray | None = None
    target: LabelArray | None = None
    model_labels: LabelArray | None = None
    rules: Rules | None = None
    given: Given | None = None

    def __post_init__(self) -> None:
        if len(self.lower) == 0:  # a file that was saved without it
            object.__setattr__(self, "lower", np.where(self.status == Status.EXACT, self.distance, 0.0))

    def robust_accuracy(self, budget: Any) -> Any:
        """The share of rows that are correct and farther than `budget` from a change of prediction.

        The ball is closed. A row on which the model failed counts as wrong, and a right one in its target
        class as safe. Unless all distances are exact, this is an upper bound.

        Args:
            budget: One or several, such as 0.5 or "8/255".

        Returns:
            A float for one budget, and an array for several.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> result = adversarial_distance(LinearModel([1.0]), [[-3.0], [1.0]], labels=[0, 1])
        >>> result.robust_accuracy([0.5, 2]).tolist()
        [1.0, 0.5]
        """
        return self._share_beyond(self.distance, budget)

    def proved_accuracy(self, budget: Any) -> Any:
        """The share of rows that are correct and proved beyond `budget`: `robust_accuracy`'s lower end.

        Args:
            budget: One or several, such as 0.5 or "8/255".

        Returns:
            A float for one budget, and an array for several.

        >>> from elbowroom import LinearModel, adversarial_distance
        >>> result = adversarial_distance(LinearModel([1.0]), [[-3.0], [1.0]], labels=[0, 1])
        >>> result.proved_accuracy(2)
        0.5
        """
        return self._share_beyond(self.lower, budget)

    def _share_beyond(self, ends: FloatArray, budget: Any) -> Any:
        if self.correct is None:
            raise InputError("Robust accuracy needs labels. Pass labels= to adversarial_distance.")
        sizes = np.array(budgets(budget))
        # No proof is needed at a budget of 0, unless the row lies on the boundary.
        reached = within(np.where(sizes > 0, ends[:, None], self.distance[:, None]), sizes)
        shares = (self.correct[:, None] & (~reached | self._arrived[:, None])).mean(axis=0)
        return shares if np.ndim(budget) else float(shares[0])

    @property
    def _arrived(self) -> BoolArray:
        """The rows that are in their target class without any change. Their 0 would swamp a median."""
        return np.asarray((self.distance == 0) & (self.reached == self.predicted), bool)

    @property
    def bracketed(self) -> bool:
        """Whether `lower` has something to add: some of it is proved, and some of it is not the distance."""
        return bool((self.lower > 0).any() and (self.lower < self.distance).any())

    @property
    def _summarized(self) -> BoolArray:
        """The rows of the answer and the table. A wrong row's distance may be that to the right class."""
        rows = ~np.isnan(self.distance) & ~self._arrived
        if self.correct is None or self.target is not None or not (rows & self.correct).any():
            return rows
        return rows & self.correct

    @property
    def _wrong_left_out(self) -> BoolArray:
        return ~np.isnan(self.distance) & ~self._arrived & ~self._summarized

    def answer(self) -> str:
        distance, lower = self.distance[self._summarized], self.lower[self._summarized]
        n, middle, sentences = len(distance), median(distance), []
        inside = "" if self.bounds is None else f" inside {self.bounds}"
        if other := "other " * bool(self._arrived.any()):
            rows = f"{self._arrived.sum():,} of {count(len(self.distance), 'row')}"
            sentences.append(f"For {rows} the prediction is the target already, so the distance is 0.")
        if n == 0:
            return " ".join(sentences) or "The model failed on every row, so no distance was measured."
        rows = f"{other}{'row' if n == 1 else count(n, 'row')}"
        rows += " that the model gets right" * bool(self._wrong_left_out.any())
        if np.isfinite(middle):
            one, many = ("changes its prediction", "change their prediction")
            one, many = (one, many) if self.target is None else ("reaches its target", "reach their target")
            share = f"The {rows} {one}" if n == 1 else f"Half of the {rows} {many}"
            sentences.append(f"{share} within an {Norm(self.norm)} distance of {figure(middle)}{inside}.")
        else:
            most = "" if n == 1 else "most of " if np.isfinite(distance).any() else "any of "
            sentences.append(f"No {self._sought} was found{inside} for {most}the {rows}.")
        if self.bracketed:
            who, proved = "It is" if n == 1 else "At least half of them are", median(lower)
            sentences.append(
                f"{who} proved safe {'at any distance' if proved == np.inf else f'below {figure(proved)}'}."
                if proved > 0
                else f"A lower end is proved for only {np.sum(lower > 0):,} of them."
            )
        return " ".join(sentences)

    @property
    def _sought(self) -> str:
        return "change of prediction" if self.target is None else "change to the target"

    def _details(self) -> list[str]:
        sentences = []
        inside = "" if self.bounds is None else f" inside {self.bounds}"
        if self.bracketed:
            sentences.append("A true distance lies between its proved end and that of the change found.")
        elif Status.UPPER_BOUND in self.status:
            sentences.append("The distances come from a search, so they are upper bounds.")
        elif Status.EXACT in self.status[~self._arrived]:
            sentences.append("The distances are exact.")
        missing = f"no {self._sought} was found{inside}; their distance counts as infinite"
        sentences += caveats(self.status, {Status.NOT_FOUND: missing})
        if self.correct is not None and (wrong := int(np.sum(~self.correct & ~np.isnan(self.distance)))):
            overall, counted = median(self.distance[~self._arrived]), "included"
            if self._wrong_left_out.any():
                counted = "left out" + f"; with them the median is {figure(overall)}" * (overall < np.inf)
            rows = f"{wrong:,} of {count(len(self.distance), 'row')}"
            sentences.append(f"The model gets {rows} wrong, and such rows are {counted}.")
        return sentences + self._ranking_sentences() + said(self.rules)

    def table(self) -> Table:
        ends = (
            {"at least": self.lower, "at most": self.distance} if self.bracketed else {"value": self.distance}
        )
        # Each end has its own quartiles, and those of the true distances lie between them.
        ordered = [np.sort(values[self._summarized]) for values in ends.values()]
        rows = [
            (f"{name} {Norm(self.norm)} distance", *(figure(values[rank]) for values in ordered))
            for name, rank in ranked_rows(ordered[-1]).items()
        ]
        counts = {f"rows: {s}": f"{np.sum(self.status == s):,}" for s in Status if s in self.status}
        counts |= {"rows in their target class": f"{self._arrived.sum():,}"} if self._arrived.any() else {}
        counts["queries per row"] = figure(self.queries.mean())
        rows += [(name, *[""] * self.bracketed, value) for name, value in counts.items()]
        return Table(("figure", *ends), tuple(rows))

    def tables(self) -> tuple[Table, ...]:
        return (self.table(), *self._ranking_tables())

    def to_frame(self) -> Frame:
        """A line for each row. That of a table with named columns also tells its changes in words."""
        return in_one_numbering(super().to_frame(), self.model_labels).assign(**self._told())

    def plot(self, ax: Any = None) -> Any:
        """Robust accuracy against the budget; without labels, the share of predictions that hold."""
        what = "Predictions that hold" if self.correct is None else "Robust accuracy"
        kind = "exact" if (self.status == Status.EXACT).all() else "upper bound"
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", what if self.bracketed else f"{what} ({kind})")
        counted = ~np.isnan(self.distance) if self.correct is None else self.correct
        ends = np.sort(np.where(self._arrived, np.inf, [self.distance, self.lower])[:, counted])
        finite = np.unique(ends[np.isfinite(ends) & (ends > 0)])
        sizes = np.concatenate([[0], finite, [1.05 * finite.max(initial=0) or 1]])
        upper, lower = ((len(end) - np.searchsorted(end, sizes, side="right")) / len(counted) for end in ends)
        ax.step(sizes, upper, where="post", color=COLOURS[0], label="at most (attacks)")
        if self.bracketed:
            ax.step(sizes, lower, where="post", color=COLOURS[2], label="at least (proofs)")
            ax.fill_between(sizes, lower, upper, step="post", color=COLOURS[0], alpha=0.15, lw=0)
            ax.legend(frameon=False)
        ax.set_xlim(0, sizes[-1])
        return ax
