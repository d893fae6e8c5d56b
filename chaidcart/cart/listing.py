"""Coding variables that are mostly one value, by listing their other rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from chaidcart.data.ranks import dense_ranks
from chaidcart.data.schema import Array
from chaidcart.jit import lean, signed
from chaidcart.tree.split import offsets

#: Listing beats reading every row where at most this share of rows are unusual.
_UNUSUAL_SHARE = 0.1

#: A column of so few values is read this many times faster than others.
_FEW_VALUES, _ADVANTAGE_OF_FEW = 5, 7

#: The most cells in a table of counts by distinct value.
_LARGEST_TABLE = 2_000_000

_ENTRIES_PER_RUN = 100_000


class Entries(NamedTuple):
    """Variable or row i has entries `start[i]` up to `start[i + 1]`."""

    start: Array
    #: Each entry's row or variable, and its code.
    other: Array
    code: Array


class Unusual(NamedTuple):
    """Each variable's usual code, and the entries that differ. A variable's are in code order."""

    usual: Array
    by_variable: Entries
    by_row: Entries


class Found(NamedTuple):
    """Some variables with their usual codes and numbers of entries, and then each one's by code."""

    variables: Array
    usual: Array
    n_entries: Array
    row: Array
    code: Array


_NO_ENTRIES = Entries(np.zeros(1, np.uint64), np.empty(0, np.uint32), np.empty(0, np.uint32))
NOTHING_UNUSUAL = Unusual(np.empty(0, np.uint32), _NO_ENTRIES, _NO_ENTRIES)


def most_unusual(n_rows: int, n_classes: int) -> int:
    """The most entries that a listed variable may have."""
    return int(min(_UNUSUAL_SHARE * n_rows, _LARGEST_TABLE / (2 + n_classes)))


def sparse_runs(matrix: Any, columns: Array) -> list[Array]:
    """Positions among these columns, in runs that are quick to rank and that threads can share."""
    run = np.cumsum(np.diff(matrix.indptr)[columns]) // _ENTRIES_PER_RUN
    return np.split(np.arange(len(columns)), np.flatnonzero(np.diff(run)) + 1)


def _stable_order(codes: Array) -> Array:
    """Sorting codes packed with their positions is several times as fast as an argsort."""
    packed = codes.astype(np.uint64) << 32 | np.arange(len(codes), dtype=np.uint64)
    return np.sort(packed).astype(np.uint32)


def rank_sparse(matrix: Any, variables: Array) -> tuple[Found, Array, Array]:
    """Rank all columns of a compressed-column matrix at once, and list what is not zero.

    Also gives each column's number of distinct values besides NaN, and those values end to end.
    """
    stored, n_columns = matrix.data != 0, matrix.shape[1]
    column = np.repeat(np.arange(n_columns), np.diff(matrix.indptr))[stored]
    # Each column gets one entry more, for its zeros.
    values = np.append(matrix.data[stored], np.zeros(n_columns))
    owner, ranks = np.append(column, np.arange(n_columns)), np.empty(len(values), np.uint32)
    distinct = dense_ranks(values, ranks)
    n_cells = dense_ranks(owner * (distinct + 1.0) + ranks, ranks)
    table, cell_owner = np.empty(n_cells), np.empty(n_cells, np.int64)
    table[ranks], cell_owner[ranks] = values, owner
    codes = ranks - cell_owner.searchsorted(np.arange(n_columns))[owner]
    present = ~np.isnan(table)
    order, counts = _stable_order(ranks[: len(column)]), np.bincount(column, minlength=n_columns)
    entries = counts, matrix.indices[stored][order], codes[order]
    sizes = np.bincount(cell_owner[present], minlength=n_columns)
    return Found(variables, codes[len(column) :], *entries), sizes, table[present]


def find_unusual(v: int, codes: Array, distinct: int, most: int) -> Found | None:
    """A coded variable's entries, unless it has more than `most`, or is faster to read whole."""
    usual = _usual_code(codes, most // _ADVANTAGE_OF_FEW if distinct <= _FEW_VALUES else most)
    if usual < 0:
        return None
    rows = np.flatnonzero(codes != usual)
    rows = rows[_stable_order(codes[rows])]
    return Found(np.array([v]), np.array([usual]), np.array([len(rows)]), rows, codes[rows])


@lean
def _usual_code(codes: Array, most: int) -> int:
    """The code that all but `most` rows have, if a sample's majority vote finds it, or else -1."""
    leader, lead = codes[0], 0
    for row in range(0, len(codes), 1 + len(codes) // 500):
        leader = leader if lead else codes[row]
        lead += 1 if codes[row] == leader else -1
    count = 0
    for row in range(len(codes)):
        count += codes[row] != leader
    return signed(leader) if count <= most else -1


def arranged(parts: list[Found], n_variables: int, n_rows: int) -> Unusual:
    if not parts:
        return NOTHING_UNUSUAL
    found = Found(*map(np.concatenate, zip(*parts, strict=True)))
    usual, n_found = np.zeros(n_variables, np.uint32), len(found.variables)
    column = np.full(n_variables, n_found)  # the last is empty
    usual[found.variables], column[found.variables] = found.usual, np.arange(n_found)
    start = offsets(np.append(found.n_entries, 0))
    matrix = sparse.csc_array((found.code, found.row, start), (n_rows, n_found + 1))[:, column]
    return Unusual(usual, _entries(matrix), _entries(matrix.tocsr()))


def _entries(matrix: Any) -> Entries:
    start = matrix.indptr.astype(np.uint64)
    return Entries(start, matrix.indices.astype(np.uint32), matrix.data.astype(np.uint32))


def dense_codes(unusual: Unusual, v: int, n_rows: int) -> Array:
    codes, own = np.full(n_rows, unusual.usual[v]), unusual.by_variable
    entries = slice(*own.start[v : v + 2].tolist())
    codes[own.other[entries]] = own.code[entries]
    return codes
