"""Multiway CHAID: merging a variable's categories as Kass (1980) or exhaustive CHAID does."""

import math
from typing import NamedTuple

import numpy as np

from chaidcart.chaid.offers import Rule, occupied, smaller
from chaidcart.chaid.testing import judge, offer, regroup, survey_for
from chaidcart.data.schema import Array
from chaidcart.jit import jit, lean, spliced
from chaidcart.stats.design_based import Survey
from chaidcart.stats.independence import (
    ANOVA,
    FIRST_CLASS,
    ROW_EFFECTS,
    ROWS,
    WEIGHT,
    merge_rows,
    plain_test,
)
from chaidcart.stats.multipliers import log_groupings, log_pairs_examined
from chaidcart.stats.tails import log_chi2_tail

#: Under a design, exhaustive CHAID keeps at most this many cells, since its test takes their cube.
MAX_DESIGN_CELLS = 128

#: Wald's test loses a design degree of freedom to each further group. It may lose this share.
_FREEDOM_SPENT = 1 / 3


class _Groups(NamedTuple):
    """Groups being merged. Each goes by its first category, whose row holds its counts."""

    table: Array
    survey: Survey
    #: Each category's group.
    home: Array
    #: Whether only neighbours may join, and the category that may join any group, or -1.
    ordered: bool
    floating: int
    #: For each group, the most alike of the later ones that it may join, and their ln p. Where
    #: the partner is _STALE, that ln p is only an upper bound.
    partner: Array
    likeness: Array
    #: By the number of groups after a merge: the group that went, its new home, and their ln p.
    path: Array
    #: Room for the table and survey of two groups.
    pair: Array
    pair_survey: Survey


_STALE, _NOBODY = -2, -1
_MERGE = np.dtype([("group", "i4"), ("home", "i4"), ("log_p", "f8")])


@jit
def _start(table: Array, survey: Survey, group: Array, ordered: bool, floating: int) -> _Groups:
    table, survey = regroup(table, survey, group)
    size, two = len(table), 2 if len(survey.products) else 0
    pair_survey = Survey(
        np.zeros((two, two, survey.products.shape[2])), survey.df, survey.correlation
    )
    home, partner, likeness = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
    for g in range(size):
        home[g], partner[g], likeness[g] = g, _STALE, math.inf
    path, pair = np.empty(size, _MERGE), np.zeros((2, table.shape[1]))
    return _Groups(
        table, survey, home, ordered, floating, partner, likeness, path, pair, pair_survey
    )


@lean
def _row_effects_ceiling(pair: Array) -> float:
    """A cheap upper bound on ln p of the row-effects test between two groups.

    By Pinsker's inequality its statistic is at least 4 × the between sum of squares of scores
    that span 1. Taking 3 allows for a fit that has not quite converged.
    """
    gap = 0.0
    for k in range(FIRST_CLASS, pair.shape[1]):
        gap += k * (pair[0, k] / pair[0, WEIGHT] - pair[1, k] / pair[1, WEIGHT])
    gap /= pair.shape[1] - FIRST_CLASS - 1
    return log_chi2_tail(3 * gap * gap / (1 / pair[0, WEIGHT] + 1 / pair[1, WEIGHT]), 1.0)


@spliced
def _log_p(table: Array, survey: Survey, test: int) -> float:
    """Under a design this is guarded, since a category within one cluster shows no variance."""
    return judge(table, survey, test, len(survey.products) > 0)[1]


@lean
def _likeness(groups: _Groups, a: int, b: int, test: int, to_beat: float) -> float:
    """The ln p of the test between two groups, or -inf if it is plainly below `to_beat`."""
    pair, products, two = groups.pair, groups.survey.products, groups.pair_survey.products
    for k in range(pair.shape[1]):
        pair[0, k], pair[1, k] = groups.table[a, k], groups.table[b, k]
    for k in range(products.shape[2]):
        two[0, 0, k], two[0, 1, k] = products[a, a, k], products[a, b, k]
        two[1, 0, k], two[1, 1, k] = products[b, a, k], products[b, b, k]
    if not len(two) and test != ROW_EFFECTS:
        return plain_test(pair, test).log_p
    if not len(two) and _row_effects_ceiling(pair) < to_beat - 1e-6:
        return -math.inf
    return _log_p(pair, groups.pair_survey, test)


