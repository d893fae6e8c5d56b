"""Tables for Excel, CSV, Markdown and LaTeX. A label stays text in each."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.output import PathLike, replacing

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767

_LATEX = str.maketrans(
    {
        **{c: f"\\{c}" for c in "&%$#_{}"},
        **{c: f"${c}$" for c in "<>|"},
        **{c: f"{{{c}}}" for c in "[]*"},  # a row's end would take these as its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "×": r"$\times$",
        "−": "$-$",
        "χ": r"$\chi$",
        "²": "$^2$",
    }
)


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    """A named index, such as the leaf's id, becomes the first column."""
    return table.reset_index(drop=not any(table.index.names), allow_duplicates=True)


def _cell_text(value: Any, digits: int) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        rounded = f"{value:#.{digits}g}".rstrip(".")
        whole = value.is_integer() or math.fabs(float(rounded)) >= 10**digits
        return f"{value:z.0f}" if whole and math.fabs(value) < 1e15 else rounded
    return " ".join(str(value).split())


def _text_rows(table: pd.DataFrame, digits: int) -> tuple[list[list[str]], list[bool]]:
    """The header and rows as text, and which columns hold numbers."""
    table = _with_index(table)
    rows = [table.columns, *table.itertuples(index=False)]
    numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    return [[_cell_text(value, digits) for value in row] for row in rows], numeric


def to_markdown(table: pd.DataFrame, digits: int = 3) -> str:
    """A table as GitHub Markdown, with fractions to `digits` significant digits."""
    from tabulate import tabulate

    rows, numeric = _text_rows(table, digits)
    special = re.compile(r"[\\`*\[\]|$~&]|<(?! )|(?<![^\W_])_|_(?![^\W_])")
    header, *body = [[special.sub(r"\\\g<0>", cell) for cell in row] for row in rows]
    alignment = ["right" if right else "left" for right in numeric] if body else None
    return tabulate(body, header, "pipe", disable_numparse=True, colalign=alignment)


def to_latex(table: pd.DataFrame, digits: int = 3) -> str:
    """A table as a LaTeX tabular for the booktabs package. Long text gets a column that wraps."""
    rows, numeric = _text_rows(table, digits)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "".join(
        "r" if right else r"p{0.35\linewidth}" if width > 40 else "l"
        for right, width in zip(numeric, widths, strict=True)
    )
    header, *body = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in rows]
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def defused(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which marks it as text."""
    formula = isinstance(value, str) and re.match(r"\s*(=|[-+@](?![\d.,]*$))", value)
    return f"'{value}" if formula else value


def to_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table as CSV that Excel opens rightly: UTF-8 with a mark, and no live formulas."""
    with replacing(path) as draft:
        safe = _with_index(table).map(defused).rename(columns=defused)
        safe.to_csv(draft, index=False, encoding="utf-8-sig")


def to_excel(tables: pd.DataFrame | Mapping[str, pd.DataFrame], path: PathLike) -> None:
    """Write a table, or several as {sheet name: table}, to an .xlsx file at full precision."""
    from xlsxwriter import Workbook

    sheets = {"Table": tables} if isinstance(tables, pd.DataFrame) else tables
    options = {"constant_memory": True, "remove_timezone": True}
    with replacing(path) as draft, Workbook(draft, options) as book:
        bold = book.add_format({"bold": True, "bottom": 1})
        formats = {
            kind: book.add_format({"num_format": pattern})
            for kind, pattern in [
                ("date", "yyyy-mm-dd"),
                ("datetime", "yyyy-mm-dd hh:mm:ss"),
                ("Timestamp", "yyyy-mm-dd hh:mm:ss"),
                ("time", "hh:mm:ss"),
                ("timedelta", "[h]:mm:ss"),
                ("Timedelta", "[h]:mm:ss"),
            ]
        }
        for name, table in sheets.items():
            _fill(book.add_worksheet(name), _with_index(table), bold, formats)


def _fill(sheet: Any, table: pd.DataFrame, bold: Any, time_formats: dict[str, Any]) -> None:
    if len(table) >= _EXCEL_ROWS or table.shape[1] > _EXCEL_COLUMNS:
        raise ValueError(
            f"A worksheet cannot hold {len(table):,} rows by {table.shape[1]:,} columns. Use CSV."
        )
    sheet.freeze_panes(1, 0)
    for j, (name, column) in enumerate(table.items()):
        longest = max(len(str(value)) for value in [name, *column.head(200)])
        sheet.set_column(j, j, min(longest, 12 if column.dtype.kind == "f" else 80) + 2)
        sheet.write_string(0, j, str(name), bold)
    cells = table.astype(object).where(table.notna(), "")
    for i, row in enumerate(cells.itertuples(index=False, name=None), start=1):
        for j, value in enumerate(row):
            if type(value) is bool:
                sheet.write_boolean(i, j, value)
            elif _fits_a_number_cell(value):
                sheet.write_number(i, j, value)
            elif style := time_formats.get(type(value).__name__):
                sheet.write_datetime(i, j, value, style)
            elif (text := str(value)) and sheet.write_string(i, j, text):
                raise ValueError(
                    f"Column {table.columns[j]!r} has text longer than the "
                    f"{_EXCEL_CHARACTERS:,} characters that a worksheet's cell holds. Use CSV."
                )


def _fits_a_number_cell(value: Any) -> bool:
    if isinstance(value, int | np.integer):
        return abs(int(value)) < 1e15  # Excel keeps 15 digits, so longer identifiers are text
    return isinstance(value, float | np.floating) and math.isfinite(value)
