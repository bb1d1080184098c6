"""What pruning removed: as a list of changes, and marked in a drawing of the submitted tree.

The drawing goes from left to right, so that long names fit and a big tree only grows taller.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from permprune._report.formulas import KEPT, readable
from permprune._report.numbers import short_constant
from permprune._results import Edit
from permprune_core.text.abridging import abridged
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.forms import in_users_units
from permprune_core.text.forms.rules import branch_conditions, split_name
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import CONSTANT, TABLE, VARIABLE
from permprune_core.trees.tree import Batch, Tree, are_constants

_ROW, _CHARACTER, _PADDING, _GAP = 24, 7.3, 12, 14
_LONGEST_LABEL = 200
# In a bigger tree, a branch that was removed whole is drawn as one box.
_NODES_DRAWN_IN_FULL = 60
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


@dataclass(frozen=True)
class Box:
    label: str
    fate: str  # kept, removed or constant
    x: int
    y: int
    width: int
    link: str  # an SVG path from the parent


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    width: int
    height: int


def short(value: object, longest: int = _LONGEST_LABEL) -> str:
    """Writes a value shortly. Long names tend to differ at their ends, so the middle goes."""
    text = short_constant(value) if isinstance(value, float) else str(value)
    return text if len(text) <= longest else f"{text[: longest // 2]} … {text[-longest // 2 :]}"


def node_labels(tree: Tree, scope: Scope) -> dict[int, str]:
    """Returns labels by the nodes' numbers. A decision node's is the condition leading to it."""
    records = tree.nodes[["origin", "value", "op"]].tolist()
    if not isinstance(tree, DecisionTree):
        spellings = tree.spellings()
        for at in np.flatnonzero(tree.nodes["op"] == VARIABLE).tolist():
            spellings[at] = _variable_label(Tree(tree.nodes[at : at + 1]), scope)
        pairs = zip(records, spellings, are_constants(tree.nodes), strict=True)
        return {
            n: short(value if is_constant else spelt or TABLE[op].name)
            for (n, value, op), spelt, is_constant in pairs
        }
    tree = in_users_units(tree, scope)
    assert isinstance(tree, DecisionTree)
    labels = {0: "all rows"}
    for split in (split for number, *_ in records if (split := tree.model.splits[number])):
        conditions = branch_conditions(split, short(split_name(split, scope)))
        labels.update(zip(split.children, conditions, strict=True))
    return labels


def _variable_label(variable: Tree, scope: Scope) -> str:
    """Returns a column's bare name, as a box needs no quotes, or its scaling in a Pipeline."""
    column = int(variable.nodes["column"][0])
    return (
        scope.shown_name(column) if scope.unit(column) == Unit() else _text(variable.nodes, scope)
    )


def draw(
    before: Tree, after: Tree, labels: dict[int, str], new_values: dict[int, object]
) -> Drawing:
    batch, origins = Batch.pack([before.nodes]), before.nodes["origin"].tolist()
    survives = np.isin(origins, after.nodes["origin"])
    survivors = np.cumsum(survives)
    any_survives = np.greater(survivors, (survivors - survives)[batch.start])

    boxes: list[Box] = []
    row = 0
    pending: list[tuple[int, Box | None]] = [(len(before) - 1, None)]
    while pending:
        node, parent = pending.pop()
        number, size, arity = origins[node], int(batch.size[node]), before.nodes["arity"][node]
        label, fate = labels[number], "kept" if survives[node] else "removed"
        if survives[node] and number in new_values:
            label, fate = f"{label} → {short(new_values[number])}", "constant"
        elif isinstance(before, DecisionTree) and not arity:
            label = f"{label} → {short(before.model.prediction(number))}"
        if arity and not any_survives[node] and len(before) > _NODES_DRAWN_IN_FULL:
            label, arity = f"{label} … {size} nodes", 0
        x, y = (parent.x + parent.width + _GAP if parent else 1), row * _ROW + 1
        link = f"M{x - _GAP} {parent.y + 10}h{_GAP // 2}V{y + 10}h{_GAP // 2}" if parent else ""
        boxes.append(Box(label, fate, x, y, round(len(label) * _CHARACTER) + _PADDING, link))
        children = batch.links.children[batch.links.first_child[node] :][:arity].tolist()
        pending += [(child, boxes[-1]) for child in reversed(children)]
        row += not children
    return Drawing(boxes, max(box.x + box.width for box in boxes) + 1, row * _ROW)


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
        """Returns its least sure step, which is as sure as the whole change is."""
        order = {name: rank for rank, name in enumerate(_REASONS)}
        edits = (step.edit for step in (self, *self.erased))
        return max(edits, key=lambda edit: (order.get(edit.evidence, len(order)), edit.q or 0))

    @property
    def reason(self) -> str:
        return _REASONS.get(self.weakest.evidence, self.weakest.evidence)


def changes_of(tree: Tree, edits: Sequence[Edit], scope: Scope) -> list[Change]:
    """Returns the edits that stand, with the largest first."""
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
    return abridged(
        readable(in_users_units(Tree(nodes, scope.labels), scope), scope), _LONGEST_TEXT
    )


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
