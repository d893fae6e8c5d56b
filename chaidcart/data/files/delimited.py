"""Delimited text: the separator, the header and the rows, with errors by line number.

Arrow parses a regular file. It can neither number lines nor see an unclosed quote, so a file with
any irregular row goes through the csv module instead.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from chaidcart.data.files.cells import GridFile
from chaidcart.data.files.grid import Grid, has_text, tidy
from chaidcart.data.files.header import SAMPLE, filled, find_header, numbers_in
from chaidcart.data.files.options import Options
from chaidcart.data.files.source import Style

SEPARATORS = "\t;|,"
_COMPRESSION = {".gz": "gzip", ".bz2": "bz2"}
_ENCODING_HINT = 'Name its encoding, as in encoding="cp1252" or encoding="utf-16".'


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class DelimitedFile(GridFile):
    def __init__(self, path: Path, options: Options) -> None:
        data, marked = _utf8(path, options.encoding)
        grid, header = _read_grid(data, options)
        super().__init__(grid, options)
        encoding = options.encoding or ("utf-8-sig" if marked else "utf-8")
        line_end = "\r\n" if next(_lines(data)).endswith("\r\n") else "\n"
        written = None if options.header_line == 0 else header
        self.style = Style(grid.separator, encoding, line_end, written)


def _read_grid(data: bytes, options: Options) -> tuple[Grid, list[str]]:
    """The table, and its header as written."""
    separator = options.sep or _separator(data, options.header_line)
    sample = _sample(data, separator, options.header_line)
    if options.header_line == 0:
        header = Record(0, 0, [])
    elif options.header_line is None:
        rows = [record.cells for record in sample]
        header = sample[find_header(rows, lambda i: f"line {sample[i].first_line}", _width(sample))]
    elif sample and filled(sample[0].cells):
        header = sample[0]
    else:
        raise ValueError(f"There are no column names on line {options.header_line}.")
    if "\0" in "".join(header.cells).rstrip("\0"):
        raise ValueError(f"The file is not UTF-8 text. {_ENCODING_HINT}")

    def body() -> Iterator[Record]:
        return (
            r for r in _records(data, separator, header.last_line) if any(map(str.strip, r.cells))
        )

    width = _row_width(header, list(islice(body(), SAMPLE)))
    start = sum(len(line.encode()) for line in islice(_lines(data), header.last_line))
    columns = _parse_regular(data, start, separator, width)
    if not columns or (header.cells and any(map(has_text, columns[len(header.cells) :]))):
        columns = _parse_checked(body(), width, len(header.cells) or width)
    grid, kept = tidy(header.cells, columns, lambda row: _line_of(row, columns, body()))
    grid.separator = separator
    return grid, [header.cells[j] if j < len(header.cells) else "" for j in kept]


def _line_of(row: int, columns: list[pa.ChunkedArray], records: Iterator[Record]) -> str:
    """Where a parsed row is. Arrow keeps rows of bare separators, which `records` leaves out."""
    above = zip(*(column[:row].to_numpy() for column in columns), strict=True)
    position = sum(any(map(str.strip, cells)) for cells in above)
    return f"line {next(islice(records, position, None)).first_line}"


def _utf8(path: Path, encoding: str | None) -> tuple[bytes, bool]:
    """The text as UTF-8 for Arrow, and whether it had a byte-order mark."""
    try:
        with pa.input_stream(str(path), _COMPRESSION.get(path.suffix.lower())) as stream:
            raw = stream.read()
        text = raw.decode(encoding or "utf-8")
    except OSError as error:
        raise ValueError(f"The file cannot be read ({error}).") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} is not {encoding or 'UTF-8'} text. {_ENCODING_HINT}"
        ) from None
    except LookupError:
        raise ValueError(f"encoding= does not know {encoding!r}.") from None
    return (text.removeprefix("\ufeff") + "\n").encode(), text.startswith("\ufeff")


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _records(data: bytes, separator: str, skip: int = 0) -> Iterator[Record]:
    """The records after the first `skip` lines. A quote that is not closed is an error."""
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for line in islice(_lines(data), skip, None):
            taken.append(line)
            yield line

    def parse(lines: Iterator[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    line = skip + 1
    try:
        for cells in parse(feed()):
            if len(taken) > 1 or (cells and cells[-1].endswith("\n")):
                # A cell may span lines only if its quote closes properly.
                list(parse((re.sub('" +', '"', text) for text in taken), strict=True))
            yield Record(line, line + len(taken) - 1, cells)
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        long = f", or a cell there is over {csv.field_size_limit():,} characters"
        raise ValueError(
            f"A quote opened on line {line} is not closed{long * ('limit' in str(error))}."
        ) from None


def _sample(data: bytes, separator: str, header_line: int | None) -> list[Record]:
    """The first records, up to any that is broken: reading the rows will report that one."""
    sample: list[Record] = []
    try:
        sample.extend(islice(_records(data, separator, (header_line or 1) - 1), SAMPLE))
    except ValueError:
        if not any(filled(record.cells) for record in sample):
            raise
    return sample


def _width(sample: list[Record]) -> int:
    """The usual number of cells. Titles have one, so that counts only if most later rows do."""
    widths = [len(record.cells) for record in sample if filled(record.cells)]
    wide = Counter(width for width in widths if width > 1).most_common(1)
    if not wide:
        return 1
    width, count = wide[0]
    start = widths.index(width)
    return width if widths[0] > 1 or count > max(1, widths[start:].count(1)) else 1


def _separator(data: bytes, header_line: int | None) -> str:
    """The separator that cuts the most rows to one width and, of those, into the most numbers."""

    def agreement(separator: str) -> tuple[float, ...]:
        try:
            sample = _sample(data, separator, header_line)
        except ValueError:
            return 0, 2 * (separator == ",")
        width = _width(sample)
        # A header may lack the separator that ends each row.
        rows = sum(len(r.cells) == width or filled(r.cells) == width - 1 > 1 for r in sample[:1])
        rows += sum(len(record.cells) == width for record in sample[1:])
        numbers = sum(numbers_in(record.cells) for record in sample[:20])
        return (rows, numbers / width, width) if width > 1 else (0, separator == ",")

    return max(SEPARATORS, key=agreement)


def _row_width(header: Record, rows: list[Record]) -> int:
    """Cells that every row must have: the header's, give or take separators that end all rows."""
    named = max((j + 1 for j, cell in enumerate(header.cells) if cell.strip()), default=0)
    usual = Counter(len(row.cells) for row in rows).most_common(1)
    if not usual:
        return max(named, 1)
    width = usual[0][0]
    spare = named and any(filled(row.cells[len(header.cells) :]) for row in rows)
    return len(header.cells) if width < named or spare else width


