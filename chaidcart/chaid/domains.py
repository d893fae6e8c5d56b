"""A node as a domain of the whole survey design: the `products` that its tests read.

Rows outside the node count as zeros, so every stratum keeps all its clusters. A stratum with one
cluster is not centred on its own mean, which overstates its variance (R's "adjust").
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.jit import jit
from chaidcart.stats.linearisation import stratum_factors
from chaidcart.stats.products import (
    NO_CLUSTERS,
    Strata,
    SurveyRows,
    lay_out,
    products_of,
    sum_products,
)
from chaidcart.tree.counting import MemoryRows

#: With so many rows to a group, bisecting for each group beats reading each row.
_LONG_RUN = 100


class Domain(NamedTuple):
    """One node's rows, with where their clusters and strata start."""

    sample: SurveyRows
    n_rows: int
    #: Cells to a category, and how many of them hold weight.
    width: int
    weight_cells: int
    clusters: Array
    strata: Strata
    #: Clusters less strata, among the node's rows.
    df: float

    @property
    def rows(self) -> Array:
        return self.sample.rows

    def products(self, variables: list[int], positions: list[Array]) -> Iterator[Array]:
        """The products of each variable's categories, which stand at their `positions`."""
        cells = lay_out(variables, positions, self.width, self.n_rows)
        sums = sum_products(self.sample, cells, self.clusters, self.strata)
        for first, groups in zip(cells.first.tolist(), cells.groups.tolist(), strict=False):
            yield products_of(sums, first, groups, self.width, self.weight_cells)


@jit
def _run_starts(labels: Array, rows: Array) -> Array:
    """Where among the rows each run of one label starts, and where the last ends."""
    starts, count = np.empty(len(rows) + 1, np.int64), np.uint64(1)
    starts[0] = 0
    for i in range(1, len(rows)):
        starts[count] = i
        count += np.uint64(labels[rows[i]] != labels[rows[i - 1]])
    starts[count] = len(rows)
    return starts[: count + np.uint64(1)]


class _Groups:
    """Clusters or strata, whose codes rise with the rows."""

    def __init__(self, codes: Array) -> None:
        self.codes = codes

    @cached_property
    def _first_rows(self) -> Array:
        return self.codes.searchsorted(np.arange(self.codes[-1] + 2)).astype(np.uint32)

    def starts(self, rows: Array) -> Array:
        """Where among some rising rows each group starts, and where the last ends."""
        if len(rows) > _LONG_RUN * (self.codes[-1] + 1):
            return np.unique(rows.searchsorted(self._first_rows))
        return _run_starts(self.codes, rows)


class Domains:
    """The domains of the nodes of rows in memory, which are in `design_order`."""

    def __init__(self, source: MemoryRows) -> None:
        self.source, design, rows = source, source.design, source.rows(0)
        self.stratum = np.zeros(design.n_rows, int) if design.strata is None else design.strata
        self.groups = _Groups(self.stratum if design.cluster is None else design.cluster)
        if design.cluster is None:
            drawn = np.bincount(self.stratum[rows], design.units()[rows])
        else:
            drawn = np.bincount(self.stratum[rows[self.groups.starts(rows)[:-1]]])
        self.inflation, self.centring = stratum_factors(drawn)
        target, y = source.layout.schema.target, source.y
        if target.ordinal:
            y = np.argsort(target.order).astype(np.float64)[y]
        self.classes = 0 if target.ordinal else target.n_classes
        units = np.empty(0) if design.frequency is None else design.frequency
        classes, numbers = (y, np.empty(0)) if self.classes else (np.empty(0, np.int32), y)
        codes = source.codes.ravel()
        self.sample = SurveyRows(rows, codes, design.mass(), units, classes, numbers, 0.0)

    def __call__(self, node: int, centre: float) -> Domain:
        rows, design = self.source.rows(node), self.source.design
        if design.cluster is None:
            start, clusters = self.groups.starts(rows), NO_CLUSTERS
            drawn = len(rows) if design.frequency is None else design.frequency[rows].sum()
        else:
            clusters = self.groups.starts(rows)
            start = clusters[_run_starts(self.stratum, rows[clusters[:-1]])]
            drawn = len(clusters) - 1
        stratum = self.stratum[rows[start[:-1]]]
        shape = (self.classes, self.classes) if self.classes else (2, 1)
        sample = self.sample._replace(rows=rows, centre=centre)
        strata = Strata(start, self.inflation[stratum], self.centring[stratum])
        return Domain(sample, design.n_rows, *shape, clusters, strata, float(drawn - len(stratum)))
