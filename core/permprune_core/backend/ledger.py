"""The record of what was proposed and done to each tree of a tile."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from permprune_core.backend.flips import Outcome
from permprune_core.trees.arrays import Bools, Floats, Ints, Records
from permprune_core.trees.edits import NO_SOURCE, Edits, replayable
from permprune_core.trees.tree import Batch


class Verdict(IntEnum):
    NOT_TESTED = 0
    APPLIED = 1
    REJECTED = 2  # by its q-value
    GUARDED = 3
    NON_FINITE = 4
    OVERLAPPED = 5  # accepted, but a better edit claimed its nodes
    DEFERRED = 6  # accepted alone, but not reached together with the better edits


_REFUSALS = {
    Outcome.COUNTED: Verdict.REJECTED,
    Outcome.NON_FINITE: Verdict.NON_FINITE,
    Outcome.GUARDED: Verdict.GUARDED,
}
REFUSAL_BY_OUTCOME = np.array([_REFUSALS[outcome] for outcome in Outcome])

# Nodes are numbered as in the submitted tree. An edit that needed no test has NaN for p and q.
ENTRY = np.dtype(
    [(name, np.int64) for name in ("id", "round", "node", "source", "removed", "verdict")]
    + [("identical", np.bool_)]
    + [(name, np.float64) for name in ("value", "p", "q")],
    align=True,
)


@dataclass(frozen=True)
class Round:
    """One round's proposals, and the numbers of those to apply, in order."""

    edits: Edits
    identical: Bools
    p: Floats
    q: Floats
    verdict: Ints
    applied: Ints


class Ledger:
    def __init__(self, trees: int, explain: bool) -> None:
        self._explain = explain
        self.edits: list[Records] = []
        self.proposals: list[Records] = []
        self.largest_family = np.zeros(trees, dtype=np.int64)
        self.tests = 0

    def add(self, batch: Batch, round_: Round) -> None:
        edits, applied = round_.edits, round_.applied
        if self._explain:
            judged = np.flatnonzero(round_.verdict != Verdict.NOT_TESTED)
            source = np.where(edits.hoists, edits.source, len(batch.nodes))
            judged = judged[np.lexsort((source[judged], edits.node[judged]))]
            self.proposals.append(self._entries(batch, round_, judged, edits[judged]))
        self.edits.append(self._entries(batch, round_, applied, replayable(edits[applied])))

        tested = edits.node[~np.isnan(round_.p)]
        sizes = np.bincount(batch.ids_of(tested), minlength=len(self.largest_family))
        self.largest_family = np.maximum(self.largest_family, sizes)
        self.tests += len(tested)

    def _entries(self, batch: Batch, round_: Round, which: Ints, edits: Edits) -> Records:
        origin, entries = batch.nodes["origin"], np.empty(len(which), dtype=ENTRY)
        if not len(which):
            return entries
        entries["id"] = batch.ids_of(edits.node)
        entries["round"] = len(self.edits) + 1
        entries["node"] = origin[edits.node]
        entries["source"] = np.where(edits.hoists, origin[edits.source], NO_SOURCE)
        entries["removed"] = round_.edits[which].removed(batch)  # not what earlier edits took
        entries["verdict"] = round_.verdict[which]
        entries["identical"] = round_.identical[which]
        entries["value"] = edits.value
        entries["p"], entries["q"] = round_.p[which], round_.q[which]
        return entries
