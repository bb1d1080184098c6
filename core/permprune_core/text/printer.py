"""The one printer of the text dialects. A dialect only says what shape each operator has."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from permprune_core.trees.arrays import Ints
from permprune_core.trees.tree import Batch

# Text that is nested as its tree is. Joining it at every node would take quadratic time.
Pieces = str | list[Any]


class Rank(IntEnum):
    """How tightly a piece of text binds, in every parser and printer."""

    BRACKET = 0
    QUESTION = 1  # a `?` that awaits its `:`
    CHOICE = 2
    LOOSE_OR = 3  # `||`
    LOOSE_AND = 4  # `&&`, and all logic in LaTeX
    COMPARISON = 5
    OR = 6
    AND = 7
    SUM = 8
    PRODUCT = 9
    PREFIX = 10  # a negative number too
    POWER = 11
    NUMBER = 12
    ATOM = 13


class Shape(NamedTuple):
    """What is written around and between an operator's operands."""

    opening: str
    between: tuple[str, str] = (", ", ", ")  # in turns, so that operands can come in pairs
    closing: str = ")"
    rank: Rank = Rank.ATOM
    # The ranks at which the first operand needs brackets, and those at which the others do.
    brackets_first: frozenset[int] = frozenset()
    brackets_rest: frozenset[int] = frozenset()


class Layout(NamedTuple):
    """Trees that are ready to print. A node's `look` indexes `leaves`, or else `shapes`."""

    batch: Batch
    look: Ints
    leaves: Sequence[str]
    shapes: Sequence[Shape]


def print_trees(layout: Layout) -> list[str]:
    batch, looks, leaves, shapes = layout
    arity, size, look = batch.nodes["arity"].tolist(), batch.size.tolist(), looks.tolist()
    texts = []
    for root in batch.roots.tolist():
        pieces: list[str] = []
        pending: list[int | str] = [root]  # nodes and finished text, the next one last
        while pending:
            item = pending.pop()
            if isinstance(item, str) or not arity[item]:
                pieces.append(item if isinstance(item, str) else leaves[look[item]])
                continue
            shape, node = shapes[look[item]], item - 1
            pending.append(shape.closing)
            for slot in reversed(range(arity[item])):
                rank = shapes[look[node]].rank if arity[node] else _leaf_rank(leaves[look[node]])
                loose = shape.brackets_rest if slot else shape.brackets_first
                pending += (")", node, "(") if rank in loose else (node,)
                pending.append(shape.between[(slot - 1) % 2] if slot else shape.opening)
                node -= size[node]
        texts.append("".join(pieces))
    return texts


def _leaf_rank(leaf: str) -> Rank:
    if leaf.startswith("-"):
        return Rank.PREFIX
    return Rank.NUMBER if leaf and leaf[0] in ".0123456789" else Rank.ATOM


def separated(separator: str, parts: Iterable[Pieces]) -> list[Pieces]:
    """Returns the parts with the separator between them."""
    pieces: list[Pieces] = []
    for part in parts:
        pieces += (separator, part)
    return pieces[1:]


def flattened(nested: Pieces) -> list[Any]:
    """Returns the items of nested lists in order, without recursing."""
    items, pending = [], [nested]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += reversed(item)
        else:
            items.append(item)
    return items
