"""Cross-validating a whole pruning sequence from one tree per fold."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from chaidcart.cart.pruning import Risk, Sequence
from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array
from chaidcart.jit import inline, jit
from chaidcart.tree.candidates import sort_by_key
from chaidcart.tree.gain import TIE
from chaidcart.tree.tree import Tree


class HeldOut(NamedTuple):
    """Held-out rows, with each sampling unit's rows together."""

    leaf: Array
    y: Array
    #: The row's weight within its sampling unit.
    weight: Array
    #: Sampling unit u ends at row `ends[u]`, and stands for `copies[u]` identical ones.
    ends: Array
    copies: Array


@inline
def _loss(losses: Array, node: int, y: float, classify: bool) -> float:
    return losses[node, int(y)] if classify else (y - losses[node, 0]) ** 2


@jit
def _add_loss_steps(
    held: HeldOut, parent: Array, opens: Array, losses: Array, classify: bool, steps: Array
) -> None:
    """Add to `steps` how the sums of e and e² change from each subtree to the next.

    e is a sampling unit's weighted loss, and a node first appears in subtree `opens[node]`. So a
    row's loss changes only at the subtrees in which a node on its path appears.
    """
    size = steps.shape[1]
    change, position = np.zeros(size), np.arange(size) * 1.0
    owner, changed = np.full(size, -1), np.empty(size, np.int64)
    start = 0
    for unit in range(len(held.ends)):
        count = 0
        for row in range(start, held.ends[unit]):
            node = held.leaf[row]
            while node >= 0:
                step = _loss(losses, node, held.y[row], classify)
                subtree, node = opens[node], parent[node]
                if node >= 0:
                    step -= _loss(losses, node, held.y[row], classify)
                if owner[subtree] != unit:
                    owner[subtree], change[subtree], changed[count] = unit, 0.0, subtree
                    count += 1
                change[subtree] += held.weight[row] * step
        if held.ends[unit] - start > 1:
            sort_by_key(changed, count, position)
        else:
            changed[:count] = changed[:count][::-1]
        loss, start = 0.0, held.ends[unit]
        for subtree in changed[:count]:
            steps[0, subtree] += held.copies[unit] * change[subtree]
            steps[1, subtree] += held.copies[unit] * change[subtree] * (2 * loss + change[subtree])
            loss += change[subtree]


def held_out(data: Dataset, units: Array, tree: Tree) -> HeldOut:
    rows, cluster = np.flatnonzero(units), data.design.cluster
    if cluster is not None:
        rows = rows[np.argsort(cluster[rows], kind="stable")]
    copies = units[rows].astype(np.float64)
    weight = np.ones(len(rows)) if data.design.weight is None else data.design.weight[rows]
    leaf, y = tree.apply(data.take(rows)), data.y[rows].astype(np.float64)
    if cluster is None:
        return HeldOut(leaf, y, weight, np.arange(1, len(rows) + 1), copies)
    ends = np.flatnonzero(np.diff(cluster[rows], append=-1)) + 1
    return HeldOut(leaf, y, weight * copies, ends, np.ones(len(ends)))


#: Of some held-out rows: the steps in their sums of e and e², their sampling units and weight.
Scored = tuple[Array, float, float]


class Scorer:
    """Scores folds for every subtree in a pruning table.

    A subtree is scored at the geometric mean of the cps that bound it, scaled to each fold's
    share of the weight. With e a sampling unit's weighted loss, the standard error is
    √Σ(e − ē)², which does not depend on the scale of the weights.
    """

    def __init__(self, table: pd.DataFrame, full: Sequence, risk: Risk) -> None:
        cp, self.whole = table["cp"].to_numpy(), full.tree.weight[0]
        self.table, self.risk = table, risk
        self.penalties = np.append(np.inf, np.sqrt(cp[1:] * cp[:-1])) * full.risk[0] / self.whole
        # Losses are taken relative to the root's, so that their squares cannot overflow.
        self.scale = risk.expected_loss(full.tree)[0]

    def score(self, sequence: Sequence, held: HeldOut) -> Scored:
        """Score held-out rows by the sequence that was grown without them."""
        tree, classify = sequence.tree, bool(self.risk.criterion.n_classes)
        thresholds = self.penalties * tree.weight[0] * (1 + TIE)
        opens = np.searchsorted(-thresholds, -sequence.alpha[tree.parent], side="right")
        opens[0] = 0
        steps = np.zeros((2, len(self.penalties) + 1))
        losses = self.risk.losses(tree) if classify else tree.value
        scaled = held._replace(weight=held.weight / self.scale)
        _add_loss_steps(scaled, tree.parent, opens, losses, classify, steps)
        mass = (held.weight * held.copies.repeat(np.diff(held.ends, prepend=0))).sum()
        return steps[:, :-1], held.copies.sum(), mass

    def validated(self, folds: Iterable[Scored]) -> pd.DataFrame:
        """The table with `cv_error` and `cv_se`, relative to the root's training loss."""
        nothing = np.zeros((2, len(self.penalties))), 0.0, 0.0
        steps, count, mass = map(sum, zip(nothing, *folds, strict=True))
        if not mass:
            raise ValueError("cv holds out no rows.")
        total, squares = np.cumsum(steps, axis=1)
        spread = np.sqrt(np.maximum(squares - total**2 / count, 0))
        return self.table.assign(
            cv_error=total * self.whole / mass, cv_se=spread * self.whole / mass
        )


def chosen_cp(table: pd.DataFrame, rule: str) -> float:
    """The cp of the smallest subtree whose error is least ("min") or within one se of that."""
    error = table["cv_error"].to_numpy()
    best = np.argmax(error <= error.min() + TIE)
    limit = error[best] + (table["cv_se"].iloc[best] if rule == "1se" else 0)
    return table["cp"].iloc[np.argmax(error <= limit + TIE)]
