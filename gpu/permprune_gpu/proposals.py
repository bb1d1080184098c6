"""Launches the kernels that suggest and screen a round's proposals."""

import numpy as np

from permprune_core.backend.steps import LANES, Baseline, Evaluation, Veto
from permprune_core.trees.edits import NO_SOURCE, Edits
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.records import NEAREST, SUGGESTION, Kind, State

LONG_PATH = 32  # levels; a shorter path is walked sooner than estimated


class Proposer:
    """For the submitted trees, and for the smaller ones that they become."""

    def __init__(
        self, device: Device, submitted: Evaluation, baseline: Baseline, estimates: bool
    ) -> None:
        self._device, self._batch, self._baseline = device, submitted.batch, baseline.stored
        self._loaded, nodes = submitted.rows.stored, len(submitted.batch.nodes)
        self._suggestions = device.empty(nodes, dtype=SUGGESTION)
        self._nearest = device.empty(
            max(nodes, min(device.busy_groups, LANES * nodes)), dtype=NEAREST
        )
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
        trees, shares, found = (
            (loaded.struct, forest),
            device.shares(nodes, LANES),
            self._suggestions,
        )
        device.launch("closest", nodes * shares, *trees, shares, self._nearest)
        device.launch("suggest", nodes, *trees, shares, self._nearest, found)
        if self.slopes:
            groups = len(self._batch) * device.spans(loaded.width)
            device.launch("path_slopes", groups, *trees, self.slopes)
            device.launch("estimate", nodes, *trees, self._baseline, self.slopes, found)
        device.launch("screen", nodes * loaded.blocks, *trees, self._baseline, found)
        return found

    def without(self, veto: Veto, forest: Struct, suggestions: Memory) -> Memory:
        """The host is asked, so this is for rare cases."""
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
