"""`permprune study gpdt`: GPDT beside C4.5 and CART, and its fitness curves."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps

from permprune_jobs._studies.c45 import why_absent
from permprune_jobs._studies.gpdt_runs import C45, CART, trials
from permprune_jobs._studies.runner import Runner
from permprune_jobs._studies.store import Run
from permprune_jobs._studies.writing import grouped, panels, summarised, table, write_summary


def study(
    runner: Runner, data_sets: Sequence[str], splits: int, evaluations: int | None, seed: int
) -> Path:
    skipped = [f"{C45} was skipped: {reason}.\n" for reason in [why_absent()] if reason]
    for note in skipped:
        runner.say(note.strip())
    tasks = trials(data_sets, splits, not skipped, evaluations, seed)
    runs = runner.run({"study": "gpdt", "seed": seed, "evaluations": evaluations}, tasks)
    for (data,), own in grouped((run for run in runs if run["x"]), "data").items():
        _curves(runner.folder / f"fitness-{data}.png", own)
    opening = (
        "# GPDT beside C4.5 and CART\n\nAccuracy is the mean on test rows, with its 95% bootstrap "
        "interval over the splits. Nodes are the median. Differences are paired by split.\n"
    )
    return write_summary(runner.folder, [opening, *skipped, *_tables(runs)])


def _tables(runs: list[Run]) -> Iterator[str]:
    header = ["Method", "Splits", "Accuracy", "Nodes", "Accuracy unpruned", "Nodes unpruned"]
    header += [f"Points over {peer}" for peer in (C45, CART)]
    for (data,), own in grouped((run for run in runs if not run["x"]), "data").items():
        methods = grouped(own, "method")
        peers = [methods.get((peer,), []) for peer in (C45, CART)]
        rows = (
            [name, len(each), *_scores(each), *_scores(each, "_before")]
            + [_lead(each, peer) for peer in peers]
            for (name,), each in methods.items()
        )
        yield table(data, header, rows)


def _scores(runs: list[Run], suffix: str = "") -> list[str]:
    if f"nodes{suffix}" not in runs[0]:
        return ["", ""]
    nodes = np.median([run[f"nodes{suffix}"] for run in runs])
    return [summarised([run[f"accuracy{suffix}"] for run in runs], ".1%"), f"{nodes:g}"]


def _lead(runs: list[Run], peer: list[Run]) -> str:
    theirs = {run["split"]: run["accuracy"] for run in peer}
    leads = [100 * (r["accuracy"] - theirs[r["split"]]) for r in runs if r["split"] in theirs]
    return "" if runs is peer else summarised(leads, "+.1f")


def _curves(path: Path, runs: list[Run]) -> None:
    methods = grouped(runs, "method")
    with panels(path, 2 * len(methods), len(methods), "Evaluations", "Bits, mean of runs") as every:
        for column, ((method,), own) in enumerate(methods.items()):
            by_x = grouped(own, "x")
            for row, name in enumerate(("best", "population mean")):
                axes = every[row * len(methods) + column]
                axes.set_title(f"{method}: {name}")
                for shade, ((x,), each) in enumerate(by_x.items()):
                    steps = np.mean([run["history"] for run in each], axis=0)
                    colour = colormaps["viridis"](shade / len(by_x))
                    axes.plot(steps[:, 0], steps[:, 1 + row], color=colour, label=f"x = {x}")
        every[0].legend(fontsize="x-small", ncols=2)
