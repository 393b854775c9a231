"""Lower bounds on linear functions of a network over a region, by CROWN (Zhang et al. 2018).

Over one region the network is a chain of blocks of units. With v = (s, h), the step and the units' outputs,
and with z for their pre-activations,

    z = M v + c + e,   h = f(z),   |e| <= error,   low <= z <= high,

where each unit's row of M uses only the step and earlier blocks, and e stands for rounding. To bound w.v from
below, go through the blocks from the last to the first. Put a line in the place of each f, on the side that
can only lower w.v, and then M v + c in the place of z. What is left is linear in s, and the region gives its
least value.

Any slopes give a sound bound, so they can be optimised (alpha-CROWN, Xu et al. 2021). So do any multipliers
m, which add m (z - high) if they are positive and m (z - low) if not, since neither term is ever above 0.
They let a bound use split constraints, the limits on z that were assumed (beta-CROWN, Wang et al. 2021).

Arrays are shaped (domains, functions, units or variables), and either of the first two axes may broadcast.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch

from elbowroom._arrays import Array
from elbowroom._models.graph.activations import Activation, Line, Lines
from elbowroom._spec.input_region import InputRegion
from elbowroom._verify.network.deviation import Deviation, Offer
from elbowroom._verify.network.matrices import Product
from elbowroom._verify.network.work import Work


@dataclass(frozen=True)
class Affine:
    """Functions matrix @ v + constant of the first variables. The true values are within `error` of them."""

    matrix: Array
    constant: Array
    error: Array

    def __len__(self) -> int:
        return self.constant.shape[0]

    def __getitem__(self, which: Array | slice) -> "Affine":
        return Affine(self.matrix[which], self.constant[which], self.error[which])

    def to(self, dtype: torch.dtype) -> "Affine":
        return Affine(self.matrix.to(dtype), self.constant.to(dtype), self.error.to(dtype))

    @cached_property
    def in_float32(self) -> "Affine":
        return self.to(torch.float32)

    @cached_property
    def product(self) -> Product:
        return Product(self.matrix)

    @staticmethod
    def zero(like: Array) -> "Affine":
        """One function that is 0 for each entry of `like`."""
        zeros = torch.zeros_like(like)
        return Affine(zeros[..., None], zeros, zeros)

    @staticmethod
    def join(parts: list["Affine"]) -> "Affine":
        width = max(part.matrix.shape[1] for part in parts)
        constant = torch.cat([part.constant for part in parts])
        matrix = constant.new_empty(len(constant), width)
        for part, rows in zip(parts, matrix.split([len(part) for part in parts]), strict=True):
            rows[:, : part.matrix.shape[1]] = part.matrix
            rows[:, part.matrix.shape[1] :] = 0
        return Affine(matrix, constant, torch.cat([part.error for part in parts]))


@dataclass(frozen=True)
class Block:
    """The units of one layer."""

    z: Affine
    activation: Activation
    units: slice  # their places among all the units
    deviation: Deviation | None = None  # if they share the step's length
    ends: Affine | None = None  # if their chords save at a box's `corners`

    @property
    def product(self) -> Product:
        return self.z.product

    @property
    def in_float32(self) -> "Block":
        return replace(self, z=self.z.in_float32)

    @property
    def cost(self) -> int:
        """Of carrying one function through it, in multiply-adds."""
        return self.product.cost + (0 if self.deviation is None else self.deviation.g.cost)

    def lines(self, low: Array, high: Array) -> "BlockLines":
        lines = self.activation.lines(low[..., self.units], high[..., self.units])
        return BlockLines(lines, None if self.deviation is None else self.deviation.offer(lines))


class BlockLines(NamedTuple):
    """A block's lines on some intervals, and what their chords can save if it has a `deviation`."""

    plain: Lines
    offer: Offer | None = None

    @property
    def expected(self) -> Lines:
        """With each chord lowered by what it is expected to save. It guides choices, and bounds nothing."""
        if self.offer is None:
            return self.plain
        return self.plain._replace(intercept=self.plain.intercept - self.offer.expected)


