"""Coding a user's table: inferring the schema at fit, and matching it afterwards."""

import inspect
import operator
import warnings
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from chaidcart import threads
from chaidcart.data.bins import read_only_floats
from chaidcart.data.dataset import Dataset, MatrixColumns, Predictors
from chaidcart.data.design import coded_design, positive_amounts, read_design
from chaidcart.data.infer import (
    declared_kinds,
    extremes,
    file_attribute,
    infer_column,
    infinite_values,
    numeric_column,
    recode,
    with_file_labels,
)
from chaidcart.data.schema import Array, Column, Level, Schema, Target
from chaidcart.data.table import Table, as_table
from chaidcart.data.target import encode_target, read_classes, read_numeric_target, target_values
from chaidcart.data.values import as_labels, numbers_like
from chaidcart.jit import lean

#: From this many numbers, a kernel looks for infinities faster than NumPy does.
_LONG = 1_000_000


def training_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    frequency: Any = None,
    strata: Any = None,
    cluster: Any = None,
    *,
    classify: bool,
    nominal: Any = None,
    ordinal: Any = None,
    n_jobs: int | None = None,
) -> Dataset:
    """Check and code the arguments of `fit`. Rows of zero weight leave no trace."""
    table = as_table(X)
    if table.n_rows == 0:
        raise ValueError("X has 0 sample(s): there are no rows to fit.")
    if table.named:
        table.refuse_doubled(table.names)
    amounts = positive_amounts(table.n_rows, sample_weight, frequency).require_rows()
    code_design, kept = partial(coded_design, table.n_rows, amounts, strata, cluster), amounts.kept
    values, name = target_values(y, table.n_rows, kept)
    label = file_attribute(getattr(y, "attrs", None) or table.attrs, "labels", name)
    if kept is not None:
        table = table.take(kept)

    declared = declared_kinds(nominal, ordinal, table.names)

    def infer(j: int) -> tuple[Column, Array]:
        return infer_column(table.column(j), table.names[j], declared.get(j), amounts.units)

    def read_target() -> tuple[Target, Array]:
        if classify:
            return read_classes(values, name, label)
        return Target(name, label=label), read_numeric_target(values, name)

    as_matrix = sparse.issparse(table.matrix) or (table.matrix is not None and not declared)
    if as_matrix:
        parts: list[Any] = [partial(extremes, block) for block in _row_blocks(table.matrix)]
    else:
        parts = [partial(infer, j) for j in range(len(table.names))]
    # Threads pay soonest on text; categories are already coded.
    text = any(isinstance(column.dtype, pd.StringDtype) for column in table.columns)
    n_threads = threads.thread_count(n_jobs, table.n_rows if text else table.n_rows / 5)
    tasks: list[Any] = [code_design, read_target, *parts]
    design, (target, coded_y), *found = threads.run(operator.call, tasks, n_threads)
    if as_matrix:
        columns, codes = _matrix_columns(table, found), {}
        for j in declared:
            columns[j], codes[j] = infer(j)
    else:
        columns, codes = [c for c, _ in found], {j: c for j, (_, c) in enumerate(found)}
    if table.attrs:
        columns = [with_file_labels(column, table.attrs) for column in columns]
    warn_of_identifiers(columns)
    schema = Schema(tuple(columns), target, table.named)
    coded = (
        MatrixColumns.with_levels(table.matrix, schema, codes) if as_matrix else [*codes.values()]
    )
    return Dataset(schema, table.n_rows, coded, coded_y, design, kept)


def _row_blocks(matrix: Any) -> list[Array]:
    """A dense matrix in parts for threads to share. A sparse one has none."""
    return [] if sparse.issparse(matrix) else [matrix[b] for b in threads.fixed_blocks(len(matrix))]


def _matrix_columns(table: Table, by_block: list[tuple[Array, Array, Array]]) -> list[Column]:
    """`by_block` has the `extremes` of the `_row_blocks`."""
    matrix = table.matrix
    if by_block:
        lows, highs, gaps = zip(*by_block, strict=True)
        low, high, has_missing = (
            reduce(np.fmin, lows),
            reduce(np.fmax, highs),
            reduce(np.fmax, gaps),
        )
    else:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN columns
            low, high = matrix.nanmin(axis=0).toarray(), matrix.nanmax(axis=0).toarray()
        has_missing = np.isnan(matrix.max(axis=0).toarray())
    return list(map(numeric_column, table.names, low.tolist(), high.tolist(), has_missing.tolist()))


