"""`verify`: regrow a study from its record, and say what differs."""

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import chaidcart
from chaidcart.analysis import wording
from chaidcart.analysis.segmentation import Segmentation
from chaidcart.cli.cluster import connected, require_dask
from chaidcart.cli.plan import Plan
from chaidcart.cli.record import RECORD, file_digest, fingerprint, read_record, versions
from chaidcart.cli.study import MODEL
from chaidcart.data.files.pieces import files_of
from chaidcart.data.table import is_dask
from chaidcart.export.criteria import child_criteria
from chaidcart.tree.rules import node_conditions, printable
from chaidcart.tree.text import prediction_text
from chaidcart.tree.tree import Tree

#: Another processor may round a sum differently in its last digits.
_TOLERANCE = 1e-9


def verify(folder: Path, data: Path | None, jobs: int | None, scheduler: str | None) -> bool:
    record = read_record(folder)
    try:
        plan, data = _inputs(folder, record, data)
        if data is not None and plan.needs_dask(data):
            require_dask()  # here, or its lack would count as a difference
        with connected(scheduler, data):
            differences = list(_differences(folder, record, plan, data, jobs))
        now = versions()
        updates = [f"{k} {v} is now {now[k]}" for k, v in record["versions"].items() if now[k] != v]
    except (TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"{folder / RECORD} has been edited or is damaged: {error!r}") from None
    if updates:
        print(printable(f"Versions differ from the record: {', '.join(updates)}."))
    for line in differences or ["Verified: the data is the same, and the model regrows as saved."]:
        print(printable(line))
    return not differences


def _find(folder: Path, paths: list[str]) -> Path | None:
    return next((folder / path for path in paths if files_of(folder / path)), None)


def _inputs(folder: Path, record: dict[str, Any], data: Path | None) -> tuple[Plan, Path | None]:
    """The plan and its data, with each file where it is now."""
    plan = Plan(**{field.name: record[field.name] for field in fields(Plan)})
    paths = record["data"]["paths"]
    data = data or _find(folder, paths)
    if data is None and paths:
        raise ValueError(f"The data file {paths[-1]} is gone. Say where it is with --data.")
    if catalog := _find(folder, record.get("catalog_paths", [])):
        plan = replace(plan, reading=plan.reading | {"catalog": str(catalog)})
    return plan, data


def _differences(
    folder: Path, record: dict[str, Any], plan: Plan, data: Path | None, jobs: int | None
) -> Iterator[str]:
    before, now = record["data"]["sha256"], file_digest(data)
    if changed := before != now:
        yield f"The data has changed: its SHA-256 was {str(before)[:12]}…, and is {str(now)[:12]}…."
    try:
        frame, result = plan.run(data, jobs)
    except ValueError as error:
        yield f"The tree cannot be regrown. {error}"
        return
    print(wording.columns_text(result), end="\n\n")
    if changed:
        yield _data_difference(record["data"], fingerprint(frame))
    try:
        saved = chaidcart.load(folder / MODEL)
    except (ValueError, OSError) as error:
        yield f"The saved model has changed. {error}"
        return
    if difference := _model_difference(saved, result, frame):
        yield f"The {'tree' if result.is_tree else 'model'} has changed: {difference}."
    elif changed:
        yield "The model regrows as saved, though its held-out figures may not."


def _data_difference(before: dict[str, Any], now: dict[str, Any]) -> str:
    if before["rows"] != now["rows"]:
        return f"It had {before['rows']:,} rows, and has {now['rows']:,}."
    old, new = before["columns"], now["columns"]
    names = [repr(name) for name in old | new if old.get(name) != new.get(name)]
    return (
        f"Columns that differ: {', '.join(names)}." if names else "The values in use are the same."
    )


def _model_difference(saved: Any, result: Segmentation, frame: pd.DataFrame) -> str | None:
    model = result.model
    if type(saved) is not type(model):
        return f"a {type(saved).__name__} is saved, and the record gives a {type(model).__name__}"
    if not np.array_equal(getattr(saved, "classes_", []), getattr(model, "classes_", [])):
        return "the classes differ"
    if result.is_tree:
        return _tree_difference(saved.tree_, model.tree_)
    if saved.schema_.columns != model.schema_.columns:
        return "the predictors or their levels differ"
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    rows = frame[model.schema_.names]

    def differing(rows: pd.DataFrame) -> int:
        was, now = (getattr(each, method)(rows).reshape(len(rows), -1) for each in (saved, model))
        return int((~np.isclose(was, now, _TOLERANCE, 0).all(axis=1)).sum())

    if is_dask(rows):
        count = rows.map_partitions(differing, meta=(None, int)).sum().compute()
    else:
        count = differing(rows)
    return f"predictions differ in {wording.counted(count, 'row')}" if count else None


def _tree_difference(saved: Tree, regrown: Tree) -> str | None:
    """The first node that splits otherwise or, failing that, has other figures."""

    def split(tree: Tree, node: int) -> str:
        conditions = node_conditions(tree)
        return " | ".join(str(conditions[child]) for child in tree.children(node)) or "a leaf"

    def routes(tree: Tree, node: int) -> list[Any]:
        ways = (way for criterion in child_criteria(tree, node) for way in criterion)
        return [
            [
                (
                    t.column.name,
                    t.missing,
                    t.bounds(),
                    t.negated,
                    [t.column.levels[k] for k in t.levels],
                )
                for t in way
            ]
            for way in ways
        ]

    for node in range(min(len(saved), len(regrown))):
        if routes(saved, node) != routes(regrown, node):
            was, now = split(saved, node), split(regrown, node)
            if was == now:
                return f"node {node} ({was}) routes missing, new or borderline values otherwise"
            return f"node {node} was {was}, and regrows as {now}"
    same = np.isclose(saved.value, regrown.value, _TOLERANCE, 0).all(axis=1) & (
        saved.n == regrown.n
    )
    if saved.schema.target.n_classes:
        same &= saved.predicted == regrown.predicted
    if same.all():
        return None
    node = int(same.argmin())
    was, now = (f"n = {t.n[node]:,.0f}, {prediction_text(t, node)}" for t in (saved, regrown))
    return f"node {node} had {was}, and regrows with {now}"
