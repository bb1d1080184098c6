"""Which of several models the rows support, as a model confidence set says it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.calls.job import cohorts_of
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.pruning.cohort import ROWS_FOR_TESTED_EDITS
from permprune_core.pruning.engine import compare_losses, evaluate_cohort
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.forest import Forest
from permprune_core.trees.losses import LOSSES, Loss, Metric, loss_between
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_TIE = 1e-6  # of the loss; two ways to write one formula may differ by that
_FAR_WORSE = 2.0  # times the least loss
_FLIPS_PER_RIVAL, _MOST_FLIPS = 4, 10**6  # the first is over alpha


class Standing(NamedTuple):
    rank: int
    p: float
    ruled_out: bool
    recommended: bool


class RowLosses(NamedTuple):
    """Weighted losses on each row. The two are the same on rows that a fit has not seen."""

    left_out: Floats
    as_fitted: Floats


def standings(
    backend: Backend,
    losses: Sequence[RowLosses],
    sizes: Sequence[tuple[int, ...]],
    table: Table,
    options: Options,
    slack: float,
    constant_loss: float = math.inf,
) -> list[Standing]:
    """Ranks the models by their left-out losses, and tests each against the best.

    As any of its rivals might have been that, a p-value is multiplied by their number. So a model
    that is truly no worse than any other is ruled out in at most `alpha` of all tables. `sizes`
    order the models by simplicity, and none is recommended whose loss is over `constant_loss`.
    """
    left_out, as_fitted = map(np.array, zip(*losses, strict=True))
    with np.errstate(all="ignore"):
        means = np.nan_to_num(left_out.mean(axis=1), nan=np.inf, posinf=np.inf)
    is_tied = is_no_worse(means, means.min(), slack)
    order = sorted(range(len(means)), key=lambda at: (0 if is_tied[at] else means[at], sizes[at]))
    p, rivals = np.where(np.isfinite(means), 1.0, 0.0), len(means) - 1
    if (tested := np.isfinite(means) & ~is_tied).any():
        flips = math.ceil(min(_FLIPS_PER_RIVAL * rivals / options.alpha, _MOST_FLIPS))
        options = replace(options, margin=0, permutations=max(options.permutations, flips))
        # Leaving rows out charges a further parameter on every row alike, which flipping signs
        # would take for evidence. So a model must also be shown worse as it was fitted.
        gains = np.vstack([each[order[0]] - each[tested] for each in (left_out, as_fitted)])
        found, _ = compare_losses(
            backend, np.zeros(len(table)), gains, options, table.group_codes.astype(np.float64)
        )
        p[tested] = np.minimum(found.reshape(2, -1).max(axis=0) * rivals, 1)

    is_fit = (p > options.alpha) & is_no_worse(means, constant_loss, slack)
    if table.group_count < ROWS_FOR_TESTED_EDITS:  # the test may then keep even a hopeless model
        is_fit &= means <= _FAR_WORSE * means.min() + slack
    simplest = min((at for at in order if is_fit[at]), key=sizes.__getitem__, default=None)
    ranks = np.argsort(order) + 1
    return [
        Standing(int(ranks[at]), own, own <= options.alpha, at == simplest)
        for at, own in enumerate(p.tolist())
    ]


def is_no_worse(losses: Floats, other: float, slack: float) -> Bools:
    """Returns whether each loss is at most the other, but for rounding."""
    return losses <= other * (1 + _TIE) + slack


def row_losses(
    backend: Backend, scope: Scope, tree: Tree, table: Table, loss: Loss | None, was_fitted: bool
) -> RowLosses:
    """Returns a tree's losses on these rows, to which its constants may have been fitted."""
    [cohort] = cohorts_of(Forest.of({0: tree}, scope.labels), scope, loss)
    table = cohort.coded(table)
    _, [outputs] = evaluate_cohort(backend, cohort, table, True)
    moved = outputs
    if was_fitted:
        [fit] = fits_of(backend, table, cohort.loss, problem_of(cohort.batch))
        moved = LOSSES[cohort.loss].shifted(outputs, fit.left_out_shifts())
    return RowLosses(*weighted_losses(np.array([moved, outputs]), table, cohort.loss))


def weighted_losses(outputs: Floats, table: Table, loss: Metric) -> Floats:
    assert table.y is not None
    return loss_between(outputs, table.y, loss) * table.unit_weights()
