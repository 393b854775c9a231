"""What every reader shares: the user's options, the limits on memory, and how damage is reported."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elbowroom._arguments import choice, whole
from elbowroom._errors import InputError, option
from elbowroom._files import remember_input

MAX_BYTES = 16_000_000_000
ON_DISK_BYTES = 256_000_000  # larger arrays stay on disk, where the format allows it
DEFLATE_RATIO = 1032  # gzip and zip cannot shrink anything further


def check_size(name: object, n_bytes: int, remedy: str = "", growth: int = 1) -> None:
    """Refuse, before allocating, what is too large to hold. A file's bytes multiply by `growth` once read."""
    if n_bytes * growth > MAX_BYTES:
        size = f"{math.ceil(n_bytes / 10**8) / 10:,.1f} GB"  # rounded up, so that it never equals the limit
        found = f"would take {size} of memory" if growth == 1 else f"holds {size}"
        raise InputError(
            f"{name} {found}, and the limit is {MAX_BYTES / growth / 1e9:g} GB. "
            + (remedy or "Save it as .npy, Zarr or HDF5, which are read in blocks at any size.")
        )


def check_claim(name: object, shape: Sequence[int], itemsize: int, held: int) -> int:
    """The bytes that a header's shape needs, which must be no more than the file can hold."""
    claimed = math.prod(shape) * itemsize
    if min(shape, default=0) < 0 or claimed > held:
        raise InputError(
            f"The header of {name} claims an array of shape {tuple(shape)}, which is {claimed:,} bytes, but "
            f"the file holds at most {held:,}. It is truncated or damaged: fetch or save it again."
        )
    return claimed


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Protect the file from outputs, and name it in whatever a format's library raises for damage."""
    try:
        if not path.is_dir():
            remember_input(path)
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in memory. Save it as .npy, Zarr or HDF5, which are read in blocks."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as {kind} ({str(error).strip()[:200] or type(error).__name__}). "
            "If it is truncated or damaged, fetch or save it again."
        ) from error


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `load_data` that readers use, checked. None leaves the choice to the reader."""

    split: str | None = None
    label: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    resize: tuple[int, int] | None = None
    labels_file: Path | None = None
    key: str | None = None
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.header is not None:
            whole("header", self.header, least=0)
        if self.decimal is not None:
            choice("decimal", self.decimal, (".", ","))
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"delimiter is {self.delimiter!r}, but must be one character, tab or space.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(
                f"encoding is {self.encoding!r}, but must be one such as cp1252 or utf-16."
            ) from error

    def only(self, source: object, *usable: str) -> None:
        """Refuse an option that would have no effect on this kind of source."""
        if self.labels_file:
            usable += ("encoding",)
        for name in ("label", "drop", "text", "key", "header", "delimiter", "decimal", "encoding"):
            if name not in usable and getattr(self, name) not in (None, ()):
                raise InputError(f"{option(name)} does not apply to {source}. Leave it out.")


def image_size(resize: Any) -> tuple[int, int]:
    """(height, width) from 224, "224", "240x320" or a pair."""
    if isinstance(resize, list | tuple):
        sides = [str(side) for side in resize]
    else:
        sides = re.split(r"[x, ]+", str(resize).strip().lower())
    if len(sides) not in (1, 2) or not all(side.isdecimal() and int(side) for side in sides):
        raise InputError(
            f"resize is {resize!r}, but must be a size such as 224, or 240x320 for height by width."
        )
    return int(sides[0]), int(sides[-1])
