"""Tiles of the flip matrix, which holds 1 where a difference changes its sign."""

import numpy as np

from permprune_core.backend import Flips, Scheme, Stored
from permprune_gpu.device import Device


def flip_matrix(device: Device, flips: Flips) -> Stored:
    lines, keyed = flips.stop - flips.first, (flips.width, np.uint64(flips.key), flips.first)
    matrix, cutoffs = device.empty(lines, flips.width), device.empty(lines, dtype=np.uint64)
    if flips.scheme is Scheme.BALANCED:
        device.launch("balanced_cutoffs", lines, *keyed, cutoffs)
    device.launch("flip_matrix", matrix.size, *keyed, int(flips.scheme), cutoffs, matrix)
    return matrix
