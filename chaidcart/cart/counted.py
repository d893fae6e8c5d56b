"""Binned CART from counts alone: the tree that `TreeGrower` grows on rows with `max_bins`."""

from dataclasses import replace
from functools import partial

import numpy as np

from chaidcart.cart.assembly import midpoints
from chaidcart.cart.measure import Criterion, mean_impurity
from chaidcart.cart.search import NEGLIGIBLE
from chaidcart.data.schema import Array
from chaidcart.jit import lean
from chaidcart.stats.independence import FIRST_CLASS, ROWS, SQUARES, SUM, WEIGHT
from chaidcart.tree import levelwise
from chaidcart.tree.candidates import NO_BRANCH, Scratch, best_cut, best_subset, new_scratch
from chaidcart.tree.counting import Layout
from chaidcart.tree.gain import RESPONSE, TIE, Measure, beats
from chaidcart.tree.levelwise import Choice, RowSource
from chaidcart.tree.limits import Limits, variables_per_split
from chaidcart.tree.split import SplitTable
from chaidcart.tree.tree import Stop, Tree


@lean
def _offer_splits(
    counts: Array,
    start: Array,
    nominal: Array,
    measure: Measure,
    scratch: Scratch,
    floor: float,
    branch: Array,
    gains: Array,
) -> None:
    """Fill `branch` and `gains` for each variable whose best split gains more than `floor`."""
    for j in range(len(nominal)):
        table = counts[start[j] : start[j + 1]]
        if nominal[j]:
            gain = best_subset(table, len(table) - 1, measure, scratch, floor)
        else:
            gain = best_cut(table, len(table) - 1, measure, scratch)
        if beats(gain, floor):
            gains[j] = gain
            for category in range(len(table)):
                branch[start[j] + category] = scratch.side[category]


class CountedGrower:
    """Grows one tree. It is its own `RowSource`, which weighs classes as the impurity does.

    Nodes whose impurity is at most `least_cp` times the root's are not split, since pruning at
    that cp would undo it. `least_impurity` says the same in absolute terms.
    """

    def __init__(
        self,
        source: RowSource,
        criterion: Criterion,
        limits: Limits,
        max_features: float | str | None,
        seed: int,
        least_cp: float = 0.0,
        least_impurity: float = 0.0,
    ) -> None:
        self.source, self.criterion, self.limits = source, criterion, limits
        self.layout, self.divide, self.total = source.layout, source.divide, source.total
        self.least_cp, self.least_impurity = least_cp, least_impurity
        self.tried = variables_per_split(max_features, len(self.layout.schema.usable) or 1)
        self.rng, self.measure = np.random.default_rng(seed), criterion.measure(limits.min_leaf)
        self.scratch = new_scratch(int(self.layout.sizes.max()), RESPONSE + len(self.measure.scale))
        self._occupied: dict[int, Array] = {}

    def grow(self) -> tuple[Tree, Array]:
        """The tree, and each node's weight × impurity."""
        tree = levelwise.grow(self, partial(map, self._choose), ("improvement",), self.limits)
        weight, value, impurity = tree.weight, tree.value, tree.impurity
        if self.criterion.n_classes:
            impurity = mean_impurity(value, self.criterion.entropy)
            weight, value = self.criterion.weight_and_probabilities(weight, value)
        fallback = tree.fallback.copy()
        fallback[tree.inner] = weight[2::2] > weight[1::2] * (1 + TIE)
        assert tree.candidates is not None
        finished = replace(
            tree,
            splits=self._cut_midway(tree.splits),
            candidates=self._cut_midway(tree.candidates),
            fallback=fallback,
            weight=weight,
            value=value,
            impurity=impurity,
            details={},
            costs=self.criterion.costs,
        )
        return finished, tree.weight * impurity

    def count(self, nodes: list[int], centres: list[float]) -> Array:
        counts = self.source.count(nodes, centres)
        if self.criterion.n_classes:
            counts[..., FIRST_CLASS:] *= self.criterion.impurity_factor
            counts[..., WEIGHT] = counts[..., FIRST_CLASS:].sum(axis=-1)
        return counts

    def layout_at(self, node: int) -> Layout:
        """The layout in which an empty bin starts where the node's next occupied one does."""
        occupied = self._occupied.pop(node)
        following = occupied.searchsorted(np.arange(len(self.layout.low)))
        return replace(self.layout, low=self.layout.low[occupied.take(following, mode="clip")])

    def _choose(self, node: int, centre: float, counts: Array) -> Choice:
        layout, criterion = self.layout, self.criterion
        self._occupied[node] = np.flatnonzero(counts[:, ROWS])
        total = counts[layout.span(0)].sum(axis=0)
        if criterion.n_classes:
            shares = total[FIRST_CLASS:] / total[WEIGHT]
            impurity = float(total[WEIGHT] * mean_impurity(shares, criterion.entropy))
        else:
            impurity = total[SQUARES] - total[SUM] ** 2 / total[WEIGHT]
        if node == 0:
            self.least_impurity = max(self.least_impurity, self.least_cp * impurity)
        if criterion.one_response:
            counts = counts.take([ROWS, WEIGHT, -1 if criterion.n_classes else SUM], axis=1)
        branch, gains = (
            np.full(len(counts), NO_BRANCH, np.int32),
            np.full(len(layout.sizes), np.nan),
        )
        search = layout.start, layout.schema.nominal, self.measure, self.scratch
        _offer_splits(counts, *search, NEGLIGIBLE * impurity, branch, gains)
        best = self._best_variable(node, gains, branch)
        if best < 0 or (node and impurity <= self.least_impurity):
            return Choice(branch, gains[:, None], Stop.NO_GAIN if best < 0 else Stop.PRUNED)
        return Choice(branch, gains[:, None], Stop.SPLIT, best, -gains[best])

    def _best_variable(self, node: int, gains: Array, branch: Array) -> int:
        """Variables beyond `max_features` count only for as long as none has offered a split."""
        if node == 0 and (forced := self.limits.first_split) >= 0:
            return -1 if np.isnan(gains[forced]) else forced
        usable, best = self.layout.schema.usable, -1
        order = usable if self.tried >= len(usable) else self.rng.permutation(usable)
        for tried, j in enumerate(order.tolist()):
            if tried >= self.tried and best >= 0:
                gains[j], branch[self.layout.span(j)] = np.nan, NO_BRANCH
            elif gains[j] > (0 if best < 0 else gains[best] * (1 + TIE)):
                best = j
        return best

    def _cut_midway(self, splits: SplitTable) -> SplitTable:
        assert splits.gaps is not None
        nominal = np.repeat(self.layout.schema.nominal[splits.variable], np.diff(splits.start))
        is_cut = ~nominal & (splits.keys < np.inf)
        keys = np.where(is_cut, midpoints(*splits.gaps.T.copy()), splits.keys)
        return replace(
            splits, keys=keys, gaps=np.where(is_cut[:, None], splits.gaps, keys[:, None])
        )
