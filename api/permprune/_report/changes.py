"""What pruning removed, in terms of the submitted tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from permprune._report.drawing import node_labels, short
from permprune._report.formulas import KEPT, readable
from permprune._results import Edit
from permprune_core.text.abridging import abridged
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import Tree

_LARGEST_KEPT = 5  # nodes; a larger part that stays is written as KEPT
_LARGEST_WRITTEN = 300
_LONGEST_TEXT = 160
# From the strongest evidence to the weakest.
_REASONS = {
    "identical": "The output stays the same.",
    "rockett": "A test showed that the loss falls.",
    "noninferior": "A test showed that the loss stays within the margin.",
    "reduced-error": "These splits gain too little to be worth keeping.",
    "cost-complexity": "These splits gain too little on all the rows.",
    "rockett-literal": "A test did not prove harm, which is weak evidence.",
}


@dataclass
class Change:
    """An edit that stands, with the earlier ones that it erased."""

    edit: Edit
    old: str
    new: str
    erased: list["Change"] = field(default_factory=list)

    @property
    def saved(self) -> int:
        return sum(step.edit.removed for step in (self, *self.erased))

    @property
    def weakest(self) -> Edit:
        """The whole change is only as sure as its least sure step."""
        order = {name: rank for rank, name in enumerate(_REASONS)}
        edits = (step.edit for step in (self, *self.erased))
        return max(edits, key=lambda edit: (order.get(edit.evidence, len(order)), edit.q or 0))

    @property
    def reason(self) -> str:
        return _REASONS.get(self.weakest.evidence, self.weakest.evidence)


def changes_of(tree: Tree, edits: Sequence[Edit], scope: Scope) -> list[Change]:
    """The largest first."""
    places = {origin: at for at, origin in enumerate(tree.nodes["origin"].tolist())}
    labels = node_labels(tree, scope) if isinstance(tree, DecisionTree) else {}
    dropped_by, standing = np.full(len(tree), -1), list[Change]()
    for edit in reversed(edits):
        node, source = places[edit.node], places.get(edit.source)
        if labels:
            change = Change(edit, f"the splits under {labels[edit.node]}", short(edit.value))
        elif source is None:
            change = Change(edit, _text(tree.nodes[_span(tree, node)], scope), short(edit.value))
        else:
            change = Change(edit, *_hoist_texts(tree, node, source, scope))
        if dropped_by[node] >= 0:
            standing[dropped_by[node]].erased.insert(0, change)
            continue
        kept = slice(0) if source is None else _span(tree, source)
        before = dropped_by[kept].copy()
        dropped_by[_span(tree, node)], dropped_by[kept] = len(standing), before
        standing.append(change)
    return sorted(standing, key=lambda change: (-change.saved, change.edit.node))


def _span(tree: Tree, node: int) -> slice:
    return slice(node + 1 - int(tree.nodes["size"][node]), node + 1)


def _text(nodes: Records, scope: Scope) -> str:
    if len(nodes) > _LARGEST_WRITTEN:
        return f"a part of {len(nodes):,} nodes"
    return abridged(readable(Tree(nodes, scope.labels), scope), _LONGEST_TEXT)


def _hoist_texts(tree: Tree, node: int, source: int, scope: Scope) -> tuple[str, str]:
    whole, kept = _span(tree, node), _span(tree, source)
    if (size := kept.stop - kept.start) <= _LARGEST_KEPT:
        return _text(tree.nodes[whole], scope), _text(tree.nodes[kept], scope)
    after = tree.nodes[kept.stop : whole.stop].copy()
    is_ancestor = np.arange(kept.stop, whole.stop) - after["size"] < source
    after["size"][is_ancestor] -= size - 1
    gap = np.zeros(1, tree.nodes.dtype)
    gap["op"], gap["size"], gap["label"] = CONSTANT, 1, scope.labels.number(KEPT)
    return _text(np.concatenate([tree.nodes[whole.start : kept.start], gap, after]), scope), KEPT
