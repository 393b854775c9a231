"""From a flat row of the data to the input that a model takes, and back for gradients."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom._arrays import Array, BoolArray, FloatArray, IntArray, like, namespace, to_numpy
from elbowroom._data import EMPTY, Column, Dataset, Originals, is_raw
from elbowroom._data.table import snapped
from elbowroom._errors import InputError, option
from elbowroom._models.backend import Backend

_CHANNELS = (1, 2, 3, 4)


@dataclass(frozen=True, eq=False)
class Layout:
    """input = (row * gain + shift)[order].reshape(shape), where each step may be absent.

    A table's codes and empty cells then become what they stand for, in a frame or an array.
    """

    shape: tuple[int, ...]
    order: IntArray | None = None
    gain: FloatArray | None = None
    shift: FloatArray | None = None
    note: str = ""
    originals: Originals | None = None
    columns: tuple[Column, ...] | None = None  # in the model's order
    library: str | None = None  # whose frames the model takes, if not arrays
    narrow: BoolArray | None = None  # in the data's order: the features that the model gets in float32
    _copies: dict[Any, Array] = field(default_factory=dict, init=False)

    def to_model(self, x: Array) -> Array:
        """Rows in the model's units and shape. Words are still codes, and empty cells are NaN."""
        xp, given = namespace(x), x
        if self.gain is not None:
            gain, shift = self._beside("gain", x), self._beside("shift", x)
            x = snapped(x * gain + shift, self._in_data_order, xp.abs(shift) + gain)
        if self.originals is not None:
            x = like(self.originals.restore(to_numpy(given), to_numpy(x)), x)
        if any(column.gap for column in self.columns or ()):
            x = xp.where(given == EMPTY, xp.nan, x)
        if self.narrow is not None:
            x = xp.where(self._beside("narrow", x) > 0, like(xp.astype(x, xp.float32), x), x)
        if self.order is not None:
            x = xp.take(x, self._beside("order", x), axis=1)
        return x.reshape(len(x), *self.shape)

    @cached_property
    def _in_data_order(self) -> tuple[Column, ...] | None:
        if self.columns is None or self.order is None:
            return self.columns
        return tuple(self.columns[j] for j in np.argsort(self.order))

    def to_input(self, rows: Array, backend: Backend) -> Any:
        """What the model is called with."""
        batch = self.to_model(rows)
        if self.columns and (self.library or any(column.coded for column in self.columns)):
            from elbowroom._data.frames import frame_from

            frame = frame_from(self.columns, to_numpy(batch).reshape(len(rows), -1), self.library or "pandas")
            if self.library or any(column.worded for column in self.columns):
                if backend.takes_tensors:
                    raise TypeError("it takes tensors, which cannot hold a table's words and types")
                return frame if self.library else frame.to_numpy(object).reshape(batch.shape)
            batch = like(frame.to_numpy(np.float64, na_value=np.nan).reshape(batch.shape), batch)
        if backend.takes_tensors:
            return batch
        dtype = np.float32 if self.narrow is not None and self.narrow.all() else backend.dtype
        return np.array(to_numpy(batch), dtype, order="C")  # a copy, as a function may write to its argument

    def to_data(self, gradient: Array) -> Array:
        gradient = gradient.reshape(len(gradient), -1)
        if self.order is not None:
            gradient = namespace(gradient).take(gradient, self._beside("inverse", gradient), axis=1)
        return gradient if self.gain is None else gradient * self._beside("gain", gradient)

    def _beside(self, name: str, x: Array) -> Array:
        """A constant on x's device, copied there once."""
        key = (name, str(x.device), x.dtype)
        if key not in self._copies:
            values = np.argsort(np.asarray(self.order)) if name == "inverse" else getattr(self, name)
            self._copies[key] = like(values, x, namespace(x).int64 if values.dtype.kind == "i" else None)
        return self._copies[key]


def layouts(backend: Backend, data: Dataset, channels: str | None) -> list[Layout]:
    """The forms of a row that the model might take, likeliest first."""
    narrow = _narrow(data) if backend.has_trees else None
    arrays = [replace(layout, narrow=narrow) for layout in _arrays(backend, data, channels)]
    if not data.columns:
        return arrays
    from elbowroom._data.frames import library_of, with_dates

    columns = _in_order(data.columns, arrays[0])
    raw, rounded = is_raw(columns), any(column.rounded for column in columns)
    if raw or rounded:
        arrays = [replace(layout, columns=_in_order(data.columns, layout)) for layout in arrays]
    if (
        backend.takes_tensors
        or columns[0].name is None
        or (backend.input_shape and not backend.feature_names)
    ):
        return arrays
    names = backend.feature_names or [column.name for column in columns]
    columns = tuple(replace(column, name=name) for column, name in zip(columns, names, strict=True))
    frames = [
        replace(arrays[0], shape=(len(columns),), columns=typed, library=library)
        for typed in filter(None, (columns, with_dates(columns)))
        for library in dict.fromkeys((library_of(columns), "pandas"))
    ]
    if backend.feature_names:
        return frames if raw or rounded or narrow is not None else arrays
    return frames + arrays if raw else arrays + frames


def _narrow(data: Dataset) -> BoolArray | None:
    """The features that the user holds in float32, if any. A pipeline computes in what it is given."""
    if data.columns:
        narrow = np.array([column.dtype.lower() == "float32" for column in data.columns])
    else:
        narrow = np.full(data.n_features, data.features.dtype == np.float32 and data.spread is None)
    return narrow if narrow.any() else None


