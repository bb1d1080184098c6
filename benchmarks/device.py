"""A GPU beside the compiled kernels on all the machine's cores. Needs only NumPy and CuPy."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.corpus import notation_for
from benchmarks.timing import Ratio, random_losses, seconds
from benchmarks.workloads import cubic_rows, different_trees
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.results import Result
from permprune_core.trees.options import Options
from permprune_gpu import cuda_backend
from permprune_native import native_backend

# The call, its trees or tests, and its rows.
JOBS = (
    ("prune", 10_000, 200),
    ("prune", 1, 100_000),
    ("prune", 10_000, 20),
    ("prune", 100, 10_000),
    ("compare", 100_000, 200),
    ("compare", 10_000, 2000),
)


class _Stopwatch:
    """CuPy, but waiting for each kernel and sort, and adding up the time that they take."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self.seconds = cupy, 0.0
        self.sort = self._timed(cupy.sort)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cupy, name)

    def _timed(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments, **keywords)
            self._cupy.cuda.runtime.deviceSynchronize()
            self.seconds += time.perf_counter() - start
            return result

        return timed

    def RawModule(self, **keywords: Any) -> Any:
        self._module = self._cupy.RawModule(**keywords)
        return self

    def get_function(self, name: str) -> Callable[..., Any]:
        return self._timed(self._module.get_function(name))


def _comparing(tests: int, rows: int) -> Callable[[Backend], list[Result]]:
    losses = random_losses(tests, rows)
    return lambda backend: calls.compare(backend, *losses, Options(margin=0))


def _pruning(count: int, rows: int) -> Callable[[Backend], list[Result]]:
    """From text to text."""
    table, trees = cubic_rows(rows), different_trees(count)

    def work(backend: Backend) -> list[Result]:
        job = calls.Job(notation_for("infix", table), trees, table)
        return calls.prune(backend, job, Options()).results

    return work


def report(cupy: Any = None, shrink: int = 1) -> None:
    """The tests pass a stand-in for CuPy, and shrink the jobs."""
    watch = _Stopwatch(cupy or __import__("cupy"))
    cpu = native_backend(threads=len(os.sched_getaffinity(0)))
    gpu, watched = (replace(cuda_backend(cupy=each), text=cpu.text) for each in (cupy, watch))
    print(f"On {gpu.device}.\n")
    print(Ratio.HEADER.replace("Ratio |", "Ratio | Per second | Host's share |") + "---|" * 2)
    for name, count, rows in JOBS:
        count, rows = max(1, count // shrink), rows if count > 1 else max(20, rows // shrink)
        work = (_pruning if name == "prune" else _comparing)(count, rows)
        assert work(gpu) == work(cpu), f"the back ends disagree on {name}"
        on_cpu, on_gpu = seconds(partial(work, cpu), 1), seconds(partial(work, gpu), 2)
        watch.seconds = 0.0
        elapsed = seconds(partial(work, watched), 1)
        ratio = Ratio(f"`{name}`, {count:,} on {rows:,} rows", cpu.device, on_gpu, on_cpu)
        print(f"{ratio} {count / on_gpu:,.0f} | {1 - watch.seconds / elapsed:.0%} |", flush=True)
