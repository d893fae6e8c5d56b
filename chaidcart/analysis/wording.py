"""A segmentation in words: its finding, its notes, and its tables formatted for reading."""

import math
from collections import Counter
from typing import TYPE_CHECKING

import pandas as pd

from chaidcart.analysis.comparison import has_importance
from chaidcart.segments.formats import NO_FIGURE, estimate_format, formatter, outcome_text
from chaidcart.segments.holdout import LEAST_DF
from chaidcart.segments.replication import NOT_CHECKED, REPLICATED, REVERSED, TOO_FEW_ROWS
from chaidcart.segments.table import SMALL_BASE, measure_of
from chaidcart.tree.rules import level_text, printable
from chaidcart.tree.text import share_text

if TYPE_CHECKING:
    from chaidcart.analysis.segmentation import Segmentation

#: Printing stops at this many rows of a table.
_MOST_ROWS = 100


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def outcome(result: "Segmentation") -> str:
    """What is estimated: "vote = Dole" or "mean income"."""
    return outcome_text(result.model.schema_.target, result.event)


def finding(result: "Segmentation") -> str:
    """The result in a sentence or two."""
    if not result.is_tree:
        return f"{type(result.model).__name__} is not a single tree, so it has no segments."
    table, number = result.table, estimate_format(result.table)
    rows = "held-out rows" if result.sample.held_n else "all rows"
    overall = f"In {rows}, {outcome(result)} is {number(table.attrs['overall'])} overall"
    if len(table) == 1:
        why = result.model.nodes()["stopped"].iloc[0]
        return f"{overall}. No segments were found (the tree stopped at its root: {why})."
    ends = table.dropna(subset=measure_of(table)).iloc[[0, -1]]
    top, bottom = (number(value) for value in ends[measure_of(table)])
    among = f"{len(table):,} segments"
    if unseen := table[measure_of(table)].isna().sum():
        among = f"the {counted(len(table) - unseen, 'segment')} with such rows"
    return (
        f"{overall}, {top} in the top one of {among} and {bottom} in the bottom "
        f"one. The top segment is {share_text(ends['share'].iloc[0])} of the population: "
        f"{ends['rule'].iloc[0]}."
    )


def notes(result: "Segmentation") -> list[str]:
    """What a reader must know of the choices made and the rows used."""
    return [*_target_notes(result), *_input_notes(result), *_estimate_notes(result)]


def _target_notes(result: "Segmentation") -> list[str]:
    target = result.model.schema_.target
    if not target.n_classes:
        return [f"Task: regression, of the mean of {printable(target.title)}."]
    note = f"Task: classification. The event is {outcome(result)}"
    if not result.event_given and target.n_classes > 1:
        note += f", the {'rarer' if target.n_classes == 2 else 'rarest'} class"
    return [note + "."]


def _input_notes(result: "Segmentation") -> list[str]:
    sample, columns, lines = result.sample, result.columns, []
    dropped = {"a missing target": sample.missing_target, "zero weight": sample.zero_weight}
    lines += [f"Dropped {counted(n, 'row')} with {why}." for why, n in dropped.items() if n]
    reasons = columns["reason"][~columns["reason"].isin(["", "not in predictors"])]
    if len(reasons):
        listing = ", ".join(f"{printable(name)} ({why})" for name, why in reasons.items())
        lines.append(f"Left out: {listing}.")
    design = [
        "sampling weights" * (result.settings["weight"] is not None),
        counted(sample.strata, "stratum", "strata") * bool(sample.strata),
        counted(sample.clusters, "cluster") * bool(sample.clusters),
    ]
    if any(design):
        df = counted(sample.design_df, "degree")
        lines.append(f"Design: {', '.join(filter(None, design))}; {df} of freedom.")
    if sample.lonely_strata:
        lines.append(
            f"{counted(sample.lonely_strata, 'stratum has', 'strata have')} a single "
            f"{'cluster' if sample.clusters else 'row'}, whose variance is taken about the overall "
            "mean. That is conservative."
        )
    return lines


def _estimate_notes(result: "Segmentation") -> list[str]:
    sample, lines = result.sample, []
    if sample.holdout_by is None:
        cause = "Too few rows to hold any out: all" if result.settings["holdout"] else "All"
        effect = ", so its estimates and intervals are optimistic" if result.is_tree else ""
        lines.append(f"{cause} rows grew the {'tree' if result.is_tree else 'model'}{effect}.")
    else:
        whole = ", in whole clusters" if sample.holdout_by == "clusters" else ""
        lines.append(
            f"Grown on {counted(sample.train_n, 'row')} and checked on {sample.held_n:,} held "
            f"out{whole}." + " Shares are from all rows." * result.is_tree
        )
    if sample.holdout_by == "rows within clusters":
        lines.append(
            f"Whole clusters would leave a part with under {LEAST_DF} design degrees of freedom, "
            "so rows were split within clusters and each part is treated as a domain."
        )
    if result.edited:
        lines.append(
            "The tree was edited by hand. Edits prompted by held-out figures make them optimistic."
        )
    if result.is_tree and result.table["small_base"].any():
        lines.append(f"* Small base: under {SMALL_BASE} respondents, actual or effective.")
    return lines


