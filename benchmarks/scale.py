"""How time and memory grow. Each job has a process of its own, so that its peak memory shows."""

from functools import partial

from benchmarks.corpus import notation_for
from benchmarks.printing import print_header, print_row
from benchmarks.timing import in_own_process, peak_mebibytes, seconds
from benchmarks.workloads import cubic_rows, different_trees, summed
from permprune._backends import cores_given
from permprune_core import calls
from permprune_core.trees.options import Options
from permprune_native import native_backend

# Trees, rows, corpus trees summed into each tree, and threads (None for all).
Size = tuple[int, int, int, int | None]
PAIRS: dict[str, tuple[Size, Size]] = {
    "2,000 to 20,000 trees, on 20 rows": ((2000, 20, 1, None), (20_000, 20, 1, None)),
    "10,000 to 100,000 rows, for 100 trees": ((100, 10_000, 1, None), (100, 100_000, 1, None)),
    "About 110 to 1,100 nodes, for 150 trees on 20 rows": ((150, 20, 1, None), (150, 20, 10, None)),
    "All cores to one thread, for 100 trees on 10,000 rows": (
        (100, 10_000, 1, None),
        (100, 10_000, 1, 1),
    ),
}


def measure(count: int, rows: int, parts: int, threads: int | None) -> tuple[float, float]:
    """Returns the seconds and the peak GiB of pruning a job of this size."""
    pool, table = different_trees(count + parts), cubic_rows(rows)
    trees = [summed(pool[at : at + parts]) for at in range(count)]
    job = calls.Job(notation_for("infix", table), trees, table)
    backend = native_backend(threads=threads or cores_given())
    elapsed = seconds(lambda: calls.prune(backend, job, Options()), 1)
    return elapsed, peak_mebibytes() / 2**10


def report() -> None:
    print_header("Change", "Time", "Ratio", "Peak memory")
    measured: dict[Size, tuple[float, float]] = {}
    for name, sizes in PAIRS.items():
        for size in (size for size in sizes if size not in measured):
            measured[size] = in_own_process(partial(measure, *size))
        (small, small_peak), (large, large_peak) = (measured[size] for size in sizes)
        memory = f"{small_peak:.2f} to {large_peak:.2f} GiB"
        print_row(name, f"{small:.1f} to {large:.1f} s", f"{large / small:.1f}", memory)
