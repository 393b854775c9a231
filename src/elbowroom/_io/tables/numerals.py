"""How tables spell numbers: 1234.5, 1,234.5, 1.234,5, 1 234,5."""

import math
import re
from collections.abc import Iterable
from typing import Any

from elbowroom._errors import InputError, option

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "inf", "-inf", "+inf"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_SPACES = " '\u2019\u00a0\u202f\u2009"


def _spelling(decimal: str, grouping: str) -> re.Pattern[str]:
    groups = "|".join(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in (grouping, _SPACES))
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" if grouping == "," else ""
    return re.compile(
        rf"[+\-\u2212]?(?:(?:\d+|{lakhs}{groups})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+\-\u2212]?\d+)?",
        re.ASCII,
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_PLAIN = {
    ".": str.maketrans("\u2212", "-", _SPACES + ","),
    ",": str.maketrans("\u2212,", "-.", _SPACES + "."),
}


def is_number(cell: str) -> bool:
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell) or cell.lower() in _TRUTHS)


def to_number(cell: Any, decimal: str) -> float:
    """A cell's value, or NaN if it is not a number.

    >>> to_number("1.234,5", ","), to_number("1,5", ".")
    (1234.5, nan)
    """
    if isinstance(cell, str):
        cell = cell.strip()
        if _SPELLINGS[decimal].fullmatch(cell):
            return float(cell.translate(_PLAIN[decimal]))
        return _TRUTHS.get(cell.lower(), math.nan)
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def decimal_mark(name: object, cells: Iterable[tuple[int, str]], doubt_points: bool) -> str:
    """The mark that the first telling (line, cell) uses. 1,234 alone does not tell; nor may 1.234."""
    doubtful = None
    for line, cell in cells:
        if "." in cell or "," in cell:
            fits = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell.strip())]
            if len(fits) == 1:
                return fits[0]
            if fits and not doubtful and (doubt_points or "," in cell):
                doubtful = line, cell.strip()
    if doubtful:
        line, cell = doubtful
        raise InputError(
            f"{name} has {cell!r} in line {line}, which is {to_number(cell, '.'):g} with a decimal point "
            f"and {to_number(cell, ','):g} with a decimal comma. Pass {option('decimal', '.')} or "
            f"{option('decimal', ',')}."
        )
    return "."
