"""Holds formulas against their submitted trees, on all the evidence that there is."""

from collections.abc import Iterator

import numpy as np

from permprune_core.backend.flips import plan_for
from permprune_core.backend.steps import Outputs
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.fitting.goals import sample_of
from permprune_core.fitting.refit import ScaleFree
from permprune_core.pruning.formulas.probes import PROBE_ROWS
from permprune_core.refining.context import Context
from permprune_core.refining.front import Candidate, Obstacle
from permprune_core.refining.guard import Guard
from permprune_core.refining.options import FITTED_ROWS, FitTarget
from permprune_core.refining.poles import poles_between
from permprune_core.searching.score import are_typed, costs
from permprune_core.searching.tuning import SHORT_LAW_COST
from permprune_core.stats.permutation import p_values
from permprune_core.stats.residuals import design_effects
from permprune_core.trees.arrays import Bools, Floats, Ints, costed_tiles
from permprune_core.trees.losses import CLASS_LOSSES, LOSSES
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

# Times the loss that the margin allows. Harm on a handful of rows is past the reach of the test.
_PLAINLY_WORSE = 1.5
_LUCKY_ERRORS = 3  # that a classifier may make beyond that
_TYPED_SIZE, _MOST_FOR_A_FORM = 20, 2  # nodes, and times the correction for the constants
_CLEARLY_BETTER = 0.5  # of the submitted tree's loss


class PairedTest:
    """Tests formulas against their submitted trees on one table, with each row as if it were new.

    `places` says where the table has the rows of the fit, if it has them. On those, a tree's
    outputs move by its `shifts`, which are None for a tree that was not fitted.
    """

    def __init__(
        self,
        context: Context,
        table: Table,
        places: Ints | None,
        trees: Batch,
        shifts: Floats | None,
    ) -> None:
        self.backend, self.options, self.places = context.backend, context.options, places
        self.rows = self.backend.tests.load(context.in_blocks(table))
        outputs = self._left_out_outputs(trees, shifts)
        self.baseline = self.backend.tests.baseline(self.rows, outputs, self.options)

    def _left_out_outputs(self, batch: Batch, shifts: Floats | None) -> Outputs:
        tests, outputs = self.backend.tests, self.backend.formulas.outputs(self.rows, batch)
        if self.places is None or shifts is None:
            return outputs
        values = tests.predictions(self.rows, outputs).copy()
        with np.errstate(all="ignore"):
            values[:, self.places] = LOSSES[self.options.loss].shifted(
                values[:, self.places], shifts
            )
        return Outputs(tests.load_outputs(self.rows, values), np.arange(len(batch)), batch.ids)

    def run(self, batch: Batch, shifts: Floats | None) -> tuple[Floats, Floats]:
        """Returns the losses, and p-values that are small if those are within the margin."""
        outputs = self._left_out_outputs(batch, shifts)
        losses = self.backend.tests.mean_losses(self.rows, outputs, self.options.loss)
        p = p_values(
            self.backend, self.baseline, outputs, plan_for(self.rows.table, self.options)
        ).p
        return np.nan_to_num(losses, nan=np.inf, posinf=np.inf), p

    @np.errstate(over="ignore")
    def rules_out(self, batch: Batch, shifts: Floats | None) -> Bools:
        """Returns whether these rows show each formula to be past the margin."""
        options, (losses, p) = self.options, self.run(batch, shifts)
        slack = self.rows.table.least_loss(options.loss)
        allowed = (1 + options.margin) * self.baseline.mean_loss[batch.ids] + slack
        luck = _LUCKY_ERRORS / self.rows.table.trials if options.loss in CLASS_LOSSES else 0
        is_shown = (p >= 1 - options.alpha) | (losses > _PLAINLY_WORSE * allowed + luck)
        return (losses > allowed) & is_shown


