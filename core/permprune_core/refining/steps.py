"""The steps of refining, for a few trees at a time: prune, rewrite, search, round, test, choose."""

from dataclasses import replace

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    batch_of,
    expression_of,
    nodes_of,
    subtrees,
)
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refitted
from permprune_core.pruning.engine import prune_group
from permprune_core.pruning.formulas.constant_columns import ConstantColumns
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.undefined import are_undefined
from permprune_core.pruning.group import Group
from permprune_core.refining.candidates import Explorer, efforts_by_fit
from permprune_core.refining.front import Entry, Front, front_of
from permprune_core.refining.guard import Precision
from permprune_core.refining.poles import Pole, RangeCheck, points_within, poles_between
from permprune_core.refining.settings import (
    LARGEST_REWRITTEN,
    LARGEST_SEARCHED,
    POINTS_AT_THE_END,
    POINTS_IN_A_SEARCH,
    Fit,
)
from permprune_core.refining.task import Task
from permprune_core.refining.trial import Trial
from permprune_core.trees.arrays import Bools, Ints
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Rule
from permprune_core.trees.progress import Meter, checkpoint, without_progress
from permprune_core.trees.scaling import inside_scaling, without_scaling
from permprune_core.trees.tree import Batch, with_columns

_LARGEST_CHECKED = 5000  # nodes; a larger tree's poles are taken from its pruned form


def fronts(task: Task, group: Group, meter: Meter) -> list[Front]:
    """The work is done on the columns that the trees read, as the table may be far wider."""
    narrow, columns = group.batch.narrowed()
    found = _fronts(task.narrowed(columns), replace(group, batch=narrow), meter)
    for front in found:
        for entry in front.entries:
            entry.nodes, entry.pole = (
                with_columns(entry.nodes, columns),
                _widened(entry.pole, columns),
            )
    return [
        replace(front, submitted_pole=_widened(front.submitted_pole, columns)) for front in found
    ]


def _widened(pole: Pole | None, columns: Ints) -> Pole | None:
    if pole is None:
        return None
    point = np.full(columns[-1] + 1, np.nan)
    point[columns] = pole.point
    return Pole(with_columns(pole.divisor, columns), point)


def _fronts(task: Task, group: Group, meter: Meter) -> list[Front]:
    submitted = group.batch
    trial = Trial.of(task, submitted)
    pruned = _pruned(task, group, "identical" if task.settings.strict else "noninferior", meter)
    reference = _either(submitted.lengths > _LARGEST_CHECKED, pruned, submitted)
    reference = _either(reference.lengths > _LARGEST_CHECKED, _stubs(pruned), reference)
    close_check = _range_check(task, reference, pruned, POINTS_AT_THE_END)
    checked = _either(pruned.lengths > _LARGEST_CHECKED, reference, pruned)
    is_safe = replace(close_check, targets=None).passes(checked)
    is_safe &= ~trial.scale_free.are_spoilt(pruned)
    if task.training:  # the pruning did not know which rows the tree had seen
        tried = trial.entries(pruned, "none", np.zeros(len(pruned), dtype=np.bool_))
        is_safe &= [each.p <= task.options.alpha and not each.stopped_by for each in tried]
    if not is_safe.all():
        exact = _pruned(task, group, "identical", meter)
        pruned = _either(is_safe, pruned, exact)

    judge, is_finite = trial.guard.judge, np.isfinite(trial.losses_before)
    undefined = are_undefined(task.backend, judge.baseline.rows, submitted, ~is_finite)
    trees, vocabularies = _read(task, reference, pruned, undefined)
    smaller = rewritten(task, judge.with_outputs_of(pruned), trees, vocabularies)
    tidied = pruned.holding(
        [
            nodes_of(smaller[at]) if at in smaller else pruned.tree_at(at).nodes
            for at in range(len(pruned))
        ]
    )
    precision = Precision.of(task, submitted)
    bases, is_allowed = rescaled(task, submitted, tidied)
    bases = _either(is_allowed & precision.holds(bases), bases, pruned)
    poles = _poles(task, reference, is_finite)
    entries = [[base] for base in _entries(trial, bases, "none", poles)]

    trees = {
        id_: tree
        for id_, tree in (trees | smaller).items()
        if tree.size <= LARGEST_SEARCHED and (is_finite[id_] or task.options.loss == "relative")
    }
    check = _range_check(task, reference, tidied, POINTS_IN_A_SEARCH)
    explorer = Explorer(task, submitted, tidied, trees, vocabularies, check)
    constant_columns = ConstantColumns.of(task.backend, task.pooled, pruned, task.options.seed)
    for fit, effort in efforts_by_fit(task).items():
        if not (own := explorer.for_fit(fit, is_finite)).trees:
            continue
        found = own.candidates(fit, effort)
        found, is_allowed = rescaled(task, submitted, found)
        found = found.select(is_allowed)
        found = found.select(close_check.passes(found, closely=True))
        found = found.select(precision.holds(found))
        if constant_columns:
            found = found.select(constant_columns.respond_alike(bases, found))
        new = _entries(trial, found, fit, poles)
        for id_, entry in zip(found.ids.tolist(), new, strict=True):
            entries[id_].append(entry)
    meter.tests += sum(map(len, entries))
    scaled = trial.scale_free.losses
    figures = zip(entries, trial.losses_before, scaled, poles, strict=True)
    return [front_of(task, *each) for each in figures]


