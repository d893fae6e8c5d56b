"""Finding the best cuts of a batch of ordered variables, by whichever steps are fewest.

A step is each row's value in a small node, each code where there are few, and otherwise a bucket.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.cart.batch import (
    ABOVE,
    ACHIEVED,
    CUT,
    HOPE,
    LIMIT,
    MISSING,
    SIDE,
    STAGED,
    UNITS,
    UPPER_HALF,
    Batch,
    Lineup,
    absent_codes,
    add_to_steps,
    gather,
    open_step,
    value_of,
    values_of,
)
from chaidcart.cart.buckets import (
    Grid,
    add_to_buckets,
    bound_buckets,
    bucket_count,
    buckets_to_steps,
    open_buckets,
    refine,
)
from chaidcart.cart.codes import code_at, column_of
from chaidcart.cart.coding import FEW_CODES, Coded
from chaidcart.cart.offers import set_cut
from chaidcart.cart.state import NONE, Node, Rows, Workspace
from chaidcart.cart.steps import score_steps
from chaidcart.jit import inline
from chaidcart.lanes import LANES, Lanes, greater, largest, lesser, load, store, swapped, where
from chaidcart.tree.candidates import NO_BRANCH
from chaidcart.tree.gain import TIE, Measure

#: A sample of so many rows shows the range of a large node's codes.
_SAMPLE = 256

#: Comparing every row with every step beats buckets for this many steps, or this many comparisons.
#: More pay where every lane must be refined.
_FEW_STEPS, _FEW_COMPARISONS, MOST_COMPARISONS = 4, 1000, 5000


class Screened(NamedTuple):
    n_steps: int
    #: The lanes whose steps are buckets of several codes.
    coarse: int
    #: Whether each step holds two of a variable's cuts, one in each half of the lanes.
    folded: bool
    most: Lanes


@inline
def screen(
    rows: Rows, lineup: Lineup, keep: bool, node: Node, measure: Measure, batch: Batch
) -> Screened:
    """Score a batch's steps, and leave what each lane has ACHIEVED and the most it can HOPE for."""
    size, lanes = rows.end - rows.start, lineup.lanes
    staged = size <= STAGED
    count = size if staged else _SAMPLE
    least, most = gather(rows, 0, count, 1 if staged else size // _SAMPLE, 0, lineup, node, batch)
    coarse = 0
    if not staged:
        least, most, coarse = _range_from_sample(least, most, lineup, batch)
    widest = int(largest(where(lanes, greater(most - least, 0.0), 0.0)))
    n_steps = ((min(widest, size) + lineup.doubled) >> lineup.doubled) + lineup.any_missing
    comparisons = MOST_COMPARISONS if keep else _FEW_COMPARISONS
    bucketed = coarse != 0 or (n_steps > _FEW_STEPS and n_steps * size > comparisons)
    folded = lineup.doubled and not bucketed
    if bucketed:
        n_steps = bucket_count(size, keep)
        fixed = coarse != 0 and n_steps >= FEW_CODES  # see `is_bucketed_alike`
        if not fixed and widest < max(n_steps, min(size // 2, FEW_CODES)):
            n_steps = widest + 1
        n_steps = min(n_steps, len(batch.promising) - 1)
        coarse |= lanes & (most - least >= n_steps)
        scale = lesser(n_steps / (most - least + 1.0), 1.0)
        open_buckets(n_steps, lanes, node, batch)
        if staged and not lineup.any_missing:  # a constant's sums would wait for each other
            lanes &= least < most
        add_to_buckets(Grid(n_steps, least, scale), True, rows, lanes, node, batch)
        buckets_to_steps(n_steps, least, node, batch)
    else:
        _open_steps(n_steps, widest > size, size, least, lineup, node, batch)
        if lineup.any_missing:
            store(batch.steps[np.uint64(n_steps)], LIMIT, most)
        add_to_steps(n_steps, staged, rows, lineup, node, batch)
    score_steps(n_steps, lineup.any_missing, node, measure, batch)
    hope = load(batch.lanes, ACHIEVED)
    if folded:
        hope = greater(swapped(hope), hope)
        store(batch.lanes, ACHIEVED, hope)
    if coarse:
        hope = where(coarse, bound_buckets(n_steps, lineup.any_missing, node, measure, batch), hope)
    store(batch.lanes, HOPE, hope)
    return Screened(n_steps, coarse, folded, most)


def is_bucketed_alike(coded: Coded, run: slice, n_rows: int) -> bool:
    """Whether `screen` gives a run of variables the sums that they get in any other such run."""
    ordered = np.flatnonzero(coded.slot[run] != NONE)
    batches, many = ordered // LANES, coded.missing_code[run][ordered] > 2 * _FEW_STEPS + 1
    return bool(np.isin(batches, batches[many]).all()) and bucket_count(n_rows, False) >= FEW_CODES


@inline
def _open_steps(
    n_steps: int, by_rows: bool, size: int, least: Lanes, lineup: Lineup, node: Node, batch: Batch
) -> None:
    """Limit the steps by each row's value, or by each code."""
    upper = UPPER_HALF * lineup.doubled
    for s in range(n_steps):
        first = s << lineup.doubled
        if by_rows:
            second = values_of(min(first + 1, size - 1), lineup, batch)
            limit = where(upper, second, values_of(min(first, size - 1), lineup, batch))
        else:
            limit = least + where(upper, first + 1, first)
        open_step(batch.steps[s + 1], limit, node)


@inline
def _range_from_sample(
    least: Lanes, most: Lanes, lineup: Lineup, batch: Batch
) -> tuple[Lanes, Lanes, int]:
    """All the codes of a variable that has few, and otherwise a little more than a sample spans.

    Also gives the lanes of the latter kind.
    """
    top, margin = absent_codes(lineup, batch) - 1.0, (most - least) / 64 + 1.0
    many = top >= FEW_CODES
    sampled = many & (least <= most)
    least = where(sampled, greater(least - margin, 0.0), 0.0)
    return least, where(sampled, lesser(most + margin, top), top), many & lineup.lanes


@inline
def _offer_step(
    coded: Coded, split: np.record, lane: int, lineup: Lineup, rows: Rows, batch: Batch
) -> None:
    """Offer the step that `choose_steps` found for a lane."""
    cut, above = batch.lanes[CUT, lane], batch.lanes[ABOVE, lane]
    split.score, split.missing = batch.lanes[ACHIEVED, lane], batch.lanes[SIDE, lane]
    low = high = 0
    if not coded.tabulated[np.uint32(split.variable)]:  # then the whole node is at hand
        for i in range(rows.end - rows.start):
            low = i if value_of(i, lane, lineup, batch) == cut else low
            high = i if value_of(i, lane, lineup, batch) == above else high
    cases = rows.cases[np.uint64(rows.start) :]
    neighbours = cases[np.uint64(low)].row, cases[np.uint64(high)].row
    set_cut(coded, split, int(cut), int(above) if above < np.inf else NONE, *neighbours)


@inline
def offer_screened(
    coded: Coded,
    split: np.record,
    lane: int,
    to_beat: float,
    screened: Screened,
    lineup: Lineup,
    rows: Rows,
    node: Node,
    measure: Measure,
    work: Workspace,
) -> None:
    """Offer a lane's best cut. A coarse lane is refined first, if it might gain enough."""
    if not screened.coarse >> lane & 1:
        _offer_step(coded, split, lane, lineup, rows, work.batch)
        return
    count, bar = screened.n_steps, max(to_beat, work.batch.lanes[ACHIEVED, lane]) * (1 - 2 * TIE)
    if work.batch.lanes[HOPE, lane] < bar:
        return
    codes, batch = column_of(rows.codes, coded.column[split.variable]), work.batch
    gain, low, high = refine(
        codes, lane, count, bar, lineup, rows, node, measure, batch, work.keys, work.digits
    )
    if low != NONE:
        has_missing = lineup.any_missing and batch.spare[MISSING, UNITS, lane] > 0
        split.score, split.missing = abs(gain), int(gain > 0) if has_missing else NO_BRANCH
        below, above = rows.cases[rows.start + low].row, rows.cases[rows.start + max(high, 0)].row
        set_cut(
            coded,
            split,
            code_at(codes, below),
            NONE if high == NONE else int(code_at(codes, above)),
            below,
            above,
        )
