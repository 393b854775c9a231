"""The `Perturbation`: attacks and proofs ask it, and know nothing of its constraints themselves."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, IntArray, namespace
from elbowroom._data import Bounds
from elbowroom._norm import Norm
from elbowroom._norm.ascent import ascent_step
from elbowroom._norm.projection import least_step
from elbowroom._spec.geometry import WHOLE, Geometry
from elbowroom._spec.rules import Rules

_ROUNDING = 1e-9  # of a step: more than float64 loses in counting them


@dataclass(frozen=True, eq=False)
class Perturbation:
    """The changes that are allowed, and how they are measured.

    Features lie along the last axis, and `x` broadcasts against the points or steps that start from it.
    """

    norm: Norm
    bounds: Bounds | None = None
    rules: Rules | None = None
    placed: Geometry | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.placed is None:
            object.__setattr__(
                self, "placed", Geometry.of(self.bounds, self.rules, Device(), np.dtype(float))
            )

    @property
    def geometry(self) -> Geometry:
        assert self.placed is not None
        return self.placed

    def on(self, device: Device, dtype: np.dtype[Any]) -> "Perturbation":
        """For arrays on `device`, whose points must stay allowed once a model rounds them to `dtype`."""
        return replace(self, placed=Geometry.of(self.bounds, self.rules, device, dtype))

    @property
    def stepped(self) -> bool:
        """Whether some feature moves by whole steps."""
        return self.geometry.step is not None

    @property
    def discrete(self) -> bool:
        """Whether the allowed points are not convex: there are whole steps or swaps."""
        return self.stepped or bool(self.geometry.choices)

    def simplified(self, *, steps: bool) -> "Perturbation":
        """The perturbation without swaps, and with or without its whole steps, for host arrays."""
        if self.rules is None:
            return self
        rules = replace(self.rules, frozen=~self.rules.movable, step=self.rules.step * steps, choices=())
        return Perturbation(self.norm, self.bounds, rules)

    def from_units(self, steps: Array, power: int = 1) -> Array:
        """Steps that are counted in the features' units, as changes of their values; -1 goes back.

        A search takes its random directions and its Euclidean lengths in units.
        """
        return steps if self.geometry.unit is None else steps * self.geometry.unit**power

    def n_movable(self, n_features: int) -> int:
        return n_features if self.rules is None else max(1, int(self.rules.movable.sum()))

    def sizes(self, steps: Array) -> Array:
        """What the norm is taken of: each feature's change in its unit, then the price of each swap."""
        return self.geometry.sizes(steps)

    def sizes_of(self, features: IntArray, changes: FloatArray) -> FloatArray:
        """The sizes of changes to single features."""
        return changes if self.rules is None else changes / self.rules.unit[features]

    def step_sizes(self, n_features: int) -> FloatArray:
        """The size of each feature's whole step; 0 where it has none."""
        if self.rules is None:
            return np.zeros(n_features)
        return np.where(self.rules.movable, self.rules.step / self.rules.unit, 0)

    def length(self, steps: Array) -> Array:
        return self.norm.length(self.sizes(steps))

    def l2_length(self, steps: Array) -> Array:
        """The Euclidean length in the features' units, by which a search sizes its random moves."""
        return Norm(2).length(self.from_units(steps, -1))

    def gain(self, w: Array) -> Array:
        """The most that w.s gains from a step of length 1 without a swap, were there no bounds."""
        return self.norm.dual.length(w * self.geometry.reach)

    def limits(self, x: Array) -> tuple[Array, Array]:
        """The least and the greatest value that each feature may take without a swap, shaped like `x`."""
        xp = namespace(x)
        lower, upper = self.geometry.limits(x) or (-xp.inf, xp.inf)
        return xp.zeros_like(x) + lower, xp.zeros_like(x) + upper

    def project(self, x: Array, points: Array, *, swaps: bool = False) -> Array:
        """The nearest allowed points. They keep the row's categories, unless `swaps` is set."""
        nearest = self.geometry.nearest(x, points)
        return self.geometry.with_categories(x, points, nearest) if swaps else nearest

    def least_step(self, x: Array, w: Array, gap: Array) -> tuple[Array, Array]:
        """The shortest steps s inside the limits with w.s >= gap, and whether there is one.

        Like `ascend`, it takes whole steps for continuous ones, and makes no swap.
        """
        room, scaled = self.geometry.room(x), self.from_units
        steps, reached = least_step(self.norm, scaled(w), gap, *room)
        return scaled(steps), reached

    def ascend(self, x: Array, steps: Array, w: Array, radius: Array, size: float) -> Array:
        """The steps after a move up the slope w by `size` diameters, kept within `radius` and the limits."""
        scaled, room = self.from_units, self.geometry.room(x)
        return scaled(ascent_step(self.norm, scaled(steps, -1), scaled(w), radius, size, *room))

    def least_change(self) -> float:
        """The length of the shortest change that is allowed; 0 if some feature is continuous."""
        if self.rules is None:
            return 0.0
        steps = (self.rules.step / self.rules.unit)[self.rules.movable]
        return float(min([*steps, *(choice.price for choice in self.rules.choices)]))

    def least_length(self, lengths: FloatArray) -> FloatArray:
        """The least lengths from these on that a step can have: under l-inf, whole steps allow only some."""
        if self.rules is None or self.norm.q != 1 or not self.discrete:
            return lengths
        grains = np.unique((self.rules.step / self.rules.unit)[self.rules.movable])
        if 0 in grains:
            return lengths
        below, prices = lengths[:, None] * (1 - 1e-9), np.array([c.price for c in self.rules.choices])
        options = np.hstack([np.ceil(below / grains) * grains, np.where(prices >= below, prices, np.inf)])
        return np.where(lengths > 0, np.maximum(lengths, options.min(axis=1)), 0)

    def cheapest(
        self, x: FloatArray, features: IntArray, low: Any, high: Any
    ) -> tuple[FloatArray, FloatArray]:
        """For one row: each feature's nearest allowed value in [low, high] without a swap, and its size.

        The size is inf where there is no such value.
        """
        start, (lower, upper) = x[features], (limit[features] for limit in self.limits(x))
        values, unit = np.clip(start, low, high), 1.0 if self.rules is None else self.rules.unit[features]
        sizes = np.abs(values - start)
        if self.rules is not None and self.stepped:
            step = self.rules.step[features]
            grain = np.where(step > 0, step, 1) * np.where(values < start, -1, 1)
            with np.errstate(invalid="ignore"):
                # Counting from below keeps a value that lies on the interval's end, whatever the rounding.
                whole = start + np.maximum(np.ceil((values - start) / grain) - 1, 0) * grain
                whole = np.where((whole < low) | (whole > high), whole + grain, whole)
                # A last step that a limit cuts a little short ends there, and still costs a whole one.
                cut = np.abs((ended := np.clip(whole, lower, upper)) - whole)
            sizes = np.where(step > 0, np.abs(whole - start), sizes)
            whole = np.where((step * _ROUNDING < cut) & (cut <= step * WHOLE), ended, whole)
            values = np.where(step > 0, whole, values)
            lower, upper = lower - step * _ROUNDING, upper + step * _ROUNDING
        allowed = (np.maximum(low, lower) <= values) & (values <= np.minimum(high, upper))
        return values, np.where(allowed, sizes / unit, np.inf)

    def onward(self, x: FloatArray, point: FloatArray, features: IntArray, values: FloatArray) -> FloatArray:
        """For one row: each feature's first allowed value at or past `values`, seen from `point`.

        Where there is none, it is the last before them.
        """
        if self.rules is not None and self.stepped:
            grain = self.rules.step[features] * np.where(values < point[features], -1, 1)
            whole = np.ceil((values - x[features]) / np.where(grain == 0, 1, grain) - 1e-9) * grain
            values = np.where(grain == 0, values, x[features] + whole)
        return np.clip(values, *(limit[features] for limit in self.limits(x)))

    def swaps(self, x: FloatArray) -> list[FloatArray]:
        """For one row and each of its categories that may change, the (others, features) steps that do so."""
        found = []
        for choice in () if self.rules is None else self.rules.choices:
            present = np.isclose(choice.options, x[choice.columns], rtol=1e-6, atol=0).all(axis=1)
            if present.any() and not present.all():
                found.append(np.zeros((int(np.sum(~present)), len(x))))
                found[-1][:, choice.columns] = choice.options[~present] - x[choice.columns]
        return found

    def cheapest_swap(self, x: FloatArray) -> float:
        """For one row, the least length of a swap; inf if it has none."""
        return min((float(self.length(steps[0])) for steps in self.swaps(x)), default=np.inf)
