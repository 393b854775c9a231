"""Writing files so that nothing is lost: no input, no read-only file, and never half of an output.

Whatever reads a user's file calls `remember_input`, and whatever writes one uses `atomic_write`.
"""

import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from elbowroom._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Identity(NamedTuple):
    """A file, under any of its names. The time tells it from a later file that reuses its inode."""

    device: int
    inode: int
    modified: int


_inputs: set[Identity] = set()
_reserved: ContextVar[dict[Identity | None, PathLike]] = ContextVar("reserved")


def identity(path: PathLike) -> Identity | None:
    """The file that a path leads to, if there is one."""
    try:
        status = Path(path).expanduser().stat()
    except (OSError, ValueError, RuntimeError):
        return None
    return Identity(status.st_dev, status.st_ino, status.st_mtime_ns)


def remember_input(path: PathLike) -> None:
    """Keep this process from replacing a file that it reads, or any file under a folder that it reads."""
    path = Path(path).expanduser()
    for file in path.rglob("*") if path.is_dir() else [path]:
        found = identity(file)
        if found is None:
            continue
        if found in _reserved.get({}):
            raise _would_lose(_reserved.get()[found])
        _inputs.add(found)


@contextmanager
def reserving(outputs: Iterable[PathLike]) -> Iterator[None]:
    """Fail before the long work: now if an output cannot be written, or as soon as one is read as input."""
    reserved = {}
    for path in outputs:
        with _draft(path):
            reserved[identity(path)] = path
    token = _reserved.set(reserved)
    try:
        yield
    finally:
        _reserved.reset(token)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which replaces `path` once it is complete, and keeps its mode."""
    with _draft(path) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final_path(path))


def final_path(path: PathLike) -> Path:
    """Where a path leads, through `~` and symbolic links. Unlike `Path.resolve`, it never raises."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


@contextmanager
def _draft(path: PathLike) -> Iterator[Path]:
    target = final_path(path)
    draft = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        replacing = target.exists()
        if replacing:
            _check_replaceable(path, target)
        draft.touch()
        try:
            if replacing:
                shutil.copymode(target, draft)  # before any content, which may be private
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error


def _check_replaceable(path: PathLike, target: Path) -> None:
    if not target.is_file():
        kind = "a folder" if target.is_dir() else "a device or a pipe"
        raise InputError(f"Cannot write {path}: it is {kind}. Give a file name.")
    # A rename would succeed whatever the file's own permissions, and so would any write by root.
    if not target.stat().st_mode & _WRITE_BITS or not os.access(target, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Use another name, or make it writable.")
    if identity(target) in _inputs:
        raise _would_lose(path)


def _would_lose(path: PathLike) -> InputError:
    return InputError(
        f"Cannot write {path}: it is an input, or lies in an input's folder, and would be lost. "
        "Use another name, or delete it first."
    )
