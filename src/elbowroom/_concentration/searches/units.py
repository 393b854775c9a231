"""Half spaces and balls with parameters that can be learned, and their gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, to_numpy
from elbowroom._concentration.regions.scores import Balls, HalfSpace, HalfSpaces, Score
from elbowroom._norm import Norm
from elbowroom._norm.pairwise import distance_gradient, distances

# From a loss's gradient in the values, to its gradient in each parameter.
Pullback = Callable[[Array], list[Array]]


class Units(ABC):
    """Several 1-Lipschitz functions of rows that are centred and have a mean variance of 1."""

    norm: Norm

    @abstractmethod
    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        """The values, shaped (units, rows), and their pullback."""

    @abstractmethod
    def slope(self, x: Array) -> Array:
        """The first unit's gradient at each row, of dual length 1."""

    @abstractmethod
    def moved(self, steps: list[Array]) -> Self:
        """The units after a step against each parameter's gradient, given with entries of about 1."""

    @abstractmethod
    def take(self, chosen: IntArray) -> Self:
        """Some of the units. One that is chosen twice is copied."""

    @abstractmethod
    def score(self, offsets: FloatArray, intersection: bool, origin: FloatArray, unit: float) -> Score:
        """min (or max) of values - offsets, for the data origin + unit x and in its units."""


@dataclass(frozen=True)
class Planes(Units):
    """w_j.x / ||w_j||_q."""

    norm: Norm
    weights: Array

    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        w = self.weights / self.norm.dual.length(self.weights)[:, None]

        def pullback(outer: Array) -> list[Array]:
            gradient = outer @ x
            return [gradient - namespace(x).vecdot(gradient, w)[:, None] * self.norm.steepest(w)]

        return w @ x.T, pullback

    def slope(self, x: Array) -> Array:
        return self.weights[:1] / self.norm.dual.length(self.weights[0])

    def moved(self, steps: list[Array]) -> "Planes":
        size = Norm(1).length(self.weights)[:, None] / self.weights.shape[1]
        return Planes(self.norm, self.weights - 0.25 * size * steps[0])

    def take(self, chosen: IntArray) -> "Planes":
        return Planes(self.norm, self.weights[chosen])

    def score(self, offsets: FloatArray, intersection: bool, origin: FloatArray, unit: float) -> Score:
        weights = to_numpy(self.weights).astype(np.float64)
        weights /= self.norm.dual.length(weights)[:, None]
        if len(weights) == 1:
            return HalfSpace(weights[0])
        return HalfSpaces(weights, offsets * unit + weights @ origin, intersection)


@dataclass(frozen=True)
class Spheres(Units):
    """sign_j ||x - c_j||_p, leaving out the orthonormal directions `free` (under l2 only)."""

    norm: Norm
    centres: Array
    signs: Array
    free: Array | None = None

    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        xp, centres, free, signs = namespace(x), self.centres, self.free, self.signs[:, None]
        if free is None:
            lengths = distances(self.norm, centres, x)
            return signs * lengths, lambda outer: [
                distance_gradient(self.norm, centres, x, lengths, signs * outer)
            ]
        # With c perpendicular to the rows of F, the squared distance is |x|^2 - |Fx|^2 - 2 c.x + |c|^2.
        centres = centres - (centres @ free.T) @ free
        n, products = centres.shape[0], xp.concat([centres, free]) @ x.T
        along = products[n:]
        squares = xp.vecdot(x, x) - xp.sum(along * along, axis=0) + xp.vecdot(centres, centres)[:, None]
        lengths = xp.sqrt(xp.abs(squares - 2 * products[:n])) + 1e-6

        def pullback(outer: Array) -> list[Array]:
            pull = signs * outer / lengths
            sums = xp.concat([pull, along * xp.sum(pull, axis=0)]) @ x
            shift = xp.sum(pull, axis=1)[:, None] * centres - sums[:n]
            turn = (along @ pull.T) @ centres - sums[n:]
            return [gradient - (gradient @ free.T) @ free for gradient in (shift, turn)]

        return signs * lengths, pullback

    def slope(self, x: Array) -> Array:
        offset = x - self.centres[:1]
        if self.free is not None:
            offset = offset - (offset @ self.free.T) @ self.free
        return self.signs[0] * self.norm.dual.steepest(offset)

    def moved(self, steps: list[Array]) -> "Spheres":
        centres, free = self.centres - 0.25 * steps[0], self.free
        if free is not None:
            centres = centres - (centres @ free.T) @ free
            free = orthonormal(free - 0.14 / free.shape[1] ** 0.5 * steps[1])
        return Spheres(self.norm, centres, self.signs, free)

    def take(self, chosen: IntArray) -> "Spheres":
        return Spheres(self.norm, self.centres[chosen], self.signs[chosen], self.free)

    def score(self, offsets: FloatArray, intersection: bool, origin: FloatArray, unit: float) -> Score:
        centres, signs = (to_numpy(values).astype(np.float64) for values in (self.centres, self.signs))
        # The Lipschitz constant rests on orthonormality, so it is restored in float64.
        free = None if self.free is None else orthonormal(to_numpy(self.free).astype(np.float64))
        return Balls(centres * unit + origin, signs * offsets * unit, signs, intersection, free)


def orthonormal(rows: Array) -> Array:
    """The nearest orthonormal rows, (R R')^(-1/2) R. Unlike QR, it never flips a row's sign."""
    values, vectors = namespace(rows).linalg.eigh(rows @ rows.T)
    return ((vectors * values**-0.5) @ vectors.T) @ rows
