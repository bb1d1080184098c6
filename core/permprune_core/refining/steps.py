"""The steps of refining, for a few trees at a time: prune, rewrite, search, round, test, choose."""

from dataclasses import replace

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of, nodes_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.pruning.cohort import Cohort
from permprune_core.pruning.engine import prune_cohort
from permprune_core.pruning.formulas.constant_columns import ConstantColumns
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.undefined import are_undefined
from permprune_core.refining import options as limits
from permprune_core.refining.candidates import FormulaFinder, are_worth, efforts_by_fit
from permprune_core.refining.context import Context
from permprune_core.refining.examining import Examiner
from permprune_core.refining.front import Candidate, Front, front_of
from permprune_core.refining.poles import RangeCheck, points_within, poles_between
from permprune_core.trees.arrays import Bools
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.options import Rule
from permprune_core.trees.progress import Meter, checkpoint, without_progress
from permprune_core.trees.scaling import without_scaling
from permprune_core.trees.tree import Batch, with_columns


def fronts(context: Context, cohort: Cohort, meter: Meter) -> list[Front]:
    """Refines the trees. It works on the columns that they read, as the table may be far wider."""
    narrow, columns = cohort.batch.narrowed()
    found = _fronts(context.narrowed(columns), replace(cohort, batch=narrow), meter)
    for front in found:
        for candidate in front.candidates:
            candidate.nodes = with_columns(candidate.nodes, columns)
        holders: list[Front | Candidate] = [front, *front.candidates]
        for each in holders:
            if each.pole:
                each.pole = each.pole._replace(divisor=with_columns(each.pole.divisor, columns))
    return found


def _fronts(context: Context, cohort: Cohort, meter: Meter) -> list[Front]:
    submitted, examiner = cohort.batch, Examiner(context, cohort.batch)
    guard, is_finite = examiner.guard, np.isfinite(examiner.losses_before)
    seed, scaled_losses = context.options.seed, examiner.scale_free.losses
    pruned, reference, close_check = _prune_safely(examiner, cohort, meter)

    # Rewrite, which gives each tree's base.
    undefined = are_undefined(context.backend, guard.judge.baseline.rows, submitted, ~is_finite)
    trees, vocabularies = {}, {}
    for id_ in np.flatnonzero((pruned.lengths <= limits.LARGEST_REWRITTEN) & ~undefined).tolist():
        trees[id_] = expression_of(pruned.tree_at(id_).nodes)
        own = context.without_scaling(reference.tree_at(id_).nodes)
        vocabularies[id_] = Vocabulary.for_tree(own, context.offered)
    smaller = _rewritten(context, guard.judge.with_outputs_of(pruned), trees, vocabularies)
    tidied = pruned.holding(
        [nodes_of(smaller[at]) if at in smaller else pruned.tree_at(at).nodes for at in pruned.ids]
    )
    bases, is_allowed = _rescaled(context, submitted, tidied)
    bases = _either(is_allowed & guard.holds_in_float32(bases), bases, pruned)
    poles = poles_between(context, reference, is_finite)
    had_pole = np.array([pole is not None for pole in poles])
    candidates = [[base] for base in examiner.examine(bases, "none", had_pole)]

    # Search and round, and examine whatever is safe.
    trees = {id_: e for id_, e in (trees | smaller).items() if e.size <= limits.LARGEST_SEARCHED}
    check = _range_check(context, reference, tidied, limits.POINTS_IN_A_SEARCH)
    constant_columns = ConstantColumns.of(context.backend, context.pooled, pruned, seed)
    for fit, effort in efforts_by_fit(context).items():
        is_worth = are_worth(fit, context, submitted, is_finite)
        if not (starts := {id_: tree for id_, tree in trees.items() if is_worth[id_]}):
            continue
        finder = FormulaFinder(context, fit, submitted, tidied, starts, vocabularies)
        found, is_allowed = _rescaled(context, submitted, finder.find(effort, check))
        found = found.select(is_allowed)
        found = found.select(close_check.passes(found, closely=True))
        found = found.select(guard.holds_in_float32(found))
        if constant_columns:
            found = found.select(constant_columns.respond_alike(bases, found))
        for id_, candidate in zip(found.ids, examiner.examine(found, fit, had_pole), strict=True):
            candidates[id_].append(candidate)
    meter.tests += sum(map(len, candidates))
    figures = zip(candidates, examiner.losses_before, scaled_losses, poles, strict=True)
    return [front_of(context, *each) for each in figures]


