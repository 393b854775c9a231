"""Which rows each part of an audit measures, and the model's robust accuracy on its share of them."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._data import Dataset
from elbowroom._measure.accuracy_result import effective_rows, share_interval
from elbowroom._results.records import Record


@dataclass(frozen=True)
class Allowances:
    """How many rows each part may take. They keep every part a small share of the audit's time."""

    sample: int = 100  # for distances, noise radii and bits, unless the caller says
    cheap_per_sampled: int = 50  # clean accuracy costs one query a row
    queries_per_sampled: int = 4000  # for robust accuracy, at a distance's price, of which it costs a part
    point_values: float = 5e7  # the attack holds a point for each row
    ceiling_rows: int = 10_000
    ceiling_work: float = 3e11  # rows^2 x features
    held_out_rows: int = 2000  # for the floor, where no model's rows set the number
    training_rows: int = 10_000  # for the floor, at an effort of 1
    training_values: float = 2e7
    concentration_rows: int = 2000  # at least
    concentration_values: float = 2e8


ALLOWANCES = Allowances()


@dataclass(frozen=True)
class Sizes:
    """The most rows that each part takes of some data."""

    sample: int
    accuracy: int
    ceiling: int
    training: int
    concentration: int

    @staticmethod
    def of(sample: int, n_features: int) -> "Sizes":
        most = ALLOWANCES
        return Sizes(
            sample=sample,
            accuracy=most.cheap_per_sampled * sample,
            ceiling=max(sample, min(most.ceiling_rows, int(math.sqrt(most.ceiling_work / n_features)))),
            training=max(100, int(most.training_values / n_features)),
            concentration=max(most.concentration_rows, int(most.concentration_values / n_features)),
        )

    @property
    def in_all(self) -> int:
        floor = max(self.accuracy, ALLOWANCES.held_out_rows) + self.training
        return max(floor, self.ceiling, self.concentration)


def affordable_rows(n_sampled: int, queries: float, n_features: int) -> int:
    """The rows for robust accuracy that cost about as much as the sample's distances, at `queries` each."""
    multiple = np.clip(ALLOWANCES.queries_per_sampled / max(1, queries), 2, ALLOWANCES.cheap_per_sampled)
    return max(n_sampled, int(min(multiple * n_sampled, ALLOWANCES.point_values / n_features)))


@dataclass(frozen=True)
class Subsets:
    """Every subset is a prefix of one random order, so that each holds the smaller ones.

    Attributes:
        order: Row numbers in the user's data, as far as any part goes. No other row is ever read.
        data: Those rows, in the order of their numbers.
        n_rows: How many rows the user's data has.
    """

    order: IntArray
    data: Dataset
    n_rows: int
    sizes: Sizes

    @staticmethod
    def of(data: Dataset, sample: int, seed: int) -> "Subsets":
        sizes = Sizes.of(sample, data.n_features)
        order = np.random.default_rng(seed).permutation(len(data))[: sizes.in_all]
        used = data if len(order) == len(data) else data.take(np.sort(order))
        return Subsets(order, used, len(data), sizes)

    def numbers(self, size: int) -> IntArray:
        return np.sort(self.order[:size])

    def first(self, size: int) -> Dataset:
        return self.data if size >= len(self.data) else self.take(self.numbers(size))

    def take(self, numbers: IntArray) -> Dataset:
        """The rows that have these numbers in the user's data."""
        return self.data.take(np.searchsorted(np.sort(self.order), numbers))


@dataclass(frozen=True, eq=False)
class Scored(Record):
    """The rows that the model's robust accuracy is measured on.

    Attributes:
        rows: Their numbers in the data.
        broken, proved, clusters, correct: As in an `AccuracyResult`.
    """

    rows: IntArray
    broken: BoolArray
    proved: BoolArray
    clusters: IntArray | None = None
    correct: BoolArray | None = None

    @property
    def exact(self) -> BoolArray:
        """(budgets,) whether every row is broken or proved."""
        return np.asarray((self.broken | self.proved).all(axis=0))

    def _interval(self, shares: FloatArray, confidence: float) -> tuple[FloatArray, FloatArray]:
        return share_interval(shares, effective_rows(len(self.rows), self.clusters), confidence)
