"""From a node's histogram to its best split. Nothing here sees a row.

A node gives its totals as `descent` and `bulk`. All figures are in the histogram's
fixed-point units, the penalties included.
"""

from typing import Any, NamedTuple

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.ensemble.boosting.levels import GRADES, MANY_LEVELS, chance_gain, grade_levels
from chaidcart.jit import inline, lean, signed
from chaidcart.tree.candidates import NO_BRANCH, Scratch, best_cut, best_subset, new_scratch
from chaidcart.tree.gain import RESPONSE, ROWS, TIE, WEIGHT, Measure

#: What a split must satisfy, and how it is scored.
RULE = np.dtype(
    [
        ("l1", float),
        ("l2", float),
        ("dispersion", float),
        ("min_curvature", int),
        ("min_tally", int),
        ("tally_bits", int),
    ]
)

#: A gain below this share of the node's own score is rounding error.
_ROUNDING = 1e-13

#: Where a size limit binds, every grouping of up to this many levels is tried.
_FEW_LEVELS = 6


class Desk(NamedTuple):
    """Working space for searching, with a row for each thread."""

    sums: Array
    floats: Array
    side: Array
    graded: Array
    groupings: Array


def new_desk(n_threads: int, most_cells: int) -> Desk:
    size = max(most_cells, GRADES) + 64  # the spare room keeps threads off each other's cache lines
    return Desk(
        np.zeros((n_threads, 3, size), np.int64),
        np.zeros((n_threads, 4 * size)),
        np.zeros((n_threads, size), np.int8),
        np.zeros((n_threads, 2 * (GRADES + 1)), np.int64),
        np.zeros((n_threads, *new_scratch(0, 3).groupings.shape)),
    )


@inline
def _as_float(count: int) -> np.float64:
    """Without AVX-512, only unsigned integers are converted a vector at a time."""
    return np.float64(np.uint64(count))


@inline
def _curvature(bulk: int, rule: Any) -> int:
    return signed(np.uint64(bulk) >> np.uint64(rule.tally_bits))


@inline
def shrunk(descent: int, rule: Any) -> float:
    """The size of a descent after the L1 penalty."""
    size = _as_float(abs(descent)) - rule.l1
    return size if size > 0 else 0.0


@inline
def damped(bulk: int, rule: Any) -> float:
    """The curvature in a bulk, with the L2 penalty."""
    return _as_float(_curvature(bulk, rule)) + rule.l2


@inline
def large_enough(bulk: int, leaves: int, rule: Any) -> bool:
    """Whether there is enough in a bulk for this many leaves."""
    tally, curvature = bulk & ((1 << rule.tally_bits) - 1), _curvature(bulk, rule)
    return (tally >= leaves * rule.min_tally) & (curvature >= leaves * rule.min_curvature)


@inline
def ordered_gain(cells: Array, node: Any, rule: Any, sums: Array) -> float:
    """The gain that `best_cut` would find, without its branches, so that it is vectorised."""
    size, descent, bulk = len(cells) // 2 - 1, node.descent, node.bulk
    descents, bulks = sums[0], sums[1]
    left_descent, left_bulk = 0, 0
    for i in range(size):
        left_descent += cells[np.uint64(2 * i)]
        left_bulk += cells[np.uint64(2 * i + 1)]
        descents[i], bulks[i] = left_descent, left_bulk
    best: Any = 0  # the bits of a float, since non-negative floats are ordered as their bits are
    for missing_left in range(1 + (left_bulk < bulk)):
        more_descent = missing_left * (descent - left_descent)
        more_bulk = missing_left * (bulk - left_bulk)
        for i in range(size):
            d, b = descents[i] + more_descent, bulks[i] + more_bulk
            left, right = shrunk(d, rule), shrunk(descent - d, rule)
            left_weight, right_weight = damped(b, rule), damped(bulk - b, rule)
            score = left * left * right_weight + right * right * left_weight
            bits = np.float64(score / (left_weight * right_weight)).view(np.int64)
            permitted = large_enough(b, 1, rule) & large_enough(bulk - b, 1, rule)
            best = max(best, bits if permitted else 0)
    return np.int64(best).view(np.float64) - own_score(node, rule)


