"""What a perturbation allows each column at one budget."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._norm import Norm
from elbowroom._spec.perturbation import Perturbation

_WIDENING = 1 + 1e-9  # the ball is closed, however its radius was rounded
_SHORT_STEP = 1e-6  # a radius this share of a step short of a whole one still allows it


@dataclass(frozen=True, eq=False)
class Allowance:
    """Outside the `swapped` columns, every allowed step is radius * s with ||s||_p <= 1, and fits `room`."""

    perturbation: Perturbation
    radius: FloatArray  # the budget in each column's unit; 0 where the column is fixed
    farthest: FloatArray  # how far each can go alone, which whole steps may keep below the radius
    swapped: BoolArray  # the categories that the budget can change

    @staticmethod
    def of(perturbation: Perturbation, budget: float, n_features: int) -> "Allowance":
        rules = perturbation.rules
        radius = np.full(n_features, budget * _WIDENING)
        swapped = np.zeros(n_features, bool)
        if rules is None:
            return Allowance(perturbation, radius, radius, swapped)
        for choice in rules.choices:
            swapped[choice.columns] = choice.price <= budget * _WIDENING
        radius *= rules.unit * rules.movable
        stepped = rules.step > 0
        n_steps = np.floor(radius / np.where(stepped, rules.step, 1) + _SHORT_STEP)
        farthest = np.where(stepped, n_steps * rules.step * _WIDENING, radius)
        radius = np.where(farthest > 0, np.maximum(radius, farthest), 0)
        return Allowance(perturbation, radius, farthest, swapped)

    @property
    def norm(self) -> Norm:
        return self.perturbation.norm

    @property
    def is_ball(self) -> bool:
        """Whether the norm alone limits a step."""
        box, rules = self.perturbation.bounds, self.perturbation.rules
        boxed = box is not None and (np.isfinite(box.lower).any() or np.isfinite(box.upper).any())
        has_gaps = rules is not None and rules.empty is not None
        return not (boxed or has_gaps or (self.farthest < self.radius).any())

    def room(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """How far each cell of these rows can fall, and rise."""
        lower, upper = self.perturbation.limits(x)
        return np.clip(x - lower, 0, self.farthest), np.clip(upper - x, 0, self.farthest)

    def room_in_radii(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The same as shares of the radius: the limits on s."""
        radius = np.where(self.radius > 0, self.radius, np.inf)
        fall, rise = self.room(x)
        return fall / radius, rise / radius
