"""Which reader a file's name calls for."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._dataset import Dataset
from elbowroom._errors import InputError
from elbowroom._io import containers
from elbowroom._io.cifar import BATCH_NAME, read_cifar
from elbowroom._io.idx import read_idx
from elbowroom._io.keys import read_entries
from elbowroom._io.limits import reading
from elbowroom._io.names import chosen_splits, splits_among
from elbowroom._io.options import Options

_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "MATLAB": (".mat",),
    "HDF5": (".h5", ".hdf5", ".hdf"),
    "CSV": (".csv", ".tsv", ".tab", ".txt", ".data", ".csv.gz", ".tsv.gz"),
    "Parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm"),
    "image": (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"),
}
_CONTAINERS = {
    "npz": containers.npz_entries,
    "MATLAB": containers.mat_entries,
    "HDF5": containers.hdf5_entries,
    "Zarr": containers.zarr_entries,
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
    if kind in _CONTAINERS:
        with reading(path, f"a {kind} file"):
            return read_entries(path, _CONTAINERS[kind](path), options)
    chosen_splits(path, splits_among([path.name]), options.split)
    if kind == "CIFAR":
        return read_cifar(path)
    if kind in ("npy", "idx"):
        return Dataset(_array(path), name=path.name)
    raise InputError(f"{path} is not of a kind that can be read.")


def with_labels(data: Dataset, path: Path) -> Dataset:
    """`data` with the labels that a file of their own holds."""
    labels = np.asarray(_array(path))
    if labels.shape[:1] != (len(data),):
        raise InputError(
            f"{data.name} has {len(data):,} rows, but the labels in {path} have shape {labels.shape}. "
            "Give the file that belongs to it with --labels-file."
        )
    return replace(data, labels=labels, notes=(*data.notes, f"Labels are from {path.name}."))


def _array(path: Path) -> Any:
    return read_idx(path) if format_of(path) == "idx" else containers.read_npy(path)
