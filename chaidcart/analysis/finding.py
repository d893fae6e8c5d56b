"""`segment`: grow a tree on one part of a sample, and report its segments on the other."""

from collections.abc import Iterable
from numbers import Real
from typing import TYPE_CHECKING, Any

from sklearn.base import clone, is_classifier

import chaidcart
from chaidcart.analysis.roles import (
    CLASSIFICATION,
    REGRESSION,
    as_classes,
    choose_task,
    listed,
    only,
    read_roles,
)
from chaidcart.analysis.segmentation import USUAL_HOLDOUT, Segmentation
from chaidcart.analysis.study import Study
from chaidcart.data.folds import generator
from chaidcart.data.schema import as_level
from chaidcart.data.table import is_dask
from chaidcart.model.base import Model
from chaidcart.segments.holdout import hold_out
from chaidcart.segments.table import event_position

if TYPE_CHECKING:
    from chaidcart.analysis.partitioned import PartitionedStudy


def segment(
    data: Any,
    target: str,
    *,
    predictors: Iterable[str] | None = None,
    event: Any = None,
    model: Any = None,
    weight: Any = None,
    frequency: Any = None,
    strata: Any = None,
    cluster: Any = None,
    nominal: Any = None,
    ordinal: Any = None,
    task: str | None = None,
    holdout: float = USUAL_HOLDOUT,
    random_state: Any = 0,
) -> Segmentation:
    """Find segments in one part of the data, and estimate them in the part held out.

    Parameters
    ----------
    data : DataFrame, of pandas or Dask
        Rows with a missing target are dropped, and counted.
    target : str
        The outcome's column.
    predictors : list of str, optional
        By default all columns but the target, the design, identifiers and a running row number.
    event : optional
        The class whose rate is reported; by default the rarest.
    model : estimator, optional
        A copy is fitted in place of default CHAID. An ensemble is scored, but has no segments.
    weight, frequency, strata, cluster : str or array-like, optional
        The columns of sampling weights, of counts of identical rows, and of the survey design.
    nominal, ordinal : optional
        Columns whose kind is not that of their dtype, as for the estimators.
    task : "classification" or "regression", optional
        By default that of `model`. Without one, text, categories and two-valued targets are
        classified, and other numbers regressed.
    holdout : float
        The share held out. With 0, all rows grow the tree and its intervals are optimistic.
    random_state : int
        Seeds the holdout.
    """
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise ValueError(f"holdout is a share from 0 to below 1, but it is {holdout!r}.")
    if model is not None and not isinstance(model, Model):
        raise TypeError(
            "model must be a chaidcart estimator, such as CARTClassifier(), and a single tree to "
            f"give segments; {model!r} is not."
        )
    kinds = {"nominal": nominal, "ordinal": ordinal}
    kinds = {k: getattr(model, k, None) if given is None else given for k, given in kinds.items()}
    declared = [*listed(kinds["nominal"]), *listed(kinds["ordinal"])]
    design = {"weight": weight, "frequency": frequency, "strata": strata, "cluster": cluster}
    if is_dask(data):
        from chaidcart.analysis import partitioned

        roles = partitioned.read_roles(data, target, predictors, design, declared)
        values = partitioned.distinct_values(roles.y)
    else:
        roles = read_roles(data, target, predictors, design, declared)
        values = roles.y
    task = _resolve_task(task, model) or choose_task(values, roles.y.name in declared)
    if model is None:
        model = (
            chaidcart.CHAIDClassifier() if task == CLASSIFICATION else chaidcart.CHAIDRegressor()
        )
    model = clone(model).set_params(**{k: only(v, roles.X.columns) for k, v in kinds.items()})
    y, rng = roles.y, generator(random_state)
    study: Study | PartitionedStudy
    if is_dask(data):
        y = partitioned.lazy_classes(y, values, kinds["ordinal"]) if task == CLASSIFICATION else y
        parts = model._partitioned_data(roles.X, y, *roles.design, drop_missing=True)
        study = partitioned.PartitionedStudy.of(parts, holdout, rng)
        schema, shares, sample = parts.schema, parts.class_weights, study.sample()
    else:
        y = as_classes(y, kinds["ordinal"]) if task == CLASSIFICATION else y
        coded = model._training_data(roles.X, y, *roles.design)
        study = Study(roles.X, coded, roles.used, hold_out(coded.design, holdout, rng))
        schema, shares, sample = (
            coded.schema,
            coded.class_weights,
            study.sample(roles.missing_target),
        )
    classes, position = schema.target.classes, event_position(schema.target, event, shares)
    settings = {
        "target": roles.y.name,
        "predictors": roles.X.columns.tolist(),
        "event": None if classes is None else as_level(classes[position]),
        **design,
        **kinds,
        "task": task,
        "holdout": holdout,
        "random_state": random_state,
    }
    columns = roles.columns_table(schema)
    return Segmentation(study.fit(model), settings, columns, sample, event is not None, study)


def _resolve_task(task: str | None, model: Any) -> str | None:
    if task not in (None, CLASSIFICATION, REGRESSION):
        raise ValueError(f"task must be {CLASSIFICATION!r} or {REGRESSION!r}, not {task!r}.")
    if model is None:
        return task
    implied = CLASSIFICATION if is_classifier(model) else REGRESSION
    if task not in (None, implied):
        raise ValueError(f"task is {task!r}, but {type(model).__name__} does {implied}.")
    return implied
