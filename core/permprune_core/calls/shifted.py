"""Notices a formula whose variables count from 1 but were read from 0, or the other way round."""

from dataclasses import replace

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.calls.job import Job
from permprune_core.fitting.scale_free import ROWS_TO_JUDGE_A_SCALING, losses_once_scaled
from permprune_core.pruning.engine import evaluate_group
from permprune_core.pruning.formulas.group import FormulaGroup
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.errors import Doubt, TreeError
from permprune_core.trees.forest import Forest
from permprune_core.trees.losses import NUMERIC_LOSSES, Metric, least_loss
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table, best_constant_loss
from permprune_core.trees.tree import Batch

_FAR_BETTER = 0.5  # of the loss as read, and of a constant's


def with_first_index_checked(
    backend: Backend, job: Job, forest: Forest, keeps_outputs: bool = False
) -> Forest:
    """Fails each formula that fits far better with its columns shifted by one.

    It is only warned of if the user has settled the matter, or if the call `keeps_outputs`.
    """
    scope, loss = job.notation.scope, job.loss or "squared"
    if not len(shifted := shifted_by_one(forest.formulas, scope)):
        return forest
    as_read = forest.formulas.select(np.isin(forest.formulas.ids, shifted.ids))
    both, columns = Batch.joined([as_read, shifted]).narrowed()
    both = replace(both, own_functions=scope.own_functions)
    table = job.table.narrowed(columns).without_weightless_rows()
    group = FormulaGroup([], both.renumbered(), loss, scope)
    losses, _ = evaluate_group(backend, group, table, False)
    if loss in NUMERIC_LOSSES and table.group_count >= ROWS_TO_JUDGE_A_SCALING:
        losses = np.fmin(losses, losses_once_scaled(backend, table, loss, both))
    ours, theirs = losses.reshape(2, -1)
    messages = {
        int(shifted.ids[at]): about_a_shift(scope, ours[at], theirs[at])
        for at in np.flatnonzero(is_far_better(theirs, ours, table, loss)).tolist()
    }
    if not (job.states_first_index or keeps_outputs):
        return forest.failing({n: TreeError("shifted_columns", m) for n, m in messages.items()})
    doubts = {
        number: [*forest.doubts.get(number, ()), Doubt("shifted_columns", message)]
        for number, message in messages.items()
    }
    return replace(forest, doubts={**forest.doubts, **doubts})


def shifted_by_one(batch: Batch, scope: Scope) -> Batch:
    """Returns the other reading of each tree that has one within the table's columns."""
    if not (len(batch) and scope.read_by_position and scope.dialect.first_position_varies):
        return batch.take(np.arange(0))
    is_positional = np.array([scope.is_positional(label) for label in scope.labels.texts])
    moves = (batch.nodes["op"] == VARIABLE) & is_positional[batch.nodes["label"]]
    nodes = batch.nodes.copy()
    nodes["column"][moves] += 1 if scope.first_position else -1
    is_outside = moves & ((nodes["column"] < 0) | (nodes["column"] >= scope.width))
    positions = np.setdiff1d(batch.tree[moves], batch.tree[is_outside])
    return batch.with_trees(nodes, batch.offsets, batch.ids).take(positions)


def is_far_better(shifted: Floats, as_read: Floats, table: Table, loss: Metric) -> Bools:
    """Returns whether the losses of the other reading leave little doubt that it was meant."""
    bounds = _FAR_BETTER * np.fmin(as_read, best_constant_loss(table, loss))
    return np.asarray(shifted + least_loss(np.asarray(table.y), loss) < bounds)


def about_a_shift(scope: Scope, as_read: float, shifted: float) -> str:
    """Returns the message for a tree with these two losses."""
    first, other = scope.first_position, 1 - scope.first_position
    return (
        f"The tree's loss could be {shifted:.4g}, not {as_read:.4g}, with its columns shifted by "
        f"one. If its variables count from {other}{', as in Julia' * other}, set `first_index` "
        f"(--first-index) to {other}. If they count from {first}, set it to {first}."
    )
