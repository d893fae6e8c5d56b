"""Tests that a target does not differ between groups of a weighted, stratified, clustered sample.

Beside the table of weighted totals they read `products[g, h]`, which holds in turn:

- the design covariances of group g's totals with group h's, row by row. The totals are the class
  weights or, for a numeric target, its WEIGHT and SUM;
- at TOGETHER, the products of the two groups' weights within each cluster, summed;
- at ALONE, the sum of squared weights if g is h, and otherwise zero.

All are additive over groups. The variance is that of clusters drawn with replacement in strata.
"""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.jit import inline, jit, lean
from chaidcart.stats.guards import skew_discount
from chaidcart.stats.independence import (
    FIRST_CLASS,
    ROUNDING,
    SQUARES,
    SUM,
    WEIGHT,
    Outcome,
    chi_square_statistic,
    column_total,
    merge_rows,
    squares_about_mean,
    sums_of_squares,
)
from chaidcart.stats.tails import log_f_tail

TOGETHER, ALONE = -2, -1


class Survey(NamedTuple):
    """What the tests know of a domain's design."""

    products: np.ndarray
    #: Clusters less strata, among the domain's rows.
    df: float
    #: For each class, or for the numeric target, the correlation of rows within a cluster.
    correlation: np.ndarray


@jit
def merge_products(products: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """The products of groups of rows, as `merge_rows` gives their table."""
    merged = np.zeros((groups, groups, products.shape[2]))
    for g in range(len(products)):
        for h in range(len(products) if group[g] >= 0 else 0):
            for k in range(products.shape[2] if group[h] >= 0 else 0):
                merged[group[g], group[h], k] += products[g, h, k]
    return merged


@jit
def _covariance(coefficients: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The covariance matrix of linear combinations of the totals, listed group by group."""
    count, cells = coefficients.shape
    width = cells // len(products)
    covariance, half = np.zeros((count, count)), np.empty(cells)
    for i in range(count):
        for cell in range(cells):
            half[cell] = 0.0
        for g in range(len(products)):
            for k in range(width):
                coefficient = coefficients[i, g * width + k]
                for h in range(len(products) if coefficient else 0):
                    for m in range(width):
                        half[h * width + m] += coefficient * products[g, h, k * width + m]
        for j in range(count):
            for cell in range(cells):
                covariance[i, j] += half[cell] * coefficients[j, cell]
    return covariance


@lean
def _whiten(covariance: np.ndarray, rows: np.ndarray) -> float:
    """Transform `rows` as would give them unit `covariance`, which is overwritten.

    A direction without variance is set to zero. Returns the sum of squares so dropped.
    """
    dropped = 0.0
    for i in range(len(rows)):
        original = covariance[i, i]
        for j in range(i):
            for m in range(j):
                covariance[i, j] -= covariance[i, m] * covariance[j, m]
            covariance[i, j] *= covariance[j, j]
            covariance[i, i] -= covariance[i, j] ** 2
            for k in range(rows.shape[1]):
                rows[i, k] -= covariance[i, j] * rows[j, k]
        varies = covariance[i, i] > ROUNDING * abs(original)
        covariance[i, i] = 1 / math.sqrt(covariance[i, i]) if varies else 0.0
        for k in range(rows.shape[1]):
            dropped += 0.0 if varies else rows[i, k] ** 2
            rows[i, k] *= covariance[i, i]
    return dropped


@jit
def _interactions(table: np.ndarray) -> np.ndarray:
    """Contrasts of the cells that span the interaction of groups with the classes present."""
    groups, width = len(table), table.shape[1] - FIRST_CLASS
    contrasts = np.zeros(((groups - 1) * (width - 1), groups * width))
    count, base = 0, -1
    for k in range(width):
        if column_total(table, FIRST_CLASS + k) == 0:
            continue
        for group in range(1, groups if base >= 0 else 0):
            contrasts[count, base] = contrasts[count, group * width + k] = 1.0
            contrasts[count, k] = contrasts[count, group * width + base] = -1.0
            count += 1
        base = k if base < 0 else base
    return contrasts[:count]


@jit
def rao_scott(table: np.ndarray, survey: Survey, likelihood: bool) -> Outcome:
    """Rao and Scott's second-order F, as R's `svychisq` computes it."""
    contrasts = _interactions(table)
    count, width = len(contrasts), table.shape[1] - FIRST_CLASS
    if count == 0 or survey.df < 1:
        return Outcome(0.0, float(count), 0.0, 0.0)
    weight = column_total(table, WEIGHT)
    gradients, simple = np.zeros(contrasts.shape), np.zeros((count, count))
    for i in range(count):
        net = 0.0
        for cell in range(contrasts.shape[1]):
            total = table[cell // width, FIRST_CLASS + cell % width]
            if total > 0 and contrasts[i, cell]:
                gradients[i, cell] = contrasts[i, cell] / total
                net += contrasts[i, cell] / weight
                for j in range(count):
                    simple[i, j] += gradients[i, cell] * contrasts[j, cell]
        for cell in range(contrasts.shape[1]):
            gradients[i, cell] -= net
    _whiten(simple, gradients)
    effects = _covariance(gradients, survey.products)
    trace = squares = 0.0
    for i in range(count):
        trace += effects[i, i]
        for j in range(count):
            squares += effects[i, j] ** 2
    statistic = chi_square_statistic(table, likelihood)[0]
    if trace > ROUNDING:
        statistic, df = statistic / trace, 1.0 if count == 1 else trace * trace / squares
    else:
        statistic, df = math.inf if statistic > ROUNDING * weight else 0.0, float(count)
    return Outcome(statistic, df, df * survey.df, log_f_tail(statistic, df, df * survey.df))


@jit
def wald(table: np.ndarray, survey: Survey) -> Outcome:
    """Wald's F for equal means, as R's `regTermTest` computes it for a `svyglm`."""
    count = len(table) - 1
    df, df2 = float(count), survey.df - count
    between, within = sums_of_squares(table)
    if df2 < 1 or between == 0:
        return Outcome(0.0, df, df2 if df2 > 0 else 0.0, 0.0)
    gradients, gaps = np.zeros((count, 2 * len(table))), np.zeros((count, 1))
    for i in range(count):
        for group, sign in ((i + 1, 1.0), (0, -1.0)):
            mean = table[group, SUM] / table[group, WEIGHT]
            gaps[i, 0] += sign * mean
            gradients[i, 2 * group] = -sign * mean / table[group, WEIGHT]
            gradients[i, 2 * group + 1] = sign / table[group, WEIGHT]
    certain = _whiten(_covariance(gradients, survey.products), gaps)
    statistic = 0.0
    for i in range(count):
        statistic += gaps[i, 0] ** 2 / df
    if within == 0 or certain * column_total(table, WEIGHT) > ROUNDING * (between + within):
        statistic = math.inf
    return Outcome(statistic, df, df2, log_f_tail(statistic, df, df2))


@lean
def _response(table: np.ndarray, k: int, numeric: bool) -> tuple[float, float]:
    """The mean and variance of the numeric target, or of class k's indicator."""
    weight, total = column_total(table, WEIGHT), column_total(table, FIRST_CLASS + k)
    squares = column_total(table, SQUARES) if numeric else total
    return total / weight, squares_about_mean(total, squares, weight) / weight


@jit
def residual_products(table: np.ndarray, products: np.ndarray, numeric: bool) -> np.ndarray:
    """`products` for the groups' totals of residuals from the table's mean, one for each response.

    TOGETHER and ALONE follow as before, and all are additive over the same table's groups.
    """
    groups, width = len(table), table.shape[1] - FIRST_CLASS
    responses, weight_cells = (1, 1) if numeric else (width, width)
    weight, means = column_total(table, WEIGHT), np.empty(responses)
    for k in range(responses):
        means[k] = column_total(table, FIRST_CLASS + k) / weight
    residuals = np.empty((groups, groups, responses + 2))
    for g in range(groups):
        for h in range(groups):
            weights = 0.0
            for i in range(weight_cells):
                for j in range(weight_cells):
                    weights += products[g, h, i * width + j]
            for k in range(responses):
                own, mixed = 1 if numeric else k, 0.0
                for i in range(weight_cells):
                    mixed += products[g, h, own * width + i] + products[g, h, i * width + own]
                square = products[g, h, own * width + own]
                residuals[g, h, k] = square - means[k] * (mixed - means[k] * weights)
            for column in TOGETHER, ALONE:
                residuals[g, h, column] = products[g, h, column]
    return residuals


@jit
def survey_of(table: np.ndarray, products: np.ndarray, df: float, numeric: bool) -> Survey:
    """Estimate the correlations within clusters from the design effect of the domain's means."""
    together = np.zeros(len(table), np.int32)
    merged = merge_rows(table, together), merge_products(products, together, 1)
    whole = residual_products(*merged, numeric)[0, 0]
    correlation = np.zeros(len(whole) - 2)
    pairs = whole[TOGETHER] - whole[ALONE]
    for k in range(len(correlation)):
        variance = _response(table, k, numeric)[1]
        if variance > 0 and pairs > 1e-9 * whole[ALONE]:
            correlation[k] = min(max((whole[k] / variance - whole[ALONE]) / pairs, 0.0), 1.0)
    return Survey(products, df, correlation)


@inline
def _null_covariances(
    survey: Survey, g: int, k: int, variance: float
) -> tuple[float, float, float, float]:
    """Group g's residual total: its variance and its covariance with the whole domain's.

    Both are given as modelled, and then as observed.
    """
    own = across = own_observed = across_observed = 0.0
    for h in range(len(survey.products)):
        product = survey.products[g, h]
        shared = survey.correlation[k] * (product[TOGETHER] - product[ALONE])
        modelled = variance * (product[ALONE] + shared)
        across, across_observed = across + modelled, across_observed + product[k]
        if g == h:
            own, own_observed = modelled, product[k]
    return own, across, own_observed, across_observed


@lean
def guard_statistic(table: np.ndarray, survey: Survey, numeric: bool) -> tuple[float, float]:
    """A score test's F, with variances from the null and not from each group's outcomes.

    Every group is compared with the rest on every response. The variance is that of rows which
    share one variance and one correlation within clusters. Where the design's own variance of the
    null residuals is larger, z² is discounted for skew. Also gives that variance's freedom.

    The survey holds the table's `residual_products`.
    """
    groups, weight = len(table), column_total(table, WEIGHT)
    # The pooled variance rests on Kish's effective size: a row with most weight is its own mean.
    squared = 0.0
    for g in range(groups):
        squared += survey.products[g, g, ALONE]
    freedom = weight * weight / squared - 1
    if not freedom > 0:
        return 0.0, 0.0
    statistic = expectation = 0.0
    for k in range(len(survey.correlation)):
        mean, variance = _response(table, k, numeric)
        if variance == 0:
            continue
        null = k, variance * (1 + 1 / freedom)
        whole = whole_observed = 0.0
        for g in range(groups):
            _, across, _, across_observed = _null_covariances(survey, g, *null)
            whole, whole_observed = whole + across, whole_observed + across_observed
        for g in range(groups):
            own, across, own_observed, across_observed = _null_covariances(survey, g, *null)
            share = table[g, WEIGHT] / weight
            modelled = own - 2 * share * across + share * share * whole
            observed = own_observed - 2 * share * across_observed + share * share * whole_observed
            excess = table[g, FIRST_CLASS + k] - mean * table[g, WEIGHT]
            part = (1 - share) * (1.0 if numeric else 1 - mean)
            if modelled > ROUNDING * whole:
                statistic += part * excess * excess / modelled * skew_discount(observed, modelled)
            expectation += part
    return statistic / expectation, freedom


@jit
def design_guard(table: np.ndarray, survey: Survey, numeric: bool, df: float) -> float:
    """ln p of `guard_statistic`, whose numerator is given `df` degrees of freedom."""
    residuals = residual_products(table, survey.products, numeric)
    null = Survey(residuals, survey.df, survey.correlation)
    statistic, freedom = guard_statistic(table, null, numeric)
    return log_f_tail(statistic, df, df * freedom)
