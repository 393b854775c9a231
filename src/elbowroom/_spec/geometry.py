"""The allowed points around a row, worked out on one device. What is None costs no time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, like, namespace
from elbowroom._data import Bounds
from elbowroom._spec.rules import Rules

WHOLE = 1e-3  # a limit this share of a step short of a whole one still allows it, as rounding made it short


@dataclass(frozen=True, eq=False)
class Geometry:
    box: tuple[Array, Array] | None = None
    fixed: Array = None
    empty: float | None = None
    step: Array = None
    unit: Array = None
    weight: Array = None  # 1 / unit, and 0 in the columns of a choice
    reach: Array = 1.0  # unit, and 0 where a feature is fixed
    choices: tuple[tuple[Array, Array, float], ...] = ()

    @staticmethod
    def of(bounds: Bounds | None, rules: Rules | None, device: Device, dtype: np.dtype[Any]) -> "Geometry":
        def put(values: Any) -> Array:
            return device.put(values.astype(np.promote_types(dtype, np.float32)))

        box = None if bounds is None else (*map(put, _representable(bounds, dtype)),)
        if rules is None:
            return Geometry(box)
        movable, step, weight = rules.movable, rules.step * rules.movable, 1 / rules.unit
        for choice in rules.choices:
            weight[choice.columns] = 0
        return Geometry(
            box,
            fixed=None if movable.all() and rules.empty is None else device.put(~movable),
            empty=rules.empty,
            step=put(step) if step.any() else None,
            unit=None if (rules.unit == 1).all() else put(rules.unit),
            weight=None if (weight == 1).all() else put(weight),
            reach=put(rules.unit * movable),
            choices=tuple((device.put(c.columns), put(c.options), c.price) for c in rules.choices),
        )

    def sizes(self, steps: Array) -> Array:
        xp = namespace(steps)
        # A whole step is freed of the rounding in point - x, and of a limit's. Any other keeps its size.
        sizes = self._whole(steps, lambda n: xp.where(xp.abs(n - xp.round(n)) < 2 * WHOLE, xp.round(n), n))
        sizes = sizes if self.weight is None else sizes * self.weight
        swapped = [price * like(xp.any(steps[..., at] != 0, axis=-1), steps) for at, _, price in self.choices]
        return xp.concat([sizes, xp.stack(swapped, axis=-1)], axis=-1) if swapped else sizes

    def limits(self, x: Array) -> tuple[Array, Array] | None:
        """Each broadcasts against x."""
        xp, ends = namespace(x), self.box
        if ends is not None and self.step is not None:
            below = self._whole(x - ends[0], lambda n: xp.floor(n + WHOLE))
            above = self._whole(ends[1] - x, lambda n: xp.floor(n + WHOLE))
            lower, upper = xp.maximum(x - below, ends[0]), xp.minimum(x + above, ends[1])
            ends = xp.where(self.step > 0, lower, ends[0]), xp.where(self.step > 0, upper, ends[1])
        if self.fixed is None:
            return ends
        fixed = self.fixed if self.empty is None else self.fixed | (x == self.empty)
        lower, upper = ends or (-xp.inf, xp.inf)
        return xp.where(fixed, x, lower), xp.where(fixed, x, upper)

    def room(self, x: Array) -> tuple[Array, ...]:
        """How many units each feature may fall and rise; nothing if there is no limit."""
        if (ends := self.limits(x)) is None:
            return ()
        xp = namespace(x)
        room = xp.clip(ends[0] - x, None, 0), xp.clip(ends[1] - x, 0, None)
        return room if self.unit is None else (room[0] / self.unit, room[1] / self.unit)

    def nearest(self, x: Array, points: Array) -> Array:
        xp = namespace(points)
        if self.empty is not None:  # a point taken from another row must not bring its gaps along
            points = xp.where(points == self.empty, x, points)
        if self.step is not None:
            points = xp.where(self.step > 0, x + self._whole(points - x, xp.round), points)
        ends = self.limits(x)
        return points if ends is None else xp.minimum(xp.maximum(points, ends[0]), ends[1])

    def with_categories(self, x: Array, points: Array, allowed: Array) -> Array:
        """`allowed`, with each category that is nearest to the points'."""
        xp = namespace(points)
        for columns, options, _ in self.choices:
            start = x[..., columns]
            own, nearest = (_nearest_option(values, options) for values in (start, points[..., columns]))
            present = xp.all(xp.abs(start - options[own]) <= 1e-6 * xp.abs(options[own]), axis=-1)
            swapped = present & (nearest != own)
            allowed = xp.asarray(allowed, copy=True)
            allowed[..., columns] = xp.where(swapped[..., None], options[nearest], start)
        return allowed

    def _whole(self, changes: Array, rounding: Any) -> Array:
        """The changes in whole steps, where a feature has any."""
        if self.step is None:
            return changes
        xp = namespace(changes)
        step = xp.where(self.step > 0, self.step, 1)
        return xp.where(self.step > 0, rounding(changes / step) * step, changes)


def _nearest_option(values: Array, options: Array) -> Array:
    """For (..., columns) values. One column may have very many options, so those are bisected."""
    xp = namespace(values)
    if options.shape[1] > 1:
        return xp.argmin(xp.sum(xp.abs(values[..., None, :] - options), axis=-1), axis=-1)
    order = xp.argsort(options[:, 0])
    ordered = options[order, 0]
    return order[xp.searchsorted((ordered[1:] + ordered[:-1]) / 2, xp.asarray(values[..., 0], copy=True))]


def _representable(bounds: Bounds, dtype: np.dtype[Any]) -> tuple[FloatArray, FloatArray]:
    """The bounds moved inwards to values of `dtype`, so that rounding a point keeps it inside them."""
    with np.errstate(over="ignore"):
        lower, upper = bounds.lower.astype(dtype), bounds.upper.astype(dtype)
        lower = np.where(lower < bounds.lower, np.nextafter(lower, dtype.type(np.inf)), lower)
        upper = np.where(upper > bounds.upper, np.nextafter(upper, dtype.type(-np.inf)), upper)
    return np.minimum(lower, upper), upper
