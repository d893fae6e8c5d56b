"""Sums of products of totals over sampling units, clusters and strata, for several variables.

Each group of a variable's categories has a cell for every class or, for a numeric target, two: its
weight and its weighted deviation. The flat tables are those of `chaidcart.stats.runs`.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chaidcart.jit import inline, jit, lean
from chaidcart.lanes import (
    LANES,
    QUAD,
    across_quads,
    add_to,
    joined,
    load,
    quad,
    store,
    where,
)
from chaidcart.machine import aligned_zeros
from chaidcart.stats.design_based import ALONE, TOGETHER
from chaidcart.stats.runs import (
    Runs,
    add_short_run,
    add_to_long_run,
    end_long_run,
    finish_table,
    new_runs,
)

Array = np.ndarray

#: What the rows of a cell add up to: their amounts, half their squares, their products with their
#: next cell's amounts, and half their squares again where their cluster is short. A number's second
#: cell has no next one, and keeps the first's products in short clusters in that place.
_TOTAL, UNIT_SQUARE, UNIT_PRODUCT, _CLUSTER_SQUARE = range(QUAD)
_ALL_BUT_TOTALS = 0b11101110

#: How many products of totals are added in the time that one product of rows takes.
_SCATTER_COST = 16


class SurveyRows(NamedTuple):
    """The listed `rows` of these columns. Either `classes` or `numbers` is empty."""

    rows: Array
    #: Variables × rows, flat.
    codes: Array
    mass: Array
    #: The units that a row stands for, or empty for ones.
    units: Array
    classes: Array
    numbers: Array
    centre: float


class Cells(NamedTuple):
    """The cells of some variables, each of which starts at a whole vector."""

    #: Each variable's groups, and its first cell followed by the end.
    groups: Array
    first: Array
    #: For each variable: where its codes start, and where its categories start in `of_category`.
    starts: Array
    of_category: Array


class Strata(NamedTuple):
    """Stratum i is the places `start[i]` up to `start[i + 1]`, and has these `stratum_factors`."""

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
    cells = Cells(
        groups=np.zeros(len(sizes), np.int64),
        first=np.zeros(len(sizes) + 1, np.int64),
        starts=np.empty((len(sizes), 2), np.uint64),
        of_category=np.empty(sizes.sum(), np.uint32),
    )
    _number_cells(np.array(variables) * n_rows, np.concatenate(positions), sizes, width, cells)
    return cells


@lean
def _number_cells(
    codes_start: Array, position: Array, sizes: Array, width: int, cells: Cells
) -> None:
    groups, first, starts, of_category = cells
    begin = 0
    for v in range(len(sizes)):
        for category in range(begin, begin + sizes[v]):
            of_category[category] = first[v] + position[category] * width
            groups[v] = max(groups[v], position[category] + 1)
        first[v + 1] = first[v] + (groups[v] * width + LANES - 1) // LANES * LANES
        starts[v, 0], starts[v, 1], begin = codes_start[v], begin, begin + sizes[v]


class _Noted(NamedTuple):
    """Room for the cells and the amounts of a short run's rows."""

    cells: Array
    amounts: Array


@inline
def _cell(cells: Cells, codes: Array, variable: int, row: int) -> int:
    """The first cell of the row's group."""
    return cells.of_category[cells.starts[variable, 1] + codes[cells.starts[variable, 0] + row]]


@inline
def _note_rows(sample: SurveyRows, cells: Cells, rows: Array, noted: _Noted) -> None:
    """Find rows' cells and amounts. A number's pair of cells goes by half the first's place."""
    numeric = np.uint32(len(sample.numbers) > 0)
    for i in range(len(rows)):
        row, own = rows[i], noted.cells[i]
        mass, slot = sample.mass[row], np.uint32(0 if numeric else sample.classes[row])
        noted.amounts[i, 0] = mass
        noted.amounts[i, 1] = mass * (sample.numbers[row] - sample.centre) if numeric else 0.0
        for v in range(len(own)):
            own[v] = (_cell(cells, sample.codes, v, row) >> numeric) + slot


@inline
def _add_noted(sums: Array, sample: SurveyRows, rows: Array, factors: tuple, noted: _Noted) -> None:
    """The `factors` are on totals, on products within units, and on those in short clusters."""
    total, inflation, short = factors
    for i in range(len(rows)):
        mass, deviation = noted.amounts[i, 0], noted.amounts[i, 1]
        own = inflation / sample.units[rows[i]] if len(sample.units) else inflation
        weights = mass * quad(total, own * mass / 2, own * deviation, short * mass / 2)
        if len(sample.numbers):
            deviations = quad(total, own * deviation / 2, short * mass, short * deviation / 2)
            both = joined(weights, deviation * deviations)
            for v in range(noted.cells.shape[1]):
                add_to(sums, noted.cells[i, v], both)
        else:
            for v in range(noted.cells.shape[1]):
                add_to(sums, noted.cells[i, v], weights)


