"""Coded rows: predictors alone for prediction, or with a target and a design for fitting."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from chaidcart.data.design import Design
from chaidcart.data.schema import NEW_LEVEL, Array, Column, Schema
from chaidcart.data.table import matrix_column

#: Cells in a block of rows: small enough to stay in the processor's cache.
_BLOCK_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class MatrixColumns:
    """The columns of a matrix of `values`, dense or sparse, each fetched when asked for."""

    matrix: Any
    #: The codes of those columns of a sparse matrix that hold levels, by position.
    coded: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def with_levels(cls, matrix: Any, schema: Schema, coded: dict[int, Array]) -> Self:
        """Put level codes in place of some columns of a sparse matrix, stored for every row."""
        if not coded:
            return cls(matrix)
        values = np.concatenate([level_values(c, schema.columns[j]) for j, c in coded.items()])
        n_rows, n_columns = matrix.shape
        rows, starts = np.tile(np.arange(n_rows), len(coded)), n_rows * np.arange(len(coded) + 1)
        levels = sparse.csc_array((values, rows, starts), (n_rows, len(coded)))
        order = np.arange(n_columns)
        order[list(coded)] = n_columns + np.arange(len(coded))
        return cls(sparse.hstack([matrix, levels], "csc")[:, order], coded)

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, j: int) -> Array:
        return self.coded[j] if j in self.coded else matrix_column(self.matrix, j)

    def take(self, rows: Array) -> Self:
        return type(self)(self.matrix[rows], {j: codes[rows] for j, codes in self.coded.items()})


def level_values(codes: Array, column: Column) -> Array:
    """Codes as floats, with NaN for missing and NEW_LEVEL for a level that is new to the model."""
    values = codes.astype(np.float64)
    if len(codes) and codes.max() >= len(column.levels):
        values[codes == len(column.levels)] = np.nan
        values[codes > len(column.levels)] = NEW_LEVEL
    return values


def _joined(columns: list[Array]) -> Array | None:
    """A view of columns that are evenly spaced parts of one array, as a DataFrame's often are."""
    first, gaps = columns[0], np.diff([column.ctypes.data for column in columns])
    if len(set(gaps)) != 1 or first.base is None:
        return None
    if len({(id(column.base), column.dtype, column.strides) for column in columns}) > 1:
        return None
    return as_strided(first, (len(columns), len(first)), (gaps[0], *first.strides))


@dataclass(frozen=True, eq=False)
class Predictors:
    """Rows coded by a schema.

    A numeric column is an array of any real dtype and stride, often the user's own, with NaN for
    missing. A column of L levels holds unsigned codes, with L for missing and L + 1 for a level
    that is new to the model.
    """

    schema: Schema
    n_rows: int
    columns: list[Array] | MatrixColumns

    @property
    def sparse(self) -> Any:
        """The compressed-column matrix, if the input was sparse."""
        if isinstance(self.columns, list) or isinstance(self.columns.matrix, np.ndarray):
            return None
        return self.columns.matrix

    @cached_property
    def sparse_rows(self) -> Any:
        """The sparse input as compressed rows."""
        return self.sparse.tocsr()

    def values(self, j: int, rows: Array | slice = slice(None)) -> Array:
        """Column j as splits see it: float64 numbers or level codes, with NaN for missing."""
        column, raw = self.schema.columns[j], self.columns[j][rows]
        if column.kind == "numeric":
            return raw.astype(np.float64, copy=False)
        return level_values(raw, column)

    @cached_property
    def float_matrix(self) -> Array | None:
        """All `values` as columns × rows, if they already lie in one array."""
        if self.sparse is not None or not self.schema.all_numeric:
            return None
        matrix = _joined(self.columns) if isinstance(self.columns, list) else self.columns.matrix.T
        if matrix is None or matrix.dtype != np.float64:
            return None
        return matrix if matrix.flags.aligned and min(matrix.strides) > 0 else None

    def cells(self, rows: Array, variables: Array) -> Array:
        """The number or code in column `variables[i]` of the rows `rows[:, i]`, for each i."""
        if not isinstance(self.columns, list) and self.sparse is None:
            return np.ascontiguousarray(self.columns.matrix[rows, variables], np.float64)
        cells = np.empty(rows.shape)
        small = variables.astype(np.min_scalar_type(len(self.columns)))  # sorts in linear time
        by_variable, ends = np.argsort(small, kind="stable"), np.cumsum(np.bincount(variables))
        for j, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
            if start < end:
                column, own = self.columns[j], by_variable[start:end]
                for into, wanted in zip(cells, rows, strict=True):
                    into[own] = column[wanted.take(own)]
        return cells

    def spans(self) -> list[slice]:
        """Runs of rows of a good size for `block`."""
        step = max(_BLOCK_CELLS // len(self.columns), 1 if self.sparse is not None else 1024)
        return [slice(i, min(i + step, self.n_rows)) for i in range(0, self.n_rows, step)]

    def block(self, span: slice, used: list[int] | None = None) -> Array:
        """Some rows' `values`, read-only and row-major. Columns not `used` may hold anything."""
        if isinstance(self.columns, list):
            block = np.empty((span.stop - span.start, len(self.columns)))
            for j in range(len(self.columns)) if used is None else used:
                block[:, j] = self.values(j, span)
        elif self.sparse is not None:
            block = self.sparse_rows[span].toarray()
        elif used is None or 4 * len(used) > len(self.columns) or self.columns.matrix.flags.carray:
            block = np.require(self.columns.matrix[span], np.float64, ("C", "A"))
        else:
            block = np.empty((span.stop - span.start, len(self.columns)))
            block[:, used] = self.columns.matrix[span, used]
        block.flags.writeable = False
        return block

    def take(self, rows: Array) -> Self:
        """Some rows, by position, under the same schema."""
        if isinstance(self.columns, list):
            return replace(self, n_rows=len(rows), columns=[c[rows] for c in self.columns])
        return replace(self, n_rows=len(rows), columns=self.columns.take(rows))


@dataclass(frozen=True, eq=False)
class Dataset(Predictors):
    """Predictors with their target (int32 class codes, or float64) and design."""

    y: Array
    design: Design
    #: Positions of these rows in the user's table, where rows of zero weight were dropped.
    kept: Array | None = None

    @property
    def class_weights(self) -> Array:
        """The total weight of each class. It is empty for a numeric target."""
        size = self.schema.target.n_classes
        return np.bincount(self.y, self.design.mass(), size) if size else np.empty(0)

    def take(self, rows: Array) -> Self:
        kept = rows if self.kept is None else self.kept[rows]
        return replace(super().take(rows), y=self.y[rows], design=self.design.take(rows), kept=kept)
