"""The two-way splits that a variable offers, and the best of them under a measure.

Both searches read `counts[: size + 1]`: a row for each of `size` categories, any of which may be
empty, and then one for missing values. They return the best gain, or 0 if no permitted split
gains, and leave each category's side (0, 1, or NO_BRANCH if empty) in `scratch.side`.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.jit import brisk, inline
from chaidcart.lanes import LANES, in_all_lanes, load, store, where
from chaidcart.machine import aligned_zeros, lowest_bit
from chaidcart.tree.gain import RESPONSE, ROWS, WEIGHT, Measure, beats, gain, permitted

NO_BRANCH = -1

_POWER_ITERATIONS = 8
_IMPROVEMENT_ROUNDS = 20

#: The groupings of this many categories are tabulated, and then screened together.
_TABULATED = 6

#: The lanes whose groupings hold the first, second and third category.
_MEMBERS = 0b10101010, 0b11001100, 0b11110000


class Scratch(NamedTuple):
    """Working space for one thread's searches."""

    total: Array
    left: Array
    trial: Array
    key: Array
    order: Array
    side: Array
    groupings: Array
    #: For each column of counts, its mean and its factor in a bound on the gain.
    terms: Array


def new_scratch(size: int, width: int) -> Scratch:
    """Space for up to `size` categories besides missing, and rows of counts this wide."""
    total, left, trial = np.zeros((3, width))
    key, order, side = np.zeros(size + 1), np.zeros(size + 1, int), np.zeros(size + 1, np.int8)
    groupings = aligned_zeros(((1 << _TABULATED) // LANES, width, LANES))
    return Scratch(total, left, trial, key, order, side, groupings, np.zeros(2 * width))


@inline
def add(into: Array, counts: Array, sign: float) -> None:
    """Every row of counts has three entries. Written out, they cost less than starting a loop."""
    into[ROWS] += sign * counts[ROWS]
    into[WEIGHT] += sign * counts[WEIGHT]
    into[RESPONSE] += sign * counts[RESPONSE]
    for k in range(RESPONSE + 1, len(into)):
        into[k] += sign * counts[k]


@inline
def clear(counts: Array) -> None:
    counts[ROWS] = counts[WEIGHT] = counts[RESPONSE] = 0
    for k in range(RESPONSE + 1, len(counts)):
        counts[k] = 0


@inline
def permitted_gain(left: Array, total: Array, measure: Measure) -> float:
    return gain(left, total, measure) if permitted(left, total, measure) else 0.0


@inline
def _list_present(counts: Array, size: int, scratch: Scratch) -> int:
    """Total the counts and list the occupied categories in `scratch.order`."""
    clear(scratch.total)
    present = 0
    for category in range(size + 1):
        scratch.side[category] = NO_BRANCH
        if counts[category, ROWS] > 0:
            add(scratch.total, counts[category], 1.0)
            scratch.order[present] = category
            present += 1
    return present


@brisk
def best_cut(counts: Array, size: int, measure: Measure, scratch: Scratch) -> float:
    """Try every cut of ordered categories, with missing values on each side and alone."""
    total, left, trial = scratch.total, scratch.left, scratch.trial
    has_missing = counts[size, ROWS] > 0
    present = _list_present(counts, size, scratch) - has_missing
    best, last_left, missing_side = 0.0, -1, 1
    clear(left)
    for i in range(present - 1 + has_missing):
        add(left, counts[scratch.order[i]], 1.0)
        score = permitted_gain(left, total, measure)
        if beats(score, best):
            best, last_left, missing_side = score, i, 1
        if has_missing and i < present - 1:
            for k in range(len(left)):
                trial[k] = left[k] + counts[size, k]
            score = permitted_gain(trial, total, measure)
            if beats(score, best):
                best, last_left, missing_side = score, i, 0
    for i in range(present):
        scratch.side[scratch.order[i]] = i > last_left
    if has_missing:
        scratch.side[size] = missing_side
    return best


@brisk
def best_subset(
    counts: Array, size: int, measure: Measure, scratch: Scratch, to_beat: float
) -> float:
    """Find the best two-way grouping of unordered categories, missing being one more.

    With one response or two classes, the best grouping is a cut of the categories sorted by mean
    response (Fisher 1958; Breiman and others 1984, theorem 4.5), unless that cut leaves a side too
    small. Otherwise every grouping is tried, or with too many levels the best cut along the first
    principal component is improved by moving single levels. A costly search is skipped where it
    is known not to exceed `to_beat`.
    """
    present = _list_present(counts, size, scratch)
    if present < 2:
        return 0.0
    enumerable = present - (counts[size, ROWS] > 0) <= measure.max_enumerated
    response = _only_response(scratch.total)
    best, settled = 0.0, False
    if response >= 0 or not enumerable:
        _sort_categories(counts, present, response, measure, scratch)
        best, bound = _best_prefix(counts, present, measure, scratch)
        settled = response >= 0 and not beats(bound, max(best, to_beat))
    if not settled:
        if enumerable:
            if response >= 0:
                _list_present(counts, size, scratch)  # in their own order again
            best = _enumerate(counts, present, measure, scratch)
        else:
            best = _improve(counts, present, best, measure, scratch)
    _put_first_left(size, scratch.side)
    return best


@inline
def _only_response(total: Array) -> int:
    """The column that orders the categories, or -1 if more than two classes are present."""
    column, classes = RESPONSE, 0
    for k in range(RESPONSE, len(total)):
        if total[k] != 0:
            column, classes = k, classes + 1
    return column if classes <= 2 else -1


@brisk
def sort_by_key(order: Array, count: int, key: Array) -> None:
    """Shell-sort the first `count` positions in `order` by their key, then by position."""
    gap = count
    while gap > 1:
        gap = 1 if gap < 12 else gap * 5 // 11
        for i in range(gap, count):
            item, j = order[i], i
            while j >= gap and (key[order[j - gap]], order[j - gap]) > (key[item], item):
                order[j] = order[j - gap]
                j -= gap
            order[j] = item


@brisk
def _sort_categories(
    counts: Array, present: int, response: int, measure: Measure, scratch: Scratch
) -> None:
    if response < 0:
        _principal_scores(counts, present, measure, scratch)
    else:
        for category in scratch.order[:present]:
            # Rounded, so that equal rates stay tied whatever the order of summation.
            mean = counts[category, response] / (counts[category, WEIGHT] + 1e-300)
            scratch.key[category] = _leading_digits(mean)
    sort_by_key(scratch.order, present, scratch.key)


@inline
def _leading_digits(number: float) -> float:
    """The number rounded to 40 bits, by Veltkamp's splitting."""
    spread = number * 8193.0
    return spread - (spread - number)


@brisk
def _principal_scores(counts: Array, present: int, measure: Measure, scratch: Scratch) -> None:
    """Score categories on the first principal component of their class shares, by power iteration.

    The heuristic of Coppersmith, Hong and Hosking (1999).
    """
    total, axis, key = scratch.total, scratch.trial, scratch.key
    # Any start will do that is not orthogonal to the answer, and ignores the empty categories.
    for i in range(present):
        key[scratch.order[i]] = np.cos(1.0 + i)
    for _ in range(_POWER_ITERATIONS):
        clear(axis)
        for i in range(present):
            category = np.uint64(scratch.order[i])
            own, share = key[category], counts[category, WEIGHT] / total[WEIGHT]
            for k in range(RESPONSE, len(total)):
                axis[k] += own * (counts[category, k] - share * total[k])
        length = 1e-300
        for k in range(RESPONSE, len(total)):
            axis[k] *= 1.0 if measure.entropy else measure.scale[k - RESPONSE]
            length += abs(axis[k])
        for i in range(present):
            category, score = np.uint64(scratch.order[i]), 0.0
            for k in range(RESPONSE, len(total)):
                score += axis[k] * counts[category, k]
            key[category] = _leading_digits(score / length / (counts[category, WEIGHT] + 1e-300))


@brisk
def _best_prefix(
    counts: Array, present: int, measure: Measure, scratch: Scratch
) -> tuple[float, float]:
    """The best permitted cut of the sorted categories, and the best gain of any cut."""
    best, bound, last_left = 0.0, 0.0, -1
    clear(scratch.left)
    for i in range(present - 1):
        add(scratch.left, counts[scratch.order[i]], 1.0)
        score = gain(scratch.left, scratch.total, measure)
        bound = max(bound, score)
        if beats(score, best) and permitted(scratch.left, scratch.total, measure):
            best, last_left = score, i
    for i in range(present):
        scratch.side[scratch.order[i]] = i > last_left
    return best, bound


@brisk
def _enumerate(counts: Array, present: int, measure: Measure, scratch: Scratch) -> float:
    """Try all 2^(I−1) − 1 groupings: each of the first few categories', with each of the rest's.

    The rest go in Gray-code order, which moves one category at a time.
    """
    few, table, left = min(present - 1, _TABULATED), scratch.groupings, scratch.left
    _tabulate(counts, few, scratch)
    _set_bound_terms(measure, scratch)
    clear(left)
    best, best_members, members = 0.0, 0, 0
    for step in range(1 << (present - 1 - few)):
        if step:
            moved = few + lowest_bit(step)
            members ^= 1 << moved
            add(left, counts[scratch.order[moved]], 1.0 if members >> moved & 1 else -1.0)
        for first in range(0, 1 << few, LANES):
            groupings = table[first // LANES]
            hopeful = (
                _may_beat(best, groupings, left, measure, scratch) & (1 << (1 << min(few, 3))) - 1
            )
            while hopeful:
                lane, hopeful = lowest_bit(hopeful), hopeful & hopeful - 1
                for k in range(len(left)):
                    scratch.trial[k] = left[k] + groupings[k, lane]
                score = permitted_gain(scratch.trial, scratch.total, measure)
                if beats(score, best):
                    best, best_members = score, members | first + lane
    for i in range(present):
        scratch.side[scratch.order[i]] = 1 - (best_members >> i & 1)
    return best


@inline
def _tabulate(counts: Array, few: int, scratch: Scratch) -> None:
    """The counts of every grouping of the first few categories, LANES groupings to a vector."""
    table = scratch.groupings
    for k in range(table.shape[1]):
        sums = in_all_lanes(0.0)
        for i in range(min(few, len(_MEMBERS))):
            sums += where(_MEMBERS[i], counts[scratch.order[i], k], 0.0)
        store(table[0], k, sums)
    for i in range(few - len(_MEMBERS)):
        own = counts[scratch.order[len(_MEMBERS) + i]]
        for block in range(1 << i):
            for k in range(table.shape[1]):
                store(table[(1 << i) + block], k, load(table[block], k) + own[k])


@inline
def _set_bound_terms(measure: Measure, scratch: Scratch) -> None:
    """Squares are bounded by themselves, and entropy by Pearson's chi-square."""
    total, means, scales = scratch.total, scratch.terms[::2], scratch.terms[1::2]
    for k in range(RESPONSE, len(total)):
        means[k], scales[k] = total[k] / total[WEIGHT], measure.scale[k - RESPONSE]
        if measure.entropy:
            scales[k] = measure.scale[0] / means[k] if means[k] > 0 else 0.0


@inline
def _may_beat(
    best: float, groupings: Array, left: Array, measure: Measure, scratch: Scratch
) -> int:
    """The lanes of the groupings which, joined to `left`, might gain more than `best`."""
    if measure.l1 > 0 or measure.l2 > 0:
        return -1
    whole, weight = scratch.total[WEIGHT], load(groupings, WEIGHT) + left[WEIGHT]
    squares = in_all_lanes(0.0)
    for k in range(RESPONSE, len(left)):
        excess = load(groupings, k) + left[k] - weight * scratch.terms[2 * k]
        squares += excess * excess * scratch.terms[2 * k + 1]
    return squares > weight * (whole - weight) * (best / whole)


@brisk
def _improve(counts: Array, present: int, best: float, measure: Measure, scratch: Scratch) -> float:
    """Move single categories to the other side for as long as that gains."""
    left, side = scratch.left, scratch.side
    clear(left)
    for category in scratch.order[:present]:
        add(left, counts[category], 1.0 - side[category])
    for _ in range(_IMPROVEMENT_ROUNDS):
        before = best
        for category in scratch.order[:present]:
            sign = 2.0 * side[category] - 1.0
            add(left, counts[category], sign)
            score = permitted_gain(left, scratch.total, measure)
            if beats(score, best):
                best, side[category] = score, 1 - side[category]
            else:
                add(left, counts[category], -sign)
        if best == before:
            break
    return best


@inline
def _put_first_left(size: int, side: Array) -> None:
    flip = NO_BRANCH
    for category in range(size + 1):
        if side[category] != NO_BRANCH:
            if flip == NO_BRANCH:
                flip = side[category]
            side[category] ^= flip
