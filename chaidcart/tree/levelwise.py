"""Growing a tree from counts alone, a level at a time.

The driver knows neither where the rows live (a `RowSource`) nor the method (a `Chooser`). Counts
have a row per category of the `Layout`, with the columns of `chaidcart.stats.independence`.
"""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from chaidcart.data.schema import Array
from chaidcart.stats.independence import (
    FIRST_CLASS,
    ROWS,
    SQUARES,
    SUM,
    WEIGHT,
    merge_rows,
    squares_about_mean,
)
from chaidcart.threads import checkpoint
from chaidcart.tree.candidates import NO_BRANCH
from chaidcart.tree.counting import Layout
from chaidcart.tree.gain import TIE
from chaidcart.tree.limits import UNLIMITED, Limits
from chaidcart.tree.split import SplitTable, offsets
from chaidcart.tree.tree import SPLIT_DETAILS, Stop, Tree

#: The most numbers counted in one pass. A wider level takes several.
PASS_CELLS = 2**23


class RowSource(Protocol):
    """Rows, all of which start in node 0. A numeric target is summed about each node's centre."""

    layout: Layout

    def divide(self, node: int, variable: int, branch: Array, children: range) -> None:
        """Move a node's rows in the variable's category c to `children[branch[c]]`."""

    def count(self, nodes: list[int], centres: list[float]) -> Array:
        """Counts as nodes × categories × columns."""

    def total(self, nodes: list[int], centres: list[float]) -> Array:
        """For a numeric target, counts as nodes × columns, and then the sum of fourth powers."""

    def layout_at(self, node: int) -> Layout:
        """The layout of a node that was just counted: `layout`, unless its bins are its own."""


class Choice(NamedTuple):
    """What a method makes of one node's counts."""

    #: Each category's branch in its variable's best split: int32, NO_BRANCH if there is none.
    branch: Array
    #: Variables × figures of those splits, the first being the improvement; NaN if there is none.
    figures: Array
    stop: Stop
    variable: int = -1
    #: Under a limit on leaves, the split of lowest rank is made first.
    rank: float = 0.0


#: Chooses some nodes' splits, from their numbers, their centres and their counts.
Chooser = Callable[[list[int], list[float], Array], Iterable[Choice]]


@dataclass(slots=True)
class _Node:
    depth: int
    centre: float
    total: Array
    stop: Stop = Stop.SPLIT
    choice: Choice | None = None
    layout: Layout | None = None
    #: The counts of each branch of the chosen split.
    parts: Array | None = None
    children: range = range(0)


def grow(
    source: RowSource,
    choose: Chooser,
    figures: tuple[str, ...],
    limits: Limits,
    to_leaves: bool = False,
) -> Tree:
    """Grow a tree whose candidates carry the named `figures`.

    The source's rows are moved only as far as growing needs, or else all the way `to_leaves`.
    """
    growth = _Growth(source, choose, limits, to_leaves)
    fresh = [0]
    while fresh:
        growth.examine(fresh)
        fresh = growth.split_waiting()
    return growth.tree(figures)


