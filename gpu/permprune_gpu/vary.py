"""The output of edited trees, recomputing only each edit's path to the root."""

from permprune_core.arrays import run_offsets
from permprune_core.backend import Cache, Stored
from permprune_core.pruning.edits import Edits
from permprune_gpu.device import Device


def vary(device: Device, cache: Cache, edits: Edits, cumulative: bool) -> Stored:
    width, outputs = cache.rows.count, device.empty(len(edits), cache.rows.count)
    changes = map(device.upload, (edits.node, edits.source, edits.value))
    common = (width, cache.layout.nodes, cache.layout.links, *changes)
    if cumulative:
        offsets = run_offsets(cache.batch.tree[edits.node])
        order = (device.upload(offsets), device.upload(edits.takers(cache.batch)))
        threads = (len(offsets) - 1) * width
        device.launch("vary_cumulative", threads, *common, *order, cache.values.copy(), outputs)
    else:
        device.launch("vary", outputs.size, *common, cache.values, outputs)
    return outputs
