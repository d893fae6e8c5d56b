"""The exact best cut of a variable with many values, without sorting the node.

The codes go into buckets of equal width, and the cuts between buckets are the steps. A bucket's
rows bound what any cut inside it can gain, and only the few that could hold the best are sorted.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.cart.batch import (
    ABSENT,
    ACHIEVED,
    AHEAD,
    CEILING,
    CHUNK,
    GAIN,
    LANE_MISSING,
    LEAST,
    LIMIT,
    MISSING,
    SCALE,
    STAGED,
    SUMS,
    TRIAL,
    UNITS,
    WEIGHT,
    Batch,
    Lineup,
    place_of,
)
from chaidcart.cart.codes import Codes, code_at
from chaidcart.cart.rows import deviation
from chaidcart.cart.sorting import code_of, position_of, sort_key, sort_keys
from chaidcart.cart.state import NONE, Node, Rows
from chaidcart.cart.steps import magnitude, step_gain, summed
from chaidcart.data.schema import Array
from chaidcart.jit import inline, signed, spliced
from chaidcart.lanes import (
    LANES,
    Lanes,
    across_quads,
    add_to,
    greater,
    in_all_lanes,
    largest,
    lesser,
    load,
    load_quad,
    pick,
    quad,
    store,
    where,
)
from chaidcart.machine import lowest_bit, prefetch
from chaidcart.tree.gain import TIE, Measure, beats

_MOST_BUCKETS = 8192

_HALVES = np.array([[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]])


class Grid(NamedTuple):
    """A code's bucket is (code − least) × scale. One more bucket holds the missing values."""

    size: int
    least: Lanes
    scale: Lanes


@inline
def bucket_count(n_rows: int, every_lane: bool) -> int:
    """Enough that a bucket's bound is tight beside the gains of noise, which grow as √n.

    More pay where `every_lane` is refined, and not just those that might win.
    """
    return min(int((5 if every_lane else 3) * np.sqrt(n_rows)), n_rows, _MOST_BUCKETS)


@inline
def _quads_per_bucket(responses: int) -> int:
    """One response has its units, weight, sum and Σ|deviation|. Classes have two to a quad."""
    return (responses + 1) >> 1


@inline
def _quads_per_lane(count: int, node: Node) -> int:
    """With a bucket more for missing values, and made even."""
    return ((count + 1) * _quads_per_bucket(node.responses) + 1) & ~1


@inline
def first_cell(lane: int, bucket: int, count: int, node: Node) -> int:
    """Where in `Batch.cells` one of a lane's `count` buckets starts."""
    return lane * _quads_per_lane(count, node) + bucket * _quads_per_bucket(node.responses)


@inline
def open_buckets(count: int, lanes: int, node: Node, batch: Batch) -> None:
    pairs = _quads_per_lane(count, node) // 2
    while lanes:
        first, lanes = lowest_bit(lanes) * pairs, lanes & lanes - 1
        for pair in range(first, first + pairs):
            store(batch.cells, pair, 0.0)


@inline
def add_to_buckets(
    grid: Grid, noting: bool, rows: Rows, lanes: int, node: Node, batch: Batch
) -> None:
    """Add a node's rows. If `noting`, `batch.buckets` keeps where each went.

    A chunk's buckets are all found before any is added to, so no addition waits for its address.
    """
    store(batch.lanes, LEAST, grid.least)
    store(batch.lanes, SCALE, grid.scale)
    first, size, per_lane = 0, rows.end - rows.start, _quads_per_lane(grid.size, node)
    while first < size:
        length, noted = min(CHUNK, size - first), first * noting
        _find_buckets(rows.start + first, length, noted, grid.size, rows, lanes, batch)
        _note_terms(rows.cases[np.uint64(rows.start + first) :], length, node, batch)
        # With its flag constant, each call compiles to a loop of its own.
        if node.responses == 1:
            _add_chunk(lanes, length, (noted, per_lane, 0), batch)
        else:
            per_bucket = max(_quads_per_bucket(node.responses), 1)  # so it is known not to be 0
            _add_chunk(lanes, length, (noted, per_lane, per_bucket), batch)
        first += length


