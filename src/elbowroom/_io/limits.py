"""How much is read into memory, and how a damaged file is reported."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from elbowroom._errors import InputError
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
    """Name the file in whatever a format's library raises: each has its own errors for damage."""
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
