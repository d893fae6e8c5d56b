"""Choosing a node's split: the variable whose offer has the smallest adjusted p-value."""

import math
import operator
from collections.abc import Callable
from functools import cached_property, partial
from itertools import repeat
from typing import NamedTuple

import numpy as np

from chaidcart.chaid.binary import first_permitted, offer_best_splits
from chaidcart.chaid.domains import Domain
from chaidcart.chaid.merging import offer_merged_split, offer_merged_splits
from chaidcart.chaid.offers import FIGURES, IMPROVEMENT, Rule, occupied, rank_offers
from chaidcart.chaid.trials import MAX_TESTED, offer_tested_split
from chaidcart.data.schema import Array
from chaidcart.stats.independence import (
    ANOVA,
    FIRST_CLASS,
    LIKELIHOOD,
    PEARSON,
    ROW_EFFECTS,
    ROWS,
    WEIGHT,
    score_moments,
)
from chaidcart.threads import SMALL_JOB, Pool, checkpoint, detached
from chaidcart.tree.candidates import NO_BRANCH, best_subset, new_scratch
from chaidcart.tree.counting import Layout
from chaidcart.tree.gain import RESPONSE, Measure
from chaidcart.tree.levelwise import Choice
from chaidcart.tree.tree import Stop

#: Merging takes time as the square of a variable's levels.
MAX_MERGED_LEVELS = 10_000

#: A design-based test holds the covariance of every pair of a variable's category × class totals.
MAX_DESIGN_TOTALS = 4_000

_LONGEST_SWEEP, _SWEEP_CELLS = 24, 120_000
#: Pairs of categories × the cost of a test, from which a search may keep Ctrl-C waiting.
_LONG_SEARCH = 1_000_000
_NO_PRODUCTS = np.empty((0, 0, 0))

Task = Callable[[], None]


class _Offers(NamedTuple):
    """As in a `Choice`, and whether the node's design leaves any degrees of freedom."""

    branch: Array
    figures: Array
    testable: bool


