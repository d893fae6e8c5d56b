"""The design variance of a total, with sampling units drawn with replacement within strata."""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import inline, lean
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


class _Cells(NamedTuple):
    """One response's part of `Totals`. Without clusters, `cluster` repeats `stratum`."""

    domain: Array
    stratum: Array
    cluster: Array
    weight: Array
    response: Array
    #: Only without clusters: the units, and Σw², Σw²y and Σw²y².
    n: Array
    squared: Array


#: A domain's sums in the cluster and the stratum at hand, its results so far, and that cluster.
_RUNNING = np.dtype(
    [(name, "f8") for name in ("score", "total", "squares", "variance", "units", "strata")]
    + [("cluster", "i8")]
)


@inline
def _close_cluster(own: np.record, share: float) -> None:
    """End the cluster at hand if `share` is 1, and not if it is 0: no branch could foresee it."""
    closed = share * own.score
    own.total, own.squares = own.total + closed, own.squares + closed * closed
    own.score -= closed


@inline
def _close_stratum(own: np.record, scale: float, centring: float) -> None:
    _close_cluster(own, 1.0)
    about_zero = scale * own.squares
    variance = about_zero - centring * own.total * own.total
    own.variance += 0.0 if variance <= ROUNDING * about_zero else variance
    own.total, own.squares, own.strata, own.cluster = 0.0, 0.0, own.strata + 1, -1


@lean
def _sum_scores(
    cells: _Cells,
    nesting: Nesting,
    mean: Array,
    scale: Array,
    centring: Array,
    running: Array,
    met: Array,
) -> None:
    """Add each cell's score to its domain and those above it. `met` lists a stratum's domains."""
    n_met = 0
    for i in range(len(cells.domain)):
        domain, cluster, stratum = cells.domain[i], cells.cluster[i], cells.stratum[i]
        origin = nesting.origin[domain]
        while domain >= 0:
            at = np.uint64(domain)
            own, centre = running[at], nesting.origin[at] - origin + mean[at]
            if own.cluster < 0:
                met[n_met], n_met = domain, n_met + 1
            score = cells.response[i] - centre * cells.weight[i]
            if len(cells.n):
                sums = cells.squared[:, i]
                own.squares += sums[2] - centre * (2 * sums[1] - centre * sums[0])
                own.total, own.units = own.total + score, own.units + cells.n[i]
            else:
                new = np.float64(own.cluster != cluster)
                _close_cluster(own, new)
                own.score, own.units = own.score + score, own.units + new
            own.cluster, domain = cluster, nesting.parent[at]
        if i + 1 == len(cells.domain) or cells.stratum[i + 1] != stratum:
            for domain in met[:n_met]:
                _close_stratum(running[domain], scale[stratum], centring[stratum])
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
    factors, variance = stratum_factors(np.asarray(sizes, np.float64)), np.empty(means.shape)
    two_classes = not cells.numeric and means.shape[1] == 2  # each has the other's variance
    for k in range(1 if two_classes else means.shape[1]):
        n, squared, cluster = np.empty(0), np.empty((3, 0)), cells.cluster
        if cluster is None:
            columns = [0, cells.responses.start + k, cells.squares.start + k]
            n, squared, cluster = cells.n, cells.squared.T[columns], cells.stratum
        parts = cells.domain, cells.stratum, cluster, *cells.weighted.T[[0, 1 + k]], n, squared
        running, met = np.zeros(len(means), _RUNNING), np.empty(len(means), np.int64)
        running["cluster"] = -1
        own = _Cells(*map(np.ascontiguousarray, parts))
        _sum_scores(own, nesting, means[:, k].copy(), *factors, running, met)
        variance[:, k : k + 1 + two_classes] = running["variance"][:, None]
    return variance, running["units"], running["strata"]
