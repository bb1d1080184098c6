"""What could stand in for a subtree: its mean, or its closest descendant."""

import numpy as np

from permprune_core.arrays import Floats, Ints, offsets_of
from permprune_core.backend import Cache
from permprune_gpu.device import Device


def means(device: Device, cache: Cache) -> Floats:
    lines, width = cache.values.shape
    results = device.empty(lines)
    device.launch("means", lines, width, cache.values, cache.rows.weight, results)
    return device.download(results)


def closest(device: Device, cache: Cache, nodes: Ints) -> Ints:
    layout, offsets = cache.layout, offsets_of(cache.batch.size[nodes] - 1)
    pairs, asked = int(offsets[-1]), (device.upload(nodes), device.upload(offsets))
    distances, sources = device.empty(pairs), device.empty(len(nodes), dtype=np.int64)
    trees = (layout.nodes, layout.links, cache.values)
    device.launch("distances", pairs, cache.rows.count, *trees, len(nodes), *asked, distances)
    device.launch("closest", len(nodes), layout.nodes, *asked, distances, sources)
    return device.download(sources)
