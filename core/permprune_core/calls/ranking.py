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
from permprune_core.pruning.engine import compare_losses, evaluate_cohort
from permprune_core.text.dialect import Scope
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.forest import Forest
from permprune_core.trees.losses import LOSSES, Loss, Metric, loss_between
from permprune_core.trees.options import Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Tree

_TIE = 1e-6  # of the loss; two ways to write one formula may differ by that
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
    keys: Sequence[tuple[float, ...]],
    table: Table,
    options: Options,
    slack: float,
    most_loss: float = math.inf,
) -> list[Standing]:
    """Ranks the models by their left-out losses, and tests each against the best.

    As any of its rivals might have been that, a p-value is multiplied by their number. So a model
    that is truly no worse than any other is ruled out in at most `alpha` of all tables. Of the
    rest, that with the least key is recommended, unless its loss is over `most_loss`.
    """
    means = _mean_losses(losses)
    is_tied = is_no_worse(means, means.min(), slack)
    order = sorted(range(len(means)), key=lambda at: (0 if is_tied[at] else means[at], keys[at]))
    p = p_of_being_worse(backend, losses, order[0], ~is_tied, table, options)
    is_fit = (p > options.alpha) & is_no_worse(means, most_loss, slack)
    best = min((at for at in order if is_fit[at]), key=keys.__getitem__, default=None)
    ranks = np.argsort(order) + 1
    return [
        Standing(int(ranks[at]), own, own <= options.alpha, at == best)
        for at, own in enumerate(p.tolist())
    ]


def p_of_being_worse(
    backend: Backend,
    losses: Sequence[RowLosses],
    best: int,
    is_tested: Bools,
    table: Table,
    options: Options,
) -> Floats:
    """Returns p-values that are small for a model that is worse than the best, times its rivals."""
    is_finite, rivals = np.isfinite(_mean_losses(losses)), len(losses) - 1
    p = np.where(is_finite, 1.0, 0.0)
    if (is_tested := is_tested & is_finite).any():
        flips = math.ceil(min(_FLIPS_PER_RIVAL * rivals / options.alpha, _MOST_FLIPS))
        options = replace(options, margin=0, permutations=max(options.permutations, flips))
        # Leaving rows out charges a further parameter on every row alike, which flipping signs
        # would take for evidence. So a model must also be shown worse as it was fitted.
        kinds = map(np.array, zip(*losses, strict=True))
        gains = np.vstack([each[best] - each[is_tested] for each in kinds])
        groups = table.group_codes.astype(np.float64)
        found, _ = compare_losses(backend, np.zeros(len(table)), gains, options, groups)
        p[is_tested] = np.minimum(found.reshape(2, -1).max(axis=0) * rivals, 1)
    return p


@np.errstate(all="ignore")
def _mean_losses(losses: Sequence[RowLosses]) -> Floats:
    return np.nan_to_num([each.left_out.mean() for each in losses], nan=np.inf, posinf=np.inf)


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
