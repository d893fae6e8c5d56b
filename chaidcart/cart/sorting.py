"""Putting a node's rows in the order of one variable."""

import numpy as np

from chaidcart.cart.codes import Codes, code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.state import Rows, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean, spliced

MAX_DIGIT_BITS = 11

_HALF = np.uint64(32)

#: Up to this many rows, comparing every pair beats a radix sort.
_FEW = 40


@inline
def sort_key(code: int, position: int) -> np.uint64:
    return np.uint64(code) << _HALF | np.uint64(position)


@inline
def code_of(key: np.uint64) -> np.uint64:
    return key >> _HALF


@inline
def position_of(key: np.uint64) -> np.uint64:
    return np.uint64(np.uint32(key))


@lean
def sort_positions(
    codes: Codes, cases: Array, start: int, keys: Array, digits: Array, order: Array
) -> None:
    """Fill `order` with the positions from `start`, whose `cases` these are, sorted by code."""
    for i in range(len(cases)):
        keys[0, i] = sort_key(code_at(codes, cases[i].row), start + i)
    in_order = sort_keys(keys, len(cases), digits)
    for i in range(len(cases)):
        order[i] = position_of(in_order[i])


@lean
def sort_distinct(codes: Codes, cases: Array, slots: Array, order: Array) -> None:
    """Sort a whole sample by codes that are all different, by putting each in its own slot."""
    empty, filled = np.uint32(2**32 - 1), np.uint64(0)
    for code in range(len(slots)):
        slots[code] = empty
    for i in range(len(cases)):
        slots[np.uint32(code_at(codes, cases[i].row))] = i
    for code in range(len(slots)):
        slots[filled] = position = slots[code]
        filled += np.uint64(position != empty)
    for i in range(len(order)):
        order[i] = slots[i]


@spliced
def sort_keys(keys: Array, size: int, digits: Array) -> Array:
    """The first `size` of `keys[0]` in the order of their codes, in either row of `keys`."""
    return keys[_sort_keys(keys, size, digits), :size]


@lean
def _sort_keys(keys: Array, size: int, digits: Array) -> int:
    unsorted, spare = keys[0, :size], keys[1, :size]
    if size <= _FEW:
        for i in range(size):
            rank = np.uint64(0)
            for j in range(size):
                rank += np.uint64(unsorted[j] < unsorted[i])
            spare[rank] = unsorted[i]
        return 1
    least, most = np.uint64(2**32), np.uint64(0)
    for i in range(size):
        least, most = min(least, unsorted[i] >> _HALF), max(most, unsorted[i] >> _HALF)
    bits, widest = _bit_length(most - least), min(_bit_length(size), MAX_DIGIT_BITS)
    passes, origin = (bits + widest - 1) // widest, least << _HALF
    for p in range(passes):
        width = (bits + passes - 1) // passes
        _sort_by_digit(unsorted, spare, origin, 32 + p * width, digits[: 1 << width])
        unsorted, spare = spare, unsorted
    return passes & 1


@inline
def _bit_length(number: int) -> int:
    bits = 0
    while np.int64(number) >> bits:
        bits += 1
    return bits


@inline
def _sort_by_digit(keys: Array, into: Array, origin: np.uint64, shift: int, digits: Array) -> None:
    """One stable pass of a radix sort."""
    place, mask = np.uint64(shift), np.uint64(len(digits) - 1)
    for d in range(len(digits)):
        digits[d] = 0
    for i in range(len(keys)):
        digits[(keys[i] - origin) >> place & mask] += 1
    below = 0
    for d in range(len(digits)):
        digits[d], below = below, below + digits[d]
    for i in range(len(keys)):
        digit = (keys[i] - origin) >> place & mask
        into[digits[digit]] = keys[i]
        digits[digit] += 1


@inline
def sorted_positions(coded: Coded, rows: Rows, v: int, work: Workspace) -> tuple[Array, int]:
    """A node's positions in the order of variable v, and how many of them are not missing."""
    codes, cases = column_of(rows.codes, coded.column[v]), rows.cases
    if len(rows.orders):
        order = rows.orders[coded.slot[v], rows.start : rows.end]
    else:
        order = work.order[: rows.end - rows.start]
        sort_positions(
            codes, cases[rows.start : rows.end], rows.start, work.keys, work.digits, order
        )
    return order, count_present(coded, v, rows, order)


@inline
def count_present(coded: Coded, v: int, rows: Rows, order: Array) -> int:
    """Find by bisection where the missing values start in a sorted order."""
    present, beyond = (0 if coded.has_missing[v] else len(order)), len(order)
    while present < beyond:
        middle = (present + beyond) >> 1
        if (
            code_at(column_of(rows.codes, coded.column[v]), rows.cases[order[middle]].row)
            < coded.missing_code[v]
        ):
            present = middle + 1
        else:
            beyond = middle
    return present


@inline
def move_order(order: Array, destination: Array, middle: int, spill: Array) -> None:
    """Part a node's sorted positions into those of its children, without a branch to mispredict."""
    right, last_left = np.uint64(0), np.uint64(middle - 1)
    for i in range(np.uint64(len(order))):
        position = destination[order[i]]
        order[i - right] = spill[right] = position
        right += np.uint64(position > last_left)
    tail = order[np.uint64(len(order)) - right :]
    for i in range(len(tail)):
        tail[i] = spill[i]
