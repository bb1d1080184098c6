"""What compiled code may do for the text dialects. Python does all of it too, only slower."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from permprune_core.text.builder import Symbol, infer_types, needs_types, records_of
from permprune_core.text.printer import Layout
from permprune_core.trees.arrays import Ints, Records, offsets_of
from permprune_core.trees.errors import TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.tree import NODE, Batch, Labels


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


def forest_of(
    scanned: Scanned, numbers: Ints, symbol_of: Callable[[str, int], Symbol], labels: Labels
) -> Forest:
    """Leaves out the texts that were declined, and those with a token that `symbol_of` refuses."""
    symbols: dict[int, Symbol] = {}
    refused = np.zeros(len(scanned.tokens), dtype=np.bool_)
    for token in np.flatnonzero(scanned.arities >= 0).tolist():
        try:
            symbols[token] = symbol_of(scanned.tokens[token], int(scanned.arities[token]))
        except TreeError:
            refused[token] = True

    batch = Batch(scanned.nodes, offsets_of(scanned.lengths), numbers, labels)
    nodes, tokens = batch.nodes, batch.nodes["label"].astype(np.int64)
    meanings = np.zeros(len(scanned.tokens), dtype=NODE)  # a plain number's is a constant
    meanings[list(symbols)] = records_of(list(symbols.values()))
    for field in ("op", "type", "column", "threshold"):
        nodes[field] = meanings[field][tokens]
    np.copyto(nodes["value"], meanings["value"][tokens], where=scanned.arities[tokens] >= 0)
    meanings["value"][tokens] = nodes["value"]
    nodes["label"] += labels.extend(scanned.tokens, meanings["value"].tolist())

    def trees_with(wanted: list[int] | Ints) -> list[int]:
        return np.unique(batch.tree[np.isin(tokens, wanted)]).tolist() if len(wanted) else []

    is_read = batch.lengths > 0
    is_read[trees_with(np.flatnonzero(refused))] = False
    for position in trees_with([token for token, symbol in symbols.items() if needs_types(symbol)]):
        if is_read[position]:
            infer_types(nodes[batch.offsets[position] : batch.offsets[position + 1]])
    doubts = {}
    doubtful = {token: symbol.doubt for token, symbol in symbols.items() if symbol.doubt}
    for position in trees_with(list(doubtful)):
        own = dict.fromkeys(tokens[batch.offsets[position] : batch.offsets[position + 1]].tolist())
        doubts[int(numbers[position])] = [doubtful[token] for token in own if token in doubtful]
    return Forest(batch.select(is_read), {}, {}, doubts)