class Multipliers(NamedTuple):
    """For the few `units` that have any."""

    units: Array
    values: Array
    low: Array
    high: Array


class Bound(NamedTuple):
    value: Array  # at most the least of constant + on_step . s over the region
    constant: Array
    on_step: Array
    step: Array  # where that is least
    on_units: Array  # the weight that each h had when its line took its place
    lines: list[Line]  # that were used, for each block
    allowance: Array  # what rounding has taken from the value


@dataclass(frozen=True)
class Relaxation:
    """A network over a region. `low` and `high` bound each unit's z over all of it."""

    region: InputRegion
    low: Array
    high: Array
    blocks: tuple[Block, ...] = ()

    @property
    def n_features(self) -> int:
        return self.region.unit.shape[0]

    @property
    def n_units(self) -> int:
        return self.low.shape[0]

    @property
    def width(self) -> int:
        return self.n_features + self.n_units

    @cached_property
    def z(self) -> Affine:
        """Of all the units."""
        return Affine.join([block.z for block in self.blocks])

    @cached_property
    def n_weights(self) -> int:
        return sum(block.cost for block in self.blocks)

    @property
    def shares_length(self) -> bool:
        return any(block.deviation is not None for block in self.blocks)

    @cached_property
    def in_float32(self) -> "Relaxation":
        """Twice as fast, for finding good slopes and multipliers. Its bounds are never believed."""
        low = self.low.float()
        blocks = tuple(block.in_float32 for block in self.blocks)
        return Relaxation(self.region.beside(low), low, self.high.float(), blocks)

    def with_block(self, z: Affine, activation: Activation, low: Array, high: Array) -> "Relaxation":
        block = Block(z, activation, slice(self.n_units, self.n_units + len(z)))
        low, high = torch.cat([self.low, low]), torch.cat([self.high, high])
        return Relaxation(self.region, low, high, (*self.blocks, block))

    def before(self, block: Block) -> "Relaxation":
        """The part of the network that a block's z depends on."""
        n = block.units.start
        blocks = tuple(earlier for earlier in self.blocks if earlier.units.start < n)
        return Relaxation(self.region, self.low[:n], self.high[:n], blocks)

    def lines(self, low: Array, high: Array) -> list[BlockLines]:
        """For each block, on these intervals."""
        low, high = low.to(self.low), high.to(self.low)
        return [block.lines(low, high) for block in self.blocks]

    def first_slopes(self, lines: list[BlockLines]) -> Array:
        return self._joined([own.plain.first_slope for own in lines])

    def slope_range(self, lines: list[BlockLines]) -> tuple[Array, Array]:
        least = self._joined([own.plain.least_slope for own in lines])
        return least, self._joined([own.plain.most_slope for own in lines])

    def looseness(self, lines: list[BlockLines], on_units: Array) -> Array:
        """About how much of a bound each unit's line loses."""
        pairs = zip(self.blocks, lines, strict=True)
        parts = [b.activation.looseness(own.expected, on_units[..., b.units]) for b, own in pairs]
        return self._joined(parts)

    def is_linear(self, low: Array, high: Array) -> Array:
        """Which units need no line on these intervals."""
        parts = [b.activation.linear_part(low[..., b.units], high[..., b.units])[0] for b in self.blocks]
        return self._joined(parts).bool()

    def cuts(self, low: Array, high: Array) -> Array:
        """Where each of these intervals would be split."""
        return self._joined([b.activation.split(low[..., b.units], high[..., b.units]) for b in self.blocks])

    def _joined(self, by_block: list[Array]) -> Array:
        return torch.cat(by_block, dim=-1) if by_block else self.low

    def lower_bound(
        self,
        objective: Affine,
        lines: list[BlockLines],
        work: Work,
        slopes: Array | None = None,
        multipliers: Multipliers | None = None,
    ) -> Bound:
        """Bound each function of the `objective` from below. The slopes are CROWN's own unless given."""
        shape = objective.constant.shape
        work.spend(shape.numel() * self.n_weights, shape.numel() * self.width, len(self.blocks) + 1)
        weights = torch.nn.functional.pad(objective.matrix, (0, self.width - objective.matrix.shape[-1]))
        on_step, on_units = weights.split([self.n_features, self.n_units], dim=-1)
        constant = objective.constant.clone()
        allowance = objective.error.clone()
        if multipliers is not None:
            on_z = torch.zeros_like(on_units)
            on_z[..., multipliers.units] = multipliers.values
            constant -= torch.linalg.vecdot(multipliers.values.clamp(min=0), multipliers.high)
            constant -= torch.linalg.vecdot(multipliers.values.clamp(max=0), multipliers.low)
        used = []
        for block, (own, _) in zip(reversed(self.blocks), reversed(lines), strict=True):
            weight = on_units[..., block.units]
            slope = own.first_slope.expand_as(weight) if slopes is None else slopes[..., block.units]
            line = block.activation.line(own, slope, weight)
            if multipliers is None:
                weight_on_z = weight * line.slope
            else:
                weight_on_z = torch.addcmul(on_z[..., block.units], weight, line.slope)
            block.product.add_backward(weights, weight_on_z)
            constant += torch.linalg.vecdot(weight, line.offset) + weight_on_z @ block.z.constant
            allowance += weight_on_z.abs_() @ block.z.error
            used.append(line)
        constant -= allowance
        used.reverse()
        if self.shares_length:
            constant += self._saved_by_sharing(on_step, on_units, lines, used)
        least, step = self.region.least(on_step)
        value = (constant + least).nan_to_num_(-torch.inf, -torch.inf, -torch.inf)  # overflow proves nothing
        return Bound(value, constant, on_step, step, on_units, used, allowance)

    def _saved_by_sharing(
        self, on_step: Array, on_units: Array, lines: list[BlockLines], used: list[Line]
    ) -> Array:
        """What each bound gains by the formula in `deviation`. It lowers the `used` chords, for gradients."""
        saved = on_step.new_zeros(on_step.shape[:-1])
        prices = on_step.new_zeros(on_step.shape, dtype=torch.float32)
        for k, (block, (_, offer)) in enumerate(zip(self.blocks, lines, strict=True)):
            if block.deviation is not None and offer is not None:
                on_chords = on_units[..., block.units].neg().relu_()
                saved += torch.linalg.vecdot(on_chords, offer.saving)
                block.deviation.g.add_backward(prices, (on_chords * offer.price).float())
                used[k].offset.addcmul_(on_chords.sign_(), offer.expected, value=-1)
        return (saved - self.region.greatest_size(prices.to(saved))).fmax(saved.new_zeros(()))

    def forward(self, step: Array, lines: list[Line] | None = None) -> Array:
        """Each unit's z after a step: in the network itself, or with these lines in place of each f."""
        values = step.new_empty(*step.shape[:-1], self.width)
        values[..., : self.n_features] = step
        h = values[..., self.n_features :]
        z = torch.empty_like(h)
        for k, block in enumerate(self.blocks):
            own = torch.add(block.product.forward(values), block.z.constant, out=z[..., block.units])
            if lines is None:
                h[..., block.units] = block.activation(own)
            else:
                torch.addcmul(lines[k].offset, lines[k].slope, own, out=h[..., block.units])
        return z


def both_ends(z: Affine) -> Affine:
    """The functions and then their opposites, whose lower bounds give both ends of their intervals."""
    constant = torch.cat([z.constant, -z.constant], dim=-1)
    return Affine(torch.cat([z.matrix, -z.matrix], dim=-2), constant, torch.cat([z.error, z.error], dim=-1))
