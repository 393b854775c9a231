"""How far each unit's z can move from the row: the G that `deviation` needs.

Each ReLU's secant from its value at the row has a slope in a known range. So z - z0 = S s, for some S in a
matrix of intervals that is carried forward through the blocks, and G is the greatest size of each entry. This
is the arithmetic of interval slopes.

The matrices are float32. A sum of n terms errs by about n u times their sizes, where u is the unit
roundoff. No value passes through more than two before it is widened, by 3 n u.
"""

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.crown import Block, Relaxation
from elbowroom._verify.network.deviation import Deviation
from elbowroom._verify.network.matrices import Product
from elbowroom._verify.network.work import Work

_ROUNDOFF = 2.0**-24
_OTHER_ROUNDINGS = 16  # between two sums: of casts, and of the products with slopes


class Secants:
    """For the variables v, |v - at_row - middle s| <= radius |s| + slack. They are filled block by block."""

    def __init__(self, net: Relaxation, work: Work) -> None:
        self._region, self._work = net.region, work
        d = net.n_features
        self._rounding = 3 * (net.width + _OTHER_ROUNDINGS) * _ROUNDOFF
        self._at_row = net.low.new_zeros(net.width)
        self._slack = torch.zeros_like(self._at_row)
        n_read = d + net.blocks[-1].units.start  # the last block feeds no other
        self._middle = net.low.new_empty(n_read, d, dtype=torch.float32)
        self._radius = torch.empty_like(self._middle)
        self._middle[:d].zero_().fill_diagonal_(1)
        self._radius[:d].zero_().fill_diagonal_(self._rounding)

    def add(self, block: Block, low: Array, high: Array) -> Deviation:
        """Take in the next block, and narrow its intervals in place."""
        region, d = self._region, len(self._region.unit)
        at_row = block.product.forward(self._at_row[None])[0] + block.z.constant
        # The error counts once for itself, and once for our own rounding of `at_row`.
        slack = block.product.sizes.forward(self._slack[None])[0] + 2 * block.z.error
        middle, radius = self._of_z(block)
        g = middle.abs().add_(radius).mul_(1 + self._rounding)
        if block.units.start > 0:  # the first block's intervals are exact
            reach = slack + region.radius * region.norm.dual.length(g.double())
            torch.fmax(low, at_row - reach, out=low)
            torch.fmin(high, at_row + reach, out=high)

        own = slice(d + block.units.start, d + block.units.stop)
        self._at_row[own] = at_row.relu()
        self._slack[own] = slack
        if own.stop <= len(self._middle):
            least, most = _secant_slopes(at_row, low, high)
            centre, half_width = (most + least)[:, None] / 2, (most - least)[:, None] / 2
            torch.mul(middle, centre.float(), out=self._middle[own])
            torch.mul(g, (half_width + self._rounding).float(), out=self._radius[own])
            self._radius[own].addcmul_(radius, centre.float())
        even_step = region.radius / d ** (1 / region.norm.p)
        return Deviation(at_row, Product(g), slack, even_step * g.sum(dim=1).double())

    def _of_z(self, block: Block) -> tuple[Array, Array]:
        quick = block.in_float32
        if block.units.start == 0:
            return quick.z.matrix, self._radius.new_zeros(())
        self._work.spend(len(self._region.unit) * quick.product.cost, 2 * quick.z.matrix.numel())
        return quick.product.times(self._middle), quick.product.sizes.times(self._radius)


def _secant_slopes(at_row: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The least and the greatest slope of a ReLU's secant from `at_row` to a point of [low, high]."""
    least = torch.where(at_row > 0, at_row / (at_row - low.clamp(max=0)), 0)
    most = torch.where(at_row < 0, high.relu() / (high.relu() - at_row), 1)
    return least, most
