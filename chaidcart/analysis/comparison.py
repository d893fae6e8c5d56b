"""What a tree leaves out: its held-out performance beside a forest's and a regression's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import chaidcart
from chaidcart.analysis.study import Study
from chaidcart.data.dataset import Dataset
from chaidcart.data.design import Design
from chaidcart.data.schema import Array
from chaidcart.stats.survey import sample_mean
from chaidcart.tree.rules import printable

#: Small leaves overfit a noisy target, which would flatter the tree, so larger ones are tried too.
_FOREST_LEAVES = (80, 20, 5)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Three models fitted to the same training rows and scored on the same held-out rows.

    Attributes
    ----------
    performance : DataFrame
        By model: `auc`, `brier` and `accuracy`, or `rmse`, `mae` and `r2`. `loss_reduction` is how
        much lower its Brier score or mean squared error is than the first model's, with the
        design-based 95% limits `ci_low` and `ci_high`.
    importance : DataFrame
        The forest's importances, and `in_tree`: whether the first model splits on the variable.
        An ensemble of other libraries' estimators has no `in_tree`.
    """

    performance: pd.DataFrame
    importance: pd.DataFrame

    def __repr__(self) -> str:
        tables = self.performance, self.importance.rename(index=printable)
        scores, importance = (table.to_string(float_format="{:.4g}".format) for table in tables)
        return f"Held-out performance\n{scores}\n\nThe forest's importances\n{importance}"

    def _repr_html_(self) -> str:
        return self.performance.to_html() + self.importance.to_html()


def has_importance(model: Any) -> bool:
    """An ensemble of other libraries' estimators has no importance by splits."""
    return hasattr(model, "feature_importances_")


def held_out_predictions(model: Any, study: Study) -> Array:
    """Class probabilities, or one column of numbers."""
    X = study.X.iloc[study.held[0]]
    return (
        model.predict_proba(X) if study.data.schema.target.n_classes else model.predict(X)[:, None]
    )


def row_losses(predicted: Array, y: Array, classify: bool) -> Array:
    """Each row's squared error. Halving the sum over classes gives two classes the usual Brier."""
    if not classify:
        return (predicted[:, 0] - y) ** 2
    return ((predicted**2).sum(axis=1) - 2 * predicted[np.arange(len(y)), y] + 1) / 2


def area_under_curve(is_event: Array, score: Array, mass: Array) -> float:
    from sklearn.metrics import roc_auc_score

    if is_event.all() or not is_event.any():
        return np.nan
    return float(roc_auc_score(is_event, score, sample_weight=mass))


def scores(predicted: Array, study: Study, event: int) -> dict[str, float]:
    """Weighted held-out scores. The area under the curve is for the event against the rest."""
    rows, design = study.held
    y, mass, classify = study.data.y[rows], design.mass(), bool(study.data.schema.target.n_classes)

    def average(values: Array) -> float:
        return float(np.average(values, weights=mass))

    loss = average(row_losses(predicted, y, classify))
    if not classify:
        r2 = 1 - loss / (average((y - average(y)) ** 2) or np.nan)
        return {"rmse": loss**0.5, "mae": average(np.abs(predicted[:, 0] - y)), "r2": r2}
    auc = area_under_curve(y == event, predicted[:, event], mass)
    return {"auc": auc, "brier": loss, "accuracy": average(predicted.argmax(axis=1) == y)}


def _mean_with_interval(values: Array, design: Design) -> dict[str, float]:
    estimate = sample_mean(values, *design.parts)
    low, high = estimate.mean_interval()
    return {"loss_reduction": estimate.mean[0, 0], "ci_low": low[0], "ci_high": high[0]}


def _main_effects(data: Dataset, training: Dataset) -> Any:
    """Indicators of levels and of missing values, and numbers standardised as in training."""
    blocks, rows = [sparse.csr_array((data.n_rows, 1))], np.arange(data.n_rows)
    for j in data.schema.usable:
        column = data.schema.columns[j]
        if column.kind != "numeric":
            shape = data.n_rows, len(column.levels) + 1
            blocks.append(sparse.csr_array((np.ones(len(rows)), (rows, data.columns[j])), shape))
            continue
        values, seen = data.values(j), training.values(j)
        if (known := ~np.isnan(seen)).any():
            units = training.design.units()[known]
            centre = np.average(seen[known], weights=units)
            spread = np.average((seen[known] - centre) ** 2, weights=units) ** 0.5
            blocks.append(np.nan_to_num((values - centre) / (spread or np.inf))[:, None])
        if column.has_missing:
            blocks.append(np.isnan(values)[:, None].astype(np.float64))
    return sparse.hstack(blocks, format="csr")


def _regression_predictions(study: Study) -> Array:
    """From main effects with a unit ridge penalty, which keeps sparse levels' effects finite."""
    from sklearn.linear_model import LogisticRegression, Ridge

    training, n_classes = study.training(), study.data.schema.target.n_classes
    fitting = _main_effects(training, training), training.y, training.design.mass()
    held = _main_effects(study.data.take(study.held[0]), training)
    if not n_classes:
        return Ridge(tol=1e-8).fit(*fitting).predict(held)[:, None]
    predicted, present = np.zeros((held.shape[0], n_classes)), np.unique(training.y)
    predicted[:, present] = (
        LogisticRegression(max_iter=2000).fit(*fitting).predict_proba(held)
        if len(present) > 1
        else 1.0
    )
    return predicted


def _best_forest(study: Study, seed: Any, n_jobs: int | None) -> Any:
    """The forest whose leaf size gives the least out-of-bag squared error in training."""
    training, classify = study.training(), bool(study.data.schema.target.n_classes)
    kind = chaidcart.RandomForestClassifier if classify else chaidcart.RandomForestRegressor

    def out_of_bag_loss(forest: Any) -> float:
        predicted = forest.oob_decision_function_ if classify else forest.oob_prediction_[:, None]
        return np.nansum(training.design.mass() * row_losses(predicted, training.y, classify))

    settings = {"oob_score": True, "random_state": seed, "n_jobs": n_jobs}
    forests = (study.fit(kind(min_samples_leaf=size, **settings)) for size in _FOREST_LEAVES)
    return min(forests, key=out_of_bag_loss)


def compare(model: Any, name: str, study: Study, event: int, seed: Any) -> Comparison:
    """Score a model fitted to the study's training part against a forest and a regression."""
    classify = bool(study.data.schema.target.n_classes)
    forest = _best_forest(study, seed, model.n_jobs)
    predictions = {
        name: held_out_predictions(model, study),
        "random forest": held_out_predictions(forest, study),
        f"{'logistic' if classify else 'linear'} regression": _regression_predictions(study),
    }
    rows, design = study.held
    losses = {key: row_losses(p, study.data.y[rows], classify) for key, p in predictions.items()}
    performance = pd.DataFrame(
        [
            scores(predicted, study, event)
            | _mean_with_interval(losses[name] - losses[key], design)
            for key, predicted in predictions.items()
        ],
        index=pd.Index(list(predictions), name="model"),
    )
    importance = forest.importance()
    if has_importance(model):
        importance["in_tree"] = model.importance()["splits"] > 0
    return Comparison(performance, importance)
