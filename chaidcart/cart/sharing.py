"""Sharing the search of one large node among threads."""

import math

import numpy as np

from chaidcart.cart.grafting import appended
from chaidcart.cart.job import Job
from chaidcart.cart.screening import is_bucketed_alike
from chaidcart.cart.search import first_of_the_best, keeps_offers
from chaidcart.cart.space import Place
from chaidcart.cart.state import FIRST_OFFER, LAST_OFFER, Growth
from chaidcart.lanes import LANES
from chaidcart.threads import Pool, even_slices
from chaidcart.tree.gain import ROWS
from chaidcart.tree.limits import NOT_FORCED

#: Each thread reads all of a shared node's cases, which takes as long as so many variables do.
_FEWEST_VARIABLES = 2

#: Sharing a node's search adds about this much to the work, so a lesser excess is left unshared.
_COST_OF_SHARING = 0.15

_RUNS_PER_THREAD = 3


def threads_for(job: Job, place: Place, pool: Pool, unfinished: int) -> int:
    """A node's part of the threads, which have `unfinished` rows to do, with its own."""
    size = place[1] - place[0]
    if size < job.worth_sharing:
        return 1
    return max(math.ceil(size / unfinished * pool.threads - _COST_OF_SHARING), 1)


def search_together(job: Job, place: Place, pool: Pool, unfinished: int) -> Growth:
    """A node that is ready to split, or has stopped.

    It is searched in shares, which other threads take if they have nothing else to do.
    """
    free = place[1] - place[0] == unfinished
    shares = _shares(job, place, threads_for(job, place, pool, unfinished), free)
    sure_gain = np.zeros(1 if len(shares) > 1 else 0)
    growths = pool.map(lambda share: job.search(place, sure_gain, share), shares)
    offering = [growth for growth in growths if growth.used["ready"][0]]
    return _merged(job, offering) if offering and len(shares) > 1 else growths[0]


def _shares(job: Job, place: Place, n_threads: int, free: bool) -> list[slice]:
    """Runs of variables, in which no sum differs by a bit from one search's.

    Free threads get an even run each, where that is harmless. Otherwise the runs are of whole
    batches, and short enough that a late thread still finds one.
    """
    n_variables, n_rows, settings = len(job.coded.column), place[1] - place[0], job.settings
    forced = place[2] == 0 and settings.limits.first_split != NOT_FORCED
    if n_threads <= 1 or forced or n_rows < settings.shared_from:
        return [slice(0, n_variables)]
    n_batches = math.ceil(n_variables / LANES)
    if free or n_batches <= n_threads:
        even = even_slices(n_variables, min(n_threads, math.ceil(n_variables / _FEWEST_VARIABLES)))
        runs = slice(0, n_variables), *even
        if job.method.scans or all(is_bucketed_alike(job.coded, run, n_rows) for run in runs):
            return even
    count = min(n_threads * (1 if free else _RUNS_PER_THREAD), n_batches)
    return [slice(run.start * LANES, run.stop * LANES) for run in even_slices(n_batches, count)]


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
