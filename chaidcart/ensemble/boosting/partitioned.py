"""Rounds of boosting on Dask. A pass counts a level of all the round's trees."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chaidcart.data.bins import Bins
from chaidcart.data.dataset import Dataset
from chaidcart.data.folds import compact
from chaidcart.data.schema import Array, Schema
from chaidcart.ensemble.boosting import passes
from chaidcart.ensemble.boosting.binning import Binning, level_bins
from chaidcart.ensemble.boosting.booster import Settings, refuse_diverged, tally_form
from chaidcart.ensemble.boosting.derivatives import HUBER, ROBUST
from chaidcart.ensemble.boosting.levelwise import LevelwiseGrower
from chaidcart.ensemble.boosting.location import huber_location, weighted_quantile
from chaidcart.ensemble.boosting.losses import Loss
from chaidcart.ensemble.boosting.passes import Binned, Digest
from chaidcart.ensemble.boosting.validation import Rounds, pooled_losses, step_of
from chaidcart.partitioned import sampling
from chaidcart.partitioned.data import PartitionedData
from chaidcart.partitioned.edges import exact_bins
from chaidcart.partitioned.packing import unpacked
from chaidcart.partitioned.partitions import Partitions, add_each
from chaidcart.tree.tree import Tree

#: The fewest bits that an average row's curvature may be rounded to.
_CURVATURE_BITS = 6


def scaled_loss(loss: Loss, data: PartitionedData) -> Loss:
    """`Loss.for_target`, from a digest of the target."""
    target = data.schema.target
    digest = data.parts.map(lambda p: passes.target_digest(loss, target, p.y, p.design)).reduce()
    return loss.for_target(digest.values, digest.mass, target)


class PartitionedTraining:
    """As `training.Training`. The `sets` to evaluate on may be partitioned or in memory."""

    def __init__(
        self, data: PartitionedData, sets: list[Any], settings: Settings, max_bins: int
    ) -> None:
        self.data, self.settings = data, settings
        self.sets = [Partitions([s]).kept() if isinstance(s, Dataset) else s.parts for s in sets]
        bins: dict[int, Bins] = exact_bins(data, max_bins, keep_few=True)
        columns = [bins.get(j) or level_bins(data.schema.columns[j]) for j in data.schema.usable]
        self.binning = Binning.of(data.schema, columns)
        self.parts = data.parts.map(partial(passes.bin_part, self.binning, settings.loss)).kept()

    def booster(self, rng: np.random.Generator) -> "PartitionedBooster":
        return PartitionedBooster(self, self.parts, rng)

    def evaluated_rounds(self, booster: Any, schema: Schema, trees: list[Tree]) -> Rounds:
        loss, parameter = self.settings.loss, booster.parameter(booster.parts)
        scores = [rows.map(partial(_constant, booster.starts[0])) for rows in self.sets]
        targets = [rows.map(lambda p: replace(p, y=loss.standardised(p.y))) for rows in self.sets]

        def next_round() -> dict[str, float]:
            trees.extend(added := booster.advance(0, schema))
            losses = {"train": _loss(loss, parameter, booster.parts, booster.scores)[0]}
            for i, rows in enumerate(self.sets):
                scores[i] = rows.map(partial(_with_step, added), scores[i]).kept()
                losses[f"eval_{i}"] = _loss(loss, parameter, targets[i], scores[i])[0]
            return losses

        return next_round

    def cross_validated_rounds(
        self, cv: int, rng: np.random.Generator
    ) -> tuple[AbstractContextManager[None], Rounds]:
        data, loss, folds = self.data, self.settings.loss, []
        for held in sampling.held_out_folds(data, cv, rng):
            if 0 < held.map(np.sum).reduce() < data.n_units:
                training = self.parts.map(_with_units, sampling.remainder(data, held))
                folds.append(
                    (PartitionedBooster(self, training, rng), self.parts.map(_with_units, held))
                )
        if not folds:
            raise ValueError("cv gives no fold with both training and held-out rows.")
        parameter = folds[0][0].parameter(self.parts)

        def next_round() -> dict[str, float]:
            figures = []
            for booster, held in folds:
                booster.advance()
                training = _loss(loss, parameter, booster.parts, booster.scores)[0]
                figures.append((training, *_loss(loss, parameter, held, booster.scores)))
            return pooled_losses(*np.array(figures).T)

        return nullcontext(), next_round


class PartitionedBooster:
    """Boosts one model on `parts`. Rows without units are scored too."""

    def __init__(
        self, training: PartitionedTraining, parts: Partitions, rng: np.random.Generator
    ) -> None:
        data, self.settings, self.parts, self.rng = training.data, training.settings, parts, rng
        self.layout, self.loss = training.binning.layout, training.settings.loss
        loss, target, least = self.loss, data.schema.target, self.settings.limits.min_leaf
        digest = parts.map(lambda p: passes.target_digest(loss, target, p.y, p.design)).reduce()
        self.starts = [loss.start(*digest)]
        self.scores = parts.map(partial(_constant, self.starts[0]))
        tally = _tally(data, least)
        state = rng.integers(2**64, size=1, dtype=np.uint64)
        self._growers = [
            LevelwiseGrower(k, training.binning, self.settings, tally, state)
            for k in range(loss.n_scores)
        ]

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def parameter(self, parts: Partitions) -> float:
        """`Loss.parameter`. Only Huber's threshold depends on the rows."""
        distances = Digest(np.empty(0), np.empty(0))
        if self.loss.kind == HUBER:
            distances = parts.map(_distances, self.scores).reduce()
        return self.loss.parameter_from(*distances)

    def advance(self, model: int = 0, schema: Schema | None = None) -> list[Tree]:
        """As `Booster.advance`, of the only model."""
        drawn, growers = self._draw(), self._growers
        parameter = float(self.parameter(drawn))
        for grower in growers:
            grower.begin()
        while asked := [request for grower in growers if (request := grower.request())]:
            counting = partial(passes.count, self.layout, self.loss, parameter, asked)
            answers = drawn.map(counting, self.scores).reduce(add_each)
            for i, request in enumerate(asked):
                refuse_diverged(answers[3 * i][0])
                growers[request.k].take(*answers[3 * i : 3 * i + 3])

        leaves, robust = [grower.pruned_leaves() for grower in growers], self.loss.kind in ROBUST
        shapes = [(grower.steps(), own) for grower, own in zip(growers, leaves, strict=True)]
        weighing = partial(passes.weigh_leaves, shapes, robust)
        answers, valued = iter(drawn.map(weighing, self.scores).reduce(add_each)), []
        locate = huber_location if self.loss.kind == HUBER else weighted_quantile
        for grower, own in zip(growers, leaves, strict=True):
            sizes = next(answers)
            steps = [locate(*map(np.array, next(answers)), parameter) for _ in own if robust]
            values = grower.value_leaves(own, sizes, steps)
            valued.append((grower.steps(), values))
        self.scores = self.parts.map(partial(passes.updated_scores, valued), self.scores).kept()
        return [] if schema is None else [g.tree(schema, self.loss.unit) for g in growers]

    def _draw(self) -> Partitions:
        """The partitions with the units that grow this round's trees, of which there are some."""
        while self.settings.subsample < 1:
            draw = partial(_subsample, self.settings.subsample, sampling.new_seed(self.rng))
            units = self.parts.map(draw, range(len(self.parts))).kept()
            if units.map(np.any).reduce():
                return self.parts.map(_with_units, units)
        return self.parts


