"""Sending rows down a tree."""

from typing import NamedTuple

import numpy as np

from chaidcart.data.schema import NEW_LEVEL, Array
from chaidcart.jit import inline, lean, signed
from chaidcart.tree.candidates import NO_BRANCH

_ONE = np.uint64(1)


class Routes(NamedTuple):
    """The arrays of a Tree and its SplitTable that routing reads."""

    first_child: Array
    fallback: Array
    first: Array
    variable: Array
    missing: Array
    start: Array
    keys: Array
    branches: Array
    nominal: Array


@inline
def branch_of(routes: Routes, split: int, value: float) -> int:
    """The branch that one split gives a value, or NO_BRANCH if it has none for it."""
    at = np.uint64(split)
    if np.isnan(value):
        return routes.missing[at]
    low, high = np.uint64(routes.start[at]), np.uint64(routes.start[at + _ONE]) - _ONE
    nominal = routes.nominal[np.uint32(routes.variable[at])]
    if nominal and 0 <= value <= signed(high - low):
        guess = low + np.uint64(int(value))  # right unless the node lacked an earlier level
        if routes.keys[guess] == value:
            return routes.branches[guess]
    while high - low > _ONE:
        middle = (low + high) >> _ONE
        above = routes.keys[middle] < value
        low, high = middle + _ONE if above else low, high if above else middle
    low += np.uint64((routes.keys[low] < value) & (low < high))
    if value == NEW_LEVEL or (nominal and routes.keys[low] != value):
        return NO_BRANCH
    return routes.branches[low]


@inline
def child_of(routes: Routes, node: int, row: Array) -> tuple[int, bool]:
    """The child that a row goes to, and whether it took the fallback to get there.

    The first of the node's splits that has a branch for the row decides: the primary, then each
    surrogate. Failing all, the row goes to the fallback, which is the largest child.
    """
    at = np.uint64(node)
    split, stop = np.uint64(routes.first[at]), np.uint64(routes.first[at + _ONE])
    while split < stop:
        branch = branch_of(routes, split, row[np.uint32(routes.variable[split])])
        if branch != NO_BRANCH:
            return routes.first_child[at] + branch, False
        split += _ONE
    return routes.first_child[at] + routes.fallback[at], True


@lean
def descend(routes: Routes, block: Array, leaves: Array, fell_back: Array, moving: Array) -> None:
    """Find the leaf of each row in a block. `moving` is room for a list of its rows.

    All rows take each step together, so that the processor can work on several at once.
    """
    for i in range(len(block)):
        leaves[i], fell_back[i], moving[i] = 0, False, i
    count = np.uint64(len(block) if len(routes.first_child) > 1 else 0)
    while count:
        rows, count = moving[:count], np.uint64(0)
        for j in range(len(rows)):
            i = rows[j]
            leaves[i], fell = child_of(routes, leaves[i], block[i])
            fell_back[i] |= fell
            moving[count], node = i, np.uint64(leaves[i])
            count += np.uint64(routes.first[node] < routes.first[node + _ONE])
