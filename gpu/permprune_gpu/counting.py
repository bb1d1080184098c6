"""The permutation test as an exact matrix product, and Benjamini-Hochberg."""

from dataclasses import replace

import numpy as np

from permprune_core.arrays import Floats, Ints, even_tiles
from permprune_core.backend import Flips, Integers, Stored
from permprune_gpu.device import Device
from permprune_gpu.flips import flip_matrix

_FLIPS_PER_THREAD = 64


def integers(device: Device, differences: Stored) -> Integers:
    lines, width = differences.shape
    matrix, moments = device.empty(lines, width), device.empty(2, lines)
    device.launch("integers", lines, width, differences, matrix, moments)
    sums, sums_of_squares = device.download(moments)
    return Integers(matrix, sums, sums_of_squares)


def count(
    device: Device, tile_bytes: int, integers: Stored, lines: Ints, flips: Flips, least: float
) -> Ints:
    chosen = device.empty(len(lines), flips.width)
    device.launch("take_lines", chosen.size, flips.width, integers, device.upload(lines), chosen)
    counts = device.zeros(len(lines), dtype=np.uint64)
    # Neither the flip matrix nor the product is ever in memory whole.
    per_tile = tile_bytes // (8 * max(flips.width, len(lines)))
    for tile in even_tiles(flips.stop - flips.first, per_tile):
        some = replace(flips, first=flips.first + tile.start, stop=flips.first + tile.stop)
        product = device.product(flip_matrix(device, some), chosen)
        height = some.stop - some.first
        threads = -(-height // _FLIPS_PER_THREAD) * len(lines)
        shape = (len(lines), height, _FLIPS_PER_THREAD)
        device.launch("count_reached", threads, *shape, product, float(least), counts)
    return device.download(counts).astype(np.int64)


def adjust(device: Device, p: Floats, families: Ints, factors: Floats) -> Floats:
    family = np.repeat(np.arange(len(factors)), np.diff(families))
    keys, q = device.upload(np.stack([p, family])), device.empty(len(p))
    grouping = (device.upload(families), device.upload(factors))
    # The first line of the keys is p itself.
    device.launch("adjust", len(factors), keys, device.lexsort(keys), *grouping, q)
    return device.download(q)
