"""Holds formulas to their submitted trees on made-up rows, between and around the real ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from permprune_core.backend.flips import Outcome, plan_for
from permprune_core.backend.steps import ALLOWANCE_CAP
from permprune_core.fitting.goals import sample_of
from permprune_core.pruning.formulas.bumps import lost_bumps
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.probes import WIDENING, make_probes
from permprune_core.refining.poles import are_tame
from permprune_core.refining.settings import Fit
from permprune_core.refining.task import Task
from permprune_core.stats.permutation import p_values
from permprune_core.trees.arrays import Bools, Floats
from permprune_core.trees.losses import CLASS_LOSSES, loss_between
from permprune_core.trees.operators import VARIABLE
from permprune_core.trees.tree import Batch

_ROWS = 1024
# Outputs may be off by these shares of the formula's error, of its spread and of its magnitude.
_OF_THE_ERROR, _OF_THE_SPREAD, _OF_THE_MAGNITUDE = 0.05, 1e-5, 2.0**-23
_AS_ROUGH = 2.0  # times the gap of a submitted tree that float32 does not hold either


@dataclass(frozen=True)
class Guard:
    """The judges' current trees are the submitted ones."""

    task: Task
    # Each has a judge on all the rows and, if some are training rows, one on the others alone.
    # A rare term that shows on a training row or two would otherwise be allowed on the probes.
    wide: list[FormulaJudge]
    near: list[FormulaJudge]  # for formulas that were fitted to data

    @classmethod
    def of(cls, task: Task, submitted: Batch) -> Self:
        guard, seed = cls(task, [], []), task.options.seed
        # A formula that is fitted to data need not follow the submitted tree where that goes wild.
        for table in (task.pooled, task.validation) if task.training else (task.pooled,):
            for judges, probes in (
                (guard.wide, make_probes(table, seed)),
                (guard.near, make_probes(table, seed, task.reach, steps=False)),
            ):
                rows = task.backend.tests.load(table, probes)
                judge = FormulaJudge.of_outputs(task.backend, rows, submitted, task.options)
                judges.append(judge)
        return guard

    @property
    def judge(self) -> FormulaJudge:
        """On all the rows, with the probes of `prune`."""
        return self.wide[0]

    def identical(self, batch: Batch) -> Bools:
        return self.judge.identical(batch)

    def stops(self, batch: Batch, fit: Fit, mends_pole: Bools) -> Bools:
        """A formula that is rid of a pole must differ from the submitted tree around it."""
        strays = np.zeros(len(batch), dtype=np.bool_)
        for judge in self.near if fit == "data" else self.wide:
            strays |= self._drifts(judge, batch)
        if fit == "model" and self.task.options.loss not in CLASS_LOSSES:
            strays |= self._is_further_than_the_targets(batch)
        task = self.task
        bumps = lost_bumps(task.backend, task.pooled, self.judge.batch, batch, task.options)
        strays[list(bumps)] = True
        strays &= ~mends_pole
        if fit != "none":  # as `1 / n` fails where a count that was never 0 is 0
            strays |= self._fails_on(batch, *task.stepped_rows)
        return strays

    def _drifts(self, judge: FormulaJudge, batch: Batch) -> Bools:
        """The guard of `prune`, which a test applies before it counts any flip."""
        backend, rows = self.task.backend, judge.baseline.rows
        variants = backend.formulas.outputs(rows, batch, probes=True)
        plan = plan_for(rows.table, replace(self.task.options, permutations=1))
        tested = p_values(backend, judge.baseline, variants, plan)
        return np.equal(tested.outcome, Outcome.GUARDED)

    def _is_further_than_the_targets(self, batch: Batch) -> Bools:
        """From its submitted tree, on the probes.

        The usual guard would let it be, if luck on a few rows has lowered its loss by much.
        """
        task, table = self.task, self.task.pooled
        assert table.y is not None
        rows, power = len(table), 1 if task.options.loss == "absolute" else 2
        X = np.vstack([table.X, task.probes.X])
        submitted = task.outputs(self.judge.batch, X)[batch.ids]
        outputs = task.outputs(batch, task.probes.X)
        with np.errstate(all="ignore"):
            y = table.y
            if task.options.loss == "relative":
                submitted, outputs, y = (np.log(each / y[0]) for each in (submitted, outputs, y))
            losses = np.abs(submitted[:, :rows] - y) ** power
            usual = np.minimum(losses, ALLOWANCE_CAP * np.median(losses, axis=1)[:, None])
            gaps = np.abs(outputs - submitted[:, rows:]) ** power
            drift = np.where(np.isfinite(submitted[:, rows:]), gaps, 0).mean(axis=1)
            return drift > usual @ table.unit_weights() / rows

    def fails_at_zero(self, batch: Batch, may_diverge: Bools) -> Bools:
        """Returns whether each is undefined or wild where a column that comes close to 0 is 0."""
        return self._fails_on(batch, *self.task.rows_at_zero(self.task.reach), may_diverge)

    def overshoots(self, batch: Batch, losses: Floats) -> Bools:
        """Returns whether each goes beyond both the targets and its submitted tree, near the rows.

        It does if that alone would cost more than the submitted tree's loss, which goes by id.
        """
        task = self.task
        if task.target_limits is None:
            return np.zeros(len(batch), dtype=np.bool_)
        near = make_probes(task.pooled, task.options.seed, task.reach, steps=False)
        X = np.vstack([near.X, task.rows_at_zero(WIDENING)[0]])
        before = task.outputs(self.judge.batch, X)[batch.ids]
        outputs, (low, high) = task.outputs(batch, X), task.target_limits
        within = np.clip(outputs, np.fmin(before, low), np.fmax(before, high))
        excess = np.where(np.isfinite(before), loss_between(outputs, within, task.options.loss), 0)
        with np.errstate(over="ignore"):
            return ~(excess.mean(axis=1) <= losses[batch.ids])

    def _fails_on(
        self, batch: Batch, rows: Floats, is_moved: Bools, may_diverge: Bools | bool = False
    ) -> Bools:
        """Returns whether each reads a column that these rows move, and is no longer tame there."""
        task, is_variable = self.task, batch.nodes["op"] == VARIABLE
        readers = batch.tree[is_variable][is_moved[batch.nodes["column"][is_variable]]]
        reads = np.isin(np.arange(len(batch)), readers)
        if not reads.any():
            return reads
        before = task.outputs(self.judge.batch, rows)[batch.ids]
        outputs = task.outputs(batch, rows)
        is_undefined = (np.isnan(outputs) & np.isfinite(before)).any(axis=1)
        is_wild = ~are_tame(outputs, before, task.target_limits)
        return reads & np.where(may_diverge, is_undefined, is_wild)


