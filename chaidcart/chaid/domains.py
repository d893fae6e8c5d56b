"""A node as a domain of the whole survey design: the `products` that its tests read.

Rows outside the node count as zeros, so every stratum keeps all its clusters. A stratum with one
cluster is not centred on its own mean, which overstates its variance (R's "adjust").
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chaidcart.data.design import Design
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


def design_order(design: Design) -> Array | None:
    """The rows sorted by stratum and cluster, as `Domains` needs them; None if they are so."""
    key = design.strata if design.cluster is None else design.cluster
    if key is None or (key[1:] >= key[:-1]).all():
        return None
    # One sort of packed integers is several times faster than a stable argsort.
    return np.sort(key.astype(np.int64) << 32 | np.arange(len(key))).astype(np.uint32)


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


@jit
def gathered(table: Array, rows: Array) -> Array:
    """`table[:, rows]`, at twice NumPy's speed."""
    own = np.empty((len(table), len(rows)), table.dtype)
    for j in range(len(table)):
        for i in range(len(rows)):
            own[j, i] = table[j, rows[i]]
    return own


class Domains:
    """The domains of the nodes of rows in memory, which are in `design_order`."""

    def __init__(self, source: MemoryRows) -> None:
        self.source, design, rows = source, source.design, source.rows(0)
        self.stratum = np.zeros(design.n_rows, int) if design.strata is None else design.strata
        if design.cluster is None:
            drawn = np.bincount(self.stratum[rows], design.units()[rows])
        else:
            drawn = np.bincount(self.stratum[rows[_run_starts(design.cluster, rows)[:-1]]])
        self.inflation, self.centring = stratum_factors(drawn)
        target, y = source.layout.schema.target, source.y
        if target.ordinal:
            y = np.argsort(target.order).astype(np.float64)[y]
        self.centred = target.classes is None
        self.classes = 0 if target.ordinal else target.n_classes
        units = np.empty(0) if design.frequency is None else design.frequency
        classes, numbers = (y, np.empty(0)) if self.classes else (np.empty(0, np.int32), y)
        codes = source.codes.ravel()
        self.sample = SurveyRows(rows, codes, design.mass(), units, classes, numbers, 0.0)

    def __call__(self, node: int, centre: float) -> Domain:
        rows, design = self.source.rows(node), self.source.design
        start, clusters = _run_starts(self.stratum, rows), NO_CLUSTERS
        stratum = self.stratum[rows[start[:-1]]]
        if design.cluster is not None:
            clusters = _run_starts(design.cluster, rows)
            drawn = len(clusters) - 1
        else:
            drawn = len(rows) if design.frequency is None else design.frequency[rows].sum()
        shape = (self.classes, self.classes) if self.classes else (2, 1)
        sample = self.sample._replace(rows=rows, centre=centre if self.centred else 0.0)
        strata = Strata(start, self.inflation[stratum], self.centring[stratum])
        return Domain(sample, design.n_rows, *shape, clusters, strata, float(drawn - len(stratum)))