@spliced
def _consider(groups: _Groups, a: int, b: int, rule: Rule, small: float) -> None:
    """Make b the partner of a if they are the most alike and one has under `small` rows."""
    if groups.table[a, ROWS] >= small and groups.table[b, ROWS] >= small:
        return
    log_p, best = _likeness(groups, a, b, rule.test, groups.likeness[a]), groups.likeness[a]
    if groups.partner[a] == _NOBODY or smaller(best, log_p):
        groups.partner[a], groups.likeness[a] = b, log_p
    elif b < groups.partner[a] and not smaller(log_p, best):
        groups.partner[a] = b


@spliced
def _find_partner(groups: _Groups, a: int, rule: Rule, small: float) -> None:
    groups.partner[a], groups.likeness[a] = _NOBODY, -math.inf
    b = a + 1
    while b < len(groups.home):
        alive = groups.home[b] == b
        if alive:
            _consider(groups, a, b, rule, small)
        if alive and groups.ordered:
            b = groups.floating if groups.floating > b else len(groups.home)
        else:
            b += 1


@spliced
def _most_alike(groups: _Groups, rule: Rule, small: float) -> int:
    """The first group of the most alike permitted pair, or _NOBODY.

    A stale partner is looked for again only once its bound leads, so merging I categories takes
    about I² tests and no matrix of them.
    """
    while True:
        best = _NOBODY
        for a in range(len(groups.home)):
            if groups.partner[a] != _NOBODY and (
                best == _NOBODY or smaller(groups.likeness[best], groups.likeness[a])
            ):
                best = a
        if best == _NOBODY or groups.partner[best] != _STALE:
            return best
        _find_partner(groups, best, rule, small)


@spliced
def _join(groups: _Groups, a: int, rule: Rule, small: float) -> None:
    """Merge a's partner into a."""
    b, table, products = groups.partner[a], groups.table, groups.survey.products
    for k in range(table.shape[1]):
        table[a, k] += table[b, k]
    for g in range(len(products)):
        for k in range(products.shape[2]):
            products[a, g, k] += products[b, g, k]
    for g in range(len(products)):
        for k in range(products.shape[2]):
            products[g, a, k] += products[g, b, k]
    groups.partner[b] = _NOBODY
    for g in range(len(groups.home)):
        if groups.home[g] == b:
            groups.home[g] = a
        if groups.partner[g] == a or groups.partner[g] == b:
            groups.partner[g] = _STALE
    groups.likeness[a] = math.inf
    for g in range(a - 1, -1, -1):
        if groups.home[g] == g:
            if groups.ordered and groups.floating < 0:  # a is its only choice
                groups.partner[g], groups.likeness[g] = _NOBODY, -math.inf
            _consider(groups, g, a, rule, small)
            if groups.ordered:
                break


@lean
def _join_most_alike(groups: _Groups, rule: Rule, small: float, count: int, if_alike: bool) -> bool:
    """Make the next merge among `count` groups, if there is one."""
    a = _most_alike(groups, rule, small)
    if a == _NOBODY or (if_alike and groups.likeness[a] <= rule.log_alpha_merge):
        return False
    step = groups.path[count - 1]
    step.group, step.home, step.log_p = groups.partner[a], a, groups.likeness[a]
    _join(groups, a, rule, small)
    return True


@jit
def _numbered(home: Array, group: Array) -> Array:
    """Carry a grouping through the merges of its groups, numbering the result from 0."""
    number, count = np.empty(len(home), np.int32), 0
    for g in range(len(home)):
        number[g] = count if home[g] == g else number[home[g]]
        count += home[g] == g
    merged = np.empty(len(group), np.int32)
    for category in range(len(group)):
        merged[category] = number[group[category]] if group[category] >= 0 else -1
    return merged


@lean
def _fewest_rows(table: Array) -> float:
    fewest = math.inf
    for g in range(len(table)):
        fewest = table[g, ROWS] if table[g, ROWS] < fewest else fewest
    return fewest


@spliced
def _plain_log_p(table: Array, no_survey: Survey, group: Array, test: int) -> float:
    """The ln p of a whole grouping, without a design."""
    groups = merge_rows(table, group)
    return _log_p(groups, no_survey, test) if len(groups) > 1 else math.inf


