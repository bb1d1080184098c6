"""The search's moves and shapes are written as text, whose names stand for parts of a formula."""

from collections.abc import Mapping
from functools import cache

from permprune_core.algebra.expressions import Expression, Head, expression_of, rebuilt
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.tree import ABSENT

_NAMES = ("a", "u", "v", "m", "c", "p", "q")


@cache
def _parsed(text: str) -> tuple[Expression, frozenset[str]]:
    """Returns the template's formula, and the operators that it needs."""
    nodes = Scope(DIALECTS["infix"], len(_NAMES), _NAMES).notation().read(text).nodes
    needed = {ROLES[op] for op in nodes["op"][nodes["arity"] > 0]} - {"square"}
    nodes = nodes.copy()
    nodes["label"] = ABSENT
    return expression_of(nodes), frozenset(needed)


def is_writable(text: str, vocabulary: Vocabulary) -> bool:
    return _parsed(text)[1] <= vocabulary.operators.keys()


def filled(text: str, parts: Mapping[str, Expression]) -> Expression:
    """Returns the template's formula with each name replaced by its part."""

    def node(head: Head, *operands: Expression) -> Expression:
        return parts[_NAMES[head.column]] if head.op == VARIABLE else Expression(head, *operands)

    return rebuilt(_parsed(text)[0], node)
