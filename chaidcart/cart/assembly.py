"""Turning what the kernels grew into a Tree."""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.cart.coding import Coded, Values
from chaidcart.cart.measure import Criterion
from chaidcart.cart.state import FIRST_OFFER, FIRST_SURROGATE, NONE
from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array
from chaidcart.jit import brisk, inline, jit, signed
from chaidcart.machine import prefetch
from chaidcart.threads import Pool, even_slices
from chaidcart.tree.gain import RESPONSE, ROWS, TIE, WEIGHT
from chaidcart.tree.split import SplitTable
from chaidcart.tree.tree import Tree

#: Nodes grew depth first, so reading them breadth first jumps about. It fetches this far ahead.
_AHEAD = 32

#: Values are looked up in blocks that stay in the cache, yet repay a call for each variable.
_CACHED_CUTS, _CUTS_PER_VARIABLE = 30_000, 1000


@inline
def _midpoint(below: float, above: float) -> float:
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@jit
def midpoints(below: Array, above: Array) -> Array:
    """Cuts halfway between neighbouring values, and never as high as the upper one."""
    cuts = np.empty(len(below))
    for i in range(len(cuts)):
        cuts[i] = _midpoint(below[i], above[i])
    return cuts


class Shape(NamedTuple):
    """A tree's nodes in their final order. A forest keeps these arrays, so none shares its room."""

    #: Each node's position in `Grown.nodes`, and its primary split's in `Grown.splits`.
    order: Array
    primary: Array
    n_children: Array
    fallback: Array
    stopped: Array
    #: Weight × impurity.
    impurity: Array


class Sums(NamedTuple):
    """The nodes' units, their weight in the impurity, and their class shares or mean."""

    n: Array
    weight: Array
    value: Array


class Splits(NamedTuple):
    """The parts of a Grown that describe its splits."""

    ranges: Array
    records: Array
    levels: Array


class Tables(NamedTuple):
    splits: SplitTable
    #: The gain of each inner node's primary split.
    gains: Array
    candidates: SplitTable | None


def shape_of(nodes: Array) -> Shape:
    kinds = np.uint32, np.int32, np.int32, np.int32, np.uint8, np.float64
    shape = Shape._make(np.empty(len(nodes) + 2, kind) for kind in kinds)
    size = _breadth_first(nodes, shape)
    return Shape._make(part[:size] for part in shape)


@brisk
def _breadth_first(nodes: Array, into: Shape) -> int:
    """Copy out the nodes that the root leads to. Returns their number."""
    order, one = into.order, np.uint64(1)
    order[0], count, i = 0, one, np.uint64(0)
    while i < count:
        ahead = order[min(i + np.uint64(_AHEAD), count - one)]
        for k in range(2):  # a record may lie across two cache lines
            prefetch(nodes, ahead + k)
        node = nodes[order[i]]
        into.n_children[i] = n_children = 2 * (node.child != NONE)
        order[count], order[count + one] = node.child, node.child + 1
        into.fallback[i], into.stopped[i] = node.fallback, node.stopped
        into.primary[i], into.impurity[i] = node.primary if n_children else NONE, node.impurity
        count, i = count + np.uint64(n_children), i + one
    return signed(count)


@brisk
def _copy_totals(totals: Array, order: Array, into: Sums, classify: bool) -> None:
    for i in range(len(order)):
        for k in range(2):
            prefetch(totals, (order[min(i + _AHEAD, len(order) - 1)] + k) * totals.shape[1])
        own = totals[order[i]]
        into.weight[i], into.n[i] = own[WEIGHT], own[ROWS]
        whole = own[WEIGHT] if classify else 1.0
        for k in range(into.value.shape[1]):
            into.value[i, k] = own[RESPONSE + k] / whole


@brisk
def _list_splits(shape: Shape, ranges: Array, offers: bool, first: Array, listed: Array) -> int:
    """List each node's offers, or else its primary and surrogates. Returns their number."""
    count, kind = np.uint64(0), FIRST_OFFER if offers else FIRST_SURROGATE
    first[0] = 0
    for i in range(len(shape.primary)):
        listed[count] = primary = shape.primary[i]
        count += np.uint64((primary != NONE) & (not offers))
        if len(ranges):
            for s in range(ranges[shape.order[i], kind], ranges[shape.order[i], kind + 1]):
                listed[count] = s
                count += np.uint64(1)
        first[i + 1] = count
    return signed(count)


@inline
def _put(table: tuple, entry: int, key: float, branch: int, below: float, above: float) -> int:
    keys, branches, gaps = table
    at = np.uint64(entry)
    keys[at], branches[at] = key, branch
    if len(gaps):
        gaps[at, 0], gaps[at, 1] = below, above
    return entry + 1


@brisk
def _count_keys(splits: Array, listed: Array, nominal: Array, counts: Array) -> None:
    for s in range(len(listed)):
        for k in range(2):
            prefetch(splits, listed[min(s + _AHEAD, len(listed) - 1)] + k)
        split = splits[np.uint32(listed[s])]
        is_nominal = nominal[np.uint32(split.variable)]
        counts[s] = split.high - split.low if is_nominal else 1 + (split.cut < np.inf)


