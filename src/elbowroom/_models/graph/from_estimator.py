"""Reading scikit-learn's `MLPClassifier` and `MLPRegressor`, and the affine steps before it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from elbowroom._models.adapters.estimator_weights import weights_before
from elbowroom._models.graph.activations import ReLU, Sigmoid, Tanh
from elbowroom._models.graph.graph import Unreadable
from elbowroom._models.graph.value import Value, rearranged
from elbowroom._models.trees import UnreadableError

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.activated(ReLU()),
    "tanh": lambda z: z.activated(Tanh()),
    "logistic": lambda z: z.activated(Sigmoid()),
    "softmax": lambda z: z.softmaxed(1),
}


def read_perceptron(steps: list[Any], last: Any, x: Value) -> Value:
    """What `predict_proba` returns for `x`, or a regressor's `predict`."""
    if not hasattr(last, "coefs_"):
        raise Unreadable(f"{type(last).__name__} is not a network")
    for k, step in enumerate(steps):
        width = next(
            later.n_features_in_ for later in (*steps[k + 1 :], last) if hasattr(later, "n_features_in_")
        )
        x.afford(width**2)
        try:
            weights, bias = weights_before([step], np.eye(width))
        except UnreadableError as error:
            raise Unreadable(str(error)) from error
        if np.isnan(weights).any():
            raise Unreadable(f"its pipeline has a {type(step).__name__} that encodes categories")
        x = x @ weights.T + bias
    names = [last.activation] * (len(last.coefs_) - 1) + [last.out_activation_]
    for weights, bias, name in zip(last.coefs_, last.intercepts_, names, strict=True):
        if name not in _ACTIVATIONS:
            raise Unreadable.layer(name)
        x = _ACTIVATIONS[name](x @ weights + bias)
    if x.shape[1] == 1 and hasattr(last, "predict_proba"):
        return rearranged(lambda *both: np.hstack(both), [1 - x, x])
    return x
