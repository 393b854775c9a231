"""scikit-learn classifiers and pipelines, and libraries that follow its interface."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import Array, FloatArray
from elbowroom._errors import InputError
from elbowroom._models.adapters.estimator_trees import trees_of
from elbowroom._models.adapters.estimator_weights import scaling_of, steps_of, weights_of
from elbowroom._models.backend import Backend
from elbowroom._models.classifier import Tree

_IN_FLOAT32 = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "XGB")


class EstimatorBackend(Backend):
    """One method of a fitted classifier."""

    batch_values = 2**22

    def __init__(self, estimator: Any, method: str) -> None:
        self._estimator, self._method = estimator, method
        *self._steps, self._last = steps_of(estimator)
        self.name, self.classes = type(self._last).__name__, np.array(np.asarray(estimator.classes_).tolist())
        if hasattr(estimator, "n_features_in_"):
            self.input_shape = (int(estimator.n_features_in_),)
        if getattr(estimator, "feature_names_in_", None) is not None:
            self.feature_names = tuple(map(str, estimator.feature_names_in_))
        if method == "decision_function" and len(self.classes) == 2:
            self.threshold = 0.0
        if not self._steps and self.name.startswith(_IN_FLOAT32):
            self.dtype = np.dtype(np.float32)

    def forward(self, x: Array) -> Array:
        if self.feature_names:
            import pandas as pd

            x = pd.DataFrame(x, columns=list(self.feature_names), copy=False)
        return np.asarray(getattr(self._estimator, self._method)(x))

    def verdict(self) -> Backend:
        return self if self._method == "predict" else EstimatorBackend(self._estimator, "predict")

    def linear(self) -> tuple[FloatArray, FloatArray] | None:
        return weights_of(self._steps, self._last) if self._method == "decision_function" else None

    def trees(self) -> list[Tree] | None:
        trees = trees_of(self._last)
        for step in reversed(self._steps):
            if trees is None or (scaling := scaling_of(step)) is None:
                return None
            gain, shift = (np.broadcast_to(v, step.n_features_in_) for v in scaling)
            trees = [replace(t, threshold=(t.threshold - shift[t.feature]) / gain[t.feature]) for t in trees]
        return trees


def from_object(estimator: Any) -> Backend:
    name = type(estimator).__name__
    if not hasattr(estimator, "classes_"):
        raise InputError(f"The {name} has no classes_: it is not a classifier, or it has not been fitted.")
    if np.ndim(estimator.classes_[0]):
        raise InputError(f"The {name} predicts several targets. Wrap it in a function that returns one.")
    if len(estimator.classes_) < 2:
        raise InputError(f"The {name} was fitted on one class, so its prediction cannot change.")
    last = steps_of(estimator)[-1]
    # A moved threshold decides the label away from where the scores cross.
    methods = [] if "Threshold" in type(last).__name__ else ["decision_function", "predict_proba"]
    return EstimatorBackend(estimator, next((m for m in methods if hasattr(estimator, m)), "predict"))
