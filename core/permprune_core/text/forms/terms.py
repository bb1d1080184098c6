"""A tree's nodes under our own operator names, and operators defined by simpler ones."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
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
from permprune_core.trees.tree import BOOLEAN, Tree


class Term(NamedTuple):
    op: str
    arity: int
    name: str  # of a variable, or of an operator as its owner spelt it
    value: float
    boolean: bool
    protection: Protection | None
    defined_by: Definition | None = None


def terms(tree: Tree, scope: Scope) -> Iterator[Term]:
    """In postfix order."""
    nodes = tree.nodes[["op", "type", "arity", "column", "value", "threshold"]].tolist()
    for (op, kind, arity, column, value, threshold), spelt in zip(
        nodes, tree.spellings(), strict=True
    ):
        name = "" if op == CONSTANT or spelt is None else str(spelt)
        if op == VARIABLE:
            name = scope.shown_name(column)
        protection = Protection(threshold, value) if op != OWN and TABLE[op].protection else None
        yield Term(
            TABLE[op].name,
            arity,
            name,
            value,
            kind == BOOLEAN,
            protection,
            scope.definition_of(op, column),
        )


def body_of(term: Term) -> tuple[Term, ...]:
    """The operator in terms of simpler ones, and of the variables `a`, `b` and so on."""
    if term.defined_by:
        return tuple(terms(Tree(term.defined_by.body), _parameters()))
    return definition(term.op, term.protection)


def _parameters() -> Scope:
    return Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS)


@cache
def definition(op: str, protection: Protection | None) -> tuple[Term, ...]:
    rule = {} if protection is None else {k: number_text(v) for k, v in vars(protection).items()}
    return _formula(FUNCTIONS[op].definition.format(**rule))


@cache
def partials(op: str) -> tuple[tuple[Term, ...], ...]:
    """The derivative by each operand, where a protected operator's guard does not fire."""
    return tuple(map(_formula, FUNCTIONS[op].partials.split(";")))


def _formula(text: str) -> tuple[Term, ...]:
    scope = _parameters()
    return tuple(terms(scope.notation().read(text), scope))


def number_text(value: float) -> str:
    """At full precision, without a needless `.0`."""
    return repr(value).removesuffix(".0")
