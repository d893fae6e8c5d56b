"""Finding the column names below any titles, in a text file or a worksheet."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from chaidcart.data.files.grid import NO_VALUE

#: Rows looked at to find the separator and the header.
SAMPLE = 200

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_FIGURES = re.compile(r"[\W\d]*\d[\W\dTZeE]*")
_TITLE_LINES = 5


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Sequence[str]], place: Callable[[int], str], width: int) -> int:
    """The position of the header among a file's first rows, below any titles.

    A title fills at most half of the table's columns, or has a blank row under it, or has another
    width than a plain header below it.
    """
    columns = {j for row in rows for j, cell in enumerate(row[:width]) if cell.strip()}
    used, counts = len(columns), [filled(row) for row in rows]
    if not any(counts):
        raise ValueError("The file is empty.")
    first = next(i for i, count in enumerate(counts) if count)
    header = next((i for i, count in enumerate(counts) if count > used / 2), first)
    if used == 1:
        header = _single_column_header(["".join(row).strip() for row in rows], place)
    if counts[first] == used - 1 and not filled(rows[first][: min(columns) + 1]):
        header = first  # only the column of row names has no name
    full = next((i for i, count in enumerate(counts) if count >= used), header)

    def data_cell(row: int) -> str | None:
        """Why a row is no header. One name may recur as an answer, as "survived" does."""
        suspects = _data_cells(rows, row)
        if len(suspects) > counts[row] / 2:
            return suspects[0]
        return next(filter(_NUMBER.fullmatch, suspects), None) if row > first else None

    if counts[header] <= 2 and full > header and not counts[full - 1] and not data_cell(full):
        header = full
    for row in range(header, len(rows) - 1):  # separators may cut a title into many cells
        dated = numbers_in(rows[row]) and not counts[row + 1]
        if counts[row] and width in (len(rows[row]), counts[row]) and not dated:
            header = row if _heads_numbers(rows, row) else header
            break
    header = _below_comments(rows, header, place)
    if suspect := data_cell(header):
        raise ValueError(
            f"The column names seem to be on {place(header)}, but {suspect!r} there looks like "
            "data, or the header has too few cells. Give their line with header_line= (0 if there "
            "are no names), or the separator with sep=."
        )
    above = header - 1
    if header and counts[above] and len(rows[above]) > 1 < used and not _stands_out(rows, header):
        raise _title_or_header(place(above), place(header))
    return header


def _below_comments(rows: Sequence[Sequence[str]], header: int, place: Callable[[int], str]) -> int:
    """A line that starts with "# " is the header, unless it is a comment as wide as the table.

    That shows in a next row of nothing but names, over a column of numbers.
    """
    lines = [i for i in range(header, len(rows)) if filled(rows[i])]
    below = next((i for i in lines if not re.match(r"\s*#[# ]", rows[i][0])), header)
    passed = (cell.strip() for i in lines if header < i <= below for cell in rows[i])
    if below == header or any(cell in NO_VALUE or _FIGURES.fullmatch(cell) for cell in passed):
        return header
    if _heads_numbers(rows, below):
        return below
    if _stands_out(rows, below) and not _data_cells(rows, below):
        raise _title_or_header(place(header), place(below))
    return header


def _title_or_header(upper: str, lower: str) -> ValueError:
    return ValueError(
        f"The header may be on {upper}, or on {lower} below a title. Say which with header_line=."
    )


def _are_data(cells: Sequence[str]) -> list[bool]:
    """Which of a column's cells cannot be its name: figures, gaps and answers that recur."""
    times = Counter(cells)
    return [c in NO_VALUE or times[c] > 1 or bool(_FIGURES.fullmatch(c)) for c in cells]


def _stands_out(rows: Sequence[Sequence[str]], header: int) -> bool:
    """Whether figures or recurring answers in some column below tell this row from the data."""
    below = (map(str.strip, row) for row in rows[header + 1 :] if filled(row))
    columns = ([cell for cell in cells if cell] for cells in zip_longest(*below, fillvalue=""))
    return any(any(_are_data(cells)) for cells in columns)


def _single_column_header(cells: list[str], place: Callable[[int], str]) -> int:
    """The header of a single column, where a title is as wide as the table."""
    first, *lines = [i for i, cell in enumerate(cells) if cell]
    values = _are_data([cells[i] for i in lines])
    words = lines[: [*values, True].index(True)]
    rest = [cells[i] for i in lines[len(words) :] if cells[i] not in NO_VALUE]
    spaced = [i for i in words[:_TITLE_LINES] if not cells[i - 1]]
    if spaced and spaced[-1] == words[-1] and rest and all(map(_FIGURES.fullmatch, rest)):
        return spaced[-1]
    if spaced or (0 < len(words) <= min(_TITLE_LINES, len(rest) / 2) and all(values[len(words) :])):
        raise _title_or_header(place(first), place((spaced or words)[-1]))
    return first


def numbers_in(row: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in row)


def _heads_numbers(rows: Sequence[Sequence[str]], header: int) -> bool:
    """Whether a row is all names, one of which stands over a column of numbers."""
    names = rows[header]
    below = (row for row in rows[header + 1 :] if len(row) == len(names))
    return (
        not any(name.strip() in NO_VALUE for name in names)
        and not _data_cells(rows, header)
        and any(0 < numbers_in(cells) == filled(cells) for cells in zip(*below, strict=True))
    )


def _data_cells(rows: Sequence[Sequence[str]], header: int) -> list[str]:
    """The cells of a row that are numbers (but not years or column numbers) or recur below."""
    # Files joined end to end repeat their header, and their byte-order mark with it.
    names, *rest = ([cell.lstrip("\ufeff").strip() for cell in row] for row in rows[header:])
    below = [cells for cells in rest if cells != names]
    digits = [int(name) for name in names if name.isdecimal() and len(name) < 5]
    counting = len(digits) > 1 and set(np.diff(digits)) == {1}

    def is_data(j: int, name: str) -> bool:
        if _NUMBER.fullmatch(name):
            return not (name.isdecimal() and (counting or re.fullmatch(r"(19|20)\d\d", name)))
        return any(row[j : j + 1] == [name] for row in below)

    return [name for j, name in enumerate(names) if name and is_data(j, name)]
