"""The steps of refining, for a few trees at a time: prune, rewrite, search, round, test, choose."""

from dataclasses import replace

import numpy as np

from permprune_core.arrays import Bools
from permprune_core.engine import prune_group
from permprune_core.formulas.constant_columns import ConstantColumns
from permprune_core.formulas.refine.candidates import Explorer, efforts_by_fit
from permprune_core.formulas.refine.expressions import Expression, nodes_of, subtrees
from permprune_core.formulas.refine.front import Entry, Front, front_of
from permprune_core.formulas.refine.poles import RangeCheck, points_within
from permprune_core.formulas.refine.rewriting import rewritten
from permprune_core.formulas.refine.settings import LARGEST_REWRITTEN, LARGEST_SEARCHED
from permprune_core.formulas.refine.task import Task
from permprune_core.formulas.refine.trial import Trial
from permprune_core.formulas.refine.vocabulary import Vocabulary
from permprune_core.formulas.undefined import are_undefined
from permprune_core.group import Group
from permprune_core.options import CLASS_LOSSES, Rule
from permprune_core.tree import Batch
from permprune_core.work import Meter, Work, unannounced

_POINTS_IN_A_SEARCH, _POINTS_AT_THE_END = 192, 2048
_LARGEST_CHECKED = 5000  # nodes; a larger tree's poles are taken from its pruned form


def fronts(task: Task, group: Group, meter: Meter) -> Work[list[Front]]:
    submitted = group.batch
    pruned = yield from _pruned(
        task, group, "identical" if task.settings.strict else "noninferior", meter
    )
    reference = _either(submitted.lengths > _LARGEST_CHECKED, pruned, submitted)
    reference = _either(reference.lengths > _LARGEST_CHECKED, _stubs(pruned), reference)
    close_check = yield from _range_check(task, reference, pruned, _POINTS_AT_THE_END)
    checked = _either(pruned.lengths > _LARGEST_CHECKED, reference, pruned)
    is_safe = yield from replace(close_check, targets=None).passes(checked)
    if not is_safe.all():
        exact = yield from _pruned(task, group, "identical", meter)
        pruned = _either(is_safe, pruned, exact)

    trial = yield from Trial.of(task, submitted)
    judge = trial.judge
    suspects = ~np.isfinite(judge.baseline.mean_loss)
    undefined = yield from are_undefined(task.backend, judge.baseline.rows, submitted, suspects)
    trees, vocabularies = _read(task, reference, pruned, undefined)
    constant_columns = ConstantColumns.of(task.backend, task.validation, pruned, task.options.seed)
    smaller = yield from rewritten(
        task, (yield from judge.with_outputs_of(pruned)), trees, vocabularies
    )
    bases = pruned.holding(
        [
            nodes_of(smaller[at]) if at in smaller else pruned.tree_at(at).nodes
            for at in range(len(pruned))
        ]
    )
    entries = [[base] for base in (yield from trial.entries(bases, are_bases=True))]

    trees = {
        id_: tree
        for id_, tree in (trees | smaller).items()
        if tree.size <= LARGEST_SEARCHED and np.isfinite(judge.baseline.mean_loss[id_])
    }
    check = yield from _range_check(task, reference, bases, _POINTS_IN_A_SEARCH)
    for fit, effort in efforts_by_fit(task).items() if trees else ():
        found = yield from Explorer(task, submitted, bases, trees, vocabularies, check).candidates(
            fit, effort
        )
        found = found.select((yield from close_check.passes(found, closely=True)))
        if constant_columns:
            found = found.select((yield from constant_columns.respond_alike(bases, found)))
        if fit == "data":
            trial = yield from Trial.of(task, submitted, fitted_to_data=True)
        new: list[Entry] = yield from trial.entries(found)
        for id_, entry in zip(found.ids.tolist(), new, strict=True):
            entries[id_].append(entry)
    meter.tests += sum(map(len, entries))
    return [front_of(task, *each) for each in zip(entries, judge.baseline.mean_loss, strict=True)]


def _pruned(task: Task, group: Group, rule: Rule, meter: Meter) -> Work[Batch]:
    options = replace(task.options, rule=rule)
    return (
        yield from unannounced(prune_group(task.backend, group, task.validation, options, meter))
    ).trees


def _either(first: Bools, one: Batch, other: Batch) -> Batch:
    positions = np.arange(len(one)) + np.where(first, 0, len(one))
    return Batch.joined([one, other]).take(positions) if first.any() else other


def _stubs(batch: Batch) -> Batch:
    """Each tree's first leaf, for where the tree itself is too large to look at."""
    return batch.with_trees(batch.nodes[batch.offsets[:-1]], np.arange(len(batch) + 1), batch.ids)


def _range_check(task: Task, reference: Batch, pruned: Batch, count: int) -> Work[RangeCheck]:
    points = points_within(task.limits, count, task.options.seed)
    pruned = _either(pruned.lengths > _LARGEST_CHECKED, reference, pruned)
    return RangeCheck.of(task.backend, points, reference, pruned, _expected_outputs(task))


def _read(
    task: Task, reference: Batch, pruned: Batch, undefined: Bools
) -> tuple[dict[int, Expression], dict[int, Vocabulary]]:
    """By id, the pruned trees that are small enough, and what their submitted trees are made of."""
    trees, vocabularies = {}, {}
    for id_ in np.flatnonzero((pruned.lengths <= LARGEST_REWRITTEN) & ~undefined).tolist():
        trees[id_] = subtrees(pruned.tree_at(id_).nodes)[-1]
        vocabularies[id_] = Vocabulary.of(reference.tree_at(id_).nodes, task.offered)
    return trees, vocabularies


def _expected_outputs(task: Task) -> np.ndarray | None:
    """A classifier's logits have no natural range."""
    y = task.labelled.y
    return None if y is None or task.options.loss in CLASS_LOSSES else np.array([y.min(), y.max()])
