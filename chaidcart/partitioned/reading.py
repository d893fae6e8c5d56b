"""Reading the arguments of `fit` from Dask frames, in one pass over their source.

Each partition is first coded by its own levels. Their summaries give the schema, and a table
look-up then turns a partition's codes into the schema's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chaidcart.data.design import Design, group_codes, no_rows_left, positive_amounts, read_design
from chaidcart.data.encode import encode, warn_of_identifiers
from chaidcart.data.infer import declared_kinds, file_attribute, recode, with_file_labels
from chaidcart.data.schema import Array, Column, Schema, Target
from chaidcart.data.table import as_table, as_vector, is_dask
from chaidcart.data.target import (
    encode_target,
    missing_target,
    read_classes,
    read_numeric_target,
    target_name,
)
from chaidcart.data.values import Labels
from chaidcart.partitioned.data import PartitionedData
from chaidcart.partitioned.packing import Packed, PackedColumns, Part
from chaidcart.partitioned.partitions import Partitions, add_each
from chaidcart.partitioned.summaries import Orders, Range, Tally, merged_order, read_column
from chaidcart.stats.totals import distinct
from chaidcart.threads import thread_count
from chaidcart.tree.split import offsets

#: The most clusters or strata, each counted once for every partition that it has rows in.
MAX_GROUPS = 20_000_000

_VECTORS = ("y", "sample_weight", "frequency", "strata", "cluster")


class _Facts(NamedTuple):
    """What is known of one partition. Its weights are held as shares of the `heaviest`."""

    n_rows: int = 0
    missing_target: int = 0
    zero_weight: int = 0
    n_units: float = 0.0
    lightest: float = 1.0
    heaviest: float = 1.0
    mass: float = 0.0
    #: Its classes, and the labels of its strata and clusters, in the order of its own codes.
    classes: Array | None = None
    groups: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class _Summary:
    facts: list[_Facts]
    columns: list[Range | Tally]
    class_orders: Orders
    attrs: dict[Any, Any]

    def __add__(self, other: "_Summary") -> "_Summary":
        facts = self.facts + other.facts
        if sum(len(f.groups) for f in facts if f.groups is not None) > MAX_GROUPS:
            raise ValueError(
                f"On Dask the limit is {MAX_GROUPS:,} clusters or strata, each counted once for "
                "every partition that it has rows in. Sort the rows by cluster, or use larger ones."
            )
        both = self.columns and other.columns
        columns = add_each(self.columns, other.columns) if both else self.columns or other.columns
        orders = self.class_orders | other.class_orders
        return _Summary(facts, columns, orders, self.attrs or other.attrs)


class _Scanned(NamedTuple):
    """A partition in its own codes. Its `design.strata` are positions in `_Facts.groups`."""

    summary: _Summary
    columns: PackedColumns
    y: Array
    design: Design


def training_data(
    X: Any,
    y: Any,
    *design: Any,
    classify: bool,
    nominal: Any = None,
    ordinal: Any = None,
    n_jobs: int | None = None,
    drop_missing: bool = False,
) -> PartitionedData:
    """As `encode.training_data`. With `drop_missing`, rows without a target are left out."""
    y, name = _one_column(y), target_name(_one_column(y))
    table = as_table(X._meta)
    table.refuse_doubled(table.names)
    declared = declared_kinds(nominal, ordinal, table.names)
    scan = partial(_scan, Target(name), classify, set(declared), None)
    scanned, summary = _scanned(scan, X, y, design, name, drop_missing, n_jobs)
    columns = [column.column(declared.get(j)) for j, column in enumerate(summary.columns)]
    columns = [with_file_labels(column, summary.attrs) for column in columns]
    warn_of_identifiers(columns)
    target = Target(name, label=file_attribute(summary.attrs, "labels", name))
    classes = None
    if classify:
        target, classes = _merged_classes(summary, target, getattr(y, "dtype", None))
    return _assembled(Schema(tuple(columns), target), scanned, summary, classes)


def evaluation_data(schema: Schema, X: Any, y: Any, *design: Any) -> PartitionedData:
    """As `encode.evaluation_data`."""
    y = _one_column(y)
    encode(schema, X._meta)
    scan = partial(_scan, schema.target, False, set(), schema)
    return _assembled(schema, *_scanned(scan, X, y, design, target_name(y), False, None), None)


def _one_column(y: Any) -> Any:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    return y[y.columns[0]] if is_dask(y) and y.ndim == 2 and len(y.columns) == 1 else y


def aligned(X: Any, vectors: dict[str, Any]) -> Partitions:
    """Each partition of X, with a dict of the matching pieces of the vectors that are given."""
    lazy = {what: vector for what, vector in vectors.items() if is_dask(vector)}
    for what, vector in lazy.items():
        if vector.npartitions != X.npartitions:
            raise ValueError(
                f"{what} has {vector.npartitions:,} partitions and X has {X.npartitions:,}. "
                "Take both from one Dask DataFrame, so that their rows match."
            )
    held = {what: v for what, v in vectors.items() if v is not None and what not in lazy}
    pieces: list[dict[str, Any]] = [{}] * X.npartitions
    if held:
        ends = offsets(Partitions.of_frames(lambda frames: len(frames[0]), [X]).collect())
        held = {what: as_vector(v, what, int(ends[-1])) for what, v in held.items()}
        pieces = [{what: v[a:b] for what, v in held.items()} for a, b in pairwise(ends)]
    names = list(lazy)
    return Partitions.of_frames(tuple, [X, *lazy.values()]).map(
        lambda frames, own: (frames[0], own | dict(zip(names, frames[1:], strict=True))), pieces
    )


def _scanned(
    scan: Any,
    X: Any,
    y: Any,
    design: tuple[Any, ...],
    name: str,
    drop_missing: bool,
    n_jobs: int | None,
) -> tuple[Partitions, _Summary]:
    rows = aligned(X, dict(zip(_VECTORS, (y, *design), strict=False)))
    rows = replace(rows, threads=None if n_jobs is None else thread_count(n_jobs))
    scanned = rows.map(scan, range(len(rows))).kept()
    summary = scanned.map(attrgetter("summary")).reduce()
    n_rows, missing, zero = np.sum([facts[:3] for facts in summary.facts], axis=0).tolist()
    if missing and not drop_missing:
        raise missing_target(name, missing, n_rows + missing)
    if zero and not n_rows:
        raise no_rows_left()
    if not n_rows:
        raise ValueError(f"No row has a value of the target {name!r}.")
    return scanned, summary


@contextmanager
def _naming(partition: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {partition}: {error}") from None


def _scan(
    target: Target,
    classify: bool,
    declared: set[int],
    schema: Schema | None,
    rows: tuple[pd.DataFrame, dict[str, Any]],
    number: int,
) -> _Scanned:
    """Code a partition by its own levels or, if there is one already, by the schema."""
    with _naming(number):
        frame, vectors, facts = _usable_rows(*rows)
        if not facts.n_rows:
            return _Scanned(
                _Summary([facts], [], {}, {}), PackedColumns.of([], 0), np.empty(0), Design(0)
            )
        design, facts = _own_design(vectors, facts)
        values, orders = vectors["y"], {}
        if schema is not None:
            y = encode_target(target, pd.Series(values, name=target.name), facts.n_rows)
            columns = encode(schema, frame).columns
            coded = PackedColumns.of([columns[j] for j in range(len(columns))], facts.n_rows)
            return _Scanned(_Summary([facts], [], {}, {}), coded, y, design)
        if classify:
            own, y = read_classes(values, target.name, None)
            y = y.astype(np.min_scalar_type(own.n_classes))
            facts = facts._replace(classes=own.classes)
            if isinstance(values.dtype, pd.CategoricalDtype):
                orders = {tuple(values.categories): None}
        else:
            y = read_numeric_target(values, target.name)
        table = as_table(frame)
        summaries, read = zip(
            *(
                read_column(table.column(j), name, j in declared, design.frequency)
                for j, name in enumerate(table.names)
            ),
            strict=True,
        )
        summary = _Summary([facts], list(summaries), orders, table.attrs)
        return _Scanned(summary, PackedColumns.of(list(read), facts.n_rows), y, design)


def _usable_rows(frame: pd.DataFrame, given: dict[str, Any]) -> tuple[Any, dict[str, Any], _Facts]:
    """The rows that have a target and some weight."""
    vectors = {what: as_vector(values, what, len(frame)) for what, values in given.items()}
    known = pd.notna(vectors["y"])
    if missing := len(frame) - int(np.count_nonzero(known)):
        frame, vectors = frame[known], {what: v[known] for what, v in vectors.items()}
    size = len(frame)
    weight, units, kept = positive_amounts(size, *map(vectors.get, _VECTORS[1:3]))
    if kept is not None:
        frame, vectors = frame.iloc[kept], {what: v[kept] for what, v in vectors.items()}
    vectors |= {"sample_weight": weight, "frequency": units}
    return frame, vectors, _Facts(len(frame), missing, size - len(frame))


def _own_design(vectors: dict[str, Any], facts: _Facts) -> tuple[Design, _Facts]:
    design = Design(facts.n_rows, vectors["frequency"])
    facts = facts._replace(n_units=design.n_units, mass=design.n_units)
    if (weight := vectors["sample_weight"]) is not None:
        design = replace(design, weight=weight / weight.max())
        mass = design.mass().sum()
        facts = facts._replace(lightest=weight.min(), heaviest=weight.max(), mass=mass)
    if labels := {what: vectors[what] for what in _VECTORS[3:] if what in vectors}:
        key: Any = 0
        for what, values in labels.items():
            codes: Any = group_codes(values, what, facts.n_rows, None)
            key = key * (codes.max() + 1) + codes
        group, example = distinct(key)
        design = replace(design, strata=group.astype(np.min_scalar_type(len(example))))
        groups = pd.DataFrame({what: values[example] for what, values in labels.items()})
        facts = facts._replace(groups=groups)
    return design, facts


def _merged_classes(summary: _Summary, target: Target, dtype: Any) -> tuple[Target, list[Array]]:
    """The target, and for each partition with rows the positions in it of its own classes."""
    found = [facts.classes for facts in summary.facts if facts.classes is not None]
    textual = any(classes.dtype == object for classes in found)
    values: Any = np.concatenate(found, dtype=object if textual else None)
    if summary.class_orders:
        ordered = bool(getattr(dtype, "ordered", False))
        categories = merged_order(summary.class_orders, target.name, ordered)
        values = pd.Categorical(values, categories, ordered)
    target, codes = read_classes(values, target.name, target.label)
    return target, np.split(codes, offsets([len(classes) for classes in found])[1:-1])


def _assembled(
    schema: Schema, scanned: Partitions, summary: _Summary, classes: list[Array] | None
) -> PartitionedData:
    occupied = [i for i, facts in enumerate(summary.facts) if facts.n_rows]
    facts = [summary.facts[i] for i in occupied]
    n_units, heaviest = sum(f.n_units for f in facts), max(f.heaviest for f in facts)
    weighted = bool(min(f.lightest for f in facts) < heaviest)
    mean = sum(f.mass * (f.heaviest / heaviest) for f in facts) / n_units
    scales = [f.heaviest / heaviest / mean if weighted else None for f in facts]
    groups = [Design(0)] * len(facts)
    if labels := [f.groups for f in facts if f.groups is not None]:
        table = pd.concat(labels)
        coded = read_design(len(table), None, None, table.get("strata"), table.get("cluster"))[0]
        groups = [coded.take(np.arange(*ends)) for ends in pairwise(offsets([*map(len, labels)]))]
    lookups: Any = repeat(None, len(facts)) if classes is None else classes, scales, groups
    return PartitionedData(
        schema,
        scanned.select(occupied).map(partial(_as_part, schema), *lookups),
        [f.n_rows for f in facts],
        n_units,
        *(weighted, groups[0].strata is not None, groups[0].cluster is not None),
        sum(f.missing_target for f in summary.facts),
        sum(f.zero_weight for f in summary.facts),
    )


def _as_part(
    schema: Schema, part: _Scanned, classes: Array | None, scale: float | None, groups: Design
) -> Part:
    own = part.design
    design = replace(
        own if own.strata is None else groups.take(own.strata),
        frequency=own.frequency,
        weight=None if scale is None or own.weight is None else own.weight * scale,
    )
    columns = part.columns
    if part.summary.columns:
        pairs = zip(columns.held, schema.columns, strict=True)
        columns = replace(columns, held=[_recoded(*pair, own.n_rows) for pair in pairs])
    y = part.y
    if classes is not None:
        y = y.astype(np.int32) if (classes == np.arange(len(classes))).all() else classes.take(y)
    return Part(schema, own.n_rows, columns, y, design)


def _recoded(values: Any, column: Column, n_rows: int) -> Any:
    if isinstance(values, Packed):
        return Packed(values.row, _recoded(values.values, column, 0))
    if isinstance(values, Labels):
        return recode(values, column)
    if values is not None and column.kind == "numeric":
        return values
    # An identifier, or labels that are all missing in this partition.
    return np.full(n_rows, len(column.levels), np.min_scalar_type(len(column.levels)))
