"""The one printer of the text dialects. A dialect only says what shape each operator has."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from permprune_core.trees.arrays import Ints
from permprune_core.trees.tree import Batch

Pieces = str | list[Any]


class Rank(IntEnum):
    """How tightly a piece of text binds."""

    BRACKET = 0
    COMPARISON = 1
    OR = 2
    AND = 3
    SUM = 4
    PRODUCT = 5
    PREFIX = 6  # a negative number too
    POWER = 7
    NUMBER = 8
    ATOM = 9


@dataclass(frozen=True)
class Shape:
    """What is written around and between an operator's operands."""

    opening: str
    between: tuple[str, str]  # in turns, so that operands can come in pairs
    closing: str
    rank: Rank = Rank.ATOM
    # The ranks at which the first operand needs brackets, and those at which the others do.
    brackets_first: frozenset[int] = frozenset()
    brackets_rest: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Layout:
    """Trees that are ready to print. A node's `look` indexes `leaves`, or else `shapes`."""

    batch: Batch
    look: Ints
    leaves: Sequence[str]
    shapes: Sequence[Shape]


def call_shape(name: str) -> Shape:
    return Shape(f"{name}(", (", ", ", "), ")")


def print_trees(layout: Layout) -> list[str]:
    arity, size = layout.batch.nodes["arity"].tolist(), layout.batch.size.tolist()
    look = layout.look.tolist()

    def rank(node: int) -> Rank:
        return layout.shapes[look[node]].rank if arity[node] else _rank(layout.leaves[look[node]])

    texts = []
    for root in layout.batch.roots.tolist():
        pieces: list[str] = []
        pending: list[int | str] = [root]  # nodes and finished text, the next one last
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                pieces.append(item)
            elif not arity[item]:
                pieces.append(layout.leaves[look[item]])
            else:
                shape, operand = layout.shapes[look[item]], item - 1
                pending.append(shape.closing)
                for slot in reversed(range(arity[item])):
                    loose = shape.brackets_rest if slot else shape.brackets_first
                    pending += (")", operand, "(") if rank(operand) in loose else (operand,)
                    pending.append(shape.between[(slot - 1) % 2] if slot else shape.opening)
                    operand -= size[operand]
        texts.append("".join(pieces))
    return texts


def _rank(leaf: str) -> Rank:
    if leaf.startswith("-"):
        return Rank.PREFIX
    return Rank.NUMBER if leaf and leaf[0] in ".0123456789" else Rank.ATOM


def call_pieces(name: str, operands: list[Pieces]) -> Pieces:
    pieces: list[Pieces] = [f"{name}("]
    for operand in operands:
        pieces += (operand, ", ")
    pieces[-1] = ")"
    return pieces


def joined(pieces: Pieces) -> str:
    """Flatten the pieces. Joining at every node would take quadratic time on a deep tree."""
    text, pending = [], [pieces]
    while pending:
        piece = pending.pop()
        if isinstance(piece, str):
            text.append(piece)
        else:
            pending += reversed(piece)
    return "".join(text)
