"""The classifiers that the floor returns."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elbowroom._arrays import BoolArray, FloatArray, IntArray, LabelArray
from elbowroom._data import Column, Dataset, as_dataset, with_gaps
from elbowroom._errors import ElbowroomWarning
from elbowroom._limits.floor.backend import FloorBackend
from elbowroom._limits.floor.encoding import Encoding
from elbowroom._limits.floor.proof import Prover
from elbowroom._models import bind
from elbowroom._models.backend import Backend
from elbowroom._results.records import Record
from elbowroom._spec.allowance import Allowance
from elbowroom._style import count

_ROUND_TRIP = 2.0**-44  # of a point's sum, and of the way to a rescaled table's raw values and back
_NARROW = {"float32": 2.0**-23, "float16": 2.0**-10}  # a frame rounds a point to its column's type
_BYTES_A_VALUE = 80  # at a proof's peak, for each of a row's columns, features and pieces


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FloorClassifier(Record):
    """The class c with the greatest max over j of features(x) @ weights[c, j] + intercept[c, j].

    Every measurement takes it as a model. `save` writes it as JSON, which `load_result` reads.

    Attributes:
        family: "constant", "linear", "prototypes" or "smooth prototypes", on standardised features; or
            "thresholded linear" or "thresholded prototypes", on features of 0 and 1.
        classes: The labels, as the data had them.
        weights: (classes, pieces, features) whole numbers.
        intercept: (classes, pieces).
        encoding: How a row becomes features(x).
        sample_shape, feature_names, class_names, columns, offset, spread: The data's, so that it takes a
            table's raw words and values.

    >>> from elbowroom import accuracy_floor
    >>> x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, ["low", "low", "high", "high"] * 10
    >>> accuracy_floor(x, labels, budget=0.5, effort=0.1).classifiers[0].classes.tolist()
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

    def predict(self, x: Any) -> LabelArray:
        """Classify rows.

        Args:
            x: An array, a frame or a `Dataset`. 8-bit values count as value / 255.

        Returns:
            A label for each row.

        >>> from elbowroom import accuracy_floor
        >>> x, labels = [[-2.5], [-1.5], [1.5], [2.5]] * 10, ["low", "low", "high", "high"] * 10
        >>> accuracy_floor(x, labels, budget=0.5, effort=0.1).classifiers[0].predict([[-3.0]]).tolist()
        ['low']
        """
        with warnings.catch_warnings(action="ignore", category=ElbowroomWarning):  # they concern budgets
            data = replace(with_gaps(as_dataset(x)), labels=None)
        model = bind(self, data)
        return self.classes[np.concatenate([model.predict(block) for _, block in data.blocks()])]

    def _as_backend(self) -> Backend:
        """What the measurements call."""
        return FloorBackend(self)


def proved_rows(classifier: FloorClassifier, data: Dataset, allowance: Allowance, memory: int) -> BoolArray:
    """Which rows, in the units of the training rows, keep their label under every allowed change."""
    assert data.labels is not None
    codes = {label: code for code, label in enumerate(classifier.classes.tolist())}
    labels = np.array([codes.get(label, -1) for label in data.labels.tolist()])
    prover, proved = Prover(classifier.weights.astype(float), classifier.intercept), np.zeros(len(data), bool)
    origin = (
        0
        if classifier.offset is None or classifier.spread is None
        else 1 + np.abs(np.ravel(classifier.offset / classifier.spread))
    )
    narrow = np.array([_NARROW.get(column.dtype.lower(), 0) for column in data.columns or ()] or 0)
    share = data.n_features / (data.n_features + len(classifier.encoding) + classifier.intercept.size)
    for rows, x in data.blocks(int(memory * share * 8 / _BYTES_A_VALUE)):
        drift = (_ROUND_TRIP + narrow) * (np.abs(x) + allowance.radius + origin)
        reach = classifier.encoding.reach(x, allowance, drift)
        proved[rows] = prover.proved(reach, labels[rows], classifier.encoding.drift(drift))
    return proved
