"""Decision trees. A row reaches a node exactly when its leaf lies in that node's slice."""

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.backend import Cache, Rows, Stored
from permprune_core.options import Metric
from permprune_core.pruning.edits import Edits
from permprune_core.tree import Batch
from permprune_gpu.device import Device
from permprune_gpu.forward import Layout, layout_of
from permprune_gpu.source import LOSS_CODES


def _common(rows: Rows, layout: Layout) -> tuple[Stored, ...]:
    """The first arguments of most kernels in decisions.cu."""
    return rows.count, layout.nodes, layout.shares, layout.shares.shape[1], rows.target


def route(device: Device, rows: Rows, batch: Batch) -> Cache:
    layout, shape = layout_of(device, batch), (len(batch), rows.count)
    leaves, outputs = device.empty(*shape, dtype=np.int64), device.empty(*shape)
    paths = (layout.links, layout.offsets, rows.columns)
    device.launch("route", outputs.size, *_common(rows, layout), *paths, leaves, outputs)
    return Cache(rows, batch, leaves, outputs, layout)


def collapse(device: Device, cache: Cache, edits: Edits, wanted: Ints, cumulative: bool) -> Stored:
    batch, outputs = cache.batch, device.empty(len(wanted), cache.rows.count)
    coverers = edits.coverers(batch) if cumulative else np.empty(0, dtype=np.int64)
    changes = map(device.upload, (edits.node, wanted, batch.tree[edits.node[wanted]], coverers))
    common = _common(cache.rows, cache.layout)
    device.launch(
        "collapse", outputs.size, *common, *changes, int(cumulative), cache.values, outputs
    )
    return outputs


def leaf_losses(device: Device, cache: Cache, loss: Metric) -> Floats:
    rows, totals = cache.rows, device.empty(len(cache.batch.nodes))
    inputs = (LOSS_CODES[loss], rows.weight, device.upload(cache.batch.tree), cache.values)
    device.launch("leaf_losses", totals.size, *_common(rows, cache.layout), *inputs, totals)
    return device.download(totals)


def class_counts(device: Device, cache: Cache, classes: int) -> Floats:
    rows, totals = cache.rows, device.zeros(len(cache.batch.nodes), classes)
    labels = (rows.target, classes, rows.weight)
    inputs = (cache.layout.nodes, *labels, device.upload(cache.batch.tree), cache.values)
    device.launch("class_counts", len(cache.batch.nodes), rows.count, *inputs, totals)
    return device.download(totals)
