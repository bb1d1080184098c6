"""What compiled code may do for the text dialects. Python does all of it too, only slower."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from permprune_core.text.printer import Layout
from permprune_core.trees.arrays import Ints, Records


class Grammar(IntEnum):
    CALLS = 0
    LISP = 1
    ALGEBRA = 2
    ALGEBRA_WITH_SIGNED_BASES = 3  # -2^x has the base -2


@dataclass(frozen=True)
class Scanned:
    """Texts as trees of tokens. A text with anything wrong or unusual in it gets no nodes.

    A node has its shape and origin, and its `label` indexes `tokens`. A plain number is finished
    as a constant. Names are left to the scope.
    """

    nodes: Records
    lengths: Ints
    tokens: list[str]  # each different one at each of its arities
    arities: Ints  # of each token, or -1 for a plain number


class CompiledText(Protocol):
    def scan(self, texts: Sequence[str], grammar: Grammar) -> Scanned: ...

    def print_trees(self, layout: Layout) -> list[str]: ...
