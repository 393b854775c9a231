"""The values that rescaled ones came from. Arithmetic misses them by a rounding, and trees split on that."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import FloatArray

_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # odd and patternless, so that no two columns share a key


class Originals:
    """`raw` and `scaled` are the same rows, (n, n_features), before and after rescaling."""

    def __init__(self, raw: FloatArray, scaled: FloatArray) -> None:
        self._raw, self.scaled = raw, scaled

    def restore(self, scaled: NDArray[Any], unscaled: FloatArray) -> FloatArray:
        """`unscaled`, with the original value wherever `scaled` has one of its column's own."""
        keys, values = self._table
        asked = _keys(scaled)
        at = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where(keys[at] == asked, values[at], unscaled)

    @cached_property
    def _table(self) -> tuple[NDArray[np.uint64], FloatArray]:
        # Searches hold rows in float32 where the model does.
        both = [_keys(self.scaled), _keys(self.scaled.astype(np.float32))]
        keys, first = np.unique(both, return_index=True)
        return keys, self._raw.ravel()[first % self._raw.size]


def _keys(scaled: NDArray[Any]) -> NDArray[np.uint64]:
    bits = np.add(scaled, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 makes -0.0 into 0.0
    return bits + np.arange(scaled.shape[1], dtype=np.uint64) * _STRIDE
