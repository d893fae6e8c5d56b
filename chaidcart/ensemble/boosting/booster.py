"""Rounds of boosting on rows in memory, for one model or for one on each fold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chaidcart import threads
from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.folds import resample
from chaidcart.data.schema import Array, Schema
from chaidcart.ensemble.boosting.binning import Binning
from chaidcart.ensemble.boosting.coding import Codes
from chaidcart.ensemble.boosting.grower import Ledger, grow
from chaidcart.ensemble.boosting.losses import Loss
from chaidcart.ensemble.boosting.nodes import as_tree, new_entries
from chaidcart.ensemble.boosting.rows import keep_at_random, line_up
from chaidcart.ensemble.boosting.tasks import attend
from chaidcart.ensemble.boosting.team import helping
from chaidcart.ensemble.boosting.workspace import new_workspace
from chaidcart.tree.limits import Limits
from chaidcart.tree.tree import Stop, Tree

#: A larger tally would leave too few bits for the curvature.
_MAX_TALLY = 2**40

#: No block of rows has a descent this large unless the steps overshoot.
_DIVERGED = 1e150


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, resolved against its data."""

    loss: Loss
    limits: Limits
    learning_rate: float
    subsample: float
    #: The number of columns drawn for each split.
    n_offered: int
    l1: float
    l2: float
    gamma: float
    min_curvature: float

    def fill(self, plan: Any) -> None:
        """Copy into a `PLAN` what the kernels read."""
        for name in ("learning_rate", "n_offered", "l1", "l2", "gamma", "min_curvature"):
            plan[name] = getattr(self, name)
        plan["kind"], plan["n_scores"] = self.loss.kind, self.loss.n_scores


def tally_form(min_leaf: float, tally: float) -> tuple[int, int]:
    """The most that a row adds to the tally, and the bits that hold a tally this large."""
    if tally > _MAX_TALLY:
        raise ValueError(
            f"min_samples_leaf cannot be {min_leaf:,.0f} with frequencies that sum to more "
            f"than {_MAX_TALLY:,}. Lower it, or use min_child_weight."
        )
    return int(min(min_leaf, 2.0**60)), int(tally).bit_length()


def refuse_diverged(descent: float) -> None:
    if not descent < _DIVERGED:
        raise ValueError("Boosting diverged: its errors overflow. Lower learning_rate.")


class Booster:
    """Boosts one model on each of `samples`: the units it takes from every row, or None for all.

    Every row is scored by every model, whether or not it helps to grow the trees.
    """

    def __init__(
        self,
        data: Dataset,
        binning: Binning,
        codes: Codes,
        settings: Settings,
        samples: list[Array | None],
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.design, self.binning, self.settings, self.rng = data.design, binning, settings, rng
        self.samples, self.loss = samples, settings.loss
        self.y = self.loss.standardised(data.y)
        self._constant = data.y.min() == data.y.max()
        self._resampled = settings.subsample < 1 or samples[0] is not None
        frequency = data.design.units() if self._resampled else data.design.frequency
        self._work = work = new_workspace(
            *(binning.layout, codes, self.y, frequency, data.design.weight, settings.limits),
            *(self.loss.n_scores, len(samples), n_threads),
        )
        self._ledger = Ledger(
            new_entries(len(work.goes_right) + 4096),
            pending=np.empty(len(work.nodes), np.int64),
            free=np.empty(len(work.histograms), np.int64),
            random_state=rng.integers(2**64, size=1, dtype=np.uint64),
        )
        self._plan = plan = work.plan[0]
        settings.fill(plan)
        plan["n_growing"] = data.n_rows
        self._set_tally(settings.limits.min_leaf)
        self._scales = [(1.0, 1.0)] * len(work.scores)
        #: Models × scores × rows, on the loss's own scale.
        self.scores = work.scores.reshape(len(samples), self.loss.n_scores, data.n_rows)
        self.starts = [self.loss.start(self.y, self.design_of(s).mass()) for s in samples]
        self.scores[:] = np.array(self.starts)[:, :, None]

    def design_of(self, units: Array | None) -> Design:
        """The design in which each row gives this many units."""
        if units is None:
            return self.design
        return replace(self.design, frequency=units.astype(np.float64, copy=False))

    def _set_tally(self, min_leaf: float) -> None:
        """Rows count up to the leaf minimum only, which is all that it takes to enforce it."""
        if min_leaf > 1:
            tally = max(np.minimum(self.design_of(s).units(), min_leaf).sum() for s in self.samples)
            self._work.rule[["min_tally", "tally_bits"]] = tally_form(min_leaf, tally)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Put the helper threads to work for as long as the block runs."""
        with helping(self._work.board, lambda helper: attend(self._work, helper)):
            yield

    def advance(self, model: int = 0, schema: Schema | None = None) -> list[Tree]:
        """Add one round to a model. Given their schema, returns its trees: one for each score."""
        work, plan, trees = self._work, self._plan, []
        if self._resampled:
            self._draw(self.samples[model])
        drawn = self.design_of(work.frequency if self._resampled else None)
        plan["parameter"] = self.loss.parameter(self.y, self.scores[model], drawn)
        for k in range(self.loss.n_scores):
            if self._resampled:
                plan["n_growing"] = line_up(work.frequency, work.rows, work.spare)
            row = model * self.loss.n_scores + k
            plan["score_row"], plan["k"], plan["n_nodes"], plan["n_entries"] = row, k, 0, 0
            plan["descent_scale"], plan["curvature_scale"] = self._scales[row]
            self._grow()
            refuse_diverged(work.block_sizes[:, 0].max())
            descent, curvature = self._scales[row] = plan["descent_scale"], plan["curvature_scale"]
            if self._constant:
                work.nodes["stopped"][0] = Stop.PURE
            if schema is not None:
                nodes, gain_unit = work.nodes[: plan["n_nodes"]], curvature / descent / descent
                gain_unit *= self.loss.unit
                trees.append(as_tree(nodes, self._ledger.entries, self.binning, schema, gain_unit))
        return trees

    def _grow(self) -> None:
        threads.checkpoint()
        while not grow(self._work, self._ledger):
            threads.checkpoint()
            entries = self._ledger.entries
            if self._plan["n_entries"] + len(self._work.goes_right) > len(entries.code):
                larger = new_entries(2 * len(entries.code), entries)
                self._ledger = self._ledger._replace(entries=larger)

    def _draw(self, units: Array | None) -> None:
        """Choose the units that grow this round's trees."""
        design, share, drawn = self.design, self.settings.subsample, self._work.frequency
        drawn[:] = self.design_of(units).units()
        if share == 1:
            return
        if not design.is_grouped and drawn.max() == 1:
            count = int(drawn.sum())
            keep_at_random(drawn, count, max(1, round(share * count)), self._ledger.random_state)
        else:
            rows = np.flatnonzero(drawn)
            within = replace(design.take(rows), frequency=drawn[rows])
            drawn[rows] = resample(within, self.rng, share, replace=False)
