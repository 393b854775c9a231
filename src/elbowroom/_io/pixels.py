"""Image files to one array of pixels, with the values that a model is trained on."""

import math
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from elbowroom._data import Dataset
from elbowroom._errors import InputError, option
from elbowroom._io.reading import check_size, reading
from elbowroom._style import count

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # not EPS, which starts a program
_GREY = ("1", "L", "LA", "I", "F")
_TO_16_BITS = 257  # 65535 / 255, so that an 8-bit image among 16-bit ones keeps its values exactly


def decode(paths: list[Path], resize: tuple[int, int] | None) -> tuple[NDArray[Any], list[str]]:
    """The images as (rows, height, width), with an axis of 3 if any has colour; and notes on them."""
    modes = Counter[str]()
    colour = False
    for path in paths:
        with reading(path, "an image"), _open(path) as image:
            _check_nothing_is_lost(path, image)
            modes[image.mode] += 1
            colour = colour or not _is_grey(image)
    dtype = _common_type(modes, paths[0].parent)
    size = resize or _values(paths[0], colour).shape[:2]
    shape = (len(paths), *size, 3) if colour else (len(paths), *size)
    described = f"{count(len(paths), 'image')} of {size[0]}x{size[1]}"
    check_size(described, dtype.itemsize * math.prod(shape), _smaller())
    pixels = np.empty(shape, dtype)
    any_resized = False
    for row, path in enumerate(paths):
        values = _values(path, colour)
        if values.shape[:2] != size:
            if resize is None:
                raise InputError(
                    f"The images differ in size: {paths[0]} is {size[0]}x{size[1]} and {path} is "
                    f"{values.shape[0]}x{values.shape[1]}. Pass {option('resize')} with the size that the "
                    f"model takes, such as {option('resize', 224)}."
                )
            values = _fitted(values, resize)
            any_resized = True
        if values.dtype == np.uint8 and dtype == np.uint16:
            values = values.astype(np.uint16) * _TO_16_BITS
        pixels[row] = values[..., None] if colour and values.ndim == 2 else values
    notes = []
    if set(modes) not in ({"L"}, {"RGB"}):
        listed = ", ".join(f"{n:,} {mode}" for mode, n in modes.most_common())
        notes.append(
            f"Images of the modes {listed} are all read as {8 * dtype.itemsize}-bit "
            f"{'RGB' if colour else 'grey'}, without any transparency."
        )
    if any_resized:
        notes.append(_resize_note(size))
    return pixels, notes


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
        pixels[rows] = [_fitted(image, size) for image in data.features[rows]]
    return replace(data, features=pixels, notes=(*data.notes, _resize_note(size)))


def _open(path: Path) -> Any:
    Image.init()
    return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])


def _check_nothing_is_lost(path: Path, image: Any) -> None:
    """Refuse a file of which Pillow would silently give a part: its first page, or its upper 8 bits."""
    frames = getattr(image, "n_frames", 1)
    if frames > 1 and image.format != "MPO":  # a camera's JPEG, whose further frames are previews
        raise InputError(
            f"{path} has {frames:,} pages or frames, which could be several rows or one. Save each as an "
            "image of its own, or all as a .npy array with the rows on its first axis."
        )
    if image.mode[0] in "IF" or not image.tile:
        return
    decoder, _, _, arguments = image.tile[0]
    deep_ppm = decoder.startswith("ppm") and isinstance(arguments, tuple) and arguments[-1] > 255
    if deep_ppm or re.search(r";16[BLN]", str(arguments)):
        raise InputError(
            f"{path} has several channels of 16 bits, of which Pillow reads only 8. Save the images as one "
            f".npy array and pass {option('scale', 65535)}, or convert them to 8 bits."
        )


def _is_grey(image: Image.Image) -> bool:
    if image.mode == "P":
        used = np.asarray(image.convert("RGBA"))[..., :3]
        return bool((used == used[..., :1]).all())
    return image.mode.partition(";")[0] in _GREY


def _common_type(modes: Counter[str], folder: Path) -> np.dtype[Any]:
    if "F" in modes:
        if len(modes) > 1:
            raise InputError(
                f"Some images in or beside {folder} hold floats and others levels, so they have no common "
                "scale. Save them all in one way."
            )
        return np.dtype(np.float32)
    return np.dtype(np.uint16 if any(mode.startswith("I") for mode in modes) else np.uint8)


def _values(path: Path, colour: bool) -> NDArray[Any]:
    """An image, upright, as uint8, uint16 or float32."""
    with reading(path, "an image"), _open(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode == "F":
            return np.asarray(image)
        if image.mode.startswith("I"):
            return _sixteen_bit(path, np.asarray(image))
        if image.has_transparency_data:
            image = _opaque(path, image)
        return np.asarray(image.convert("RGB" if colour else "L"))


def _sixteen_bit(path: Path, values: NDArray[Any]) -> NDArray[np.uint16]:
    if values.min() < 0 or values.max() > 65535:
        raise InputError(
            f"{path} has values from {values.min()} to {values.max()}, outside 0 to 65535, so its "
            f"white level is unknown. Save the images as one .npy array, and pass {option('scale')}."
        )
    return values.astype(np.uint16)


def _opaque(path: Path, image: Image.Image) -> Image.Image:
    """Without the alpha channel, which torchvision's ImageFolder and Keras' load_img both drop."""
    image = image.convert("RGBA")
    *colours, alpha = (band.getextrema() for band in image.split())
    if alpha[0] != alpha[1] and all(low == high for low, high in colours):
        raise InputError(
            f"{path} is drawn in its transparency alone, so without that channel it is blank. Put the "
            "images on the background that the model expects, and save them without transparency."
        )
    return image.convert("RGB")


def _fitted(values: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Scaled to cover `size`, and cropped at the centre."""
    deep = values.dtype == np.uint16
    image = Image.fromarray(values.astype(np.float32) if deep else values)
    fitted = np.asarray(ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR))
    return np.rint(fitted).astype(np.uint16) if deep else fitted


def _resize_note(size: tuple[int, ...]) -> str:
    return f"Images are scaled to cover {size[0]}x{size[1]} (bilinear) and cropped at the centre."


def _smaller() -> str:
    return (
        f"Pass a smaller {option('resize')}, pick one {option('split')}, or save the images as .npy, Zarr or "
        "HDF5."
    )
