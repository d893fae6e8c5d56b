"""Error against a model's size: its pruning sequence, its depth or its rounds."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from sklearn.base import clone, is_classifier

from chaidcart.data.dataset import Dataset
from chaidcart.data.encode import encode_target, evaluation_data, training_data
from chaidcart.data.folds import folds, generator
from chaidcart.data.schema import Array, Target
from chaidcart.plot.frame import chart, label_axes, legend
from chaidcart.plot.sources import model_of
from chaidcart.plot.style import CURVES, INK, MUTED

#: A curve with more points than this has no markers.
_MOST_MARKERS = 30


def pruning(model: Any, ax: Axes | None = None) -> Axes:
    """Draw CART's training and cross-validated error against the size of its subtrees.

    Parameters
    ----------
    model : fitted CART tree, or a Segmentation by one
    ax : Axes, optional
    """
    model = model_of(model)
    if not hasattr(model, "pruning_table"):
        raise ValueError(f"{type(model).__name__} is not pruned: only CART has a pruning curve.")
    table, ax = model.pruning_table(), chart(ax)
    leaves, validated = table["splits"] + 1, table["cv_error"].notna().all()
    if validated:
        _curve(ax, leaves, table["cv_error"], "Cross-validated ± 1 SE", table["cv_se"])
    _curve(ax, leaves, table["error"], "Training")
    if validated:
        best = table.loc[table["cv_error"].idxmin()]
        limit = best["cv_error"] + best["cv_se"]
        ax.axhline(limit, color=MUTED, linewidth=0.9, linestyle=":", label="Least + 1 SE")
    _mark_choice(ax, model.get_n_leaves(), "leaf", "leaves")
    if leaves.max() > 40:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    label_axes(ax, "Pruning", "Leaves", "Error relative to the root")
    legend(ax)
    return ax


def error_by_depth(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    depths: Iterable[int] = range(1, 11),
    cv: Any = 5,
    **design: Any,
) -> Axes:
    """Refit a model at each `max_depth`, and draw its training and cross-validated error.

    Parameters
    ----------
    model : estimator, or Segmentation
        It need not be fitted, and is not changed. With `oob_score=True`, out-of-bag error takes
        the place of cross-validation. Give CART `prune=None` to see depth alone at work.
    X, y
        As for `fit`. The error is the rate of misclassification, or the mean squared error.
    ax : Axes, optional
    depths : iterable of int
    cv : int or splitter
        The folds, which keep clusters whole and follow the model's `random_state`.
    **design
        `sample_weight`, `frequency`, `strata` and `cluster`, as for `fit`.
    """
    model = model_of(model, fitted=False)
    depths, classify = sorted(depths), is_classifier(model)
    if not depths:
        raise ValueError("depths is empty.")
    if "max_depth" not in model.get_params():
        raise ValueError(f"{type(model).__name__} has no max_depth to vary. Try error_by_rounds.")
    kinds = {"nominal": model.nominal, "ordinal": model.ordinal}
    data = training_data(X, y, **design, classify=classify, **kinds)
    out_of_bag, units = getattr(model, "oob_score", False), data.design.units()
    dealt = [] if out_of_bag else list(folds(data, cv, generator(model.random_state)))
    kept = slice(None) if data.kept is None else data.kept

    def fitted(depth: int, part: Array) -> Any:
        frequency = np.zeros(len(y))
        frequency[kept] = part
        return (
            clone(model).set_params(max_depth=depth).fit(X, y, **design | {"frequency": frequency})
        )

    training, checked = [], []
    for depth in depths:
        whole = fitted(depth, units)
        training.append(_error(whole.predict(X), data, units))
        by_fold = [_error(fitted(depth, part).predict(X), data, held) for part, held in dealt]
        checked.append([whole.oob_errors_[-1]] if out_of_bag else by_fold)
    errors, ax = pd.DataFrame(checked), chart(ax)
    if out_of_bag:
        _curve(ax, depths, errors[0], "Out of bag")
    else:
        _curve(ax, depths, errors.mean(axis=1), "Cross-validated ± 1 SE", errors.sem(axis=1))
    _curve(ax, depths, training, "Training")
    label_axes(ax, "Error by depth", "Maximum depth", _error_name(data.schema.target))
    legend(ax)
    return ax


def error_by_rounds(
    model: Any,
    X: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    train: tuple[Any, Any] | None = None,
    **design: Any,
) -> Axes:
    """Draw an ensemble's error as its trees are added, from one fit.

    Without rows, it draws what the fit kept: the out-of-bag error, or the loss on `eval_set` or
    in cross-validation.

    Parameters
    ----------
    model : fitted ensemble
    X, y : optional
        Rows on which to draw the rate of misclassification, or the mean squared error.
    ax : Axes, optional
    train : (X, y), optional
        The training rows, for a second curve. It is unweighted.
    **design
        `sample_weight` and `frequency` of `X`.
    """
    model = model_of(model)
    if not hasattr(model, "staged_predict"):
        raise ValueError(f"{type(model).__name__} has no rounds. Try error_by_depth or pruning.")
    curves, band, name = {}, None, _error_name(model.schema_.target)
    if X is not None:
        curves["Given rows" if train is None else "Held-out"] = _staged(model, X, y, design)
    if (out_of_bag := getattr(model, "oob_errors_", None)) is not None:
        curves["Out of bag"] = out_of_bag
    if train is not None:
        curves["Training"] = _staged(model, *train, {})
    if not curves and (kept := getattr(model, "loss_curve_", None)) is not None:
        curves, band = _loss_curves(kept), kept.get("cv_se")
        name = f"Loss ({model.loss.replace('_', ' ')})"
    if not curves:
        raise ValueError(
            "This fit kept no error curve. Pass X and y, or fit with oob_score=True (forests and "
            "bagging), or with eval_set or cv (gradient boosting)."
        )
    ax = chart(ax)
    for label, errors in curves.items():
        _curve(ax, np.arange(1, len(errors) + 1), errors, label, band)
        band = None
    if (chosen := getattr(model, "n_estimators_", np.inf)) < max(map(len, curves.values())):
        _mark_choice(ax, int(chosen), "round", "rounds")
    unit = "Trees" if hasattr(model, "oob_score") else "Rounds"
    label_axes(ax, f"Error by {unit.lower()}", unit, name)
    legend(ax)
    return ax


def _loss_curves(kept: pd.DataFrame) -> dict[str, Any]:
    sets = [name for name in kept if name.startswith("eval_")]
    names = {"cv": "Cross-validated ± 1 SE"}
    names |= {s: "Evaluation set" + f" {s.removeprefix('eval_')}" * (len(sets) > 1) for s in sets}
    names |= {"cv_train": "Training folds", "train": "Training"}
    return {label: kept[column] for column, label in names.items() if column in kept}


def _staged(model: Any, X: Any, y: Any, design: dict[str, Any]) -> list[float]:
    data = evaluation_data(model.schema_, X, y, **design)
    return [_error(stage, data, data.design.units()) for stage in model.staged_predict(X)]


def _error(predicted: Array, data: Dataset, units: Array) -> float:
    """The weighted error, on these units of `data`, of predictions for all the user's rows."""
    target, weight = data.schema.target, data.design.weight
    coded = encode_target(target, predicted, len(predicted), data.kept)
    losses = coded != data.y if target.n_classes else (coded - data.y) ** 2
    return float(np.average(losses, weights=units if weight is None else units * weight))


def _error_name(target: Target) -> str:
    return "Misclassification rate" if target.n_classes else "Mean squared error"


def _curve(ax: Axes, x: Any, y: Any, label: str, se: Any = None) -> None:
    """Add a curve in the next style."""
    order = len(ax.lines) % len(CURVES)
    marker = "os^D"[order] if len(x) <= _MOST_MARKERS else None
    ax.plot(x, y, label=label, linewidth=1.6, marker=marker, markersize=4, **CURVES[order])
    if se is not None:
        ax.fill_between(x, y - se, y + se, color=CURVES[order]["color"], alpha=0.15, linewidth=0)
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )


def _mark_choice(ax: Axes, size: int, one: str, many: str) -> None:
    ax.axvline(size, color=INK, linewidth=0.9, label=f"Kept: {size:,} {one if size == 1 else many}")
