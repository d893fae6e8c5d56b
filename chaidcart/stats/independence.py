"""Tests that a target does not differ between groups of independent, equally weighted rows.

A table has a row per group. Its columns are ROWS, WEIGHT and then either each class's weight or,
for a numeric target, SUM and SQUARES. Classes absent from it add no degrees of freedom.
"""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.jit import jit, lean
from chaidcart.stats.tails import log_chi2_tail, log_f_tail

ROWS, WEIGHT, FIRST_CLASS = 0, 1, 2
SUM, SQUARES = 2, 3

#: The tests.
PEARSON, LIKELIHOOD, ANOVA, ROW_EFFECTS = range(4)

#: A sum of squares under this share of the one it was taken from is rounding error.
ROUNDING = 1e-12


class Outcome(NamedTuple):
    """A test's result. `df2` is NaN for a chi-square."""

    statistic: float
    df: float
    df2: float
    log_p: float


@lean
def column_total(table: np.ndarray, column: int) -> float:
    total = 0.0
    for group in range(len(table)):
        total += table[group, column]
    return total


@jit
def merge_rows(table: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The table of groups, given each row's group from 0. Rows of a negative one are left out."""
    groups = 0
    for row in range(len(table)):
        groups = group[row] + 1 if group[row] >= groups else groups
    merged = np.empty((groups, table.shape[1]))
    merge_rows_into(table, group, merged)
    return merged


@lean
def merge_rows_into(table: np.ndarray, group: np.ndarray, merged: np.ndarray) -> None:
    for into in range(len(merged)):
        for k in range(table.shape[1]):
            merged[into, k] = 0.0
    for row in range(len(table)):
        for k in range(table.shape[1] if group[row] >= 0 else 0):
            merged[group[row], k] += table[row, k]


@lean
def chi_square(table: np.ndarray, likelihood: bool) -> Outcome:
    """Pearson's chi-square without continuity correction, or the likelihood ratio."""
    statistic, df = chi_square_statistic(table, likelihood)
    return Outcome(statistic, df, math.nan, log_chi2_tail(statistic, df))


@lean
def chi_square_statistic(table: np.ndarray, likelihood: bool) -> tuple[float, float]:
    """The statistic of `chi_square` and its degrees of freedom."""
    n = column_total(table, WEIGHT)
    statistic, classes = 0.0, 0
    for k in range(FIRST_CLASS, table.shape[1]):
        share = column_total(table, k) / n
        if share == 0:
            continue
        classes += 1
        for group in range(len(table)):
            expected = table[group, WEIGHT] * share
            excess = table[group, k] - expected
            if not likelihood:
                statistic += excess * excess / expected
            elif table[group, k] > 0:
                # The excesses sum to zero; taking them off keeps each term accurate near the null.
                statistic += 2 * (table[group, k] * math.log1p(excess / expected) - excess)
            else:
                statistic += 2 * expected
    return statistic, (len(table) - 1.0) * (classes - 1)


@lean
def squares_about_mean(total: float, squares: float, weight: float) -> float:
    """The sum of squared deviations, exactly zero for constant values."""
    about_mean = squares - total * total / weight
    return about_mean if about_mean > ROUNDING * squares else 0.0


@lean
def f_test(between: float, within: float, groups: int, n: float) -> Outcome:
    """F from sums of squares. No variance within groups that differ gives infinity."""
    df, df2 = groups - 1.0, n - groups
    statistic = math.inf if between > 0 else 0.0
    if within > 0:
        statistic = between / df / (within / df2)
    return Outcome(statistic, df, df2, log_f_tail(statistic, df, df2))


@lean
def sums_of_squares(table: np.ndarray) -> tuple[float, float]:
    """Between and within groups."""
    mean = column_total(table, SUM) / column_total(table, WEIGHT)
    between = within = 0.0
    for group in range(len(table)):
        weight, total = table[group, WEIGHT], table[group, SUM]
        between += weight * (total / weight - mean) ** 2
        within += squares_about_mean(total, table[group, SQUARES], weight)
    return (between if between > ROUNDING**2 * column_total(table, SQUARES) else 0.0), within


@lean
def plain_test(table: np.ndarray, test: int) -> Outcome:
    """PEARSON, LIKELIHOOD or the one-way ANOVA."""
    if test != ANOVA:
        return chi_square(table, test == LIKELIHOOD)
    between, within = sums_of_squares(table)
    return f_test(between, within, len(table), column_total(table, WEIGHT))


@jit
def score_moments(table: np.ndarray) -> np.ndarray:
    """The table of a numeric target that scores ordered classes 0, 1, 2 and so on."""
    moments = np.zeros((len(table), 4))
    for group in range(len(table)):
        moments[group, ROWS], moments[group, WEIGHT] = table[group, ROWS], table[group, WEIGHT]
        for score in range(table.shape[1] - FIRST_CLASS):
            moments[group, SUM] += score * table[group, FIRST_CLASS + score]
            moments[group, SQUARES] += score * score * table[group, FIRST_CLASS + score]
    return moments


@lean
def _fit_margins(fitted: np.ndarray, table: np.ndarray, totals: np.ndarray) -> None:
    """Rescale the rows of `fitted` to the table's totals, and then its columns."""
    for group in range(len(table)):
        total = 0.0
        for k in range(len(totals)):
            total += fitted[group, k]
        for k in range(len(totals)):
            fitted[group, k] *= table[group, WEIGHT] / total
    for k in range(len(totals)):
        scale = totals[k] / column_total(fitted, k) if totals[k] > 0 else 0.0
        for group in range(len(table)):
            fitted[group, k] *= scale


@lean
def _fit_slopes(fitted: np.ndarray, table: np.ndarray, mean_score: float) -> None:
    """Tilt each row of `fitted` toward that group's observed mean score."""
    for group in range(len(table)):
        gap = spread = 0.0
        for k in range(fitted.shape[1]):
            gap += (k - mean_score) * (table[group, FIRST_CLASS + k] - fitted[group, k])
            spread += (k - mean_score) ** 2 * fitted[group, k]
        step = 1 + gap / spread
        if 0 < step < math.inf:
            tilt = step**-mean_score
            for k in range(fitted.shape[1]):
                fitted[group, k] *= tilt
                tilt *= step


@jit
def row_effects(table: np.ndarray) -> Outcome:
    """Likelihood ratio of Goodman's row-effects model against independence, for ordered classes.

    Fitted as SPSS does: until no cell moves by 0.001, or for 100 rounds.
    """
    groups, classes = len(table), table.shape[1] - FIRST_CLASS
    n = column_total(table, WEIGHT)
    totals, mean_score = np.empty(classes), 0.0
    for k in range(classes):
        totals[k] = column_total(table, FIRST_CLASS + k)
        mean_score += k * totals[k] / n
    fitted, before = np.ones((groups, classes)), np.ones((groups, classes))
    for _ in range(100):
        _fit_margins(fitted, table, totals)
        _fit_slopes(fitted, table, mean_score)
        settled = True
        for group in range(groups):
            for k in range(classes):
                settled &= abs(fitted[group, k] - before[group, k]) < 0.001
                before[group, k] = fitted[group, k]
        if settled:
            break
    statistic = 0.0
    for group in range(groups):
        for k in range(classes):
            if fitted[group, k] > 0:
                expected = table[group, WEIGHT] * totals[k] / n
                statistic += 2 * fitted[group, k] * math.log(fitted[group, k] / expected)
    statistic = statistic if statistic > ROUNDING * n else 0.0
    return Outcome(statistic, groups - 1.0, math.nan, log_chi2_tail(statistic, groups - 1.0))
