"""Charts with a row for each variable: importance, and the candidates at a node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from chaidcart.data.schema import Array
from chaidcart.plot.frame import chart, label_axes, legend, size_of
from chaidcart.plot.lettering import Label
from chaidcart.plot.outline import conditions_at
from chaidcart.plot.rivals import Rivals
from chaidcart.plot.sources import model_of, tree_of
from chaidcart.plot.style import BLUE, BODY, INK, LITERAL, MUTED, SMALL, STEEL
from chaidcart.tree.rules import printable
from chaidcart.tree.text import p_text
from chaidcart.tree.tree import Tree

_MOST_ROWS = 20

_MEASURES = {
    "average_reduction": "Average reduction in error per split",
    "total_reduction": "Total reduction in error",
    "splits": "Splits",
    "importance": "Rise in error when shuffled, ± 1 standard error",
}


def importance(
    model: Any, ax: Axes | None = None, *, measure: str | None = None, top: int | None = _MOST_ROWS
) -> Axes:
    """Draw the variables' importance, largest first.

    Parameters
    ----------
    model : fitted estimator, Segmentation or DataFrame
        The table is that of `importance()` or `permutation_importance()`.
    ax : Axes, optional
    measure : "average_reduction", "total_reduction" or "splits", optional
        By default that of `feature_importances_`: the total for a tree, else the average.
    top : int or None
        The most variables shown.
    """
    if isinstance(model, pd.DataFrame):
        table, titles = model, model.attrs.get("labels", {})
        measure = measure or table.columns[0]
    else:
        model = model_of(model)
        table, titles = model.importance(), {c.name: c.title for c in model.schema_.columns}
        measure = measure or ("total_reduction" if hasattr(model, "tree_") else "average_reduction")
    if measure not in (known := [name for name in _MEASURES if name in table]):
        raise ValueError(f"measure must be one of {known}, not {measure!r}.")
    shown = _top(table.sort_values(measure, ascending=False, kind="stable"), top)
    names = [printable(str(titles.get(name, name))) for name in shown.index]
    ax = _rows(ax, names, [_figure_text(value) for value in shown[measure]])
    error = {"xerr": shown["se"], "ecolor": INK} if "se" in shown else {}
    ax.barh(range(len(shown)), shown[measure], 0.62, color=STEEL if error else BLUE, **error)
    ax.set_xlim(left=None if error else 0)
    label_axes(ax, "Variable importance" + _part(shown, table), _MEASURES[measure])
    ax.yaxis.grid(False)
    return ax


def candidates(
    model: Any,
    node: int = 0,
    ax: Axes | None = None,
    *,
    X: Any = None,
    y: Any = None,
    top: int | None = _MOST_ROWS,
    **design: Any,
) -> Axes:
    """Draw the score of the best split that each variable offered at a node, or of all its splits.

    Parameters
    ----------
    model : fitted tree, or Segmentation
        CHAID's score is the adjusted p-value, shown against `alpha_split`; CART's, the improvement.
    node : int
    ax : Axes, optional
    X, y : optional
        The training rows. With them every two-way cut and grouping gets a tick, and p-values are
        unadjusted. Past 200 cuts CART's are thinned, and past 10 levels each is tried alone.
    top : int or None
        The most variables shown.
    **design
        `sample_weight`, `frequency`, `strata` and `cluster`, as they were given to `fit`.
    """
    tree, model = tree_of(model), model_of(model)
    table = model.candidates(node)
    if table.empty:
        why = model.nodes().loc[node, "stopped"]
        raise ValueError(f"Node {node} has no candidates: it was not searched ({why}).")
    shown, tested = _top(table, top), "log10_p_adjusted" in table
    scores = -shown["log10_p_adjusted"] if tested else shown["improvement"]
    merits = [f"p = {p_text(-score)}" if tested else _figure_text(score) for score in scores]
    chosen = shown.index.isin([tree.schema.names[s.variable] for s in tree.splits.at(node)[:1]])
    names, splits = _offers(tree, node, shown.index)
    keys: dict[str, Any] = {"Chosen variable": Patch(color=BLUE)} if chosen.any() else {}
    if X is None and y is None and not design:
        ax, measure = _rows(ax, names, merits, splits), "−log₁₀ of the adjusted p-value"
        ax.barh(
            range(len(shown)), _finite(scores, scores), 0.62, color=np.where(chosen, BLUE, STEEL)
        )
        if tested and 0 < model.alpha_split < 1:
            alpha = model.alpha_split
            keys[f"p = {alpha:g}"] = ax.axvline(-np.log10(alpha), color=INK, lw=0.9, ls=(0, (4, 2)))
    else:
        every = list(map(Rivals(model, node, X, y, design).scores, shown.index))
        merits = [f"adjusted {merit}" if tested else merit for merit in merits]
        ax, measure = _rows(ax, names, merits, splits), "−log₁₀ of each candidate's raw p-value"
        for row, found in enumerate(every):
            ticks = _finite(found, np.concatenate(every))
            colour, stroke = (BLUE, 1.6) if chosen[row] else (MUTED, 0.8)
            ax.vlines(ticks, row - 0.3, row + 0.3, colour, linewidth=stroke, clip_on=False)
    ax.set_xlim(left=0)
    title = f"Candidate splits at node {node}{_part(shown, table)}"
    label_axes(ax, title, measure if tested else "Improvement")
    ax.yaxis.grid(False)
    legend(ax, keys)
    return ax


def _offers(tree: Tree, node: int, names: pd.Index) -> tuple[list[str], list[str]]:
    """The title of each variable, and the split that it offered."""
    assert tree.candidates is not None
    offered = {tree.schema.names[split.variable]: split for split in tree.candidates.at(node)}
    splits = [conditions_at(tree, node, offered[name]) for name in names]
    return (
        [printable(branches[0].column.title) for branches in splits],
        [" | ".join(c.text(named=False, max_levels=3) for c in branches) for branches in splits],
    )


def _finite(scores: Any, among: Any) -> Array:
    """A perfect split has p = 0. Its score is drawn a little beyond all the others."""
    return np.nan_to_num(scores, posinf=1.1 * np.max([0, *among[np.isfinite(among)]]) + 10)


def _rows(ax: Axes | None, titles: Sequence[str], *columns: Sequence[str]) -> Axes:
    """Axes with a title to the left of each row, and columns of text to its right."""
    names = [Label(title).fitted(130, lines=2) for title in titles]
    details = [[Label(text, SMALL).wrapped(240, 3) for text in column] for column in columns]
    widths = [max(label.width for label in column) + 10 for column in [names, *details]]
    tallest = max(label.height for column in [names, *details] for label in column)
    pitch = max(20.0, tallest + 5)
    ax = chart(ax, (sum(widths) + 290) / 72, (pitch * len(names) + 95) / 72)
    # The user's Axes may be too short for full-size type.
    scale = min(1.0, size_of(ax)[1] / len(names) / (tallest + 1))
    ax.set_ylim(len(names) - 0.45, -0.55)
    ax.set_yticks(range(len(names)), [name.text for name in names], size=BODY * scale, **LITERAL)
    ax.tick_params(axis="y", length=0, pad=6)
    ax.locator_params(axis="x", nbins=5)
    style = {"size": SMALL * scale, "color": MUTED, "va": "center", **LITERAL}
    style |= {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    for order, column in enumerate(details, 1):
        for row, detail in enumerate(column):
            ax.annotate(detail.text, (1, row), (8 + scale * sum(widths[1:order]), 0), **style)
    return ax


def _top(table: pd.DataFrame, top: int | None) -> pd.DataFrame:
    if top is not None and top < 1:
        raise ValueError(f"top is a whole number from 1, or None, not {top!r}.")
    return table.iloc[:top]


def _figure_text(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _part(shown: pd.DataFrame, table: pd.DataFrame) -> str:
    return f", top {len(shown)} of {len(table):,}" if len(shown) < len(table) else ""
