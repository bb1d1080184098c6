"""`refine`, from the request's trees to its results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import permprune_core.calls.results as report
from permprune_core.algebra.expressions import Head
from permprune_core.algebra.vocabulary import built_in_arithmetic
from permprune_core.backend.steps import Backend
from permprune_core.calls.job import (
    Job,
    Suitability,
    on_holdout,
    other_forms,
    read,
    with_first_index_checked,
)
from permprune_core.calls.measurements import (
    about_tables,
    chi_squared,
    constant_counts,
    with_scalings_told,
)
from permprune_core.calls.results import Result
from permprune_core.fitting.descent import exponents
from permprune_core.fitting.fit import Fit
from permprune_core.laws.catalogue import Law
from permprune_core.laws.matching import law_of
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.engine import blocks_for
from permprune_core.pruning.formulas.cohort import FormulaCohort
from permprune_core.refining.context import Context
from permprune_core.refining.errors import fits_with_errors
from permprune_core.refining.front import Candidate, Front
from permprune_core.refining.importance import importances
from permprune_core.refining.notices import about_formulas, about_the_rows
from permprune_core.refining.options import RefineOptions
from permprune_core.refining.steps import fronts
from permprune_core.searching.score import are_typed
from permprune_core.text.dialect import Scope
from permprune_core.text.literals import categories_by_node
from permprune_core.trees.arrays import Floats, Records, costed_tiles, finite_lists
from permprune_core.trees.errors import Notice, TreeError
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.scaling import scalings_of, without_scaling
from permprune_core.trees.table import Ranges, Table
from permprune_core.trees.tree import ABSENT, NUMBER, Batch, Tree, are_constants, columns_read

_NODES_AT_A_TIME, _LEAST_NODES = 2048, 64  # a smaller tree counts as that
_ONLY_OF_A_POINT = ("nodes", "loss", "p", "q", "accepted", "stopped_by", "score", "ruled_out")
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
    options: RefineOptions,
    offered: Sequence[Head] | None = None,
) -> Refining:
    """Refines the job's trees. `offered` are a library's operators, in place of the dialect's."""
    scope, forest = job.notation.scope, read(backend, job)
    unread = len(forest.errors)
    forest = forest.failing(dict.fromkeys(forest.decision_trees, _NOT_A_FORMULA))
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
    everything = FormulaCohort([], formulas, options.loss, scope)
    job.meter.on_path_steps(everything.path_steps(backend, options))
    for context, batch in _by_context(whole, formulas, scope):
        for tile in costed_tiles(np.maximum(batch.lengths, _LEAST_NODES), _NODES_AT_A_TIME):
            submitted = context.with_scaling(batch.tile(tile))
            cohort = FormulaCohort(batch.ids[tile].tolist(), submitted, options.loss, scope)
            found = fronts(context, cohort, job.meter)
            records = _results(context, job, training, cohort, found, forest.notices)
            results.update(zip(cohort.numbers, records, strict=True))
            for position, (number, front) in enumerate(zip(cohort.numbers, found, strict=True)):
                own = [each.nodes for each in (front.chosen, *front.candidates)]
                returned = map(context.without_scaling, [submitted.tree_at(position).nodes, *own])
                before, after, *others = (Tree(nodes, submitted.labels) for nodes in returned)
                trees[number] = before, after, others
            checkpoint(len(found))
    return Refining([results[number] for number in range(len(results))], trees)


