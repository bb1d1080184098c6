"""Refits formulas' constants or their linear scaling, and changes nothing else."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.goals import goal_without_a_tree, sample_of
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import LOSSES, NUMERIC_LOSSES, Metric, loss_between
from permprune_core.trees.options import Options
from permprune_core.trees.scaling import is_scaling, with_scaling
from permprune_core.trees.table import Table, best_constant_loss
from permprune_core.trees.tree import Batch

_GAIN = 1e-5  # a step that promises less than this share of the loss is not taken
_FEW_STEPS, _LAST_GAIN = 10, 1e-13  # whoever asks for more steps wants the last digits too
_SCALING_STEPS = 8  # under the squared loss, one or two reach the best line
ROWS_TO_JUDGE_A_SCALING = 20  # on fewer, any tree may follow the targets by chance
_ROWS = 256
_CLEAR_GAIN, _CHANCE_GAIN = 0.2, 4  # shares of a constant's loss; the second is over the rows


def refit(
    backend: Backend,
    table: Table,
    loss: Metric,
    batch: Batch,
    steps: int,
    scaled: bool = False,
    is_held: Bools | bool = False,
) -> Batch:
    """Fits the constants. With `scaled`, an offset and a factor are added and fitted first."""
    goal = goal_without_a_tree(backend, table, loss)
    ids, batch = batch.ids, batch.with_ids(np.zeros_like(batch.ids))
    if scaled:
        batch = with_scaling(batch)
        problem = problem_of(batch, ~is_scaling(batch))
        batch = goal.fit(problem, _SCALING_STEPS, _GAIN).batch
    if steps:
        gain = _GAIN if steps <= _FEW_STEPS and table.sigma is None else _LAST_GAIN
        batch = goal.fit(problem_of(batch, is_held), steps, gain).batch
    return batch.with_ids(ids)


def losses_once_scaled(backend: Backend, table: Table, loss: Metric, batch: Batch) -> Floats:
    """Returns each tree's loss with the offset and factor of least squares.

    On a long table, it is estimated from a sample, as a share of a constant's loss.
    """
    batch, columns = batch.narrowed()
    sample, found = sample_of(table, _ROWS, 0)[0].narrowed(columns), []
    rows = backend.tests.load(sample)
    for tile in batch.tiles(backend.vectors_per_tile(4 * rows.count)):
        found.append(_losses_of_lines(backend.predict(rows, tile), sample, loss))
    losses = np.concatenate(found)
    if len(sample) < len(table):
        with np.errstate(all="ignore"):
            losses *= np.divide(best_constant_loss(table, loss), best_constant_loss(sample, loss))
    return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)


@np.errstate(all="ignore")
def _losses_of_lines(outputs: Floats, table: Table, loss: Metric) -> Floats:
    """Returns the loss of the straight line from each vector of outputs to the targets."""
    y, weights = np.asarray(table.y), table.unit_weights()
    units = LOSSES[loss].error_unit(y)
    shares = weights * np.square(np.min(units) / units)
    shares = shares / shares.sum()
    centred, mean = outputs - (outputs * shares).sum(axis=1, keepdims=True), y @ shares
    factors = (centred * shares * (y - mean)).sum(axis=1) / (centred**2 * shares).sum(axis=1)
    lines = mean + np.nan_to_num(factors, posinf=0, neginf=0)[:, None] * centred
    return np.asarray((loss_between(lines, y, loss) * weights).mean(axis=1))


@dataclass(frozen=True)
class ScaleFree:
    """Watches formulas that were evolved with a scale-free fitness, and predict well once scaled.

    A test of them as they stand cannot see which changes spoil that.
    """

    backend: Backend
    table: Table
    options: Options
    losses: Floats  # by id: once scaled, or infinite for a formula that is not of this kind

    @classmethod
    def of(
        cls, backend: Backend, table: Table, options: Options, batch: Batch, losses: Floats
    ) -> Self:
        """Finds the trees of this kind, given the `losses` of all as they stand."""
        scaled, loss = np.full(len(batch), np.inf), options.loss
        applies = loss in NUMERIC_LOSSES and not options.linear_scaling
        if applies and table.group_count >= ROWS_TO_JUDGE_A_SCALING:
            constant = best_constant_loss(table, loss)
            gain = _CLEAR_GAIN + _CHANCE_GAIN / table.group_count
            with np.errstate(invalid="ignore"):
                bounds = np.minimum(losses, constant) - gain * constant
            if (is_poor := np.isfinite(losses) & (bounds > 0)).any():
                own = losses_once_scaled(backend, table, loss, batch.select(is_poor))
                scaled[is_poor] = np.where(own < bounds[is_poor], own, np.inf)
        return cls(backend, table, options, scaled)

    def are_spoilt(self, changed: Batch) -> Bools:
        """Returns whether each, once scaled, is past the margin of the tree that has its id."""
        before, loss = self.losses[changed.ids], self.options.loss
        is_spoilt = np.isfinite(before)
        if is_spoilt.any():
            own = changed.select(is_spoilt)
            after = losses_once_scaled(self.backend, self.table, loss, own)
            slack = self.table.least_loss(loss)
            is_spoilt[is_spoilt] = after > (1 + self.options.margin) * before[is_spoilt] + slack
        return is_spoilt
