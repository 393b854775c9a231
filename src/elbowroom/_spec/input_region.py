"""The `InputRegion`: a convex set that holds every allowed step up to some length. Proofs cover it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize

from elbowroom._arrays import Array, FloatArray, like, namespace, to_numpy
from elbowroom._norm import Norm
from elbowroom._norm.ascent import greatest_gain
from elbowroom._spec.perturbation import Perturbation

_ROUNDS = 3  # of Newton's method. Any number is sound, and after these the bound is all but exact.
_OVERSTEPPING_PRICE = 1e3
_SLACK = 1e-12  # more than float64 loses in measuring a step


@dataclass(frozen=True, eq=False)
class InputRegion:
    """The points x + unit * s with ||s||_p <= radius and lower <= s <= upper.

    Features lie along the last axis. `lower` and `upper` are finite, and with more axes they are many boxes.
    """

    norm: Norm
    radius: float
    unit: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(perturbation: Perturbation, x: FloatArray, radius: float) -> "InputRegion":
        """For one row. Whole steps count as continuous, and so do the swaps that the radius pays for."""
        unit = perturbation.from_units(np.ones_like(x))
        lower, upper = perturbation.limits(x)
        lower = np.minimum(lower - x, 0)
        upper = np.maximum(upper - x, 0)
        for steps in perturbation.swaps(x):
            price = perturbation.length(steps).min()
            if price <= radius:
                unit[steps.any(axis=0)] = perturbation.norm.length(steps).max() / price
                lower = np.minimum(lower, steps.min(axis=0))
                upper = np.maximum(upper, steps.max(axis=0))
        lower = np.maximum(lower / unit, -radius)
        upper = np.minimum(upper / unit, radius)
        return InputRegion(perturbation.norm, radius, unit, lower, upper)

    @staticmethod
    def longest_step(perturbation: Perturbation, x: FloatArray) -> float:
        """A length that no allowed step from this row exceeds. It is inf without bounds."""
        whole = InputRegion.of(perturbation, x, math.inf)
        swaps = [perturbation.length(steps).max() for steps in perturbation.swaps(x)]
        sizes = np.append(np.maximum(-whole.lower, whole.upper), swaps)
        return float(perturbation.norm.length(sizes)) if np.isfinite(sizes).all() else math.inf

    def beside(self, other: Array) -> "InputRegion":
        """The same on another array's device, and in its precision."""
        unit, lower, upper = (like(values, other) for values in (self.unit, self.lower, self.upper))
        return InputRegion(self.norm, self.radius, unit, lower, upper)

    def along(self, features: Any) -> "InputRegion":
        """Its shadow on some of the features."""
        return InputRegion(
            self.norm, self.radius, self.unit[features], self.lower[features], self.upper[features]
        )

    def within(self, lower: Array, upper: Array) -> "InputRegion":
        """Its parts inside some smaller boxes, which need not hold the row."""
        return replace(self, lower=lower, upper=upper)

    @property
    def n_movable(self) -> int:
        """How many features have any room, in a region of one box."""
        return int((self.lower < self.upper).sum())

    @property
    def is_empty(self) -> Array:
        """For each box, whether it lies outside the ball."""
        return self.norm.length(self._nearest) > self.radius * (1 + _SLACK)

    def least(self, w: Array) -> tuple[Array, Array]:
        """A lower bound on w.s for each row of `w`, and a step in the region that all but attains it."""
        xp = namespace(w)
        if self.norm.p == math.inf:
            middle, half_width = self._box
            step = xp.sign(w)
            step *= -half_width
            step += middle
            return xp.sum(w * step, axis=-1), step
        if self.lower.ndim == 1:
            return self._least_around_the_row(w)
        radius, down, up = self._ball
        step, gain = greatest_gain(self.norm, w, up, down, _ROUNDS)  # for the step's opposite
        step *= -radius
        step += self._nearest
        step *= self.radius / xp.clip(self.norm.length(step), self.radius, None)[..., None]
        return xp.sum(w * self._nearest, axis=-1) - radius[..., 0] * gain, step

    def _least_around_the_row(self, w: Array) -> tuple[Array, Array]:
        xp = namespace(w)
        (used,) = xp.nonzero(xp.sum(xp.abs(w), axis=tuple(range(w.ndim - 1))))
        if 0 < len(used) < w.shape[-1] / 2:  # as under a few neighbouring units of a convolution
            step = xp.zeros_like(w)
            least, step[..., used] = self.along(used).least(w[..., used])
            return least, step
        down, up = -self.lower / self.radius, self.upper / self.radius
        opposite, gain = greatest_gain(self.norm, w, up, down, _ROUNDS)
        return -self.radius * gain, -self.radius * opposite

    def greatest_size(self, w: Array) -> Array:
        """An upper bound on w.|s| for each row of `w`, which is nowhere negative."""
        room = namespace(w).maximum(-self.lower, self.upper) / self.radius
        return self.radius * greatest_gain(self.norm, w, room, room, _ROUNDS)[1]

    def reach(self, w: Array) -> tuple[Array, Array]:
        """Bounds on how far w.s can fall and rise, where the limits are shaped like `w` or like its rows."""
        down, up = -self.lower / self.radius, self.upper / self.radius
        fall = greatest_gain(self.norm, w, up, down, _ROUNDS)[1]
        rise = greatest_gain(self.norm, w, down, up, _ROUNDS)[1]
        return self.radius * fall, self.radius * rise

    @cached_property
    def _box(self) -> tuple[Array, Array]:
        return (self.lower + self.upper) / 2, (self.upper - self.lower) / 2

    @cached_property
    def _nearest(self) -> Array:
        """Each box's point nearest to the row."""
        xp = namespace(self.lower)
        return xp.clip(self.lower, 0, None) + xp.clip(self.upper, None, 0)

    @cached_property
    def _ball(self) -> tuple[Array, Array, Array]:
        """The radius that is left at the nearest point n, and the room below and above n as shares of it.

        Every step in a box moves away from the row, so ||s - n||^p <= radius^p - ||n||^p.
        """
        xp, p = namespace(self.lower), self.norm.p
        spent = (self.norm.length(self._nearest)[..., None] / self.radius) ** p
        radius = self.radius * (xp.clip(1 - spent, 0, None) + _SLACK) ** (1 / p)
        down = xp.clip((self._nearest - self.lower) / radius, None, 1)
        up = xp.clip((self.upper - self._nearest) / radius, None, 1)
        return radius, down, up

    @property
    def is_polytope(self) -> bool:
        return self.norm.p in (1, math.inf)

    def shortest(self, faces: FloatArray, limits: FloatArray) -> tuple[FloatArray, float, FloatArray] | None:
        """The shortest s in the box with faces @ s <= limits, its length, and each face's multiplier.

        It is a linear program, for a region that `is_polytope`. The faces may be overstepped at a high price,
        so that there are multipliers even where there is no such step. The length is then inf.
        """
        d = len(self.lower)
        # The variables are each feature's rise, each feature's fall, the length, and the overstepping.
        sums = np.ones((1, d)) if self.norm.p == 1 else np.eye(d)
        on_faces = np.column_stack([faces, -faces, np.zeros(len(faces)), -self.norm.dual.length(faces)])
        on_length = np.column_stack([sums, sums, -np.ones(len(sums)), np.zeros(len(sums))])
        most = np.concatenate([to_numpy(self.upper), -to_numpy(self.lower), [np.inf, np.inf]])
        found = optimize.linprog(
            np.append(np.zeros(2 * d), [1, _OVERSTEPPING_PRICE]),
            np.vstack([on_faces, on_length]),
            np.pad(limits, (0, len(sums))),
            bounds=np.column_stack([np.zeros_like(most), most]),
        )
        if not found.success:
            return None
        rise, fall, (length, overstepping) = np.split(found.x, [d, 2 * d])
        return rise - fall, math.inf if overstepping > 0 else length, -found.ineqlin.marginals[: len(faces)]