def _by_context(whole: Context, formulas: Batch, scope: Scope) -> Iterator[tuple[Context, Batch]]:
    """Groups the trees by their training rows, and by the blocks of rows that test them."""
    for context, batch in _by_training_rows(whole, formulas) if len(formulas) else ():
        cohort = FormulaCohort([], batch.renumbered(), context.options.loss, scope)
        sizes = blocks_for(context.backend, cohort, context.test_rows)
        for size in np.unique(sizes).tolist():
            yield replace(context, block_rows=size), batch.select(sizes == size)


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
    cohort: Cohort,
    found: list[Front],
    from_reading: Mapping[int, Sequence[Notice]],
) -> list[Result]:
    """Returns the result for each of the cohort's trees, given their fronts."""
    backend, options = context.backend, context.options
    chosen = cohort.batch.holding([front.chosen.nodes for front in found])
    described = [_describe(context, job, cohort, at, front) for at, front in enumerate(found)]
    fields: dict[str, Sequence[Any]] = {}
    fields["nodes_before"] = (cohort.batch.lengths - context.scaling_nodes).tolist()
    fields["scaling_before"] = _scalings(context, cohort.batch)
    fields["loss_before"] = finite_lists(context.losses(cohort.batch, context.validation))
    fields["variables"] = list(_variables(context, cohort, chosen))

    losses = context.losses(cohort.batch, context.validation)
    notices = cohort.findings(backend, context.validation, losses, options)
    notices += [(at, each) for at, own in enumerate(described) for each in own["warnings"]]
    notices += about_the_rows(context, training, cohort, found)
    notices += about_tables(context.tables | job.held_out, cohort.loss, len(chosen))
    if job.holdout is not None:
        figures, more = on_holdout(backend, job.holdout, context.tables, cohort, chosen, options)
        fields["holdout"], notices = figures, notices + more
    records = report.records(**fields, warnings=report.warnings(cohort, from_reading, notices))
    return [own | others for own, others in zip(described, records, strict=True)]


def _describe(context: Context, job: Job, cohort: Cohort, position: int, front: Front) -> Result:
    """Returns the fields that come from one front."""
    source, candidates = job.sources[cohort.numbers[position]], front.candidates
    spelt = [with_whole_numbers_spelt(each.nodes, cohort.scope) for each in candidates]
    batch, chosen = cohort.batch.holding(spelt), candidates.index(front.chosen)
    returned = without_scaling(batch) if context.options.linear_scaling else batch
    texts = job.notation.write_all(returned, [source] * len(batch), context.backend.text)
    submitted = context.without_scaling(cohort.batch.tree_at(position).nodes)
    is_same = [_are_same(context.without_scaling(nodes), submitted) for nodes in spelt]
    if isinstance(source, str):
        texts = [source if same else text for same, text in zip(is_same, texts, strict=True)]
    fits = _fits(context, cohort.batch, position, front)
    errors = [fits[each].constant_errors() if each.is_fitted else None for each in candidates]
    fitted = np.array([fits[each].rank * each.is_fitted for each in candidates])
    if context.is_one_table:  # whatever was not refitted here was fitted to these rows before
        fitted = np.where(fitted, fitted, constant_counts(batch))
    tables = [context.unseen, context.training] if context.training else [context.unseen]
    figures, scatter = chi_squared(context.backend, cohort, batch, tables, fitted)
    scatter = with_scalings_told(scatter, [e.excess for e in fits.values()], context.fit_rows)
    notices = [*about_formulas(context, cohort, front, batch), *scatter]
    points = report.records(
        **figures,
        warnings=report.by_position(notices, len(batch)),
        uncertainty=[each.uncertainty() for each in fits.values()],
        tree=texts,
        nodes=returned.lengths.tolist(),
        scaling=_scalings(context, batch),
        loss=finite_lists(np.array([each.loss for each in candidates])),
        p=[each.p for each in candidates],
        q=[each.q for each in candidates],
        accepted=[each.accepted for each in candidates],
        stopped_by=[each.stopped_by for each in candidates],
        outputs=other_forms(context.backend, job, cohort, batch, context.ranges),
        constants=[constant_fields(batch.tree_at(at), own) for at, own in enumerate(errors)],
    )
    laws = () if context.options.linear_scaling else context.options.laws
    named = [law_fields(batch.tree_at(at), own, laws) for at, own in enumerate(errors)]
    points = [point | law for point, law in zip(points, named, strict=True)]
    return {
        **as_the_result(points[chosen]),
        "status": "unchanged" if is_same[chosen] else "refined",
        "front": points,
        "suggested": candidates.index(front.suggested),
    }


