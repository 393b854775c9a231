"""Which reader a file's name calls for."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._io import images
from elbowroom._io.arrays import containers
from elbowroom._io.arrays.cifar import BATCH_NAME, read_cifar
from elbowroom._io.arrays.idx import read_idx
from elbowroom._io.arrays.keys import read_entries
from elbowroom._io.limits import reading
from elbowroom._io.names import chosen_splits, splits_among
from elbowroom._io.options import Options
from elbowroom._io.tables.numerals import is_number, to_number

_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "MATLAB": (".mat",),
    "HDF5": (".h5", ".hdf5", ".hdf"),
    "CSV": (".csv", ".tsv", ".tab", ".txt", ".data", ".csv.gz", ".tsv.gz"),
    "Parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm"),
    "image": images.SUFFIXES,
}
_CONTAINERS = {
    "npz": containers.npz_entries,
    "MATLAB": containers.mat_entries,
    "HDF5": containers.hdf5_entries,
    "Zarr": containers.zarr_entries,
}
_USABLE = {
    **dict.fromkeys(_CONTAINERS, ("key", "label")),
    "CSV": ("label", "drop", "text", "header", "delimiter", "decimal", "encoding"),
    "xlsx": ("label", "drop", "text", "header", "decimal", "key"),
    "Parquet": ("label", "drop", "text"),
}


def format_of(path: Path) -> str | None:
    name = path.name.lower()
    if path.is_dir():
        return "Zarr" if any((path / f).exists() for f in ("zarr.json", ".zarray", ".zgroup")) else None
    if BATCH_NAME.fullmatch(name):
        return "CIFAR"
    if re.search(r"(ubyte|[.-]idx\d?(-\w+)?)(\.gz)?$", name):
        return "idx"
    return next((kind for kind, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), None)


def file_splits(path: Path) -> tuple[str, ...]:
    if (kind := format_of(path)) not in _CONTAINERS:
        return ()
    with reading(path, f"a {kind} file"):
        return splits_among(_CONTAINERS[kind](path))


def read_file(path: Path, options: Options) -> Dataset:
    kind = format_of(path)
    if kind is None:
        raise InputError(
            f"{path} has a name that does not say how to read it. Give a folder of images, or an idx, CIFAR, "
            ".npy, .npz, .mat, .h5, Zarr, .csv, .tsv, .parquet or .xlsx file. Unpack an archive first, and "
            "save .xls or .ods as .xlsx."
        )
    options.only(path, *_USABLE.get(kind, ()))
    if kind in _CONTAINERS:
        with reading(path, f"a {kind} file"):
            return read_entries(path, _CONTAINERS[kind](path), options)
    chosen_splits(path, splits_among([path.name]), options.split)
    if kind == "CIFAR":
        return read_cifar(path)
    if kind == "image":
        return images.read_image(path, options)
    if kind in ("npy", "idx"):
        return Dataset(_array(path), name=path.name)
    from elbowroom._io.tables import cells, delimited, workbooks  # pandas is slow to import

    read = {
        "CSV": delimited.delimited_sheet,
        "xlsx": workbooks.xlsx_sheet,
        "Parquet": workbooks.parquet_sheet,
    }
    return cells.sheet_dataset(read[kind](path, options), options)


def with_labels(data: Dataset, path: Path, encoding: str | None = None) -> Dataset:
    """`data` with the labels that a file of their own holds."""
    kind = format_of(path)
    if kind not in ("npy", "idx", "CSV"):
        raise InputError(f"Labels must be in a .npy, idx, .csv or .txt file, but got {path}.")
    labels = _listed_labels(path, len(data), encoding) if kind == "CSV" else np.asarray(_array(path))
    if labels.shape[:1] != (len(data),):
        raise InputError(
            f"{data.name} has {len(data):,} rows, but the labels in {path} have shape {labels.shape}. "
            f"Give the file that belongs to it with {option('labels_file')}."
        )
    return replace(
        data,
        labels=labels,
        all_labels=None,
        class_names=None,
        notes=(*data.notes, f"Labels are from {path.name}."),
    )


def _listed_labels(path: Path, n_rows: int, encoding: str | None) -> Any:
    """One label a line. A line more than there are rows is a header, if it is not among the labels."""
    with reading(path, f"one label a line, in UTF-8 or the {option('encoding')} given"):
        rows = [row for row in csv.reader(path.read_text(encoding or "utf-8-sig").splitlines()) if row]
    if any(len(row) > 1 for row in rows):
        raise InputError(
            f"{path} has several columns, but must have one label a line, in the order of the rows."
        )
    cells = [row[0].strip() for row in rows]
    if len(cells) == n_rows + 1 and cells[0] not in cells[1:] and not is_number(cells[0]):
        del cells[0]
    numbers = np.array([to_number(cell, ".") for cell in cells])
    return np.array(cells) if np.isnan(numbers).any() else numbers


def _array(path: Path) -> Any:
    return read_idx(path) if format_of(path) == "idx" else containers.read_npy(path)
