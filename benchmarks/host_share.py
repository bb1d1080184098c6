"""The share of `prune` that is spent outside the kernels, which no device can speed up."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from benchmarks.workloads import cubic_rows, different_trees
from permprune._answers import answer_prune, answered
from permprune._requests import prune_request
from permprune_core.backend.steps import Backend
from permprune_gpu import kernel_backend
from permprune_gpu.device import Memory
from permprune_gpu.records import PROGRESS
from permprune_native import native_backend
from permprune_native.host import HostDevice
from permprune_native.libraries import kernels_source, load, usable_instruction_sets

JOBS = ((5000, 20), (3000, 200), (1, 100_000))  # trees and rows
_RUNS = 3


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


def _run(count: int, rows: int) -> tuple[float, Watched]:
    """As `permprune.prune` does it, from the arguments to the results."""
    table, trees, device = cubic_rows(rows), different_trees(count), Watched()
    backend = device.backend()
    start = time.perf_counter()
    request = PruneRequest.from_arguments(
        trees, table.X, table.y, "infix", {"columns": table.names}
    )
    results = run_request(backend, request).results
    seconds = time.perf_counter() - start
    assert len(results) == count
    return seconds, device


def report() -> None:
    titles = "Job|Time|Host's share|Tiles|Rounds|Launches|Downloads in rounds|Other downloads"
    print(f"| {titles.replace('|', ' | ')} |\n" + "|---" * 8 + "|")
    for count, rows in JOBS:
        seconds, device = min((_run(count, rows) for _ in range(_RUNS)), key=lambda run: run[0])
        counts = device.counts
        progress, other, tiles = counts.pop("progress"), counts.pop("other"), counts["link_nodes"]
        # Each tile reads its progress once more, for the number of its edits.
        figures = (tiles, counts["list_proposals"], counts.total(), progress - tiles, other + tiles)
        cells = " | ".join(f"{figure:,}" for figure in figures)
        share = 1 - device.seconds / seconds
        print(
            f"| {count:,} on {rows:,} rows | {seconds:.2f} s | {share:.1%} | {cells} |", flush=True
        )
