"""Half spaces, balls and cones with parameters that can be learned, and their gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from elbowroom._arrays import Array, FloatArray, IntArray, namespace, to_numpy, unit
from elbowroom._limits.concentration.regions.scores import Balls, HalfSpace, HalfSpaces, Score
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
    """sign_j ||x - c_j||_p."""

    norm: Norm
    centres: Array
    signs: Array

    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        lengths, signs = distances(self.norm, self.centres, x), self.signs[:, None]
        return signs * lengths, lambda outer: [
            distance_gradient(self.norm, self.centres, x, lengths, signs * outer)
        ]

    def slope(self, x: Array) -> Array:
        return self.signs[0] * self.norm.dual.steepest(x - self.centres[:1])

    def moved(self, steps: list[Array]) -> "Spheres":
        return Spheres(self.norm, self.centres - 0.25 * steps[0], self.signs)

    def take(self, chosen: IntArray) -> "Spheres":
        return Spheres(self.norm, self.centres[chosen], self.signs[chosen])

    def score(self, offsets: FloatArray, intersection: bool, origin: FloatArray, unit: float) -> Score:
        centres, signs = (to_numpy(values).astype(np.float64) for values in (self.centres, self.signs))
        return Balls(centres * unit + origin, signs * offsets * unit, signs, intersection)


@dataclass(frozen=True)
class Cones(Units):
    """(|Pc_j| |P(x - c_j)| - Fc_j.Fx) / |c_j| under l2. P leaves out `free`, the orthonormal rows of F.

    At the origin a cone has the slope of the ball around c_j, whatever F is. So a turn of F changes only
    how it bends, and does not undo what c_j has learned.
    """

    norm: Norm
    centres: Array
    free: Array

    def _parts(self) -> tuple[Array, Array, Array]:
        """Fc, Pc and its length."""
        lean = self.centres @ self.free.T
        across = self.centres - lean @ self.free
        return lean, across, self.norm.length(across)[:, None] + 1e-6

    def __call__(self, x: Array) -> tuple[Array, Pullback]:
        xp, centres, free = namespace(x), self.centres, self.free
        lean, across, away = self._parts()
        n = centres.shape[0]
        products = xp.concat([across, free]) @ x.T
        along = products[n:]
        size = self.norm.length(centres)[:, None] + 1e-6
        squares = xp.vecdot(x, x) - xp.sum(along * along, axis=0) + away * away - 2 * products[:n]
        lengths = xp.sqrt(xp.abs(squares)) + 1e-6
        values = (away * lengths - lean @ along) / size

        def pullback(outer: Array) -> list[Array]:
            outer = outer / size
            pull = outer * away / lengths
            both = xp.sum(pull + outer * lengths / away, axis=1)[:, None]
            sums = xp.concat([pull, along * xp.sum(pull, axis=0) + lean.T @ (outer - pull)]) @ x
            shift = both * across - self._across(sums[:n]) - (outer @ along.T) @ free
            turn = (along @ (pull - outer).T - (both * lean).T) @ centres - sums[n:]
            return [shift - xp.vecdot(outer, values)[:, None] * centres / size, self._across(turn)]

        return values, pullback

    def _across(self, x: Array) -> Array:
        return x - (x @ self.free.T) @ self.free

    def slope(self, x: Array) -> Array:
        lean, _, away = self._parts()
        return unit(away[:1] * unit(self._across(x - self.centres[:1])) - lean[:1] @ self.free)

    def moved(self, steps: list[Array]) -> "Cones":
        # A far centre must move further to turn the slope as much, and levers each turn of F.
        width = self.free.shape[1] ** 0.5
        far = namespace(self.free).clip(self.norm.length(self.centres[:1]) / width, 1, None)
        free = orthonormal(self.free - 0.14 / (width * far**0.5) * steps[1])
        return Cones(self.norm, self.centres - 0.25 * far * steps[0], free)

    def take(self, chosen: IntArray) -> "Cones":
        return Cones(self.norm, self.centres[chosen], self.free)

    def score(self, offsets: FloatArray, intersection: bool, origin: FloatArray, unit: float) -> Score:
        lean, across, away, free = (to_numpy(each).astype(np.float64) for each in (*self._parts(), self.free))
        # The Lipschitz constant rests on orthonormality, so it is restored in float64.
        shape = intersection, orthonormal(free), -lean / away
        return Balls(across * unit + origin, offsets * unit, np.ones(len(lean)), *shape)


def orthonormal(rows: Array) -> Array:
    """The nearest orthonormal rows, (R R')^(-1/2) R. Unlike QR, it never flips a row's sign."""
    values, vectors = namespace(rows).linalg.eigh(rows @ rows.T)
    return ((vectors * values**-0.5) @ vectors.T) @ rows
