"""The figures that a picture of a tree shows, from a fitted tree or from a segmentation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.schema import Array, Target
from chaidcart.plot.sources import event_of, is_segmentation, tree_of
from chaidcart.segments.estimates import training_estimates
from chaidcart.segments.formats import estimate_format, outcome_text
from chaidcart.segments.table import event_position, measure_of, segment_table


@dataclass(frozen=True, eq=False)
class Findings:
    """Segment tables over the root and then the other nodes shown."""

    target: Target
    training: pd.DataFrame
    #: The held-out figures if there are any, or else `training` itself.
    reported: pd.DataFrame

    @classmethod
    def of(cls, source: Any, nodes: list[int], event: Any) -> "Findings":
        tree, listed = tree_of(source), np.union1d(0, nodes)
        event = event_of(source, event)
        training = segment_table(tree, training_estimates(tree), event, listed, rules=False)
        held_out = is_segmentation(source) and source.sample.held_n
        return cls(tree.schema.target, training, source.nodes.loc[listed] if held_out else training)

    @property
    def held_out(self) -> bool:
        return self.reported is not self.training

    @property
    def measure(self) -> str:
        return measure_of(self.training)

    @property
    def event(self) -> int:
        """The position of the event among the classes."""
        return event_position(self.target, self.training.attrs["event"], np.empty(0))

    @property
    def title(self) -> str:
        outcome = outcome_text(self.target, self.training.attrs["event"])
        return outcome if self.target.n_classes else outcome[0].upper() + outcome[1:]

    @cached_property
    def number(self) -> Callable[[float], str]:
        return estimate_format(self.reported)

    def interval(self, low: float, high: float) -> str:
        if math.isnan(low):
            return self.number(low)
        return f"{self.number(low).removesuffix('%')} to {self.number(high).removesuffix('%')}"

    def tick_texts(self, ticks: Array) -> list[str]:
        """Evenly spaced round numbers, each with as few decimals as all allow."""
        unit, ticks = ("%", 100 * ticks) if self.measure == "rate" else ("", ticks)
        step = float(f"{ticks[1] - ticks[0]:.3g}")
        decimals = len(np.format_float_positional(step).partition(".")[2])
        plain = decimals < 7 and np.abs(ticks).max() < 1e15
        return [f"{tick:z,.{decimals}f}{unit}" if plain else f"{tick:z.6g}{unit}" for tick in ticks]
