"""One view of the tables that users pass: DataFrames, arrays, lists and sparse matrices."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from chaidcart.data.schema import Array

#: Up to this many cells, copying a frame into one matrix beats visiting its columns.
_CHEAP_COPY = 500_000
#: From this many columns, visiting them costs as much as predicting.
_WIDE = 100


@dataclass
class Table:
    """Raw columns, held as a matrix of numbers (dense or sparse) or else one by one."""

    n_rows: int
    names: list[str]
    named: bool
    matrix: Any = None
    columns: list[Any] = field(default_factory=list)
    attrs: dict[Any, Any] = field(default_factory=dict)

    def column(self, j: int) -> Any:
        return self.columns[j] if self.matrix is None else matrix_column(self.matrix, j)

    def take(self, rows: Array) -> "Table":
        matrix = None if self.matrix is None else self.matrix[rows]
        columns = [column[rows] for column in self.columns]
        return Table(len(rows), self.names, self.named, matrix, columns, self.attrs)

    def refuse_doubled(self, wanted: list[str]) -> None:
        if len(set(self.names)) < len(self.names):
            copies = Counter(self.names)
            for name in wanted:
                if copies[name] > 1:
                    raise ValueError(f"Column {name!r} appears {copies[name]} times. Keep one.")


def matrix_column(matrix: Any, j: int) -> Array:
    """A column of a dense or compressed-column matrix."""
    if isinstance(matrix, np.ndarray):
        return matrix[:, j]
    entries = slice(matrix.indptr[j], matrix.indptr[j + 1])
    column = np.zeros(matrix.shape[0])
    column[matrix.indices[entries]] = matrix.data[entries]
    return column


def is_dask(data: Any) -> bool:
    """Whether this is a Dask DataFrame or Series, which is found without importing Dask."""
    return type(data).__module__.startswith("dask.dataframe")


def to_pandas(data: Any) -> Any:
    """Convert polars and Arrow objects; leave all else as it is."""
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def unwrap(series: pd.Series) -> Any:
    """The array inside a Series, uncopied."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def as_array(data: Any) -> Array:
    """`numpy.asarray`, without turning the numbers of a mixed list into text."""
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
    array = np.asarray(data)
    if array.dtype.kind in "US":
        return np.asarray(data, dtype=object)
    return array


def as_table(X: Any) -> Table:
    if is_dask(X):
        raise ValueError(
            "This needs all its rows in memory, so it does not take a Dask DataFrame. "
            "Pass a sample, such as X.sample(frac=0.01).compute()."
        )
    X = to_pandas(X)
    table = _frame_table(X) if isinstance(X, pd.DataFrame) else _matrix_table(X)
    if not table.names:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        )
    return table


def _frame_table(frame: pd.DataFrame) -> Table:
    names = [str(name) for name in frame.columns.tolist()]
    table = Table(len(frame), names, named=True, attrs=frame.attrs)
    if frame.attrs:  # pandas would copy them deeply into each column
        frame = frame.copy(deep=False)
        frame.attrs = {}
    small = len(frame) * len(names) <= _CHEAP_COPY
    if (small or (len(names) >= _WIDE and _is_one_array(frame))) and all(
        isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes.tolist()
    ):
        table.matrix = frame.to_numpy(dtype=np.float64 if small else None)
        return table
    table.columns = [unwrap(series) for _, series in frame.items()]
    return table


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` gives a view, and not a copy."""
    first = frame.iloc[:1]
    return np.may_share_memory(first.to_numpy(), first.to_numpy())


@lru_cache(1)
def _numbered_names(count: int) -> list[str]:
    """Kept, since naming a wide matrix's columns takes longer than predicting from them."""
    return [f"x{j}" for j in range(count)]


def _matrix_table(X: Any) -> Table:
    matrix: Any = X if sparse.issparse(X) else as_array(X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table of rows by columns, but its shape is {matrix.shape}. Reshape your "
            "data: X.reshape(-1, 1) makes one column, and X.reshape(1, -1) one row."
        )
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if sparse.issparse(matrix):
        matrix = sparse.csc_array(matrix, dtype=np.float64, copy=matrix.format == "csc")
        matrix.sum_duplicates()
    table = Table(matrix.shape[0], _numbered_names(matrix.shape[1]), named=False)
    if matrix.dtype.kind in "fiu":
        table.matrix = matrix
    else:
        table.columns = list(matrix.T)
    return table


def as_vector(values: Any, what: str, n_rows: int) -> Any:
    """One value for each row, as a NumPy or pandas array."""
    values = to_pandas(values)
    if isinstance(values, pd.Series):
        values = unwrap(values)
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = as_array(values)
    if values.shape != (n_rows,):
        raise ValueError(
            f"{what} needs one value for each of the {n_rows:,} rows, "
            f"but its shape is {values.shape}."
        )
    return values
