"""Running the growing kernel over one tree's sample, on one thread or several."""

import math
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart import growth as kernel
from chaidcart.cart.coding import Coded
from chaidcart.cart.search import keeps_offers
from chaidcart.cart.space import enlarged, new_growth, new_workspace
from chaidcart.cart.state import NONE, Grown, Growth, Method, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import lean
from chaidcart.lanes import LANES
from chaidcart.tree.gain import beats
from chaidcart.tree.limits import NOT_FORCED, UNLIMITED
from chaidcart.tree.split import offsets

#: Cells that a kernel works through before Python may look for Ctrl-C.
_CELLS_PER_CALL = 40_000_000

#: From this many cells, threads that would be idle share the variables of one node.
_CELLS_TO_SHARE = 1_000_000

#: Below this depth a branch is not divided further, however lopsided the tree.
_DEEPEST_DIVIDED = 24

_FULL = {
    kernel.NEEDS_NODES: ("nodes", "totals", "pending", "ready"),
    kernel.NEEDS_SPLITS: ("splits",),
    kernel.NEEDS_LEVELS: ("levels",),
}

#: A node's first position, the one after its last, and its depth.
Place = tuple[int, int, int]


class Job(NamedTuple):
    """One tree to grow."""

    coded: Coded
    sample: Sample
    settings: Settings
    method: Method
    surrogates: bool
    #: A guess, from earlier trees, that spares copying as this one grows.
    nodes_per_row: float

    def grow(self, n_threads: int) -> Grown:
        limits = self.settings.limits
        if n_threads > 1 and limits.max_leaves == UNLIMITED:
            return self._grow_in_branches(n_threads)
        return _in_use(self._grow_whole((0, len(self.sample.side), 0)))

    def _workspace(self, place: Place) -> Workspace:
        return new_workspace(self.coded, self.settings, self.method, place[1] - place[0])

    def _advance(self, growth: Growth, work: Workspace, budget: int) -> tuple[Growth, bool]:
        """Run the kernel until it has spent its budget. Also says whether it has finished."""
        method = self.method
        ways = method is Method.SCREENING, method.scans, method is Method.RANDOM, self.surrogates
        given = self.coded, self.sample, self.settings, work
        while True:
            threads.checkpoint()
            status = kernel.grow(*given, growth, budget, *(way or None for way in ways))
            if status not in _FULL:
                return growth, status == kernel.FINISHED
            growth = enlarged(growth, _FULL[status])

    def _grow_whole(self, place: Place) -> Growth:
        """Grow all that lies below a node."""
        expected = self.nodes_per_row * (place[1] - place[0])
        growth, work = (
            new_growth(self.coded, self.settings, place, expected),
            self._workspace(place),
        )
        budget, finished = _CELLS_PER_CALL // (len(self.coded.column) + 4) + 1, False
        while not finished:
            growth, finished = self._advance(growth, work, budget)
        return growth

    def _search(self, place: Place, variables: slice) -> tuple[Growth, Workspace]:
        work = self._workspace(place)
        if variables.start and self.method.scans:  # or the threads would fight over its cache lines
            self = self._replace(
                sample=self.sample._replace(centred=np.empty_like(self.sample.centred))
            )
        own = work._replace(variables=work.variables[variables])
        return self._advance(new_growth(self.coded, self.settings, place, 0), own, 1)[0], work

    def _split_once(self, place: Place, n_threads: int) -> Growth:
        """Make a node's own split. Threads take whole batches, so that no sum changes a bit."""
        n_variables, settings = len(self.coded.column), self.settings
        forced = place[2] == 0 and settings.limits.first_split != NOT_FORCED
        if settings.shuffle or forced or n_variables * (place[1] - place[0]) < _CELLS_TO_SHARE:
            n_threads = 1
        size = 1 if self.method.scans else LANES
        batches = math.ceil(n_variables / size)
        ends = np.unique(np.linspace(0, batches, n_threads + 1).astype(int)) * size
        shares = list(map(slice, ends, ends[1:])) or [slice(None)]
        (growth, work), *others = threads.run(lambda v: self._search(place, v), shares, len(shares))
        for other, _ in others:
            growth = self._with_offers(growth, other)
        return self._advance(growth, work, 1)[0]

    def _with_offers(self, growth: Growth, other: Growth) -> Growth:
        """Add a later share of the same node's offers, as one search would have met them."""
        if not other.used["ready"][0]:
            return growth
        if not growth.used["ready"][0]:
            return other
        best, rival = (g.splits["score"][g.nodes["primary"][0]] for g in (growth, other))
        if not keeps_offers(self.settings, growth.totals[0, 0], growth.nodes["depth"][0]):
            return other if beats(rival, best) else growth
        used, theirs = growth.used[0], _in_use(other)
        _append(
            theirs,
            self.coded.nominal,
            0,
            used["splits"],
            used["levels"],
            _in_room(growth)._replace(nodes=other.nodes, totals=other.totals),
        )
        if beats(rival, best):
            growth.nodes["primary"][0] = other.nodes["primary"][0]
        growth.nodes["last_offer"][0] = used["splits"] = used["splits"] + len(theirs.splits)
        used["levels"] += len(theirs.levels)
        return growth

    def _grow_in_branches(self, n_threads: int) -> Grown:
        """Split large nodes one at a time, and hand each small one to a thread to finish."""
        whole = len(self.sample.side)
        branches: dict[int, Grown] = {}
        stumps: list[tuple[int, int]] = []
        with threads.Pool(n_threads) as pool:

            def begin(place: Place) -> Any:
                share = (place[1] - place[0]) * n_threads / whole
                if share > 1 / 8 and place[2] < min(
                    _DEEPEST_DIVIDED, self.settings.limits.max_depth
                ):
                    return pool.submit(self._split_once, place, max(1, round(share)))
                return pool.submit(self._grow_whole, place)

            running = {begin((0, whole, 0)): 0}
            while running:
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    number, growth = running.pop(future), future.result()
                    branches[number] = _in_use(growth)
                    for node in growth.pending[: growth.used[0]["pending"]].tolist():
                        stumps.append((number, node))
                        running[begin(growth.nodes[node].item()[:3])] = len(stumps)
            return _join(
                [branches[b] for b in range(len(branches))], stumps, self.coded.nominal, pool
            )


