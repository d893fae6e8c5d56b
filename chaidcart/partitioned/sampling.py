"""Holdouts and folds of rows in partitions. Each is the units that it takes from every row."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.folds import cluster_folds, compact, draw_units
from chaidcart.data.schema import Array
from chaidcart.partitioned.data import PartitionedData, cells_of
from chaidcart.partitioned.partitions import Partitions


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


def remainder(data: PartitionedData, taken: Partitions) -> Partitions:
    """The units that were not taken."""
    return data.parts.map(lambda part, units: compact(part.design.units() - units), taken).kept()


def from_cells(data: PartitionedData, counts: Array, rng: np.random.Generator) -> Partitions:
    """Draw this many units at random from each of `data.cells`."""
    return data.seeded(_draw_from_cells, new_seed(rng), data.by_part(counts)).kept()


def _draw_from_cells(part: Dataset, rng: np.random.Generator, counts: Array) -> Array:
    cell, cells = cells_of(part.design)
    units, whole = part.design.units().astype(np.int64), counts == cells.units()
    drawn = units * whole[cell]
    if (partly := np.flatnonzero((counts > 0) & ~whole)).size:
        order, ends = np.argsort(cell, kind="stable"), np.append(0, np.bincount(cell).cumsum())
        for c in partly:
            rows = order[ends[c] : ends[c + 1]]
            drawn[rows] = draw_units(units[rows], int(counts[c]), rng, replace=False)
    return compact(drawn)


def held_out_folds(
    data: PartitionedData, count: int, rng: np.random.Generator
) -> Iterator[Partitions]:
    """Clusters are dealt as they are in memory. Without them, each unit draws its own fold."""
    if data.clustered:
        for held in cluster_folds(data.cells, count, rng):
            yield from_cells(data, data.cells.units() * held, rng)
    else:
        seed = new_seed(rng)
        for fold in range(count):
            yield data.seeded(partial(_fold_units, count, fold), seed).kept()


def _fold_units(count: int, fold: int, part: Dataset, rng: np.random.Generator) -> Array:
    if part.design.frequency is None:
        return (rng.integers(count, size=part.n_rows) == fold).view(np.uint8)
    left: Any = part.design.frequency.astype(np.int64)
    for to_go in range(count, count - fold, -1):
        left = left - rng.binomial(left, 1 / to_go)
    return compact(rng.binomial(left, 1 / (count - fold)))


def subsample(design: Design, share: float, seed: int, number: int) -> Array:
    """Take each unit, or each whole cluster, of partition `number` with this probability."""
    if design.cluster is not None:  # every partition makes the same draw for a cluster
        drawn = np.random.default_rng(seed).random(design.cluster.max() + 1) < share
        return design.units() * drawn[design.cluster]
    rng = np.random.default_rng([seed, number])
    if design.frequency is None:
        return (rng.random(design.n_rows) < share).astype(np.float64)
    return rng.binomial(design.frequency.astype(np.int64), share).astype(np.float64)
