"""Formulas that were evolved with a scale-free fitness, and predict well only once scaled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.steps import Backend
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import refitted
from permprune_core.stats.constants import best_constant_loss, least_loss
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.options import NUMERIC_LOSSES, Metric, Options
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_core.trees.work import Work

ROWS_TO_JUDGE_A_SCALING = 20  # on fewer, any tree may follow the targets by chance
_ROWS = 1024
_CLEAR_GAIN = 0.2  # of a constant's loss


def losses_once_scaled(backend: Backend, table: Table, loss: Metric, batch: Batch) -> Work[Floats]:
    """Returns each tree's loss with the best offset and factor, on a sample of a long table."""
    batch, columns = batch.narrowed()
    table, found = sample_of(table, _ROWS, 0)[0].narrowed(columns), []
    rows = backend.tests.load(table)
    for tile in batch.tiles(backend.vectors_per_tile(3 * rows.count)):
        scaled = yield from refitted(backend, table, loss, tile, 0, scaled=True)
        outputs = yield from backend.formulas.outputs(rows, scaled)
        found.append((yield from backend.tests.mean_losses(rows, outputs, loss)))
    return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)


@dataclass(frozen=True)
class ScaleFree:
    """Tells which changes spoil such formulas. A test of them as they stand cannot see that."""

    backend: Backend
    table: Table
    options: Options
    losses: Floats  # by id: once scaled, or infinite for a formula that is not of this kind

    @classmethod
    def of(
        cls, backend: Backend, table: Table, options: Options, batch: Batch, losses: Floats
    ) -> Work[Self]:
        """Finds the trees of this kind, given the `losses` of all as they stand."""
        scaled, loss = np.full(len(batch), np.inf), options.loss
        applies = loss in NUMERIC_LOSSES and not options.linear_scaling
        if applies and table.group_count >= ROWS_TO_JUDGE_A_SCALING:
            constant = best_constant_loss(table, loss)
            with np.errstate(invalid="ignore"):
                bounds = np.minimum(losses, constant) - _CLEAR_GAIN * constant
            if (is_poor := np.isfinite(losses) & (bounds > 0)).any():
                own = yield from losses_once_scaled(backend, table, loss, batch.select(is_poor))
                scaled[is_poor] = np.where(own < bounds[is_poor], own, np.inf)
        return cls(backend, table, options, scaled)

    def are_spoilt(self, changed: Batch) -> Work[Bools]:
        """Returns whether each, once scaled, is past the margin of the tree that has its id."""
        before, loss = self.losses[changed.ids], self.options.loss
        is_spoilt = np.isfinite(before)
        if is_spoilt.any():
            own = changed.select(is_spoilt)
            after = yield from losses_once_scaled(self.backend, self.table, loss, own)
            slack = least_loss(np.asarray(self.table.y), loss)
            is_spoilt[is_spoilt] = after > (1 + self.options.margin) * before[is_spoilt] + slack
        return is_spoilt
