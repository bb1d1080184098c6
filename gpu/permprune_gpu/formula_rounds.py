"""The rounds of formulas on the device: their proposals, and their edits in turn."""

import numpy as np

from permprune_core.backend.steps import LANES, Baseline, Evaluation, Ruling, Veto
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_gpu.counting import no_slopes
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.formulas import body_roots, forward, node_records
from permprune_gpu.records import (
    NEAREST,
    SUGGESTION,
    Kind,
    State,
)
from permprune_gpu.rounds import Progress, Tile

_STEPS_PER_WARP = 2**16  # of the edits that are made in turn, as a warp cannot pause
LONG_PATH = 32  # levels; a shorter path is walked sooner than estimated


class FormulaTile(Tile):
    def __init__(
        self,
        device: Device,
        submitted: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
    ) -> None:
        batch, self._values = submitted.batch, submitted.stored
        super().__init__(device, batch, self._values.forest, baseline, ruling, tile_bytes)
        self._proposer = Proposer(device, submitted, baseline, not self._is_one_pass)
        self._turn_outputs: Memory | None = None
        # The later rounds' trees, and where their definitions are.
        self._nodes = device.copy_of(node_records(batch))
        self._outputs = device.empty(len(batch), self._loaded.width)
        self._bodies = device.upload(body_roots(batch)) if batch.own_functions else None

    def _suggest(self) -> Memory:
        forest, proposer, veto = self._forest, self._proposer, self._ruling.veto
        suggestions = (proposer.means if self._is_one_pass else proposer.propose)(forest)
        return proposer.without(veto, forest, suggestions) if veto else suggestions

    def _test_alone(self, progress: Progress) -> None:
        self._test(progress.tests, None)

    def _test_in_turn(self, progress: Progress) -> None:
        device, batch, loaded = self._device, self._batch, self._loaded
        if progress.tests and not self._turn_outputs:  # each chosen edit has an inner node
            self._turn_outputs = device.empty(self._values.inner_nodes, loaded.width)
        common = (loaded.struct, self._forest, self._baseline.stored, self._round)
        warps = len(batch) * device.spans(loaded.width)
        turns = max(1, _STEPS_PER_WARP // (batch.deepest + 1))
        for first in range(0, min(progress.listed, batch.longest), turns):
            device.launch("in_turn", warps, *common, first, turns, self._turn_outputs)
        self._test(progress.tests, self._turn_outputs)

    def _test(self, tests: int, outputs: Memory | None) -> None:
        if tests:
            trees = (self._forest, self._proposer.slopes or no_slopes())
            self._counter_for(tests).count(self._tests, tests, trees, outputs)

    def _move_on(self, progress: Progress) -> None:
        super()._move_on(progress)
        self._forest = forest = self._forest.replace(nodes=self._nodes, outputs=self._outputs)
        linked = (self._loaded.struct, forest, self._values.cells, self._homes)
        self._device.launch("relink", len(self._batch), *linked, self._bodies, self._nodes)
        forward(self._device, self._loaded, forest, self._batch)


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
