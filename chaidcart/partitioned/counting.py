"""The `RowSource` of rows in partitions: one pass counts a whole level of the tree.

A pass carries the splits above the nodes that it asks about, and each partition sorts its rows by
them afresh. Workers thus hold nothing that changes, and Dask may repeat any task anywhere.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.partitioned.coding import Coded, PackedRows
from chaidcart.partitioned.partitions import Partitions, add_each
from chaidcart.stats.independence import ROWS, WEIGHT, merge_rows
from chaidcart.tree.counting import Layout
from chaidcart.tree.levelwise import PASS_CELLS

#: The arguments of `RowSource.divide`.
Division = tuple[int, int, Array, range]

#: Gives an array or a list over the nodes asked about, from one partition's rows.
Measure = Callable[[PackedRows, list[int], list[float]], Any]


class PartitionedRows:
    """The rows of one growing tree, whose nodes above `max_depth` are likely to be counted.

    `also(rows, nodes, centres)` gives something more for each node counted, which adds across
    partitions. The sums are left in `extra`.
    """

    def __init__(
        self, coded: Partitions, layout: Layout, max_depth: int, also: Measure | None = None
    ) -> None:
        self.coded, self.layout, self.max_depth, self.also = coded, layout, max_depth, also
        self.extra: dict[int, Any] = {}
        self._parent: dict[int, int] = {}
        self._depth = {0: 0}
        self._divisions: dict[int, Division] = {}
        self._ahead: dict[tuple[int, float], Array] = {}
        self._last: dict[int, Array] = {}

    def layout_at(self, node: int) -> Layout:
        return self.layout

    def divide(self, node: int, variable: int, branch: Array, children: range) -> None:
        self._divisions[node] = node, variable, branch.copy(), children
        for child in children:
            self._parent[child], self._depth[child] = node, self._depth[node] + 1

    def count(self, nodes: list[int], centres: list[float]) -> Array:
        wanted = list(zip(nodes, centres, strict=True))
        if not all(key in self._ahead for key in wanted):
            self._count_ahead(nodes, centres)
        return np.array([self._ahead.pop(key) for key in wanted])

    def total(self, nodes: list[int], centres: list[float]) -> Array:
        """Totals are asked for just before counts, so one pass takes both if they fit."""
        cells = len(nodes) * len(self.layout.low) * self.layout.width
        uncentred = (nodes, centres) == ([0], [0.0])
        if uncentred or cells > PASS_CELLS or self._depth[nodes[0]] >= self.max_depth:
            return np.array(self._measure(nodes, centres, [PackedRows.total])[0])
        return np.array(self._count_ahead(nodes, centres, PackedRows.total)[0])

    def _count_ahead(self, nodes: list[int], centres: list[float], *more: Measure) -> list[Any]:
        keys, implied = list(zip(nodes, centres, strict=True)), self._implied(nodes)
        nodes, centres = map(
            list, zip(*(key for key in keys if key[0] not in implied), strict=True)
        )
        measures = [PackedRows.count, *more, *([self.also] if self.also else [])]
        counts, *others = self._measure(nodes, centres, measures)
        counted = dict(zip(nodes, counts, strict=True))
        for node in implied:
            parent, _, _, children = self._divisions[self._parent[node]]
            counted[node] = self._last[parent] - sum(counted[c] for c in children if c != node)
        self._last, self._ahead = counted, {key: counted[key[0]] for key in keys}
        if self.also:
            self.extra = dict(zip(nodes, others.pop(), strict=True))
        return others

    def _implied(self, nodes: list[int]) -> set[int]:
        """Each largest child whose counts are exactly its parent's less its siblings'."""
        implied: set[int] = set()
        if self.also or self.layout.schema.target.classes is None:
            return implied
        asked = set(nodes)
        for parent in self._last.keys() & {self._parent.get(node) for node in nodes}:
            (_, variable, branch, children), counts = self._divisions[parent], self._last[parent]
            unweighted = (counts[:, ROWS] == counts[:, WEIGHT]).all() and not (counts % 1).any()
            if unweighted and asked.issuperset(children):
                sizes = merge_rows(counts[self.layout.span(variable)], branch)[:, ROWS]
                implied.add(children[sizes.argmax()])
        return implied

    def _measure(self, nodes: list[int], centres: list[float], measures: list[Measure]) -> Any:
        """One pass: each of the measures of these nodes, summed over the partitions."""
        above: set[int] = set()
        for node in nodes:
            while node and (node := self._parent[node]) not in above:
                above.add(node)
        divisions = [self._divisions[node] for node in sorted(above)]
        visit = partial(_visit, self.layout, divisions, nodes, centres, measures)
        return self.coded.map(visit).reduce(_add_measures)


def _add_measures(first: list[Any], second: list[Any]) -> list[Any]:
    pairs = zip(first, second, strict=True)
    return [add_each(a, b) if isinstance(a, list) else a + b for a, b in pairs]


def _visit(
    layout: Layout,
    divisions: list[Division],
    nodes: list[int],
    centres: list[float],
    measures: list[Measure],
    part: Coded,
) -> list[Any]:
    rows = PackedRows(part, layout)
    for division in divisions:
        rows.divide(*division)
    return [measure(rows, nodes, centres) for measure in measures]
