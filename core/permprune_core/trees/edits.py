"""Edits to a batch: what they are, which can be made together, and making them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from permprune_core.trees.arrays import Bools, Floats, Ints, are_covered, offsets_of
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.tree import ABSENT, Batch

NO_SOURCE = -1
_BLANK_IN_A_CONSTANT = {"arity": 0, "column": 0, "threshold": 0.0, "label": ABSENT}


@dataclass(frozen=True)
class Edits:
    """Each replaces the subtree at `node`: a hoist by the one at `source`, and else by `value`."""

    node: Ints
    source: Ints
    value: Floats

    @classmethod
    def constants(cls, node: Ints, value: Floats) -> Self:
        return cls(node, np.full(len(node), NO_SOURCE), value)

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, which: Ints | Bools | slice) -> "Edits":
        return Edits(self.node[which], self.source[which], self.value[which])

    @property
    def hoists(self) -> Bools:
        return np.not_equal(self.source, NO_SOURCE)

    def removed(self, batch: Batch) -> Ints:
        return batch.size[self.node] - np.where(self.hoists, batch.size[self.source], 1)


def choose_compatible(batch: Batch, edits: Edits, p: Floats, nestable: Bools) -> Ints:
    """Takes each edit whose nodes no other has claimed yet, from the best edit to the worst.

    An edit claims its whole subtree, except that a `nestable` hoist leaves its source's free.
    """
    ranked = _ranked(batch, edits, p)
    node, source = edits.node[ranked], edits.source[ranked]
    # A claim is the nodes before the free subtree and those after it, which may be empty.
    first, stop = batch.start[node], node + 1
    has_free = nestable[ranked] & (source != NO_SOURCE)
    free_first = np.where(has_free, batch.start[source], first)
    free_stop = np.where(has_free, source + 1, first)

    claimed, chosen = bytearray(len(batch.nodes)), []
    columns = (ranked, first, free_first, free_stop, stop)
    for number, a, b, c, d in zip(*(column.tolist() for column in columns), strict=True):
        if claimed.find(1, c, d) < 0 and claimed.find(1, a, b) < 0:
            claimed[a:b], claimed[c:d] = b"\1" * (b - a), b"\1" * (d - c)
            chosen.append(number)
    return np.array(chosen, dtype=np.int64)


def _ranked(batch: Batch, edits: Edits, p: Floats) -> Ints:
    """Orders edits by tree, nodes saved, p-value, place and source, with a constant last."""
    place = batch.start + batch.depth  # in prefix order
    source = np.where(edits.hoists, place[edits.source], len(place))
    keys = (batch.tree[edits.node], -edits.removed(batch), p, place[edits.node], source)
    return np.lexsort(keys[::-1])


def replayable(edits: Edits) -> Edits:
    """Returns the same edits in a form that is valid one at a time.

    If an earlier hoist replaced an edit's source, the edit takes what stands there now.
    """
    stands_in: dict[int, int] = {}
    sources = []
    for node, source in zip(edits.node.tolist(), edits.source.tolist(), strict=True):
        while source in stands_in:
            source = stands_in[source]
        if source != NO_SOURCE:
            stands_in[node] = source
        sources.append(source)
    return Edits(edits.node, np.array(sources, dtype=np.int64), edits.value)


def apply_edits(batch: Batch, edits: Edits) -> Batch:
    """Makes compatible edits, by dropping nodes and turning others into constants."""
    hoists, constants = edits[edits.hoists], edits[~edits.hoists]
    # A hoist drops what lies before and after its source. A constant drops what lies below it.
    firsts = (batch.start[hoists.node], hoists.source + 1, batch.start[constants.node])
    stops = (batch.start[hoists.source], hoists.node + 1, constants.node)
    kept = ~are_covered(np.concatenate(firsts), np.concatenate(stops), len(batch.nodes))
    new_place = offsets_of(kept)

    nodes = batch.nodes.compress(kept)
    nodes["size"] = (new_place[1:] - new_place[batch.start])[kept]
    constants = constants[kept[constants.node]]  # a later edit may have dropped one
    replaced = new_place[constants.node]
    nodes["op"][replaced], nodes["value"][replaced] = CONSTANT, constants.value
    for field in _BLANK_IN_A_CONSTANT.keys() & (nodes.dtype.names or ()):
        nodes[field][replaced] = _BLANK_IN_A_CONSTANT[field]
    return batch.with_trees(nodes, new_place[batch.offsets], batch.ids)


def replay(submitted: Batch, changes: Sequence[Sequence[Mapping[str, Any]]]) -> Batch:
    """Applies each tree's reported edits, which have a `node`, a `source` and a `value`.

    A node that becomes a leaf without a value keeps its own, as a decision node does.
    """
    trees = np.arange(len(changes)).repeat(list(map(len, changes)))
    numbers = [(each["node"], each["source"], each["value"]) for own in changes for each in own]
    node, source, given = np.array(numbers, dtype=np.float64).reshape(-1, 3).T
    origins = submitted.nodes["origin"]  # with gaps, if the trees have had other edits
    firsts = offsets_of(np.maximum.reduceat(origins, submitted.offsets[:-1]) + 1)
    places = np.zeros(firsts[-1], dtype=np.int64)
    places[firsts[submitted.tree] + origins] = np.arange(len(origins))
    nodes, sources = (
        places[firsts[trees] + np.nan_to_num(own).astype(int)] for own in (node, source)
    )
    values = np.where(np.isnan(given), submitted.nodes["value"][nodes], given)
    return apply_edits(
        submitted, Edits(nodes, np.where(np.isnan(source), NO_SOURCE, sources), values)
    )
