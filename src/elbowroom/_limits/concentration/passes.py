"""Passes over rows. Memory limits, threads, Dask and devices are all handled here, and only here."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from elbowroom._arrays import Array, Device, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._data import Dataset
from elbowroom._errors import InputError
from elbowroom._limits.concentration.regions.scores import Score
from elbowroom._norm import Norm
from elbowroom._parallel import Workers

DEFAULT_MEMORY = 512_000_000
_CACHE_BYTES = 2_000_000  # a block that stays in the processor's cache between conversion and use

# The work, its rows, how many of them to convert at a time, and whether in float64.
_Job = tuple[Callable[[Array], Array], IntArray, int, bool]


@dataclass(frozen=True, eq=False)
class Reader:
    """Turns stored rows into floats on a device.

    Searches see float32 values (x - origin) / unit, so that neither an offset nor an extreme scale costs
    precision. For ordinary data that is x itself, the same bits whether it came as uint8 or as floats.
    """

    data: Dataset
    device: Device
    origin: FloatArray
    unit: float

    def stored(self, index: IntArray) -> Array:
        block = self.data.stored(index)
        # torch has few operations on the wider unsigned types, and none on the other byte order.
        awkward = not block.dtype.isnative or (block.dtype.kind == "u" and block.itemsize > 1)
        return self.device.put(block.astype(np.float64) if awkward and self.device.name else block)

    def exact(self, stored: Array) -> Array:
        """float64, in the data's units."""
        return self._scaled(stored, namespace(stored).float64)

    def quick(self, stored: Array) -> Array:
        """float32, in the search's units."""
        xp = namespace(stored)
        if self.unit == 1 and not self.origin.any():
            return self._scaled(stored, xp.float32)
        x = self.exact(stored)
        return xp.astype((x - like(self.origin, x)) / self.unit, xp.float32)

    def _scaled(self, stored: Array, dtype: Any) -> Array:
        xp, divisor = namespace(stored), self.data.divisor
        if divisor == 1:
            return xp.astype(stored, dtype, copy=False)
        if xp is np:  # in one pass
            return np.divide(stored, divisor, dtype=dtype, casting="unsafe")
        return xp.astype(stored, dtype) / divisor


class Passes:
    """A dataset, and the means to run a function over some of its rows within `memory` bytes.

    Attributes:
        width: The number of features.
        magnitude: About the largest absolute value.
        origin, unit: The search's units, as in `Reader`.
    """

    def __init__(self, data: Dataset, memory: int, device: Device, client: Any) -> None:
        self.data = data
        self.memory = memory
        self.device = device
        self.width = data.n_features
        least = 256 * self.width
        if memory < least:
            raise InputError(
                f"memory is {memory:,} bytes, but rows of {self.width:,} features need {least:,} or more."
            )
        spaced = np.linspace(
            0, len(data) - 1, min(len(data), 256, self.rows_within(itemsize=8, share=1 / 8)), dtype=np.int64
        )
        probe = data.stored(spaced).astype(np.float64)
        low, high = probe.min(axis=0) / data.divisor, probe.max(axis=0) / data.divisor
        self.magnitude = float(max(-low.min(), high.max()))
        spread = float((high - low).max())
        self.origin = np.where(np.abs(low) > 16 * (high - low), low, 0)
        self.unit = 1.0 if spread == 0 or 2**-10 < spread < 2**10 else 2.0 ** round(math.log2(spread))
        self.reader = Reader(data, device, self.origin, self.unit)
        self._workers = None if client is None else Workers(self.reader, client)
        self._blas = ThreadpoolController().select(user_api="blas")
        # As many threads as BLAS may use, so that the usual environment variables limit both.
        cores = max((library["num_threads"] for library in self._blas.info()), default=1)
        self.threads = 1 if device.name else max(1, min(cores, memory // 32_000_000))

    def rows_within(self, *, itemsize: int, share: float) -> int:
        """How many rows fit in a share of the memory, at `itemsize` bytes a value."""
        return max(1, int(self.memory * share) // (itemsize * self.width))

    def load(self, index: IntArray) -> Array:
        """Rows as one float32 array in the search's units. The caller sees to it that they fit."""
        xp = namespace(self.device.put(np.zeros(0)))
        x = xp.empty((len(index), self.width), dtype=xp.float32, device=self.device.name)
        step = self._block()
        for start in range(0, len(index), step):
            x[start : start + step] = self.reader.quick(self.reader.stored(index[start : start + step]))
        return x

    def restore(self, points: Array) -> FloatArray:
        """Points in the search's units, as float64 on the host in the data's."""
        return to_numpy(points).astype(np.float64) * self.unit + self.origin

    def map(self, work: Callable[[Array], Array], index: IntArray, *, exact: bool = False) -> Array:
        """`work(rows)` for every block, joined along the last axis. It is fastest on ascending rows.

        The rows are float32 in the search's units or, if `exact`, float64 in the data's.
        """
        step = max(
            self._block(), min(self.rows_within(itemsize=4, share=1 / 8), 16_000_000 // (4 * self.width))
        )
        jobs = [(work, index[i : i + step], self._block(), exact) for i in range(0, len(index), step)]
        parts = list(self._remote(jobs)) if self._workers else self.spread(partial(_map, self.reader), jobs)
        return namespace(parts[0]).concat(parts, axis=-1)

    def total(self, work: Callable[[Array], Array], index: IntArray) -> Array:
        """The sum of `work(rows)` over large blocks, for products that BLAS spreads over the cores."""
        step = min(self.rows_within(itemsize=4 + self.data.features.dtype.itemsize, share=1 / 6), 8192)
        jobs = [(work, index[i : i + step], step, False) for i in range(0, len(index), step)]
        return sum(self._remote(jobs) if self._workers else (_map(self.reader, job) for job in jobs))

    def scores(self, functions: Sequence[Score], norm: Norm, index: IntArray) -> FloatArray:
        """float64 scores on the host, shaped (functions, rows)."""
        return to_numpy(self.map(partial(_scores, functions, norm), index, exact=True))

    def spread(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`work(item)` for each item, on all cores."""
        if self.threads == 1 or len(items) == 1:
            return [work(item) for item in items]
        with self._blas.limit(limits=1), ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, items))

    def _remote(self, jobs: Sequence[_Job]) -> Iterator[Array]:
        assert self._workers is not None
        return map(self.device.put, self._workers.ordered(_map_to_host, jobs))

    def _block(self) -> int:
        wanted = 64_000_000 if self.device.name else _CACHE_BYTES
        return min(
            max(16, wanted // (4 * self.width)), self.rows_within(itemsize=8, share=1 / (8 * self.threads))
        )


def _map(reader: Reader, job: _Job) -> Array:
    work, index, step, exact = job
    convert = reader.exact if exact else reader.quick
    # A compressed file is decoded a chunk at a time, so it is asked for many rows at once.
    stored = reader.stored(index)
    parts = [work(convert(stored[i : i + step])) for i in range(0, len(index), step)]
    return parts[0] if len(parts) == 1 else namespace(stored).concat(parts, axis=-1)


def _map_to_host(reader: Reader, job: _Job) -> Array:
    return to_numpy(_map(reader, job))


def _scores(functions: Sequence[Score], norm: Norm, x: Array) -> Array:
    return namespace(x).stack([function(x, norm) for function in functions])
