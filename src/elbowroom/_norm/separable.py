"""What a change to one coordinate costs, for searches that make one at a time."""

import numpy as np

from elbowroom._arrays import FloatArray, IntArray
from elbowroom._norm.norm import Norm


def coordinate_cost(norm: Norm, change: FloatArray) -> FloatArray:
    """|change|^p, whose sum orders steps as the norm does. Past p = 6 all but the largest change would
    look free, so the power stops there."""
    return np.abs(change) ** min(norm.p, 6)


def lengths_after(norm: Norm, step: FloatArray, columns: IntArray, changes: FloatArray) -> FloatArray:
    """For each i, the length of `step` with its entry at columns[i] replaced by changes[i].

    >>> lengths_after(Norm(1), np.array([1.0, 0.0, -2.0]), np.array([0, 1]), np.array([0.0, 5.0])).tolist()
    [2.0, 8.0]
    """
    support = np.flatnonzero(step)
    rest = np.where(support == columns[:, None], 0, step[support])
    return norm.length(np.column_stack([rest, changes]))
