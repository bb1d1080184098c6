"""Lays a tree out from left to right, so that long names fit and a big tree only grows taller."""

from dataclasses import dataclass

import numpy as np

from permprune._report.formulas import readable
from permprune._report.numbers import short_constant
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.forms.rules import branch_conditions, split_name
from permprune_core.text.forms.units import in_users_units
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import CONSTANT, TABLE, VARIABLE
from permprune_core.trees.tree import Batch, Tree

_ROW, _CHARACTER, _PADDING, _GAP = 24, 7.3, 12, 14
_LONGEST_LABEL = 200
# In a bigger tree, a branch that was removed whole is drawn as one box.
_NODES_DRAWN_IN_FULL = 60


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
    """Long names tend to differ at their ends, so it is the middle that goes."""
    text = short_constant(value) if isinstance(value, float) else str(value)
    return text if len(text) <= longest else f"{text[: longest // 2]} … {text[-longest // 2 :]}"


def node_labels(tree: Tree, scope: Scope) -> dict[int, str]:
    """By the nodes' numbers. A decision node is known by the condition that leads to it."""
    records = tree.nodes[["origin", "value", "op"]].tolist()
    if not isinstance(tree, DecisionTree):
        spellings = tree.spellings()
        for at in np.flatnonzero(tree.nodes["op"] == VARIABLE).tolist():
            spellings[at] = _variable_label(Tree(tree.nodes[at : at + 1]), scope)
        pairs = zip(records, spellings, strict=True)
        return {
            n: short(value if op == CONSTANT else spelt or TABLE[op].name)
            for (n, value, op), spelt in pairs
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
    return scope.shown_name(column) if scope.unit(column) == Unit() else readable(variable, scope)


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
