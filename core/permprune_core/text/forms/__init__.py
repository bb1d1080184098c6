"""A tree in forms for reading, and for other tools. Protected operators keep their meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects.excel_limits import NoCellError
from permprune_core.text.dialects.json import to_json
from permprune_core.text.forms.c import to_c
from permprune_core.text.forms.excel import decisions_to_excel, to_excel
from permprune_core.text.forms.latex import PLAIN_NOTE, as_fraction, to_latex
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.text.forms.program import Interface
from permprune_core.text.forms.python import to_python
from permprune_core.text.forms.rules import to_rules
from permprune_core.text.forms.sympy import to_sympy_text
from permprune_core.trees.arrays import Records
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.operators import CODES, CONSTANT, OWN, VARIABLE
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import ABSENT, NODE, NUMBER, Tree

_FLOAT32_STEP = 2.0**-23
OutputFormat = Literal["infix", "latex", "sympy", "excel", "rules", "json", "python", "c"]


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


@dataclass(frozen=True)
class Printing:
    """How formulas are shown. The `json` form is always the tree itself, and code is exact."""

    digits: int | None = None
    are_classifiers: bool = False
    ranges: Ranges = field(default_factory=dict)  # of the rows on which the formulas were checked

    def is_logit(self, tree: Tree) -> bool:
        return self.are_classifiers and tree.nodes["type"][-1] == NUMBER

    def rounded(self, tree: Tree, keeps_fractions: bool = False) -> Tree:
        """A whole exponent is part of the form, and stays. So may what LaTeX sets as a fraction."""
        if self.digits is None:
            return tree
        nodes = tree.nodes.copy()
        is_exponent = np.append(nodes["op"][1:] == CODES["pow"], False)
        is_kept = is_exponent & (nodes["value"] == np.rint(nodes["value"]))
        if keeps_fractions:
            is_kept |= [bool(as_fraction(abs(value))) for value in nodes["value"].tolist()]
        own = (nodes["op"] == CONSTANT) & ~is_kept
        nodes["value"][own] = [float(f"{value:.{self.digits}g}") for value in nodes["value"][own]]
        return replace(tree, nodes=nodes)

    def completed(self, tree: Tree) -> Tree:
        """With the sigmoid that turns a logit into a probability."""
        if not self.is_logit(tree):
            return tree
        sigmoid = (CODES["sigmoid"], NUMBER, 1, len(tree) + 1, ABSENT, ABSENT, 0, 0.0, 0.0)
        return replace(tree, nodes=np.append(tree.nodes, np.array(sigmoid, dtype=tree.nodes.dtype)))

    def shown(self, tree: Tree) -> Tree:
        return self.completed(self.rounded(tree))


class Outputs(dict[str, Any]):
    """A tree in each form that was asked for, or None for one that cannot hold it."""

    why_no_excel = ""


def render(
    tree: Tree, plain: Tree, scope: Scope, formats: Sequence[OutputFormat], printing: Printing
) -> Outputs:
    """Write the tree in each of the formats. `plain` is the tree without its idle guards."""
    rendered = Outputs(dict.fromkeys(formats))
    calls = set(tree.nodes["column"][tree.nodes["op"] == OWN].tolist())
    is_defined = all(scope.definition_of(OWN, number) for number in calls)
    if is_defined:
        rendered |= _programs(tree, scope, formats, printing)
    if "excel" in formats:
        try:
            rendered["excel"] = _for_a_cell(tree, scope, printing)
        except NoCellError as obstacle:
            rendered.why_no_excel = str(obstacle)
    tree = in_users_units(tree, scope)
    if "json" in formats and is_defined:
        rendered["json"] = to_json(tree, scope)
    if isinstance(tree, DecisionTree):
        if "rules" in formats:
            rendered["rules"] = to_rules(tree, scope)
        return rendered
    for name, writer in (("infix", to_infix), ("sympy", to_sympy_text)):
        if name in formats:
            rendered[name] = writer(printing.shown(tree), scope)
    if "latex" in formats:
        plain = in_users_units(plain, scope)
        note = "" if np.array_equal(plain.nodes["op"], tree.nodes["op"]) else PLAIN_NOTE
        rendered["latex"] = to_latex(printing.rounded(plain), scope, printing.is_logit(tree)) + note
    return rendered


def _for_a_cell(tree: Tree, scope: Scope, printing: Printing) -> str:
    if isinstance(tree, DecisionTree):
        return decisions_to_excel(tree, scope)
    return to_excel(printing.shown(in_users_units(tree, scope)), scope)


def _programs(
    tree: Tree, scope: Scope, formats: Sequence[OutputFormat], printing: Printing
) -> dict[str, str]:
    writers = {name: each for name, each in (("python", to_python), ("c", to_c)) if name in formats}
    is_logit = not isinstance(tree, DecisionTree) and printing.is_logit(tree)
    if not writers or (interface := Interface.of(tree, scope, is_logit, printing.ranges)) is None:
        return {}
    exact = printing.completed(tree) if is_logit else tree
    return {name: write(exact, scope, interface) for name, write in writers.items()}
