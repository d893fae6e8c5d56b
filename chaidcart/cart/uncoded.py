"""Predictors as extra trees read them: each ordered value stands for itself, as a float."""

import math

import numpy as np

from chaidcart import threads
from chaidcart.cart.codes import as_codes, laid_by_row
from chaidcart.cart.coding import SCATTERED, Coded, Values, described, refuse_too_large
from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array, Schema

#: Longer rows of values gain nothing by lying together.
_WIDEST_ROW = 64

#: So few values stay in the cache however they lie. So many are read faster from copies of one
#: branch at a time than from a copy of all.
_CACHED_CELLS, _MANY_CELLS = 50_000, 10_000_000

#: The most of the rows in a copied branch. A table of few columns leaves less memory for it.
_BRANCH, _NARROW_BRANCH, _NARROW = 1 / 8, 1 / 16, 24

#: Rows are copied in blocks that stay in the cache from one column to the next.
_BLOCK_ROWS = 8192


def has_numbers(schema: Schema) -> bool:
    """If not, the levels' own codes serve as well, in far less memory."""
    return any(schema.columns[j].kind == "numeric" for j in schema.usable.tolist())


def uncoded(data: Dataset, deep: bool, n_threads: int) -> tuple[Coded, Values]:
    """A tree that grows `deep`, and depth first, reads its many small nodes faster by row.

    A layout takes as much memory as the input, so no more than one is made whole.
    """
    usable, given = data.schema.usable, _given(data, axis=1)
    n_levels = [len(data.schema.columns[j].levels) for j in usable.tolist()]
    missing_code = np.where(data.schema.nominal[usable], n_levels, np.inf)
    matrix = _by_variable(data, n_threads) if given is None else given
    coded = described(data, as_codes(matrix), np.arange(len(usable)), missing_code)
    if deep and len(usable) <= _WIDEST_ROW and matrix.size > _CACHED_CELLS:
        by_row, few_rows = _given(data, axis=0), data.n_rows // SCATTERED
        if by_row is not None:
            coded = coded._replace(by_row=as_codes(by_row), few_rows=few_rows)
        elif given is not None and matrix.size <= _MANY_CELLS:
            coded = coded._replace(by_row=laid_by_row(given, np.inf, n_threads), few_rows=few_rows)
        else:
            share = _BRANCH if len(usable) > _NARROW else _NARROW_BRANCH
            coded = coded._replace(few_rows=int(share * data.n_rows), copied=True)
    return coded, Values(np.empty(0, np.int64), np.empty(0), np.empty(0))


def _given(data: Dataset, axis: int) -> Array | None:
    """The user's own array as columns × rows, if all are usable and it runs along this axis."""
    matrix = data.float_matrix
    if matrix is None or len(matrix) > len(data.schema.usable):
        return None
    return matrix if matrix.strides[axis] == matrix.itemsize else None


def _by_variable(data: Dataset, n_threads: int) -> Array:
    """The usable variables as columns × rows. A nominal one keeps its codes."""
    usable = data.schema.usable.tolist()
    refuse_too_large(data, len(usable))
    matrix = np.empty((len(usable), data.n_rows))

    def fill(rows: slice) -> None:
        for into, j in zip(matrix[:, rows], usable, strict=True):
            into[:] = data.columns[j][rows] if data.schema.nominal[j] else data.values(j, rows)

    # A sparse column is made dense all at once.
    n_blocks = math.ceil(data.n_rows / _BLOCK_ROWS) if data.sparse is None else 1
    threads.run(fill, threads.even_slices(data.n_rows, n_blocks), n_threads)
    return matrix
