"""Pictures of what a model predicts: partial dependence and the confusion matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix

from chaidcart.data.design import read_amounts
from chaidcart.data.encode import encode_target
from chaidcart.data.folds import generator
from chaidcart.data.schema import Array, Target
from chaidcart.plot.frame import chart, label_axes
from chaidcart.plot.lettering import Label
from chaidcart.plot.sources import event_of, model_of
from chaidcart.plot.style import BLUE, BODY, LITERAL, MUTED, RULE
from chaidcart.plot.variables import Rows
from chaidcart.segments.formats import outcome_text
from chaidcart.segments.table import event_position
from chaidcart.tree.rules import level_text, printable

#: Partial dependence is averaged over a sample of at most this many rows.
_MOST_ROWS = 2_000
_MOST_CLASSES = 40


def partial_dependence(
    model: Any,
    X: Any,
    variable: str | int,
    ax: Axes | None = None,
    *,
    event: Any = None,
    sample_weight: Any = None,
) -> Axes:
    """Draw the average prediction when every row is given each value of one variable.

    Parameters
    ----------
    model : fitted estimator, or Segmentation
    X : DataFrame or array
        The rows to average over. Of more than 2,000, a fixed sample is used.
    variable : str or int
        Numbers run from their 1st to their 99th percentile, with the deciles marked.
    ax : Axes, optional
    event : optional
        The class whose probability is shown; by default that least probable in `X`.
    sample_weight : array-like, optional
    """
    event, model, rows = event_of(model, event), model_of(model), Rows(X)
    target, varied = model.schema_.target, rows.variable(variable, model)
    weight = read_amounts(sample_weight, "sample_weight", len(rows.frame))
    sample = np.arange(len(rows.frame)) if weight is None else np.flatnonzero(weight)
    sample = generator(0).permutation(sample)[:_MOST_ROWS]
    frame = rows.frame.iloc[sample].copy()

    def average() -> Array:
        predict = model.predict_proba if target.n_classes else model.predict
        predicted = predict(rows.for_model(frame)).reshape(len(frame), -1)
        return np.average(predicted, axis=0, weights=None if weight is None else weight[sample])

    k, grid = event_position(target, event, average()), varied.grid(100, trim=0.01)
    values, means = varied.values(grid), []
    for point in range(len(grid)):
        frame.isetitem(varied.position, values[np.full(len(frame), point)])
        means.append(average()[k])
    outcome = outcome_text(target, None if target.classes is None else target.classes[k])
    title, places = f"Partial dependence: {outcome}", varied.places(grid, grid)
    measure = "Average predicted probability" if target.n_classes else "Average prediction"
    along: Axis
    across: Axis
    if varied.numeric:
        ax = chart(ax)
        ax.plot(places, means, color=BLUE, linewidth=1.8)
        deciles = varied.places(np.nanquantile(varied.numbers, np.arange(1, 10) / 10), grid)
        ax.vlines(deciles, 0, 0.025, MUTED, linewidth=0.9, transform=ax.get_xaxis_transform())
        along, across, labels = ax.xaxis, ax.yaxis, (varied.title, measure)
    else:
        names = varied.level_labels(grid)
        height = max(16, *(name.height + 4 for name in names)) * len(grid) + 70
        ax = chart(ax, 4.8 + max(name.width for name in names) / 72, max(2.6, height / 72))
        joined = "-" if varied.column.kind == "ordinal" else ""
        ax.plot(means, places, "o", linestyle=joined, color=BLUE, linewidth=1.2, markersize=5)
        ax.set_ylim(len(grid) - 0.5, -0.5)
        ax.locator_params(axis="x", nbins=6)
        along, across, labels = ax.yaxis, ax.xaxis, (measure, varied.axis_label(grid))
    varied.mark(along, grid)
    if target.n_classes:
        across.set_major_formatter(PercentFormatter(1))
    label_axes(ax, title, *labels)
    return ax


def confusion(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    normalize: str | None = None,
    sample_weight: Any = None,
) -> Axes:
    """Draw the confusion matrix, through scikit-learn's `ConfusionMatrixDisplay`.

    Parameters
    ----------
    model : fitted classifier, or a Segmentation by one
    X, y
        Rows with known classes. Training rows flatter the model.
    ax : Axes, optional
    normalize : "true", "pred" or "all", optional
        Show shares of each row, of each column or of the whole, in place of counts.
    sample_weight : array-like, optional
    """
    model = model_of(model)
    target: Target = model.schema_.target
    if target.classes is None:
        raise ValueError(f"A confusion matrix needs a classifier, not {type(model).__name__}.")
    if target.n_classes > _MOST_CLASSES:
        raise ValueError(
            f"A confusion matrix can show {_MOST_CLASSES} classes, and {target.name!r} has "
            f"{target.n_classes}. Use pandas.crosstab on the predictions."
        )
    predicted = model.predict(X)
    counts = confusion_matrix(
        *(encode_target(target, labels, len(predicted)) for labels in (y, predicted)),
        labels=target.order,
        sample_weight=read_amounts(sample_weight, "sample_weight", len(predicted)),
        normalize=normalize,
    )
    spec = ".0%" if normalize else ",.0f" if counts.max() >= 100 else ".3g"
    names = [Label(level_text(target.classes[k])).fitted(80, lines=2) for k in target.order]
    widest, tallest = max(name.width for name in names), max(name.height for name in names)
    cell = max(150 / len(names), tallest + 4, Label(format(counts.max(), spec)).width + 12)
    upright = widest + 6 > cell
    side = cell * len(names)
    ax = chart(ax, (side + widest + 90) / 72, (side + (widest if upright else tallest) + 80) / 72)
    shades = LinearSegmentedColormap.from_list("shades", ["white", BLUE])
    ConfusionMatrixDisplay(counts).plot(
        ax=ax, cmap=shades, colorbar=False, values_format=spec, im_kw={"vmin": 0}
    )
    for text, count in zip(ax.texts[-counts.size :], counts.flat, strict=True):
        text.set(size=BODY, color="white" if count > 0.6 * counts.max() else "black")
    texts = [name.text for name in names]
    ax.set_xticks(range(len(names)), texts, rotation=90 * upright, **LITERAL)
    ax.set_yticks(range(len(names)), texts, **LITERAL)
    ax.spines[:].set(visible=True, color=RULE)
    ax.tick_params(length=0, pad=5)
    label_axes(ax, printable(target.title), "Predicted", "Observed", width=side, grid=False)
    return ax
