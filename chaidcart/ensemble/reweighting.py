"""The weights that AdaBoost gives its rows, worked on in blocks that threads share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.threads import Pool, even_slices

#: The least weight of a row, relative to the mean: however well it has fared, it can recover.
_LIGHTEST = 1e-12

#: The blocks, and so the sums, are the same for any number of threads.
_BLOCK_ROWS = 65_536


class RowWeights:
    """Each unit's weight, with mean 1. `lighten` changes `values` in place."""

    def __init__(self, design: Design, pool: Pool) -> None:
        self.design, self.pool = design, pool
        self.values = np.ones(design.n_rows) if design.weight is None else design.weight.copy()
        self.blocks = even_slices(design.n_rows, math.ceil(design.n_rows / _BLOCK_ROWS))

    def mean(self, loss: Array) -> float:
        def sums(block: slice) -> tuple[float, float]:
            mass = self._mass(block)
            return (mass * loss[block]).sum(), mass.sum()

        total, weight = map(sum, zip(*self._each(sums), strict=True))
        return float(total / weight)

    def lighten(self, loss: Array, say: float) -> None:
        """Multiply the weights by exp(say × loss), and restore their mean."""
        worst = max(self._each(lambda block: loss[block].max()))

        def multiply(block: slice) -> float:
            self.values[block] *= np.exp((loss[block] - worst) * say)
            return self._mass(block).sum()

        scale = self.design.n_units / sum(self._each(multiply))
        own = self.values
        self._each(lambda block: np.maximum(own[block] * scale, _LIGHTEST, out=own[block]))

    def _mass(self, block: slice) -> Array:
        units = self.design.frequency
        return self.values[block] if units is None else self.values[block] * units[block]

    def _each(self, task: Callable[[slice], Any]) -> list[Any]:
        return self.pool.map_in_runs(task, self.blocks)
