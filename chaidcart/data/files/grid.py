"""The table of a text file or a worksheet, while its cells are still text."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: Missing in any column: no respondent answers with a spreadsheet's error.
NO_ANSWER = ["", "#NULL!", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"]
#: Missing among numbers, dates and booleans, but possible answers among text.
NO_VALUE = [*NO_ANSWER, ".", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NaT", "<NA>"]
NO_VALUE += ["NULL", "null", "Null", "\\N"]

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_NOTE = re.compile(r"((data )?source|(foot)?note|base)s? ?:|(\*+|[#†‡©]|\(\w\)) ?\w+ \w", re.I)
_MOST_FOOTNOTES, _WORDS_IN_A_SENTENCE = 30, 4


@dataclass
class Grid:
    """A table whose cells are still text, exactly as the file has them."""

    cells: dict[str, pa.ChunkedArray]
    #: Each row's position below the header, blank rows counted.
    rows: np.ndarray
    #: Says where the row at such a position is in the file, as "line 12".
    place: Callable[[int], str]
    separator: str = ""
    #: Columns whose fractions were stored as numbers, so that we wrote their decimal point.
    stored: set[str] = field(default_factory=set)

    def where(self, row: int) -> str:
        return self.place(int(self.rows[row]))


def trim(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, " \t\r\n\0\xa0\u2009\u202f\u3000\u200b\ufeff")


def has_text(cells: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(trim(cells), "")).as_py())


def tidy(
    header: Sequence[str], columns: Sequence[pa.ChunkedArray], place: Callable[[int], str]
) -> tuple[Grid, list[int]]:
    """Name the columns, and drop blank rows, blank unnamed columns, totals and footnotes.

    Also returns the positions of the columns that were kept.
    """
    padded = pa.array([*header, *[""] * len(columns)][: len(columns)], pa.string())
    given = trim(pc.utf8_normalize(padded, "NFC")).to_pylist()
    kept = [j for j, name in enumerate(given) if name or has_text(columns[j])]
    names = [given[j] or f"column_{j + 1}" for j in kept]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(
                f"{count} columns are called {name!r}. Rename them or, if that row is not the "
                "header, give the right one with header_line=."
            )
    columns = [columns[j] for j in kept]
    size = len(columns[0]) if columns else 0
    keep = np.ones(size, dtype=bool)
    keep[_rows_equal_to([""] * len(kept), columns)] = False
    if len(kept) > 1:  # files joined end to end repeat their header
        keep[_rows_equal_to([given[j] for j in kept], columns)] = False
    rows = np.flatnonzero(keep)
    if notes := _count_footnotes(columns, rows):
        first = place(int(rows[-notes]))
        what = f"{first}, a footnote" if notes == 1 else f"{notes} footnotes, from {first} on"
        warnings.warn(f"Left out {what}.", stacklevel=2)
        rows = rows[:-notes]
    if len(rows) > 2 and _is_total(columns, int(rows[-1])):
        warnings.warn(f"Left out {place(int(rows[-1]))}, a row of totals.", stacklevel=2)
        rows = rows[:-1]
    if not len(rows):
        raise ValueError("The file has a header but no rows of data.")
    if len(rows) < size:
        columns = [column.take(rows) for column in columns]
    return Grid(dict(zip(names, columns, strict=True)), rows, place), kept


def _rows_equal_to(cells: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    rows = np.arange(len(columns[0]) if columns else 0)
    for cell, column in zip(cells, columns, strict=True):
        if not len(rows):
            break
        left = column if len(rows) == len(column) else column.take(rows)
        rows = rows[pc.equal(trim(left), cell).to_numpy()]
    return rows


def _count_footnotes(columns: Sequence[pa.ChunkedArray], rows: np.ndarray) -> int:
    """How many of the last rows are notes, with words in their first cell alone.

    A respondent may have answered nothing else either. So the first note must also be unlike all
    the values above it: start like a note, or be a sentence under short labels that recur.
    """
    upwards = (_lone_words(columns, row) for row in rows[:0:-1][:_MOST_FOOTNOTES].tolist())
    texts = list(takewhile(bool, upwards))[::-1]
    if len(texts) in (0, _MOST_FOOTNOTES):
        return 0
    above = trim(columns[0].take(rows[: -len(texts)]))
    labels = pc.unique(above).to_pylist()
    longest, noted = max(map(len, labels)), any(map(_NOTE.match, labels))
    recurring = longest > 0 and 2 * len(labels) <= len(above)
    for i, text in enumerate(texts):
        sentence = len(text.split()) >= _WORDS_IN_A_SENTENCE and len(text) > 2 * longest
        if (_NOTE.match(text) and not noted) or (sentence and recurring):
            return 0 if set(texts[i:]) & set(labels) else len(texts) - i
    return 0


def _lone_words(columns: Sequence[pa.ChunkedArray], row: int) -> str:
    text, *others = (column[row].as_py().strip() for column in columns)
    return text if others and not any(others) and re.search(r"[^\W\d]{2}", text) else ""


def _is_total(columns: Sequence[pa.ChunkedArray], row: int) -> bool:
    """Whether the row has only numbers, after a "Total" that is no answer elsewhere."""
    cells = [(text, column) for column in columns if (text := column[row].as_py().strip())]
    (word, column), *rest = cells
    return (
        bool(rest and _TOTAL.fullmatch(word))
        and not any(re.search(r"[^\W\deE]", text) for text, _ in rest)
        and pc.sum(pc.equal(trim(column), word)).as_py() == 1
    )
