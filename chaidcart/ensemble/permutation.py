"""Permutation importance (Breiman 2001, Random Forests, section 10)."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from chaidcart import threads
from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.ensemble.loss import losses
from chaidcart.ensemble.predictor import MemberSum
from chaidcart.stats.survey import sample_mean


class Trial(NamedTuple):
    """One shuffle of each variable: who predicts, on which rows, and with what seed."""

    members: MemberSum
    rows: Array
    seed: int


def permutation_table(
    data: Dataset,
    used: Array,
    trials: Iterable[Trial],
    decide: Callable[[Array], Array],
    n_threads: int,
) -> pd.DataFrame:
    """By variable, the mean over rows of their mean rise in loss, and its standard error.

    `decide` turns totals into class codes or numbers. `used` holds every trial's variables.
    """
    rises, tried = np.zeros((len(used), data.n_rows)), np.zeros(data.n_rows)
    with threads.Pool(n_threads) as pool:
        for variables, rows, rise in pool.stream(lambda trial: _run(trial, data, decide), trials):
            for slot, values in zip(np.searchsorted(used, variables), rise, strict=True):
                rises[slot, rows] += values
            tried[rows] += 1
    judged = np.flatnonzero(tried)
    if not len(judged):
        raise ValueError("No row is out of bag: every member was fitted on all of them.")
    design = data.design.take(judged)
    table = np.zeros((len(data.schema.columns), 2))
    for j, rise in zip(used, rises, strict=True):
        table[j] = _mean_and_error(rise[judged] / tried[judged], design)
    index = pd.Index(data.schema.names, name="variable")
    frame = pd.DataFrame(table, index, ["importance", "se"])
    frame.attrs["labels"] = {column.name: column.title for column in data.schema.columns}
    return frame.sort_values("importance", ascending=False, kind="stable")


def _run(
    trial: Trial, data: Dataset, decide: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """The trial's variables and rows, and each row's rise in loss under each variable's shuffle.

    The rows are put in random order, so a shuffle within a block draws on all of them.
    """
    members, rng = trial.members, np.random.default_rng(trial.seed)
    rows = rng.permutation(trial.rows)
    data = data.take(rows)
    mass, rise = data.design.mass(), np.empty((len(members.used), len(rows)))

    def loss(block: Array, y: Array) -> Array:
        return losses(decide(members.block_total(block)), y)

    for span, block in members.blocks(data):
        before, donors = loss(block, data.y[span]), _donors(mass[span], rng)
        for slot, values in enumerate(block):
            own = values.copy()
            values[:] = own[donors]
            rise[slot, span] = loss(block, data.y[span]) - before
            values[:] = own
    return members.used, rows, rise


def _donors(mass: Array, rng: np.random.Generator) -> Array:
    """The row that each takes its value from: a permutation, or else a draw by weight."""
    if mass.min() == mass.max():
        return rng.permutation(len(mass))
    return rng.choice(len(mass), len(mass), p=mass / mass.sum())


def _mean_and_error(values: Array, design: Design) -> tuple[float, float]:
    """A mean, and its standard error under the design."""
    scale = np.abs(values).max() or 1.0  # squared errors would overflow when squared again
    estimate = sample_mean(values / scale, *design.parts)
    return scale * estimate.mean[0, 0], scale * estimate.se[0, 0]
