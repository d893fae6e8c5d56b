"""Drawing a tree."""

from typing import Any

from matplotlib.axes import Axes

from chaidcart.plot.classic import classic_sheet
from chaidcart.plot.findings import Findings
from chaidcart.plot.outline import MAX_LEAVES, Outline
from chaidcart.plot.signature import signature_sheet
from chaidcart.plot.sources import doubts_of, tree_of

_KINDS = {"signature": signature_sheet, "classic": classic_sheet}


def tree(
    model: Any,
    ax: Axes | None = None,
    *,
    kind: str = "signature",
    event: Any = None,
    node: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = MAX_LEAVES,
) -> Axes:
    """Draw a tree. `model.plot()` and `result.plot()` do the same.

    Parameters
    ----------
    model : fitted tree, or Segmentation
        A segmentation adds its held-out figures, and dashes the splits that did not replicate.
    ax : Axes, optional
        The picture is scaled to fit it. By default a new figure is made, of the size needed.
    kind : "signature" or "classic"
        Left to right with the leaves as the rows of a forest plot, or top down with a class bar
        or a mean in each node.
    event : optional
        The class whose rate is shown; by default the rarest.
    node : int
        Draw only the subtree at this node.
    max_depth : int, optional
        Fold the splits below this depth, counted from `node`.
    max_leaves : int or None
        In a larger tree the weaker splits are folded, and each folded subtree is drawn as a leaf.
    """
    if kind not in _KINDS:
        raise ValueError(f"kind must be 'signature' or 'classic', not {kind!r}.")
    outline = Outline(tree_of(model), node, max_leaves, max_depth, doubts_of(model))
    return _KINDS[kind](outline, Findings.of(model, outline.nodes, event)).draw(ax)
