"""scikit-learn estimators and pipelines, the boosters, and libraries that follow the same interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import Array, FloatArray
from elbowroom._errors import InputError
from elbowroom._models.adapters.boosters import booster_of, read_file
from elbowroom._models.adapters.boosters.booster import Booster, numbers_among
from elbowroom._models.adapters.estimator_steps import steps_of, wires_through
from elbowroom._models.adapters.estimator_weights import weights_of
from elbowroom._models.adapters.fitted import fitted_digest
from elbowroom._models.backend import Backend
from elbowroom._models.trees import TreeSource, UnreadableError, Wire
from elbowroom._models.trees.scikit import is_tree_model, trees_of

_SCORES = ("decision_function", "predict_proba")
_DETECTED = (-1, 1)  # an anomaly and an ordinary row, as scikit-learn's detectors answer
_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "FunctionTransformer")


class EstimatorBackend(Backend):
    """One method of a fitted estimator. It gets float64, and rounds that as it does for its user."""

    batch_values = 2**22

    def __init__(self, estimator: Any) -> None:
        *self.steps, last = steps_of(estimator)
        self.name, self.last = type(last).__name__, booster_of(last) or last
        # A booster's margins are not among a pipeline's methods, so its steps are run from here.
        self._called: Any = self.last if isinstance(self.last, Booster) else estimator
        self._first = self.steps if isinstance(self.last, Booster) else []
        self.has_trees = self.last.has_trees if isinstance(self.last, Booster) else is_tree_model(self.last)
        entry: Any = estimator if self.steps else self._called
        if hasattr(entry, "n_features_in_"):
            self.input_shape = (int(entry.n_features_in_),)
        if getattr(entry, "feature_names_in_", None) is not None:
            self.feature_names = tuple(map(str, entry.feature_names_in_))
        self.task, self.notes = _task_of(self._called), getattr(self.last, "notes", ())
        # A moved threshold decides the label away from where the scores cross.
        methods = () if "Threshold" in self.name or self.task == "regression" else _SCORES
        self._method = next((method for method in methods if hasattr(self._called, method)), "predict")
        if self.task in ("classification", "anomaly"):
            classes = _DETECTED if self.task == "anomaly" else self._called.classes_
            self.classes = np.array(np.asarray(classes).tolist())
            if len(self.classes) < 2:
                raise InputError(f"The {self.name} was fitted on one class, so its prediction cannot change.")
            if self._method == "decision_function" and len(self.classes) == 2:
                self.threshold = self.last.threshold if isinstance(self.last, Booster) else 0.0
        try:
            is_raw = self._method == "decision_function" or self.task == "regression"
            with _readable():
                self._weights = weights_of(self.steps, self.last) if is_raw else None
        except UnreadableError as error:
            self._weights, self.notes = None, (*self.notes, error.note("weights"))

    def forward(self, x: Array) -> Array:
        outputs = getattr(self._called, self._method)(self._after(self._first, x))
        if isinstance(outputs, list) and self.task == "multi-label":  # the two probabilities of each label
            return np.column_stack([label[:, -1] for label in outputs])
        return outputs.toarray() if sparse.issparse(outputs) else np.asarray(outputs)

    def _after(self, steps: list[Any], x: Any) -> Any:
        if self.feature_names and isinstance(x, np.ndarray):
            import pandas as pd

            x = pd.DataFrame(x, columns=list(self.feature_names), copy=False)
        for step in steps:
            x = step.transform(x)
        return x

    def _with(self, method: str) -> Backend:
        other = copy(self)
        other._method, other._weights, other.threshold = method, None, None
        return other

    def verdict(self) -> Backend:
        return self if self._method == "predict" else self._with("predict")

    def probabilities(self) -> Backend | None:
        has = hasattr(self._called, "predict_proba") and getattr(self.last, "has_probabilities", True)
        return self._with("predict_proba") if has and self._method == "decision_function" else None

    def linear(self) -> tuple[FloatArray, FloatArray] | None:
        return self._weights

    def layer_inputs(self, x: Array) -> list[Array]:
        scaled = self.steps and type(self.steps[0]).__name__ in _SCALERS
        return [np.asarray(self._after(self.steps[:1], x))] if scaled else []

    def digest(self) -> str:
        # A booster's state holds the time of its fit. It is known by its trees and its answers.
        return fitted_digest(self.steps if isinstance(self.last, Booster) else [*self.steps, self.last])

    def trees(self, example: Any) -> TreeSource | None:
        with _readable():
            return self._trees(example)

    def _trees(self, example: Any) -> TreeSource | None:
        steps, last = self.steps, self.last
        if isinstance(last, Booster):
            source = last.trees(sparse.issparse(self._after(steps, example)))
        else:
            source = None if (trees := trees_of(last)) is None else TreeSource(trees, *_inputs_of(last))
        if source is None:
            return None
        wires = wires_through(steps, [Wire(column) for column in range(np.shape(example)[1])])
        return source.behind(partial(self._after, steps), wires)


@contextmanager
def _readable() -> Iterator[None]:
    """Weights and trees are read partly from private attributes, which a new version may rename."""
    try:
        yield
    except AttributeError as error:
        raise UnreadableError(f"this version of its library keeps them elsewhere ({error})") from error


def _inputs_of(last: Any) -> tuple[Any, list[Wire]]:
    """What scikit-learn's trees compare. Histogram boosting encodes categories, and puts them first."""
    wires = [Wire(column) for column in range(last.n_features_in_)]
    if getattr(last, "is_categorical_", None) is None:
        return lambda x: x, wires
    encoder = last._preprocessor.named_transformers_["encoder"]
    listed = zip(np.flatnonzero(last.is_categorical_).tolist(), encoder.categories_, strict=True)
    encoded = [Wire(column, encoded=True, levels=numbers_among(names)) for column, names in listed]
    numbers = [wire for wire in wires if not last.is_categorical_[wire.column]]
    return partial(last._preprocess_X, reset=False), encoded + numbers


def _task_of(estimator: Any) -> str:
    from sklearn.base import is_outlier_detector, is_regressor

    if isinstance(estimator, Booster):
        return estimator.task
    name, last = type(estimator).__name__, steps_of(estimator)[-1]
    if not hasattr(estimator, "classes_"):
        is_fitted = hasattr(last, "n_features_in_") and hasattr(last, "__sklearn_tags__")
        if is_fitted and is_regressor(last):
            return "regression"
        if is_fitted and is_outlier_detector(last):
            if not hasattr(last, "predict"):
                raise InputError(f"The {name} cannot judge new rows. Fit it with novelty=True.")
            return "anomaly"
        raise InputError(f"The {name} has no classes_: it is not a classifier, or it has not been fitted.")
    if np.ndim(estimator.classes_[0]):
        if all(len(classes) == 2 for classes in estimator.classes_):
            return "multi-label"
        raise InputError(f"The {name} predicts several targets. Wrap it in a function that returns one.")
    binarizer = getattr(last, "label_binarizer_", None) or getattr(last, "_label_binarizer", None)
    return "multi-label" if getattr(binarizer, "y_type_", "").startswith("multilabel") else "classification"


def from_file(path: Path) -> Backend:
    """A model in a booster's own format."""
    return EstimatorBackend(read_file(path))
