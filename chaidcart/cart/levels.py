"""Counting a node's rows by level, for nominal variables."""

import numpy as np

from chaidcart.cart.codes import Codes, code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.rows import deviation, has_one_response, tally
from chaidcart.cart.state import Node, Rows, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed
from chaidcart.lanes import LANES, add_to, quad, store
from chaidcart.machine import lowest_bit
from chaidcart.tree.gain import RESPONSE, ROWS, WEIGHT

_ONE = np.uint64(1)


@inline
def level_code(codes: Codes, case: np.record) -> np.uint32:
    return np.uint32(code_at(codes, case.row))


@inline
def _list_present(codes: Codes, cases: Array, missing_code: int, work: Workspace) -> int:
    """Mark the rows' levels as bits, and read those back in order, which leaves them clear."""
    marks, size = work.marks, np.uint64(0)
    for i in range(len(cases)):
        level = level_code(codes, cases[i])
        marks[level >> np.uint32(6)] |= _ONE << np.uint64(level & 63)
    for word in range((missing_code >> 6) + 1):
        bits, marks[word] = marks[word], 0
        while bits:
            work.level_of[size] = level = 64 * word + lowest_bit(bits)
            bits, size = bits & bits - _ONE, size + np.uint64(level != missing_code)
    return signed(size)


@inline
def open_levels(coded: Coded, v: int, rows: Rows, work: Workspace) -> int:
    """Give the levels cleared rows of `work.counts`, in order, with the next row for missing.

    Returns their number. A small node of a variable with many levels lists only those it has.
    """
    level_of, category_of, codes = (
        work.level_of,
        work.category_of,
        column_of(rows.codes, coded.column[v]),
    )
    cases, missing_code = rows.cases[rows.start : rows.end], int(coded.missing_code[v])
    if 2 * missing_code <= len(cases):
        size = missing_code
        for level in range(size):
            level_of[level] = level
    else:
        size = _list_present(codes, cases, missing_code, work)
    level_of[size] = missing_code
    for category in range(size + 1):
        category_of[np.uint64(level_of[category])] = category
    for part in range(((size + 1) * work.counts.shape[1] + LANES - 1) // LANES):
        store(work.counts, part, 0.0)
    return size


@inline
def count_levels(coded: Coded, v: int, rows: Rows, node: Node, work: Workspace) -> int:
    """Fill `work.counts` as `open_levels` lays it out."""
    size, counts = open_levels(coded, v, rows, work), work.counts
    codes, cases = column_of(rows.codes, coded.column[v]), rows.cases[rows.start : rows.end]
    n_cells = (int(coded.missing_code[v]) + 1) * (len(work.node) - RESPONSE)
    if size == coded.missing_code[v] and n_cells <= min(len(work.cells), len(cases)):
        if has_one_response(work.node):  # as a constant, it gives a loop of its own
            _count_in_cells(codes, n_cells, 1, cases, node, work)
        else:
            _count_in_cells(codes, n_cells, len(work.node) - RESPONSE, cases, node, work)
    else:
        for i in range(len(cases)):
            tally(counts[np.uint64(work.category_of[level_code(codes, cases[i])])], cases[i], node)
    return size


@inline
def _count_in_cells(
    codes: Codes, n_cells: int, responses: int, cases: Array, node: Node, work: Workspace
) -> None:
    """Add each row's units, weight and response to its level and class, as one vector."""
    cells = work.cells
    # Rows take turns among copies of a small table, or each sum would wait for the one before.
    copies = 4 if 16 * n_cells <= min(len(cells), len(cases)) else 1
    for cell in range(n_cells * copies):
        store(cells, cell, quad(0.0, 0.0, 0.0, 0.0))
    for i in range(len(cases)):
        case, cell = cases[i], signed(code_at(codes, cases[i].row))
        if responses == 1:
            sums = quad(case.weight, deviation(case, node), case.units, 0.0)
        else:
            cell = cell * responses + int(case.y)
            sums = quad(case.weight, case.weight, case.units, 0.0)
        cell = cell * copies + (i & (copies - 1))
        add_to(cells, cell, sums)
    cell = 0
    for level in range(n_cells // responses):
        counts = work.counts[level]
        for k in range(RESPONSE, RESPONSE + responses):
            for _ in range(copies):
                counts[WEIGHT] += cells[cell, 0]
                counts[k] += cells[cell, 1]
                counts[ROWS] += cells[cell, 2]
                cell += 1
