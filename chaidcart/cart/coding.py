"""Predictors as codes, made once and shared by every fold and every tree."""

from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart.codes import Codes, as_codes, empty_matrix, laid_by_row, narrowed
from chaidcart.cart.listing import (
    Found,
    Unusual,
    arranged,
    dense_codes,
    find_unusual,
    most_unusual,
    rank_sparse,
)
from chaidcart.cart.state import NONE
from chaidcart.data.bins import Bins, bin_codes, find_bins
from chaidcart.data.dataset import Dataset
from chaidcart.data.ranks import ranked
from chaidcart.data.schema import Array
from chaidcart.tree.split import offsets

#: The most cells of sparse input that are coded one by one.
MAX_SPARSE_CELLS = 10**9

#: With up to this many codes, a variable's values are always tabulated and each may have a bucket.
FEW_CODES = 1024


class Coded(NamedTuple):
    """The usable variables, numbered from 0. A code is a rank, a bin or a level."""

    #: The same codes in two layouts, or in one for both. See `with_rows`.
    by_variable: Codes
    by_row: Codes
    n_rows: int
    #: A variable's column, or NONE if it is mostly one value and is listed in `unusual`.
    column: Array
    unusual: Unusual
    #: The code of a missing value, which is above all others.
    missing_code: Array
    has_missing: Array
    has_ties: Array
    nominal: Array
    #: An ordered column's row in a table of sort orders, or NONE if nodes count the variable.
    slot: Array
    #: Whether the variable is in `Values`. If not, a cut names its neighbours by their rows.
    tabulated: Array


class Values(NamedTuple):
    """The least and the greatest value of each code, those of variable v from `first[v]` on."""

    first: Array
    low: Array
    high: Array


_UNTABULATED = Bins(np.empty(0), np.empty(0))


class _Dense(NamedTuple):
    """Variables that were coded cell by cell, in order."""

    codes: Array
    #: For each: the code of a missing value, its values, and its unusual ones if it is listed.
    sizes: list[float]
    tables: list[Bins]
    found: list[Found | None]


def code_predictors(
    data: Dataset, max_bins: int | None, keep_values: bool, sort_all: bool, n_threads: int
) -> tuple[Coded, Values]:
    """Code the data by variable. With `keep_values`, ordered values stand for themselves."""
    usable, n_rows = data.schema.usable, data.n_rows
    columns = [data.schema.columns[j] for j in usable.tolist()]
    numeric = np.array([column.kind == "numeric" for column in columns], bool)
    most = -1 if keep_values or sort_all else most_unusual(n_rows, data.schema.target.n_classes)
    is_sparse = np.zeros(len(usable), bool)
    if data.sparse is not None and max_bins is None:
        is_sparse = numeric & (np.diff(data.sparse.indptr)[usable] <= most)
    dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)

    codes, own_sizes, tables, found = _code_dense(
        data, dense, max_bins, keep_values, most, n_threads
    )
    sizes, first = np.empty(len(usable), codes.dtype), np.zeros(len(usable), np.int64)
    starts, tabulated = offsets([len(table.low) for table in tables]), is_sparse.copy()
    sizes[dense], first[dense], tabulated[dense] = own_sizes, starts[:-1], np.diff(starts) > 0
    listed, kept = [part for part in found if part], [c for c, part in enumerate(found) if not part]
    if len(sparse):
        part, sizes[sparse], values = rank_sparse(data.sparse[:, usable[sparse]], sparse)
        first[sparse] = starts[-1] + offsets(sizes[sparse])[:-1]
        listed.append(part)
        tables.append(Bins(values, values))

    column, nominal = np.full(len(usable), NONE), data.schema.nominal[usable]
    column[dense[kept]] = np.arange(len(kept))
    counted = nominal | (column == NONE)
    by_variable = as_codes(narrowed(codes, kept, sizes[dense[kept]].max(initial=0)))
    coded = Coded(
        by_variable=by_variable,
        by_row=by_variable,
        n_rows=n_rows,
        column=column,
        unusual=arranged(listed, len(usable), n_rows),
        missing_code=sizes,
        has_missing=np.array([column.has_missing for column in columns], bool),
        has_ties=~numeric | (sizes < n_rows),
        nominal=nominal,
        slot=np.where(counted, NONE, np.cumsum(~counted) - 1),
        tabulated=tabulated,
    )
    return coded, _joined_values(first, tables, binned=max_bins is not None)


