"""Growing and scoring a tree for each fold of rows in memory."""

from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from chaidcart import threads
from chaidcart.cart.grower import TreeGrower
from chaidcart.cart.identities import row_identities
from chaidcart.cart.state import Method
from chaidcart.cart.validation import Scored, Scorer, held_out
from chaidcart.data.folds import folds
from chaidcart.data.schema import Array
from chaidcart.threads import Pool

#: Above this many cells, few folds grow at once, to save memory. The threads share their trees.
_LARGE = 1_000_000

#: With so many variables, a second tree in progress keeps a fit under twice the input's size.
_ROOM_FOR_TWO = 15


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
        at_once = n_threads if cells <= _LARGE else min(n_threads, self._large_at_once)
        teams: SimpleQueue[int] = SimpleQueue()
        for team in threads.even_slices(n_threads, at_once):
            teams.put(team.stop - team.start)

        def score(fold: tuple[Array, Array]) -> Scored:
            (units, held), weight = fold, data.design.weight
            impurity = least * np.sum(units if weight is None else units * weight)
            team = teams.get()
            try:
                with Pool(team) as pool:
                    grown = self.grower.grow(
                        units, weight, self.seed, pool, least_impurity=impurity, fold=True
                    )
            finally:
                teams.put(team)
            sequence = scorer.risk.sequence(*grown)
            return scorer.score(sequence, held_out(data, held, sequence.tree))

        identity = row_identities(data, self.grower.coded) if data.design.cluster is None else None
        dealt = folds(data, self.cv, self.rng, identity)
        del identity
        # Where one tree grows at a time, the last is scored meanwhile.
        return threads.run(score, dealt, max(at_once, min(n_threads, 2)))

    @property
    def _large_at_once(self) -> int:
        keeps_orders = self.grower.method is Method.PRESORTED
        return 1 if keeps_orders or len(self.grower.coded.column) < _ROOM_FOR_TWO else 2
