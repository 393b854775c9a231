"""Curved activations. Each gives its value, its derivative and its inflection points, and gets its lines.

For any slope a, the best line below f on [low, high] has the offset min f(z) - a z. That minimum lies at an
end, at an inflection point, or where f is convex and has the slope a. The line above is its mirror image.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import ClassVar

import numpy as np

from elbowroom._arrays import Array
from elbowroom._models.graph.activations.base import TINY, Activation, Line, Lines

# Libraries approximate these functions to within this many unit roundoffs of 1 + |z|. None of them states a
# bound, so this is an assumption with room to spare, which the tests check on torch and onnxruntime.
_ROUNDINGS = 32
# A table of tangents has this many slopes, from points up to this far out. It affects tightness alone.
_TABLE_SIZE, _TABLE_REACH = 4097, 30.0


class Smooth(Activation):
    """Between two of its `inflections`, f is convex or concave, and `derivative` is its slope."""

    slope_step = 0.3  # the best slope lies inside the range, and not at an end as a ReLU's mostly does

    @property
    @abstractmethod
    def inflections(self) -> tuple[float, ...]:
        """In ascending order. A kink counts as one."""

    @property
    @abstractmethod
    def curvatures(self) -> tuple[int, ...]:
        """For each piece between them: 1 if it is convex, -1 if it is concave, and 0 if it is straight."""

    @abstractmethod
    def derivative(self, z: Array) -> Array:
        """At a kink, that of the side which is curved."""

    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        lines, flat = self.lines(low, high), 0 * low
        return self.line(lines, flat, flat + 1).offset, self.line(lines, flat, flat - 1).offset

    def linear_part(self, low: Array, high: Array) -> tuple[Array, Array]:
        zeros = low.new_zeros(low.shape)
        return zeros.bool(), zeros

    def lines(self, low: Array, high: Array) -> Lines:
        at_low = self(low)
        least = most = self.derivative(low)
        for z in (high, *(high.clamp(max=point).maximum(low) for point in self.inflections)):
            slope = self.derivative(z)
            least, most = least.minimum(slope), most.maximum(slope)
        chord = ((self(high) - at_low) / (high - low).clamp(min=TINY)).clamp(least, most)
        return Lines(low, high, least, most, chord, chord, at_low - chord * low)

    def line(self, lines: Lines, slope: Array, weight: Array) -> Line:
        side = weight.new_ones(()).copysign(weight)  # 1 for the line below, and -1 for that above
        touch = lines.high
        least = side * (self(touch) - slope * touch)
        ends = [lines.high.clamp(max=point).maximum(lines.low) for point in self.inflections]
        for piece, (start, stop) in enumerate(pairwise([lines.low, *ends, lines.high])):
            candidates = [(start, side * (self(start) - slope * start))]
            if self.curvatures[piece] != 0:
                z = self._tangent_point(piece, slope).clamp(start, stop)
                # The tangent at z bounds the whole piece, so the line is sound however roughly z is known.
                tilt = side * (self.derivative(z) - slope)
                value = side * (self(z) - slope * z) + (tilt * (start - z)).minimum(tilt * (stop - z))
                candidates.append((z, value.where(side == self.curvatures[piece], math.inf)))
            for z, value in candidates:
                touch = z.where(value < least, touch)
                least = least.minimum(value)
        return Line(slope, side * least, touch)

    def looseness(self, lines: Lines, weight: Array) -> Array:
        return weight.abs() * ((lines.most_slope - lines.least_slope) * (lines.high - lines.low) / 8)

    def error(self, size: Array, roundoff: float) -> Array:
        return _ROUNDINGS * roundoff * (1 + size)

    def _tangent_point(self, piece: int, slope: Array) -> Array:
        """About where a piece has this slope, or the end of it that comes nearest."""
        least, most, points = _tangent_table(self, piece)
        points = points.to(slope)
        place = ((slope - least) / (most - least)).nan_to_num_().clamp_(0, 1) * (_TABLE_SIZE - 1)
        cell = place.long().clamp_(max=_TABLE_SIZE - 2)
        return points[cell].lerp(points[cell + 1], place - cell)


@lru_cache
def _tangent_table(activation: Smooth, piece: int) -> tuple[float, float, Array]:
    """A piece's least and greatest slope, and the points at which it has evenly spaced slopes between."""
    import torch

    ends = (-_TABLE_REACH, *activation.inflections, _TABLE_REACH)
    z = np.linspace(ends[piece], ends[piece + 1], 8 * _TABLE_SIZE)
    slopes = activation.derivative(torch.tensor(z)).numpy()
    order = np.argsort(slopes)
    wanted = np.linspace(slopes.min(), slopes.max(), _TABLE_SIZE)
    return float(wanted[0]), float(wanted[-1]), torch.tensor(np.interp(wanted, slopes[order], z[order]))


class SShaped(Smooth):
    """Rising, bounded, and convex up to its centre at 0. Its tangents have a closed form, which is faster."""

    inflections, curvatures = (0.0,), (1, -1)

    @abstractmethod
    def inverse(self, value: np.ndarray) -> np.ndarray:
        """The z that gives each value; NaN or infinite if there is none."""

    @abstractmethod
    def _with_slope(self, slope: Array) -> Array:
        """The z >= 0 at which f has this slope. So has -z."""

    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        return self(low), self(high)

    def line(self, lines: Lines, slope: Array, weight: Array) -> Line:
        side = weight.new_ones(()).copysign(weight)
        tangent = self._with_slope(slope).mul_(side).neg_().clamp_(lines.low, lines.high)
        far_end = lines.low.lerp(lines.high, side.clamp(min=0))
        at_tangent = self(tangent).addcmul_(slope, tangent, value=-1)
        at_far_end = self(far_end).addcmul_(slope, far_end, value=-1)
        end_decides = (at_tangent - at_far_end).mul_(side).sign_().clamp_(min=0)
        return Line(slope, at_tangent.lerp_(at_far_end, end_decides), tangent.lerp_(far_end, end_decides))

    def error(self, size: Array, roundoff: float) -> Array:
        return 0 * size + _ROUNDINGS * roundoff


