"""Whether pruning the population during a run pays. Each seed runs with and without."""

import time
from typing import Any

import numpy as np
from scipy import stats
from sklearn.datasets import load_diabetes

from permprune_jobs import run_gp, sample_function
from permprune_jobs._rows import Pair

SEEDS, INTERVALS = 30, (None, 50, 10)


def _rows(problem: Any, seed: int) -> tuple[Pair, ...]:
    if problem != "diabetes":
        return sample_function(problem, seed)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    order = np.random.default_rng(seed).permutation(len(y))
    return tuple((X[part], y[part]) for part in np.split(order, [266, 354]))


def _run(problem: str, seed: int, every: int | None) -> list[float]:
    start = time.perf_counter()
    settings: dict[str, Any] = {"prune_every": every, "standardise": problem == "diabetes"}
    result = run_gp(*_rows(problem, seed), seed=seed, **settings)
    figures = (result.nodes_before, result.nodes_after, result.test_loss)
    return [
        *(np.inf if figure is None else figure for figure in figures),
        time.perf_counter() - start,
    ]


def report() -> None:
    print("Medians. In brackets, Wilcoxon's paired two-sided p against never pruning.\n")
    print("| Problem | Pruned every | Nodes evolved | Nodes at the end | Test error | Seconds |")
    print("|---" * 6 + "|")
    for problem in ("french", "quartic", "diabetes"):
        runs = np.array([[_run(problem, seed, k) for k in INTERVALS] for seed in range(SEEDS)])
        for arm, every in enumerate(INTERVALS):
            cells = [f"{median:.4g}" for median in np.median(runs[:, arm], axis=0)]
            if every:
                tests = stats.wilcoxon(runs[:, arm], runs[:, 0]).pvalue
                cells = [f"{cell} ({p:.2g})" for cell, p in zip(cells, tests, strict=True)]
            print(f"| {problem} | {every or 'never'} | {' | '.join(cells)} |", flush=True)
