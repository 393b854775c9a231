"""The result of `noise_accuracy`."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import BoolArray, FloatArray, IntArray, TextArray
from elbowroom._data import Bounds
from elbowroom._measure.noise.levels import UNITS, Levels
from elbowroom._measure.noise.result import said_of_noise
from elbowroom._results.figures import Declared, Figure, FigureKind, Range
from elbowroom._results.groups import RowSet, frame_by
from elbowroom._results.result import Frame, Result, Status, Table, caveats, ends_or_all
from elbowroom._spec import ClassChange, Criterion, Rules
from elbowroom._style import COLOURS, GREY, count, enumerated, figure, percent, points, share_axes

_SHOWN_CLASSES = 10
_SHOWN_LEVELS = 8
_TITLES = {"snr_db": "signal-to-noise ratio (dB)", "noise_sd": "standard deviation", "radius": "radius"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NoiseAccuracyResult(Result):
    """Accuracy at each level of random noise.

    Attributes:
        accuracy: (levels,) an estimate, in the order in which the levels were given.
        lower, upper: (levels,) its interval, which allows for the choice of both rows and draws.
        clean_accuracy: Without noise, on the same rows.
        unit: Which of "snr_db", "noise_sd" and "radius" the levels were given as.
        snr_db, noise_sd, radius: (levels,) as given for that unit, and the median over rows for the others.
        right: (n, levels) the share of each row's draws on which the model is right. It is 0 where the model
            failed, and NaN where the noise is undefined, which leaves the row out of every figure.
        correct: (n,) whether the model is right without noise.
        clean_right: (n,) for a model that answers at random, its share of right answers without noise, which
            makes `clean_accuracy` an estimate. Otherwise None.
        classes: (n,) what each row's class is called.
        status: (n,) words of `Status`.
        clusters: (n,) rows with one number are copies, which the intervals count as one. None in older files.
        centre: Whether the signal in `snr_db` leaves out its offset.
        balanced: Whether each class weighs the same in every accuracy.
        draws: For each row and level.
        noise: The noise, in words.
        criterion: What counts as a failure.

    >>> from elbowroom import LinearModel, noise_accuracy
    >>> result = noise_accuracy(LinearModel([1.0]), [[-1.0], [1.0]] * 50, [0, 1] * 50, noise_sd=[0.1, 1])
    >>> result.snr_db.round(1).tolist(), result.clean_accuracy
    ([20.0, 0.0], 1.0)
    """

    _PER_ROW = False
    unit: str
    snr_db: FloatArray
    noise_sd: FloatArray
    radius: FloatArray
    accuracy: FloatArray = field(default_factory=lambda: np.zeros(0))
    lower: FloatArray = field(default_factory=lambda: np.zeros(0))
    upper: FloatArray = field(default_factory=lambda: np.zeros(0))
    clean_accuracy: float = math.nan
    right: FloatArray
    correct: BoolArray
    classes: TextArray
    status: TextArray
    draws: int
    noise: str
    bounds: Bounds | None
    rules: Rules | None
    fall: float
    confidence: float
    effort: float
    clean_right: FloatArray | None = None
    clusters: IntArray | None = None
    criterion: Criterion = field(default_factory=ClassChange)
    centre: bool = False
    balanced: bool = False

    def __post_init__(self) -> None:
        # They follow from the rows, and are fields so that the JSON has them.
        lower, upper = self._rows.interval(self.right)
        object.__setattr__(self, "accuracy", self._rows.mean(self.right))
        object.__setattr__(self, "lower", lower)
        object.__setattr__(self, "upper", upper)
        object.__setattr__(self, "clean_accuracy", float(self._rows.mean(self._clean)))

    @cached_property
    def _rows(self) -> RowSet:
        """A row with its draws is one independent value, so an interval over the rows allows for both."""
        counted = np.flatnonzero(self.status != Status.UNDEFINED)
        return RowSet(counted, self.classes, self.clusters, self.balanced, self.confidence)

    @property
    def _clean(self) -> Any:
        return self.correct if self.clean_right is None else self.clean_right

    @property
    def _levels(self) -> Levels:
        return Levels(self.unit, getattr(self, self.unit))

    def _columns(self) -> list[Declared]:
        return [
            *(Figure(unit, getattr(self, unit)) for unit in UNITS),
            Figure("accuracy", self.accuracy, FigureKind.ESTIMATE),
            Range.interval(self.lower, self.upper, self.confidence),
        ]

    def _group_columns(self, rows: RowSet) -> list[Declared]:
        levels = self._levels.values
        clean_kind = FigureKind.EXACT if self.clean_right is None else FigureKind.ESTIMATE
        clean = np.full(len(levels), rows.mean(self._clean))
        return [
            Figure(self.unit, levels, format=self._levels.named, title="noise"),
            Figure("rows", np.full(len(levels), len(rows)), format="{:,}".format, title="rows"),
            Figure("clean_accuracy", clean, clean_kind, percent, "no noise"),
            Figure("accuracy", rows.mean(self.right), FigureKind.ESTIMATE, percent, self._name),
            Range.interval(*rows.interval(self.right), self.confidence),
        ]

    def by_class(self) -> Frame:
        """Each class's accuracy at each level.

        Returns:
            A pandas frame with a line for each class and level: its rows, its clean accuracy, and its
            accuracy with the interval.

        >>> from elbowroom import LinearModel, noise_accuracy
        >>> result = noise_accuracy(LinearModel([1.0]), [[-9.0], [1.0]] * 50, [0, 1] * 50, noise_sd=1)
        >>> result.by_class()["accuracy"].round(2).tolist()
        [1.0, 0.84]
        """
        return frame_by("class", self._rows.by_class(), self._group_columns)

    def by(self, groups: Any) -> Frame:
        """Each group's accuracy at each level. If the result is `balanced`, so is each group's.

        Args:
            groups: One value for each row, in the rows' order, such as a column of a frame.

        Returns:
            A pandas frame like that of `by_class`, with a `group` in place of the class.

        >>> from elbowroom import LinearModel, noise_accuracy
        >>> result = noise_accuracy(LinearModel([1.0]), [[-9.0], [1.0]] * 50, [0, 1] * 50, noise_sd=1)
        >>> result.by(["north"] * 20 + ["south"] * 80)[["group", "rows"]].to_numpy().tolist()
        [['north', 20], ['south', 80]]
        """
        return frame_by("group", self._rows.by(groups), self._group_columns)

    def level_at(self, fall: float) -> tuple[float, float, float]:
        """The level at which accuracy first lies `fall` below the clean accuracy.

        Args:
            fall: Such as 0.05, for five points.

        Returns:
            An estimate, which is interpolated between the measured levels and is NaN beyond them; the last
            level up to which the fall is shown to be less; and the first at which it is shown to be more.
            Where no measured level shows that, these are no noise and infinite noise.

        >>> from elbowroom import LinearModel, noise_accuracy
        >>> x = np.linspace(-1, 1, 1000)[:, None]
        >>> result = noise_accuracy(LinearModel([1.0]), x, x[:, 0] > 0, snr_db=[6, 5, 4, 3])
        >>> np.round(result.level_at(0.05), 1).tolist()
        [4.5, 5.0, 4.0]
        """
        fall = probability("fall", fall)
        order = np.argsort(self._levels.loudness)
        no_noise, infinite_noise = (math.inf, -math.inf) if self.unit == "snr_db" else (0.0, math.inf)
        levels = [no_noise, *self._levels.values[order].tolist(), infinite_noise]
        losses = self._clean[:, None] - self.right[:, order]
        falls = [self._rows.mean(losses), *self._rows.interval(losses, least=-1)]
        mean, least, most = (np.concatenate([[0], values, [1]]) for values in falls)
        k = int(np.argmax(mean >= fall))
        ends = levels[k - 1 : k + 1]
        estimate = float(np.interp(fall, mean[k - 1 : k + 1], ends)) if np.isfinite(ends).all() else math.nan
        return estimate, levels[np.argmax(most >= fall) - 1], levels[np.argmax(least >= fall)]

    @cached_property
    def _fallen(self) -> str:
        """Where accuracy has fallen by `fall`, as far as the levels show it."""
        levels = self._levels
        amount = points(self.fall)
        estimate, less, more = self.level_at(self.fall)
        shown = [
            f"a {than} fall at {levels.named(level)}"
            for than, level in (("smaller", less), ("larger", more))
            if level in levels.values and levels.loudness[levels.values == level][0] > 0
        ]
        if not math.isnan(estimate):
            doubt = (
                f"the rows show {' and '.join(shown)}" if shown else "the rows are too few to confirm that"
            )
            return f"By interpolation, it has fallen by {amount} at about {levels.named(estimate)}; {doubt}."
        if not shown:
            return f"The rows are too few to show whether it falls by {amount} at these levels."
        return f"Measured against {amount}, the rows show {' and '.join(shown)}."

    def answer(self) -> str:
        said = ends_or_all(np.argsort(self._levels.loudness))
        figures = enumerated([f"{percent(self.accuracy[k])} at {self._levels.names[k]}" for k in said])
        return (
            f"Under {self.noise}, the model's {self._name} is an estimated {figures}, against "
            f"{percent(self.clean_accuracy)} without noise. {self._fallen}{self._worst_class()}"
        )

    def _worst_class(self) -> str:
        """Where classes are uneven, a sentence on the worst at the loudest level."""
        if not self._rows.uneven:
            return ""
        loudest = int(np.argmax(self._levels.loudness))
        name, rows = self._rows.worst_class(self.right[:, loudest])
        share = percent(rows.mean(self.right[:, loudest]))
        return f" At {self._levels.names[loudest]} the worst class is {name}, with {share}."

    @property
    def _name(self) -> str:
        return "balanced accuracy" if self.balanced else "accuracy"

    def _details(self) -> list[str]:
        rows = self._rows
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        error = 0.5 * math.sqrt(weights @ weights / self.draws) / weights.sum()
        sentences = [
            f"The intervals allow for the choice of the {count(len(rows), 'row')} and of "
            f"{count(self.draws, 'draw')} for each; the draws alone give a standard error of at most "
            f"{error:.3g}."
        ]
        if self.clusters is not None and (distinct := len(np.unique(self.clusters[rows.numbers]))) < len(
            rows
        ):
            sentences.append(f"Copies of a row count as one there, which leaves {distinct:,}.")
        if not self.criterion.on_classes:
            sentences.append(f"An answer counts if it is {self.criterion.words.right}.")
        if self.clean_right is not None:
            sentences.append("The model answers at random, so its accuracy without noise is an estimate too.")
        if self.balanced:
            sentences.append("Each class weighs the same.")
        offset = "without their offset" if self.centre else "with any offset that is left"
        sentences += [
            "A signal-to-noise ratio is against the mean square of the row's values that may get noise, "
            f"after any rescaling and {offset}.",
            "Noisy inputs are not clipped."
            if self.bounds is None
            else f"Noisy inputs are clipped to {self.bounds}.",
            *caveats(self.status, {Status.UNDEFINED: "the noise is undefined, so no figure counts them"}),
        ]
        if Status.MODEL_FAILED in self.status:
            sentences.append("Those rows count as wrong.")
        if (classes := len(rows.by_class())) > _SHOWN_CLASSES:
            sentences.append(
                f"Of the {classes:,} classes, the table has the {_SHOWN_CLASSES} that lose most."
            )
        return sentences + said_of_noise(self.rules)

    def table(self) -> Table:
        """The levels, below a line without noise."""
        clean_lower, clean_upper = self._rows.interval(self._clean[:, None])
        other = "noise_sd" if self.unit == "snr_db" else "snr_db"
        return Table._of_figures(
            [
                Figure(None, ["none", *self._levels.names], title="noise"),
                Figure(None, [self.clean_accuracy, *self.accuracy], FigureKind.ESTIMATE, percent, self._name),
                Range.interval([*clean_lower, *self.lower], [*clean_upper, *self.upper], self.confidence),
                Figure(None, ["", *map(figure, getattr(self, other))], title=f"median {_TITLES[other]}"),
            ]
        )

    def tables(self) -> tuple[Table, ...]:
        if not self.criterion.on_classes:
            return (self.table(),)
        classes = self._rows.by_class()
        losses = {
            name: rows.mean(self._clean) - rows.mean(self.right).mean() for name, rows in classes.items()
        }
        shown = np.unique(np.linspace(0, len(self.accuracy) - 1, _SHOWN_LEVELS).round().astype(int))
        lines = []
        for name in sorted(classes, key=lambda name: -losses[name])[:_SHOWN_CLASSES]:
            rows = classes[name]
            shares = [rows.mean(self._clean), *rows.mean(self.right)[shown]]
            lines.append((name, f"{len(rows):,}", *map(percent, shares)))
        header = ("class", "rows", "no noise", *(self._levels.names[k] for k in shown))
        return self.table(), Table(header, tuple(lines))

    def plot(self, ax: Any = None) -> Any:
        """Accuracy against the level, inside its interval. Noise grows to the right."""
        ax = share_axes(
            ax, _TITLES[self.unit].capitalize().replace("db", "dB"), f"{self._name.capitalize()} under noise"
        )
        order = np.argsort(self._levels.values)
        levels = self._levels.values[order]
        accuracy = self.accuracy[order]
        errors = np.abs(np.array([self.lower[order], self.upper[order]]) - accuracy)
        ax.axhline(self.clean_accuracy, color=GREY, ls="--", lw=1, label="without noise")
        label = f"estimate, with its {percent(self.confidence, 0)} interval"
        ax.errorbar(levels, accuracy, errors, fmt="o-", color=COLOURS[0], capsize=3, label=label)
        ax.xaxis.set_inverted(self.unit == "snr_db")
        ax.legend(frameon=False, loc="lower left")
        return ax
