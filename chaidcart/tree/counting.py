"""Rows in memory, coded as categories and counted node by node.

Each variable's counts are summed by one thread in row order, so threads never change a bit.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from chaidcart.data.bins import Bins, bin_codes, find_bins
from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array, Schema
from chaidcart.jit import amount, inline, jit, lean, signed
from chaidcart.lanes import QUAD, add_to, quad
from chaidcart.machine import aligned_zeros
from chaidcart.stats.independence import FIRST_CLASS, ROWS, SQUARES, SUM, WEIGHT
from chaidcart.threads import SMALL_JOB, Pool, even_slices
from chaidcart.tree.split import offsets

#: Variables counted in one sweep over the rows: enough that their additions overlap.
SWEEP = 10

_RUN = 512

_ABSENT = np.empty(0)


@dataclass(frozen=True, eq=False)
class Layout:
    """The categories of all variables, end to end. Each variable's last one is missing values."""

    schema: Schema
    #: Variable j has categories `start[j]` up to `start[j + 1]`.
    start: Array
    #: The smallest and largest value in each category. A level's value is its code.
    low: Array
    high: Array

    @classmethod
    def of(cls, schema: Schema, bins: dict[int, Bins], room: int = 0) -> "Layout":
        """Lay out the levels, and the `bins` of numeric variables with at least `room` for each."""
        sizes = [
            max(len(bins[j].high), room) if j in bins else 0 if c.unused else len(c.levels)
            for j, c in enumerate(schema.columns)
        ]
        start = offsets([size + 1 for size in sizes])
        low = np.arange(start[-1], dtype=np.float64) - np.repeat(start[:-1], np.diff(start))
        layout = cls(schema, start, low, low.copy())
        for j, bounds in bins.items():
            layout.place(j, bounds)
        return layout

    def place(self, variable: int, bins: Bins) -> None:
        first = self.span(variable).start
        span = slice(first, first + len(bins.high))
        self.low[span], self.high[span] = bins

    def span(self, variable: int) -> slice:
        return self._spans[variable]

    @cached_property
    def _spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.start.tolist())]

    @cached_property
    def sizes(self) -> Array:
        """Each variable's number of categories besides missing, which is also missing's code."""
        return self.start[1:] - self.start[:-1] - 1

    @cached_property
    def width(self) -> int:
        """Columns of counts: units, their weight, and class weights or a sum and squares."""
        return FIRST_CLASS + (self.schema.target.n_classes or 2)


def binned_variables(schema: Schema) -> list[int]:
    return [j for j, c in enumerate(schema.columns) if c.kind == "numeric" and not c.unused]


def code_rows(data: Dataset, layout: Layout, pool: Pool) -> Array:
    """Each row's category, as variables × rows."""
    codes = np.empty((len(layout.sizes), data.n_rows), "u1" if layout.sizes.max() < 256 else "u2")
    numeric = binned_variables(data.schema)
    levelled = sorted(set(range(len(codes))).difference(numeric))
    copiers = pool if data.n_rows > 10 * SMALL_JOB else Pool(1)
    for threads, variables in (copiers, levelled), (pool, numeric):
        threads.map(lambda j: code_column(data.columns[j], layout, j, codes[j]), variables)
    return codes


def code_column(values: Array, layout: Layout, j: int, out: Array) -> Array:
    """Write the categories of variable j's numbers or level codes into `out`, and return it."""
    column = layout.schema.columns[j]
    if column.kind == "numeric" and not column.unused:
        return bin_codes(values, layout.high[layout.span(j)][:-1], out)
    out[:] = 0 if column.unused else values
    return out


def find_layout(data: Dataset, bins: int, pool: Pool, room: int = 0) -> Layout:
    """Bin the numeric variables on all rows."""
    numeric, frequency = binned_variables(data.schema), data.design.frequency
    found = pool.map(lambda j: find_bins(data.columns[j], frequency, bins), numeric)
    return Layout.of(data.schema, dict(zip(numeric, found, strict=True)), room)


@inline
def _add_row(codes: Array, start: Array, row: int, amounts: Any, counts: Array) -> None:
    """Add to all four columns of the row's category of each variable. `counts` is contiguous."""
    for j in range(len(codes)):
        add_to(counts, start[j] + codes[j, row], amounts)


