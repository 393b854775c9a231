"""Folders of images, with a subfolder for each class and perhaps a level of splits above."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from elbowroom._data import Dataset
from elbowroom._data.columns import folded
from elbowroom._errors import InputError
from elbowroom._files import remember_input
from elbowroom._io.names import chosen_splits, natural_order, split_of, splits_among
from elbowroom._io.pixels import decode
from elbowroom._io.pool import split_notes
from elbowroom._io.reading import Options
from elbowroom._style import count, enumerated

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
_HIDDEN = (".", "__MACOSX")


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the stray files under `folder`, relative to it. Hidden ones are neither."""
    found, seen = [], set()
    for root, folders, files in os.walk(folder, followlinks=True, onerror=_unreadable):
        seen.add(Path(root).resolve())
        visible = (f for f in folders if not f.startswith(_HIDDEN))
        folders[:] = [f for f in visible if Path(root, f).resolve() not in seen and not f.endswith(".zarr")]
        found += [Path(root, file).relative_to(folder) for file in files if not file.startswith(".")]
    found.sort(key=natural_order)
    images = [path for path in found if path.suffix.lower() in SUFFIXES]
    return images, [path for path in found if path.suffix.lower() not in SUFFIXES]


def _unreadable(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def image_splits(images: Sequence[Path]) -> tuple[str, ...]:
    """Top folders are splits only if all are so named: `train` may be a class, beside `bus`."""
    tops = {path.parts[0] for path in images if len(path.parts) > 1}
    return splits_among(tops) if all(map(split_of, tops)) else ()


def read_image(path: Path, options: Options) -> Dataset:
    return _unlabelled(path.parent, [Path(path.name)], options)


def read_images(folder: Path, images: list[Path], strays: list[Path], options: Options) -> Dataset:
    """The `images` and `strays` are what `find_images` found in `folder`."""
    for path in (*images, *strays):
        remember_input(folder / path)
    available = image_splits(images)
    chosen = chosen_splits(folder, available, options.split)
    loose = [path for path in images if len(path.parts) == 1]
    nested = [path for path in images if len(path.parts) > 1]
    if nested:
        images = nested
        strays = [*strays, *loose]
    depth = 1 if available else 0  # of the class folders
    classes = _class_folders(folder, images, depth)
    notes = []
    if available:
        images = [path for split in chosen for path in nested if split_of(path.parts[0]) == split]
        notes += split_notes(Counter(str(split_of(path.parts[0])) for path in images))
    data = _unlabelled(folder, images, options)
    if all(len(path.parts) > depth + 1 for path in images):
        data = _labelled(data, [path.parts[depth] for path in images], classes)
    else:
        notes.append("There are no labels: they need each image to be in a subfolder named for its class.")
    if strays:
        # Notes are saved with results, and a file's name may be a person's.
        kinds = enumerated(sorted({path.suffix.lower() or "no extension" for path in strays}), 4)
        notes.append(f"Skipped {count(len(strays), 'stray file')} ({kinds}).")
    return replace(data, notes=(*notes, *data.notes))


def _unlabelled(folder: Path, images: list[Path], options: Options) -> Dataset:
    pixels, notes = decode([folder / path for path in images], options.resize)
    return Dataset(
        pixels,
        pixels=True,
        row_names=tuple(path.as_posix() for path in images),
        name=folder.resolve().name,
        notes=tuple(notes),
    )


def _class_folders(folder: Path, images: list[Path], depth: int) -> list[str]:
    """The classes of all splits, empty ones too, in the order in which torchvision and Keras number them."""
    listings = [
        {path.name for path in parent.iterdir() if path.is_dir() and not path.name.startswith(_HIDDEN)}
        for parent in {folder.joinpath(*path.parts[:depth]) for path in images}
    ]
    classes = sorted(set().union(*listings))
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(folded(name), name)
        # Side by side in one split, "a" and "A" are two classes to every trainer too.
        if not any({name, other} <= listing for listing in listings):
            raise InputError(
                f"One split of {folder} has a class folder {other!r}, and another has {name!r}. Spell them "
                "alike."
            )
    filled = {path.parts[depth] for path in images if len(path.parts) > depth + 1}
    if all(name.isdecimal() for name in filled):
        return [name for name in classes if name.isdecimal()]
    return classes


def _labelled(data: Dataset, folders: list[str], classes: list[str]) -> Dataset:
    """`folders` has each row's class folder."""
    if all(name.isdecimal() for name in classes):
        numbers = {name: int(name) for name in classes}
        class_names = None
        notes = ["The labels are the numbers that name the subfolders."]
    else:
        numbers = {name: number for number, name in enumerate(classes)}
        class_names = tuple(classes)
        notes = ["The classes are the subfolders, numbered in sorted order."]
    if absent := sorted(set(classes) - set(folders)):
        notes.append(f"These classes keep their numbers, but have no image here: {enumerated(absent, 4)}.")
    return replace(
        data,
        labels=np.array([numbers[name] for name in folders]),
        all_labels=np.unique(list(numbers.values())),
        class_names=class_names,
        notes=(*notes, *data.notes),
    )
