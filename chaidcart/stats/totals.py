"""Weighted sums of rows by domain and sampling unit, which add across chunks of data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from chaidcart.jit import amount, brisk, inline, jit, lean

Array = np.ndarray

#: Keys that range over more than this many times their number are sorted, not tabulated.
_DENSE = 8


class Nesting(NamedTuple):
    """For each domain: the earlier one that holds it, or -1, and what its y is measured from."""

    parent: Array
    origin: Array

    @classmethod
    def apart(cls, n_domains: int) -> Self:
        return cls(np.full(n_domains, -1), np.zeros(n_domains))


@jit
def _number_by_table(keys: Array, low: int, size: int, number: Array) -> Array:
    place, count = np.full(size, -1), 0
    for i in range(len(keys)):
        place[np.uint64(keys[i] - low)] = i
    example = np.empty(min(size, len(keys)) + 1, np.int64)
    for key in range(size):
        example[count], occurs = place[key], place[key] >= 0
        place[key], count = count, count + occurs
    for i in range(len(keys)):
        number[i] = place[np.uint64(keys[i] - low)]
    return example[:count]


def tabulated(keys: Array) -> tuple[Array, Array] | None:
    """`distinct` for integers that lie close enough together for a table, and otherwise None."""
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, -1)
    if high - low >= _DENSE * len(keys):
        return None
    keys, number = np.require(keys, np.int64, ("C", "W")), np.empty(len(keys), np.int64)
    return number, _number_by_table(keys, low, high - low + 1, number)


def distinct(keys: Array) -> tuple[Array, Array]:
    """Number the distinct keys in order. Returns each key's number, and a position of each."""
    if (found := tabulated(keys)) is not None:
        return found
    order, number = np.argsort(keys), np.empty(len(keys), np.int64)
    new = np.diff(keys[order], prepend=-1) != 0
    number[order] = np.cumsum(new) - 1
    return number, order[new]


def pairs(domain: Array, group: Array) -> tuple[Array, Array]:
    """`distinct` for pairs of codes. They come in the groups' order."""
    return distinct(group * (domain.max(initial=0) + 1) + domain)


# Tables here are long and narrow, so they are held by column: NumPy is slow along short rows.


@brisk
def _add_by_group(group: Array, columns: Array, sums: Array) -> None:
    for i in range(len(group)):
        for k in range(len(columns)):
            sums[k, np.uint64(group[i])] += columns[k, i]


def sum_by(group: Array, values: Array, size: int) -> Array:
    """Add up a vector, or the rows of a table, by group."""
    columns = np.require(np.atleast_2d(values.T), np.float64, ("C", "W"))
    sums = np.zeros((len(columns), size))
    _add_by_group(np.require(group, np.int64, ("C", "W")), columns, sums)
    return sums.T if values.ndim == 2 else sums[0]


def _rows(values: Array, rows: Array) -> Array:
    return values.T.take(rows, axis=-1).T


@inline
def _shift_row(sums: Array, by: float) -> None:
    """Turn sums of y⁰, y¹, y², … into those of y + `by`, by Pascal's rule."""
    for start in range(1, len(sums) if by else 0):
        for power in range(len(sums) - 1, start - 1, -1):
            sums[power] += by * sums[power - 1]


@lean
def _shift_rows(sums: Array, by: Array) -> None:
    for i in range(len(sums)):
        _shift_row(sums[i], by[i])


def shift(sums: Array, by: Array) -> Array:
    """From each row's sums of the powers of y, those of y + `by`."""
    shifted = np.array(sums, order="C")
    _shift_rows(shifted, np.ascontiguousarray(by))
    return shifted


@lean
def _add_to_parents(sums: Array, nesting: Nesting, spare: Array) -> None:
    for domain in range(len(sums) - 1, -1, -1):
        parent = nesting.parent[domain]
        if parent >= 0:
            for k in range(len(spare)):
                spare[k] = sums[domain, k]
            _shift_row(spare, nesting.origin[domain] - nesting.origin[parent])
            for k in range(len(spare)):
                sums[parent, k] += spare[k]


def domain_sums(domain: Array, values: Array, nesting: Nesting) -> Array:
    """Add up a table of cells by domain, each domain including those within it."""
    sums = np.ascontiguousarray(sum_by(domain, values, len(nesting.parent)))
    _add_to_parents(sums, nesting, np.empty(sums.shape[1]))
    return sums


