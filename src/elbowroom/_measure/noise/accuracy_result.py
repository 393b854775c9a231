"""The result of `noise_accuracy`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elbowroom._arguments import probability
from elbowroom._arrays import BoolArray, FloatArray, TextArray
from elbowroom._data import Bounds
from elbowroom._measure.noise.levels import UNITS, Levels
from elbowroom._measure.noise.result import said_of_noise
from elbowroom._results.result import Frame, Result, Status, Table, caveats, frame_of
from elbowroom._spec import Rules
from elbowroom._statistics import mean_interval
from elbowroom._style import COLOURS, GREY, count, enumerated, figure, percent, points, share_axes

_SHOWN_CLASSES, _SHOWN_LEVELS, _SAID_LEVELS = 10, 8, 4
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
        classes: (n,) what each row's class is called.
        status: (n,) words of `Status`.
        draws: For each row and level.
        noise: The noise, in words.

    >>> from elbowroom import LinearModel, noise_accuracy
    >>> result = noise_accuracy(LinearModel([1.0]), [[-1.0], [1.0]] * 50, [0, 1] * 50, noise_sd=[0.1, 1])
    >>> result.snr_db.round(1).tolist(), result.clean_accuracy
    ([20.0, 0.0], 1.0)
    """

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

    def __post_init__(self) -> None:
        # They follow from the rows, and are fields so that the JSON has them.
        for name, values in zip(("accuracy", "lower", "upper"), self._figures(self._counted), strict=True):
            object.__setattr__(self, name, values)
        object.__setattr__(self, "clean_accuracy", float(self.correct[self._counted].mean()))

    @property
    def _counted(self) -> BoolArray:
        return self.status != Status.UNDEFINED

    @property
    def _levels(self) -> Levels:
        return Levels(self.unit, getattr(self, self.unit))

    def _figures(self, rows: BoolArray) -> FloatArray:
        """(3, levels). A row with its draws is one independent value, so the interval allows for both."""
        return np.array([(v.mean(), *mean_interval(v, self.confidence)) for v in self.right[rows].T]).T

    def _by_class(self) -> dict[str, BoolArray]:
        return {
            name: self._counted & (self.classes == name) for name in np.unique(self.classes[self._counted])
        }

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
        lines = [
            (name, level, rows.sum(), self.correct[rows].mean(), *figures)
            for name, rows in self._by_class().items()
            for level, figures in zip(self._levels.values, self._figures(rows).T, strict=True)
        ]
        titles = ("class", self.unit, "rows", "clean_accuracy", "accuracy", "lower", "upper")
        return frame_of(dict(zip(titles, zip(*lines, strict=True), strict=True)))

    def level_at(self, fall: float) -> tuple[float, float, float]:
        """The level at which accuracy first lies `fall` below the clean accuracy.

        Args:
            fall: Such as 0.05, for five points.

        Returns:
            An estimate, which is interpolated between the measured levels and is NaN beyond them; the last
            level up to which the fall is shown to be less; and the first at which it is shown to be more.
            Where no measured level shows that, these are no noise and infinite noise.

        >>> from elbowroom import LinearModel, noise_accuracy
        >>> x, labels = [[-1.0], [1.0]] * 500, [0, 1] * 500
        >>> result = noise_accuracy(LinearModel([1.0]), x, labels, snr_db=range(10))
        >>> np.round(result.level_at(0.05), 1).tolist()
        [4.3, 5.0, 4.0]
        """
        fall, order = probability("fall", fall), np.argsort(self._levels.loudness)
        silence, roar = (math.inf, -math.inf) if self.unit == "snr_db" else (0.0, math.inf)
        levels = [silence, *self._levels.values[order].tolist(), roar]
        losses = (self.correct[:, None] - self.right)[self._counted][:, order].T
        falls = [(loss.mean(), *mean_interval(loss, self.confidence, least=-1)) for loss in losses]
        mean, least, most = np.array([(0, 0, 0), *falls, (1, 1, 1)]).T
        k = int(np.argmax(mean >= fall))
        ends = levels[k - 1 : k + 1]
        estimate = float(np.interp(fall, mean[k - 1 : k + 1], ends)) if np.isfinite(ends).all() else math.nan
        return estimate, levels[np.argmax(most >= fall) - 1], levels[np.argmax(least >= fall)]

    def _fallen(self) -> str:
        """Where accuracy has fallen by `fall`, as far as the levels show it."""
        levels, amount = self._levels, points(self.fall)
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
        order = np.argsort(self._levels.loudness)
        said = order if len(order) <= _SAID_LEVELS else order[[0, -1]]
        figures = enumerated([f"{percent(self.accuracy[k])} at {self._levels.names[k]}" for k in said])
        return (
            f"Under {self.noise}, the model's accuracy is an estimated {figures}, against "
            f"{percent(self.clean_accuracy)} without noise. {self._fallen()}"
        )

    def _details(self) -> list[str]:
        n = int(self._counted.sum())
        error = 0.5 / math.sqrt(n * self.draws)
        sentences = [
            f"The intervals allow for the choice of the {count(n, 'row')} and of {count(self.draws, 'draw')} "
            f"for each; the draws alone give a standard error of at most {error:.3g}.",
            "A signal-to-noise ratio is against the mean square of the row's values that may get noise, "
            "after any rescaling and with any offset that is left.",
            "Noisy inputs are " + ("not clipped." if self.bounds is None else f"clipped to {self.bounds}."),
            *caveats(self.status, {Status.UNDEFINED: "the noise is undefined, so no figure counts them"}),
        ]
        sentences += ["Those rows count as wrong."] * (Status.MODEL_FAILED in self.status)
        if (classes := len(self._by_class())) > _SHOWN_CLASSES:
            sentences.append(
                f"Of the {classes:,} classes, the table has the {_SHOWN_CLASSES} that lose most."
            )
        return sentences + said_of_noise(self.rules)

    def table(self) -> Table:
        clean = mean_interval(self.correct[self._counted].astype(float), self.confidence)
        ends = [clean, *zip(self.lower, self.upper, strict=True)]
        other = "noise_sd" if self.unit == "snr_db" else "snr_db"
        return Table.of_columns(
            {
                "noise": ["none", *self._levels.names],
                "accuracy": map(percent, [self.clean_accuracy, *self.accuracy]),
                f"{percent(self.confidence, 0)} interval": [f"{percent(a)} to {percent(b)}" for a, b in ends],
                f"median {_TITLES[other]}": ["", *map(figure, getattr(self, other))],
            }
        )

    def tables(self) -> tuple[Table, ...]:
        shown = np.unique(np.linspace(0, len(self.accuracy) - 1, _SHOWN_LEVELS).round().astype(int))
        lines = [
            (name, int(rows.sum()), self.correct[rows].mean(), self.right[rows].mean(axis=0))
            for name, rows in self._by_class().items()
        ]
        lines.sort(key=lambda line: line[3].mean() - line[2])
        cells = [(name, f"{n:,}", *map(percent, [clean, *noisy[shown]])) for name, n, clean, noisy in lines]
        header = ("class", "rows", "no noise", *(self._levels.names[k] for k in shown))
        return self.table(), Table(header, tuple(cells[:_SHOWN_CLASSES]))

    def to_frame(self) -> Frame:
        """A line for each level, in all three units, with its accuracy and interval."""
        names = (*UNITS, "accuracy", "lower", "upper")
        return frame_of({name: getattr(self, name) for name in names})

    def plot(self, ax: Any = None) -> Any:
        """Accuracy against the level, inside its interval. Noise grows to the right."""
        ax = share_axes(ax, f"{_TITLES[self.unit].capitalize().replace('db', 'dB')}", "Accuracy under noise")
        order = np.argsort(self._levels.values)
        levels, accuracy = self._levels.values[order], self.accuracy[order]
        errors = np.abs(np.array([self.lower[order], self.upper[order]]) - accuracy)
        ax.axhline(self.clean_accuracy, color=GREY, ls="--", lw=1, label="without noise")
        label = f"estimate, with its {percent(self.confidence, 0)} interval"
        ax.errorbar(levels, accuracy, errors, fmt="o-", color=COLOURS[0], capsize=3, label=label)
        ax.xaxis.set_inverted(self.unit == "snr_db")
        ax.legend(frameon=False, loc="lower left")
        return ax
