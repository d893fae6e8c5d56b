"""How the rows were sampled: frequencies, sampling weights, strata and clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chaidcart.data.schema import Array
from chaidcart.data.table import as_vector
from chaidcart.data.values import numbers_like
from chaidcart.stats.totals import tabulated


@dataclass(frozen=True, eq=False)
class Design:
    """Per-row arrays, each None where it was not given.

    A *unit* is one of the identical rows that a row with a `frequency` stands for. `weight` is a
    unit's sampling weight, with mean 1 over units. `strata` and `cluster` are codes from 0, and
    clusters are numbered across strata.
    """

    n_rows: int
    frequency: Array | None = None
    weight: Array | None = None
    strata: Array | None = None
    cluster: Array | None = None

    @property
    def is_survey(self) -> bool:
        return self.weight is not None or self.is_grouped

    @property
    def is_grouped(self) -> bool:
        return self.strata is not None or self.cluster is not None

    @cached_property
    def n_units(self) -> float:
        return float(self.n_rows if self.frequency is None else self.frequency.sum())

    def units(self) -> Array:
        """The number of units in each row."""
        return np.ones(self.n_rows) if self.frequency is None else self.frequency

    def mass(self) -> Array:
        """Each row's whole weight: its units times their sampling weight."""
        if self.weight is None:
            return self.units()
        return self.weight if self.frequency is None else self.frequency * self.weight

    @property
    def parts(self) -> tuple[Array | None, ...]:
        return self.frequency, self.weight, self.strata, self.cluster

    def take(self, rows: Array | slice) -> "Design":
        """The design of some rows, with their weights and codes as they were."""
        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return Design(n_rows, *(None if part is None else part[rows] for part in self.parts))


class Amounts(NamedTuple):
    """The weights and frequencies of the rows where neither is zero, and those rows if not all."""

    weight: Array | None
    units: Array | None
    kept: Array | None

    def require_rows(self) -> "Amounts":
        if any(part is not None and not len(part) for part in self):
            raise no_rows_left()
        return self


def read_design(
    n_rows: int,
    sample_weight: Any = None,
    frequency: Any = None,
    strata: Any = None,
    cluster: Any = None,
) -> tuple[Design, Array | None]:
    """Check the design. Returns it less its rows of zero weight, and those kept if not all."""
    amounts = positive_amounts(n_rows, sample_weight, frequency).require_rows()
    return coded_design(n_rows, amounts, strata, cluster), amounts.kept


def coded_design(n_rows: int, amounts: Amounts, strata: Any, cluster: Any) -> Design:
    weight, units, kept = amounts
    if weight is not None:
        weight = weight / weight.max()
        weight /= np.average(weight, weights=units)
    stratum = group_codes(strata, "strata", n_rows, kept)
    psu = group_codes(cluster, "cluster", n_rows, kept)
    if psu is not None and stratum is not None:
        psu = _sorted_codes(stratum * (psu.max() + 1) + psu)
    return Design(n_rows if kept is None else len(kept), units, weight, stratum, psu)


def no_rows_left() -> ValueError:
    return ValueError("Every row has a weight or frequency of zero: nothing is left to fit.")


def positive_amounts(n_rows: int, sample_weight: Any, frequency: Any) -> Amounts:
    weight = read_amounts(sample_weight, "sample_weight", n_rows)
    units = read_amounts(frequency, "frequency", n_rows)
    if units is not None and (fractional := np.count_nonzero(units != np.round(units))):
        raise ValueError(
            f"frequency counts identical rows, but {fractional:,} of its values are not whole "
            "numbers. Pass sampling weights as sample_weight."
        )
    if units is not None and units.sum() >= 2**53:
        raise ValueError(
            f"frequency adds up to {units.sum():.3g} rows, and counts are exact only below 2⁵³. "
            "Pass sampling weights as sample_weight."
        )
    given, kept = [amounts for amounts in (weight, units) if amounts is not None], None
    if any(amounts.min(initial=1) == 0 for amounts in given):
        kept = np.flatnonzero(np.logical_and.reduce([amounts > 0 for amounts in given]))
        weight, units = (None if a is None else a[kept] for a in (weight, units))
    return Amounts(weight, units, kept)


def read_amounts(values: Any, what: str, n_rows: int) -> Array | None:
    """Weights or frequencies as finite, non-negative numbers."""
    if values is None:
        return None
    amounts = np.array(numbers_like(as_vector(values, what, n_rows), what, None), dtype=np.float64)
    if not (amounts.min(initial=0) == 0 and amounts.max(initial=0) < np.inf):
        faults = {"missing (NaN)": np.isnan(amounts), "infinite": np.isinf(amounts)}
        for fault, rows in {**faults, "negative": amounts < 0}.items():
            if count := np.count_nonzero(rows):
                raise ValueError(f"{what} is {fault} in {count:,} of {n_rows:,} rows.")
    return amounts


def group_codes(values: Any, what: str, n_rows: int, kept: Array | None) -> Array | None:
    if values is None:
        return None
    values = as_vector(values, what, n_rows)
    codes = _sorted_codes(values if kept is None else values[kept])
    if count := np.count_nonzero(codes < 0):
        raise ValueError(f"{what} is missing in {count:,} of {n_rows:,} rows.")
    return codes


def _sorted_codes(values: Any) -> Array:
    """Each value's rank among the distinct values, or -1 if it is missing."""
    whole = isinstance(values, np.ndarray) and values.dtype.kind == "i"
    if whole and (found := tabulated(values)):  # a table beats hashing
        return found[0]
    return pd.factorize(values, sort=True)[0].astype(np.int64, copy=False)
