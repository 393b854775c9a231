"""The result of `accuracy_ceiling`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, TextArray
from elbowroom._norm import Norm
from elbowroom._results.figures import Declared, Figure, FigureKind
from elbowroom._results.records import private
from elbowroom._results.result import Result, Table
from elbowroom._spec import Perturbation, Rules, said
from elbowroom._style import COLOURS, count, figure, percent, share_axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CeilingResult(Result):
    """The robust accuracy that no classifier exceeds on the rows, at each budget.

    Attributes:
        budget: (budgets,) as given.
        ceiling: (budgets,) attained for two classes, and an upper bound for more.
        conflicts: (budgets,) the number of pairs with different labels at most twice the budget apart.
        pair_rows: (pairs, 2) the closest conflicts at the largest budget, nearest first; at most 100.
        pair_classes: (pairs, 2) the names of their labels.
        pair_names: (pairs, 2) their own names, such as their files'; None where rows have none, and in a
            file that was saved without `examples`.
        pair_distance: (pairs,) their distances.
        balanced: Whether each class weighs the same.
        rules: The feature rules under which rows conflict, or None.
        n_rows, n_classes: How many rows and classes the data has.

    >>> from elbowroom import accuracy_ceiling
    >>> result = accuracy_ceiling([[0.5], [1.5], [9.0]], ["a", "b", "b"], budget=[0.4, 0.5])
    >>> result.conflicts.tolist(), result.pair_rows.tolist()
    ([0, 1], [[0, 1]])
    """

    _PER_ROW = False

    budget: FloatArray
    ceiling: FloatArray
    conflicts: IntArray
    pair_rows: IntArray
    pair_classes: TextArray
    pair_names: TextArray | None = private()
    pair_distance: FloatArray
    norm: float
    n_rows: int
    n_classes: int
    balanced: bool = False
    rules: Rules | None = None

    def __post_init__(self) -> None:
        for name in ("pair_rows", "pair_classes", "pair_names"):
            if (values := getattr(self, name)) is not None:  # JSON forgets the shape of an empty array
                object.__setattr__(self, name, values.reshape(-1, 2))

    @property
    def _looseness(self) -> str:
        """Why no classifier may attain the ceiling. It is empty if one does."""
        if Perturbation(Norm(self.norm), rules=self.rules).discrete and 0 < self.norm < np.inf:
            return "With whole steps or swaps a conflict may go unseen, so the ceiling is an upper bound."
        if self.n_classes > 2 and self.conflicts.any():
            return "With more than two classes the ceiling is an upper bound, and never falls below 50%."
        return ""

    def answer(self) -> str:
        k = int(np.argmax(self.budget))
        rows = count(self.n_rows, "row")
        where = f"at an {Norm(self.norm)} budget of {figure(self.budget[k])}"
        if self.conflicts[k] == 0:
            return f"The ceiling on robust accuracy is 100% on these {rows} {where}: no conflict was found."
        most = percent(self.ceiling[k], 2)
        kind = "balanced robust" if self.balanced else "robust"
        return f"No classifier has a {kind} accuracy above {most} on these {rows} {where}."

    def _details(self) -> list[str]:
        sentences = [
            "Two rows conflict if their labels differ and changes within the budget can make them equal.",
            self._looseness
            or "Some classifier attains the ceiling on these rows, but may do worse on others.",
        ]
        if self.balanced:
            sentences.append("Each class weighs the same.")
        if len(self.pair_rows):
            # By number, since an audit prints this sentence, and its output often goes to a log.
            (one, other), (label, other_label) = self.pair_rows[0], self.pair_classes[0]
            sentences.append(
                f"The closest conflict is between row {one} (labelled {label}) and row {other} (labelled "
                f"{other_label}), {figure(self.pair_distance[0])} apart."
            )
        return sentences + said(self.rules)

    def _columns(self) -> Sequence[Declared]:
        kind = FigureKind.UPPER_BOUND if self._looseness else FigureKind.EXACT
        return [
            Figure("budget", self.budget, title=f"{Norm(self.norm)} budget"),
            Figure("ceiling", self.ceiling, kind, partial(percent, digits=2), "ceiling"),
            Figure("conflicts", self.conflicts, None, "{:,}".format, "conflicting pairs"),
        ]

    def tables(self) -> tuple[Table, ...]:
        return (self.table(), self.pair_table()) if len(self.pair_rows) else (self.table(),)

    def pair_table(self) -> Table:
        """The ten closest conflicts, among which to look for label errors.

        Returns:
            A formatted table, like `table()`.

        >>> from elbowroom import accuracy_ceiling
        >>> result = accuracy_ceiling([[0.5], [1.5], [9.0]], ["a", "b", "b"], budget=[0.4, 0.5])
        >>> result.pair_table().rows
        (('row 0', 'a', 'row 1', 'b', '1'),)
        """
        names = (
            np.char.add("row ", self.pair_rows.astype(str)) if self.pair_names is None else self.pair_names
        )
        pairs = zip(names[:10].tolist(), self.pair_classes.tolist(), self.pair_distance, strict=False)
        return Table(
            ("input", "label", "other input", "other label", f"{Norm(self.norm)} distance"),
            tuple((i, a, j, b, figure(apart)) for (i, j), (a, b), apart in pairs),
        )

    def plot(self, ax: Any = None) -> Any:
        """The ceiling against the budget."""
        ax = share_axes(ax, f"Budget ({Norm(self.norm)})", "Ceiling on robust accuracy")
        order = np.argsort(self.budget)
        # Steps, because a ceiling also holds at larger budgets and a line between two of them might not.
        ax.step(self.budget[order], self.ceiling[order], "o-", where="post", color=COLOURS[2])
        return ax
