"""The features that the floor's classifiers are linear in: their selection, and where a change moves them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, IntArray, LabelArray
from elbowroom._data import EMPTY
from elbowroom._norm import Norm
from elbowroom._norm.ascent import greatest_gain
from elbowroom._results.records import Record
from elbowroom._spec.allowance import Allowance

_CATEGORY = 2.0  # a category's feature, so that two of them lie as far apart as unlike standardised numbers


@dataclass(frozen=True, eq=False)
class Reach:
    """The points x + radius * s with ||s||_p <= 1 and -down <= s <= up.

    `x`, `down` and `up` are (rows, features), and `radius` is (features,). `down` and `up` lie in [0, 1],
    and are None where nothing but the norm limits a step.
    """

    norm: Norm
    x: Array
    radius: Array
    down: Array = None
    up: Array = None

    def __getitem__(self, rows: Any) -> "Reach":
        if self.up is None:
            return replace(self, x=self.x[rows])
        return replace(self, x=self.x[rows], down=self.down[rows], up=self.up[rows])

    def worst(self, w: Array, rounds: int) -> tuple[Array, Array]:
        """For each row's weights: the step that makes w.step greatest, and an upper bound on that gain."""
        step, gain = greatest_gain(self.norm, w * self.radius, self.down, self.up, rounds)
        return step * self.radius, gain


@dataclass(frozen=True, eq=False)
class Encoding(Record):
    """Feature t reads x[column[t]].

    The first len(scale) are (x - value) / scale, or x > value if `thresholded`. The rest, for a table's
    categories and empty cells, are x == value.
    """

    column: IntArray
    value: FloatArray
    scale: FloatArray
    thresholded: bool

    def __len__(self) -> int:
        return len(self.column)

    @property
    def match(self) -> float:
        """The value of a category's feature in the rows that have that category."""
        return 1.0 if self.thresholded else _CATEGORY

    def apply(self, x: FloatArray) -> FloatArray:
        n = len(self.scale)
        features = x.take(self.column, axis=1)
        features -= self.value
        features[:, :n] = features[:, :n] > 0 if self.thresholded else features[:, :n] / self.scale
        features[:, n:] = np.where(features[:, n:] == 0, self.match, 0)
        return features

    def slopes(self, x: FloatArray) -> FloatArray:
        """Each feature's derivative. A threshold gets that of a smooth step as wide as its scale."""
        n = len(self.scale)
        slopes = np.zeros((len(x), len(self)))
        slopes[:, :n] = 1 / self.scale
        if self.thresholded:
            slopes[:, :n] /= math.pi * (1 + ((x[:, self.column[:n]] - self.value[:n]) / self.scale) ** 2)
        return slopes

    def reach(self, x: FloatArray, allowance: Allowance, drift: FloatArray | float = 0.0) -> Reach:
        """Where the features of these rows can go. A threshold within `drift` of being reached counts so."""
        n = len(self.scale)
        features, radius = self.apply(x), np.zeros(len(self))
        if self.thresholded:  # each that can flip alone is taken to flip with all others
            radius[:n] = 1
            fall, rise = allowance.room(x)
            down = abs(features - self.apply(x - fall - drift))
            up = abs(self.apply(x + rise + drift) - features)
            return Reach(Norm(math.inf), features, radius, down, up)
        radius[:n] = allowance.radius[self.column[:n]] / self.scale
        if allowance.is_ball:
            return Reach(allowance.norm, features, radius)
        down, up = (room.take(self.column, axis=1) for room in allowance.room_in_radii(x))
        return Reach(allowance.norm, features, radius, down, up)

    def drift(self, drift: FloatArray) -> FloatArray:
        """The error in each feature from such an error in each column, where `reach` does not cover it."""
        n = len(self.scale)
        result = np.zeros((len(drift), len(self)))
        if not self.thresholded:
            result[:, :n] = drift[:, self.column[:n]] / self.scale
        return result


