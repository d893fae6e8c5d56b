"""The weights that AdaBoost gives its rows, worked on in blocks that threads share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.jit import amount, lean
from chaidcart.machine import add_in_any_order
from chaidcart.threads import Pool, fixed_blocks

#: The least weight of a row, relative to the mean: however well it has fared, it can recover.
_LIGHTEST = 1e-12


@lean
def _sums(weights: Array, units: Array, loss: Array) -> tuple[float, float]:
    """The rows' weighted loss, and their whole weight. Empty `units` stand for ones."""
    total = weight = 0.0
    for i in range(len(weights)):
        mass = weights[i] * amount(units, i)
        total, weight = add_in_any_order(total, mass * loss[i]), add_in_any_order(weight, mass)
    return total, weight


@lean
def _multiply(weights: Array, units: Array, factors: Array) -> float:
    """Returns the rows' new whole weight."""
    weight = 0.0
    for i in range(len(weights)):
        weights[i] *= factors[i]
        weight = add_in_any_order(weight, weights[i] * amount(units, i))
    return weight


@lean
def _rescale(weights: Array, scale: float) -> None:
    for i in range(len(weights)):
        weights[i] = max(weights[i] * scale, _LIGHTEST)


class Losses(NamedTuple):
    by_row: Array
    mean: float
    greatest: float


class RowWeights:
    """Each unit's weight, with mean 1. `lighten` changes `values` in place."""

    def __init__(self, design: Design, pool: Pool) -> None:
        self.design, self.pool = design, pool
        self.values = np.ones(design.n_rows) if design.weight is None else design.weight.copy()
        self.blocks = fixed_blocks(design.n_rows)
        self._units = np.empty(0) if design.frequency is None else design.frequency

    def weigh(self, misses: Array, to_losses: Callable[[Array], None]) -> Losses:
        """Turn the rows' misses into losses, in place."""

        def add(block: slice) -> tuple[float, float, float]:
            to_losses(loss := misses[block])
            return *_sums(self.values[block], self._units[block], loss), loss.max()

        totals, weights, greatest = zip(*self._each(add), strict=True)
        return Losses(misses, sum(totals) / sum(weights), max(greatest))

    def lighten(self, losses: Losses, say: float) -> None:
        """Multiply the weights by exp(say × loss), and restore their mean."""

        def multiply(block: slice) -> float:
            factors = np.exp((losses.by_row[block] - losses.greatest) * say)
            return _multiply(self.values[block], self._units[block], factors)

        scale = self.design.n_units / sum(self._each(multiply))
        self._each(lambda block: _rescale(self.values[block], scale))

    def _each(self, task: Callable[[slice], Any]) -> list[Any]:
        return self.pool.map(task, self.blocks)
