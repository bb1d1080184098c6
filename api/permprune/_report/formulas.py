"""One tree as the report shows it: typeset, and in each form to take away."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from permprune._model import Model
from permprune._report.numbers import short_constant
from permprune._report.rounding import LARGEST_TYPESET, TYPESET_DIGITS, shortened
from permprune._report.typesetting import Typeset, typeset
from permprune_core.text.dialect import Scope, Unit
from permprune_core.text.forms import in_users_units, render
from permprune_core.text.forms.latex import to_latex
from permprune_core.text.forms.named_nodes import (
    NamedNode,
    infix_spelling,
    infix_with_texts,
    named_nodes,
    number_text,
    to_infix,
)
from permprune_core.text.forms.rules import INDENT, to_rules
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import PLAIN_FORMS
from permprune_core.trees.tree import Tree

KEPT = "[…]"  # the spelling of a constant that stands for a part that is left out
_LISTED_DIGITS = 4
_PLAIN_NOTE = "Protected operators are shown plainly where their guards never act on these rows."
_LONG_NOTE = "This is too long to typeset. Constants are rounded here, but not in the code."
_SCALED_NOTE = "This is in your own units. Only the {} form reads the Pipeline's scaled columns."
_LINEAR_SCALING_NOTE = "This has its linear scaling, as every form but the {} one does."
_LABELS = {
    "rules": "Rules",
    "python": "Python",
    "c": "C",
    "deap": "DEAP",
    "operon": "Operon",
    "pysr": "PySR",
    "lisp": "Lisp",
    "excel": "Excel",
    "json": "JSON",
    "sklearn": "scikit-learn",
}
_FILES = {"python": "model.py", "c": "model.c", "json": "model.json"}


class Export(NamedTuple):
    """A tree in one form that can be copied."""

    label: str
    text: str
    file: str = ""  # the name under which it can be saved


class ShownTree(NamedTuple):
    forms: list[Export]  # the user's own notation first, if that is in their units
    text: str  # rounded, for a list
    notes: list[str]
    typeset: Typeset | None = None  # unless it is too long or a decision tree
    rules: Sequence[tuple[int, str]] = ()  # of a decision tree, each with its depth


def readable(tree: Tree, scope: Scope, write: Callable[[float], str] = short_constant) -> str:
    """Writes infix in which a protected operator keeps its owner's name."""

    def text_of(term: NamedNode, spelt: object) -> str:
        if spelt == KEPT:
            return KEPT
        if term.op == "constant" and not (term.boolean or term.literal):
            return write(term.value)
        is_protected = term.op in PLAIN_FORMS or term.op.endswith(("_abs", "_first"))
        keeps_name = is_protected and term.name.isidentifier()
        return term.name if keeps_name else infix_spelling(term, scope)

    return infix_with_texts(tree, list(map(text_of, named_nodes(tree, scope), tree.spellings())))


def show_tree(holder: Any, tree: Tree, plain: Tree, model: Model) -> ShownTree:
    """Prepares the tree of a result or a point. `plain` is that without its idle guards."""
    scope, dialect, in_units = model.scope, model.setup.dialect, in_users_units(tree, model.scope)
    texts = dict(render(tree, plain, scope, ["excel", "python", "c"], model.printing))
    if isinstance(in_units, DecisionTree):
        texts = {"rules": to_rules(in_units, scope, is_exact=False), **texts}
    forms = [
        Export(_LABELS[name], text, _FILES.get(name, ""))
        for name, text in texts.items()
        if text and name != dialect
    ]
    own, notes = Export(_LABELS.get(dialect, dialect), holder.tree), []
    if not isinstance(holder.tree, str):
        own = Export(own.label, json.dumps(holder.tree), _FILES["json"])
    elif dialect == "json":
        own = Export("infix", holder.tree)
    if getattr(holder, "scaling", None):
        notes.append(_LINEAR_SCALING_NOTE.format(own.label))
        own = own._replace(label=f"{own.label}, without the scaling")
    if any(unit != Unit() for unit in scope.units):
        notes.append(_SCALED_NOTE.format(own.label))
        forms.append(own._replace(label=f"{own.label}, in scaled units"))
        if model.is_formula:
            forms.insert(0, Export("infix", to_infix(in_units, scope)))
    else:
        forms.insert(0, own)

    if not model.is_formula:
        leaves, lines = int((tree.nodes["arity"] == 0).sum()), texts["rules"].split("\n")
        rules = [((len(line) - len(line.lstrip())) // len(INDENT), line.strip()) for line in lines]
        text = f"A decision tree with {leaves:,} {'leaves' if leaves > 1 else 'leaf'}"
        return ShownTree(forms, text, notes, rules=rules)
    if not np.array_equal(plain.nodes["op"], tree.nodes["op"]):
        notes.append(_PLAIN_NOTE)
    exact = in_users_units(plain, scope)
    rounded = shortened(exact, model, model.setup.digits or TYPESET_DIGITS, keeps_fractions=True)
    text = readable(shortened(exact, model, _LISTED_DIGITS), scope, number_text)
    latex = to_latex(rounded, scope, model.printing.is_logit(tree))
    forms.insert(1, Export("LaTeX", latex))
    if len(tree) > LARGEST_TYPESET:
        return ShownTree(forms, text, [*notes, _LONG_NOTE])
    if not np.array_equal(rounded.nodes["value"], exact.nodes["value"], equal_nan=True):
        notes.append("Constants are rounded here and in the LaTeX, but not in the code.")
    return ShownTree(forms, text, notes, typeset(latex))
