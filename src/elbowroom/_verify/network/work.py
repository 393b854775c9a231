"""What a row's proof may spend: counted work, so that results repeat, or seconds if the user gives them."""

import time
from dataclasses import dataclass

clock = time.perf_counter

# Work is counted in the seconds that it takes one core of today: a multiply-add, a value that passes
# through a bound's elementwise steps, and the calls for one layer.
_PRODUCT, _VALUE, _CALLS = 3e-11, 6e-9, 1.5e-4
# Values in one array of a batch: more would fall out of the processor's cache.
_BATCH_VALUES = 2**17
# Bytes for each value of a relaxation, which is held in two precisions and two layouts.
_BYTES = 32


def work_of(products: float, values: float, layers: float) -> float:
    return _PRODUCT * products + _VALUE * values + _CALLS * layers


class OutOfWork(Exception):
    """The time or the effort that was allowed is spent."""


class OutOfMemory(Exception):
    """The unstable units of a region, or the domains that are waiting, do not fit."""


@dataclass
class Work:
    limit: float
    timed: bool
    memory: int
    batch_scale: int  # of the device
    counted: float = 0

    def __post_init__(self) -> None:
        self._start = clock()

    @property
    def used(self) -> float:
        return clock() - self._start if self.timed else self.counted

    def spend(self, products: float, values: float, layers: float = 1) -> None:
        self.counted += work_of(products, values, layers)
        if self.used > self.limit:
            raise OutOfWork

    def batch(self, width: int) -> int:
        """How many functions of this many variables to bound at once."""
        values = min(_BATCH_VALUES * self.batch_scale**2, self.memory // (32 * _BYTES))
        return max(1, values // width)

    def n_fitting(self, n_values: int) -> int:
        """How many relaxations of this many values may be held at once."""
        return max(1, self.memory // (2 * _BYTES * max(1, n_values)))

    def fits(self, n_values: int) -> bool:
        return n_values * _BYTES <= self.memory / 2

    def hold(self, n_values: int) -> None:
        if not self.fits(n_values):
            raise OutOfMemory
