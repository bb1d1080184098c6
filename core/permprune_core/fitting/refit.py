"""Fits formulas' constants to rows and changes nothing else, for callers that search themselves."""

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import goal_without_a_tree
from permprune_core.trees.arrays import Bools
from permprune_core.trees.losses import Metric
from permprune_core.trees.scaling import is_scaling, with_scaling
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_GAIN = 1e-5  # a step that promises less than this share of the loss is not taken
_FEW_STEPS, _LAST_GAIN = 10, 1e-13  # whoever asks for more steps wants the last digits too
_SCALING_STEPS = 8  # under the squared loss, one or two reach the best line


def refitted(
    backend: Backend,
    table: Table,
    loss: Metric,
    batch: Batch,
    steps: int,
    scaled: bool = False,
    is_held: Bools | bool = False,
) -> Batch:
    """With `scaled`, each tree becomes `offset + factor * tree`, and those two are fitted first."""
    goal = goal_without_a_tree(backend, table, loss)
    ids, batch = batch.ids, batch.with_trees(batch.nodes, batch.offsets, np.zeros_like(batch.ids))
    if scaled:
        batch = with_scaling(batch)
        problem = problem_of(batch, ~is_scaling(batch))
        batch = goal.fit(problem, _SCALING_STEPS, _GAIN).batch
    if steps:
        gain = _GAIN if steps <= _FEW_STEPS and table.sigma is None else _LAST_GAIN
        batch = goal.fit(problem_of(batch, is_held), steps, gain).batch
    return batch.with_trees(batch.nodes, batch.offsets, ids)
