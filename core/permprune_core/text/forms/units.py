"""A tree that reads scaled columns, rewritten to read them in its user's own units."""

from dataclasses import replace

import numpy as np

from permprune_core.text.dialect import Scope, Unit
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT, NODE, NUMBER, Tree

_FLOAT32_STEP = 2.0**-23


def in_users_units(tree: Tree, scope: Scope) -> Tree:
    if not scope.units:
        return tree
    if isinstance(tree, DecisionTree):
        splits = [split and _split(split, scope) for split in tree.model.splits]
        return replace(tree, model=replace(tree.model, splits=splits))
    return replace(tree, nodes=_formula(tree.nodes, scope))


def _split(split: Split, scope: Scope) -> Split:
    """By its column's name, as a Pipeline may also have moved the columns."""
    column = scope.column(split.variable).column or 0
    unit = scope.units[column]
    cuts = split.cuts if unit == Unit() else [_cut(cut, unit) for cut in split.cuts]
    return replace(split, variable=scope.column_label(column), cuts=cuts)


def _cut(cut: float, unit: Unit) -> float:
    """With no more digits than the scaled cut, which lies between two float32 values, has."""
    exact, doubt = cut * unit.scale + unit.offset, _FLOAT32_STEP * abs(cut * unit.scale)
    shorter = (float(f"{exact:.{digits}g}") for digits in range(1, 17))
    return next((value for value in shorter if abs(value - exact) <= doubt), exact)


def _formula(nodes: Records, scope: Scope) -> Records:
    """Each variable `z` becomes `(x - offset) / scale`."""
    written: list[tuple[float, ...]] = []
    starts: list[int] = []  # in `written`, of each of the old nodes
    for at, (op, kind, arity, size, *rest) in enumerate(nodes.tolist()):
        starts.append(len(written))
        written.append((op, kind, arity, len(written) + 1 - starts[at + 1 - size], *rest))
        unit = scope.units[nodes["column"][at]] if op == VARIABLE else Unit()
        for name, value, neutral in (("sub", unit.offset, 0), ("div", unit.scale, 1)):
            if value != neutral:
                is_added = name == "sub" and value < 0
                written.append(_new(CONSTANT, 0, 1, -value if is_added else value))
                written.append(
                    _new(CODES["add" if is_added else name], 2, len(written) + 1 - starts[at])
                )
    return np.array(written, dtype=NODE)


def _new(op: int, arity: int, size: int, value: float = 0.0) -> tuple[float, ...]:
    return op, NUMBER, arity, size, ABSENT, ABSENT, 0, value, 0.0
