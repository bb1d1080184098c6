"""Timing, and the rows of a table of ratios."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Floats


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The best of several runs, as the least disturbed."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def random_losses(tests: int, rows: int) -> tuple[Floats, Floats]:
    """A reference and candidates with no true difference, so that no shortcut settles a test."""
    rng = np.random.default_rng(rows)
    reference = rng.exponential(size=rows)
    return reference, reference + rng.normal(size=(tests, rows))


@dataclass(frozen=True)
class Ratio:
    work: str
    peer: str
    ours: float
    theirs: float

    HEADER = "| Work | Beside | permprune | The peer | Ratio |\n|---|---|---|---|---|"

    def __str__(self) -> str:
        times = " | ".join(f"{1000 * value:,.1f} ms" for value in (self.ours, self.theirs))
        ratio = self.theirs / self.ours
        return f"| {self.work} | {self.peer} | {times} | {ratio:,.{2 if ratio < 10 else 0}f} |"
