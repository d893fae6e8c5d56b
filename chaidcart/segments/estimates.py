"""From rows to additive totals by leaf, and from those to design-based estimates for every node."""

from dataclasses import replace

import numpy as np

from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.stats.survey import Estimates, domain_means, simple_means
from chaidcart.stats.totals import Nesting, Totals
from chaidcart.tree.tree import Tree

#: The names in `Tree.details` of the training rows' estimates.
_KEPT = tuple(f"observed_{name}" for name in Estimates._fields if name != "skew")


def node_centres(tree: Tree) -> Array:
    """A numeric target is totalled about its node's prediction, so that no digits cancel."""
    return tree.value[:, 0]


def leaf_totals(tree: Tree, leaves: Array, y: Array, design: Design, cubes: bool = True) -> Totals:
    """Total rows by their leaf and sampling unit. Chunks of rows add by `Totals.merged`."""
    n_classes = tree.schema.target.n_classes
    y = y if n_classes else y - node_centres(tree)[leaves]
    return Totals.of_rows(leaves, y, n_classes, *design.parts, cubes=cubes)


def node_estimates(tree: Tree, totals: Totals, sizes: Array | None = None) -> Estimates:
    """Estimate every node as a domain of the design.

    `sizes` gives the sampling units in each stratum, where `totals` is itself only a domain.
    """
    sizes = totals.stratum_sizes() if sizes is None else sizes
    origins = node_centres(tree).copy() if totals.numeric else np.zeros(len(tree))
    estimates = domain_means(totals, sizes, Nesting(tree.parent, origins))
    if totals.numeric:
        return estimates._replace(mean=estimates.mean + node_centres(tree)[:, None])
    return estimates


def estimates_on(tree: Tree, data: Dataset, n_jobs: int | None = 1) -> Estimates:
    return node_estimates(
        tree, leaf_totals(tree, tree.apply(data, n_jobs), data.y, data.design, cubes=False)
    )


def keeping(tree: Tree, estimates: Estimates) -> Tree:
    """The tree with its training rows' estimates among its details, to be saved with it."""
    return replace(tree, details=tree.details | dict(zip(_KEPT, estimates[:-1], strict=True)))


def keeps_estimates(tree: Tree) -> bool:
    return _KEPT[0] in tree.details


def training_estimates(tree: Tree) -> Estimates:
    """The estimates that a tree keeps or, for a simple random sample, that its nodes imply."""
    if keeps_estimates(tree):
        return Estimates._make([*(tree.details[name] for name in _KEPT), np.zeros(len(tree))])
    if tree.schema.target.classes is None:
        spread = np.maximum(tree.impurity, 0)[:, None]
    else:
        spread = tree.value * (1 - tree.value)
    estimates = simple_means(tree.n, tree.value, spread, tree.n[0])._replace(weight=tree.weight)
    if tree.candidates is None:
        # An ensemble's member saw resampled or reweighted rows, which say nothing of precision.
        unknown = np.full_like(tree.value, np.nan)
        return estimates._replace(se=unknown, effective_n=unknown)
    return estimates
