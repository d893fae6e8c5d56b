"""Sums of products of totals over sampling units, clusters or strata, for several variables.

An *entry* adds a value to one cell of each variable, and a *run* of entries is one cluster or
stratum. Cells are numbered through all the variables, and only cells of one variable are wanted
together. So where no variable has more than `stride` cells, a flat table can share the product of
cells a and b between its places `a * stride + b` and `b * stride + a`.
"""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import inline, jit, lean, signed
from chaidcart.lanes import QUAD, add_to, load_quad, quad, store
from chaidcart.stats.design_based import ALONE, TOGETHER

Array = np.ndarray

#: What the entries of a cell add up to: their values, half their squares and their products with
#: the next entry of their unit, and half their squares again where their cluster is short.
_TOTAL, UNIT_SQUARE, UNIT_PRODUCT, _CLUSTER_SQUARE = range(QUAD)

#: How many products of totals are added in the time that one product of entries takes.
_SCATTER_COST = 2


class Entries(NamedTuple):
    """Entry i goes to the cell `slot[i]` of its row's group of categories, in each variable."""

    rows: Array
    slot: Array
    values: Array
    #: By row, or empty for ones: the units that it stands for. A unit's entries share a row.
    units: Array
    #: Variables × rows, flat.
    codes: Array


class Cells(NamedTuple):
    """The cells of some variables, each of which starts at a whole vector."""

    #: Each variable's groups, and its first cell followed by the end.
    groups: Array
    first: Array
    #: For each variable: where its codes start, and where its categories start in `of_category`.
    starts: Array
    of_category: Array


class Strata(NamedTuple):
    """Stratum i is entries `start[i]` up to `start[i + 1]`, and has these `stratum_factors`."""

    start: Array
    inflation: Array
    centring: Array


NO_CLUSTERS = np.empty(0, np.int64)


class Sums(NamedTuple):
    #: Cells × QUAD, of which UNIT_SQUARE and UNIT_PRODUCT are wanted.
    units: Array
    #: Flat tables. That of the clusters is empty where there are none.
    clusters: Array
    strata: Array
    stride: int


def lay_out(variables: list[int], positions: list[Array], width: int, n_rows: int) -> Cells:
    """Give `width` cells to each group. A category's position is its group, or -1 if empty."""
    sizes = np.array([len(position) for position in positions])
    return _number_cells(np.array(variables) * n_rows, np.concatenate(positions), sizes, width)


@jit
def _number_cells(codes_start: Array, position: Array, sizes: Array, width: int) -> Cells:
    groups, first = np.zeros(len(sizes), np.int64), np.zeros(len(sizes) + 1, np.int64)
    starts, of_category = np.empty((len(sizes), 2), np.uint64), np.empty(len(position), np.uint32)
    begin = 0
    for v in range(len(sizes)):
        for category in range(begin, begin + sizes[v]):
            of_category[category] = first[v] + position[category] * width
            groups[v] = max(groups[v], position[category] + 1)
        first[v + 1] = first[v] + (groups[v] * width + QUAD - 1) // QUAD * QUAD
        starts[v, 0], starts[v, 1], begin = codes_start[v], begin, begin + sizes[v]
    return Cells(groups, first, starts, of_category)


@inline
def _add_entries(
    sums: Array, entries: Entries, cells: Cells, start: int, end: int, factors: tuple, noted: Array
) -> None:
    """Add entries to their cells, and note those unless `noted` is empty.

    The `factors` are those on totals, on products within units, and on _CLUSTER_SQUARE.
    """
    total, inflation, square = factors
    rows, values, codes, starts = entries.rows, entries.values, entries.codes, cells.starts
    for i in range(np.uint64(start), np.uint64(end)):
        row, slot, value = rows[i], np.uint32(entries.slot[i]), values[i]
        following = min(i + np.uint64(1), np.uint64(end - 1))
        partner = values[following] if (following != i) & (rows[following] == row) else 0.0
        own = inflation / entries.units[row] if len(entries.units) else inflation
        terms = value * quad(total, own * value / 2, own * partner, square * value / 2)
        for v in range(len(starts)):
            cell = cells.of_category[starts[v, 1] + codes[starts[v, 0] + row]] + slot
            add_to(sums, cell, terms)
            if len(noted):
                noted[i - np.uint64(start), v] = cell


@inline
def _add_pairs(table: Array, stride: int, cells: Array, values: Array, scale: float) -> None:
    """Add a short run's products of different entries, pair by pair."""
    for i in range(1, len(values)):
        for j in range(i):
            product = scale * values[i] * values[j]
            for v in range(cells.shape[1]):
                table[cells[i, v] * np.uint64(stride) + cells[j, v]] += product


@inline
def _add_squares(table: Array, stride: int, cells: Array, values: Array, scale: float) -> None:
    for i in range(len(values)):
        for v in range(cells.shape[1]):
            table[cells[i, v] * np.uint64(stride + 1)] += scale * values[i] * values[i] / 2


