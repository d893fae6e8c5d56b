"""A matrix of codes, in as few bytes as they need, laid out by variable or by row.

Kernels read four bytes and mask them, so one compiled form serves every width. For extra trees the
codes are float64 values instead.
"""

from typing import NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean
from chaidcart.machine import masked_read


class Codes(NamedTuple):
    """A row's code in a column is at `first + column * column_step + row * row_step`."""

    data: Array
    first: int
    column_step: int
    row_step: int
    mask: int


@inline
def column_of(codes: Codes, column: int) -> Codes:
    return Codes(codes.data, column * codes.column_step, 0, codes.row_step, codes.mask)


@inline
def code_at(column: Codes, row: int) -> int:
    return masked_read(column.data, column.first + np.int64(row) * column.row_step, column.mask)


def empty_matrix(shape: tuple[int, int], dtype: type | np.dtype) -> Array:
    """With spare room after it, into which the reading of its last code may run."""
    return np.empty(shape[0] * shape[1] + 4, dtype)[:-4].reshape(shape)


def narrowed(matrix: Array, columns: list[int], highest: float) -> Array:
    """Some columns of an `empty_matrix`, in the narrowest type that holds the `highest` code."""
    dtype = matrix.dtype if matrix.dtype.kind == "f" else np.min_scalar_type(int(highest))
    if dtype == matrix.dtype and len(columns) == len(matrix):
        return matrix
    narrow = empty_matrix((len(columns), matrix.shape[1]), dtype)
    for into, column in zip(narrow, columns, strict=True):
        into[:] = matrix[column]
    return narrow


def as_codes(matrix: Array, by_row: bool = False) -> Codes:
    """Columns × rows, or the reverse: contiguous floats, or an `empty_matrix`."""
    data, width = matrix.reshape(-1), 1
    if matrix.dtype.kind != "f":
        data, width = np.asarray(matrix.base).view(np.uint8), matrix.itemsize
    data.flags.writeable = False  # as the user's own array may be
    along, across = width, width * matrix.shape[1]
    column_step, row_step = (along, across) if by_row else (across, along)
    return Codes(data, 0, column_step, row_step, 2 ** min(8 * matrix.itemsize, 32) - 1)


def transposed(matrix: Array, n_threads: int) -> Array:
    by_row = empty_matrix((matrix.shape[1], len(matrix)), matrix.dtype)
    parts = threads.even_slices(len(by_row), n_threads)
    threads.run(lambda part: _transpose(matrix, by_row, part.start, part.stop), parts, n_threads)
    return by_row


@lean
def _transpose(by_variable: Array, by_row: Array, start: int, stop: int) -> None:
    """A few rows at a time, so that both sides stay in the cache."""
    for first in range(start, stop, 64):
        for column in range(len(by_variable)):
            for row in range(np.uint64(first), np.uint64(min(first + 64, stop))):
                by_row[row, column] = by_variable[column, row]
