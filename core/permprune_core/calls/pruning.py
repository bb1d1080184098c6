"""`prune`, from the request's trees to its results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.backend.ledger import Verdict
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import (
    Job,
    cohorts_of,
    on_holdout,
    other_forms,
    read,
    with_first_index_checked,
)
from permprune_core.calls.measurements import (
    Notices,
    about_tables,
    chi_squared,
    constant_counts,
)
from permprune_core.calls.results import Result
from permprune_core.fitting.refit import ScaleFree, refit
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.engine import Pruned, evaluate_cohort, gather, prune_cohort
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.pruning.notices import about_power, about_results, about_scaling
from permprune_core.trees.arrays import Ints, Records, finite_lists
from permprune_core.trees.edits import NO_SOURCE
from permprune_core.trees.options import Options, Rule
from permprune_core.trees.progress import checkpoint, without_collection, without_progress
from permprune_core.trees.scaling import scalings_of, without_scaling
from permprune_core.trees.table import Table, ranges_of
from permprune_core.trees.tree import Batch, Tree


@dataclass(frozen=True)
class Pruning:
    results: list[Result]
    cohorts: list[tuple[Cohort, Batch]]  # each with its pruned trees

    def trees(self, number: int) -> tuple[Tree, Tree]:
        """Returns a tree before and after its pruning."""
        cohort, pruned, position = self._places[number]
        return cohort.tree(cohort.batch, position), cohort.tree(pruned, position)

    @cached_property
    def _places(self) -> dict[int, tuple[Cohort, Batch, int]]:
        return {
            number: (cohort, pruned, position)
            for cohort, pruned in self.cohorts
            for position, number in enumerate(cohort.numbers)
        }


def prune(backend: Backend, job: Job, options: Options) -> Pruning:
    forest = read(backend, job)
    unread = len(forest.errors)
    if job.table.target is not None:
        forest = with_first_index_checked(backend, job, forest, options.rule == "identical")
    checkpoint(len(forest.errors) - unread)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    cohorts, done = list(cohorts_of(forest, job.notation.scope, job.loss)), []
    job.meter.on_path_steps(sum(cohort.path_steps(backend, options) for cohort in cohorts))
    for cohort in cohorts:
        is_scaled = options.linear_scaling and isinstance(cohort, FormulaCohort)
        group_options = replace(options, loss=cohort.loss, linear_scaling=is_scaled)
        table = cohort.coded(job.table).without_weightless_rows()
        notices: Notices = []
        if table.y is None:
            judged, pruned = cohort, without_dead_code(backend, job, cohort, table)
            returned = pruned
        elif is_scaled:
            judged, pruned = _pruned_as_scaled(backend, job, cohort, table, group_options)
            returned = replace(pruned, trees=without_scaling(pruned.trees))
        else:
            pruned, notices = _pruned_as_they_stand(backend, job, cohort, table, group_options)
            judged, returned = cohort, pruned
        columns: dict[str, Sequence[Any]] = {}
        if not job.only_edits:
            columns, more = _evidence(backend, job, judged, table, pruned, group_options)
            columns["tree"] = written(backend, job, cohort, returned.trees, returned.edits["id"])
            columns["warnings"] = report.warnings(cohort, forest.notices, [*notices, *more])
        with without_collection():
            records = report.records(**_edit_fields(cohort, returned, group_options), **columns)
        results.update(zip(cohort.numbers, records, strict=True))
        done.append((cohort, returned.trees))
    return Pruning([results[number] for number in range(len(results))], done)


def without_dead_code(backend: Backend, job: Job, cohort: Cohort, table: Table) -> Pruned:
    """Makes the edits that change no output. They need no targets, but the losses are then NaN."""
    options, table = Options(rule="identical", loss=cohort.loss), table.without_weightless_rows()
    if table.y is not None:
        return prune_cohort(backend, cohort, table, options, job.meter)
    stand_ins, unknown = replace(table, y=np.zeros(len(table))), np.full(len(cohort.batch), np.nan)
    if isinstance(cohort, FormulaCohort):
        cohort, options = replace(cohort, loss="squared"), replace(options, loss="squared")
    pruned = prune_cohort(backend, cohort, stand_ins, options, job.meter)
    return replace(pruned, loss_before=unknown, loss_after=unknown)


def _pruned_as_they_stand(
    backend: Backend, job: Job, cohort: Cohort, table: Table, options: Options
) -> tuple[Pruned, Notices]:
    """Prunes the trees, but makes only identical edits where others would spoil a scaled fit."""
    pruned = prune_cohort(backend, cohort, table, options, job.meter)
    if options.rule != "noninferior" or not isinstance(cohort, FormulaCohort):
        return pruned, []
    scale_free = ScaleFree.of(backend, table, options, cohort.batch, pruned.loss_before)
    if (is_spoilt := scale_free.are_spoilt(pruned.trees)).any():
        spoilt = cohort.take(np.flatnonzero(is_spoilt))
        identical = replace(options, rule="identical")
        with without_progress():
            again = prune_cohort(backend, spoilt, table, identical, job.meter)
        places = np.arange(len(is_spoilt))
        places[is_spoilt] = len(places) + spoilt.batch.ids
        pruned = gather([pruned, again], places)
    return pruned, list(about_scaling(scale_free.losses, is_spoilt))


def _pruned_as_scaled(
    backend: Backend, job: Job, cohort: Cohort, table: Table, options: Options
) -> tuple[Cohort, Pruned]:
    """Returns the trees inside their scalings, before and after. Each has the best for itself."""
    before = refit(backend, table, cohort.loss, cohort.batch, 0, scaled=True)
    scaled = replace(cohort, batch=before)
    pruned = prune_cohort(backend, scaled, table, options, job.meter)
    trees = without_scaling(pruned.trees)
    after = refit(backend, table, cohort.loss, trees, 0, scaled=True)
    losses, _ = evaluate_cohort(backend, replace(cohort, batch=after), table, False)
    return scaled, replace(pruned, trees=after, loss_after=losses)


def _evidence(
    backend: Backend, job: Job, cohort: Cohort, table: Table, pruned: Pruned, options: Options
) -> tuple[dict[str, Sequence[Any]], Notices]:
    """Returns the fields and the warnings that tell of the trees as they were judged."""
    forms = other_forms(backend, job, cohort, pruned.trees, ranges_of(table) if job.outputs else {})
    if table.y is None:
        return {"outputs": forms}, []
    notices = [
        *cohort.notices(table, options),
        *cohort.findings(backend, table, pruned.loss_before, options),
        *about_results(pruned.loss_after, table, "validation", cohort.loss),
        *cohort.unjudged_terms(table, pruned.trees, options),
        *about_power(pruned.largest_family, table, options),
        *about_tables({"validation": table} | job.held_out, cohort.loss, len(cohort.batch)),
    ]
    fitted = constant_counts(pruned.trees) if job.is_one_table else 2 * options.linear_scaling
    columns, more = chi_squared(backend, cohort, pruned.trees, [table], fitted)
    notices += more
    columns["outputs"] = forms
    if options.linear_scaling:
        columns["scaling_before"] = scalings_of(cohort.batch)
        columns["scaling"] = scalings_of(pruned.trees)
    if job.holdout is not None:
        columns["holdout"], more = on_holdout(
            backend, job.holdout, {"validation": table}, cohort, pruned.trees, options
        )
        notices += more
        job.meter.tests += len(cohort.batch)
    return columns, notices


def written(backend: Backend, job: Job, cohort: Cohort, batch: Batch, changed: Ints) -> list[Any]:
    """Writes the cohort's new trees. Text comes back as it was sent, unless it has `changed`."""
    trees = [job.sources[number] for number in cohort.numbers]
    is_new = np.array([not isinstance(source, str) for source in trees])
    is_new[changed] = True
    if positions := np.flatnonzero(is_new).tolist():
        sources = [trees[position] for position in positions]
        new = cohort.written(backend, job.notation, batch.select(is_new), sources)
        for position, tree in zip(positions, new, strict=True):
            trees[position] = tree
    return trees


