"""Formulas as linked nodes, which are quick to rebuild along one path."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from permprune_core.text.builder import NODE_STRUCT
from permprune_core.trees.arrays import Records, offsets_of
from permprune_core.trees.operators import CODES, CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT, NODE, NUMBER, Batch

_pack = NODE_STRUCT.pack
_FOLDED_FROM_THE_LEFT = {CODES[name] for name in ("add", "sub", "mul", "div")}


class Head(NamedTuple):
    """A node's fields, but for those that follow from its operands."""

    op: int
    type: int = NUMBER
    label: int = ABSENT
    column: int = 0
    value: float = 0.0
    threshold: float = 0.0


class Expression:
    """An immutable formula. `code` is its nodes in postfix order, so equal ones have one code."""

    __slots__ = ("code", "head", "operands", "size")

    def __init__(self, head: Head, *operands: "Expression") -> None:
        size, code = 1, b""
        for operand in operands:
            size += operand.size
            code += operand.code
        op, kind, label, column, value, threshold = self.head = head
        own = _pack(op, kind, len(operands), size, ABSENT, label, column, value, threshold)
        self.operands: tuple[Expression, ...] = operands
        self.size: int = size
        self.code: bytes = code + own


def number(value: float) -> Expression:
    return Expression(Head(CONSTANT, NUMBER, ABSENT, 0, value + 0.0))


def pinned(value: float) -> Expression:
    """Returns a number that no fit may move."""
    return Expression(Head(CONSTANT, NUMBER, ABSENT, 0, value + 0.0, 1.0))


def is_a_free_number(tree: Expression) -> bool:
    return (tree.head.op, tree.head.type, tree.head.threshold) == (CONSTANT, NUMBER, 0)


def is_from_an_origin(tree: Expression) -> bool:
    """Returns whether it is such as `year - 1980`, which algebra takes for one variable."""
    if tree.size != 3 or tree.head.op not in (CODES["add"], CODES["sub"]):
        return False
    column, origin = (each.head for each in tree.operands)
    return (column.op, origin.op) == (VARIABLE, CONSTANT) and bool(origin.threshold)


def subtrees(nodes: Records) -> list[Expression]:
    """Returns each node's subtree. Sums and products of many operands become chains of pairs."""
    found: list[Expression] = []
    stack: list[Expression] = []
    for op, kind, arity, _, _, label, column, value, threshold in nodes.tolist():
        is_number = op == CONSTANT and kind == NUMBER
        head = Head(op, kind, ABSENT if is_number else label, column, value, threshold)
        operands = stack[len(stack) - arity :]
        while len(operands) > 2 and op in _FOLDED_FROM_THE_LEFT:
            operands[:2] = [Expression(head, *operands[:2])]
        found.append(Expression(head, *operands))
        stack[len(stack) - arity :] = found[-1:]
    return found


def expression_of(nodes: Records) -> Expression:
    return subtrees(nodes)[-1]


def nodes_of(expression: Expression) -> Records:
    return np.frombuffer(expression.code, dtype=NODE)


def batch_of(expressions: Sequence[Expression], ids: Sequence[int], like: Batch) -> Batch:
    nodes = np.frombuffer(b"".join([each.code for each in expressions]), dtype=NODE)
    sizes = np.array([each.size for each in expressions], dtype=np.int64)
    return like.with_trees(nodes, offsets_of(sizes), np.array(ids, dtype=np.int64))


def replaced(root: Expression, node: int, new: Expression) -> Expression:
    """Puts `new` in place of the subtree that ends at this position in postfix order."""
    path: list[tuple[Expression, int]] = []
    while node != root.size - 1:
        slot = 0
        while node >= root.operands[slot].size:
            node -= root.operands[slot].size
            slot += 1
        path.append((root, slot))
        root = root.operands[slot]
    for parent, slot in reversed(path):
        new = Expression(parent.head, *parent.operands[:slot], new, *parent.operands[slot + 1 :])
    return new


def rebuilt(root: Expression, build: Callable[..., Expression]) -> Expression:
    """Makes each node anew by `build(head, *operands)`. It recurses, so the tree must be small."""
    return build(root.head, *[rebuilt(operand, build) for operand in root.operands])
