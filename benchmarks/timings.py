"""The time and memory of the public calls. Each job has its own process."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.public_calls import Figures

ROOT = Path(__file__).parents[1]
_LONGEST_JOB = 600  # seconds

Job = Sequence[object]  # a function of public_calls.py, and its arguments
TIMED: dict[str, Job] = {
    "`prune`, a Rockett-style tree on 20 rows, alone": ("prune_rockett", 1, 20),
    "The same in batches of 15": ("prune_rockett", 15, 20),
    "The same in one batch of 150": ("prune_rockett", 150, 20),
    "In batches of 15 on 200 rows": ("prune_rockett", 15, 200),
    "In batches of 15 on 2,000 rows": ("prune_rockett", 15, 2000),
    "`prune`, a gplearn model (every fifth) on 10,000 rows": (
        "prune_library",
        "gplearn",
        10_000,
        5,
    ),
    "`prune`, an Operon model on 10,000 rows": ("prune_library", "operon", 10_000),
    "`prune` by rule `rockett`, a tree in a batch of 150": ("prune_rockett", 150, 20, "rockett"),
    "`POST /prune`, 150 trees": ("post",),
    "`evaluate`, 1,000 trees on 20 rows": ("evaluate", 20),
    "The same on 10,000 rows": ("evaluate", 10_000),
    "`compare`, 1,000 tests on 20 rows": ("compare", 20),
    "The same on 200 rows": ("compare", 200),
    "The same on 2,000 rows": ("compare", 2000),
    "A default run of the GP job": ("gp_run",),
}


def measured(*job: object) -> Figures:
    command = [sys.executable, "-m", "benchmarks.public_calls", json.dumps(job)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, timeout=_LONGEST_JOB))


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def report() -> None:
    print("| Work | Time |\n|---|---|")
    for name, job in TIMED.items():
        print(f"| {name} | {_time(measured(*job)['seconds'])} |", flush=True)
    for rule in ("identical", "noninferior"):
        figures = measured("deap_loop", rule)
        share = figures["seconds"] / figures["rest"]
        print(f"| Pruning by rule `{rule}`, over the rest of a DEAP loop | {share:.1f} |")
    figures = measured("balanced_sum", 32_767)
    print(
        f"| A sum of 32,767 nodes | {_time(figures['seconds'])}, {figures['mebibytes']:.0f} MiB |"
    )
    for nodes in (1001, 10_001):
        print(f"| A chain of {nodes:,} nodes | {_time(measured('chain', nodes)['seconds'])} |")
