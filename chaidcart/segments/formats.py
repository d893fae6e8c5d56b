"""How a segment's figures are written, in text, pictures and the report alike."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from chaidcart.data.schema import Target
from chaidcart.segments.table import measure_of
from chaidcart.tree.rules import level_text, printable

NO_FIGURE = "–"


def formatter(spec: str) -> Callable[[float], str]:
    return lambda number: NO_FIGURE if math.isnan(number) else format(number, spec)


def estimate_format(table: pd.DataFrame) -> Callable[[float], str]:
    """How to write a table's rates or means: with digits enough to tell its segments apart."""
    values = table[measure_of(table)].dropna()
    if "rate" in table:
        return formatter(
            ".1%" if values.max() >= 0.02 else ".2%" if values.max() >= 0.002 else ".4%"
        )
    scale = values.max() - values.min() or table["se"].fillna(0).max() or values.abs().max() or 1
    decimals = 2 - math.floor(math.log10(scale))
    return formatter(f",.{max(decimals, 0)}f" if decimals < 9 else ".4g")


def outcome_text(target: Target, event: Any) -> str:
    """What is estimated: "vote = Dole" or "mean income"."""
    title = printable(target.title)
    return f"mean {title}" if event is None else f"{title} = {level_text(event)}"
