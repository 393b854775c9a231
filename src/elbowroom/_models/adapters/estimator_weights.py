"""The weights of a scikit-learn linear classifier, carried back through the affine steps before it."""

from typing import Any

import numpy as np
from scipy import sparse

from elbowroom._arrays import FloatArray

Affine = tuple[FloatArray, FloatArray]  # (outputs, features) weights, and intercepts


def steps_of(estimator: Any) -> list[Any]:
    """The transformers and the final estimator, through searches and nested pipelines."""
    if estimator in (None, "passthrough"):
        return []
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if hasattr(estimator, "named_steps"):
        return [part for _, step in estimator.steps for part in steps_of(step)]
    return [estimator]


def weights_of(steps: list[Any], last: Any) -> Affine | None:
    # A multi-class SVC has weights too, but votes between pairs of classes.
    if not hasattr(last, "coef_") or (hasattr(last, "decision_function_shape") and len(last.classes_) > 2):
        return None
    weights = np.atleast_2d(last.coef_.toarray() if sparse.issparse(last.coef_) else last.coef_)
    found = _before(steps, weights.astype(np.float64))
    return None if found is None else (found[0], found[1] + last.intercept_)


def scaling_of(step: Any) -> tuple[Any, Any] | None:
    """(gain, shift) of a step that maps finite x to x * gain + shift."""
    kind = type(step).__name__
    if getattr(step, "clip", False) or getattr(step, "add_indicator", False):
        return None
    if kind == "MinMaxScaler":
        return step.scale_, step.min_
    if kind == "FunctionTransformer" and step.func is None:  # a fitted "passthrough"
        return 1.0, 0.0
    if kind == "SimpleImputer" and str(step.missing_values) == "nan" and np.isfinite(step.statistics_).all():
        return 1.0, 0.0
    if kind not in ("StandardScaler", "RobustScaler", "MaxAbsScaler"):
        return None
    gain = 1.0 if step.scale_ is None else 1 / np.asarray(step.scale_, np.float64)
    centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    return gain, 0.0 if centre is None else -centre * gain


def _before(steps: list[Any], weights: FloatArray) -> Affine | None:
    """weights @ steps(x) as an affine function of x, if it is one."""
    intercept = np.zeros(len(weights))
    for step in reversed(steps):
        if (found := _through(step, weights)) is None:
            return None
        weights, intercept = found[0], intercept + found[1]
    return weights, intercept


def _through(step: Any, weights: FloatArray) -> Affine | None:
    if (scaling := scaling_of(step)) is not None:
        return weights * scaling[0], (weights * scaling[1]).sum(axis=1)
    if type(step).__name__ == "PCA":
        weights = (weights / np.sqrt(step.explained_variance_) if step.whiten else weights) @ step.components_
        return weights, -weights @ step.mean_
    if hasattr(step, "get_support"):
        return step.inverse_transform(weights), np.zeros(len(weights))
    return _through_columns(step, weights) if type(step).__name__ == "ColumnTransformer" else None


def _through_columns(step: Any, weights: FloatArray) -> Affine | None:
    import pandas as pd

    places = pd.Series(range(step.n_features_in_), index=getattr(step, "feature_names_in_", None))
    total, intercept = np.zeros((len(weights), len(places))), np.zeros(len(weights))
    for name, part, columns in step.transformers_:
        share = weights[:, step.output_indices_[name]] * (step.transformer_weights or {}).get(name, 1)
        if share.size == 0:
            continue
        if (found := _before(steps_of(part), share)) is None:
            return None
        first = columns.start or columns.stop if isinstance(columns, slice) else next(iter(columns))
        total[:, (places.loc if isinstance(first, str) else places.iloc)[columns].to_numpy()] += found[0]
        intercept += found[1]
    return total, intercept
