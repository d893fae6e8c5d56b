"""Surrogate splits: those on other variables that best mimic the primary.

The method of Breiman and others (1984, section 5.3), with rpart's rules. It reads the primary's
branch for each row from `sides`, and weighs rows without priors or costs.
"""

import numpy as np

from chaidcart.cart.codes import code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.cuts import cut_after
from chaidcart.cart.levels import level_code, open_levels
from chaidcart.cart.offers import keep_split, note_range, record_levels
from chaidcart.cart.sending import place, send_rows
from chaidcart.cart.sorting import sorted_positions
from chaidcart.cart.state import FIRST_SURROGATE, NONE, Growth, Rows, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean
from chaidcart.tree.candidates import NO_BRANCH
from chaidcart.tree.gain import ROWS, beats

MAX_SURROGATES = 5
_LEAST_ROWS_EACH_WAY = 2
_LEAST_ADJUSTED = 1e-10

#: Columns of `work.counts` that hold a level's weight on the primary's two sides.
_LEFT, _RIGHT = 1, 2


@inline
def _sampling_weight(case: np.record, settings: Settings) -> float:
    factor = settings.class_factor
    return case.weight / factor[np.uint32(case.y)] if len(factor) > 1 else case.weight


@inline
def wants_surrogates(coded: Coded, settings: Settings, primary: np.record) -> bool:
    v = primary.variable
    return not settings.own_rows_only or coded.has_missing[v] or coded.nominal[v]


@inline
def find_surrogates(
    coded: Coded,
    rows: Rows,
    sides: Array,
    settings: Settings,
    work: Workspace,
    growth: Growth,
    index: int,
) -> None:
    """Append a node's best surrogates, and give sides to the rows that its primary could not."""
    node, first = growth.nodes[index], growth.used[0].splits
    primary, sent = growth.splits[node.primary].variable, note_leanings(rows, sides, settings, node)
    offer_surrogates(coded, rows, sides, primary, sent, settings, work, growth)
    settle_surrogates(coded, rows, sides, work, growth, index, first)


@inline
def note_leanings(
    rows: Rows, sides: Array, settings: Settings, node: np.record
) -> tuple[float, float]:
    """The weight that the primary sends each way. The heavier side becomes the node's fallback."""
    left = right = 0.0
    for position in range(rows.start, rows.end):
        side, weight = sides[position], _sampling_weight(rows.cases[position], settings)
        rows.centred[position].deviation = leaning = weight * (int(side == 0) - int(side == 1))
        left, right = left + max(leaning, 0.0), right + max(-leaning, 0.0)
    node.fallback = beats(right, left)
    return left, right


@lean
def offer_surrogates(
    coded: Coded,
    rows: Rows,
    sides: Array,
    primary: int,
    sent: tuple[float, float],
    settings: Settings,
    work: Workspace,
    growth: Growth,
) -> None:
    """Append a surrogate for each of `work.variables` that does better than the fallback."""
    left, right = sent
    for v in work.variables:
        if v == primary:
            continue
        split = growth.splits[growth.used[0].splits]
        split.variable, split.reversed, split.missing = v, False, NO_BRANCH
        if coded.nominal[v]:
            agreeing = _mimic_by_levels(coded, rows, sides, settings, work, growth)
        else:
            agreeing = _mimic_by_cut(coded, rows, sides, sent, work, split)
        split.score = agreeing / (left + right)
        split.adjusted = (agreeing - max(left, right)) / min(left, right)
        if split.adjusted > _LEAST_ADJUSTED:
            keep_split(coded, growth, split)


@lean
def settle_surrogates(
    coded: Coded, rows: Rows, sides: Array, work: Workspace, growth: Growth, index: int, first: int
) -> None:
    """Keep the best of the offers from `first` on.

    Rows without the primary's variable take the first usable one, or else the fallback.
    """
    node, used = growth.nodes[index], growth.used[0]
    used.splits = first + _rank(growth.splits[first : used.splits + 1])
    note_range(growth, index, FIRST_SURROGATE, first)
    if coded.has_missing[growth.splits[node.primary].variable]:
        for s in range(first, used.splits):
            send_rows(coded, rows, sides, work, growth, growth.splits[s], True)
        for position in range(rows.start, rows.end):
            place(sides, position, node.fallback, True)


