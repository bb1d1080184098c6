"""The record of what was proposed and done to each tree of a tile."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from permprune_core.arrays import Bools, Floats, Ints, Records, offsets_of
from permprune_core.pruning.edits import NO_SOURCE, Edits, replayable_sources
from permprune_core.tree import Batch


class Decision(IntEnum):
    NOT_TESTED = 0
    APPLIED = 1
    REJECTED = 2  # by its q-value
    GUARDED = 3
    NON_FINITE = 4
    OVERLAPPED = 5  # accepted, but a better edit claimed its nodes
    DEFERRED = 6  # accepted alone, but not reached together with the better edits


# Nodes are numbered as in the submitted tree. An edit that needed no test has NaN for p and q.
ENTRY = np.dtype(
    [(name, np.int64) for name in ("id", "round", "node", "source", "removed", "decision")]
    + [("identical", np.bool_)]
    + [(name, np.float64) for name in ("value", "p", "q")]
)


@dataclass(frozen=True)
class Verdicts:
    """One round's proposals, and the numbers of those to apply, in order."""

    edits: Edits
    p: Floats
    q: Floats
    decision: NDArray[np.int8]
    applied: Ints
    identical: Bools


class Ledger:
    def __init__(self, trees: int, explain: bool) -> None:
        self._trees, self._explain = trees, explain
        self._edits: list[Records] = []
        self._proposals: list[Records] = []
        self.largest_family = np.zeros(trees, dtype=np.int64)

    def add_round(self, batch: Batch, verdicts: Verdicts) -> None:
        applied = verdicts.applied
        entries = self._entries(batch, verdicts, applied)
        edits = verdicts.edits[applied]
        entries["source"] = _origins(batch, replace(edits, source=replayable_sources(batch, edits)))
        if self._explain:
            judged = np.flatnonzero(verdicts.decision != Decision.NOT_TESTED)
            self._proposals.append(self._entries(batch, verdicts, judged))
        self._edits.append(entries)

        tested = verdicts.edits.node[~np.isnan(verdicts.p)]
        sizes = np.bincount(batch.ids[batch.tree[tested]], minlength=self._trees)
        self.largest_family = np.maximum(self.largest_family, sizes)

    def edits(self) -> list[Records]:
        return self._by_tree(self._edits)

    def proposals(self) -> list[Records]:
        return self._by_tree(self._proposals)

    def _entries(self, batch: Batch, verdicts: Verdicts, which: Ints) -> Records:
        edits = verdicts.edits[which]
        entries = np.empty(len(which), dtype=ENTRY)
        entries["id"] = batch.ids[batch.tree[edits.node]]
        entries["round"] = len(self._edits) + 1
        entries["node"] = batch.nodes["origin"][edits.node]
        entries["source"] = _origins(batch, edits)
        entries["removed"] = edits.removed(batch)
        entries["decision"] = verdicts.decision[which]
        entries["identical"] = verdicts.identical[which]
        entries["value"] = edits.value
        entries["p"], entries["q"] = verdicts.p[which], verdicts.q[which]
        return entries

    def _by_tree(self, rounds: list[Records]) -> list[Records]:
        entries = np.concatenate([np.empty(0, dtype=ENTRY), *rounds])
        ends = offsets_of(np.bincount(entries["id"], minlength=self._trees))[1:-1]
        return np.split(entries.take(np.argsort(entries["id"], kind="stable")), ends)


def _origins(batch: Batch, edits: Edits) -> Ints:
    return np.where(edits.hoists, batch.nodes["origin"][edits.source], NO_SOURCE)
