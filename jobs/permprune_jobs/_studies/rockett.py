"""`permprune study rockett`."""

from collections.abc import Sequence
from pathlib import Path

from permprune_jobs._gp.problems import FunctionName
from permprune_jobs._studies.rockett_plots import draw
from permprune_jobs._studies.rockett_runs import repetitions
from permprune_jobs._studies.rockett_tables import tables
from permprune_jobs._studies.runner import Runner
from permprune_jobs._studies.writing import write_summary


def study(
    runner: Runner,
    functions: Sequence[FunctionName],
    node_limits: Sequence[int],
    training_sizes: Sequence[int],
    count: int,
    evaluations: int,
    seed: int,
) -> Path:
    tasks = repetitions(functions, node_limits, training_sizes, count, evaluations, seed)
    runs = runner.run({"study": "rockett", "seed": seed, "evaluations": evaluations}, tasks)
    draw(runner.folder, runs)
    return write_summary(runner.folder, tables(runs))
