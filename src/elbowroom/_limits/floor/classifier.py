"""The classifiers that the floor returns."""

import json
import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import Array, FloatArray, IntArray, LabelArray, to_numpy
from elbowroom._data import EMPTY, Column, Kind, as_dataset, is_raw, rescaled, with_gaps
from elbowroom._errors import ElbowroomWarning
from elbowroom._files import PathLike, atomic_write
from elbowroom._limits.floor.encoding import Encoding
from elbowroom._limits.floor.export import Exporter
from elbowroom._limits.rows import only_columns
from elbowroom._models import Scorer, bind
from elbowroom._models.backend import Backend, Pullback
from elbowroom._models.left_out import with_needed_columns
from elbowroom._parallel import digest
from elbowroom._results.records import Record
from elbowroom._style import count

_BATCH_VALUES = 2**18


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FloorClassifier(Record):
    """The class c with the greatest max over j of features(x) @ weights[c, j] + intercept[c, j].

    Calling it gives the class scores, and every measurement takes it as a model. `save` writes it as JSON,
    which `load_result` reads, and `to_onnx` for other programs.

    Attributes:
        family: "constant", "linear", "prototypes" or "smooth prototypes", on standardised features; or
            "thresholded linear" or "thresholded prototypes", on features of 0 and 1.
        classes: The labels, as the data had them.
        weights: (classes, pieces, features) whole numbers.
        intercept: (classes, pieces).
        encoding: How a row becomes features(x).
        sample_shape, feature_names, class_names, columns, offset, spread: The data's, so that it takes a
            table's raw words and values. The columns keep only the words that it reads.

    >>> from elbowroom import accuracy_floor
    >>> x = np.linspace(1, 3, 20)
    >>> result = accuracy_floor(np.r_[-x, x], ["low"] * 20 + ["high"] * 20, budget=0.5, effort=0.1)
    >>> result.classifiers[0].classes.tolist()
    ['high', 'low']
    """

    family: str
    classes: LabelArray
    encoding: Encoding
    weights: IntArray
    intercept: FloatArray
    sample_shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None
    class_names: tuple[str, ...] | None
    columns: tuple[Column, ...] | None
    offset: FloatArray | None
    spread: FloatArray | None

    def __repr__(self) -> str:
        n_classes, pieces, d = self.weights.shape
        return (
            f"FloorClassifier({self.family}: {pieces:,} for each of {n_classes} classes, "
            f"{count(d, 'feature')})"
        )

    def __call__(self, x: Any) -> FloatArray:
        """The scores, shaped (rows, classes), of rows as `predict` takes them."""
        x = only_columns(x, self.feature_names)
        with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):  # they concern budgets
            data = replace(with_gaps(with_needed_columns(as_dataset(x), [self])), labels=None)
        model = bind(self, data)
        assert isinstance(model, Scorer)
        return np.concatenate([model.scores(block) for _, block in data.blocks()])

    def predict(self, x: Any) -> LabelArray:
        """Classify rows.

        Args:
            x: An array, a frame or a `Dataset`. 8-bit images count as value / 255.

        Returns:
            A label for each row.

        >>> from elbowroom import accuracy_floor
        >>> x = np.linspace(1, 3, 20)
        >>> result = accuracy_floor(np.r_[-x, x], ["low"] * 20 + ["high"] * 20, budget=0.5, effort=0.1)
        >>> result.classifiers[0].predict([[-3.0]]).tolist()
        ['low']
        """
        return self.classes[self(x).argmax(axis=1)]

    def to_onnx(self, path: PathLike) -> None:
        """Write an ONNX model, from rows shaped as they were given to a score for each of the `classes`.

        Its input is float32, with images in [0, 1] and NaN for an empty cell. It is float64 where a column
        lies so far from 0 that float32 would blur it. A table with words has an input for each column
        instead, shaped (rows, 1), in which words and dates are text and an empty one is "".

        Args:
            path: The file to write.

        >>> from elbowroom import accuracy_floor
        >>> x = np.linspace(1, 3, 20)
        >>> result = accuracy_floor(np.r_[-x, x], ["low"] * 20 + ["high"] * 20, budget=0.5, effort=0.1)
        >>> result.classifiers[0].to_onnx("floor.onnx")  # doctest: +SKIP
        """
        exporter = Exporter(self._raw_encoding(), self.columns)
        features = exporter.features(exporter.inputs(self.sample_shape))
        content = exporter.model(features, self.weights, self.intercept, json.dumps(self.classes.tolist()))
        with atomic_write(path) as file:
            file.write(content)

    def _raw_encoding(self) -> Encoding:
        """The encoding of a table's values as they were before it was rescaled."""
        if self.offset is None or self.spread is None:
            return self.encoding
        encoding, n = self.encoding, len(self.encoding.scale)
        spread, offset = (np.ravel(values)[encoding.column[:n]] for values in (self.spread, self.offset))
        value = np.append(encoding.value[:n] * spread + offset, encoding.value[n:])
        return replace(encoding, value=value, scale=encoding.scale * spread)

    def _as_backend(self) -> Backend:
        """What the measurements call."""
        return FloorBackend(self)


def without_unread_words(classifier: FloorClassifier) -> FloorClassifier:
    """The same function of a raw table, with none of the table's words but those that it tests for."""
    if classifier.columns is None:
        return classifier
    encoding = classifier.encoding
    value, columns = encoding.value.copy(), list(classifier.columns)
    is_code = (np.arange(len(encoding)) >= len(encoding.scale)) & (value != EMPTY)
    for j, column in enumerate(columns):
        read = is_code & (encoding.column == j)
        levels = tuple(column.levels[int(code)] for code in value[read])
        value[read] = np.arange(len(levels))
        columns[j] = replace(column, levels=levels, cells=None)
    return replace(classifier, encoding=replace(encoding, value=value), columns=tuple(columns))


class FloorBackend(Backend):
    """A `FloorClassifier` as the measurements see it: scores, gradients, and weights where it is linear."""

    def __init__(self, model: FloorClassifier) -> None:
        self._model = model
        self.name = f"floor classifier ({model.family})"
        self.classes = model.classes
        self.feature_names = model.feature_names
        self.input_shape = model.sample_shape
        n_values = math.prod(model.sample_shape)
        self.batch_values = min(_BATCH_VALUES, 4 * _BATCH_VALUES * n_values // model.intercept.size)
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
        model = self._model
        d = math.prod(model.sample_shape)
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
        if columns is not None and columns[j].coded:
            codes = {level: code for code, level in enumerate(columns[j].levels)}
            filled = values != EMPTY
            distinct, place = np.unique(values[filled], return_inverse=True)
            cells = [found.levels[int(v)] if found.coded else v for v in distinct.tolist()]
            values = np.full(len(values), EMPTY)
            values[filled] = np.array([codes.get(cell, -1) for cell in cells])[place]
        elif found.coded and found.kind is not Kind.BOOLEAN:
            raise TypeError(f"the column {name!r} has words, but it had numbers in training")
        result.append(values)
    return np.stack(result, axis=1)
