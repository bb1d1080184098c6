"""Edits to a batch: what they are, which can be made together, and making them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, joined_ranges, offsets_of, run_starts
from permprune_core.operators import CONSTANT
from permprune_core.tree import ABSENT, Batch, Tree

NO_SOURCE = -1


@dataclass(frozen=True)
class Edits:
    """Each replaces the subtree at `node` by the one at `source`, or else by `value`."""

    node: Ints
    source: Ints
    value: Floats

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, which: Ints | Bools | slice) -> "Edits":
        return Edits(self.node[which], self.source[which], self.value[which])

    @property
    def hoists(self) -> Bools:
        return np.not_equal(self.source, NO_SOURCE)

    def removed(self, batch: Batch) -> Ints:
        return batch.size[self.node] - np.where(self.hoists, batch.size[self.source], 1)

    def coverers(self, batch: Batch) -> Ints:
        """For each node, the one of these disjoint edits that replaces it, or `len(self)`."""
        coverers, sizes = np.full(len(batch.nodes), len(self)), batch.size[self.node]
        coverers[joined_ranges(batch.start[self.node], sizes)] = np.repeat(
            np.arange(len(self)), sizes
        )
        return coverers

    def takers(self, batch: Batch) -> Ints:
        """For each node, the edit that hoists it, or `len(self)` if none does."""
        takers = np.full(len(batch.nodes), len(self))
        takers[self.source[self.hoists]] = np.flatnonzero(self.hoists)
        return takers


def choose_compatible(batch: Batch, edits: Edits, p: Floats, nestable: Bools) -> Ints:
    """Rank the edits, and drop each that overlaps a better one. Gives each tree's in rank order.

    An edit claims its whole subtree, except that a `nestable` hoist leaves its source free.
    """
    tree, origin = batch.tree[edits.node], batch.nodes["origin"]
    source_rank = np.where(edits.hoists, origin[edits.source], np.iinfo(np.int32).max)
    ranked = np.lexsort((source_rank, origin[edits.node], p, -edits.removed(batch), tree))

    tree, node = tree[ranked], edits.node[ranked]
    free_last = np.where(nestable, edits.source, NO_SOURCE)[ranked]
    first, free_first = batch.start[node], batch.start[free_last]

    def claims(edit: Ints, other: Ints) -> Bools:
        target = node[other]
        inside = (first[edit] <= target) & (target <= node[edit])
        return inside & ~((free_first[edit] <= target) & (target <= free_last[edit]))

    chosen = np.zeros(len(edits), dtype=np.bool_)
    waiting = np.arange(len(edits))
    while len(waiting):  # each turn takes one edit from every tree
        leads = run_starts(tree[waiting])
        chosen[waiting[leads]] = True
        best = waiting[leads][np.cumsum(leads) - 1]
        waiting = waiting[~(claims(best, waiting) | claims(waiting, best))]
    return ranked[chosen]


def replayable_sources(batch: Batch, edits: Edits) -> Ints:
    """The sources that make the edits valid one at a time.

    If an earlier hoist replaced an edit's source, the edit takes what stands there now.
    """
    turn = np.arange(len(edits))
    # The spare last cell is where NO_SOURCE looks.
    replaced_by = np.full(len(batch.nodes) + 1, len(edits))
    replaced_by[edits.node[edits.hoists]] = turn[edits.hoists]
    sources = edits.source.copy()
    while (stale := replaced_by[sources] < turn).any():
        sources[stale] = edits.source[replaced_by[sources[stale]]]
    return sources


def apply_edits(batch: Batch, edits: Edits) -> Batch:
    """Make compatible edits by masking out the nodes that they discard."""
    hoists, constants = edits[edits.hoists], edits[~edits.hoists]
    # A hoist discards what lies before and after its source. A constant keeps its own node.
    firsts = np.concatenate([batch.start[edits.node], hoists.source + 1])
    stops = np.concatenate([batch.start[hoists.source], hoists.node + 1, constants.node])
    cells = len(batch.nodes) + 1
    opened = np.bincount(firsts, minlength=cells) - np.bincount(stops, minlength=cells)
    kept = np.cumsum(opened[:-1]) == 0
    kept_before = offsets_of(kept)

    nodes = batch.nodes.compress(kept)
    nodes["size"] = (kept_before[1:] - kept_before[batch.start])[kept]
    constants = constants[kept[constants.node]]
    replaced = kept_before[constants.node]
    nodes["op"][replaced] = CONSTANT
    nodes["value"][replaced] = constants.value
    nodes["arity"][replaced] = nodes["column"][replaced] = 0
    if not batch.decides:
        nodes["threshold"][replaced], nodes["label"][replaced] = 0, ABSENT
    return replace(batch, nodes=nodes, offsets=kept_before[batch.offsets])


def replay(tree: Tree, changes: Sequence[tuple[int, int | None, object]]) -> Tree:
    """The submitted tree after reported edits, each given as its node, source and value."""
    batch = Batch.pack([tree.nodes])
    place = {origin: node for node, origin in enumerate(tree.nodes["origin"].tolist())}
    node = np.array([place[origin] for origin, _, _ in changes], dtype=np.int64)
    source = np.array([place.get(origin, NO_SOURCE) for _, origin, _ in changes], dtype=np.int64)
    if batch.decides:
        values = tree.nodes["value"][node]
    else:
        values = np.array([value or 0.0 for _, _, value in changes], dtype=np.float64)
    nodes = apply_edits(batch, Edits(node, source, values)).nodes
    return replace(tree, nodes=nodes)