@np.errstate(all="ignore")
def rounding_gaps(ours: Floats, theirs: Floats, y: Floats) -> tuple[Floats, Floats]:
    """For each vector of our outputs: how far theirs lie from it, and how far they may.

    Both are root mean squares over the rows on which ours are finite.
    """
    is_finite = np.isfinite(ours)

    def mean(values: Floats) -> Floats:
        return np.where(is_finite, values, 0).sum(axis=-1) / np.maximum(is_finite.sum(axis=-1), 1)

    def size(values: Floats) -> Floats:
        return np.nan_to_num(np.sqrt(mean(np.square(values))), nan=np.inf, posinf=np.inf)

    rounding = _OF_THE_SPREAD * size(ours - mean(ours)[..., None]) + _OF_THE_MAGNITUDE * size(ours)
    return size(theirs - ours), np.maximum(_OF_THE_ERROR * size(ours - y), rounding)


@dataclass(frozen=True)
class Precision:
    task: Task
    least_limits: Floats  # by id

    @classmethod
    def of(cls, task: Task, submitted: Batch) -> Self:
        gaps, limits = _gaps(task, submitted)
        return cls(task, np.where(gaps <= limits, 0.0, _AS_ROUGH * gaps))

    def holds(self, batch: Batch) -> Bools:
        gaps, limits = _gaps(self.task, batch)
        return gaps <= np.maximum(limits, self.least_limits[batch.ids])


def _gaps(task: Task, batch: Batch) -> tuple[Floats, Floats]:
    if task.settings.in_float32 is None or not len(batch):
        return np.zeros(len(batch)), np.zeros(len(batch))
    table = task.labelled if task.settings.strict else task.pooled
    table = sample_of(table, _ROWS, task.options.seed)[0]
    assert table.y is not None
    theirs = []
    for tile in batch.tiles(task.backend.vectors_per_tile(len(table))):
        theirs.append(task.settings.in_float32(tile, table.X))
    return rounding_gaps(task.outputs(batch, table.X), np.concatenate(theirs), table.y)
