"""The steps of this package, gathered as a `Backend`."""

import platform

import numpy as np

from permprune_core.arrays import Floats
from permprune_cpu import (
    cores,
    counting,
    decisions,
    forward,
    likeness,
    losses,
    reductions,
    suggest,
    vary,
)

# Overflow and NaN are ordinary outcomes of a GP tree.
_quietly = np.errstate(all="ignore")


class CpuBackend:
    name = "cpu"

    def __init__(self, tile_bytes: int = 2**26, threads: int = 1) -> None:
        self.device = f"NumPy {np.__version__} on {platform.machine()}"
        self.tile_bytes, self.threads = tile_bytes, threads

    def upload(self, array: Floats) -> Floats:
        return np.ascontiguousarray(array, dtype=np.float64)

    def download(self, array: Floats) -> Floats:
        return array

    shared_by = staticmethod(cores.shared_by)
    outputs = staticmethod(_quietly(forward.outputs))
    forward = staticmethod(_quietly(forward.forward))
    route = staticmethod(_quietly(decisions.route))
    collapse = staticmethod(_quietly(decisions.collapse))
    leaf_losses = staticmethod(_quietly(decisions.leaf_losses))
    class_counts = staticmethod(decisions.class_counts)
    means = staticmethod(_quietly(suggest.means))
    closest = staticmethod(_quietly(suggest.closest))
    vary = staticmethod(_quietly(vary.vary))
    sums = staticmethod(_quietly(reductions.quick_sums))
    averages = staticmethod(_quietly(reductions.averages))
    allowances = staticmethod(_quietly(losses.allowances))
    differences = staticmethod(_quietly(losses.differences))
    pooled = staticmethod(_quietly(losses.pooled))
    losses = staticmethod(_quietly(losses.losses))
    spreads = staticmethod(_quietly(likeness.spreads))
    same = staticmethod(_quietly(likeness.same))
    snap = staticmethod(_quietly(likeness.snap))
    drifts = staticmethod(_quietly(likeness.drifts))
    integers = staticmethod(_quietly(counting.integers))
    count = staticmethod(counting.count)
    adjust = staticmethod(counting.adjust)
