"""What a perturbation allows each column at one budget."""

from dataclasses import dataclass

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray
from elbowroom._spec import Perturbation

_CLOSED = 1 + 1e-9  # the ball is closed, however its radius was rounded
_WHOLE = 1e-6  # a radius this share of a step short of a whole one still allows it


@dataclass(frozen=True, eq=False)
class Allowance:
    """Outside the `swapped` columns, every allowed step is radius * s with ||s||_p <= 1, and fits `room`."""

    perturbation: Perturbation
    radius: FloatArray  # the budget in each column's unit; 0 where the column is fixed
    farthest: FloatArray  # how far each can go alone, which whole steps may keep below the radius
    swapped: BoolArray  # the categories that the budget can change, which no classifier here reads

    @staticmethod
    def of(perturbation: Perturbation, budget: float, n_features: int) -> "Allowance":
        radius, swapped = np.full(n_features, budget * _CLOSED), np.zeros(n_features, bool)
        if (rules := perturbation.rules) is None:
            return Allowance(perturbation, radius, radius, swapped)
        for choice in rules.choices:
            swapped[choice.columns] = choice.price <= budget * _CLOSED
        radius *= rules.unit * rules.movable
        whole = np.floor(radius / np.where(rules.step > 0, rules.step, 1) + _WHOLE) * rules.step * _CLOSED
        farthest = np.where(rules.step > 0, whole, radius)
        return Allowance(
            perturbation, np.where(farthest > 0, np.maximum(radius, farthest), 0), farthest, swapped
        )

    @property
    def is_ball(self) -> bool:
        """Whether the norm alone limits a step."""
        box, rules = self.perturbation.bounds, self.perturbation.rules
        boxed = box is not None and (np.isfinite(box.lower).any() or np.isfinite(box.upper).any())
        return not (boxed or (rules is not None and rules.empty) or (self.farthest < self.radius).any())

    def room(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """How far each cell of these rows can fall, and rise."""
        lower, upper = self.perturbation.limits(x)
        return np.clip(x - lower, 0, self.farthest), np.clip(upper - x, 0, self.farthest)
