"""`refine`, from the request's trees to its results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.vocabulary import built_in_arithmetic
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job, on_holdout, other_forms, read
from permprune_core.calls.measurements import (
    about_neighbours,
    about_tables,
    chi_squared,
    constant_counts,
)
from permprune_core.calls.results import Result
from permprune_core.calls.shifted import with_first_index_checked
from permprune_core.calls.suitability import Suitability
from permprune_core.fitting.covariance import Covariance
from permprune_core.fitting.descent import exponents, problem_of
from permprune_core.fitting.linearised import standard_errors
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.pruning.group import Group
from permprune_core.refining.cautions import about_fronts
from permprune_core.refining.context import Context
from permprune_core.refining.front import Candidate, Front
from permprune_core.refining.importance import importances
from permprune_core.refining.options import RefineOptions
from permprune_core.refining.poles import columns_of
from permprune_core.refining.settings import Settings
from permprune_core.refining.steps import fronts
from permprune_core.searching.score import are_simple
from permprune_core.stats.residuals import serial_correlations
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats, Records, costed_tiles, finite_lists
from permprune_core.trees.errors import Doubt, TreeError
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Options
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.scaling import scalings_of, without_scaling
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
        """Returns the submitted tree, the chosen one, and those of the front."""
        return self.by_number[number]


def refine(
    backend: Backend,
    job: Job,
    training: Table | None,
    options: Options,
    settings: Settings | None = None,  # until every caller gives a `RefineOptions`
    offered: Sequence[Head] | None = None,
) -> Refining:
    """Refines the job's trees. `offered` are a library's operators, in place of the dialect's."""
    options = RefineOptions(**vars(options) | (vars(settings) if settings else {}))
    scope, forest = job.notation.scope, read(backend, job)
    unread = len(forest.errors)
    forest = forest.failing(dict.fromkeys(forest.decision_trees, _NOT_A_FORMULA))
    if not options.is_from_table:
        forest = with_first_index_checked(backend, job, forest, options.fit == "none")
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
    whole = Context(backend, validation, training, options, offered, is_repeated, job.is_one_table)
    formulas, trees = replace(forest.formulas, own_functions=scope.own_functions), {}
    everything = FormulaGroup([], formulas, options.loss, scope)
    job.meter.on_path_steps(everything.path_steps(backend, options))
    for context, batch in _by_training_rows(whole, formulas):
        for tile in costed_tiles(np.maximum(batch.lengths, _LEAST_NODES), _NODES_AT_A_TIME):
            submitted = context.with_scaling(batch.tile(tile))
            group = FormulaGroup(batch.ids[tile].tolist(), submitted, options.loss, scope)
            found = fronts(context, group, job.meter)
            records = _results(context, job, training, group, found, forest.doubts)
            results.update(zip(group.numbers, records, strict=True))
            for position, (number, front) in enumerate(zip(group.numbers, found, strict=True)):
                own = [each.nodes for each in (front.chosen, *front.candidates)]
                returned = map(context.without_scaling, [submitted.tree_at(position).nodes, *own])
                before, after, *others = (Tree(nodes, submitted.labels) for nodes in returned)
                trees[number] = before, after, others
            checkpoint(len(found))
    return Refining([results[number] for number in range(len(results))], trees)


def _by_training_rows(context: Context, formulas: Batch) -> Iterator[tuple[Context, Batch]]:
    """Groups the trees by the training rows on which they have a value, if there are any."""
    if context.training is None:
        yield context, formulas
        return
    training, positions = context.training, defaultdict[bytes, list[int]](list)
    for tile in costed_tiles(formulas.lengths, context.backend.vectors_per_tile(len(training))):
        outputs = context.outputs(formulas.tile(tile), training.X)
        for position, is_finite in enumerate(np.isfinite(outputs), tile.start):
            positions[(is_finite if is_finite.any() else ~is_finite).tobytes()].append(position)
    for kept, own in positions.items():
        rows = training.select(np.frombuffer(kept, np.bool_))
        yield replace(context, training=rows, built={}), formulas.take(np.array(own))