def _prune_safely(
    examiner: Examiner, cohort: Cohort, meter: Meter
) -> tuple[Batch, Batch, RangeCheck]:
    """Prunes the trees, by identical edits alone where others would bring a pole or do harm.

    Also returns the reference for poles, which is the submitted tree unless that is too large,
    and the check against it.
    """
    context, options = examiner.context, examiner.context.options

    def prune(rule: Rule) -> Batch:
        own = replace(options, rule=rule)
        with without_progress():
            return prune_cohort(context.backend, cohort, context.pooled, own, meter).trees

    pruned = prune("identical" if options.strict else "noninferior")
    first_leaves = pruned.holding([pruned.nodes[at : at + 1] for at in pruned.offsets[:-1]])
    reference = _unless_too_large(cohort.batch, _unless_too_large(pruned, first_leaves))
    check = _range_check(context, reference, pruned, limits.POINTS_AT_THE_END)
    is_safe = check.passes(_unless_too_large(pruned, reference), may_be_wild=True)
    is_safe &= ~examiner.scale_free.are_spoilt(pruned)
    if context.training:  # the pruning did not know which rows the tree had seen
        tried = examiner.examine(pruned, "none", np.zeros_like(is_safe))
        is_safe &= [each.p <= options.alpha and not each.stopped_by for each in tried]
    if not is_safe.all():
        pruned = _either(is_safe, pruned, prune("identical"))
    return pruned, reference, check


def _either(is_first: Bools, first: Batch, second: Batch) -> Batch:
    positions = np.arange(len(first)) + np.where(is_first, 0, len(first))
    return Batch.joined([first, second]).take(positions) if is_first.any() else second


def _unless_too_large(batch: Batch, stand_ins: Batch) -> Batch:
    return _either(batch.lengths > limits.LARGEST_CHECKED, stand_ins, batch)


def _range_check(context: Context, reference: Batch, pruned: Batch, count: int) -> RangeCheck:
    points = points_within(context.pooled, count, context.options.seed)
    pruned = _unless_too_large(pruned, reference)
    return RangeCheck(context.backend, points, reference, pruned, context.target_limits)


def _rewritten(
    context: Context,
    judge: FormulaJudge,
    trees: dict[int, Expression],
    vocabularies: dict[int, Vocabulary],
) -> dict[int, Expression]:
    """Returns by id the smaller forms that algebra finds, if their outputs are identical."""
    smaller: dict[int, Expression] = {}
    for positive in (context.positive_columns, None):  # the cautious reading, if the bold one fails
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


def _rescaled(context: Context, submitted: Batch, formulas: Batch) -> tuple[Batch, Bools]:
    """Returns each formula as a fitted scaling around a tree, and whether that tree may be given.

    It may if it is no larger than the submitted one, and has only operators that its tool has.
    """
    if not (context.options.linear_scaling and len(formulas)):
        return formulas, np.ones(len(formulas), dtype=np.bool_)
    ids, own = formulas.ids.tolist(), without_scaling(submitted)
    was_inverted, found = submitted.nodes["value"][submitted.offsets[:-1] + 1] < 0, []
    for at, id_ in enumerate(ids):
        tree, is_inverted = _unscaled(expression_of(formulas.tree_at(at).nodes))
        if is_inverted and not was_inverted[id_]:  # a tree that rose with the targets still does
            tree = _negated(tree, Vocabulary.for_tree(own.tree_at(id_).nodes, context.offered))
        found.append(tree)
    trees = batch_of(found, ids, formulas)
    offered = {(head.op, head.label) for head in context.offered}
    is_allowed = np.array(
        [_operators(trees, at) <= offered | _operators(own, id_) for at, id_ in enumerate(ids)]
    )
    is_allowed &= trees.lengths <= own.lengths[ids]
    return context.with_scaling(trees), is_allowed


def _operators(batch: Batch, position: int) -> set[tuple[int, int]]:
    nodes = batch.tree_at(position).nodes
    return set(nodes[["op", "label"]][nodes["arity"] > 0].tolist())


def _unscaled(formula: Expression) -> tuple[Expression, bool]:
    """Returns what is inside the outer shifts and factors, and whether those inverted it."""
    is_inverted = False
    while (role := ROLES[formula.head.op]) in ("neg", "add", "sub", "mul", "div"):
        left, right = formula.operands[0], formula.operands[-1]
        if role == "neg":
            formula, inverts = left, True
        elif right.head.op == CONSTANT:
            formula, inverts = left, role in ("mul", "div") and right.head.value < 0
        elif left.head.op == CONSTANT and role != "div":
            formula, inverts = right, role == "sub" or (role == "mul" and left.head.value < 0)
        else:
            break
        is_inverted ^= inverts
    return formula, is_inverted


def _negated(tree: Expression, vocabulary: Vocabulary) -> Expression:
    """Returns the tree with the other sign, if the vocabulary can write that."""
    if ROLES[tree.head.op] == "sub":
        return Expression(tree.head, *reversed(tree.operands))
    if "neg" in vocabulary.operators:
        return vocabulary.call("neg", tree)
    return vocabulary.scaled(-1.0, tree) if "mul" in vocabulary.operators else tree
