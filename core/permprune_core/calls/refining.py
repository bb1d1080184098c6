"""`refine`, from the request's trees to its results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.vocabulary import built_in_arithmetic
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, on_holdout, other_forms, read
from permprune_core.calls.measurements import (
    Cautions,
    about_neighbours,
    about_tables,
    chi_squared,
    constant_counts,
)
from permprune_core.calls.results import Result
from permprune_core.calls.shifted import with_first_index_checked
from permprune_core.calls.suitability import Suitability
from permprune_core.fitting.covariance import Covariance
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.refit import refitted
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.pruning.group import Group
from permprune_core.refining.cautions import about_fronts
from permprune_core.refining.constants import constants_of
from permprune_core.refining.front import Entry, Front
from permprune_core.refining.importance import columns_of, importances
from permprune_core.refining.settings import Settings
from permprune_core.refining.steps import fronts
from permprune_core.refining.task import Task
from permprune_core.stats.residuals import serial_correlations
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Records, costed_tiles, finite_lists
from permprune_core.trees.errors import TreeError
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.scaling import inside_scaling, scalings_of, without_scaling
from permprune_core.trees.table import Table
from permprune_core.trees.tree import ABSENT, NUMBER, Batch, Tree

_NODES_AT_A_TIME, _LEAST_NODES = 2048, 64  # a smaller tree counts as that
_NOT_A_FORMULA = TreeError(
    "not_a_formula", "A decision tree has no formula to refine. Use `prune` to make it smaller."
)


@dataclass(frozen=True)
class Refining:
    results: list[Result]
    by_number: dict[int, tuple[Tree, Tree, list[Tree]]]

    def trees(self, number: int) -> tuple[Tree, Tree, list[Tree]]:
        """Before, after, and the front."""
        return self.by_number[number]


def refine(
    backend: Backend,
    job: Job,
    training: Table | None,
    options: Options,
    settings: Settings,
    offered: Sequence[Head] | None = None,
) -> Refining:
    """`offered` are the operators that a model's library has, in place of the dialect's own."""
    scope, forest = job.notation.scope, read(backend, job)
    unread = len(forest.errors)
    forest = forest.failing(dict.fromkeys(forest.decision_trees, _NOT_A_FORMULA))
    if not settings.is_from_table:
        forest = with_first_index_checked(backend, job, forest, settings.fit == "none")
    if training is not None:
        forest = forest.failing(Suitability(training, "training", job.loss).errors(forest))
        training = training.without_weightless_rows()
    checkpoint(len(forest.errors) - unread)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}

    options = replace(options, loss=job.loss or "squared")
    offered = built_in_arithmetic(scope) if offered is None else offered
    validation = job.table.without_weightless_rows()
    is_repeated = np.zeros(len(validation), dtype=np.bool_)
    if training and len(forest.formulas):
        is_repeated = repeated_rows(validation, training)
    task = Task(
        backend, validation, training, options, settings, offered, is_repeated, job.is_one_table
    )
    formulas, trees = replace(forest.formulas, own_functions=scope.own_functions), {}
    job.meter.on_path_steps(
        FormulaGroup([], formulas, options.loss, scope).path_steps(backend, options)
    )
    for own_task, batch in _by_training_rows(task, formulas):
        for tile in costed_tiles(np.maximum(batch.lengths, _LEAST_NODES), _NODES_AT_A_TIME):
            submitted = _as_judged(own_task, batch.tile(tile))
            group = FormulaGroup(batch.ids[tile].tolist(), submitted, options.loss, scope)
            found = fronts(own_task, group, job.meter)
            chosen = group.batch.holding([front.chosen.nodes for front in found])
            columns = _described(own_task, job, group, found, chosen)
            cautions = about_fronts(own_task, training, group, found, chosen)
            figures, more = _as_measurements(own_task, job, group, chosen, columns["constants"])
            columns, cautions = columns | figures, cautions + more
            if job.holdout is not None:
                columns["holdout"], more = on_holdout(
                    backend, job.holdout, task.tables, group, chosen, options
                )
                cautions += more
            columns["warnings"] = report.warnings(group, forest.doubts, cautions)
            results.update(zip(group.numbers, report.records(**columns), strict=True))
            for position, number in enumerate(group.numbers):
                own = [submitted.tree_at(position).nodes, found[position].chosen.nodes]
                own += [entry.nodes for entry in found[position].entries]
                before, after, *front = (Tree(_as_returned(task, n), chosen.labels) for n in own)
                trees[number] = before, after, front
            checkpoint(len(found))
    return Refining([results[number] for number in range(len(results))], trees)


def _as_judged(task: Task, batch: Batch) -> Batch:
    """Returns the submitted trees, inside their scalings if the request asks for those."""
    if not task.options.linear_scaling:
        return batch
    return refitted(task.backend, task.labelled, task.options.loss, batch, 0, True)


def _as_returned(task: Task, nodes: Records) -> Records:
    return inside_scaling(nodes) if task.options.linear_scaling else nodes


def _scalings(task: Task, batch: Batch) -> Sequence[Result | None]:
    return scalings_of(batch) if task.options.linear_scaling else [None] * len(batch)


def _by_training_rows(task: Task, formulas: Batch) -> list[tuple[Task, Batch]]:
    """Each tree is refined with those training rows on which it has a value, if there are any."""
    if task.training is None:
        return [(task, formulas)]
    training, positions = task.training, defaultdict[bytes, list[int]](list)
    for tile in costed_tiles(formulas.lengths, task.backend.vectors_per_tile(len(training))):
        outputs = task.outputs(formulas.tile(tile), training.X)
        for position, is_finite in enumerate(np.isfinite(outputs), tile.start):
            positions[(is_finite if is_finite.any() else ~is_finite).tobytes()].append(position)
    return [
        (
            replace(task, training=training.select(np.frombuffer(kept, np.bool_)), built={}),
            formulas.take(np.array(own)),
        )
        for kept, own in positions.items()
    ]


def _described(
    task: Task, job: Job, group: Group, found: list[Front], chosen: Batch
) -> dict[str, Sequence[Any]]:
    """Each field's value for every tree."""
    listed, points = [], []
    for position, front in enumerate(found):
        listed.append(_listed(task, job, group, position, front.entries))
        points.append(listed[-1][front.entries.index(front.chosen)])
    return {
        "status": [
            "unchanged"
            if _is_submitted(task, front.chosen, group.batch.tree_at(position))
            else "refined"
            for position, front in enumerate(found)
        ],
        "tree": [point["tree"] for point in points],
        "nodes_before": (group.batch.lengths - task.scaling_nodes).tolist(),
        "nodes_after": [point["nodes"] for point in points],
        "scaling_before": _scalings(task, group.batch),
        "scaling": [point["scaling"] for point in points],
        "loss_before": finite_lists(task.losses(group.batch, task.validation)),
        "loss_after": [point["loss"] for point in points],
        "outputs": [point["outputs"] for point in points],
        "front": listed,
        "suggested": [front.entries.index(front.suggested) for front in found],
        "constants": [point["constants"] for point in points],
        "variables": _variables(task, group, chosen),
        "uncertainty": _uncertainties(task, chosen),
    }


