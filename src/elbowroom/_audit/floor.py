"""The floor within an audit: quickly trained, and proved on the rows that the model is scored on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.subsets import Subsets
from elbowroom._limits.floor import FloorResult, measure_floor
from elbowroom._limits.floor.rows import check_search
from elbowroom._parallel import Run
from elbowroom._spec import Perturbation

HELD_OUT = 2000  # where no model's rows set the number
_MOST_SHUFFLES = 10_000
_LEAST_KEPT = 5  # the floor needs so many rows
_SEARCH_ROWS, _SEARCH_VALUES = 10_000, 2e7
# Shared among the budgets, and set so that the floor stays a small part of the audit's time.
_EFFORT, _EFFORT_BESIDE_A_SEARCH = 0.1, 0.8


@dataclass(frozen=True)
class FloorTask:
    """The first `n_scored` rows are held out, or half of all if that is fewer."""

    subsets: Subsets
    n_scored: int
    searched: bool  # whether the model's distances took a search, which makes the audit a long one
    perturbation: Perturbation
    confidence: float
    run: Run

    def measure(self, budget: FloatArray, balanced: bool = False) -> FloorResult:
        data = self.subsets.data
        held = self.subsets.numbers(min(self.n_scored, len(data) // 2))
        size = len(held) + min(_SEARCH_ROWS * self.run.effort, max(100, _SEARCH_VALUES / data.n_features))
        check_search(data, rest := np.setdiff1d(self.subsets.numbers(size), held))
        if balanced:  # the commonest class is cut to the size of the next, or giving it may win
            _, codes, counts = np.unique(
                np.asarray(data.labels)[rest], return_inverse=True, return_counts=True
            )
            spare = np.flatnonzero(codes == counts.argmax())[max(_LEAST_KEPT, np.sort(counts)[-2]) :]
            rest = np.delete(rest, spare)
        effort = (
            self.run.effort * (_EFFORT_BESIDE_A_SEARCH if self.searched else _EFFORT) / max(2, len(budget))
        )
        found = measure_floor(
            data.take(rest),
            data.take(held),
            self.perturbation,
            budget,
            self.confidence,
            replace(self.run, effort=effort),
        )
        return replace(found, rows=held)

    def learnable(self, floor: FloorResult) -> bool:
        """Whether some classifier agrees with the held-out labels more than with shuffled ones."""
        error = (1 - self.confidence) / (len(floor.budget) + 1)
        shuffles, rng = math.ceil(min(2 / error, _MOST_SHUFFLES)), np.random.default_rng(self.run.seed)

        def learned(found: FloorResult) -> bool:
            held = self.subsets.data.take(found.rows)
            labels = np.asarray(held.labels)
            for classifier in dict.fromkeys(found.classifiers):
                predicted = classifier.predict(held)
                chance = (np.sum(predicted == rng.permutation(labels)) for _ in range(shuffles))
                if classifier.family != "constant" and np.sum(predicted == labels) > max(chance):
                    return True
            return False

        # At large budgets the best classifier is a constant one, however plain the labels are.
        wider = replace(self, n_scored=max(self.n_scored, HELD_OUT))
        return learned(floor) or learned(wider.measure(np.zeros(1), balanced=True))
