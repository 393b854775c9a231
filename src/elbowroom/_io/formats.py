"""Which reader a file's name calls for, and which files of a folder belong together."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._files import remember_input
from elbowroom._io import images
from elbowroom._io.arrays import containers
from elbowroom._io.arrays.keys import read_entries
from elbowroom._io.arrays.published import BATCH_NAME, read_cifar, read_idx
from elbowroom._io.names import chosen_splits, names_labels, natural_order, split_of, splits_among
from elbowroom._io.pool import pooled, with_classes_of
from elbowroom._io.reading import Options, reading
from elbowroom._io.tables.numerals import is_number, to_number
from elbowroom._style import count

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


def data_files(folder: Path) -> list[Path]:
    """The data files of a folder, or of the one folder inside it that an archive made."""
    with reading(folder, "a folder"):
        visible = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    visible.sort(key=natural_order)
    files = [path for path in visible if format_of(path) in ("idx", "CIFAR")]
    if not files:
        readable = [path for path in visible if format_of(path) not in (None, "image")]
        # A .txt file is more likely a readme, unless it is named for a split.
        files = [path for path in readable if path.suffix != ".txt" or split_of(path.name)]
    folders = [path for path in visible if path.is_dir() and not path.is_symlink()]
    if not files and len(folders) == 1:
        return data_files(folders[0])
    # A file that has been unpacked beside its .gz is read once.
    return [path for path in files if not (path.suffix == ".gz" and path.with_suffix("") in files)]


def read_files(folder: Path, files: list[Path], options: Options) -> Dataset:
    """A folder's `data_files`, pooled, each with the labels file of its split."""
    for path in files:
        remember_input(path)
    feature_files = [path for path in files if not names_labels(path.name)] or files
    label_files = [path for path in files if path not in feature_files]
    available = splits_among(path.name for path in feature_files)
    splits: Sequence[str | None] = [None]
    if available:
        splits = chosen_splits(folder, available, options.split)
        options = replace(options, split=None)
    parts = []
    used = []
    for split in splits:
        features = [path for path in feature_files if split_of(path.name) == split]
        labels = [path for path in label_files if split_of(path.name) == split]
        series = {re.sub(r"\d+", "", path.name) for path in features}  # part-1 and part-2 are one
        if len(series) > 1 or len(labels) not in (0, len(features)):
            listed = ", ".join(path.name for path in [*features, *labels][:10])
            raise InputError(f"{folder} holds several data files ({listed}). Give the one to read.")
        for i, path in enumerate(features):
            if labels:
                data = read_file(path, replace(options, labels_file=labels[i]))
                data = with_labels(data, labels[i], options.encoding)
            else:
                data = read_file(path, options)
            parts.append((split, data))
        used += [*features, *labels]
    data = pooled(parts, folder.resolve().name)
    unread = [path for path in label_files if path not in used and format_of(path) in ("npy", "idx")]
    data = with_classes_of(data, [np.asarray(_array(p)) for p in unread if split_of(p.name) == "train"])
    if unused := [path for path in files if path not in used and not split_of(path.name)]:
        data = replace(data, notes=(*data.notes, f"Skipped {count(len(unused), 'data file')} of no split."))
    return data
