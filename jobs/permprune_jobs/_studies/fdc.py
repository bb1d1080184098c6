"""`permprune study fdc`: fitness-distance correlation."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from permprune_jobs._gpdt.fitness import STUDIED_FITNESSES
from permprune_jobs._studies.fdc_runs import walks
from permprune_jobs._studies.runner import Runner
from permprune_jobs._studies.store import Run
from permprune_jobs._studies.writing import grouped, panels, summarised, table, write_summary


def study(runner: Runner, trials: int, steps: int, seed: int) -> Path:
    runs = runner.run({"study": "fdc", "seed": seed, "steps": steps}, walks(trials, steps, seed))
    for (kind,), own in grouped(runs, "kind").items():
        _scatter(runner.folder / f"scatter-{kind}.png", own)
    opening = (
        "# Fitness-distance correlation\n\nThe mean over walks, with its 95% bootstrap interval. "
        "A walk whose distance or fitness never changes has no correlation, and is left out.\n"
    )
    return write_summary(runner.folder, [opening, *_tables(runs)])


def correlation(run: Run, fitness: str) -> float | None:
    pairs = np.repeat([run[fitness], run["distance"]], run["stays"], axis=1)
    return float(np.corrcoef(pairs)[0, 1]) if (np.ptp(pairs, axis=1) > 1e-9).all() else None


def _tables(runs: list[Run]) -> Iterator[str]:
    def means(own: list[Run]) -> Iterator[str]:
        for fitness in STUDIED_FITNESSES:
            values = (correlation(run, fitness) for run in own)
            yield summarised([value for value in values if value is not None], ".2f")

    for (start,), own in grouped(runs, "start").items():
        rows = [
            [f"{kind} {number}", each[0]["target_nodes"], len(each), *means(each)]
            for (kind, number), each in grouped(own, "kind", "target").items()
        ]
        rows += [[f"all {k}", "", len(e), *means(e)] for (k,), e in grouped(own, "kind").items()]
        yield table(f"Walks from {start}", ["Target", "Nodes", "Walks", *STUDIED_FITNESSES], rows)


def _scatter(path: Path, runs: list[Run]) -> None:
    """Of the last target, as in the paper."""
    by_start = grouped(list(grouped(runs, "target").values())[-1], "start")
    pairs = list(product(by_start, STUDIED_FITNESSES))
    with panels(path, len(pairs), 3, "Mutations from the target", "Fitness, in bits") as every:
        for axes, (start, fitness) in zip(every, pairs, strict=True):
            for run in by_start[start]:
                axes.scatter(run["distance"], run[fitness], s=8, color="#4477aa", alpha=0.4)
            axes.set_title(f"{fitness}, from {start[0]}")
