"""How often `refine` finds the law, on the Feynman problems and ODEBench. It runs on one core."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.corpus import read_lines
from benchmarks.known_law import Law
from benchmarks.quality import HARM
from benchmarks.watched import Watched
from permprune._calls import run_request
from permprune._requests import RefineRequest

# The file, whether it starts from Operon's fit, the noise and the effort.
RUNS = (
    ("feynman", True, 0.01, 1),
    ("odes", True, 0.01, 1),
    ("feynman", False, 0.01, 1),
    ("odes", False, 0.01, 1),
    ("feynman", False, 0.1, 1),
    ("feynman", False, 0.01, 10),
)


class Found(NamedTuple):
    chosen: str
    suggested: str
    submitted: str | None
    seconds: float
    kernel_seconds: float
    launches: int


def refined(law: Law, from_operon: bool, effort: float = 1) -> Found:
    """As `permprune.refine` does it, from the arguments to the result."""
    device, tree = Watched(), law.operon if from_operon else None
    backend, rows = device.backend(), law.validation
    options: Any = {"training": (law.training.X, law.training.y), "columns": rows.names}
    options |= {"effort": effort, "outputs": ["infix"]}
    start = time.perf_counter()
    request = RefineRequest.from_arguments(
        tree, rows.X, rows.y, "operon" if from_operon else None, options
    )
    [result] = run_request(backend, request).results
    seconds = time.perf_counter() - start
    assert result.suggested is not None
    points = (result, result.front[result.suggested])
    chosen, suggested = (str((point.outputs or {})["infix"]) for point in points)
    return Found(chosen, suggested, tree, seconds, device.seconds, device.launches)


def _row(laws: list[Law], found: list[Found]) -> list[str]:
    pairs = list(zip(laws, found, strict=True))
    chosen = np.mean([law.is_found_in(each.chosen) for law, each in pairs])
    suggested = np.mean([law.is_found_in(each.suggested) for law, each in pairs])
    harms = [
        law.loss(each.chosen) > HARM * law.loss(each.submitted)
        for law, each in pairs
        if each.submitted
    ]
    seconds, in_kernels, launches = np.mean([each[3:] for each in found], axis=0)
    harm = f"{np.mean(harms):.1%}" if harms else ""
    costs = [f"{seconds:.1f}", f"{in_kernels / seconds:.0%}", f"{launches:.0f}"]
    return [f"{chosen:.1%}", f"{suggested:.1%}", harm, *costs]


def report(folder: Path) -> None:
    """The folder has `feynman.jsonl` and `odes.jsonl`."""
    titles = "Laws|From|Noise|Effort|Chosen|Suggested|Harm|Seconds|In the kernels|Launches"
    print(f"| {titles.replace('|', ' | ')} |\n" + "|---" * 10 + "|")
    for name, from_operon, noise, effort in RUNS:
        laws = [Law.of(line, noise) for line in read_lines(folder / f"{name}.jsonl")]
        cells = _row(laws, [refined(law, from_operon, effort) for law in laws])
        start = "Operon's fit" if from_operon else "The table"
        print(f"| {name} | {start} | {noise:.0%} | {effort} | {' | '.join(cells)} |", flush=True)
