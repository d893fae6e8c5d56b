"""A tree while it grows: recording splits, pruning, and turning it into a `Tree`."""

from typing import Any, NamedTuple

import numpy as np

from chaidcart.data.schema import Array, Schema
from chaidcart.ensemble.boosting.binning import Binning
from chaidcart.ensemble.boosting.derivatives import POISSON
from chaidcart.ensemble.boosting.search import damped, shrunk
from chaidcart.jit import inline, lean
from chaidcart.tree.candidates import NO_BRANCH
from chaidcart.tree.gain import beats
from chaidcart.tree.split import SplitTable, offsets
from chaidcart.tree.tree import Stop, Tree

#: An array of records, whose fields kernels read as attributes.
Records = Any

NODE = np.dtype(
    [
        *[(name, int) for name in ("depth", "stopped", "descent", "bulk")],
        # Its runs in the row index: the rows that grow the tree, and those that only follow it.
        *[(name, int) for name in ("start", "stop", "others_start", "others_stop")],
        # The slot of its histogram, or -1.
        ("slot", int),
        # Its split. The right child is `left + 1`, and a leaf has `left` 0.
        *[(name, int) for name in ("column", "left", "missing", "fallback", "entry", "entry_stop")],
        *[(name, float) for name in ("gain", "n", "weight", "value")],
    ]
)

SPLIT, PRUNED = int(Stop.SPLIT), int(Stop.PRUNED)

#: The mark of a node below one that was pruned.
DROPPED = -1


class Entries(NamedTuple):
    """The branches of the splits so far: of each level, or of the bins up to each code."""

    code: Array
    branch: Array


def new_entries(size: int, old: Entries | None = None) -> Entries:
    entries = Entries(np.empty(size, np.uint16), np.empty(size, np.int8))
    for new, kept in zip(entries, old or (), strict=False):
        new[: len(kept)] = kept
    return entries


@lean
def open_node(node: Any, depth: int, descent: int, bulk: int, start: int, stop: int) -> None:
    node.depth, node.descent, node.bulk, node.start, node.stop = depth, descent, bulk, start, stop
    node.stopped, node.slot, node.left, node.gain, node.fallback = SPLIT, -1, 0, 0.0, 0


@lean
def record_split(
    node: Any, cells: Array, nominal: bool, side: Array, entries: Entries, entry: int
) -> tuple[int, int]:
    """Write the chosen sides as entries from `entry` on. Returns the left child's totals."""
    size = len(cells) // 2 - 1
    node.entry, node.missing = entry, side[size]
    descent, bulk, last_left, any_right = 0, 0, 0, False
    for code in range(size + 1):
        if side[code] == 0:
            descent, bulk = descent + cells[2 * code], bulk + cells[2 * code + 1]
        if code < size and side[code] != NO_BRANCH:
            last_left, any_right = last_left if side[code] else code, any_right or side[code] == 1
            if nominal:
                entries.code[entry], entries.branch[entry] = code, side[code]
                entry += 1
    if not nominal:
        if any_right:
            entries.code[entry], entries.branch[entry] = last_left, 0
            entry += 1
        entries.code[entry], entries.branch[entry] = size - 1, any_right
        entry += 1
    node.entry_stop = entry
    return descent, bulk


@lean
def fill_sides(
    node: Any, size: int, nominal: bool, implied: int, entries: Entries, goes_right: Array
) -> None:
    """Write the branch of each of a column's `size` codes, and of missing, at `code ^ implied`."""
    goes_right[size ^ implied] = node.fallback if node.missing == NO_BRANCH else node.missing
    entry = node.entry
    for code in range(size):
        entry += code > entries.code[entry] and entry + 1 < node.entry_stop
        known = not nominal or code == entries.code[entry]
        goes_right[code ^ implied] = entries.branch[entry] if known else node.fallback


@lean
def prune(nodes: Records, least_gain: float) -> None:
    """Undo splits from the bottom up, for as long as they gain less than `least_gain`."""
    for i in range(len(nodes) - 1, -1, -1):
        node = nodes[i]
        left, right = nodes[node.left], nodes[node.left + (node.left > 0)]
        if node.left and not (left.left or right.left) and node.gain < least_gain:
            node.left, node.stopped, left.stopped, right.stopped = 0, PRUNED, DROPPED, DROPPED


@inline
def is_leaf(node: Any) -> bool:
    return node.left == 0 and node.stopped != DROPPED


@lean
def newton_step(node: Any, rule: Any) -> float:
    """The step that minimises the penalised second-order loss, in fixed-point units."""
    return np.sign(node.descent) * shrunk(node.descent, rule) / damped(node.bulk, rule)


@lean
def leaf_value(plan: Any, step: float) -> float:
    value = plan.learning_rate * step
    # Newton's step up has no bound, but the Poisson loss is least at ln(1 + step).
    return min(value, np.log1p(step)) if plan.kind == POISSON and step > 0 else value


@lean
def total_upward(nodes: Records) -> None:
    """Give each inner node its leaves' units, weight and mean value, and its fallback."""
    for i in range(len(nodes) - 1, -1, -1):
        node = nodes[i]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            node.n, node.weight = left.n + right.n, left.weight + right.weight
            node.value = (left.weight * left.value + right.weight * right.value) / node.weight
            node.fallback = beats(right.weight, left.weight)


@lean
def _breadth_first(
    nodes: Records, entries: Entries, first_cell: Array, order: Array, cells: Array, branches: Array
) -> int:
    """List the nodes that remain in a `Tree`'s order, and their entries. Returns their number."""
    order[0], i, size, listed = 0, 0, 1, 0
    while i < size:
        node, i = nodes[order[i]], i + 1
        if node.left:
            order[size], order[size + 1], size = node.left, node.left + 1, size + 2
            for entry in range(node.entry, node.entry_stop):
                cells[listed] = first_cell[node.column] + entries.code[entry]
                branches[listed] = entries.branch[entry]
                listed += 1
    return size


def as_tree(
    nodes: Records, entries: Entries, binning: Binning, schema: Schema, gain_unit: float
) -> Tree:
    """The finished tree. `gain_unit` turns fixed-point gains into the loss's own."""
    order = np.empty(len(nodes), np.int64)
    cells, branches = np.empty((2, len(entries.code)), np.int32)
    size = _breadth_first(nodes, entries, binning.first_cell, order, cells, branches)
    nodes = nodes.take(order[:size])
    is_inner = nodes["left"] > 0
    inner = nodes.compress(is_inner)
    start = offsets(inner["entry_stop"] - inner["entry"])
    cells = cells[: start[-1]]
    splits = SplitTable(
        offsets(is_inner),
        binning.schema.usable[inner["column"]].astype(np.int32),
        inner["missing"].astype(np.int32),
        start,
        binning.keys[cells],
        branches[: start[-1]].copy(),
        binning.gaps.take(cells, axis=0),
    )
    return Tree(
        schema,
        n_children=is_inner * np.int32(2),
        splits=splits,
        fallback=nodes["fallback"].astype(np.int32),
        stopped=nodes["stopped"].astype(np.uint8),
        n=nodes["n"].copy(),
        weight=nodes["weight"].copy(),
        value=nodes["value"][:, None].copy(),
        impurity=np.full(len(nodes), np.nan),
        improvement=nodes["gain"] * is_inner * gain_unit,
    )
