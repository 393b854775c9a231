"""Writing files so that a failure never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from elbowroom._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.touch()
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def check_writable(path: PathLike) -> None:
    """Fail now, rather than after the long work, if `path` cannot be written."""
    with _draft(Path(path).expanduser()):
        pass


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which replaces `path` once it is complete."""
    target = Path(path).expanduser().resolve()
    with _draft(target) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
