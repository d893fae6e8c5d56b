"""From rows to histograms of descent and curvature.

Sums are kept in fixed point, so they are exact: they do not depend on the order of the rows or on
how threads share them, and a child's histogram is exactly its parent's less its sibling's. A row
or a cell is a pair of int64. The first is its descent. The second, its *bulk*, has the curvature in
the high bits and, in the lowest `tally_bits`, a tally of units to hold against the leaf minimum.
"""

import math

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.ensemble.boosting.binning import Layout
from chaidcart.ensemble.boosting.coding import Codes
from chaidcart.jit import amount, inline, lean
from chaidcart.machine import add_in_any_order, add_pair, eight_bytes, prefetch

#: How many rows ahead their data is asked for.
_AHEAD = 24


@inline
def fixed_point_scale(total: float, bits: int, limit: int) -> float:
    """The power of two, at most 2^limit, that brings `total` just under 2^bits."""
    return math.ldexp(1.0, min(bits - math.frexp(total)[1], limit))


@lean
def to_fixed_point(
    descent: Array,
    curvature: Array,
    frequency: Array,
    weight: Array,
    scales: tuple[float, float],
    tally_bits: int,
    min_tally: int,
    pairs: Array,
) -> tuple[float, float, float, int, int]:
    """Weight a block of rows and write their `pairs`.

    Returns the sums of absolute descent and of curvature, from which the right `scales` follow,
    the sum over units of squared descent, and the sum of the pairs. A row that has units gets a
    positive curvature.
    """
    spread, curved, squares, descent_sum, bulk_sum = 0.0, 0.0, 0.0, 0, 0
    for i in range(len(pairs) // 2):
        units = amount(frequency, i)
        mass = units * amount(weight, i)
        d, c = descent[i] * mass, curvature[i] * mass
        spread, curved = add_in_any_order(spread, abs(d)), add_in_any_order(curved, c)
        squares = add_in_any_order(squares, d * descent[i] * amount(weight, i))
        fixed = int(np.rint(d * scales[0]))
        bulk = max(int(np.rint(c * scales[1])), int(units > 0)) << tally_bits
        bulk += min(int(units), min_tally)
        pairs[np.uint64(2 * i)], pairs[np.uint64(2 * i + 1)] = fixed, bulk
        descent_sum += fixed
        bulk_sum += bulk
    return spread, curved, squares, descent_sum, bulk_sum


@inline
def add_cells(into: Array, cells: Array, sign: int) -> None:
    for i in range(len(into)):
        into[i] += cells[i] if sign > 0 else -cells[i]


@inline
def _clear(cells: Array) -> None:
    for i in range(len(cells)):
        cells[i] = 0


@inline
def _add_row(
    cells: Array, codes: Array, at: np.uint64, stop: np.uint64, descent: int, bulk: int
) -> None:
    """Four 16-bit codes are read at once, so that fewer additions wait for their addresses."""
    one, two, four = np.uint64(1), np.uint64(2), np.uint64(4)
    while at + four <= stop:
        word, at = eight_bytes(codes, at), at + four
        for k in range(4):
            add_pair(cells, np.uint16(word >> np.uint64(16 * k)) * two, descent, bulk)
    while at < stop:
        add_pair(cells, codes[at] * two, descent, bulk)
        at += one


@lean
def count_panel(
    panels: Array,
    layout: Layout,
    panel: int,
    start: int,
    stop: int,
    rows: Array,
    pairs: Array,
    histogram: Array,
) -> None:
    """Count dense `rows` into the cells of columns `start` up to `stop`, which lie in one panel."""
    first = layout.first_column[panel]
    stride, width = np.uint64(layout.first_column[panel + 1] - first), np.uint64(stop - start)
    codes = panels[first * (len(pairs) // 2) + start - first :]
    _clear(histogram[2 * layout.first_cell[start] : 2 * layout.first_cell[stop]])
    cells = histogram[2 * layout.first_cell[first] :]
    one, two = np.uint64(1), np.uint64(2)
    for i in range(len(rows)):
        coming = rows[np.uint64(min(i + _AHEAD, len(rows) - 1))]
        prefetch(codes, coming * stride)
        prefetch(codes, coming * stride + width - one)
        prefetch(pairs, coming * two)
        row = rows[i]
        descent, bulk = pairs[row * two], pairs[row * two + one]
        _add_row(cells, codes, row * stride, row * stride + width, descent, bulk)


@lean
def count_rows(codes: Codes, layout: Layout, rows: Array, pairs: Array, histogram: Array) -> None:
    """Count `rows` into every cell. The cells of sparse zeros are left to `complete_column`."""
    if not len(codes.row_start):
        for panel in range(len(layout.first_column) - 1):
            start, stop = layout.first_column[panel], layout.first_column[panel + 1]
            count_panel(codes.panels, layout, panel, start, stop, rows, pairs, histogram)
        return
    _clear(histogram)
    one, two = np.uint64(1), np.uint64(2)
    for i in range(len(rows)):
        coming = rows[np.uint64(min(i + _AHEAD // 4, len(rows) - 1))]
        prefetch(codes.entry_cell, codes.row_start[coming])
        prefetch(pairs, coming * two)
        row = rows[i]
        descent, bulk = pairs[row * two], pairs[row * two + one]
        for entry in range(np.uint64(codes.row_start[row]), np.uint64(codes.row_start[row + one])):
            add_pair(histogram, codes.entry_cell[entry] * two, descent, bulk)


@inline
def complete_column(cells: Array, implied: int, descent: int, bulk: int) -> bool:
    """Give the cell of a sparse column's zeros what its cells lack of the node's totals.

    Returns whether any row had an entry in the column.
    """
    whole = bulk
    for i in range(len(cells) // 2):
        descent -= cells[np.uint64(2 * i)]
        bulk -= cells[np.uint64(2 * i + 1)]
    add_pair(cells, 2 * implied, descent, bulk)
    return bulk < whole
