"""The model's fate on each row that its robust accuracy is measured on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray
from elbowroom._audit.subsets import Subsets
from elbowroom._measure.accuracy import measure_accuracy
from elbowroom._measure.distance_result import DistanceResult
from elbowroom._models import Classifier
from elbowroom._results.records import Record
from elbowroom._spec import Specification, at_budgets

MOST_SCORED = 50  # rows for each one in the sample
_QUERIES = 4000  # for each sampled row, at a distance's price. Budgets cost a fraction of that
_POINT_VALUES = 5e7  # the attack holds a point for each row


@dataclass(frozen=True, eq=False)
class Scored(Record):
    """`broken` and `proved` are (rows, budgets), as in an `AccuracyResult`. `rows` count in the data."""

    rows: IntArray
    broken: BoolArray
    proved: BoolArray

    @staticmethod
    def of(rows: IntArray, distance: DistanceResult, budget: FloatArray) -> "Scored":
        assert distance.correct is not None
        broken = ~distance.correct[:, None] | at_budgets(distance.distance, budget)
        return Scored(rows, broken, ~broken & ~at_budgets(distance.lower, budget))

    @property
    def exact(self) -> BoolArray:
        """(budgets,) whether every row is broken or proved."""
        return np.asarray((self.broken | self.proved).all(axis=0))


def score_more(
    model: Classifier, subsets: Subsets, sampled: Scored, cost: float, spec: Specification
) -> tuple[Scored, tuple[str, ...]]:
    """The sample, and the next rows that about the same work affords; and any notes.

    `cost` is the mean number of queries that a distance took.
    """
    n = len(sampled.rows)
    size = min(n * np.clip(_QUERIES / max(1, cost), 2, MOST_SCORED), _POINT_VALUES / subsets.data.n_features)
    if not len(more := np.setdiff1d(subsets.numbers(size), sampled.rows)):
        return sampled, ()
    found = measure_accuracy(model, subsets.data.take(more), spec.saving_to("more"))
    order = np.argsort(np.concatenate([sampled.rows, more]))
    parts: Any = (sampled.rows, more), (sampled.broken, found.broken), (sampled.proved, found.proved)
    return Scored(*(np.concatenate(part)[order] for part in parts)), found.notes
