"""`load_data`: a path or a name, to a Dataset that says what was assumed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom._arguments import choice
from elbowroom._data import EMPTY, Dataset, Originals, Source
from elbowroom._data.columns import check_spellings, unlike_units
from elbowroom._errors import InputError, option
from elbowroom._files import PathLike
from elbowroom._io.formats import data_files, file_splits, format_of, read_file, read_files, with_labels
from elbowroom._io.images import find_images, image_splits, read_images
from elbowroom._io.named import PUBLISHED, fetch
from elbowroom._io.names import split_of, splits_among
from elbowroom._io.pixels import resized
from elbowroom._io.reading import Options, check_size, image_size, reading
from elbowroom._style import count

_SPELT_OUT = {"tab": "\t", "\\t": "\t", "space": " "}
_RESCALINGS = {
    "standard": "Each feature is rescaled to mean 0 and standard deviation 1, so distances are in standard "
    "deviations. A model still gets the original units.",
    "minmax": "Each feature is rescaled to run from 0 to 1, so distances are shares of a feature's range. "
    "A model still gets the original units.",
}


def load_data(
    source: PathLike,
    *,
    split: str | None = None,
    label: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = (),
    text: str | Sequence[str] | None = (),
    scale: float | None = None,
    rescale: str | None = None,
    resize: int | str | tuple[int, int] | None = None,
    labels_file: PathLike | None = None,
    key: str | None = None,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a file, a folder or a named data set. The result's `notes` say what was assumed.

    A text table's delimiter, decimal mark and header are judged from its first 80 rows. Without a header, its
    columns are called 1, 2 and so on. Words lose the spaces around them. NA, N/A, NaN, null and None are
    empty cells, as in pandas, and so are ? and - among numbers. Labels that differ only in case, spacing or a
    full stop are refused, and so are inf, $5 and 12% among numbers.

    A model gets a table's integers as integers if they are frozen or move by whole steps, and else as
    float64. Truth values are booleans, or 0 and 1 in a table of numbers alone. Dates such as 2024-01-31 in
    a text table are text, unless the model raises on that.

    Args:
        source: A folder of images or of data files; an idx, CIFAR, .npy, .npz, .mat, HDF5, Zarr, CSV, TSV,
            Parquet or xlsx file; or mnist, fashion-mnist, cifar-10 or svhn, which are downloaded once.
        split: train, validation or test. By default they are pooled, in that order. Files, arrays and
            top folders are assigned by their names, such as t10k, x_test or val. SVHN's "extra" is read
            only when it is named.
        label: The column, or the array, that holds the labels; "none" for a table without any.
            Several columns give several targets or tags.
        drop: Columns to leave out.
        text: Columns to keep as words although they look like numbers or ids, such as postal codes.
        scale: Divide the values by this. The default is 255 for 8-bit images, 65535 for 16-bit image
            files, and 1 for all else, including a table's whole numbers.
        rescale: Put every feature on one scale, "standard" or "minmax", over all the rows that are read.
            Models still get their own units.
        resize: The size to bring images to: 224, or (height, width). Each is scaled (bilinear) to cover
            it, and its centre is cropped. It applies to 8-bit arrays too.
        labels_file: A .npy, idx or text file with one label for each row.
        key: The array that holds the features, or the sheet of a workbook.
        header: The line that names a table's columns, counting from 1; 0 if there is none.
        delimiter: What parts a text table's fields: one character, "tab" or "space".
        decimal: A table's decimal mark, "." or ",".
        encoding: A text table's encoding, such as "cp1252". The default is UTF-8, with or without a
            byte-order mark.

    Returns:
        A `Dataset`, which every measurement takes in place of rows and labels.

    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("height,weight,kind\\n24.5,4.1,cat\\n61.0,28.5,dog\\n")
    >>> data = load_data("pets.csv", label="kind")
    >>> data.feature_names, data.labels.tolist()
    (('height', 'weight'), ['cat', 'dog'])
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"load_data takes a path or a name, but got a {type(source).__name__}. "
            "Pass arrays and frames straight to a measurement."
        )
    if rescale is not None:
        choice("rescale", rescale, _RESCALINGS)
    options = Options(
        split=split,
        label=_names(label),
        drop=_names(drop),
        text=_names(text),
        resize=None if resize is None else image_size(resize),
        labels_file=None if labels_file is None else Path(labels_file).expanduser(),
        key=key,
        header=header,
        delimiter=_SPELT_OUT.get(delimiter or "", delimiter),
        decimal=decimal,
        encoding=encoding,
    )
    data = _load(source, options, scale, rescale)
    if split is not None and split_of(split) == "test" and labels_file is None:
        return replace(data, read_training=partial(_training_split, source, options, scale))
    return data


def _training_split(source: PathLike, options: Options, scale: float | None) -> Dataset | None:
    if "train" not in splits(source):
        return None
    return _load(source, replace(options, split="train"), scale, None)


def _load(source: PathLike, options: Options, scale: float | None, rescale: str | None) -> Dataset:
    data = _read(source, options)
    if options.labels_file:
        data = with_labels(data, options.labels_file, options.encoding)
    if options.resize:
        data = resized(data, options.resize)
    data = replace(data, scale=scale)
    if not isinstance(data.features, Source):  # what stays on disk is checked as it is read
        for rows in data.slices():
            data.stored(rows)
    check_spellings(data)
    data = replace(data, notes=(_description(data, rescale), *data.notes))
    if rescale is not None:
        return _rescaled(data, rescale)
    if data.features.ndim != 2 or data.is_image or isinstance(data.features, Source):
        return data
    return replace(data, unlike_units=unlike_units(data.features, data.feature_names, data.columns))


def splits(source: PathLike) -> tuple[str, ...]:
    """The splits that `load_data` can pick from `source`, in the order of pooling. Nothing is downloaded."""
    if name := _published_name(source):
        return splits_among(PUBLISHED[name].files)
    path = _existing(source)
    if not path.is_dir() or format_of(path):
        return file_splits(path)
    files, images, _ = _contents(path)
    if len(files) == 1 and (inner := file_splits(files[0])):
        return inner
    return splits_among(file.name for file in files) if files else image_splits(images)


def _names(names: Any) -> tuple[str, ...]:
    """From None, one name or several. A table without a header has numbers for names."""
    if names is None:
        return ()
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))


def _read(source: PathLike, options: Options) -> Dataset:
    if name := _published_name(source):
        options.only(name)
        files = fetch(name, options.split)
        return _with_classes(read_files(files[0].parent, files, options), files)
    path = _existing(source)
    if not path.is_dir() or format_of(path):
        return read_file(path, options)
    files, images, strays = _contents(path)
    if files:
        return _with_classes(read_files(path, files, options), files)
    options.only("a folder of images")
    return read_images(path, images, strays, options)


def _with_classes(data: Dataset, files: list[Path]) -> Dataset:
    """The publisher's class names, for its own files in a folder named after it."""
    name = _standard_name(data.name)
    if name is None or data.class_names:
        return data
    if all(file.name.removesuffix(".gz") in PUBLISHED[name].files for file in files):
        return replace(data, class_names=PUBLISHED[name].classes)
    return data


