"""The share of `prune` that is spent outside the kernels, which no device can speed up."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import permprune
from benchmarks.printing import print_header, print_row
from benchmarks.workloads import cubic_rows, different_trees
from permprune_native.host import HostDevice

JOBS = ((5000, 20), (3000, 200), (1, 100_000))  # trees and rows
_RUNS = 3


@dataclass
class Usage:
    seconds: float = 0.0
    kernel_seconds: float = 0.0  # with the sorts, which a GPU would do too
    launches: int = 0


@contextmanager
def watch_kernels() -> Iterator[Usage]:
    """Times the block, and what it asks of the back end `cpu`."""
    usage = Usage()

    def timed(method: Callable[..., Any], launches: int) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments)
            usage.kernel_seconds += time.perf_counter() - start
            usage.launches += launches
            return result

        return call

    with (
        patch.object(HostDevice, "run", timed(HostDevice.run, launches=1)),
        patch.object(HostDevice, "sorted_vectors", timed(HostDevice.sorted_vectors, launches=0)),
    ):
        start = time.perf_counter()
        yield usage
        usage.seconds = time.perf_counter() - start


def measure(count: int, rows: int) -> Usage:
    table, trees = cubic_rows(rows), different_trees(count)
    with watch_kernels() as usage:
        permprune.prune(trees, table.X, table.y, dialect="infix", columns=["x"], backend="cpu")
    return usage


def report() -> None:
    print_header("Job", "Time", "Host's share", "Launches")
    for count, rows in JOBS:
        best = min((measure(count, rows) for _ in range(_RUNS)), key=lambda run: run.seconds)
        job, share = f"{count:,} on {rows:,} rows", 1 - best.kernel_seconds / best.seconds
        print_row(job, f"{best.seconds:.2f} s", f"{share:.1%}", f"{best.launches:,}")
