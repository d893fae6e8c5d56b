"""Sending a block of rows down many packed trees.

Rows descend together, a level at a time and without branching on their values, so the processor
overlaps their memory reads and has nothing to mispredict. A block is variables × rows.
"""

import numpy as np

from chaidcart.data.schema import NEW_LEVEL, Array
from chaidcart.ensemble.packing import (
    FLAG_BITS,
    GENERAL,
    LEVEL_SET,
    MISSING_RIGHT,
    NEW_RIGHT,
    Packed,
)
from chaidcart.jit import inline, jit
from chaidcart.tree.routing import child_of

#: What a walk must allow for, each in addition to the last: cuts of finite values, missing values,
#: sets of levels, and new levels or GENERAL nodes.
CUTS, MISSING, SETS, ANYTHING = np.arange(4)  # numba would compile anew for each Python int

#: Rows that descend together.
TILE = 256

#: Levels that rows take before those at a leaf are set aside: at first, and each time after.
_FIRST_LEVELS, _MORE_LEVELS = 9, 3

#: Added to a level's code, this leaves the code in the float's lowest bits.
_UNITS_LAST = 2.0**52

index = np.uint64  # unsigned, which spares numba its check for negative indices


@inline
def _step(packed: Packed, block: Array, row: int, at: int, allow: int) -> np.uint64:
    """The node after `at`."""
    node = packed.nodes[index(at)]
    value = block[index(node.variable >> FLAG_BITS), index(row)]
    right = value > np.uint64(node.test).view(np.float64)
    if allow == ANYTHING:
        if node.variable & GENERAL:
            return index(child_of(packed.routes, index(node.test), block[:, row])[0])
        if value == NEW_LEVEL:
            return index(node.child) + index(node.variable & NEW_RIGHT != 0)
    if allow >= SETS:
        # For a cut this reads bit 0, which is never set. For a set, `right` is still false.
        is_set = index(0) - index(node.variable & LEVEL_SET != 0)
        bit = index(np.uint32(node.test + np.float64(value + _UNITS_LAST).view(np.uint64))) & is_set
        right |= (packed.sets[bit >> index(6)] >> (bit & index(63))) & index(value == value) != 0
    if allow != CUTS:
        right |= np.isnan(value) & (node.variable & MISSING_RIGHT != 0)
    return index(node.child) + index(right)


@inline
def _fork(packed: Packed, block: Array, first: int, at: int) -> tuple:
    """A cut's values from row `first` on, the cut, the side for missing, and the two children."""
    node = packed.nodes[at]
    return (
        block[node.variable >> FLAG_BITS][first:],
        np.uint64(node.test).view(np.float64),
        node.variable & MISSING_RIGHT != 0,
        node.child,
        np.uint32(node.child + (node.child != at)),
    )


@inline
def _choose(fork: tuple, i: int, left: int, right: int, allow: int) -> int:
    values, cut, missing_right = fork[:3]
    goes_right = (values[i] > cut) | ((allow != CUTS) & np.isnan(values[i]) & missing_right)
    return right if goes_right else left


@inline
def _two_levels(top: tuple, left: tuple, right: tuple, i: int, allow: int) -> int:
    ends = _choose(left, i, left[3], left[4], allow), _choose(right, i, right[3], right[4], allow)
    return _choose(top, i, ends[0], ends[1], allow)


@inline
def _top_levels(packed: Packed, root: int, block: Array, first: int, at: Array, allow: int) -> None:
    """Take three levels by trying all seven cuts, which vector instructions do on many rows."""
    top = _fork(packed, block, first, np.uint32(root))
    low, high = _fork(packed, block, first, top[3]), _fork(packed, block, first, top[4])
    low_0, low_1 = _fork(packed, block, first, low[3]), _fork(packed, block, first, low[4])
    high_0, high_1 = _fork(packed, block, first, high[3]), _fork(packed, block, first, high[4])
    for i in range(len(at)):
        left = _two_levels(low, low_0, low_1, i, allow)
        right = _two_levels(high, high_0, high_1, i, allow)
        at[i] = _choose(top, i, left, right, allow)


@inline
def _find_leaves(
    packed: Packed, tree: int, block: Array, first: int, at: Array, work: Array, allow: int
) -> None:
    """Fill `at` with the leaves of the rows from `first` on."""
    count, depth, level = len(at), packed.depths[tree], 0
    if allow <= MISSING and depth > 0:
        _top_levels(packed, packed.roots[tree], block, first, at, allow)
        level = 3
    else:
        for i in range(count):
            at[i] = packed.roots[tree]
    for _ in range(level, min(depth, _FIRST_LEVELS)):
        for i in range(count):
            at[i] = _step(packed, block, first + i, at[i], allow)
    if depth <= _FIRST_LEVELS:
        return
    rows, nodes = work[0], work[1]
    for i in range(count):
        rows[i], nodes[i] = first + i, at[i]
    while count:
        count = _set_aside(packed, rows, nodes, count, first, at)
        for _ in range(_MORE_LEVELS):
            for k in range(count):
                nodes[k] = _step(packed, block, rows[k], nodes[k], allow)


@inline
def _set_aside(packed: Packed, rows: Array, nodes: Array, count: int, first: int, at: Array) -> int:
    """Note where each row is, and keep those not yet at a leaf. Returns their number."""
    # Two passes: a slow read that decided where the next write goes would stall all that follows.
    for k in range(count):
        at[index(rows[k] - first)] = node = nodes[k]
        nodes[k] = node * (packed.nodes[node].child != node)
    kept = 0
    for k in range(count):
        row, node = rows[k], nodes[k]
        rows[index(kept)], nodes[index(kept)] = row, node
        kept += node != 0
    return kept


@inline
def _add_leaves(packed: Packed, at: Array, weight: float, column: int, totals: Array) -> None:
    if packed.n_votes == 0:
        for i in range(len(at)):
            output = np.uint32(packed.nodes[at[i]].test)
            totals[i, index(column)] += weight * packed.outputs[output]
        return
    for i in range(len(at)):
        output = np.uint32(packed.nodes[at[i]].test)
        if output < packed.n_votes:
            totals[i, output] += weight
        else:
            start = (output - packed.n_votes) * packed.n_votes
            for k in range(packed.n_votes):
                totals[i, k] += weight * packed.outputs[index(start + k)]


@jit
def add_trees(
    packed: Packed,
    trees: tuple[int, int],
    weights: Array,
    columns: Array,
    block: Array,
    allow: int,
    totals: Array,
) -> None:
    """Add to each row's totals the weighted outputs of a range of trees, in their order."""
    leaves, work = np.empty(TILE, np.uint32), np.empty((2, TILE), np.uint32)
    for tree in range(trees[0], trees[1]):
        for first in range(0, len(totals), TILE):
            tile = totals[first : first + TILE]
            at = leaves[: len(tile)]
            # With `allow` constant, each call compiles to a loop of its own.
            if allow == ANYTHING or packed.flags[tree] & GENERAL:
                _find_leaves(packed, tree, block, first, at, work, ANYTHING)
            elif packed.flags[tree] & LEVEL_SET:
                _find_leaves(packed, tree, block, first, at, work, SETS)
            elif allow == MISSING:
                _find_leaves(packed, tree, block, first, at, work, MISSING)
            else:
                _find_leaves(packed, tree, block, first, at, work, CUTS)
            _add_leaves(packed, at, weights[tree], columns[tree], tile)
