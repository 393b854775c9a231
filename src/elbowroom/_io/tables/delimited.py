"""CSV and its relatives. The first lines settle the dialect, and pandas reads the rest."""

import csv
import gzip
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from elbowroom._data.columns import folded
from elbowroom._errors import InputError, option
from elbowroom._io.reading import Options, check_size, reading
from elbowroom._io.tables.header import HEAD_ROWS, Header, Row, find_header, first_rows
from elbowroom._io.tables.numerals import decimal_mark, is_number
from elbowroom._io.tables.sheet import Sheet, laid_out

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_PLAIN_READING: dict[str, Any] = {
    "header": None,
    "index_col": False,
    "keep_default_na": False,
    "na_values": [""],
    "skip_blank_lines": False,
}
# Before pandas 3.1 the default parser misses the last digit. From then on it is exact, and the option warns.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
_GZIP_GROWTH = 4
_TEXT_GROWTH = 4  # "0," becomes eight bytes


def delimited_sheet(path: Path, options: Options) -> Sheet:
    zipped = path.suffix.lower() == ".gz"
    encoding = options.encoding or "utf-8-sig"
    with reading(path, "a table"):
        check_size(path, path.stat().st_size, growth=_TEXT_GROWTH * (_GZIP_GROWTH if zipped else 1))
        try:
            with (gzip.open if zipped else open)(path, "rt", encoding=encoding) as file:
                return _read(path, file, options)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {options.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
                f"encoding: {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}, for example."
            ) from error


def _read(path: Path, file: IO[str], options: Options) -> Sheet:
    start = options.header or 1
    lines = list(islice((line[:2000] for line in _from(file, start) if line.strip()), HEAD_ROWS))
    delimiter = options.delimiter or _find_delimiter(lines, options.decimal)
    head = first_rows(_rows(file, start, delimiter))
    header = find_header(path, head, options.header)
    decimal = options.decimal or _find_decimal(path, file, header, head, delimiter)
    # With fewer names than the first row has fields, pandas would drop some.
    width = max(header.width, *(len(row.cells) for row in head if row.line >= header.start))
    names = header.names or [str(column + 1) for column in range(width)]
    as_words = set(map(folded, options.text))  # so that postal codes keep their leading zeros
    numeric = {c for c in header.numeric if c >= len(names) or folded(names[c]) not in as_words}
    dialect = {
        "sep": r"\s+" if delimiter == " " else delimiter,
        "decimal": "." if decimal == delimiter else decimal,
        "skipinitialspace": any(f"{delimiter} " in line for line in lines),  # it costs a third more
        "names": range(width),
        "dtype": dict.fromkeys(set(range(width)) - numeric, object) or None,
    }
    try:
        frame = _body(file, header.start, dialect)
    except pd.errors.ParserError as error:
        raise InputError(
            f"{path} does not split into columns at {delimiter!r}: {_cause(error, header.start)}. "
            f"Mend that line, or pass {option('delimiter')}."
        ) from error
    notes = []
    if delimiter != "," or decimal != ".":
        mark = "comma" if decimal == "," else "point"
        notes.append(
            f"Fields are split at {_DELIMITERS.get(delimiter, repr(delimiter))}, with a decimal {mark}."
        )
    return laid_out(path, frame, header, decimal, notes)


def _body(file: IO[str], start: int, dialect: dict[str, Any]) -> pd.DataFrame:
    """The lines from `start` on, indexed by their numbers. Columns written without fractions are integers."""

    def read(**more: Any) -> pd.DataFrame:
        # A column may hold both numbers and text: each cell is judged afterwards.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame: pd.DataFrame = pd.read_csv(_from(file, start), **_PLAIN_READING, **dialect, **more)
        return frame

    frame = read(**_EXACT_FLOATS)
    # An empty cell or line turns integers into floats, and only a second reading tells 1 from 1.0.
    doubtful = [
        column
        for column, cells in frame.items()
        if cells.dtype.kind == "f" and 0 < cells.count() < len(cells) and (cells.dropna() % 1 == 0).all()
    ]
    if doubtful:
        nullable = read(dtype_backend="numpy_nullable")
        for column in doubtful:
            if nullable[column].dtype == "Int64":
                frame[column] = nullable[column]
    frame.index += start
    return frame


def _cause(error: Exception, start: int) -> str:
    """pandas' reason, with the file's own line numbers. It counts lines from 1, and rows from 0."""

    def renumbered(match: re.Match[str]) -> str:
        first = 1 if match[1] == "line" else 0
        return f"line {int(match[2]) - first + start}"

    return re.sub(r"(line|row) (\d+)", renumbered, str(error).rpartition("error: ")[2].strip())


def _from(file: IO[str], line: int) -> IO[str]:
    file.seek(0)
    for _ in range(line - 1):
        if not file.readline():
            break
    return file


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield Row(line, stripped)
        line = reader.line_num + 1


def _rows(file: IO[str], start: int, delimiter: str) -> Iterator[Row]:
    for row in _split(_from(file, start), delimiter):
        if row.line > 1 or not row.cells[0].startswith("sep="):  # Excel's hint
            yield Row(row.line + start - 1, row.cells)


def _find_delimiter(lines: list[str], decimal: str | None) -> str:
    """The delimiter that yields the most numbers and, among equals, the fewest other cells."""

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [row for line in lines for row in _split([line], delimiter)]
        if 2 * sum(len(row.cells) > 1 for row in rows) <= len(rows):
            return -1, 0
        cells = [cell for row in rows for cell in row.cells]
        return sum(map(is_number, cells)), -len(cells)

    merits = {d: merit(d) for d in _DELIMITERS}
    spaced_numbers = all(is_number(word) for word in "".join(lines[-1:]).strip().split(" ") if word)
    if not spaced_numbers and any(merits[d][0] >= 0 for d in merits if d != " "):
        del merits[" "]  # spaces also part words, dates and thousands
    if decimal == "," and not any('"' in line for line in lines):
        del merits[","]
    best = max(merits, key=merits.__getitem__)
    one_column = ";" if decimal == "," else ","
    return best if merits[best][0] >= 0 else one_column


def _find_decimal(path: Path, file: IO[str], header: Header, head: list[Row], delimiter: str) -> str:
    def cells() -> Iterator[tuple[int, str]]:
        yield from ((r.line, r.at(c)) for r in head if r.line >= header.start for c in header.numeric)
        # Whole numbers so far: look on, at just the lines that could tell.
        marks = '"' if delimiter == "," else ".,"
        for number, line in enumerate(_from(file, head[-1].line + 1), head[-1].line + 1):
            if any(mark in line for mark in marks):
                yield from ((number, row.at(c)) for row in _split([line], delimiter) for c in header.numeric)

    return decimal_mark(path, cells(), doubt_points=delimiter == ";")
