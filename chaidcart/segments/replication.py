"""Whether each split's difference shows again in rows that did not choose it.

The training rows fix one contrast among a split's children, so the held-out test has one degree
of freedom and a direction, however many branches and classes there are. For two branches and a
rate or a mean, the contrast is their plain difference.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from chaidcart.data.schema import Array
from chaidcart.segments.estimates import node_centres, training_estimates
from chaidcart.segments.table import SMALL_BASE
from chaidcart.stats.linearisation import score_variance
from chaidcart.stats.survey import Estimates, domain_means
from chaidcart.stats.totals import Nesting, Totals, sum_by
from chaidcart.tree.gain import TIE
from chaidcart.tree.rules import split_text
from chaidcart.tree.tree import Tree

#: The level of the one-sided test.
ALPHA = 0.05

REPLICATED, REVERSED, TOO_FEW_ROWS = "replicated", "reversed", "too few rows"
NOT_CHECKED = "not checked"


def splits_table(tree: Tree, held: Totals | None, sizes: Array | None) -> pd.DataFrame:
    """A row for each split with its verdict, given the held-out totals by leaf and strata sizes."""
    figures = np.full((5, len(tree)), np.nan)
    training = training_estimates(tree)
    if held is None or sizes is None:
        for span in tree.generations[1:]:
            family = _Families(tree, span)
            figures[1, family.parents] = family.contrast(training.take(span), True)[1]
    else:
        for span, cells in _generation_totals(tree, held):
            if span.start:
                family = _Families(tree, span)
                figures[:, family.parents] = family.test(training.take(span), cells, sizes)
    n, train_difference, difference, p, base = figures[:, tree.inner]
    reversal = (difference < 0) & ((base >= SMALL_BASE) | (p >= 1 - ALPHA))
    verdict = np.select([p <= ALPHA, reversal], [REPLICATED, REVERSED], TOO_FEW_ROWS)
    splits = [tree.splits.split(s) for s in tree.splits.first[tree.inner]]
    absent = np.full(len(tree), np.nan)
    columns = {
        "variable": [tree.schema.names[split.variable] for split in splits],
        "split": [split_text(split, tree.schema) for split in splits],
        "p_adjusted": tree.details.get("p_adjusted", absent)[tree.inner],
        "n": np.round(np.nan_to_num(n)).astype(np.int64),
        "train_difference": train_difference,
        "difference": difference,
        "p_holdout": p,
        "verdict": NOT_CHECKED if held is None else verdict,
        "manual": tree.details.get("manual", absent)[tree.inner] == 1,
    }
    return pd.DataFrame(columns, index=pd.Index(tree.inner, name="node"))


def _to_parents(tree: Tree, cells: Totals) -> Totals:
    """The same cells, each as part of its node's parent."""
    parent = tree.parent[cells.domain]
    if cells.numeric:
        cells = cells.shifted(node_centres(tree)[cells.domain] - node_centres(tree)[parent])
    return replace(cells, domain=parent)


def _generation_totals(tree: Tree, totals: Totals) -> Iterator[tuple[slice, Totals]]:
    """The nodes at each depth and their totals, from the deepest up."""
    order = np.argsort(totals.domain, kind="stable")
    ascending = totals.domain[order]
    from_below: list[Totals] = []
    for span in reversed(tree.generations):
        start, stop = np.searchsorted(ascending, [span.start, span.stop])
        cells = totals.take(order[start:stop])
        cells = Totals.merged([cells, *from_below]) if from_below else cells
        yield span, cells
        from_below = [_to_parents(tree, cells)]


