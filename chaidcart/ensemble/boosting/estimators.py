"""The gradient boosting estimators."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from chaidcart import threads
from chaidcart.cart.estimators import CARTRegressor
from chaidcart.data.dataset import Dataset
from chaidcart.data.encode import evaluation_data
from chaidcart.data.folds import generator
from chaidcart.data.schema import MAX_LEVELS, Array, Schema, Target
from chaidcart.data.table import is_dask
from chaidcart.ensemble.base import Ensemble, EnsembleClassifier, EnsembleRegressor
from chaidcart.ensemble.boosting import validation
from chaidcart.ensemble.boosting.booster import Settings
from chaidcart.ensemble.boosting.losses import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    Loss,
    loss_of,
)
from chaidcart.ensemble.boosting.training import Training
from chaidcart.ensemble.predictor import TreeSum
from chaidcart.model.base import LIMIT_CONSTRAINTS, count_from, unless_counted
from chaidcart.partitioned.lazy import lazy_on_dask
from chaidcart.tree.limits import limits_of, variables_per_split
from chaidcart.tree.split import require, require_array
from chaidcart.tree.tree import Tree

if TYPE_CHECKING:
    from chaidcart.ensemble.boosting.partitioned import PartitionedTraining
    from chaidcart.partitioned.data import PartitionedData

_NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]

_PARAMETERS = """
    n_estimators : int
        The number of rounds, or the most that `cv` and early stopping may choose.
    learning_rate : float
        The share of each tree's step that is taken.
    max_depth, max_leaf_nodes : int or None
        Both limit a tree. Under a leaf limit, the node that gains most is split first.
    min_samples_leaf : int or float
        The fewest rows in a leaf, as a count or a share of all rows.
    min_child_weight : float
        The least sum of second derivatives in a leaf.
    subsample : float
        The share of rows, or of whole clusters, drawn without replacement for each round.
    max_features : int, float, "sqrt", "log2" or None
        The variables drawn for each split.
    reg_lambda, reg_alpha : float
        L2 and L1 penalties on the leaves' steps.
    gamma : float
        Once a tree is grown, splits that gain less are undone from the bottom up.
    max_bins : int
        The most bins into which a numeric variable is grouped.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a lower held-out loss, and keep the best round.
    cv : int, splitter or list of (train, test), optional
        Choose the number of rounds by cross-validation, then refit on all rows.
    nominal, ordinal : optional
        Columns whose kind overrides their dtype.
    random_state : int, optional
        The seed of the subsamples and folds.
    n_jobs : int, optional
        Threads, by default all cores. The result does not depend on it.
    verbose : bool, optional
        Show progress. By default it is shown on a terminal once a fit proves long.

    Attributes
    ----------
    estimators_ : sequence of CARTRegressor
        The trees. Their values include the learning rate and add to `baseline_`.
    baseline_ : ndarray
        The constant scores that boosting starts from.
    n_estimators_, best_iteration_ : int
        The number of rounds kept, and the position of the last of them.
    loss_curve_ : DataFrame or None
        With `cv` or `eval_set`, the mean losses by round.
    """


class GradientBoosting(Ensemble):
    """What the classifier and the regressor share."""

    loss: str
    learning_rate: float
    subsample: float
    max_features: Any
    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    max_bins: int
    early_stopping_rounds: int | None
    cv: Any

    _parameter_constraints: ClassVar = {
        **Ensemble._parameter_constraints,
        **LIMIT_CONSTRAINTS,
        **dict.fromkeys(("reg_lambda", "reg_alpha", "gamma", "min_child_weight"), _NOT_NEGATIVE),
        "learning_rate": _NOT_NEGATIVE,
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, MAX_LEVELS, closed="both")],
        "early_stopping_rounds": [count_from(1), None],
        "cv": [count_from(2), HasMethods("split"), list, tuple, Iterator, None],
    }
    _saved: ClassVar = (*Ensemble._saved, "baseline_", "loss_curve_", "loss_")

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        frequency: Any = None,
        strata: Any = None,
        cluster: Any = None,
        eval_set: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y, sample_weight, frequency, strata, cluster
            As for the single trees.
        eval_set : list of (X, y) or (X, y, sample_weight), optional
            Rows whose loss is recorded in each round. Early stopping watches the last of them,
            unless `cv` chooses the rounds.
        """
        if is_dask(X):
            parts = self._partitioned_data(X, y, sample_weight, frequency, strata, cluster)
            self._fit_partitioned(parts, eval_set)
            return self._adopt(parts.schema)
        data = self._training_data(X, y, sample_weight, frequency, strata, cluster)
        self._fit(data, eval_set)
        return self._adopt(data.schema)

    def _fit(self, data: Dataset, eval_set: Any = None) -> None:
        sets = self._eval_sets(eval_set, partial(evaluation_data, data.schema))
        loss = self._loss(data.schema).for_target(data.y, data.design.mass(), data.schema.target)
        n_threads = min(
            threads.thread_count(self.n_jobs, data.n_rows * len(data.schema.usable)),
            threads.thread_count(None),  # helpers spin, so more than one to a core only hinder
        )
        settings = self._settings(data.schema, data.design.n_units, loss)
        self._boost(Training(data, sets, settings, self.max_bins, n_threads))

    def _needs_memory(self) -> str | None:
        return None if self.cv is None else unless_counted(self.cv)

    def _fit_partitioned(self, data: "PartitionedData", eval_set: Any = None) -> None:
        from chaidcart.ensemble.boosting.partitioned import PartitionedTraining, scaled_loss
        from chaidcart.partitioned import reading

        def read(X: Any, *rest: Any) -> Any:
            reader = reading.evaluation_data if is_dask(X) else evaluation_data
            return reader(data.schema, X, *rest)

        sets, loss = self._eval_sets(eval_set, read), scaled_loss(self._loss(data.schema), data)
        settings = self._settings(data.schema, data.n_units, loss)
        self._boost(PartitionedTraining(data, sets, settings, self.max_bins))

    def _eval_sets(self, eval_set: Any, read: Callable[..., Any]) -> list[Any]:
        sets = validation.read_eval_set(eval_set, read)
        if self.early_stopping_rounds is not None and not sets and self.cv is None:
            raise ValueError("early_stopping_rounds needs held-out rows: give eval_set or cv.")
        return sets

    def _boost(self, training: "Training | PartitionedTraining") -> None:
        sets, loss = training.sets, training.settings.loss
        n_rounds, patience = self.n_estimators, self.early_stopping_rounds
        fit_rng, cv_rng = generator(self.random_state).spawn(2)
        tables = []
        if self.cv is not None:
            curve = validation.Curve("cv")
            running, rounds = training.cross_validated_rounds(self.cv, cv_rng)
            with running, self._progress(n_rounds) as progress:
                curve.follow(rounds, n_rounds, patience, progress)
            del running, rounds  # they hold every fold's scores
            n_rounds, patience, tables = curve.best_round, None, [curve.table()]

        booster, schema = training.booster(fit_rng), _schema_of_trees(training.data.schema)
        trees: list[Tree] = []
        with booster.running(), self._progress(n_rounds) as progress:
            if sets:
                curve = validation.Curve(f"eval_{len(sets) - 1}")
                rounds = training.evaluated_rounds(booster, schema, trees)
                curve.follow(rounds, n_rounds, patience, progress)
                tables.append(curve.table())
                if patience is not None:
                    del trees[curve.best_round * loss.n_scores :]
            else:
                for _ in range(n_rounds):
                    trees += booster.advance(0, schema)
                    progress.advance()
        self.members_, self.loss_ = trees, self.loss
        self.baseline_ = loss.baseline(booster.starts[0])
        self.loss_curve_ = pd.concat(tables, axis=1) if tables else None

    def _loss(self, schema: Schema) -> Loss:
        return loss_of(self.loss, schema.target, getattr(self, "alpha", 0.5))

    def _settings(self, schema: Schema, n_units: float, loss: Loss) -> Settings:
        return Settings(
            loss,
            limits_of(self, schema, n_units),
            self.learning_rate,
            self.subsample,
            variables_per_split(self.max_features, max(1, len(schema.usable))),
            l1=self.reg_alpha,
            l2=self.reg_lambda,
            gamma=self.gamma,
            min_curvature=self.min_child_weight,
        )

    @property
    def n_estimators_(self) -> int:
        """The number of rounds kept."""
        self._require_fitted()
        return len(self.members_) // self._members_per_round

    @property
    def best_iteration_(self) -> int:
        """The position of the last round kept, counting from 0."""
        return self.n_estimators_ - 1

    @property
    def _members_per_round(self) -> int:
        return len(self.baseline_)

    def _combine(self) -> TreeSum:
        columns = np.arange(len(self.members_)) % self._members_per_round
        return TreeSum(self.members_, self.baseline_, columns=columns)

    def _finish(self, totals: Array, n_members: int) -> Array:
        return loss_of(self.loss_, self.schema_.target).response(totals)

    def _as_estimator(self, member: Tree) -> CARTRegressor:
        return CARTRegressor(prune=None, n_jobs=self.n_jobs)._holding(member)

    def _check_loaded(self) -> None:
        n_scores = loss_of(self.loss_, self.schema_.target).n_scores
        require_array(self.baseline_, np.float64, n_scores)
        super()._check_loaded()
        require(len(self.members_) % n_scores == 0, "a round lacks some of its trees")
        require(all(t.schema.target.classes is None for t in self.members_), "a tree has classes")


