"""Gives meaning to the tokens of many scanned texts at once."""

from collections.abc import Callable

import numpy as np

from permprune_core.text.builder import Symbol, infer_types, needs_types, nodes_of
from permprune_core.text.compiled import Scanned
from permprune_core.trees.arrays import Ints, offsets_of
from permprune_core.trees.errors import TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.tree import NODE, Batch, Labels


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
    meanings[list(symbols)] = nodes_of(list(symbols.values()))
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
