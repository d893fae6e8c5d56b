"""A `Dataset` in partitions, and the little that is known of it in one place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array, Schema
from chaidcart.partitioned.packing import unpacked
from chaidcart.partitioned.partitions import Partitions
from chaidcart.segments.estimates import leaf_totals
from chaidcart.stats.totals import Totals, distinct
from chaidcart.tree.split import offsets
from chaidcart.tree.tree import Tree


@dataclass(frozen=True, eq=False)
class PartitionedData:
    """Each of `parts` is a `Part` with rows. Codes and weights mean the same in all of them."""

    schema: Schema
    parts: Partitions
    #: The rows in each part, and the units in all.
    sizes: list[int]
    n_units: float
    #: Whether weights differ, and whether there are strata and clusters.
    weighted: bool
    stratified: bool
    clustered: bool
    #: The rows left out for a missing target, and for a weight or frequency of zero.
    missing_target: int = 0
    zero_weight: int = 0

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def is_survey(self) -> bool:
        return self.weighted or self.stratified or self.clustered

    @cached_property
    def class_weights(self) -> Array:
        return self.parts.map(lambda part: part.class_weights).reduce()

    @cached_property
    def _cells(self) -> list[Design]:
        return self.parts.map(lambda part: cells_of(part.design)[1]).collect()

    @cached_property
    def cells(self) -> Design:
        """The design without its weights, with a row for each cluster, or stratum, of each part."""

        def joined(name: str) -> Array | None:
            arrays = [getattr(cells, name) for cells in self._cells]
            return None if arrays[0] is None else np.concatenate(arrays)

        size = sum(cells.n_rows for cells in self._cells)
        return Design(size, joined("frequency"), None, joined("strata"), joined("cluster"))

    def by_part(self, of_cells: Array) -> list[Array]:
        """Cut an array over `cells` into one for each part."""
        return np.split(of_cells, offsets([cells.n_rows for cells in self._cells])[1:-1])

    def totals(self, tree: Tree) -> Totals:
        """The totals by leaf, from which segments are estimated."""
        return self.parts.map(partial(_leaf_totals, tree)).reduce(_merged_totals)

    def subset(self, units: Partitions, rescale: bool = True) -> "PartitionedData":
        """The data of this many units from each row. `rescale` gives its weights mean 1 again."""
        parts = self.parts.map(_with_units, units).kept()
        sizes, n_units, mass = np.array(parts.map(_amounts).collect()).T
        if self.weighted and rescale:
            parts = parts.map(partial(_reweighted, n_units.sum() / mass.sum()))
        occupied = np.flatnonzero(sizes)
        return replace(
            self,
            parts=parts.select(occupied),
            sizes=sizes[occupied].astype(int).tolist(),
            n_units=float(n_units.sum()),
        )

    def seeded(self, function: Callable[..., Any], seed: int, *others: Any) -> Partitions:
        """`function(part, generator, *others)`. A task that is run again draws the same."""

        def draw(part: Dataset, number: int, *rest: Any) -> Any:
            return function(part, np.random.default_rng([seed, number]), *rest)

        return self.parts.map(draw, range(len(self.parts)), *others)


def cells_of(design: Design) -> tuple[Array, Design]:
    """Each row's cell (its cluster or, without clusters, its stratum), and the cells' design."""
    group = design.strata if design.cluster is None else design.cluster
    if group is None:
        return np.zeros(design.n_rows, np.int64), Design(1, np.array([design.n_units]))
    cell, example = distinct(group)
    units = np.bincount(cell, design.frequency).astype(np.float64)
    return cell, replace(design.take(example), frequency=units, weight=None)


def for_tree(part: Dataset, tree: Tree) -> Dataset:
    """The part with the columns that a tree splits on."""
    return unpacked(part, set(tree.splits.variable.tolist()))


def _leaf_totals(tree: Tree, part: Dataset) -> Totals:
    return leaf_totals(tree, tree.apply(for_tree(part, tree)), part.y, part.design)


def _merged_totals(first: Totals, second: Totals) -> Totals:
    return Totals.merged([first, second])


def _with_units(part: Dataset, units: Array) -> Dataset:
    if part.design.frequency is not None:
        part = replace(part, design=replace(part.design, frequency=units.astype(np.float64)))
    return part.take(np.flatnonzero(units))


def _amounts(part: Dataset) -> tuple[float, float, float]:
    return part.n_rows, part.design.n_units, part.design.mass().sum()


def _reweighted(factor: float, part: Dataset) -> Dataset:
    assert part.design.weight is not None
    return replace(part, design=replace(part.design, weight=part.design.weight * factor))
