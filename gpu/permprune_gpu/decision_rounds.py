"""The rounds of decision trees on the device. The rows are sent down the trees only once."""

import numpy as np

from permprune_core.backend.ledger import Ledger
from permprune_core.backend.steps import Baseline, Evaluation, Ruling
from permprune_core.trees.arrays import Floats, Records, even_tiles
from permprune_core.trees.edits import Edits, apply_edits
from permprune_core.trees.tree import NODE, Batch
from permprune_gpu.counting import Tests, no_slopes
from permprune_gpu.device import Device, Memory
from permprune_gpu.records import LINK, SUBTREE, SUGGESTION
from permprune_gpu.rounds import Progress, Tile


class DecisionTile(Tile):
    """Prunes the trees' shapes, in which a node's origin is its place in the routed batch."""

    def __init__(
        self,
        device: Device,
        routed: Evaluation,
        baseline: Baseline,
        ruling: Ruling,
        tile_bytes: int,
        split_prices: Floats | None,
    ) -> None:
        self._trees, self._routes = routed.batch, routed.stored
        shapes, size = _shapes(routed.batch), len(routed.batch.nodes)
        self._nodes = device.empty(size, dtype=NODE)
        forest = device.struct(
            "Forest",
            trees=len(shapes),
            size=size,
            nodes=self._nodes,
            offsets=shapes.offsets,
            ids=shapes.ids,
            links=device.empty(size, dtype=LINK),
            reaches=device.empty(len(shapes), dtype=np.int32),
            outputs=None,
        )
        super().__init__(device, shapes, forest, baseline, ruling, tile_bytes)
        self._suggestions = device.empty(size, dtype=SUGGESTION)
        self._collapsing = device.struct(
            "Collapsing",
            prices=split_prices,
            finds_identical=not self._is_one_pass,
            subtrees=device.empty(size, dtype=SUBTREE),
            leaves=device.empty(size, dtype=np.int32),
            suggestions=self._suggestions,
        )

    def _suggest(self) -> Memory:
        trees = (self._routes, self._forest, self._homes, self._collapsing, self._nodes)
        self._device.launch("suggest_leaves", len(self._batch), *trees)
        return self._suggestions

    def _test_alone(self, progress: Progress) -> None:
        self._test(progress.tests, in_turn=False)

    def _test_in_turn(self, progress: Progress) -> None:
        self._test(progress.tests, in_turn=True)

    def _test(self, tests: int, in_turn: bool) -> None:
        if not tests:
            return
        device, loaded, counter = self._device, self._loaded, self._counter_for(tests)
        outputs, own = device.empty(counter.most, loaded.width), (self._round, self._collapsing)
        trees = (loaded.struct, self._routes, self._forest)
        for tile in even_tiles(tests, counter.most):
            first, count = tile.start, tile.stop - tile.start
            device.launch("place_collapses", count, *own, first)
            warps = count * device.spans(loaded.width)
            device.launch("collapse", warps, *trees, *own, first, count, in_turn, outputs)
            some = Tests(*(each.after(first) for each in self._tests))
            counter.count(some, count, (self._forest, no_slopes()), outputs)

    def _entries(self, memory: Memory, items: int | None) -> Records:
        entries = super()._entries(memory, items)
        entries["node"] = self._trees.nodes["origin"][entries["node"]]
        return entries

    def _finish(self, ledger: Ledger) -> Batch:
        shapes, nodes = super()._finish(ledger).nodes, self._trees.nodes
        leaves = shapes["origin"][shapes["arity"] == 0].astype(np.int64)
        collapsed = leaves[nodes["arity"][leaves] > 0]
        return apply_edits(self._trees, Edits.constants(collapsed, nodes["value"][collapsed]))


def _shapes(trees: Batch) -> Batch:
    nodes = np.zeros(len(trees.nodes), dtype=NODE)
    for field in ("arity", "size", "value"):
        nodes[field] = trees.nodes[field]
    nodes["origin"] = np.arange(len(nodes))
    return trees.with_nodes(nodes)
