"""Decision regions on two variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from sklearn.base import is_classifier

from chaidcart.data.folds import generator
from chaidcart.data.schema import Array, Target, position_of
from chaidcart.data.target import encode_target, read_classes, target_values
from chaidcart.plot.frame import chart, label_axes, legend
from chaidcart.plot.lettering import Label
from chaidcart.plot.sources import model_of
from chaidcart.plot.style import BODY, INK, class_colours, new_figure
from chaidcart.plot.variables import Rows, Variable
from chaidcart.tree.rules import level_text, printable

_RESOLUTION, _MOST_POINTS = 250, 2_000
#: The grid is coarser where its rows would be wide.
_MOST_CELLS = 10**7
_MARKERS = "o^sDvP<X>*ph"
_PANEL, _PER_ROW = 230.0, 3


def regions(
    models: Any, X: Any, y: Any, ax: Any = None, *, variables: Sequence[str | int] | None = None
) -> Any:
    """Draw what each model predicts over two variables, under the rows themselves.

    Parameters
    ----------
    models : fitted estimator, or a list or a dict by name of several
        Ours or scikit-learn's: all classifiers, or all regressors.
    X, y
        The rows. Of more than 2,000, a fixed sample is drawn. Levels are jittered.
    ax : Axes, or one for each model, optional
    variables : two column names, optional
        Needed if `X` has more columns. The others are held at their median or commonest level.

    Returns
    -------
    Axes, or an array of them for a list or dict of models
    """
    several = isinstance(models, Mapping | list | tuple)
    listed = models.values() if isinstance(models, Mapping) else models if several else [models]
    fitted = [model_of(model, foreign=True) for model in listed]
    names = list(models) if isinstance(models, Mapping) else [type(m).__name__ for m in fitted]
    if len(set(map(is_classifier, fitted))) != 1:
        raise ValueError("models must be one or more classifiers, or one or more regressors.")
    plane = _Plane(Rows(X), y, variables, fitted)
    panels = plane.new_panels(len(fitted)) if ax is None else np.ravel(ax)
    if len(panels) != len(fitted):
        raise ValueError(f"There are {len(fitted)} models but {len(panels)} Axes.")
    for panel, name, model in zip(panels, names, fitted, strict=True):
        plane.draw(chart(panel), printable(str(name)), model)
    plane.draw_key(panels, own_figure=ax is None)
    return panels if several else panels[0]


class _Plane:
    """The grid and the rows, which all panels share."""

    def __init__(self, rows: Rows, y: Any, variables: Any, models: list[Any]) -> None:
        variables = rows.names if variables is None else variables
        named = [] if isinstance(variables, str) else variables
        if len(named) != 2 or len({position_of(name, rows.names) for name in named}) != 2:
            raise ValueError("Name the two columns to draw, as variables=[across, up].")
        model = next((m for m in models if hasattr(m, "schema_")), None)
        self.rows, self.pair = rows, [rows.variable(name, model) for name in variables]
        resolution = min(_RESOLUTION, max(20, int((_MOST_CELLS / len(rows.names)) ** 0.5)))
        self.grids = [variable.grid(resolution, margin=0.04) for variable in self.pair]
        self.edges = list(map(_edges, self.pair, self.grids))

        values, name = target_values(y, len(rows.frame))
        if model is not None:
            self.target = model.schema_.target
        elif is_classifier(models[0]):
            self.target = read_classes(values, name, None)[0]
        else:
            self.target = Target(name)
        if self.target.n_classes > len(_MARKERS):
            raise ValueError(
                f"Regions can show {len(_MARKERS)} classes, not {self.target.n_classes}."
            )
        outcome, rng = self._coded(values), generator(0)
        sample = rng.permutation(len(outcome))[:_MOST_POINTS]
        self.outcome, self.norm = outcome[sample], Normalize(outcome.min(), outcome.max())
        self.points = [
            variable.places(variable.numbers[sample], grid)
            + (0 if variable.numeric else rng.uniform(-0.3, 0.3, len(sample)))
            for variable, grid in zip(self.pair, self.grids, strict=True)
        ]
        self.colours = ListedColormap(class_colours(self.target.n_classes or 256))
        self.tints = ListedColormap(0.62 + 0.38 * to_rgba_array(self.colours.colors))
        self.queries = rows.for_model(self._queries(model))

    def _coded(self, values: Any) -> Array:
        """Numbers, or each class's rank in the target's own order."""
        coded = encode_target(self.target, values, len(values))
        return np.argsort(self.target.order)[coded] if self.target.n_classes else coded

    def _queries(self, model: Any) -> pd.DataFrame:
        """A row for each point of the grid."""
        up, across = np.indices([len(grid) for grid in self.grids[::-1]]).reshape(2, -1)
        columns = {
            variable.position: variable.values(grid)[index]
            for variable, grid, index in zip(self.pair, self.grids, (across, up), strict=True)
        }
        for j in set(range(len(self.rows.names))).difference(columns):
            columns[j] = self.rows.variable(self.rows.names[j], model).typical()[0 * up]
        return pd.DataFrame(dict(sorted(columns.items()))).set_axis(self.rows.frame.columns, axis=1)

    def new_panels(self, count: int) -> Array:
        """A figure with room for `count` panels, their level labels and the key."""
        labels = [v.level_labels(grid) for v, grid in zip(self.pair, self.grids, strict=True)]
        width, height = (
            max([_PANEL, *((x.height + 3) * len(side) for x in side)]) for side in labels
        )
        below, beside = (max((label.width for label in side), default=20) for side in labels)
        columns = count if count <= _PER_ROW else 2 if count == 4 else _PER_ROW
        lines, key = -(-count // columns), max(label.width for label in self._key_labels()) + 50
        size = columns * (width + beside + 35) + key, lines * (height + below + 50)
        figure = new_figure(size[0] / 72, size[1] / 72)
        return np.array([figure.add_subplot(lines, columns, i + 1) for i in range(count)])

    def draw(self, ax: Axes, name: str, model: Any) -> None:
        predicted = self._coded(model.predict(self.queries)).reshape(len(self.grids[1]), -1)
        extent: Any = [end for edges in self.edges for end in edges[[0, -1]]]
        n_classes = self.target.n_classes
        ax.imshow(
            predicted,
            self.tints if n_classes else self.colours,
            Normalize(-0.5, n_classes - 0.5) if n_classes else self.norm,
            aspect="auto",
            interpolation="nearest",
            origin="lower",
            extent=extent,
        )
        style: dict[str, Any] = {"s": 15 if len(self.outcome) < 700 else 8, "linewidths": 0.35}
        if n_classes:
            ax.add_collection(LineCollection(self._borders(predicted), color=INK, linewidth=0.8))
        else:
            across, up = self.points
            ax.scatter(across, up, c=self.colours(self.norm(self.outcome)), ec=INK, **style)
        for k in range(n_classes):
            across, up = (place[self.outcome == k] for place in self.points)
            ax.scatter(across, up, color=self.colours(k), marker=_MARKERS[k], ec=INK, **style)
        ax.set(xlim=extent[:2], ylim=extent[2:])
        ax.locator_params(nbins=6)
        self.pair[0].mark(ax.xaxis, self.grids[0], rotation=90)
        self.pair[1].mark(ax.yaxis, self.grids[1])
        x_label, y_label = map(Variable.axis_label, self.pair, self.grids)
        if len(self.rows.names) > 2:
            x_label += "; other variables at their median or mode"
        label_axes(ax, name, x_label, y_label, width=_PANEL, grid=False)

    def _borders(self, predicted: Array) -> Any:
        """The edges between cells of different classes."""
        x, y = self.edges
        row, column = np.nonzero(np.diff(predicted, axis=1))
        upright = [x[column + 1], y[row], x[column + 1], y[row + 1]]
        row, column = np.nonzero(np.diff(predicted, axis=0))
        level = [x[column], y[row + 1], x[column + 1], y[row + 1]]
        return np.hstack([upright, level]).T.reshape(-1, 2, 2)

    def _key_labels(self) -> list[Label]:
        classes = [] if self.target.classes is None else self.target.classes[[*self.target.order]]
        return [Label(level_text(label)).fitted(100) for label in classes] or [Label("00,000")]

    def draw_key(self, panels: Array, own_figure: bool) -> None:
        if not self.target.n_classes:
            shades = ScalarMappable(self.norm, self.colours)
            bar = panels[0].figure.colorbar(shades, ax=list(panels), aspect=30).ax
            label_axes(bar, "", "", printable(self.target.title), grid=False)
            bar.tick_params(labelsize=BODY)
            return
        keys = {
            label.text: (
                Patch(color=self.tints(k)),
                Line2D([], [], ls="", marker=_MARKERS[k], mfc=self.colours(k), mec=INK, mew=0.4),
            )
            for k, label in enumerate(self._key_labels())
        }
        legend(panels[-1], keys, beside=own_figure)


def _edges(variable: Variable, grid: Array) -> Array:
    """The edges of the grid's cells on the axis."""
    places = variable.places(grid, grid)
    half = (places[1] - places[0]) / 2 if variable.numeric else 0.5
    return np.append(places - half, places[-1] + half)