@inline
def _add_totals(table: Array, stride: int, first: Array, sums: Array, scale: float) -> None:
    """Add a long run's products by way of its totals, in blocks of QUAD × QUAD."""
    for v in range(len(first) - 1):
        stop = np.uint64(first[v + 1])
        for b in range(np.uint64(first[v]), stop, np.uint64(QUAD)):
            totals = quad(
                _total(sums, b, 0), _total(sums, b, 1), _total(sums, b, 2), _total(sums, b, 3)
            )
            scaled, a = totals * (scale / 2), signed(b)
            while a < signed(stop):
                for k in range(QUAD):
                    at = ((a + k) * stride + signed(b)) >> 2
                    add_to(table, at, scaled * _total(sums, a, k))
                scaled, a = totals * scale, a + QUAD


@inline
def _total(sums: Array, cell: int, ahead: int) -> float:
    return sums[np.uint64(cell) + np.uint64(ahead), _TOTAL]


@inline
def _move_totals(sums: Array, into: Array) -> None:
    kept, moved = quad(0.0, 1.0, 1.0, 1.0), quad(1.0, 0.0, 0.0, 0.0)
    for cell in range(len(sums)):
        own = load_quad(sums, cell)
        add_to(into, cell, own * moved)
        store(sums, cell, own * kept)


@jit
def sum_products(entries: Entries, cells: Cells, clusters: Array, strata: Strata) -> Sums:
    """The products over units, clusters and strata.

    `clusters` holds each one's first entry, and then the end of the last.
    """
    first, stride, products = cells.first, 0, 0
    size, n_variables = first[-1], len(first) - 1
    for v in range(n_variables):
        stride = max(stride, first[v + 1] - first[v])
        products += (first[v + 1] - first[v]) * (first[v + 1] - first[v] + 3 * QUAD)
    longest_short = 1 + int(np.sqrt(products / n_variables / _SCATTER_COST))
    by_cluster = np.zeros(size * (stride + 1) if len(clusters) else 0)
    sums = Sums(np.zeros((size, QUAD)), by_cluster, np.zeros(size * (stride + 1)), stride)
    space = np.empty((longest_short, n_variables), np.uint32)
    _add_strata(sums, entries, cells, clusters, strata, np.zeros((size, QUAD)), space)
    return sums


@lean
def _add_strata(
    sums: Sums,
    entries: Entries,
    cells: Cells,
    clusters: Array,
    strata: Strata,
    in_cluster: Array,
    space: Array,
) -> None:
    """A run is short if `space` has room for its entries."""
    in_stratum, by_cluster, by_stratum, stride = sums
    first, size, values, cluster = cells.first, len(in_stratum), entries.values, 0
    for stratum in range(len(strata.start) - 1):
        begin, stop = strata.start[stratum], strata.start[stratum + 1]
        inflation, centring = strata.inflation[stratum], strata.centring[stratum]
        long = np.float64(stop - begin > len(space))
        if not len(clusters):
            noted = space[:0] if long else space
            _add_entries(in_stratum, entries, cells, begin, stop, (long, inflation, 0.0), noted)
        while cluster < len(clusters) and clusters[cluster] < stop:
            start, end, cluster = clusters[cluster], clusters[cluster + 1], cluster + 1
            if end - start > len(space):
                factors = 1.0, inflation, 0.0
                _add_entries(in_cluster, entries, cells, start, end, factors, space[:0])
                _add_totals(by_cluster, stride, first, in_cluster, inflation)
                _move_totals(in_cluster, in_stratum)
            else:
                factors, noted = (long, inflation, inflation), space[0 if long else start - begin :]
                _add_entries(in_stratum, entries, cells, start, end, factors, noted)
                _add_pairs(by_cluster, stride, noted, values[start:end], inflation)
        if long:
            _add_totals(by_stratum, stride, first, in_stratum, centring)
            for cell in range(size):
                in_stratum[cell, _TOTAL] = 0.0
        else:
            _add_pairs(by_stratum, stride, space, values[begin:stop], centring)
            _add_squares(by_stratum, stride, space, values[begin:stop], centring)
    for cell in range(size if len(by_cluster) else 0):
        by_cluster[cell * (stride + 1)] += in_stratum[cell, _CLUSTER_SQUARE]
        add_to(in_stratum, cell, load_quad(in_cluster, cell))


@jit
def products_of(sums: Sums, first: int, groups: int, width: int, weighing: int) -> Array:
    """One variable's products as `design_based` reads them, from the cell `first` on.

    Each of the `groups` has `width` cells, of which the first `weighing` add up to its weight.
    Without clusters, the units stand in for them.
    """
    products = np.zeros((groups, groups, width * width + 2))
    for g in range(groups):
        for h in range(groups):
            for k in range(width):
                for m in range(width):
                    a, b = first + g * width + k, first + h * width + m
                    places = a * sums.stride + b, b * sums.stride + a
                    alone = 2 * sums.units[a, UNIT_SQUARE] if a == b else 0.0
                    together = sums.units[min(a, b), UNIT_PRODUCT] if abs(a - b) == 1 else alone
                    if len(sums.clusters):
                        together = sums.clusters[places[0]] + sums.clusters[places[1]]
                    centring = sums.strata[places[0]] + sums.strata[places[1]]
                    products[g, h, k * width + m] = together - centring
                    if k < weighing and m < weighing:
                        products[g, h, TOGETHER] += together
                        products[g, h, ALONE] += alone
    return products
