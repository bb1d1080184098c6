"""Whether pruning during a run pays in the GP job."""

import time
import warnings
from typing import Any

import numpy as np
from scipy import stats
from sklearn.datasets import load_diabetes

from benchmarks.printing import print_header, print_row
from permprune_jobs import run_gp, sample_function
from permprune_jobs._inputs import Pair

SEEDS = 30


def _diabetes(seed: int) -> list[Pair]:
    X, y = load_diabetes(return_X_y=True, scaled=False)
    order = np.random.default_rng(seed).permutation(len(y))
    return [(X[part], y[part]) for part in np.split(order, [266, 354])]


def job_run(problem: Any, seed: int, prunes: bool) -> list[float]:
    """Returns the final tree's nodes, its test error, and the seconds."""
    is_table = problem == "diabetes"
    rows = _diabetes(seed) if is_table else sample_function(problem, seed)
    settings: dict[str, Any] = {"prune_every": 10 if prunes else None, "standardise": is_table}
    start = time.perf_counter()
    result = run_gp(*rows, seed=seed, **settings)
    error = np.inf if result.test_loss is None else result.test_loss
    return [result.nodes_after or np.inf, error, time.perf_counter() - start]


def report() -> None:
    warnings.simplefilter("ignore")
    print("Medians without and with pruning. In brackets, Wilcoxon's paired two-sided p.")
    print_header("The GP job", "Nodes", "Test error", "Seconds")
    for problem in ("french", "quartic", "diabetes"):
        pairs = [[job_run(problem, seed, own) for own in (False, True)] for seed in range(SEEDS)]
        plain, pruned = np.swapaxes(pairs, 0, 1)
        figures = np.median(plain, 0), np.median(pruned, 0), stats.wilcoxon(pruned, plain).pvalue
        cells = (f"{a:.4g} to {b:.4g} ({p:.1g})" for a, b, p in zip(*figures, strict=True))
        print_row(problem, *cells)