def _pruned(task: Task, group: Group, rule: Rule, meter: Meter) -> Batch:
    options = replace(task.options, rule=rule)
    with without_progress():
        return prune_group(task.backend, group, task.pooled, options, meter).trees


def _entries(
    trial: Trial, batch: Batch, fit: Fit, submitted_poles: list[Pole | None]
) -> list[Entry]:
    """New poles are ruled out, so only a tree that came with one may still have one."""
    had_pole = np.array([submitted_poles[id_] is not None for id_ in batch.ids], dtype=np.bool_)
    poles = _poles(trial.task, batch, had_pole)
    entries = trial.entries(
        batch, fit, had_pole & np.array([not pole for pole in poles], dtype=np.bool_)
    )
    return [replace(entry, pole=pole) for entry, pole in zip(entries, poles, strict=True)]


def _poles(task: Task, batch: Batch, wanted: Bools) -> list[Pole | None]:
    """In a logit, a pole is only one more boundary between the classes."""
    wanted = wanted & (batch.lengths <= _LARGEST_CHECKED)
    if task.target_limits is None or not wanted.any():
        return [None] * len(batch)
    X = sample_of(task.pooled, POINTS_AT_THE_END, task.options.seed)[0].X
    found = iter(poles_between(task.backend, X, batch.select(wanted), task.target_limits))
    return [next(found) if is_wanted else None for is_wanted in wanted]


def _either(first: Bools, one: Batch, other: Batch) -> Batch:
    positions = np.arange(len(one)) + np.where(first, 0, len(one))
    return Batch.joined([one, other]).take(positions) if first.any() else other


def _stubs(batch: Batch) -> Batch:
    """Each tree's first leaf, for where the tree itself is too large to look at."""
    return batch.with_trees(batch.nodes[batch.offsets[:-1]], np.arange(len(batch) + 1), batch.ids)


def _range_check(task: Task, reference: Batch, pruned: Batch, count: int) -> RangeCheck:
    points = points_within(task.pooled, count, task.options.seed)
    pruned = _either(pruned.lengths > _LARGEST_CHECKED, reference, pruned)
    # A straight line says nothing of how far a law may go beyond the targets.
    targets = None if task.settings.is_from_table else task.target_limits
    return RangeCheck.of(task.backend, points, reference, pruned, targets)


def _read(
    task: Task, reference: Batch, pruned: Batch, undefined: Bools
) -> tuple[dict[int, Expression], dict[int, Vocabulary]]:
    """By id, the pruned trees that are small enough, and what their submitted trees are made of."""
    trees, vocabularies = {}, {}
    for id_ in np.flatnonzero((pruned.lengths <= LARGEST_REWRITTEN) & ~undefined).tolist():
        trees[id_] = subtrees(pruned.tree_at(id_).nodes)[-1]
        own = reference.tree_at(id_).nodes
        own = inside_scaling(own) if task.options.linear_scaling else own
        vocabularies[id_] = Vocabulary.of(own, task.offered)
    return trees, vocabularies


