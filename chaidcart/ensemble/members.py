"""Ensembles of copies of one estimator: CART, CHAID, or another library's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils._param_validation import HasMethods

from chaidcart.cart.estimators import CARTClassifier, CARTRegressor
from chaidcart.data.dataset import Dataset
from chaidcart.data.schema import Array, Schema
from chaidcart.ensemble.base import Ensemble
from chaidcart.ensemble.guests import Guest, GuestSum, fit_guest
from chaidcart.ensemble.predictor import MemberSum, TreeSum
from chaidcart.model.base import Model
from chaidcart.model.tree import TreeModel
from chaidcart.threads import Pool
from chaidcart.tree.split import require
from chaidcart.tree.tree import Tree

#: Fits a member from (frequency, weight, seed), as a tree estimator's `Grower` does.
Learner = Callable[[Array | None, Array | None, int], Tree | Guest]

ESTIMATOR_CONSTRAINT: dict[str, list[Any]] = {"estimator": [HasMethods(["fit", "predict"]), None]}


def readable(schema: Schema) -> Array:
    """The variables that a member may be given: all but identifiers and empty columns."""
    return np.flatnonzero([column.unused in (None, "constant") for column in schema.columns])


def learner_of(
    estimator: Any,
    data: Dataset,
    variables: Array | None = None,
    pool: Pool | None = None,
    **cart_options: Any,
) -> Learner:
    """Prepare to fit copies of an estimator on all the variables, or on some."""
    schema = data.schema
    if not isinstance(estimator, TreeModel):
        return partial(
            fit_guest, estimator, data, readable(schema) if variables is None else variables
        )
    options = cart_options if isinstance(estimator, CARTClassifier | CARTRegressor) else {}
    if variables is None:
        return estimator._grower(data, pool, **options)
    columns = list(schema.columns)
    for j in np.setdiff1d(schema.usable, variables):
        columns[j] = replace(columns[j], unused="not among those that max_features drew")
    narrowed = replace(data, schema=replace(schema, columns=tuple(columns)))
    grow = estimator._grower(narrowed, pool, **options)
    return lambda *sample: replace(grow(*sample), schema=schema)


def sum_of(members: Sequence[Any], width: int = 0, **options: Any) -> MemberSum:
    """The sum of trees or guests, in a total for each class unless `width` is given."""
    kind = TreeSum if isinstance(members[0], Tree) else GuestSum
    return kind(members, np.zeros(width or members[0].schema.target.n_classes or 1), **options)


class Copies(Ensemble):
    """A subclass's `_template` gives the estimator, which `estimator_` keeps after the fit."""

    _saved: ClassVar[tuple[str, ...]] = ("members_", "estimator_")

    def _template(self) -> Any:
        """A new, unfitted estimator with the members' settings."""
        raise NotImplementedError

    def _cart(self, **settings: Any) -> TreeModel:
        """An unpruned CART tree for this task, without limits other than those given."""
        kind = CARTClassifier if is_classifier(self) else CARTRegressor
        return kind(**{"min_samples_split": 2, "min_samples_leaf": 1, "prune": None, **settings})

    def _checked_template(self) -> Any:
        template = self._template()
        if isinstance(template, Model):
            template._validate_params()
            template.n_jobs = self.n_jobs
        tagged = hasattr(template, "__sklearn_tags__")
        if tagged and (is_regressor if is_classifier(self) else is_classifier)(template):
            wanted = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(
                f"{type(self).__name__} needs a {wanted} as its estimator, "
                f"not a {type(template).__name__}."
            )
        return template

    def _training_data(self, X: Any, y: Any, *design: Any) -> Dataset:
        """The data is coded once for all members, so their own column kinds are applied here."""
        reader, inner = self, getattr(self, "estimator", None)
        if isinstance(inner, Model):
            unset = [kind for kind in ("nominal", "ordinal") if getattr(self, kind) is None]
            reader = clone(self).set_params(**{kind: getattr(inner, kind) for kind in unset})
        return Model._training_data(reader, X, y, *design)

    def _as_estimator(self, member: Any) -> Any:
        return self.estimator_._holding(member) if isinstance(member, Tree) else member.estimator

    def _check_members(self) -> None:
        if isinstance(self.estimator_, TreeModel):
            super()._check_members()
            require(
                all(t.schema is self.schema_ for t in self.members_), "a tree has another target"
            )
            return
        for guest in self.members_:
            require(isinstance(guest, Guest) and guest.schema is self.schema_, "an unknown member")
            require(np.isin(guest.variables, readable(self.schema_)).all(), "unknown variable")
            guest.estimator._require_fitted()

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), getattr(self, "estimator", None)
        if inner is not None and hasattr(inner, "__sklearn_tags__"):
            accepts = inner.__sklearn_tags__().input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = accepts.allow_nan, accepts.sparse
        return tags
