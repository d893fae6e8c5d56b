"""Working on a batch of ordered variables at once, one in each lane of a vector.

Rows are gathered into `Batch.values`, with NaN for missing. A *step* is a cut for each lane, with
the sums of the rows up to it. The steps of a search are numbered from 1, and step 0 holds no rows.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.cart.rows import deviation
from chaidcart.cart.state import Node, Rows
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed
from chaidcart.lanes import (
    LANES,
    QUAD,
    Lanes,
    add_to,
    greater,
    in_all_lanes,
    joined,
    lesser,
    load,
    load_quad,
    lower_half,
    pick,
    store,
    swapped,
    where,
)
from chaidcart.machine import WIDE_REGISTERS, aligned_empty, aligned_zeros, prefetch

#: The rows of a step: its cut, what it gains, the most that a cut just below it could gain, and
#: then its units, its weight and a sum for each of the node's responses.
LIMIT, GAIN, CEILING, UNITS, WEIGHT, SUMS = range(6)

#: Rows of `Batch.lanes`: the code of a missing value, the grid of buckets, and what is found of
#: the best cut.
ABSENT, LEAST, SCALE, ACHIEVED, HOPE, CUT, ABOVE, SIDE = range(8)

#: The steps in `Batch.spare`: the missing values, one lane's in all lanes, and cuts on trial.
MISSING, LANE_MISSING, TRIAL = range(3)

UPPER_HALF = 0b11110000

#: Screening gathers nodes of up to this many rows whole.
STAGED = 2048

#: Rows that are not all at hand are taken a CHUNK at a time, and asked for this far AHEAD.
#: Comparing them with steps is so quick that shorter chunks are needed to hide their fetching.
CHUNK, AHEAD, _SHORT_CHUNK = 256, 64, 32


class Batch(NamedTuple):
    """One thread's space for a batch."""

    #: Where each lane's variable starts among the codes.
    offsets: Array
    #: For each row at hand: its values, and its one response or else the row of a step it adds to.
    values: Array
    response: Array
    target: Array
    lanes: Array
    steps: Array
    spare: Array
    #: For buckets: a quad of sums for each lane, each lane's buckets by row, and marks.
    cells: Array
    buckets: Array
    promising: Array
    #: For each row of a chunk: the quad that it adds, and to which part of a bucket.
    terms: Array
    parts: Array


