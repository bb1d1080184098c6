"""Simulations of what `refine` claims: the error rate of `strict`, and the standard errors."""

from collections.abc import Callable

import numpy as np

from benchmarks.corpus import notation_for
from benchmarks.laws import predictions
from benchmarks.printing import print_header, print_row
from permprune_core.backend.steps import Backend
from permprune_core.calls import Job
from permprune_core.calls.refining import refine
from permprune_core.calls.results import Result
from permprune_core.refining.options import RefineOptions
from permprune_core.trees.arrays import Floats
from permprune_core.trees.losses import Loss
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_native import native_backend

NAMES = ("u", "v")
Rng = np.random.Generator
_EXTRA_LOSS = 0.055  # of dropping the small term, which is just past the default margin

# The small term's shape, with a variance of 1 for v uniform in [0, 1], and the noise.
_CASES: dict[str, tuple[str, Callable[[Rng, int], Floats]]] = {
    "Normal noise": ("3.4641 * (v - 0.5)", lambda rng, n: rng.normal(size=n)),
    "Heavy-tailed noise (t with 3 degrees)": (
        "3.4641 * (v - 0.5)",
        lambda rng, n: rng.standard_t(3, n) / 3**0.5,
    ),
    "A term that acts on 1% of the rows": ("10.05 * (v > 0.99)", lambda rng, n: rng.normal(size=n)),
}


def refined(
    backend: Backend, tree: str, rows: list[Table], loss: Loss, strict: bool = False
) -> Result:
    """Refines one tree. `rows` are its validation table and its training table."""
    validation, training = rows
    job = Job(notation_for("infix", validation), [tree], validation, loss)
    return refine(backend, job, training, RefineOptions(strict=strict)).results[0]


def _rows(truth: str, count: int, rng: Rng, labelled: Callable[[Floats], Floats]) -> Table:
    X = rng.uniform(0, 1, (count, len(NAMES)))
    return Table(X, labelled(predictions("infix", truth, Table(X, names=NAMES))), names=NAMES)


def false_choices(backend: Backend, case: str, rows: int, strict: bool, runs: int) -> float:
    """Returns the share of runs that choose a tree past the margin.

    The submitted tree is the truth, so a choice's true loss is 1 plus their distance.
    """
    (term, noise), rng = _CASES[case], np.random.default_rng(0)
    truth = f"5 * u + 2 + {_EXTRA_LOSS**0.5} * {term}"
    many, false = _rows(truth, 20_000, rng, lambda y: y), 0
    for _ in range(runs):
        sets = [_rows(truth, n, rng, lambda y: y + noise(rng, len(y))) for n in (rows, 100)]
        chosen = refined(backend, truth, sets, "squared", strict)["tree"]
        gaps = predictions("infix", chosen, many) - np.asarray(many.y)
        false += bool(np.mean(np.square(gaps)) > Options.margin)
    return false / runs


def coverage(backend: Backend, loss: Loss, runs: int) -> tuple[float, int]:
    """Returns the share of true constants within two errors, and how many were counted."""
    rng, covered = np.random.default_rng(1), []
    noisy: dict[Loss, Callable[[Floats], Floats]] = {
        "squared": lambda y: y + rng.normal(0, 0.2, len(y)),
        "absolute": lambda y: y + rng.laplace(0, 0.2, len(y)),
        "log": lambda y: np.where(y + rng.logistic(size=len(y)) > 0, 1.0, 0.0),
    }
    for _ in range(runs):
        form = "{} * u - {} * v" if loss == "log" else "{} * u - {} * exp({} * v)"
        true = rng.uniform((7, 3, 1.5), (12, 6, 2.5))[: form.count("{}")]  # the largest first
        sets = [_rows(form.format(*true), 300, rng, noisy[loss]) for _ in range(2)]
        result = refined(backend, form.format(*1.2 * true), sets, loss)
        found = sorted(
            ((abs(c["value"]), c["standard_error"] or 0.0) for c in result["constants"]),
            reverse=True,
        )
        if len(found) == len(true):
            values, errors = np.transpose(found)
            readings = (
                predictions("infix", text, sets[0])
                for text in (result["tree"], form.format(*values))
            )
            if np.allclose(next(readings), next(readings)):  # the form is the true one
                covered += list(np.abs(values - true) <= 2 * errors)
    return float(np.mean(covered)), len(covered)


def report(runs: int = 200) -> None:
    backend = native_backend()
    print(f"How often a tree past the margin is chosen, in {runs} runs.")
    print_header("Case", "50 validation rows: `strict`, default", "500 rows: `strict`, default")
    for case in _CASES:
        cells = []
        for rows in (50, 500):
            strict, default = (false_choices(backend, case, rows, s, runs) for s in (True, False))
            cells.append(f"{strict:.1%}, {default:.1%}")
        print_row(case, *cells)
    print_header("Loss", "Constants", "Within two standard errors")
    for loss in ("squared", "absolute", "log"):
        share, count = coverage(backend, loss, runs)
        print_row(loss, count, f"{share:.1%}")
