"""What it takes for one class to win at one row."""

from dataclasses import replace

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._verify.trees.leaves import Leaves

_TIE = 1e-5  # of the largest leaf: a model's own rounding may order scores this close either way
_EQUAL = 1e-6  # of a tie: scores this close are the same number
_RAISE = 0.2  # of a tie: more than the solver lets a constraint miss by


class Rival:
    """The class wins where its leads over some others are positive. The model decides those near 0.

    Attributes:
        leaves: Their scores are the leads, less what each must reach.
        lower: The class wins at no shorter step.
    """

    def __init__(self, leaves: Leaves, number: int, others: IntArray, largest: float) -> None:
        self._tie, self._loses_ties = _TIE * largest, others < number
        value, constant = (v[..., [number]] - v[..., others] for v in (leaves.value, leaves.constant))
        self._needed = np.full(len(others), -self._tie)
        self.leaves = replace(leaves, value=value, constant=constant - self._needed)
        self.lower = _first_hope(self.leaves)

    def _leads(self, cells: IntArray) -> FloatArray:
        """At a point, given by its cells in the ensemble."""
        leaves = self.leaves.holding(np.searchsorted(self.leaves.cell, cells))
        return self.leaves.value[leaves].sum(axis=0) + self.leaves.constant + self._needed

    def may_win(self, cells: IntArray) -> bool:
        return bool((self._leads(cells) >= self._needed).all())

    def surely_wins(self, cells: IntArray) -> bool:
        return bool(self._leads(cells).min() > self._tie)

    def refuse(self, cells: IntArray) -> None:
        """The model does not let the class win at this point, so ask more of the lead that fell short."""
        leads = self._leads(cells)
        lost_ties = (np.abs(leads) <= _EQUAL * self._tie) & self._loses_ties
        k = int(np.argmin(leads - lost_ties * 2 * _EQUAL * self._tie))
        needed = max(self._needed[k], leads[k]) + _RAISE * self._tie
        if lost_ties[k]:
            needed = max(needed, _grain(self.leaves, k) - self._tie)
        constant = self.leaves.constant + (np.arange(len(leads)) == k) * (self._needed[k] - needed)
        self.leaves, self._needed[k] = replace(self.leaves, constant=constant), needed
        self.lower = max(self.lower, _first_hope(self.leaves))


def _first_hope(leaves: Leaves) -> float:
    """The least radius at which the scores would be reached, if each tree could choose its leaf alone."""
    order = np.lexsort((leaves.distance, leaves.tree))
    first = np.diff(leaves.tree, prepend=-1) != 0
    lift = (np.cumsum(first) * 2 * np.abs(leaves.value).max(initial=0))[:, None]  # keeps the trees apart
    best = np.maximum.accumulate(leaves.value[order] + lift) - lift
    gains = np.where(first[:, None], 0, np.diff(best, axis=0, prepend=0))
    rising = np.flatnonzero(gains.any(axis=1))
    rising = rising[np.argsort(leaves.distance[order][rising])]
    totals = np.cumsum(np.vstack([leaves.constant + best[first].sum(axis=0), gains[rising]]), axis=0)
    return float(np.append(0, leaves.distance[order][rising])[(totals >= 0).all(axis=1)].min(initial=np.inf))


def _grain(leaves: Leaves, k: int) -> float:
    """The whole unit, such as a vote, in which a score changes; 0 if there is none."""
    changes = np.abs(np.diff(leaves.value[:, k])[np.diff(leaves.tree) == 0])
    unit = changes[changes > 1e-12].min(initial=np.inf)
    return (
        float(unit)
        if unit < np.inf and np.allclose(changes / unit, np.rint(changes / unit), 0, 1e-9)
        else 0.0
    )
