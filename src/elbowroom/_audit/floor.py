"""The floor within an audit: quickly trained, and proved on the rows that the model is scored on."""

from dataclasses import dataclass, replace

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._audit.subsets import Subsets
from elbowroom._audit.verdict import Lead
from elbowroom._floor import FloorResult, measure_floor
from elbowroom._floor.rows import check_search
from elbowroom._parallel import Run
from elbowroom._threat import Threat

_SEARCH_ROWS, _SEARCH_VALUES = 10_000, 2e7
# Shared among the budgets, and set so that the floor stays a small part of the audit's time.
_EFFORT, _EFFORT_BESIDE_A_SEARCH = 0.1, 0.8


@dataclass(frozen=True)
class FloorTask:
    """The first `n_scored` rows are held out, or half of all if that is fewer."""

    subsets: Subsets
    n_scored: int
    searched: bool  # whether the model's distances took a search, which makes the audit a long one
    threat: Threat
    confidence: float
    run: Run

    def measure(self, budget: FloatArray) -> FloorResult:
        data = self.subsets.data
        held = self.subsets.numbers(min(self.n_scored, len(data) // 2))
        size = len(held) + min(_SEARCH_ROWS * self.run.effort, max(100, _SEARCH_VALUES / data.n_features))
        check_search(data, rest := np.setdiff1d(self.subsets.numbers(size), held))
        effort = (
            self.run.effort * (_EFFORT_BESIDE_A_SEARCH if self.searched else _EFFORT) / max(2, len(budget))
        )
        found = measure_floor(
            data.take(rest),
            data.take(held),
            self.threat,
            budget,
            self.confidence,
            replace(self.run, effort=effort),
        )
        return replace(found, rows=held)

    def learnable(self, floor: FloorResult) -> bool:
        """Whether some classifier predicts the held-out labels better than the commonest of them does."""
        labels = np.asarray(self.subsets.data.labels)[floor.rows]
        names, counts = np.unique(labels, return_counts=True)

        def learned(found: FloorResult) -> bool:
            tests = len(floor.budget) + 1
            guessed = labels == names[counts.argmax()]
            return any(Lead.of(right, guessed, self.confidence, tests).shown for right in found.correct.T)

        # At large budgets the best classifier is a constant one, however plain the labels are.
        return learned(floor) or learned(self.measure(np.zeros(1)))
