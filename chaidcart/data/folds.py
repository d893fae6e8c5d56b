"""Folds and resamples. All draw units, not rows, and keep clusters whole.

Each gives the number of units that it takes from every row, to be used as a frequency. Folds may
give them as unsigned integers.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.jit import brisk

#: NumPy's limit for drawing without replacement; beyond it, replacement makes no difference.
_HYPERGEOMETRIC_LIMIT = 10**9


def generator(random_state: Any) -> np.random.Generator:
    """A generator from anything that scikit-learn takes as a `random_state`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def draw_units(sizes: Array, count: int, rng: np.random.Generator, replace: bool) -> Array:
    """How many of `count` units, drawn at random, come from each group of these sizes."""
    total = int(sizes.sum())
    if total == len(sizes) and sizes.all():
        drawn = rng.integers(total, size=count) if replace else rng.permutation(total)[:count]
        return np.bincount(drawn, minlength=total)
    if replace:
        return rng.multinomial(count, sizes / total)
    if total >= _HYPERGEOMETRIC_LIMIT:
        return rng.binomial(sizes, count / total)
    method: Any = "count" if total <= 4 * len(sizes) else "marginals"
    return rng.multivariate_hypergeometric(sizes, count, method=method)


def resample(design: Design, rng: np.random.Generator, share: float, replace: bool) -> Array:
    """A random share of the sampling units, drawn with or without replacement.

    Strata are sampled apart, in proportion. Shares are rounded up or down at random, so that a
    stratum with a single cluster is sometimes in and sometimes out.
    """
    if design.cluster is None:
        units = 1 if design.frequency is None else design.frequency.astype(np.int64)
        sizes, strata = np.broadcast_to(units, design.n_rows), design.strata
    else:
        _, first, cluster = np.unique(design.cluster, return_index=True, return_inverse=True)
        sizes = np.ones(len(first), np.int64)
        strata = None if design.strata is None else design.strata[first]
    if strata is None:
        drawn = draw_units(sizes, max(1, round(share * sizes.sum())), rng, replace)
    else:
        drawn = _draw_within(strata, sizes, share, rng, replace)
    return drawn.astype(np.float64) if design.cluster is None else drawn[cluster] * design.units()


def _draw_within(
    strata: Array, sizes: Array, share: float, rng: np.random.Generator, replace: bool
) -> Array:
    members = np.argsort(strata, kind="stable")
    groups = np.split(members, np.flatnonzero(np.diff(strata[members])) + 1)
    lonely = [group for group in groups if sizes[group].sum() == 1]
    groups = [group for group in groups if sizes[group].sum() > 1]
    if lonely:  # drawn with replacement by themselves, they could never be left out
        groups.append(np.concatenate(lonely))
    wanted = np.cumsum([share * sizes[group].sum() for group in groups])
    ends = np.floor(wanted * (max(1.0, wanted[-1]) / wanted[-1]) + rng.random())
    drawn = np.zeros(len(sizes), np.int64)
    for group, count in zip(groups, np.diff(ends, prepend=0).astype(int), strict=True):
        drawn[group] = draw_units(sizes[group], count, rng, replace)
    return drawn


def folds(
    data: Dataset, cv: Any, rng: np.random.Generator, identity: Array | None = None
) -> Iterator[tuple[Array, Array]]:
    """The training and held-out units of each fold.

    `cv` is a count, a scikit-learn splitter or a list of (train, test) positions. `identity`
    gives equal rows equal numbers; with it, the folds ignore row order and aggregation.
    """
    units = data.design.units()
    if not isinstance(cv, Integral):
        yield from _given_folds(data, cv)
    elif data.design.cluster is not None:
        for held in cluster_folds(data.design, int(cv), rng):
            yield units * ~held, units * held
    else:
        dealt, units = unit_folds(units, int(cv), rng, identity), compact(units)
        del identity
        for held in dealt:
            yield units - held, held


def cluster_folds(design: Design, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Deal shuffled clusters to folds, one stratum after another, so that folds span the strata."""
    assert design.cluster is not None
    _, first, cluster = np.unique(design.cluster, return_index=True, return_inverse=True)
    if len(first) < 2:
        raise ValueError("Cross-validation keeps clusters whole, so it needs two or more.")
    dealt = rng.permutation(len(first))
    if design.strata is not None:
        dealt = dealt[np.argsort(design.strata[first][dealt], kind="stable")]
    fold = (np.argsort(dealt) % count)[cluster]
    return (fold == k for k in range(min(count, len(first))))


def compact(units: Array) -> Array:
    """Whole numbers of units, in the narrowest type that holds them."""
    return units.astype(np.min_scalar_type(int(units.max(initial=0))))


def unit_folds(
    units: Array, count: int, rng: np.random.Generator, identity: Array | None
) -> list[Array]:
    """Draw each fold at random from the units not yet held out, with equal rows as one group."""
    if identity is None:
        identity = np.arange(len(units))
    order = np.argsort(identity)
    starts = np.flatnonzero(np.append(True, identity[order][1:] != identity[order][:-1]))
    sizes, held, dealt = units[order].astype(np.int64), np.empty(len(units), np.int64), []
    remaining = np.add.reduceat(sizes, starts)
    for to_go in range(min(count, int(sizes.sum())), 0, -1):
        drawn = draw_units(remaining, int(remaining.sum()) // to_go, rng, replace=False)
        remaining -= drawn
        _take_in_turn(drawn, starts, order, sizes, held)
        dealt.append(compact(held))
    return dealt


@brisk
def _take_in_turn(drawn: Array, starts: Array, order: Array, sizes: Array, held: Array) -> None:
    """Take each group's drawn units from what its rows have left, the earlier rows first."""
    for group in range(len(starts)):
        wanted = drawn[group]
        for i in range(starts[group], starts[group + 1] if group + 1 < len(starts) else len(order)):
            held[order[i]] = taken = min(wanted, sizes[i])
            sizes[i], wanted = sizes[i] - taken, wanted - taken


def _given_folds(data: Dataset, cv: Any) -> Iterator[tuple[Array, Array]]:
    """A user's folds. Listed positions count the user's rows, including those of zero weight."""
    units, positions = data.design.units(), np.arange(data.n_rows)
    if hasattr(cv, "split"):
        groups = data.design.cluster if "Group" in type(cv).__name__ else None
        test_fold = getattr(cv, "test_fold", None)
        if test_fold is not None and data.kept is not None:
            positions = data.kept
        cv = cv.split(np.empty((data.n_rows, 0)), data.y, groups)
    elif data.kept is not None:
        positions = data.kept
    for train, test in cv:
        training, held = (np.bincount(part, minlength=positions[-1] + 1) for part in (train, test))
        if data.kept is None and max(len(training), len(held)) > data.n_rows:
            raise ValueError(f"cv lists a row beyond the {data.n_rows:,} that were given.")
        training, held = units * training[positions], units * held[positions]
        if not training.any():
            raise ValueError("cv has a fold with no training rows.")
        yield training, held
