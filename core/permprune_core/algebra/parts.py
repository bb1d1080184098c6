"""Reads a formula as a sum of terms, and a term as a product of powers, just as it is written."""

from collections.abc import Iterator

from permprune_core.algebra.expressions import Expression, is_from_an_origin
from permprune_core.algebra.vocabulary import ROLES
from permprune_core.trees.operators import CONSTANT


def terms_of(tree: Expression, sign: int = 1) -> Iterator[tuple[int, Expression]]:
    """Yields each term with its sign."""
    if (name := ROLES[tree.head.op]) in ("add", "sub") and not is_from_an_origin(tree):
        yield from terms_of(tree.operands[0], sign)
        yield from terms_of(tree.operands[1], sign if name == "add" else -sign)
    else:
        yield sign, tree


def factors_of(tree: Expression, power: float = 1) -> Iterator[tuple[Expression, float]]:
    """Yields each base with its exponent."""
    name, operands = ROLES[tree.head.op], tree.operands
    if name in ("mul", "div"):
        yield from factors_of(operands[0], power)
        yield from factors_of(operands[1], power if name == "mul" else -power)
    elif name == "sqrt" or (name == "pow" and operands[1].head.op == CONSTANT):
        exponent = 0.5 if name == "sqrt" else operands[1].head.value
        yield from factors_of(operands[0], power * exponent)
    else:
        yield tree, power
