"""Growing and scoring a tree for each fold of rows in memory."""

from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart.grower import TreeGrower
from chaidcart.cart.identities import row_identities
from chaidcart.cart.pruning import Sequence
from chaidcart.cart.validation import Scored, Scorer, held_out
from chaidcart.data.folds import folds
from chaidcart.data.schema import Array
from chaidcart.threads import Pool

#: Above this many cells, threads share each tree instead of taking a fold each, to save memory.
_LARGE = 1_000_000


class Folding(NamedTuple):
    """A fit's cross-validation. `pool` has the threads that share one tree."""

    grower: TreeGrower
    cv: Any
    rng: np.random.Generator
    seed: int
    pool: Pool
    n_jobs: int | None

    def scores(self, scorer: Scorer, least: float) -> list[Scored]:
        """A node with at most the `least` impurity per weight needs no split."""
        data = self.grower.data
        cells = data.n_rows * len(data.schema.columns)

        def grow(units: Array, pool: Pool) -> Sequence:
            weight = data.design.weight
            impurity = least * np.sum(units if weight is None else units * weight)
            grown = self.grower.grow(
                units, weight, self.seed, pool, least_impurity=impurity, fold=True
            )
            return scorer.risk.sequence(*grown)

        def score(sequence: Sequence, held: Array) -> Scored:
            return scorer.score(sequence, held_out(data, held, sequence.tree))

        identity = row_identities(data, self.grower.coded) if data.design.cluster is None else None
        dealt = folds(data, self.cv, self.rng, identity)
        del identity
        if cells <= _LARGE or self.pool.threads == 1:
            n_threads = threads.thread_count(self.n_jobs, 10 * cells)
            return threads.run(lambda f: score(grow(f[0], Pool(1)), f[1]), dealt, n_threads)
        with Pool(1) as aside:  # each fold is scored while the next one grows
            scores = [aside.submit(score, grow(units, self.pool), held) for units, held in dealt]
            return list(map(threads.result_of, scores))
