"""Notices a formula whose variables count from 1 but were read from 0, or the other way round."""

from dataclasses import replace

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.pruning.cautions import Caution, caution
from permprune_core.pruning.engine import evaluate_group
from permprune_core.pruning.group import Group
from permprune_core.stats.constants import best_constant_loss
from permprune_core.trees.arrays import Floats
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.work import Work

_FAR_BETTER = 0.5  # of the loss as read, and of a constant's


def about_first_index(
    backend: Backend, group: Group, table: Table, losses: Floats
) -> Work[list[tuple[int, Caution]]]:
    """`losses` are those of the group's trees as they were read."""
    scope, batch = group.scope, group.batch
    if not (scope.read_by_position and scope.dialect.first_position_varies):
        return []
    is_positional = np.array([scope.is_positional(label) for label in scope.labels.texts])
    moves = (batch.nodes["op"] == VARIABLE) & is_positional[batch.nodes["label"]]
    other, nodes = 1 - scope.first_position, batch.nodes.copy()
    nodes["column"][moves] += scope.first_position - other
    is_outside = moves & ((nodes["column"] < 0) | (nodes["column"] >= scope.width))
    positions = np.setdiff1d(batch.tree[moves], batch.tree[is_outside])
    if not len(positions):
        return []
    shifted = batch.with_trees(nodes, batch.offsets, batch.ids).take(positions).renumbered()
    theirs, _ = yield from evaluate_group(backend, replace(group, batch=shifted), table, False)
    bounds = _FAR_BETTER * np.fmin(losses[positions], best_constant_loss(table, group.loss))
    found = []
    for at in np.flatnonzero(theirs < bounds).tolist():
        message = (
            f"The tree's loss would be {theirs[at]:.4g}, not {losses[positions[at]]:.4g}, with its "
            f"columns shifted by one. If its variables count from {other}"
            f"{', as in Julia' * other}, set `first_index` (--first-index) to {other}."
        )
        found.append((int(positions[at]), caution("shifted_columns", message)))
    return found
