"""A matrix of codes, in as few bytes as they need, laid out by variable or by row.

Kernels read four bytes and mask them, so one compiled form serves every width. Extra trees mostly
have float64 values for codes instead.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chaidcart import threads
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean
from chaidcart.machine import aligned_empty, masked_read, prefetch

#: A row is padded by up to this factor, if it then lies across no more cache lines than it must.
_MOST_PADDED = 1.15

#: Scattered rows are copied this many at a time, a column at a time.
_RUN = 128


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


def narrowed(matrix: Array, columns: list[int], highest: int, n_threads: int) -> Array:
    """Some columns of an `empty_matrix`, in the narrowest type that holds the `highest` code."""
    dtype = np.min_scalar_type(int(highest))
    if dtype == matrix.dtype and len(columns) == len(matrix):
        return matrix
    narrow = empty_matrix((len(columns), matrix.shape[1]), dtype)

    def copy(c: int) -> None:
        narrow[c] = matrix[columns[c]]

    threads.run(copy, range(len(columns)), n_threads)
    return narrow


def as_codes(matrix: Array) -> Codes:
    """Columns × rows: an `empty_matrix`, or floats whose strides are positive."""
    if matrix.dtype.kind != "f":
        return _codes_in(np.asarray(matrix.base), matrix)
    last = np.dot(matrix.strides, np.subtract(matrix.shape, 1)) // matrix.itemsize
    return _codes_in(as_strided(matrix, (max(last + 1, 0),), (matrix.itemsize,)), matrix)


def _codes_in(room: Array, matrix: Array, spare_bytes: int = 0) -> Codes:
    """The codes of a matrix that starts where its `room` does."""
    data = room.view(matrix.dtype if matrix.dtype.kind == "f" else np.uint8)
    data.flags.writeable = False  # as the user's own array may be
    column_step, row_step = (stride // data.itemsize for stride in matrix.strides)
    return Codes(data, 0, column_step, row_step, 256 ** min(matrix.itemsize - spare_bytes, 4) - 1)


def laid_by_row(matrix: Array, highest: float, n_threads: int) -> Codes:
    """The codes of columns × rows, with each row's together in as few cache lines as may be.

    Where three bytes hold the `highest` code, a code's fourth is overwritten by the next code.
    """
    (n_columns, n_rows), spare = matrix.shape, int(matrix.itemsize == 4 and highest < 2**24)
    width = matrix.itemsize - spare
    row_bytes = width * n_columns + spare
    if (rounded := 1 << (row_bytes - 1).bit_length()) <= row_bytes * _MOST_PADDED:
        row_bytes = rounded
    room = aligned_empty((n_rows * row_bytes + 8,), np.uint8)
    by_row = np.ndarray((n_rows, n_columns), matrix.dtype, room, 0, (row_bytes, width))
    parts = threads.even_slices(n_rows, n_threads)
    threads.run(lambda part: _transpose(matrix, by_row, part.start, part.stop), parts, n_threads)
    return _codes_in(room, by_row.T, spare)


@lean
def _transpose(by_variable: Array, by_row: Array, start: int, stop: int) -> None:
    """A few rows at a time, so that both sides stay in the cache."""
    for first in range(start, stop, 64):
        for column in range(len(by_variable)):
            for row in range(np.uint64(first), np.uint64(min(first + 64, stop))):
                by_row[row, column] = by_variable[column, row]


@lean
def copy_rows(by_variable: Codes, cases: Array, copies: Array) -> None:
    """Copy the codes of some cases, which from then on name their rows in the copy."""
    for first in range(0, len(cases), _RUN):
        run, into = cases[first : first + _RUN], copies[first:]
        for c in range(copies.shape[1]):
            column = column_of(by_variable, c)
            ahead, later = column.first + by_variable.column_step, run
            if c + 1 == copies.shape[1] and first + 2 * _RUN <= len(cases):
                ahead, later = 0, cases[first + _RUN :]
            for i in range(len(run)):
                prefetch(by_variable.data, ahead + np.int64(later[i].row))
                into[i, np.uint64(c)] = code_at(column, run[i].row)
    for position in range(len(cases)):
        cases[position].row = position
