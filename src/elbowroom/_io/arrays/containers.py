"""Files of arrays: .npy, and the formats that hold several by name (.npz, .mat, HDF5 and Zarr)."""

import math
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from elbowroom._data import MappedFile
from elbowroom._data.sources import Hdf5Array, SlicedArray
from elbowroom._errors import InputError, require
from elbowroom._files import remember_input
from elbowroom._io.reading import DEFLATE_RATIO, ON_DISK_BYTES, check_claim, check_size, reading


@dataclass(frozen=True)
class Entry:
    """A named array, not yet read."""

    shape: tuple[int, ...]
    read: Callable[[], Any]


def read_npy(path: Path) -> Any:
    with reading(path, "a .npy file"), path.open("rb") as file:
        shape, fortran, dtype = _npy_header(file)
        _check_npy(path, shape, dtype, path.stat().st_size - file.tell())
        return _held_if_small(MappedFile(str(path.resolve()), shape, dtype, file.tell(), fortran))


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    form = np.lib.format
    read = form.read_array_header_1_0 if form.read_magic(file) == (1, 0) else form.read_array_header_2_0
    return read(file)


def _check_npy(name: object, shape: tuple[int, ...], dtype: np.dtype[Any], held: int) -> int:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds pickled Python objects, which could run code when loaded. "
            "Save it again as numbers or text: array.astype(float) or array.astype(str)."
        )
    return check_claim(name, shape, dtype.itemsize, held)


def _held_if_small(source: Any) -> Any:
    if not source.shape or 0 in source.shape:
        return np.zeros((0,) * len(source.shape))
    if math.prod(source.shape) * source.dtype.itemsize > ON_DISK_BYTES:
        source.span(len(source) - 1, len(source))  # fail now if it cannot be read
        return source
    return np.array(source.span(0, len(source)), source.dtype.newbyteorder("="), order="C")


def npz_entries(path: Path) -> dict[str, Entry]:
    def read(member: zipfile.ZipInfo) -> Any:
        name = f"{path} ({member.filename})"
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            shape, _, dtype = _npy_header(file)
            held = min(member.file_size - file.tell(), path.stat().st_size * DEFLATE_RATIO)
            check_size(name, _check_npy(name, shape, dtype, held))
            file.seek(0)
            array = np.lib.format.read_array(file)
            return array.astype(dtype.newbyteorder("="), copy=False)

    entries = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    entries[member.filename[:-4]] = Entry(_npy_header(file)[0], partial(read, member))
    return entries


def mat_entries(path: Path) -> dict[str, Entry]:
    from scipy import io

    if io.matlab.matfile_version(path)[0] == 2:
        raise InputError(f"{path} is in MATLAB's 7.3 format. Save it again with save(..., '-v7').")
    shapes = {name: shape for name, shape, _ in io.whosmat(path)}
    # SVHN keeps its rows on the last axis, and calls the digit 0 "10".
    svhn = len(shapes.get("X", ())) == 4 and shapes["X"][:3] == (32, 32, 3)

    def read(name: str) -> Any:
        check_size(path, check_claim(path, shapes[name], 1, path.stat().st_size * DEFLATE_RATIO))
        # MATLAB stores doubles that are small and whole as bytes. Restoring the type must not drop a part.
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            array = io.loadmat(path, variable_names=[name], mat_dtype=True)[name]
        if svhn and name == "X":
            return np.ascontiguousarray(np.moveaxis(array, -1, 0))
        digits = svhn and name == "y" and np.isin(array, range(1, 11)).all()
        return np.where(array == 10, 0, array) if digits else array

    def shape(name: str) -> tuple[int, ...]:
        return (shapes[name][3], 32, 32, 3) if svhn and name == "X" else shapes[name]

    return {name: Entry(shape(name), partial(read, name)) for name in shapes}


def hdf5_entries(path: Path) -> dict[str, Entry]:
    h5py = require("h5py", "formats", "Reading HDF5")
    entries = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            source = Hdf5Array(str(path.resolve()), name, item.shape, item.dtype)
            written = item.is_virtual or item.id.get_storage_size() > 0
            entries[name] = Entry(item.shape, partial(read, source, written))

    def read(source: Hdf5Array, written: bool) -> Any:
        if not written:  # HDF5 would supply zeros
            check_claim(f"{path} ({source.key})", source.shape, source.dtype.itemsize, 0)
        return _held_if_small(source)

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return entries


def zarr_entries(path: Path) -> dict[str, Entry]:
    zarr = require("zarr", "formats", "Reading Zarr")
    remember_input(path)
    root = zarr.open(str(path.resolve()), mode="r")
    members = [("data", root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)

    def read(name: str, array: Any) -> Any:
        if array.dtype.kind in "OT":
            return np.array(array[:].tolist())
        # Zarr writes no chunk that is all zeros, as labels may be. So much of nothing is no data, though.
        if array.nbytes > ON_DISK_BYTES and not array.nchunks_initialized:
            check_claim(f"{path} ({name})", array.shape, array.dtype.itemsize, 0)
        return _held_if_small(SlicedArray(array))

    return {
        name: Entry(tuple(array.shape), partial(read, name, array))
        for name, array in sorted(members, key=lambda member: member[0])
        if isinstance(array, zarr.Array)
    }
