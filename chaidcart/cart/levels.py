"""Counting a node's rows by level, for nominal variables."""

from typing import NamedTuple

import numpy as np

from chaidcart.cart.buckets import Grid, add_to_buckets, first_cell, open_buckets
from chaidcart.cart.codes import Codes, code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.rows import has_one_response, tally
from chaidcart.cart.state import Node, Rows, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed
from chaidcart.lanes import LANES, in_all_lanes, store
from chaidcart.machine import lowest_bit
from chaidcart.tree.gain import RESPONSE, ROWS, WEIGHT

_ONE = np.uint64(1)

#: Fewer rows do not repay the setting up of buckets.
_ENOUGH_ROWS = 8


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


class Levelled(NamedTuple):
    """The lanes whose nominal variables are counted in buckets, one to a level."""

    lanes: int
    n_buckets: int
    #: With a response for each class, if that is how levels are counted.
    node: Node


@inline
def count_together(
    coded: Coded, rows: Rows, first: int, waiting: int, node: Node, work: Workspace
) -> Levelled:
    """Count in one pass those `waiting` lanes' variables that have few levels for so many rows."""
    responses = 1 if has_one_response(work.node) else max(node.responses, 2)
    most = min((rows.end - rows.start) // (2 * responses), work.most_bucketed_levels)
    lanes = n_buckets = 0
    while waiting and rows.end - rows.start >= _ENOUGH_ROWS:
        lane, waiting = lowest_bit(waiting), waiting & waiting - 1
        v = work.variables[np.uint64(first + lane)]
        if coded.nominal[v] and coded.missing_code[v] <= most:
            lanes, n_buckets = lanes | 1 << lane, max(n_buckets, int(coded.missing_code[v]))
    own = Node(node.units, node.weight, responses, *node[3:])
    if lanes:
        grid = Grid(n_buckets, in_all_lanes(0.0), in_all_lanes(1.0))
        open_buckets(n_buckets, lanes, own, work.batch)
        add_to_buckets(grid, False, rows, lanes, own, work.batch)
    return Levelled(lanes, n_buckets, own)


@inline
def count_levels(
    coded: Coded, v: int, lane: int, levelled: Levelled, rows: Rows, work: Workspace
) -> int:
    """Fill `work.counts` as `open_levels` lays it out."""
    size, counts, node = open_levels(coded, v, rows, work), work.counts, levelled.node
    if levelled.lanes >> lane & 1:
        for level in range(size + 1):
            bucket = level if level < size else levelled.n_buckets
            cell = first_cell(lane, bucket, levelled.n_buckets, node)
            _copy_bucket(work.batch.cells, cell, node, work.class_of, counts[level])
        return size
    codes, cases = column_of(rows.codes, coded.column[v]), rows.cases[rows.start : rows.end]
    for i in range(len(cases)):
        tally(counts[np.uint64(work.category_of[level_code(codes, cases[i])])], cases[i], node)
    return size


@inline
def _copy_bucket(cells: Array, cell: int, node: Node, class_of: Array, counts: Array) -> None:
    if node.responses == 1:
        own = cells[np.uint64(cell)]
        counts[ROWS], counts[WEIGHT], counts[RESPONSE] = own[0], own[1], own[2]
        return
    for k in range(np.uint64(node.responses)):
        own, half = cells[np.uint64(cell) + (k >> _ONE)], np.uint64(2) * (k & _ONE)
        counts[RESPONSE + np.uint32(class_of[k])] = weight = own[half + _ONE]
        counts[ROWS] += own[half]
        counts[WEIGHT] += weight
