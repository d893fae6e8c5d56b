"""Trying every cut of a sorted variable.

Each scan keeps running sums and asks only whether a cut could beat the best so far. Few can, and
only those are checked for tied values and scored in full.
"""

import numpy as np

from chaidcart.cart.codes import Codes, code_at, column_of
from chaidcart.cart.coding import Coded
from chaidcart.cart.offers import set_cut
from chaidcart.cart.rows import deviation, has_one_response, tally
from chaidcart.cart.sorting import sorted_positions
from chaidcart.cart.state import NONE, Node, Rows, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean, signed
from chaidcart.tree.candidates import NO_BRANCH, add, clear
from chaidcart.tree.gain import LIGHTEST, RESPONSE, ROWS, TIE, WEIGHT, beats, gain

#: A generous bound on the relative rounding error of a running sum.
_DRIFT = 1e-11


@inline
def centre_rows(rows: Rows, node: Node, work: Workspace) -> None:
    """Prepare what the scans of one response read."""
    for position in range(rows.start, rows.end if has_one_response(work.node) else 0):
        own, case = rows.centred[position], rows.cases[position]
        own.weight, own.deviation = case.weight, deviation(case, node)


@inline
def offer_scanned(
    coded: Coded,
    split: np.record,
    place_missing: bool,
    to_beat: float,
    rows: Rows,
    node: Node,
    settings: Settings,
    work: Workspace,
) -> None:
    v, cases = split.variable, rows.cases
    codes, has_ties = column_of(rows.codes, coded.column[v]), coded.has_ties[v]
    order, present = sorted_positions(coded, rows, v, work)
    if has_ties and code_at(codes, cases[order[0]].row) == code_at(codes, cases[order[-1]].row):
        return
    clear(work.missing)
    for position in order[present:]:
        tally(work.missing, cases[position], node)
    score, i, split.missing = _best_exact_cut(
        codes, has_ties, order, present, place_missing, to_beat, rows, settings, work
    )
    if i != NONE:
        split.score = score
        cut_after(coded, split, order, i, present, rows)


@inline
def cut_after(
    coded: Coded, split: np.record, order: Array, i: int, present: int, rows: Rows
) -> None:
    """Cut after index i of a sorted order, of which the first `present` are not missing."""
    low, high = rows.cases[order[i]].row, rows.cases[order[min(i + 1, present - 1)]].row
    codes, split.n_below = column_of(rows.codes, coded.column[split.variable]), i + 1
    set_cut(
        coded,
        split,
        code_at(codes, low),
        signed(code_at(codes, high)) if i + 1 < present else NONE,
        low,
        high,
    )


@inline
def _best_exact_cut(
    codes: Codes,
    has_ties: bool,
    order: Array,
    present: int,
    place_missing: bool,
    to_beat: float,
    rows: Rows,
    settings: Settings,
    work: Workspace,
) -> tuple[float, int, int]:
    """The gain of the best cut, the index in `order` of its last row, and the side for missing.

    With `place_missing`, missing values are tried on each side and alone. Otherwise the cut is
    scored on the rows that have the variable. The index is NONE unless a cut exceeds `to_beat`.
    """
    total, missing, left = work.scanned, work.missing, work.scratch.left
    for k in range(len(total)):
        total[k] = work.node[k] - (0.0 if place_missing else missing[k])
    placing = place_missing and present < len(order)
    best, last_left, missing_side = to_beat, NONE, NO_BRANCH
    for side in range(1, -1 if placing else 0, -1):
        clear(left)
        if side == 0:
            add(left, missing, 1.0)
        right_rows = missing[ROWS] if placing and side == 1 else 0.0
        first, stop = _permitted_cuts(order[:present], left[ROWS], right_rows, rows, settings)
        if first >= stop:
            continue
        bar = best if last_left == NONE else best * (1 - 3 * TIE)
        if has_one_response(total):
            score, i = _scan_one_response(
                codes, has_ties, order, first, stop, bar, rows, settings, total, left
            )
        else:
            score, i = _scan_classes(
                codes, has_ties, order, first, stop, bar, rows, settings, total, left
            )
        if i != NONE and (last_left == NONE or i < last_left or beats(score, best)):
            best, last_left, missing_side = score, i, side if placing else NO_BRANCH
    return best, last_left, missing_side


