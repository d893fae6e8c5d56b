"""Fetching and summing the rows of a node."""

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.state import Node, Rows, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import inline, lean, signed
from chaidcart.tree.candidates import clear
from chaidcart.tree.gain import RESPONSE, ROWS, WEIGHT, Measure

#: A node with under one row in this many is read faster row by row than column by column.
_SCATTERED = 12

#: A sum of squares under this share of what was subtracted from it is summed again.
_CANCELLED = 1e-3


@lean
def fill_cases(
    cases: Array, rows: Array, units: Array, mass: Array, y: Array, factor: Array
) -> None:
    """Fetch these rows' units, weight and target. A class's weight is multiplied by its factor."""
    for i in range(len(rows)):
        case, row = cases[i], np.uint64(rows[i])
        case.row, case.units, case.y = row, units[row], y[row]
        case.weight = mass[row] * factor[int(y[row])] if len(factor) > 1 else mass[row]


@inline
def rows_of(coded: Coded, sample: Sample, record: np.record) -> Rows:
    start, end, even = np.uint32(record.start), np.uint32(record.end), record.depth & 1
    codes = coded.by_row if (end - start) * _SCATTERED < coded.n_rows else coded.by_variable
    cases, centred = sample.cases[even], sample.centred[1 - even, start:]
    return Rows(signed(start), signed(end), cases, centred, sample.orders, sample.position, codes)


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
def _moments(cases: Array, origin: float, spread: bool) -> tuple:
    """Units, Σw and Σw(y − origin). With `spread`, also Σw(y − origin)² and the extremes."""
    units = weight = offset = squares = low = high = 0.0
    for i in range(len(cases)):
        own, mass = cases[i].y - origin, cases[i].weight
        units, weight, offset = units + cases[i].units, weight + mass, offset + mass * own
        if spread:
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
def _weigh_classes(
    cases: Array, measure: Measure, totals: Array, work: Workspace
) -> tuple[Node, float]:
    counts, shares = work.node, work.shares
    clear(counts)
    units = weight = impurity = 0.0
    for i in range(len(cases)):
        units += cases[i].units
        counts[RESPONSE + np.uint32(cases[i].y)] += cases[i].weight
    present = np.uint64(0)
    for k in range(len(counts) - RESPONSE):
        totals[RESPONSE + k] = shares[present] = own = counts[RESPONSE + k]
        work.response_of[k], work.class_of[present], weight = present, k, weight + own
        present += np.uint64(own > 0)
    totals[ROWS], totals[WEIGHT] = counts[ROWS], counts[WEIGHT] = units, weight
    for k in range(signed(present) if present > 1 else 0):
        own, shares[k] = shares[k], shares[k] / weight
        impurity += own * (-np.log2(shares[k]) if measure.entropy else 1 - shares[k])
    responses, scale, gap = signed(present), measure.scale[0], work.class_of[1] - work.class_of[0]
    if present == 2 and not measure.entropy:  # Gini is twice the variance of an indicator
        responses, scale = 1, 2 * scale / (gap * gap)
    mean = work.class_of[0], gap * shares[1], gap * max(shares[0], shares[1])
    return Node(units, weight, responses, scale, *mean, work.response_of, shares), impurity
