"""Measures time and memory, and makes the losses on which `compare` is timed."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from permprune_core.trees.arrays import Floats

_Answer = TypeVar("_Answer")


def seconds(
    work: Callable[[], Any], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Returns the shortest time of several runs, as that is the least disturbed."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def random_losses(tests: int, rows: int) -> tuple[Floats, Floats]:
    """Returns a reference and candidates that differ only by noise, so no shortcut applies."""
    rng = np.random.default_rng(rows)
    reference = rng.exponential(size=rows)
    return reference, reference + rng.normal(size=(tests, rows))


def peak_mebibytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # There, `ru_maxrss` starts from the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10


def in_own_process(work: Callable[[], _Answer]) -> _Answer:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work).result()
