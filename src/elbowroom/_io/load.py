"""`load_data`: a path or a name, to a Dataset that says what was assumed."""

from dataclasses import replace
from pathlib import Path

from elbowroom._dataset import Dataset
from elbowroom._errors import InputError
from elbowroom._files import PathLike
from elbowroom._io.folders import data_files, read_files
from elbowroom._io.formats import file_splits, format_of, read_file
from elbowroom._io.names import splits_among
from elbowroom._io.options import Options


def load_data(
    source: PathLike,
    *,
    split: str | None = None,
    label: str | None = None,
    scale: float | None = None,
    key: str | None = None,
) -> Dataset:
    """Read a file or a folder."""
    path, options = Path(source).expanduser(), Options(split=split, label=label, key=key)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    folder = path.is_dir() and not format_of(path)
    data = read_files(path, data_files(path), options) if folder else read_file(path, options)
    return replace(data, scale=scale)


def splits(source: PathLike) -> tuple[str, ...]:
    """The splits that `load_data` can pick from `source`."""
    path = Path(source).expanduser()
    if path.is_dir() and not format_of(path):
        return splits_among(p.name for p in data_files(path))
    return file_splits(path)