def warn_of_identifiers(columns: list[Column]) -> None:
    for column in columns:
        if column.unused == "identifier":
            _warn_caller(
                f"Column {column.name!r} is left out: nearly all its labels are unique, like ids "
                "or names. List it in `nominal` to use it."
            )


def warn_of_new_levels(rows: dict[str, int], examples: dict[str, Level] | None = None) -> None:
    """One warning for all columns, given how many `rows` of each hold a level new to the model."""
    listing = [
        f"{name!r} has a level new to the model in {count:,} row{'s' * (count > 1)}"
        + (f", such as {examples[name]!r}" if examples else "")
        for name, count in rows.items()
    ]
    if listing:
        found = "; column ".join(listing)
        _warn_caller(f"Column {found}. Such rows follow a surrogate or the largest child.")


def _warn_caller(message: str) -> None:
    """Warn at the first line outside this package, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("chaidcart."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def encode(schema: Schema, X: Any, model: str = "the model", warn: bool = True) -> Predictors:
    """Code new rows as at fit, matching columns by name and categories by label."""
    table = as_table(X)
    positions = _match_columns(schema, table, model)
    new_rows: dict[str, int] = {}
    examples: dict[str, Level] = {}

    def code(j: int) -> Array:
        column = schema.columns[j]
        if column.unused in ("identifier", "all missing"):
            return np.zeros(table.n_rows, np.uint8)
        values = table.column(j if positions is None else positions[j])
        if column.kind == "numeric":
            return _finite_numbers(values, column)
        labels = as_labels(values, column.name)
        codes = recode(labels, column)
        if warn and (new := np.flatnonzero(codes > len(column.levels))).size:
            new_rows[column.name] = new.size
            examples[column.name] = labels.levels[labels.codes[new[0]]]
        return codes

    coded: list[Array] | MatrixColumns
    stays_sparse = sparse.issparse(table.matrix) and not schema.has_times
    if stays_sparse or (table.matrix is not None and schema.all_numeric):
        matrix = table.matrix if positions is None else table.matrix[:, positions]
        if _inf(matrix if isinstance(matrix, np.ndarray) else matrix.data):
            columns = MatrixColumns(matrix)
            raise infinite_values(next(n for j, n in enumerate(schema.names) if _inf(columns[j])))
        coded = MatrixColumns.with_levels(matrix, schema, {j: code(j) for j in schema.levelled})
    else:
        coded = [code(j) for j in range(len(schema.columns))]
    warn_of_new_levels(new_rows, examples)
    return Predictors(schema, table.n_rows, coded)


def _inf(numbers: Array) -> bool:
    if numbers.size < _LONG or numbers.dtype != np.float64 or not numbers.flags.forc:
        return bool(np.isinf(numbers).any())
    return _count_infinite(read_only_floats(numbers.ravel("K"))) > 0


@lean
def _count_infinite(numbers: Array) -> int:
    count = 0
    for i in range(len(numbers)):
        count += abs(numbers[i]) == np.inf
    return count


def _match_columns(schema: Schema, table: Table, model: str) -> list[int] | None:
    """Where each of the schema's columns is in the table, or None if they are as at fit."""
    if not (schema.named and table.named):
        if len(table.names) != len(schema.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but {model} is expecting "
                f"{len(schema.columns)} features as input."
            )
        return None
    if table.names == schema.names:
        return None
    table.refuse_doubled(schema.names)
    where = {name: j for j, name in enumerate(table.names)}
    absent = [c.name for c in schema.columns if c.name not in where and c.unused != "identifier"]
    if absent:
        listing = ", ".join(map(repr, absent[:10])) + (", …" if len(absent) > 10 else "")
        raise ValueError(f"The data lacks columns that {model} was fitted on: {listing}.")
    return [where.get(name, 0) for name in schema.names]


def _finite_numbers(values: Any, column: Column) -> Array:
    numbers = numbers_like(values, column.name, column.unit)
    if _inf(numbers):
        raise infinite_values(column.name)
    return numbers


def evaluation_data(
    schema: Schema,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    frequency: Any = None,
    strata: Any = None,
    cluster: Any = None,
) -> Dataset:
    """Code rows with a known outcome under a fitted schema, to judge a model on them."""
    rows = encode(schema, X)
    design, kept = read_design(rows.n_rows, sample_weight, frequency, strata, cluster)
    coded_y = encode_target(schema.target, y, rows.n_rows, kept)
    if kept is not None:
        rows = rows.take(kept)
    return Dataset(schema, rows.n_rows, rows.columns, coded_y, design, kept)
