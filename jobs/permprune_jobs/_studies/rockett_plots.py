"""The counterparts of the figures in Rockett (2018)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from permprune_jobs._studies.rockett_tables import CELL, SHOWN_CELL, after, events
from permprune_jobs._studies.store import Run
from permprune_jobs._studies.writing import grouped, panels

Series = dict[str, Callable[[Run], list[int]]]
_COLOURS = ("#bbbbbb", "#4477aa", "#ee7733")


def _boxes_by_limit(path: Path, runs: list[Run], meaning: str, series: Series) -> None:
    functions = grouped(runs, "function")
    with panels(path, len(functions), 5, "Node limit", meaning) as every:
        for axes, ((name,), own) in zip(every, functions.items(), strict=True):
            cells, width = grouped(own, "node_limit"), 0.8 / len(series)
            for number, (label, values_of) in enumerate(series.items()):
                axes.boxplot(
                    [[v for run in cell for v in values_of(run)] for cell in cells.values()],
                    positions=np.arange(len(cells)) + (number + 0.5) * width - 0.4,
                    widths=0.85 * width,
                    patch_artist=True,
                    boxprops={"facecolor": _COLOURS[number]},
                    medianprops={"color": "black"},
                    flierprops={"marker": ".", "markersize": 2},
                    label=label,
                )
            axes.set_xticks(range(len(cells)), [limit for (limit,) in cells])
            axes.set_title(name)
            axes.set_yscale("symlog" if len(series) == 1 else "linear")
            axes.set_ylim(bottom=1)
        if len(series) > 1:
            every[0].legend(fontsize="small")


def _parallel_axes(axes: Any, cell: list[Run]) -> None:
    sizes = np.array([(run["nodes"], after(run)) for run in cell])
    axes.plot([0, 1], sizes.T, color=_COLOURS[1], alpha=0.25, linewidth=0.7)
    axes.boxplot(sizes, positions=[-0.2, 1.2], widths=0.15, manage_ticks=False)
    axes.set_xticks([0, 1], ["Evolved", "Pruned by rockett"])
    axes.set_xlim(-0.4, 1.4)


def _timings(axes: Any, runs: list[Run]) -> None:
    cells = grouped(runs, "node_limit")
    seconds: dict[str, Callable[[Run], float]] = {
        "Evolving": lambda run: run["seconds"],
        "Pruning, default rule": lambda run: run["rules"]["noninferior"]["seconds"],
        "Pruning, rockett": lambda run: run["rules"]["rockett"]["seconds"],
    }
    for label, of in seconds.items():
        times = [np.percentile(list(map(of, cell)), [25, 50, 75]) for cell in cells.values()]
        low, middle, high = np.transpose(times)
        limits = [limit for (limit,) in cells]
        axes.errorbar(limits, middle, [middle - low, high - middle], marker="o", label=label)
    axes.set_yscale("log")
    axes.legend()


def draw(folder: Path, runs: list[Run]) -> None:
    """With the fewest training rows, and for single figures the French curve if it was run."""
    own = next(iter(grouped(runs, "training_rows").values()))
    sizes: Series = {
        "Evolved": lambda run: [run["nodes"]],
        "rockett": lambda run: [after(run)],
        "Default rule": lambda run: [after(run, "noninferior")],
    }
    _boxes_by_limit(folder / "figures-2-11-sizes.png", own, "Nodes", sizes)
    pruned: Series = {"": lambda run: [event["size"] for event in events(run)]}
    _boxes_by_limit(folder / "figure-13-pruned.png", own, "Nodes in a pruned subtree", pruned)
    retained: Series = {"": lambda run: [size for size in run["retained"] if size > 1]}
    _boxes_by_limit(folder / "figure-14-retained.png", own, "Nodes in a retained subtree", retained)

    cells = grouped(own, *CELL)
    _, name, limit = shown = SHOWN_CELL if SHOWN_CELL in cells else next(iter(cells))
    title = f"{name}, limit {limit}, {len(cells[shown])} runs"
    with panels(folder / "figure-12-pairs.png", 1, 1, title, "Nodes") as [axes]:
        _parallel_axes(axes, cells[shown])
    path, meaning = folder / "figure-15-times.png", "Seconds: median and quartiles"
    with panels(path, 1, 1, f"Node limit, {name}", meaning) as [axes]:
        _timings(axes, grouped(own, "function")[name,])
