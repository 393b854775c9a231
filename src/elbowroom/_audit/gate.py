"""The gates. They pass only on rows that are proved, or that an adequate attack has searched to its end."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elbowroom._arrays import BoolArray, TextArray
from elbowroom._audit.difference import Difference, Pair, signed
from elbowroom._errors import option
from elbowroom._style import count, enumerated, points


def undecided_rows(
    broken: BoolArray, proved: BoolArray, finished: BoolArray | None, certify: bool, accept_search: bool
) -> BoolArray:
    """(rows, budgets): the unbroken rows that a gate may not count as robust. Older files have none."""
    unproved = ~broken & ~proved
    if certify:
        return unproved
    if accept_search or finished is None:
        return np.zeros_like(unproved)
    return unproved & ~finished[:, None]


def on_undecided(n_rows: int, certify: bool, effort: float) -> str:
    """Why a gate cannot tell, and what would let it."""
    rows = f"{count(n_rows, 'row')} {'is' if n_rows == 1 else 'are'}"
    if certify:
        return f"{rows} neither proved nor broken. More {option('effort')} may settle that."
    stronger = f"give the model's scores or a {option('surrogate')} with gradients"
    if effort < 1:
        stronger = f"raise {option('effort')} to 1 or more, {stronger}"
    return (
        f"{rows} unbroken only by a search that is too weak to rely on. To settle that, {stronger}, or prove "
        f"it with {option('certify', True)}. To accept the weaker search, pass "
        f"{option('accept_search', True)}."
    )


def named(names: list[str], n_figures: int) -> str:
    """Some of a comparison's figures, in brief."""
    if len(names) == n_figures > 1:
        return "in every figure"
    return enumerated(names, 2)


class ClassDrop(NamedTuple):
    """New minus old, for one class in one figure."""

    difference: float
    label: str
    figure: str


@dataclass(frozen=True)
class DropGate:
    """It passes if no figure's interval reaches below -max_drop, and no class's lies wholly below that.

    Attributes:
        figures, pairs: Each figure, and the scores that it was made from.
        classes: (n,) what each row's class is called.
    """

    max_drop: float
    confidence: float
    figures: tuple[Difference, ...]
    pairs: tuple[Pair, ...]
    classes: TextArray
    certify: bool = False
    effort: float = 1.0

    @property
    def passed(self) -> bool:
        return not self._unsure and not self._possible_class_drops

    @cached_property
    def rows_needed(self) -> float | None:
        """About how many rows like these would settle it; None if these do."""
        if self.passed or self._shown or self.class_drops:
            return None
        if not self._unsure:  # undecided rows may hide a class's drop, and more rows would bring more of them
            return math.inf
        # One figure that is shown to drop too far fails the gate, but to pass it, all must be shown not to.
        failing = [
            rows for k, rows in self._rows_to_tell.items() if self.figures[k].difference < -self.max_drop
        ]
        return min(failing) if failing else max(self._rows_to_tell.values())

    @cached_property
    def class_drops(self) -> list[ClassDrop]:
        """The classes that are shown to drop too far, however the undecided rows would be settled."""
        return self._class_drops(self.pairs)

    @property
    def names_a_class(self) -> bool:
        """Whether a class alone fails it."""
        return bool(self.class_drops) and not self._shown

    @cached_property
    def _possible_class_drops(self) -> list[ClassDrop]:
        if not any(pair.in_doubt for pair in self.pairs):
            return self.class_drops
        return self._class_drops(tuple(pair.at_worst for pair in self.pairs))

    def _class_drops(self, pairs: tuple[Pair, ...]) -> list[ClassDrop]:
        """From the greatest drop. The classes share the chance of showing one that is not there."""
        labels = np.unique(self.classes).tolist()
        corrected = 1 - (1 - self.confidence) / len(labels)  # Bonferroni's correction
        drops = []
        for label in labels:
            members = self.classes == label
            for figure, pair in zip(self.figures, pairs, strict=True):
                part = pair.take(members).counted
                if len(part.old) == 0 or part.difference >= -self.max_drop:
                    continue
                if part.interval(corrected)[1] < -self.max_drop:
                    drops.append(ClassDrop(part.difference, label, figure.name))
        return sorted(drops)

    @property
    def _shown(self) -> list[int]:
        return [k for k, figure in enumerate(self.figures) if figure.upper < -self.max_drop]

    @property
    def _unsure(self) -> list[int]:
        return [k for k, figure in enumerate(self.figures) if figure.lower < -self.max_drop]

    @cached_property
    def _rows_to_tell(self) -> dict[int, float]:
        return {k: self.pairs[k].rows_to_tell(self.max_drop, self.confidence) for k in self._unsure}

    def on_failure(self) -> str:
        """Why it fails, and what would settle it if these rows do not."""
        drop = f"a drop of more than {points(self.max_drop)}"
        if self._shown:
            return f"The gate fails: the rows show {drop} ({self._named(self._shown)})."
        if self.names_a_class:
            worst = self.class_drops[0]
            others = len({found.label for found in self.class_drops}) - 1
            more = f", and in {others:,} more of the classes" if others else ""
            return (
                f"The gate fails: the rows show {drop} in the class {worst.label} "
                f"({signed(worst.difference)} points, {worst.figure}){more}."
            )
        if self._hidden:
            undecided = np.any(
                [self.pairs[k].old_doubt + self.pairs[k].new_doubt for k in self._hidden], axis=0
            )
            return (
                f"The gate fails, as it cannot tell whether there is {drop} ({self._named(self._hidden)}): "
                f"{on_undecided(int(undecided.sum()), self.certify, self.effort)}"
            )
        assert self.rows_needed is not None
        if math.isfinite(self.rows_needed):
            return (
                f"The gate fails: {count(len(self.classes), 'row')} cannot rule out {drop} "
                f"({self._named(self._unsure)}), and about {self.rows_needed:,.0f} like these would tell."
            )
        hopeless = [k for k, rows in self._rows_to_tell.items() if rows == math.inf]
        return (
            f"The gate fails: no number of rows like these can rule out {drop} ({self._named(hopeless)}), as "
            "the drop is at that limit."
        )

    @cached_property
    def _hidden(self) -> list[int]:
        """The figures in which undecided rows, and not too few rows, keep the gate from telling."""
        possible = {drop.figure for drop in self._possible_class_drops}
        hidden = []
        for k, (figure, pair) in enumerate(zip(self.figures, self.pairs, strict=True)):
            if not pair.in_doubt:
                continue
            if k in self._unsure:
                clear_as_found = pair.as_found.interval(self.confidence)[0] >= -self.max_drop
                if clear_as_found or self._rows_to_tell[k] == math.inf:
                    hidden.append(k)
            elif figure.name in possible:
                hidden.append(k)
        return hidden

    def _named(self, places: list[int]) -> str:
        return named([self.figures[k].name for k in places], len(self.figures))
