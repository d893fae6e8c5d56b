"""Fetching and summing the rows of a node."""

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.state import Node, Rows, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import amount, inline, lean, signed
from chaidcart.lanes import (
    LANES,
    across_quads,
    greater,
    in_all_lanes,
    largest,
    lesser,
    load,
    store,
    total,
)
from chaidcart.machine import lowest_bit
from chaidcart.tree.gain import RESPONSE, ROWS, WEIGHT, Measure

#: From this many rows, sums are taken in vectors.
_MANY_ROWS = 48

_INDICATORS = np.eye(LANES)

#: No weight may underflow to nothing.
_LEAST_WEIGHT = 1e-300

#: A sum of squares under this share of what was subtracted from it is summed again.
_CANCELLED = 1e-3


@inline
def _mass(units: Array, weight: Array, row: int) -> float:
    return amount(units, row) * amount(weight, row)


@lean
def count_cases(units: Array, weight: Array, start: int, stop: int) -> int:
    """The rows of this range that have any weight. Empty `units` or `weight` stand for ones."""
    count = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        count += _mass(units, weight, row) > 0
    return count


@lean
def fill_cases(
    cases: Array, start: int, units: Array, weight: Array, y: Array, factor: Array
) -> None:
    """Fetch the next rows that have any weight. A class's weight is multiplied by its factor."""
    filled, row = np.uint64(0), np.uint64(start)
    while filled < len(cases):
        case, mass = cases[filled], _mass(units, weight, row)
        case.row, case.units, case.y = row, amount(units, row), y[row]
        case.weight = max(mass * factor[int(y[row])] if len(factor) > 1 else mass, _LEAST_WEIGHT)
        filled, row = filled + np.uint64(mass > 0), row + np.uint64(1)


@inline
def rows_of(coded: Coded, sample: Sample, record: np.record) -> Rows:
    start, end = signed(np.uint32(record.start)), signed(np.uint32(record.end))
    codes = coded.by_row if end - start <= coded.few_rows else coded.by_variable
    return Rows(start, end, sample.cases, sample.centred, sample.orders, sample.position, codes)


@inline
def run_of(rows: Rows, cases: Array, start: int, end: int) -> Rows:
    """Other positions, of the same `cases` or of a copy."""
    return Rows(start, end, cases, rows.centred, rows.orders, rows.position, rows.codes)


@inline
def has_one_response(counts: Array) -> bool:
    return len(counts) == RESPONSE + 1


@inline
def deviation(case: np.record, node: Node) -> float:
    """Weight × (y − mean)."""
    return case.weight * (case.y - node.first - node.shift)


@inline
def tally(counts: Array, case: np.record, node: Node) -> None:
    """Add one row to a row of counts."""
    counts[ROWS] += case.units
    counts[WEIGHT] += case.weight
    if has_one_response(counts):
        counts[RESPONSE] += deviation(case, node)
    else:
        counts[RESPONSE + np.uint32(case.y)] += case.weight


@inline
def weigh(rows: Rows, settings: Settings, totals: Array, work: Workspace) -> tuple[Node, float]:
    """Sum a node into its `totals` and `work.node`. Also gives its weight × impurity."""
    cases = rows.cases[rows.start : rows.end]
    if has_one_response(work.node):
        return _weigh_one_response(cases, settings, totals, work)
    return _weigh_classes(cases, settings.measure, totals, work)


@inline
def weigh_one_row(case: np.record, n_classes: int, totals: Array) -> None:
    """Most leaves of a full tree need no more than this."""
    totals[ROWS], totals[WEIGHT], totals[RESPONSE] = case.units, case.weight, case.y
    for k in range(n_classes):
        totals[RESPONSE + k] = case.weight * (case.y == k)


@inline
def _moments_in_lanes(cases: Array, count: int, origin: float, scatter: bool) -> tuple:
    units = weight = offset = squares = low = high = in_all_lanes(0.0)
    for first in range(0, count, LANES):
        mass, y, own_units, _ = across_quads(cases, first, 1)
        own = y - origin
        units, weight, offset = units + own_units, weight + mass, offset + mass * own
        if scatter:
            squares, low, high = squares + mass * own * own, lesser(own, low), greater(own, high)
    sums = total(units), total(weight), total(offset), total(squares)
    return (*sums, -largest(0.0 - low), largest(high))


