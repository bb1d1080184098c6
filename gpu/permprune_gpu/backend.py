"""The steps of this package, gathered as a `Backend`."""

from contextlib import nullcontext
from functools import partial
from typing import Any

from permprune_core.arrays import Ints
from permprune_core.backend import Flips, Stored
from permprune_gpu import counting, decisions, forward, likeness, losses, reductions, suggest, vary
from permprune_gpu.device import Device

_LARGEST_TILE_BYTES = 2**31
_TILES_IN_MEMORY = 8  # caches, their scratch copies, variants, flips and the product


class CudaBackend:
    name = "cuda"
    threads = 1

    def __init__(self, tile_bytes: int | None = None, cupy: Any = None) -> None:
        device = self._device = Device(cupy)
        self.device = device.name
        self.tile_bytes = tile_bytes or min(
            _LARGEST_TILE_BYTES, device.free_bytes // _TILES_IN_MEMORY
        )
        self.shared_by = lambda threads: nullcontext()
        self.upload, self.download = device.upload, device.download
        self.forward = partial(forward.forward, device)
        self.outputs = partial(forward.outputs, device)
        self.route = partial(decisions.route, device)
        self.collapse = partial(decisions.collapse, device)
        self.leaf_losses = partial(decisions.leaf_losses, device)
        self.class_counts = partial(decisions.class_counts, device)
        self.means = partial(suggest.means, device)
        self.closest = partial(suggest.closest, device)
        self.vary = partial(vary.vary, device)
        self.sums = partial(reductions.sums, device)
        self.averages = partial(reductions.averages, device)
        self.allowances = partial(losses.allowances, device)
        self.differences = partial(losses.differences, device)
        self.pooled = partial(losses.pooled, device)
        self.losses = partial(losses.losses, device)
        self.spreads = partial(likeness.spreads, device)
        self.same = partial(likeness.same, device)
        self.snap = partial(likeness.snap, device)
        self.drifts = partial(likeness.drifts, device)
        self.integers = partial(counting.integers, device)
        self.adjust = partial(counting.adjust, device)

    def count(self, integers: Stored, lines: Ints, flips: Flips, least: float) -> Ints:
        return counting.count(self._device, self.tile_bytes, integers, lines, flips, least)
