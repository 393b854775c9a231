"""Which rows each part of an audit measures, and the model's robust accuracy on its share of them."""

import math
from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Dataset
from elbowroom._measure.accuracy_result import effective_rows, share_interval
from elbowroom._models import Classifier, Forest
from elbowroom._results.groups import RowSet
from elbowroom._results.records import Record


@dataclass(frozen=True)
class Allowances:
    """How many rows each part may take. They keep every part a small share of the audit's time."""

    sample: int = 100  # for distances, noise radii and bits, unless the caller says
    cheap_per_sampled: int = 50  # clean accuracy costs one query a row
    queries_per_sampled: int = 4000  # for robust accuracy, at a distance's price, of which it costs a part
    decisions: int = 1000  # of a table, to see which a small change overturns
    tree_leaves: float = 6.5e6  # rows x leaves: a solver makes few queries, but its work grows with the trees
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


def affordable_rows(n_sampled: int, model: Classifier, queries: float, n_features: int) -> int:
    """The rows for robust accuracy that cost about as much as the sample's distances, at `queries` each."""
    multiple = ALLOWANCES.queries_per_sampled / max(1, queries)
    if isinstance(model, Forest):
        multiple = min(multiple, ALLOWANCES.tree_leaves // (len(model.trees.leaf_nodes) * n_sampled))
    multiple = np.clip(multiple, 2, ALLOWANCES.cheap_per_sampled)
    return max(n_sampled, int(min(multiple * n_sampled, ALLOWANCES.point_values / n_features)))


def in_turns(order: IntArray, classes: LabelArray) -> IntArray:
    """Some row numbers, reordered so that their classes take turns for as long as each has rows.

    >>> in_turns(np.arange(5), np.array(["a", "a", "a", "b", "b"])).tolist()
    [0, 3, 1, 4, 2]
    """
    return order[np.argsort(places_in_class(classes[order]), kind="stable")]


def places_in_class(classes: LabelArray) -> IntArray:
    """For each row, how many earlier rows have its class."""
    by_class = np.argsort(classes, kind="stable")
    _, starts, counts = np.unique(classes[by_class], return_index=True, return_counts=True)
    places = np.empty(len(classes), np.int64)
    places[by_class] = np.arange(len(classes)) - np.repeat(starts, counts)
    return places


@dataclass(frozen=True)
class Subsets:
    """Every subset is a prefix of one random order, so that each holds the smaller ones.

    Attributes:
        order: Row numbers in the user's data, as far as any part goes. If the audit is `balanced`, the
            classes take turns in it, so that a small sample has enough rows of a rare one.
        shuffled: The same without regard to classes. No row outside these two is ever read.
        data: The rows of both, in the order of their numbers.
        n_rows: How many rows the user's data has.
    """

    order: IntArray
    shuffled: IntArray
    data: Dataset
    n_rows: int
    sizes: Sizes
    balanced: bool

    @staticmethod
    def of(data: Dataset, sample: int, seed: int, balanced: bool) -> "Subsets":
        sizes = Sizes.of(sample, data.n_features)
        shuffled = np.random.default_rng(seed).permutation(len(data))
        order = in_turns(shuffled, np.asarray(data.labels)) if balanced else shuffled
        order, shuffled = order[: sizes.in_all], shuffled[: sizes.in_all]
        used = data if len(order) == len(data) else data.take(np.union1d(order, shuffled))
        return Subsets(order, shuffled, used, len(data), sizes, balanced)

    def numbers(self, size: int) -> IntArray:
        return np.sort(self.order[:size])

    def first(self, size: int) -> Dataset:
        return self.take(self.numbers(size))

    def at_random(self, size: int) -> Dataset:
        """A sample in which each class is as common as in the data."""
        return self.take(np.sort(self.shuffled[:size]))

    def take(self, numbers: IntArray) -> Dataset:
        """The rows that have these numbers in the user's data."""
        places = np.searchsorted(np.union1d(self.order, self.shuffled), numbers)
        return self.data if np.array_equal(places, np.arange(len(self.data))) else self.data.take(places)


@dataclass(frozen=True, eq=False)
class Scored(Record):
    """The rows that the model's robust accuracy is measured on.

    Attributes:
        rows: Their numbers in the data.
        broken, proved, clusters, correct, classes, balanced, finished: As in an `AccuracyResult`.
    """

    rows: IntArray
    broken: BoolArray
    proved: BoolArray
    clusters: IntArray | None = None
    correct: BoolArray | None = None
    classes: TextArray | None = None
    balanced: bool = False
    finished: BoolArray | None = None

    @property
    def exact(self) -> BoolArray:
        """(budgets,) whether every row is broken or proved."""
        return np.asarray((self.broken | self.proved).all(axis=0))

    def _row_set(self, confidence: float = 0.95) -> RowSet:
        classes = np.full(len(self.rows), "all rows") if self.classes is None else self.classes
        return RowSet(np.arange(len(self.rows)), classes, self.clusters, self.balanced, confidence)

    def _interval(self, kept: BoolArray, confidence: float) -> tuple[FloatArray, FloatArray]:
        """Around the share of the rows that are `kept` at each budget, as an `AccuracyResult` gives it."""
        if self.balanced:
            return self._row_set(confidence).interval(kept)
        return share_interval(kept.mean(axis=0), effective_rows(len(self.rows), self.clusters), confidence)
