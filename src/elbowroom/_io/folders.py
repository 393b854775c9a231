"""Folders of data files: which files belong together, and to which split."""

import re
from dataclasses import replace
from pathlib import Path

from elbowroom._data import Dataset
from elbowroom._errors import InputError
from elbowroom._files import remember_input
from elbowroom._io.formats import format_of, read_file, with_labels
from elbowroom._io.limits import reading
from elbowroom._io.names import chosen_splits, names_labels, natural_order, split_of, splits_among
from elbowroom._io.options import Options
from elbowroom._io.pool import pooled


def data_files(folder: Path) -> list[Path]:
    """The data files of a folder, or of the one folder inside it that an archive made."""
    with reading(folder, "a folder"):
        inside = sorted(
            (p for p in folder.iterdir() if not p.name.startswith((".", "~$"))), key=natural_order
        )
    kinds = {p: kind for p in inside if (kind := format_of(p)) not in (None, "image")}
    published = [p for p, kind in kinds.items() if kind in ("idx", "CIFAR")]
    files = published or [p for p in kinds if p.suffix != ".txt" or split_of(p.name)]
    folders = [p for p in inside if p.is_dir() and not p.is_symlink()]
    if not files and len(folders) == 1:
        return data_files(folders[0])
    return [p for p in files if not (p.suffix == ".gz" and p.with_suffix("") in files)]


def read_files(folder: Path, files: list[Path], options: Options) -> Dataset:
    for path in files:
        remember_input(path)
    features = [p for p in files if not names_labels(p.name)] or files
    labels = [p for p in files if p not in features]
    available = splits_among(p.name for p in features)
    parts, used = [], set()
    for split in chosen_splits(folder, available, options.split) if available else (None,):
        own = [p for p in features if split_of(p.name) == split]
        own_labels = [p for p in labels if split_of(p.name) == split]
        if len({re.sub(r"\d+", "", p.name) for p in own}) > 1 or len(own_labels) not in (0, len(own)):
            listed = ", ".join(p.name for p in [*own, *own_labels][:10])
            raise InputError(f"{folder} holds several data files ({listed}). Give the one to read.")
        for i, path in enumerate(own):
            data = read_file(path, replace(options, split=None) if split else options)
            parts.append((split, with_labels(data, own_labels[i], options.encoding) if own_labels else data))
        used |= {*own, *own_labels}
    data = pooled(parts, folder.resolve().name)
    if unused := [p.name for p in files if p not in used and not split_of(p.name)]:
        data = replace(data, notes=(*data.notes, f"Files not used: {', '.join(unused[:8])}."))
    return data
