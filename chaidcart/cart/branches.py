"""Growing one tree on threads, which share its large nodes and take its small branches whole."""

from concurrent.futures import FIRST_COMPLETED, wait

from chaidcart.cart.grafting import grafted
from chaidcart.cart.job import Job
from chaidcart.cart.shared_moves import send_together, split_together
from chaidcart.cart.sharing import search_together, threads_for
from chaidcart.cart.space import Place, enlarged, in_use, place_of_node
from chaidcart.cart.state import Grown, Growth
from chaidcart.cart.stumps import split_in_runs, splits_in_runs
from chaidcart.threads import Pool, result_of
from chaidcart.tree.limits import UNLIMITED

#: Below this depth a branch is not divided further, however lopsided the tree.
_DEEPEST_DIVIDED = 24

#: One thread finishes a node that has under this share of each thread's unfinished rows, or under
#: the second share of all its rows. So branches get smaller as the end nears.
_OF_THE_REST, _OF_ALL = 1 / 3, 1 / 16


def grow_tree(job: Job, pool: Pool) -> Grown:
    limits = job.settings.limits
    if pool.threads > 1:
        job = job._replace(room=job.room.for_threads)
    if limits.max_depth == 1:
        growth = _grow_stump(job, pool)
    elif pool.threads == 1:
        growth = job.grow_below(job.root)
        job.room.growth = growth if job.room.keeps else None
    elif limits.max_leaves == UNLIMITED:
        growth = _grow_in_branches(job, pool)
    else:  # it is led by one of the pool's threads, so that no more than those are busy
        growth = result_of(pool.submit(_grow_best_first, job, pool))
    return in_use(growth)


def _grow_stump(job: Job, pool: Pool) -> Growth:
    growth = search_together(job, job.root, pool, size := len(job.sample.side))
    if growth.used["ready"][0] and splits_in_runs(job):
        return split_in_runs(job, growth, pool)
    return _give_children(job, growth, pool, size)


def _give_children(job: Job, growth: Growth, pool: Pool, unfinished: int) -> Growth:
    """Split a searched node, and weigh its children if they are at the depth limit."""
    place = place_of_node(growth, 0)
    if growth.used["ready"][0] and (n_shares := threads_for(job, place, pool, unfinished)) > 1:
        growth = split_together(job, growth, pool, n_shares)
    if place[2] + 1 == job.settings.limits.max_depth:
        return job.advance(growth, job.workspace_for(growth), UNLIMITED)
    return job.advance(growth, job.workspace_for(growth), 1) if growth.used["ready"][0] else growth


def _grow_in_branches(job: Job, pool: Pool) -> Growth:
    """Split large nodes one by one, and hand each small one to a thread to finish."""
    size, deepest = len(job.sample.side), min(_DEEPEST_DIVIDED, job.settings.limits.max_depth)
    whole, unfinished = job.start(job.root), size

    def grow_from(place: Place) -> Growth:
        load = (place[1] - place[0]) * pool.threads
        if load <= max(_OF_THE_REST * unfinished, _OF_ALL * size) or place[2] >= deepest:
            return job.grow_below(place)
        return _give_children(job, search_together(job, place, pool, unfinished), pool, unfinished)

    running = {pool.submit(grow_from, job.root): 0}
    while running:
        for future in wait(running, 0.1, FIRST_COMPLETED).done:
            stub, branch, first = running.pop(future), future.result(), whole.used["nodes"][0]
            pending = branch.pending[: branch.used["pending"][0]].tolist()
            places = {first + node: place_of_node(branch, node) for node in pending}
            for node in sorted(places, key=lambda node: places[node][0] - places[node][1]):
                running[pool.submit(grow_from, places[node])] = node
            unfinished -= 0 if pending else branch.nodes["end"][0] - branch.nodes["start"][0]
            whole = grafted(whole, stub, branch, job.coded.nominal, 1 - (unfinished - 1) / size)
    return whole


def _grow_best_first(job: Job, pool: Pool) -> Growth:
    """Under a limit on leaves, splits are made one after another. Threads share the large searches.

    Moving a large node's rows spends the kernel's budget, so it pauses before the children.
    """
    work = job.workspace_for(growth := job.start(job.root))
    large = job.worth_sharing
    while growth.used["pending"][0] or growth.used["ready"][0]:
        pending = growth.nodes[growth.pending[: growth.used["pending"][0]]]
        if (n_rows := int((pending["end"] - pending["start"]).sum())) >= large:
            growth = _with_pending_searched(job, growth, pool, n_rows)
        else:
            growth = job.advance(growth, work, large)
    return growth


def _with_pending_searched(job: Job, growth: Growth, pool: Pool, n_rows: int) -> Growth:
    """Do on threads what the kernel would do to the pending nodes, which have so many rows."""
    used = growth.used[0]
    nodes, used["pending"] = growth.pending[: used["pending"]][::-1].tolist(), 0

    def prepare(place: Place) -> Growth:
        own = search_together(job, place, pool, n_rows)
        if own.used["ready"][0]:
            send_together(job, own, pool, pool.threads)
        return own

    searched = pool.map(prepare, [place_of_node(growth, node) for node in nodes])
    finished = used["leaves"] / job.settings.limits.max_leaves
    if (needed := used["ready"] + len(nodes)) > len(growth.ready):
        growth = enlarged(growth, "ready", needed, finished)
    for node, own in zip(nodes, searched, strict=True):
        growth.ready[used["ready"]] = node
        used["ready"] += own.used["ready"][0]
        growth = grafted(growth, node, own, job.coded.nominal, finished)
    return growth
