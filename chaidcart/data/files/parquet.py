"""Parquet files, whose columns already have types."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from chaidcart.data.files.options import Options
from chaidcart.data.files.source import Source

#: The name under which Dask saves an index that has none.
_UNNAMED = "__null_dask_index__"


@contextmanager
def parquet_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{what} cannot be read as Parquet ({error}).") from None


def common_schema(dataset: pq.ParquetDataset, path: Path) -> pa.Schema:
    """Types that hold every file's values, since Arrow would take those of the first."""
    if not dataset.fragments:
        raise ValueError(f"The folder {str(path)!r} holds no Parquet file.")
    schemas = [dataset.schema, *(file.physical_schema for file in dataset.fragments)]
    for file, schema in zip(dataset.fragments, schemas[1:], strict=True):
        unshared = set(schema.names) ^ set(schemas[1].names)
        if differing := sorted(name for name in unshared if not name.startswith("__")):
            raise ValueError(
                f"Column {differing[0]!r} is in only one of {dataset.files[0]} and {file.path}."
            )
    return pa.unify_schemas(schemas, promote_options="permissive")


def read_table(path: Path) -> pa.Table:
    """A file, or a folder of files as one table."""
    if not path.is_dir():
        with parquet_errors("The file"):
            return pq.read_table(path)
    with parquet_errors("The folder"):
        dataset = pq.ParquetDataset(path)
        schema = common_schema(dataset, path)
        return pa.concat_tables(file.to_table(schema) for file in dataset.fragments)


class ParquetFile(Source):
    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.names = list(_flat(self.table.slice(0, 0).to_pandas()))

    def _convert(self, options: Options) -> pd.DataFrame:
        frame = _flat(self.table.to_pandas(date_as_object=False))[options.chosen(self.names)]
        decimals = {field.name for field in self.table.schema if pa.types.is_decimal(field.type)}
        frame = frame.astype({name: float for name in frame if name in decimals})
        if options.missing:
            missing = frame.isin([*options.missing_text, *options.missing_numbers])
            truths = [field.name for field in self.table.schema if pa.types.is_boolean(field.type)]
            missing[missing.columns.intersection(truths)] = False  # False would match a code of 0
            frame = frame.mask(missing)
        return frame

    def stored(self) -> pa.Table:
        """The columns in `names`, in their Arrow types, with any index as a plain column."""
        table = self.table.select(self.names)
        if described := table.schema.pandas_metadata:
            columns = [c for c in described["columns"] if c["field_name"] in self.names]
            described |= {"index_columns": [], "column_indexes": [], "columns": columns}
            table = table.replace_schema_metadata(
                table.schema.metadata | {b"pandas": json.dumps(described)}
            )
        return table

    def values(self) -> pd.DataFrame:
        def exact(kind: pa.DataType) -> pd.ArrowDtype | None:
            return None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)

        return _flat(self.table.to_pandas(types_mapper=exact))


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index is data; an unnamed one is row numbers."""
    index = [name for name in frame.index.names if name != _UNNAMED]
    return frame.reset_index(drop=not any(index) or any(n in frame for n in index)).rename(
        columns=str
    )
