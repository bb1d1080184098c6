"""Read, run the engine, write. Results are plain dicts in the shape of the HTTP responses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise, product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from permprune_core import results as report
from permprune_core.arrays import Floats, even_tiles, finite_lists, offsets_of
from permprune_core.backend import Backend
from permprune_core.cautions import (
    Caution,
    about_power,
    about_results,
    about_shared_rows,
    best_constant_loss,
)
from permprune_core.decisions.group import DecisionGroup, decision_groups
from permprune_core.decisions.model import classes_of
from permprune_core.engine import (
    Pruned,
    compare_losses,
    evaluate_group,
    judge_on_holdout,
    prune_group,
)
from permprune_core.expected import Expected, mismatches
from permprune_core.forest import Forest
from permprune_core.formulas.group import FormulaGroup
from permprune_core.formulas.guards import without_idle_guards
from permprune_core.formulas.refine.refit import refitted
from permprune_core.group import Group
from permprune_core.operators import CONSTANT
from permprune_core.options import CLASS_LOSSES, Loss, Options
from permprune_core.overlap import repeated_rows
from permprune_core.results import Result
from permprune_core.suitability import Suitability
from permprune_core.table import Ranges, Table, ranges_of
from permprune_core.text.dialect import Notation, Scope
from permprune_core.text.forms import OutputFormat, Printing, render
from permprune_core.tree import Batch, Tree
from permprune_core.work import Meter, Work, in_one_go

_CELLS_PER_PAUSE = 2**18


@dataclass(frozen=True)
class Job:
    """Trees, as text, objects or already read, and the rows to score them on."""

    notation: Notation
    sources: Sequence[object]
    table: Table
    loss: Loss | None = None  # None picks each tree's usual one
    holdout: Table | None = None
    expected: Sequence[Expected | None] | None = None
    tolerance: float | None = None
    outputs: Sequence[OutputFormat] = ()
    digits: int | None = None
    meter: Meter = field(default_factory=Meter)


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
    groups, done = list(_groups(forest, job.notation.scope, job.loss)), []
    job.meter.on_path_steps(sum(group.path_steps(backend, options) for group in groups))
    for group in groups:
        settings = replace(options, loss=group.loss)
        table = group.coded(job.table).without_weightless_rows()
        pruned = yield from prune_group(backend, group, table, settings, job.meter)
        cautions = [
            *group.cautions(len(table), settings),
            *(yield from group.findings(backend, table, pruned.loss_before, settings)),
            *about_results(pruned.loss_after, table, "validation", group.loss),
            *group.unjudged_terms(table, pruned.trees, settings),
            *about_power(pruned.largest_family, len(table), settings),
        ]
        ranges = ranges_of(table) if job.outputs else {}
        columns = {
            "tree": (yield from _written(backend, job, group, pruned)),
            "outputs": (yield from other_forms(backend, job, group, pruned.trees, ranges)),
        }
        if job.holdout is not None:
            checking = on_holdout(
                backend, job.holdout, {"validation": table}, group, pruned.trees, settings
            )
            columns["holdout"], more = yield from checking
            cautions += more
            job.meter.tests += len(group.batch)
        columns["warnings"] = report.warnings(group, forest.doubts, cautions)
        records = report.records(**report.of_pruning(group, pruned, settings), **columns)
        results.update(zip(group.numbers, records, strict=True))
        done.append((group, pruned.trees))
    return Pruning([results[number] for number in range(len(results))], done)


def on_holdout(
    backend: Backend,
    holdout: Table,
    others: Mapping[str, Table],
    group: Group,
    after: Batch,
    options: Options,
) -> Work[tuple[list[Result], list[tuple[int, Caution]]]]:
    """The resulting trees' figures, and the warnings. `others` are the tables that chose them."""
    holdout = group.coded(holdout).without_weightless_rows()
    figures = yield from judge_on_holdout(backend, group, after, holdout, options)
    about_losses = about_results(figures[:, 1], holdout, "holdout", group.loss)
    cautions = list(group.with_causes(about_losses, after, holdout, "holdout"))
    is_repeated = np.zeros(len(holdout), dtype=np.bool_)
    for name, table in others.items():
        repeats = repeated_rows(holdout, table)
        cautions += product(range(len(after)), about_shared_rows(repeats, "holdout", name))
        is_repeated |= repeats
    return report.of_holdout(figures, int(is_repeated.sum())), cautions


