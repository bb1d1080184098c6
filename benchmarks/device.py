"""A GPU beside NumPy on the same machine. Needs only NumPy and CuPy."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.corpus import notation_for
from benchmarks.timing import Ratio, random_losses, seconds
from benchmarks.workloads import cubic_rows, different_trees
from permprune_core.backend import Backend, finish
from permprune_core.engine import compare_losses, prune_batch
from permprune_core.options import Options
from permprune_core.tree import Batch
from permprune_cpu import CpuBackend
from permprune_gpu import CudaBackend

_CPU_SHARE = 50  # NumPy gets one part in this many of each job, and its time is scaled up


class _Stopwatch:
    """CuPy, but waiting for each kernel and product, and adding up the time that they take."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self.seconds = cupy, 0.0
        self.matmul, self.sort, self.lexsort = map(
            self._timed, (cupy.matmul, cupy.sort, cupy.lexsort)
        )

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

    def compile(self) -> None:
        self._module.compile()

    def get_function(self, name: str) -> Callable[..., Any]:
        return self._timed(self._module.get_function(name))


def _comparing(tests: int, rows: int) -> Callable[[Backend, int], bytes]:
    reference, candidates = random_losses(tests, rows)

    def work(backend: Backend, count: int) -> bytes:
        p, q = finish(compare_losses(backend, reference, candidates[:count], Options(margin=0)))
        return p.tobytes() + q.tobytes()

    return work


def _pruning(trees: int, rows: int) -> Callable[[Backend, int], bytes]:
    table = cubic_rows(rows)
    notation = notation_for("infix", table)
    batch = Batch.pack([notation.read(tree).nodes for tree in different_trees(trees)])

    def work(backend: Backend, count: int) -> bytes:
        results = finish(prune_batch(backend, batch.tile(slice(0, count)), table, Options()))
        return b"".join(pruned.nodes.tobytes() for pruned in results)

    return work


def report(cupy: Any = None, shrink: int = 1) -> None:
    """The tests pass a stand-in for CuPy, and shrink the jobs."""
    cupy = cupy or __import__("cupy")
    watch = _Stopwatch(cupy)
    cpu, gpu, watched = CpuBackend(), CudaBackend(cupy=cupy), CudaBackend(cupy=watch)
    square = cupy.asarray(np.ones((8192 // min(shrink, 64),) * 2))
    peak = 2 * square.shape[0] ** 3 / seconds(partial(watch.matmul, square, square), 3)
    print(f"{gpu.device}: a large float64 product runs at {peak / 1e12:.2f} TFLOP/s.\n")
    print(
        Ratio.HEADER.replace("Ratio |", "Ratio | Per second | Host's share | Share of peak |")
        + "---|" * 3
    )
    for name, make, count, rows in (
        ("compare", _comparing, 200_000, 200),
        ("compare", _comparing, 20_000, 2000),
        ("prune", _pruning, 5000, 20),
        ("prune", _pruning, 100, 10_000),
    ):
        count = max(1, count // shrink)
        work, few = make(count, rows), max(1, count // _CPU_SHARE)
        assert work(gpu, few) == work(cpu, few), f"the back ends disagree on {name}"
        on_cpu = seconds(partial(work, cpu, few), 1) * count / few
        on_gpu = seconds(partial(work, gpu, count), 2)
        watch.seconds = 0.0
        elapsed = seconds(partial(work, watched, count), 1)
        flops = 2 * count * rows * Options.permutations / on_gpu
        share = f"{flops / peak:.0%}" if name == "compare" else ""
        ratio = Ratio(
            f"`{name}`, {count:,} on {rows:,} rows", "NumPy, one tile at a time", on_gpu, on_cpu
        )
        print(
            f"{ratio} {count / on_gpu:,.0f} | {1 - watch.seconds / elapsed:.0%} | {share} |",
            flush=True,
        )
