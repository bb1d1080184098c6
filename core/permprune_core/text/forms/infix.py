"""A readable formula, which dialect `infix` reads back with the same meaning."""

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.algebra import (
    ARITHMETIC,
    COMPARISONS,
    AlgebraNotation,
    variable_text,
)
from permprune_core.text.forms.terms import Term, number_text, terms
from permprune_core.text.printer import print_trees
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.tree import Batch, Tree

SIGNS = {op: sign for sign, op in (ARITHMETIC | COMPARISONS).items()}
SIGNS |= {"pow": "^", "neg": "-", "and": "&", "or": "|", "not": "~"}
_NOTATION = AlgebraNotation(Scope(DIALECTS["infix"], 0))


def to_infix(tree: Tree, scope: Scope) -> str:
    return printed(tree, [term_text(term, scope) for term in terms(tree, scope)])


def printed(tree: Tree, texts: list[str]) -> str:
    """With these texts for its nodes."""
    [text] = print_trees(_NOTATION.layout(Batch.pack([tree.nodes]), texts, np.arange(len(tree))))
    return text


def term_text(term: Term, scope: Scope) -> str:
    if term.op == "constant":
        text = str(bool(term.value)) if term.boolean else number_text(term.value)
        return scope.unlike_any_column(text, term.value)
    if term.op == "variable":
        return variable_text(term.name, scope)
    if term.op == "own":
        return term.name
    if term.protection != FUNCTIONS[term.op].protection:
        # A user's own rule keeps its name, and so still needs `operators` to be read back.
        return term.name if term.name.isidentifier() else f"own_{term.op}"
    if term.op == "piecewise":
        return "Piecewise"
    return SIGNS.get(term.op, term.op) if term.arity == FUNCTIONS[term.op].arity else term.op
