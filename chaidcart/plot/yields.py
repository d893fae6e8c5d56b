"""Gains and lift charts."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from chaidcart.data.schema import Array
from chaidcart.plot.frame import chart, label_axes, legend
from chaidcart.plot.sources import event_of, is_segmentation, model_of, tree_of
from chaidcart.plot.style import CURVES, MUTED
from chaidcart.segments.estimates import training_estimates
from chaidcart.segments.formats import outcome_text
from chaidcart.segments.gains import gains_table
from chaidcart.segments.table import segment_table

#: Percentiles between the points of a curve: fine enough to show each segment's corner.
_STEP = 0.25


class _Gains(NamedTuple):
    outcome: str
    numeric: bool
    tables: dict[str, pd.DataFrame]


def has_shares(gains: pd.DataFrame) -> bool:
    """Shares of a total, and multiples of it, mean nothing where some means are negative."""
    return "rate" in gains or bool((gains["mean"] >= 0).all())


def gains(model: Any, X: Any = None, y: Any = None, ax: Axes | None = None, **rows: Any) -> Axes:
    """Draw the share of all events reached by taking segments best first.

    Parameters
    ----------
    model : fitted tree, or Segmentation
        A segmentation shows its held-out rows beside its training rows.
    X, y : optional
        New rows to show beside the training rows. Segments keep their training order.
    ax : Axes, optional
    **rows
        `event`, and the design of `X`, as for `segments`.
    """
    found = _gains(model, X, y, rows)
    if not all(map(has_shares, found.tables.values())):
        raise ValueError("Some segments have a negative mean, so there are no gains. Draw lift.")
    ax = _draw(ax, found, "cumulative_event_share", chance=[0, 1])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    reached = "Share of the total reached" if found.numeric else "Share of events reached"
    return _finish(ax, f"Gains: {found.outcome}", reached)


def lift(model: Any, X: Any = None, y: Any = None, ax: Axes | None = None, **rows: Any) -> Axes:
    """Draw the rate or mean of the best segments together, as a multiple of the overall one.

    Where some means are negative it draws the mean itself. The parameters are those of `gains`.
    """
    found = _gains(model, X, y, rows)
    if not all(map(has_shares, found.tables.values())):
        overall = next(iter(found.tables.values())).attrs["overall"]
        ax = _draw(ax, found, "cumulative_mean", chance=[overall, overall])
        return _finish(ax, f"Lift: {found.outcome}", "Cumulative mean")
    ax = _draw(ax, found, "cumulative_lift", chance=[1, 1])
    return _finish(ax, f"Lift: {found.outcome}", "Cumulative lift")


def _gains(source: Any, X: Any, y: Any, rows: dict[str, Any]) -> _Gains:
    tree, model, event = (
        tree_of(source),
        model_of(source),
        event_of(source, rows.pop("event", None)),
    )
    training = segment_table(tree, training_estimates(tree), event, rules=False)
    tables = {}
    if X is not None or y is not None or rows:
        tables["New rows"] = model.gains(X, y, step=_STEP, event=event, **rows)
    elif is_segmentation(source) and source.sample.held_n:
        tables["Held-out"] = source.gains(_STEP)
    tables["Training"] = gains_table(training, _STEP)
    target = tree.schema.target
    return _Gains(outcome_text(target, training.attrs["event"]), not target.n_classes, tables)


def _draw(ax: Axes | None, found: _Gains, column: str, chance: list[float]) -> Axes:
    ax = chart(ax, 4.8, 4.0)
    for order, (name, table) in enumerate(found.tables.items()):
        values: Array = table[column].to_numpy()
        start = values[0] if chance[0] == chance[1] else 0.0
        curve = np.append(0, table.index / 100), np.append(start, values)
        ax.plot(*curve, label=name, linewidth=1.8, zorder=4 - order, **CURVES[order])
    ax.plot([0, 1], chance, label="At random", color=MUTED, linewidth=0.9, linestyle=":")
    ax.set_xlim(0, 1)
    if ax.dataLim.ymin >= 0:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _finish(ax: Axes, title: str, y_label: str) -> Axes:
    label_axes(ax, title, "Share of the population, best segments first", y_label)
    legend(ax)
    return ax
