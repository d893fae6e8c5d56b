"""A node's survey design from totals: what `chaid.domains` makes from rows in memory.

Products over single units add across partitions. Those over a cluster or stratum do not, since it
may span several, so its totals in every category travel.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from chaidcart.data.schema import Array
from chaidcart.jit import lean
from chaidcart.lanes import QUAD
from chaidcart.partitioned.coding import PackedRows
from chaidcart.partitioned.counting import PartitionedRows
from chaidcart.partitioned.data import PartitionedData, cells_of
from chaidcart.partitioned.partitions import Partitions
from chaidcart.stats.independence import FIRST_CLASS, ROWS, SQUARES, SUM, WEIGHT, merge_rows
from chaidcart.stats.linearisation import stratum_factors
from chaidcart.stats.products import (
    NO_CLUSTERS,
    UNIT_PRODUCT,
    UNIT_SQUARE,
    Strata,
    Sums,
    SurveyRows,
    lay_out,
    products_of,
    sum_products,
)
from chaidcart.tree.counting import Layout, count_classes, count_moments

#: The most totals by cluster or stratum that the root may have. Each takes 12 bytes.
MAX_TOTALS = 200_000_000

_BLOCK_CELLS = 2**18


@lean
def _count_runs(
    codes: Array,
    start: Array,
    rows: Array,
    ends: Array,
    labels: Array,
    y: Array,
    units: Array,
    mass: Array,
    counts: Array,
    centre: float,
) -> None:
    """Count each run of rows into a table of its own: by `labels` or, if there are none, by `y`."""
    for run in range(len(counts)):
        own = rows[ends[run] : ends[run + 1]]
        if len(labels):
            count_classes(codes, start, own, labels, units, mass, counts[run])
        else:
            count_moments(codes, start, own, y, units, mass, counts[run], centre)


def _pooled(groups: Array, totals: Any) -> tuple[Array, Any]:
    """The distinct groups, and for each the sum of its rows of a sparse matrix."""
    distinct, position = np.unique(groups, return_inverse=True)
    entries = np.ones(len(groups)), (position, np.arange(len(groups)))
    return distinct, sparse.csr_array(entries, (len(distinct), len(groups))) @ totals


@dataclass(frozen=True, eq=False)
class DesignCounts:
    """A node's counts under squared weights, and its totals by cluster or else by stratum."""

    squares: Array
    groups: Array
    #: Groups × cells. A category has a cell for each class, or for its weight and its deviations.
    totals: Any

    def __add__(self, other: "DesignCounts") -> "DesignCounts":
        stacked = sparse.vstack([self.totals, other.totals], format="csr")
        groups = np.append(self.groups, other.groups)
        return DesignCounts(self.squares + other.squares, *_pooled(groups, stacked))


def _n_classes(layout: Layout) -> int:
    """Ordered classes are tested by their scores, like numbers."""
    return 0 if layout.schema.target.ordinal else layout.schema.target.n_classes


