"""Evaluate every node, in one launch."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from permprune_core.backend import Cache, Rows, Stored
from permprune_core.tree import Batch
from permprune_gpu.device import Device


@dataclass(frozen=True)
class Layout:
    nodes: Stored
    links: Stored  # a `struct Link` per node
    offsets: Stored
    ids: Stored
    shares: Stored  # empty unless the batch has them


# A batch is evaluated on the validation rows and on the probes, but uploaded once.
_layouts: WeakKeyDictionary[Batch, tuple[Device, Layout]] = WeakKeyDictionary()


def layout_of(device: Device, batch: Batch) -> Layout:
    if batch not in _layouts or _layouts[batch][0] is not device:
        links = np.zeros((len(batch.nodes), 3), dtype=np.int32)
        links[:, 0], links[:, 1] = batch.links.parent, batch.links.first_child
        links[: len(batch.links.children), 2] = batch.links.children
        shares = np.empty((0, 0)) if batch.shares is None else batch.shares
        arrays = (batch.nodes, links, batch.offsets, batch.ids, shares)
        _layouts[batch] = device, Layout(*map(device.upload, arrays))
    return _layouts[batch][1]


def forward(device: Device, rows: Rows, batch: Batch) -> Cache:
    layout, width = layout_of(device, batch), rows.count
    values, outputs = device.empty(len(batch.nodes), width), device.empty(len(batch), width)
    trees = (layout.nodes, layout.links, layout.offsets)
    device.launch("forward", outputs.size, width, *trees, rows.columns, values, outputs)
    return Cache(rows, batch, values, outputs, layout)


def outputs(device: Device, rows: Rows, batch: Batch) -> Stored:
    return forward(device, rows, batch).outputs
