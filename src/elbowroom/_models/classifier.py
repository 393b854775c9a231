"""What the measurements may ask of a model. What a model can do chooses the method.

Inputs are flat rows (n, n_features) in the data's units: NumPy arrays, or tensors on the model's device.
Answers come back as the same kind of array. Reshaping, normalising, casting and batching happen inside,
and a model that raises or answers NaN gives a `ModelError`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from elbowroom._arrays import Array, BoolArray, Device, FloatArray, IntArray, LabelArray, TextArray
from elbowroom._data import Dataset
from elbowroom._models.graph.graph import Network
from elbowroom._models.labels import label_key
from elbowroom._models.trees import Ensemble
from elbowroom._models.weights import Levels
from elbowroom._spec import ClassChange, Cotangent, Criterion, FailureSet, OnOutputs

# Rows of this many features, as of a photograph, make every pass costly, so searches stop once they settle.
WIDE = 2**14


class Classifier(ABC):
    """Labels for a batch."""

    name: str
    dtype: np.dtype[Any]  # the precision in which the model takes its input
    device: Device = Device()  # where inputs cost least; work on arrays from `device.put`
    criterion: Criterion = ClassChange()  # what its options make a failure, unless a call names a target
    notes: tuple[str, ...] = ()
    class_names: dict[str, str]  # readable names, by str(label), for the model's labels that have one
    n_classes: int = 2  # for a model that gives labels alone, those of the data; for values, their number
    # Other models over the same rows and class codes, whose scores and gradients may steer a search.
    surrogates: tuple["Differentiable", ...] = ()
    role: str = ""  # of a surrogate: "surrogate" for the user's own, or "softened" or the like
    # A few numbers for each row, by which a checkpoint or a worker knows the model. NaN is not compared.
    answers: Callable[[FloatArray], FloatArray]
    # The model's layers, read on request within some bytes of memory. It raises `Unreadable` with the reason.
    network: Callable[[int], Network]

    @abstractmethod
    def predict(self, x: Array) -> Array:
        """The model's own answers, which a `FailureSet` judges and `decode` makes readable.

        They are (n,) int64 class codes, which mean something only within this process. Where the criterion
        is not `on_classes`, they are (n, outputs) float64: a regressor's values, or tags of 0 and 1.
        """

    def answers_against(self, x: Array, failure: FailureSet) -> Array:
        """Answers that one row's failure set judges as it does those of `predict`. They may come quicker."""
        return self.predict(x)

    @property
    def blank(self) -> float:
        """What stands for no answer among those of `predict`."""
        return -1 if self.criterion.on_classes else np.nan

    @abstractmethod
    def decode(self, codes: Array) -> LabelArray:
        """The model's own labels for class codes, as an object array. The code -1 gives None.

        Values stay floats, with one axis fewer if there is one a row.
        """

    def unanswered(self, n_rows: int) -> LabelArray:
        """What stands for the decoded answers to rows on which the model fails."""
        shape = (n_rows,) if self.criterion.on_classes else (n_rows, self.n_classes)
        return self.decode(np.full(shape, self.blank))

    def encode(self, labels: LabelArray) -> IntArray:
        """Class codes for the data's labels, the model's own or their names. A surrogate needs none."""
        raise TypeError(f"{self.name} cannot be given a target")

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest that tells this model from others, in any process."""

    @abstractmethod
    def truths(self, predicted: LabelArray, labels: LabelArray) -> LabelArray | None:
        """The data's labels as the model writes them; None if they are not its classes.

        A label that names several classes is taken for the predicted one, if that is among them.
        """

    def is_right(self, predicted: LabelArray, labels: LabelArray) -> BoolArray | None:
        """Which decoded predictions agree with the data's labels; None if these are not its classes."""
        if isinstance(self.criterion, OnOutputs):
            return self.criterion.is_right(predicted, labels)
        if (truths := self.truths(predicted, labels)) is None:
            return None
        pairs = zip(predicted.tolist(), truths.tolist(), strict=True)
        return np.array([label_key(guess) == label_key(truth) for guess, truth in pairs], bool)

    def classes_of(self, data: Dataset, predicted: LabelArray) -> TextArray:
        """What each row's true class is called: by the data, or else by the model."""
        assert data.labels is not None
        if not self.criterion.on_classes:
            return np.full(len(data), "all rows")
        names, truths = dict(enumerate(data.class_names or ())), self.truths(predicted, data.labels)
        pairs = zip(data.labels.tolist(), (data.labels if truths is None else truths).tolist(), strict=True)
        return np.array([names.get(v) or self.class_names.get(label_key(own), str(v)) for v, own in pairs])


class Scorer(Classifier):
    """Also a score for each class. The code of a class is its column."""

    classes: LabelArray

    @abstractmethod
    def scores(self, x: Array) -> Array:
        """(n, classes) on the scale of logits: probabilities arrive as logs, one logit f as (0, f)."""


class Differentiable(Scorer):
    """Also gradients. `predict` remains the original model's verdict; `scores` may round otherwise."""

    @abstractmethod
    def gradient(self, x: Array, cotangent: Cotangent) -> tuple[Array, Array]:
        """Scores (n, outputs), and the gradient (n, n_features) of their weighted sum, in one pass.

        `cotangent(scores, rows)` gives the weights for the scores of x[rows]. The gradient has x's dtype.
        """

    def smoothed_gradient(self, x: Array, cotangent: Cotangent, sharpness: float) -> tuple[Array, Array]:
        """The same scores, and a gradient for which each ReLU's slope is sigmoid(sharpness z / sd(z)).

        It is the true gradient where the model has no such kinks, or cannot be looked into.
        """
        return self.gradient(x, cotangent)


class Linear(Differentiable):
    """Scores are x @ weights.T + intercept. A binary model has two rows, the first of them zero."""

    weights: FloatArray  # (classes, n_features), in the data's units
    intercept: FloatArray  # (classes,)
    levels: Levels  # what a table's categories and empty cells add to that; `scores` includes it


class Forest(Scorer):
    """Also the trees that make up the model."""

    trees: Ensemble  # the class with the largest sum wins
