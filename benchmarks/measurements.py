"""Simulations of real measurements: rows that depend on each other, and one small table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import permprune
from benchmarks.fresh import LAWS, NOISE, operon_tree
from benchmarks.laws import LawModel, columns_in, sample_law
from benchmarks.printing import print_header, print_row
from benchmarks.refine import score
from permprune_core.trees.arrays import Floats, Ints
from permprune_native import native_backend

Rng = np.random.Generator
GROUPS, GROUP_ROWS = 30, 30
_SMALL_TERM = 0.055**0.5  # to drop it raises the true loss by 5.5%, just past the margin
TRUTH = f"5 * x0 + 2 + {_SMALL_TERM} * x1"


class GroupedRows(NamedTuple):
    X: Floats
    y: Floats
    groups: Ints


def by_group(rng: Rng) -> Floats:
    """Draws noise with a variance of 1, half of which is shared within a group."""
    shared = rng.normal(size=GROUPS).repeat(GROUP_ROWS)
    return (shared + rng.normal(size=len(shared))) / 2**0.5


def serial(rng: Rng, rows: int = GROUPS * GROUP_ROWS) -> Floats:
    """Draws noise with a variance of 1, whose neighbours have a correlation of 0.8."""
    series = rng.normal(size=rows)
    for row in range(1, len(series)):
        series[row] = 0.8 * series[row - 1] + 0.6 * series[row]
    return series


def dependent_rows(draw: Callable[[Rng], Floats], rng: Rng) -> GroupedRows:
    """Returns rows whose noise and whose small term's variable both come from `draw`."""
    v, noise = draw(rng), draw(rng)
    X = np.column_stack([rng.uniform(0, 1, len(v)), v])
    return GroupedRows(
        X, 5 * X[:, 0] + 2 + _SMALL_TERM * v + noise, np.arange(len(v)) // GROUP_ROWS
    )


def is_past_the_margin(result: permprune.PruneResult | permprune.RefineResult) -> bool:
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(0, 1, 20_000), rng.normal(size=20_000)])
    return bool(np.square(result.predict(X) - X @ [5, _SMALL_TERM] - 2).mean() > 0.05)


def covered(rows: GroupedRows, groups: Ints | None) -> Floats:
    """Returns whether each true constant is within two standard errors."""
    [fit] = permprune.fit(TRUTH, rows.X, rows.y, groups=groups)
    values, errors = np.array([(p.value, p.standard_error) for p in fit.parameters], float).T
    return np.asarray(np.abs(values - [5, 2, _SMALL_TERM]) <= 2 * errors, dtype=float)


def _dependence(draw: Callable[[Rng], Floats], grouped: bool, runs: int) -> list[str]:
    rng, pruned, refined, hits = np.random.default_rng(0), [], [], []
    for run in range(runs):
        rows = dependent_rows(draw, rng)
        options: dict[str, Any] = {"dialect": "infix", "groups": rows.groups if grouped else None}
        pruned += permprune.prune(TRUTH, rows.X, rows.y, **options)
        if run < runs // 2:
            refined += permprune.refine(TRUTH, rows.X, rows.y, **options)
        hits.append(covered(rows, options["groups"]))
    false = (np.mean(list(map(is_past_the_margin, each))) for each in (pruned, refined))
    return [f"{share:.1%}" for share in (*false, np.mean(hits, axis=0).min())]


def _operon_on_100_rows(trained: int) -> list[str]:
    """Returns the scores when Operon trains on so many of the rows, and any others validate."""
    models, results = [], []
    for run, (name, law) in enumerate([*LAWS.items()] * 3):
        columns = columns_in(law)
        sample = sample_law(law, columns, 2000 + run, NOISE)
        X, y = sample.validation.X, np.asarray(sample.validation.y)
        tree = operon_tree(X[:trained], y[:trained], run, run, columns)
        options: dict[str, Any] = {"dialect": "operon", "columns": columns, "training": "same"}
        if trained < len(y):
            X, y, options["training"] = X[trained:], y[trained:], (X[:trained], y[:trained])
        results += permprune.refine(tree, X, y, **options)
        nodes = permprune.evaluate(law, X, dialect="infix", columns=columns)[0].nodes or 0
        own: dict[str, Any] = {"law": law, "law_nodes": nodes, "sample": sample}
        models.append(LawModel(name, "operon", tree, sample.validation, sample.test, **own))
    cells = []
    for points in (
        [next(p for p in each.front if p.tree == each.tree) for each in results],
        [each.front[each.suggested or 0] for each in results],
    ):
        trees, sizes = [each.tree for each in points], [each.nodes for each in points]
        found = score(native_backend(), models, "squared", trees, sizes)
        cells.append(f"{found.laws:.0%}, {found.harm:.1%}")
    return cells


def report_series(runs: int = 400) -> None:
    print_header("Rows", "`groups`", "`prune`", "`refine`", "Within two errors")
    for rows in (60, 500):
        print_row(
            f"A series of {rows}", False, *_dependence(partial(serial, rows=rows), False, runs)
        )


def report(runs: int = 400) -> None:
    report_series(runs)
    for grouped in (False, True):
        print_row("In groups", grouped, *_dependence(by_group, grouped, runs))
    print_header("Operon trains on", "Chosen: law, harm", "Suggested: law, harm")
    for trained in (75, 100):
        print_row(f"{trained} rows", *_operon_on_100_rows(trained))
