"""Summing, over runs of rows such as clusters or strata, the products of each run's totals.

Cells are numbered through several variables, and only cells of one variable are wanted together.
So where no variable has more than `stride` cells, a flat table can share the product of cells a
and b between its places `a * stride + b` and `b * stride + a`.

A short run is multiplied out row by row. A long one waits as totals, until a batch is full.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import brisk, inline, jit, signed
from chaidcart.lanes import LANES, QUAD, add_to, in_all_lanes, load, quad

Array = np.ndarray

_BATCH = 32


class Runs(NamedTuple):
    table: Array
    stride: int
    #: Each variable's first cell, and then the end of the last. All are multiples of LANES.
    first: Array
    #: For numbers, whose rows fill two cells: a table like `table`, of 2 × 2 blocks of products.
    blocks: Array
    #: The waiting runs' totals, the factors on their products, and how many they are.
    totals: Array
    scales: Array
    waiting: Array


@jit
def _vector_zeros(size: int) -> Array:
    """Zeros that start at a cache line, so that no vector in them lies across two."""
    room = np.zeros(size + LANES)
    skipped = -signed(room.ctypes.data // 8) % LANES
    return room[skipped : skipped + size]


@jit
def new_runs(table: Array, first: Array, stride: int, numeric: bool) -> Runs:
    """`table` is size × (stride + 1) zeros."""
    size = first[-1]
    blocks = _vector_zeros(size * (stride + 2) * numeric)
    totals = _vector_zeros(_BATCH * size).reshape(_BATCH, size)
    return Runs(table, stride, first, blocks, totals, np.empty(_BATCH), np.zeros(1, np.int64))


@inline
def add_short_run(runs: Runs, cells: Array, amounts: Array, scale: float, squares: bool) -> None:
    """Add the products of every pair of rows and, with `squares`, of each row with itself.

    A row has a cell in each variable, and two amounts: its weight, and its weighted deviation.
    """
    for i in range(len(amounts)):
        for j in range(i + squares):
            weight = amounts[i, 0] * (scale / 2 if i == j else scale)
            if len(runs.blocks):
                deviation, stride = (
                    amounts[i, 1] * (scale / 2 if i == j else scale),
                    runs.stride // 2,
                )
                other = quad(amounts[j, 0], amounts[j, 1], amounts[j, 0], amounts[j, 1])
                block = quad(weight, weight, deviation, deviation) * other
                for v in range(cells.shape[1]):
                    add_to(runs.blocks, cells[i, v] * np.uint64(stride) + cells[j, v], block)
            else:
                product = weight * amounts[j, 0]
                for v in range(cells.shape[1]):
                    runs.table[cells[i, v] * np.uint64(runs.stride) + cells[j, v]] += product


@inline
def _vector_at(place: int) -> int:
    """The number of the vector that starts at this place in a flat table."""
    return signed(np.uint64(place) // np.uint64(LANES))


@inline
def _add_tile(runs: Runs, a: int, b: int, share: float) -> None:
    """Add the waiting products of QUAD cells from a with LANES cells from b."""
    totals, size, at = runs.totals, runs.totals.shape[1], np.uint64(a)
    first = second = third = fourth = in_all_lanes(0.0)
    for run in range(np.uint64(runs.waiting[0])):
        scaled = load(totals, _vector_at(signed(run) * size + b)) * runs.scales[run]
        first += scaled * totals[run, at]
        second += scaled * totals[run, at + np.uint64(1)]
        third += scaled * totals[run, at + np.uint64(2)]
        fourth += scaled * totals[run, at + np.uint64(3)]
    place, step = _vector_at(a * runs.stride + b), _vector_at(runs.stride)
    add_to(runs.table, place, first * share)
    add_to(runs.table, place + step, second * share)
    add_to(runs.table, place + 2 * step, third * share)
    add_to(runs.table, place + 3 * step, fourth * share)


@brisk
def _add_waiting(runs: Runs) -> None:
    first = runs.first
    for v in range(len(first) - 1):
        for b in range(first[v], first[v + 1], LANES):
            for a in range(b, first[v + 1], QUAD):
                _add_tile(runs, a, b, 0.5 if a < b + LANES else 1.0)
    for run in range(runs.waiting[0]):
        for cell in range(runs.totals.shape[1]):
            runs.totals[run, cell] = 0.0
    runs.waiting[0] = 0


@inline
def add_to_long_run(runs: Runs, cell: int, totals: Array) -> None:
    """Add to the totals of the run at hand, in the LANES cells from `cell` on."""
    add_to(runs.totals, _vector_at(runs.waiting[0] * runs.totals.shape[1] + cell), totals)


@inline
def end_long_run(runs: Runs, scale: float) -> None:
    runs.scales[runs.waiting[0]] = scale
    runs.waiting[0] += 1
    if runs.waiting[0] == _BATCH:
        _add_waiting(runs)


@jit
def finish_table(runs: Runs) -> None:
    """Add the waiting runs and the blocks to the table."""
    _add_waiting(runs)
    first, stride = runs.first, runs.stride
    for v in range(len(first) - 1 if len(runs.blocks) else 0):
        for a in range(first[v], first[v + 1]):
            for b in range(first[v], first[v + 1]):
                block = a // 2 * (stride // 2) + b // 2
                runs.table[a * stride + b] += runs.blocks[QUAD * block + a % 2 * 2 + b % 2]
