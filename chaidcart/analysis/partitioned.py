"""`segment` on a Dask DataFrame: the roles of its columns, and a study that holds no rows."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chaidcart.analysis import comparison
from chaidcart.analysis.roles import DESIGN_ROLES, Roles, as_classes, assign_roles, named_columns
from chaidcart.analysis.study import Sample, sample_of
from chaidcart.data.dataset import Dataset
from chaidcart.data.infer import IDENTIFIER_LEVELS, IDENTIFIER_SHARE
from chaidcart.data.schema import MAX_CLASSES, Array
from chaidcart.partitioned import sampling
from chaidcart.partitioned.data import PartitionedData, for_tree
from chaidcart.partitioned.packing import unpacked
from chaidcart.partitioned.partitions import Partitions
from chaidcart.segments.holdout import Drawn, hold_out
from chaidcart.stats.totals import Totals
from chaidcart.tree.tree import Tree

#: Probabilities are rounded to this many bits for the area under the curve, so that few travel.
_SCORE_BITS = 14


class _Run(NamedTuple):
    """A partition's distinct whole numbers."""

    size: int
    low: int
    high: int
    rising: bool
    #: Their sum and the sum of their squares, modulo 2^64.
    sums: tuple[int, int]


def _run_of(column: pd.Series) -> _Run | None:
    if column.hasnans or not len(column) - 1 <= column.max() - np.float64(column.min()) < 2**53:
        return None
    if (column.dtype.kind == "f" and (column % 1).any()) or not column.is_unique:
        return None
    values = column.to_numpy(np.int64)
    sums = int(values.sum()), int(values @ values)
    return _Run(
        len(values), int(values.min()), int(values.max()), column.is_monotonic_increasing, sums
    )


def _is_row_number(runs: list[Any]) -> bool:
    """As `roles.is_row_number`. Two checksums tell whether unordered numbers are consecutive."""
    if None in runs or (size := sum(run.size for run in runs)) <= IDENTIFIER_LEVELS:
        return False
    low, high = min(run.low for run in runs), max(run.high for run in runs)
    if all(run.rising for run in runs) and all(a.high < b.low for a, b in pairwise(runs)):
        return high - low < 2 * size

    def sums_to(n: int) -> tuple[int, int]:
        return n * (n + 1) // 2, n * (n + 1) * (2 * n + 1) // 6

    found = map(sum, zip(*(run.sums for run in runs), strict=True))
    checks = zip(found, sums_to(high), sums_to(low - 1), strict=True)
    return high - low + 1 == size and not any((f - a + b) % 2**64 for f, a, b in checks)


def _row_numbers(frame: Any, names: list[str], frequency: Any) -> set[str]:
    names = [name for name in names if frame._meta[name].dtype.kind in "iuf"]
    if not names:
        return set()

    def describe(frames: tuple[Any, ...]) -> Any:
        part = frames[0]
        return len(part) and (len(part), [_run_of(part[name]) for name in names])

    found = [part for part in Partitions.of_frames(describe, [frame[names]]).collect() if part]
    by_name = zip(names, zip(*(runs for _, runs in found), strict=True), strict=False)
    numbering = {name for name, runs in by_name if _is_row_number(list(runs))}
    if numbering and frequency is not None:
        units = frequency.sum().compute() if hasattr(frequency, "compute") else np.sum(frequency)
        if sum(size for size, _ in found) <= IDENTIFIER_SHARE * units:
            return set()
    return numbering


def read_roles(
    frame: Any, target: Any, predictors: Any, design: dict[str, Any], declared: list[str]
) -> Roles:
    """As `roles.read_roles`, but lazy: rows are dropped, and counted, when they are coded."""
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.rename(columns={name: str(name) for name in frame.columns})
    named = named_columns(frame._meta, str(target), predictors, design, declared)
    vectors = {role: frame[named[role]] if role in named else design[role] for role in DESIGN_ROLES}
    finder = partial(_row_numbers, frame, frequency=vectors["frequency"])
    roles, chosen = assign_roles(
        list(frame.columns), str(target), named, predictors, declared, finder
    )
    return Roles(frame[chosen], frame[str(target)], list(vectors.values()), np.empty(0), 0, roles)


def distinct_values(y: Any) -> pd.Series:
    """A target's values, each once, up to just over the limit on classes."""

    def few(*parts: pd.Series) -> pd.Series:
        return pd.concat(parts).dropna().drop_duplicates().head(MAX_CLASSES + 1)

    values = Partitions.of_frames(lambda frames: few(*frames), [y]).reduce(few)
    if values.empty:
        raise ValueError(f"No row has a value of the target {y.name!r}.")
    return values


