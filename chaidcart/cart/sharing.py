"""Sharing one large node among threads: its variables to search, and its rows to send."""

import math

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.grafting import appended
from chaidcart.cart.job import Job
from chaidcart.cart.rows import rows_of
from chaidcart.cart.screening import is_bucketed_alike
from chaidcart.cart.search import first_of_the_best, keeps_offers
from chaidcart.cart.sending import send_rows
from chaidcart.cart.space import Place
from chaidcart.cart.state import FIRST_OFFER, LAST_OFFER, NONE, Growth, Rows, Sample, Workspace
from chaidcart.jit import brisk
from chaidcart.lanes import LANES
from chaidcart.threads import Pool, even_slices
from chaidcart.tree.gain import ROWS
from chaidcart.tree.limits import NOT_FORCED

#: Each thread reads all of a shared node's cases, which takes as long as so many variables do.
_FEWEST_VARIABLES = 2

#: Sharing a node's search adds about this much to the work, so a lesser excess is left unshared.
_COST_OF_SHARING = 0.15

_RUNS_PER_THREAD = 3


def search_together(job: Job, place: Place, pool: Pool, n_rows: int) -> Growth:
    """A node that is ready to split, or has stopped. The threads have `n_rows` to do, with its own.

    With more than one thread's part of those, it is searched in shares, which other threads take
    if they have nothing else to do.
    """
    part = (place[1] - place[0]) / n_rows
    shares = _shares(job, place, math.ceil(part * pool.threads - _COST_OF_SHARING), free=part == 1)
    sure_gain = np.zeros(1 if len(shares) > 1 else 0)
    growths = pool.map(lambda k: job.search(place, sure_gain, shares[k], k), range(len(shares)))
    offering = [growth for growth in growths if growth.used["ready"][0]]
    return _merged(job, offering) if offering and len(shares) > 1 else growths[0]


def prepare_together(job: Job, place: Place, pool: Pool, n_rows: int) -> Growth:
    """Search a node, and then give its rows their sides, which is most of the work of a move."""
    growth = search_together(job, place, pool, n_rows)
    node = growth.nodes[0]
    if not growth.used["ready"][0] or node["sent"] or job.method.scans:
        return growth
    if job.coded.column[growth.splits["variable"][node["primary"]]] != NONE:
        given = job.coded, job.sample, growth
        runs = even_slices(place[1], pool.threads, place[0])
        pool.map(lambda run: _send_run(*given, job.workspace(1), run.start, run.stop), runs)
        node["sent"] = True
    return growth


@brisk
def _send_run(
    coded: Coded, sample: Sample, growth: Growth, work: Workspace, start: int, end: int
) -> None:
    rows, split = rows_of(coded, sample, growth.nodes[0]), growth.splits[growth.nodes[0].primary]
    send_rows(coded, Rows(start, end, *rows[2:]), sample.side, work, growth, split, False)


def _shares(job: Job, place: Place, n_threads: int, free: bool) -> list[slice]:
    """Runs of variables, in which no sum differs by a bit from one search's.

    Free threads get an even run each, where that is harmless. Otherwise the runs are of whole
    batches, and short enough that a late thread still finds one.
    """
    n_variables, n_rows, settings = len(job.coded.column), place[1] - place[0], job.settings
    forced = place[2] == 0 and settings.limits.first_split != NOT_FORCED
    if n_threads <= 1 or forced or n_rows < settings.shared_from:
        return [slice(0, n_variables)]
    whole = _batches(slice(0, n_variables))
    if free or len(whole) <= n_threads:
        even = even_slices(n_variables, min(n_threads, math.ceil(n_variables / _FEWEST_VARIABLES)))
        batches = [*whole, *(batch for run in even for batch in _batches(run))]
        if job.method.scans or all(is_bucketed_alike(job.coded, b, n_rows) for b in batches):
            return even
    runs = even_slices(len(whole), min(n_threads * (1 if free else _RUNS_PER_THREAD), len(whole)))
    return [slice(whole[run][0].start, whole[run][-1].stop) for run in runs]


def _batches(run: slice) -> list[slice]:
    return [slice(v, min(v + LANES, run.stop)) for v in range(run.start, run.stop, LANES)]


def _merged(job: Job, shares: list[Growth]) -> Growth:
    """A node with all its shares' offers, and the split that one search would have chosen."""
    growth = shares[0]
    for other in shares[1:]:
        growth = appended(growth, other, job.coded.nominal, 1.0)
    growth.used["nodes"], n_offers = 1, growth.used["splits"][0]
    growth.nodes["primary"][0] = primary = first_of_the_best(growth.splits, 0, n_offers)
    keep = keeps_offers(job.settings, growth.totals[0, ROWS], growth.nodes["depth"][0])
    growth.ranges[:1, [FIRST_OFFER, LAST_OFFER]] = (0, n_offers) if keep else (primary, primary + 1)
    return growth