@jit
def _add_weighted(
    codes: Array, start: Array, rows: Array, y: Array, units: Array, mass: Array, counts: Array
) -> None:
    """Units and weight are kept together for each class, so that one addition adds both."""
    first, stop, classes = start[0], start[len(codes)], counts.shape[1] - FIRST_CLASS
    cells = np.zeros((classes, stop - first, QUAD))
    own_start = start[: len(codes)] - first
    for row in rows:
        amounts = quad(amount(units, row), mass[row], 0.0, 0.0)
        _add_row(codes, own_start, row, amounts, cells[np.uint32(y[row])])
    for k in range(classes):
        for category in range(first, stop):
            counts[category, ROWS] += cells[k, category - first, ROWS]
            counts[category, FIRST_CLASS + k] = cells[k, category - first, WEIGHT]


@jit
def _add_ones(codes: Array, start: Array, rows: Array, y: Array, counts: Array) -> None:
    """Count in integers, two variables at a time, over runs of rows that stay in the cache."""
    first, stop, classes = start[0], start[len(codes)], counts.shape[1] - FIRST_CLASS
    cells, per_class = np.zeros(classes * (stop - first), np.uint32), np.uint64(stop - first)
    for run in range(0, len(rows), _RUN):
        for j in range(0, len(codes), 2):
            other = min(j + 1, len(codes) - 1)  # an odd one out is paired with itself, and adds 0
            own_cells, other_cells = cells[start[j] - first :], cells[start[other] - first :]
            own_codes, other_codes = codes[j], codes[other]
            for row in rows[run : run + _RUN]:
                at = np.uint32(y[row]) * per_class
                own_cells[at + own_codes[row]] += np.uint32(1)
                other_cells[at + other_codes[row]] += np.uint32(other - j)
    for k in range(classes):
        for category in range(first, stop):
            counts[category, FIRST_CLASS + k] = cells[k * (stop - first) + category - first]
            counts[category, ROWS] += counts[category, FIRST_CLASS + k]


@lean
def count_classes(
    codes: Array, start: Array, rows: Array, y: Array, units: Array, mass: Array, counts: Array
) -> None:
    """Add rows to their categories' zeroed counts. Empty `units` or `mass` stand for the default.

    That is one unit to a row, and a weight of one to a unit.
    """
    if len(mass) or len(units):
        _add_weighted(codes, start, rows, y, units, mass if len(mass) else units, counts)
    else:
        _add_ones(codes, start, rows, y, counts)
    for category in range(start[0], start[len(codes)]):
        for k in range(FIRST_CLASS, counts.shape[1]):
            counts[category, WEIGHT] += counts[category, k]


@lean
def count_moments(
    codes: Array,
    start: Array,
    rows: Array,
    y: Array,
    units: Array,
    mass: Array,
    counts: Array,
    centre: float,
) -> None:
    """As `count_classes`, for a numeric target. Sums are about `centre`, to keep their digits."""
    for row in rows:
        n = amount(units, row)
        weight = mass[row] if len(mass) else n
        deviation = y[row] - centre
        total, square = weight * deviation, weight * deviation * deviation
        _add_row(codes, start, row, quad(n, weight, total, square), counts)


@lean
def total_moments(
    rows: Array, y: Array, units: Array, mass: Array, total: Array, centre: float
) -> None:
    """The counts of all the rows together, followed by the sum of fourth powers."""
    size = weights = first = second = fourth = 0.0
    for row in rows:
        n = amount(units, row)
        weight = mass[row] if len(mass) else n
        deviation = y[row] - centre
        size, weights, first = size + n, weights + weight, first + weight * deviation
        second += weight * deviation * deviation
        fourth += weight * deviation**4
    total[ROWS], total[WEIGHT], total[SUM], total[SQUARES] = size, weights, first, second
    total[SQUARES + 1] = fourth


@lean
def _sift(rows: Array, codes: Array, goes_right: Array, spill: Array) -> int:
    """Close up the rows that go left, and spill the others. Returns the number of the former."""
    left = right = np.uint64(0)
    for i in range(len(rows)):
        rows[left] = spill[right] = row = rows[i]
        side = np.uint64(goes_right[codes[row]])
        left, right = left + np.uint64(1) - side, right + side
    return signed(left)


@lean
def _label(rows: Array, label: int, first_row: int, labels: Array) -> None:
    for row in rows:
        labels[np.uint64(row - first_row)] = label