def as_the_result(point: Result) -> Result:
    """Returns the fields that a result takes from the chosen point of its front."""
    shared = {name: own for name, own in point.items() if name not in _ONLY_OF_A_POINT}
    return shared | {"nodes_after": point["nodes"], "loss_after": point["loss"]}


def _are_same(ours: Records, theirs: Records) -> bool:
    fields = ["op", "arity", "column", "value"]
    return all(np.array_equal(ours[field], theirs[field], equal_nan=True) for field in fields)


def _scalings(context: Context, batch: Batch) -> Sequence[Result | None]:
    return scalings_of(batch) if context.options.linear_scaling else [None] * len(batch)


def _fits(context: Context, submitted: Batch, id_: int, front: Front) -> dict[Candidate, Fit]:
    """Returns each formula of the front, linearised on the rows that constants are fitted to."""
    wanted = front.candidates
    batch = submitted.holding([each.nodes for each in wanted], np.full(len(wanted), id_))
    batch, columns = batch.narrowed()  # the table may be far wider
    given = submitted.tree_at(id_).nodes["value"][exponents(submitted)[submitted.tree == id_]]
    is_found = exponents(batch) & ~np.isin(batch.nodes["value"], given)
    rows, loss = context.fit_rows.narrowed(columns), context.options.loss
    fits = fits_with_errors(
        context.backend, rows, loss, batch, are_typed(batch, submitted), is_found
    )
    pairs = zip(wanted, fits, strict=True)
    return {each: replace(fit, is_rounded=each.is_fitted) for each, fit in pairs}


def constant_fields(tree: Tree, errors: Floats | None) -> list[Result]:
    """Returns a formula's constants as a result lists them, with any errors that they have."""
    nodes, categories = np.flatnonzero(are_constants(tree.nodes)), categories_by_node(tree)
    values = tree.nodes["value"][nodes]
    return report.records(
        value=finite_lists(values),
        standard_error=finite_lists(values + np.nan if errors is None else errors),
        category=map(categories.get, nodes.tolist()),
    )


def law_fields(tree: Tree, errors: Floats | None, laws: Sequence[Law]) -> Result:
    """Returns the name of the known law that the formula is, and its constants by their names."""
    if not (match := law_of(tree.nodes, laws)):
        return {}
    constants = constant_fields(tree, errors)
    by_node = dict(zip(np.flatnonzero(are_constants(tree.nodes)).tolist(), constants, strict=True))
    parameters = []
    for name, value in zip(match.law.parameters, match.values, strict=True):
        for own in (by_node[each.node] for each in value.numbers):
            parameters.append(
                {
                    "name": f"{name}[{own['category']}]" if own["category"] else name,
                    "value": value.sign * own["value"],
                    "standard_error": own["standard_error"],
                }
            )
    return {"law": match.law.name, "parameters": parameters}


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


def _variables(context: Context, cohort: Cohort, chosen: Batch) -> Iterator[list[Result]]:
    """Yields for each submitted tree its variables, with their importance in the chosen one."""
    scope, ranges = cohort.scope, context.ranges
    found = importances(context.backend, context.validation, context.options, chosen)
    for position, rises in enumerate(found):
        tree = cohort.batch.tree_at(position)
        columns = columns_read(tree.nodes)
        names = [scope.variable_name(tree, column) for column in columns]
        yield variable_fields(scope, names, columns, rises, ranges)


def variable_fields(
    scope: Scope, names: list[str], columns: list[int], rises: Mapping[int, float], ranges: Ranges
) -> list[Result]:
    """Returns a result's `variables`, given the rise in loss for each that its formula reads."""
    return report.records(
        name=names,
        kept=[column in rises for column in columns],
        importance=finite_lists(np.array([rises.get(column, 0.0) for column in columns])),
        range=[scope.unit(c).of_range(ranges[c]) if c in ranges else None for c in columns],
    )
