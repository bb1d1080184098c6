"""What the studies' summaries share: tables, intervals and figures."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from permprune_core.trees.arrays import Ints
from permprune_files.sources import write_whole
from permprune_jobs._studies.runner import Run

SUMMARY = "summary.md"
NOT_DEFINED = "n/a"
_RESAMPLES = 1000


def grouped(runs: Iterable[Run], *fields: str) -> dict[tuple[Any, ...], list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(run[field] for field in fields)].append(run)
    return dict(sorted(groups.items()))


def markdown_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else NOT_DEFINED


def with_interval(statistic: Callable[[Ints], Any], runs: int, form: str) -> str:
    """Writes a statistic of the runs with given numbers, and its 95% bootstrap interval."""
    if not runs or np.isnan(value := statistic(np.arange(runs))):
        return NOT_DEFINED
    if runs < 2:
        return f"{value:{form}}"
    rng = np.random.default_rng(0)
    resampled = [statistic(rng.integers(0, runs, runs)) for _ in range(_RESAMPLES)]
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def summary_of(values: ArrayLike, form: str, by: Callable[..., Any] = np.mean) -> str:
    array = np.array(values, dtype=np.float64)
    return with_interval(lambda chosen: by(array[chosen]), len(array), form)


def ratio(parts: Sequence[float], wholes: Sequence[float], form: str = ".1%") -> str:
    """Writes the ratio of two sums over the runs, with its interval."""
    above, below = np.array(parts), np.array(wholes)
    return with_interval(
        lambda chosen: above[chosen].sum() / (below[chosen].sum() or np.nan), len(above), form
    )


@contextmanager
def panels(path: Path, count: int, across: int, x: str, y: str) -> Iterator[list[Any]]:
    """Yields axes to draw on, and then saves the figure."""
    from matplotlib.figure import Figure  # not at the top, as the workers have no need of it

    across = min(across, count)
    down = -(-count // across)
    figure = Figure(figsize=(max(6, 3.2 * across), 0.8 + 2.8 * down), layout="constrained")
    yield [figure.add_subplot(down, across, number + 1) for number in range(count)]
    figure.supxlabel(x)
    figure.supylabel(y)
    figure.savefig(picture := io.BytesIO(), dpi=90, format="png")
    write_whole(path, picture.getvalue())


def write_summary(folder: Path, parts: Iterable[str]) -> Path:
    write_whole(folder / SUMMARY, "\n".join(parts).encode())
    return folder / SUMMARY