def _results(
    context: Context,
    job: Job,
    training: Table | None,
    group: Group,
    found: list[Front],
    doubts: Mapping[int, Sequence[Doubt]],
) -> list[Result]:
    """Returns the result for each of the group's trees, given their fronts."""
    backend, options, submitted = context.backend, context.options, group.batch
    chosen = submitted.holding([front.chosen.nodes for front in found])
    listed = [_points(context, job, group, at, front) for at, front in enumerate(found)]
    points = [own[f.candidates.index(f.chosen)] for own, f in zip(listed, found, strict=True)]
    is_same = [_is_submitted(context, f.chosen, submitted, at) for at, f in enumerate(found)]
    fields: dict[str, Sequence[Any]] = {
        "status": ["unchanged" if same else "refined" for same in is_same],
        "nodes_before": (submitted.lengths - context.scaling_nodes).tolist(),
        "nodes_after": [point["nodes"] for point in points],
        "scaling_before": _scalings(context, submitted),
        "loss_before": finite_lists(context.losses(submitted, context.validation)),
        "loss_after": [point["loss"] for point in points],
        "front": listed,
        "suggested": [front.candidates.index(front.suggested) for front in found],
        "variables": list(_variables(context, group, chosen)),
        "uncertainty": _uncertainties(context, chosen),
    }
    for name in ("tree", "scaling", "outputs", "constants"):
        fields[name] = [point[name] for point in points]

    fitted = np.array(
        [sum(c["standard_error"] is not None for c in p["constants"]) for p in points]
    )
    if context.is_one_table:  # whatever was not refitted here was fitted to these rows before
        fitted = np.where(fitted, fitted, constant_counts(chosen))
    tables = [context.unseen, context.training] if context.training else [context.unseen]
    figures, about_scatter = chi_squared(backend, group, chosen, tables, fitted)
    cautions = about_fronts(context, training, group, found, chosen) + about_scatter
    rows = backend.tests.load(max(context.tables.values(), key=len))
    correlations = serial_correlations(
        backend, rows, backend.formulas.outputs(rows, chosen), options
    )
    cautions += about_neighbours(correlations, rows.table)
    cautions += about_tables(context.tables | job.held_out, group.loss, len(chosen))
    if job.holdout is not None:
        fields["holdout"], more = on_holdout(
            backend, job.holdout, context.tables, group, chosen, options
        )
        cautions += more
    return report.records(**fields, **figures, warnings=report.warnings(group, doubts, cautions))


def _points(context: Context, job: Job, group: Group, position: int, front: Front) -> list[Result]:
    """Returns the front's formulas as a result lists them."""
    source, candidates = job.sources[group.numbers[position]], front.candidates
    batch = group.batch.holding(
        [with_whole_numbers_spelt(c.nodes, group.scope) for c in candidates]
    )
    returned = without_scaling(batch) if context.options.linear_scaling else batch
    texts = job.notation.write_all(returned, [source] * len(batch), context.backend.text)
    for at, candidate in enumerate(candidates):
        if isinstance(source, str) and _is_submitted(context, candidate, group.batch, position):
            texts[at] = source
    return report.records(
        tree=texts,
        nodes=returned.lengths.tolist(),
        scaling=_scalings(context, batch),
        loss=finite_lists(np.array([each.loss for each in candidates])),
        p=[each.p for each in candidates],
        q=[each.q for each in candidates],
        accepted=[each.accepted for each in candidates],
        stopped_by=[each.stopped_by for each in candidates],
        outputs=other_forms(context.backend, job, group, batch, context.ranges),
        constants=_constants(context, group.batch, position, candidates),
    )


