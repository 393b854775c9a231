"""Noise under feature rules: the model as a function of one row's movable numbers, in their units.

Every method then works as it does without rules, and nothing else in the row can change.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, LabelArray, like, namespace
from elbowroom._data import Bounds
from elbowroom._measure.noise.distributions import Distribution
from elbowroom._measure.noise.settings import Settings
from elbowroom._models import Classifier, Differentiable, Linear
from elbowroom._spec import Cotangent
from elbowroom._spec.space import movable_cells


class Local(NamedTuple):
    """One row's problem, in the coordinates that its noise moves."""

    model: Classifier
    x: FloatArray
    noise: Distribution | None  # None where it is undefined, or the row has nothing to move
    settings: Settings
    whole: Callable[[Array], Array]  # from such points to the data's rows
    slopes: Callable[[Array], Array]  # from gradients in the data's features to gradients in these


def localized(model: Classifier, row: FloatArray, settings: Settings) -> Local:
    rules, free = settings.rules, movable_cells(settings.rules, row)
    if rules is None or (free.all() and (rules.unit == 1).all()):
        return Local(model, row, settings.noise.at(row), settings, _same, _same)
    unit, box = rules.unit[free], settings.bounds

    def among_free() -> Settings:
        ends = (
            () if box is None else (np.broadcast_to(e, len(row))[free] / unit for e in (box.lower, box.upper))
        )
        shape = settings.shape if free.all() else (len(unit),)
        return replace(settings, rules=None, shape=shape, bounds=box and Bounds(*ends))

    kind = _Linear if isinstance(model, Linear) else _Smooth if isinstance(model, Differentiable) else _Labels
    part = kind(model, row, free, unit)
    noise = settings.noise._among(row, free) if free.any() else None
    # Rows with the same empty cells share what is worked out from a linear model's weights.
    return Local(
        part, part.x, noise, settings.once(free.tobytes().hex(), among_free), part.whole, part.slopes
    )


def _same(x: Array) -> Array:
    return x


class _Labels(Classifier):
    def __init__(self, model: Classifier, row: FloatArray, free: BoolArray, unit: FloatArray) -> None:
        self._model, self._row, self._at, self._unit = model, row, np.flatnonzero(free), unit
        self.name, self.dtype, self.device, self.x = model.name, model.dtype, model.device, row[free] / unit

    def whole(self, x: Array) -> Array:
        xp = namespace(x)
        rows = xp.tile(like(self._row, x), (len(x), 1))
        rows[:, like(self._at, x, xp.int64)] = x * like(self._unit, x)
        return rows

    def slopes(self, gradient: Array) -> Array:
        return gradient[..., like(self._at, gradient, namespace(gradient).int64)] * like(self._unit, gradient)

    def predict(self, x: Array) -> Array:
        return self._model.predict(self.whole(x))

    def decode(self, codes: Array) -> LabelArray:
        return self._model.decode(codes)

    def fingerprint(self) -> str:
        return self._model.fingerprint()

    def truths(self, predicted: LabelArray, labels: LabelArray) -> LabelArray | None:
        return self._model.truths(predicted, labels)


class _Smooth(_Labels, Differentiable):
    _model: Differentiable

    def scores(self, x: Array) -> Array:
        return self._model.scores(self.whole(x))

    def gradient(self, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        scores, gradient = self._model.gradient(self.whole(x), cotangent)
        return scores, self.slopes(gradient)


class _Linear(_Smooth, Linear):
    def __init__(self, model: Classifier, row: FloatArray, free: BoolArray, unit: FloatArray) -> None:
        assert isinstance(model, Linear)
        super().__init__(model, row, free, unit)
        self.weights, self.levels = self.slopes(model.weights), {}
        self.intercept = model.scores(row[None])[0] - self.weights @ self.x
