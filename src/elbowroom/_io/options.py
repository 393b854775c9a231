"""What a user may say about how a file is to be read."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `load_data` that readers use, checked. None leaves the choice to the reader."""

    split: str | None = None
    label: str | None = None
    drop: tuple[str, ...] = ()
    resize: tuple[int, int] | None = None
    key: str | None = None
    header: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
