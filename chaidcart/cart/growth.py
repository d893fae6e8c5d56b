"""The loop that grows a tree: weigh a node, search it, split it."""

from typing import Any

import numpy as np

from chaidcart.cart.codes import column_of, copy_rows
from chaidcart.cart.coding import Coded
from chaidcart.cart.offers import note_range
from chaidcart.cart.rows import rows_of, weigh, weigh_one_row
from chaidcart.cart.search import search_node
from chaidcart.cart.sending import cut_of, move_orders, move_rows, send_rows
from chaidcart.cart.state import (
    FIRST_OFFER,
    FIRST_SURROGATE,
    NONE,
    Growth,
    Sample,
    Settings,
    Workspace,
)
from chaidcart.cart.surrogates import MAX_SURROGATES, find_surrogates, wants_surrogates
from chaidcart.cart.unusual import send_unusual
from chaidcart.jit import brisk, inline, signed
from chaidcart.tree.gain import beats
from chaidcart.tree.limits import UNLIMITED
from chaidcart.tree.tree import Stop

FINISHED, PAUSED, NEEDS_NODES, NEEDS_SPLITS, NEEDS_LEVELS, NEEDS_PENDING, NEEDS_READY = range(7)

#: The search of a node with fewer rows leaves their codes in the cache.
_CACHED_ROWS = 16_000


@brisk
def grow(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    budget: int,
    screens: bool | None,
    scans: bool | None,
    at_random: bool | None,
    surrogates: bool | None,
) -> int:
    """Grow until finished, until out of room, or until `budget` rows are searched or moved.

    A node also counts its variables, which in wide, sparse data take longer than its rows.

    Growth is depth first, or best split first where the leaves are limited. The last four
    arguments are True or None, so that what is not asked for is not compiled.
    """
    used, best_first = growth.used[0], settings.limits.max_leaves < UNLIMITED
    most_levels = 1
    for v in range(len(coded.column)):
        most_levels += int(coded.missing_code[v]) if coded.nominal[v] else 0
    while used.pending or used.ready:
        if budget <= 0:
            return PAUSED
        if used.nodes + 2 > len(growth.nodes):
            return NEEDS_NODES
        if used.splits + len(coded.column) + MAX_SURROGATES + 2 > len(growth.splits):
            return NEEDS_SPLITS
        if used.levels + most_levels > len(growth.levels):
            return NEEDS_LEVELS
        if used.pending + 2 > len(growth.pending):
            return NEEDS_PENDING
        if used.ready == len(growth.ready):
            return NEEDS_READY
        given = coded, sample, settings, work, growth
        if used.pending and (best_first or not used.ready):
            budget -= _examine_next(*given, screens, scans, at_random, surrogates)
        elif used.leaves < settings.limits.max_leaves:
            budget -= _split_best(*given, scans, at_random, surrogates)
        else:
            used.ready -= 1
            growth.nodes[growth.ready[used.ready]].stopped = Stop.LEAF_LIMIT.value
    return FINISHED


@inline
def _examine_next(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    screens: bool | None,
    scans: bool | None,
    at_random: bool | None,
    surrogates: bool | None,
) -> int:
    """Weigh the latest pending node, and stop it or make it ready to split. Returns the cost."""
    used = growth.used[0]
    used.pending -= 1
    index = np.uint32(growth.pending[np.uint64(used.pending)])
    record: Any = growth.nodes[index]
    rows, totals, first = rows_of(coded, sample, record), growth.totals[index], used.splits
    note_range(growth, index, FIRST_OFFER, first)
    note_range(growth, index, FIRST_SURROGATE, first)
    if rows.end - rows.start == 1:
        weigh_one_row(rows.cases[np.uint64(rows.start)], settings.n_classes, totals)
        record.impurity, record.stopped = 0.0, Stop.PURE.value
        return 0
    node, record.impurity = weigh(rows, settings, totals, work)
    record.stopped = _reason_to_stop(record, node.units, settings)
    if record.stopped == Stop.SPLIT.value:
        copying = at_random is not None and coded.copied and rows.end - rows.start <= coded.few_rows
        if copying and rows.start >= used.copied_to:  # depth first, so a new branch begins here
            copy_rows(coded.by_variable, rows.cases[rows.start : rows.end], work.copies)
            used.copied_to = rows.end
        search_node(
            coded, rows, node, settings, work, growth, record, surrogates is None,
            sample.side, screens, scans, at_random,
        )  # fmt: skip
        note_range(growth, index, FIRST_OFFER, first)
        if record.primary == NONE:
            record.stopped = Stop.NO_GAIN.value
        else:
            growth.ready[np.uint64(used.ready)] = index
            used.ready += 1
    return rows.end - rows.start + settings.variables_per_split