@inline
def _add_powers(table: Array, cell: int, mass: float, y: float, classify: bool) -> None:
    """Add to a table by column: the mass, and then that of y's class or the powers of y."""
    table[0, cell] += mass
    if classify and len(table) > 1:
        table[np.uint64(1 + int(y)), cell] += mass
    for power in range(1, 0 if classify else len(table)):
        mass *= y
        table[power, cell] += mass


@brisk
def _add_rows(
    cell: Array, y: Array, units: Array, weight: Array, classify: bool, n: Array, tables: tuple
) -> None:
    """The `tables` are those under w, w² and w³. Empty `units` or `weight` stand for ones."""
    weighted, squared, cubed = tables
    for i in range(len(cell)):
        at, own, count = np.uint64(cell[i]), amount(weight, i), amount(units, i)
        n[at] += count
        _add_powers(weighted, at, count * own, y[i], classify)
        _add_powers(squared, at, count * own * own, y[i], classify)
        if len(cubed):
            _add_powers(cubed, at, count * own * own * own, y[i], classify)


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over the units in each cell: a domain within a cluster or, without clusters, a stratum.

    `weighted` has the columns Σw and then Σw for each class, or Σwy and Σwy² for a numeric target.
    `squared` is the same with w² for w; with clusters, only its first column is needed. Cells are
    distinct, and none is empty.
    """

    domain: Array
    stratum: Array
    cluster: Array | None
    n: Array
    weighted: Array
    squared: Array
    numeric: bool
    #: Σw³ times y⁰ to y³, if asked for. They give the skewness of a mean.
    cubed: Array | None = None

    @classmethod
    def of_rows(
        cls,
        domain: Array,
        y: Array,
        n_classes: int,
        frequency: Array | None = None,
        weight: Array | None = None,
        strata: Array | None = None,
        cluster: Array | None = None,
        *,
        cubes: bool = False,
    ) -> Self:
        """Total class codes, or numbers if `n_classes` is 0. Clusters are coded across strata."""
        group = strata if cluster is None else cluster
        cell, example = distinct(domain) if group is None else pairs(domain, group)
        size, width = len(example), 1 + (n_classes or 2)
        widths = width, width if cluster is None else 1, 4 * (cubes and not n_classes)
        n, tables = np.zeros(size), tuple(np.zeros((columns, size)) for columns in widths)
        given = [np.empty(0) if part is None else part for part in (y, frequency, weight)]
        floats = [np.require(part, np.float64, ("C", "W")) for part in given]
        _add_rows(cell, *floats, n_classes > 0, n, tables)
        stratum = np.zeros(size, np.int64) if strata is None else strata[example]
        psu = None if cluster is None else cluster[example]
        weighted, squared, cubed = tables[0].T, tables[1].T, tables[2].T if widths[2] else None
        return cls(domain[example], stratum, psu, n, weighted, squared, not n_classes, cubed)

    @classmethod
    def merged(cls, parts: Sequence["Totals"]) -> Self:
        """The totals of all the parts' rows together, each cell appearing once."""

        def joined(name: str) -> Array:
            return np.concatenate([getattr(part, name).T for part in parts], axis=-1).T

        domain, stratum = joined("domain"), joined("stratum")
        cluster = None if parts[0].cluster is None else joined("cluster")
        cell, example = pairs(domain, stratum if cluster is None else cluster)
        n, weighted, squared = (
            sum_by(cell, joined(name), len(example)) for name in ("n", "weighted", "squared")
        )
        psu = None if cluster is None else cluster[example]
        cubed = None if parts[0].cubed is None else sum_by(cell, joined("cubed"), len(example))
        return cls(
            domain[example], stratum[example], psu, n, weighted, squared, parts[0].numeric, cubed
        )

    def take(self, cells: Array) -> Self:
        arrays = {k: _rows(v, cells) for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def shifted(self, by: Array) -> Self:
        """The totals of y + `by`, which holds a number for each cell."""
        cubed = None if self.cubed is None else shift(self.cubed, by)
        return replace(
            self, weighted=shift(self.weighted, by), squared=shift(self.squared, by), cubed=cubed
        )

    @property
    def responses(self) -> slice:
        """The columns of the classes, or of Σwy."""
        return slice(1, 2 if self.numeric else None)

    @property
    def squares(self) -> slice:
        """The columns of the responses' squares. A class indicator is its own square."""
        return slice(2 if self.numeric else 1, None)

    def stratum_sizes(self) -> Array:
        """The sampling units in each stratum: clusters or, without any, units."""
        if self.cluster is None:
            return np.bincount(self.stratum, self.n)
        return np.bincount(self.stratum[distinct(self.cluster)[1]]).astype(np.float64)
