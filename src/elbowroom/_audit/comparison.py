"""The result of `compare`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, TextArray
from elbowroom._audit.difference import Difference, Pair, signed, signed_range
from elbowroom._audit.gate import DropGate, named, undecided_rows
from elbowroom._measure.accuracy_result import AccuracyResult
from elbowroom._measure.noise import NoiseAccuracyResult
from elbowroom._norm import Norm
from elbowroom._results.figures import Figure, FigureKind, Range
from elbowroom._results.result import Frame, Result, Status, Table, frame_of
from elbowroom._style import COLOURS, GREY, axes, count, enumerated, percent, points

# What is printed must fit in 20 lines of a terminal.
_SHOWN_FIGURES = 6
_SHOWN_ROWS = 5
_SHOWN_CLASSES = 3


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonResult(Result):
    """Two models on the same rows. Every difference is new minus old, so a drop is negative.

    Attributes:
        difference: (budgets,) of the shares of the rows that no attack broke.
        lower, upper: (budgets,) its paired interval.
        figures: Clean accuracy, then each budget, then each level of noise. Each has a `name`, the `old`
            and `new` shares, their `difference`, its `lower` and `upper` limits, and its `worse` rows.
        worse: The rows that the new model loses in any figure, where the old one kept them. Under noise, a
            row is lost if it loses half of its draws.
        passed: Whether no interval reaches a drop of more than `max_drop`, and no class is shown to drop
            by more. None without that.
        rows_needed: If the gate fails only because the rows are too few, about how many like these would
            settle it; inf if no number would. Otherwise None.
        old, new: Each model's `AccuracyResult`, with the rows that the other's points broke.
        old_noise, new_noise: Each model's `NoiseAccuracyResult`, or None.
        old_name, new_name, data_name: What they are called.
        classes: (n,) what each row's class is called.
        balanced: Whether each class weighs the same in every figure.
        accept_search: Whether rows count as robust although only a weak search has left them unbroken.
        clusters: (n,) rows with one number are copies, which the intervals count as one draw.

    >>> from elbowroom import LinearModel, compare
    >>> result = compare(LinearModel([1.0]), LinearModel([1.0], -2), [[-1.0], [1.0], [3.0]], [0, 1, 1])
    >>> result.worse.tolist(), result.figures[0].name
    ([1], 'clean')
    """

    difference: FloatArray = field(default_factory=lambda: np.zeros(0))
    lower: FloatArray = field(default_factory=lambda: np.zeros(0))
    upper: FloatArray = field(default_factory=lambda: np.zeros(0))
    figures: tuple[Difference, ...] = ()
    worse: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    passed: bool | None = None
    rows_needed: float | None = None
    max_drop: float | None
    old: AccuracyResult
    new: AccuracyResult
    old_noise: NoiseAccuracyResult | None
    new_noise: NoiseAccuracyResult | None
    old_name: str
    new_name: str
    data_name: str
    classes: TextArray
    confidence: float
    clusters: IntArray | None = None
    balanced: bool = False
    accept_search: bool = False

    def __post_init__(self) -> None:
        # They follow from the rows, and are fields so that the JSON has them.
        derive = partial(object.__setattr__, self)
        derive("figures", tuple(Difference.of(name, pair, self.confidence) for name, pair in self._pairs))
        robust = self.figures[1 : 1 + len(self.old.budget)]
        for end in ("difference", "lower", "upper"):
            derive(end, np.array([getattr(figure, end) for figure in robust]))
        derive("worse", np.unique(np.concatenate([figure.worse for figure in self.figures])))
        derive("passed", None if self._gate is None else self._gate.passed)
        derive("rows_needed", None if self._gate is None else self._gate.rows_needed)

    @cached_property
    def _gate(self) -> DropGate | None:
        if self.max_drop is None:
            return None
        pairs = tuple(pair for _, pair in self._pairs)
        return DropGate(
            self.max_drop,
            self.confidence,
            self.figures,
            pairs,
            self.classes,
            self.old.certify,
            self.old.effort,
        )

    @cached_property
    def _pairs(self) -> list[tuple[str, Pair]]:
        """The two models' scores on each row, for each figure."""
        old, new = self.old, self.new
        paired = partial(Pair.of, clusters=self.clusters, classes=self.classes if self.balanced else None)
        pairs = [("clean", paired(old.correct, new.correct))]
        at_budgets = (~old.broken, ~new.broken, self._undecided(old), self._undecided(new))
        for k, name in enumerate(old.budget_names):
            pairs.append((f"{Norm(old.norm)} budget {name}", paired(*(rows[:, k] for rows in at_budgets))))
        if self.old_noise and self.new_noise:
            for k, name in enumerate(self.old_noise._levels.names):
                pairs.append(
                    (f"noise {name}", paired(self.old_noise.right[:, k], self.new_noise.right[:, k]))
                )
        return pairs

    def _undecided(self, found: AccuracyResult) -> BoolArray:
        return undecided_rows(found.broken, found.proved, found.finished, found.certify, self.accept_search)

    @property
    def _exact(self) -> bool:
        """Whether every row is broken or proved, for both models."""
        return all((found.broken | found.proved).all() for found in (self.old, self.new))

    def by_class(self) -> Frame:
        """Each class's difference in each figure, from the greatest drop.

        Returns:
            A pandas frame with a line for each class and figure. Each interval holds on its own, so among
            many classes some will show a change by chance.

        >>> from elbowroom import LinearModel, compare
        >>> result = compare(LinearModel([1.0]), LinearModel([1.0], -2), [[-1.0], [1.0], [3.0]], [0, 1, 1])
        >>> result.by_class()[["class", "difference"]].to_numpy().tolist()
        [['1', -0.5], ['0', 0.0]]
        """
        lines = []
        for label in np.unique(self.classes).tolist():
            for name, pair in self._pairs:
                part = pair.take(self.classes == label).counted
                if len(part.old):
                    found = vars(Difference.of(name, part, self.confidence))
                    shares = {key: found[key] for key in ("old", "new", "difference", "lower", "upper")}
                    lines.append({"class": label, "figure": name, "rows": len(part.old)} | shares)
        return frame_of(lines).sort_values("difference", kind="stable", ignore_index=True)

    def answer(self) -> str:
        return " ".join(filter(None, [self._on_gate(), self._changes(), self._worst_class()]))

    def _on_gate(self) -> str:
        if self._gate is None:
            return ""
        if not self.passed:
            return self._gate.on_failure()
        drop = f"a drop of more than {points(self._gate.max_drop)}"
        if self._exact or self.old.certify:
            return f"The gate passes: every interval rules out {drop}."
        searches = "searches, however weak," if self.accept_search else "attacks"
        return f"The gate passes: no interval reaches {drop}. That rests on {searches} and is no proof."

    def _changes(self) -> str:
        ways = {"worse": self._named(lambda f: f.upper < 0), "better": self._named(lambda f: f.lower > 0)}
        shown = [f"{way} ({names})" for way, names in ways.items() if names]
        if not shown:
            return "No figure shows the new model to be better or worse than the old one."
        changes = f"{' and '.join(shown)} than the old one"
        if self.balanced:
            return f"With each class weighing the same, the new model is {changes}."
        if self.old._rows.uneven:
            return f"Over all rows, where the commonest class weighs most, the new model is {changes}."
        return f"The new model is {changes}."

    def _worst_class(self) -> str:
        """Where classes are uneven, the totals may hide one. A gate that it fails has named it already."""
        if not self.old._rows.uneven or (self._gate and self._gate.names_a_class):
            return ""
        changes = np.nanmean([pair.new - pair.old for _, pair in self._pairs], axis=0)
        label, rows = self.old._rows.worst_class(changes)
        parts = [(name, pair.take(rows.numbers).counted) for name, pair in self._pairs]
        difference, name = min((part.difference, name) for name, part in parts if len(part.old))
        return f"The class that fares worst is {label} ({signed(difference)} points, {name})."

    def _named(self, which: Callable[[Difference], bool]) -> str:
        names = [figure.name for figure in self.figures if which(figure)]
        return named(names, len(self.figures)) if names else ""

    def _details(self) -> list[str]:
        sentences = self._findings()
        if len(self.figures) > _SHOWN_FIGURES:
            sentences.append(f"The table has the {_SHOWN_FIGURES} lowest of {len(self.figures)} intervals.")
        return sentences

    def _findings(self) -> list[str]:
        n = len(self.classes)
        old = self.old
        sentences = []
        if len(self.worse):
            sentences.append(
                f"Of {count(n, 'row')}, these got worse: {enumerated([*self.worse], _SHOWN_ROWS)}."
            )
        else:
            sentences.append(f"Of {count(n, 'row')}, none got worse.")
        if old.criterion.on_classes:
            sentences += self._classes_that_lose()
        else:
            sentences.append(f"An answer counts if it is {old.criterion.words.right}.")
        if self.balanced:
            sentences.append("Each class weighs the same.")
        if len(old.budget):
            inside = "" if old.bounds is None else f" inside {old.bounds}"
            kind = "exact" if self._exact else "an upper bound, from attacks"
            if any(pair.in_doubt for _, pair in self._pairs):
                kind += f"; its interval allows for {'unproved' if old.certify else 'weakly searched'} rows"
            sentences.append(f"Robust accuracy{inside} is {kind}.")
        if self.old_noise:
            clipped = "clipped" if self.old_noise.bounds else "not clipped"
            sentences.append(f"Both get the same draws of {self.old_noise.noise}, {clipped}.")
        for side, results in {"old": (old, self.old_noise), "new": (self.new, self.new_noise)}.items():
            failed = int(np.any([r.status == Status.MODEL_FAILED for r in results if r], axis=0).sum())
            if failed:
                sentences.append(f"The {side} model failed on {count(failed, 'row')}, counted as wrong.")
        return sentences

    def _classes_that_lose(self) -> list[str]:
        name, pair = self._pairs[int(np.argmin([figure.difference for figure in self.figures]))]
        labels, codes = np.unique(self.classes, return_inverse=True)
        change = pair.new - pair.old
        counted = ~np.isnan(change)
        sums = np.bincount(codes[counted], change[counted], len(labels))
        means = sums / np.maximum(1, np.bincount(codes[counted], minlength=len(labels)))
        # By rows lost and not by share, or a class of one row would always come first.
        lost = [
            f"{labels[k]} ({signed(means[k])})" for k in np.argsort(sums, kind="stable") if sums[k] < -1e-9
        ]
        return [f"Classes that lose most ({name}): {enumerated(lost[:_SHOWN_CLASSES])}."] if lost else []

    def table(self) -> Table:
        lowest = sorted(np.argsort([figure.lower for figure in self.figures], kind="stable")[:_SHOWN_FIGURES])
        shown = [self.figures[k] for k in lowest]
        return Table._of_figures(
            [
                Figure(
                    None, [f.name for f in shown], title="balanced accuracy" if self.balanced else "accuracy"
                ),
                Figure(None, [f.old for f in shown], format=percent, title="old"),
                Figure(None, [f.new for f in shown], format=percent, title="new"),
                Figure(None, [f.difference for f in shown], FigureKind.ESTIMATE, signed, "points"),
                Range.interval(
                    [f.lower for f in shown], [f.upper for f in shown], self.confidence, format=signed_range
                ),
                Figure(None, [f"{len(f.worse):,}" for f in shown], title="rows worse"),
            ]
        )

    def _columns(self) -> list[Figure]:
        """A line for each row: its class, whether it got worse, and each model's score in each figure."""
        columns = [
            Figure("class", self.classes),
            Figure("worse", np.isin(range(len(self.classes)), self.worse)),
        ]
        for k, (name, pair) in enumerate(self._pairs):
            columns.append(Figure(f"old, {name}", pair.old, self._kind(self.old, k)))
            columns.append(Figure(f"new, {name}", pair.new, self._kind(self.new, k)))
        return columns

    @staticmethod
    def _kind(found: AccuracyResult, k: int) -> FigureKind:
        """That of one model's score in the k-th of the `figures`."""
        if k > len(found.budget):
            return FigureKind.ESTIMATE
        if k == 0 or found.lower[k - 1] == found.upper[k - 1]:
            return FigureKind.EXACT
        return FigureKind.UPPER_BOUND

    def plot(self, ax: Any = None) -> Any:
        """Each difference inside its interval, beside the gate's limit."""
        ax = axes(ax)
        places = np.arange(len(self.figures))
        middle, *ends = 100 * np.array([(f.difference, f.lower, f.upper) for f in self.figures]).T
        ax.axvline(0, color=GREY, lw=1)
        ax.errorbar(middle, places, xerr=np.abs(ends - middle), fmt="o", color=COLOURS[0], capsize=4)
        ax.set_yticks(places, [figure.name for figure in self.figures])
        label = f"New minus old, in points ({percent(self.confidence, 0)} interval)"
        ax.set(xlabel=label, ylim=(len(places) - 0.5, -0.75))
        if self.max_drop is not None:
            ax.axvline(-100 * self.max_drop, color=COLOURS[1], ls="--", label="the gate's limit")
            ax.legend(frameon=False)
        return ax