class MemoryRows:
    """The `RowSource` of one growing tree, over rows that `code_rows` coded.

    Only the rows listed in `rows` take part, and every node keeps them in that order. The
    list is rearranged in place.
    """

    def __init__(
        self, codes: Array, layout: Layout, y: Array, design: Design, rows: Array, pool: Pool
    ) -> None:
        self.codes, self.layout, self.y, self.design, self.pool = codes, layout, y, design, pool
        self._units = _ABSENT if design.frequency is None else design.frequency
        self._mass = _ABSENT if design.weight is None else design.mass()
        self._rows = {0: rows.astype(np.uint32, copy=False)}
        self._children: dict[int, range] = {}

    def rows(self, node: int) -> Array:
        return self._rows[node]

    def leaves(self, block: slice) -> Array:
        """These rows' leaves, numbered breadth first as in a Tree. All must take part, in order."""
        leaf, nodes = np.empty(block.stop - block.start, np.int64), [0]
        ends = np.array([block.start, block.stop], np.uint32)
        for number, node in enumerate(nodes):
            if node in self._children:
                nodes += self._children[node]
            else:
                first, stop = self._rows[node].searchsorted(ends)
                _label(self._rows[node][first:stop], number, block.start, leaf)
        return leaf

    def layout_at(self, node: int) -> Layout:
        return self.layout

    def divide(self, node: int, variable: int, branch: Array, children: range) -> None:
        """Halve the children, and part the rows between the halves, until each has its own."""
        self._children[node] = children
        waiting = [(self._rows.pop(node), children)]
        while waiting:
            rows, own = waiting.pop()
            if len(own) == 1:
                self._rows[own[0]] = rows
                continue
            half = len(own) // 2
            left = self._part(rows, self.codes[variable], branch >= own[half] - children[0])
            waiting += (rows[:left], own[:half]), (rows[left:], own[half:])

    def _part(self, rows: Array, codes: Array, goes_right: Array) -> int:
        """Put the rows that go left first, keeping the order on each side. Returns their number."""
        spill, n_runs = np.empty_like(rows), min(self.pool.threads, len(rows) // (2 * SMALL_JOB))
        if n_runs < 2:
            left = _sift(rows, codes, goes_right, spill)
            rows[left:] = spill[: len(rows) - left]
            return left
        runs = even_slices(len(rows), n_runs)
        lefts = self.pool.map(lambda run: _sift(rows[run], codes, goes_right, spill[run]), runs)
        sides = [rows[run][:left] for run, left in zip(runs, lefts, strict=True)]
        sides += [spill[run.start : run.stop - left] for run, left in zip(runs, lefts, strict=True)]
        filled = lefts[0]
        for side in sides[1:]:
            rows[filled : filled + len(side)] = side
            filled += len(side)
        return sum(lefts)

    def count(self, nodes: list[int], centres: list[float]) -> Array:
        counts = aligned_zeros((len(nodes), self.layout.start[-1], self.layout.width))
        sweeps = [
            (self._rows[node], slice(j, j + SWEEP), table, centre)
            for node, centre, table in zip(nodes, centres, counts, strict=True)
            for j in range(0, len(self.codes), SWEEP)
        ]
        small = sum(len(sweep[0]) for sweep in sweeps) * SWEEP < SMALL_JOB * (30 + len(sweeps))
        (Pool(1) if small else self.pool).map(lambda sweep: self._sweep(*sweep), sweeps)
        return counts

    def total(self, nodes: list[int], centres: list[float]) -> Array:
        totals = np.zeros((len(nodes), self.layout.width + 1))
        for node, centre, total in zip(nodes, centres, totals, strict=True):
            total_moments(self._rows[node], self.y, self._units, self._mass, total, centre)
        return totals

    def _sweep(self, rows: Array, variables: slice, counts: Array, centre: float) -> None:
        coded = self.codes[variables], self.layout.start[variables.start :]
        if self.layout.schema.target.classes is None:
            count_moments(*coded, rows, self.y, self._units, self._mass, counts, centre)
        else:
            count_classes(*coded, rows, self.y, self._units, self._mass, counts)


class RebinnedRows(MemoryRows):
    """Rows whose numeric variables are binned afresh in each node. It overwrites `codes`."""

    def __init__(self, columns: Any, bins: int, *held: Any) -> None:
        super().__init__(*held)
        self._columns, self._bins = columns, bins
        self._layouts: dict[int, Layout] = {}

    def layout_at(self, node: int) -> Layout:
        return self._layouts.pop(node)

    def count(self, nodes: list[int], centres: list[float]) -> Array:
        for node in nodes:
            self._layouts[node] = self._rebin(self._rows[node])
        return super().count(nodes, centres)

    def _rebin(self, rows: Array) -> Layout:
        root = self.layout
        layout = Layout(root.schema, root.start, root.low.copy(), root.high.copy())
        frequency = self._units[rows] if len(self._units) else None

        def rebin(j: int) -> None:
            values = self._columns[j][rows]
            layout.place(j, bins := find_bins(values, frequency, self._bins))
            out = np.empty(len(rows), self.codes.dtype)
            self.codes[j, rows] = bin_codes(values, bins.high, out, root.sizes[j])

        self.pool.map(rebin, binned_variables(root.schema))
        return layout