def lazy_classes(y: Any, values: pd.Series, ordinal: Any) -> Any:
    """`roles.as_classes` of a Dask Series with these `distinct_values`."""
    classes = as_classes(values, ordinal)
    if classes is values or len(values) > MAX_CLASSES:
        return y

    def recoded(part: pd.Series) -> pd.Series:
        positions = pd.Index(values).get_indexer(part)
        return pd.Series(classes.array.take(positions, allow_fill=True), part.index, name=y.name)

    return y.map_partitions(recoded, meta=recoded(y._meta))


@dataclass(frozen=True, eq=False)
class PartitionedStudy:
    """As `Study`, for what can be had from totals."""

    data: PartitionedData
    training: PartitionedData
    held: PartitionedData | None = None
    by: Drawn | None = None

    @classmethod
    def of(
        cls, data: PartitionedData, share: float, rng: np.random.Generator
    ) -> "PartitionedStudy":
        """The holdout is drawn among each partition's clusters or strata, and then within them."""
        holdout = hold_out(data.cells, share, rng)
        if holdout is None:
            return cls(data, data)
        units = sampling.from_cells(data, holdout.units, rng)
        return cls(
            data, data.subset(sampling.remainder(data, units)), data.subset(units), holdout.by
        )

    def fit(self, model: Any) -> Any:
        model._fit_partitioned(self.training)
        return model._adopt(self.data.schema)

    def totals(self, tree: Tree, n_jobs: int | None) -> tuple[Totals, Totals | None]:
        return self.data.totals(tree), None if self.held is None else self.held.totals(tree)

    def sample(self) -> Sample:
        data, held_n = self.data, 0 if self.held is None else self.held.n_units
        rows = data.n_rows, data.missing_target, data.zero_weight
        return sample_of(data.cells, *rows, int(held_n), data.weighted, self.by)

    def performance(self, model: Any, event: int) -> dict[str, float]:
        """As `comparison.scores`, from sums."""
        assert self.held is not None
        if not self.data.schema.target.n_classes:
            parts = self.held.parts.map(partial(_errors, model)).collect()
            mass, mean, *errors = np.array(parts).T
            loss, absolute, within = np.average(errors, axis=1, weights=mass).tolist()
            between = np.average((mean - np.average(mean, weights=mass)) ** 2, weights=mass)
            r2 = 1 - loss / float(within + between or np.nan)
            return {"rmse": loss**0.5, "mae": absolute, "r2": r2}
        sums, by_score = self.held.parts.map(partial(_hits, model, event)).reduce(_add_hits)
        is_event, score = (by_score.index.get_level_values(i).to_numpy() for i in range(2))
        auc = comparison.area_under_curve(is_event, score, by_score.to_numpy())
        return {"auc": auc, "brier": float(sums[1] / sums[0]), "accuracy": float(sums[2] / sums[0])}


def _predictions(model: Any, part: Dataset) -> Array:
    """Class probabilities, or one column of numbers."""
    if hasattr(model, "tree_"):
        return model.tree_.value[model.tree_.apply(for_tree(part, model.tree_))]
    return model._finish(model._sum.total(unpacked(part)), len(model.members_)).reshape(
        part.n_rows, -1
    )


def _errors(model: Any, part: Dataset) -> list[float]:
    mass, errors = part.design.mass(), np.abs(_predictions(model, part)[:, 0] - part.y)
    mean = np.average(part.y, weights=mass)
    means = np.average([errors**2, errors, (part.y - mean) ** 2], axis=1, weights=mass)
    return [mass.sum(), mean, *means]


def _hits(model: Any, event: int, part: Dataset) -> tuple[Array, pd.Series]:
    mass, predicted = part.design.mass(), _predictions(model, part)
    losses, right = (
        comparison.row_losses(predicted, part.y, True),
        predicted.argmax(axis=1) == part.y,
    )
    fraction, exponent = np.frexp(predicted[:, event])
    score = np.ldexp(np.round(np.ldexp(fraction, _SCORE_BITS)), exponent - _SCORE_BITS)
    by_score = pd.Series(mass).groupby([part.y == event, score]).sum()
    return np.array([mass.sum(), mass @ losses, mass @ right]), by_score


def _add_hits(first: Any, second: Any) -> tuple[Array, pd.Series]:
    return first[0] + second[0], first[1].add(second[1], fill_value=0)
