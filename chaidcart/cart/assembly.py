"""Turning what the kernels grew into a Tree."""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.cart.coding import Coded, Values
from chaidcart.cart.measure import Criterion
from chaidcart.cart.state import NONE, Grown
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


class Nodes(NamedTuple):
    """A tree's nodes in their final order. A forest keeps these arrays, so none shares its room."""

    n_children: Array
    fallback: Array
    stopped: Array
    n: Array
    weight: Array
    value: Array
    #: Weight × impurity.
    impurity: Array
    #: Positions in `Grown.splits`: the primary split and, if wanted, the two other ranges.
    primary: Array
    ranges: Array


class Splits(NamedTuple):
    """The splits and levels of a Grown, which are kept longer than its nodes."""

    records: Array
    levels: Array


@brisk
def _breadth_first(grown: Grown, order: Array, into: Nodes, classify: bool) -> int:
    """Copy out the nodes that the root leads to. Returns their number."""
    nodes, totals, one = grown.nodes, grown.totals, np.uint64(1)
    order[0], count, i = 0, one, np.uint64(0)
    while i < count:
        ahead = order[min(i + np.uint64(_AHEAD), count - one)]
        for k in range(2):  # a record may lie across two cache lines
            prefetch(nodes, ahead + k)
            prefetch(totals, (ahead + k) * totals.shape[1])
        node, own = nodes[order[i]], totals[order[i]]
        into.n_children[i] = n_children = 2 * (node.child != NONE)
        order[count], order[count + one] = node.child, node.child + 1
        into.fallback[i], into.stopped[i] = node.fallback, node.stopped
        into.primary[i] = node.primary if n_children else NONE
        if len(into.ranges):
            into.ranges[i, 0], into.ranges[i, 1] = node.first_surrogate, node.last_surrogate
            into.ranges[i, 2], into.ranges[i, 3] = node.first_offer, node.last_offer
        into.weight[i], into.n[i], into.impurity[i] = own[WEIGHT], own[ROWS], node.impurity
        whole = own[WEIGHT] if classify else 1.0
        for k in range(into.value.shape[1]):
            into.value[i, k] = own[RESPONSE + k] / whole
        count, i = count + np.uint64(n_children), i + one
    return signed(count)


@brisk
def _list_splits(nodes: Nodes, offers: bool, first: Array, listed: Array) -> int:
    """List each node's offers, or else its primary and surrogates. Returns their number."""
    count, column = np.uint64(0), np.uint64(2 * offers)
    first[0] = 0
    for i in range(len(nodes.primary)):
        listed[count] = primary = nodes.primary[i]
        count += np.uint64((primary != NONE) & (not offers))
        if len(nodes.ranges):
            for s in range(nodes.ranges[i, column], nodes.ranges[i, column + np.uint64(1)]):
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

    def nodes(self, grown: Grown, detailed: bool, unweighted: bool) -> Nodes:
        room, n_classes = len(grown.nodes), self.criterion.n_classes
        n = np.empty(room)
        nodes = Nodes(
            *(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.uint8)),
            n=n,
            weight=n if unweighted else np.empty(room),  # nothing writes to a Tree's arrays
            value=np.empty((room, max(n_classes, 1))),
            impurity=np.empty(room),
            primary=np.empty(room, np.int32),
            ranges=np.empty((room * (detailed or self.surrogates), 4), np.int32),
        )
        size = _breadth_first(grown, np.empty(room + 2, np.uint32), nodes, n_classes > 0)
        return Nodes._make(part[:size] for part in nodes)

    def tree(self, nodes: Nodes, made: Splits, detailed: bool, pool: Pool) -> Tree:
        """`detailed` adds candidates and gaps."""
        weight, value = nodes.weight, nodes.value
        if self.criterion.n_classes:
            weight, value = self.criterion.weight_and_probabilities(weight, value)
        splits, measures = self._table(made, nodes, False, detailed, pool)
        inner, improvement = np.flatnonzero(nodes.n_children > 0), np.zeros(len(weight))
        if self.surrogates:
            primaries = splits.first[inner]
            improvement[inner], measures[:, primaries] = measures[0, primaries], np.nan
            splits.figures.update(agree=measures[0], adj=measures[1])
        else:
            improvement[inner] = measures[0]
            nodes.fallback[inner] = weight[2::2] > weight[1::2] * (1 + TIE)
        candidates = None
        if detailed:
            candidates, (score,) = self._table(made, nodes, True, detailed, pool)
            candidates.figures.update(improvement=score)
        return Tree(
            *(self.data.schema, nodes.n_children, splits, nodes.fallback, nodes.stopped),
            *(nodes.n, weight, value, nodes.impurity / nodes.weight, improvement),
            candidates=candidates,
            costs=self.criterion.costs,
        )

    def _table(
        self, made: Splits, nodes: Nodes, offers: bool, with_gaps: bool, pool: Pool
    ) -> tuple[SplitTable, Array]:
        first, listed = np.empty(len(nodes.n) + 1, np.int64), np.empty(len(made.records) + 1, "i4")
        size = _list_splits(nodes, offers, first, listed)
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