class Examiner:
    """Makes candidates of formulas, by testing and guarding them."""

    def __init__(self, context: Context, submitted: Batch) -> None:
        self.context, self.submitted, self.guard = context, submitted, Guard(context, submitted)
        options, training, visible = context.options, context.training, context.visible_rows
        shifts = _submitted_shifts(context, submitted) if training else None
        places = sample_of(training or context.validation, FITTED_ROWS, options.seed)[1]
        in_test = None if options.strict else places + (len(context.unseen) if training else 0)
        self._test = PairedTest(context, context.test_rows, in_test, submitted, shifts)
        self.losses_before = self._test.baseline.mean_loss  # left out, on the rows of the test
        # Pooled with other rows, one table's harm could be outvoted, so each table has a veto.
        self._vetoes: dict[Obstacle, PairedTest] = {}
        if training:
            self._vetoes["training"] = PairedTest(context, training, places, submitted, shifts)
        if context.has_rows_beside_the_fit and not options.strict:
            self._vetoes["validation"] = PairedTest(context, context.unseen, None, submitted, None)
        losses = context.losses(submitted, visible)
        self.scale_free = ScaleFree.of(context.backend, visible, options, submitted, losses)

    def examine(self, batch: Batch, fit: FitTarget, had_pole: Bools) -> list[Candidate]:
        """Returns a candidate for each formula. `had_pole` is of the submitted trees, by id."""
        budget = self.context.backend.vectors_per_tile(3 * (len(self.context.pooled) + PROBE_ROWS))
        tiles = (batch.take(np.r_[tile]) for tile in costed_tiles(batch.lengths, budget))
        return [each for own in tiles for each in self._examine(own, fit, had_pole[own.ids])]

    def _examine(self, batch: Batch, fit: FitTarget, had_pole: Bools) -> Iterator[Candidate]:
        context, options, before = self.context, self.context.options, self.losses_before[batch.ids]
        shifts = None
        if context.training or fit == "data":
            # A search among many forms finds one that separates a few classes by chance.
            is_doubted = options.loss in CLASS_LOSSES and not context.has_rows_beside_the_fit
            shifts = _shifts(context, batch, is_doubted and fit == "data")
        left_out_losses, p = self._test.run(batch, shifts)
        is_identical = self.guard.judge.identical(batch)
        p = np.where(is_identical, 0.0, np.where(np.isfinite(before) & context.is_testable, p, 1.0))

        # New poles are ruled out, so only a tree that came with one may still have one.
        poles = poles_between(context, batch, had_pole)
        mends_pole = had_pole & np.array([not pole for pole in poles])
        is_better = (fit == "data") & (left_out_losses < _CLEARLY_BETTER * before)
        is_better &= (p <= options.alpha) | (not context.is_testable)
        cost, fitted = costs(batch, are_typed(batch, self.submitted))
        obstacles = {name: test.rules_out(batch, shifts) for name, test in self._vetoes.items()}
        obstacles["scaling"] = self.scale_free.are_spoilt(batch)
        obstacles["guard"] = self._misbehaves(batch, fit, mends_pole, is_better, cost)

        losses = context.losses(batch, context.validation)
        on_training = context.losses(batch, context.fit_rows) if context.training else losses
        effects = _design_effects(context, batch)
        columns = (losses, left_out_losses, on_training, p, cost, fitted, effects)
        for at, figures in enumerate(zip(*(each.tolist() for each in columns), strict=True)):
            candidate = Candidate(batch.tree_at(at).nodes, fit, *figures)
            stops = (name for name in obstacles if obstacles[name][at] and not is_identical[at])
            candidate.stopped_by, candidate.pole = next(stops, None), poles[at]
            yield candidate

    def _misbehaves(
        self, batch: Batch, fit: FitTarget, mends_pole: Bools, is_better: Bools, cost: Floats
    ) -> Bools:
        """Returns whether the guard stops each formula, for what it does away from the rows."""
        context, guard = self.context, self.guard
        # A formula that is rid of a pole must differ from the submitted tree around it.
        is_stopped = guard.strays(batch, fit) & ~mends_pole
        if fit != "none":
            is_stopped |= guard.fails_a_step_past(batch)
        is_stopped &= ~is_better  # to follow the submitted tree is no use where that is at fault
        if fit == "none":
            return is_stopped
        # A short formula that fits far better is a law, and may have a pole. A long one mimics.
        is_short = cost <= SHORT_LAW_COST + context.scaling_nodes
        is_stopped |= guard.fails_at_zero(batch, may_diverge=is_better & is_short)
        if fit == "data" and not context.has_rows_beside_the_fit:
            is_stopped |= guard.overshoots(batch, self.losses_before) & ~is_short
        return is_stopped


def _design_effects(context: Context, batch: Batch) -> Floats:
    """Returns how many rows say as much as one independent row, by each formula's residuals."""
    table = context.fit_rows
    if table.y is None or not table.is_grouped:
        return np.ones(len(batch))
    with np.errstate(all="ignore"):
        errors = LOSSES[context.options.loss].errors(context.outputs(batch, table.X), table.y)
        return design_effects(errors * np.sqrt(table.unit_weights()), table)


def _shifts(context: Context, batch: Batch, is_doubted: bool = False) -> Floats:
    """Returns how each output on each row of the fit would move, had the fit not seen that row."""
    rows, loss = context.in_blocks(context.fit_rows), context.options.loss
    fits = fits_of(context.backend, rows, loss, problem_of(batch))
    if is_doubted and context.fit_rows.is_binary:
        return np.array([fit.expected_logit_shifts() for fit in fits])
    return np.array([fit.left_out_shifts() for fit in fits])


def _submitted_shifts(context: Context, submitted: Batch) -> Floats:
    """Returns shifts no larger than the tree's usual validation error, or than one logit.

    A tree with many constants that were never fitted would otherwise be too easy to beat.
    """
    power = LOSSES[context.options.loss].power
    most = context.losses(submitted, context.validation)[:, None] ** (1 / power) if power else 1.0
    shifts = _shifts(context, submitted)
    if context.is_one_table:  # no unseen row shows how a large tree's form was picked to suit these
        shifts *= np.clip(submitted.lengths / _TYPED_SIZE, 1, _MOST_FOR_A_FORM)[:, None]
    return np.clip(shifts, -most, most)