@inline
def _rank(offers: Array) -> int:
    """Bring the best to the front, in order, and say how many count. The last place is spare."""
    spare = len(offers) - 1
    for newest in range(spare):
        offers[spare], s = offers[newest], min(newest, MAX_SURROGATES)
        while s and beats(offers[spare].score, offers[s - 1].score):
            offers[s], s = offers[s - 1], s - 1
        offers[s] = offers[spare]
    return min(spare, MAX_SURROGATES)


@inline
def _mimic_by_cut(
    coded: Coded, rows: Rows, sides: Array, sent: tuple, work: Workspace, split: np.record
) -> float:
    """The most weight that a cut, in either direction, sends the primary's way, or else 0.

    The primary `sent` so much weight left and right. `centred` has each row's, negated if right.
    """
    order, present = sorted_positions(coded, rows, split.variable, work)
    codes, cases = column_of(rows.codes, coded.column[split.variable]), rows.cases
    left, right = sent if present == len(order) else _weight_sent(order[:present], rows)
    first = _rows_needed(order, 0, 1, present, rows, sides) - 1
    stop = present - _rows_needed(order, present - 1, -1, present, rows, sides)
    best, last_below, surplus = max(left, right), NONE, 0.0
    has_ties = coded.has_ties[split.variable]
    for i in range(stop):
        surplus += rows.centred[order[i]].deviation
        forward, backward = right + surplus, left - surplus
        if beats(max(forward, backward), best) and i >= first:
            below, above = cases[order[i]], cases[order[i + 1]]
            if not has_ties or code_at(codes, below.row) != code_at(codes, above.row):
                best, last_below, split.reversed = max(forward, backward), i, backward > forward
    if last_below == NONE:
        return 0.0
    cut_after(coded, split, order, last_below, present, rows)
    return best


@inline
def _weight_sent(positions: Array, rows: Rows) -> tuple[float, float]:
    left = right = 0.0
    for position in positions:
        leaning = rows.centred[position].deviation
        left, right = left + max(leaning, 0.0), right + max(-leaning, 0.0)
    return left, right


@inline
def _rows_needed(order: Array, i: int, step: int, present: int, rows: Rows, sides: Array) -> int:
    """How many rows, from one end of those present, a cut must leave on that side."""
    count, units = 0, 0.0
    while count < present and units < _LEAST_ROWS_EACH_WAY:
        position, count = order[i + count * step], count + 1
        units += rows.cases[position].units * (sides[position] != NO_BRANCH)
    return count


@inline
def _mimic_by_levels(
    coded: Coded, rows: Rows, primary: Array, settings: Settings, work: Workspace, growth: Growth
) -> float:
    """Send each level to its heavier side, and return the weight that then agrees, or else 0."""
    split, counts, sides = growth.splits[growth.used[0].splits], work.counts, work.scratch.side
    codes = column_of(rows.codes, coded.column[split.variable])
    size = open_levels(coded, split.variable, rows, work)
    for position in range(rows.start, rows.end):
        if primary[position] != NO_BRANCH:
            case = rows.cases[position]
            level = counts[work.category_of[level_code(codes, case)]]
            level[ROWS] += case.units
            level[_LEFT + primary[position]] += _sampling_weight(case, settings)
    left = right = agreeing = rows_left = rows_right = 0.0
    for level in counts[:size]:
        left, right = left + level[_LEFT], right + level[_RIGHT]
    for category in range(size):
        level = counts[category]
        tied = not beats(level[_LEFT], level[_RIGHT])
        side = int(beats(level[_RIGHT], level[_LEFT]) or (tied and not beats(left, right)))
        sides[category] = side if level[ROWS] > 0 else NO_BRANCH
        agreeing += level[_LEFT + side]
        rows_left, rows_right = (
            rows_left + level[ROWS] * (1 - side),
            rows_right + level[ROWS] * side,
        )
    sides[size] = NO_BRANCH
    record_levels(growth, split, size, work)
    enough = min(rows_left, rows_right) >= _LEAST_ROWS_EACH_WAY
    return agreeing if enough and beats(agreeing, max(left, right)) else 0.0