class ChaidChooser:
    """The `Chooser` of one CHAID tree.

    `domains` gives a node's survey design from its number and centre, and is None for independent,
    equally weighted rows. `forced` is the variable that splits the root, or negative.
    """

    def __init__(
        self,
        layout: Layout,
        rule: Rule,
        multiway: bool,
        alpha_split: float,
        forced: int,
        domains: Callable[[int, float], Domain] | None,
        pool: Pool,
    ) -> None:
        self.layout, self.rule, self.multiway, self.forced = layout, rule, multiway, forced
        self.log_alpha = math.log(alpha_split) if alpha_split > 0 else -math.inf
        self.domains, self.pool, self.nominal = domains, pool, layout.schema.nominal
        self.responses = layout.schema.target.n_classes if rule.test < ANOVA else 1
        self.scratch = new_scratch(int(layout.sizes.max()), RESPONSE + self.responses)
        #: The most categories of each variable that tests tell apart.
        self.tested = layout.sizes
        if not multiway:
            self.tested = np.where(
                self.nominal & (layout.sizes > MAX_TESTED), MAX_TESTED, layout.sizes
            )
        #: Whether a node's searches together are worth no more than one call.
        self._brief = domains is None and (layout.sizes**2).sum() * self.responses < SMALL_JOB
        self._refuse_too_large()

    def _refuse_too_large(self) -> None:
        most_tested = MAX_DESIGN_TOTALS // max(self.responses, 2)
        for j in np.flatnonzero(self.tested > most_tested):
            column, size = self.layout.schema.columns[j], self.layout.sizes[j]
            if self.domains:
                raise ValueError(
                    f"Column {column.name!r} has {size:,} categories. With sample_weight, strata "
                    f"or cluster, CHAID tests at most {most_tested:,} for this target. Group its "
                    "levels or the classes, or use CART."
                )
            if self.multiway and size > MAX_MERGED_LEVELS:
                raise ValueError(
                    f"Column {column.name!r} has {size:,} levels, and multiway CHAID merges at "
                    f'most {MAX_MERGED_LEVELS:,}. Group its levels, or use method="binary".'
                )

    def __call__(self, nodes: list[int], centres: list[float], counts: Array) -> list[Choice]:
        """The threads go on from one node's long searches to the next's without waiting."""
        offers, long_searches = [], []
        for node, centre, own in zip(nodes, centres, counts, strict=True):
            checkpoint()
            domain = self.domains(node, centre) if self.domains else None
            branch = np.full(len(own), NO_BRANCH, np.int32)
            figures = np.full((len(self.layout.sizes), len(FIGURES)), np.nan)
            offers.append(_Offers(branch, figures, testable=domain is None or domain.df >= 2))
            long_searches += self._offer(own, domain, branch, figures)
        self.pool.map(operator.call, long_searches)
        return list(map(self._choose, nodes, offers))

    def _offer(
        self, counts: Array, domain: Domain | None, branch: Array, figures: Array
    ) -> list[Task]:
        """Fill in each variable's offer, or return the tasks that will if they are long."""
        layout, rule = self.layout, self.rule
        if self.multiway and self._brief and rule.test != ROW_EFFECTS:
            usable = layout.schema.usable
            offer_merged_splits(counts, layout.start, usable, self.nominal, rule, branch, figures)
        elif self.multiway or domain or rule.test == ROW_EFFECTS:
            return self._offer_each(counts, domain, branch, figures)
        else:
            search = self._measure(counts), self.scratch
            offer_best_splits(counts, layout.start, self.nominal, rule, *search, branch, figures)
        return []

    def _choose(self, node: int, offers: _Offers) -> Choice:
        branch, figures, testable = offers
        best, log_p = rank_offers(figures, self.rule.adjust)
        if node == 0 and self.forced >= 0:
            return self._force(branch, figures)
        if best < 0:
            return Choice(branch, figures, Stop.NO_GAIN if testable else Stop.NOT_SIGNIFICANT)
        if min(log_p, 0.0) > self.log_alpha:
            return Choice(branch, figures, Stop.NOT_SIGNIFICANT)
        return Choice(branch, figures, Stop.SPLIT, best, log_p)

    def _force(self, branch: Array, figures: Array) -> Choice:
        if math.isnan(figures[self.forced, IMPROVEMENT]):
            raise ValueError(
                f"first_split cannot be {self.layout.schema.names[self.forced]!r}: it does not "
                f"form two groups of at least {self.rule.min_leaf:,.0f} rows (min_samples_leaf)."
            )
        return Choice(branch, figures, Stop.SPLIT, self.forced)

    def _measure(self, counts: Array) -> Measure:
        """The gain that orders a variable's two-way splits as the plain test does."""
        scale = np.ones(self.responses)
        if self.rule.test == PEARSON:
            total = counts[: self.layout.start[1]].sum(axis=0)
            np.divide(total[WEIGHT], total[FIRST_CLASS:], out=scale, where=total[FIRST_CLASS:] > 0)
        return Measure(scale, self.rule.test == LIKELIHOOD, self.rule.min_leaf)

    def _offer_each(
        self, counts: Array, domain: Domain | None, branch: Array, figures: Array
    ) -> list[Task]:
        layout, rule = self.layout, self.rule
        if rule.test == ROW_EFFECTS:
            columns = [ROWS, WEIGHT, *(FIRST_CLASS + k for k in layout.schema.target.order)]
            counts = counts.take(columns, axis=1)
        suggested = {} if self.multiway else self._suggestions(counts)
        search = offer_merged_split if self.multiway else offer_tested_split
        if int(self.tested.max()) ** 2 * self.responses ** (3 if domain else 1) > _LONG_SEARCH:
            search = partial(detached, search)

        def positions_of(j: int) -> Array:
            if j in suggested:
                # Under a design, a further search would chase the noise in the design effect.
                if domain is not None:
                    return suggested[j]
                branch[layout.span(j)] = suggested[j]
            return occupied(counts[layout.span(j)])

        def offer(variables: list[int]) -> None:
            positions = [positions_of(j) for j in variables]
            products = domain.products(variables, positions) if domain else repeat(_NO_PRODUCTS)
            df = domain.df if domain else 0.0
            for j, position, own in zip(variables, positions, products, strict=False):
                span = layout.span(j)
                search(counts[span], position, own, df, nominal[j], rule, branch[span], figures[j])

        nominal = self.nominal.tolist()
        work = int(self.tested.max()) ** 2 + (0 if domain is None else len(domain.rows) // 2)
        if work > SMALL_JOB:  # halved for any number of threads, so that sums stay the same
            halves = [half for sweep in self._sweeps for half in (sweep[::2], sweep[1::2])]
            return [partial(offer, half) for half in halves if half]
        for sweep in self._sweeps:
            checkpoint()
            offer(sweep)
        return []

    @cached_property
    def _sweeps(self) -> list[list[int]]:
        """The variables, in batches of like size whose products fit in the processor's cache."""
        cells = ((self.tested + 1) * max(self.responses, 2)).tolist()
        sweeps: list[list[int]] = []
        for j in sorted(self.layout.schema.usable.tolist(), key=cells.__getitem__):
            if (
                sweeps
                and len(sweeps[-1]) < _LONGEST_SWEEP
                and len(sweeps[-1]) * cells[j] ** 2 < _SWEEP_CELLS
            ):
                sweeps[-1].append(j)
            else:
                sweeps.append([j])
        return sweeps

    def _suggestions(self, counts: Array) -> dict[int, Array]:
        """For variables with too many groupings to test, the best by the weighted counts."""
        many = np.flatnonzero(self.nominal & (self.layout.sizes >= MAX_TESTED)).tolist()
        if not many:
            return {}
        measure, side, suggested = self._measure(counts), self.scratch.side, {}
        counts = score_moments(counts) if self.rule.test == ROW_EFFECTS else counts
        for j in many:
            table = counts[self.layout.span(j)]
            if np.count_nonzero(table[:, ROWS]) <= MAX_TESTED:
                continue
            if not best_subset(table, len(table) - 1, measure, self.scratch, 0.0):
                first_permitted(table, measure.min_rows, side)
            suggested[j] = side[: len(table)].astype(np.int32)
        return suggested