def _schema_of_trees(schema: Schema) -> Schema:
    """A classifier's trees predict a number: a step in the score."""
    if schema.target.classes is None:
        return schema
    return replace(schema, target=Target(f"score of {schema.target.name}"))


class GradientBoostingClassifier(EnsembleClassifier, GradientBoosting):
    __doc__ = f"""Boosted trees for two or more classes, by penalised Newton steps.

    With K > 2 classes each round grows K trees, and tree i adds to the score of class i mod K.

    Parameters
    ----------
    loss : "log_loss" or "exponential"
        The exponential loss is AdaBoost's, and takes two classes.{_PARAMETERS}"""

    _parameter_constraints: ClassVar = {
        **GradientBoosting._parameter_constraints,
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES))],
    }

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float = 1e-3,
        subsample: float = 1.0,
        max_features: float | str | None = None,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_bins: int = 255,
        early_stopping_rounds: int | None = None,
        cv: Any = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The scores: one for each of K > 2 classes, else the log-odds of the second class.

        Under the exponential loss it is half the log-odds.
        """
        rows = self._encode(X)
        return _as_decisions(self._sum.total(rows, self.n_jobs))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` as it stands after each round."""
        return self._stages(X, lambda totals, _: _as_decisions(totals.copy()))


def _as_decisions(totals: Array) -> Array:
    return totals[:, 0] if totals.shape[1] == 1 else totals


class GradientBoostingRegressor(EnsembleRegressor, GradientBoosting):
    __doc__ = f"""Boosted trees for a numeric target, by penalised Newton steps.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "quantile" or "poisson"
        Under the Poisson loss the trees add up to the logarithm of the prediction.
    alpha : float
        The quantile to predict, or that of the absolute residuals at which Huber's loss turns
        from squared to absolute.{_PARAMETERS}"""

    _parameter_constraints: ClassVar = {
        **GradientBoosting._parameter_constraints,
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_child_weight: float = 1e-3,
        subsample: float = 1.0,
        max_features: float | str | None = None,
        reg_lambda: float = 1.0,
        reg_alpha: float = 0.0,
        gamma: float = 0.0,
        max_bins: int = 255,
        early_stopping_rounds: int | None = None,
        cv: Any = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