@dataclass(frozen=True)
class Selection:
    """Selects an `Encoding` from sample rows `x`. It reads none of the `unread` columns.

    Attributes:
        rare_share, rare_rows: A category in a smaller share of the rows, or in fewer distinct ones, gets no
            feature. So a column of names costs nothing, and no name is kept.
        least_scale: As a share of a column's range: a pixel that is seldom lit must not be magnified.
        quantiles: Of a column, near which thresholds are tried.
        thresholds, thresholds_a_column: The most that are kept.
        clearance: A threshold is tried this many radii from a common value, whose rows then keep their side.
        nudge: Thresholds are raised by this share of the range, so that none lies on a value that rows have,
            where the rounding of an exported classifier's input would decide.
        least_sure: The share of rows that must be out of a threshold's reach, for it to be of use.
    """

    x: FloatArray
    coded: BoolArray
    unread: BoolArray
    allowance: Allowance
    rare_share: float = 0.01
    rare_rows: int = 3
    least_scale: float = 1 / 6
    quantiles: int = 12
    thresholds: int = 1024
    thresholds_a_column: int = 8
    clearance: float = 1.01
    nudge: float = 1e-4
    least_sure: float = 0.2

    def standardised(self) -> Encoding:
        """Numbers in standard deviations, but in radii where those are longer: such a column tells little."""
        x, span = self.x, np.ptp(self.x, axis=0)
        columns = np.flatnonzero(~self.coded & ~self.unread & (span > 0))
        scale = np.max([x.std(axis=0), self.least_scale * span, self.allowance.farthest], axis=0)
        numbers = Encoding(columns, x.mean(axis=0)[columns], scale[columns], thresholded=False)
        return self._with_categories(numbers)

    def thresholded(self, labels: LabelArray, weights: FloatArray) -> Encoding:
        """The thresholds that tell the classes apart best, among the rows that cannot cross them.

        Those of one column lie more than two radii apart. A row can then cross one at most, and so under
        l-inf the features move independently, as the proof takes them to.
        """
        x, allowance = self.x, self.allowance
        columns = np.flatnonzero(~self.coded & ~self.unread & (np.ptp(x, axis=0) > allowance.farthest))
        values, radius = x[:, columns], allowance.farthest[columns]
        fall, rise = (room[:, columns] for room in allowance.room(x))
        lowest, highest = values - fall, values + rise
        members = np.where(labels == np.unique(labels)[:, None], weights, 0).astype(np.float32)
        tries = self._tries(values, radius)
        gains = np.array([self._gini_gain(members, lowest > cut, highest < cut) for cut in tries])
        found = []
        for _ in range(self.thresholds_a_column):
            cut = tries[gains.argmax(axis=0), np.arange(len(columns))]
            found.append((columns, cut, gains.max(axis=0)))
            gains[np.abs(tries - cut) <= 2 * radius] = 0
        column, cut, gain = (np.concatenate(part) for part in zip(*found, strict=True))
        best = np.sort(np.argsort(-gain, kind="stable")[: min(self.thresholds, np.sum(gain > 0))])
        width = np.maximum(allowance.farthest, x.std(axis=0) / self.thresholds_a_column)
        return self._with_categories(Encoding(column[best], cut[best], width[column[best]], thresholded=True))

    def _tries(self, values: FloatArray, radius: FloatArray) -> FloatArray:
        """(tries, columns): between each two quantiles, and just out of reach of each."""
        ranked = np.sort(values, axis=0)[np.linspace(0, len(values) - 1, self.quantiles + 1).astype(int)]
        below, above = ranked[:-1], ranked[1:]
        clear = self.clearance * radius
        tries = np.vstack([(below + above) / 2, below + clear, above - clear])
        return np.asarray(tries + self.nudge * (ranked[-1] - ranked[0]))

    def _gini_gain(self, members: Array, above: BoolArray, below: BoolArray) -> FloatArray:
        """For each column, the fall in Gini impurity from splitting the rows that are sure of their side."""
        one, other = members @ above.astype(np.float32), members @ below.astype(np.float32)
        n, m = one.sum(axis=0), other.sum(axis=0)
        apart = np.sum((one / np.where(n > 0, n, 1) - other / np.where(m > 0, m, 1)) ** 2, axis=0)
        return np.where(n + m >= self.least_sure * len(above), apart * n * m / len(above), 0)

    def _with_categories(self, numbers: Encoding) -> Encoding:
        """With a feature for each common category, and for each column's empty cells."""
        tested = np.flatnonzero((self.coded | (self.x == EMPTY).any(axis=0)) & ~self.unread)
        if not len(tested):
            return numbers
        x = np.unique(self.x, axis=0)
        least = max(self.rare_rows, self.rare_share * len(x))
        columns, values = [numbers.column], [numbers.value]
        for j in tested:
            levels, counts = np.unique(x[:, j], return_counts=True)
            levels = levels[(self.coded[j] | (levels == EMPTY)) & (least <= counts) & (counts < len(x))]
            columns.append(np.full(len(levels), j))
            values.append(levels)
        return replace(numbers, column=np.concatenate(columns), value=np.concatenate(values))
