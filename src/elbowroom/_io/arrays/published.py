"""The formats of the published image sets: CIFAR's batches, binary or pickled, and MNIST's idx."""

import gzip
import io
import pickle
import pickletools
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._data import Dataset
from elbowroom._errors import InputError
from elbowroom._io.reading import DEFLATE_RATIO, check_claim, check_size, reading

BATCH_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?")
_PIXELS = 3 * 32 * 32
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK_BYTES = 1 << 24


def read_cifar(path: Path) -> Dataset:
    with reading(path, "a CIFAR batch"):
        check_size(path, path.stat().st_size)
        pixels, labels = _binary(path) if path.suffix == ".bin" else _pickled(path)
        images = np.ascontiguousarray(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
        return Dataset(images, np.asarray(labels, np.int64), class_names=_classes(path), name=path.name)


def _binary(path: Path) -> tuple[Any, Any]:
    n_labels, n_classes = (1, 10) if "batch" in path.name else (2, 100)  # CIFAR-100: coarse, then fine
    content = np.fromfile(path, np.uint8)
    width = n_labels + _PIXELS
    if not content.size or content.size % width:
        raise ValueError(f"its {content.size:,} bytes are not whole records of {width:,}")
    records = content.reshape(-1, width)
    labels = records[:, n_labels - 1]
    if labels.max() >= n_classes:
        raise ValueError(f"it has label {labels.max()}, with only {n_classes} classes")
    return records[:, n_labels:], labels


def _pickled(path: Path) -> tuple[Any, Any]:
    batch = _unpickle(path)
    shape, dtype, fortran, content = batch["data"].state[-4:]
    if _text(dtype.arguments[0]) != "u1" or shape[1:] != (_PIXELS,):
        raise ValueError(f"its rows are not {_PIXELS} bytes")
    pixels = np.frombuffer(content, np.uint8).reshape(shape, order="F" if fortran else "C")
    return pixels, batch["fine_labels" if "fine_labels" in batch else "labels"]


def _classes(batch: Path) -> tuple[str, ...] | None:
    for name in ("batches.meta.txt", "fine_label_names.txt"):
        if (path := batch.with_name(name)).is_file():
            with reading(path, "a list of CIFAR's classes"):
                return tuple(path.read_text("utf-8-sig").split())
    for name, key in (("batches.meta", "label_names"), ("meta", "fine_label_names")):
        if (path := batch.with_name(name)).is_file():
            with reading(path, "a list of CIFAR's classes"):
                return tuple(map(_text, _unpickle(path)[key]))
    return None


class _Inert:
    """Stands in for NumPy's array and dtype, and only records what the pickle says of them."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _from_buffer(content: bytes, dtype: _Inert, shape: tuple[int, ...], order: str) -> _Inert:
    array = _Inert()
    array.state = (shape, dtype, order == "F", content)
    return array


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Lambdas, so that a pickle cannot set attributes on anything that outlives it.
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return lambda *arguments: _Inert(*arguments)
        if module.partition(".")[0] == "numpy" and name == "_frombuffer":
            return lambda *arguments: _from_buffer(*arguments)
        if (module, name) == ("_codecs", "encode"):  # bytes, as Python 3 writes them for Python 2
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it would run {module}.{name}, which no CIFAR batch does")


def _unpickle(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    # The unpickler allocates whatever a length or an index asks for, so walk them first.
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(content):
            raise InputError(f"{path} claims more than it holds. It is damaged: fetch it again.")
    found = _Unpickler(io.BytesIO(content), encoding="bytes").load()
    return {_text(key): value for key, value in found.items()}


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def read_idx(path: Path) -> NDArray[Any]:
    """An idx file is two zero bytes, a type, a rank, the shape and then the values, all big-endian."""
    with reading(path, "an idx file"), path.open("rb") as raw:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"  # browsers unzip downloads and keep the name
        file = gzip.GzipFile(fileobj=raw) if zipped else raw
        zeros, code, rank = struct.unpack(">HBB", file.read(4))
        if zeros or code not in _IDX_TYPES or not rank:
            raise ValueError("it does not start with an idx header")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        dtype = np.dtype(_IDX_TYPES[code])
        size = path.stat().st_size
        held = size * DEFLATE_RATIO if zipped else size - file.tell()
        claimed = check_claim(path, shape, dtype.itemsize, held)
        check_size(path, claimed)
        content = bytearray()  # grows with what is there, whatever the header claims
        while len(content) <= claimed and (chunk := file.read(_CHUNK_BYTES)):
            content += chunk
        check_claim(path, shape, dtype.itemsize, len(content))
        if len(content) > claimed:
            raise InputError(f"{path} holds more than the {shape} values of its header. Fetch it again.")
        return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
