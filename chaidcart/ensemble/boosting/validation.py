"""Boosting round by round while watching the loss on rows that did not grow the trees."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.dataset import Dataset
from chaidcart.data.folds import compact
from chaidcart.data.schema import Array, Schema
from chaidcart.ensemble.boosting.booster import Booster
from chaidcart.ensemble.predictor import TreeSum
from chaidcart.ensemble.progress import Progress
from chaidcart.tree.gain import beats
from chaidcart.tree.tree import Tree

#: Adds a round, and gives the losses after it by name.
Rounds = Callable[[], dict[str, float]]


class Curve:
    """Losses by round. The one named `watched` chooses the best round."""

    def __init__(self, watched: str) -> None:
        self.watched, self.best_round = watched, 0
        self._rounds: list[dict[str, float]] = []

    @property
    def best_loss(self) -> float:
        return self._rounds[self.best_round - 1][self.watched]

    def follow(
        self,
        next_round: Rounds,
        n_rounds: int,
        patience: int | None,
        progress: Progress,
    ) -> None:
        """Run rounds until `patience` of them in a row have not lowered the watched loss."""
        for number in range(1, n_rounds + 1):
            self._rounds.append(losses := next_round())
            if number == 1 or beats(-losses[self.watched], -self.best_loss):
                self.best_round = number
            progress.advance(f"{self.watched} loss {losses[self.watched]:.5g}")
            if patience is not None and number - self.best_round >= patience:
                break

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._rounds, pd.RangeIndex(1, len(self._rounds) + 1, name="round"))


def read_eval_set(eval_set: Any, read: Callable[..., Any]) -> list[Any]:
    """Code each (X, y) or (X, y, sample_weight) of the list."""
    if eval_set is None:
        return []
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(part, list | tuple) and len(part) in (2, 3) for part in eval_set
    ):
        raise ValueError("eval_set must be a list of (X, y) or (X, y, sample_weight) tuples.")
    sets = []
    for i, part in enumerate(eval_set):
        try:
            sets.append(read(*part))
        except ValueError as error:
            raise ValueError(f"In eval_set[{i}]: {error}") from None
        if not sets[-1].n_rows:
            raise ValueError(f"eval_set[{i}] has no rows.")
    return sets


def _mean(losses: Array, mass: Array) -> float:
    return float(np.einsum("i,i", losses, mass) / mass.sum())


def _first_parameter(booster: Booster) -> float:
    """Huber's threshold shrinks as rounds pass. Losses compare only if judged at a fixed one."""
    return booster.loss.parameter(booster.y, booster.scores[0], booster.design)


def step_of(trees: list[Tree]) -> TreeSum:
    """What one round's trees add to the scores."""
    return TreeSum(trees, np.zeros(len(trees)), columns=np.arange(len(trees)))


def evaluated_rounds(
    booster: Booster, schema: Schema, sets: list[Dataset], trees: list[Tree]
) -> Rounds:
    """A function that adds a round to `trees`, and gives the training loss and that of each set."""
    loss, parameter = booster.loss, _first_parameter(booster)
    targets = [booster.y, *(loss.standardised(rows.y) for rows in sets)]
    masses = [booster.design.mass(), *(rows.design.mass() for rows in sets)]
    scores = [
        booster.scores[0],
        *(np.repeat(booster.starts[0][:, None], s.n_rows, 1) for s in sets),
    ]
    names = ["train", *(f"eval_{i}" for i in range(len(sets)))]

    def next_round() -> dict[str, float]:
        trees.extend(added := booster.advance(0, schema))
        step = step_of(added)
        for rows, score in zip(sets, scores[1:], strict=True):
            score += step.total(rows).T
        return {
            name: _mean(loss.by_row(y, score, parameter), mass)
            for name, y, score, mass in zip(names, targets, scores, masses, strict=True)
        }

    return next_round


def compact_folds(
    folds: Iterable[tuple[Array, Array]],
) -> tuple[list[Array | None], list[tuple[Array, Array]]]:
    """Each fold's training units, and its held-out rows with their units."""
    samples: list[Array | None] = []
    held_out = []
    for training, held in folds:
        if (rows := np.flatnonzero(held)).size and training.any():
            samples.append(compact(training))
            held_out.append((rows, held[rows].astype(np.float64)))
    if not samples:
        raise ValueError(
            "cv gives no fold with both training and held-out rows (1 sample is too few)."
        )
    return samples, held_out


def cross_validated_rounds(booster: Booster, held_out: list[tuple[Array, Array]]) -> Rounds:
    """A function that adds a round on every fold, and gives the losses pooled over the folds."""
    parameter, weight = _first_parameter(booster), booster.design.weight
    masses = [units if weight is None else units * weight[rows] for rows, units in held_out]
    sizes = np.array([mass.sum() for mass in masses])

    def next_round() -> dict[str, float]:
        training, held = np.empty((2, len(held_out)))
        for fold, (rows, _) in enumerate(held_out):
            booster.advance(fold)
            losses = booster.loss.by_row(booster.y, booster.scores[fold], parameter)
            training[fold] = _mean(losses, booster.design_of(booster.samples[fold]).mass())
            held[fold] = _mean(losses[rows], masses[fold])
        return pooled_losses(training, held, sizes)

    return next_round


def pooled_losses(training: Array, held: Array, sizes: Array) -> dict[str, float]:
    """From each fold's training loss, held-out loss and held-out weight."""
    pooled = _mean(held, sizes)
    scale = np.abs(held - pooled).max() or 1.0  # squares of squared errors could overflow
    spread = scale * np.sqrt(_mean(((held - pooled) / scale) ** 2, sizes))
    se = spread / np.sqrt(len(held) - 1) if len(held) > 1 else np.nan
    return {"cv_train": training.mean(), "cv": pooled, "cv_se": se}