@inline
def _moments(cases: Array, origin: float, scatter: bool) -> tuple:
    """Units, Σw and Σw(y − origin). With `scatter`, also Σw(y − origin)² and the extremes."""
    units = weight = offset = squares = low = high = 0.0
    whole = len(cases) // LANES * LANES if len(cases) >= _MANY_ROWS else 0
    if whole:
        units, weight, offset, squares, low, high = _moments_in_lanes(cases, whole, origin, scatter)
    for i in range(np.uint64(whole), np.uint64(len(cases))):
        own, mass = cases[i].y - origin, cases[i].weight
        units, weight, offset = units + cases[i].units, weight + mass, offset + mass * own
        if scatter:
            squares, low, high = squares + mass * own * own, min(low, own), max(high, own)
    return units, weight, offset, squares, low, high


@inline
def _weigh_one_response(
    cases: Array, settings: Settings, totals: Array, work: Workspace
) -> tuple[Node, float]:
    """Sum about the first row, so that a mean far from zero costs no precision."""
    first, counts = cases[0].y, work.node
    if settings.n_classes == 2:
        units, weight, offset, squares, low, high = _moments(cases, first, False)
        low, high = -first, 1 - first
    else:
        units, weight, offset, squares, low, high = _moments(cases, first, True)
    shift, scale = offset / weight, settings.measure.scale[0]
    totals[ROWS], totals[WEIGHT] = counts[ROWS], counts[WEIGHT] = units, weight
    counts[RESPONSE] = 0.0
    if settings.n_classes == 2:
        same, other = max(weight - abs(offset), 0.0), abs(offset)
        totals[RESPONSE + np.uint32(first)], totals[RESPONSE + np.uint32(1 - first)] = same, other
        squares = same * other / weight
    else:
        totals[RESPONSE] = first + shift if settings.n_classes == 0 else weight
        squares -= offset * shift
        if squares < _CANCELLED * offset * shift:
            squares = 0.0
            for i in range(len(cases)):
                squares += cases[i].weight * (cases[i].y - first - shift) ** 2
    mean = first, shift, max(high - shift, shift - low)
    return Node(units, weight, 1, scale, *mean, work.response_of, work.shares), scale * squares


@inline
def _sum_classes(cases: Array, sums: Array) -> float:
    """Fill a table with each class's weight, and return the units. A few fit in a register."""
    units, few = 0.0, in_all_lanes(0.0)
    if len(sums) == LANES:
        for i in range(len(cases)):
            few += load(_INDICATORS, int(cases[i].y)) * cases[i].weight
            units += cases[i].units
        store(sums, 0, few)
        return units
    for part in range(len(sums) // LANES):
        store(sums, part, 0.0)
    for i in range(len(cases)):
        sums[np.uint32(cases[i].y)] += cases[i].weight
        units += cases[i].units
    return units


@inline
def _weigh_classes(
    cases: Array, measure: Measure, totals: Array, work: Workspace
) -> tuple[Node, float]:
    counts, sums, shares = work.node, work.class_sums, work.shares
    units, weight, impurity, present = _sum_classes(cases, sums), 0.0, 0.0, np.uint64(0)
    for k in range(len(counts) - RESPONSE):
        totals[RESPONSE + k] = counts[RESPONSE + k] = sums[k]
    for part in range(len(sums) // LANES):
        bits = load(sums, part) > 0.0
        while bits:
            at, bits = np.uint64(part * LANES + lowest_bit(bits)), bits & bits - 1
            work.response_of[at], work.class_of[present], shares[present] = present, at, sums[at]
            weight, present = weight + sums[at], present + np.uint64(1)
    totals[ROWS], totals[WEIGHT] = counts[ROWS], counts[WEIGHT] = units, weight
    for j in range(signed(present) if present > 1 else 0):
        own, shares[j] = shares[j], shares[j] / weight
        impurity += own * (-np.log2(shares[j]) if measure.entropy else 1 - shares[j])
    responses, scale, gap = signed(present), measure.scale[0], work.class_of[1] - work.class_of[0]
    if present == 2 and not measure.entropy:  # Gini is twice the variance of an indicator
        responses, scale = 1, 2 * scale / (gap * gap)
    mean = work.class_of[0], gap * shares[1], gap * max(shares[0], shares[1])
    return Node(units, weight, responses, scale, *mean, work.response_of, shares), impurity
