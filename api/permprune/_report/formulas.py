"""One tree as the report shows it, and in each form in which it can be taken away."""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from permprune._lineage import Lineage
from permprune._report.numbers import short_constant
from permprune._report.typesetting import typeset
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.forms import render
from permprune_core.text.forms.infix import printed, term_text, to_infix
from permprune_core.text.forms.latex import to_latex
from permprune_core.text.forms.rules import INDENT, to_rules
from permprune_core.text.forms.terms import Term, terms
from permprune_core.text.forms.units import in_users_units
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import PLAIN_FORMS
from permprune_core.trees.tree import Tree

KEPT = "[…]"  # the spelling of a constant that stands for a part that is left out
_LARGEST_TYPESET = 80  # nodes
_TYPESET_DIGITS = 6
_PLAIN_NOTE = "Protected operators are shown plainly where their guards never act on these rows."
_LONG_NOTE = "This is too long to typeset. Constants are rounded here, but not in the code."
_SCALED_NOTE = "This is in your own units. Only the {} form reads the Pipeline's scaled columns."
_LINEAR_SCALING_NOTE = "This has its linear scaling, as every form but the {} one does."
_DIALECTS = {
    "deap": "DEAP",
    "operon": "Operon",
    "pysr": "PySR",
    "lisp": "Lisp",
    "excel": "Excel",
    "json": "JSON",
    "sklearn": "scikit-learn",
}
_FORMS = {
    "rules": ("Rules", ""),
    "excel": ("Excel", ""),
    "python": ("Python", "model.py"),
    "c": ("C", "model.c"),
}


class Form(NamedTuple):
    label: str
    text: str
    file: str = ""  # the name under which it can be saved


@dataclass(frozen=True)
class Shown:
    forms: list[Form]  # the user's own notation first, if that is in their units
    text: str  # rounded, for a list
    lines: list[list[Markup]]  # typeset, unless it is too long or a decision tree
    rules: list[tuple[int, str]]  # of a decision tree, each with its depth
    notes: list[str]


def readable(tree: Tree, scope: Scope) -> str:
    """Infix with short constants, in which a protected operator keeps its owner's name."""

    def text_of(term: Term, spelt: object) -> str:
        if spelt == KEPT:
            return KEPT
        if term.op == "constant" and not term.boolean:
            return short_constant(term.value)
        is_protected = term.op in PLAIN_FORMS or term.op.endswith(("_abs", "_first"))
        return term.name if is_protected and term.name.isidentifier() else term_text(term, scope)

    tree = in_users_units(tree, scope)
    return printed(tree, list(map(text_of, terms(tree, scope), tree.spellings())))


def shown(holder: Any, tree: Tree, plain: Tree, lineage: Lineage) -> Shown:
    """`holder` is the result or point that has the tree, and `plain` lacks its idle guards."""
    scope, dialect = lineage.scope, lineage.setup.dialect
    texts = dict(render(tree, plain, scope, ["excel", "python", "c"], lineage.printing))
    if isinstance(in_units := in_users_units(tree, scope), DecisionTree):
        texts = {"rules": to_rules(in_units, scope, is_exact=False), **texts}
    own = _own_form(holder.tree, dialect)
    texts = {name: text for name, text in texts.items() if text and name != dialect}
    forms, notes = (
        [Form(_FORMS[name][0], text, _FORMS[name][1]) for name, text in texts.items()],
        [],
    )
    if getattr(holder, "scaling", None):
        notes.append(_LINEAR_SCALING_NOTE.format(own.label))
        own = own._replace(label=f"{own.label}, without the scaling")
    if any(unit != Unit() for unit in scope.units):
        notes.append(_SCALED_NOTE.format(own.label))
        forms.append(own._replace(label=f"{own.label}, in scaled units"))
        if not isinstance(tree, DecisionTree):
            forms.insert(0, Form("infix", to_infix(in_units, scope)))
    else:
        forms.insert(0, own)
    if isinstance(tree, DecisionTree):
        leaves = int((tree.nodes["arity"] == 0).sum())
        rules = [
            ((len(line) - len(line.lstrip())) // len(INDENT), line.strip())
            for line in texts["rules"].split("\n")
        ]
        return Shown(
            forms,
            f"A decision tree with {leaves:,} {'leaves' if leaves > 1 else 'leaf'}",
            [],
            rules,
            notes,
        )
    is_guarded = not np.array_equal(plain.nodes["op"], tree.nodes["op"])
    notes += [_PLAIN_NOTE] * is_guarded
    printing = replace(lineage.printing, digits=lineage.setup.digits or _TYPESET_DIGITS)
    exact = in_users_units(plain, scope)
    rounded = printing.rounded(exact, keeps_fractions=True)
    latex = to_latex(rounded, scope, printing.is_logit(tree))
    forms.insert(1, Form("LaTeX", latex))
    if len(tree) > _LARGEST_TYPESET:
        return Shown(forms, readable(plain, scope), [], [], [*notes, _LONG_NOTE])
    if not np.array_equal(rounded.nodes["value"], exact.nodes["value"], equal_nan=True):
        notes.append("Constants are rounded here and in the LaTeX, but not in the code.")
    return Shown(forms, readable(plain, scope), typeset(latex), [], notes)


def _own_form(written: Any, dialect: str) -> Form:
    if not isinstance(written, str):
        return Form(_DIALECTS.get(dialect, dialect), json.dumps(written), "model.json")
    return Form("infix" if dialect == "json" else _DIALECTS.get(dialect, dialect), written)
