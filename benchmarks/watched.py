"""The compiled kernels on one thread, with a stopwatch on them."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from permprune_core.backend.steps import Backend
from permprune_gpu import kernel_backend
from permprune_gpu.device import Memory
from permprune_gpu.records import PROGRESS
from permprune_native import native_backend
from permprune_native.host import HostDevice
from permprune_native.libraries import kernels_source, load, usable_instruction_sets


class Watched(HostDevice):
    """Adds up the time of what a GPU would do, and counts what it would be asked."""

    def __init__(self) -> None:
        super().__init__(load(usable_instruction_sets()[-1], kernels_source()), threads=1)
        self.seconds, self.counts = 0.0, Counter[str]()
        self._kernels = {name: self._timed(kernel) for name, kernel in self._kernels.items()}

    def _timed(self, call: Any) -> Any:
        def timed(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments)
            self.seconds += time.perf_counter() - start
            return result

        return timed

    def run(self, kernel: str, groups: int, arguments: bytes) -> None:
        self.counts[kernel] += 1
        return super().run(kernel, groups, arguments)

    def sorted_vectors(self, matrix: Memory) -> Memory:
        return self._timed(super().sorted_vectors)(matrix)

    def download(self, memory: Memory, items: int | None = None) -> NDArray[Any]:
        self.counts["progress" if memory.dtype == PROGRESS else "other"] += 1
        return super().download(memory, items)

    def backend(self) -> Backend:
        usual = native_backend()
        return replace(kernel_backend("cpu", "", self, usual.tile_bytes), text=usual.text)

    @property
    def launches(self) -> int:
        return self.counts.total() - self.counts["progress"] - self.counts["other"]
