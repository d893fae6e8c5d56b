"""CART's measure: the fall in Gini impurity, entropy or squared error, under priors and costs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import entr

from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array, Target
from chaidcart.tree.gain import Measure

if TYPE_CHECKING:
    from chaidcart.partitioned.data import PartitionedData


@dataclass(frozen=True, eq=False)
class Criterion:
    """The impurity, and how much a row of each class weighs (Breiman and others 1984, chapter 4).

    Probabilities and errors weigh a class by `prior_factor`, so that the classes stand in the
    proportions of the priors. Impurity weighs it by `impurity_factor`, which also carries the
    cost of misclassifying it (the "altered priors").
    """

    n_classes: int
    entropy: bool
    prior_factor: Array
    impurity_factor: Array
    costs: Array | None = None

    @property
    def one_response(self) -> bool:
        """Whether one sum describes a group: two-class Gini is twice the variance of 0 and 1."""
        return self.n_classes <= 2 and not self.entropy

    def measure(self, min_leaf: float) -> Measure:
        if self.one_response:
            return Measure(np.array([2.0 if self.n_classes else 1.0]), min_rows=min_leaf)
        scale = np.full(self.n_classes, 1 / np.log(2) if self.entropy else 1.0)
        return Measure(scale, self.entropy, min_leaf)

    def weight_and_probabilities(self, weight: Array, shares: Array) -> tuple[Array, Array]:
        """From nodes' weights and class shares in the impurity, those that the tree reports."""
        if (self.impurity_factor == 1).all() and (self.prior_factor == 1).all():
            return weight, shares
        sampled = shares / self.impurity_factor
        by_prior = sampled * self.prior_factor
        return weight * sampled.sum(axis=1), by_prior / by_prior.sum(axis=1, keepdims=True)


def mean_impurity(shares: Array, entropy: bool) -> Array:
    """Gini impurity, or entropy in bits, of the class shares along the last axis."""
    return (entr(shares) / np.log(2) if entropy else shares * (1 - shares)).sum(axis=-1)


def criterion_of(
    name: str, data: "Dataset | PartitionedData", priors: Any, costs: Array | None
) -> Criterion:
    """Resolve the parameters. Only priors and costs need a pass over the rows."""
    target = data.schema.target
    prior_factor = impurity_factor = np.ones(max(target.n_classes, 1))
    if target.n_classes > 1 and (priors is not None or costs is not None):
        class_weights = data.class_weights
        # A class that these rows lack gets a weight too small to count, but no division by zero.
        observed = np.maximum(class_weights / class_weights.sum(), 1e-100)
        prior = observed if priors is None else _checked_priors(priors, target)
        altered = prior if costs is None else prior * costs.sum(axis=1)
        prior_factor, impurity_factor = prior / observed, altered / altered.sum() / observed
    entropy = name != "gini" and target.n_classes > 1
    return Criterion(target.n_classes, entropy, prior_factor, impurity_factor, costs)


def _checked_priors(priors: Any, target: Target) -> Array:
    prior = np.asarray(priors, dtype=np.float64)
    if prior.shape != (target.n_classes,) or not (
        (prior > 0).all() and abs(prior.sum() - 1) < 1e-6
    ):
        raise ValueError(
            f"priors must be {target.n_classes} positive numbers that sum to 1, in the order of "
            f"classes_ ({target.classes}), but they are {priors!r}."
        )
    return prior / prior.sum()
