"""Making the one split of a large stump, without moving its rows.

Leaves need their sums but not their rows. So short runs of rows are parted and weighed in the
cache, by as many threads as there are, and the runs' sums are pooled.
"""

import math

import numpy as np

from chaidcart.cart.coding import Coded
from chaidcart.cart.job import Job
from chaidcart.cart.measure import mean_impurity
from chaidcart.cart.rows import rows_of, run_of, weigh
from chaidcart.cart.sending import SET_ASIDE, part_aside, send_rows
from chaidcart.cart.space import new_node
from chaidcart.cart.state import Growth, Sample, Settings, Workspace
from chaidcart.data.schema import Array
from chaidcart.jit import brisk
from chaidcart.threads import Pool, even_slices
from chaidcart.tree.gain import RESPONSE, WEIGHT
from chaidcart.tree.tree import Stop

#: With fewer rows, moving them is as fast.
_MANY_ROWS = 100_000

#: A run's weight × impurity, and its mean as in `Node`.
_SPREAD = np.dtype([("impurity", "f8"), ("first", "f8"), ("shift", "f8")])


def splits_in_runs(job: Job) -> bool:
    """Surrogates and listed variables need a node's rows all together."""
    return len(job.sample.side) > _MANY_ROWS and not (job.surrogates or len(job.sample.position))


def split_in_runs(job: Job, growth: Growth, pool: Pool) -> Growth:
    """Give a root that is ready its two leaves."""
    n_runs = math.ceil(len(job.sample.side) / SET_ASIDE)
    totals, spreads = np.zeros((2, n_runs, growth.totals.shape[1])), np.zeros((2, n_runs), _SPREAD)
    given = job.coded, job.sample, job.settings, growth, totals, spreads
    shares = even_slices(n_runs, pool.threads)
    pool.map(lambda s: _weigh_runs(*given, job.workspace(SET_ASIDE), s.start, s.stop), shares)
    for side, leaf in enumerate((1, 2)):
        growth.totals[leaf], impurity = _pooled(totals[side], spreads[side], job.settings)
        stopped = Stop.DEPTH_LIMIT if impurity > 0 else Stop.PURE
        growth.nodes[leaf] = new_node((0, 0, 1), stopped, impurity)
    growth.nodes["child"][0], growth.used["nodes"], growth.ranges[1:3] = 1, 3, 0
    return growth


@brisk
def _weigh_runs(
    coded: Coded,
    sample: Sample,
    settings: Settings,
    growth: Growth,
    totals: Array,
    spreads: Array,
    work: Workspace,
    first: int,
    stop: int,
) -> None:
    """Fill in the `totals` and `spreads` of these runs, on each side that they have rows for."""
    split, root = growth.splits[growth.nodes[0].primary], rows_of(coded, sample, growth.nodes[0])
    for run in range(first, stop):
        start, end = run * SET_ASIDE, min((run + 1) * SET_ASIDE, root.end)
        rows = run_of(root, root.cases, start, end)
        send_rows(coded, rows, sample.side, work, growth, split, False)
        ends = 0, part_aside(rows, sample.side, work.aside), end - start
        for side in range(2):
            if ends[side] < ends[side + 1]:
                own = run_of(root, work.aside, ends[side], ends[side + 1])
                spread = spreads[side, run]
                node, spread.impurity = weigh(own, settings, totals[side, run], work)
                spread.first, spread.shift = node.first, node.shift


def _pooled(totals: Array, spreads: Array, settings: Settings) -> tuple[Array, float]:
    """A leaf's totals and its weight × impurity, from those of its parts."""
    pooled, weights = totals.sum(axis=0), totals[:, WEIGHT]
    if settings.n_classes:
        shares = pooled[RESPONSE:] / pooled[WEIGHT]
        return pooled, pooled[WEIGHT] * mean_impurity(shares, settings.measure.entropy).item()
    origin = spreads["first"][weights.argmax()]  # so a mean far from zero costs no precision
    gaps = np.where(weights > 0, spreads["first"] - origin + spreads["shift"], 0.0)
    shift = weights @ gaps / pooled[WEIGHT]
    pooled[RESPONSE] = origin + shift
    return pooled, spreads["impurity"].sum() + weights @ (gaps - shift) ** 2
