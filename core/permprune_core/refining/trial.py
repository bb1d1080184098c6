"""Holds candidates against their submitted trees, on all the evidence that there is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.backend.steps import Baseline, Outputs, Rows
from permprune_core.fitting.linearised import expected_logit_shifts, leave_one_out_shifts
from permprune_core.fitting.scale_free import ScaleFree
from permprune_core.refining.front import Entry, Obstacle
from permprune_core.refining.guard import Guard
from permprune_core.refining.settings import Fit
from permprune_core.refining.task import Task
from permprune_core.searching.score import costs
from permprune_core.searching.tuning import SHORT_LAW_COST
from permprune_core.stats.permutation import p_values
from permprune_core.stats.residuals import design_effects
from permprune_core.trees.arrays import Bools, Floats, Ints, costed_tiles
from permprune_core.trees.losses import CLASS_LOSSES, SQUARED_LOSSES, least_loss
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

# Times the loss that the margin allows. Harm on a handful of rows is past the reach of the test.
_PLAINLY_WORSE = 1.5
_LUCKY_ERRORS = 3  # that a classifier may make beyond that
_TYPED_SIZE, _MOST_FOR_A_FORM = 20, 2  # nodes, and times the correction for the constants
_CLEARLY_BETTER = 0.5  # of the submitted tree's loss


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


@dataclass(frozen=True)
class Trial:
    task: Task
    guard: Guard
    test: Panel
    vetoes: dict[Obstacle, Panel]  # pooled with other rows, one table's harm could be outvoted
    scale_free: ScaleFree

    @classmethod
    def of(cls, task: Task, submitted: Batch) -> Self:
        shifts = _submitted_shifts(task, submitted) if task.training else None
        places = None if task.settings.strict else task.labelled_places
        test = Panel.of(task, task.tested, places, submitted, shifts)
        vetoes: dict[Obstacle, Panel] = {}
        if task.training:
            own = task.labelled_places - len(task.unseen)
            vetoes["training"] = Panel.of(task, task.training, own, submitted, shifts)
        if task.has_rows_beside_the_fit and not task.settings.strict:
            vetoes["validation"] = Panel.of(task, task.unseen, None, submitted, None)
        # Under `strict`, nothing before the test may see a validation target.
        seen = task.labelled if task.settings.strict else task.pooled
        losses = task.losses(submitted, seen)
        scale_free = ScaleFree.of(task.backend, seen, task.options, submitted, losses)
        return cls(task, Guard.of(task, submitted), test, vetoes, scale_free)

    @property
    def losses_before(self) -> Floats:
        """The submitted trees', on the rows of the test."""
        return self.test.baseline.mean_loss

    def entries(self, batch: Batch, fit: Fit, mends_pole: Bools) -> list[Entry]:
        """`fit` says what the constants were fitted to. With `none`, the trees are bases."""
        task, found = self.task, []
        budget = task.backend.vectors_per_tile(3 * (len(task.pooled) + len(task.probes)))
        for tile in costed_tiles(batch.lengths, budget):
            found += self._entries(batch.take(np.r_[tile]), fit, mends_pole[tile])
        return found

    def _entries(self, batch: Batch, fit: Fit, mends_pole: Bools) -> list[Entry]:
        task, before = self.task, self.losses_before[batch.ids]
        shifts = None
        if task.training or fit == "data":
            # A search among many forms finds one that separates a few classes by chance.
            is_doubted = task.options.loss in CLASS_LOSSES and not task.has_rows_beside_the_fit
            shifts = _shifts(task, batch, is_doubted and fit == "data")
        scores = self.test.scores(batch, shifts)
        identical = self.guard.identical(batch)
        is_testable = np.isfinite(before) & task.is_testable
        p = np.where(identical, 0.0, np.where(is_testable, scores.p, 1.0))

        enough = before if task.settings.is_from_table else _CLEARLY_BETTER * before
        is_better = (fit == "data") & (scores.losses < enough)
        is_better &= (p <= task.options.alpha) | (not task.is_testable)
        cost, fitted = costs(batch, task.are_typed(batch, self.guard.judge.batch))
        obstacles: dict[Obstacle, Bools] = {}
        for name, panel in self.vetoes.items():
            obstacles[name] = panel.scores(batch, shifts).are_past_the_margin
        obstacles["scaling"] = self.scale_free.are_spoilt(batch)
        obstacles["guard"] = self._guarded(batch, fit, mends_pole, is_better, cost)

        losses = task.losses(batch, task.validation)
        on_training = task.losses(batch, task.labelled) if task.training else losses
        effects = _design_effects(task, batch)
        found = []
        columns = (losses, scores.losses, on_training, p, cost, fitted, effects)
        for at, figures in enumerate(zip(*(each.tolist() for each in columns), strict=True)):
            found.append(Entry(batch.tree_at(at).nodes, fit, *figures))
            if not identical[at]:
                found[-1].stopped_by = next(
                    (name for name in obstacles if obstacles[name][at]), None
                )
        return found

    def _guarded(
        self, batch: Batch, fit: Fit, mends_pole: Bools, is_better: Bools, cost: Floats
    ) -> Bools:
        """Returns whether each formula misbehaves where there are no rows."""
        task, guard = self.task, self.guard
        # To follow the submitted tree is no use where that is at fault.
        is_stopped = guard.stops(batch, fit, mends_pole) & ~is_better
        if fit == "none" or task.settings.is_from_table:
            return is_stopped
        # A short formula that fits far better is a law, and may have a pole. A long one mimics.
        is_short = cost <= SHORT_LAW_COST + task.scaling_nodes
        is_stopped |= guard.fails_at_zero(batch, may_diverge=is_better & is_short)
        if fit == "data" and not task.has_rows_beside_the_fit:
            is_stopped |= guard.overshoots(batch, self.losses_before) & ~is_short
        return is_stopped


def _design_effects(task: Task, batch: Batch) -> Floats:
    table = task.labelled
    if table.y is None or not table.is_grouped:
        return np.ones(len(batch))
    outputs = task.outputs(batch, table.X)
    with np.errstate(all="ignore"):
        if task.options.loss in CLASS_LOSSES:
            outputs = 1 / (1 + np.exp(-outputs))
        errors = np.log(outputs / table.y) if task.options.loss == "relative" else outputs - table.y
        return design_effects(errors * np.sqrt(table.unit_weights()), table)


def _shifts(task: Task, batch: Batch, is_doubted: bool = False) -> Floats:
    table, loss, found = task.labelled, task.options.loss, []
    for tile in batch.tiles(task.backend.vectors_per_tile(3 * len(table))):
        if is_doubted:
            found.append(expected_logit_shifts(task.backend, table, tile))
        else:
            found.append(leave_one_out_shifts(task.backend, table, loss, tile))
    return np.concatenate(found)


def _submitted_shifts(task: Task, submitted: Batch) -> Floats:
    """No larger than the tree's usual error on the validation rows, or than one logit.

    A tree with many constants that were never fitted would otherwise be too easy to beat.
    """
    losses, loss = task.losses(submitted, task.validation)[:, None], task.options.loss
    most = np.sqrt(losses) if loss in SQUARED_LOSSES else losses if loss == "absolute" else 1.0
    shifts = _shifts(task, submitted)
    if task.is_one_table:  # no unseen row shows how a large tree's form was picked to suit these
        shifts *= np.clip(submitted.lengths / _TYPED_SIZE, 1, _MOST_FOR_A_FORM)[:, None]
    return np.clip(shifts, -most, most)
