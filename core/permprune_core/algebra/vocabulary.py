"""The operators and variables that a refined formula may use, so that its owner's tool loads it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from permprune_core.algebra.expressions import Expression, Head, number, rebuilt
from permprune_core.text.builder import NODE_STRUCT, Symbol
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Records
from permprune_core.trees.operators import CODES, CONSTANT, OWN, PLAIN_FORMS, TABLE, VARIABLE
from permprune_core.trees.tree import LABEL, NUMBER

ROLES = [PLAIN_FORMS.get(operator.name, operator.name) for operator in TABLE]  # by code
_OPPOSITES = {CODES["add"]: "sub", CODES["sub"]: "add"}
_QUOTIENTS = (CODES["div"], CODES["aq"])


class UnwritableError(Exception):
    """The vocabulary lacks an operator that a formula needs."""


@dataclass(frozen=True)
class Vocabulary:
    """Holds only what takes numbers and gives a number, so that no type can be broken."""

    operators: dict[str, Head]  # by the name of the plain form
    unary: list[Head]
    variables: list[Expression]

    @classmethod
    def for_tree(cls, nodes: Records, offered: Sequence[Head]) -> "Vocabulary":
        """Collects a tree's operators and variables, and then the operators that are offered."""
        operators: dict[str, Head] = {}
        variables: dict[int, Expression] = {}
        kinds: list[int] = []
        for op, kind, arity, _, _, label, column, value, threshold in nodes.tolist():
            is_numeric = kind == NUMBER and not any(kinds[len(kinds) - arity :])
            kinds[len(kinds) - arity :] = [kind]
            if is_numeric and op == VARIABLE and column not in variables:
                variables[column] = Expression(Head(op, kind, label, column))
            elif is_numeric and arity and op != OWN and ROLES[op] not in operators:
                operators[ROLES[op]] = Head(op, kind, label, column, value, threshold)
        for head in offered:
            operators.setdefault(ROLES[head.op], head)
        unary = [head for head in operators.values() if TABLE[head.op].arity == 1]
        return cls(operators, unary, [variables[column] for column in sorted(variables)])

    @classmethod
    def plain(cls, names: Iterable[str], width: int) -> "Vocabulary":
        """Returns those operators in their plain forms, and a variable for each column."""
        variables = [Expression(Head(VARIABLE, column=column)) for column in range(width)]
        return cls({name: Head(CODES[name]) for name in names}, [], variables)

    def call(self, name: str, *operands: Expression) -> Expression:
        if name not in self.operators:
            raise UnwritableError
        return Expression(self.operators[name], *operands)

    def translated(self, tree: Expression) -> Expression:
        """Returns a formula of plain operators in this vocabulary's own."""

        def node(head: Head, *operands: Expression) -> Expression:
            if not operands or head.type != NUMBER or ROLES[head.op] == "piecewise":
                return Expression(head, *operands)
            if ROLES[head.op] == "neg" and "neg" not in self.operators:
                return self.scaled(-1.0, *operands)
            return self.call(ROLES[head.op], *operands)

        return rebuilt(tree, node)

    def scaled(self, factor: float, expression: Expression) -> Expression:
        return self.call("mul", number(factor), expression)

    def shifted(self, expression: Expression, shift: float) -> Expression:
        if "add" in self.operators:
            return self.call("add", expression, number(shift))
        return self.call("sub", expression, number(-shift))


def head_of(symbol: Symbol, scope: Scope) -> Head:
    op, *_, fallback, threshold = NODE_STRUCT.unpack(symbol.record)
    return Head(op, NUMBER, symbol.number_in(scope.labels), 0, fallback, threshold)


def built_in_arithmetic(scope: Scope) -> list[Head]:
    """Returns the operators that the tool always has, as the request means their names."""
    return [head_of(scope.function(name), scope) for name in scope.dialect.arithmetic]


def without_double_signs(nodes: Records, vocabulary: Vocabulary) -> Records:
    """Writes `a - 2 * b` for `a + -2 * b`, which gives the very same bits."""
    if (nodes["value"] >= 0).all() or (nodes["type"].any() and LABEL not in nodes["type"]):
        return nodes
    nodes = nodes.copy()
    for at, (op, arity) in enumerate(nodes[["op", "arity"]].tolist()):
        opposite = vocabulary.operators.get(_OPPOSITES.get(op, "")) if arity == 2 else None
        if opposite and (factor := _negative_factor(nodes, at - 1)) is not None:
            nodes["op"][at], nodes["label"][at] = opposite.op, opposite.label
            nodes["value"][factor] *= -1
    return nodes


def _negative_factor(nodes: Records, term: int) -> int | None:
    pending = [term]
    while pending:
        at = pending.pop()
        op, arity, value = nodes[["op", "arity", "value"]][at].item()
        if op == CONSTANT and value < 0:
            return at
        if arity == 2 and op == CODES["mul"]:
            pending.append(at - 1)
        if arity == 2 and (op == CODES["mul"] or op in _QUOTIENTS):
            pending.append(at - 1 - int(nodes["size"][at - 1]))
    return None
