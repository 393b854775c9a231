"""What a user may say about how a file is to be read."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elbowroom._arguments import choice, whole
from elbowroom._errors import InputError, option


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
        usable += ("encoding",) if self.labels_file else ()
        for name in ("label", "drop", "text", "key", "header", "delimiter", "decimal", "encoding"):
            if name not in usable and getattr(self, name) not in (None, ()):
                raise InputError(f"{option(name)} does not apply to {source}. Leave it out.")


def image_size(resize: Any) -> tuple[int, int]:
    """(height, width) from 224, "224", "240x320" or a pair."""
    sides = re.split(r"[x, ]+", resize.strip().lower()) if isinstance(resize, str) else resize
    sides = [str(side) for side in (sides if isinstance(sides, list | tuple) else [sides])]
    if len(sides) not in (1, 2) or not all(side.isdecimal() and int(side) for side in sides):
        raise InputError(
            f"resize is {resize!r}, but must be a size such as 224, or 240x320 for height by width."
        )
    return int(sides[0]), int(sides[-1])