def _in_room(growth: Growth) -> Grown:
    return Grown(growth.nodes, growth.totals, growth.splits, growth.levels)


def _in_use(growth: Growth) -> Grown:
    n_nodes, n_splits, n_levels = growth.used[0].item()[:3]
    lengths = n_nodes, n_nodes, n_splits, n_levels
    return Grown(*(array[:n] for array, n in zip(_in_room(growth), lengths, strict=True)))


def _join(
    branches: list[Grown], stumps: list[tuple[int, int]], nominal: Array, pool: threads.Pool
) -> Grown:
    """Join branches that threads grew. Branch b + 1 replaces node `stumps[b]` = (branch, node)."""
    starts = [offsets([len(part) for part in parts]) for parts in zip(*branches, strict=True)]
    whole = Grown(
        *(
            np.empty((start[-1], *like.shape[1:]), like.dtype)
            for start, like in zip(starts, branches[0], strict=True)
        )
    )
    nodes, _, splits, levels = starts
    pool.map(
        lambda b: _append(branches[b], nominal, nodes[b], splits[b], levels[b], whole),
        range(len(branches)),
    )
    replaced = [nodes[branch] + node for branch, node in stumps]
    whole.nodes[replaced], whole.totals[replaced] = (
        whole.nodes[nodes[1:-1]],
        whole.totals[nodes[1:-1]],
    )
    return whole


@lean
def _append(
    branch: Grown, nominal: Array, first_node: int, first_split: int, first_level: int, whole: Grown
) -> None:
    """Copy a branch to these places, and renumber what it points to."""
    for i in range(len(branch.nodes)):
        whole.nodes[first_node + i] = branch.nodes[i]
        node = whole.nodes[first_node + i]
        node.child += first_node * (node.child != NONE)
        node.primary += first_split
        node.first_offer, node.last_offer = (
            node.first_offer + first_split,
            node.last_offer + first_split,
        )
        node.first_surrogate += first_split
        node.last_surrogate += first_split
        for k in range(branch.totals.shape[1]):
            whole.totals[first_node + i, k] = branch.totals[i, k]
    for s in range(len(branch.splits)):
        whole.splits[first_split + s] = branch.splits[s]
        split = whole.splits[first_split + s]
        if nominal[split.variable]:
            split.low, split.high = split.low + first_level, split.high + first_level
    for i in range(len(branch.levels)):
        whole.levels[first_level + i] = branch.levels[i]
