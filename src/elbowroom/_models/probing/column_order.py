"""Matching a fitted model's column names to the data's."""

import re

import numpy as np

from elbowroom._arrays import IntArray
from elbowroom._errors import InputError, option


def column_order(wanted: tuple[str, ...], given: tuple[str, ...]) -> IntArray | None:
    """Where the model's columns are in the data; None if they are in place already."""

    # LightGBM stores spaces as underscores, and skl2onnx does so with every sign.
    unsafe = r"\W" if all(map(str.isidentifier, wanted)) and not set(wanted) <= set(given) else r"\s"

    def key(name: str) -> str:
        return re.sub(unsafe, "_", name.strip()).lstrip("_")

    if all(re.fullmatch(r"Column_\d+", name) for name in wanted) and not set(wanted) & set(given):
        return None  # LightGBM's names for a model fitted without any
    position = {key(name): i for i, name in enumerate(given)}
    needed = {key(name) for name in wanted}
    missing = [name for name in wanted if key(name) not in position]
    extra = [name for name in given if key(name) not in needed]
    if missing:
        advice = f"The data has {_some(extra)} instead. Rename them." if extra else "Add them."
        raise InputError(f"The model was fitted on columns that the data lacks: {_some(missing)}. {advice}")
    if extra:
        raise InputError(
            f"The model was not fitted on {_some(extra)}. Name them with {option('label')} or "
            f"{option('drop')}."
        )
    order = np.array([position[key(name)] for name in wanted])
    return None if (order == np.arange(len(order))).all() else order


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
