"""The design variance of a total, with sampling units drawn with replacement within strata."""

from typing import NamedTuple

import numpy as np

from chaidcart.jit import brisk, inline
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


#: For a domain and a response: its sums in the cluster and the stratum at hand, and its result.
_SCORES = np.dtype([(name, "f8") for name in ("score", "total", "squares", "variance")])

#: A domain's sampling units and strata so far, and its cluster at hand or -1.
_DRAWN = np.dtype([("units", "f8"), ("strata", "f8"), ("cluster", "i8")])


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
    own.total, own.squares = 0.0, 0.0


@inline
def _add_cell(
    cells: _TotalsByColumn, i: int, means: Array, shift: float, drawn: np.record, scores: Array
) -> None:
    """Add a cell's scores to one domain, whose `means` it sees moved by `shift`."""
    new = np.float64(drawn.cluster != cells.cluster[i])
    for k in range(len(scores)):
        own, centre = scores[k], shift + means[k]
        score = cells.weighted[k + 1, i] - centre * cells.weighted[0, i]
        if len(cells.n):
            about = 2 * cells.squared[k + 1, i] - centre * cells.squared[0, i]
            own.squares += cells.squares[k, i] - centre * about
            own.total += score
        else:
            _close_cluster(own, new)
            own.score += score
    drawn.units += cells.n[i] if len(cells.n) else new
    drawn.cluster = cells.cluster[i]


@brisk
def _sum_scores(
    cells: _TotalsByColumn,
    nesting: Nesting,
    means: Array,
    factors: tuple[Array, Array],
    drawn: Array,
    scores: Array,
    met: Array,
) -> None:
    """Add each cell's scores to its domain and those above it. `met` lists a stratum's domains."""
    n_met = 0
    for i in range(len(cells.domain)):
        domain, stratum = cells.domain[i], cells.stratum[i]
        origin = nesting.origin[domain]
        while domain >= 0:
            at = np.uint64(domain)
            if drawn[at].cluster < 0:
                met[n_met], n_met = domain, n_met + 1
            _add_cell(cells, i, means[at], nesting.origin[at] - origin, drawn[at], scores[at])
            domain = nesting.parent[at]
        if i + 1 == len(cells.domain) or cells.stratum[i + 1] != stratum:
            for domain in met[:n_met]:
                for k in range(scores.shape[1]):
                    _close_stratum(scores[domain, k], factors[0][stratum], factors[1][stratum])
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
    two_classes = not cells.numeric and means.shape[1] == 2  # each has the other's variance
    scores = np.zeros((len(means), means.shape[1] - two_classes), _SCORES)
    drawn, met = np.zeros(len(means), _DRAWN), np.empty(len(means), np.int64)
    drawn["cluster"] = -1
    own, factors = _TotalsByColumn(*map(np.ascontiguousarray, parts)), stratum_factors(sizes * 1.0)
    _sum_scores(own, nesting, np.ascontiguousarray(means), factors, drawn, scores, met)
    return np.broadcast_to(scores["variance"], means.shape), drawn["units"], drawn["strata"]
