"""Growing one tree on threads, which share a large node's variables and then its branches."""

import math
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import numpy as np

from chaidcart.cart.job import Job
from chaidcart.cart.screening import is_bucketed_alike
from chaidcart.cart.search import first_of_the_best, keeps_offers
from chaidcart.cart.space import Place, Room, enlarged, in_use
from chaidcart.cart.state import FIRST_OFFER, LAST_OFFER, NONE, Grown, Growth, Workspace
from chaidcart.cart.stumps import split_in_runs, splits_in_runs
from chaidcart.data.schema import Array
from chaidcart.jit import brisk
from chaidcart.lanes import LANES
from chaidcart.threads import Pool, even_slices
from chaidcart.tree.gain import ROWS
from chaidcart.tree.limits import NOT_FORCED, UNLIMITED

#: Each thread reads all of a shared node's cases, which takes as long as so many variables do.
_FEWEST_VARIABLES = 2

#: Below this depth a branch is not divided further, however lopsided the tree.
_DEEPEST_DIVIDED = 24

#: One thread finishes a node that has under this share of each thread's unfinished rows, or under
#: the second share of all its rows. So branches get smaller as the end nears.
_OF_THE_REST, _OF_ALL = 1 / 3, 1 / 16


def grow_tree(job: Job, pool: Pool) -> Grown:
    limits = job.settings.limits
    if limits.max_depth == 1:
        return in_use(_grow_stump(job, pool))
    if pool.threads > 1 and limits.max_leaves == UNLIMITED:
        return in_use(_grow_in_branches(job._replace(room=Room(keeps=False)), pool))
    return in_use(job.grow_below(job.root))


def _grow_stump(job: Job, pool: Pool) -> Growth:
    growth, works = _search(job, job.root, pool)
    if growth.used["ready"][0] and splits_in_runs(job):
        return split_in_runs(job, growth, works, pool)
    return job.advance(growth, works[0], UNLIMITED)


def _split_once(job: Job, place: Place, pool: Pool) -> Growth:
    """Make a node's own split, and leave its children pending."""
    growth, works = _search(job, place, pool)
    return job.advance(growth, works[0], 1)


def _search(job: Job, place: Place, pool: Pool) -> tuple[Growth, list[Workspace]]:
    """Find a node's split, with its variables shared among the threads. Each had a workspace."""
    shares = _shares(job, place, pool.threads)
    sure_gain = np.zeros(1 if len(shares) > 1 else 0)
    growths, works = zip(*pool.map(partial(job.search, place, sure_gain), shares), strict=True)
    offering = [growth for growth in growths if growth.used["ready"][0]]
    return _merged(job, offering) if offering and len(shares) > 1 else growths[0], list(works)


def _shares(job: Job, place: Place, n_threads: int) -> list[slice]:
    """A run of variables for each thread, in which no sum differs by a bit from one search's.

    The runs are even where that is harmless, and otherwise of whole batches.
    """
    n_variables, n_rows, settings = len(job.coded.column), place[1] - place[0], job.settings
    forced = place[2] == 0 and settings.limits.first_split != NOT_FORCED
    if n_threads == 1 or forced or n_rows < settings.shared_from:
        return [slice(0, n_variables)]
    even = even_slices(n_variables, min(n_threads, math.ceil(n_variables / _FEWEST_VARIABLES)))
    batches = [batch for run in (slice(0, n_variables), *even) for batch in _batches(run)]
    if job.method.scans or all(is_bucketed_alike(job.coded, batch, n_rows) for batch in batches):
        return even
    whole = _batches(slice(0, n_variables))
    runs = even_slices(len(whole), min(n_threads, len(whole)))
    return [slice(whole[run][0].start, whole[run][-1].stop) for run in runs]


def _batches(run: slice) -> list[slice]:
    return [slice(v, min(v + LANES, run.stop)) for v in range(run.start, run.stop, LANES)]


def _merged(job: Job, shares: list[Growth]) -> Growth:
    """A node with all its shares' offers, and the split that one search would have chosen."""
    growth = shares[0]
    for other in shares[1:]:
        growth = _with_branch(growth, other, job.coded.nominal, 1.0)
    growth.used["nodes"], n_offers = 1, growth.used["splits"][0]
    growth.nodes["primary"][0] = primary = first_of_the_best(growth.splits, 0, n_offers)
    keep = keeps_offers(job.settings, growth.totals[0, ROWS], growth.nodes["depth"][0])
    growth.ranges[:1, [FIRST_OFFER, LAST_OFFER]] = (0, n_offers) if keep else (primary, primary + 1)
    return growth


def _grow_in_branches(job: Job, pool: Pool) -> Growth:
    """Split large nodes one at a time, and hand each small one to a thread to finish."""
    size, deepest = len(job.sample.side), min(_DEEPEST_DIVIDED, job.settings.limits.max_depth)
    whole, finished = job.start(job.root), 0

    def grow_from(place: Place) -> Growth:
        share = (place[1] - place[0]) * pool.threads / size
        if share <= max(_OF_THE_REST * (1 - finished / size), _OF_ALL) or place[2] >= deepest:
            return job.grow_below(place)
        with Pool(max(1, round(share))) as helpers:
            return _split_once(job, place, helpers)

    root: Future[Growth] = Future()
    root.set_result(_split_once(job, job.root, pool))
    running = {root: 0}
    while running:
        for future in wait(running, 0.1, FIRST_COMPLETED).done:
            stump, branch, first = running.pop(future), future.result(), whole.used["nodes"][0]
            pending = branch.pending[: branch.used["pending"][0]].tolist()
            for node in pending:
                running[pool.submit(grow_from, branch.nodes[node].item()[:3])] = first + node
            finished += 0 if pending else branch.nodes["end"][0] - branch.nodes["start"][0]
            whole = _with_branch(whole, branch, job.coded.nominal, (finished + 1) / size)
            for by_node in filter(len, (whole.nodes, whole.totals, whole.ranges)):
                by_node[stump] = by_node[first]
    return whole


def _with_branch(whole: Growth, branch: Growth, nominal: Array, finished: float) -> Growth:
    """Add all that a branch has in use to the end of a tree, of which a share is `finished`."""
    for part in "nodes", "splits", "levels":
        needed = whole.used[part][0] + branch.used[part][0]
        if needed > len(getattr(whole, part)):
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