def design_counts(
    inflation: Array, source: PackedRows, nodes: list[int], centres: list[float]
) -> list[DesignCounts]:
    """One partition's share. `inflation` is each stratum's factor on squares."""
    layout, design, target = source.layout, source.part.design, source.layout.schema.target
    classes, units, mass = _n_classes(layout), design.units(), design.mass()
    squared = mass * (1 if design.weight is None else design.weight)
    squared *= inflation[0 if design.strata is None else design.strata]
    codes, labels, y = source.part.categories(), source.part.y, np.empty(0)
    if not classes:
        scores = np.argsort(target.order).astype(np.float64)
        labels, y = np.empty(0, np.int32), scores[labels] if target.ordinal else labels
    shape = len(layout.low), FIRST_CLASS + (classes or 2)
    columns = slice(FIRST_CLASS, None) if classes else slice(WEIGHT, SUM + 1)
    group = design.strata if design.cluster is None else design.cluster
    step = max(1, _BLOCK_CELLS // (shape[0] * shape[1]))

    def count(rows: Array, ends: Array, weights: Array, centre: float) -> Array:
        counts = np.zeros((len(ends) - 1, *shape))
        coded = codes, layout.start, rows, ends, labels, y
        _count_runs(*coded, units, weights, counts, centre)
        return counts

    def of_node(rows: Array, centre: float) -> DesignCounts:
        squares = count(rows, np.array([0, len(rows)]), squared, centre)[0]
        keys = np.zeros(len(rows), np.int64)
        if group is not None:
            packed = np.sort(group[rows].astype(np.int64) << 32 | rows)
            keys, rows = packed >> 32, packed.astype(np.uint32)
        ends = np.flatnonzero(np.diff(keys, prepend=-1, append=-1))
        blocks = [sparse.csr_array((0, shape[0] * (classes or 2)))]
        for first in range(0, len(ends) - 1, step):
            counts = count(rows, ends[first : first + step + 1], mass, centre)
            blocks.append(sparse.csr_array(counts[:, :, columns].reshape(len(counts), -1)))
        return DesignCounts(squares, keys[ends[:-1]], sparse.vstack(blocks, format="csr"))

    return [of_node(source.rows(node), centre) for node, centre in zip(nodes, centres, strict=True)]


class _Groups(NamedTuple):
    """Totals as compressed columns, and how many times each group's products count."""

    totals: Any
    scale: Array

    def products(self, span: slice, position: Array, width: int) -> Sums:
        """One variable's products, as those of strata whose rows are the totals."""
        own = self.totals[:, span.start * width : span.stop * width].tocsr()
        category, slot = np.divmod(own.indices.astype(np.int32), width)
        rows = np.arange(own.nnz, dtype=np.uint32)
        absent = np.empty(0)
        sample = SurveyRows(rows, category.astype(np.uint16), own.data, absent, slot, absent, 0.0)
        strata = Strata(own.indptr.astype(np.int64), self.scale, self.scale)
        return sum_products(sample, lay_out([0], [position], width, 0), NO_CLUSTERS, strata)


class CountedDomain(NamedTuple):
    """Stands in for `chaid.domains.Domain`. Its `rows` are its clusters or strata."""

    layout: Layout
    rows: Array
    squares: Array
    clusters: _Groups | None
    strata: _Groups
    df: float

    def products(self, variables: list[int], positions: list[Array]) -> Iterator[Array]:
        classes = _n_classes(self.layout)
        width = classes or 2
        for j, position in zip(variables, positions, strict=True):
            span, groups = self.layout.span(j), int(position.max()) + 1
            squares, size = merge_rows(self.squares[span], position), groups * width
            units = np.zeros((size, QUAD))
            own = squares[:, FIRST_CLASS:] if classes else squares[:, [WEIGHT, SQUARES]]
            units[:, UNIT_SQUARE] = own.ravel() / 2
            if not classes:
                units[::2, UNIT_PRODUCT] = squares[:, SUM]
            place = span, position, width
            clusters = self.clusters.products(*place).strata if self.clusters else np.empty(0)
            sums = self.strata.products(*place)._replace(units=units, clusters=clusters)
            yield products_of(sums, 0, groups, width, classes or 1)


class WholeDesign:
    """The strata's sizes and each cluster's stratum, by which counts become domains."""

    def __init__(self, data: PartitionedData, layout: Layout) -> None:
        self.layout, self.clustered = layout, data.clustered
        groups = cells_of(data.cells)[1]
        strata = np.zeros(groups.n_rows, np.int64) if groups.strata is None else groups.strata
        drawn = np.bincount(strata, None if data.clustered else groups.frequency)
        self.inflation, self.centring = stratum_factors(drawn.astype(np.float64))
        if groups.cluster is not None:
            self.stratum = np.zeros(groups.cluster.max() + 1, np.int64)
            self.stratum[groups.cluster] = strata
        cells = len(layout.low) * (_n_classes(layout) or 2)
        size = min(groups.n_rows * cells, 2 * data.n_rows * len(layout.sizes))
        if size > MAX_TOTALS:
            raise ValueError(
                f"Design-based tests on Dask gather each of the {groups.n_rows:,} clusters' or "
                f"strata's totals in every category: up to {size:,}, and the limit is "
                f"{MAX_TOTALS:,}. Use fewer predictors or larger clusters, or fit to a sample."
            )

    def domain(self, counts: DesignCounts) -> CountedDomain:
        strata, totals, clusters = counts.groups, counts.totals, None
        drawn = counts.squares[self.layout.span(0), ROWS].sum()
        if self.clustered:
            stratum, drawn = self.stratum[counts.groups], len(counts.groups)
            clusters = _Groups(totals.tocsc(), self.inflation[stratum])
            strata, totals = _pooled(stratum, totals)
        by_stratum, df = _Groups(totals.tocsc(), self.centring[strata]), float(drawn - len(strata))
        return CountedDomain(self.layout, counts.groups, counts.squares, clusters, by_stratum, df)


def rows_and_domains(
    data: PartitionedData, coded: Partitions, layout: Layout, max_depth: int
) -> tuple[PartitionedRows, Callable[[int, float], CountedDomain] | None]:
    """A tree's rows and, for a survey, the domain of any node that was just counted."""
    if not data.is_survey:
        return PartitionedRows(coded, layout, max_depth), None
    design = WholeDesign(data, layout)
    source = PartitionedRows(coded, layout, max_depth, partial(design_counts, design.inflation))
    return source, lambda node, centre: design.domain(source.extra.pop(node))
