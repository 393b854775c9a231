"""The `Dataset`: rows in blocks, their shape, and optional labels."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import is_torch_array
from numpy.typing import NDArray

from elbowroom._arguments import positive
from elbowroom._arrays import BoolArray, FloatArray, LabelArray
from elbowroom._data.checks import checked_features, checked_labels, holds_pixels
from elbowroom._data.sources import BLOCK_BYTES, RowView, Source
from elbowroom._data.table import EMPTY, Column, LeftOut, Originals, is_raw, snapped
from elbowroom._errors import InputError, option
from elbowroom._style import enumerated

_WHITE = {"uint8": 255.0, "uint16": 65535.0}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows of equal shape, in memory or on disk.

    Attributes:
        features: The values as stored, shaped (rows, ...). A 1-D array is rows of one feature.
        labels: One number or string for each row; (rows, m) numbers, for m targets or tags; or None.
        scale: Stored values are divided by this when used. The default is white's level if they are
            `pixels`, and else 1.
        pixels: Whether uint8 or uint16 values are the levels of images. By default uint8 values are, unless
            they are flat rows of small counts or are just 0 and 1. Subsets keep what the whole was taken for.
        all_labels: Every distinct label of the data that these rows are part of, if it is known.
        offset, spread: Set where features were rescaled as (raw - offset) / spread, one value for each
            feature. Distances are then in rescaled units, and models still get the raw ones.
        originals: The raw values behind rescaled ones, so that a model gets them to the last digit.
        feature_names: A table's column names.
        columns: What each of a table's columns holds. Among the features, a word or a date is its place in
            its column's `levels`, and an empty cell is a marker next to zero.
        left_out: A table's label, ids and other columns that are no features. `column` gives their cells.
        class_names: What labels 0, 1, 2... are called.
        row_names: What each row is called, such as its file's name.
        index: The index of the pandas frame that the rows came from.
        tensor_device: The device of the torch tensor that the rows came from.
        unlike_units: Set where a table's columns differ widely in range: the widest and the narrowest.
        read_training: Set on a test split: it reads the training split of the same source, or gives None.
        name: Where the data came from.
        notes: What was assumed while reading it.

    >>> Dataset(np.array([[0, 51, 255]], np.uint8)).read().tolist()
    [[0.0, 0.2, 1.0]]
    """

    features: Any
    labels: LabelArray | None = None
    scale: float | None = field(default=None, kw_only=True)
    pixels: bool | None = field(default=None, kw_only=True)
    all_labels: LabelArray | None = field(default=None, kw_only=True)
    offset: FloatArray | None = field(default=None, kw_only=True)
    spread: FloatArray | None = field(default=None, kw_only=True)
    originals: Originals | None = field(default=None, kw_only=True)
    feature_names: tuple[str, ...] | None = field(default=None, kw_only=True)
    columns: tuple[Column, ...] | None = field(default=None, kw_only=True)
    left_out: tuple[LeftOut, ...] = field(default=(), kw_only=True)
    class_names: tuple[str, ...] | None = field(default=None, kw_only=True)
    row_names: tuple[str, ...] | None = field(default=None, kw_only=True)
    index: Any = field(default=None, kw_only=True)
    tensor_device: str | None = field(default=None, kw_only=True)
    unlike_units: str = field(default="", kw_only=True)
    read_training: "Callable[[], Dataset | None] | None" = field(default=None, kw_only=True)
    name: str = field(default="data", kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if is_torch_array(self.features):
            object.__setattr__(self, "tensor_device", str(self.features.device))
        object.__setattr__(self, "features", checked_features(self.features, self.name))
        if self.pixels is None and self.features.dtype == np.uint8:
            object.__setattr__(self, "pixels", holds_pixels(self.features))
        if self.scale is not None:
            object.__setattr__(self, "scale", positive("scale", self.scale))
        if self.divisor != 1 and is_raw(self.columns):
            raise InputError(
                f"{self.name} has words, dates or empty cells, which {option('scale')} cannot divide. Give "
                f"its numbers a {option('unit')}, or pass {option('rescale', 'standard')}."
            )
        if self.labels is not None:
            object.__setattr__(self, "labels", checked_labels(self.labels, len(self), self.name))

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def __repr__(self) -> str:
        labelled = "unlabelled" if self.labels is None else f"{len(np.unique(self.labels))} classes"
        return f"Dataset({self.name}: {len(self):,} rows of shape {self.sample_shape}, {labelled})"

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return tuple(self.features.shape[1:]) or (1,)

    @property
    def n_features(self) -> int:
        """The number of values in one row."""
        return math.prod(self.sample_shape)

    @property
    def divisor(self) -> float:
        """What stored values are divided by."""
        if self.scale is not None:
            return self.scale
        return _WHITE.get(self.features.dtype.name, 1.0) if self.pixels else 1.0

    @property
    def is_image(self) -> bool:
        """Whether the rows are 8-bit or 16-bit images, which are read as values in [0, 1]."""
        return self.divisor == _WHITE.get(self.features.dtype.name)

    @cached_property
    def classes(self) -> LabelArray:
        """The distinct labels, sorted, with any that only an empty class folder or other rows have."""
        if self.labels is None:
            return np.empty(0)
        present = np.unique(self.labels)
        if self.all_labels is not None and np.isin(present, self.all_labels).all():
            return self.all_labels
        return present

    @property
    def coded(self) -> BoolArray:
        """Which features are codes of words or dates."""
        return np.array([c.coded for c in self.columns]) if self.columns else np.zeros(self.n_features, bool)

    @property
    def fixed(self) -> BoolArray:
        """Which features never change, as they are ids or the like that a model takes."""
        return np.array([c.fixed for c in self.columns]) if self.columns else np.zeros(self.n_features, bool)

    def column(self, name: str) -> NDArray[Any]:
        """A table's column in its own terms, whether it is a feature, the label or left out.

        Args:
            name: The column's name.

        Returns:
            One number or word for each row. An empty cell is NaN, or None in a polars column of words.

        >>> Dataset([[1.0, 2.0], [3.0, 4.0]], feature_names=("a", "b")).column("b").tolist()
        [2.0, 4.0]
        """
        left_out = {column.name: column.cells for column in self.left_out}
        if name in left_out:
            return np.asarray(left_out[name].to_numpy())
        names = list(self.feature_names or ())
        if name not in names:
            known = enumerated([*names, *left_out] or ["none with a name"], 30)
            raise InputError(f"{self.name} has no column {name!r}. It has {known}.")
        j = names.index(name)
        values = np.concatenate([self.unscaled(block)[:, j] for _, block in self.blocks()])
        if self.columns and self.columns[j].coded:
            levels = np.array([*self.columns[j].levels, np.nan], object)
            return levels[np.where(values == EMPTY, -1, values).astype(np.int64)]
        return np.where(values == EMPTY, np.nan, values)

    def feature_name(self, j: Any) -> str:
        """What messages call a feature.

        Args:
            j: Its position, from 0.

        Returns:
            Its column's name, or else its position in words.

        >>> Dataset([[1.0, 2.0]]).feature_name(1)
        'column 1'
        """
        return self.feature_names[j] if self.feature_names else f"column {j}"

    def unscaled(self, x: FloatArray) -> FloatArray:
        """x * spread + offset: rows or points as a model gets them.

        Args:
            x: (k, n_features), in rescaled units.

        Returns:
            A copy with any rescaling undone.

        >>> Dataset([[0.5]], offset=np.array([10.0]), spread=np.array([4.0])).unscaled(np.array([[1.0]]))
        array([[14.]])
        """
        if self.offset is None or self.spread is None:
            return x.copy()
        spread, offset = np.ravel(self.spread), np.ravel(self.offset)
        values = snapped(x * spread + offset, self.columns, np.abs(offset) + spread)
        if self.originals is not None:
            values = self.originals.restore(x, values)
        return np.where(x == EMPTY, x, values)

    def take(self, rows: Any) -> "Dataset":
        """Some of the rows, with their labels and names.

        Args:
            rows: A slice, a mask or row numbers.

        Returns:
            A `Dataset` that shares this one's features.

        >>> Dataset([[1.0], [2.0], [3.0]], ["a", "b", "a"]).take([0, 2]).labels.tolist()
        ['a', 'a']
        """
        index = np.atleast_1d(np.arange(len(self))[rows])
        sliced = isinstance(rows, slice) and not isinstance(self.features, Source)
        return replace(
            self,
            features=self.features[rows] if sliced else RowView(self.features, index),
            labels=None if self.labels is None else self.labels[index],
            all_labels=self.classes,
            left_out=tuple(column.take(index) for column in self.left_out),
            row_names=None if self.row_names is None else tuple(self.row_names[i] for i in index),
            index=None if self.index is None else self.index[index],
        )

    def stored(self, rows: Any = slice(None)) -> NDArray[Any]:
        """Rows in their stored type, checked to be finite and not divided by the scale.

        Args:
            rows: A slice or row numbers. The default is all.

        Returns:
            A (k, n_features) array. Do not write to it.

        >>> Dataset(np.array([[0, 51]], np.uint8)).stored().tolist()
        [[0, 51]]
        """
        block = np.asarray(self.features[rows]).reshape(-1, self.n_features)
        if block.dtype.kind == "f" and not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0]
            numbers = self.features.rows if isinstance(self.features, RowView) else np.arange(len(self))
            label = repr(self.feature_names[column]) if self.feature_names else column
            raise InputError(
                f"{self.name} has {block[row, column]} in row {np.atleast_1d(numbers[rows])[row]}, column "
                f"{label} (counting from 0), but distances need finite values. Fill it in or drop the row."
            )
        return block

    def read(self, rows: Any = slice(None), dtype: Any = np.float64) -> NDArray[Any]:
        """Rows as floats, in the units that distances are measured in.

        Args:
            rows: A slice or row numbers. The default is all.
            dtype: The type of float.

        Returns:
            A (k, n_features) array. It may share the caller's memory: do not write to it.

        >>> Dataset(np.array([[0, 51], [255, 102]], np.uint8)).read([1]).tolist()
        [[1.0, 0.4]]
        """
        block = self.stored(rows)
        if self.divisor == 1:
            return block.astype(dtype, copy=False)
        return np.divide(block, self.divisor, dtype=dtype, casting="unsafe")

    def slices(self, max_bytes: int = BLOCK_BYTES, itemsize: int = 8) -> list[slice]:
        """Cut the rows into consecutive runs that fit in memory.

        Args:
            max_bytes: The most that a run takes once read, unless one row takes more.
            itemsize: The bytes of one value once read.

        Returns:
            A slice for each run.

        >>> Dataset(np.zeros((3, 2))).slices(max_bytes=32)
        [slice(0, 2, None), slice(2, 3, None)]
        """
        step = max(1, max_bytes // (itemsize * self.n_features))
        return [slice(start, min(start + step, len(self))) for start in range(0, len(self), step)]

    def blocks(
        self, max_bytes: int = BLOCK_BYTES, dtype: Any = np.float64
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        """`read` each of the `slices` in turn.

        Args:
            max_bytes: The most that a block takes.
            dtype: The type of float.

        Returns:
            An iterator of each slice with its rows.

        >>> [block.shape for _, block in Dataset(np.zeros((3, 2))).blocks(max_bytes=32)]
        [(2, 2), (1, 2)]
        """
        for rows in self.slices(max_bytes, np.dtype(dtype).itemsize):
            yield rows, self.read(rows, dtype)

    def fingerprint(self) -> str:
        """A digest of the values, their shape and the labels.

        Returns:
            SHA-256, in hexadecimal.

        >>> Dataset([[1.0]]).fingerprint() == Dataset([[2.0]]).fingerprint()
        False
        """
        digest = hashlib.sha256(repr((self.features.shape, self.features.dtype, self.divisor)).encode())
        for rows in self.slices():
            digest.update(self.stored(rows).tobytes())
        digest.update(repr(None if self.labels is None else self.labels.tolist()).encode())
        for column in self.columns or ():
            if column.coded:
                digest.update(repr(column.levels).encode())
        return digest.hexdigest()


def rescaled(x: FloatArray, offset: FloatArray | None, spread: FloatArray | None) -> FloatArray:
    """The inverse of `Dataset.unscaled`, which also leaves empty cells as they are."""
    if offset is None or spread is None:
        return x
    return np.where(x == EMPTY, x, (x - np.ravel(offset)) / np.ravel(spread))
