"""Growing and scoring a tree for each fold of rows in memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart.grower import TreeGrower
from chaidcart.cart.identities import row_identities
from chaidcart.cart.validation import Scored, Scorer, held_out
from chaidcart.data.folds import folds
from chaidcart.data.schema import Array
from chaidcart.threads import Pool

#: Above this many cells only so many folds grow at once, to save memory. Further threads help them.
_LARGE, _LARGE_AT_ONCE = 1_000_000, 2


class Folding(NamedTuple):
    """A fit's cross-validation."""

    grower: TreeGrower
    cv: Any
    rng: np.random.Generator
    seed: int
    n_jobs: int | None

    def scores(self, scorer: Scorer, least: float) -> list[Scored]:
        """A node with at most the `least` impurity per weight needs no split."""
        data = self.grower.data
        cells = data.n_rows * len(data.schema.columns)
        n_threads = threads.thread_count(self.n_jobs, 10 * cells)
        at_once = n_threads if cells <= _LARGE else min(n_threads, _LARGE_AT_ONCE)

        def score(fold: tuple[Array, Array]) -> Scored:
            (units, held), weight = fold, data.design.weight
            impurity = least * np.sum(units if weight is None else units * weight)
            with Pool(math.ceil(n_threads / at_once)) as pool:
                grown = self.grower.grow(
                    units, weight, self.seed, pool, least_impurity=impurity, fold=True
                )
            sequence = scorer.risk.sequence(*grown)
            return scorer.score(sequence, held_out(data, held, sequence.tree))

        identity = row_identities(data, self.grower.coded) if data.design.cluster is None else None
        dealt = folds(data, self.cv, self.rng, identity)
        del identity
        return threads.run(score, dealt, at_once)
