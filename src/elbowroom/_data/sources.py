"""Arrays that stay on disk until rows are asked for, and that travel to workers as a path."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import IntArray

BLOCK_BYTES = 32_000_000


class Source(ABC):
    """A read-only array of which subclasses supply contiguous runs of rows."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def span(self, start: int, stop: int) -> NDArray[Any]:
        """Rows start..stop. The answer may be a view that lives only until it is copied."""

    def gather(self, rows: IntArray) -> NDArray[Any]:
        """The rows in the order given, read in file order and one bounded span at a time."""
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        step = max(1, BLOCK_BYTES // max(1, result[:1].nbytes))
        first = 0
        while first < len(rows):
            start = int(ascending[first])
            last = int(np.searchsorted(ascending, start + step))
            span = self.span(start, int(ascending[last - 1]) + 1)
            result[order[first:last]] = span[ascending[first:last] - start]
            first = last
        return result

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NDArray[Any]:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(first, slice):
            rows = np.arange(*first.indices(len(self)))
        else:
            rows = np.arange(len(self))[first]
        block = self.gather(np.atleast_1d(rows))
        return block[(slice(None) if np.ndim(rows) else 0, *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype=dtype)


@dataclass(eq=False)
class MappedFile(Source):
    """A raw array in a file. Each read maps it anew, so pages already used do not stay resident."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    fortran: bool = False

    def span(self, start: int, stop: int) -> NDArray[Any]:
        order: Any = "F" if self.fortran else "C"
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order)[start:stop])


class SlicedArray(Source):
    """Anything that slices by rows, such as a Zarr array."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape = tuple(array.shape)
        self.dtype = np.dtype(array.dtype)

    def span(self, start: int, stop: int) -> NDArray[Any]:
        return np.asarray(self.array[start:stop])


@dataclass(eq=False)
class Hdf5Array(Source):
    """An array in an HDF5 file, opened for each read because open files cannot be pickled."""

    path: str
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def span(self, start: int, stop: int) -> NDArray[Any]:
        import h5py

        with h5py.File(self.path, "r") as file:
            return np.asarray(file[self.key][start:stop])


class RowView(Source):
    """Some rows of another array, without a copy."""

    def __init__(self, base: "Source | NDArray[Any]", rows: IntArray) -> None:
        self.base: Source | NDArray[Any] = base.base if isinstance(base, RowView) else base
        self.rows: IntArray = base.rows[rows] if isinstance(base, RowView) else rows
        self.shape = (len(rows), *base.shape[1:])
        self.dtype = base.dtype

    def span(self, start: int, stop: int) -> NDArray[Any]:
        return self.gather(np.arange(start, stop))

    def gather(self, rows: IntArray) -> NDArray[Any]:
        if isinstance(self.base, Source):
            return self.base.gather(self.rows[rows])
        return self.base[self.rows[rows]]


def as_source(array: Any) -> "Source | NDArray[Any]":
    """Keep what is on disk on disk; make anything else a NumPy array."""
    if isinstance(array, Source):
        return array
    if isinstance(array, np.memmap) and array.filename and array.mode != "c":
        whole = not isinstance(array.base, np.ndarray)  # a view does not know its own offset
        if whole:
            return MappedFile(
                str(array.filename), array.shape, array.dtype, array.offset, np.isfortran(array)
            )
    library = type(array).__module__.partition(".")[0]
    if library == "h5py" and array.file.mode == "r":
        return Hdf5Array(array.file.filename, array.name, array.shape, array.dtype)
    if library in ("zarr", "h5py", "dask"):
        return SlicedArray(array)
    return np.asarray(array)
