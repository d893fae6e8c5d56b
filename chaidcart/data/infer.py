"""Deciding each column's kind and levels at fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.bins import read_only_floats
from chaidcart.data.schema import MAX_LEVELS, Array, Column, Kind, Level, as_level, position_of
from chaidcart.data.values import Labels, Unit, as_labels, as_numbers, sort_key
from chaidcart.jit import lean
from chaidcart.lanes import LANES, greater, in_all_lanes, largest, lesser, load

#: What the user said of a column: its kind and, if ordinal, perhaps its levels in order.
Declared = tuple[Kind, list[Level] | None]

#: SPSS, Stata and many databases hold booleans as 0 and 1.
_TRUTHS = ("False", "True"), ("0", "1")

IDENTIFIER_LEVELS = 20
IDENTIFIER_SHARE = 0.9

#: Columns of this many rows are worth compiling a kernel for.
_LONG = 100_000
_JOINED_ROWS = 64


def declared_kinds(nominal: Any, ordinal: Any, names: list[str]) -> dict[int, Declared]:
    """The `nominal` and `ordinal` parameters, by column position."""
    declared: dict[int, Declared] = {}
    listings: dict[Kind, Any] = {"nominal": nominal, "ordinal": ordinal}
    for kind, listing in listings.items():
        for name in [] if listing is None else [listing] if isinstance(listing, str) else listing:
            j = position_of(name, names)
            if j in declared and declared[j][0] != kind:
                raise ValueError(f"Column {names[j]!r} is listed as both nominal and ordinal.")
            order = listing[name] if isinstance(listing, Mapping) else None
            declared[j] = kind, None if order is None else [as_level(level) for level in order]
    return declared


def infer_column(
    values: Any, name: str, declared: Declared | None, frequency: Array | None
) -> tuple[Column, Array]:
    """Describe and code one column."""
    read = as_numbers(values, name)
    if read is not None:
        numbers, unit = read
        low, high, has_missing = extremes(numbers)
        column = numeric_column(name, low, high, has_missing, unit)
        if declared is None:
            return column, numbers
    labels = as_labels(values, name)
    if len(labels.levels) <= 127:  # bytes are counted and recoded fastest
        labels = labels._replace(codes=labels.codes.astype(np.int8, copy=False))
    counts = level_counts(labels, frequency)
    column = labelled_column(name, labels, counts, declared)
    return column, recode(labels, column)


def extremes(numbers: Array) -> tuple[Any, Any, Any]:
    """The least and greatest value of each column, ignoring NaN, and whether there is any NaN."""
    if numbers.ndim == 1 and len(numbers) >= _LONG and numbers.dtype == np.float64:
        return _extremes_in_one_pass(read_only_floats(numbers))
    if numbers.ndim == 2 and len(numbers) >= _JOINED_ROWS**2 and numbers.flags.c_contiguous:
        numbers = _telling_rows(numbers)
    low = numbers.min(axis=0)
    has_missing = low != low
    if has_missing.any():
        return np.fmin.reduce(numbers, axis=0), np.fmax.reduce(numbers, axis=0), has_missing
    return low, numbers.max(axis=0), has_missing


def _telling_rows(matrix: Array) -> Array:
    """A few rows with the same extremes and NaN. NumPy is slow along short rows, so join many."""
    whole, width = len(matrix) // _JOINED_ROWS * _JOINED_ROWS, matrix.shape[1]
    low, high, has_missing = extremes(matrix[:whole].reshape(-1, _JOINED_ROWS * width))
    parts = low, high, np.where(has_missing, np.nan, low) if has_missing.any() else low
    return np.concatenate([*(part.reshape(-1, width) for part in parts), matrix[whole:]])


@lean
def _extremes_in_one_pass(numbers: Array) -> tuple[float, float, bool]:
    least, most, present = in_all_lanes(np.inf), in_all_lanes(-np.inf), 2**LANES - 1
    for first in range(0, len(numbers), LANES):
        some = load(numbers[min(first, len(numbers) - LANES) :], 0)  # the last overlap a little
        least, most, present = lesser(some, least), greater(some, most), present & (some <= some)
    low, high = -largest(least * -1.0), largest(most)
    return (low, high, present != 2**LANES - 1) if low <= high else (np.nan, np.nan, True)


def infinite_values(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds infinite values. Replace them with numbers or missing values."
    )


def numeric_column(
    name: str, low: float, high: float, has_missing: bool, unit: Unit = None
) -> Column:
    if low == -np.inf or high == np.inf:
        raise infinite_values(name)
    unused = (
        "all missing" if low != low else "constant" if low == high and not has_missing else None
    )
    return Column(name, "numeric", (), bool(has_missing), unused, unit)


def level_counts(labels: Labels, frequency: Array | None) -> Array:
    """The units in each level, and last those that are missing."""
    if frequency is None and labels.codes.itemsize == 1:
        counts = tally(labels.codes.view(np.uint8))
        return np.append(counts[: len(labels.levels)], counts[-1])
    shifted = np.add(labels.codes, 1, dtype=np.intp)
    counts = np.bincount(shifted, frequency, minlength=len(labels.levels) + 1)
    return np.append(counts[1:], counts[0])


def tally(codes: Array) -> Array:
    """How often each possible value occurs among unsigned codes of one or two bytes."""
    if len(codes) < _LONG:
        return np.bincount(codes, minlength=256**codes.itemsize)
    counts = np.zeros((4, 256**codes.itemsize), np.int64)
    _tally(np.require(codes, requirements=("C", "W")), counts)
    return counts.sum(axis=0)


@lean
def _tally(codes: Array, counts: Array) -> None:
    """Count in four lanes, so that a repeated code does not wait for its last increment."""
    whole = len(codes) // 4
    for i in range(whole):
        for lane in range(4):
            counts[lane, codes[np.uint64(4 * i + lane)]] += 1
    for code in codes[4 * whole :]:
        counts[0, code] += 1


def is_identifier(n_levels: int, units: float) -> bool:
    return n_levels > max(IDENTIFIER_LEVELS, IDENTIFIER_SHARE * units)


def too_many_levels(name: str, count: str) -> ValueError:
    return ValueError(
        f"Column {name!r} has {count} levels, and the limit is {MAX_LEVELS:,}. "
        "Merge rare levels, or drop the column."
    )


def labelled_column(name: str, labels: Labels, counts: Array, declared: Declared | None) -> Column:
    """Describe a nominal or ordinal column from its levels and their `level_counts`."""
    kind, order = declared or ("ordinal" if labels.ordered else "nominal", None)
    present = [labels.levels[i] for i in np.flatnonzero(counts[:-1]).tolist()]
    if declared is None and kind == "nominal" and is_identifier(len(present), counts[:-1].sum()):
        return Column(name, kind, unused="identifier")
    if kind == "ordinal":
        levels = _ordinal_levels(name, labels, present, order)
    else:
        levels = present if labels.listed else sorted(present, key=sort_key)
    if len(levels) > MAX_LEVELS:
        raise too_many_levels(name, f"{len(levels):,}")
    has_missing = bool(counts[-1])
    unused = (
        "all missing" if not present else "constant" if len(present) + has_missing < 2 else None
    )
    return Column(name, kind, tuple(levels), has_missing, unused)


def _ordinal_levels(
    name: str, labels: Labels, present: list[Level], order: list[Level] | None
) -> list[Level]:
    if order is not None:
        known = set(map(str, order))
        if len(known) < len(order):
            raise ValueError(f"The order given for column {name!r} lists a level twice.")
        if left_out := [level for level in present if str(level) not in known]:
            raise ValueError(f"The order given for column {name!r} leaves out {left_out[:5]}.")
        return order
    ascending = sorted(labels.levels, key=sort_key)
    # Categories that merely follow the alphabet say nothing of an order.
    if labels.ordered or (labels.listed and labels.levels != ascending):
        return labels.levels
    if any(isinstance(level, str) for level in present):
        raise ValueError(
            f"Column {name!r} holds text, so its order must be given: "
            f"ordinal={{{name!r}: [lowest, ..., highest]}}."
        )
    return ascending


def recode(labels: Labels, column: Column) -> Array:
    """Turn a column's own codes into the schema's, matching levels by label."""
    if column.unused == "identifier":
        return np.zeros(len(labels.codes), np.uint8)
    missing = len(column.levels)
    code_of = column.code_of
    for own, other in _TRUTHS, _TRUTHS[::-1]:
        if missing <= 2 and code_of.keys() <= set(own):
            same = zip(own, other, strict=True)
            code_of = code_of | {alias: code_of[name] for name, alias in same if name in code_of}
    lookup = [code_of.get(str(level), missing + 1) for level in labels.levels]
    if labels.codes.dtype == np.int8 and lookup == list(range(missing)):  # only -1 has to change
        return np.minimum(
            labels.codes.view(np.uint8), np.full(len(labels.codes), missing, np.uint8)
        )
    lookup.append(missing)
    codes = np.array(lookup, np.min_scalar_type(max(lookup))).take(labels.codes, mode="wrap")
    if codes.dtype != np.min_scalar_type(missing) and codes.max(initial=0) <= missing:
        return codes.astype(np.min_scalar_type(missing))
    return codes


def with_file_labels(column: Column, attrs: dict[Any, Any]) -> Column:
    """Add the variable label and value codes that `chaidcart.read` leaves in `DataFrame.attrs`."""
    label, codes = (file_attribute(attrs, key, column.name) for key in ("labels", "codes"))
    if isinstance(codes, Mapping) and column.levels:
        column = replace(column, codes=tuple(as_level(codes.get(v, v)) for v in column.levels))
    return replace(column, label=str(label)) if label and not pd.isna(label) else column


def file_attribute(attrs: dict[Any, Any], key: str, name: str) -> Any:
    by_column = attrs.get(key)
    return by_column.get(name) if isinstance(by_column, Mapping) else None