@inline
def _split_best(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    scans: bool | None,
    at_random: bool | None,
    surrogates: bool | None,
) -> int:
    """Move the rows of the best ready node to its new children. Returns the cost."""
    index = np.uint32(_take_best(growth))
    record: Any = growth.nodes[index]
    rows, split = rows_of(coded, sample, record), growth.splits[np.uint32(record.primary)]
    v = signed(np.uint32(split.variable))
    # The cases of a copied branch name their rows in the copy alone.
    codes = (
        rows.codes if rows.end - rows.start < _CACHED_ROWS or coded.copied else coded.by_variable
    )
    by_cut = cut_of(coded, split), column_of(codes, coded.column[v])
    if scans is None and coded.slot[v] != NONE and not record.sent:
        middle = move_rows(sample, record, True, *by_cut, work.aside)
    else:
        if at_random is None and coded.column[v] == NONE:
            send_unusual(coded, split, rows, sample.side, work)
        elif not record.sent:
            send_rows(coded, rows, sample.side, work, growth, split, False)
            if surrogates is not None and wants_surrogates(coded, settings, split):
                find_surrogates(coded, rows, sample.side, settings, work, growth, index)
        middle = move_rows(sample, record, False, *by_cut, work.aside)
    if scans is not None:
        move_orders(sample, settings, record, middle)
    _add_children(growth, record, middle)
    return rows.end - rows.start + settings.variables_per_split


@inline
def _reason_to_stop(record: np.record, units: float, settings: Settings) -> int:
    limits = settings.limits
    if record.impurity <= 0:
        return Stop.PURE.value
    if record.depth >= limits.max_depth:
        return Stop.DEPTH_LIMIT.value
    if units < max(limits.min_split, 2 * limits.min_leaf):
        return Stop.TOO_FEW_ROWS.value
    # Under a leaf limit, stopping early would leave more leaves to other branches.
    if (
        record.impurity <= settings.least_impurity
        and record.depth
        and limits.max_leaves == UNLIMITED
    ):
        return Stop.PRUNED.value
    return Stop.SPLIT.value


@inline
def _take_best(growth: Growth) -> int:
    """Remove from the ready nodes the one that gains most, the earliest on a tie."""
    used, ready = growth.used[0], growth.ready
    best, best_gain = 0, 0.0
    for i in range(used.ready if used.ready > 1 else 0):
        gain = growth.splits[growth.nodes[ready[i]].primary].score
        if beats(gain, best_gain):
            best, best_gain = i, gain
    index = ready[best]
    used.ready -= 1
    for i in range(best, used.ready):
        ready[i] = ready[i + 1]
    return index


@inline
def _add_children(growth: Growth, record: np.record, middle: int) -> None:
    used, start, end = growth.used[0], record.start, record.end
    record.child = child = np.uint32(used.nodes)
    _open_node(growth.nodes[child], start, middle, record.depth + 1)
    _open_node(growth.nodes[child + np.uint32(1)], middle, end, record.depth + 1)
    top = np.uint32(used.pending)
    growth.pending[top], growth.pending[top + np.uint32(1)] = child + 1, child
    used.nodes, used.pending, used.leaves = used.nodes + 2, used.pending + 2, used.leaves + 1


@inline
def _open_node(record: np.record, start: int, end: int, depth: int) -> None:
    record.start, record.end, record.depth = start, end, depth
    record.child = record.primary = NONE
    record.sent = record.fallback = 0
