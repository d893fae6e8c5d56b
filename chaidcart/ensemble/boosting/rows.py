"""The row index, in which every node has one ascending run, and what is done to a node's rows."""

from typing import Any

import numpy as np

from chaidcart.data.hashing import scramble, uniform
from chaidcart.data.schema import Array
from chaidcart.ensemble.boosting.derivatives import HUBER
from chaidcart.ensemble.boosting.location import huber_location, weighted_quantile
from chaidcart.jit import amount, inline, lean


@lean
def part_rows(rows: Array, codes: Array, goes_right: Array, parted: Array) -> np.int64:
    """Write left rows from the front of `parted`, right rows from its back; count the left."""
    left, right = np.uint64(0), np.uint64(len(rows) - 1)
    for i in range(len(rows)):
        row = rows[i]
        side = np.uint64(goes_right[codes[row]])
        parted[left] = parted[right] = row
        left += np.uint64(1) - side
        right -= side
    return np.int64(left)


@lean
def put_back(parted: Array, n_left: int, left: Array, right: Array) -> None:
    """Undo the layout of `part_rows`, so that both sides ascend."""
    for i in range(n_left):
        left[i] = parted[i]
    for i in range(len(parted) - n_left):
        right[i] = parted[np.uint64(len(parted) - 1 - i)]


@inline
def rank(ascending: Array, value: float) -> int:
    """How many of the ascending values are below this one."""
    below, size = 0, len(ascending)
    while size > 1:
        below += size // 2 * (ascending[np.uint64(below + size // 2 - 1)] < value)
        size -= size // 2
    return below + (size > 0 and ascending[below] < value)


@lean
def add_to_scores(rows: Array, start: int, stop: int, value: float, score: Array) -> None:
    """Add a leaf's value to the scores of those of its rows from `start` up to `stop`."""
    for i in range(np.uint64(rank(rows, start)), np.uint64(rank(rows, stop))):
        score[rows[i]] += value


@lean
def weigh(leaf: Any, rows: Array, frequency: Array, weight: Array) -> None:
    """Count a leaf's units and their weight."""
    if not len(frequency) and not len(weight):
        leaf.n = leaf.weight = len(rows)
        return
    n, total = 0.0, 0.0
    for row in rows:
        n += amount(frequency, row)
        total += amount(frequency, row) * amount(weight, row)
    leaf.n, leaf.weight = n, total


@lean
def robust_step(
    kind: int,
    parameter: float,
    rows: Array,
    y: Array,
    score: Array,
    frequency: Array,
    weight: Array,
    room: Array,
) -> float:
    """The value that the residuals of a leaf call for. `room` has two floats for each row."""
    residuals, masses = room[: len(rows)], room[len(rows) :]
    for i, row in enumerate(rows):
        residuals[i], masses[i] = y[row] - score[row], amount(frequency, row) * amount(weight, row)
    if kind == HUBER:
        return huber_location(residuals, masses, parameter)
    return weighted_quantile(residuals, masses, parameter)


@lean
def keep_at_random(marks: Array, marked: int, wanted: int, state: Array) -> None:
    """Of `marked` ones among zeros, leave `wanted`: Knuth's selection sampling."""
    seed = state[0] = scramble(state[0])
    for i in range(len(marks)):
        present = marks[i] > 0
        kept = present & (uniform(scramble(seed + np.uint64(i))) * marked < wanted)
        marks[i], marked, wanted = kept, marked - present, wanted - kept


@lean
def line_up(frequency: Array, rows: Array, spare: Array) -> np.int64:
    """Put the rows that have units first in the index, and count them."""
    front, back = np.uint64(0), np.uint64(len(rows) - 1)
    for row in range(len(rows)):
        spare[front] = spare[back] = row
        front += np.uint64(frequency[row] > 0)
        back -= np.uint64(frequency[row] <= 0)
    put_back(spare, np.int64(front), rows, rows[np.int64(front) :])
    return np.int64(front)
