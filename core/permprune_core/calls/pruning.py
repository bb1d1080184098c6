"""`prune`, from the request's trees to its results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, groups_of, on_holdout, other_forms, read
from permprune_core.calls.measurements import (
    about_neighbours,
    about_tables,
    chi_squared,
    constant_counts,
)
from permprune_core.calls.results import Result
from permprune_core.pruning.cautions import (
    about_power,
    about_results,
)
from permprune_core.pruning.engine import (
    Pruned,
    prune_group,
)
from permprune_core.pruning.group import Group
from permprune_core.trees.options import Options
from permprune_core.trees.table import ranges_of
from permprune_core.trees.tree import Batch, Tree
from permprune_core.trees.work import Work, without_collection


@dataclass(frozen=True)
class Pruning:
    results: list[Result]
    groups: list[tuple[Group, Batch]]  # each with its pruned trees

    def trees(self, number: int) -> tuple[Tree, Tree]:
        """Before and after."""
        group, pruned, position = self._places[number]
        return group.tree(group.batch, position), group.tree(pruned, position)

    @cached_property
    def _places(self) -> dict[int, tuple[Group, Batch, int]]:
        return {
            number: (group, pruned, position)
            for group, pruned in self.groups
            for position, number in enumerate(group.numbers)
        }


def prune(backend: Backend, job: Job, options: Options) -> Work[Pruning]:
    forest = yield from read(backend, job)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    groups, done = list(groups_of(forest, job.notation.scope, job.loss)), []
    job.meter.on_path_steps(sum(group.path_steps(backend, options) for group in groups))
    for group in groups:
        settings = replace(options, loss=group.loss)
        table = group.coded(job.table).without_weightless_rows()
        pruned = yield from prune_group(backend, group, table, settings, job.meter)
        cautions = [
            *group.cautions(table, settings),
            *(yield from group.findings(backend, table, pruned.loss_before, settings)),
            *about_results(pruned.loss_after, table, "validation", group.loss),
            *group.unjudged_terms(table, pruned.trees, settings),
            *about_power(pruned.largest_family, table, settings),
            *about_neighbours(pruned.serial_correlations, table),
            *about_tables({"validation": table} | job.held_out, group.loss, len(group.batch)),
        ]
        ranges = ranges_of(table) if job.outputs else {}
        columns: dict[str, Sequence[Any]] = {
            "tree": (yield from _written(backend, job, group, pruned)),
            "outputs": (yield from other_forms(backend, job, group, pruned.trees, ranges)),
        }
        fitted = constant_counts(pruned.trees) if job.is_one_table else 0
        figures, more = yield from chi_squared(backend, group, pruned.trees, [table], fitted)
        columns, cautions = columns | figures, cautions + more
        if job.holdout is not None:
            checking = on_holdout(
                backend, job.holdout, {"validation": table}, group, pruned.trees, settings
            )
            columns["holdout"], more = yield from checking
            cautions += more
            job.meter.tests += len(group.batch)
        columns["warnings"] = report.warnings(group, forest.doubts, cautions)
        with without_collection():
            records = report.records(**report.of_pruning(group, pruned, settings), **columns)
        results.update(zip(group.numbers, records, strict=True))
        done.append((group, pruned.trees))
    return Pruning([results[number] for number in range(len(results))], done)


def _written(backend: Backend, job: Job, group: Group, pruned: Pruned) -> Work[list[Any]]:
    """Text that no edit touched comes back as it was sent."""
    trees = [job.sources[number] for number in group.numbers]
    is_new = np.array([not isinstance(source, str) for source in trees])
    is_new[pruned.edits["id"]] = True
    if positions := np.flatnonzero(is_new).tolist():
        sources = [trees[position] for position in positions]
        new = yield from group.written(backend, job.notation, pruned.trees.select(is_new), sources)
        for position, tree in zip(positions, new, strict=True):
            trees[position] = tree
    return trees
