"""Data rows, nodes and variants as the kernels take them."""

from dataclasses import dataclass, field

import numpy as np

from permprune_core.backend.flips import TestPlan
from permprune_core.backend.steps import BLOCK_ROWS, LANES, Edited, Rows, Variants
from permprune_core.trees.arrays import Floats, Records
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
    flips: dict[tuple[TestPlan, int], Memory] = field(default_factory=dict)  # by first flip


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
    bodies = [each.body for each in batch.own_functions if isinstance(each, Definition)]
    assert len(bodies) == len(batch.own_functions), "only NumPy can call a Python function"
    nodes, calls = np.concatenate([batch.nodes, *bodies]), np.flatnonzero(batch.nodes["op"] == OWN)
    roots = len(batch.nodes) - 1 + np.cumsum(list(map(len, bodies)))
    nodes["origin"][calls] = roots[nodes["column"][calls]] - calls
    return nodes


def variant_records(variants: Variants) -> Records:
    records = np.zeros(len(variants.ids), dtype=VARIANT)
    records["id"] = variants.ids
    if isinstance(variants, Edited):
        edits = variants.edits
        records["node"], records["source"], records["value"] = edits.node, edits.source, edits.value
    else:
        records["place"] = variants.places
    return records
