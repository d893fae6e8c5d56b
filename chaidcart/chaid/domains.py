"""A node as a domain of the whole survey design: the `products` that its tests read.

Rows outside the node count as zeros, so every stratum keeps all its clusters. A stratum with one
cluster is not centred on its own mean, which overstates its variance (R's "adjust").
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.jit import jit, lean
from chaidcart.stats.linearisation import stratum_factors
from chaidcart.stats.products import (
    NO_CLUSTERS,
    Strata,
    SurveyRows,
    lay_out,
    products_of,
    sum_products,
)
from chaidcart.threads import Pool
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
    return _counting_sort(key, key.max() + 1)


@jit
def _counting_sort(codes: Array, size: int) -> Array:
    """The positions of the codes in their order, and otherwise as they came."""
    ahead, order = np.zeros(size + 1, np.uint32), np.empty(len(codes), np.uint32)
    for code in codes:
        ahead[np.uint64(code + 1)] += 1
    for code in range(size):
        ahead[code + 1] += ahead[code]
    for i in range(len(codes)):
        code = np.uint64(codes[i])
        order[ahead[code]] = i
        ahead[code] += 1
    return order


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


@lean
def _gather(column: Array, rows: Array, into: Array) -> None:
    for i in range(len(rows)):
        into[i] = column[rows[i]]


def in_order(
    order: Array, codes: Array, y: Array, design: Design, pool: Pool
) -> tuple[Array, Array, Design]:
    """Coded rows, their target and their design, put in an order at twice NumPy's speed."""
    given = codes, y, *design.parts
    moved: list[Any] = [None if part is None else np.empty_like(part) for part in given]
    pairs = [*zip(codes, moved[0], strict=True), *zip(given[1:], moved[1:], strict=True)]
    pool.map(lambda pair: _gather(pair[0], order, pair[1]), [p for p in pairs if p[0] is not None])
    return moved[0], moved[1], Design(len(order), *moved[2:])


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
        self.classes = 0 if target.ordinal else target.n_classes
        units = np.empty(0) if design.frequency is None else design.frequency
        classes, numbers = (y, np.empty(0)) if self.classes else (np.empty(0, np.int32), y)
        codes = source.codes.ravel()
        self.sample = SurveyRows(rows, codes, design.mass(), units, classes, numbers, 0.0)

    def __call__(self, node: int, centre: float) -> Domain:
        rows, design = self.source.rows(node), self.source.design
        if design.cluster is None:
            start, clusters = _run_starts(self.stratum, rows), NO_CLUSTERS
            drawn = len(rows) if design.frequency is None else design.frequency[rows].sum()
        else:
            clusters = _run_starts(design.cluster, rows)
            start = clusters[_run_starts(self.stratum, rows[clusters[:-1]])]
            drawn = len(clusters) - 1
        stratum = self.stratum[rows[start[:-1]]]
        shape = (self.classes, self.classes) if self.classes else (2, 1)
        sample = self.sample._replace(rows=rows, centre=centre)
        strata = Strata(start, self.inflation[stratum], self.centring[stratum])
        return Domain(sample, design.n_rows, *shape, clusters, strata, float(drawn - len(stratum)))
