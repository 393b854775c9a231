"""The weights of a scikit-learn linear model, carried back through the affine steps before it."""

from typing import Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import FloatArray
from elbowroom._models.adapters.estimator_steps import ENCODERS, copied_columns, parts_of
from elbowroom._models.trees import UnreadableError

Affine = tuple[FloatArray, FloatArray]  # (outputs, features) weights, and intercepts


def weights_of(steps: list[Any], last: Any) -> Affine | None:
    """A column that is encoded has NaN for weights, and an intercept that is not known is NaN."""
    # A multi-class SVC has weights too, but votes between pairs of classes.
    if not hasattr(last, "coef_") or (
        hasattr(last, "decision_function_shape") and len(getattr(last, "classes_", ())) > 2
    ):
        return None
    weights = np.atleast_2d(last.coef_.toarray() if sparse.issparse(last.coef_) else last.coef_)
    weights, intercept = weights_before(steps, weights.astype(np.float64))
    return weights, intercept + getattr(last, "intercept_", np.nan)


def weights_before(steps: list[Any], weights: FloatArray) -> Affine:
    """weights @ steps(x) as an affine function of x."""
    intercept = np.zeros(len(weights))
    for step in reversed(steps):
        weights, constant = _through(step, weights)
        intercept = intercept + constant
    return weights, intercept


def _through(step: Any, weights: FloatArray) -> Affine:
    kind, width = type(step).__name__, getattr(step, "n_features_in_", 0) or weights.shape[1]
    total, intercept = np.zeros((len(weights), width)), np.zeros(len(weights))
    if (kept := copied_columns(step, width)) is not None:
        total[:, kept] = weights[:, : len(kept)]  # the rest flag empty cells, and are 0 for numbers
    elif kind in ENCODERS:
        total[:], intercept[:] = np.nan, np.nan
    elif kind == "ColumnTransformer":
        for inner, columns, outputs, weight in parts_of(step):
            share, constant = weights_before(inner, weights[:, outputs] * weight)
            total[:, columns] += share
            intercept += constant
    elif kind == "PCA":
        total = (weights / np.sqrt(step.explained_variance_) if step.whiten else weights) @ step.components_
        intercept = -total @ step.mean_
    elif kind == "MinMaxScaler" and not step.clip:
        total, intercept = weights * step.scale_, weights @ step.min_
    elif kind in ("StandardScaler", "RobustScaler", "MaxAbsScaler") and not getattr(step, "clip", False):
        total = weights if step.scale_ is None else weights / np.asarray(step.scale_, np.float64)
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        intercept = intercept if centre is None else -total @ centre
    else:
        raise UnreadableError(f"its pipeline has a {kind} that is not affine")
    return total, intercept
