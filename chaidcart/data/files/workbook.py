"""Spreadsheets: the sheet that holds the data, as a grid of text."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from chaidcart.data.files.cells import GridFile
from chaidcart.data.files.grid import Grid, tidy
from chaidcart.data.files.header import SAMPLE, find_header
from chaidcart.data.files.options import Options, require


class Worksheet(GridFile):
    def __init__(self, path: Path, options: Options) -> None:
        grid, self._stored = _read_grid(path, options)
        super().__init__(grid, options)

    def cells(self) -> pd.DataFrame:
        return self._stored


def _read_grid(path: Path, options: Options) -> tuple[Grid, pd.DataFrame]:
    """The table as text, and its cells as the workbook stores them."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            rows = _rows(_sheet(book, options.sheet))
    except CalamineError as error:
        raise ValueError(f"The file is damaged, or is not a workbook ({error}).") from None
    start = options.header_line
    if start is None:
        sample = [list(map(_text, row)) for row in rows[:SAMPLE]]
        start = 1 + find_header(sample, lambda i: f"row {i + 1}", len(rows[0]) if rows else 0)
    if start > len(rows):
        raise ValueError(f"There are no column names on row {start}.")
    stored = list(zip(*rows[start:], strict=True))
    columns = [pa.chunked_array([list(map(_text, cells))], pa.string()) for cells in stored]
    header = list(map(_text, rows[start - 1])) if start else []
    grid, kept = tidy(header, columns, lambda row: f"row {start + row + 1}")
    cells = {name: stored[j] for name, j in zip(grid.cells, kept, strict=True)}
    grid.stored = {
        name for name, values in cells.items() if any(type(v) is float and v % 1 for v in values)
    }
    return grid, pd.DataFrame(cells, dtype=object).iloc[grid.rows].reset_index(drop=True)


def _rows(sheet: Any) -> list[list[Any]]:
    """A sheet's cells. One that is merged down a column gives its value to each of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = rows[top][left]
    return rows


def _text(value: Any) -> str:
    if type(value) is float:
        return repr(value).removesuffix(".0")
    return str(value)


def _sheet(book: CalamineWorkbook, wanted: str | int | None) -> Any:
    """The sheet asked for; else the only table; else the first table, if it is the largest."""
    if isinstance(wanted, int) and 0 <= wanted < len(book.sheet_names):
        return book.get_sheet_by_index(wanted, load_merged_cells=True)
    if wanted is not None:
        require([str(wanted)], book.sheet_names, "sheet")
        return book.get_sheet_by_name(str(wanted), load_merged_cells=True)
    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    tables = [s for s in sheets if min(s.height, s.width) > 1] or [s for s in sheets if s.height]
    if not tables:
        raise ValueError("The workbook is empty.")
    first, *others = tables
    names = ", ".join(repr(sheet.name) for sheet in tables)
    if any(sheet.height * sheet.width > first.height * first.width for sheet in others):
        raise ValueError(f"Several sheets hold a table: {names}. Choose one with sheet=.")
    if others:
        warnings.warn(f"Read the first of the sheets {names}; sheet= picks another.", stacklevel=2)
    return first
