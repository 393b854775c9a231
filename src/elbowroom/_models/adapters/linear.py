"""Plain weights as a model."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arrays import Array, Device, FloatArray, to_numpy
from elbowroom._errors import InputError
from elbowroom._models.backend import Backend


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The classifier with scores `x @ weights.T + intercept`.

    Attributes:
        weights: (classes, features), or (features,) for a binary model that predicts its second class
            where the score is positive.
        intercept: One number, or one for each class.
        classes: The labels; 0, 1, 2... by default.

    >>> from elbowroom import adversarial_distance
    >>> model = LinearModel([3.0, -4.0], classes=["no", "yes"])
    >>> adversarial_distance(model, [[2.0, -1.0]]).predicted.tolist()
    ['yes']
    """

    weights: Any
    intercept: Any = 0.0
    classes: Any = field(default=None, kw_only=True)


class LinearBackend(Backend):
    name = "linear model"
    batch_values = 2**22

    def __init__(self, model: LinearModel, device: Device | None = None) -> None:
        weights = np.atleast_2d(to_numpy(model.weights)).astype(np.float64)
        intercept = to_numpy(model.intercept).astype(np.float64).ravel()
        self._model = model
        self._weights = weights.reshape(len(weights), -1)
        n_classes = max(2, len(weights))
        self.classes = None if model.classes is None else np.asarray(model.classes)
        classes_fit = self.classes is None or len(self.classes) == n_classes
        if intercept.size not in (1, len(weights)) or not classes_fit:
            raise InputError(
                f"The weights have shape {weights.shape}, for {n_classes} classes, but the intercept or the "
                "classes have another length. Weights are (classes, features)."
            )
        if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
            raise InputError("The weights or the intercept hold NaN or inf, but must be finite.")
        self._intercept = np.broadcast_to(intercept, len(weights))
        self.input_shape = self._weights.shape[1:]
        self.threshold = 0.0 if len(weights) == 1 else None
        self.device = device or Device()
        self.takes_tensors = self.device.name is not None
        self._on_device = self.device.put(self._weights.T), self.device.put(self._intercept)

    def forward(self, x: Array) -> Array:
        weights, intercept = self._on_device
        return (self.device.put(x).double() if self.takes_tensors else x) @ weights + intercept

    def on(self, device: Device) -> Backend:
        moved = LinearBackend(self._model, device)
        moved.name = self.name
        return moved

    def linear(self) -> tuple[FloatArray, FloatArray]:
        return self._weights, self._intercept


def from_file(path: Path) -> Backend:
    with np.load(path) as saved:
        name = next((name for name in ("weights", "coef") if name in saved), None)
        if name is None:
            raise InputError(
                f"{path.name} holds {', '.join(list(saved)[:6])}, but a linear model needs `weights` (or "
                "`coef`), and may have `intercept` and `classes`."
            )
        return LinearBackend(
            LinearModel(saved[name], saved.get("intercept", 0.0), classes=saved.get("classes"))
        )
