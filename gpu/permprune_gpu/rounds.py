"""Prunes formulas on the device. Once a round, the host learns how much work there is."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from permprune_core.backend.flips import Convention
from permprune_core.backend.ledger import ENTRY, Ledger
from permprune_core.backend.steps import LANES, VECTORS_PER_TEST, Baseline, Evaluation, Ruling, Veto
from permprune_core.stats.permutation import harmonic_numbers
from permprune_core.trees.arrays import joined_ranges, offsets_of
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch
from permprune_gpu.counting import Counter, Tests, no_slopes
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.formulas import body_roots, forward, node_records
from permprune_gpu.records import (
    FAMILY,
    HISTORY,
    NEAREST,
    PROGRESS,
    PROPOSAL,
    SUGGESTION,
    TALLY,
    VARIANT,
    Kind,
    State,
)

_STEPS_PER_WARP = 2**16  # of the edits that are made in turn, as a warp cannot pause
LONG_PATH = 32  # levels; a shorter path is walked sooner than estimated


@dataclass(frozen=True)
class KernelRounds:
    device: Device

    def prune(
        self,
        submitted: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        ledger: Ledger,
    ) -> Batch:
        tile = _Tile(self.device, submitted, baseline, ruling, tile_bytes)
        going, explained = len(submitted.batch), []
        for number in count(1):
            progress = tile.propose()
            checkpoint(going - progress.trees)
            going = progress.trees
            tile.choose(progress)
            explained.append(tile.apply(number, progress))
            if not going or tile.is_one_pass:
                checkpoint(going)
                break
            tile.move_on(progress)
        ledger.proposals += [self.device.download(each) for each in explained if each]
        return tile.finish(ledger)


@dataclass(frozen=True)
class _Progress:
    """Of the trees that have proposals which could be accepted."""

    trees: int
    nodes: int
    listed: int
    tests: int


class _Tile:
    """Its memory is taken once, as the trees only shrink."""

    def __init__(
        self,
        device: Device,
        submitted: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
    ) -> None:
        self._device, self._baseline, self._ruling = device, baseline, ruling
        self._batch, self._values = submitted.batch, submitted.stored
        self._loaded = submitted.rows.stored
        self.is_one_pass = ruling.plan.convention is not Convention.STANDARD
        self._proposer = Proposer(device, submitted, baseline, not self.is_one_pass)
        self._rule, self._round = _rule(device, ruling, self._batch), _round(device, self._batch)
        self._homes, self._forest = _homes(device, self._batch), self._values.forest
        self._tests = Tests(*(self._round.fields[name] for name in Tests._fields))
        width = max(ruling.plan.width, submitted.rows.count)
        self._most_tests = max(1, tile_bytes // (8 * VECTORS_PER_TEST * width))
        self._counter: Counter | None = None
        self._turn_outputs: Memory | None = None
        # The later rounds' trees, and where their definitions are.
        self._nodes = device.copy_of(node_records(self._batch))
        self._offsets = device.empty(len(self._batch) + 1, dtype=np.int64)
        self._outputs = device.empty(len(self._batch), self._loaded.width)
        self._bodies = device.upload(body_roots(self._batch)) if self._batch.own_functions else None

    def propose(self) -> _Progress:
        device, forest, proposer = self._device, self._forest, self._proposer
        suggestions = (proposer.means if self.is_one_pass else proposer.propose)(forest)
        if self._ruling.veto:
            suggestions = proposer.without(self._ruling.veto, forest, suggestions)
        device.launch(
            "list_proposals", len(self._batch), forest, self._rule, self._round, suggestions
        )
        return _Progress(*device.download(self._round.fields["progress"]).item()[:4])

    def choose(self, progress: _Progress) -> None:
        """Tests each proposal alone, and then the chosen ones in turn."""
        if not progress.listed:
            return
        device, batch, loaded = self._device, self._batch, self._loaded
        self._test(progress.tests, None)
        device.launch("choose_edits", len(batch), self._forest, self._rule, self._round)
        if self.is_one_pass:
            return
        if progress.tests and not self._turn_outputs:  # each chosen edit has an inner node
            self._turn_outputs = device.empty(self._values.inner_nodes, loaded.width)
        common = (loaded.struct, self._forest, self._baseline.stored, self._round)
        warps = len(batch) * device.spans(loaded.width)
        turns = max(1, _STEPS_PER_WARP // (batch.deepest + 1))
        for first in range(0, min(progress.listed, batch.longest), turns):
            device.launch("in_turn", warps, *common, first, turns, self._turn_outputs)
        self._test(progress.tests, self._turn_outputs)

    def _test(self, tests: int, outputs: Memory | None) -> None:
        if not tests:
            return
        at_once = min(tests, self._most_tests)
        if self._counter is None or self._counter.most < at_once:
            self._counter = None  # so that its memory is free for the next
            self._counter = Counter(self._device, self._baseline, self._ruling.plan, at_once)
        trees = (self._forest, self._proposer.slopes or no_slopes())
        self._counter.count(self._tests, tests, trees, outputs)

    def apply(self, number: int, progress: _Progress) -> Memory | None:
        """Makes the chosen edits, and returns the record of the proposals if that is wanted."""
        device, is_wanted = self._device, self._ruling.options.explain and progress.listed
        explained = device.empty(progress.listed, dtype=ENTRY) if is_wanted else None
        common = (self._forest, self._rule, self._round, self._homes)
        device.launch("apply_edits", len(self._batch), *common, number, explained)
        return explained

    def move_on(self, progress: _Progress) -> None:
        device, trees, homes = self._device, len(self._batch), self._homes
        self._forest = forest = self._forest.replace(
            size=progress.nodes, nodes=self._nodes, offsets=self._offsets, outputs=self._outputs
        )
        device.launch("place_trees", 1, trees, homes, self._offsets, self._round.fields["progress"])
        linked = (self._loaded.struct, forest, self._values.cells)
        device.launch("relink", trees, *linked, homes, self._bodies, self._nodes)
        forward(device, self._loaded, forest, self._batch)

    def finish(self, ledger: Ledger) -> Batch:
        device, batch, homes = self._device, self._batch, self._homes.fields
        histories = device.download(homes["histories"])
        ledger.largest_family[batch.ids] = histories["largest_family"]
        ledger.tests += int(histories["tests"].sum())
        edits = int(device.download(self._round.fields["progress"])["edits"][0])
        if not edits:
            return batch
        ledger.edits.append(device.download(homes["edits"], edits).copy())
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


class Proposer:
    """For the submitted trees, and for the smaller ones that they become."""

    def __init__(
        self, device: Device, submitted: Evaluation, baseline: Baseline, estimates: bool
    ) -> None:
        self._device, self._batch, self._baseline = device, submitted.batch, baseline.stored
        self._loaded, nodes = submitted.rows.stored, len(submitted.batch.nodes)
        self._suggestions = device.empty(nodes, dtype=SUGGESTION)
        most_shares = max(nodes, min(device.busy_warps, LANES * nodes))
        self._nearest = device.empty(most_shares, dtype=NEAREST)
        self.slopes = None
        if estimates and submitted.batch.deepest > LONG_PATH:
            cells = device.empty(2 * submitted.stored.inner_nodes, self._loaded.width)
            self.slopes = struct_of("Slopes", least_reach=LONG_PATH, cells=cells)

    def means(self, forest: Struct) -> Memory:
        nodes, rows = forest.fields["size"], self._loaded.struct
        self._device.launch("suggest_means", nodes, rows, forest, self._suggestions)
        return self._suggestions

    def propose(self, forest: Struct) -> Memory:
        device, loaded, nodes = self._device, self._loaded, forest.fields["size"]
        trees, found = (loaded.struct, forest), self._suggestions
        shares = device.shares(nodes, LANES)
        device.launch("closest", nodes * shares, *trees, shares, self._nearest)
        device.launch("suggest", nodes, *trees, shares, self._nearest, found)
        if self.slopes:
            warps = len(self._batch) * device.spans(loaded.width)
            device.launch("path_slopes", warps, *trees, self.slopes)
            device.launch("estimate", nodes, *trees, self._baseline, self.slopes, found)
        device.launch("screen", nodes * loaded.blocks, *trees, self._baseline, found)
        return found

    def without(self, veto: Veto, forest: Struct, suggestions: Memory) -> Memory:
        """Drops the vetoed suggestions. This asks the host, so it is for rare cases."""
        device, offsets = self._device, self._device.download(forest.fields["offsets"])
        if not offsets[-1]:
            return suggestions
        nodes = device.download(forest.fields["nodes"], offsets[-1])
        batch = self._batch.with_trees(
            nodes, np.unique(offsets), self._batch.ids[np.diff(offsets) > 0]
        )
        found = device.download(suggestions, offsets[-1]).copy()

        # A child's suggestion replaces its parent, and the other kinds replace the node itself.
        owner, kind = found["states"].nonzero()
        node = np.where(kind == Kind.CHILD, found["parent"][owner], owner)
        source = np.choose(kind, [owner, found["closest"][owner], NO_SOURCE])
        edits = Edits(node, source, np.where(kind == Kind.MEAN, found["mean"][owner], 0.0))
        vetoed = veto(batch, edits, found["states"][owner, kind] == State.IDENTICAL)
        found["states"][owner[vetoed], kind[vetoed]] = State.ABSENT
        return device.upload(found)
