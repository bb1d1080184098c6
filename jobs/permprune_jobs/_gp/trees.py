"""Expressions in the packed form that the service reads, and their variation."""

from random import Random
from typing import Any, NamedTuple

from permprune_core.text.dialects.packed_codes import NEXT_CONSTANT

# A code is an index into these, then a column, or else NEXT_CONSTANT.
OPERATORS = ("add", "sub", "mul", "aq", "neg")
NEGATE = OPERATORS.index("neg")
FIRST_COLUMN = len(OPERATORS)


class Expression(NamedTuple):
    """Its lists are shared between trees, and so are never changed."""

    codes: list[int]  # in prefix order
    constants: list[float]

    def packed(self) -> dict[str, Any]:
        return {"codes": self.codes, "constants": self.constants}


def symbols_for(width: int) -> list[dict[str, Any]]:
    return [*({"op": name} for name in OPERATORS), *({"variable": at} for at in range(width))]


_ARITIES = dict.fromkeys(range(NEGATE), 2) | {NEGATE: 1}


def arity(code: int) -> int:
    return _ARITIES.get(code, 0)


def _span(tree: Expression, node: int) -> tuple[slice, slice]:
    """The codes and the constants of the subtree at a node."""
    codes, stop, lacking = tree.codes, node, 1
    while lacking:
        lacking += _ARITIES.get(codes[stop], 0) - 1
        stop += 1
    first = codes[:node].count(NEXT_CONSTANT)
    return slice(node, stop), slice(first, first + codes[node:stop].count(NEXT_CONSTANT))


def subtree(tree: Expression, node: int) -> Expression:
    codes, constants = _span(tree, node)
    return Expression(tree.codes[codes], tree.constants[constants])


def grafted(tree: Expression, node: int, branch: Expression) -> Expression:
    codes, constants = _span(tree, node)
    return Expression(
        tree.codes[:node] + branch.codes + tree.codes[codes.stop :],
        tree.constants[: constants.start] + branch.constants + tree.constants[constants.stop :],
    )


def _add_terminal(tree: Expression, width: int, rng: Random) -> None:
    if rng.random() < 0.5:
        tree.codes.append(FIRST_COLUMN + rng.randrange(width))
    else:
        tree.codes.append(NEXT_CONSTANT)
        tree.constants.append(rng.randint(1, 10) / 10)


def random_of_size(size: int, width: int, rng: Random) -> Expression:
    tree, pending = Expression([], []), [size]
    while pending:
        below = pending.pop() - 1
        if not below:
            _add_terminal(tree, width, rng)
            continue
        tree.codes.append(NEGATE if below == 1 else rng.randrange(len(OPERATORS)))
        if tree.codes[-1] == NEGATE:
            pending.append(below)
        else:
            left = rng.randint(1, below - 1)
            pending += (below - left, left)
    return tree


def random_within_depth(levels: int, width: int, rng: Random) -> Expression:
    """Above the last level, a node is as likely an operator as a terminal."""
    tree, pending = Expression([], []), [levels]
    while pending:
        below = pending.pop() - 1
        if below and rng.random() < 0.5:
            tree.codes.append(rng.randrange(len(OPERATORS)))
            pending += [below] * arity(tree.codes[-1])
        else:
            _add_terminal(tree, width, rng)
    return tree


def crossover_point(tree: Expression, internal_share: float, rng: Random) -> int:
    internal = rng.random() < internal_share and len(tree.codes) > 1
    while True:
        node = rng.randrange(len(tree.codes))
        if bool(arity(tree.codes[node])) == internal:
            return node


def crossed(
    mother: Expression, father: Expression, internal_share: float, rng: Random
) -> Expression:
    branch = subtree(father, crossover_point(father, internal_share, rng))
    return grafted(mother, crossover_point(mother, internal_share, rng), branch)


def mutated(tree: Expression, levels: int, width: int, rng: Random) -> Expression:
    return grafted(tree, rng.randrange(len(tree.codes)), random_within_depth(levels, width, rng))
