"""How a segment's figures are written, in text, pictures and the report alike."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from chaidcart.data.schema import Target
from chaidcart.tree.gain import TIE
from chaidcart.tree.rules import level_text, printable

NO_FIGURE = "–"


def formatter(spec: str) -> Callable[[float], str]:
    return lambda number: NO_FIGURE if math.isnan(number) else format(number, spec)


def _rate_decimals(table: pd.DataFrame) -> int:
    """Rates that all lie near 0% or 100% need more. If they lie on it, their intervals decide."""
    reach = min(table["rate"].max(), 1 - table["rate"].min())
    if reach < TIE:
        reach = min(table["ci_high"].max(), 1 - table["ci_low"].min())
    return 1 + sum(TIE < reach < limit for limit in (2e-2, 2e-3, 2e-4, 2e-5))


def estimate_format(table: pd.DataFrame) -> Callable[[float], str]:
    """How to write a table's rates or means: with digits enough to tell its segments apart."""
    if "rate" in table:
        return formatter(f".{_rate_decimals(table)}%")
    values = table["mean"].dropna()
    scale = values.max() - values.min() or table["se"].fillna(0).max() or values.abs().max() or 1
    decimals = 2 - math.floor(math.log10(scale))
    return formatter(f"z,.{max(decimals, 0)}f" if decimals < 9 else ".4g")


def outcome_text(target: Target, event: Any) -> str:
    """What is estimated: "vote = Dole" or "mean income"."""
    title = printable(target.title)
    return f"mean {title}" if event is None else f"{title} = {level_text(event)}"
