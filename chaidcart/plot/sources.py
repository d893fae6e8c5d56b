"""What a picture is asked to draw: a fitted estimator, or a segmentation that holds one."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from chaidcart.segments.replication import NOT_CHECKED, REPLICATED
from chaidcart.tree.tree import Tree


def is_segmentation(source: Any) -> bool:
    return hasattr(source, "settings") and hasattr(source, "model")


def model_of(source: Any, *, foreign: bool = False, fitted: bool = True) -> Any:
    """The argument itself, or a segmentation's estimator. A `foreign` one need not be ours."""
    model = source.model if is_segmentation(source) else source
    if not foreign and not hasattr(model, "nominal"):
        raise TypeError(f"This picture needs a chaidcart estimator, not {type(model).__name__}.")
    if fitted:
        check_is_fitted(model)
    return model


def tree_of(source: Any) -> Tree:
    model = model_of(source)
    if not isinstance(tree := getattr(model, "tree_", None), Tree):
        hint = " Draw one of its estimators_, or its importance." * hasattr(model, "estimators_")
        raise ValueError(f"{type(model).__name__} is not a single tree.{hint}")
    return tree


def event_of(source: Any, event: Any) -> Any:
    """The event asked for. A segmentation has its own."""
    if not is_segmentation(source):
        return event
    if event is not None and event != source.event and str(event) != str(source.event):
        raise ValueError(f"This result's event is {source.event!r}. Pass event to segment instead.")
    return source.event


def doubts_of(source: Any) -> dict[int, str]:
    """The verdict of each split that held-out rows did not confirm."""
    if not is_segmentation(source):
        return {}
    verdict = source.splits["verdict"]
    return verdict[~verdict.isin([REPLICATED, NOT_CHECKED])].to_dict()
