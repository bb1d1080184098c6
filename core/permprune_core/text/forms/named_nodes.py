"""A tree's nodes under our own operator names, and operators defined by simpler ones."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.infix import ARITHMETIC, COMPARISONS, InfixNotation, variable_text
from permprune_core.text.printer import print_trees
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import (
    CONSTANT,
    FUNCTIONS,
    OWN,
    PARAMETERS,
    TABLE,
    VARIABLE,
    Protection,
)
from permprune_core.trees.tree import BOOLEAN, Batch, Tree

SIGNS = {op: sign for sign, op in (ARITHMETIC | COMPARISONS).items()}
SIGNS |= {"pow": "^", "neg": "-", "and": "&", "or": "|", "not": "~"}
_NOTATION = InfixNotation(Scope(DIALECTS["infix"], 0))


class NamedNode(NamedTuple):
    op: str
    arity: int
    name: str  # of a variable, or of an operator as its owner spelt it
    value: float
    boolean: bool
    protection: Protection | None
    defined_by: Definition | None = None


def named_nodes(tree: Tree, scope: Scope) -> Iterator[NamedNode]:
    """In postfix order."""
    nodes = tree.nodes[["op", "type", "arity", "column", "value", "threshold"]].tolist()
    for (op, kind, arity, column, value, threshold), spelt in zip(
        nodes, tree.spellings(), strict=True
    ):
        name = "" if op == CONSTANT or spelt is None else str(spelt)
        if op == VARIABLE:
            name = scope.shown_name(column)
        protection = Protection(threshold, value) if op != OWN and TABLE[op].protection else None
        yield NamedNode(
            TABLE[op].name,
            arity,
            name,
            value,
            kind == BOOLEAN,
            protection,
            scope.definition_of(op, column),
        )


def body_of(term: NamedNode) -> tuple[NamedNode, ...]:
    """The operator in terms of simpler ones, and of the variables `a`, `b` and so on."""
    if term.defined_by:
        return tuple(named_nodes(Tree(term.defined_by.body), _parameters()))
    return definition(term.op, term.protection)


def _parameters() -> Scope:
    return Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS)


@cache
def definition(op: str, protection: Protection | None) -> tuple[NamedNode, ...]:
    rule = {} if protection is None else {k: number_text(v) for k, v in vars(protection).items()}
    return _formula(FUNCTIONS[op].definition.format(**rule))


@cache
def partials(op: str) -> tuple[tuple[NamedNode, ...], ...]:
    """The derivative by each operand, where a protected operator's guard does not fire."""
    return tuple(map(_formula, FUNCTIONS[op].partials.split(";")))


def _formula(text: str) -> tuple[NamedNode, ...]:
    scope = _parameters()
    return tuple(named_nodes(scope.notation().read(text), scope))


def number_text(value: float) -> str:
    """At full precision, without a needless `.0`."""
    return repr(value).removesuffix(".0")


def to_infix(tree: Tree, scope: Scope) -> str:
    return infix_with_texts(
        tree, [infix_spelling(term, scope) for term in named_nodes(tree, scope)]
    )


def infix_with_texts(tree: Tree, texts: list[str]) -> str:
    """With these texts for its nodes."""
    [text] = print_trees(_NOTATION.layout(Batch.pack([tree.nodes]), texts, np.arange(len(tree))))
    return text


def infix_spelling(term: NamedNode, scope: Scope) -> str:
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