@inline
def _permitted_cuts(
    order: Array, left_rows: float, right_rows: float, rows: Rows, settings: Settings
) -> tuple[int, int]:
    """The range of i for which a cut after `order[i]` leaves enough rows on both sides."""
    first, stop = 0, len(order)
    while first < len(order):
        left_rows += rows.cases[order[first]].units
        if left_rows >= settings.measure.min_rows:
            break
        first += 1
    while stop > first and right_rows < settings.measure.min_rows:
        stop -= 1
        right_rows += rows.cases[order[stop]].units
    return first, stop


@inline
def _run_end(codes: Codes, cases: Array, order: Array, i: int) -> int:
    """The last index with the value of `order[i]`, found by doubling a step and then halving it."""
    value, step, growing = code_at(codes, cases[order[i]].row), 1, True
    while step:
        same = i + step < len(order) and code_at(codes, cases[order[i + step]].row) == value
        i, growing = i + step * same, growing and same
        step = step * 2 if growing else step // 2
    return i


@inline
def _scan_one_response(
    codes: Codes,
    has_ties: bool,
    order: Array,
    first: int,
    stop: int,
    best: float,
    rows: Rows,
    settings: Settings,
    total: Array,
    left: Array,
) -> tuple[float, int]:
    """The between-group squares are excess² · W / (W_left · W_right): compare without dividing."""
    centred, whole, mean = rows.centred, total[WEIGHT], total[RESPONSE] / total[WEIGHT]
    scale, lightest = settings.measure.scale[0] * whole, LIGHTEST * whole
    weight, response = left[WEIGHT], left[RESPONSE]
    for position in order[:first]:
        weight += centred[position].weight
        response += centred[position].deviation
    bar, last_left, run_end = best * (1 + TIE) / scale, NONE, NONE
    for i in range(np.uint64(first), np.uint64(stop)):
        weight += centred[order[i]].weight
        response += centred[order[i]].deviation
        excess, balance = response - weight * mean, weight * (whole - weight)
        if excess * excess > bar * balance:
            if has_ties and signed(i) > run_end:
                run_end = _run_end(codes, rows.cases, order, signed(i))
            if signed(i) >= run_end and min(weight, whole - weight) > lightest:
                best, last_left = excess * excess / balance * scale, signed(i)
                bar = best * (1 + TIE) / scale
    return best, last_left


@inline
def _term(weight: float, settings: Settings) -> float:
    """A class's share of a side's purity: its weight squared, or w·ln(w) for entropy."""
    if not settings.measure.entropy:
        return weight * weight
    if len(settings.n_log_n):
        return settings.n_log_n[np.uint32(weight)]
    return weight * np.log(weight) if weight > 0 else 0.0


@lean
def _scan_classes(
    codes: Codes,
    has_ties: bool,
    order: Array,
    first: int,
    stop: int,
    best: float,
    rows: Rows,
    settings: Settings,
    total: Array,
    left: Array,
) -> tuple[float, int]:
    """A row changes one class's term on each side, so a step costs the same for any number."""
    measure, whole, weight = settings.measure, total[WEIGHT], left[WEIGHT]
    for position in order[:first]:
        weight += rows.cases[position].weight
        left[RESPONSE + np.uint32(rows.cases[position].y)] += rows.cases[position].weight
    left_terms = right_terms = parent = 0.0
    for k in range(RESPONSE, len(total)):
        left_terms += _term(left[k], settings)
        right_terms += _term(total[k] - left[k], settings)
        parent += _term(total[k], settings)
    right_terms += _DRIFT * (abs(_term(whole, settings)) + whole)
    parent = parent - _term(whole, settings) if measure.entropy else parent / whole
    bar, last_left, run_end = parent + best / measure.scale[0], NONE, NONE
    for i in range(np.uint64(first), np.uint64(stop)):
        step, k = rows.cases[order[i]].weight, RESPONSE + signed(np.uint32(rows.cases[order[i]].y))
        before, after = left[k], left[k] + step
        left[k], weight = after, weight + step
        left_terms += _term(after, settings) - _term(before, settings)
        right_terms += _term(total[k] - after, settings) - _term(total[k] - before, settings)
        rest = whole - weight
        if measure.entropy:
            sides = _term(weight, settings) + _term(rest, settings)
            promising = left_terms + right_terms - sides > bar
        else:
            promising = left_terms * rest + right_terms * weight > bar * weight * rest
        if promising and has_ties and signed(i) > run_end:
            run_end = _run_end(codes, rows.cases, order, signed(i))
        if promising and signed(i) >= run_end:
            left[WEIGHT] = weight
            score = gain(left, total, measure)
            if beats(score, best):
                best, last_left = score, signed(i)
                bar = parent + best / measure.scale[0]
    return best, last_left
