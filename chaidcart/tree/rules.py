"""The conditions that lead to each node, and their wording.

Printed rules, plot labels and scoring code all start from `branch_conditions`.
"""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chaidcart.data.schema import Column, Schema, as_level
from chaidcart.tree.split import Split
from chaidcart.tree.tree import Tree

#: A cut of more than six digits is rounded, to as few as four if its gap allows.
_PLAIN_DIGITS, _LEAST_DIGITS = 6, 4
_LONGEST_LIST = 3

#: Labels that could be taken for a missing value or for part of the rule are put in quotes.
_AMBIGUOUS = re.compile(
    r"^(|missing|nan?|n/a|none|null|nat|<na>)$|^\s|\s$|, |[{}]|^\"| (and|or) ", re.IGNORECASE
)


class Cut(NamedTuple):
    """An end of an interval: the exact number, and a short one that parts training rows alike."""

    value: float
    shown: float


BOTTOM, TOP = Cut(-math.inf, -math.inf), Cut(math.inf, math.inf)


@dataclass(frozen=True)
class Condition:
    """The values of one variable that take a branch.

    Those are `low < x ≤ high` for a numeric variable and the `levels` (codes) for others, and
    missing values if `missing`. What no branch takes goes to a surrogate or to the fallback.
    """

    variable: int
    column: Column
    low: Cut = BOTTOM
    high: Cut = TOP
    levels: tuple[int, ...] = ()
    missing: bool = False

    @property
    def only_missing(self) -> bool:
        return self.low >= self.high if self.column.kind == "numeric" else not self.levels

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(
            self.variable,
            self.column,
            max(self.low, other.low),
            min(self.high, other.high),
            tuple(sorted(set(self.levels).intersection(other.levels))),
            self.missing and other.missing,
        )

    def __str__(self) -> str:
        return self._words

    @cached_property
    def _words(self) -> str:
        """Kept, since the rules of all the leaves below a node repeat its condition."""
        return self.text()

    def text(self, named: bool = True, max_levels: int | None = None) -> str:
        """In words: "age ≤ 9.5 or missing". Unnamed, as a branch label: "≤ 9.5 or missing"."""
        name = printable(self.column.title) if named else ""
        if self.only_missing:
            return f"{name} is missing" if named else "missing"
        if self.column.kind == "numeric":
            words = self._interval_text(name)
        else:
            words = self._levels_text(name, max_levels)
        if words is None:
            return f"{name} is not missing" if named else "not missing"
        return words.strip() + (" or missing" if self.missing else "")

    def _interval_text(self, name: str) -> str | None:
        low, high = (number_text(cut.shown, self.column) for cut in (self.low, self.high))
        if self.low == BOTTOM:
            return None if self.high == TOP else f"{name} ≤ {high}"
        if self.high == TOP:
            return f"{name} > {low}"
        return f"{low} < {name} ≤ {high}" if name else f"> {low}, ≤ {high}"

    def _levels_text(self, name: str, max_levels: int | None) -> str | None:
        levels, codes = self.column.levels, self.levels
        if len(codes) == len(levels) > 1 and not self.missing:
            return None
        if self.column.kind == "ordinal" and len(codes) > _LONGEST_LIST:
            span = f"{level_text(levels[codes[0]])} to {level_text(levels[codes[-1]])}"
            return f"{name} from {span}" if name else span
        labels = [level_text(levels[code]) for code in codes[:max_levels]]
        if len(labels) < len(codes):
            labels.append(f"and {len(codes) - len(labels)} more")
        listing = ", ".join(labels)
        if not name:
            return listing
        return f"{name} = {listing}" if len(codes) == 1 else f"{name} in {{{listing}}}"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot move a terminal's cursor."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def level_text(level: Any) -> str:
    """A category or class label, in quotes where it could be misread."""
    text = str(as_level(level))
    return printable(json.dumps(text, ensure_ascii=False) if _AMBIGUOUS.search(text) else text)


def number_text(number: float, column: Column) -> str:
    if column.unit is None or math.isinf(number):
        return repr(number).removesuffix(".0")
    microseconds = math.floor(round(number * 1e6, 1))
    if column.unit == "duration":
        return str(pd.Timedelta(microseconds, "us"))
    return str(pd.Timestamp(microseconds, unit="us")).removesuffix(" 00:00:00")


def _cut(split: Split, entry: int, column: Column) -> Cut:
    value = float(split.keys[entry])
    if split.gaps is None or math.isinf(value):
        return Cut(value, value)
    below, above = split.gaps[entry]
    steps: Iterable[float] = (86_400, 60, 1)
    if not column.unit:
        if value == 0 or float(f"{value:.{_PLAIN_DIGITS}g}") == value or (2 * value).is_integer():
            return Cut(value, value)
        size = math.floor(math.log10(abs(value)))
        steps = (10.0 ** (size + 1 - digits) for digits in range(_LEAST_DIGITS, 16))
    for step in filter(None, steps):
        nearest = math.floor(value / step) if column.unit else round(value / step)
        for multiple in nearest, nearest + 1:
            if below <= (shown := float(f"{multiple * step:.15g}")) < above:
                return Cut(value, shown)
    return Cut(value, value)


def branch_conditions(split: Split, schema: Schema) -> list[Condition]:
    """The condition of each branch of a split."""
    column = schema.columns[split.variable]
    codes, branch_of = split.keys, split.branches
    if column.kind == "ordinal":
        codes = np.arange(len(column.levels))
        branch_of = split.branches[np.searchsorted(split.keys, codes)]
    conditions = []
    for branch in range(split.n_branches):
        low, high, levels = BOTTOM, TOP, ()
        taken = np.flatnonzero(branch_of == branch)
        if column.kind != "numeric":
            levels = tuple(codes[taken].astype(int).tolist())
        elif not taken.size:
            low = TOP
        else:
            low = _cut(split, taken[0] - 1, column) if taken[0] else BOTTOM
            high = _cut(split, taken[-1], column)
        conditions.append(
            Condition(split.variable, column, low, high, levels, split.missing == branch)
        )
    return conditions


def node_conditions(tree: Tree) -> list[Condition | None]:
    """The condition on the branch into each node, with None for the root."""
    conditions: list[Condition | None] = [None]
    for node in tree.inner:
        conditions += branch_conditions(tree.splits.split(tree.splits.first[node]), tree.schema)
    return conditions


def node_rules(tree: Tree) -> list[list[Condition]]:
    """The conditions on the path to each node, merged so that a variable appears once."""
    paths: list[dict[int, Condition]] = []
    for parent, last in zip(tree.parent.tolist(), node_conditions(tree), strict=True):
        if last is None:
            paths.append({})
        else:
            earlier = paths[parent].get(last.variable)
            paths.append({**paths[parent], last.variable: earlier & last if earlier else last})
    return [list(path.values()) for path in paths]


def rule_text(conditions: list[Condition]) -> str:
    if len(conditions) < 2:
        return str(conditions[0]) if conditions else "all rows"
    return " and ".join(
        f"({c})" if c.missing and not c.only_missing else str(c) for c in conditions
    )


def split_text(split: Split, schema: Schema) -> str:
    """All branches of a split on one line: "≤ 9.5 | > 9.5 or missing"."""
    return " | ".join(c.text(named=False) for c in branch_conditions(split, schema))
