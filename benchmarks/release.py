"""This checkout beside the first release, which is taken from git. Each job has its own process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.public_calls import Figures

FIRST_RELEASE = "b0f5541"
ROOT = Path(__file__).parents[1]
_FOLDERS = (".", "core", "cpu_fallback", "gpu", "native", "api", "files", "service", "jobs", "cli")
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


def measured(checkout: Path, job: Job) -> Figures | None:
    """None if the job fails, or takes too long."""
    paths = os.pathsep.join(str(checkout / folder) for folder in _FOLDERS)
    command = [sys.executable, "-P", str(ROOT / "benchmarks" / "public_calls.py"), json.dumps(job)]
    try:
        printed = subprocess.check_output(
            command, cwd=checkout, env=os.environ | {"PYTHONPATH": paths}, timeout=_LONGEST_JOB
        )
    except subprocess.SubprocessError:
        return None
    return json.loads(printed)


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def _speeds(first: Path) -> None:
    print(f"| Work | {FIRST_RELEASE} | Now | Times as fast |\n|---|---|---|---|")
    for name, job in TIMED.items():
        then, now = measured(first, job), measured(ROOT, job)
        assert then and now, f"the job {job} failed"
        times = then["seconds"], now["seconds"]
        print(
            f"| {name} | {' | '.join(map(_time, times))} | {times[0] / times[1]:.1f} |", flush=True
        )


def _in_a_loop(checkout: Path, rule: str) -> str:
    figures = measured(checkout, ("deap_loop", rule))
    assert figures
    return f"{figures['seconds'] / figures['rest']:.1f} ({_time(figures['seconds'])})"


def _balanced_sum(checkout: Path) -> str:
    figures = measured(checkout, ("balanced_sum", 32_767))
    return f"{figures['mebibytes']:,.0f} MiB ({_time(figures['seconds'])})" if figures else "Fails"


def _chains(checkout: Path) -> str:
    short, long = (measured(checkout, ("chain", nodes)) for nodes in (1001, 10_001))
    if not short or not long:
        return "Fails"
    times = short["seconds"], long["seconds"]
    return f"{times[1] / times[0]:.1f} ({' to '.join(map(_time, times))})"


def _costs(first: Path) -> None:
    print(f"\n| Cost | {FIRST_RELEASE} | Now |\n|---|---|---|")
    for rule in ("identical", "noninferior"):
        cells = " | ".join(_in_a_loop(checkout, rule) for checkout in (first, ROOT))
        print(f"| Pruning by rule `{rule}`, over the rest of a DEAP loop | {cells} |", flush=True)
    for name, cell in (
        ("Peak memory for a balanced sum of 32,767 nodes", _balanced_sum),
        ("Time for a chain of 10,001 nodes, over one of 1,001", _chains),
    ):
        print(f"| {name} | {cell(first)} | {cell(ROOT)} |", flush=True)


def report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        _speeds(Path(folder))
        _costs(Path(folder))
