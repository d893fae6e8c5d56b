"""Making the one split of a large stump, without moving its rows.

Leaves need their sums but not their rows. So short runs of rows are parted and weighed in the
cache, by as many threads as there are, and the runs' sums are pooled.
"""

import math

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.job import Job
from chaidcart.cart.measure import mean_impurity
from chaidcart.cart.rows import weigh
from chaidcart.cart.sending import SET_ASIDE, part_aside, send_rows
from chaidcart.cart.state import NONE, Growth, Rows, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import brisk
from chaidcart.threads import SMALL_JOB, Pool, even_slices
from chaidcart.tree.gain import RESPONSE, WEIGHT
from chaidcart.tree.tree import Stop


def splits_in_runs(job: Job) -> bool:
    """Surrogates and listed variables need a node's rows all together."""
    return len(job.sample.side) > SMALL_JOB and not (job.surrogates or len(job.sample.position))


def split_in_runs(job: Job, growth: Growth, pool: Pool) -> Growth:
    """Give a root that is ready its two leaves."""
    n_runs = math.ceil(len(job.sample.side) / SET_ASIDE)
    totals, impurities = np.zeros((2, n_runs, growth.totals.shape[1])), np.zeros((2, n_runs))
    given = job.coded, job.sample, job.settings, growth, totals, impurities
    shares = even_slices(n_runs, pool.threads)
    pool.map(lambda s: _weigh_runs(*given, job.workspace(SET_ASIDE), s.start, s.stop), shares)
    for side, leaf in enumerate((1, 2)):
        growth.totals[leaf], impurity = _pooled(totals[side], impurities[side], job.settings)
        stopped = Stop.DEPTH_LIMIT if impurity > 0 else Stop.PURE
        growth.nodes[leaf] = 0, 0, 1, NONE, NONE, stopped, 0, False, impurity
    growth.nodes["child"][0], growth.used["nodes"], growth.ranges[1:3] = 1, 3, 0
    return growth


@brisk
def _weigh_runs(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    growth: Growth,
    totals: Array,
    impurities: Array,
    work: Workspace,
    first: int,
    stop: int,
) -> None:
    """Fill in the `totals` and `impurities` of these runs, on each side that they have rows for."""
    split, rest = growth.splits[growth.nodes[0].primary], sample[1:2] + sample[3:4] + sample[6:]
    for run in range(first, stop):
        start, end = run * SET_ASIDE, min((run + 1) * SET_ASIDE, len(sample.side))
        rows = Rows(start, end, sample.cases, *rest, coded.by_variable)
        send_rows(coded, rows, sample.side, work, growth, split, False)
        ends = 0, part_aside(rows, sample.side, work.aside), end - start
        for side in range(2):
            if ends[side] < ends[side + 1]:
                own = Rows(ends[side], ends[side + 1], work.aside, *rows[3:])
                impurities[side, run] = weigh(own, settings, totals[side, run], work)[1]


def _pooled(totals: Array, impurities: Array, settings: Settings) -> tuple[Array, float]:
    """A leaf's totals and its weight × impurity, from those of its parts."""
    pooled, weights = totals.sum(axis=0), totals[:, WEIGHT]
    if settings.n_classes:
        shares = pooled[RESPONSE:] / pooled[WEIGHT]
        return pooled, pooled[WEIGHT] * mean_impurity(shares, settings.measure.entropy).item()
    origin = totals[weights.argmax(), RESPONSE]  # so equal means pool to the same, exactly
    gaps = np.where(weights > 0, totals[:, RESPONSE] - origin, 0.0)
    shift = weights @ gaps / pooled[WEIGHT]
    pooled[RESPONSE] = origin + shift
    return pooled, impurities.sum() + weights @ (gaps - shift) ** 2
