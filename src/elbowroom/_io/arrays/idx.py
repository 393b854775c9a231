"""The idx format of MNIST and its relatives: two zero bytes, a type, a rank, the shape, the values."""

import gzip
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom._errors import InputError
from elbowroom._io.limits import DEFLATE_RATIO, check_claim, check_size, reading

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK_BYTES = 1 << 24


def read_idx(path: Path) -> NDArray[Any]:
    with reading(path, "an idx file"), path.open("rb") as raw:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"  # browsers unzip downloads and keep the name
        file = gzip.GzipFile(fileobj=raw) if zipped else raw
        zeros, code, rank = struct.unpack(">HBB", file.read(4))
        if zeros or code not in _TYPES or not rank:
            raise ValueError("it does not start with an idx header")
        shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
        size = path.stat().st_size
        claimed = check_claim(
            path, shape, dtype.itemsize, size * DEFLATE_RATIO if zipped else size - file.tell()
        )
        check_size(path, claimed)
        content = bytearray()  # grows with what is there, whatever the header claims
        while len(content) <= claimed and (chunk := file.read(_CHUNK_BYTES)):
            content += chunk
        check_claim(path, shape, dtype.itemsize, len(content))
        if len(content) > claimed:
            raise InputError(f"{path} holds more than the {shape} values of its header. Fetch it again.")
        return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
