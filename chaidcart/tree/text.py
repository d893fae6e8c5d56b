"""A tree as indented text."""

import math

from chaidcart.tree.rules import level_text, node_conditions, printable, split_text
from chaidcart.tree.tables import candidates_table
from chaidcart.tree.tree import Stop, Tree

#: Deeper nodes are indented no further, or the text would grow with the square of the depth.
_DEEPEST_INDENT = 30
_COMPETITORS = 4
_MOST_CLASSES = 4


def p_text(log10_p: float) -> str:
    """A p-value to two significant digits, also where it is too small for a float."""
    if log10_p == -math.inf:
        return "0"
    if log10_p > -300:
        return f"{10**log10_p:.2g}"
    mantissa, carry = f"{10 ** (log10_p % 1):.1e}".split("e")
    return f"{mantissa}e{math.floor(log10_p) + int(carry)}"


def share_text(share: float) -> str:
    """A percentage to one decimal or, if that would show as none, to its first digit."""
    decimals = -math.floor(math.log10(100 * share)) if 0 < share < 0.0005 else 1
    return f"{share:.{decimals}%}"


def prediction_text(tree: Tree, node: int) -> str:
    """A node's mean, or its predicted class and the likeliest classes' probabilities."""
    target, value = tree.schema.target, tree.value[node]
    if target.classes is None:
        return f"mean {value[0]:,.{_mean_digits(tree)}g}"
    likeliest = sorted(target.order, key=lambda k: -value[k])[:_MOST_CLASSES]
    listing = ", ".join(
        f"{level_text(target.classes[k])} {share_text(value[k])}"
        for k in target.order
        if k in likeliest
    )
    return f"{level_text(tree.prediction[node])} ({listing})"


def _mean_digits(tree: Tree) -> int:
    """Enough digits to tell means apart when they are large beside their spread."""
    size, spread = abs(tree.value[0, 0]), math.sqrt(max(tree.impurity[0], 0))
    whole = math.log10(size) if size > 1 else 0
    relative = math.log10(size / spread) if size > spread > 0 else 0
    return min(15, max(5, int(whole) + 2, int(relative) + 4))


def _decision_text(tree: Tree, node: int) -> str:
    if not tree.n_children[node]:
        return f"stop: {Stop(tree.stopped[node])}"
    column = tree.schema.columns[tree.splits.variable[tree.splits.first[node]]]
    figures = {name: values[node] for name, values in tree.details.items() if values.ndim == 1}
    words = f"split{' by hand' if figures.get('manual') == 1 else ''} on {printable(column.title)}"
    if not math.isnan(log10_p := figures.get("log10_p_adjusted", math.nan)):
        return f"{words}, adjusted p = {p_text(log10_p)}"
    return f"{words}, improvement {tree.improvement[node]:.4g}"


def _detail_lines(tree: Tree, node: int) -> list[str]:
    lines = []
    splits = tree.splits.at(node)
    chosen = [tree.schema.names[split.variable] for split in splits[:1]]
    if tree.candidates is not None and splits:
        others = candidates_table(tree, node).drop(chosen, errors="ignore")
        for name, row in others.head(_COMPETITORS).iterrows():
            title = tree.schema.columns[tree.schema.position(name)].title
            if "log10_p_adjusted" in row:
                merit = f"adjusted p = {p_text(row['log10_p_adjusted'])}"
            else:
                merit = f"improvement {row['improvement']:.4g}"
            lines.append(f"competitor {printable(title)}: {row['split']}; {merit}")
    for split in splits[1:]:
        title = printable(tree.schema.columns[split.variable].title)
        agreement = f"agreement {split.figures['agree']:.3f}, adjusted {split.figures['adj']:.3f}"
        lines.append(f"surrogate {title}: {split_text(split, tree.schema)}; {agreement}")
    return lines


def tree_text(tree: Tree, detail: bool = False) -> str:
    """One line for each node, with its competitors and surrogates if `detail`."""
    conditions = node_conditions(tree)
    indent = {-1: ""}
    lines = []
    for node in tree.walk():
        parent = tree.parent[node]
        last = node == 0 or node == tree.children(parent)[-1]
        twig, trunk = ("", "") if node == 0 else ("└─ ", "   ") if last else ("├─ ", "│  ")
        indent[node] = indent[parent] + (trunk if tree.depth[node] < _DEEPEST_INDENT else "")
        if tree.depth[node] > _DEEPEST_INDENT:
            twig += f"(under {parent}) "
        lines.append(
            f"{indent[parent]}{twig}[{node}] {conditions[node] or 'all rows'}: "
            f"n = {tree.n[node]:,.0f}, {prediction_text(tree, node)}; {_decision_text(tree, node)}"
        )
        if detail:
            margin = indent[node] + ("│    " if tree.n_children[node] else "     ")
            lines += [margin + line for line in _detail_lines(tree, node)]
    if len(tree.splits.variable) > len(tree.inner):
        lines.append("Rows that lack a split's variable follow its surrogates.")
    return "\n".join(lines)
