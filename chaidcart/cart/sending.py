"""Giving a node's rows their sides, and moving them to its children."""

from typing import NamedTuple

import numpy as np

from chaidcart.cart.codes import Codes, code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.levels import level_code
from chaidcart.cart.sorting import count_present, move_order
from chaidcart.cart.state import NONE, Growth, Rows, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed
from chaidcart.lanes import load_quad, store
from chaidcart.machine import prefetch
from chaidcart.tree.candidates import NO_BRANCH

#: At most this many cases are set aside.
SET_ASIDE = 2048

#: Codes that are further apart than this are laid out by row.
_NEIGHBOURS = 4


class Cut(NamedTuple):
    """An ordered split, in the type of the codes."""

    last_left: float
    absent: float
    missing: int


@inline
def cut_of(coded: Coded, split: np.record) -> Cut:
    absent = coded.missing_code[np.uint32(split.variable)]
    return Cut(coded.missing_code.dtype.type(min(split.cut, absent)), absent, signed(split.missing))


@inline
def side_of(cut: Cut, code: int) -> int:
    return int(code > cut.last_left) if code < cut.absent else cut.missing


@inline
def send_rows(
    coded: Coded,
    rows: Rows,
    sides: Array,
    work: Workspace,
    growth: Growth,
    split: np.record,
    only_unplaced: bool,
) -> None:
    """Give rows the side that a split gives them, which may be NO_BRANCH."""
    v, reverse, missing = np.uint32(split.variable), split.reversed, split.missing
    codes = column_of(rows.codes, coded.column[v])
    cases, own = rows.cases[rows.start : rows.end], sides[rows.start : rows.end]
    if coded.nominal[v]:
        branch_of = work.category_of
        n_levels = int(coded.missing_code[v])
        for i in range(min(n_levels, len(cases))):  # clear all levels, or those that will be read
            branch_of[i if n_levels <= len(cases) else signed(level_code(codes, cases[i]))] = (
                NO_BRANCH
            )
        for entry in growth.levels[split.low : split.high]:
            branch_of[entry >> 1] = entry & 1
        branch_of[n_levels] = missing
        for i in range(len(cases)):
            place(own, i, branch_of[level_code(codes, cases[i])], only_unplaced)
    elif len(rows.orders) and coded.slot[v] != NONE:  # at hand, while the codes are far apart
        order = rows.orders[coded.slot[v], rows.start : rows.end]
        n_below, present = split.n_below, count_present(coded, v, rows, order)
        for i in range(len(cases)):
            place(
                sides, order[i], (i >= n_below) ^ reverse if i < present else missing, only_unplaced
            )
    else:
        cut = cut_of(coded, split)  # never reversed: only surrogates are, and they have orders
        for i in range(len(cases)):
            place(own, i, side_of(cut, code_at(codes, cases[i].row)), only_unplaced)


@inline
def place(sides: Array, i: int, branch: int, only_unplaced: bool) -> None:
    if not only_unplaced or sides[i] == NO_BRANCH:
        sides[i] = branch


@inline
def move_rows(
    sample: Sample, record: np.record, by_cut: bool, cut: Cut, codes: Codes, aside: Array
) -> int:
    """Part a node's rows in place, from the two ends inward. Returns where its children meet.

    The rows go by a cut of these codes, or else by their `side`. The first are set `aside` to make
    room. The rest are taken in runs, each from the end that has less room, so the other has enough.
    """
    start, end = signed(np.uint32(record.start)), signed(np.uint32(record.end))
    cases, held, rule = sample.cases, min(end - start, len(aside)), (sample, by_cut, cut, codes)
    for i in range(held):
        store(aside, i, load_quad(cases, start + i))
    left, right, low, high = start, end - 1, start + held, end - 1
    while low <= high:
        count = min(len(aside) // 2, high + 1 - low)
        if low - left <= right - high:
            first, step, low = low, 1, low + count
        else:
            first, step, high = high, -1, high - count
        if by_cut and codes.row_step > _NEIGHBOURS:
            _ask_for_codes(cases, (first, step, count), codes)
        left, right = _deal(cases, 0, (first, step, count), left, right, *rule)
    left, right = _deal(aside, start, (0, 1, held), left, right, *rule)
    for position in range(np.uint64(start), np.uint64(end if len(sample.position) else start)):
        sample.position[cases[position].row] = position
    return left


@inline
def part_aside(rows: Rows, sides: Array, aside: Array) -> int:
    """Copy some rows `aside`, those that go left first. Returns the number of those."""
    left, right = 0, rows.end - rows.start - 1
    for position in range(np.uint64(rows.start), np.uint64(rows.end)):
        case, side = load_quad(rows.cases, position), signed(sides[position])
        store(aside, left, case)
        store(aside, right, case)
        left, right = left + 1 - side, right - side
    return left


@inline
def _ask_for_codes(cases: Array, run: tuple[int, int, int], codes: Codes) -> None:
    """A loop that does nothing else can wait for many more cache lines at once."""
    i, step, count = run
    for k in range(count):
        prefetch(
            codes.data, codes.first + signed(cases[np.uint64(i + k * step)].row) * codes.row_step
        )


@inline
def _deal(
    source: Array,
    origin: int,
    run: tuple[int, int, int],
    left: int,
    right: int,
    sample: Sample,
    by_cut: bool,
    cut: Cut,
    codes: Codes,
) -> tuple[int, int]:
    """Send a run of cases to the free places. `source` began at position `origin`."""
    i, step, count = run
    for _ in range(count):
        row, position = source[np.uint64(i)].row, np.uint64(origin + i)
        side = signed(side_of(cut, code_at(codes, row)) if by_cut else sample.side[position])
        # Writing both free places costs less than choosing one.
        case = load_quad(source, i)
        store(sample.cases, left, case)
        store(sample.cases, right, case)
        if not by_cut and len(sample.destination):
            sample.destination[position] = left + ((right - left) & -side)
        left, right, i = left + 1 - side, right - side, i + step
    return left, right


@inline
def move_orders(sample: Sample, settings: Settings, record: np.record, middle: int) -> None:
    """Let the sorted orders follow a node's rows, unless its children will not be searched."""
    start, end = record.start, record.end
    if record.depth + 1 < settings.limits.max_depth and end - start > 2:
        for slot in range(len(sample.orders)):
            order = sample.orders[slot, start:end]
            move_order(order, sample.destination, middle, sample.spill[start:end])
