"""The share of a call that is spent outside the kernels, which no device can speed up."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import permprune
from benchmarks.printing import print_header, print_row
from benchmarks.workloads import cubic_rows, different_trees
from permprune_native.host import HostDevice

JOBS = ((5000, 20), (3000, 200), (1, 100_000))  # trees and rows
LAWS = ("x0 * x1 / x2^2", "x1 * exp(-x0) + sin(x2)", "sqrt(x0^2 + x1 * x2)")
_RUNS = 3


@dataclass
class Usage:
    seconds: float = 0.0
    kernel_seconds: float = 0.0  # with the sorts, which a GPU would do too
    launches: int = 0
    downloads: int = 0  # each of which would wait for a GPU


@contextmanager
def watch_kernels() -> Iterator[Usage]:
    """Times the block, and what it asks of the back end `cpu`."""
    usage = Usage()

    def timed(
        method: Callable[..., Any], launches: int = 0, downloads: int = 0
    ) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = method(*arguments)
            usage.kernel_seconds += time.perf_counter() - start
            usage.launches += launches
            usage.downloads += downloads
            return result

        return call

    with (
        patch.object(HostDevice, "run", timed(HostDevice.run, launches=1)),
        patch.object(HostDevice, "sorted_vectors", timed(HostDevice.sorted_vectors)),
        patch.object(HostDevice, "download", timed(HostDevice.download, downloads=1)),
    ):
        start = time.perf_counter()
        yield usage
        usage.seconds = time.perf_counter() - start


def measure(count: int, rows: int) -> Usage:
    table, trees = cubic_rows(rows), different_trees(count)
    with watch_kernels() as usage:
        permprune.prune(trees, table.X, table.y, dialect="infix", columns=["x"], backend="cpu")
    return usage


def measure_a_table(law: str) -> Usage:
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, (200, 3))
    y = np.array(permprune.evaluate(law, X, dialect="infix", predictions=True)[0].predictions)
    y += 0.01 * y.std() * rng.normal(size=len(y))
    with watch_kernels() as usage:
        permprune.refine(None, X, y, backend="cpu")
    return usage


def report() -> None:
    jobs = {f"`prune`, {n:,} on {rows:,} rows": partial(measure, n, rows) for n, rows in JOBS}
    jobs |= {f"A table of `{law}`": partial(measure_a_table, law) for law in LAWS}
    print_header("Job", "Time", "Host's share", "Launches", "Downloads")
    for job, run in jobs.items():
        best = min((run() for _ in range(_RUNS)), key=lambda each: each.seconds)
        share, counts = 1 - best.kernel_seconds / best.seconds, (best.launches, best.downloads)
        print_row(job, f"{best.seconds:.2f} s", f"{share:.1%}", *(f"{n:,}" for n in counts))