def rewritten(
    task: Task,
    judge: FormulaJudge,
    trees: dict[int, Expression],
    vocabularies: dict[int, Vocabulary],
) -> dict[int, Expression]:
    """By id, those of the judge's current trees that got smaller."""
    smaller: dict[int, Expression] = {}
    for positive in (task.positive_columns, None):  # the cautious reading, if the bold one fails
        forms: list[tuple[int, Expression]] = []
        for id_, tree in trees.items():
            for expands in (False, True):
                form = Simplifier(vocabularies[id_], positive, expands).simplified(tree)
                if form.size < smaller.get(id_, tree).size:
                    forms.append((id_, form))
                checkpoint()
        if not forms:
            break
        batch = batch_of([form for _, form in forms], [id_ for id_, _ in forms], judge.batch)
        failed = set()
        for (id_, form), is_identical in zip(forms, judge.identical(batch), strict=True):
            if not is_identical:
                failed.add(id_)
            elif form.size < smaller.get(id_, trees[id_]).size:
                smaller[id_] = form
        trees = {id_: tree for id_, tree in trees.items() if id_ in failed}
    return smaller


def rescaled(task: Task, submitted: Batch, formulas: Batch) -> tuple[Batch, Bools]:
    """Returns each formula as a fitted scaling around a tree, and whether that tree may be given.

    It may if it is no larger than the submitted one, and has only operators that its tool has.
    """
    if not (task.options.linear_scaling and len(formulas)):
        return formulas, np.ones(len(formulas), dtype=np.bool_)
    ids, own = formulas.ids.tolist(), without_scaling(submitted)
    was_inverted, found = submitted.nodes["value"][submitted.offsets[:-1] + 1] < 0, []
    for at, id_ in enumerate(ids):
        tree, is_inverted = _unscaled(expression_of(formulas.tree_at(at).nodes))
        if is_inverted and not was_inverted[id_]:  # a tree that rose with the targets still does
            tree = _negated(tree, Vocabulary.of(own.tree_at(id_).nodes, task.offered))
        found.append(tree)
    trees = batch_of(found, ids, formulas)
    offered = {(head.op, head.label) for head in task.offered}
    is_allowed = np.array(
        [_operators(trees, at) <= offered | _operators(own, id_) for at, id_ in enumerate(ids)]
    )
    is_allowed &= trees.lengths <= own.lengths[ids]
    scaled = refitted(task.backend, task.labelled, task.options.loss, trees, 0, True)
    return scaled, is_allowed


def _operators(batch: Batch, position: int) -> set[tuple[int, int]]:
    nodes = batch.tree_at(position).nodes
    return set(nodes[["op", "label"]][nodes["arity"] > 0].tolist())


def _unscaled(formula: Expression) -> tuple[Expression, bool]:
    """Returns what is inside the outer shifts and factors, and whether those inverted it."""
    is_inverted = False
    while step := _outer_step(formula):
        formula, is_inverted = step[0], is_inverted != step[1]
    return formula, is_inverted


def _negated(tree: Expression, vocabulary: Vocabulary) -> Expression:
    """Returns the tree with the other sign, if the vocabulary can write that."""
    if ROLES[tree.head.op] == "sub":
        return Expression(tree.head, *reversed(tree.operands))
    if "neg" in vocabulary.operators:
        return vocabulary.call("neg", tree)
    return vocabulary.scaled(-1.0, tree) if "mul" in vocabulary.operators else tree


def _outer_step(formula: Expression) -> tuple[Expression, bool] | None:
    """Returns the operand that the root only shifts or scales, and whether it inverts it too."""
    role, operands = ROLES[formula.head.op], formula.operands
    if role == "neg":
        return operands[0], True
    if role not in ("add", "sub", "mul", "div"):
        return None
    left, right = operands
    if right.head.op == CONSTANT:
        return left, role in ("mul", "div") and right.head.value < 0
    if left.head.op == CONSTANT and role != "div":
        return right, role == "sub" or (role == "mul" and left.head.value < 0)
    return None
