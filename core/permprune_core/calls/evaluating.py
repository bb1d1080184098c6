"""`evaluate` and `compare`, and the predictions and scores of trees that are already read."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import permprune_core.calls.results as report
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, Suitability, cohorts_of, other_forms, read
from permprune_core.calls.measurements import chi_squared, with_scalings_told
from permprune_core.calls.pruning import edits_of, without_dead_code, written
from permprune_core.calls.results import Result
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.fitting.refit import refit
from permprune_core.pruning.decisions.cohort import DecisionCohort
from permprune_core.pruning.engine import compare_losses, evaluate_cohort
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats, Ints, even_tiles, finite_lists, offsets_of
from permprune_core.trees.decision_tree import classes_of
from permprune_core.trees.forest import Forest
from permprune_core.trees.labels import Cells
from permprune_core.trees.losses import CLASS_LOSSES, Loss, sigmoid
from permprune_core.trees.options import Options
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.scaling import without_scaling
from permprune_core.trees.table import Table, best_constant_loss
from permprune_core.trees.tree import Batch, Tree, are_constants

_CELLS_PER_PAUSE = 2**18


def evaluate(
    backend: Backend,
    job: Job,
    predictions: bool = False,
    leaf_counts: bool = False,
    fit_steps: int = 0,
    linear_scaling: bool = False,
    remove_dead_code: bool = False,
    return_trees: bool = False,
) -> list[Result]:
    """Returns each tree's size and loss, and whatever else is asked for."""
    forest = read(backend, job)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    for cohort in cohorts_of(forest, job.notation.scope, job.loss, by_classes=leaf_counts):
        table, count = cohort.coded(job.table), len(cohort.batch)
        columns: dict[str, Any] = {"status": ["ok"] * count}
        submitted, changed = cohort, np.arange(count * bool(fit_steps))
        if remove_dead_code and isinstance(cohort, FormulaCohort):
            job.meter.on_path_steps(cohort.path_steps(backend, Options(rule="identical")))
            pruned = without_dead_code(backend, job, cohort, table)
            columns["edits"] = edits_of(cohort, pruned, "identical")
            cohort, changed = (
                replace(cohort, batch=pruned.trees),
                np.union1d(changed, pruned.edits["id"]),
            )
        trees = cohort.batch
        columns |= dict.fromkeys(("constants", "predictions", "leaf_counts"), (None,) * count)
        fitted: Ints | int = 0
        excesses: list[float] = []
        if isinstance(cohort, FormulaCohort) and (fit_steps or linear_scaling):
            batch = refit(backend, table, cohort.loss, cohort.batch, fit_steps, linear_scaling)
            cohort, columns["constants"] = replace(cohort, batch=batch), _constants(batch)
            trees = without_scaling(batch) if linear_scaling else batch
            if table.sigma is not None or table.groups is not None:
                fitted, columns["standard_errors"], excesses = _errors(
                    backend, cohort, table, bool(fit_steps)
                )
        columns["nodes"] = trees.lengths.tolist()
        if return_trees:
            columns["tree"] = written(backend, job, submitted, trees, changed)
        measured = [table] if table.y is not None else []
        figures, notices = chi_squared(backend, cohort, cohort.batch, measured, fitted)
        losses, outputs = evaluate_cohort(backend, cohort, table, predictions, True)
        if isinstance(cohort, DecisionCohort) and cohort.classes:
            if leaf_counts:
                columns["leaf_counts"] = cohort.leaf_counts(backend, table)
            if predictions and (voting := cohort.predicting()) is not cohort:
                _, outputs = evaluate_cohort(backend, voting, table, True)
        if predictions:
            predicted = columns["predictions"] = list[Any]()
            for tile in even_tiles(count, _CELLS_PER_PAUSE // len(table)):
                predicted += map(cohort.predictions, range(tile.start, tile.stop), outputs[tile])
                checkpoint()
        columns["outputs"] = other_forms(backend, job, cohort, cohort.batch, {})
        columns["warnings"] = report.warnings(
            cohort, forest.notices, with_scalings_told(notices, excesses, table)
        )
        records = report.records(loss=finite_lists(losses), **columns, **figures)
        results.update(zip(cohort.numbers, records, strict=True))
    return [results[number] for number in range(len(results))]


def predictions(backend: Backend, scope: Scope, tree: Tree, table: Table) -> NDArray[Any]:
    """Returns one tree's values, finite or not, or its classes."""
    table, forest = replace(table, y=None, labels=None), Forest.of({0: tree}, scope.labels)
    for error in Suitability(table, "data", None).errors(forest).values():
        raise error
    [cohort] = cohorts_of(forest, scope, None)
    _, [outputs] = evaluate_cohort(backend, cohort, cohort.coded(table), True)
    if classes := classes_of(tree):
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        return np.array(cohort.predictions(0, outputs), dtype=object if is_mixed else None)
    return outputs


class TableScores(NamedTuple):
    """How some variants of one tree do on one table. A figure that is not finite is None."""

    name: str  # validation, training or holdout
    rows: int
    losses: list[float | None]
    constant_loss: float  # the least that a constant could have
    measure: str  # R² or accuracy
    measured: list[float | None]


def score_trees(
    backend: Backend, scope: Scope, trees: list[Tree], name: str, table: Table, loss: Loss | None
) -> TableScores:
    forest = Forest.of(dict(enumerate(trees)), scope.labels)
    has_classes = (loss in CLASS_LOSSES and table.is_binary) or classes_of(trees[0]) is not None
    [own] = cohorts_of(forest, scope, loss)
    [plain] = cohorts_of(forest, scope, "zero-one" if has_classes else "squared")
    rows = own.coded(table).without_weightless_rows()
    has_proportions = loss in CLASS_LOSSES and not has_classes
    losses, logits = evaluate_cohort(backend, own, rows, has_proportions)
    with np.errstate(all="ignore"):
        if has_proportions:
            errors = (
                np.square(sigmoid(logits) - np.asarray(rows.y)) @ rows.unit_weights() / len(rows)
            )
        else:
            errors = (
                losses
                if plain.loss == own.loss
                else evaluate_cohort(backend, plain, rows, False)[0]
            )
        measured = 1 - (errors if has_classes else errors / best_constant_loss(rows, "squared"))
    measure = "accuracy" if has_classes else "R²"
    if table.weight is not None:
        measure = f"weighted {measure}"
    least, listed = best_constant_loss(rows, own.loss), finite_lists(losses)
    return TableScores(name, len(table), listed, least, measure, finite_lists(measured))


def _constants(batch: Batch) -> list[list[Any]]:
    """Returns each tree's constants, in the order written."""
    is_constant = are_constants(batch.nodes)
    values = finite_lists(batch.nodes["value"][is_constant])
    ends = offsets_of(is_constant)[batch.offsets].tolist()
    return [values[first:stop] for first, stop in pairwise(ends)]


def _errors(
    backend: Backend, cohort: FormulaCohort, table: Table, fits_all: bool
) -> tuple[Ints, list[list[Any]], list[float]]:
    """Returns how many of each tree's constants were fitted, their errors, and its `Fit.excess`.

    Unless it `fits_all`, those are the offset and the factor, which come first.
    """
    batch, table = cohort.batch, table.without_weightless_rows()
    is_held = (np.arange(len(batch.nodes)) - batch.offsets[batch.tree] >= 2) & (not fits_all)
    problem = problem_of(batch, is_held)
    errors, excesses = [], []
    for fit in fits_of(backend, table, cohort.loss, problem, is_rounded=True):
        errors.append(finite_lists(fit.constant_errors()))
        excesses.append(fit.excess)
    return problem.counts, errors, excesses


def compare(
    backend: Backend,
    reference: Floats,
    candidates: Floats,
    options: Options,
    groups: Cells | Floats | None = None,
) -> list[Result]:
    """Tests each candidate's losses on the rows against the reference's."""
    p, q = compare_losses(backend, reference, candidates, options, groups)
    return report.records(p=p.tolist(), q=q.tolist(), accepted=(q <= options.alpha).tolist())
