"""The segment table: a tree's leaves with their rules and estimates, best first."""

from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.schema import Array, Target, as_level, no_such
from chaidcart.segments.estimates import training_estimates
from chaidcart.stats.survey import Estimates
from chaidcart.tree.gain import TIE
from chaidcart.tree.rules import level_text, node_rules, rule_text
from chaidcart.tree.tree import Tree

#: A base is small under this many respondents, actual or effective.
SMALL_BASE = 30


def event_position(target: Target, event: Any, shares: Array) -> int:
    """The position of the event among the classes; by default, of the rarest by these shares."""
    if target.classes is None:
        if event is not None:
            raise ValueError(
                f"event={event!r} names a class, but the target {target.name!r} is taken as a "
                "number. Leave event out, or classify the target."
            )
        return 0
    if event is None:
        present = [k for k in target.order if shares[k] > 0]
        return [k for k in present if shares[k] <= shares[present].min() * (1 + TIE)][-1]
    labels = [as_level(label) for label in target.classes]
    texts, event = [str(label) for label in labels], as_level(event)
    if str(event) in texts:
        return texts.index(str(event))
    if event in labels:  # True for 1
        return labels.index(event)
    listing = ", ".join(level_text(labels[k]) for k in target.order[:10])
    error = no_such(f"class of {target.name!r} called", event, labels)
    raise ValueError(f"{error} Its classes are {listing}{', …' if len(labels) > 10 else '.'}")


def measure_of(table: pd.DataFrame) -> str:
    """The name of a segment table's estimate: "rate" or "mean"."""
    return "rate" if "rate" in table else "mean"


def interval(target: Target, estimates: Estimates, k: int) -> tuple[Array, Array]:
    return estimates.mean_interval() if target.classes is None else estimates.rate_interval(k)


def best_first(tree: Tree, estimates: Estimates, k: int) -> Array:
    """The leaves from the highest estimate down. Ties go by node id, and empty leaves last."""
    excess = estimates.mean[tree.leaves, k] - estimates.mean[0, k]
    steps = np.round(excess / (np.nanmax(np.abs(excess)) or 1.0) / TIE)
    return tree.leaves[np.argsort(-steps, kind="stable")]


def segment_table(
    tree: Tree,
    estimates: Estimates,
    event: Any = None,
    leaves: Array | None = None,
    rules: bool = True,
) -> pd.DataFrame:
    """Tabulate the estimates of a tree's nodes for its `leaves`, by default best first."""
    target = tree.schema.target
    k = event_position(target, event, training_estimates(tree).mean[0])
    leaves = best_first(tree, estimates, k) if leaves is None else leaves
    shown = estimates.take(leaves)
    overall, share = estimates.mean[0, k], shown.weight / estimates.weight[0]
    lift = shown.mean[:, k] / (overall or np.nan)
    event_share = np.where(shown.n > 0, share * lift, 0.0)
    low, high = interval(target, shown, k)
    columns = {
        "n": np.round(shown.n).astype(np.int64),
        "effective_n": shown.effective_n[:, k],
        "share": share,
        "mean" if target.classes is None else "rate": shown.mean[:, k],
        "se": shown.se[:, k],
        "ci_low": low,
        "ci_high": high,
        "lift": lift,
        "event_share": event_share,
        "cumulative_share": np.cumsum(share),
        "cumulative_event_share": np.cumsum(event_share),
        "small_base": np.fmin(shown.n, np.round(shown.effective_n[:, k])) < SMALL_BASE,
    }
    if target.classes is not None and target.n_classes > 2:
        columns |= {f"rate_{as_level(target.classes[c])}": shown.mean[:, c] for c in target.order}
    table = pd.DataFrame(columns, index=pd.Index(leaves, name="segment"))
    if rules:
        paths = node_rules(tree)
        table.insert(0, "rule", [rule_text(paths[leaf]) for leaf in leaves])
    table.attrs = {
        "target": target.title,
        "event": None if target.classes is None else as_level(target.classes[k]),
        "overall": float(overall),
    }
    return table


def held_out_table(
    tree: Tree, held: Estimates, weight: Array, event: Any, nodes: Array | None = None
) -> pd.DataFrame:
    """The segment table of held-out estimates, in training order, beside the training figures.

    `weight` is that of each node in all rows, which gives the shares. Listed `nodes` get no rules.
    """
    training = segment_table(tree, training_estimates(tree), event, nodes, rules=False)
    rules, nodes, name = nodes is None, training.index.to_numpy(), measure_of(training)
    table = segment_table(tree, held, event, nodes, rules)
    if name == "mean":
        table["ci_low"], table["ci_high"] = held.take(nodes).widened_interval()
    table["share"] = weight[nodes] / weight[0]
    table["cumulative_share"] = table["share"].cumsum()
    for offset, column in enumerate(["n", name, "ci_low", "ci_high"], 1):
        table.insert(table.columns.get_loc("ci_high") + offset, f"train_{column}", training[column])
    table.attrs["train_overall"] = training.attrs["overall"]
    return table
