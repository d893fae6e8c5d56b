"""A fitted tree: flat arrays over its nodes, and no training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from chaidcart import threads
from chaidcart.data.dataset import Predictors
from chaidcart.data.schema import Array, Schema
from chaidcart.tree.gain import TIE
from chaidcart.tree.routing import Routes, descend
from chaidcart.tree.split import SplitTable, offsets, require, require_array


class Stop(IntEnum):
    """Why a node is a leaf. The numbers are part of the saved format."""

    SPLIT = 0
    PURE = 1
    TOO_FEW_ROWS = 2
    DEPTH_LIMIT = 3
    LEAF_LIMIT = 4
    NO_GAIN = 5
    NOT_SIGNIFICANT = 6
    PRUNED = 7
    COLLAPSED = 8
    MANUAL = 9

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


#: The figures of a node's own split. They go when the split does.
SPLIT_DETAILS = (
    *("statistic", "df", "df2", "p_value", "p_adjusted", "log10_p_adjusted"),
    *("complexity", "manual"),
)

_NODE_ARRAYS = {
    "n_children": np.int32,
    "fallback": np.int32,
    "stopped": np.uint8,
    "n": np.float64,
    "weight": np.float64,
    "impurity": np.float64,
    "improvement": np.float64,
}


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered breadth first from the root, 0, so siblings are adjacent."""

    schema: Schema
    n_children: Array
    #: Each inner node's primary split, then its surrogates.
    splits: SplitTable
    #: The branch for a row that no split can place: that of the heaviest child.
    fallback: Array
    stopped: Array
    #: Units (rows, counted by their frequency) and their total sampling weight.
    n: Array
    weight: Array
    #: Nodes × classes of probabilities, or nodes × 1 of numeric predictions.
    value: Array
    #: Per unit of weight: Gini, entropy in bits, or variance.
    impurity: Array
    #: The fall in weight × impurity (or in a boosting loss) that the node's split brings.
    improvement: Array
    #: Further float arrays over nodes. Those in SPLIT_DETAILS are NaN at leaves.
    details: dict[str, Array] = field(default_factory=dict)
    #: The best split that each variable offered at each node, in any order. Their figures are
    #: `improvement` and, for CHAID, those of the test.
    candidates: SplitTable | None = None
    #: The cost of predicting the column's class for a row of the row's class.
    costs: Array | None = None

    def __len__(self) -> int:
        return len(self.n_children)

    @cached_property
    def first_child(self) -> Array:
        return 1 + offsets(self.n_children)[:-1]

    @cached_property
    def parent(self) -> Array:
        """Each node's parent, with -1 for the root."""
        return np.append(-1, np.repeat(np.arange(len(self)), self.n_children))

    @cached_property
    def generations(self) -> list[slice]:
        """The nodes at each depth."""
        spans = [slice(0, 1)]
        while (end := spans[-1].stop) < len(self):
            spans.append(slice(end, int(self.first_child[end])))
        return spans

    @cached_property
    def depth(self) -> Array:
        sizes = [span.stop - span.start for span in self.generations]
        return np.repeat(np.arange(len(sizes)), sizes)

    @cached_property
    def leaves(self) -> Array:
        return np.flatnonzero(self.n_children == 0)

    @cached_property
    def inner(self) -> Array:
        return np.flatnonzero(self.n_children)

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def walk(self) -> Iterator[int]:
        """Nodes in reading order: each is followed by its whole subtree."""
        pending = [0]
        while pending:
            yield (node := pending.pop())
            pending.extend(reversed(self.children(node)))

    @cached_property
    def predicted(self) -> Array:
        """Each node's mean, or the position of its class of least expected cost."""
        if self.schema.target.classes is None:
            return self.value[:, 0]
        order = np.array(self.schema.target.order)
        cost = (1 - self.value if self.costs is None else self.value @ self.costs)[:, order]
        return order[np.argmax(cost <= cost.min(axis=1, keepdims=True) * (1 + TIE), axis=1)]

    @cached_property
    def prediction(self) -> Array:
        """Each node's mean or class label."""
        classes = self.schema.target.classes
        return self.predicted if classes is None else classes[self.predicted]

    @cached_property
    def routes(self) -> Routes:
        s = self.splits
        return Routes(
            *(self.first_child, self.fallback, s.first, s.variable, s.missing),
            *(s.start, s.keys, s.branches, self.schema.nominal),
        )

    @cached_property
    def _used(self) -> list[int]:
        return np.flatnonzero(np.bincount(self.splits.variable)).tolist()

    def route(self, rows: Predictors, n_jobs: int | None = 1) -> tuple[Array, Array]:
        """Each row's leaf, and whether it took a fallback on the way."""
        leaves, fell_back = np.empty(rows.n_rows, np.int64), np.empty(rows.n_rows, bool)

        def send(span: slice) -> None:
            block = rows.block(span, self._used)
            moving = np.empty(len(block), np.uint32)
            descend(self.routes, block, leaves[span], fell_back[span], moving)

        steps = rows.n_rows * len(self.generations)
        threads.run(send, rows.spans(), threads.thread_count(n_jobs, steps / 10))
        return leaves, fell_back

    def apply(self, rows: Predictors, n_jobs: int | None = 1) -> Array:
        return self.route(rows, n_jobs)[0]

    def subtree_totals(self, at_leaves: Array) -> Array:
        """Given an array over nodes, replace each inner node's entry by the sum of its leaves'."""
        totals = np.array(at_leaves, dtype=np.float64)
        totals[self.inner] = 0
        for span in self.generations[:0:-1]:
            np.add.at(totals, self.parent[span], totals[span])
        return totals

    def survivors(self, collapsed: Array) -> Array:
        """The nodes that remain when those marked in `collapsed` become leaves."""
        remains = np.ones(len(self), bool)
        for span in self.generations[1:]:
            remains[span] = remains[self.parent[span]] & ~collapsed[self.parent[span]]
        return np.flatnonzero(remains)

    def collapse(self, collapsed: Array, why: Stop) -> "Tree":
        """The tree in which the marked nodes are leaves. Node i was `survivors(collapsed)[i]`."""
        nodes = self.survivors(collapsed)
        cut = collapsed[nodes] & (self.n_children[nodes] > 0)
        arrays = {name: getattr(self, name)[nodes] for name in _NODE_ARRAYS}
        for name in ("n_children", "fallback", "improvement"):
            arrays[name][cut] = 0
        arrays["stopped"][cut] = why
        details = {name: values[nodes] for name, values in self.details.items()}
        for name in details.keys() & SPLIT_DETAILS:
            details[name][cut] = np.nan
        return replace(
            self,
            splits=self.splits.select(nodes, ~cut),
            value=self.value[nodes],
            details=details,
            candidates=None if self.candidates is None else self.candidates.select(nodes),
            **arrays,
        )

    def check(self) -> None:
        """Raise ValueError unless kernels can walk the tree safely."""
        n_nodes, n_classes = len(self), self.schema.target.n_classes
        for name, dtype in _NODE_ARRAYS.items():
            require_array(getattr(self, name), dtype, n_nodes)
        require_array(self.value, np.float64, n_nodes, self.value.shape[1])
        require(self.value.shape[1] == max(n_classes, 1), "predictions do not match the classes")
        require(all(len(values) == n_nodes for values in self.details.values()), "stray figures")
        if self.costs is not None:
            require_array(self.costs, np.float64, n_classes, n_classes)
        require(
            n_nodes > 0
            and self.n_children.min() >= 0
            and self.n_children.sum() == n_nodes - 1
            and (self.first_child > np.arange(n_nodes)).all(),
            "the nodes do not form a tree",
        )
        require(self.stopped.max() <= max(Stop), "unknown reason for stopping")
        self.splits.check(self.schema, n_nodes)
        if self.candidates is not None:
            self.candidates.check(self.schema, n_nodes)
        per_node = np.diff(self.splits.first)
        branches = np.repeat(self.n_children, per_node)
        require(
            ((per_node > 0) == (self.n_children > 0)).all()
            and ((self.fallback >= 0) & (self.fallback < np.maximum(self.n_children, 1))).all()
            and (self.splits.missing < branches).all()
            and (self.splits.branches < np.repeat(branches, np.diff(self.splits.start))).all(),
            "a branch leads nowhere",
        )
