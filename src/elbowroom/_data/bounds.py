"""The box that valid inputs lie in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from elbowroom._arguments import numbers
from elbowroom._arrays import FloatArray, to_numpy
from elbowroom._data.columns import position
from elbowroom._data.dataset import Dataset, rescaled
from elbowroom._data.table import EMPTY
from elbowroom._errors import InputError, option
from elbowroom._results.records import Record

BoundsLike: TypeAlias = "tuple[Any, Any] | Mapping[Any, Any] | Bounds | None"


@dataclass(frozen=True, eq=False)
class Bounds(Record):
    """Lower and upper limits in scaled units, each of shape (1,) or (n_features,). Either may be infinite.

    Limits that were `observed` are a table's least and greatest cells, so they are withheld like its others.
    """

    lower: FloatArray
    upper: FloatArray
    observed: bool = False

    @staticmethod
    def of(bounds: BoundsLike, data: Dataset) -> "Bounds | None":
        """Read a pair of scalars or of arrays, or a pair for each name, and check the data against it."""
        if bounds is None:
            return None
        if isinstance(bounds, Mapping):
            bounds = _by_name(bounds, data)
        try:
            pair = (bounds.lower, bounds.upper) if isinstance(bounds, Bounds) else bounds
            lower, upper = (_flat(limit, data) for limit in pair)
        except (ValueError, TypeError) as error:
            raise InputError(
                "bounds must be a pair (lower, upper), each a number or an array that fits a row of shape "
                f"{data.sample_shape}: {error}"
            ) from error
        if not (lower <= upper).all() or (lower == upper).all():
            raise InputError("bounds must be (lower, upper), with lower below upper.")
        unlimited = data.coded | data.fixed  # words and ids
        if unlimited.any():
            lower = np.where(unlimited, -np.inf, lower)
            upper = np.where(unlimited, np.inf, upper)
        result = Bounds(lower, upper, isinstance(bounds, Bounds) and bounds.observed)
        result._check(data)
        return result

    def _without_examples(self) -> "Bounds":
        return Bounds(np.array([-np.inf]), np.array([np.inf]), observed=True) if self.observed else self

    def __str__(self) -> str:
        if self.observed:
            return "the columns' observed ranges"
        if self.lower.size == self.upper.size == 1:
            return f"[{self.lower[0]:g}, {self.upper[0]:g}]"
        return "per-feature bounds"

    def _check(self, data: Dataset) -> None:
        # A float32 0.1 is not outside a bound of 0.1.
        dtype = data.features.dtype if data.features.dtype.kind == "f" else np.float64
        slack = np.finfo(dtype).eps
        lower, upper = self.lower - slack * np.abs(self.lower), self.upper + slack * np.abs(self.upper)
        for rows, block in data.blocks():
            outside = ((block < lower) | (block > upper)) & (block != EMPTY)
            if outside.any():
                row, column = np.argwhere(outside)[0]
                name = repr(data.feature_names[column]) if data.feature_names else column
                raise InputError(
                    f"{data.name} has {block[row, column]:g} in row {rows.start + row}, column {name}, "
                    f"outside the bounds ({self}); its values run from {block.min():g} to {block.max():g}. "
                    f"Give the bounds in the data's units, or {_remedy(data, block.max())}."
                )


def _remedy(data: Dataset, largest: float) -> str:
    if data.spread is not None:
        return "give them by the features' names: a plain pair is in rescaled units"
    if 200 < largest <= 255:
        return f"divide the values by 255 (for a file, pass {option('scale', 255)})"
    return "undo any normalisation"


def _by_name(bounds: Mapping[Any, Any], data: Dataset) -> tuple[FloatArray, FloatArray]:
    """From {feature: (lower, upper)} in the table's own units, where "*" stands for the other features."""
    ends = np.tile([-np.inf, np.inf], (data.n_features, 1))
    for key, pair in sorted(bounds.items(), key=lambda item: item[0] != "*"):
        limits = numbers("bounds", pair)
        if len(limits) != 2:
            raise InputError(f"bounds has {pair!r} for {key!r}, but needs a pair (lower, upper).")
        ends[slice(None) if key == "*" else position(data, key, "bounds")] = limits
    lower, upper = rescaled(ends.T, data.offset, data.spread)
    return lower, upper


def _flat(limit: Any, data: Dataset) -> FloatArray:
    values = to_numpy(limit).astype(np.float64)
    if values.size in (1, data.n_features):
        return values.ravel()
    return np.broadcast_to(values, data.sample_shape).ravel()
