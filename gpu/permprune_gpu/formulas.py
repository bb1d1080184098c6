"""Launches the kernels that evaluate formulas."""

from dataclasses import dataclass, field

import numpy as np

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import (
    BLOCK_ROWS,
    LANES,
    Baseline,
    Evaluation,
    Outputs,
    Rows,
)
from permprune_core.trees.arrays import Bools, Floats, Ints, Records, offsets_of
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import OWN
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_gpu.device import Device, Memory, Struct
from permprune_gpu.records import LINK, STACK_HEIGHT, VARIANT

_NODES_PER_WARP = 2**13  # a warp cannot pause, so this bounds its work


@dataclass(frozen=True)
class Loaded:
    """The kernels' `struct Rows` says what the numbers mean."""

    padded: int
    width: int
    blocks: int
    struct: Struct
    # By plan and first flip: a part of the flip matrix, and which warps of it have been made.
    flips: dict[tuple[TestPlan, int], tuple[Memory, Memory]] = field(default_factory=dict)


def whole_warps(cells: int) -> int:
    return -(-cells // LANES) * LANES


def padded_vectors(vectors: Floats, width: int) -> Floats:
    """Fills each vector up with copies of its first row, which pass any check that it passes."""
    cells = np.empty((len(vectors), width))
    cells[:, : vectors.shape[1]], cells[:, vectors.shape[1] :] = vectors, vectors[:, :1]
    return cells


def load(device: Device, table: Table, probes: Table | None) -> Rows:
    count, padded = len(table), whole_warps(len(table))
    width, blocks = padded + (len(probes) if probes else 0), -(-padded // BLOCK_ROWS)
    columns, weight = padded_vectors(table.X.T, width), np.ones(width)
    if probes:
        columns[:, padded:] = probes.X.T
    target = np.zeros(width) if table.y is None else padded_vectors(table.y[None, :], width)
    weight[:count], weight[count:padded] = table.unit_weights(), 0.0
    struct = device.struct(
        "Rows",
        count=count,
        padded=padded,
        width=width,
        blocks=blocks,
        span=device.span,
        columns=columns,
        target=target,
        weight=weight,
    )
    return Rows(table, width - padded, Loaded(padded, width, blocks, struct))


def node_records(batch: Batch) -> Records:
    """Returns the nodes, and then the definitions' bodies, to which a call's `origin` leads."""
    if not batch.own_functions:
        return batch.nodes
    nodes = np.concatenate([batch.nodes, *_bodies(batch)])
    calls = np.flatnonzero(batch.nodes["op"] == OWN)
    nodes["origin"][calls] = body_roots(batch)[nodes["column"][calls]] - calls
    return nodes


def body_roots(batch: Batch) -> Ints:
    """Returns where each definition's root is among the `node_records`."""
    return len(batch.nodes) - 1 + np.cumsum(list(map(len, _bodies(batch))), dtype=np.int64)


def _bodies(batch: Batch) -> list[Records]:
    bodies = [each.body for each in batch.own_functions if isinstance(each, Definition)]
    assert len(bodies) == len(batch.own_functions), "only NumPy can call a Python function"
    return bodies


def variant_records(variants: Outputs) -> Records:
    records = np.zeros(len(variants.ids), dtype=VARIANT)
    records["id"], records["place"] = variants.ids, variants.places
    return records


def _steps_per_node(batch: Batch) -> int:
    bodies = (each.body for each in batch.own_functions if isinstance(each, Definition))
    return max(map(len, bodies), default=1)


@dataclass(frozen=True)
class Values:
    forest: Struct
    cells: Struct
    inner_nodes: int


def forward(device: Device, loaded: Loaded, forest: Struct, batch: Batch) -> None:
    """Evaluates a forest whose trees are no longer than those of the batch."""
    warps = len(batch) * device.spans(loaded.width)
    count = max(1, _NODES_PER_WARP // _steps_per_node(batch))
    for first in range(0, batch.lengths.max(), count):
        device.launch("forward", warps, loaded.struct, forest, first, count)


@dataclass(frozen=True)
class KernelFormulas:
    device: Device

    def outputs(self, rows: Rows, batch: Batch, probes: bool = False) -> Outputs:
        device, loaded = self.device, rows.stored
        heights = np.cumsum(1 - batch.nodes["arity"]) - batch.tree
        if heights.max() > STACK_HEIGHT:
            return self.evaluate(rows, batch, None).outputs
        matrix = device.empty(len(batch), loaded.width)
        stop = loaded.width if probes else loaded.padded
        trees = (len(batch), node_records(batch), batch.offsets)
        struct, span = loaded.struct, device.span
        if batch.lengths.max() * _steps_per_node(batch) > _NODES_PER_WARP:
            struct, span = struct.replace(span=LANES), LANES
        device.launch("roots", len(batch) * -(-stop // span), struct, stop, *trees, matrix)
        return Outputs(matrix, np.arange(len(batch)), batch.ids)

    def evaluate(self, rows: Rows, batch: Batch, spent: Evaluation | None) -> Evaluation:
        device, loaded = self.device, rows.stored
        first_places = offsets_of(batch.nodes["arity"] > 0)[batch.offsets]
        inner_nodes = int(first_places[-1])
        if spent:
            earlier = spent.stored.cells.fields
            values, constants = earlier["values"], earlier["constants"]
        else:
            values = device.empty(inner_nodes, loaded.width)
            constants = device.empty(len(batch.nodes), LANES)
        cells = device.struct(
            "Cells", first_places=first_places, values=values, constants=constants
        )
        matrix = device.empty(len(batch), loaded.width)
        forest = device.struct(
            "Forest",
            trees=len(batch),
            size=len(batch.nodes),
            nodes=node_records(batch),
            offsets=batch.offsets,
            ids=batch.ids,
            links=device.empty(len(batch.nodes), dtype=LINK),
            reaches=device.empty(len(batch), dtype=np.int32),
            outputs=matrix,
        )
        device.launch("link_nodes", len(batch), loaded.struct, forest, cells)
        forward(device, loaded, forest, batch)
        outputs = Outputs(matrix, np.arange(len(batch)), batch.ids)
        return Evaluation(rows, batch, outputs, Values(forest, cells, inner_nodes))

    def node_values(self, evaluation: Evaluation, nodes: Ints) -> Floats:
        device, loaded = self.device, evaluation.rows.stored
        values, trees = device.empty(len(nodes), loaded.width), evaluation.stored.forest
        device.launch("gather", len(nodes), loaded.struct, trees, nodes, values)
        return device.download(values)[:, : evaluation.rows.count]

    def identical(self, evaluation: Evaluation, baseline: Baseline, variants: Outputs) -> Bools:
        device, loaded, records = self.device, evaluation.rows.stored, variant_records(variants)
        records["node"] = np.searchsorted(evaluation.batch.ids, variants.ids)
        differs = device.zeros(len(records), dtype=np.uint8)
        reference = (loaded.struct, baseline.stored, evaluation.outputs.matrix)
        warps = len(records) * device.spans(loaded.width)
        device.launch(
            "differing", warps, *reference, len(records), records, variants.matrix, differs
        )
        return device.download(differs) == 0
