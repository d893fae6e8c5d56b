"""Taking segments best first: the gains by percentile, and a selection of the best."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.schema import Array
from chaidcart.data.table import is_dask
from chaidcart.segments.formats import estimate_format, formatter
from chaidcart.segments.table import measure_of
from chaidcart.tree.gain import TIE
from chaidcart.tree.text import share_text


def gains_table(table: pd.DataFrame, step: float = 10) -> pd.DataFrame:
    """What each `step` per cent of the population yields, in the order of a segment table.

    A segment that straddles a percentile is divided in proportion.
    """
    if not 0.01 <= step <= 100:
        raise ValueError(f"step is a percentage from 0.01 to 100, but it is {step!r}.")
    name = measure_of(table)
    percentiles = np.append(np.arange(1, np.ceil(100 / step - TIE), dtype=int) * step, 100)
    reach = np.append(0, percentiles / 100)
    share, value = table["share"].to_numpy(), table[name].fillna(0).to_numpy()
    total = np.interp(reach, np.append(0, share.cumsum()), np.append(0, (share * value).cumsum()))
    within, cumulative = np.diff(total) / np.diff(reach), total[1:] / reach[1:]
    overall = total[-1] or np.nan
    gains = pd.DataFrame(
        {
            name: within,
            "lift": within / overall,
            f"cumulative_{name}": cumulative,
            "cumulative_lift": cumulative / overall,
            "cumulative_event_share": total[1:] / overall,
        },
        index=pd.Index(percentiles, name="percentile"),
    )
    gains.attrs = dict(table.attrs)
    return gains


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The best segments, as rules and as a mask over rows.

    Attributes
    ----------
    table : DataFrame
        Their rows of the segment table.
    """

    table: pd.DataFrame
    _apply: Callable[[Any], Array] = field(repr=False)

    @property
    def segments(self) -> list[int]:
        """Their node ids."""
        return self.table.index.tolist()

    @property
    def rules(self) -> list[str]:
        """Their rules. A row is selected if it meets any one."""
        return self.table["rule"].tolist()

    @property
    def share(self) -> float:
        """Their share of the population."""
        return float(self.table["share"].sum())

    @property
    def event_share(self) -> float:
        """Their share of the events, or of a numeric target's total."""
        return float(self.table["event_share"].sum())

    @property
    def rate(self) -> float:
        """Their rate or mean, taken together."""
        known = self.table.dropna(subset=(name := measure_of(self.table)))
        return float(np.average(known[name], weights=known["share"])) if len(known) else np.nan

    def mask(self, X: Any) -> Array:
        """Whether each row of `X` falls in a selected segment."""
        leaves: Any = self._apply(X)
        return leaves.isin(self.segments) if is_dask(leaves) else np.isin(leaves, self.table.index)

    def __repr__(self) -> str:
        if self.table.empty:
            return "No segment is selected."
        name = measure_of(self.table)
        number = estimate_format(self.table) if name == "rate" else formatter(",.6g")
        heading = f"{share_text(self.share)} of the population, {name} {number(self.rate)}:"
        rules = [f"[{leaf}] {rule}" for leaf, rule in self.table["rule"].items()]
        return "\n".join([heading, *rules])


def select(
    table: pd.DataFrame,
    merit: pd.Series,
    apply: Callable[[Any], Array],
    share: float | None,
    rate: float | None,
) -> Selection:
    """The leading segments that fit within `share` and whose `merit` is at least `rate`."""
    if share is None and rate is None:
        raise ValueError("Give share (the most of the population to take), rate, or both.")
    for name, value in {"share": share, "rate": rate if "rate" in table else None}.items():
        if value is not None and not 0 <= value <= 1:
            raise ValueError(f"{name} is a proportion from 0 to 1, but it is {value!r}.")
    chosen = merit.notna()
    if share is not None:
        chosen &= table["cumulative_share"] <= share * (1 + TIE)
    if rate is not None:
        chosen &= merit >= rate - TIE * min(abs(rate), merit.max() - merit.min())
    return Selection(table[chosen], apply)
