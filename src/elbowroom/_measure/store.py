"""Arrays that are as large as the data, such as each row's point. They go to disk if memory is too small."""

import shutil
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._arrays import IntArray
from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._models import Classifier
from elbowroom._parallel import Columns

_IN_MEMORY = 2**27  # bytes of one array, unless `memory` says otherwise
_SHARE = 4  # a comparison holds two models' points, and their rows


def fits(shape: tuple[int, int], memory: int | None) -> bool:
    """Whether that many values stay in memory, where points are float64."""
    return 8 * shape[0] * shape[1] <= (_IN_MEMORY if memory is None else memory // _SHARE)


class RowStore:
    """A (rows, features) array that is filled a few rows at a time.

    On disk it is a temporary file, which goes when the array does. It is written through the file and only
    then mapped, so that it takes no memory until it is read.
    """

    def __init__(self, shape: tuple[int, int], dtype: Any, on_disk: bool) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._row_bytes = shape[1] * self._dtype.itemsize
        self._array = None if on_disk else np.empty(shape, dtype)
        if on_disk:
            needed, folder = shape[0] * self._row_bytes, tempfile.gettempdir()
            if (free := shutil.disk_usage(folder).free) < needed:
                raise InputError(
                    f"The points of {shape[0]:,} rows take {needed / 1e9:.1f} GB, but {folder} has "
                    f"{free / 1e9:.1f} GB free. Set TMPDIR to a larger disk, raise {option('memory')} to "
                    "hold them, or measure fewer rows."
                )
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def put(self, rows: IntArray, values: NDArray[Any]) -> None:
        if self._array is not None:
            self._array[rows] = values
            return
        for row, line in zip(rows.tolist(), values, strict=True):
            self._file.seek(row * self._row_bytes)
            self._file.write(line.astype(self._dtype).tobytes())

    def finish(self) -> NDArray[Any]:
        """The array, once every row has been put."""
        if self._array is not None:
            return self._array
        with self._file as file:
            file.flush()
            return np.memmap(file, self._dtype, "r+", shape=self._shape)


def point_store(model: Classifier, data: Dataset, memory: int | None, wanted: bool = True) -> RowStore:
    """For a point or a direction at each row. It is made before any work, as it may be refused."""
    shape = len(data), data.n_features if wanted else 0
    if fits(shape, memory):
        return RowStore(shape, np.float64, on_disk=False)
    # Single precision loses nothing that the data holds or the model sees.
    single = max(data.features.dtype.itemsize, model.dtype.itemsize) <= 4 and data.spread is None
    return RowStore(shape, np.float32 if single else np.float64, on_disk=True)


def kept_in(stores: dict[str, RowStore], rows: IntArray) -> Callable[[slice, Columns], Columns]:
    """For `map_rows`: the named columns go to these `rows` of their stores, and the rest are joined."""

    def kept(piece: slice, columns: Columns) -> Columns:
        for name, store in stores.items():
            store.put(rows[piece], columns[name])
        return {name: values for name, values in columns.items() if name not in stores}

    return kept


def by_blocks(
    data: Dataset, values_of: Callable[[slice], NDArray[Any]], memory: int | None, dtype: Any = np.float64
) -> NDArray[Any]:
    """An array with a value for each of the data's, made one block of rows at a time."""
    shape = len(data), data.n_features
    store = RowStore(shape, dtype, on_disk=not fits(shape, memory))
    for block in data.slices():
        store.put(np.arange(block.start, block.stop), values_of(block))
    return store.finish()