def _is_submitted(context: Context, candidate: Candidate, submitted: Batch, position: int) -> bool:
    ours, theirs = map(
        context.without_scaling, (candidate.nodes, submitted.tree_at(position).nodes)
    )
    fields = ["op", "arity", "column", "value"]
    return all(np.array_equal(ours[field], theirs[field], equal_nan=True) for field in fields)


def _scalings(context: Context, batch: Batch) -> Sequence[Result | None]:
    return scalings_of(batch) if context.options.linear_scaling else [None] * len(batch)


def _uncertainties(context: Context, chosen: Batch) -> list[Result | None]:
    found = []
    for position in range(len(chosen)):
        problem = problem_of(chosen.tile(slice(position, position + 1)))
        covariance = Covariance.of(context.backend, context.fit_rows, context.options.loss, problem)
        found.append(covariance.for_bands())
    return found


def _constants(
    context: Context, submitted: Batch, id_: int, candidates: list[Candidate]
) -> list[list[dict[str, float | None]]]:
    """Returns each formula's constants. Only one that was fitted to the rows has errors."""
    errors: dict[Candidate, Floats] = {}
    if fitted := [candidate for candidate in candidates if candidate.is_fitted]:
        batch = submitted.holding(
            [candidate.nodes for candidate in fitted], np.full(len(fitted), id_)
        )
        for tile in costed_tiles(
            batch.lengths, context.backend.vectors_per_tile(3 * len(context.fit_rows))
        ):
            own = _errors(context, batch.take(np.r_[tile]), submitted)
            errors.update(zip(fitted[tile], own, strict=True))
    found = []
    for candidate in candidates:
        values = candidate.nodes["value"][candidate.nodes["op"] == CONSTANT]
        pairs = zip(
            *map(finite_lists, (values, errors.get(candidate, values + np.nan))), strict=True
        )
        found.append([{"value": value, "standard_error": error} for value, error in pairs])
    return found


def _errors(context: Context, batch: Batch, submitted: Batch) -> list[Floats]:
    """Returns standard errors, but none for a typed number, or a simple one that shares a scale."""
    errors_with = partial(
        standard_errors, context.backend, context.fit_rows, context.options.loss, batch
    )
    is_typed = context.are_typed(batch, submitted)
    all_free = errors_with(is_typed)
    if not (is_simple := are_simple(batch) & ~exponents(batch) & ~is_typed).any():
        return all_free
    pairs = zip(all_free, errors_with(is_typed | is_simple), strict=True)
    return [min(both, key=lambda each: np.isnan(each).sum()) for both in pairs]


def with_whole_numbers_spelt(nodes: Records, scope: Scope) -> Records:
    """Spells `r^2.0` as `r^2`, in the dialects to which that makes no difference."""
    nodes = nodes.copy()
    is_new = scope.labels.numbers_of(nodes) == ABSENT
    is_new &= (nodes["op"] == CONSTANT) & (nodes["type"] == NUMBER)
    for at in np.flatnonzero(is_new & scope.dialect.bare_whole_numbers).tolist():
        value = float(nodes["value"][at])
        if (text := repr(value).removesuffix(".0")) not in scope.columns:
            nodes["label"][at] = scope.labels.number(text, value)
    return nodes


def _variables(context: Context, group: Group, chosen: Batch) -> Iterator[list[Result]]:
    """Yields for each submitted tree its variables, with their importance in the chosen one."""
    scope, ranges = group.scope, context.ranges
    found = importances(context.backend, context.validation, context.options, chosen)
    for position, rises in enumerate(found):
        tree = group.batch.tree_at(position)
        columns = columns_of(tree.nodes)
        yield report.records(
            name=[scope.variable_name(tree, column) for column in columns],
            kept=[column in rises for column in columns],
            importance=finite_lists(np.array([rises.get(column, 0.0) for column in columns])),
            range=[scope.unit(c).of_range(ranges[c]) if c in ranges else None for c in columns],
        )
