"""The share of `prune` that is spent outside the kernels, which no device can speed up."""

import time

from benchmarks.watched import Watched
from benchmarks.workloads import cubic_rows, different_trees
from permprune._calls import run_request
from permprune._requests import PruneRequest

JOBS = ((5000, 20), (3000, 200), (1, 100_000))  # trees and rows
_RUNS = 3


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