@inline
def _add_rows(
    sums: Array, sample: SurveyRows, cells: Cells, rows: Array, factors: tuple, noted: _Noted
) -> None:
    """Add rows to their cells, as many at a time as `noted` has room for.

    Their cells are all found first, so that no addition waits for its address.
    """
    for first in range(0, len(rows), max(len(noted.cells), 1)):
        part = rows[first : first + len(noted.cells)]
        _note_rows(sample, cells, part, noted)
        _add_noted(sums, sample, part, factors, noted)


@inline
def _move_totals(sums: Array, strata: Runs, clusters: Runs, to_cluster: bool) -> None:
    """Move the totals to the stratum at hand and, if asked, to its cluster too."""
    for cell in range(0, len(sums), LANES):
        totals = across_quads(sums, cell, 1)[_TOTAL]
        add_to_long_run(strata, cell, totals)
        if to_cluster:
            add_to_long_run(clusters, cell, totals)
        for k in range(QUAD):
            store(sums, (cell >> 1) + k, where(_ALL_BUT_TOTALS, load(sums, (cell >> 1) + k), 0.0))


def sum_products(sample: SurveyRows, cells: Cells, clusters: Array, strata: Strata) -> Sums:
    """The products over units, clusters and strata.

    `clusters` holds each one's first place among the rows, and then the end of the last.
    """
    first = cells.first.tolist()
    size, stride = first[-1], max(end - start for start, end in pairwise(first))
    by_cell = aligned_zeros((2, size, QUAD))
    tables = aligned_zeros((1 + bool(len(clusters)), size * (stride + 1)))
    sums = Sums(by_cell[0], tables[1:].ravel(), tables[0], stride)
    _fill_sums(sample, cells, clusters, strata, by_cell, sums)
    return sums


@jit
def _fill_sums(
    sample: SurveyRows, cells: Cells, clusters: Array, strata: Strata, by_cell: Array, sums: Sums
) -> None:
    first, stride, products = cells.first, sums.stride, 0
    size, n_variables, numeric = first[-1], len(first) - 1, len(sample.numbers) > 0
    for v in range(n_variables):
        products += (first[v + 1] - first[v]) * (first[v + 1] - first[v] + 4 * LANES)
    longest = 1 + int(np.sqrt(products / n_variables / _SCATTER_COST))
    noted = _Noted(np.empty((longest, n_variables), np.uint32), np.empty((longest, 2)))
    by_cluster = new_runs(sums.clusters, first if len(clusters) else first[:1], stride, numeric)
    by_stratum = new_runs(sums.strata, first, stride, numeric)
    _add_strata(sample, cells, clusters, strata, by_cluster, by_stratum, by_cell, noted)
    finish_table(by_cluster)
    finish_table(by_stratum)
    units, table = sums.units, sums.clusters
    for cell in range(size if len(clusters) else 0):
        table[cell * (stride + 1)] += units[cell, _CLUSTER_SQUARE]
        if numeric and cell % 2:
            table[cell * (stride + 1) - 1] += units[cell, UNIT_PRODUCT]
            units[cell, UNIT_PRODUCT] = 0.0
        for k in range(QUAD):
            units[cell, k] += by_cell[1, cell, k]


@lean
def _add_strata(
    sample: SurveyRows,
    cells: Cells,
    clusters: Array,
    strata: Strata,
    by_cluster: Runs,
    by_stratum: Runs,
    sums: Array,
    noted: _Noted,
) -> None:
    """A run is short if `noted` has room for it. The rows of long clusters go to `sums[1]`."""
    room, clustered, cluster = len(noted.cells), len(clusters) > 0, 0
    for stratum in range(len(strata.start) - 1):
        begin, stop = strata.start[stratum], strata.start[stratum + 1]
        inflation, centring = strata.inflation[stratum], strata.centring[stratum]
        start, long_stratum = begin, stop - begin > room
        while start < stop:
            cluster += 1
            end = clusters[cluster] if clustered else stop
            short, first = end - start <= room, 0 if long_stratum else start - begin
            last = first + end - start if short else room
            own = _Noted(noted.cells[first:last], noted.amounts[first:last])
            factors = np.float64(long_stratum), inflation, inflation if short and clustered else 0.0
            into = sums[1 if clustered and not short else 0]
            _add_rows(into, sample, cells, sample.rows[start:end], factors, own)
            if clustered and short:
                add_short_run(by_cluster, own.cells, own.amounts, inflation, False)
            elif clustered:
                _move_totals(into, by_stratum, by_cluster, True)
                end_long_run(by_cluster, inflation)
            start = end
        if long_stratum:
            _move_totals(sums[0], by_stratum, by_cluster, False)
            end_long_run(by_stratum, centring)
        else:
            add_short_run(by_stratum, noted.cells, noted.amounts[: stop - begin], centring, True)


@jit
def products_of(sums: Sums, first: int, groups: int, width: int, weight_cells: int) -> Array:
    """One variable's products as `design_based` reads them, from the cell `first` on.

    Each of the `groups` has `width` cells, of which the first `weight_cells` add up to its weight.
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
                    if k < weight_cells and m < weight_cells:
                        products[g, h, TOGETHER] += together
                        products[g, h, ALONE] += alone
    return products
