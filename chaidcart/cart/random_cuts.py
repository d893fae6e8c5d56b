"""The random splits of extra trees (Geurts, Ernst and Wehenkel 2006)."""

import numpy as np

from chaidcart.cart.batch import (
    ABOVE,
    ACHIEVED,
    AHEAD,
    CHUNK,
    CUT,
    HOPE,
    SIDE,
    Batch,
    Lineup,
    add_to_steps,
    gather,
    open_step,
    value_of,
)
from chaidcart.cart.coding import Coded
from chaidcart.cart.screening import Screened
from chaidcart.cart.state import NONE, Node, Rows, Workspace
from chaidcart.cart.steps import score_steps
from chaidcart.data.hashing import scramble, uniform
from chaidcart.data.schema import Array
from chaidcart.jit import inline
from chaidcart.lanes import LANES, greater, in_all_lanes, lesser, load, store, where
from chaidcart.tree.candidates import NO_BRANCH, add, clear, permitted_gain
from chaidcart.tree.gain import ROWS, Measure

#: A node with over an eighth of the rows, and more than this many, is read twice in chunks. Keeping
#: it at hand would be little faster and take much memory. Twice as many doubled rows fit.
_ALWAYS_AT_HAND = 16_384

#: The values of up to so many rows are still in the cache when the rows are moved.
_FEW_ROWS = 256

#: A node of up to so many rows finds most of them in the cache, where its parent left them.
#: Asking ahead for those of a larger one pays where a batch reads few of a row's values.
_CACHED_ROWS = 3000


@inline
def rows_at_hand(n_rows: int, doubled: bool) -> int:
    """It depends on the data alone, since chunks round their sums differently."""
    return max(n_rows // 8, _ALWAYS_AT_HAND) << doubled


@inline
def draw_cuts(
    rows: Rows,
    at_hand: bool,
    lineup: Lineup,
    node: Node,
    measure: Measure,
    batch: Batch,
    state: np.uint64,
) -> Screened:
    """Cut each lane uniformly between its extremes, be they values or the numbers of bins.

    A second step parts the missing values from the rest.
    """
    for lane in range(LANES):
        batch.lanes[CUT, lane] = uniform(scramble(state + np.uint64(lane)))
    size, n_steps = rows.end - rows.start, 1 + lineup.any_missing
    chunk, ahead = size if at_hand else CHUNK, AHEAD * (size > _CACHED_ROWS and lineup.doubled)
    least, most, first = in_all_lanes(np.inf), in_all_lanes(-np.inf), 0
    while first < size:
        low, high = gather(rows, first, min(chunk, size - first), 1, ahead, lineup, node, batch)
        least, most, first = lesser(low, least), greater(high, most), first + chunk
    share = load(batch.lanes, CUT)
    cut = least * (1.0 - share) + most * share
    open_step(batch.steps[1], where((least <= cut) & (cut < most), cut, least), node)
    open_step(batch.steps[2], most, node)
    add_to_steps(n_steps, at_hand, rows, lineup, node, batch)
    score_steps(n_steps, lineup.any_missing, node, measure, batch)
    store(batch.lanes, HOPE, load(batch.lanes, ACHIEVED))
    return Screened(n_steps, 0, False, most)


@inline
def offer_drawn(coded: Coded, split: np.record, lane: int, batch: Batch) -> None:
    split.score, split.missing = batch.lanes[ACHIEVED, lane], batch.lanes[SIDE, lane]
    split.cut = batch.lanes[CUT, lane] if batch.lanes[ABOVE, lane] < np.inf else np.inf
    split.high = NONE
    if coded.tabulated[np.uint32(split.variable)] and split.cut < np.inf:
        split.low, split.high = int(split.cut), int(split.cut) + 1


@inline
def send_by_lane(split: np.record, lane: int, sides: Array, lineup: Lineup, batch: Batch) -> bool:
    """Give the node's rows their sides, while their values are at hand, if that pays."""
    if len(sides) <= _FEW_ROWS:
        return False
    cut, missing = split.cut, split.missing
    for i in range(len(sides)):
        value = value_of(i, lane, lineup, batch)
        sides[i] = missing if np.isnan(value) else value > cut
    return True


@inline
def draw_subset(size: int, measure: Measure, work: Workspace, state: np.uint64) -> float:
    """Toss a coin for each level that is present until both sides have one. Returns the gain."""
    counts, total, left, side = work.counts, work.node, work.scratch.left, work.scratch.side
    while True:
        clear(left)
        present = 0
        for category in range(size + 1):
            side[category] = NO_BRANCH
            if counts[category, ROWS] > 0:
                state, present = scramble(state), present + 1
                side[category] = uniform(state) < 0.5
                add(left, counts[category], 1.0 - side[category])
        if present < 2 or 0 < left[ROWS] < total[ROWS]:
            return permitted_gain(left, total, measure)
