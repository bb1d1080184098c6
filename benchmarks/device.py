"""A GPU beside the compiled kernels on all the machine's cores. Needs only NumPy and CuPy."""

import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.corpus import library_models, notation_for
from benchmarks.timing import random_losses, seconds
from benchmarks.workloads import cubic_rows, different_trees
from permprune_core import calls
from permprune_core.backend.steps import Backend
from permprune_core.calls.cost import Cost, Size
from permprune_core.refining.options import RefineOptions
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_gpu import cuda_backend
from permprune_native import native_backend

_FORMULAS = ("a * exp(-k * x) + c", "a * exp(-k * x) + b * exp(-m * x)", "a * x^2 / (b + x^2) + c")
_TRAFFIC = ("run", "upload", "download")


class Work(NamedTuple):
    """`run` returns what the back ends should agree on."""

    run: Callable[[Backend], Any]
    estimate: Cost


def _job(trees: list[Any], table: Table, dialect: Any = "infix") -> tuple[calls.Job, Size]:
    job = calls.Job(notation_for(dialect, table), trees, table)
    sample = [len(job.notation.read(tree)) for tree in trees[:150]]
    return job, Size(len(trees), int(np.mean(sample) * len(trees)), len(table))


def _noisy(table: Table) -> Table:
    return replace(table, y=np.random.default_rng(1).normal(np.asarray(table.y), 0.05))


def _compare(count: int, rows: int) -> Work:
    losses, options = random_losses(count, rows), Options(margin=0)
    return Work(lambda on: calls.compare(on, *losses, options), Size(count, 0, rows).to_compare())


def _evaluate(count: int, rows: int) -> Work:
    job, size = _job(different_trees(count), cubic_rows(rows))
    return Work(lambda on: calls.evaluate(on, job), size.to_evaluate())


def _evaluate_with_fits(count: int, rows: int) -> Work:
    job, size = _job(different_trees(count), cubic_rows(rows))
    return Work(lambda on: calls.evaluate(on, job, fit_steps=3), size.to_evaluate(3))


def _prune(count: int, rows: int) -> Work:
    job, size = _job(different_trees(count), cubic_rows(rows))
    return Work(lambda on: calls.prune(on, job, Options()).results, size.to_prune())


def _prune_decision_trees(count: int, rows: int) -> Work:
    """The corpus's first tree with its cuts moved a little, on rows drawn from its test rows."""
    model, rng = library_models("sklearn")[0], np.random.default_rng(0)
    cuts = model.tree["threshold"] * rng.normal(1, 0.01, (count, len(model.tree["threshold"])))
    trees = [model.tree | {"threshold": each} for each in cuts.tolist()]
    job, size = _job(trees, model.test.take(rng.integers(len(model.test), size=rows)), "sklearn")
    return Work(lambda on: calls.prune(on, job, Options()).results, size.to_prune())


def _refine(count: int, rows: int) -> Work:
    job, size = _job(different_trees(count), _noisy(cubic_rows(rows)))

    def run(backend: Backend) -> list[str]:
        results = calls.refine(backend, job, None, RefineOptions()).results
        return [each["tree"] for each in results]

    return Work(run, size.to_refine())


def _fit(count: int, rows: int) -> Work:
    x = np.random.default_rng(0).uniform(0, 8, rows)
    table = _noisy(Table(x[:, None], 3 * np.exp(-0.3 * x) + np.exp(-2 * x), names=("x",)))
    job = calls.Job(notation_for("infix", table), _FORMULAS[:count], table)

    def run(backend: Backend) -> list[str]:
        results = calls.fit(backend, job, None, Options(), {}, 1).results
        return [f"{each['loss']:.8g}" for each in results]

    return Work(run, Size(count, 12 * count, rows).to_fit())


# The name, the work, its trees or tests, and its rows.
JOBS = (
    ("`prune`", _prune, 1, 20),
    ("`prune`", _prune, 150, 200),
    ("`prune`", _prune, 10_000, 20),
    ("`prune`", _prune, 10_000, 200),
    ("`prune`", _prune, 100, 10_000),
    ("`prune`", _prune, 1, 100_000),
    ("`prune`, decision trees", _prune_decision_trees, 500, 10_000),
    ("`compare`", _compare, 100_000, 200),
    ("`compare`", _compare, 10_000, 2000),
    ("`evaluate`", _evaluate, 10_000, 10_000),
    ("`evaluate`, 3 steps of fitting", _evaluate_with_fits, 2000, 1000),
    ("`refine`", _refine, 1, 200),
    ("`refine`", _refine, 15, 200),
    ("`refine`", _refine, 1, 10_000),
    ("`fit`", _fit, 3, 200),
    ("`fit`", _fit, 3, 100_000),
)


