"""Binary CHAID by testing each candidate: under a survey design, or for ordered classes."""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.chaid.offers import NODE, Rule, smaller
from chaidcart.chaid.testing import judge, offer, survey_for
from chaidcart.data.schema import Array
from chaidcart.jit import jit, lean, spliced
from chaidcart.stats.design_based import Survey, guard_statistic, merge_products, residual_products
from chaidcart.stats.independence import (
    ANOVA,
    ROW_EFFECTS,
    ROWS,
    merge_rows,
    merge_rows_into,
    score_moments,
)
from chaidcart.stats.multipliers import log_two_way_groupings
from chaidcart.stats.tails import log_f_tail

#: Every grouping of up to this many nominal categories is tested.
MAX_TESTED = 8
_IMPROVEMENT_ROUNDS = 20


class _Search(NamedTuple):
    """A variable's categories, the grouping on trial with its counts, and the best so far."""

    table: Array
    products: Array
    #: Whether groupings are ranked by their guard. Ordered classes are then scored in `table`,
    #: and the products are those of residuals.
    guarded: bool
    side: Array
    sides: Array
    survey: Survey
    best_side: Array
    #: Its ln p, and its guard's statistic.
    best: Array


@lean
def _move(search: _Search, category: int) -> None:
    """Move a category to the other side."""
    old = search.side[category]
    new = search.side[category] = 1 - old
    products, two = search.products, search.survey.products
    for other in range(len(products)):
        after = search.side[other]
        before = old if other == category else after
        for k in range(products.shape[2]):
            two[old, before, k] -= products[category, other, k]
            two[new, after, k] += products[category, other, k]
            if other != category:
                two[before, old, k] -= products[other, category, k]
                two[after, new, k] += products[other, category, k]


@jit
def _log_p(sides: Array, survey: Survey, test: int) -> float:
    return judge(sides, survey, test, False)[1]


@lean
def _try(search: _Search, rule: Rule) -> bool:
    """Test the grouping on trial, and keep it if it is the best so far."""
    sides, statistic = search.sides, 0.0
    merge_rows_into(search.table, search.side, sides)
    if min(sides[0, ROWS], sides[1, ROWS]) < max(rule.min_leaf, 1.0):
        return False
    if search.guarded:
        statistic, freedom = guard_statistic(sides, search.survey, rule.test >= ANOVA)
        if statistic < search.best[1]:  # all groupings have the same degrees of freedom
            return False
        log_p = log_f_tail(statistic, 1.0, freedom)
    else:
        log_p = _log_p(sides, search.survey, rule.test)
    if not smaller(log_p, search.best[0]):
        return False
    search.best[0], search.best[1] = log_p, statistic
    for category in range(len(search.side)):
        search.best_side[category] = search.side[category]
    return True


@spliced
def _try_cuts(search: _Search, rule: Rule, floating: bool) -> None:
    """From all on the right, try each cut with missing values on each side, and then alone."""
    last = len(search.side) - 1
    for category in range(last):
        _move(search, category)
        _try(search, rule)
        if floating and category < last - 1:
            _move(search, last)
            _try(search, rule)
            _move(search, last)


@spliced
def _try_groupings(search: _Search, rule: Rule) -> None:
    """From all on the right, try every grouping in Gray-code order."""
    for step in range(1, 1 << (len(search.side) - 1)):
        category = 0
        while not step >> category & 1:
            category += 1
        _move(search, category)
        _try(search, rule)


@spliced
def _try_moves(search: _Search, rule: Rule) -> None:
    """From a good grouping, move single categories for as long as that lowers p."""
    _try(search, rule)
    for _ in range(_IMPROVEMENT_ROUNDS):
        improved = False
        for category in range(len(search.side)):
            _move(search, category)
            if _try(search, rule):
                improved = True
            else:
                _move(search, category)
        if not improved:
            break


@lean
def _try_all(search: _Search, rule: Rule, nominal: bool, floating: bool) -> None:
    if not nominal:
        _try_cuts(search, rule, floating)
    elif len(search.side) <= MAX_TESTED:
        _try_groupings(search, rule)
    else:
        _try_moves(search, rule)


@jit
def offer_tested_split(
    counts: Array,
    position: Array,
    products: Array,
    df: float,
    nominal: bool,
    rule: Rule,
    branch: Array,
    figures: Array,
) -> None:
    """Offer one variable's two-way split of smallest p, or of smallest guard if the design has one.

    Categories of one `position` stay together. Where more than MAX_TESTED nominal positions are
    left, `branch` comes in with a grouping to improve.
    """
    table = merge_rows(counts, position)
    present, floating = len(table), position[-1] >= 0
    side, categories = np.ones(present, np.int32), 0
    for category in range(len(counts)):
        categories += position[category] >= 0
        if branch[category] >= 0 and present > MAX_TESTED:
            side[position[category]] = branch[category]
        branch[category] = -1
    if present < 2:
        return
    survey = survey_for(table, products, df, rule.test)
    # A design effect estimated from few clusters is noisy enough to misplace a clear cut.
    guarded = rule.adjust == NODE and len(products) > 0
    scored = score_moments(table) if guarded and rule.test == ROW_EFFECTS else table
    if guarded:
        products = residual_products(scored, products, rule.test >= ANOVA)
    two = Survey(merge_products(products, side, 2 if len(products) else 0), df, survey.correlation)
    sides, best_side = np.empty((2, scored.shape[1])), np.ones(present, np.int32)
    best = np.zeros(2)
    best[0] = math.inf
    search = _Search(scored, products, guarded, side, sides, two, best_side, best)
    _try_all(search, rule, nominal, floating)
    if best[0] < math.inf:
        for category in range(present):
            side[category] = search.best_side[category] != search.best_side[0]
        ways = log_two_way_groupings(categories, not nominal, floating)
        offer(table, survey, side, ways, rule, position, branch, figures)
