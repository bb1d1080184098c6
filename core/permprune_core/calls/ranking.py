"""Which of several models the rows support, as a model confidence set says it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.calls.job import groups_of
from permprune_core.fitting.linearised import leave_one_out_shifts
from permprune_core.pruning.engine import compare_losses, evaluate_group
from permprune_core.pruning.group import ROWS_FOR_TESTED_EDITS
from permprune_core.stats.losses import loss_between
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Floats
from permprune_core.trees.forest import Forest
from permprune_core.trees.options import Loss, Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree
from permprune_core.trees.work import Work

_TIE = 1e-6  # of the loss; two ways to write one formula may differ by that
_FAR_WORSE = 2.0  # times the least loss
_FLIPS_PER_RIVAL, _MOST_FLIPS = 4, 10**6  # the first is over alpha


class Standing(NamedTuple):
    rank: int
    p: float
    ruled_out: bool
    recommended: bool


def standings(
    backend: Backend,
    losses: Floats,
    sizes: Sequence[tuple[int, ...]],
    table: Table,
    options: Options,
    slack: float,
) -> Work[list[Standing]]:
    """`losses` has each model's weighted loss on each row, and `sizes` order them by simplicity.

    Each model is tested against the best. As any of its rivals might have been that, its p-value
    is multiplied by their number. So a model that is truly no worse than any other is ruled out in
    at most `alpha` of all tables.
    """
    with np.errstate(all="ignore"):
        means = np.nan_to_num(losses.mean(axis=1), nan=np.inf, posinf=np.inf)
    is_tied = means <= means.min() * (1 + _TIE) + slack
    order = sorted(range(len(means)), key=lambda at: (0 if is_tied[at] else means[at], sizes[at]))
    p, rivals = np.where(np.isfinite(means), 1.0, 0.0), len(means) - 1
    if (tested := np.isfinite(means) & ~is_tied).any():
        flips = math.ceil(min(_FLIPS_PER_RIVAL * rivals / options.alpha, _MOST_FLIPS))
        options = replace(options, margin=0, permutations=max(options.permutations, flips))
        gains = losses[order[0]] - losses[tested]
        found, _ = yield from compare_losses(
            backend, np.zeros(len(table)), gains, options, table.groups
        )
        p[tested] = np.minimum(found * rivals, 1)

    left = [at for at in order if p[at] > options.alpha]
    if table.group_count < ROWS_FOR_TESTED_EDITS:  # the test may then keep even a hopeless model
        left = [at for at in left if means[at] <= _FAR_WORSE * means.min() + slack]
    simplest, ranks = min(left, key=sizes.__getitem__, default=None), np.argsort(order) + 1
    return [
        Standing(int(ranks[at]), own, own <= options.alpha, at == simplest)
        for at, own in enumerate(p.tolist())
    ]


def row_losses(
    backend: Backend, scope: Scope, tree: Tree, table: Table, loss: Loss | None, was_fitted: bool
) -> Work[Floats]:
    """Weighted. If its constants were fitted to these rows, each is scored as if left out."""
    [group] = groups_of(Forest.of({0: tree}, scope.labels), scope, loss)
    table = group.coded(table)
    assert table.y is not None
    _, [outputs] = yield from evaluate_group(backend, group, table, True)
    if was_fitted:
        [shifts] = yield from leave_one_out_shifts(backend, table, group.loss, group.batch)
        outputs = outputs * np.exp(shifts) if loss == "relative" else outputs + shifts
    return loss_between(outputs, table.y, group.loss) * table.unit_weights()
