"""Filling the HTML templates. Jinja escapes every value but the pictures."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

import chaidcart
from chaidcart import plot
from chaidcart.analysis import wording
from chaidcart.analysis.comparison import has_importance
from chaidcart.plot.outline import Outline
from chaidcart.plot.sources import doubts_of
from chaidcart.plot.svg import inline_svg
from chaidcart.segments.formats import estimate_format, formatter
from chaidcart.segments.table import measure_of
from chaidcart.tree.rules import printable

#: The most rows of a table, and leaves of the collapsible tree, in a report and in a notebook.
MOST_ROWS, _NOTEBOOK_ROWS = 1_000, 50
#: Browsers flatten elements nested some hundreds deep.
_DEEPEST = 60
#: Deeper splits start closed, in a tree with more leaves than this.
_OPEN_DEPTH, _OPEN_LEAVES = 2, 25

_SCORES = {
    "auc": "area under the ROC curve",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "r2": "R²",
}


class _Line(NamedTuple):
    """A node of the collapsible tree."""

    node: int
    condition: str
    n: str
    estimate: str
    #: The estimate's place in the range of the nodes shown, from 0 to 1.
    bar: float
    remarks: list[str]
    splits: bool
    is_open: bool
    #: The subtrees that end with this line.
    closes: int


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def main_picture(result: Any, ax: Axes | None = None, **options: Any) -> Axes:
    return (plot.tree if result.is_tree else plot.importance)(result, ax, **options)


def notebook_html(result: Any) -> str:
    return _templates().get_template("notebook.html").render(_summary(result, _NOTEBOOK_ROWS))


def report_html(result: Any) -> str:
    parts = _summary(result, MOST_ROWS) | {
        "outcome": wording.outcome(result),
        "methods": result.methods(),
        "columns": _columns(result.columns),
        "version": chaidcart.__version__,
        "importance": None,
        "splits": None,
    }
    if result.is_tree:
        parts |= _tree_parts(result)
    return _templates().get_template("report.html").render(parts)


def _picture(draw: Callable[..., Axes], result: Any, description: str) -> Markup:
    return Markup(inline_svg(partial(draw, result), description))


def _summary(result: Any, most_rows: int) -> dict[str, Any]:
    """What both the report and a notebook show."""
    drawable = result.is_tree or has_importance(result.model)
    description = "The tree and its segments" if result.is_tree else "Variable importance"
    return {
        "result": result,
        "most_rows": most_rows,
        "picture": _picture(main_picture, result, description) if drawable else "",
        "segments": wording.segments_for_reading(result.table) if result.is_tree else None,
        "scores": {
            _SCORES[k]: formatter(",.0f" if v >= 100 else ".3g")(v)
            for k, v in result.performance.items()
        },
    }


def _tree_parts(result: Any) -> dict[str, Any]:
    outline = Outline(result.model.tree_, 0, MOST_ROWS, _DEEPEST, doubts_of(result))
    parts: dict[str, Any] = {
        "lines": list(_lines(result, outline)),
        "tree_notes": outline.notes(dashed=False),
    }
    if not outline.splits:
        return parts
    splits = wording.splits_for_reading(result)
    splits.insert(0, "split", splits.pop("split"))
    splits.insert(3, "one-sided p", result.splits["p_holdout"].map(formatter(".2g")))
    shares = not (result.table.filter(["mean", "train_mean"]) < 0).any(axis=None)
    return parts | {
        "splits": splits,
        "replication": wording.replication(result.splits) if result.sample.held_n else None,
        "gains": _gains(result, shares),
        "gains_picture": _picture(plot.gains, result, "Gains") if shares else "",
        "lift_picture": _picture(plot.lift, result, "Lift"),
        "importance": _picture(plot.importance, result, "Variable importance"),
    }


def _lines(result: Any, outline: Outline) -> Iterator[_Line]:
    tree, table = outline.tree, result.nodes.loc[outline.nodes]
    estimates, number = table[measure_of(table)], estimate_format(result.table)
    low = 0.0 if "rate" in table else estimates.min()
    bars = ((estimates - low) / (estimates.max() - low or 1.0)).fillna(0)
    splits, small = set(outline.splits), len(outline.tips) <= _OPEN_LEAVES
    pending = [0]
    while pending:
        node = pending.pop()
        if node in splits:
            pending.extend(reversed(tree.children(node)))
            variable, *remarks = outline.split_texts(node)
            remarks.insert(0, f"split on {variable}")
        else:
            remarks = [f"folded: {fold}"] if (fold := outline.fold_text(node)) else []
        yield _Line(
            node,
            str(outline.conditions.get(node, outline.root_name)),
            f"{table.at[node, 'n']:,}" + "*" * bool(table.at[node, "small_base"]),
            number(estimates[node]),
            bars[node],
            remarks,
            node in splits,
            small or tree.depth[node] < _OPEN_DEPTH,
            max(0, tree.depth[node] - tree.depth[pending[-1] if pending else 0]),
        )


def _gains(result: Any, shares: bool) -> pd.DataFrame:
    gains, name = result.gains(), measure_of(result.table)
    number, ratio = estimate_format(result.table), formatter(".2f")
    reached = "share of events" if name == "rate" else "share of the total"
    columns = {
        name: gains[name].map(number),
        "lift": gains["lift"].map(ratio),
        f"cumulative {name}": gains[f"cumulative_{name}"].map(number),
        "cumulative lift": gains["cumulative_lift"].map(ratio),
        f"cumulative {reached}": gains["cumulative_event_share"].map(formatter(".1%")),
    }
    return pd.DataFrame(columns, columns=None if shares else [name, f"cumulative {name}"])


def _columns(columns: pd.DataFrame) -> pd.DataFrame:
    text = columns.assign(levels=columns["levels"].map(lambda count: f"{count:,}" * bool(count)))
    text = text.fillna("").map(lambda cell: printable(str(cell))).rename(index=printable)
    return text.loc[:, (text != "").any()].rename_axis("column")
