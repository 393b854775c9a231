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
    head = []
    n_cells = 0
    for row in rows:
        head.append(row)
        n_cells += len(row.cells)
        if len(head) == HEAD_ROWS or (len(head) > 10 and n_cells > _HEAD_CELLS):
            break
    return head


def find_header(name: object, rows: list[Row], header: int | None) -> Header:
    """Read the header from the first rows that are not empty. `header` is a line, or 0 for none.

    The later rows show which columns hold numbers. The data starts where those columns first do, and the
    header is the row above it that fills the most columns. Whatever else stands above the data is a title.
    """
    width, used, numeric = _columns(name, rows, header)
    with_numbers = (i for i, row in enumerate(rows) if 2 * _n_numbers(row, numeric) > len(numeric))
    first_numbers = next(with_numbers, len(rows) - 1)
    top: int | None  # the header's place among the rows
    if header is None:
        top = _header_row(name, rows, first_numbers, used, numeric)
    elif header == 0:
        top = None
    elif rows[0].line == header:
        top = 0
    else:
        raise InputError(f"header is {header}, but that line of {name} is empty. Lines count from 1.")
    if top is None:
        start = next(i for i, row in enumerate(rows) if i == first_numbers or not _is_title(row))
    else:
        below = range(top + 1, len(rows))
        start = next((i for i in below if not _is_caption(rows[i], numeric)), len(rows))
    if start == len(rows):
        raise InputError(
            f"{name} has no rows below its header. If it has no header, pass {option('header', 0)}."
        )
    notes = _title_notes([row for i, row in enumerate(rows[:start]) if i != top], rows[start])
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


def _columns(name: object, rows: list[Row], header: int | None) -> tuple[int, list[int], list[int]]:
    """The table's width, the columns that are not empty, and those that mostly hold numbers."""
    if not rows:
        raise InputError(f"{name} is empty from line {header} on." if header else f"{name} is empty.")
    sample = rows[len(rows) // 2 :] if len(rows) > 20 else rows  # well below any title
    sample = [row for row in sample if any(map(is_number, row.cells))] or sample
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
    return width, used, numeric


def _title_notes(titles: list[Row], first_data: Row) -> list[str]:
    notes = [f"Line {row.line} is skipped as a title." for row in titles[:3]]
    if len(titles) > 3:
        notes.append(f"So are {len(titles) - 3} more lines above line {first_data.line}.")
    return notes


def _header_row(
    name: object, rows: list[Row], first_numbers: int, used: list[int], numeric: list[int]
) -> int | None:
    """The place of the row that names the columns, if one does."""
    worded = [i for i in range(first_numbers) if any(_is_word(cell) for cell in rows[i].cells)]
    n_filled = {i: sum(bool(rows[i].at(c)) for c in used) for i in worded}
    # A saved index has no name, so its header may fill as little as half of the columns.
    half = len(used) / 2
    candidates = [i for i in worded if n_filled[i] > half or (n_filled[i] == half and not _is_title(rows[i]))]
    body = rows[first_numbers + 1 :]
    if _is_numbered_header(name, rows[first_numbers], body, numeric, headed=bool(candidates)):
        return first_numbers
    if not candidates:
        if worded and len(used) == 2:
            _refuse_lone_name(name, rows[worded[-1]], rows[first_numbers:])
        return None
    uncommented = [i for i in candidates if not rows[i].cells[0].startswith("#")]
    candidates = uncommented or candidates[-1:]
    if len(used) == 1:
        candidates = candidates[-1:]
    most = max(n_filled[i] for i in candidates)
    fullest = [i for i in candidates if n_filled[i] == most]
    row = rows[fullest[0]]
    if len(fullest) > 1:
        other = rows[fullest[-1]]
        raise InputError(
            f"In {name}, line {row.line} ({_shown(row)}) and line {other.line} ({_shown(other)}) could each "
            f"name the columns. Pass {option('header', row.line)} or {option('header', other.line)}."
        )
    lettered = any(character.isalpha() for cell in row.cells for character in cell)  # unlike (1.5) or $5
    if (_n_numbers(row, numeric) or not lettered) and not any(map(_is_known_name, row.cells)):
        raise _ambiguous(name, row)
    return fullest[0]


def _refuse_lone_name(name: object, above: Row, body: list[Row]) -> None:
    """One name above lines such as 7,5 is a column with decimal commas, or a title above two columns."""
    if len(above.cells) == 1 and all(cell.lstrip("-").isdigit() for row in body for cell in row.cells):
        raise InputError(
            f"{name} has one name in line {above.line} above two fields in the next. For one column with "
            f"decimal commas, pass {option('decimal', ',')} and for a title, {option('header', 0)}."
        )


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


def _n_numbers(row: Row, numeric: list[int]) -> int:
    return sum(is_number(row.at(c)) for c in numeric)


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _is_known_name(cell: str) -> bool:
    return len(cell) > 1 and (is_label_name(cell) or is_id_name(cell))


def _is_title(row: Row) -> bool:
    return row.cells[0].startswith("#") or (row.filled == [0] and _is_word(row.cells[0]))


def _is_caption(row: Row, numeric: list[int]) -> bool:
    """Whether a row below the header is units or dashes."""
    cells = [row.at(c) for c in numeric]
    digits = any(character.isdigit() for cell in cells for character in cell[:2])
    return (
        not digits and not _n_numbers(row, numeric) and any(_is_word(cell) or cell == "-" for cell in cells)
    )


def _shown(row: Row) -> str:
    text = " | ".join(row.cells[c] for c in row.filled[:12])
    return repr(text if len(text) < 60 else text[:57] + "...")
