"""Running the growing kernel over one tree's sample, on one thread or several."""

import math
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart import growth as kernel
from chaidcart.cart.coding import Coded
from chaidcart.cart.search import keeps_offers
from chaidcart.cart.space import Room, enlarged, new_growth, new_workspace
from chaidcart.cart.state import NONE, Grown, Growth, Method, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import brisk
from chaidcart.lanes import LANES
from chaidcart.tree.gain import beats
from chaidcart.tree.limits import NOT_FORCED, UNLIMITED

#: Cells that a kernel works through before Python may look for Ctrl-C.
_CELLS_PER_CALL = 40_000_000

#: From this many cells, threads that would be idle share the variables of one node.
_CELLS_TO_SHARE = 1_000_000

#: Below this depth a branch is not divided further, however lopsided the tree.
_DEEPEST_DIVIDED = 24

#: A node with under this share of one thread's rows is finished by one thread.
_SMALLEST_SHARE = 1 / 16

_PARTS = "nodes", "splits", "levels"
_FULL = dict(
    zip((kernel.NEEDS_NODES, kernel.NEEDS_SPLITS, kernel.NEEDS_LEVELS), _PARTS, strict=True)
)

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
    room: Room

    def grow(self, n_threads: int) -> Grown:
        limits, root = self.settings.limits, (0, len(self.sample.side), 0)
        if n_threads > 1 and limits.max_depth == 1:
            return _in_use(self._split_once(root, n_threads, budget=UNLIMITED))
        if n_threads > 1 and limits.max_leaves == UNLIMITED:
            return _in_use(self._grow_in_branches(n_threads))
        return _in_use(self._grow_whole(root))

    def _workspace(self, place: Place) -> Workspace:
        size = place[1] - place[0]
        allocate = partial(new_workspace, self.coded, self.settings, self.method, size)
        return self.room.lend("workspace", size, allocate)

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
            part = _FULL[status]
            growth = enlarged(growth, part, len(getattr(growth, part)), _finished(growth))

    def _grow_whole(self, place: Place) -> Growth:
        """Grow all that lies below a node."""
        expected = self.nodes_per_row * (place[1] - place[0])
        growth, work = (
            new_growth(self.coded, self.settings, place, expected),
            self._workspace(place),
        )
        per_row = len(self.coded.unusual.by_row.code) / self.coded.n_rows
        per_row += np.count_nonzero(self.coded.column != NONE) + 4
        budget, finished = int(_CELLS_PER_CALL / per_row) + 1, False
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

    def _split_once(self, place: Place, n_threads: int, budget: int = 1) -> Growth:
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
        return self._advance(growth, work, budget)[0]

    def _with_offers(self, growth: Growth, other: Growth) -> Growth:
        """Add a later share of the same node's offers, as one search would have met them."""
        if not other.used["ready"][0]:
            return growth
        if not growth.used["ready"][0]:
            return other
        best, rival = (g.splits["score"][g.nodes["primary"][0]] for g in (growth, other))
        if not keeps_offers(self.settings, growth.totals[0, 0], growth.nodes["depth"][0]):
            return other if beats(rival, best) else growth
        growth = _with_branch(growth, other, self.coded.nominal, 1.0)
        (root, copy), growth.used["nodes"] = growth.nodes[:2], 1
        root["last_offer"] = copy["last_offer"]
        if beats(rival, best):
            root["primary"] = copy["primary"]
        return growth

    def _grow_in_branches(self, n_threads: int) -> Growth:
        """Split large nodes one at a time, and hand each small one to a thread to finish."""
        size, deepest = len(self.sample.side), min(_DEEPEST_DIVIDED, self.settings.limits.max_depth)
        whole, finished = new_growth(self.coded, self.settings, (0, size, 0), 0), 0
        with threads.Pool(n_threads) as pool:

            def begin(place: Place) -> Any:
                share = (place[1] - place[0]) * n_threads / size
                if share > _SMALLEST_SHARE and place[2] < deepest:
                    return pool.submit(self._split_once, place, max(1, round(share)))
                return pool.submit(self._grow_whole, place)

            running = {begin((0, size, 0)): 0}
            while running:
                for future in wait(running, 0.1, FIRST_COMPLETED).done:
                    stump, branch, first = (
                        running.pop(future),
                        future.result(),
                        whole.used["nodes"][0],
                    )
                    pending = branch.pending[: branch.used["pending"][0]].tolist()
                    for node in pending:
                        running[begin(branch.nodes[node].item()[:3])] = first + node
                    finished += 0 if pending else branch.nodes["end"][0] - branch.nodes["start"][0]
                    whole = _with_branch(whole, branch, self.coded.nominal, (finished + 1) / size)
                    whole.nodes[stump], whole.totals[stump] = (
                        whole.nodes[first],
                        whole.totals[first],
                    )
        return whole


def _with_branch(whole: Growth, branch: Growth, nominal: Array, finished: float) -> Growth:
    """Add all that a branch has in use to the end of a tree, of which a share is `finished`."""
    for part in _PARTS:
        needed = whole.used[part][0] + branch.used[part][0]
        if needed > len(getattr(whole, part)):
            whole = enlarged(whole, part, needed, finished)
    _append(_in_use(branch), nominal, whole)
    return whole


def _in_use(growth: Growth) -> Grown:
    nodes, splits, levels = (growth.used[part][0] for part in _PARTS)
    return Grown(
        growth.nodes[:nodes], growth.totals[:nodes], growth.splits[:splits], growth.levels[:levels]
    )


def _finished(growth: Growth) -> float:
    """The share of rows that lie before the node at hand."""
    used, root = growth.used[0], growth.nodes[0]
    current = growth.ready[0] if used["ready"] else growth.pending[used["pending"] - 1]
    return (growth.nodes[current]["start"] - root["start"] + 1) / (root["end"] - root["start"])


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