def segments_for_reading(table: pd.DataFrame) -> pd.DataFrame:
    """A segment table as text under plain headings."""
    name, number, whole = measure_of(table), estimate_format(table), formatter(",.0f")
    intervals = [
        NO_FIGURE if math.isnan(low) else f"{number(low)} to {number(high)}"
        for low, high in zip(table["ci_low"], table["ci_high"], strict=True)
    ]
    columns = {
        "share": table["share"].map(share_text),
        "n": table["n"].map(whole) + table["small_base"].map({True: "*", False: ""}),
        "effective n": table["effective_n"].map(whole),
        name: table[name].map(number),
        "95% interval": intervals,
    }
    if not table.attrs.get("survey", True):
        del columns["effective n"]
    if table.attrs.get("held_out"):
        columns["training"] = table[f"train_{name}"].map(number)
    columns["lift"] = table["lift"].map(formatter(".2f"))
    for column in table.columns[table.columns.str.startswith("rate_")]:
        columns[f"% {level_text(column.removeprefix('rate_'))}"] = table[column].map(
            formatter(".1%")
        )
    return pd.DataFrame(columns | {"rule": table["rule"]}, index=table.index)


def splits_for_reading(result: "Segmentation") -> pd.DataFrame:
    """The table of splits as text under plain headings."""
    splits, schema = result.splits, result.model.schema_
    number = estimate_format(result.table)
    titles = {column.name: printable(column.title) for column in schema.columns}
    columns = {
        "training gap": splits["train_difference"].map(number),
        "held-out gap": splits["difference"].map(number),
        "verdict": splits["verdict"],
        "split": [
            f"{titles[row.variable]}: {row.split}{' (manual)' * row.manual}"
            for row in splits.itertuples()
        ],
    }
    return pd.DataFrame(columns, index=splits.index)


def replication(splits: pd.DataFrame) -> str:
    """The splits' verdicts, counted."""
    tally = Counter(splits["verdict"])
    words = {REPLICATED: REPLICATED, REVERSED: REVERSED, TOO_FEW_ROWS: "had too few rows to tell"}
    listing = [f"{tally[key]:,} {text}" for key, text in words.items() if tally[key]]
    return f"Of {counted(len(splits), 'split')}, {', '.join(listing)}."


def aligned(table: pd.DataFrame, left: int = 1) -> str:
    """A table of text in columns, of which the last `left` are aligned left and the rest right."""
    shown = table.head(_MOST_ROWS)
    rows = [[table.index.name, *table], *(map(str, row) for row in shown.itertuples())]
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust] * (len(widths) - left) + [str.ljust] * left
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
        for row in cells
    ]
    more = [f"… and {len(table) - len(shown):,} more"] if len(table) > len(shown) else []
    return "\n".join([line.rstrip() for line in lines] + more)


def columns_text(result: "Segmentation") -> str:
    """The rows read, and each column's kind and role."""
    columns = result.columns
    heading = (
        f"Read {counted(result.sample.rows_read, 'row')} and {counted(len(columns), 'column')}."
    )
    width = max(len(printable(name)) for name in columns.index)
    lines = [heading]
    for row in columns.itertuples():
        kind = f"{row.kind}, {counted(row.levels, 'level')}" if row.levels else row.kind
        role = f"{row.role}: {row.reason}" if row.reason else row.role
        name, label = printable(row.Index), printable(str(row.label))
        lines.append(f"  {name:{width}}  {kind:20}  {role:9}  {label}".rstrip())
    return "\n".join(lines)


def result_text(result: "Segmentation") -> str:
    blocks = [result.finding]
    if result.is_tree:
        blocks.append(aligned(segments_for_reading(result.table)))
        if (result.splits["verdict"] != NOT_CHECKED).any():
            blocks.append(f"{replication(result.splits)}\n{aligned(splits_for_reading(result), 2)}")
    else:
        if result.performance:
            listing = ", ".join(f"{name} {value:.4g}" for name, value in result.performance.items())
            blocks.append(f"Held-out performance: {listing}")
        if has_importance(result.model):
            blocks.append(aligned(result.model.importance().map("{:,.6g}".format), 0))
    return "\n\n".join([*blocks, "\n".join(result.notes)])