def _code_dense(
    data: Dataset,
    variables: Array,
    max_bins: int | None,
    keep_values: bool,
    most: int,
    n_threads: int,
) -> _Dense:
    """A numeric variable is listed if at `most` so many of its rows lack its commonest value."""
    count = len(variables)
    if keep_values and (given := _given_values(data, by_row=False)) is not None:
        return _Dense(given, [np.inf] * count, [_UNTABULATED] * count, [None] * count)
    _refuse_too_large(data, count)
    codes = empty_matrix((count, data.n_rows), np.float64 if keep_values else np.uint32)

    def code(c: int) -> tuple[float, Bins, Found | None]:
        j = data.schema.usable[variables[c]]
        size, bins = _code_column(data, j, max_bins, codes[c])
        may_list = data.schema.columns[j].kind == "numeric" and size <= most + 1
        found = find_unusual(variables[c], codes[c], int(size), most) if may_list else None
        return size, bins, found

    results: list[Any] = threads.run(code, range(count), n_threads)
    return _Dense(codes, *([result[k] for result in results] for k in range(3)))


def _joined_values(first: Array, tables: list[Bins], binned: bool) -> Values:
    low = np.concatenate([np.empty(0), *(table.low for table in tables)])
    high = np.concatenate([np.empty(0), *(table.high for table in tables)]) if binned else low
    return Values(first, low, high)


def _given_values(data: Dataset, by_row: bool) -> Array | None:
    """The user's own array as columns × rows, if it has this layout and all columns are usable."""
    matrix = data.float_matrix
    if matrix is None or len(matrix) > len(data.schema.usable):
        return None
    return matrix if matrix.strides[0 if by_row else 1] == matrix.itemsize else None


def _refuse_too_large(data: Dataset, n_columns: int) -> None:
    if data.sparse is not None and n_columns * data.n_rows > MAX_SPARSE_CELLS:
        raise ValueError(
            f"{data.n_rows:,} × {n_columns:,} cells of this sparse matrix would have to be made "
            f"dense, and the limit is {MAX_SPARSE_CELLS:,}. Only columns that are nearly all zeros "
            "stay sparse, and none with max_bins, surrogates or extra trees. Gradient boosting "
            "keeps them all sparse."
        )


def _code_column(data: Dataset, j: int, max_bins: int | None, codes: Array) -> tuple[float, Bins]:
    """Fill `codes`. Returns the code of a missing value and, unless they are many, the values."""
    column = data.schema.columns[j]
    if codes.dtype.kind == "f" and column.kind != "nominal":
        codes[:] = data.values(j)
        return np.inf, _UNTABULATED
    raw = data.columns[j]
    if column.kind != "numeric":
        codes[:], levels = raw, np.arange(len(column.levels) * 1.0)
        return len(levels), Bins(levels, levels)
    if max_bins is None:
        size, values = ranked(raw, codes, max(FEW_CODES, len(codes) // 8))
        return size, Bins(values, values)
    bins = find_bins(raw, data.design.frequency, max_bins, keep_few=True)
    bin_codes(raw, bins.high, codes)
    return len(bins.high), bins


def _matrix(coded: Coded) -> Array:
    """The codes as columns × rows. Those of three bytes have a fourth that is to be masked."""
    codes, n_columns = coded.by_variable, np.count_nonzero(coded.column != NONE)
    dtype = codes.data.dtype
    if dtype.kind != "f":
        dtype = np.min_scalar_type(codes.mask)
    strides = [step * codes.data.itemsize for step in (codes.column_step, codes.row_step)]
    return np.ndarray((n_columns, coded.n_rows), dtype, codes.data, 0, strides)


def with_rows(coded: Coded, data: Dataset, only: bool, n_threads: int) -> Coded:
    """Lay out the codes by row too, or `only` so: a small node's rows are then few cache lines."""
    matrix = _matrix(coded)
    if matrix.dtype.kind == "f" and (given := _given_values(data, by_row=True)) is not None:
        by_row = as_codes(given)
    else:
        by_row = laid_by_row(matrix, coded.missing_code.max(initial=0), n_threads)
    return coded._replace(by_row=by_row, by_variable=by_row if only else coded.by_variable)


def codes_of(coded: Coded, v: int) -> Array:
    if coded.column[v] == NONE:
        return dense_codes(coded.unusual, v, coded.n_rows)
    codes = _matrix(coded)[coded.column[v]]
    return codes & coded.by_variable.mask if codes.itemsize == 4 else codes
