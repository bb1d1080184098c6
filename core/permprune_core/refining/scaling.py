"""Under linear scaling, takes each formula's own offset and factor out of it."""

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.fitting.refit import refitted
from permprune_core.refining.task import Task
from permprune_core.trees.arrays import Bools
from permprune_core.trees.operators import CONSTANT
from permprune_core.trees.scaling import without_scaling
from permprune_core.trees.tree import Batch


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
