"""As many conflicts as memory allows, and a record of which rows lost some."""

import numpy as np

from elbowroom._arrays import BoolArray
from elbowroom._limits.ceiling.pairs import Pairs

_NONE = np.iinfo(np.int32).max


class Edges:
    """Holds up to `limit` pairs. Which are kept affects the work of matching them, and not its answer."""

    def __init__(self, n_rows: int, limit: int) -> None:
        self.n_rows, self.limit = n_rows, limit
        self._parts: list[Pairs] = []
        self._size = 0
        self._lost: np.ndarray | None = None  # for each row, the lowest level of a pair that it lost

    def add(self, pairs: Pairs) -> None:
        self._parts.append(pairs)
        self._size += len(pairs)
        if self._size > self.limit:
            self._thin(2 * self.limit // 3)

    def merge(self, other: "Edges") -> None:
        if other._lost is not None:
            self._lost = other._lost if self._lost is None else np.minimum(self._lost, other._lost)
        self.add(other.pairs())

    def pairs(self) -> Pairs:
        if len(self._parts) != 1:
            self._parts = [Pairs.join(self._parts)]
        return self._parts[0]

    def incomplete(self, level: int = _NONE - 1) -> BoolArray:
        """Which rows have lost a pair of this level or below."""
        return np.zeros(self.n_rows, bool) if self._lost is None else self._lost <= level

    def _thin(self, size: int) -> None:
        """Rows with few conflicts keep theirs, since a matching has the least choice there."""
        pairs, n = self.pairs(), self.n_rows
        priority = 1 + np.random.default_rng(len(pairs)).random(len(pairs), np.float32) * 8
        degree = np.zeros(n, np.float32)
        for level in np.flatnonzero(np.bincount(pairs.level)):
            which = np.flatnonzero(pairs.level == level)
            left, right = pairs.left[which], pairs.right[which]
            degree += np.bincount(left, minlength=n) + np.bincount(right, minlength=n)
            priority[which] *= np.minimum(degree[left], degree[right])
        order = np.argpartition(priority, size)
        dropped = pairs[order[size:]]
        self._lost = np.full(n, _NONE, np.int32) if self._lost is None else self._lost
        for ends in (dropped.left, dropped.right):
            np.minimum.at(self._lost, ends, dropped.level)
        self._parts, self._size = [pairs[order[:size]]], size
