"""What a proof asks of an activation f, and the two that are piecewise linear.

All arrays are torch tensors with one entry for each unit along the last axis.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from elbowroom._arrays import Array

TINY = 1e-30  # keeps a quotient finite on an interval of no width


class Lines(NamedTuple):
    """The lines that may stand for f on the intervals [low, high]."""

    low: Array
    high: Array
    least_slope: Array  # no slope outside this range is worth trying
    most_slope: Array
    first_slope: Array  # a good one before any is optimised
    chord: Array  # the slope of the line through both ends
    intercept: Array  # and its value at 0


class Line(NamedTuple):
    """slope * z + offset, which meets f at z = `touch`."""

    slope: Array
    offset: Array
    touch: Array


class Activation(ABC):
    """A function of one number, applied to every unit of a layer."""

    # How far one step of an ascent may move a slope, as a share of the slopes that are worth trying.
    slope_step: ClassVar[float] = 1.0

    @abstractmethod
    def __call__(self, z: Array) -> Array: ...

    @abstractmethod
    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Bounds on f over [low, high]."""

    @abstractmethod
    def linear_part(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Where f(z) = slope * z on the whole interval; and that slope, which is 0 elsewhere."""

    @abstractmethod
    def lines(self, low: Array, high: Array) -> Lines: ...

    @abstractmethod
    def line(self, lines: Lines, slope: Array, weight: Array) -> Line:
        """A line with weight * line(z) <= weight * f(z) on the interval: below f where `weight` is positive,
        and above it elsewhere. It has the `slope` that is asked for, unless another is always better."""

    @abstractmethod
    def looseness(self, lines: Lines, weight: Array) -> Array:
        """About how much a bound loses by the line in place of weight * f. It is 0 where f is linear."""

    def slope_gradient(self, line: Line, weight: Array, z: Array) -> Array:
        """The derivative of weight * line(z) by the slope that was asked for."""
        return weight * (z - line.touch)

    def split(self, low: Array, high: Array) -> Array:
        """Where branch and bound should cut the interval."""
        return (low + high) / 2

    def error(self, size: Array, roundoff: float) -> Array:
        """How far a library's value may be from f(z), for |z| <= `size` and this unit roundoff."""
        return 0 * size


@dataclass(frozen=True)
class Identity(Activation):
    """For a layer without an activation."""

    def __call__(self, z: Array) -> Array:
        return z

    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        return low, high

    def linear_part(self, low: Array, high: Array) -> tuple[Array, Array]:
        ones = low.new_ones(low.shape)
        return ones.bool(), ones

    def lines(self, low: Array, high: Array) -> Lines:
        ones = low.new_ones(low.shape)
        return Lines(low, high, ones, ones, ones, ones, 0 * ones)

    def line(self, lines: Lines, slope: Array, weight: Array) -> Line:
        return Line(lines.chord, lines.intercept, lines.intercept)

    def looseness(self, lines: Lines, weight: Array) -> Array:
        return 0 * weight


@dataclass(frozen=True)
class ReLU(Activation):
    """max(z, 0). Leaky ReLUs, absolute values, clipping and max pooling are all written with it.

    On an interval around 0, any line through 0 with a slope in [0, 1] lies below it, and the chord is the
    best line above: the triangle relaxation of Ehlers (2017).
    """

    def __call__(self, z: Array) -> Array:
        return z.relu()

    def image(self, low: Array, high: Array) -> tuple[Array, Array]:
        return low.relu(), high.relu()

    def linear_part(self, low: Array, high: Array) -> tuple[Array, Array]:
        is_off = high <= 0
        is_on = (low >= 0) & ~is_off
        return is_on | is_off, is_on.to(low.dtype)

    def lines(self, low: Array, high: Array) -> Lines:
        below = low.clamp(max=0)
        above = high.clamp(min=0)
        chord = above / (above - below).clamp_(min=TINY)
        # CROWN starts with the slope, 0 or 1, that leaves the smaller area under the ReLU.
        return Lines(low, high, chord.floor(), chord.ceil(), chord.round(), chord, -chord * below)

    def line(self, lines: Lines, slope: Array, weight: Array) -> Line:
        is_above = weight.sign().clamp_(max=0).neg_()  # as a number, since a selection is far slower
        return Line(slope.lerp(lines.chord, is_above), is_above * lines.intercept, 0)

    def slope_gradient(self, line: Line, weight: Array, z: Array) -> Array:
        return weight.clamp(min=0).mul_(z)

    def looseness(self, lines: Lines, weight: Array) -> Array:
        # The lower line costs nothing at its best slope, so it counts only once no chord is left.
        return (1e-3 * weight).maximum(-weight) * lines.intercept

    def split(self, low: Array, high: Array) -> Array:
        return 0 * low
