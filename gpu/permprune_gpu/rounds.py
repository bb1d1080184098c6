"""Prunes a tile of trees on the device. Once a round, the host learns how much work there is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count

import numpy as np

from permprune_core.backend.flips import Convention
from permprune_core.backend.ledger import ENTRY, Ledger
from permprune_core.backend.steps import VECTORS_PER_TEST, Baseline, Ruling
from permprune_core.stats.permutation import harmonic_numbers
from permprune_core.trees.arrays import Records, joined_ranges, offsets_of
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_gpu.counting import Counter, Tests
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.records import (
    FAMILY,
    HISTORY,
    PROGRESS,
    PROPOSAL,
    TALLY,
    VARIANT,
    Kind,
)


@dataclass(frozen=True)
class Progress:
    """Of the trees that have proposals which could be accepted."""

    trees: int
    nodes: int
    listed: int
    tests: int


class Tile(ABC):
    """The rounds of either kind of tree. Its memory is taken once, as the trees only shrink."""

    def __init__(
        self,
        device: Device,
        batch: Batch,
        forest: Struct,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
    ) -> None:
        self._device, self._baseline, self._ruling = device, baseline, ruling
        self._batch, self._forest, self._loaded = batch, forest, baseline.rows.stored
        self._is_one_pass = ruling.plan.convention is not Convention.STANDARD
        self._rule, self._round = _rule(device, ruling, batch), _round(device, batch)
        self._homes = _homes(device, batch)
        self._tests = Tests(*(self._round.fields[name] for name in Tests._fields))
        width = max(ruling.plan.width, baseline.rows.count)
        self._most_tests = max(1, tile_bytes // (8 * VECTORS_PER_TEST * width))
        self._counter: Counter | None = None
        self._later_offsets = device.empty(len(batch) + 1, dtype=np.int64)

    def prune(self, ledger: Ledger) -> Batch:
        """Runs the rounds, and adds them to those that the ledger has."""
        going, explained = len(self._batch), []
        for number in count(len(ledger.edits) + 1):
            self._launch("list_proposals", self._suggest())
            progress = Progress(*self._device.download(self._round.fields["progress"]).item()[:4])
            checkpoint(going - progress.trees)
            going = progress.trees
            self._choose(progress)
            explained.append(self._apply(number, progress))
            if not going or self._is_one_pass:
                checkpoint(going)
                break
            self._move_on(progress)
        ledger.proposals += [self._entries(each, None) for each in explained if each]
        return self._finish(ledger)

    @abstractmethod
    def _suggest(self) -> Memory:
        """Returns a suggestion for each node of the forest."""

    @abstractmethod
    def _test_alone(self, progress: Progress) -> None:
        """Tests each listed proposal."""

    @abstractmethod
    def _test_in_turn(self, progress: Progress) -> None:
        """Tests each chosen edit together with those before it."""

    def _launch(self, kernel: str, *arguments: object) -> None:
        """Runs a kernel of the rule, with a warp for each tree."""
        common = (self._forest, self._rule, self._round)
        self._device.launch(kernel, len(self._batch), *common, *arguments)

    def _choose(self, progress: Progress) -> None:
        if progress.listed:
            self._test_alone(progress)
            self._launch("choose_edits")
            if not self._is_one_pass:
                self._test_in_turn(progress)

    def _counter_for(self, tests: int) -> Counter:
        at_once = min(tests, self._most_tests)
        if self._counter is None or self._counter.most < at_once:
            self._counter = None  # so that its memory is free for the next
            self._counter = Counter(self._device, self._baseline, self._ruling.plan, at_once)
        return self._counter

    def _apply(self, number: int, progress: Progress) -> Memory | None:
        """Makes the chosen edits, and returns the record of the proposals if that is wanted."""
        is_wanted = self._ruling.options.explain and progress.listed
        explained = self._device.empty(progress.listed, dtype=ENTRY) if is_wanted else None
        self._launch("apply_edits", self._homes, number, explained)
        return explained

    def _move_on(self, progress: Progress) -> None:
        """Lays out the trees that are still changing."""
        offsets, record = self._later_offsets, self._round.fields["progress"]
        self._device.launch("place_trees", 1, len(self._batch), self._homes, offsets, record)
        self._forest = self._forest.replace(size=progress.nodes, offsets=offsets)

    def _entries(self, memory: Memory, items: int | None) -> Records:
        return self._device.download(memory, items).copy()

    def _finish(self, ledger: Ledger) -> Batch:
        device, batch, homes = self._device, self._batch, self._homes.fields
        histories = device.download(homes["histories"])
        ledger.largest_family[batch.ids] = histories["largest_family"]
        ledger.tests += int(histories["tests"].sum())
        edits = int(device.download(self._round.fields["progress"])["edits"][0])
        if not edits:
            return batch
        ledger.edits.append(self._entries(homes["edits"], edits))
        lengths = histories["length"].astype(np.int64)
        nodes = device.download(homes["nodes"]).take(joined_ranges(batch.offsets[:-1], lengths))
        return batch.with_trees(nodes, offsets_of(lengths), batch.ids)


def _rule(device: Device, ruling: Ruling, batch: Batch) -> Struct:
    options, plan = ruling.options, ruling.plan
    harmonic = harmonic_numbers(len(Kind) * batch.longest) if options.correction == "by" else None
    return device.struct(
        "Rule",
        alpha=options.alpha,
        convention=plan.convention,
        draws=plan.flips + plan.observed,
        observed=plan.observed,
        in_full=ruling.in_full,
        drops_hopeless=plan.drops_hopeless,
        corrects=options.correction != "none",
        harmonic=harmonic,
        testable=ruling.testable.astype(np.uint8),
    )


def _round(device: Device, batch: Batch) -> Struct:
    nodes, proposals = len(batch.nodes), len(Kind) * len(batch.nodes)
    return struct_of(
        "Round",
        families=device.empty(len(batch), dtype=FAMILY),
        proposals=device.empty(proposals, dtype=PROPOSAL),
        order=device.empty(proposals, dtype=np.int32),
        variants=device.empty(proposals, dtype=VARIANT),
        limits=device.empty(proposals, dtype=np.int64),
        tallies=device.empty(proposals, dtype=TALLY),
        flags=device.empty(nodes, dtype=np.uint8),
        marks=device.empty(nodes, dtype=np.int32),
        progress=device.zeros(1, dtype=PROGRESS),
    )


def _homes(device: Device, batch: Batch) -> Struct:
    histories = np.zeros(len(batch), dtype=HISTORY)
    histories["length"] = batch.lengths
    return device.struct(
        "Homes",
        nodes=device.copy_of(batch.nodes),
        offsets=batch.offsets,
        histories=device.copy_of(histories),
        origins=device.copy_of(batch.nodes["origin"]),
        edits=device.empty(len(batch.nodes), dtype=ENTRY),  # each edit uses up a node
    )