def evaluate(
    backend: Backend,
    job: Job,
    predictions: bool = False,
    leaf_counts: bool = False,
    fit_steps: int = 0,
    linear_scaling: bool = False,
) -> Work[list[Result]]:
    forest = yield from read(backend, job)
    results = {number: report.of_error(error) for number, error in forest.errors.items()}
    for group in _groups(forest, job.notation.scope, job.loss, by_classes=leaf_counts):
        table, nodes = group.coded(job.table), group.batch.lengths.tolist()
        absent: list[Any] = [None] * len(nodes)
        counts = predicted = constants = absent
        if isinstance(group, FormulaGroup) and (fit_steps or linear_scaling):
            fitted = refitted(backend, table, group.loss, group.batch, fit_steps, linear_scaling)
            group = replace(group, batch=(yield from fitted))
            constants = _constants(group.batch)
        losses, outputs = yield from evaluate_group(backend, group, table, predictions, True)
        if isinstance(group, DecisionGroup) and group.classes:
            if leaf_counts:
                counts = yield from group.leaf_counts(backend, table)
            if predictions and (voting := group.predicting()) is not group:
                _, outputs = yield from evaluate_group(backend, voting, table, True)
        if predictions:
            predicted = []
            for tile in even_tiles(len(outputs), max(1, _CELLS_PER_PAUSE // len(table))):
                predicted += map(group.predictions, range(tile.start, tile.stop), outputs[tile])
                yield 0
        records = report.records(
            status=["ok"] * len(losses),
            nodes=nodes,
            loss=finite_lists(losses),
            constants=constants,
            predictions=predicted,
            leaf_counts=counts,
            outputs=(yield from other_forms(backend, job, group, group.batch, {})),
            warnings=report.warnings(group, forest.doubts),
        )
        results.update(zip(group.numbers, records, strict=True))
    return [results[number] for number in range(len(results))]


def predictions(backend: Backend, scope: Scope, tree: Tree, table: Table) -> Work[NDArray[Any]]:
    """One tree's values, finite or not, or its classes."""
    table, forest = replace(table, y=None, labels=None), Forest.of({0: tree}, scope.labels)
    for error in Suitability(table, "data", None).errors(forest).values():
        raise error
    [group] = _groups(forest, scope, None)
    _, [outputs] = yield from evaluate_group(backend, group, group.coded(table), True)
    if classes := classes_of(tree):
        is_mixed = len({isinstance(label, str) for label in classes}) > 1
        return np.array(group.predictions(0, outputs), dtype=object if is_mixed else None)
    return outputs


@dataclass(frozen=True)
class Scores:
    """Of some trees on one table."""

    losses: Floats
    constant_loss: float  # the least that a constant could have
    measure: Literal["R²", "accuracy"]
    measured: Floats


def scores(
    backend: Backend, scope: Scope, trees: Sequence[Tree], table: Table, loss: Loss | None
) -> Work[Scores]:
    """The trees are variants of one."""
    forest = Forest.of(dict(enumerate(trees)), scope.labels)
    has_classes = loss in CLASS_LOSSES or classes_of(trees[0]) is not None
    [own] = _groups(forest, scope, loss)
    [plain] = _groups(forest, scope, "zero-one" if has_classes else "squared")
    table = own.coded(table).without_weightless_rows()
    losses = errors = (yield from evaluate_group(backend, own, table, False))[0]
    if plain.loss != own.loss:
        errors, _ = yield from evaluate_group(backend, plain, table, False)
    constant_loss = best_constant_loss(table, own.loss)
    if has_classes:
        return Scores(losses, constant_loss, "accuracy", 1 - errors)
    with np.errstate(all="ignore"):
        return Scores(
            losses, constant_loss, "R²", 1 - errors / best_constant_loss(table, "squared")
        )


def _constants(batch: Batch) -> list[list[Any]]:
    """Each tree's, in the order written."""
    is_constant = batch.nodes["op"] == CONSTANT
    values = finite_lists(batch.nodes["value"][is_constant])
    ends = offsets_of(is_constant)[batch.offsets].tolist()
    return [values[first:stop] for first, stop in pairwise(ends)]


def compare(
    backend: Backend, reference: Floats, candidates: Floats, options: Options
) -> Work[list[Result]]:
    p, q = yield from compare_losses(backend, reference, candidates, options)
    return report.records(p=p.tolist(), q=q.tolist(), accepted=(q <= options.alpha).tolist())


def read(backend: Backend, job: Job) -> Work[Forest]:
    forest = yield from job.notation.read_all(job.sources, backend.text)
    for name, table in (("data", job.table), ("holdout", job.holdout)):
        if table is not None:
            forest = forest.failing(Suitability(table, name, job.loss).errors(forest))
    if job.expected is not None:
        scope = job.notation.scope
        tolerance = scope.dialect.tolerance if job.tolerance is None else job.tolerance
        unchecked = [number for number, given in enumerate(job.expected) if not given]
        for group in _groups(forest.without(unchecked), scope, None):
            errors = yield from mismatches(backend, group, job.table, job.expected, tolerance)
            forest = forest.failing(errors)
    yield len(forest.errors)
    return forest


def _groups(
    forest: Forest, scope: Scope, loss: Loss | None, by_classes: bool = False
) -> Iterator[Group]:
    if len(formulas := forest.formulas):
        batch = replace(formulas.renumbered(), own_functions=scope.own_functions)
        yield FormulaGroup(formulas.ids.tolist(), batch, loss or "squared", scope)
    yield from decision_groups(forest.decision_trees, scope, loss, by_classes)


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


def other_forms(
    backend: Backend, job: Job, group: Group, batch: Batch, ranges: Ranges
) -> Work[list[Any]]:
    forms: list[Any] = [None] * len(batch)
    plain, printing = batch, Printing(job.digits, group.loss in CLASS_LOSSES, ranges)
    if "latex" in job.outputs and isinstance(group, FormulaGroup):
        plain = yield from without_idle_guards(backend, job.table, batch)
    for position in range(len(batch) if job.outputs else 0):
        tree = group.tree(batch, position)
        step = partial(render, tree, plain.tree_at(position), group.scope, job.outputs, printing)
        forms[position] = yield from in_one_go(len(tree), step)
    return forms