class Watch:
    """Counts a back end's launches and transfers, and adds up the time of each kernel."""

    def __init__(self, backend: Any, wait: Callable[[], None]) -> None:
        self.backend, self._wait = backend, wait
        self.counts, self.seconds = Counter[str](), dict[str, float]()
        for step in (*_TRAFFIC, "sorted_vectors"):
            device = backend.tests.device
            setattr(device, step, partial(self._watched, step, getattr(device, step)))

    def _watched(self, step: str, call: Callable[..., Any], *arguments: Any) -> Any:
        self.counts[step] += 1
        if step in ("upload", "download"):
            return call(*arguments)
        kernel, start = arguments[0] if step == "run" else "sort", time.perf_counter()
        result = call(*arguments)
        self._wait()
        self.seconds[kernel] = self.seconds.get(kernel, 0.0) + time.perf_counter() - start
        return result

    def cost(self, work: Work) -> Cost:
        """Runs the work once, and returns its time in the kernels and on the host."""
        self.counts.clear()
        self.seconds.clear()
        elapsed, in_kernels = (
            seconds(partial(work.run, self.backend), 1),
            sum(self.seconds.values()),
        )
        return Cost(in_kernels, elapsed - in_kernels)


def _ms(*times: float) -> str:
    return " + ".join(
        f"{1000 * each:,.0f}" if each > 0.01 else f"{1000 * each:.1f}" for each in times
    )


def report(cupy: Any = None, shrink: int = 1) -> None:
    """Prints the times, and then what `auto` assumes beside what was measured.

    The tests pass a stand-in for CuPy, and shrink the jobs.
    """
    cores, start = len(os.sched_getaffinity(0)), time.perf_counter()
    cupy, cpu = cupy or __import__("cupy"), Watch(native_backend(threads=cores), lambda: None)
    gpu = replace(cuda_backend(cupy=cupy), text=cpu.backend.text)
    print(f"On {gpu.device}, which took {time.perf_counter() - start:.1f} s to start.")
    watched = replace(cuda_backend(cupy=cupy), text=gpu.text)
    watch, calibration = Watch(watched, cupy.cuda.runtime.deviceSynchronize), []
    print(f"Times are in ms, beside the {cpu.backend.device}.\n")
    print("| Job | CPU | GPU | Ratio | Same | Launches, uploads, downloads | Longest kernel |")
    print("|---" * 7 + "|")
    for name, make, count, rows in JOBS:
        count, rows = max(1, count // shrink), max(20, rows // shrink)
        work, job = make(count, rows), f"{name}: {count:,} on {rows:,} rows"
        is_same = work.run(gpu) == work.run(cpu.backend)
        # A search may take another turn where `exp` differs in its last bit.
        assert is_same or make is _refine, f"the back ends disagree on {job}"
        on_cpu, on_gpu, split = cpu.cost(work), seconds(partial(work.run, gpu), 1), watch.cost(work)
        traffic = ", ".join(f"{watch.counts[step]:,}" for step in _TRAFFIC)
        longest = max(watch.seconds, key=watch.seconds.__getitem__)
        print(
            f"| {job} | {_ms(sum(on_cpu))} | {_ms(on_gpu)} | {sum(on_cpu) / on_gpu:.1f} | "
            f"{is_same} | {traffic} | `{longest}`, {_ms(watch.seconds[longest])} |",
            flush=True,
        )
        estimate = _ms(work.estimate.in_kernels / cores, work.estimate.on_host)
        choice = "GPU" if work.estimate.gains_from_a_gpu(cores) else "CPU"
        calibration.append(f"| {job} | {estimate} | {_ms(*on_cpu)} | {_ms(*split)} | {choice} |")
    print("\n| Kernels + host | Estimated for the CPU | CPU | GPU | `auto` takes |")
    print("|---" * 5 + "|", *calibration, sep="\n")