def _uncertainties(task: Task, chosen: Batch) -> list[Result | None]:
    found = []
    for position in range(len(chosen)):
        problem = problem_of(chosen.tile(slice(position, position + 1)))
        covariance = Covariance.of(task.backend, task.labelled, task.options.loss, problem)
        found.append(covariance.for_bands())
    return found


def _as_measurements(
    task: Task, job: Job, group: Group, chosen: Batch, constants: Sequence[list[Result]]
) -> tuple[dict[str, Sequence[Any]], Cautions]:
    fitted = np.array([sum(c["standard_error"] is not None for c in own) for own in constants])
    if task.is_one_table:  # whatever was not refitted here was fitted to these rows before
        fitted = np.where(fitted, fitted, constant_counts(chosen))
    tables = [task.unseen, *([task.training] if task.training else [])]
    figures, cautions = chi_squared(task.backend, group, chosen, tables, fitted)
    rows = task.backend.tests.load(max(task.tables.values(), key=len))
    outputs = task.backend.formulas.outputs(rows, chosen)
    correlations = serial_correlations(task.backend, rows, outputs, task.options)
    cautions += about_neighbours(correlations, rows.table)
    return figures, cautions + about_tables(task.tables | job.held_out, group.loss, len(chosen))


def _is_submitted(task: Task, entry: Entry, submitted: Tree) -> bool:
    ours, theirs = _as_returned(task, entry.nodes), _as_returned(task, submitted.nodes)
    fields = ["op", "arity", "column", "value"]
    return all(np.array_equal(ours[field], theirs[field], equal_nan=True) for field in fields)


def _listed(
    task: Task, job: Job, group: Group, position: int, entries: list[Entry]
) -> list[Result]:
    source, submitted = job.sources[group.numbers[position]], group.batch.tree_at(position)
    batch = group.batch.holding([with_whole_numbers_spelt(e.nodes, group.scope) for e in entries])
    returned = without_scaling(batch) if task.options.linear_scaling else batch
    texts = job.notation.write_all(returned, [source] * len(batch), task.backend.text)
    return report.records(
        tree=[
            source if isinstance(source, str) and _is_submitted(task, entry, submitted) else text
            for entry, text in zip(entries, texts, strict=True)
        ],
        nodes=returned.lengths.tolist(),
        scaling=_scalings(task, batch),
        loss=finite_lists(np.array([entry.loss for entry in entries])),
        p=[entry.p for entry in entries],
        q=[entry.q for entry in entries],
        accepted=[entry.accepted for entry in entries],
        stopped_by=[entry.stopped_by for entry in entries],
        outputs=other_forms(task.backend, job, group, batch, task.ranges),
        constants=constants_of(task, group.batch, position, entries),
    )


def with_whole_numbers_spelt(nodes: Records, scope: Scope) -> Records:
    """`r^2` for `r^2.0`, in the dialects to which that makes no difference."""
    nodes = nodes.copy()
    is_new = scope.labels.numbers_of(nodes) == ABSENT
    is_new &= (nodes["op"] == CONSTANT) & (nodes["type"] == NUMBER)
    for at in np.flatnonzero(is_new & scope.dialect.bare_whole_numbers).tolist():
        value = float(nodes["value"][at])
        if (text := repr(value).removesuffix(".0")) not in scope.columns:
            nodes["label"][at] = scope.labels.number(text, value)
    return nodes


def _variables(task: Task, group: Group, chosen: Batch) -> list[list[Result]]:
    found = []
    each_trees = importances(task.backend, task.validation, task.options, chosen)
    for position, rises in enumerate(each_trees):
        columns = columns_of(group.batch, position)
        found.append(
            report.records(
                name=[group.scope.variable_name(group.batch.tree_at(position), c) for c in columns],
                kept=[column in rises for column in columns],
                importance=finite_lists(np.array([rises.get(column, 0.0) for column in columns])),
                range=[
                    group.scope.unit(column).of_range(task.ranges[column])
                    if column in task.ranges
                    else None
                    for column in columns
                ],
            )
        )
    return found
