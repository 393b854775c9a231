"""Segments between rows with different answers, along which bisection comes close to a boundary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._data import EMPTY

_MOST, _MOST_VALUES = 32, 2**15  # segments, and values in one row of each


@dataclass(frozen=True)
class Segments:
    """Numbers move evenly from start to end. Categories and empty cells jump, each at its own place."""

    starts: FloatArray
    ends: FloatArray
    jumps: BoolArray  # (features,)

    @staticmethod
    def none(n_features: int, categories: Sequence[int]) -> "Segments":
        empty = np.zeros((0, n_features))
        return Segments(empty, empty, np.isin(np.arange(n_features), categories))

    def joining(self, starts: FloatArray, ends: FloatArray) -> "Segments":
        """As many of these as are worth their cost."""
        most = np.clip(_MOST_VALUES // len(self.jumps), 1, _MOST)
        return replace(self, starts=starts[:most], ends=ends[:most])

    def between(self, rows: FloatArray, answers: Any) -> "Segments":
        """From each row to the next, where their answers differ."""
        changes = np.flatnonzero(_differ(answers[:-1], answers[1:]))
        return self.joining(rows[changes], rows[changes + 1])

    def bisect(self, answer: Callable[[FloatArray], Any], halvings: int) -> FloatArray:
        """Every point that is tried, so that some lie at each scale of nearness, on both sides."""
        if len(self.starts) == 0:
            return self.starts
        jumps = self.jumps | (self.starts == EMPTY) | (self.ends == EMPTY)
        places = np.linspace(0, 1, len(self.jumps) + 2)[1:-1]
        first, passed, tried = answer(self.starts), np.zeros((len(self.starts), 1)), []
        for length in 0.5 ** np.arange(1, halvings + 1):
            share = passed + length
            jumped = np.where(share > places, self.ends, self.starts)
            tried.append(np.where(jumps, jumped, self.starts + share * (self.ends - self.starts)))
            passed = np.where(_differ(answer(tried[-1]), first)[:, None], passed, share)
        return np.concatenate(tried)


def _differ(first: Any, second: Any) -> BoolArray:
    differ = np.asarray(first != second)
    return differ if differ.ndim == 1 else np.asarray(differ.any(axis=1))
