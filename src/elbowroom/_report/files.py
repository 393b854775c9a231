"""Saved results in, and their rows out as CSV."""

from typing import Any

import elbowroom
from elbowroom._files import PathLike, atomic_write
from elbowroom._results.records import Record
from elbowroom._results.result import Result

_FORMULA_STARTS = ("=", "+", "-", "@")


def load_result(path: PathLike) -> Any:
    """Read a result, a region or a floor's classifier that was saved as JSON. It needs no model or data.

    Args:
        path: A file that `save` or --save wrote, in this format or an earlier one.

    Returns:
        The `Result`, `Region` or `FloorClassifier` that was saved.

    >>> from elbowroom import accuracy_ceiling
    >>> accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1).save("ceiling.json")
    >>> load_result("ceiling.json").ceiling.tolist()
    [0.5]
    """
    for name in dir(elbowroom):  # a record's class is known once it is imported
        getattr(elbowroom, name)
    return Record.load(path)


def write_csv(result: Result, path: PathLike) -> None:
    """Write `result.to_frame()`, atomically. Text that a spreadsheet would run gets a leading apostrophe.

    The column `changes` quotes cells, so it is written only for a result made with `examples=True`.

    Args:
        result: What any measurement returned.
        path: The file to write, in UTF-8 with a byte-order mark.

    >>> from elbowroom import accuracy_ceiling
    >>> write_csv(accuracy_ceiling([[0.5], [1.5]], [0, 1], budget=1), "ceiling.csv")
    """
    frame = result._to_share().to_frame()
    if any(frame.index.names):
        frame = frame.reset_index()
    frame = frame.astype(object).map(_inert).rename(columns=_inert)
    with atomic_write(path) as file:
        # With the mark, Excel reads UTF-8; with CRLF, a lone CR in a cell is quoted too.
        frame.to_csv(file, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _inert(cell: Any) -> Any:
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] in ("\t", "\r"))
    return f"'{cell}" if risky else cell
