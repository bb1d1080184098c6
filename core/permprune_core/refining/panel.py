"""Rows on which formulas are held against their submitted trees, each row as if it were new."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.backend.steps import Baseline, Outputs, Rows
from permprune_core.refining.task import Task
from permprune_core.stats.constants import least_loss
from permprune_core.stats.permutation import p_values
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.options import CLASS_LOSSES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

# Times the loss that the margin allows. Harm on a handful of rows is past the reach of the test.
_PLAINLY_WORSE = 1.5
_LUCKY_ERRORS = 3  # that a classifier may make beyond that


@dataclass(frozen=True)
class Scores:
    losses: Floats
    p: Floats  # small if the loss is within the margin
    are_past_the_margin: Bools  # as far as these rows show


@dataclass(frozen=True)
class Panel:
    """A tree's `shifts` say how its output on each labelled row would move had its fit not seen
    that row. They are None for a tree that was not fitted to those rows.
    """

    task: Task
    labelled_places: Ints | None  # of those rows among these, if they are here
    baseline: Baseline

    @classmethod
    def of(
        cls, task: Task, table: Table, places: Ints | None, submitted: Batch, shifts: Floats | None
    ) -> Self:
        rows = task.backend.tests.load(table)
        outputs = _fair_outputs(task, rows, places, submitted, shifts)
        return cls(task, places, task.backend.tests.baseline(rows, outputs, task.options))

    def scores(self, batch: Batch, shifts: Floats | None) -> Scores:
        task, rows, options = self.task, self.baseline.rows, self.task.options
        outputs = _fair_outputs(task, rows, self.labelled_places, batch, shifts)
        losses = task.backend.tests.mean_losses(rows, outputs, options.loss)
        p = p_values(task.backend, self.baseline, outputs, plan_for(rows.table, options)).p

        assert rows.table.y is not None
        slack = 0.0 if options.loss == "zero-one" else least_loss(rows.table.y, options.loss)
        with np.errstate(over="ignore"):
            allowed = (1 + options.margin) * self.baseline.mean_loss[batch.ids] + slack
            plainly = _PLAINLY_WORSE * allowed + (
                _LUCKY_ERRORS / rows.count if options.loss in CLASS_LOSSES else 0
            )
        losses = np.nan_to_num(losses, nan=np.inf, posinf=np.inf)
        is_shown = (p >= 1 - options.alpha) | (losses > plainly)
        return Scores(losses, p, (losses > allowed) & is_shown)


def _fair_outputs(
    task: Task, rows: Rows, places: Ints | None, batch: Batch, shifts: Floats | None
) -> Outputs:
    outputs = task.backend.formulas.outputs(rows, batch)
    if places is None or shifts is None:
        return outputs
    values = task.backend.tests.predictions(rows, outputs).copy()
    with np.errstate(all="ignore"):
        if task.options.loss == "relative":
            values[:, places] *= np.exp(shifts)
        else:
            values[:, places] += shifts
    return Outputs(task.backend.tests.load_outputs(rows, values), np.arange(len(batch)), batch.ids)
