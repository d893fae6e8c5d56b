"""The result of `segment`: its tables, what else can be asked of it, and editing it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from chaidcart.analysis import comparison, wording
from chaidcart.analysis.report import Reporting
from chaidcart.analysis.roles import DESIGN_ROLES
from chaidcart.analysis.study import Sample, Study
from chaidcart.data.folds import generator
from chaidcart.data.schema import Array
from chaidcart.model.tree import TreeModel
from chaidcart.segments.estimates import node_estimates, training_estimates
from chaidcart.segments.gains import Selection, gains_table, select
from chaidcart.segments.holdout import hold_out
from chaidcart.segments.replication import splits_table
from chaidcart.segments.stability import Stability
from chaidcart.segments.table import event_position, held_out_table, measure_of
from chaidcart.stats.survey import Estimates
from chaidcart.stats.totals import Totals

if TYPE_CHECKING:
    from chaidcart.analysis.partitioned import PartitionedStudy

USUAL_HOLDOUT = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Reporting):
    """The result of `segment`.

    Attributes
    ----------
    model : estimator
        Fitted to the training part.
    table : DataFrame
        By leaf id, as from `model.segments()` and in its order. `n`, the rate or mean, its
        interval, `lift` and the event shares are held-out; `share` is from all rows; the columns
        that start with `train_` are the training part's.
    splits : DataFrame
        By node id: the `difference` between branches in each part, and the `verdict`.
    settings : dict
        The arguments of `segment` as resolved, without the data and the model.
    columns : DataFrame
        Each column's kind and role.
    sample : Sample
        The numbers of rows read, dropped and held out, and of strata and clusters.
    """

    model: Any
    settings: dict[str, Any]
    columns: pd.DataFrame
    sample: Sample
    event_given: bool
    #: The rows, which a pickled result leaves behind.
    _study: "Study | PartitionedStudy | None"
    edited: bool = False

    @property
    def target(self) -> str:
        return self.settings["target"]

    @property
    def event(self) -> Any:
        return self.settings["event"]

    @property
    def task(self) -> str:
        return self.settings["task"]

    @property
    def is_tree(self) -> bool:
        return isinstance(self.model, TreeModel)

    @property
    def finding(self) -> str:
        """The result in a sentence or two."""
        return wording.finding(self)

    @property
    def notes(self) -> list[str]:
        """Sentences on the choices made and the rows used."""
        return wording.notes(self)

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._table(None) if self.is_tree else pd.DataFrame()

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """The figures of `table` for every node, inner ones too."""
        table = self._table(np.arange(len(self._tree_model.tree_)))
        return table.drop(columns=["cumulative_share", "cumulative_event_share"])

    @cached_property
    def splits(self) -> pd.DataFrame:
        if not self.is_tree:
            return pd.DataFrame()
        return splits_table(self.model.tree_, self._totals[1], self._sizes)

    @cached_property
    def performance(self) -> dict[str, float]:
        """The model's held-out `auc`, `brier` and `accuracy`, or `rmse`, `mae` and `r2`."""
        if not self.sample.held_n:
            return {}
        if not isinstance(study := self._any_study, Study):
            return study.performance(self.model, self._event_position)
        predicted = comparison.held_out_predictions(self.model, self._rows)
        return comparison.scores(predicted, self._rows, self._event_position)

    @property
    def held_out(self) -> Array:
        """Whether each row of the data was held out or, with `frequency`, how many of its units."""
        study = self._rows
        units = np.zeros(len(study.used), bool if study.data.design.frequency is None else np.int64)
        units[study.used] = 0 if study.holdout is None else study.holdout.units
        return units

    def gains(self, step: float = 10) -> pd.DataFrame:
        """Held-out rate, lift and share of events for each `step` per cent, in training order."""
        weight = self._held.weight
        return gains_table(self.table.assign(share=weight[self.table.index] / weight[0]), step)

    def select(self, share: float | None = None, rate: float | None = None) -> Selection:
        """The best segments up to a `share` of the population, or of at least a `rate` (or mean).

        They are chosen by their training rates, so that their held-out figures stay honest.
        """
        apply = self._tree_model.apply
        return select(self.table, self.table[f"train_{measure_of(self.table)}"], apply, share, rate)

    def stability(self, n_samples: int = 200, random_state: Any = 0) -> Stability:
        """Regrow the tree on `n_samples` halves of its training part; see `model.stability`."""
        model = self._tree_model
        return model._stability(self._rows.training(), n_samples, random_state, self.event)

    def compare(self) -> comparison.Comparison:
        """Held-out performance beside a forest's and a regression's, with the forest's importances.

        If no rows were held out, 30% are now, and the model is fitted anew to the rest.
        """
        study, model, seed = self._rows, self.model, self.settings["random_state"]
        if study.holdout is None:
            study = replace(
                study, holdout=hold_out(study.data.design, USUAL_HOLDOUT, generator(seed))
            )
            if study.holdout is None:
                raise ValueError("There are too few rows to hold any out for a comparison.")
            model = study.fit(clone(model))
        name = "tree" if self.is_tree else type(model).__name__
        return comparison.compare(model, name, study, self._event_position, seed)

    def collapse(self, nodes: int | Iterable[int]) -> "Segmentation":
        """A new result in which these nodes are leaves."""
        model = self._tree_model.collapse(nodes)
        return replace(self, model=model, _study=self._any_study, edited=True)

    def split(
        self, node: int, variable: str, *, cuts: Any = None, groups: Any = None
    ) -> "Segmentation":
        """A new result in which a leaf is split by hand; see `model.split`."""
        model = self._tree_model._split(self._rows.training(), node, variable, cuts, groups)
        return replace(self, model=model, edited=True)

    def summary(self) -> str:
        """The rows read, each column's kind and the tree, followed by the printed result."""
        tree = [self.model.summary()] if self.is_tree else []
        return "\n\n".join([wording.columns_text(self), *tree, repr(self)])

    def __repr__(self) -> str:
        return wording.result_text(self)

    def __getstate__(self) -> dict[str, Any]:
        figures = {"performance": self.performance} | (
            {"_totals": self._totals} if self.is_tree else {}
        )
        # A design given as arrays is row data too. Empty ones still say that it was given.
        emptied = {role: () for role in DESIGN_ROLES if np.ndim(self.settings[role])}
        return vars(self) | figures | {"_study": None, "settings": self.settings | emptied}

    @property
    def _rows(self) -> Study:
        if not isinstance(study := self._any_study, Study):
            raise ValueError(
                "This needs the rows in memory, and these are on Dask. Call segment on a sample, "
                "such as data.sample(frac=0.01).compute()."
            )
        return study

    @property
    def _any_study(self) -> "Study | PartitionedStudy":
        if self._study is None:
            raise ValueError("A pickled or copied result has no rows. Call segment again.")
        return self._study

    @property
    def _tree_model(self) -> TreeModel:
        if not self.is_tree:
            raise ValueError(self.finding)
        return self.model

    @property
    def _event_position(self) -> int:
        return event_position(self.model.schema_.target, self.event, np.empty(0))

    @cached_property
    def _totals(self) -> tuple[Totals, Totals | None]:
        """By leaf, of all rows and of those held out. All tables follow from these."""
        return self._any_study.totals(self._tree_model.tree_, self.model.n_jobs)

    @property
    def _sizes(self) -> Array:
        """The held-out design's strata: the whole design's, where the part is a domain of it."""
        whole, held = self._totals
        is_domain = self.sample.holdout_by == "rows within clusters"
        return (whole if held is None or is_domain else held).stratum_sizes()

    @cached_property
    def _held(self) -> Estimates:
        held, tree = self._totals[1], self.model.tree_
        return training_estimates(tree) if held is None else node_estimates(tree, held, self._sizes)

    def _table(self, nodes: Array | None) -> pd.DataFrame:
        tree, whole = self.model.tree_, self._totals[0]
        weight, n = (
            tree.subtree_totals(np.bincount(whole.domain, amounts, len(tree)))
            for amounts in (whole.weighted[:, 0], whole.n)
        )
        table = held_out_table(tree, self._held, weight, self.event, nodes)
        table.insert(table.columns.get_loc("share"), "total_n", n[table.index].astype(np.int64))
        survey = any(self.settings[role] is not None for role in ("weight", "strata", "cluster"))
        table.attrs |= {"held_out": bool(self.sample.held_n), "survey": survey}
        return table
