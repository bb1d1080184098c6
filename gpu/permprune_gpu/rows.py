"""Data rows, nodes and variants as the kernels take them."""

from dataclasses import dataclass, field

import numpy as np

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import BLOCK_ROWS, LANES, Outputs, Rows
from permprune_core.trees.arrays import Floats, Ints, Records
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import OWN
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_gpu.device import Device, Memory, Struct, struct_of
from permprune_gpu.records import VARIANT


@dataclass(frozen=True)
class Loaded:
    """The kernels' `struct Rows` says what the numbers mean."""

    padded: int
    width: int
    blocks: int
    struct: Struct
    # By plan and first flip: a part of the flip matrix, and which groups of it have been made.
    flips: dict[tuple[TestPlan, int], tuple[Memory, Memory]] = field(default_factory=dict)


def whole_groups(cells: int) -> int:
    return -(-cells // LANES) * LANES


def padded_vectors(vectors: Floats, width: int) -> Floats:
    """Copies of the first row fill each up. They pass any check that it passes."""
    cells = np.empty((len(vectors), width))
    cells[:, : vectors.shape[1]], cells[:, vectors.shape[1] :] = vectors, vectors[:, :1]
    return cells


def load(device: Device, table: Table, probes: Table | None) -> Rows:
    count, padded = len(table), whole_groups(len(table))
    width, blocks = padded + (len(probes) if probes else 0), -(-padded // BLOCK_ROWS)
    columns, weight = padded_vectors(table.X.T, width), np.ones(width)
    if probes:
        columns[:, padded:] = probes.X.T
    target = np.zeros(width) if table.y is None else padded_vectors(table.y[None, :], width)
    weight[:count], weight[count:padded] = table.unit_weights(), 0.0
    struct = struct_of(
        "Rows",
        count=count,
        padded=padded,
        width=width,
        blocks=blocks,
        span=device.span,
        columns=device.upload(columns),
        target=device.upload(target),
        weight=device.upload(weight),
    )
    return Rows(table, width - padded, Loaded(padded, width, blocks, struct))


def node_records(batch: Batch) -> Records:
    """With the bodies of the definitions after them. A call's `origin` leads to its body's root."""
    if not batch.own_functions:
        return batch.nodes
    nodes = np.concatenate([batch.nodes, *_bodies(batch)])
    calls = np.flatnonzero(batch.nodes["op"] == OWN)
    nodes["origin"][calls] = body_roots(batch)[nodes["column"][calls]] - calls
    return nodes


def body_roots(batch: Batch) -> Ints:
    """Among the `node_records`."""
    return len(batch.nodes) - 1 + np.cumsum(list(map(len, _bodies(batch))), dtype=np.int64)


def _bodies(batch: Batch) -> list[Records]:
    bodies = [each.body for each in batch.own_functions if isinstance(each, Definition)]
    assert len(bodies) == len(batch.own_functions), "only NumPy can call a Python function"
    return bodies


def variant_records(variants: Outputs) -> Records:
    records = np.zeros(len(variants.ids), dtype=VARIANT)
    records["id"], records["place"] = variants.ids, variants.places
    return records
