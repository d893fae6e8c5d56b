"""What a model knows of its columns: names, kinds and levels, but no rows."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Kind = Literal["numeric", "ordinal", "nominal"]
Level = str | int | float | bool

MAX_LEVELS = 65_535
MAX_CLASSES = 1_000

#: The coded value of a level that is new to the model. Real infinities are refused.
NEW_LEVEL = -np.inf


def as_level(value: Any) -> Level:
    """A label as a plain Python value, with 2.0 as 2."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    return value if type(value) in (str, int, float, bool) else str(value)


def no_such(what: str, name: Any, known: Iterable[Any]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest as a suggestion."""
    by_spelling = {str(k).casefold(): k for k in known}
    close = difflib.get_close_matches(str(name).casefold(), by_spelling, n=1)
    hint = f" Did you mean {by_spelling[close[0]]!r}?" if close else ""
    return ValueError(f"There is no {what} {name!r}.{hint}")


@dataclass(frozen=True)
class Column:
    """One predictor. Level i has code i, and a missing value has code `len(levels)`."""

    name: str
    kind: Kind
    levels: tuple[Level, ...] = ()
    has_missing: bool = False
    #: Why the column cannot split: "constant", "all missing" or "identifier".
    unused: str | None = None
    #: Dates are held as seconds since 1970 (UTC), and durations as seconds.
    unit: Literal["date", "duration"] | None = None
    #: The variable label from an SPSS, Stata or SAS file.
    label: str | None = None
    #: The value that stood for each level in that file.
    codes: tuple[Level, ...] | None = None

    @property
    def title(self) -> str:
        return self.label or self.name

    @cached_property
    def code_of(self) -> dict[str, int]:
        """Codes by the text of the label, so that 2, 2.0 and "2" are one level."""
        return {str(level): code for code, level in enumerate(self.levels)}


@dataclass(frozen=True, eq=False)
class Target:
    """The outcome. `classes` is sorted, as in scikit-learn, and None for a numeric target."""

    name: str
    classes: Array | None = None
    #: Positions in `classes`, in the order of a categorical target's own categories.
    order: tuple[int, ...] = ()
    ordinal: bool = False
    label: str | None = None

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for a numeric target."""
        return len(self.order)


@dataclass(frozen=True, eq=False)
class Schema:
    """The predictors, in order, and the target."""

    columns: tuple[Column, ...]
    target: Target
    #: False where the model was fitted on an array, whose columns are called x0, x1, …
    named: bool = True

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def nominal(self) -> Array:
        return np.array([column.kind == "nominal" for column in self.columns])

    @cached_property
    def usable(self) -> Array:
        """Positions of the columns that can split."""
        return np.flatnonzero([column.unused is None for column in self.columns])

    @cached_property
    def levelled(self) -> list[int]:
        """Positions of the nominal and ordinal columns."""
        return [j for j, column in enumerate(self.columns) if column.kind != "numeric"]

    @cached_property
    def has_times(self) -> bool:
        """Whether any column holds dates or durations."""
        return any(column.unit for column in self.columns)

    @property
    def all_numeric(self) -> bool:
        return not (self.levelled or self.has_times)

    def position(self, name: str | int) -> int:
        return position_of(name, self.names)

    def check(self) -> None:
        """Raise ValueError unless a loaded schema is consistent."""
        n_classes = 0 if self.target.classes is None else len(self.target.classes)
        if sorted(self.target.order) != list(range(n_classes)):
            raise ValueError("the classes do not match their order")
        for column in self.columns:
            sound = (
                isinstance(column.name, str)
                and isinstance(column.levels, tuple)
                and len(column.code_of) == len(column.levels)
                and column.kind in get_args(Kind)
                and column.unit in (None, "date", "duration")
            )
            if not sound:
                raise ValueError(f"column {column.name!r} is not validly described")


def position_of(name: str | int, names: list[str]) -> int:
    """Find a column by its name or, failing that, by its number."""
    if str(name) in names:
        return names.index(str(name))
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    raise no_such("column", name, names)
