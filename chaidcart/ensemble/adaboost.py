"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import Interval, StrOptions

from chaidcart import threads
from chaidcart.data.dataset import Dataset
from chaidcart.data.folds import generator
from chaidcart.data.schema import Array
from chaidcart.ensemble.base import EnsembleClassifier, EnsembleRegressor
from chaidcart.ensemble.members import ESTIMATOR_CONSTRAINT, Copies, learner_of, sum_of
from chaidcart.ensemble.predictor import MemberSum
from chaidcart.ensemble.reweighting import RowWeights
from chaidcart.ensemble.sampling import weighted_bootstrap
from chaidcart.jit import lean
from chaidcart.partitioned.lazy import lazy_on_dask
from chaidcart.tree.gain import TIE
from chaidcart.tree.split import require, require_array

#: A perfect member outweighs all before it by these log odds.
_CERTAINTY = math.log(1e10)

_PARAMETERS = """estimator : estimator, optional
        CART, CHAID or any scikit-learn estimator. The default is a stump: a CART tree with one
        split. A tree is not cross-validated.
    n_estimators : int
        The most rounds. Boosting stops early at a perfect or a useless member.
    learning_rate : float
        What each round's weight is multiplied by.
    nominal, ordinal : list of str, optional
        Columns to treat so whatever their dtype. Ordinal text needs `{column: levels}`.
    random_state : int
        The seed.
    n_jobs : int, optional
        Threads: by default, the available cores. The number never changes the result.
    verbose : int, optional
        1 shows progress and 0 hides it. By default, long fits show it on a terminal.

    Attributes
    ----------
    estimator_errors_, estimator_weights_ : array
        Each round's weighted error, and its say in the prediction.
    """


@lean
def _note_wrong_votes(votes: Array, y: Array, misses: Array) -> None:
    for i in range(len(y)):
        misses[i] = 1.0 - votes[i, np.uint32(y[i])]


class Round(NamedTuple):
    member: Any
    error: float
    weight: float


