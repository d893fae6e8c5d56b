"""What the steps of a batch gain, and the best of them in each lane.

These are the gains of `tree/gain.py` for a vector of cuts. A gain is negative where it is had by
sending missing values left.
"""

import math

import numpy as np

from chaidcart.cart.batch import (
    ABOVE,
    ACHIEVED,
    CUT,
    GAIN,
    LIMIT,
    MISSING,
    SIDE,
    SUMS,
    UNITS,
    WEIGHT,
    Batch,
)
from chaidcart.cart.state import Node
from chaidcart.data.schema import Array
from chaidcart.jit import inline
from chaidcart.lanes import (
    Lanes,
    binary_parts,
    greater,
    in_all_lanes,
    lesser,
    load,
    store,
    swapped,
    where,
)
from chaidcart.tree.candidates import NO_BRANCH
from chaidcart.tree.gain import LIGHTEST, TIE, Measure

_LN_2 = math.log(2)


@inline
def magnitude(lanes: Lanes) -> Lanes:
    return greater(lanes, 0.0 - lanes)


@inline
def _log(x: Lanes) -> Lanes:
    """ln x = 2 artanh((m − 1) / (m + 1)) + e ln 2 for x = m · 2^e, by its series, to 10⁻¹⁶."""
    mantissa, exponent = binary_parts(x)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = ratio * ratio, in_all_lanes(0.0)
    for k in range(10):
        series = series * square + 2 / (19 - 2 * k)
    return series * ratio + exponent * _LN_2


@inline
def summed(step: Array, k: int, joined: bool, missing: Array) -> Lanes:
    """One of a step's sums, with that of the missing values if they are `joined` to it."""
    return load(step, k) + load(missing, k) if joined else load(step, k)


@inline
def _gain(step: Array, joined: bool, missing: Array, node: Node, measure: Measure) -> Lanes:
    """0 where a side is too small."""
    units, weight = summed(step, UNITS, joined, missing), summed(step, WEIGHT, joined, missing)
    rest, gain = node.weight - weight, in_all_lanes(0.0)
    if measure.entropy:
        for k in range(2 * node.responses):
            observed, share = summed(step, SUMS + (k >> 1), joined, missing), node.shares[k >> 1]
            observed = share * node.weight - observed if k & 1 else observed
            expected = share * (rest if k & 1 else weight)
            gain += where(observed > 0.0, observed * _log(observed / expected), 0.0)
        gain *= node.scale
    else:
        if node.responses == 1:
            excess = summed(step, SUMS, joined, missing)
            gain = excess * excess
        else:
            for k in range(node.responses):
                excess = summed(step, SUMS + k, joined, missing) - node.shares[k] * weight
                gain += excess * excess
        gain = gain / (weight * rest) * (node.scale * node.weight)
    permitted = lesser(units, node.units - units) >= measure.min_rows
    return where(permitted & (lesser(weight, rest) > LIGHTEST * node.weight), gain, 0.0)


@inline
def step_gain(
    step: Array, any_missing: bool, missing: Array, node: Node, measure: Measure
) -> Lanes:
    """With missing values on their better side, which is the right on a tie."""
    gain = _gain(step, False, missing, node, measure)
    if any_missing:
        other = _gain(step, True, missing, node, measure)
        gain = where((other > gain * (1 + TIE)) & (load(step, UNITS) > 0.0), 0.0 - other, gain)
    return gain


@inline
def score_steps(
    n_steps: int, any_missing: bool, node: Node, measure: Measure, batch: Batch
) -> None:
    """Fill in each step's GAIN, and ACHIEVED. With `any_missing`, the last has all other rows."""
    missing, present, best = (
        batch.spare[MISSING],
        batch.steps[np.uint64(n_steps)],
        in_all_lanes(0.0),
    )
    if any_missing:
        store(missing, UNITS, node.units - load(present, UNITS))
        occur = load(missing, UNITS) > 0.0  # or else the differences are rounding error
        store(missing, WEIGHT, where(occur, node.weight - load(present, WEIGHT), 0.0))
        for k in range(node.responses):
            total = 0.0 if node.responses == 1 else node.shares[k] * node.weight
            store(missing, SUMS + k, where(occur, total - load(present, SUMS + k), 0.0))
    for s in range(n_steps):
        step = batch.steps[s + 1]
        gain = step_gain(step, any_missing, missing, node, measure)
        store(step, GAIN, gain)
        best = greater(magnitude(gain), best)
    store(batch.lanes, ACHIEVED, best)


@inline
def missing_side(gain: Lanes, any_missing: bool, missing: Array) -> Lanes:
    side = where(gain < 0.0, 0.0, 1.0)
    return where((load(missing, UNITS) > 0.0) if any_missing else 0, side, NO_BRANCH)


@inline
def choose_steps(n_steps: int, any_missing: bool, folded: bool, most: Lanes, batch: Batch) -> None:
    """Find each lane's lowest CUT of those that tie for best, and the code that is next ABOVE it.

    The steps may be in any order. Without missing values, they may leave out the `most`.
    """
    bar = load(batch.lanes, ACHIEVED) * (1 - TIE)
    cut = units = in_all_lanes(np.inf)
    for s in range(n_steps):
        step = batch.steps[s + 1]
        tied = magnitude(load(step, GAIN)) >= bar
        cut = lesser(where(tied, load(step, LIMIT), np.inf), cut)
        units = lesser(where(tied, load(step, UNITS), np.inf), units)
    if folded:
        cut, units = lesser(swapped(cut), cut), lesser(swapped(units), units)
    above, gain = in_all_lanes(np.inf) if any_missing else most, in_all_lanes(0.0)
    for s in range(n_steps):
        step = batch.steps[s + 1]
        above = lesser(where(load(step, UNITS) > units, load(step, LIMIT), np.inf), above)
        if any_missing:
            at_cut = (load(step, LIMIT) >= cut) & (load(step, LIMIT) <= cut)
            gain = lesser(where(at_cut, load(step, GAIN), 0.0), gain)
    if folded:
        above, gain = lesser(swapped(above), above), lesser(swapped(gain), gain)
    store(batch.lanes, CUT, cut)
    store(batch.lanes, ABOVE, above)
    store(batch.lanes, SIDE, missing_side(gain, any_missing, batch.spare[MISSING]))
