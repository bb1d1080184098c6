"""Questions about edits, answered on a back end: is it identical, and does it pass the test?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permprune_core.arrays import Bools, Floats, Ints, even_tiles
from permprune_core.backend import Backend, Cache, Reference, Rows, Stored, Work, lines_per_tile
from permprune_core.edits import Edits
from permprune_core.options import CLASS_LOSSES, Options
from permprune_core.permutation import only_negative_sums_can_pass, p_values
from permprune_core.tree import Batch

_DRIFT_FACTOR = 4


class Baseline:
    """The submitted trees' losses on some rows, and what an edit may add to them."""

    def __init__(self, backend: Backend, cache: Cache, options: Options) -> None:
        self._backend, self._rows, self._loss = backend, cache.rows, options.loss
        self.losses = backend.losses(cache.rows, cache.outputs, options.loss)
        self.mean_loss = backend.averages(cache.rows, self.losses)
        self.allowance = backend.allowances(self.losses, options.margin, options.loss == "squared")

    def differences(self, outputs: Stored, ids: Ints) -> Stored:
        after = self._backend.losses(self._rows, outputs, self._loss)
        return self._backend.differences(self._rows.weight, self.losses, self.allowance, after, ids)


@dataclass(frozen=True)
class Current:
    """The trees as they stand in one round."""

    validation: Cache
    probes: Cache

    @property
    def batch(self) -> Batch:
        return self.validation.batch


@dataclass(frozen=True)
class Trial:
    """Edits to try on the current trees: each alone, or each on top of those before it."""

    current: Current
    edits: Edits
    cumulative: bool = False

    @cached_property
    def trees(self) -> Ints:
        return self.current.batch.tree[self.edits.node]

    @cached_property
    def ids(self) -> Ints:
        return self.current.batch.ids[self.trees]


@dataclass(frozen=True)
class Tested:
    """`p` is 1 where an edit is not finite or is guarded out."""

    p: Floats
    non_finite: Bools
    guarded: Bools


class Judge:
    """Holds edits against the submitted trees, so that small losses cannot pile up."""

    def __init__(
        self, backend: Backend, validation: Rows, probes: Rows, batch: Batch, options: Options
    ) -> None:
        self.backend, self.options = backend, options
        self._validation_rows, self._probe_rows = validation, probes
        submitted = self.evaluate(batch)
        spread = backend.spreads(submitted.validation.outputs)
        self._on_validation = Reference(validation, submitted.validation.outputs, spread)
        self._on_probes = Reference(probes, submitted.probes.outputs, spread)
        self.baseline = Baseline(backend, submitted.validation, options)
        self._submitted: Current | None = submitted
        if options.loss in CLASS_LOSSES:
            errors = backend.losses(validation, submitted.validation.outputs, "zero-one")
            self._drift_slack = options.margin * backend.averages(validation, errors)
        else:
            self._drift_slack = backend.averages(validation, self.baseline.allowance)

    def evaluate(self, batch: Batch) -> Current:
        forward = self.backend.forward
        return Current(forward(self._validation_rows, batch), forward(self._probe_rows, batch))

    def take_submitted(self) -> Current:
        """The first round's trees. They are handed over once, so that their cache can be freed."""
        assert self._submitted is not None
        submitted, self._submitted = self._submitted, None
        return submitted

    def screen(self, trial: Trial, testable: Bools) -> Work[tuple[Bools, Bools]]:
        """Which edits are identical, and which of the `testable` ones are worth testing."""
        backend, current = self.backend, trial.current
        identical = np.ones(len(trial.edits), dtype=np.bool_)
        hopeful = testable.copy()
        # With `explain` every p-value is reported, so every one is counted in full.
        shortcut = only_negative_sums_can_pass(self.options) and not self.options.explain
        for part, variants in self._variants(trial, current.validation, identical):
            trees = trial.trees[part]
            identical[part] = backend.same(current.validation, self._on_validation, variants, trees)
            if shortcut and testable[part].any():
                differences = self.baseline.differences(variants, trial.ids[part])
                hopeful[part] &= backend.sums(differences) < 0
            yield 0
        for part, variants in self._variants(trial, current.probes, identical):
            trees = trial.trees[part]
            identical[part] &= backend.same(current.probes, self._on_probes, variants, trees)
            yield 0
        return identical, hopeful

    def test(self, trial: Trial, wanted: Bools) -> Work[Tested]:
        """The non-inferiority test and the guard. Edits that are not wanted may get `p = 1`."""
        backend, options = self.backend, self.options
        p, drift = np.ones(len(wanted)), np.zeros(len(wanted))
        for part, variants in self._variants(trial, trial.current.validation, wanted):
            ids = trial.ids[part]
            differences = self.baseline.differences(variants, ids)
            p[part] = yield from p_values(backend, differences, options)
            drift[part] = backend.drifts(self._on_validation, variants, ids, options.loss)
            yield 0
        non_finite = np.isnan(p)

        # A p-value above alpha affects no decision and no q-value at or below alpha.
        matters = wanted & (~non_finite if options.explain else p <= options.alpha)
        guarded = np.zeros_like(wanted)
        for part, variants in self._variants(trial, trial.current.probes, matters):
            ids = trial.ids[part]
            probe_drift = backend.drifts(self._on_probes, variants, ids, options.loss)
            with np.errstate(over="ignore"):
                limit = _DRIFT_FACTOR * drift[part] + self._drift_slack[ids]
            guarded[part] = ~(
                np.isfinite(probe_drift) & np.isfinite(limit) & (probe_drift <= limit)
            )
            yield 0
        return Tested(np.where(non_finite | guarded, 1.0, p), non_finite, guarded)

    def _variants(self, trial: Trial, cache: Cache, wanted: Bools) -> Iterator[tuple[Ints, Stored]]:
        """Tiles of edit numbers with their outputs, covering at least the wanted edits."""
        if not wanted.any():
            return
        if trial.cumulative:  # each needs those before it, and there are fewer than nodes
            yield np.arange(len(wanted)), self.backend.vary(cache, trial.edits, True)
            return
        numbers = np.flatnonzero(wanted)
        for tile in even_tiles(len(numbers), edits_per_tile(self.backend, cache.rows)):
            yield numbers[tile], self.backend.vary(cache, trial.edits[numbers[tile]], False)


def edits_per_tile(backend: Backend, rows: Rows) -> int:
    # Outputs, losses, differences and their integers are alive together.
    return lines_per_tile(backend, 4 * rows.count)
