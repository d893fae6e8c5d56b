"""Writing down the split that a variable offers."""

import numpy as np

from chaidcart.cart.codes import code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.state import NONE, Growth, Rows, Workspace
from chaidcart.jit import inline, signed
from chaidcart.tree.candidates import NO_BRANCH


@inline
def set_cut(
    coded: Coded, split: np.record, low: int, high: int, low_row: int, high_row: int
) -> None:
    """Cut between two codes, which these rows have. With no `high`, only missing goes right."""
    tabulated = coded.tabulated[np.uint32(split.variable)]
    split.cut = np.inf if high == NONE else low
    split.low = signed(low) if tabulated else signed(low_row)
    split.high = signed(high) if tabulated or high == NONE else signed(high_row)


@inline
def record_levels(growth: Growth, split: np.record, size: int, work: Workspace) -> None:
    """Write the sides in `work.scratch.side` into a split, after the levels in use."""
    side, end = work.scratch.side, np.uint64(growth.used[0].levels)
    split.low = end
    for category in range(size):
        growth.levels[end] = 2 * work.level_of[category] + side[category]
        end += np.uint64(side[category] != NO_BRANCH)
    split.high, split.missing = end, side[size]


@inline
def offer_pair(coded: Coded, split: np.record, rows: Rows, growth: Growth) -> bool:
    """Part a node of two rows, if they differ in the split's variable."""
    v = np.uint32(split.variable)
    codes = column_of(rows.codes, coded.column[v])
    first, second = rows.cases[np.uint64(rows.start)].row, rows.cases[np.uint64(rows.start + 1)].row
    if code_at(codes, second) < code_at(codes, first):
        first, second = second, first
    low, high = code_at(codes, first), code_at(codes, second)
    absent = high == coded.missing_code[v]
    split.missing = 1 if absent else NO_BRANCH
    if coded.nominal[v]:
        end = growth.used[0].levels
        growth.levels[end], growth.levels[end + 1] = 2 * low, 2 * high + 1
        split.low, split.high = end, end + 2 - absent
    else:
        set_cut(coded, split, low, NONE if absent else high, first, second)
    return low != high


@inline
def keep_split(coded: Coded, growth: Growth, split: np.record) -> None:
    """Move a trial split, which lies at or beyond the space in use, to the end of that space."""
    used = growth.used[0]
    if coded.nominal[np.uint32(split.variable)]:
        count = split.high - split.low
        for i in range(count if split.low != used.levels else 0):
            growth.levels[used.levels + i] = growth.levels[split.low + i]
        split.low, split.high = used.levels, used.levels + count
        used.levels += count
    growth.splits[np.uint64(used.splits)] = split
    used.splits += 1


@inline
def note_range(growth: Growth, node: int, kind: int, first: int) -> None:
    """The splits from `first` on are a node's offers, or its surrogates."""
    if len(growth.ranges):
        growth.ranges[node, kind], growth.ranges[node, kind + 1] = first, growth.used[0].splits
