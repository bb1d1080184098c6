"""Holds candidates against their submitted trees on the validation rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.arrays import Bools, Floats, costed_tiles
from permprune_core.backend import ALLOWANCE_CAP, Outputs
from permprune_core.formulas.judge import FormulaJudge
from permprune_core.formulas.refine.front import Entry
from permprune_core.formulas.refine.goals import sample_of
from permprune_core.formulas.refine.linearised import leave_one_out_shifts
from permprune_core.formulas.refine.settings import FITTED_ROWS
from permprune_core.formulas.refine.task import Task
from permprune_core.group import ROWS_FOR_TESTED_EDITS
from permprune_core.options import CLASS_LOSSES
from permprune_core.stats.flips import plan_for
from permprune_core.stats.permutation import p_values
from permprune_core.table import Table
from permprune_core.tree import Batch
from permprune_core.work import Work


@dataclass(frozen=True)
class Trial:
    task: Task
    probes: Table
    judge: FormulaJudge  # whose current trees are the submitted ones
    is_data: bool  # whether the candidates were fitted to targets

    @classmethod
    def of(cls, task: Task, submitted: Batch, fitted_to_data: bool = False) -> Work[Self]:
        probes = task.near_probes if fitted_to_data else task.probes
        rows = task.backend.tests.load(task.validation, probes)
        judge = yield from FormulaJudge.of_outputs(task.backend, rows, submitted, task.options)
        return cls(task, probes, judge, fitted_to_data)

    def entries(self, batch: Batch, are_bases: bool = False) -> Work[list[Entry]]:
        rows, found = self.judge.baseline.rows, []
        budget = self.task.backend.vectors_per_tile(3 * (rows.count + rows.probes))
        for tile in costed_tiles(batch.lengths, budget):
            trees = batch.take(np.r_[tile])
            for at, figures in enumerate((yield from self._figures(trees, are_bases)).T.tolist()):
                found.append(Entry(trees.tree_at(at).nodes, are_bases, *figures))
        return found

    def _figures(self, batch: Batch, are_bases: bool) -> Work[Floats]:
        """Those of an `Entry`, from its loss to its p-value."""
        task, backend, baseline = self.task, self.task.backend, self.judge.baseline
        rows, loss = baseline.rows, task.options.loss
        variants = yield from backend.formulas.outputs(rows, batch, probes=True)
        identical = yield from backend.formulas.identical(self.judge.current, baseline, variants)
        on_training = fair_losses = losses = yield from backend.tests.mean_losses(
            rows, variants, loss
        )
        if task.training is not None:
            on_training = yield from task.losses(batch, task.labelled)
        if self.is_data and task.training is None:
            variants = yield from self._as_if_left_out(batch)
            fair_losses = yield from backend.tests.mean_losses(rows, variants, loss)

        p = np.where(identical, 0.0, 1.0)
        is_tested = ~identical & np.isfinite(baseline.mean_loss[batch.ids])
        if rows.count >= ROWS_FOR_TESTED_EDITS and is_tested.any():
            plan = plan_for(rows.count, task.options)
            p[is_tested] = (yield from p_values(backend, baseline, variants[is_tested], plan)).p
        if not self.is_data and not are_bases and loss not in CLASS_LOSSES:
            p[~identical & (yield from self._strays(batch))] = 1.0
        return np.nan_to_num([losses, fair_losses, on_training, p], nan=np.inf, posinf=np.inf)

    def _strays(self, batch: Batch) -> Work[Bools]:
        """Whether each is further from its submitted tree, on the probes, than the targets are.

        The usual guard would let it be, if luck on a few rows has lowered its loss by much.
        """
        task, rows = self.task, len(self.task.validation)
        assert task.validation.y is not None
        X, power = (
            np.vstack([task.validation.X, self.probes.X]),
            2 if task.options.loss == "squared" else 1,
        )
        submitted = (yield from task.outputs(self.judge.batch, X))[batch.ids]
        outputs = yield from task.outputs(batch, self.probes.X)
        with np.errstate(all="ignore"):
            losses = np.abs(submitted[:, :rows] - task.validation.y) ** power
            usual = np.minimum(losses, ALLOWANCE_CAP * np.median(losses, axis=1)[:, None])
            gaps = np.abs(outputs - submitted[:, rows:]) ** power
            drift = np.where(np.isfinite(submitted[:, rows:]), gaps, 0).mean(axis=1)
            return drift > usual @ task.validation.unit_weights() / rows

    def _as_if_left_out(self, batch: Batch) -> Work[Outputs]:
        task = self.task
        outputs = yield from task.outputs(batch, np.vstack([task.validation.X, self.probes.X]))
        table, fitted = sample_of(task.validation, FITTED_ROWS, task.options.seed)
        shifts = yield from leave_one_out_shifts(task.backend, table, task.options.loss, batch)
        with np.errstate(all="ignore"):
            outputs[:, fitted] += shifts
        matrix = task.backend.tests.load_outputs(self.judge.baseline.rows, outputs)
        return Outputs(matrix, np.arange(len(batch)), batch.ids)
