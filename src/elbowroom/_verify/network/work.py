"""What a row's proof may spend: counted work, so that results repeat, or seconds if the user gives them."""

import time
from dataclasses import dataclass

import numpy as np

from elbowroom._verify.network.relaxation import Relaxation
from elbowroom._verify.network.weights import Stage

clock = time.perf_counter

# Work is counted in the seconds that it takes one core of today: a multiply-add, a value that passes
# through a bound's elementwise steps, and the calls for one layer.
_PRODUCT, _VALUE, _CALLS = 2.5e-11, 1e-8, 3e-4
# Values in one array of a batch: more would fall out of the processor's cache.
_BATCH_VALUES = 2**18
# Bytes for each value of a relaxation, which is copied once or twice on its way.
_BYTES = 24


def first_bound_work(stages: list[Stage]) -> float:
    """About what one bound takes: a quarter of each layer's units are carried back through those before."""
    costs = np.cumsum([0, *(sum(matrix.cost for matrix in stage.weights.values()) for stage in stages[:-1])])
    return _PRODUCT * float(costs @ [len(stage.bias) / 4 for stage in stages])


class Spent(Exception):
    """The work that was allowed is done."""


class TooLarge(Exception):
    """The open units of a region do not fit in memory."""


@dataclass
class Work:
    limit: float
    timed: bool
    memory: int
    batch_scale: int
    counted: float = 0

    def __post_init__(self) -> None:
        self._start = clock()

    @property
    def used(self) -> float:
        return clock() - self._start if self.timed else self.counted

    def spend(self, products: float, values: float, layers: int = 1) -> None:
        self.counted += _PRODUCT * products + _VALUE * values + _CALLS * layers
        if self.used > self.limit:
            raise Spent

    def spend_on(self, net: Relaxation, n_rows: int) -> None:
        """Count one pass through the open units."""
        products = sum(block.product.cost for block in net.blocks)
        self.spend(n_rows * products, n_rows * net.width / 2, len(net.blocks) + 1)

    def batch(self, width: int) -> int:
        """How many rows of this width to bound at once."""
        values = min(_BATCH_VALUES * self.batch_scale**2, self.memory // (32 * _BYTES))
        return max(1, values // width)

    def fits(self, n_values: int) -> bool:
        return n_values * _BYTES <= self.memory / 2

    def hold(self, n_values: int) -> None:
        if not self.fits(n_values):
            raise TooLarge
