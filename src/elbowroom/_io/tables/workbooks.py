"""Tables whose cells have types: xlsx and Parquet."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from elbowroom._data.columns import folded
from elbowroom._errors import InputError, option, require
from elbowroom._io.reading import Options, check_size, reading
from elbowroom._io.tables.header import Header, Row, find_header, first_rows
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
        book = openpyxl.load_workbook(file, read_only=True)
        titles = [sheet.title for sheet in book.worksheets]
        if options.key is not None and options.key not in titles:
            raise InputError(f"key is {options.key!r}, but the sheets of {path} are: {', '.join(titles)}.")
        wanted = [options.key] if options.key else [t for t in titles if book[t].sheet_state == "visible"]
        grids = {title: _grid(path, book[title], options.header or 1) for title in wanted}
        if any(grid.formulas for grid in grids.values()):  # openpyxl gives formulas or values, never both
            results = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for title, grid in grids.items():
                grid.take_results(results[title])
    title = _sheet_with_table(path, grids)
    grid = grids.get(title, _Grid())
    header = find_header(path, grid.head(), options.header)
    body = {line: row for line, row in grid.filled_rows() if line >= header.start}
    width = max(map(len, body.values()))
    check_size(path, _CELL_BYTES * len(body) * width)
    texts = ((line, cell) for line, row in body.items() for cell in row if isinstance(cell, str))
    decimal = options.decimal or decimal_mark(path, texts, doubt_points=False)
    padded = [row + [None] * (width - len(row)) for row in body.values()]
    frame = pd.DataFrame(padded, list(body), dtype=object)
    integers = [column for column in frame if pd.api.types.infer_dtype(frame[column]) == "integer"]
    frame = frame.astype(dict.fromkeys(integers, "Int64")).infer_objects()
    notes = [f"The sheet is {title!r}; {option('key')} picks another."] if len(titles) > 1 else []
    sheet = replace(laid_out(path, frame, header, decimal, notes), place="row {}")
    _refuse_uncomputed(sheet, grid, header, options)
    return sheet


@dataclass
class _Grid:
    """A worksheet's cells. A place is (line from 1, column from 0)."""

    rows: dict[int, list[Any]] = field(default_factory=dict)
    formulas: dict[tuple[int, int], str] = field(default_factory=dict)  # with addresses, such as B2
    uncomputed: list[tuple[int, int]] = field(default_factory=list)

    def take_results(self, worksheet: Any) -> None:
        """Put the saved results in place of the formulas. One that has none stands as 0 meanwhile."""
        worksheet.reset_dimensions()
        for line, row in enumerate(worksheet.iter_rows(), 1):
            for column, cell in enumerate(row):
                if (line, column) not in self.formulas:
                    continue
                if cell.value is None and cell.data_type != "str":  # "str" marks a result that is ""
                    self.uncomputed.append((line, column))
                    self.rows[line][column] = 0
                else:
                    self.rows[line][column] = cell.value
        # XlsxWriter computes nothing, and saves 0 as the result of every formula.
        if all(str(self.rows[line][column]) == "0" for line, column in self.formulas):
            self.uncomputed = list(self.formulas)

    def filled_rows(self) -> Iterator[tuple[int, list[Any]]]:
        for line, row in self.rows.items():
            if any(cell is not None and str(cell).strip() for cell in row):
                yield line, row

    def head(self) -> list[Row]:
        return first_rows(
            Row(line, ["" if cell is None else str(cell).strip() for cell in row])
            for line, row in self.filled_rows()
        )


def _grid(path: Path, worksheet: Any, start: int) -> _Grid:
    worksheet.reset_dimensions()  # the stated size is often wrong
    grid = _Grid()
    n_cells = 0
    for line, row in enumerate(worksheet.iter_rows(min_row=start), start):
        n_cells += len(row)
        check_size(path, _CELL_BYTES * n_cells)
        if row:
            grid.rows[line] = [cell.value for cell in row]
        for column, cell in enumerate(row):
            if cell.data_type == "f":
                grid.formulas[line, column] = cell.coordinate
    return grid


def _sheet_with_table(path: Path, grids: dict[str, _Grid]) -> str:
    """The title of the one sheet with several rows of numbers, or else of the first."""
    tables = [
        title
        for title, grid in grids.items()
        if sum(any(map(is_number, row.cells)) for row in grid.head()) > 1
    ]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on several sheets: {', '.join(tables)}. Name one with {option('key')}."
        )
    return tables[0] if tables else next(iter(grids), "")


def _refuse_uncomputed(sheet: Sheet, grid: _Grid, header: Header, options: Options) -> None:
    """A formula without a result does no harm in a title, a footer or a dropped column."""
    dropped = set(map(folded, options.drop))
    for line, column in grid.uncomputed:
        name = header.names[column] if header.names and column < header.width else str(column + 1)
        if line in sheet.frame.index and folded(name) not in dropped:
            raise InputError(
                f"{sheet.path} has formulas that were saved without their results, or with 0 for each, as in "
                f"{grid.formulas[line, column]}. Recalculate and save it in a spreadsheet program, replace "
                f"them with values, or leave their column out with {option('drop')}."
            )