@dataclass(frozen=True)
class Tanh(SShaped):
    def __call__(self, z: Array) -> Array:
        return z.tanh()

    def derivative(self, z: Array) -> Array:
        return 1 - z.tanh() ** 2

    def inverse(self, value: np.ndarray) -> np.ndarray:
        return np.arctanh(value)

    def _with_slope(self, slope: Array) -> Array:
        return _arcsech_of_root(slope)


@dataclass(frozen=True)
class Sigmoid(SShaped):
    def __call__(self, z: Array) -> Array:
        return z.sigmoid()

    def derivative(self, z: Array) -> Array:
        return z.sigmoid() * (-z).sigmoid()

    def inverse(self, value: np.ndarray) -> np.ndarray:
        return np.log(value / (1 - value))

    def _with_slope(self, slope: Array) -> Array:
        return _arcsech_of_root(4 * slope).mul_(2)


def _arcsech_of_root(value: Array) -> Array:
    """The z >= 0 with 1 - tanh(z)^2 = value."""
    value = value.clamp(TINY, 1)
    return (1 - value).sqrt_().add_(1).mul_(value.rsqrt_()).log_()


@dataclass(frozen=True)
class GELU(Smooth):
    """z Phi(z) (Hendrycks and Gimpel 2016), or with approximate="tanh" their formula for it."""

    approximate: str = "none"
    curvatures: ClassVar[tuple[int, ...]] = (-1, 1, -1)

    @property
    def inflections(self) -> tuple[float, ...]:
        point = 1.4185040087908285 if self.approximate == "tanh" else math.sqrt(2)
        return -point, point

    def __call__(self, z: Array) -> Array:
        return z * self._gate(z)

    def derivative(self, z: Array) -> Array:
        gate = self._gate(z)
        if self.approximate == "tanh":
            return gate + z * gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * z * z)
        return gate + z * (-z * z / 2).exp() / math.sqrt(2 * math.pi)

    def _gate(self, z: Array) -> Array:
        if self.approximate == "tanh":
            return (math.sqrt(8 / math.pi) * (z + 0.044715 * z**3)).sigmoid()
        return (-z / math.sqrt(2)).erfc() / 2


@dataclass(frozen=True)
class SiLU(Smooth):
    """z sigmoid(z), also called swish."""

    inflections, curvatures = (-2.399357280515468, 2.399357280515468), (-1, 1, -1)

    def __call__(self, z: Array) -> Array:
        return z * z.sigmoid()

    def derivative(self, z: Array) -> Array:
        return z.sigmoid() * (1 + z * (-z).sigmoid())


@dataclass(frozen=True)
class ELU(Smooth):
    """scale z above 0, and scale alpha (exp(input_scale z) - 1) below. SELU and CELU are such functions."""

    alpha: float = 1.0
    scale: float = 1.0
    input_scale: float = 1.0
    inflections: ClassVar[tuple[float, ...]] = (0.0,)

    def __post_init__(self) -> None:
        if min(self.alpha, self.scale, self.input_scale) <= 0:
            raise ValueError("an ELU's constants must be positive")

    @property
    def curvatures(self) -> tuple[int, ...]:
        return 1, 0

    def __call__(self, z: Array) -> Array:
        return self.scale * (z.relu() + self.alpha * (self.input_scale * z.clamp(max=0)).expm1())

    def derivative(self, z: Array) -> Array:
        below = self.alpha * self.input_scale * (self.input_scale * z.clamp(max=0)).exp()
        return self.scale * below.where(z <= 0, 1)

    def error(self, size: Array, roundoff: float) -> Array:
        return super().error(size, roundoff) * self.scale * max(1, self.alpha)


@dataclass(frozen=True)
class Softplus(Smooth):
    """log(1 + exp(beta z)) / beta. Torch returns z itself where beta z is above the `threshold`."""

    beta: float = 1.0
    threshold: float = math.inf
    inflections: ClassVar[tuple[float, ...]] = ()
    curvatures: ClassVar[tuple[int, ...]] = (1,)

    def __post_init__(self) -> None:
        if self.beta <= 0 or self.threshold <= 0:
            raise ValueError("a softplus's constants must be positive")

    def __call__(self, z: Array) -> Array:
        return (self.beta * z).logaddexp(z.new_zeros(())) / self.beta

    def derivative(self, z: Array) -> Array:
        return (self.beta * z).sigmoid()

    def error(self, size: Array, roundoff: float) -> Array:
        return (super().error(self.beta * size, roundoff) + math.exp(-self.threshold)) / self.beta


@dataclass(frozen=True)
class HardSwish(Smooth):
    """z clip(z / 6 + 1/2, 0, 1) (Howard et al. 2019)."""

    inflections, curvatures = (-3.0, 3.0), (0, 1, 0)

    def __call__(self, z: Array) -> Array:
        return z * (z / 6 + 0.5).clamp(0, 1)

    def derivative(self, z: Array) -> Array:
        return (z / 3 + 0.5).where(z.abs() <= 3, (z > 0).to(z.dtype))