def _parse_regular(data: bytes, start: int, separator: str, width: int) -> list[pa.ChunkedArray]:
    """Columns of text, or none if a row is ragged, a cell spans lines or a quote follows spaces."""
    quoted = data.find(b'"', start) >= 0
    names = list(map(str, range(width)))
    try:
        columns = pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).columns
    except pa.ArrowInvalid:
        return []
    for chunk in (chunk for column in columns for chunk in column.chunks) if quoted else ():
        text = bytes(chunk.buffers()[2] or b"")
        if b"\n" in text or b"\r" in text:
            return []
        if b' "' in text and pc.any(pc.match_substring_regex(chunk, '^ +"')).as_py():
            return []
    return columns


def _parse_checked(records: Iterator[Record], width: int, named: int) -> list[pa.ChunkedArray]:
    """Columns of text. Each row must have `width` cells, blank after the first `named`."""

    def cells(record: Record) -> list[str]:
        line, found = record.first_line, len(record.cells)
        if found == width and not filled(record.cells[named:]):
            return record.cells
        cause = "a quote there may not be closed"
        if record.last_line == line:
            cause = "look there for a stray or missing separator or quote, or name it with sep="
        expected = named if found == width else width
        raise ValueError(
            f"The row on line {line} has {found} cell{'s' * (found > 1)}, not {expected}: {cause}."
        )

    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while rows := [cells(record) for record in islice(records, 2000)]:
        for column, values in zip(chunks, zip(*rows, strict=True), strict=True):
            column.append(pa.array(values, pa.string()))
    return [pa.chunked_array(column, pa.string()) for column in chunks]
