"""The design variance of a total, with sampling units drawn with replacement within strata."""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import brisk, inline
from chaidcart.lanes import LANES, add_to, load, pick, store, where
from chaidcart.machine import aligned_zeros
from chaidcart.stats.totals import Nesting, Totals

Array = np.ndarray

#: A sum of squares under this share of the terms it was taken from is rounding error.
ROUNDING = 1e-13


def stratum_factors(sizes: Array) -> tuple[Array, Array]:
    """For strata of this many sampling units, a and b in: variance = a Σz² − b (Σz)².

    A stratum with one unit has no spread of its own. Its score is taken about the grand mean,
    zero, so that the difference between strata counts as error too, which is conservative.
    """
    centring = (sizes > 1) / np.maximum(sizes - 1, 1)
    return 1 + centring, centring


class _TotalsByColumn(NamedTuple):
    """`Totals` as a kernel reads them. Without clusters, `cluster` repeats `stratum`."""

    domain: Array
    stratum: Array
    cluster: Array
    #: A row for the weights, and one for each response.
    weighted: Array
    #: Only without clusters: the units, the same under squared weights, and those of y².
    n: Array
    squared: Array
    squares: Array


#: A domain's table, with a response in each lane: its mean, its sums in the cluster and the stratum
#: at hand, and its result.
_MEAN, _SCORE, _TOTAL, _SQUARES, _VARIANCE = range(5)

#: A domain's sampling units and strata so far, and its cluster at hand or -1.
_DRAWN = np.dtype([("units", "f8"), ("strata", "f8"), ("cluster", "i8")])


@inline
def _close_cluster(own: Array, share: float) -> None:
    """End the cluster at hand if `share` is 1, and not if it is 0: no branch could foresee it."""
    closed = share * load(own, _SCORE)
    add_to(own, _TOTAL, closed)
    add_to(own, _SQUARES, closed * closed)
    store(own, _SCORE, load(own, _SCORE) - closed)


@inline
def _close_stratum(own: Array, scale: float, centring: float) -> None:
    _close_cluster(own, 1.0)
    about_zero, total = scale * load(own, _SQUARES), load(own, _TOTAL)
    variance = about_zero - centring * total * total
    add_to(own, _VARIANCE, where(variance <= ROUNDING * about_zero, 0.0, variance))
    store(own, _TOTAL, 0.0)
    store(own, _SQUARES, 0.0)


@inline
def _add_cell(
    cells: _TotalsByColumn, i: int, columns: tuple, shift: float, drawn: np.record, own: Array
) -> None:
    """Add a cell's scores to one domain, whose means it sees moved by `shift`."""
    centre, responses = load(own, _MEAN) + shift, len(cells.domain) + i
    score = pick(cells.weighted, responses, columns, 0) - centre * cells.weighted[0, i]
    if len(cells.n):
        about = 2.0 * pick(cells.squared, responses, columns, 0) - centre * cells.squared[0, i]
        add_to(own, _SQUARES, pick(cells.squares, i, columns, 0) - centre * about)
        add_to(own, _TOTAL, score)
        drawn.units += cells.n[i]
    else:
        new = np.float64(drawn.cluster != cells.cluster[i])
        _close_cluster(own, new)
        add_to(own, _SCORE, score)
        drawn.units += new
    drawn.cluster = cells.cluster[i]


@brisk
def _sum_scores(
    cells: _TotalsByColumn,
    columns: tuple,
    nesting: Nesting,
    factors: tuple[Array, Array],
    drawn: Array,
    scores: Array,
    met: Array,
) -> None:
    """Add each cell's scores to its domain and those above it. `met` lists a stratum's domains.

    Each lane's response starts at its place in `columns`, counted from the first response's start.
    """
    n_met = 0
    for i in range(len(cells.domain)):
        domain, stratum = cells.domain[i], cells.stratum[i]
        origin = nesting.origin[domain]
        while domain >= 0:
            at = np.uint64(domain)
            if drawn[at].cluster < 0:
                met[n_met], n_met = domain, n_met + 1
            _add_cell(cells, i, columns, nesting.origin[at] - origin, drawn[at], scores[at])
            domain = nesting.parent[at]
        if i + 1 == len(cells.domain) or cells.stratum[i + 1] != stratum:
            for domain in met[:n_met]:
                _close_stratum(scores[domain], factors[0][stratum], factors[1][stratum])
                drawn[domain].strata += 1
                drawn[domain].cluster = -1
            n_met = 0


def score_variance(
    cells: Totals, means: Array, sizes: Array, nesting: Nesting
) -> tuple[Array, Array, Array]:
    """The design variance of each domain's Σw(y − mean), its sampling units and its strata.

    `means` has a column for each response. `sizes` is that of the whole design's strata.
    """
    key = cells.stratum if cells.cluster is None else cells.stratum << 32 | cells.cluster
    if (key[1:] < key[:-1]).any():
        cells = cells.take(np.argsort(key))
    squared = cells.squared.T
    cluster, alone = cells.stratum, (cells.n, squared, squared[cells.squares])
    if cells.cluster is not None:
        cluster, alone = cells.cluster, (np.empty(0), squared[:0], squared[:0])
    parts = cells.domain, cells.stratum, cluster, cells.weighted.T, *alone
    own, factors = _TotalsByColumn(*map(np.ascontiguousarray, parts)), stratum_factors(sizes * 1.0)
    variance, met = np.empty(means.shape), np.empty(len(means), np.int64)
    for first in range(0, means.shape[1], LANES):
        responses = np.minimum(first + np.arange(LANES), means.shape[1] - 1)
        scores = aligned_zeros((len(means), _VARIANCE + 1, LANES))
        drawn = np.zeros(len(means), _DRAWN)
        scores[:, _MEAN], drawn["cluster"] = means[:, responses], -1
        columns = tuple((responses * len(cells.domain)).tolist())
        _sum_scores(own, columns, nesting, factors, drawn, scores, met)
        variance[:, responses] = scores[:, _VARIANCE]
    return variance, drawn["units"], drawn["strata"]
