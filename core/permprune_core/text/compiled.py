"""What compiled code may do for the text dialects. Python does all of it too, only slower."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import compress
from typing import NamedTuple, Protocol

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
    INFIX = 2
    INFIX_WITH_SIGNED_BASES = 3  # -2^x has the base -2


class Scanned(NamedTuple):
    """Texts as trees of tokens. A text with anything wrong or unusual in it gets no nodes."""

    nodes: Records  # with only their arities, sizes, origins and labels
    lengths: Ints
    tokens: list[str]  # each different one at each of its arities; a node's `label` indexes them
    arities: Ints  # of each token, or -1 for a plain number


class CompiledText(Protocol):
    def scan(self, texts: Sequence[str], grammar: Grammar) -> Scanned: ...
    def print_trees(self, layout: Layout) -> list[str]: ...


def resolve_tokens(
    scanned: Scanned, numbers: Ints, symbol_of: Callable[[str, int], Symbol], labels: Labels
) -> Forest:
    """Returns the scanned trees, but for those with a token that `symbol_of` refuses."""
    is_name = scanned.arities >= 0
    names, symbols = np.flatnonzero(is_name).tolist(), dict[int, Symbol]()
    for token in names:
        with suppress(TreeError):
            symbols[token] = symbol_of(scanned.tokens[token], int(scanned.arities[token]))

    batch = Batch(scanned.nodes, offsets_of(scanned.lengths), numbers, labels)
    nodes, tokens = batch.nodes, batch.nodes["label"].astype(np.int64)
    meanings = np.zeros(len(scanned.tokens), dtype=NODE)  # a plain number's is a constant
    meanings["value"][~is_name] = list(map(float, compress(scanned.tokens, (~is_name).tolist())))
    meanings[list(symbols)] = records_of(symbols.values())
    for field in ("op", "type", "column", "value", "threshold"):
        nodes[field] = meanings[field][tokens]
    nodes["label"] += labels.extend(scanned.tokens, meanings["value"].tolist())

    def trees_with(wanted: list[int]) -> list[int]:
        return np.unique(batch.tree[np.isin(tokens, wanted)]).tolist() if wanted else []

    is_read = batch.lengths > 0
    is_read[trees_with([token for token in names if token not in symbols])] = False
    for position in trees_with([token for token, symbol in symbols.items() if needs_types(symbol)]):
        if is_read[position]:
            infer_types(nodes[batch.offsets[position] : batch.offsets[position + 1]])
    notices = {}
    doubtful = {token: symbol.warning for token, symbol in symbols.items() if symbol.warning}
    for position in trees_with(list(doubtful)):
        own = dict.fromkeys(tokens[batch.offsets[position] : batch.offsets[position + 1]].tolist())
        notices[int(numbers[position])] = [doubtful[token] for token in own if token in doubtful]
    return Forest(batch.select(is_read), {}, {}, notices)
