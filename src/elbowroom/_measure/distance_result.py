"""The result of `adversarial_distance`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arguments import budgets
from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Bounds
from elbowroom._errors import InputError
from elbowroom._measure.accuracy_result import broken_and_proved
from elbowroom._measure.changes import Changes
from elbowroom._norm import Norm
from elbowroom._results.figures import Figure, FigureKind
from elbowroom._results.records import private
from elbowroom._results.result import Status, Table, caveats, ranked_rows
from elbowroom._spec import Tolerance, said
from elbowroom._statistics import median
from elbowroom._style import COLOURS, count, figure, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DistanceResult(Changes):
    """Each row's distance to a change of the model's prediction.

    `point`, `normal` and `given` are saved only with `examples=True`, and are otherwise None once loaded.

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
        labels: The data's labels, or None. Those that are no classes of the model are saved as `point` is.
        model_labels: Those labels as the model numbers or names them; None if it does so as the data does.
        queries: Inputs given to the model for each row, gradient passes included.
        rules: The feature rules that the points obey, or None.
        criterion: What counts as a failure.
        finished: (n,) whether a row was settled, or searched to the end by an attack that is known to be
            adequate for it. None in older files.
        protocol: The attack and its version, in a line that can be cited.
        why_open: (n,) what kept a proof from closing the row, such as "time limit"; empty if nothing did.
        given: The rows themselves, for `changed_rows()` and `feature_ranking()`.
        ranking: What `feature_ranking()` reads in a result that was saved without its rows.

    >>> from elbowroom import LinearModel, adversarial_distance
    >>> result = adversarial_distance(LinearModel([1.0]), [[-3.0], [1.0]], labels=[0, 1])
    >>> result.distance.round(6).tolist(), result.reached.tolist()
    ([3.0, 1.0], [1, 0])
    """

    distance: FloatArray
    status: TextArray
    predicted: LabelArray
    reached: LabelArray
    normal: FloatArray | None = private()
    queries: IntArray
    bounds: Bounds | None
    effort: float
    lower: FloatArray = field(default_factory=lambda: np.zeros(0))
    found_by: TextArray | None = None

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
        broken, _ = self._at(budgets(budget))
        return _shares(~broken, budget)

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
        _, proved = self._at(budgets(budget))
        return _shares(proved, budget)

    def _at(self, sizes: Any) -> tuple[BoolArray, BoolArray]:
        """Which rows are broken and which are proved at each of some budgets."""
        if self.correct is None:
            raise InputError("Robust accuracy needs labels. Pass labels= to adversarial_distance.")
        if isinstance(self.criterion, Tolerance):
            raise InputError(
                "These distances are from each row's own output, but accuracy is judged against its label. "
                "Measure that with robust_accuracy."
            )
        distance, lower = np.where(self._arrived, np.inf, [self.distance, self.lower])
        return broken_and_proved(self.correct, distance, lower, np.array(sizes))

    @property
    def _arrived(self) -> BoolArray:
        """The rows that are in their target class without any change. Their 0 would swamp a median."""
        if self.target is None:
            return np.zeros(len(self.distance), bool)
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

    @property
    def _kind(self) -> FigureKind:
        return FigureKind.of(self.status, FigureKind.UPPER_BOUND)

    @property
    def _inside(self) -> str:
        return "" if self.bounds is None else f" inside {self.bounds}"

    def answer(self) -> str:
        sentences = []
        if self._arrived.any():
            rows = f"{self._arrived.sum():,} of {count(len(self.distance), 'row')}"
            sentences.append(f"For {rows} the prediction is the target already, so the distance is 0.")
        if self._summarized.any():
            sentences.append(self._median_found())
            if self.bracketed:
                sentences.append(self._median_proved())
        return " ".join(sentences) or "The model failed on every row, so no distance was measured."

    def _median_found(self) -> str:
        distance = self.distance[self._summarized]
        single = len(distance) == 1
        rows = "row" if single else count(len(distance), "row")
        if self._arrived.any():
            rows = f"other {rows}"
        if self._wrong_left_out.any():
            rows += " that the model gets right"
        middle = median(distance)
        if not np.isfinite(middle):
            which = "most of the" if np.isfinite(distance).any() else "any of the"
            if single:
                which = "the"
            return f"No {self._words.change} was found{self._inside} for {which} {rows}."
        what = self._words.one if single else self._words.many
        who = "The" if single else "Half of the"
        return f"{who} {rows} {what} within an {Norm(self.norm)} distance of {figure(middle)}{self._inside}."

    def _median_proved(self) -> str:
        lower = self.lower[self._summarized]
        middle = median(lower)
        if not middle > 0:
            return f"A lower end is proved for only {np.sum(lower > 0):,} of them."
        who = "It is" if len(lower) == 1 else "At least half of them are"
        where = "at any distance" if middle == np.inf else f"below {figure(middle)}"
        return f"{who} proved safe {where}."

    def _details(self) -> list[str]:
        sentences = []
        if Status.CLOSED in self.status and Status.UPPER_BOUND not in self.status:
            sentences.append("Proofs and attacks agree on each distance that was found to 0.1%.")
        elif self.bracketed:
            sentences.append("A true distance lies between its proved end and that of the change found.")
        elif Status.UPPER_BOUND in self.status:
            sentences.append("The distances come from a search, so they are upper bounds.")
        elif Status.EXACT in self.status[~self._arrived]:
            sentences.append("The distances are exact.")
        missing = f"no {self._words.change} was found{self._inside}; their distance counts as infinite"
        sentences += caveats(self.status, {Status.NOT_FOUND: missing})
        return sentences + self._on_wrong_rows() + self._on_changes() + said(self.rules)

    def _on_wrong_rows(self) -> list[str]:
        n_wrong = 0 if self.correct is None else int(np.sum(~self.correct & ~np.isnan(self.distance)))
        if n_wrong == 0:
            return []
        overall = median(self.distance[~self._arrived])
        if not self._wrong_left_out.any():
            treated = "included"
        elif overall < np.inf:
            treated = f"left out; with them the median is {figure(overall)}"
        else:
            treated = "left out"
        rows = f"{n_wrong:,} of {count(len(self.distance), 'row')}"
        return [f"The model gets {rows} wrong, and such rows are {treated}."]

    def _columns(self) -> list[Figure]:
        label, data_label = self._label_columns()
        return [
            Figure("distance", self.distance, self._kind),
            Figure("status", self.status),
            Figure("predicted", self.predicted),
            Figure("reached", self.reached),
            label,
            Figure("correct", self.correct),
            Figure("queries", self.queries),
            Figure("lower", self.lower, FigureKind.LOWER_BOUND),
            Figure("found_by", self.found_by),
            Figure("target", self.target),
            data_label,
            Figure("changes", self._in_words()),
            self._why_open_column(),
        ]

    def _quartiles(self) -> tuple[list[str], FloatArray, FloatArray]:
        """Their names, and those of `lower` and of `distance`. The true ones lie between the two."""
        lower, distance = np.sort([self.lower[self._summarized], self.distance[self._summarized]])
        ranks = ranked_rows(distance)
        at = list(ranks.values())
        return list(ranks), lower[at], distance[at]

    def table(self) -> Table:
        names, lower, distance = self._quartiles()
        counts = {f"rows: {s}": f"{np.sum(self.status == s):,}" for s in Status if s in self.status}
        if self._arrived.any():
            counts["rows in their target class"] = f"{self._arrived.sum():,}"
        counts["queries per row"] = figure(self.queries.mean())
        columns = {"figure": [f"{name} {Norm(self.norm)} distance" for name in names] + list(counts)}
        if self.bracketed:
            columns["at least"] = [*map(figure, lower), *("" for _ in counts)]
        columns["at most" if self.bracketed else "value"] = [*map(figure, distance), *counts.values()]
        return Table.of_columns(columns)

    def plot(self, ax: Any = None) -> Any:
        """Robust accuracy against the budget; without labels, the share of predictions that hold."""
        what = "Predictions that hold" if self.correct is None else "Robust accuracy"
        if not self.bracketed:
            what += f" ({self._kind.word})"
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", what)
        counted = ~np.isnan(self.distance) if self.correct is None else self.correct
        ends = np.sort(np.where(self._arrived, np.inf, [self.distance, self.lower])[:, counted])
        finite = np.unique(ends[np.isfinite(ends) & (ends > 0)])
        sizes = np.concatenate([[0], finite, [1.05 * finite[-1] if len(finite) else 1]])
        upper, lower = ((len(end) - np.searchsorted(end, sizes, side="right")) / len(counted) for end in ends)
        ax.step(sizes, upper, where="post", color=COLOURS[0], label="at most (attacks)")
        if self.bracketed:
            ax.step(sizes, lower, where="post", color=COLOURS[2], label="at least (proofs)")
            ax.fill_between(sizes, lower, upper, step="post", color=COLOURS[0], alpha=0.15, lw=0)
            ax.legend(frameon=False)
        ax.set_xlim(0, sizes[-1])
        return ax


def _shares(kept: BoolArray, budget: Any) -> Any:
    """A float for one budget, and an array for several."""
    shares = kept.mean(axis=0)
    return shares if np.ndim(budget) else float(shares[0])
