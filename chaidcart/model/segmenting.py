"""A tree estimator's segments: their table, gains and stability, and editing them."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from chaidcart.data.dataset import Dataset
from chaidcart.data.encode import evaluation_data
from chaidcart.data.schema import Array
from chaidcart.data.table import is_dask
from chaidcart.segments import editing
from chaidcart.segments.estimates import estimates_on, keeping, node_estimates, training_estimates
from chaidcart.segments.gains import Selection, gains_table, select
from chaidcart.segments.stability import Stability, stability
from chaidcart.segments.table import best_first, event_position, measure_of, segment_table
from chaidcart.stats.survey import Estimates
from chaidcart.tree.tables import require_node
from chaidcart.tree.tree import Stop, Tree

#: Settings under which a model grows whatever its other limits allow, and only that.
_UNCHECKED = {
    "min_samples_split": 2,
    "max_leaf_nodes": None,
    "max_features": None,
    "prune": None,
    "missing": "learn",
    "alpha_split": 1.0,
}
#: Settings under which it keeps each level of a single predictor apart.
_EVERY_LEVEL = {
    "max_depth": None,
    "min_samples_leaf": 1,
    "max_bins": None,
    "method": "kass",
    "alpha_merge": 1.0,
    "adjust": "none",
}


class Segmenting:
    if TYPE_CHECKING:
        n_jobs: int | None

        @property
        def _tree(self) -> Tree: ...
        def _holding(self, tree: Tree) -> Self: ...
        def apply(self, X: Any) -> Array: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def _grow(self, data: Dataset) -> Tree: ...
        def _grower(self, data: Dataset) -> Any: ...

    def _keeps_estimates(self, is_survey: bool) -> bool:
        """A simple random sample needs none, unless priors have moved the nodes' probabilities."""
        return is_survey or getattr(self, "priors", None) is not None

    def _with_estimates(self, tree: Tree, data: Dataset) -> Tree:
        """Add to a new tree what its segment table needs from the training rows."""
        if self._keeps_estimates(data.design.is_survey):
            return keeping(tree, estimates_on(tree, data, self.n_jobs))
        return tree

    def segments(
        self,
        X: Any = None,
        y: Any = None,
        *,
        event: Any = None,
        sample_weight: Any = None,
        frequency: Any = None,
        strata: Any = None,
        cluster: Any = None,
    ) -> pd.DataFrame:
        """The leaves, best first, with their rules and design-based estimates.

        Parameters
        ----------
        X, y : optional
            The rows to estimate from. By default these are the training rows, whose rates are
            optimistic because they chose the splits.
        event : optional
            The class whose rate is shown; by default the rarest in training. The table's
            `attrs["event"]` names it.
        sample_weight, frequency, strata, cluster : array-like, optional
            The design of `X`, as in `fit`.

        Returns
        -------
        DataFrame by leaf id
            `rule`, `n`, `effective_n`, `share`, `rate` (or `mean`), `se`, the 95% limits `ci_low`
            and `ci_high`, `lift`, `event_share`, `cumulative_share`, `cumulative_event_share` and
            `small_base`. With more than two classes, `rate_<class>` for each.
        """
        estimates = self._estimates(X, y, sample_weight, frequency, strata, cluster)
        return segment_table(self._tree, estimates, event)

    def _estimates(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        frequency: Any = None,
        strata: Any = None,
        cluster: Any = None,
    ) -> Estimates:
        tree, design = self._tree, (sample_weight, frequency, strata, cluster)
        if X is None:
            if any(given is not None for given in (y, *design)):
                raise ValueError("y and the design describe the rows of X, so X is needed too.")
            return training_estimates(tree)
        if y is None:
            raise ValueError("Estimating segments from the rows of X needs their target, y.")
        if is_dask(X):
            from chaidcart.partitioned import reading

            totals = reading.evaluation_data(tree.schema, X, y, *design).totals(tree)
            return node_estimates(tree, totals)
        data = evaluation_data(tree.schema, X, y, *design)
        if not data.n_rows:
            raise ValueError("X has no rows to estimate segments from.")
        return estimates_on(tree, data, self.n_jobs)

    def gains(self, X: Any = None, y: Any = None, *, step: float = 10, **rows: Any) -> pd.DataFrame:
        """Rate, lift and share of events for each `step` per cent of the population.

        Segments are taken in their training order, so that gains on new rows are not flattered.
        The other arguments are those of `segments`.
        """
        tree, event = self._tree, rows.pop("event", None)
        training = training_estimates(tree)
        order = best_first(
            tree, training, event_position(tree.schema.target, event, training.mean[0])
        )
        table = segment_table(tree, self._estimates(X, y, **rows), event, order, rules=False)
        return gains_table(table, step)

    def select(
        self, share: float | None = None, rate: float | None = None, *, event: Any = None
    ) -> Selection:
        """Choose the best segments by their training figures.

        Parameters
        ----------
        share : float, optional
            Take whole segments, best first, up to this share of the population.
        rate : float, optional
            Take segments whose rate, or mean, is at least this.
        event : optional
            As in `segments`.

        Returns
        -------
        Selection
            With `rules`, `mask(X)`, `share`, `rate` and `event_share`.
        """
        table = self.segments(event=event)
        return select(table, table[measure_of(table)], self._holding(self._tree).apply, share, rate)

    def collapse(self, nodes: int | Iterable[int]) -> Self:
        """A new model in which these nodes are leaves. Its nodes are numbered afresh."""
        tree = self._tree
        collapsed = np.zeros(len(tree), bool)
        for node in nodes if isinstance(nodes, Iterable) else [nodes]:
            require_node(tree, node)
            collapsed[int(node)] = True
        return self._holding(tree.collapse(collapsed, Stop.COLLAPSED))

    def split(
        self,
        node: int,
        variable: str,
        X: Any,
        y: Any,
        *,
        cuts: Any = None,
        groups: Any = None,
        **design: Any,
    ) -> Self:
        """A new model in which a leaf is split by hand. Its nodes are numbered afresh.

        Parameters
        ----------
        node : int
            The leaf.
        variable : str
            The predictor. Without `cuts` or `groups`, the model's method finds its best split.
        X, y, sample_weight, frequency, strata, cluster
            The arguments of `fit`, since a tree keeps no rows.
        cuts : list, optional
            The upper ends of the branches: numbers, dates or ordinal levels. Missing values get a
            branch of their own.
        groups : list of lists, optional
            The levels of each branch, with None for missing. Any others form a further branch.
        """
        data = evaluation_data(self._tree.schema, X, y, **design)
        editing.require_training_rows(self._tree, data)
        return self._split(data, node, variable, cuts, groups)

    def _split(self, data: Dataset, node: int, variable: str, cuts: Any, groups: Any) -> Self:
        tree = self._tree
        require_node(tree, node)
        if tree.n_children[node]:
            raise ValueError(f"Node {node} is not a leaf. Collapse it first.")
        rows = np.flatnonzero(tree.apply(data) == node)
        position = tree.schema.position(variable)
        column, values = tree.schema.columns[position], data.values(position, rows)
        if column.unused:
            raise ValueError(f"{column.name!r} cannot split: it is {column.unused}.")
        if cuts is not None and groups is not None:
            raise ValueError("Give cuts or groups, not both.")
        if cuts is not None:
            split = editing.split_at_cuts(position, column, values, cuts)
        elif groups is not None:
            split = editing.split_into_groups(position, column, values, groups)
        else:
            forced = self._altered(_UNCHECKED | {"max_depth": 1, "first_split": column.name})
            found = editing.grown_on(forced._grower(data), data, rows).splits.at(0)
            if not found or found[0].variable != position:
                raise ValueError(
                    f"{column.name!r} offers no split of node {node} with min_samples_leaf rows in "
                    "each branch. Give cuts or groups."
                )
            split = editing.with_gaps(found[0], values)

        grown = editing.split_leaf(
            *(tree, data, node, rows, split),
            lambda coded, first: self._altered(
                _UNCHECKED | _EVERY_LEVEL | {"first_split": first}
            )._grower(coded),
        )
        return self._holding(self._with_estimates(grown, data))

    def stability(
        self,
        X: Any,
        y: Any,
        *,
        n_samples: int = 200,
        random_state: Any = 0,
        event: Any = None,
        **design: Any,
    ) -> Stability:
        """Regrow the tree on halves of the rows, with size limits halved, and see what comes back.

        Parameters
        ----------
        X, y, sample_weight, frequency, strata, cluster
            The arguments of `fit`. Halves are drawn without replacement, in whole clusters.
        n_samples : int
            The number of half-samples.
        random_state : int
            Their seed.
        event : optional
            Orders the segments, as in `segments`.

        Returns
        -------
        Stability
            With the tables `variables`, `cuts` and `segments`.
        """
        data = evaluation_data(self._tree.schema, X, y, **design)
        editing.require_training_rows(self._tree, data)
        return self._stability(data, n_samples, random_state, event)

    def _stability(self, data: Dataset, n_samples: int, seed: Any, event: Any) -> Stability:
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number from 1, not {n_samples!r}.")
        settings = self.get_params(deep=False)
        changes: dict[str, Any] = {"n_jobs": 1, "verbose": 0}
        for name, least in {"min_samples_split": 2, "min_samples_leaf": 1}.items():
            if isinstance(settings[name], Integral):  # a fraction halves by itself
                changes[name] = max(least, (settings[name] + 1) // 2)
        if not isinstance(settings.get("prune"), str):
            changes["cv"] = None
        elif not isinstance(settings["cv"], Integral):  # folds of the whole do not fit a half
            changes["cv"] = 10
        grow = self._altered(changes)._grow
        return stability(self._tree, data, grow, n_samples, seed, event, self.n_jobs)

    def _altered(self, changes: dict[str, Any]) -> Self:
        """An unfitted model with these settings changed, where its method has them."""
        settings = self.get_params(deep=False)
        return type(self)(**{name: changes.get(name, value) for name, value in settings.items()})
