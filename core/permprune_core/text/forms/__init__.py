"""A tree in forms for reading, and for other tools. Protected operators keep their meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from permprune_core.text.builder import joined_records, new_record
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.dialects.excel import NoCellError
from permprune_core.text.dialects.json import to_json
from permprune_core.text.forms.c import CProgram
from permprune_core.text.forms.excel import decisions_to_excel, to_excel
from permprune_core.text.forms.latex import PLAIN_NOTE, as_fraction, to_latex
from permprune_core.text.forms.named_nodes import to_infix
from permprune_core.text.forms.program import columns_read
from permprune_core.text.forms.python import PythonProgram
from permprune_core.text.forms.rules import to_rules
from permprune_core.text.forms.sympy import to_sympy_text
from permprune_core.trees.decision_tree import DecisionTree, Split
from permprune_core.trees.operators import CODES, OWN, VARIABLE
from permprune_core.trees.table import Ranges
from permprune_core.trees.tree import NUMBER, Tree, are_constants

OutputFormat = Literal["infix", "latex", "sympy", "excel", "rules", "json", "python", "c"]
_FLOAT32_STEP = 2.0**-23


@dataclass(frozen=True)
class Printing:
    """How formulas are shown. The `json` form is always the tree itself, and code is exact."""

    digits: int | None = None
    are_classifiers: bool = False
    ranges: Ranges = field(default_factory=dict)  # of the rows on which the formulas were checked

    def is_logit(self, tree: Tree) -> bool:
        is_formula = not isinstance(tree, DecisionTree)
        return self.are_classifiers and is_formula and tree.nodes["type"][-1] == NUMBER

    def rounded(self, tree: Tree, keeps_fractions: bool = False) -> Tree:
        """Rounds the constants, but for whole exponents and, if asked, LaTeX's fractions."""
        if self.digits is None:
            return tree
        nodes = tree.nodes.copy()
        is_exponent = np.append(nodes["op"][1:] == CODES["pow"], False)
        is_kept = is_exponent & (nodes["value"] == np.rint(nodes["value"]))
        if keeps_fractions:
            is_kept |= [bool(as_fraction(abs(value))) for value in nodes["value"].tolist()]
        own = are_constants(nodes) & ~is_kept
        nodes["value"][own] = [float(f"{value:.{self.digits}g}") for value in nodes["value"][own]]
        return replace(tree, nodes=nodes)

    def completed(self, tree: Tree) -> Tree:
        """Puts a logit into the sigmoid that turns it into a probability."""
        if not self.is_logit(tree):
            return tree
        return replace(tree, nodes=joined_records([*tree.nodes.tolist(), new_record("sigmoid")]))

    def shown(self, tree: Tree) -> Tree:
        return self.completed(self.rounded(tree))


class Renderings(dict[str, Any]):
    """A tree in each form that was asked for, or None for one that cannot hold it."""

    why_no_excel = ""


def render(
    tree: Tree, plain: Tree, scope: Scope, formats: Sequence[OutputFormat], printing: Printing
) -> Renderings:
    """Writes the tree in each of the formats. `plain` is the tree without its idle guards."""
    outputs = Renderings(dict.fromkeys(formats))
    for name in formats:
        try:
            outputs[name] = _write(name, tree, plain, scope, printing)
        except NoCellError as obstacle:
            outputs.why_no_excel = str(obstacle)
    return outputs


def _write(name: OutputFormat, tree: Tree, plain: Tree, scope: Scope, printing: Printing) -> Any:
    calls = tree.nodes["column"][tree.nodes["op"] == OWN].tolist() if scope.own_functions else ()
    if name in ("json", "python", "c") and not all(scope.definition_of(OWN, at) for at in calls):
        return None  # it calls a Python function of the model's own
    if name in ("python", "c"):
        if scope.places and any(scope.places[at] is None for at in columns_read(tree, scope)):
            return None  # it reads what is not a column of the user's, merely scaled
        program = PythonProgram if name == "python" else CProgram
        exact = printing.completed(tree)
        return program(exact, scope, printing.is_logit(tree), printing.ranges).source()
    if name == "excel" and isinstance(tree, DecisionTree):
        return decisions_to_excel(tree, scope)
    tree = in_users_units(tree, scope)
    if name == "json":
        return to_json(tree, scope)
    if isinstance(tree, DecisionTree):
        return to_rules(tree, scope) if name == "rules" else None
    if name == "latex":
        plain = in_users_units(plain, scope)
        note = "" if np.array_equal(plain.nodes["op"], tree.nodes["op"]) else PLAIN_NOTE
        return to_latex(printing.rounded(plain), scope, printing.is_logit(tree)) + note
    write = {"infix": to_infix, "sympy": to_sympy_text, "excel": to_excel}.get(name)
    return write(printing.shown(tree), scope) if write else None


def in_users_units(tree: Tree, scope: Scope) -> Tree:
    """Rewrites a tree that reads scaled columns to read them in its user's own units."""
    if not scope.units:
        return tree
    if isinstance(tree, DecisionTree):
        splits = [split and _split_in_units(split, scope) for split in tree.model.splits]
        return replace(tree, model=replace(tree.model, splits=splits))
    records = []
    for node in tree.nodes:
        records.append(node.item())
        unit = scope.units[node["column"]] if node["op"] == VARIABLE else Unit()
        if unit.offset:  # each variable becomes (x - offset) / scale
            sign = "add" if unit.offset < 0 else "sub"
            records += (new_record("constant", abs(unit.offset)), new_record(sign))
        if unit.scale != 1:
            records += (new_record("constant", unit.scale), new_record("div"))
    return replace(tree, nodes=joined_records(records))


def _split_in_units(split: Split, scope: Scope) -> Split:
    column = scope.column(split.variable).column
    unit = scope.units[column]
    cuts = split.cuts if unit == Unit() else [_cut_in_units(cut, unit) for cut in split.cuts]
    # It goes by the column's name, as a Pipeline may also have moved the columns.
    return replace(split, variable=scope.column_label(column), cuts=cuts)


def _cut_in_units(cut: float, unit: Unit) -> float:
    """Converts a cut, with no more digits than one between two float32 values has."""
    exact, slack = cut * unit.scale + unit.offset, _FLOAT32_STEP * abs(cut * unit.scale)
    shorter = (float(f"{exact:.{digits}g}") for digits in range(1, 17))
    return next((value for value in shorter if abs(value - exact) <= slack), exact)