@brisk
def _copy_splits(
    made: Splits,
    listed: Array,
    block: tuple[int, int],
    nominal: Array,
    tabulated: Array,
    values: Values,
    routes: Array,
    figures: Array,
    entry: int,
    table: tuple,
    neighbours: Array,
) -> int:
    """Write a block of splits as a SplitTable's keys, branches and gaps, from `entry` on.

    For each cut that is only known to lie between two rows, `neighbours` gets its entry, its
    variable and those rows. Returns the number of such cuts.
    """
    cuts = 0
    for s in range(*block):
        for k in range(2):
            prefetch(made.records, listed[min(s + _AHEAD, len(listed) - 1)] + k)
        split = made.records[np.uint32(listed[s])]
        v = np.uint32(split.variable)
        routes[0, s], routes[1, s] = v, split.missing
        figures[0, s] = split.score
        if len(figures) > 1:
            figures[1, s] = split.adjusted
        if nominal[v]:
            for level in made.levels[split.low : split.high]:
                entry = _put(table, entry, level >> 1, level & 1, level >> 1, level >> 1)
        else:
            cut = below = above = split.cut
            if split.high != NONE and tabulated[v]:
                below = values.high[np.uint64(values.first[v] + split.low)]
                above = values.low[np.uint64(values.first[v] + split.high)]
                cut = _midpoint(below, above)
            elif split.high != NONE:
                neighbours[0, cuts], neighbours[1, cuts] = entry, v
                neighbours[2, cuts], neighbours[3, cuts] = split.low, split.high
                cuts += 1
            if cut < np.inf:
                entry = _put(table, entry, cut, split.reversed, below, above)
            entry = _put(table, entry, np.inf, (cut < np.inf) ^ split.reversed, np.inf, np.inf)
    return cuts


@brisk
def _place_cuts(entries: Array, below: Array, above: Array, keys: Array, gaps: Array) -> None:
    for i in range(len(entries)):
        keys[entries[i]] = _midpoint(below[i], above[i])
        if len(gaps):
            gaps[entries[i], 0], gaps[entries[i], 1] = below[i], above[i]


class Assembler(NamedTuple):
    """What it takes to turn codes back into values."""

    data: Dataset
    coded: Coded
    values: Values
    criterion: Criterion
    surrogates: bool

    def sums(self, shape: Shape, totals: Array, unweighted: bool) -> Sums:
        size, n_classes = len(shape.order), self.criterion.n_classes
        n = np.empty(size)
        weight = n if unweighted else np.empty(size)  # nothing writes to a Tree's arrays
        sums = Sums(n, weight, np.empty((size, max(n_classes, 1))))
        _copy_totals(totals, shape.order, sums, n_classes > 0)
        return sums

    def tables(self, shape: Shape, made: Splits, detailed: bool, pool: Pool) -> Tables:
        """`detailed` adds candidates and gaps."""
        splits, measures = self._table(made, shape, False, detailed, pool)
        gains, candidates = measures[0], None
        if self.surrogates:
            primaries = splits.first[:-1][shape.n_children > 0]
            gains, measures[:, primaries] = measures[0, primaries], np.nan
            splits.figures.update(agree=measures[0], adj=measures[1])
        if detailed:
            candidates, (score,) = self._table(made, shape, True, detailed, pool)
            candidates.figures.update(improvement=score)
        return Tables(splits, gains, candidates)

    def tree(self, shape: Shape, sums: Sums, tables: Tables) -> Tree:
        weight, value = sums.weight, sums.value
        if self.criterion.n_classes:
            weight, value = self.criterion.weight_and_probabilities(weight, value)
        inner = np.flatnonzero(shape.n_children > 0)
        if not self.surrogates:
            shape.fallback[inner] = weight[2::2] > weight[1::2] * (1 + TIE)
        improvement = np.zeros(len(weight))
        improvement[inner] = tables.gains
        return Tree(
            *(self.data.schema, shape.n_children, tables.splits, shape.fallback, shape.stopped),
            *(sums.n, weight, value, shape.impurity / sums.weight, improvement),
            candidates=tables.candidates,
            costs=self.criterion.costs,
        )

    def _table(
        self, made: Splits, shape: Shape, offers: bool, with_gaps: bool, pool: Pool
    ) -> tuple[SplitTable, Array]:
        first = np.empty(len(shape.order) + 1, np.int64)
        listed = np.empty(len(made.records) + 1, np.int32)
        size = _list_splits(shape, made.ranges, offers, first, listed)
        usable, nominal = self.data.schema.usable.astype(np.int32), self.coded.nominal
        n_blocks = math.ceil(size / max(_CACHED_CUTS, _CUTS_PER_VARIABLE * len(usable)))
        blocks, start = even_slices(size, n_blocks), np.empty(size + 1, np.int64)
        pool.map(
            lambda block: _count_keys(made.records, listed[block], nominal, start[1:][block]),
            blocks,
        )
        start[0] = 0
        room = np.cumsum(start, out=start)[-1]
        keys, branches = np.empty(room), np.empty(room, np.int32)
        gaps, routes = np.empty((room * with_gaps, 2)), np.empty((2, size), np.int32)
        figures = np.empty((1 + (self.surrogates and not offers), size))

        def write(block: slice) -> None:
            neighbours = np.empty((4, block.stop - block.start), np.int32)
            cuts = _copy_splits(
                *(made, listed[:size], (block.start, block.stop)),
                *(nominal, self.coded.tabulated, self.values),
                *(routes, figures, start[block.start], (keys, branches, gaps), neighbours),
            )
            if cuts:
                entries, variables, rows = *neighbours[:2, :cuts], neighbours[2:, :cuts]
                _place_cuts(entries, *self.data.cells(rows, usable[variables]), keys, gaps)

        pool.map(write, blocks)
        if len(usable) < len(self.data.schema.columns):
            routes[0] = usable[routes[0]]
        table = SplitTable(
            first, routes[0], routes[1], start, keys, branches, gaps if with_gaps else None
        )
        return table, figures
