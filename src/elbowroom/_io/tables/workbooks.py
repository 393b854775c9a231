"""Tables whose cells have types: xlsx and Parquet."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from elbowroom._errors import InputError, option, require
from elbowroom._io.limits import check_size, reading
from elbowroom._io.options import Options
from elbowroom._io.tables.header import Row, find_header, first_rows
from elbowroom._io.tables.numerals import decimal_mark, is_number
from elbowroom._io.tables.sheet import Sheet, distinct, laid_out

_CELL_BYTES = 40  # a Python float and its place in a row


def parquet_sheet(path: Path, options: Options) -> Sheet:
    parquet = require("pyarrow.parquet", "formats", "Reading Parquet")
    with reading(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        check_size(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read(use_pandas_metadata=True).to_pandas().reset_index(drop=True)
    frame.columns = distinct([str(name) for name in frame.columns])
    return Sheet(path, frame, place="row {} (counting from 0)", typed=True)


def xlsx_sheet(path: Path, options: Options) -> Sheet:
    openpyxl = require("openpyxl", "formats", "Reading xlsx")
    with reading(path, "an xlsx workbook"), path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            check_size(f"{path}, unzipped,", sum(member.file_size for member in archive.infolist()), growth=4)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        titles = [sheet.title for sheet in book.worksheets]
        if options.key is not None and options.key not in titles:
            raise InputError(f"key is {options.key!r}, but the sheets of {path} are: {', '.join(titles)}.")
        visible = [title for title in titles if book[title].sheet_state == "visible"]
        grids = {
            t: _grid(path, book[t], options.header or 1) for t in ([options.key] if options.key else visible)
        }
    heads = {title: _head(grid) for title, grid in grids.items()}
    tables = [t for t, head in heads.items() if sum(any(map(is_number, row.cells)) for row in head) > 1]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on several sheets: {', '.join(tables)}. Name one with {option('key')}."
        )
    title = tables[0] if tables else next(iter(grids), "")
    header = find_header(path, heads.get(title, []), options.header)
    body = {line: row for line, row in grids[title].items() if line >= header.start}
    check_size(path, _CELL_BYTES * len(body) * max(map(len, body.values())))
    texts = ((n, c) for n, row in body.items() for c in row if isinstance(c, str))
    decimal = options.decimal or decimal_mark(path, texts, doubt_points=False)
    frame = pd.DataFrame(list(body.values()), list(body), dtype=object).infer_objects()
    notes = [f"The sheet is {title!r}; {option('key')} picks another."] if len(titles) > 1 else []
    return replace(laid_out(path, frame, header, decimal, notes), place="row {}")


def _grid(path: Path, sheet: Any, start: int) -> dict[int, tuple[Any, ...]]:
    """The rows that are not empty, by number."""
    sheet.reset_dimensions()  # the stated size is often wrong
    grid, cells = {}, 0
    for line, row in enumerate(sheet.iter_rows(min_row=start, values_only=True), start):
        cells += len(row)
        check_size(path, _CELL_BYTES * cells)
        if any(cell is not None and str(cell).strip() for cell in row):
            grid[line] = tuple(row)
    return grid


def _head(grid: dict[int, tuple[Any, ...]]) -> list[Row]:
    return first_rows(
        Row(line, ["" if cell is None else str(cell).strip() for cell in row]) for line, row in grid.items()
    )