def edits_of(cohort: Cohort, pruned: Pruned, rule: Rule) -> list[list[Result]]:
    """Returns each tree's edits, as a result lists them."""
    entries, names = pruned.edits, np.array(["reduced-error", "identical", rule], dtype=object)
    evidence = names[np.where(np.isnan(entries["p"]), entries["identical"], 2)]
    return _changes(cohort, entries, evidence=evidence.tolist())


def _edit_fields(cohort: Cohort, pruned: Pruned, options: Options) -> dict[str, Sequence[Any]]:
    """Returns the fields that tell of the edits, each with its value for every tree."""
    edits = edits_of(cohort, pruned, options.rule)
    proposals: Sequence[list[Result] | None] = [None] * len(edits)
    if options.explain:
        entries = pruned.proposals
        verdicts = np.array([verdict.name.lower() for verdict in Verdict])[entries["verdict"]]
        rounds = entries["round"].tolist()
        proposals = _changes(cohort, entries, round=rounds, decision=verdicts.tolist())
    return {
        "status": ["pruned" if own else "unchanged" for own in edits],
        "nodes_before": cohort.batch.lengths.tolist(),
        "nodes_after": pruned.trees.lengths.tolist(),
        "loss_before": finite_lists(pruned.loss_before),
        "loss_after": finite_lists(pruned.loss_after),
        "edits": edits,
        "proposals": proposals,
    }


def _changes(cohort: Cohort, entries: Records, **more: Iterable[Any]) -> list[list[Result]]:
    """Returns each tree's entries. There may be very many, so they are made in one plain loop."""
    fields = (entries[name].tolist() for name in ("id", "node", "source", "value", "removed"))
    changes: list[Result] = [
        {
            "node": node,
            "kind": "constant" if source == NO_SOURCE else "hoist",
            "source": None if source == NO_SOURCE else source,
            "value": cohort.constant(position, node, value) if source == NO_SOURCE else None,
            "removed": removed,
            "p": p,
            "q": q,
        }
        for position, node, source, value, removed, p, q in zip(
            *fields, finite_lists(entries["p"]), finite_lists(entries["q"]), strict=True
        )
    ]
    for name, values in more.items():
        for change, value in zip(changes, values, strict=True):
            change[name] = value
    ends = np.searchsorted(entries["id"], np.arange(len(cohort.batch) + 1)).tolist()
    return [changes[first:stop] for first, stop in pairwise(ends)]