@inline
def own_score(node: Any, rule: Any) -> float:
    return shrunk(node.descent, rule) ** 2 / damped(node.bulk, rule)


@lean
def _search_counts(cells: Array, grouped: bool, rule: Any, desk: Desk, thread: int) -> float:
    """Put a column's cells to the search that all trees share."""
    size, floats = len(cells) // 2, desk.floats[thread]
    counts = floats[: 3 * size].reshape(size, 3)
    for i in range(size):
        bulk = cells[np.uint64(2 * i + 1)]
        counts[i, ROWS] = bulk & ((1 << rule.tally_bits) - 1) if rule.tally_bits else bulk > 0
        counts[i, WEIGHT], counts[i, RESPONSE] = bulk >> rule.tally_bits, cells[np.uint64(2 * i)]
    key, spare = floats[3 * size : 4 * size], floats[4 * size :]
    spare[9] = 1.0
    order, side, groupings = desk.sums[thread, 0], desk.side[thread], desk.groupings[thread]
    scratch = Scratch(spare[:3], spare[3:6], spare[6:9], key, order, side, groupings, spare[10:16])
    least_rows, least_weight = float(rule.min_tally), float(rule.min_curvature)
    measure = Measure(spare[9:10], False, least_rows, least_weight, rule.l1, rule.l2, _FEW_LEVELS)
    if grouped:
        to_beat = 0.0 if size - 1 <= _FEW_LEVELS else np.inf
        return best_subset(counts, size - 1, measure, scratch, to_beat)
    return best_cut(counts, size - 1, measure, scratch)


@inline
def _grade(cells: Array, node: Any, rule: Any, desk: Desk, thread: int) -> int:
    step = node.descent / (node.bulk >> rule.tally_bits)
    excess, grade = desk.floats[thread], desk.sums[thread, 2]
    return grade_levels(cells, step, rule.tally_bits, excess, grade, desk.graded[thread])


@lean
def nominal_gain(cells: Array, node: Any, rule: Any, desk: Desk, thread: int) -> float:
    """The best gain of grouping a column's levels, less that due to chance if they are many.

    Levels are cut in the order of their Newton steps, which is best wherever no size limit binds:
    the score is convex in the sums of descent and curvature, with the penalties too.
    """
    if len(cells) // 2 - 1 <= MANY_LEVELS:
        return _search_counts(cells, np.bool_(True), rule, desk, thread)
    chance = chance_gain(_grade(cells, node, rule, desk, thread), rule.dispersion)
    return ordered_gain(desk.graded[thread], node, rule, desk.sums[thread]) - chance


@inline
def column_gain(
    cells: Array, nominal: bool, node: Any, rule: Any, desk: Desk, thread: int
) -> float:
    if nominal and len(cells) > 2 * 3:  # every grouping of two is a cut
        return nominal_gain(cells, node, rule, desk, thread)
    return ordered_gain(cells, node, rule, desk.sums[thread])


@lean
def choose_sides(cells: Array, nominal: bool, node: Any, rule: Any, desk: Desk) -> float:
    """Leave each code's side under the best split in `desk.side[0]`, and return its whole gain."""
    size, thread = len(cells) // 2, np.int64(0)
    if not nominal or size - 1 <= MANY_LEVELS:
        return _search_counts(cells, nominal, rule, desk, thread)
    _grade(cells, node, rule, desk, thread)
    gain = _search_counts(desk.graded[0], not nominal, rule, desk, thread)
    side, grade, first_right = desk.side[0], desk.sums[0, 2], 0
    while first_right < GRADES and side[first_right] != 1:
        first_right += 1
    for i in range(size):
        side[i] = grade[i] >= first_right if cells[np.uint64(2 * i + 1)] else NO_BRANCH
    return gain


@lean
def best_column(gains: Array, node: Any, rule: Any) -> int:
    """The first column with the largest gain, or -1 if none gains."""
    column, bar = -1, _ROUNDING * own_score(node, rule)
    for j in range(len(gains)):
        if gains[j] > bar:  # `beats`, without its arithmetic between one column and the next
            column, bar = j, gains[j] * (1 + TIE)
    return column
