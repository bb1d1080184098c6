"""A readable formula, which dialect `infix` reads back with the same meaning."""

from collections.abc import Iterator

from permprune_core.operators import FUNCTIONS
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.algebra import ARITHMETIC, COMPARISONS, AlgebraNotation
from permprune_core.text.forms.terms import Term, number_text, terms
from permprune_core.tree import Tree

SIGNS = {op: sign for sign, op in (ARITHMETIC | COMPARISONS).items()}
SIGNS |= {"pow": "^", "neg": "-", "and": "&", "or": "|", "not": "~"}


def to_infix(tree: Tree, scope: Scope) -> str:
    return AlgebraNotation(Scope(DIALECTS["infix"], 0)).text_of(_spelt(tree, scope))


def _spelt(tree: Tree, scope: Scope) -> Iterator[tuple[str, int]]:
    return ((term_text(term), term.arity) for term in terms(tree, scope))


def term_text(term: Term) -> str:
    if term.op == "constant":
        return str(bool(term.value)) if term.boolean else number_text(term.value)
    if term.op in ("variable", "own"):
        return term.name
    if term.protection != FUNCTIONS[term.op].protection:
        # A user's own rule keeps its name, and so still needs `operators` to be read back.
        return term.name if term.name.isidentifier() else f"own_{term.op}"
    if term.op == "piecewise":
        return "Piecewise"
    return SIGNS.get(term.op, term.op) if term.arity == FUNCTIONS[term.op].arity else term.op
