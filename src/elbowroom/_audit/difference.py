"""The difference between two models' shares of the same rows, and what it shows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import FloatArray, IntArray, TextArray
from elbowroom._results.groups import upper_limit
from elbowroom._results.records import Record
from elbowroom._statistics import class_weights

_WORSE = 0.5  # under noise, a row is worse once it loses this share of its draws
_MOST_ROWS = 1e9  # beyond any test set


@dataclass(frozen=True)
class Pair:
    """Two models' scores on each row, from 0 to 1, or NaN for a row that does not count.

    Attributes:
        old_doubt, new_doubt: How much of each score is in doubt. The interval holds however that is settled.
        clusters: Rows with one number are copies.
        classes: Each row's class, if each class is to weigh the same.
    """

    old: FloatArray
    new: FloatArray
    old_doubt: FloatArray
    new_doubt: FloatArray
    clusters: IntArray
    classes: TextArray | None

    @staticmethod
    def of(
        old: Any,
        new: Any,
        old_doubt: Any = 0,
        new_doubt: Any = 0,
        clusters: IntArray | None = None,
        classes: TextArray | None = None,
    ) -> "Pair":
        old, new, old_doubt, new_doubt = np.array(np.broadcast_arrays(old, new, old_doubt, new_doubt), float)
        clusters = np.arange(len(old)) if clusters is None else clusters
        return Pair(old, new, old_doubt, new_doubt, clusters, classes)

    def take(self, rows: Any) -> "Pair":
        return replace(
            self, **{name: values[rows] for name, values in vars(self).items() if values is not None}
        )

    @property
    def counted(self) -> "Pair":
        return self.take(~np.isnan(self.new - self.old))

    @property
    def in_doubt(self) -> bool:
        return bool(self.old_doubt.any() or self.new_doubt.any())

    @property
    def as_found(self) -> "Pair":
        """With every doubtful score taken at face value."""
        return Pair.of(self.old, self.new, clusters=self.clusters, classes=self.classes)

    @property
    def at_worst(self) -> "Pair":
        """With every doubt settled against the new model."""
        return replace(self.as_found, new=self.new - self.new_doubt)

    def mean(self, values: FloatArray) -> float:
        return float(
            np.average(values, weights=None if self.classes is None else class_weights(self.classes))
        )

    @property
    def difference(self) -> float:
        return self.mean(self.new - self.old)

    def interval(self, confidence: float, repeats: float = 1, largest: int = 1) -> tuple[float, float]:
        """Around the `difference`. `repeats` and `largest` are as for `mean_upper`."""
        gain = self.new - self.old
        error = (1 - confidence) / 2
        design = (self.clusters, self.classes, repeats, largest)
        most_lost = upper_limit(self.new_doubt - gain, 1.0, error, *design)
        most_gained = upper_limit(self.old_doubt + gain, 1.0, error, *design)
        return 0.0 - most_lost, most_gained

    def rows_to_tell(self, max_drop: float, confidence: float) -> float:
        """With how many rows like these the interval would clear -max_drop; inf if none would do."""
        pair = self.counted

        def tells(repeats: float) -> bool:
            lower, upper = pair.interval(confidence, repeats)
            return not lower < -max_drop <= upper

        n = len(pair.old)
        enough = _MOST_ROWS / n
        if not tells(enough):
            return math.inf
        too_few = 1.0
        while enough > 1.01 * too_few:
            middle = math.sqrt(too_few * enough)
            if tells(middle):
                enough = middle
            else:
                too_few = middle
        grain = 10 ** max(0, math.floor(math.log10(n * enough)) - 1)  # two digits, rounded up
        return float(math.ceil(n * enough / grain) * grain)


@dataclass(frozen=True, eq=False)
class Difference(Record):
    """One figure of two models, paired on the same rows.

    Attributes:
        name: The figure, in words.
        old, new: Each model's share of the rows.
        difference: New minus old.
        lower, upper: Its interval, which assumes only that distinct rows are independent.
        worse: The rows that the old model keeps and the new one loses.
    """

    name: str
    old: float
    new: float
    difference: float
    lower: float
    upper: float
    worse: IntArray

    @staticmethod
    def of(name: str, pair: Pair, confidence: float) -> "Difference":
        worse = np.flatnonzero(pair.old - pair.new >= _WORSE)
        pair = pair.counted
        lower, upper = pair.interval(confidence)
        return Difference(
            name, pair.mean(pair.old), pair.mean(pair.new), pair.difference, lower, upper, worse
        )

    @property
    def interval(self) -> str:
        """In percentage points."""
        return signed_range(self.lower, self.upper)


def signed_range(lower: float, upper: float) -> str:
    return f"{signed(lower)} to {signed(upper)}"


def signed(difference: float) -> str:
    """A difference of shares in percentage points, with more digits where it would read as none.

    >>> signed(0.0123), signed(-0.0004), signed(0)
    ('+1.2', '-0.04', '0')
    """
    if abs(difference) < 1e-12:
        return "0"
    return f"{100 * difference:+.{max(1, -math.floor(math.log10(199 * abs(difference))))}f}"
