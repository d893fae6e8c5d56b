"""The rows of an analysis, coded once and parted into training and held-out units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.segments.estimates import leaf_totals
from chaidcart.segments.holdout import (
    Drawn,
    Holdout,
    count_groups,
    data_part,
    design_df,
    design_part,
)
from chaidcart.stats.totals import Totals, distinct
from chaidcart.tree.tree import Tree


@dataclass(frozen=True)
class Sample:
    """What was read, dropped and held out. Those ending in `n` count rows by their frequency."""

    rows_read: int
    missing_target: int
    zero_weight: int
    n: int
    train_n: int
    held_n: int
    unequal_weights: bool
    #: Numbers of strata and clusters, 0 where the design has none.
    strata: int
    clusters: int
    #: Strata with a single sampling unit.
    lonely_strata: int
    design_df: int
    holdout_by: Drawn | None


@dataclass(frozen=True, eq=False)
class Study:
    """`X` and `data` are the same rows, raw and coded: those marked `used` in the user's table."""

    X: pd.DataFrame
    data: Dataset
    used: Array
    holdout: Holdout | None

    def training(self) -> Dataset:
        if self.holdout is None:
            return self.data
        return data_part(self.data, self.data.design.units() - self.holdout.units)

    @cached_property
    def held(self) -> tuple[Array, Design]:
        """The positions of the held-out rows, and their design."""
        assert self.holdout is not None
        return design_part(self.data.design, self.holdout.units)

    def fit(self, model: Any) -> Any:
        """Fit one of our estimators to the training part."""
        model._fit(self.training())
        return model._adopt(self.data.schema)

    def totals(self, tree: Tree, n_jobs: int | None) -> tuple[Totals, Totals | None]:
        """The totals by leaf of all rows, and of those held out."""
        leaves, y = tree.apply(self.data, n_jobs), self.data.y
        whole = leaf_totals(tree, leaves, y, self.data.design)
        if self.holdout is None:
            return whole, None
        rows, design = self.held
        return whole, leaf_totals(tree, leaves[rows], y[rows], design)

    def sample(self, missing_target: int) -> Sample:
        design = self.data.design
        held_n = 0 if self.holdout is None else int(self.holdout.units.sum())
        rows = design.n_rows, missing_target, len(self.used) - missing_target - design.n_rows
        unequal = design.weight is not None and bool(np.ptp(design.weight))
        by = None if self.holdout is None else self.holdout.by
        return sample_of(design, *rows, held_n, unequal, by)


def sample_of(
    design: Design,
    n_rows: int,
    missing_target: int,
    zero_weight: int,
    held_n: int,
    unequal_weights: bool,
    holdout_by: Drawn | None,
) -> Sample:
    if design.strata is None:
        sizes: Array = np.empty(0)
    elif design.cluster is None:
        sizes = np.bincount(design.strata, design.frequency)
    else:
        sizes = np.bincount(design.strata[distinct(design.cluster)[1]])
    return Sample(
        rows_read=n_rows + missing_target + zero_weight,
        missing_target=missing_target,
        zero_weight=zero_weight,
        n=int(design.n_units),
        train_n=int(design.n_units) - held_n,
        held_n=held_n,
        unequal_weights=unequal_weights,
        strata=len(sizes),
        clusters=0 if design.cluster is None else count_groups(design.cluster),
        lonely_strata=int((sizes == 1).sum()),
        design_df=design_df(design),
        holdout_by=holdout_by,
    )