def new_batch(staged: int, n_steps: int, n_buckets: int, responses: int, bucketed: int) -> Batch:
    """Space for `staged` rows at hand, or twice as many doubled, and for the buckets of nodes of up
    to `bucketed` rows."""
    quads = (responses + 1) // 2
    steps = aligned_empty((n_steps + 2, SUMS + 2 * quads, LANES))
    steps[0] = 0
    # Whole chunks, and a cache line more so that the lanes do not compete for the same cache sets.
    noted = (bucketed // CHUNK + 1) * CHUNK + 32
    return Batch(
        offsets=np.zeros(LANES, np.int64),
        values=aligned_empty((staged * LANES,)),
        response=np.empty(2 * staged),
        target=np.empty(2 * staged, np.uint32),
        lanes=aligned_zeros((SIDE + 1, LANES)),
        steps=steps,
        spare=aligned_zeros((TRIAL + 1, SUMS + 2 * quads, LANES)),
        cells=aligned_zeros((LANES * ((n_buckets + 1) * quads + 1), QUAD)),
        buckets=aligned_empty((LANES, noted), np.uint16),
        promising=np.empty(n_steps + 1, np.uint8),
        terms=aligned_empty((CHUNK, QUAD)),
        parts=np.empty(CHUNK, np.int64),
    )


class Lineup(NamedTuple):
    """The variables in a batch."""

    #: A bit for each lane that is in use.
    lanes: int
    any_missing: bool
    #: Whether the upper half of the lanes is free, and repeats the lower.
    doubled: bool


@inline
def absent_codes(lineup: Lineup, batch: Batch) -> Lanes:
    absent = load(batch.lanes, ABSENT)
    return where(UPPER_HALF * lineup.doubled, swapped(absent), absent)


@inline
def place_of(rows: Rows, position: int) -> int:
    """Where a row's codes start. Past the node's end, its last row stands in."""
    return signed(rows.cases[np.uint64(min(position, rows.end - 1))].row) * rows.codes.row_step


@inline
def _fetch(rows: Rows, position: int, ahead: int, offsets: tuple) -> Lanes:
    """A row's codes. Those of the row that is `ahead` of it are brought into the cache."""
    codes = rows.codes
    if ahead:
        later = place_of(rows, position + ahead)
        prefetch(rows.cases, position + 3 * ahead)
        prefetch(codes.data, later + offsets[0])
        prefetch(codes.data, later + offsets[-1])
        if len(offsets) == QUAD and codes.data.itemsize > 1:  # a row of floats spans more lines
            prefetch(codes.data, later + offsets[1])
            prefetch(codes.data, later + offsets[2])
    row = np.int64(rows.cases[np.uint64(position)].row)
    return pick(codes.data, row * codes.row_step, offsets, codes.mask)


@inline
def gather(
    rows: Rows,
    first: int,
    count: int,
    stride: int,
    ahead: int,
    lineup: Lineup,
    node: Node,
    batch: Batch,
) -> tuple[Lanes, Lanes]:
    """Fetch `count` rows of a node from its `first` on. Returns their least and greatest values.

    The codes of the row that is `ahead` of each are brought into the cache meanwhile.
    """
    at, given = batch.offsets, (rows, first, count, stride, ahead, node, batch)
    half = at[0], at[1], at[2], at[3]
    whole = (*half, at[4], at[5], at[6], at[7])
    absent = absent_codes(lineup, batch) if lineup.any_missing else in_all_lanes(0.0)
    # With `any_missing` constant, each call compiles to a loop of its own.
    if lineup.doubled and lineup.any_missing:
        return _gather(half, True, absent, *given)
    if lineup.doubled:
        return _gather(half, False, absent, *given)
    if lineup.any_missing:
        return _gather(whole, True, absent, *given)
    return _gather(whole, False, absent, *given)


@inline
def _gather(
    offsets: tuple,
    any_missing: bool,
    absent: Lanes,
    rows: Rows,
    first: int,
    count: int,
    stride: int,
    ahead: int,
    node: Node,
    batch: Batch,
) -> tuple[Lanes, Lanes]:
    least, most = in_all_lanes(np.inf), in_all_lanes(-np.inf)
    for i in range(count):
        position = rows.start + first + i * stride
        case, values = rows.cases[np.uint64(position)], _fetch(rows, position, ahead, offsets)
        if any_missing:
            values = where(values >= absent, np.nan, values)
        least, most = lesser(values, least), greater(values, most)
        if len(offsets) == QUAD:
            store(batch.values, i, lower_half(values))
        else:
            store(batch.values, i, values)
        if node.responses == 1:
            batch.response[i] = deviation(case, node)
        else:
            batch.target[i] = node.response_of[np.uint32(case.y)] + SUMS
    return least, most


@inline
def values_of(i: int, lineup: Lineup, batch: Batch) -> Lanes:
    """Row i of those at hand. A doubled row is kept once, which halves what a large node reads."""
    whole = 1 - lineup.doubled
    return joined(
        load_quad(batch.values, i << whole), load_quad(batch.values, (i << whole) + whole)
    )


@inline
def value_of(i: int, lane: int, lineup: Lineup, batch: Batch) -> float:
    return batch.values[np.uint64(i * (QUAD if lineup.doubled else LANES) + lane)]


@inline
def open_step(step: Array, limit: Lanes, node: Node) -> None:
    store(step, LIMIT, limit)
    store(step, UNITS, 0.0)
    store(step, WEIGHT, 0.0)
    store(step, SUMS, 0.0)
    for k in range(SUMS + 1, SUMS + node.responses):
        store(step, k, 0.0)


@inline
def add_to_steps(
    n_steps: int, at_hand: bool, rows: Rows, lineup: Lineup, node: Node, batch: Batch
) -> None:
    """Add a node's rows to the steps whose limits they do not exceed, fetching them if need be."""
    first, size = 0, rows.end - rows.start
    while first < size:
        count, start = (
            size if at_hand else min(_SHORT_CHUNK, size - first),
            np.uint64(rows.start + first),
        )
        if not at_hand:
            gather(rows, first, count, 1, AHEAD, lineup, node, batch)
        _add_cases(n_steps, rows.cases[start : start + np.uint64(count)], lineup, node, batch)
        first += count


@inline
def _add_cases(n_steps: int, cases: Array, lineup: Lineup, node: Node, batch: Batch) -> None:
    """Two steps at a time, if the registers can hold the sums of both."""
    for s in range(1, n_steps + 1, 1 + WIDE_REGISTERS):
        both = WIDE_REGISTERS and s < n_steps
        pair = batch.steps[np.uint64(s)], batch.steps[np.uint64(s + 1)], cases, lineup, batch
        # With its flags constant, each call compiles to a loop of its own.
        if node.responses == 1 and both:
            _add_to_pair(True, True, *pair)
        elif node.responses == 1:
            _add_to_pair(True, False, *pair)
        elif both:
            _add_to_pair(False, True, *pair)
        else:
            _add_to_pair(False, False, *pair)


@inline
def _add_to_pair(
    one_response: bool,
    both: bool,
    low: Array,
    high: Array,
    cases: Array,
    lineup: Lineup,
    batch: Batch,
) -> None:
    """Units, weight and a single response are summed in registers, and classes in the steps."""
    zero, low_limit, high_limit = in_all_lanes(0.0), load(low, LIMIT), load(high, LIMIT)
    low_sums = high_sums = zero, zero, zero
    for i in range(len(cases)):
        values, terms = (
            values_of(i, lineup, batch),
            (cases[i].units, cases[i].weight, batch.response[i]),
        )
        in_low, in_high = values <= low_limit, values <= high_limit
        low_sums, high_sums = _added(low_sums, in_low, terms), _added(high_sums, in_high, terms)
        if not one_response:
            target = batch.target[i]
            add_to(low, target, where(in_low, terms[1], 0.0))
            if both:
                add_to(high, target, where(in_high, terms[1], 0.0))
    _add_sums(low, low_sums, one_response)
    if both:
        _add_sums(high, high_sums, one_response)


@inline
def _add_sums(step: Array, sums: tuple, one_response: bool) -> None:
    add_to(step, UNITS, sums[0])
    add_to(step, WEIGHT, sums[1])
    if one_response:
        add_to(step, SUMS, sums[2])


@inline
def _added(sums: tuple, lanes: int, terms: tuple) -> tuple:
    return (
        where(lanes, sums[0] + terms[0], sums[0]),
        where(lanes, sums[1] + terms[1], sums[1]),
        where(lanes, sums[2] + terms[2], sums[2]),
    )
