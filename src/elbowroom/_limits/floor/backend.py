"""A `FloorClassifier` as the measurements see it: scores, gradients, and weights where it is linear."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import Array, FloatArray, to_numpy
from elbowroom._data import EMPTY, Column, Kind, is_raw, rescaled
from elbowroom._models.backend import Backend, Pullback
from elbowroom._parallel import digest

if TYPE_CHECKING:
    from elbowroom._limits.floor.classifier import FloorClassifier


class FloorBackend(Backend):
    batch_values = 2**18

    def __init__(self, model: "FloorClassifier") -> None:
        self._model, self.name = model, f"floor classifier ({model.family})"
        self.classes, self.feature_names = model.classes, model.feature_names
        self.input_shape = model.sample_shape
        if model.class_names:
            self.class_names = [[model.class_names[label]] for label in model.classes.tolist()]
        self._weights = model.weights.reshape(model.intercept.size, -1).astype(float)

    def _rows(self, x: Any) -> FloatArray:
        """A model's input, back in the units of the training rows."""
        model = self._model
        if hasattr(x, "columns") or is_raw(model.columns):
            x = _coded(x, model.columns)
        x = np.array(x, float).reshape(len(x), -1)
        return rescaled(np.where(np.isnan(x), EMPTY, x), model.offset, model.spread)

    def _pieces(self, x: FloatArray) -> FloatArray:
        intercept = self._model.intercept
        return (self._model.encoding.apply(x) @ self._weights.T).reshape(-1, *intercept.shape) + intercept

    def forward(self, x: Array) -> Array:
        return self._pieces(self._rows(x)).max(axis=2)

    def gradients(self) -> Backend:
        return self

    def pullback(self, x: Array) -> tuple[Array, Pullback]:
        rows = self._rows(x)
        pieces = self._pieces(rows)

        def pull(weights: Array) -> Array:
            weights = to_numpy(weights)
            row, label = np.nonzero(weights)
            piece = label * pieces.shape[2] + pieces[row, label].argmax(axis=1)
            chosen = sparse.csr_array((weights[row, label], (row, piece)), (len(rows), len(self._weights)))
            return (chosen @ self._weights * self._model.encoding.slopes(rows)) @ self._to_columns

        return pieces.max(axis=2), pull

    @cached_property
    def _to_columns(self) -> Any:
        """(features, columns): adds each feature's slope to its column's, in raw units."""
        model, d = self._model, int(np.prod(self._model.sample_shape))
        column = model.encoding.column
        gain = np.ones(d) if model.spread is None else 1 / np.ravel(model.spread)
        return sparse.csr_array((gain[column], (np.arange(len(column)), column)), (len(column), d))

    def linear(self) -> tuple[FloatArray, FloatArray] | None:
        model = self._model
        if model.family not in ("constant", "linear") or is_raw(model.columns):
            return None
        weights = (self._weights / model.encoding.scale) @ self._to_columns
        return weights, self.forward(np.zeros((1, weights.shape[1])))[0]

    def digest(self) -> str:
        return digest(self._model.to_json())


def _coded(table: Any, columns: tuple[Column, ...] | None) -> FloatArray:
    """A frame or an array of cells as floats. A word that training did not meet gets the code -1."""
    import pandas as pd

    from elbowroom._data.frames import encoded

    frame = table if hasattr(table, "columns") else pd.DataFrame(table).infer_objects()
    result = []
    for j, name in enumerate(frame.columns):
        values, found = encoded(frame[name], str)
        if found.coded and not (columns and columns[j].coded) and found.kind is not Kind.BOOLEAN:
            raise TypeError(f"the column {name!r} has words, but it had numbers in training")
        if columns and columns[j].coded:
            codes, known = {level: code for code, level in enumerate(columns[j].levels)}, values != EMPTY
            distinct, place = np.unique(values[known], return_inverse=True)
            cells = [found.levels[int(v)] if found.coded else v for v in distinct.tolist()]
            values = np.where(known, 0.0, EMPTY)
            values[known] = np.array([codes.get(cell, -1) for cell in cells])[place]
        result.append(values)
    return np.stack(result, axis=1)
