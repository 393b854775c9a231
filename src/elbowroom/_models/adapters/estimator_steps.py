"""The steps of a scikit-learn pipeline, and which column each of their outputs comes from."""

from dataclasses import replace
from typing import Any

import numpy as np

from elbowroom._arrays import IntArray
from elbowroom._models.adapters.boosters.booster import numbers_among
from elbowroom._models.trees import UnreadableError, Wire

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
_MONOTONE = (
    *("StandardScaler", "RobustScaler", "MaxAbsScaler", "MinMaxScaler"),
    *("QuantileTransformer", "PowerTransformer", "Binarizer"),
)


def steps_of(estimator: Any) -> list[Any]:
    """The transformers and the final estimator, through searches and nested pipelines."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if hasattr(estimator, "named_steps"):
        # A sampler, which imbalanced-learn's pipelines may hold, acts only in fitting.
        return [p for _, step in estimator.steps if not hasattr(step, "fit_resample") for p in steps_of(step)]
    return [estimator]


def parts_of(step: Any) -> list[tuple[list[Any], IntArray, slice, float]]:
    """For each part of a ColumnTransformer: its steps, its input columns, its outputs and their weight."""
    found = []
    for name, part, _ in step.transformers_:
        outputs, weight = step.output_indices_[name], (step.transformer_weights or {}).get(name, 1)
        if outputs.stop > outputs.start:
            found.append(
                (steps_of(part), np.array(step._transformer_to_input_indices[name]), outputs, weight)
            )
    return found


def copied_columns(step: Any, width: int) -> IntArray | None:
    """For a step that hands on some columns' numbers as they are, which those are."""
    kind = type(step).__name__
    if kind == "FunctionTransformer" and step.func is None:  # a fitted "passthrough"
        return np.arange(width)
    if kind == "SimpleImputer" and str(step.missing_values) in ("nan", "None", "<NA>"):
        return np.flatnonzero([step.keep_empty_features or fill == fill for fill in step.statistics_])
    return step.get_support(indices=True) if hasattr(step, "get_support") else None


def _encoded_columns(step: Any) -> IntArray:
    """For each of an encoder's outputs, its column."""
    columns = np.arange(step.n_features_in_)
    if type(step).__name__ == "OneHotEncoder":
        return np.repeat(columns, step._n_features_outs)
    return np.repeat(columns, len(step.get_feature_names_out()) // len(columns))


def wires_through(steps: list[Any], wires: list[Wire]) -> list[Wire]:
    """The wires that leave the steps, given those that enter."""
    for step in steps:
        kind = type(step).__name__
        if (kept := copied_columns(step, len(wires))) is not None:
            flagged = step.indicator_.features_ if getattr(step, "add_indicator", False) else ()
            wires = [wires[c] for c in kept] + [replace(wires[c], changed=True) for c in flagged]
        elif kind in ENCODERS:
            levels = [numbers_among(names) for names in step.categories_]
            wires = [wires[c].then(Wire(c, encoded=True, levels=levels[c])) for c in _encoded_columns(step)]
        elif kind == "ColumnTransformer":
            wires = [
                replace(wire, changed=wire.changed or weight != 1)
                for inner, columns, _, weight in parts_of(step)
                for wire in wires_through(inner, [wires[c] for c in columns])
            ]
        elif kind in _MONOTONE or (kind == "KBinsDiscretizer" and step.encode == "ordinal"):
            wires = [replace(wire, changed=True) for wire in wires]
        else:
            raise UnreadableError(f"its pipeline has a {kind}")
    return wires
