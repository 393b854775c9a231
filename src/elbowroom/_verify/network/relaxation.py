"""A network over one region, with its stable units multiplied out, and lower bounds on functions of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from elbowroom._arrays import Array
from elbowroom._verify.network.matrices import Product
from elbowroom._verify.network.region import Region


@dataclass(frozen=True)
class Rows:
    """Functions matrix @ (s, h) + constant of a step s and of the outputs h of the first open units.

    What the model computes is within `error` of each, and no term's size sums to more than `size`.
    """

    matrix: Array
    constant: Array
    error: Array
    size: Array

    def __len__(self) -> int:
        return len(self.constant)

    def __getitem__(self, which: Array) -> "Rows":
        return Rows(self.matrix[which], self.constant[which], self.error[which], self.size[which])

    def __neg__(self) -> "Rows":
        return Rows(-self.matrix, -self.constant, self.error, self.size)

    def __sub__(self, other: "Rows") -> "Rows":
        matrix, constant = self.matrix - other.matrix, self.constant - other.constant
        return Rows(matrix, constant, self.error + other.error, self.size + other.size)

    @staticmethod
    def join(*parts: "Rows") -> "Rows":
        width = max(part.matrix.shape[1] for part in parts)
        wide = [torch.nn.functional.pad(part.matrix, (0, width - part.matrix.shape[1])) for part in parts]
        rest = (torch.cat([getattr(part, name) for part in parts]) for name in ("constant", "error", "size"))
        return Rows(torch.cat(wide), *rest)


@dataclass(frozen=True)
class Block:
    """The open units of one layer: h = tanh(z) if they are `curved`, else max(z, 0)."""

    z: Rows
    units: slice
    curved: bool
    product: Product  # with z's matrix


@dataclass(frozen=True)
class Lines:
    """What intervals [low, high] allow: slopes from `least` to `most`, and a ReLU's chord from above."""

    low: Array
    high: Array
    least: Array
    most: Array
    chord: Array
    intercept: Array


@dataclass(frozen=True)
class Bound:
    """Lower bounds, with what a pass forward needs to find their gradients."""

    value: Array
    step: Array  # where the bound is least
    weight: Array  # (rows, units): of each h
    parts: list[tuple[Array, Array, Array]]  # for each block: its lines' slopes, offsets and where they touch


