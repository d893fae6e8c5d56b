"""Replacing numbers by their ranks, which is all that an exact split search needs of them."""

import numpy as np

from chaidcart.data.bins import read_only_floats
from chaidcart.data.hashing import slot_of
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean

_ONE, _SIGN = np.uint64(1), np.uint64(1 << 63)
_GAVE_UP = -1

#: In a column this long, up to so many distinct values are found by hashing.
_LONG, _MOST_HASHED, _SLOT_BITS = 20_000, 4096, 16

#: Whole numbers from 0 to below this, as in indicators and scales, need no hashing.
_SMALL = 62


def dense_ranks(column: Array, ranks: Array) -> int:
    """Number the distinct values from 0 into `ranks`, and return their count, which NaN gets."""
    return ranked(column, ranks, 0)[0]


def ranked(column: Array, ranks: Array, most: int) -> tuple[int, Array]:
    """`dense_ranks`, and the distinct values in order, or none if there are more than `most`."""
    values = read_only_floats(column)
    distinct = _rank_few(values, ranks) if len(values) >= _LONG else None
    if distinct is not None:
        return len(distinct), distinct[: len(distinct) * (len(distinct) <= most)]
    count = _rank_by_sorting(values, ranks)
    if count > most:
        return count, np.empty(0)
    distinct = np.empty(count + 1)
    distinct[ranks] = values
    return count, distinct[:-1] + 0.0  # -0.0 becomes 0.0


def _rank_few(values: Array, ranks: Array) -> Array | None:
    """Number the values in any order and then rank the numbers, or give up if they are many."""
    if marks := _number_small(values, ranks):
        numbers = [number for number in range(_SMALL) if marks >> number & 1]
        seen = np.array(numbers, np.float64)
    else:
        seen, slots = np.empty(_MOST_HASHED), np.zeros(1 << _SLOT_BITS, np.uint16)
        count = _number_in_turn(values.view(np.uint64), ranks, seen.view(np.uint64), slots)
        if count == _GAVE_UP:
            return None
        numbers, seen = list(range(count)), seen[:count] + 0.0
    distinct, rank_of = np.unique(seen), np.zeros(numbers[-1] + 1, np.uint32)
    rank_of[numbers] = own = distinct.searchsorted(seen)
    if own.tolist() != numbers:
        _renumber(ranks, rank_of)
    return distinct[:-1] if np.isnan(distinct[-1]) else distinct


@lean
def _number_small(values: Array, numbers: Array) -> int:
    """Let small whole values number themselves. Returns a bit for each, or 0 for others."""
    marks = 0
    for first in range(0, len(values), 1024):
        block, own = values[first : first + 1024], numbers[first : first + 1024]
        for i in range(len(block)):
            inside = (block[i] >= 0) & (block[i] < _SMALL)
            own[i] = number = int(block[i] if inside else _SMALL)
            marks |= 1 << (number if number == block[i] else _SMALL)
        if marks >> _SMALL:
            return 0
    return marks


@lean
def _number_in_turn(bits: Array, numbers: Array, seen: Array, slots: Array) -> int:
    """Number the values as they first appear, by linear probing. A slot holds a number plus 1."""
    count = 0
    for row in range(len(bits)):
        at = slot_of(bits[row], _SLOT_BITS)
        while not (slots[at] and seen[slots[at] - _ONE] == bits[row]):
            if slots[at]:
                at = (at + _ONE) & np.uint64(len(slots) - 1)
            elif count == len(seen):
                return _GAVE_UP
            else:
                seen[count], slots[at], count = bits[row], count + 1, count + 1
        numbers[row] = slots[at] - _ONE
    return count


@lean
def _renumber(numbers: Array, new: Array) -> None:
    for row in range(len(numbers)):
        numbers[row] = new[numbers[row]]


def _rank_by_sorting(values: Array, ranks: Array) -> int:
    """Sort integers, which is three times as fast as an argsort.

    Each value's leading bits are packed with its row number. The few values that those bits cannot
    tell apart are then put in order.
    """
    keys = np.empty(len(values), np.uint64)
    row_bits = np.uint64(len(values).bit_length())
    present = keys[: _pack(values, row_bits, keys)]
    present.sort()
    distinct = _number(values, present, row_bits, ranks)
    if distinct == _GAVE_UP:
        present[:] = np.argsort(values)[: len(present)]
        distinct = _number(values, present, row_bits, ranks)
    if len(present) < len(values):
        ranks[np.isnan(values)] = distinct
    return distinct


@inline
def _ordered(value: float) -> np.uint64:
    """The bits of a float as an integer that sorts as the float does, with -0.0 as 0.0."""
    bits = np.float64(value + 0.0).view(np.uint64)
    return bits ^ (np.uint64(np.int64(bits) >> 63) | _SIGN)


@lean
def _pack(values: Array, row_bits: np.uint64, keys: Array) -> int:
    """Write a key for each value that is present, and return how many there are."""
    least, most = ~np.uint64(0), np.uint64(0)
    for row in range(len(values)):
        absent = np.uint64(0) - np.uint64(np.isnan(values[row]))
        least, most = (
            min(least, _ordered(values[row]) | absent),
            max(most, _ordered(values[row]) & ~absent),
        )
    dropped = np.uint64(0)
    while (most - least) >> dropped >> (np.uint64(64) - row_bits):
        dropped += _ONE
    count = np.uint64(0)
    for row in range(len(values)):
        keys[count] = (_ordered(values[row]) - least) >> dropped << row_bits | np.uint64(row)
        count += np.uint64(not np.isnan(values[row]))
    return int(count)


@lean
def _number(values: Array, keys: Array, row_bits: np.uint64, ranks: Array) -> int:
    """Finish the sort by insertion and write the ranks, or give up if too much is out of order."""
    row_mask, moves = (_ONE << row_bits) - _ONE, 0
    for i in range(1, len(keys)):
        key, j = keys[i], i
        while j and keys[j - 1] ^ key <= row_mask:
            if values[keys[j - 1] & row_mask] <= values[key & row_mask]:
                break
            keys[j - 1], keys[j] = key, keys[j - 1]
            j -= 1
        moves += i - j
        if moves > 4 * len(keys):
            return _GAVE_UP
    rank = -1
    for i in range(len(keys)):
        row = keys[i] & row_mask
        if i == 0 or keys[i - 1] ^ keys[i] > row_mask:
            rank += 1
        else:
            rank += values[keys[i - 1] & row_mask] < values[row]
        ranks[row] = rank
    return rank + 1