@inline
def _four_places(rows: Rows, at: int) -> tuple:
    return (
        place_of(rows, at),
        place_of(rows, at + 1),
        place_of(rows, at + 2),
        place_of(rows, at + 3),
    )


@inline
def _ask_ahead(rows: Rows, at: int, batch: Batch) -> None:
    """Bring later cases into the cache and, in a large node that is read by row, their codes."""
    codes = rows.codes
    for k in range(0, LANES, 2):
        prefetch(rows.cases, at + 3 * AHEAD + k)
    if codes.row_step > codes.column_step and rows.end - rows.start > STAGED:
        for k in range(LANES):
            later = place_of(rows, at + AHEAD + k)
            prefetch(codes.data, later + batch.offsets[0])
            prefetch(codes.data, later + batch.offsets[LANES - 1])


@inline
def _find_buckets(
    start: int, length: int, noted: int, count: int, rows: Rows, lanes: int, batch: Batch
) -> None:
    """Here a vector holds one variable of several rows, so idle lanes cost nothing."""
    codes = rows.codes
    for first in range(0, length, LANES):
        at, waiting = start + first, lanes
        _ask_ahead(rows, at, batch)
        places = _four_places(rows, at) + _four_places(rows, at + 4)
        later = place_of(rows, at + 2 * AHEAD)
        while waiting:
            lane, waiting = np.uint64(lowest_bit(waiting)), waiting & waiting - 1
            prefetch(codes.data, batch.offsets[lane] + later)
            values = pick(codes.data, batch.offsets[lane], places, codes.mask)
            inside = (values - batch.lanes[LEAST, lane]) * batch.lanes[SCALE, lane]
            inside = lesser(greater(inside, 0.0), count - 1.0)  # the end buckets take any outliers
            found = where(values < batch.lanes[ABSENT, lane], inside, count)
            store(batch.buckets[lane], (noted + first) // LANES, found)


@inline
def _note_terms(cases: Array, length: int, node: Node, batch: Batch) -> None:
    """The quad that each row adds, and to which part of a bucket."""
    for i in range(length):
        case = cases[i]
        units, weight = case.units, case.weight
        if node.responses == 1:
            own = deviation(case, node)
            store(batch.terms, i, quad(units, weight, own, abs(own)))
        else:
            k = signed(node.response_of[np.uint32(case.y)])
            store(batch.terms, i, quad(units, weight, units, weight) * load_quad(_HALVES, k & 1))
            batch.parts[i] = k >> 1


@inline
def _add_chunk(lanes: int, length: int, layout: tuple, batch: Batch) -> None:
    """Four lanes are taken together where they are all in use."""
    while lanes:
        lane = lowest_bit(lanes)
        if lanes >> lane & 0b1111 == 0b1111:
            lanes ^= 0b1111 << lane
            for i in range(length):
                row = i, load_quad(batch.terms, i), layout
                _add_to_bucket(lane, row, batch)
                _add_to_bucket(lane + 1, row, batch)
                _add_to_bucket(lane + 2, row, batch)
                _add_to_bucket(lane + 3, row, batch)
        else:
            lanes ^= 1 << lane
            for i in range(length):
                _add_to_bucket(lane, (i, load_quad(batch.terms, i), layout), batch)


@inline
def _add_to_bucket(lane: int, row: tuple, batch: Batch) -> None:
    """`per_bucket` is 0 for one response, whose rows have no part to look up."""
    i, terms, (noted, per_lane, per_bucket) = row
    bucket = np.uint32(batch.buckets[np.uint64(lane), np.uint64(noted + i)])
    cell = bucket * per_bucket + batch.parts[np.uint64(i)] if per_bucket else signed(bucket)
    add_to(batch.cells, lane * per_lane + cell, terms)


@inline
def buckets_to_steps(count: int, least: Lanes, node: Node, batch: Batch) -> None:
    """Cumulate the buckets. For one response, CEILING is left with its bucket's Σ|deviation|."""
    per_lane, per_bucket = _quads_per_lane(count, node), _quads_per_bucket(node.responses)
    units = weight = response = in_all_lanes(0.0)
    for b in range(count):
        before, step = batch.steps[b], batch.steps[b + 1]
        if node.responses == 1:
            own = across_quads(batch.cells, b, per_lane)
            units, weight, response = units + own[0], weight + own[1], response + own[2]
            store(step, SUMS, response)
            store(step, CEILING, own[3])
        else:
            for part in range(per_bucket):
                own, k = across_quads(batch.cells, b * per_bucket + part, per_lane), SUMS + 2 * part
                units, weight = units + (own[0] + own[2]), weight + (own[1] + own[3])
                store(step, k, load(before, k) + own[1])
                store(step, k + 1, load(before, k + 1) + own[3])
        store(step, LIMIT, least + b)
        store(step, UNITS, units)
        store(step, WEIGHT, weight)


@inline
def bound_buckets(
    count: int, any_missing: bool, node: Node, measure: Measure, batch: Batch
) -> Lanes:
    """Set each step's CEILING, which covers its bucket and both its edges. Returns the highest."""
    highest = in_all_lanes(0.0)
    for b in range(count):
        before, step = batch.steps[b], batch.steps[b + 1]
        ceiling = magnitude(load(step, GAIN))
        for joined in range(1 + any_missing):
            bound = _bound(before, step, joined > 0, batch.spare[MISSING], node, measure)
            ceiling = greater(bound, ceiling)
        store(step, CEILING, ceiling)
        highest = greater(ceiling, highest)
    return highest


@inline
def _bound(
    before: Array, step: Array, joined: bool, missing: Array, node: Node, measure: Measure
) -> Lanes:
    """A cut gains Σ excess² / W_left + excess² / W_right, and each W is least at an edge.

    Inside a bucket, a response's excess lies within half its Σ|deviation| of the mean of the
    excesses at the edges, and excess / W is a mean of deviations. Entropy falls by at most
    excess² / expected, and by at most excess² / (2 · the lesser of observed and expected).
    """
    low, high = summed(before, WEIGHT, joined, missing), summed(step, WEIGHT, joined, missing)
    rest = node.weight - high
    per_left, per_right = 1.0 / greater(low, 0.0), 1.0 / greater(rest, 0.0)
    bound = in_all_lanes(0.0)
    for k in range(node.responses):
        start, end = (
            summed(before, SUMS + k, joined, missing),
            summed(step, SUMS + k, joined, missing),
        )
        middle, swing, reach, share = start + end, load(step, CEILING), node.reach, 0.0
        if node.responses > 1:
            share = node.shares[k]
            middle -= share * (low + high)
            swing, reach = (
                (end - start) * (1 - 2 * share) + share * (high - low),
                max(share, 1 - share),
            )
        excess = (magnitude(middle) + swing) * 0.5
        left, right = excess * per_left, excess * per_right
        if measure.entropy:
            left /= greater(2.0 * lesser(start * per_left, share), share)
            right /= greater(2.0 * lesser((share * node.weight - end) * per_right, share), share)
            reach /= share
        bound += excess * (lesser(left, reach) + lesser(right, reach))
    return bound * node.scale


@spliced
def _sort_promising(
    codes: Codes,
    lane: int,
    count: int,
    bar: float,
    rows: Rows,
    batch: Batch,
    keys: Array,
    digits: Array,
) -> Array:
    """The sorted keys of the rows whose buckets might gain `bar`."""
    promising, buckets, listed = batch.promising, batch.buckets[lane], keys[0]
    for b in range(count):
        promising[b] = batch.steps[b + 1, CEILING, lane] >= bar
    promising[count], found = False, np.uint64(0)
    for i in range(rows.end - rows.start):
        listed[found] = i
        found += promising[buckets[i]]
    for j in range(found):
        listed[j] = sort_key(
            code_at(codes, rows.cases[listed[j] + np.uint64(rows.start)].row), listed[j]
        )
    return sort_keys(keys, signed(found), digits)


@inline
def refine(
    codes: Codes,
    lane: int,
    count: int,
    bar: float,
    lineup: Lineup,
    rows: Rows,
    node: Node,
    measure: Measure,
    batch: Batch,
    keys: Array,
    digits: Array,
) -> tuple[float, int, int]:
    """Try every cut in a lane's promising buckets, LANES cuts at a time.

    Returns the best signed gain, and the positions of the rows next to its cut or NONE. It may
    fall short of `bar`, since sums taken in another order round differently.
    """
    order = _sort_promising(codes, lane, count, bar, rows, batch, keys, digits)
    trial, missing = batch.spare[TRIAL], batch.spare[LANE_MISSING]
    for k in range(UNITS, SUMS + node.responses if lineup.any_missing else 0):
        store(missing, k, batch.spare[MISSING, k, lane])
    units = weight = response = best = 0.0
    bucket, filled, chosen = NONE, np.uint64(0), NONE
    for j in range(len(order)):
        i, later = position_of(order[j]), position_of(order[min(j + AHEAD, len(order) - 1)])
        prefetch(rows.cases, later + np.uint64(rows.start))
        prefetch(batch.buckets[lane], later)
        case = rows.cases[i + np.uint64(rows.start)]
        same, bucket = batch.buckets[lane, i] == bucket, signed(batch.buckets[lane, i])
        edge = batch.steps[np.uint64(bucket)]
        trial[UNITS, filled] = units = (units if same else edge[UNITS, lane]) + case.units
        trial[WEIGHT, filled] = weight = (weight if same else edge[WEIGHT, lane]) + case.weight
        if node.responses == 1:
            response = (response if same else edge[SUMS, lane]) + deviation(case, node)
            trial[SUMS, filled] = response
        else:  # a class's sum is carried in all the lanes that are still to be filled
            unfilled = -1 << signed(filled)
            for k in range(SUMS, SUMS if same else SUMS + node.responses):
                store(trial, k, where(unfilled, edge[k, lane], load(trial, k)))
            own = SUMS + node.response_of[np.uint32(case.y)]
            add_to(trial, own, where(unfilled, case.weight, 0.0))
        trial[LIMIT, filled], ended = j, j + 1 == len(order)
        filled += np.uint64(ended or code_of(order[j + 1]) != code_of(order[j]))
        if filled == LANES or ended:
            gains = step_gain(trial, lineup.any_missing, missing, node, measure)
            gains = where((1 << signed(filled)) - 1, gains, 0.0)
            top, filled = largest(magnitude(gains)), np.uint64(0)
            if beats(top, abs(best)):
                store(trial, GAIN, gains)
                first = lowest_bit(magnitude(gains) >= top * (1 - TIE))
                best, chosen = trial[GAIN, first], int(trial[LIMIT, first])
            for k in range(SUMS, SUMS + node.responses if node.responses > 1 else SUMS):
                store(trial, k, trial[k, LANES - 1])
    if chosen == NONE or max(abs(best), batch.lanes[ACHIEVED, lane]) < bar:
        return 0.0, NONE, NONE
    below = signed(position_of(order[chosen]))
    above = signed(position_of(order[chosen + 1])) if chosen + 1 < len(order) else NONE
    return best, below, _next_row(codes, lane, count, below, above, rows, batch)


@inline
def _next_row(
    codes: Codes, lane: int, count: int, below: int, above: int, rows: Rows, batch: Batch
) -> int:
    """The row that follows a cut: `above`, unless a bucket between them was not sorted.

    A bucket's bound covers its lower edge, so only rounding can leave out such a bucket.
    """
    buckets = batch.buckets[lane]
    own, other = signed(buckets[below]), count if above == NONE else signed(buckets[above])
    if batch.steps[other, UNITS, lane] <= batch.steps[own + 1, UNITS, lane]:
        return above
    least = -1
    for i in range(rows.end - rows.start):
        code = code_at(codes, rows.cases[rows.start + i].row)
        if own < buckets[i] < other and (least < 0 or code < least):
            least, above = code, i
    return above
