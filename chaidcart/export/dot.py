"""A tree in Graphviz's DOT language."""

import textwrap
from collections.abc import Iterable

from chaidcart.tree.rules import branch_conditions, printable
from chaidcart.tree.text import prediction_text
from chaidcart.tree.tree import Tree

_WIDTH = 48
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(tree: Tree) -> str:
    """Each edge lists its condition, its surrogates in order, and whether it takes the rest."""
    lines = ["digraph tree {", '  node [shape=box, fontname="Helvetica"];']
    lines.append('  edge [fontname="Helvetica", fontsize=11];')
    for node in range(len(tree)):
        splits = [branch_conditions(split, tree.schema) for split in tree.splits.at(node)]
        text = [f"[{node}] n = {tree.n[node]:,.0f}", prediction_text(tree, node)]
        if splits:
            text.append(f"split on {printable(splits[0][0].column.title)}")
        lines.append(f"  {node} [label={_label(text)}{'' if splits else ', style=rounded'}];")
        for branch, child in enumerate(tree.children(node)):
            text = [
                f"surrogate {rank}: {conditions[branch]}" if rank else str(conditions[branch])
                for rank, conditions in enumerate(splits)
                if branch < len(conditions)
            ]
            if branch == tree.fallback[node]:
                text.append("(and rows that fit no branch)")
            lines.append(f"  {node} -> {child} [label={_label(text)}];")
    return "\n".join([*lines, "}\n"])


def _label(paragraphs: Iterable[str]) -> str:
    lines = [
        line.translate(_ESCAPES)
        for text in paragraphs
        for line in textwrap.wrap(text, _WIDTH, break_on_hyphens=False)
    ]
    # Graphviz limits the length of one quoted string, but joins several.
    pieces = ["\\n".join(lines[start : start + 40]) for start in range(0, len(lines), 40)]
    return '"' + '\\n" + "'.join(pieces) + '"'