class _Growth:
    """The nodes so far, numbered as they were made."""

    def __init__(self, source: RowSource, choose: Chooser, limits: Limits, to_leaves: bool) -> None:
        self.source, self.choose, self.limits, self.to_leaves = source, choose, limits, to_leaves
        self.numeric = source.layout.schema.target.classes is None
        #: With classes, the root's total is read from its counts, which wait here until needed.
        self.ahead = None if self.numeric else source.count([0], [0.0])
        if self.ahead is None:
            self.nodes = [_Node(0, 0.0, source.total([0], [0.0])[0])]
        else:
            self.nodes = [_Node(0, 0.0, self.ahead[0, source.layout.span(0)].sum(axis=0))]
        self.waiting: list[tuple[float, int]] = []
        self.leaves = 1

    def examine(self, fresh: list[int]) -> None:
        """Stop each new node, or choose its split and queue it."""
        if self.numeric:
            self._recentre(fresh)
        for i in fresh:
            self.nodes[i].stop = self._stop(self.nodes[i])
        unstopped = [i for i in fresh if not self.nodes[i].stop]
        layout = self.source.layout
        step = max(1, PASS_CELLS // (len(layout.low) * layout.width))
        for first in range(0, len(unstopped), step):
            batch = unstopped[first : first + step]
            centres = [self.nodes[i].centre for i in batch]
            counted = self.source.count(batch, centres) if self.ahead is None else self.ahead
            self.ahead, choices = None, self.choose(batch, centres, counted)
            for i, counts, choice in zip(batch, counted, choices, strict=True):
                checkpoint()
                self._note_choice(i, counts, choice)

    def _recentre(self, fresh: list[int]) -> None:
        """Sum each node about its own mean, since one far from its parent's would lose digits."""
        nodes = [self.nodes[i] for i in fresh]
        for node in nodes:
            node.centre += node.total[SUM] / node.total[WEIGHT]
        totals = self.source.total(fresh, [node.centre for node in nodes])
        for node, total in zip(nodes, totals, strict=True):
            node.total = total

    def _stop(self, node: _Node) -> Stop:
        total = node.total
        if total[ROWS] < 2:
            return Stop.TOO_FEW_ROWS if node.depth == 0 else Stop.PURE
        if self._impurity(total) == 0:
            return Stop.PURE
        if node.depth >= self.limits.max_depth:
            return Stop.DEPTH_LIMIT
        if total[ROWS] < max(self.limits.min_split, 2 * self.limits.min_leaf):
            return Stop.TOO_FEW_ROWS
        return Stop.LEAF_LIMIT if self.leaves >= self.limits.max_leaves else Stop.SPLIT

    def _impurity(self, total: Array) -> float:
        """Variance, or Gini's index."""
        if self.numeric:
            return squares_about_mean(total[SUM], total[SQUARES], total[WEIGHT]) / total[WEIGHT]
        classes = total[FIRST_CLASS:].tolist()
        weight = sum(classes)
        return sum(c * (weight - c) for c in classes) / weight**2

    def _note_choice(self, i: int, counts: Array, choice: Choice) -> None:
        node = self.nodes[i]
        node.choice, node.layout, node.stop = choice, self.source.layout_at(i), choice.stop
        if not choice.stop:
            span = node.layout.span(choice.variable)
            node.parts = merge_rows(counts[span], choice.branch[span])
            # Rounded, so that ties go to the earlier node whatever the order of summation.
            heapq.heappush(self.waiting, (float(f"{choice.rank:.10g}"), i))

    def split_waiting(self) -> list[int]:
        """Make every queued split or, under a limit on leaves, the best that fits."""
        first_new = len(self.nodes)
        while self.waiting:
            i = heapq.heappop(self.waiting)[1]
            node = self.nodes[i]
            assert node.choice is not None and node.parts is not None
            if self.leaves + len(node.parts) - 1 > self.limits.max_leaves:
                node.stop = Stop.LEAF_LIMIT
                continue
            self.leaves += len(node.parts) - 1
            node.children = range(len(self.nodes), len(self.nodes) + len(node.parts))
            self.nodes += [_Node(node.depth + 1, node.centre, total) for total in node.parts]
            if self.numeric or self.to_leaves or node.depth + 1 < self.limits.max_depth:
                branch = node.choice.branch[self.source.layout.span(node.choice.variable)]
                self.source.divide(i, node.choice.variable, branch, node.children)
            if self.limits.max_leaves < UNLIMITED:
                break
        return list(range(first_new, len(self.nodes)))

    def tree(self, figures: tuple[str, ...]) -> Tree:
        nodes = self.nodes[:1]
        for node in nodes:
            nodes.extend(self.nodes[child] for child in node.children)
        totals = np.array([node.total for node in nodes])
        value = totals[:, FIRST_CLASS:] / totals[:, WEIGHT, None]
        if self.numeric:
            value = value[:, :1] + [[node.centre] for node in nodes]
        n_children = np.array([len(node.children) for node in nodes], np.int32)
        inner = n_children > 0
        candidates = _candidates(nodes, self.source.layout, figures)
        splits = _chosen(candidates, nodes, inner)
        of_split = np.full((len(figures), len(nodes)), np.nan)
        of_split[:, inner] = list(splits.figures.values())
        details = {name: of_split[i] for i, name in enumerate(figures) if name in SPLIT_DETAILS}
        impurity = np.array([self._impurity(node.total) for node in nodes])
        if self.numeric:
            with np.errstate(all="ignore"):
                kurtosis = totals[:, -1] / totals[:, WEIGHT] / impurity / impurity
            details["kurtosis"] = np.where(impurity > 0, kurtosis, 0.0)
        return Tree(
            self.source.layout.schema,
            n_children,
            replace(splits, figures={}),
            np.array([_heaviest_branch(node) for node in nodes], np.int32),
            np.array([node.stop for node in nodes], np.uint8),
            totals[:, ROWS].copy(),
            totals[:, WEIGHT].copy(),
            value,
            impurity,
            np.where(inner, of_split[0], 0.0),
            details,
            candidates,
        )


def _heaviest_branch(node: _Node) -> int:
    if node.parts is None or not node.children:
        return 0
    weights = node.parts[:, WEIGHT].tolist()
    nearly = max(weights) * (1 - TIE)
    return next(branch for branch, weight in enumerate(weights) if weight >= nearly)


def _candidates(nodes: list[_Node], layout: Layout, names: tuple[str, ...]) -> SplitTable:
    """Every node's offered splits, turned from categories into levels and cuts.

    A cut is the upper edge of the last occupied category on its left.
    """
    examined = [(node.choice, node.layout) for node in nodes if node.choice and node.layout]
    shape = len(examined), len(layout.low)
    branch = np.array([choice.branch for choice, _ in examined], np.int32).reshape(shape)
    figures = np.array([choice.figures for choice, _ in examined])
    figures = figures.reshape(len(examined), len(layout.sizes), len(names))
    offered = ~np.isnan(figures[:, :, 0])
    missing = branch[:, layout.start[1:] - 1][offered]
    branch[:, layout.start[1:] - 1] = NO_BRANCH

    at, category = np.nonzero(branch != NO_BRANCH)
    branches = branch[at, category]
    variable = layout.start.searchsorted(category, "right") - 1
    last, nominal = np.ones(len(at), bool), layout.schema.nominal[variable]
    last[:-1] = (variable[1:] != variable[:-1]) | (at[1:] != at[:-1])
    kept = last | nominal
    kept[:-1] |= branches[1:] != branches[:-1]
    at, category, last, nominal = at[kept], category[kept], last[kept], nominal[kept]

    gaps = np.column_stack([layout.high[category], layout.low[category + 1]])
    for i, (_, own) in enumerate(examined):
        if own is not layout:
            here = slice(*at.searchsorted([i, i + 1]))
            gaps[here, 0], gaps[here, 1] = own.high[category[here]], own.low[category[here] + 1]
    per_node = np.zeros(len(nodes), np.int64)
    per_node[[node.choice is not None for node in nodes]] = offered.sum(axis=1)
    return SplitTable(
        offsets(per_node),
        np.nonzero(offered)[1].astype(np.int32),
        missing,
        np.append(0, last.nonzero()[0] + 1),
        np.where(last & ~nominal, np.inf, gaps[:, 0]),
        branches[kept],
        gaps,
        dict(zip(names, figures[offered].T.copy(), strict=True)),
    )


def _chosen(candidates: SplitTable, nodes: list[_Node], inner: Array) -> SplitTable:
    """The table of the splits that were made."""
    made = [node.choice.variable if node.choice and node.children else -1 for node in nodes]
    positions = np.zeros(len(nodes), np.int64)
    wanted = np.repeat(made, candidates.first[1:] - candidates.first[:-1])
    positions[inner] = (candidates.variable == wanted).nonzero()[0]
    one_each = replace(candidates, first=np.arange(len(candidates.variable) + 2))
    return one_each.select(positions, inner)