@spliced
def _most_groups(table: Array, survey: Survey, rule: Rule) -> int:
    """The most groups that the final test can judge."""
    most = len(table)
    if len(survey.products) and rule.test >= ANOVA:
        most = min(most, 1 + int(survey.df * _FREEDOM_SPENT))
    if len(survey.products) and rule.exhaustive:
        most = min(most, MAX_DESIGN_CELLS // (table.shape[1] - FIRST_CLASS))
    return max(most, 2)


@jit
def _merge(
    table: Array,
    survey: Survey,
    group: Array,
    ordered: bool,
    floating: int,
    rule: Rule,
    small: float,
) -> Array:
    """Join the most alike pairs that include a group of under `small` rows, while there are any.

    With `small` infinite, every pair is eligible, and Kass's method stops at two groups or where
    all pairs differ, if the test can judge so many.
    """
    if _fewest_rows(merge_rows(table, group)) >= small:
        return group
    groups = _start(table, survey, group, ordered, floating)
    by_likeness, most = small == math.inf, _most_groups(table, survey, rule)
    for count in range(len(groups.home), 2 if by_likeness else 1, -1):
        if not _join_most_alike(groups, rule, small, count, by_likeness and count <= most):
            break
    return _numbered(groups.home, group)


@jit
def _merge_exhaustively(
    table: Array, survey: Survey, group: Array, ordered: bool, rule: Rule
) -> Array:
    """Join the most alike pairs to the end, and keep the grouping on that path of smallest p.

    Under a design that p is Fisher's combination of the merges still to come. The whole table's
    would follow its denominator's few degrees of freedom, which change with the number of groups.
    """
    groups, plain = _start(table, survey, group, ordered, -1), not len(survey.products)
    size, path, combined = len(groups.home), groups.path, 0.0
    log_p = np.full(size + 1, math.inf)
    for count in range(size, 1, -1):
        if plain:
            log_p[count] = _plain_log_p(table, survey, _numbered(groups.home, group), rule.test)
        if count > 2 or not plain:
            _join_most_alike(groups, rule, math.inf, count, False)
    if not plain:
        for count in range(2, size + 1):
            combined -= 2 * path[count - 1].log_p
            log_p[count] = log_chi2_tail(combined, 2.0 * (count - 1))
    best, home = min(size, _most_groups(table, survey, rule)), np.arange(size).astype(np.int32)
    for count in range(best - 1, 1, -1):
        best = count if smaller(log_p[count], log_p[best]) else best
    for count in range(best, size):
        home[path[count].group] = path[count].home
    return _numbered(home, group)


@spliced
def _place_missing(table: Array, survey: Survey, group: Array, rule: Rule) -> Array:
    """Attach the last category to its most alike group, unless alone it gives a smaller p.

    Under a design it stays alone if it differs from that group, or if there is no other.
    """
    alone = int(group[-2]) + 1
    group[-1] = alone
    groups = _start(table, survey, group, True, alone)
    nearest, likeness = 0, -math.inf
    for g in range(alone):
        log_p = _likeness(groups, g, alone, rule.test, likeness)
        if smaller(likeness, log_p):
            nearest, likeness = g, log_p
    if len(survey.products):
        stays = alone == 1 or likeness <= rule.log_alpha_merge
    else:
        apart = _plain_log_p(table, survey, group, rule.test)
        group[-1] = nearest
        stays = smaller(apart, _plain_log_p(table, survey, group, rule.test))
    group[-1] = alone if stays else nearest
    return _merge(table, survey, group, True, alone if stays else -1, rule, rule.min_leaf)


@jit
def offer_merged_split(
    counts: Array,
    position: Array,
    products: Array,
    df: float,
    nominal: bool,
    rule: Rule,
    branch: Array,
    figures: Array,
) -> None:
    """Offer the groups that remain of one variable's categories, unless only one does."""
    table = merge_rows(counts, position)
    present, floating = len(table), not nominal and position[-1] >= 0
    if present < 2:
        return
    survey = survey_for(table, products, df, rule.test)
    group = occupied(table)
    if floating:
        group[-1] = -1
    if rule.exhaustive:
        group = _merge_exhaustively(table, survey, group, not nominal, rule)
    else:
        group = _merge(table, survey, group, not nominal, -1, rule, math.inf)
    group = _merge(table, survey, group, not nominal, -1, rule, rule.min_leaf)
    if floating:
        group = _place_missing(table, survey, group, rule)
    groups = len(merge_rows(table, group))
    if groups < 2:
        return
    if rule.exhaustive:
        ways = log_pairs_examined(present, not nominal)
    else:
        ways = log_groupings(present, groups, not nominal, floating)
    offer(table, survey, group, ways, rule, position, branch, figures)


@jit
def offer_merged_splits(
    counts: Array,
    start: Array,
    variables: Array,
    nominal: Array,
    rule: Rule,
    branch: Array,
    figures: Array,
) -> None:
    """`offer_merged_split` for each of the variables, without a design."""
    no_products = np.empty((0, 0, 0))
    for j in variables:
        table, branches = counts[start[j] : start[j + 1]], branch[start[j] : start[j + 1]]
        position = occupied(table)
        offer_merged_split(
            table, position, no_products, 0.0, nominal[j], rule, branches, figures[j]
        )
