"""What a table's own columns say of their scale: their standard deviations and their ranges."""

import numpy as np

from elbowroom._arrays import FloatArray
from elbowroom._data import EMPTY, Bounds, Dataset


def standard_deviations(data: Dataset) -> FloatArray:
    """Each feature's, over its filled cells and in the data's own units. It is 0 where they are all alike."""
    low, high = observed_range(data)
    origin = np.where(np.isfinite(low), low, 0)  # keeps a large offset out of the squares
    n, total, squares = np.zeros((3, data.n_features))
    for _, block in data.blocks():
        values = np.where(block == EMPTY, 0, block - origin)
        n += np.sum(block != EMPTY, axis=0)
        total += values.sum(axis=0)
        squares += np.square(values).sum(axis=0)
    n = np.maximum(n, 1)
    scaled = np.where(high > low, np.sqrt(np.maximum(squares / n - (total / n) ** 2, 0)), 0)
    return scaled if data.spread is None else scaled * np.ravel(data.spread)


def observed_range(data: Dataset) -> tuple[FloatArray, FloatArray]:
    """Each feature's least and greatest value; inf and -inf where every cell is empty."""
    low, high = np.full(data.n_features, np.inf), np.full(data.n_features, -np.inf)
    for _, block in data.blocks():
        low = np.minimum(low, block.min(axis=0, where=block != EMPTY, initial=np.inf))
        high = np.maximum(high, block.max(axis=0, where=block != EMPTY, initial=-np.inf))
    return low, high


def observed_bounds(data: Dataset) -> Bounds:
    """The box that just holds a table's numbers."""
    low, high = observed_range(data)
    free = data.coded | data.fixed | (low > high)
    return Bounds(np.where(free, -np.inf, low), np.where(free, np.inf, high), observed=True)
