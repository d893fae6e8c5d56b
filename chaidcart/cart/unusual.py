"""Variables that are mostly one value, as in sparse data. Only their other rows are visited.

A node finds those in one of two ways: by checking where each of the variable's entries now is, or,
if it has few entries itself, by listing all its rows' entries once.
"""

from typing import Any

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.offers import set_cut
from chaidcart.cart.rows import tally
from chaidcart.cart.sending import cut_of, side_of
from chaidcart.cart.sorting import code_of, position_of, sort_key, sort_keys
from chaidcart.cart.state import NONE, Node, Rows, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed
from chaidcart.tree.candidates import add, best_cut, clear
from chaidcart.tree.gain import TIE, Measure


@inline
def list_entries(coded: Coded, rows: Rows, work: Workspace) -> int:
    """Chain the node's entries by variable, if `work.entries` has room.

    Entries are numbered on from node to node, which spares clearing `work.latest`. Returns the
    first number, or NONE.
    """
    by_row, cases, room = coded.unusual.by_row, rows.cases[rows.start : rows.end], len(work.entries)
    if len(cases) * len(by_row.other) >= room * (len(by_row.start) - 1):
        return NONE
    first, count = work.latest[-1], 0
    for i in range(len(cases)):
        start, stop = by_row.start[cases[i].row], by_row.start[cases[i].row + np.uint64(1)]
        if count + signed(stop - start) > room:
            work.latest[-1] += count
            return NONE
        for e in range(start, stop):
            entry, v = work.entries[np.uint64(count)], by_row.other[e]
            entry.key, entry.previous = sort_key(by_row.code[e], rows.start + i), work.latest[v]
            work.latest[v], count = first + count, count + 1
    work.latest[-1] += count
    return first


@inline
def _check_entries(coded: Coded, variable: int, rows: Rows, keys: Array) -> int:
    """Find a variable's entries that are in the node. They come in the order of their codes."""
    own, found = coded.unusual.by_variable, np.uint64(0)
    v, size = np.uint32(variable), np.uint64(rows.end - rows.start)
    for e in range(own.start[v], own.start[v + np.uint32(1)]):
        keys[found] = e
        found += np.uint64(np.uint64(rows.position[own.other[e]] - rows.start) < size)
    for j in range(found):
        keys[j] = sort_key(own.code[keys[j]], rows.position[own.other[keys[j]]])
    return signed(found)


@inline
def _find_entries(coded: Coded, v: int, listed: int, rows: Rows, work: Workspace) -> int:
    """Put a variable's entries in `work.keys[0]`, and return their number."""
    keys = work.keys[0]
    if listed == NONE:
        return _check_entries(coded, v, rows, keys)
    found, number = 0, work.latest[v]
    while number >= listed:
        entry = work.entries[np.uint64(number - listed)]
        keys[np.uint64(found)], number, found = entry.key, entry.previous, found + 1
    return found


@inline
def _may_gain(bar: float, entries: Array, rows: Rows, node: Node, measure: Measure) -> bool:
    """Whether a cut could gain `bar`. One of its sides consists of entries alone.

    That side's excess² / weight is at most its rows' sum of squares (Cauchy and Schwarz), and for
    one response at most that of the rows on one side of the mean. Entropy is bounded by Pearson's
    chi-square, and a class's indicator lies within √2 (1 − its share) of the shares.
    """
    weight = above = below = 0.0
    for key in entries:
        case: Any = rows.cases[position_of(key)]
        weight += case.weight
        if node.responses == 1:
            gap = case.y - node.first - node.shift
            above += case.weight * gap * max(gap, 0.0)
            below += case.weight * gap * min(gap, 0.0)
        else:
            share = node.shares[node.response_of[np.uint32(case.y)]]
            above += case.weight * (1 - share) * (1 / share if measure.entropy else 2 * (1 - share))
    rest = node.weight - weight * (1 + TIE)
    return node.scale * max(above, below) * node.weight >= bar * rest


@inline
def _count(coded: Coded, v: int, entries: Array, rows: Rows, node: Node, work: Workspace) -> int:
    """Fill `work.counts` by distinct value, getting the usual value's counts by subtraction."""
    counts, usual = work.counts, signed(coded.unusual.usual[v])
    size, previous, usual_category = 0, NONE, NONE
    wanted = len(entries) < rows.end - rows.start
    for j in range(len(entries) + 1):
        code = signed(code_of(entries[j])) if j < len(entries) else usual + 1
        if wanted and code > usual:
            work.level_of[size], usual_category, size, wanted = usual, size, size + 1, False
        if j < len(entries):
            if code != previous:
                clear(counts[np.uint64(size)])
                work.level_of[np.uint64(size)], size, previous = code, size + 1, code
            tally(counts[np.uint64(size - 1)], rows.cases[position_of(entries[j])], node)
    if usual_category != NONE:
        rest = counts[usual_category]
        for k in range(len(rest)):
            rest[k] = work.node[k]
        for category in range(size):
            if category != usual_category:
                add(rest, counts[category], -1.0)
    if work.level_of[size - 1] == coded.missing_code[v]:
        return size - 1
    clear(counts[size])
    return size


@inline
def offer_unusual(
    coded: Coded,
    split: np.record,
    listed: int,
    to_beat: float,
    rows: Rows,
    node: Node,
    measure: Measure,
    work: Workspace,
) -> None:
    """Offer a variable's best cut if it might win. `listed` is what `list_entries` returned."""
    found = _find_entries(coded, split.variable, listed, rows, work)
    entries = work.keys[0, :found]
    if not (found and _may_gain(to_beat, entries, rows, node, measure)):
        return
    if listed != NONE and found > 1:
        entries = sort_keys(work.keys, found, work.digits)
    size, side = _count(coded, split.variable, entries, rows, node, work), work.scratch.side
    split.score, split.missing = best_cut(work.counts, size, measure, work.scratch), side[size]
    above = 0
    while above < size and side[above] == 0:
        above += 1
    high = work.level_of[above] if above < size else NONE
    set_cut(coded, split, work.level_of[max(above - 1, 0)], high, 0, 0)


@inline
def send_unusual(coded: Coded, split: np.record, rows: Rows, sides: Array, work: Workspace) -> None:
    """Send all the node's rows the usual value's way, and then its entries their own."""
    v, by_row, keys = split.variable, coded.unusual.by_row, work.keys[0]
    own, cut = sides[rows.start : rows.end], cut_of(coded, split)
    usual = side_of(cut, coded.unusual.usual[v])
    for i in range(len(own)):
        own[i] = usual
    in_variable = coded.unusual.by_variable.start[v + 1] - coded.unusual.by_variable.start[v]
    if in_variable * (len(by_row.start) - 1.0) <= 1.0 * len(own) * len(by_row.other):
        for j in range(_check_entries(coded, v, rows, keys)):
            sides[position_of(keys[j])] = side_of(cut, code_of(keys[j]))
        return
    for i in range(len(own)):
        row = rows.cases[rows.start + i].row
        for e in range(by_row.start[row], by_row.start[row + np.uint64(1)]):
            if by_row.other[e] == v:
                own[i] = side_of(cut, by_row.code[e])