class _AdaBoost(Copies):
    estimator: Any
    learning_rate: float

    _parameter_constraints: ClassVar = {
        **Copies._parameter_constraints,
        **ESTIMATOR_CONSTRAINT,
        "learning_rate": [Interval(Real, 0, 1e100, closed="neither")],
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _saved = (*Copies._saved, "estimator_errors_", "estimator_weights_")

    def _template(self) -> Any:
        return self._cart(max_depth=1) if self.estimator is None else clone(self.estimator)

    def _note_misses(self, totals: Array, y: Array, misses: Array) -> None:
        """Write how far a member's totals are from some rows' targets."""
        raise NotImplementedError

    def _to_losses(self, worst: float, misses: Array) -> None:
        """Put some rows' misses on a scale from 0 to 1, given the `worst` of all."""

    def _fit(self, data: Dataset) -> None:
        template, rounds = self._checked_template(), []
        n_threads = threads.thread_count(self.n_jobs, data.n_rows * len(data.schema.columns))
        with threads.Pool(n_threads) as pool, self._progress(self.n_estimators) as progress:
            for latest in self._rounds(template, data, pool):
                rounds.append(latest)
                progress.advance(f"weighted error {latest.error:.4g}")
        members, errors, weights = zip(*rounds, strict=True)
        self.estimator_, self.members_ = template, list(members)
        self.estimator_errors_, self.estimator_weights_ = np.array(errors), np.array(weights)

    def _rounds(self, template: Any, data: Dataset, pool: threads.Pool) -> Iterator[Round]:
        """Fit a member, weigh it by its error, and lighten the rows that it got right."""
        design, rng = data.design, generator(self.random_state)
        learn = learner_of(template, data, pool=pool)
        rivals = max(data.schema.target.n_classes - 1, 1)
        weights, misses, say_so_far = RowWeights(design, pool), np.empty(data.n_rows), 0.0
        slack = 4 * np.spacing(float(max(-data.y.min(), data.y.max())))  # the rounding of a mean
        for t in range(self.n_estimators):
            seed = int(rng.integers(2**62))
            if data.schema.target.classes is None:  # AdaBoost.R2 resamples, and SAMME reweights
                member = learn(*weighted_bootstrap(design, weights.values, rng, pool), seed)
            else:
                member = learn(design.frequency, weights.values if t else design.weight, seed)
            worst = self._find_misses(member, data, weights, misses)
            to_losses = partial(self._to_losses, worst)
            if worst <= slack or (losses := weights.weigh(misses, to_losses)).mean == 0:
                yield Round(member, 0.0, say_so_far + _CERTAINTY)
                return
            error = losses.mean
            if error >= rivals / (rivals + 1) - TIE:  # no better than guessing
                if t == 0:
                    yield Round(member, error, 0.0)
                return
            say = self.learning_rate * (math.log(rivals * (1 - error)) - math.log(error))
            yield Round(member, error, say)
            weights.lighten(losses, say)
            say_so_far += say

    def _find_misses(self, member: Any, data: Dataset, weights: RowWeights, misses: Array) -> float:
        """Returns the worst."""
        alone = sum_of([member], votes=data.schema.target.classes is not None)

        def compare(block: slice) -> float:
            for span, totals in alone.totals(data, block):
                self._note_misses(totals, data.y[span], misses[span])
            return misses[block].max()

        pool = weights.pool if alone.threaded else threads.Pool(1)
        return np.max(pool.map(compare, weights.blocks))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        require_array(self.estimator_weights_, np.float64, len(self.members_))
        require(np.isfinite(self.estimator_weights_).all(), "a weight is not finite")

    def _importance_weights(self) -> Array | None:
        return self.estimator_weights_ if self.estimator_weights_.any() else None


class AdaBoostClassifier(_AdaBoost, EnsembleClassifier):
    __doc__ = f"""AdaBoost for two or more classes, by SAMME (Zhu, Zou, Rosset and Hastie 2009).

    A class's probability is proportional to the exponential of its weighted votes.

    Parameters
    ----------
    {_PARAMETERS}"""

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _note_misses(self, totals: Array, y: Array, misses: Array) -> None:
        _note_wrong_votes(totals, y, misses)

    def _combine(self) -> MemberSum:
        return sum_of(self.members_, weights=self.estimator_weights_, votes=True)

    def _finish(self, totals: Array, n_members: int) -> Array:
        odds = np.exp(totals - totals.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _margins(self, totals: Array, n_members: int) -> Array:
        n_classes, say = totals.shape[1], self.estimator_weights_[:n_members].sum()
        against = (say - totals) / max(n_classes - 1, 1)
        margins = (totals - against) / (say or 1.0)
        return 2 * (totals[:, 1] - totals[:, 0]) / (say or 1.0) if n_classes == 2 else margins

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Each class's share of the weighted votes, less its rivals' mean share.

        With two classes, the second's margin less the first's. This is scikit-learn's scale.
        """
        rows = self._encode(X)
        return self._margins(self._sum.total(rows, self.n_jobs), len(self.members_))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` as it stands after each round."""
        return self._stages(X, self._margins)


class AdaBoostRegressor(_AdaBoost, EnsembleRegressor):
    __doc__ = f"""AdaBoost.R2 (Drucker 1997): the weighted median of the members' predictions.

    Each member is fitted on a sample that is drawn by the rows' current weights. On stumps,
    more rounds can raise the error: `estimator=CARTRegressor(max_depth=3)` usually does better.

    Parameters
    ----------
    loss : "linear", "square" or "exponential"
        A row's loss, as a function of its share of the round's largest absolute error.
    {_PARAMETERS}"""

    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        nominal: Any = None,
        ordinal: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _note_misses(self, totals: Array, y: Array, misses: Array) -> None:
        np.abs(totals[:, 0] - y, out=misses)

    def _to_losses(self, worst: float, misses: Array) -> None:
        misses /= worst
        if self.loss == "exponential":
            misses[:] = -np.expm1(-misses)
        elif self.loss == "square":
            misses *= misses

    def _combine(self) -> MemberSum:
        count = len(self.members_)
        return sum_of(self.members_, width=count, columns=np.arange(count))

    def _finish(self, totals: Array, n_members: int) -> Array:
        order, rows = np.argsort(totals[:, :n_members], axis=1), np.arange(len(totals))
        below = np.cumsum(self.estimator_weights_[order], axis=1)
        return totals[rows, order[rows, np.argmax(below >= below[:, -1:] / 2, axis=1)]]
