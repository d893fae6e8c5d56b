"""Predictors as codes, made once and shared by every fold and every tree."""

from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart.codes import Codes, as_codes, empty_matrix, laid_by_row, narrowed
from chaidcart.cart.listing import (
    NOTHING_UNUSUAL,
    Found,
    Unusual,
    arranged,
    dense_codes,
    find_unusual,
    most_unusual,
    rank_sparse,
    sparse_runs,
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

#: A node with at most one row in this many is read faster row by row than column by column.
SCATTERED = 4


class Coded(NamedTuple):
    """The usable variables, numbered from 0. A code is a rank, a bin or a level."""

    #: The same codes in two layouts, or in one for both. See `with_rows`.
    by_variable: Codes
    by_row: Codes
    n_rows: int
    #: Nodes of up to so many rows are read by row: perhaps from a copy that each thread makes of
    #: the branch that it is in.
    few_rows: int
    copied: bool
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


class _Dense(NamedTuple):
    """Variables that were coded cell by cell, in order."""

    codes: Array
    #: For each: the code of a missing value, its values, and its unusual ones if it is listed.
    sizes: list[int]
    tables: list[Bins]
    found: list[Found | None]


def code_predictors(
    data: Dataset, max_bins: int | None, dense_only: bool, n_threads: int
) -> tuple[Coded, Values]:
    """Code the data by variable, and unless it is to be `dense_only`, list what can be."""
    usable, n_rows = data.schema.usable, data.n_rows
    numeric = np.array([data.schema.columns[j].kind == "numeric" for j in usable.tolist()], bool)
    most = -1 if dense_only else most_unusual(n_rows, data.schema.target.n_classes)
    is_sparse = np.zeros(len(usable), bool)
    if data.sparse is not None and max_bins is None:
        is_sparse = numeric & (np.diff(data.sparse.indptr)[usable] <= most)
    dense, sparse = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)

    codes, own_sizes, tables, found = _code_dense(data, dense, max_bins, most, n_threads)
    sizes, first = np.empty(len(usable), codes.dtype), np.zeros(len(usable), np.int64)
    starts, tabulated = offsets([len(table.low) for table in tables]), is_sparse.copy()
    sizes[dense], first[dense], tabulated[dense] = own_sizes, starts[:-1], np.diff(starts) > 0
    listed, kept = [part for part in found if part], [c for c, part in enumerate(found) if not part]
    runs = [sparse[run] for run in sparse_runs(data.sparse, usable[sparse])] if len(sparse) else []
    ranks = threads.run(lambda run: rank_sparse(data.sparse[:, usable[run]], run), runs, n_threads)
    for part, distinct, values in ranks:
        sizes[part.variables] = distinct
        listed.append(part)
        tables.append(Bins(values, values))
    first[sparse] = starts[-1] + offsets(sizes[sparse])[:-1]

    column = np.full(len(usable), NONE)
    column[dense[kept]] = np.arange(len(kept))
    by_variable = as_codes(narrowed(codes, kept, sizes[dense[kept]].max(initial=0), n_threads))
    coded = described(data, by_variable, column, sizes)._replace(
        unusual=arranged(listed, len(usable), n_rows),
        has_ties=~numeric | (sizes < n_rows),
        tabulated=tabulated,
    )
    return coded, _joined_values(first, tables, binned=max_bins is not None)


def described(data: Dataset, codes: Codes, column: Array, missing_code: Array) -> Coded:
    """Codes in one layout, of variables that may all have ties and are not listed or tabulated."""
    usable, columns = data.schema.usable, data.schema.columns
    nominal = data.schema.nominal[usable]
    counted = nominal | (column == NONE)
    return Coded(
        by_variable=codes,
        by_row=codes,
        n_rows=data.n_rows,
        few_rows=0,
        copied=False,
        column=column,
        unusual=NOTHING_UNUSUAL,
        missing_code=missing_code,
        has_missing=np.array([columns[j].has_missing for j in usable.tolist()], bool),
        has_ties=np.ones(len(usable), bool),
        nominal=nominal,
        slot=np.where(counted, NONE, np.cumsum(~counted) - 1),
        tabulated=np.zeros(len(usable), bool),
    )


def _code_dense(
    data: Dataset, variables: Array, max_bins: int | None, most: int, n_threads: int
) -> _Dense:
    """A numeric variable is listed if at `most` so many of its rows lack its commonest value."""
    count = len(variables)
    refuse_too_large(data, count)
    codes = empty_matrix((count, data.n_rows), np.uint32)

    def code(c: int) -> tuple[int, Bins, Found | None]:
        j = data.schema.usable[variables[c]]
        size, bins = _code_column(data, j, max_bins, codes[c])
        may_list = data.schema.columns[j].kind == "numeric" and size <= most + 1
        found = find_unusual(variables[c], codes[c], size, most) if may_list else None
        return size, bins, found

    results: list[Any] = threads.run(code, range(count), n_threads)
    return _Dense(codes, *([result[k] for result in results] for k in range(3)))


def _joined_values(first: Array, tables: list[Bins], binned: bool) -> Values:
    low = np.concatenate([np.empty(0), *(table.low for table in tables)])
    high = np.concatenate([np.empty(0), *(table.high for table in tables)]) if binned else low
    return Values(first, low, high)


def refuse_too_large(data: Dataset, n_columns: int) -> None:
    if data.sparse is not None and n_columns * data.n_rows > MAX_SPARSE_CELLS:
        raise ValueError(
            f"{data.n_rows:,} × {n_columns:,} cells of this sparse matrix would have to be made "
            f"dense, and the limit is {MAX_SPARSE_CELLS:,}. Only columns that are nearly all zeros "
            "stay sparse, and none with max_bins, surrogates or extra trees. Gradient boosting "
            "keeps them all sparse."
        )


def _code_column(data: Dataset, j: int, max_bins: int | None, codes: Array) -> tuple[int, Bins]:
    """Fill `codes`. Returns the code of a missing value and, unless they are many, the values."""
    column, raw = data.schema.columns[j], data.columns[j]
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
    shape, strides = (n_columns, coded.n_rows), (codes.column_step, codes.row_step)
    return np.ndarray(shape, np.min_scalar_type(codes.mask), codes.data, 0, strides)


def with_rows(coded: Coded, only: bool, n_threads: int) -> Coded:
    """Lay out the codes by row too, or `only` so: a small node's rows are then few cache lines."""
    by_row = laid_by_row(_matrix(coded), coded.missing_code.max(initial=0), n_threads)
    coded = coded._replace(by_row=by_row, few_rows=coded.n_rows // SCATTERED)
    return coded._replace(by_variable=by_row) if only else coded


def codes_of(coded: Coded, v: int) -> Array:
    if coded.column[v] == NONE:
        return dense_codes(coded.unusual, v, coded.n_rows)
    codes = _matrix(coded)[coded.column[v]]
    return codes & coded.by_variable.mask if codes.itemsize == 4 else codes
