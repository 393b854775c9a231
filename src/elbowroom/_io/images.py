"""Folders of images, with a subfolder for each class and perhaps a level of splits above."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._files import remember_input
from elbowroom._io.limits import check_size, reading
from elbowroom._io.names import chosen_splits, natural_order, split_of, splits_among
from elbowroom._io.options import Options
from elbowroom._io.pool import split_notes
from elbowroom._style import count

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not EPS, which starts a program
_GREY = ("1", "L", "LA", "I", "F")


def find_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the stray files under `folder`, relative to it. Hidden ones are neither."""
    found, seen = [], set()
    for root, folders, files in os.walk(folder, followlinks=True, onerror=_unreadable):
        seen.add(Path(root).resolve())
        visible = (f for f in folders if not f.startswith((".", "__MACOSX")))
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


def read_images(folder: Path, images: list[Path], strays: list[Path], options: Options) -> Dataset:
    for path in (*images, *strays):
        remember_input(folder / path)
    available = image_splits(images)
    chosen = chosen_splits(folder, available, options.split)
    depth = 1 if available else 0
    # Classes are numbered over all splits, and sorted as torchvision and Keras sort them.
    classes = sorted({path.parts[depth] for path in images if len(path.parts) > depth + 1})
    if available:
        strays = [*strays, *(path for path in images if len(path.parts) == 1)]
        images = [p for split in chosen for p in images if len(p.parts) > 1 and split_of(p.parts[0]) == split]
    notes = split_notes(Counter(str(split_of(path.parts[0])) for path in images)) if available else []
    classed = [path for path in images if len(path.parts) > depth + 1]
    if classed and not available:
        strays, images = [*strays, *(path for path in images if len(path.parts) == 1)], classed
    labels, class_names = None, None
    if len(classed) < len(images):
        notes.append("There are no labels: they need each image to be in a subfolder named for its class.")
    elif all(name.isdecimal() for name in classes):
        labels = np.array([int(path.parts[depth]) for path in images])
        notes.append("The labels are the numbers that name the subfolders.")
    else:
        numbers = {name: number for number, name in enumerate(classes)}
        labels, class_names = np.array([numbers[path.parts[depth]] for path in images]), tuple(classes)
        notes.append("The classes are the subfolders, numbered in sorted order.")
    if strays:
        listed = ", ".join(path.as_posix() for path in strays[:4]) + (", ..." if len(strays) > 4 else ".")
        notes.append(f"Skipped {count(len(strays), 'stray file')}: {listed}")
    pixels, pixel_notes = _decode([folder / path for path in images], options.resize)
    return Dataset(
        pixels,
        labels,
        class_names=class_names,
        row_names=tuple(path.as_posix() for path in images),
        name=folder.resolve().name,
        notes=(*notes, *pixel_notes),
    )


def _open(path: Path) -> Image.Image:
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _decode(paths: list[Path], resize: tuple[int, int] | None) -> tuple[NDArray[np.uint8], list[str]]:
    modes, colour = Counter[str](), False
    for path in paths:
        with reading(path, "an image"), _open(path) as image:
            modes[image.mode] += 1
            colour = colour or not _is_grey(image)
    mode = "RGB" if colour else "L"
    size = resize or _upright(paths[0], mode).size[::-1]
    shape = (len(paths), *size, 3) if colour else (len(paths), *size)
    check_size(
        f"{count(len(paths), 'image')} of {size[0]}x{size[1]}",
        len(paths) * size[0] * size[1] * (3 if colour else 1),
        _smaller(),
    )
    pixels = np.empty(shape, np.uint8)
    sizes = set()
    for row, path in enumerate(paths):
        plain = _upright(path, mode)
        sizes.add(plain.size[::-1])
        if resize is None and len(sizes) > 1:
            raise InputError(
                f"The images differ in size: {paths[0]} is {size[0]}x{size[1]} and {path} is "
                f"{plain.height}x{plain.width}. Pass {option('resize')} with the size that the model takes, "
                f"such as {option('resize', 224)}."
            )
        pixels[row] = _fit(plain, size)
    notes = []
    if set(modes) != {mode}:
        listed = ", ".join(f"{n:,} {mode}" for mode, n in modes.most_common())
        notes.append(
            f"Images of the modes {listed} are all read as 8-bit {'RGB' if colour else 'grey'}: "
            "16 bits are scaled down, and transparency shows white."
        )
    return pixels, notes + (_resize_note(size) if sizes != {size} else [])


def _upright(path: Path, mode: str) -> Image.Image:
    with reading(path, "an image"), _open(path) as image:
        return _eight_bit(path, ImageOps.exif_transpose(image), mode)


def _is_grey(image: Image.Image) -> bool:
    if image.mode == "P":
        used = np.asarray(image.convert("RGBA"))[..., :3]
        return bool((used == used[..., :1]).all())
    return image.mode.partition(";")[0] in _GREY


def _eight_bit(path: Path, image: Image.Image, mode: str) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow's own conversion would clip at 255
        values, top = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= top:
            raise InputError(
                f"{path} has values from {values.min():g} to {values.max():g}, outside 0 to {top}, so its "
                f"white level is unknown. Save the images as one .npy array, and pass {option('scale')}."
            )
        image = Image.fromarray(np.rint(values * (255 / top)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _fit(image: Image.Image, size: tuple[int, int]) -> Any:
    same = image.size == size[::-1]
    return np.asarray(image if same else ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR))


def _resize_note(size: tuple[int, int]) -> list[str]:
    return [f"Images are scaled to cover {size[0]}x{size[1]} (bilinear) and cropped at the centre."]


def resized(data: Dataset, size: tuple[int, int]) -> Dataset:
    """An array's 8-bit images at another size."""
    shape = data.sample_shape
    if shape[:2] == size:
        return data
    if data.features.dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise InputError(
            f"{option('resize')} needs 8-bit images shaped (height, width) or (height, width, 3), but "
            f"{data.name} has {data.features.dtype} rows of shape {shape}. Leave it out."
        )
    check_size(data.name, len(data) * size[0] * size[1] * (3 if shape[2:] else 1), _smaller())
    pixels = np.empty((len(data), *size, *shape[2:]), np.uint8)
    for rows in data.slices():
        pixels[rows] = [_fit(Image.fromarray(image), size) for image in data.features[rows]]
    return replace(data, features=pixels, notes=(*data.notes, *_resize_note(size)))


def _smaller() -> str:
    return (
        f"Pass a smaller {option('resize')}, pick one {option('split')}, or save the images as .npy, Zarr or "
        "HDF5."
    )