@dataclass
class Relaxation:
    """The open units are those whose activation is not linear over the region. z lies in [low, high]."""

    region: Region
    low: Array
    high: Array
    blocks: list[Block] = field(default_factory=list)

    @property
    def n_features(self) -> int:
        return len(self.region.below)

    @property
    def width(self) -> int:
        return self.n_features + len(self.low)

    @property
    def rounding(self) -> float:
        """Our own error in a bound, as a share of the size of its terms: each passes through three sums."""
        return float(torch.finfo(self.low.dtype).eps * (self.width + len(self.low) + 32))

    @cached_property
    def curved(self) -> Array:
        curved = torch.zeros_like(self.low, dtype=torch.bool)
        for block in self.blocks:
            curved[block.units] = block.curved
        return curved

    def rows(self, units: Array) -> Rows:
        """The z of some units, in ascending order."""
        ends = ((block.z, block.units.start, block.units.stop) for block in self.blocks)
        return Rows.join(*(z[units[(start <= units) & (units < stop)] - start] for z, start, stop in ends))

    def with_units(self, z: Rows, low: Array, high: Array, curved: bool) -> "Relaxation":
        block = Block(z, slice(len(self.low), len(self.low) + len(z)), curved, Product(z.matrix))
        low, high = torch.cat([self.low, low]), torch.cat([self.high, high])
        return replace(self, low=low, high=high, blocks=[*self.blocks, block])

    def lines(self, low: Array, high: Array) -> Lines:
        least, most = (low >= 0).to(low), ((high > 0) | (low >= 0)).to(low)
        chord = torch.where(most > least, high / (high - low), most)
        intercept = -chord * low * (most - least)
        for block in self.blocks:
            if block.curved:
                a, b = low[..., block.units], high[..., block.units]
                least[..., block.units] = 1 - torch.maximum(-a, b).tanh() ** 2
                most[..., block.units] = 1 - torch.maximum(a, -b).clamp(min=0).tanh() ** 2
                chord[..., block.units] = (b.tanh() - a.tanh()) / (b - a).clamp(min=1e-30)
        return Lines(low, high, least, most, chord.clamp(least, most), intercept)

    def first_slopes(self, lines: Lines) -> Array:
        """CROWN's choice, which leaves the least area between a ReLU and its lower line."""
        return torch.where(self.curved, lines.chord, lines.chord.round())

    def bound(self, rows: Rows, lines: Lines, slopes: Array, multipliers: Array | None = None) -> Bound:
        """Replace each h by a line in z that can only lower the rows, from the last layer to the first.

        A multiplier m adds m (z - high) if it is positive and m (z - low) if not, which is never above 0.
        """
        d, parts = self.n_features, []
        total = torch.cat(
            [rows.matrix, self.low.new_zeros(len(rows), self.width - rows.matrix.shape[1])], dim=1
        )
        value = rows.constant - rows.error - self.rounding * rows.size
        for block in reversed(self.blocks):
            z, at = block.z, (..., block.units)
            weight, error = total[:, d:][at], z.error + self.rounding * (z.size + block.curved)
            if block.curved:
                slope = slopes[at]
                offset, touch = _support(slope, weight.sign(), lines.low[at], lines.high[at])
            else:
                above = weight.sign().clamp_(max=0).neg_()
                slope = torch.lerp(slopes[at], lines.chord[at], above)
                offset, touch = above * lines.intercept[at], None
            on_z = weight * slope
            value = value + torch.linalg.vecdot(weight, offset) - weight.abs() @ error
            if multipliers is not None:
                m = multipliers[at]
                on_z += m
                value -= torch.linalg.vecdot(m.clamp(min=0), lines.high[at] + error)
                value -= torch.linalg.vecdot(m.clamp(max=0), lines.low[at] - error)
            value += on_z @ z.constant
            block.product.add_backward(total[:, : z.matrix.shape[1]], on_z)
            parts.append((slope, offset, touch))
        least, step = self.region.least(total[:, :d])
        value = (value + least).nan_to_num_(-torch.inf, -torch.inf, -torch.inf)  # an overflow proves nothing
        return Bound(value, step, total[:, d:], parts[::-1])

    def forward(self, step: Array, bound: Bound | None = None) -> tuple[Array, Array]:
        """(s, h) and z, in the network itself or with a bound's lines in place of the activations."""
        values = torch.cat([step, step.new_zeros(len(step), len(self.low))], dim=1)
        zs = [step[:, :0]]
        for k, block in enumerate(self.blocks):
            z = block.z.constant + block.product.forward(values[:, : block.z.matrix.shape[1]])
            if bound is None:
                h = z.tanh() if block.curved else z.relu()
            else:
                h = torch.addcmul(bound.parts[k][1], bound.parts[k][0], z)
            values[:, self.n_features :][:, block.units] = h
            zs.append(z)
        return values, torch.cat(zs, dim=1)


def _support(slope: Array, sign: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The offset of the line with this slope that touches tanh from below (or above, for a negative sign),
    and where it does: at an end of the interval, or where tanh has that slope and curves away from it."""
    tangent = torch.clamp(-sign * slope.clamp(1e-30, 1).rsqrt().acosh(), low, high)
    places = torch.stack(torch.broadcast_tensors(low, high, tangent))
    offsets = places.tanh() - slope * places
    best = (sign * offsets).min(dim=0, keepdim=True).indices
    return offsets.gather(0, best)[0], places.gather(0, best)[0]