def _standard_name(text: str) -> str | None:
    """Such as fashion-mnist for FashionMNIST."""
    names = {name.replace("-", ""): name for name in PUBLISHED}
    return names.get(text.lower().replace("-", "").replace("_", ""))


def _published_name(source: PathLike) -> str | None:
    """The data set meant, unless a file or folder has that name."""
    name = _standard_name(str(source))
    return None if name is None or Path(source).exists() else name


def _existing(source: PathLike) -> Path:
    path = Path(source).expanduser()
    with reading(path, "data"):
        if not str(source) or not path.exists():
            raise InputError(
                f"There is no file or folder {os.fspath(source)!r}. "
                f"Give a path, or one of: {', '.join(PUBLISHED)}."
            )
    return path


def _contents(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """A folder's data files, or else its images and their strays: whichever there are more of."""
    files = data_files(folder)
    if any(format_of(file) in ("idx", "CIFAR", "Zarr") for file in files):
        return files, [], []
    images, strays = find_images(folder)
    if not files and not images:
        raise InputError(f"{folder} holds no images or data files. Give the folder or the file that does.")
    return (files, [], []) if len(files) >= len(images) else ([], images, strays)


def _description(data: Dataset, rescale: str | None) -> str:
    shape = data.sample_shape
    rows = count(shape[0], "feature") if len(shape) == 1 else f"shape {shape}"
    place = ", read from disk in blocks" if isinstance(data.features, Source) else ""
    values = "rescaled" if rescale else "as they are"
    if data.divisor != 1:
        values = f"divided by {data.divisor:g}"
    if data.labels is None:
        labels = "no labels"
    elif data.labels.ndim == 2:
        labels = f"{data.labels.shape[1]:,} labels for each row"
    else:
        labels = count(len(np.unique(data.labels)), "distinct label")
    return f"{data.name}: {count(len(data), 'row')} of {rows}{place}; values {values}; {labels}."


def _rescaled(data: Dataset, method: str) -> Dataset:
    """Features as (raw - offset) / spread. A constant feature keeps its unit, and words their codes."""
    remedy = f"Rescale it before saving, and leave out {option('rescale')}."
    check_size(data.name, 8 * len(data) * data.n_features, remedy)
    raw = data.read()
    empty = raw == EMPTY
    untouched = data.coded | empty.all(axis=0)
    counted: dict[str, Any] = {"axis": 0}
    if empty.any():
        counted["where"] = ~empty | untouched
    least = raw.min(initial=np.inf, **counted)
    width = raw.max(initial=-np.inf, **counted) - least
    if method == "standard":
        offset = np.where(width > 0, raw.mean(**counted), least)  # a constant's mean is inexact
        spread = raw.std(**counted)
    else:
        offset = least
        spread = width
    offset = np.where(untouched, 0.0, offset)
    spread = np.where(untouched | (width == 0) | (spread == 0), 1.0, spread)
    scaled = np.where(empty, EMPTY, (raw - offset) / spread)
    return replace(
        data,
        features=scaled.reshape(data.features.shape),
        scale=None,
        offset=offset,
        spread=spread,
        originals=Originals(raw, scaled),
        notes=(*data.notes, _RESCALINGS[method]),
    )