class _Families:
    """The nodes at one depth, grouped by their parents."""

    def __init__(self, tree: Tree, span: slice) -> None:
        self.tree, self.span = tree, span
        self.parents, self.starts, self.family = np.unique(
            tree.parent[span], return_index=True, return_inverse=True
        )

    def total(self, by_child: Array) -> Array:
        return np.add.reduceat(by_child, self.starts)

    @np.errstate(divide="ignore", invalid="ignore")
    def contrast(self, training: Estimates, seen: Array | bool) -> tuple[Array, Array]:
        """Coefficients for each child and response, and the contrast's value in training.

        They follow each child's departure from its parent, as the terms of chi-square or F do,
        scaled so that the value is the widest gap between siblings. Only `seen` children count.
        """
        weight = (training.weight * seen)[:, None]
        pooled = (self.total(weight * training.mean) / self.total(weight))[self.family]
        departure = training.mean - pooled
        coefficients = weight * departure
        if self.tree.schema.target.n_classes:
            coefficients = np.where(pooled > 0, coefficients / pooled, 0.0)
        counted = np.where(weight > 0, departure, 0.0)
        gaps = np.maximum.reduceat(counted, self.starts) - np.minimum.reduceat(counted, self.starts)
        widest = gaps.max(axis=1)
        scale = widest / self.total((coefficients * departure).sum(axis=1))
        return np.nan_to_num(coefficients * scale[self.family, None], posinf=0, neginf=0), widest

    @np.errstate(divide="ignore", invalid="ignore")
    def test(self, training: Estimates, cells: Totals, sizes: Array) -> tuple[Array, ...]:
        """By parent: held-out n, the contrast in each part, one-sided p, and its second base.

        The variance is the larger of the design's and of one pooled under no difference, since
        the former vanishes where a small child happens to have no events.
        """
        child = cells.domain - self.span.start
        held = domain_means(replace(cells, domain=child), sizes, Nesting.apart(len(self.family)))
        coefficients, train_difference = self.contrast(training, held.n > 0)
        per_weight = np.where(held.n[:, None] > 0, coefficients / held.weight[:, None], 0.0)
        cells = replace(_to_parents(self.tree, cells), domain=self.family[child])
        mean = np.nan_to_num(held.mean)
        if cells.numeric:
            centres = node_centres(self.tree)
            mean += (centres[self.span] - centres[self.tree.parent[self.span]])[:, None]
        terms = coefficients * mean
        difference = self.total(terms.sum(axis=1))
        difference[np.abs(difference) <= TIE * self.total(np.abs(terms).sum(axis=1))] = 0

        centre = (per_weight * mean).sum(axis=1)[child]
        variance, units, strata = self._design_variance(cells, per_weight[child], centre, sizes)
        variance = np.maximum(variance[:, 0], self._pooled_variance(cells, child, per_weight))
        t = np.where(difference == 0, 0.0, difference / np.sqrt(variance))
        p = special.stdtr(np.maximum(units - strata, 1), -t)
        # A split can be judged when at least two of its children have enough rows.
        by_size = np.lexsort((-held.n, self.family))
        base = held.n[by_size[self.starts + 1]]
        difference[base == 0], p[(base == 0) | (units < 2)] = np.nan, np.nan
        whole = self.contrast(training, True)[1]
        return self.total(held.n), np.where(base > 0, train_difference, whole), difference, p, base

    def _design_variance(
        self, cells: Totals, per_weight: Array, centre: Array, sizes: Array
    ) -> tuple[Array, Array, Array]:
        """`score_variance` of the contrast, in which siblings' scores in one cluster are summed."""

        def of_contrast(sums: Array) -> Array:
            return np.column_stack([sums[:, 0], *_combine(cells, sums, per_weight, centre)])

        squared = of_contrast(cells.squared) if cells.cluster is None else cells.squared
        scores = replace(cells, weighted=of_contrast(cells.weighted), squared=squared, numeric=True)
        parents = Nesting.apart(len(self.parents))
        return score_variance(scores, np.zeros((len(self.parents), 1)), sizes, parents)

    def _pooled_variance(self, cells: Totals, child: Array, per_weight: Array) -> Array:
        """The contrast's variance if each child's rows were drawn singly from the parent's."""
        sums = sum_by(cells.domain, cells.weighted, len(self.parents))[self.family]
        first, second = _combine(cells, sums / sums[:, :1], per_weight, 0.0)
        squared_weights = np.bincount(child, cells.squared[:, 0], len(self.family))
        return self.total(squared_weights * (second - first**2))


def _combine(
    cells: Totals, sums: Array, coefficients: Array, centre: Array | float
) -> tuple[Array, Array]:
    """From sums laid out as in `cells`, those of u − centre and its square, u = coefficients·y."""
    first = (coefficients * sums[:, cells.responses]).sum(axis=1)
    second = (coefficients**2 * sums[:, cells.squares]).sum(axis=1)
    return first - centre * sums[:, 0], second - centre * (2 * first - centre * sums[:, 0])
