"""A tree's nodes under our own names, from which the forms are written, and its `infix` form."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.dialects.infix import ARITHMETIC, COMPARISONS, InfixNotation, variable_text
from permprune_core.text.literals import Literal, literals_of, spelling_of
from permprune_core.text.printer import print_trees
from permprune_core.trees.definition import Definition
from permprune_core.trees.labels import by_value
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS, TABLE, Protection
from permprune_core.trees.tree import ABSENT, BOOLEAN, Batch, Tree

T = TypeVar("T")

SIGNS = {op: sign for sign, op in (ARITHMETIC | COMPARISONS).items()}
SIGNS |= {"neg": "-", "and": "&", "or": "|", "not": "~"}
_BODIES = Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS)  # the scope of operators' formulas
_INFIX = InfixNotation(_BODIES)


class NamedNode(NamedTuple):
    op: str
    arity: int
    name: str  # of a variable, or of an operator as its owner spelt it
    value: float
    boolean: bool
    protection: Protection | None
    defined_by: Definition | None
    column: int
    literal: Literal | None = None  # on a literal, its column, and the operator that joins them


def named_nodes(tree: Tree, scope: Scope) -> Iterator[NamedNode]:
    """Yields the tree's nodes in postfix order."""
    labels = tree.labels.texts if tree.labels else ()
    literals = {each.parent - step: each for each in literals_of(tree) for step in range(3)}
    for at, node in enumerate(tree.nodes.tolist()):
        code, kind, arity, _, _, label, column, value, threshold = node
        op, protection = TABLE[code].name, TABLE[code].protection and Protection(threshold, value)
        name = str(labels[label]) if arity and labels and label != ABSENT else ""
        if op == "variable":
            name = scope.shown_name(column)
        defined_by = scope.definition_of(code, column) if op == "own" else None
        is_boolean, literal = kind == BOOLEAN, literals.get(at)
        yield NamedNode(op, arity, name, value, is_boolean, protection, defined_by, column, literal)


def word_of(node: NamedNode) -> str:
    """Returns the text of a node's literal, unless that is a number or the origin of a time."""
    literal = node.literal
    is_a_word = literal and not literal.is_time and isinstance(by_value(literal.text), str)
    return literal.text if literal and is_a_word else ""


def fold(postfix: Iterable[NamedNode], combine: Callable[[NamedNode, list[T]], T]) -> T:
    """Combines each node with its operands' results, from the leaves up, without recursing."""
    stack: list[T] = []
    for node in postfix:
        if arity := node.arity:
            stack[-arity:] = [combine(node, stack[-arity:])]
        else:
            stack.append(combine(node, []))
    return stack[0]


def body_of(node: NamedNode) -> tuple[NamedNode, ...]:
    """Returns the operator's formula in simpler ones, and in the variables `a`, `b` and so on."""
    if node.defined_by:
        return tuple(named_nodes(Tree(node.defined_by.body), _BODIES))
    return _parse_body(FUNCTIONS[node.op].definition, node.protection)


def partials(op: str) -> tuple[tuple[NamedNode, ...], ...]:
    """Returns the derivative by each operand, where a protected operator's guard does not fire."""
    return tuple(map(_parse_body, FUNCTIONS[op].partials.split(";")))


@cache
def _parse_body(text: str, rule: Protection | None = None) -> tuple[NamedNode, ...]:
    if rule:
        text = text.format(**{field: number_text(value) for field, value in vars(rule).items()})
    scope = Scope(_BODIES.dialect, _BODIES.width, PARAMETERS)  # with labels of its own
    return tuple(named_nodes(scope.notation().read(text), scope))


def number_text(value: float) -> str:
    """Writes a number at full precision, without a needless `.0`."""
    return repr(value).removesuffix(".0")


def to_infix(tree: Tree, scope: Scope) -> str:
    """Writes a readable formula, which dialect `infix` reads back with the same meaning."""
    return infix_with_texts(tree, [infix_spelling(n, scope) for n in named_nodes(tree, scope)])


def infix_with_texts(tree: Tree, texts: list[str]) -> str:
    """Writes a formula whose nodes are spelt as these texts."""
    return print_trees(_INFIX.layout(Batch.pack([tree.nodes]), texts, np.arange(len(tree))))[0]


def infix_spelling(node: NamedNode, scope: Scope) -> str:
    if node.op == "constant" and node.literal:
        return spelling_of(node.literal.text)
    if node.op == "constant":
        text = str(bool(node.value)) if node.boolean else number_text(node.value)
        return scope.unlike_any_column(text, node.value)
    if node.op in ("variable", "own"):
        return node.name if node.arity else variable_text(node.name, scope)
    if node.protection != FUNCTIONS[node.op].protection:
        # A user's own rule keeps its name, and so still needs `operators` to be read back.
        return node.name if node.name.isidentifier() else f"own_{node.op}"
    if node.op == "piecewise":
        return "Piecewise"
    return SIGNS.get(node.op, node.op) if node.arity == FUNCTIONS[node.op].arity else node.op
