"""The checks that need no test: on made-up rows around the real ones, and in float32."""

from dataclasses import replace

import numpy as np

from permprune_core.backend.flips import Outcome, plan_for
from permprune_core.backend.steps import ALLOWANCE_CAP
from permprune_core.fitting.goals import sample_of, shuffled
from permprune_core.pruning.formulas.bumps import lost_bumps
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.probes import WIDENING, make_probes, steps_past
from permprune_core.refining.context import Context
from permprune_core.refining.options import FitTarget
from permprune_core.refining.poles import are_tame
from permprune_core.stats.permutation import p_values
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import LOSSES, loss_between
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch

_MOVED_ROWS, _FLOAT32_ROWS = 128, 1024
_GAPS_BEYOND = 4  # mean gaps between rows
# Outputs may be off by these shares of the formula's error, of its spread and of its magnitude.
_OF_THE_ERROR, _OF_THE_SPREAD, _OF_THE_MAGNITUDE = 0.05, 1e-5, 2.0**-23
_AS_ROUGH = 2.0  # times the gap of a submitted tree that float32 does not hold either


class Guard:
    """Holds formulas to the submitted trees that have their ids."""

    def __init__(self, context: Context, submitted: Batch) -> None:
        self.context, self.submitted, pooled = context, submitted, context.pooled
        # How far past a column's range the next row may well lie, as a share of that range.
        self._reach, seed = min(WIDENING, _GAPS_BEYOND / len(pooled)), context.options.seed
        # With all the rows alone, a rare term on a training row or two would be allowed anywhere.
        tables = [pooled, context.validation] if context.training else [pooled]
        self._wide = [self._judge(own, make_probes(own, seed)) for own in tables]
        # A formula that is fitted to data need not follow the submitted tree where that goes wild.
        self._near = [
            self._judge(own, make_probes(own, seed, self._reach, False)) for own in tables
        ]
        self.judge = self._wide[0]  # on all the rows, with the probes of `prune`

    def _judge(self, table: Table, probes: Table) -> FormulaJudge:
        backend, options = self.context.backend, self.context.options
        rows = backend.tests.load(table, probes)
        return FormulaJudge.of_outputs(backend, rows, self.submitted, options)

    def strays(self, batch: Batch, fit: FitTarget) -> Bools:
        """Returns whether each leaves its submitted tree on the probes, or lacks a peak of it."""
        context, backend = self.context, self.context.backend
        strays = np.zeros(len(batch), dtype=np.bool_)
        for judge in self._near if fit == "data" else self._wide:
            # A test applies the guard of `prune` before it counts any flip.
            plan = plan_for(judge.baseline.rows.table, replace(context.options, permutations=1))
            variants = backend.formulas.outputs(judge.baseline.rows, batch, probes=True)
            strays |= p_values(backend, judge.baseline, variants, plan).outcome == Outcome.GUARDED
        if fit == "model" and LOSSES[context.options.loss].power:
            strays |= self._is_further_than_the_targets(batch)
        bumps = lost_bumps(backend, context.pooled, self.submitted, batch, context.options)
        strays[list(bumps)] = True
        return strays

    def _is_further_than_the_targets(self, batch: Batch) -> Bools:
        """Returns whether each is further from its tree on the probes than the targets are.

        The usual guard would let it be, if luck on a few rows has lowered its loss by much.
        """
        context, table = self.context, self.context.pooled
        probes = make_probes(table, context.options.seed).X
        assert table.y is not None
        rows, loss = len(table), LOSSES[context.options.loss]
        submitted = context.outputs(self.submitted, np.vstack([table.X, probes]))[batch.ids]
        outputs = context.outputs(batch, probes)
        with np.errstate(all="ignore"):
            y = table.y
            if loss.link == "log":
                submitted, outputs, y = (np.log(each / y[0]) for each in (submitted, outputs, y))
            else:
                submitted, outputs, y = map(loss.on_link, (submitted, outputs, y))
            losses = np.abs(submitted[:, :rows] - y) ** loss.power
            usual = np.minimum(losses, ALLOWANCE_CAP * np.median(losses, axis=1)[:, None])
            gaps = np.abs(outputs - submitted[:, rows:]) ** loss.power
            drift = np.where(np.isfinite(submitted[:, rows:]), gaps, 0).mean(axis=1)
            return drift > usual @ table.unit_weights() / rows

    def fails_a_step_past(self, batch: Batch) -> Bools:
        """Returns whether each is wild a step past a column of whole numbers, like `1 / n` at 0."""
        steps = [steps_past(own[np.isfinite(own)]) for own in self.context.pooled.X.T]
        return self._fails_at(batch, steps, may_diverge=False)

    def fails_at_zero(self, batch: Batch, may_diverge: Bools) -> Bools:
        """Returns whether each is undefined or wild where a column that comes close to 0 is 0."""
        return self._fails_at(batch, self._zeros(self._reach), may_diverge)

    def overshoots(self, batch: Batch, losses: Floats) -> Bools:
        """Returns whether each goes beyond both the targets and its submitted tree, near the rows.

        It does if that alone would cost more than the submitted tree's loss, which goes by id.
        """
        context = self.context
        if context.target_limits is None:
            return np.zeros(len(batch), dtype=np.bool_)
        near = make_probes(context.pooled, context.options.seed, self._reach, steps=False)
        X = np.vstack([near.X, self._rows_with(self._zeros(WIDENING))])
        before = context.outputs(self.submitted, X)[batch.ids]
        outputs, (low, high) = context.outputs(batch, X), context.target_limits
        within = np.clip(outputs, np.fmin(before, low), np.fmax(before, high))
        excess = loss_between(outputs, within, context.options.loss)
        with np.errstate(over="ignore"):
            return ~(np.where(np.isfinite(before), excess, 0).mean(axis=1) <= losses[batch.ids])

    def _fails_at(self, batch: Batch, values: list[Floats], may_diverge: Bools | bool) -> Bools:
        """Returns whether each reads a column that has `values`, and is no longer tame at those."""
        context, is_variable = self.context, batch.nodes["op"] == VARIABLE
        is_moved = np.array(list(map(len, values)))[batch.nodes["column"][is_variable]] > 0
        if not (reads := np.isin(np.arange(len(batch)), batch.tree[is_variable][is_moved])).any():
            return reads
        X = self._rows_with(values)
        before, outputs = context.outputs(self.submitted, X)[batch.ids], context.outputs(batch, X)
        is_undefined = (np.isnan(outputs) & np.isfinite(before)).any(axis=1)
        is_wild = ~are_tame(outputs, before, context.target_limits)
        return reads & np.where(may_diverge, is_undefined, is_wild)

    @np.errstate(all="ignore")
    def _zeros(self, reach: float) -> list[Floats]:
        """Returns a 0 for each column that ends within that share of its range from 0."""
        lows, highs = self.context.pooled.limits
        gaps = np.fmax(lows, -highs)
        return [np.zeros(int(is_near)) for is_near in (gaps > 0) & (gaps <= reach * (highs - lows))]

    def _rows_with(self, values: list[Floats]) -> Floats:
        """Returns some rows, half of which take a column's `values` if it has any."""
        table, seed = self.context.pooled, self.context.options.seed
        rows = table.X[np.linspace(0, len(table) - 1, _MOVED_ROWS).astype(np.int64)]
        for column, number in enumerate(table.column_numbers.tolist()):
            if len(values[column]):
                moved = shuffled(_MOVED_ROWS, seed, number)[: _MOVED_ROWS // 2]
                rows[moved, column] = np.resize(values[column], len(moved))
        return rows

    def holds_in_float32(self, batch: Batch) -> Bools:
        """Returns whether the user's tool would get about the outputs that we do."""
        context, in_float32 = self.context, self.context.options.in_float32
        if in_float32 is None or not len(batch):
            return np.ones(len(batch), dtype=np.bool_)
        table = sample_of(context.visible_rows, _FLOAT32_ROWS, context.options.seed)[0]

        def gaps_of(trees: Batch) -> tuple[Floats, Floats]:
            tiles = trees.tiles(context.backend.vectors_per_tile(len(table)))
            theirs = np.concatenate([in_float32(tile, table.X) for tile in tiles])
            return rounding_gaps(context.outputs(trees, table.X), theirs, np.asarray(table.y))

        (gaps, limits), (gaps_before, limits_before) = gaps_of(batch), gaps_of(self.submitted)
        as_rough = np.where(gaps_before <= limits_before, 0.0, _AS_ROUGH * gaps_before)
        return gaps <= np.maximum(limits, as_rough[batch.ids])


@np.errstate(all="ignore")
def rounding_gaps(ours: Floats, theirs: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Returns how far their outputs lie from each vector of ours, and how far they may.

    Both are root mean squares over the rows on which ours are finite.
    """
    is_finite = np.isfinite(ours)

    def mean(values: Floats) -> Floats:
        return np.where(is_finite, values, 0).sum(axis=-1) / np.maximum(is_finite.sum(axis=-1), 1)

    def size(values: Floats) -> Floats:
        return np.nan_to_num(np.sqrt(mean(np.square(values))), nan=np.inf, posinf=np.inf)

    rounding = _OF_THE_SPREAD * size(ours - mean(ours)[..., None]) + _OF_THE_MAGNITUDE * size(ours)
    return size(theirs - ours), np.maximum(_OF_THE_ERROR * size(ours - y), rounding)
