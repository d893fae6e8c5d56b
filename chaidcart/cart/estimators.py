"""CARTClassifier and CARTRegressor."""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import HasMethods, Interval, Options, StrOptions

from chaidcart import threads
from chaidcart.cart.folding import Folding
from chaidcart.cart.grower import TreeGrower
from chaidcart.cart.measure import Criterion, criterion_of
from chaidcart.cart.pruning import Risk, Sequence
from chaidcart.cart.validation import Scored, Scorer, chosen_cp
from chaidcart.data.dataset import Dataset
from chaidcart.data.folds import generator
from chaidcart.data.schema import MAX_LEVELS, Array
from chaidcart.model.base import count_from, unless_counted
from chaidcart.model.tree import Grower, TreeClassifier, TreeModel, TreeRegressor, cost_matrix
from chaidcart.threads import Pool
from chaidcart.tree.gain import TIE
from chaidcart.tree.limits import limits_of
from chaidcart.tree.split import require, require_array
from chaidcart.tree.tree import Tree

if TYPE_CHECKING:
    from chaidcart.partitioned.data import PartitionedData


class _CART(TreeModel):
    criterion: str
    prune: Any
    cv: Any
    missing: str
    max_features: Any
    max_bins: int | None
    first_split: Any

    _parameter_constraints: ClassVar = {
        **TreeModel._parameter_constraints,
        "prune": [StrOptions({"1se", "min"}), Interval(Real, 0, None, closed="left"), None],
        "cv": [count_from(2), Options(Integral, {0}), HasMethods(["split"]), Iterable, None],
        "missing": [StrOptions({"learn", "surrogate"})],
        "max_bins": [count_from(2), None],
    }
    _saved = ("tree_", "cp_", "_table", "_risks")

    #: The cp that the tree was pruned at, and the sequence that it came from.
    cp_: float | None = None
    _table: pd.DataFrame | None = None
    #: For an unpruned tree, the nodes' risks, from which the sequence is found on demand.
    _risks: Array | None = None

    def _criterion(self, data: "Dataset | PartitionedData") -> Criterion:
        return criterion_of(self.criterion, data, None, None)

    def _risk(self, criterion: Criterion) -> Risk:
        return Risk(criterion, on_error=False)

    def _tree_grower(self, data: Dataset, n_threads: int, **options: bool) -> TreeGrower:
        return TreeGrower(
            data,
            self._criterion(data),
            limits_of(self, data.schema, data.design.n_units),
            max_features=self.max_features,
            max_bins=self.max_bins,
            surrogates=self.missing == "surrogate",
            n_threads=n_threads,
            **options,
        )

    def _grower(self, data: Dataset, pool: Pool | None = None, **options: bool) -> Grower:
        grower = self._tree_grower(data, self._threads(data), many_trees=True, **options)

        def grow(frequency: Array | None, weight: Array | None, seed: int) -> Tree:
            tree, impurity = grower.grow(frequency, weight, seed, pool or Pool(1))
            if not isinstance(self.prune, Real):
                return tree
            sequence = self._risk(grower.criterion).sequence(tree, impurity)
            return sequence.pruned(float(self.prune), self.first_split is not None)

        return grow

    def _threads(self, data: Dataset) -> int:
        return threads.thread_count(self.n_jobs, data.n_rows * len(data.schema.columns))

    def _validates(self) -> bool:
        if isinstance(self.cv, str):
            raise ValueError(f"cv must be a count or a splitter, not the text {self.cv!r}.")
        validated = self.cv is not None and not (isinstance(self.cv, Integral) and self.cv == 0)
        if isinstance(self.prune, str) and not validated:
            raise ValueError(f"prune={self.prune!r} needs cross-validation, but cv={self.cv!r}.")
        return validated and self.prune is not None

    @property
    def _least_cp(self) -> float:
        return float(self.prune) if isinstance(self.prune, Real) else 0.0

    def _grow(self, data: Dataset) -> Tree:
        with Pool(self._threads(data)) as pool:
            return self._grow_with(data, pool)

    def _grow_with(self, data: Dataset, pool: Pool) -> Tree:
        validates, design, rng = self._validates(), data.design, generator(self.random_state)
        grower, seed = self._tree_grower(data, pool.threads), int(rng.integers(2**62))
        risk = self._risk(grower.criterion)
        grow = partial(grower.grow, design.frequency, design.weight, seed, pool)
        folding = Folding(grower, self.cv, rng, seed, self.n_jobs)

        # A large tree's candidates would outweigh the data, so only those that stay are found.
        twice = self.prune is not None and grower.spares_candidates
        tree, impurity = grow(detailed=not twice)
        full = risk.sequence(tree, impurity)
        tree = self._pruned(full, risk, folding.scores if validates else None)
        if self.cp_ is None or not twice:
            return tree
        least = impurity[full.cp > self.cp_].min(initial=impurity[0]) * (1 - TIE)
        smallest = float(tree.n[tree.inner].min(initial=tree.n[0]))
        del full, impurity
        kept = risk.sequence(*grow(detailed=True, candidates_from=smallest, least_impurity=least))
        return kept.pruned(self.cp_, self.first_split is not None)

    def _needs_memory(self) -> str | None:
        if self.max_bins is None or self.max_bins > MAX_LEVELS:
            return (
                f"exact cuts need every column sorted in one place. Set max_bins, up to "
                f"{MAX_LEVELS:,}; 255 is usual."
            )
        if self.missing == "surrogate":
            return (
                'missing="surrogate" compares the variables row by row, which counts by variable '
                'cannot. Use missing="learn".'
            )
        return unless_counted(self.cv) if self._validates() else None

    def _grow_partitioned(self, data: "PartitionedData") -> Tree:
        from chaidcart.cart.partitioned import PartitionedGrower

        assert self.max_bins is not None
        rng, limits = generator(self.random_state), limits_of(self, data.schema, data.n_units)
        risk = self._risk(self._criterion(data))
        settings = self.max_features, int(self.max_bins), int(rng.integers(2**62))
        grower = PartitionedGrower(data, risk.criterion, limits, *settings)
        # Stopping early would leave more leaves for other branches under max_leaf_nodes.
        spare = not risk.on_error and self.max_leaf_nodes is None
        grower.refuse_too_large(least_cp := self._least_cp * spare)
        full = risk.sequence(*grower.grow(least_cp=least_cp))
        score_folds = partial(grower.score_folds, self.cv, rng, risk)
        return self._pruned(full, risk, score_folds if self._validates() else None)

    def _pruned(
        self,
        full: Sequence,
        risk: Risk,
        score_folds: Callable[[Scorer, float], Iterable[Scored]] | None,
    ) -> Tree:
        """Prune as asked. `score_folds` is told the impurity per weight that needs no split."""
        tree, least_cp = full.tree, self._least_cp
        if self.prune is None:
            self.cp_, self._table, self._risks = None, None, full.risk
            return tree
        table = full.table(least_cp)
        if score_folds and len(tree) > 1:
            # A node's errors are at most its impurity, unless costs part the two.
            least = 0.0 if risk.on_error and tree.costs is not None else least_cp * full.risk[0]
            scorer = Scorer(table, full, risk)
            table = scorer.validated(score_folds(scorer, least / tree.weight[0]))
        chooses = isinstance(self.prune, str) and len(tree) > 1
        self._table, self._risks = table, None
        self.cp_ = float(chosen_cp(table, self.prune)) if chooses else least_cp
        return full.pruned(self.cp_, self.first_split is not None)

    def pruning_table(self) -> pd.DataFrame:
        """The weakest-link sequence of subtrees, from the root alone to the largest.

        `cp` is the least complexity at which the subtree is best, and `splits` its size. `error`,
        `cv_error` and `cv_se` are relative to the root. The last two are NaN where nothing was
        cross-validated, as with `prune=None`.
        """
        self._require_fitted()
        if self._table is not None:
            return self._table.copy()
        if self._risks is None:
            raise ValueError("A tree that was edited, or is in an ensemble, has no pruning table.")
        return Sequence(self.tree_, self._risks).table(0.0)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self._risks is not None:
            require_array(self._risks, np.float64, len(self.tree_))
            require(np.isin(self.tree_.n_children, (0, 2)).all(), "a split is not two-way")

    def _summary_notes(self) -> list[str]:
        if self.cp_ is None:
            return []
        rules = {"1se": " by the one-standard-error rule", "min": " by least cross-validated error"}
        return [f"Pruned at cp = {self.cp_:.4g}{rules.get(self.prune, '')}."]


