"""What a table alone gives when there is no curve to find."""

from typing import Any

import numpy as np
import pandas as pd

import permprune
from benchmarks.printing import print_header, print_row
from permprune import RefineResult

ROWS, RUNS, _NEW_ROWS = (10, 25, 100, 1000), 100, 2000


def _refined(X: pd.DataFrame, y: Any) -> RefineResult:
    return permprune.refine(None, X, y, backend="cpu")[0]


def trial(rows: int, seed: int) -> list[float]:
    """Returns what became of pure noise, and of a noisy line beside a category with no effect.

    The last two figures are the line's expected loss, and its loss on new rows.
    """
    rng, count = np.random.default_rng([rows, seed]), rows + _NEW_ROWS
    X = pd.DataFrame({"x": rng.uniform(1, 9, count), "kind": rng.choice(list("ab"), count)})
    noise, y = 5 + rng.normal(size=rows), 12 + 1.3 * X.x + rng.normal(size=count)
    flat, line = _refined(X[["x"]][:rows], noise), _refined(X[:rows], y[:rows])
    has_the_category = "kind" in str(line.tree)
    bend = np.diff(line.predict(pd.DataFrame({"x": [1, 5, 9], "kind": X.kind[0]})), 2)[0]
    is_the_line = "x" in str(line.tree).replace("exp", "") and abs(bend) < 1e-9
    on_new_rows = float(np.mean(np.square(line.predict(X[rows:]) - y[rows:])))
    figures = line.expected_loss or 0, on_new_rows
    return [flat.nodes_after == 1, is_the_line, has_the_category, *figures]


def report() -> None:
    titles = ("Noise gives the constant", "A line gives the line", "The idle category enters")
    print_header("Rows", *titles, "`expected_loss` over the true loss")
    for rows in ROWS:
        *shares, expected, true = np.mean([trial(rows, seed) for seed in range(RUNS)], axis=0)
        print_row(f"{rows:,}", *(f"{each:.0%}" for each in shares), f"{expected / true:.2f}")