def _in_order(columns: tuple[Column, ...], layout: Layout) -> tuple[Column, ...]:
    return columns if layout.order is None else tuple(columns[j] for j in layout.order)


def _arrays(backend: Backend, data: Dataset, channels: str | None) -> list[Layout]:
    if backend.feature_names and data.feature_names:
        order = _column_order(backend.feature_names, data.feature_names)
        if order is not None:
            note = "Columns were put in the model's order, by name."
            return [Layout((data.n_features,), order, note=note)]
    options = _arrangements(data.sample_shape, channels or backend.channels)
    declared = backend.input_shape
    if declared is None:
        return options
    fitting = [option for option in options if _fits(option.shape, declared)]
    if fitting:
        return fitting[:1]
    if None not in declared:
        known = tuple(size for size in declared if size)
        wanted, given = _squeezed(known), _squeezed(data.sample_shape)
        if math.prod(known) == data.n_features and (wanted == given or min(len(wanted), len(given)) <= 1):
            return [Layout(known, note=_reshaped(data.sample_shape, known))]
    shown = tuple(size or "any" for size in declared)
    advice = (
        f"Give only the model's columns: a file's are chosen with {option('label')} and {option('drop')}."
        if len(declared) == 1
        else f"Try {option('resize')} or {option('channels')}."
    )
    if data.features.shape == shown:
        advice = "If the data is a single row, pass x[None]."
    raise InputError(
        f"The model takes rows of shape {shown} but the data's are {data.sample_shape}. {advice}"
    )


def _column_order(wanted: tuple[str, ...], given: tuple[str, ...]) -> IntArray | None:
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
            f"The model was not fitted on {_some(extra)}. Leave them out, or in a file name them with "
            f"{option('label')} or {option('drop')}."
        )
    order = np.array([position[key(name)] for name in wanted])
    return None if (order == np.arange(len(order))).all() else order


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def with_units(layout: Layout, data: Dataset, mean: FloatArray | None, std: FloatArray | None) -> Layout:
    """Add the steps that undo the data's rescaling and apply the model's normalisation."""
    if mean is None and std is None and data.spread is None:
        return layout
    centre = _per_feature("mean", mean, 0.0, layout, data)
    width = _per_feature("std", std, 1.0, layout, data)
    gain = (1.0 if data.spread is None else np.ravel(data.spread)) / width
    shift = ((0.0 if data.offset is None else np.ravel(data.offset)) - centre) / width
    if coded := [j for j, column in enumerate(data.columns or ()) if column.coded]:
        gain[coded], shift[coded] = 1, 0
    # What is normalised is neither whole nor original.
    if mean is not None or std is not None:
        columns = layout.columns and tuple(replace(column, rounded=False) for column in layout.columns)
        return replace(layout, gain=gain, shift=shift, columns=columns, originals=None)
    return replace(layout, gain=gain, shift=shift, originals=data.originals)


def _per_feature(name: str, values: FloatArray | None, default: float, layout: Layout, data: Dataset) -> Any:
    if values is None or values.size in (1, data.n_features):
        return np.broadcast_to(default if values is None else values.ravel(), data.n_features)
    shape = data.sample_shape if len(data.sample_shape) > 1 else layout.shape
    if len(shape) == 3 and values.size == shape[0] != shape[2]:
        return np.broadcast_to(values.reshape(-1, 1, 1), shape).ravel()
    if values.size == shape[-1]:
        return np.broadcast_to(values.ravel(), shape).ravel()
    raise InputError(
        f"{name} has {values.size} values, but rows of shape {data.sample_shape} need one, "
        "one for each channel or one for each feature."
    )


def _arrangements(shape: tuple[int, ...], channels: str | None) -> list[Layout]:
    """The shapes that a row might be given, for a model that does not declare one."""
    size = math.prod(shape)

    def reshaped(*target: int) -> Layout:
        return Layout(target, note=_reshaped(shape, target))

    def transposed(*axes: int) -> Layout:
        order = np.arange(size).reshape(shape).transpose(axes)
        note = f"Images of shape {shape} were transposed to {order.shape} for the model."
        return Layout(order.shape, order.ravel(), note=note)

    first: list[Layout] = []  # with the channels first
    last: list[Layout] = []
    if len(shape) == 3:
        is_last, is_first = shape[2] in _CHANNELS, shape[0] in _CHANNELS
        if is_last and (channels or not is_first):
            first = [transposed(2, 0, 1)]
        if is_first and (channels or not is_last):
            last = [transposed(1, 2, 0)]
    elif len(shape) == 2:
        first = [reshaped(1, *shape)]
        last = [reshaped(*shape, 1)]
    elif len(shape) == 1 and math.isqrt(size) ** 2 == size:
        side = math.isqrt(size)
        first = [reshaped(1, side, side)]
        last = [reshaped(side, side, 1), reshaped(side, side)]
    squeezed = _squeezed(shape) if size > 1 else (1,)
    rest = [reshaped(size), reshaped(*squeezed), reshaped(size, 1), reshaped(1, size)]
    if channels is None:
        return [Layout(shape), *first, *last, *rest]
    asked = first if channels == "first" else last
    if not asked:
        return [Layout(shape), *rest]
    return [asked[0], Layout((size,), asked[0].order, note=asked[0].note)]


def _reshaped(shape: tuple[int, ...], target: tuple[int, ...]) -> str:
    same = _squeezed(shape) == _squeezed(target)
    return "" if same else f"Rows of shape {shape} were reshaped to {target} for the model."


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _fits(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    return len(shape) == len(declared) and all(d in (None, s) for s, d in zip(shape, declared, strict=True))