_PARAMETERS = """max_depth : int, optional
        The depth at which nodes are leaves. The root is at 0.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows that a node needs to split, and that a child must have: counts, or
        fractions of all rows. They count `frequency` and ignore `sample_weight`.
    max_leaf_nodes : int, optional
        The most leaves. The split that gains most is then made first.
    first_split : str, optional
        The variable that splits the root.
    prune : "1se", "min", float or None
        Keep the smallest subtree within one standard error of the least cross-validated error,
        the subtree with that error, the best subtree at this cp, or the whole tree.
    cv : int, splitter or None
        The folds. With a cp they only fill in `pruning_table()`, and None skips them.
    missing : "learn" or "surrogate"
        Send missing values to the better side, or by surrogate splits as rpart does.
    max_features : int, float, "sqrt" or "log2", optional
        The number of variables, drawn at random, that each node tries.
    max_bins : int, optional
        Cut numeric variables only between this many bins of equal size.
    nominal, ordinal : list of str, optional
        Columns to treat so whatever their dtype. Ordinal text needs `{column: levels}`.
    random_state : int
        The seed of the folds and of `max_features`.
    n_jobs : int, optional
        Threads: by default, the available cores. The number never changes the tree.
    verbose : int
        Unused by single trees.
    """


class CARTClassifier(_CART, TreeClassifier):
    __doc__ = f"""A classification tree by CART (Breiman, Friedman, Olshen and Stone 1984).

    Parameters
    ----------
    criterion : "gini" or "entropy"
        The impurity. Entropy is in bits.
    prune_on : "impurity" or "error"
        Prune on impurity, scoring held-out rows by Brier loss, or on the cost of errors.
    priors : array-like, optional
        Class probabilities, in the order of `classes_`.
    costs : array-like, optional
        Misclassification costs: rows are the truth and columns the prediction.
    {_PARAMETERS}"""

    prune_on: str
    priors: Any
    costs: Any

    _parameter_constraints: ClassVar = {
        **_CART._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss"})],
        "prune_on": [StrOptions({"impurity", "error"})],
        "priors": ["array-like", None],
        "costs": ["array-like", None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 20,
        min_samples_leaf: float = 7,
        max_leaf_nodes: int | None = None,
        first_split: str | int | None = None,
        prune: str | float | None = "1se",
        prune_on: str = "impurity",
        cv: Any = 10,
        missing: str = "learn",
        priors: Any = None,
        costs: Any = None,
        max_features: float | str | None = None,
        max_bins: int | None = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _criterion(self, data: "Dataset | PartitionedData") -> Criterion:
        costs = cost_matrix(self.costs, data.schema.target)
        return criterion_of(self.criterion, data, self.priors, costs)

    def _risk(self, criterion: Criterion) -> Risk:
        return Risk(criterion, self.prune_on == "error")


class CARTRegressor(_CART, TreeRegressor):
    __doc__ = f"""A regression tree by CART (Breiman, Friedman, Olshen and Stone 1984).

    Parameters
    ----------
    criterion : "squared_error"
        The impurity.
    {_PARAMETERS}"""

    _parameter_constraints: ClassVar = {
        **_CART._parameter_constraints,
        "criterion": [StrOptions({"squared_error"})],
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 20,
        min_samples_leaf: float = 7,
        max_leaf_nodes: int | None = None,
        first_split: str | int | None = None,
        prune: str | float | None = "1se",
        cv: Any = 10,
        missing: str = "learn",
        max_features: float | str | None = None,
        max_bins: int | None = None,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())
