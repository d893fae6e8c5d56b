"""Means of domains under a stratified, clustered, weighted design, by Taylor linearisation.

Rows are first reduced to `Totals`, which add across chunks of data. All else is computed from
those. Sampling units are taken as drawn with replacement, as in R's survey package.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from chaidcart.stats.linearisation import ROUNDING, score_variance, stratum_factors
from chaidcart.stats.totals import Nesting, Totals, domain_sums, shift

Array = np.ndarray

#: The upper tail of a two-sided 95% interval.
_TAIL = 0.025


class Estimates(NamedTuple):
    """Figures for each domain. Those of two dimensions have a column per class, or just one."""

    n: Array
    weight: Array
    #: Sampling units less strata, among the domain's rows.
    df: Array
    mean: Array
    se: Array
    #: The size of the simple random sample that would be as precise.
    effective_n: Array
    #: The skewness of a mean's sampling distribution, or 0 where it was not estimated.
    skew: Array

    def take(self, domains: Array | slice) -> "Estimates":
        return Estimates(*(figure[domains] for figure in self))

    def mean_interval(self) -> tuple[Array, Array]:
        """Student's 95% interval for a numeric target."""
        margin = self.se[:, 0] * _t_quantile(self.df)
        return self.mean[:, 0] - margin, self.mean[:, 0] + margin

    def widened_interval(self) -> tuple[Array, Array]:
        """`mean_interval`, reaching further on the side of a long tail.

        A sample that misses the tail has both a low mean and a low standard error. The allowance
        is the skewness term of the Edgeworth expansion of a studentised mean.
        """
        low, high = self.mean_interval()
        allowance = self.se[:, 0] * self.skew * (2 * special.ndtri(_TAIL) ** 2 + 1) / 6
        return low + np.minimum(allowance, 0), high + np.maximum(allowance, 0)

    def rate_interval(self, k: int) -> tuple[Array, Array]:
        """Korn and Graubard's (1998) 95% interval for class k.

        It is Clopper and Pearson's at the effective size, reduced for few degrees of freedom.
        """
        rate = self.mean[:, k]
        size = self.effective_n[:, k] * (_t_quantile(self.n - 1) / _t_quantile(self.df)) ** 2
        events, others = size * rate, size * (1 - rate)
        low = np.where(rate <= 0, 0.0, special.betaincinv(events, others + 1, _TAIL))
        high = np.where(rate >= 1, 1.0, special.betaincinv(events + 1, others, 1 - _TAIL))
        return np.where(size > 0, low, np.nan), np.where(size > 0, high, np.nan)


def _t_quantile(df: Array) -> Array:
    values, position = np.unique(np.maximum(df, 1), return_inverse=True)
    return special.stdtrit(values, 1 - _TAIL)[position]


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def domain_means(cells: Totals, sizes: Array, nesting: Nesting) -> Estimates:
    """Estimate the domains of a design whose strata have these `sizes`. Empty ones get NaN.

    A numeric target's means are about their domains' origins.
    """
    sums = domain_sums(cells.domain, cells.weighted, nesting)
    weight = sums[:, :1]
    mean, mean_square = sums[:, cells.responses] / weight, sums[:, cells.squares] / weight
    spread = mean_square - mean**2
    spread[spread <= ROUNDING * mean_square] = 0

    variance, units, strata = score_variance(cells, mean, sizes, nesting)
    kish = weight**2 / domain_sums(cells.domain, cells.squared[:, :1], nesting)
    n = domain_sums(cells.domain, cells.n[:, None], nesting)[:, 0]
    found = _estimates(n, weight[:, 0], units, strata, mean, spread, variance / weight**2, kish)
    if cells.cubed is not None:
        third = shift(domain_sums(cells.domain, cells.cubed, nesting), -mean[:, 0])[:, 3]
        # Σz³ / (Σz²)^1.5 of single rows lies within ±1; a design's variance can be smaller.
        found.skew[:] = np.clip(np.nan_to_num(third / variance[:, 0] ** 1.5), -1, 1)
    return found


def sample_mean(values: Array, *design: Array | None) -> Estimates:
    """The mean of a whole sample, whose design is given as to `Totals.of_rows`."""
    totals = Totals.of_rows(np.zeros(len(values), np.int64), values, 0, *design)
    return domain_means(totals, totals.stratum_sizes(), Nesting.apart(1))


@np.errstate(divide="ignore", invalid="ignore")
def simple_means(n: Array, mean: Array, spread: Array, n_sample: float) -> Estimates:
    """`domain_means` for a simple random sample, from each domain's size, mean and variance."""
    variance = stratum_factors(np.array(n_sample))[0] * spread / n[:, None]
    return _estimates(n, n, n, np.ones(len(n)), mean, spread, variance, n[:, None])


def _estimates(
    n: Array,
    weight: Array,
    units: Array,
    strata: Array,
    mean: Array,
    spread: Array,
    variance: Array,
    kish: Array,
) -> Estimates:
    """Settle the cases where the variance says nothing of precision.

    Where it is zero, as at a rate of 0 or 1, the effective size is Kish's. A domain within one
    sampling unit counts as one observation, and has no standard error.
    """
    informative = (spread > 0) & (variance * kish > ROUNDING * spread)
    effective_n = np.where(informative, spread / variance, kish)
    se = np.sqrt(np.where(informative, variance, 0.0))
    se[units < 2] = np.nan
    effective_n[units < 2] = units[units < 2, None]
    return Estimates(
        n, weight, np.maximum(units - strata, 0.0), mean, se, effective_n, np.zeros(len(n))
    )