def _tally(data: PartitionedData, min_leaf: float) -> tuple[int, int]:
    """The tally of rows shares an integer with the curvature, and must leave it some digits."""
    if min_leaf <= 1:
        return 0, 0
    least, bits = tally_form(min_leaf, min(data.n_units, data.n_rows * min_leaf))
    if 61 - bits - np.log2(data.n_rows) < _CURVATURE_BITS:
        raise ValueError(
            f"Boosting cannot count {data.n_rows:,} rows against min_samples_leaf without losing "
            "precision. Leave it at 1, and use min_child_weight."
        )
    return least, bits


def _constant(start: Array, part: Binned | Dataset) -> Array:
    return np.repeat(start[:, None], len(part.y), axis=1)


def _with_units(part: Binned, units: Array) -> Binned:
    return part._replace(design=replace(part.design, frequency=units.astype(np.float64)))


def _subsample(share: float, seed: int, part: Binned, number: int) -> Array:
    return compact(sampling.subsample(part.design, share, seed, number))


def _distances(part: Binned, scores: Array) -> Digest:
    mass = part.design.mass()
    return Digest.of(np.abs(part.y - scores[0])[mass > 0], mass[mass > 0])


def _with_step(trees: list[Tree], part: Dataset, scores: Array) -> Array:
    used = {j for tree in trees for j in tree.splits.variable.tolist()}
    return scores + step_of(trees).total(unpacked(part, used)).T


def _loss(
    loss: Loss, parameter: float, parts: Partitions, scores: Partitions
) -> tuple[float, float]:
    """The mean loss of these rows, and their weight."""

    def sums(part: Binned, scores: Array) -> Array:
        mass = part.design.mass()
        return np.array(
            [np.einsum("i,i", loss.by_row(part.y, scores, parameter), mass), mass.sum()]
        )

    total, mass = parts.map(sums, scores).reduce()
    return float(total / mass), float(mass)
