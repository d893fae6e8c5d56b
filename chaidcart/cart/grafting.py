"""Joining the parts of a tree that grew apart."""

from chaidcart.cart.space import enlarged, in_use
from chaidcart.cart.state import NONE, Grown, Growth
from chaidcart.data.schema import Array
from chaidcart.jit import brisk


def grafted(whole: Growth, stub: int, branch: Growth, nominal: Array, finished: float) -> Growth:
    """Put a branch in place of a node of the tree, of which a share is `finished`."""
    first = whole.used["nodes"][0]
    whole = appended(whole, branch, nominal, finished)
    for by_node in filter(len, (whole.nodes, whole.totals, whole.ranges)):
        by_node[stub] = by_node[first]
    return whole


def appended(whole: Growth, branch: Growth, nominal: Array, finished: float) -> Growth:
    """Add all that a branch has in use to the end of a tree."""
    for part in "nodes", "splits", "levels":
        needed = whole.used[part][0] + branch.used[part][0]
        if needed >= len(getattr(whole, part)):  # ranking surrogates takes one spare place
            whole = enlarged(whole, part, needed, finished)
    _append(in_use(branch), nominal, whole)
    return whole


@brisk
def _append(branch: Grown, nominal: Array, whole: Growth) -> None:
    """Copy a branch, and renumber what it points to."""
    used = whole.used[0]
    first_node, first_split, first_level = used.nodes, used.splits, used.levels
    used.nodes += len(branch.nodes)
    used.splits += len(branch.splits)
    used.levels += len(branch.levels)
    for i in range(len(branch.nodes)):
        whole.nodes[first_node + i] = branch.nodes[i]
        node = whole.nodes[first_node + i]
        node.child += first_node * (node.child != NONE)
        node.primary += first_split
        for k in range(branch.totals.shape[1]):
            whole.totals[first_node + i, k] = branch.totals[i, k]
    for i in range(len(branch.ranges)):
        for k in range(branch.ranges.shape[1]):
            whole.ranges[first_node + i, k] = branch.ranges[i, k] + first_split
    for s in range(len(branch.splits)):
        whole.splits[first_split + s] = branch.splits[s]
        split = whole.splits[first_split + s]
        if nominal[split.variable]:
            split.low, split.high = split.low + first_level, split.high + first_level
    for i in range(len(branch.levels)):
        whole.levels[first_level + i] = branch.levels[i]
