"""Launches the kernels that evaluate formulas and their edits."""

from dataclasses import dataclass

import numpy as np

from permprune_core.backend.steps import (
    LANES,
    Baseline,
    Edited,
    Evaluation,
    Outputs,
    Proposals,
    Rows,
)
from permprune_core.trees.arrays import Bools, Floats, Ints, run_offsets
from permprune_core.trees.definition import Definition
from permprune_core.trees.edits import Edits
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.proposals import propose
from permprune_gpu.records import LINK, STACK_HEIGHT
from permprune_gpu.rows import node_records, variant_records

# A group cannot pause, so these bound its work.
_STEPS_PER_GROUP = 2**16  # of the edits that are made in turn
_NODES_PER_GROUP = 2**13


def _steps_per_node(batch: Batch) -> int:
    bodies = (each.body for each in batch.own_functions if isinstance(each, Definition))
    return max(map(len, bodies), default=1)


@dataclass(frozen=True)
class Values:
    forest: Struct
    inner: Memory
    constants: Memory


@dataclass(frozen=True)
class KernelFormulas:
    device: Device
    skips_affine_paths = True

    def outputs(self, rows: Rows, batch: Batch, probes: bool = False) -> Work[Outputs]:
        device, loaded = self.device, rows.stored
        heights = np.cumsum(1 - batch.nodes["arity"]) - batch.tree
        if heights.max() > STACK_HEIGHT:
            return (yield from self.evaluate(rows, batch, None)).outputs
        matrix, stop = (
            device.empty(len(batch), loaded.width),
            loaded.width if probes else loaded.padded,
        )
        trees = (len(batch), device.upload(node_records(batch)), device.upload(batch.offsets))
        struct, span = loaded.struct, device.span
        if batch.lengths.max() * _steps_per_node(batch) > _NODES_PER_GROUP:
            struct, span = struct_of("Rows", **loaded.struct.fields | {"span": LANES}), LANES
        yield from device.launch(
            "roots", len(batch) * -(-stop // span), struct, stop, *trees, matrix
        )
        return Outputs(matrix, np.arange(len(batch)), batch.ids)

    def evaluate(self, rows: Rows, batch: Batch, spent: Evaluation | None) -> Work[Evaluation]:
        device, loaded = self.device, rows.stored
        places = np.array([np.cumsum(batch.nodes["arity"] > 0) - 1, batch.depth], dtype=np.int32)
        if spent:
            inner, constants = spent.stored.inner, spent.stored.constants
        else:
            inner = device.empty(int(places[0, -1]) + 1, loaded.width)
            constants = device.empty(len(batch.nodes), LANES)
        matrix = device.empty(len(batch), loaded.width)
        forest = struct_of(
            "Forest",
            trees=len(batch),
            size=len(batch.nodes),
            nodes=device.upload(node_records(batch)),
            offsets=device.upload(batch.offsets),
            ids=device.upload(batch.ids),
            links=device.empty(len(batch.nodes), dtype=LINK),
            outputs=matrix,
        )
        storage = (device.upload(places), inner, constants)
        yield from device.launch("link_nodes", len(batch), loaded.struct, forest, *storage)
        groups = len(batch) * device.spans(loaded.width)
        count = max(1, _NODES_PER_GROUP // _steps_per_node(batch))
        for first in range(0, batch.lengths.max(), count):
            yield from device.launch("forward", groups, loaded.struct, forest, first, count)
        outputs = Outputs(matrix, np.arange(len(batch)), batch.ids)
        return Evaluation(rows, batch, outputs, Values(forest, inner, constants))

    def node_values(self, evaluation: Evaluation, nodes: Ints) -> Work[Floats]:
        device, loaded = self.device, evaluation.rows.stored
        values, trees = device.empty(len(nodes), loaded.width), evaluation.stored.forest
        yield from device.launch(
            "gather", len(nodes), loaded.struct, trees, device.upload(nodes), values
        )
        return device.download(values)[:, : evaluation.rows.count]

    def means(self, evaluation: Evaluation) -> Work[Floats]:
        nodes, rows = len(evaluation.batch.nodes), evaluation.rows.stored.struct
        means = self.device.empty(nodes)
        yield from self.device.launch("means", nodes, rows, evaluation.stored.forest, means)
        return self.device.download(means)

    def propose(self, evaluation: Evaluation, baseline: Baseline) -> Work[Proposals]:
        return propose(self.device, evaluation, baseline)

    def in_turn(self, evaluation: Evaluation, edits: Edits) -> Work[Outputs]:
        device, batch, loaded = self.device, evaluation.batch, evaluation.rows.stored
        ids = batch.ids_of(edits.node)
        offsets, hoists = run_offsets(ids), np.flatnonzero(edits.hoists)
        hoisted_by = np.full(len(batch.nodes), len(edits), dtype=np.int32)
        hoisted_by[edits.source[hoists]] = hoists
        matrix, trees = device.empty(len(edits), loaded.width), len(offsets) - 1

        before = (loaded.struct, evaluation.stored.forest, trees, device.upload(offsets))
        records = variant_records(Edited(evaluation, edits, ids))
        after = (device.upload(records), device.upload(hoisted_by), matrix)
        turns = max(1, _STEPS_PER_GROUP // int(batch.depth[edits.node].max() + 1))
        for first in range(0, np.diff(offsets).max(), turns):
            groups = trees * device.spans(loaded.width)
            yield from device.launch("in_turn", groups, *before, first, turns, *after)
        return Outputs(matrix, np.arange(len(edits)), ids)

    def identical(
        self, evaluation: Evaluation, baseline: Baseline, variants: Outputs
    ) -> Work[Bools]:
        device, loaded, records = self.device, evaluation.rows.stored, variant_records(variants)
        records["node"] = np.searchsorted(evaluation.batch.ids, variants.ids)
        differs = device.zeros(len(records), dtype=np.uint8)
        reference = (loaded.struct, baseline.stored, evaluation.outputs.matrix)
        judged = (len(records), device.upload(records), variants.matrix)
        groups = len(records) * device.spans(loaded.width)
        yield from device.launch("differing", groups, *reference, *judged, differs)
        return device.download(differs) == 0
