"""What every estimator shares: reading its input, its scikit-learn traits and saving."""

from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from chaidcart.data.dataset import Dataset, Predictors
from chaidcart.data.encode import encode, training_data
from chaidcart.data.schema import Schema
from chaidcart.data.table import is_dask
from chaidcart.model.saving import save
from chaidcart.output import PathLike

if TYPE_CHECKING:
    from chaidcart.partitioned.data import PartitionedData


def count_from(least: int) -> Interval:
    return Interval(Integral, least, None, closed="left")


def unless_counted(cv: Any) -> str | None:
    """Why these folds need the rows in memory, unless they are just a number."""
    if isinstance(cv, Integral):
        return None
    return "a splitter or list for cv names single rows. Give a number of folds."


FRACTION = Interval(RealNotInt, 0, 1, closed="right")

#: Constraints on the parameters that `chaidcart.tree.limits` resolves.
LIMIT_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [count_from(0), None],
    "min_samples_split": [count_from(2), FRACTION],
    "min_samples_leaf": [count_from(1), FRACTION],
    "max_leaf_nodes": [count_from(1), None],
    "max_features": [count_from(1), FRACTION, StrOptions({"sqrt", "log2"}), None],
    "first_split": [str, Integral, None],
}


class Model(BaseEstimator):
    """An estimator on coded data. A subclass supplies `_fit` and lists what it saves."""

    nominal: Any
    ordinal: Any
    random_state: Any
    n_jobs: int | None
    verbose: Any

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "nominal": [Iterable, None],
        "ordinal": [Iterable, None],
        "random_state": ["random_state"],
        "n_jobs": [count_from(1), Interval(Integral, None, 0, closed="neither"), None],
        "verbose": ["verbose"],
    }

    #: The fitted attributes, besides the schema, that `save` writes where they are set.
    _saved: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Kept, since scikit-learn would inspect the signature again for every fit."""
        return super()._get_param_names()

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        for name in arguments.keys() - {"self", "__class__"}:
            setattr(self, name, arguments[name])

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        frequency: Any = None,
        strata: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix
            The predictors. Text, categories, dates and missing values are taken as they are.
            CHAID, CART with `max_bins` and gradient boosting also take a Dask DataFrame.
        y : array-like
            The target, with no missing values.
        sample_weight : array-like, optional
            Sampling weights. Their scale does not matter, and size limits ignore them.
        frequency : array-like, optional
            The number of identical rows that each row stands for.
        strata, cluster : array-like, optional
            The survey design. Clusters are nested in strata.
        """
        if is_dask(X):
            parts = self._partitioned_data(X, y, sample_weight, frequency, strata, cluster)
            self._fit_partitioned(parts)
            return self._adopt(parts.schema)
        data = self._training_data(X, y, sample_weight, frequency, strata, cluster)
        self._fit(data)
        return self._adopt(data.schema)

    def _training_data(self, X: Any, y: Any, *design: Any) -> Dataset:
        """Check the parameters, and code the arguments of `fit`."""
        self._validate_params()
        return training_data(
            *(X, y, *design),
            classify=isinstance(self, ClassifierMixin),
            nominal=self.nominal,
            ordinal=self.ordinal,
            n_jobs=self.n_jobs,
        )

    def _fit(self, data: Dataset) -> None:
        raise NotImplementedError

    def _partitioned_data(self, X: Any, *vectors: Any, **options: bool) -> "PartitionedData":
        """`_training_data` for a Dask DataFrame. Settings are refused before any row is read."""
        from chaidcart.partitioned import reading

        self._validate_params()
        if reason := self._needs_memory():
            raise ValueError(
                f"{type(self).__name__} cannot be fitted to a Dask DataFrame: {reason}"
            )
        return reading.training_data(
            *(X, *vectors),
            classify=isinstance(self, ClassifierMixin),
            nominal=self.nominal,
            ordinal=self.ordinal,
            n_jobs=self.n_jobs,
            **options,
        )

    def _needs_memory(self) -> str | None:
        """Why these settings cannot work from counts, if they cannot."""
        return (
            "it resamples rows for every tree, so they must be in memory. Use CHAID, CART with "
            "max_bins or gradient boosting, or fit to a sample."
        )

    def _fit_partitioned(self, data: "PartitionedData") -> None:
        raise NotImplementedError

    def _adopt(self, schema: Schema) -> Self:
        """Take on a schema, and the attributes that scikit-learn derives from one."""
        self.schema_ = schema
        self.n_features_in_ = len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        if schema.target.classes is not None:
            self.classes_ = schema.target.classes
        return self

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _encode(self, X: Any) -> Predictors:
        self._require_fitted()
        return encode(self.schema_, X, type(self).__name__)

    def _check_loaded(self) -> None:
        """Raise ValueError if loaded attributes contradict each other. Trees check themselves."""

    def save(self, path: PathLike) -> None:
        """Write the fitted model as JSON, without training rows. `chaidcart.load` reads it."""
        self._require_fitted()
        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
