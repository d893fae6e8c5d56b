"""CART on Dask: growing the tree and its folds from counts, and scoring the held-out rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chaidcart.cart.counted import CountedGrower
from chaidcart.cart.identities import predictor_hashes, with_outcomes
from chaidcart.cart.measure import Criterion
from chaidcart.cart.pruning import Risk, Sequence
from chaidcart.cart.validation import HeldOut, Scored, Scorer, held_out
from chaidcart.data.dataset import Dataset
from chaidcart.data.folds import unit_folds
from chaidcart.data.schema import Array
from chaidcart.partitioned import sampling
from chaidcart.partitioned.coding import Coded, code_parts, with_units
from chaidcart.partitioned.counting import PartitionedRows
from chaidcart.partitioned.data import PartitionedData, for_tree
from chaidcart.partitioned.partitions import Partitions, add_each
from chaidcart.stats.independence import ROWS
from chaidcart.tree.counting import Layout
from chaidcart.tree.limits import Limits
from chaidcart.tree.split import offsets
from chaidcart.tree.tree import Tree

#: Up to this many rows, the folds are those of a fit in memory, at 32 bytes gathered for each row.
SAME_FOLDS = 1_000_000

#: The most leaves × categories that a tree may be able to reach.
MAX_NODE_CELLS = 500_000_000
_USUAL_DEPTH = 30


class PartitionedGrower:
    """Grows unpruned trees on all rows, or on folds, of data that is coded once."""

    def __init__(
        self,
        data: PartitionedData,
        criterion: Criterion,
        limits: Limits,
        max_features: Any,
        max_bins: int,
        seed: int,
    ) -> None:
        self.data, self.limits = data, limits
        self.coded, self.layout = code_parts(data, max_bins, keep_few=True)
        self._settings: Any = criterion, limits, max_features, seed

    def refuse_too_large(self, least_cp: float) -> None:
        """Every node keeps a figure for every category until the tree is whole."""
        limits, data = self.limits, self.data
        leaves = min(
            *(data.n_rows, data.n_units / limits.min_leaf),
            *(limits.max_leaves, 2.0 ** min(limits.max_depth, 60)),
            _USUAL_DEPTH / least_cp if least_cp else np.inf,  # a level splits under 1 / cp nodes
        )
        if leaves > (most := MAX_NODE_CELLS // len(self.layout.low)):
            raise ValueError(
                f"These limits allow {leaves:,.0f} leaves, and on Dask a tree with "
                f"{len(self.layout.low):,} bins and levels may have {most:,}. Set max_depth, "
                "min_samples_leaf, or a cp as prune."
            )

    def grow(self, units: Partitions | None = None, **least: Any) -> tuple[Tree, Array]:
        coded = self.coded if units is None else self.coded.map(with_units, units)
        source = PartitionedRows(coded, self.layout, self.limits.max_depth)
        return CountedGrower(source, *self._settings, **least).grow()

    def score_folds(
        self, count: int, rng: np.random.Generator, risk: Risk, scorer: Scorer, least: float
    ) -> Iterator[Scored]:
        """`least` is the impurity, per unit of weight, at which a node need not split."""
        data = self.data
        for held in self._folds(count, rng):
            units, mass = data.parts.map(_amounts, held).reduce(add_each)
            if not 0 < units < data.n_units:
                continue
            training = sampling.remainder(data, held)
            sequence = risk.sequence(
                *self.grow(training, least_impurity=least * (data.n_units - mass))
            )
            tree = sequence.tree
            sequence = Sequence(replace(tree, candidates=None), sequence.risk)
            if data.clustered:
                yield scorer.score(sequence, _by_cluster(data.subset(held, rescale=False), tree))
            else:
                yield data.parts.map(partial(_score, scorer, sequence), held).reduce(add_each)

    def _folds(self, count: int, rng: np.random.Generator) -> Iterator[Partitions]:
        data = self.data
        if data.clustered or data.n_rows > SAME_FOLDS:
            yield from sampling.held_out_folds(data, count, rng)
            return
        source = PartitionedRows(self.coded, self.layout, 0)
        occupied = source.count([0], [0.0])[0, :, ROWS] > 0
        parts = self.coded.map(partial(_fingerprints, self.layout, occupied)).collect()
        hashes, y, weight, units = map(np.concatenate, zip(*parts, strict=True))
        for held in unit_folds(units, count, rng, with_outcomes(hashes, y, weight)):
            yield Partitions(np.split(held, offsets(data.sizes)[1:-1]))


def _amounts(part: Dataset, units: Array) -> tuple[float, float]:
    design = replace(part.design, frequency=units.astype(np.float64))
    return design.n_units, design.mass().sum()


def _fingerprints(layout: Layout, occupied: Array, part: Coded) -> tuple[Array, ...]:
    usable, design = layout.schema.usable, part.design
    hashes = predictor_hashes(
        layout.schema,
        design.n_rows,
        part.categories()[usable].__getitem__,
        lambda v: occupied[layout.span(usable[v])],
    )
    weight = np.ones(design.n_rows) if design.weight is None else design.weight
    return hashes, part.y, weight, design.units()


def _score(scorer: Scorer, sequence: Sequence, part: Dataset, units: Array) -> Scored:
    return scorer.score(sequence, held_out(for_tree(part, sequence.tree), units, sequence.tree))


def _by_cluster(held: PartitionedData, tree: Tree) -> HeldOut:
    """Rows with the losses of each cluster's own, made from its totals in each leaf.

    They are one for each class, or two at a standard deviation on either side of the mean.
    """
    totals = held.totals(tree)
    assert totals.cluster is not None
    order = np.argsort(totals.cluster, kind="stable")
    cluster, totals = totals.cluster[order], totals.take(order)
    if totals.numeric:
        weight, first, second = totals.weighted.T
        spread = np.sqrt(np.maximum(second / weight - (first / weight) ** 2, 0))
        y = (tree.value[totals.domain, 0] + first / weight)[:, None] + spread[:, None] * [-1, 1]
        weights = np.column_stack([weight, weight]) / 2
    else:
        weights = totals.weighted[:, 1:]
        y = np.tile(np.arange(float(weights.shape[1])), (len(order), 1))
    width = y.shape[1]
    ends = (np.flatnonzero(np.diff(cluster, append=-1)) + 1) * width
    return HeldOut(
        totals.domain.repeat(width), y.ravel(), weights.ravel(), ends, np.ones(len(ends))
    )
