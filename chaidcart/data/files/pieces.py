"""A Parquet file, folder or glob, in pieces that are read one at a time."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from chaidcart.data.files.options import Options
from chaidcart.data.files.parquet import ParquetFile, common_schema, parquet_errors

#: A file's row groups are joined into pieces of up to this many rows.
_PIECE_ROWS = 2**20


def is_pattern(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def files_of(path: Path) -> list[Path]:
    """The file, or those in the folder, or those that the pattern matches, in order."""
    if is_pattern(path):
        found: Iterator[Path] = map(Path, glob.glob(str(path.expanduser()), recursive=True))
    else:
        found = path.rglob("*") if path.is_dir() else iter([path])
    return sorted(file for file in found if file.is_file())


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file."""

    fragment: Any
    schema: pa.Schema

    def read(self, columns: list[str] | None = None) -> ParquetFile:
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        if columns is not None:
            columns = [name for name in self.schema.names if name in columns or name in index]
        with parquet_errors(self.fragment.path):
            return ParquetFile(self.fragment.to_table(self.schema, columns))


class ParquetPieces:
    """Folders named column=value give columns too."""

    def __init__(self, path: Path) -> None:
        files = [str(file.absolute()) for file in files_of(path)] if is_pattern(path) else None
        if files == [] or not (files or path.exists()):
            raise FileNotFoundError(f"There is no file {'like ' * is_pattern(path)}{str(path)!r}.")
        with parquet_errors(str(path)):
            dataset = pq.ParquetDataset(files or path.absolute())
            schema = common_schema(dataset, path)
            self.pieces = [Piece(f, schema) for file in dataset.fragments for f in _runs(file)]
        self.empty = ParquetFile(schema.empty_table())
        self.names = self.empty.names

    def typed(self, options: Options) -> Any:
        """What `Source.typed` gives, as a Dask DataFrame."""
        import dask
        import dask.dataframe as dd

        meta = self.empty.typed(options)
        if not self.pieces:
            raise ValueError("The Parquet files hold no rows.")
        read = partial(_typed, replace(options, columns=list(meta)))
        # Dask would turn a column of True, False and missing into text.
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_map(read, self.pieces, meta=meta, enforce_metadata=False)


def _typed(options: Options, piece: Piece, columns: Any = None) -> pd.DataFrame:
    options = options if columns is None else replace(options, columns=list(columns))
    return piece.read(list(options.columns or ())).typed(options)


def _runs(file: Any) -> Iterator[Any]:
    run: list[int] = []
    rows = 0
    for group in file.row_groups:
        if run and rows + group.num_rows > _PIECE_ROWS:
            yield file.subset(row_group_ids=run)
            run, rows = [], 0
        run, rows = [*run, group.id], rows + group.num_rows
    if rows:
        yield file.subset(row_group_ids=run)
