"""What every single-tree estimator does once its tree is grown."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array, Target
from chaidcart.model.base import LIMIT_CONSTRAINTS, Model
from chaidcart.model.exporting import Exporting
from chaidcart.model.plotting import Plotting
from chaidcart.model.segmenting import Segmenting
from chaidcart.partitioned.lazy import lazy_on_dask
from chaidcart.segments.estimates import keeping, node_estimates
from chaidcart.threads import Pool
from chaidcart.tree import tables
from chaidcart.tree.rules import printable
from chaidcart.tree.split import require
from chaidcart.tree.text import tree_text
from chaidcart.tree.tree import Tree

if TYPE_CHECKING:
    from chaidcart.partitioned.data import PartitionedData

#: Grows a tree on data that was coded once, from (frequency, weight, seed). The two arrays
#: replace the design's own, may hold zeros and may be None. It may be called from many threads.
Grower = Callable[[Array | None, Array | None, int], Tree]


class TreeModel(Segmenting, Exporting, Plotting, Model):
    """A subclass supplies `_grow`, and `_grower` for use inside ensembles."""

    tree_: Tree

    _parameter_constraints: ClassVar = {**Model._parameter_constraints, **LIMIT_CONSTRAINTS}
    _saved: ClassVar[tuple[str, ...]] = ("tree_",)

    def _grow(self, data: Dataset) -> Tree:
        raise NotImplementedError

    def _grower(self, data: Dataset, pool: Pool | None = None) -> Grower:
        """Prepare to grow many trees on the same rows, without cross-validation or candidates.

        If they are to grow one at a time, the `pool`'s threads may share each.
        """
        raise NotImplementedError

    def _fit(self, data: Dataset) -> None:
        self.tree_ = self._with_estimates(self._grow(data), data)

    def _grow_partitioned(self, data: "PartitionedData") -> Tree:
        raise NotImplementedError

    def _fit_partitioned(self, data: "PartitionedData") -> None:
        tree = self._grow_partitioned(data)
        if self._keeps_estimates(data.is_survey):
            tree = keeping(tree, node_estimates(tree, data.totals(tree)))
        self.tree_ = tree

    def _holding(self, tree: Tree) -> Self:
        """A fitted estimator with these settings and the given tree."""
        model = type(self)(**copy.deepcopy(self.get_params(deep=False)))
        model.tree_ = tree
        return model._adopt(tree.schema)

    def _check_loaded(self) -> None:
        require(isinstance(self.tree_, Tree), "there is no tree")
        require(self.tree_.schema is self.schema_, "the tree has other columns than the model")

    @property
    def _tree(self) -> Tree:
        self._require_fitted()
        return self.tree_

    @lazy_on_dask
    def apply(self, X: Any) -> Array:
        """The node id of each row's leaf."""
        return self._tree.apply(self._encode(X), self.n_jobs)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The mean, or the class of least expected cost, of each row's leaf."""
        return self._tree.prediction[self.apply(X)]

    def nodes(self) -> pd.DataFrame:
        """A row for each node: its condition, size, prediction, and split or why it has none."""
        return tables.nodes_table(self._tree)

    def candidates(self, node: int = 0) -> pd.DataFrame:
        """The best split that each variable offered at a node, best first."""
        return tables.candidates_table(self._tree, node)

    def importance(self) -> pd.DataFrame:
        """By variable: its splits, and their average and total reduction in weighted impurity."""
        return tables.importance_table(tables.reductions([self._tree], self.schema_), self.schema_)

    @property
    def feature_importances_(self) -> Array:
        """Each variable's share of the total reduction."""
        return tables.shares(tables.reductions([self._tree], self.schema_)[0])

    def get_depth(self) -> int:
        """The depth of the deepest leaf, the root being at 0."""
        return int(self._tree.depth[-1])

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return len(self._tree.leaves)

    def summary(self, detail: bool = False) -> str:
        """The tree as text. With `detail`, each node's competitors and surrogates too."""
        tree, leaves = self._tree, self.get_n_leaves()
        heading = (
            f"{type(self).__name__} of {printable(tree.schema.target.title)}: {tree.n[0]:,.0f} "
            f"rows, {leaves:,} {'leaf' if leaves == 1 else 'leaves'}, depth {self.get_depth()}"
        )
        unused = [f"{printable(c.title)} ({c.unused})" for c in tree.schema.columns if c.unused]
        notes = [f"Not used: {', '.join(unused)}."] if unused else []
        return "\n".join([heading, *self._summary_notes(), *notes, tree_text(tree, detail)])

    def _summary_notes(self) -> list[str]:
        """Lines that a method adds below the heading of its summary."""
        return []


class TreeClassifier(ClassifierMixin, TreeModel):
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The class probabilities of each row's leaf, in the order of `classes_`."""
        return self._tree.value[self.apply(X)]


class TreeRegressor(RegressorMixin, TreeModel):
    pass


def cost_matrix(costs: Any, target: Target) -> Array | None:
    """Check the `costs` parameter: rows are the truth and columns the prediction."""
    if costs is None:
        return None
    matrix, size = np.array(costs, dtype=np.float64, order="C"), target.n_classes
    if matrix.shape != (size, size):
        raise ValueError(
            f"costs must be {size} × {size}, in the order of classes_ ({target.classes}), "
            f"but its shape is {matrix.shape}."
        )
    if not np.isfinite(matrix).all() or (matrix < 0).any() or matrix.diagonal().any():
        raise ValueError("costs must be finite and not negative, with zeros on the diagonal.")
    if size > 1 and not matrix.any(axis=1).all():
        raise ValueError("costs has a row of zeros: misclassifying each class must cost something.")
    return matrix
