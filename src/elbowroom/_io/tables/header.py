"""Where a table starts among the first rows of a text file or a sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from elbowroom._data.columns import is_id_name, is_label_name
from elbowroom._errors import InputError, option
from elbowroom._io.tables.numerals import MISSING, is_number

HEAD_ROWS = 80
_HEAD_CELLS = 30_000


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]


@dataclass(frozen=True)
class Header:
    names: list[str] | None  # None without a header
    start: int  # the first line of data
    width: int
    numeric: list[int]  # the columns that mostly hold numbers
    notes: tuple[str, ...]


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Enough rows to judge the header by: fewer of a very wide table."""
    head, cells = [], 0
    for row in rows:
        head.append(row)
        cells += len(row.cells)
        if len(head) == HEAD_ROWS or (len(head) > 10 and cells > _HEAD_CELLS):
            break
    return head


def find_header(name: object, rows: list[Row], header: int | None) -> Header:
    """Read the header from the first rows that are not empty. `header` is a line, or 0 for none."""
    sample = rows[len(rows) // 2 :] if len(rows) > 20 else rows
    sample = [row for row in sample if any(map(is_number, row.cells))] or sample
    if not sample:
        raise InputError(f"{name} is empty" + (f" from line {header} on." if header else "."))
    width = Counter(row.filled[-1] + 1 for row in reversed(sample)).most_common(1)[0][0]
    used = [c for c in range(width) if any(row.at(c) for row in sample)]
    numeric = [c for c in used if _mostly_numbers([row.at(c) for row in sample[-9:]])]
    if not numeric and len(rows) == 1:
        raise InputError(f"{name} has no rows of numbers: its only line reads {_shown(rows[0])}.")
    if not numeric and not header:
        raise InputError(
            f"{name} has no column of numbers; line {rows[-1].line} reads {_shown(rows[-1])}. Write numbers "
            f"without units, and pass {option('delimiter')}, {option('header')} or {option('encoding')} if "
            f"the file was misread. A table of words alone needs {option('header')}."
        )
    first = next((i for i, r in enumerate(rows) if 2 * _count(r, numeric) > len(numeric)), len(rows) - 1)
    if header:
        if rows[0].line != header:
            raise InputError(f"header is {header}, but that line of {name} is empty. Lines count from 1.")
        top: int | None = 0
    else:
        top = None if header == 0 else _find_header(name, rows, first, used, numeric)
    if top is None:
        start = next(i for i, row in enumerate(rows) if i == first or not _is_title(row))
    else:  # past any line of units or dashes
        below = range(top + 1, len(rows))
        start = next((i for i in below if not _is_caption(rows[i], numeric)), len(rows))
    if start == len(rows):
        raise InputError(
            f"{name} has no rows below its header. If it has no header, pass {option('header', 0)}."
        )
    skipped = [row for i, row in enumerate(rows[:start]) if i != top]
    notes = [f"Line {row.line} is skipped as a title: {_shown(row)}." for row in skipped[:3]]
    if len(skipped) > 3:
        notes.append(f"So are {len(skipped) - 3} more lines above line {rows[start].line}.")
    if top is None:
        notes.append(
            f"There is no header, so the columns are called 1 to {width}. {option('header')} overrides this."
        )
        return Header(None, rows[start].line, width, numeric, tuple(notes))
    names = _names(rows[top], width, rows[start:], numeric)
    if is_number(names[-1]) or is_number(names[0]):
        notes.append(
            f"Line {rows[top].line} is taken as the header. If it is data, pass {option('header', 0)}."
        )
    return Header(names, rows[start].line, len(names), numeric, tuple(notes))


def _find_header(
    name: object, rows: list[Row], first: int, used: list[int], numeric: list[int]
) -> int | None:
    above = [i for i in range(first) if any(_is_word(cell) for cell in rows[i].cells)]
    cover = {i: sum(bool(rows[i].at(c)) for c in used) for i in above}
    # A saved index has no name, so its header may cover as little as half of the columns.
    found = [
        i for i in above if 2 * cover[i] > len(used) or (2 * cover[i] == len(used) and not _is_title(rows[i]))
    ]
    if _is_numbered_header(name, rows[first], rows[first + 1 :], numeric, headed=bool(found)):
        return first
    lone_name = not found and len(used) == 2 and above and len(rows[above[-1]].cells) == 1
    if lone_name and all(cell.lstrip("-").isdigit() for row in rows[first:] for cell in row.cells):
        raise InputError(
            f"{name} has one name in line {rows[above[-1]].line} above two fields in the next. "
            f"For one column with decimal commas, pass {option('decimal', ',')} and for a title, "
            f"{option('header', 0)}."
        )
    found = [i for i in found if not rows[i].cells[0].startswith("#")] or found[-1:]
    if len(used) == 1:
        found = found[-1:]
    found = [i for i in found if cover[i] == max(cover[j] for j in found)]
    if len(found) > 1:
        one, two = rows[found[0]], rows[found[-1]]
        raise InputError(
            f"In {name}, line {one.line} ({_shown(one)}) and line {two.line} ({_shown(two)}) could each "
            f"name the columns. Pass {option('header', one.line)} or {option('header', two.line)}."
        )
    if not found:
        return None
    row = rows[found[0]]
    lettered = any(character.isalpha() for cell in row.cells for character in cell)  # unlike (1.5) or $5
    if (_count(row, numeric) or not lettered) and not any(map(_is_known_name, row.cells)):
        raise _ambiguous(name, row)
    return found[0]


def _is_numbered_header(name: object, row: Row, body: list[Row], numeric: list[int], headed: bool) -> bool:
    """Whether a row that is mostly numbers names the columns, as 0,1,2 or id,2023,2024 do."""
    numbers = [c for c in numeric if is_number(row.at(c))]
    if not body:
        return False
    if any(_is_known_name(cell) and all(cell != r.at(c) for r in body) for c, cell in enumerate(row.cells)):
        return True
    if headed:
        return False
    if any(_is_word(row.at(c)) for c in numeric):
        raise _ambiguous(name, row)
    cells = [row.at(c) for c in numbers]
    if not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    values = list(map(int, cells))
    if not values or values != list(range(values[0], values[0] + len(values))):
        return False
    fractional = not any(r.at(c).lstrip("-").isdecimal() for r in body for c in numbers)
    indexed = not row.at(0) and all(r.at(0) for r in body)
    if indexed or (values[0] == 0 and fractional and len(values) > 1):
        return True
    if len(values) > 2 and (values[0] == 0 or fractional):
        raise _ambiguous(name, row)
    return False


def _names(header: Row, width: int, body: list[Row], numeric: list[int]) -> list[str]:
    names = [" ".join(cell.split()) for cell in header.cells[: header.filled[-1] + 1]]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes it
    keys = [row.at(0) for row in body]
    # R leaves the field above its row names out altogether.
    if len(header.cells) == width - 1 and (0 not in numeric or keys[:3] == ["1", "2", "3"]):
        return ["", *names]
    return names + [""] * (min(width, len(header.cells)) - len(names))


def _ambiguous(name: object, row: Row) -> InputError:
    return InputError(
        f"Line {row.line} of {name} ({_shown(row)}) could be column names or data. "
        f"Pass {option('header', row.line)} if it is names, or {option('header', 0)} if it is data."
    )


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) >= max(1, sum(map(_is_word, cells)))


def _count(row: Row, numeric: list[int]) -> int:
    return sum(is_number(row.at(c)) for c in numeric)


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _is_known_name(cell: str) -> bool:
    return len(cell) > 1 and (is_label_name(cell) or is_id_name(cell))


def _is_title(row: Row) -> bool:
    return row.cells[0].startswith("#") or (row.filled == [0] and _is_word(row.cells[0]))


def _is_caption(row: Row, numeric: list[int]) -> bool:
    cells = [row.at(c) for c in numeric]
    digits = any(character.isdigit() for cell in cells for character in cell[:2])
    return not digits and not _count(row, numeric) and any(_is_word(cell) or cell == "-" for cell in cells)


def _shown(row: Row) -> str:
    text = " | ".join(row.cells[c] for c in row.filled[:12])
    return repr(text if len(text) < 60 else text[:57] + "...")
