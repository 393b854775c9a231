"""The rows that each part of an audit can afford."""

import numpy as np

from elbowroom._arrays import IntArray
from elbowroom._data import Dataset


class Subsets:
    """Every subset is a prefix of one random order, so that each holds the smaller ones."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self.data, self._order = data, np.random.default_rng(seed).permutation(len(data))

    def numbers(self, size: float) -> IntArray:
        return np.sort(self._order[: int(size)])

    def first(self, size: float) -> Dataset:
        return self.data if size >= len(self.data) else self.data.take(self.numbers(size))
